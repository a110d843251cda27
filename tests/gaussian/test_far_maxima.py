"""Maxima that lie on a boundary, or far from the first start."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort

import longmix as lx
from benchmarks.differential.designs import draw

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*has no fixed one")


def test_random_effects_may_stand_in_for_one_occasions_residual():
    rng, (unit, t) = np.random.default_rng(2), np.indices((8, 4)).reshape(2, -1)
    y = rng.normal(size=8)[unit] + rng.normal(size=32) * (t > 0)
    model = {"data": pd.DataFrame({"id": unit, "t": t, "y": y}), "residual": "ar1h(t | id)"}
    fit = lx.fit("y ~ t + (1 | id)", **model)
    near = lx.fit("y ~ t + (1 | id)", **model, hold={"sd(residual:0)": 1e-3})
    assert fit.converged and fit.singular
    assert 0 < fit.loglik - near.loglik < 0.01
    sandwiches = (each.coef_table(vcov="cr2")["se"] for each in (fit, near))
    np.testing.assert_allclose(*sandwiches, rtol=0.01)


@pytest.mark.parametrize(
    ("seed", "number", "loglik"),
    [
        pytest.param(1, 1001, -121.3426, id="residuals take over from a large intercept"),
        pytest.param(2, 1173, -110.0450, id="an intercept takes over from residuals"),
        pytest.param(26, 1267, -22.4858, id="one of several small residual SDs vanishes"),
    ],
)
def test_the_maximum_that_nlme_finds(seed, number, loglik):
    design = draw(seed, number)
    fit = lx.fit(design.formula, design.data, **design.options)
    assert fit.loglik == pytest.approx(loglik, abs=1e-3)


@pytest.mark.parametrize(
    ("seed", "number", "sd"), [(12, 305, 0.4208), (12, 861, 1.0295), (1, 1715, 0.8687)]
)
def test_effects_may_pass_through_the_values_of_some_occasions(seed, number, sd):
    design = draw(seed, number)
    fit, held = (
        lx.fit(design.formula, design.data, **design.options, hold=hold)
        for hold in ({}, {"sd(id)": sd})
    )
    assert fit.singular and fit.loglik > held.loglik


def test_a_vanishing_sd_among_correlated_errors_is_a_boundary_and_no_spike():
    design = draw(1, 1829)
    fit, held = (
        lx.fit(design.formula, design.data, **design.options, hold=hold)
        for hold in ({}, {"sd(residual:1)": 1e-5 * design.data["y"].std()})
    )
    assert fit.singular and fit.loglik == pytest.approx(held.loglik, abs=0.05)


def test_effects_may_take_all_the_variance_of_very_few_rows():
    design = draw(2, 703)
    fit, held = (
        lx.fit(design.formula, design.data, **design.options, hold=hold)
        for hold in ({}, {"sd(id)": 272.3})
    )
    assert fit.converged and fit.loglik > held.loglik


@pytest.mark.parametrize("unit", [1e-6, 1e12])
def test_holding_an_sd_works_where_a_serial_correlation_rounds_to_its_limit(unit):
    rng, (units, t) = np.random.default_rng(0), np.indices((15, 6)).reshape(2, -1)
    data = pd.DataFrame({"id": units, "t": t, "y": rng.normal(size=(15, 6)).cumsum(1).ravel()})
    plain, scaled = (
        lx.fit("y ~ 1", table, residual="car1(t | id)", hold={"sd(residual)": 2.0})
        for table in (data, data.assign(t=t * unit))
    )
    assert scaled.loglik == pytest.approx(plain.loglik, abs=1e-6)
    np.testing.assert_allclose(scaled.se, plain.se, rtol=1e-5)


@pytest.mark.parametrize(("number", "loglik"), [(32, -146.5940), (516, -140.5821)])
def test_the_maximum_that_mmrm_finds_beside_a_spike(number, loglik):
    design = draw(1, number)
    fit = lx.fit(design.formula, design.data, **design.options)
    assert fit.converged and fit.loglik == pytest.approx(loglik, abs=1e-3)
    assert "highest regular maximum" in " ".join(str(fit.summary()).split())


def test_crossed_slopes_that_give_every_row_exactly_have_no_maximum():
    """lme4 stops on the way up, at 113.04, with a residual SD that is still falling."""
    design = draw(2, 561)
    with pytest.raises(lx.ConvergenceError, match="falls to zero") as error:
        lx.fit(design.formula, design.data, **design.options)
    assert error.value.fit.loglik > 120


def with_site_effects(size, seed):
    data = cohort(units=300, seed=seed)
    return data.assign(y=data.y + size * np.random.default_rng(seed).normal(size=6)[data.site])


@pytest.mark.parametrize("terms", ["(1 | id) + (1 | rater)", "(time | id)"])
@pytest.mark.parametrize(("size", "seed"), [(3e3, 0), (3e3, 4), (1e4, 1), (1e4, 2)])
def test_a_dominant_term_leaves_the_others_as_they_are(terms, size, seed):
    formula = f"y ~ time + x + (1 | site) + {terms}"
    found, expected = (lx.fit(formula, with_site_effects(x, seed)) for x in (size, 100))
    ours, theirs = (fit.parameters.drop("sd(site)") for fit in (found, expected))
    np.testing.assert_allclose(ours["estimate"], theirs["estimate"], atol=2e-3)
    np.testing.assert_allclose(ours["se"], theirs["se"], rtol=5e-3)
    np.testing.assert_allclose(found.coef_table().df[1:], expected.coef_table().df[1:], rtol=5e-3)


@pytest.mark.parametrize(
    ("seed", "number", "loglik"),
    [
        pytest.param(14, 62, -234.841, id="small effects in the place of the noise"),
        pytest.param(30, 1643, -358.215, id="a nugget in the place of the noise"),
        pytest.param(23, 377, -163.320, id="a moving average in the place of the noise"),
    ],
)
def test_a_small_sample_reaches_the_best_of_many_random_starts(seed, number, loglik):
    design = draw(seed, number)
    assert lx.fit(design.formula, design.data, **design.options).loglik > loglik - 1e-3


def test_a_spike_does_not_hide_a_regular_maximum():
    design = draw(21, 1015)
    fit = lx.fit(design.formula, design.data, **design.options)
    assert fit.loglik == pytest.approx(-29.003, abs=1e-3)
