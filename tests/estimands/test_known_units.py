"""A known unit's predictions and own coefficients."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import load

import longmix as lx
from longmix.arrays import differences
from longmix.estimands.new_rows import new_rows
from longmix.estimands.prediction import Prediction

pytestmark = pytest.mark.filterwarnings("error")

SLEEP = load("sleepstudy").assign(
    g=lambda d: np.where(d.Days > 4, "late", "early"), A=lambda d: np.where(d.Subject % 2, "a", "b")
)
NEW = {"id": [3], "x": 0.0}


@cache
def long_units():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(8), 150)
    x = rng.normal(size=len(unit))
    eta = 0.5 * x + rng.normal(size=8)[unit]
    o = np.digitize(eta + rng.logistic(size=len(x)), [-1, 1])
    n = rng.poisson(np.exp(0.5 * eta)) * (rng.random(len(x)) > 0.3)
    return pd.DataFrame({"id": unit, "site": unit // 2, "x": x, "o": o, "z": 1 * (o > 0), "n": n})


def test_ordinal_standard_errors_are_those_of_the_dense_hessian():
    data = long_units()
    fit = lx.fit("o ~ x + (1 | id)", data, family="ordinal", hold={"sd(id)": 1.0})
    b = fit.random_effects["id"].iloc[:, 0]
    point = np.hstack([fit.thresholds, fit.coef, b])[None]

    def misfit(p):
        eta = p[:, 2:3] * data.x.to_numpy() + p[:, 3:][:, data.id]
        cuts = np.pad(p[:, :2], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        chance = expit(cuts[:, data.o + 1] - eta) - expit(cuts[:, data.o] - eta)
        return (p[:, 3:] ** 2).sum(1) / 2 - np.log(chance).sum(1)

    V = np.linalg.inv(differences(lambda p: differences(misfit, p, 1e-4), point, 1e-4)[0])
    g = differences(lambda p: expit(p[:, 0] - p[:, 6]), point)[0]
    found = fit.predict(NEW, interval="confidence")["se"].iloc[0, 0]
    assert found == pytest.approx(np.sqrt(g @ V @ g), rel=2e-3)
    assert_allclose(fit.unit_coef["id"]["se"], np.sqrt(V.diagonal()[3:]), rtol=2e-3)


@pytest.mark.parametrize("random", ["(1 | id)", "(1 | site/id)"])
def test_two_ordered_categories_are_binomial(random):
    new = {"site": [1, 1, 9], "id": [3, 99, 99], "x": 0.0}
    fits = [
        lx.fit(f"z ~ x + {random}", long_units(), family=family, quadrature=1)
        for family in ("ordinal", "binomial")
    ]
    ordinal, binomial = (fit.predict(new, interval="confidence")["se"] for fit in fits)
    assert_allclose(ordinal["1"], binomial, rtol=2e-3)
    spreads = [
        Prediction(fit._estimate, new_rows(fit._design, new, units=True), "unit").eta_covariance(
            fit._estimate.covariance
        )
        for fit in fits
    ]
    assert_allclose(*spreads, rtol=2e-3)


def test_an_inflated_unit_without_variance_is_the_typical_one():
    options = {"family": "poisson", "zero_inflation": "~ 1", "hold": {"sd(id)": 1e-4}}
    fit = lx.fit("n ~ x + (1 | id)", long_units(), **options)
    unit, typical = (fit.predict(NEW, level, "confidence") for level in ("unit", "typical"))
    assert_allclose(unit["se"], typical["se"], rtol=1e-3)


def test_a_distant_forecast_averages_over_the_process():
    fit = lx.fit("y ~ 1 + ar1(0 + period | subject)", load("epil"), family="poisson")
    known, unseen = fit.predict({"subject": [1, 999], "period": 1000})
    assert known == pytest.approx(unseen)
    assert_allclose(fit.predict(load("epil")), fit.fitted)


@pytest.mark.parametrize("engine", [lx.fit, lx.bayes])
@pytest.mark.parametrize("terms", ["g + (0 + g || Subject)", "0 + g + (g || Subject)"])
def test_own_coefficients_have_their_fixed_part_in_any_coding(engine, terms):
    fit = engine(f"Reaction ~ {terms}", SLEEP)
    table = fit.unit_coef["Subject"]
    early, late = fit.predict({"Subject": 308, "g": ["early", "late"]})
    expected = [early, late - early if terms.startswith("0") else late]
    assert_allclose(table.loc[308].iloc[:, 0], expected, rtol=1e-4)
    assert "left out" not in str(table)


def test_an_effect_without_a_fixed_part_is_named():
    table = lx.fit("Reaction ~ 0 + A + Days + (Days | Subject)", SLEEP).unit_coef["Subject"]
    assert "No fixed coefficient matches Intercept:" in " ".join(table.notes)


def test_a_label_that_two_units_answer_to_is_refused():
    fit = lx.fit("x ~ 1 + (1 | site/id)", long_units()[::30])
    with pytest.raises(lx.LongmixError, match=r"3, factor=\"site\".*'1:3', factor=\"site:id\""):
        fit.marginal_cov(3)
    assert len(fit.marginal_cov(3, factor="site")) == 10
    assert len(fit.marginal_cov("1:3")) == len(fit.marginal_cov(7)) == 5
