import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose
from scipy import stats
from support import load

import longmix as lx
from longmix.estimands import residuals

pytestmark = pytest.mark.filterwarnings("error")

SLEEP = load("sleepstudy")


def test_normalised_residuals_are_nlmes():
    fit = lx.fit("Reaction ~ Days + (1 | Subject)", SLEEP, residual="ar1(Days | Subject)")
    stored = json.loads(Path(__file__).with_name("emmeans.json").read_text())["normalised"]
    np.testing.assert_allclose(fit.residuals("normalized")[:12], stored, atol=2e-3)


@pytest.mark.parametrize("structure", ["ar1h", "car1", "toep", "diag", "cs"])
def test_residuals_of_shuffled_rows_follow_occasion_order(structure):
    data = SLEEP.assign(w=1 + SLEEP.Days % 2).sample(frac=0.9, random_state=1)
    fit = lx.fit("Reaction ~ Days", data, residual=f"{structure}(Days | Subject)", weights="w")
    own, E = data[data.Subject == 309].sort_values("Days"), fit.residual_cov(309)
    raw = own.Reaction - fit.fitted[own.index]
    expected = {
        "response": raw,
        "marginal": raw,
        "pearson": raw / np.sqrt(np.diag(E)),
        "normalised": np.linalg.solve(np.linalg.cholesky(E), raw),
    }
    for kind, values in expected.items():
        np.testing.assert_allclose(fit.residuals(kind)[own.index], values, rtol=1e-7)


def test_binomial_residuals_are_of_proportions():
    cbpp = load("cbpp")
    fit = lx.fit("cbind(incidence, size - incidence) ~ (1 | herd)", cbpp, family="binomial")
    share, p = cbpp.incidence / cbpp["size"], fit.fitted
    pearson = (share - p) / np.sqrt(p * (1 - p) / cbpp["size"])
    np.testing.assert_allclose(fit.residuals("pearson"), pearson)
    np.testing.assert_allclose(fit.residuals("marginal"), share - fit.predict(level="population"))


def counts(rng, units, visits, centre, sd, noise=0.0):
    unit = np.repeat(np.arange(units), visits)
    eta = rng.normal(centre, sd, units)[unit] + rng.normal(0, noise, len(unit))
    return pd.DataFrame({"id": unit, "y": rng.poisson(np.exp(eta))})


def test_quantile_residuals_are_normal_and_seeded():
    fit = lx.fit(
        "y ~ (1 | id)", counts(np.random.default_rng(0), 500, 3, -1, 0.5), family="poisson"
    )
    found = fit.residuals("quantile", draws=100)
    assert stats.kstest(found, "norm").pvalue > 0.05
    assert found.equals(fit.residuals("quantile", draws=100))
    assert not found.equals(fit.residuals("quantile", draws=100, seed=1))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ time + (time | id)", {"residual": "ar1h(visit | id)", "weights": "w"}),
        ("I(y > 11) ~ time + (time | id)", {"family": "binomial"}),
        ("grade ~ time + (1 | id)", {"family": "ordinal"}),
        ("grade ~ time + (1 | id)", {"family": "multinomial", "quadrature": 1}),
    ],
)
def test_exact_quantile_residuals_are_the_limit_of_simulated_ones(formula, options):
    fit = lx.fit(formula, cohort().assign(grade=lambda d: d.y.rank() // 35), **options)
    exact, simulated = (
        stats.norm.cdf(residuals.quantile(fit._estimate, HalfWay(np.random.PCG64(0)), draws))
        for draws in (None, 10_000)
    )
    assert_allclose(exact, simulated, atol=0.02)


class HalfWay(np.random.Generator):
    """Breaks every tie in the middle, and leaves the draws of responses as they are."""

    def random(self, size):
        return np.full(size, 0.5) if np.ndim(size) == 0 else super().random(size)


def test_overdispersion_is_found_in_epil_with_its_remedy():
    formula, epil = "y ~ lbase * trt + lage + V4 + (1 | subject)", load("epil")
    (sentence,) = lx.fit(formula, epil, family="poisson")._state.checks
    assert sentence.startswith("Overdispersion") and "negbin" in sentence
    assert lx.fit(formula, epil, family="negbin")._state.checks == []
    assert lx.fit("I(y > 4) ~ trt", epil, family="binomial")._state.checks == []


def test_the_overdispersion_test_holds_its_level_and_has_power():
    rng = np.random.default_rng(2)

    def rejects(*shape):
        fit = lx.fit("y ~ (1 | id)", counts(rng, *shape), family="poisson", quadrature=1)
        return fit._state.checks[0].startswith("Overdispersion")

    assert sum(rejects(15, 6, 1, 0.5) for _ in range(40)) <= 4
    assert not rejects(4000, 2, -1, 1.5)
    assert rejects(60, 6, 1.5, 0.5, 0.35)


def test_gee_residuals_are_whitened_by_the_working_correlation():
    fit = lx.gee("y ~ lbase", load("epil"), family="poisson", working="ar1(period | subject)")
    root = np.linalg.cholesky(fit.working_correlation(1) * fit.parameters["estimate"]["scale"])
    expected = np.linalg.solve(root, fit.residuals("pearson")[:4])
    np.testing.assert_allclose(fit.residuals("normalised")[:4], expected)
    for call in (fit.simulate, lambda: fit.marginal_moments(1), lambda: fit.residuals("quantile")):
        with pytest.raises(lx.LongmixError, match="GEE models"):
            call()
