"""The names and matrices of models with several terms, and ways to write their units."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose
from support import load

import longmix as lx

pytestmark = pytest.mark.filterwarnings("error")


def test_a_nested_design_rebuilds_the_marginal_covariance():
    fit = lx.fit("strength ~ 1 + (1 | batch/cask)", load("pastes"))
    Z, (outer, inner, noise) = fit.design("A").Z, fit.parameters.variance
    assert list(Z.columns[:2]) == ["Intercept[batch=A]", "Intercept[batch:cask=A:a]"]
    V = (Z * [outer, inner, inner, inner]) @ Z.T + noise * np.eye(6)
    assert_allclose(V, fit.marginal_cov("A"))


def test_terms_that_would_share_a_name_can_be_held_apart():
    formula = "Reaction ~ Days + ar1(0 + Days | Subject) + (0 + Days | Subject)"
    latent = "sd(Subject:Days)[ar1(0 + Days | Subject)]"
    fit = lx.fit(formula, load("sleepstudy"), hold={"sd(Subject:Days)": 0})
    alone = lx.fit("Reaction ~ Days + ar1(0 + Days | Subject)", load("sleepstudy"))
    assert fit.parameters.estimate[latent] == pytest.approx(alone.parameters.estimate.iloc[0], 1e-4)
    counts = lx.fit(
        "y ~ period + (period | subject) + (1 | subject:period)",
        load("epil"),
        family="poisson",
        quadrature=1,
    )
    assert counts.parameters.index.is_unique


def test_the_residual_covariance_needs_no_unit_where_units_share_it():
    data = load("orthodont")
    stated = lx.fit("distance ~ age", data, residual="ar1h(age | Subject)").residual_cov()
    fit = lx.fit("distance ~ age", data, residual="ar1(age | Subject)", dispersion="~ factor(age)")
    assert_allclose(fit.residual_cov(), stated, rtol=1e-4)
    fit = lx.fit("distance ~ age", data.iloc[1:], residual="cs(1 | Subject)")
    assert_allclose(fit.residual_cov(), fit.residual_cov("M02"))
    fit = lx.fit("distance ~ age", data, residual="ar1(age | Subject)", dispersion="~ Sex")
    with pytest.raises(lx.LongmixError, match="Name a unit"):
        fit.residual_cov()


def test_other_spellings_of_one_structure_agree():
    data = load("sleepstudy")
    weekly = pd.Timestamp("2020-03-11") + pd.to_timedelta(7 * data.Days, "D")
    data = data.assign(
        date=weekly.dt.tz_localize("Europe/London"),
        site=data.Subject // 10,
        within=data.Subject % 10,
    )

    def loglik(residual):
        return lx.fit("Reaction ~ Days", data, residual=residual).loglik

    expected = pytest.approx(loglik("ar1(Days | Subject)"), abs=1e-7)
    assert loglik("ar1(date | Subject)") == expected
    assert loglik("ar1(Days | site/within)") == expected
    assert loglik("arma(Days | Subject, q=1)") == loglik("arma(Days | Subject, p=0, q=1)")


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_the_units_of_precision_weights_change_no_standard_error(family):
    data = load("sleepstudy").assign(w=lambda d: 1.0 + d.Days)
    a, b = (
        lx.fit("Reaction ~ Days + (1 | Subject)", table, family=family, weights="w")
        for table in (data, data.assign(w=1e6 * data.w))
    )
    assert_allclose(a.se, b.se, rtol=1e-4)
    assert a.loglik == pytest.approx(b.loglik, abs=1e-6)
    assert_allclose(a.residuals("pearson"), b.residuals("pearson"), atol=1e-4)
    assert np.std(a.residuals("pearson")) == pytest.approx(1, abs=0.1)


def test_modes_are_found_where_effects_of_zero_would_give_no_mean():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(np.indices((15, 6)).reshape(2, -1).T, columns=["id", "t"])
    effects = np.append(5, rng.normal(size=14))[data.id]
    data["t"] -= 8 * (data.id == 0)
    data["y"] = rng.poisson((3 + 0.7 * data.t + effects) ** 2)
    fit = lx.fit("y ~ t + (1 | id)", data, family="poisson", link="sqrt")
    assert fit.coef @ [1, -8] < 0
    root = np.sqrt(fit.fitted)
    slopes = (2 * (data.y / root - root)).groupby(data.id).sum()
    modes = fit.random_effects["id"]["Intercept"]
    assert_allclose(slopes, modes / fit.parameters.variance.iloc[0], atol=1e-6, equal_nan=False)


def test_unit_coefficients_say_when_their_intervals_are_too_narrow():
    def note(formula, data, factor):
        return lx.fit(formula, data).unit_coef[factor].notes[-1]

    known, pastes = "The intervals take the variances as known.", load("pastes")
    assert note("Reaction ~ Days + (Days | Subject)", load("sleepstudy"), "Subject") == known
    nested = "strength ~ 1 + (1 | batch/cask)"
    assert note(nested, pastes, "batch:cask") == known
    assert "of sd(batch), so they are too narrow. lx.bayes" in note(nested, pastes, "batch")
    flat = {"id": np.repeat(range(6), 3), "y": np.tile([1.0, 2, 4], 6)}
    assert "singular, so they are too narrow" in note("y ~ 1 + (1 | id)", flat, "id")


def test_a_process_on_the_same_units_is_noted_as_left_out():
    data = cohort(units=60)
    assert "left out" not in str(lx.fit("y ~ 1 + (1 | id)", data).unit_coef_table()["id"].notes)
    fit = lx.fit('y ~ 1 + (1 | id) + f(visit, model="ar1", replicate=id)', data)
    assert "left out" in fit.unit_coef_table()["id"].notes[0]
