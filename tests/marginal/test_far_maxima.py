"""Small designs with second maxima, poles, or modes on another branch of the link."""

import numpy as np
import pandas as pd
import pytest
from marginal.cohorts import likelihood_of
from scipy import optimize, special, stats

import longmix as lx
from benchmarks.differential.designs import draw

pytestmark = pytest.mark.filterwarnings("ignore::longmix.errors.LongmixWarning")


def fitted(seed, number, **options):
    design = draw(seed, number)
    return lx.fit(design.formula, design.data, **design.options | options)


def integrated(data, fixed, sd, noise, inverse_link):
    """The log-likelihood of a Gaussian response with a random intercept, on a fine grid."""
    u = np.linspace(-8, 8, 4001)
    means = inverse_link(np.asarray(fixed)[:, None] + sd * u)
    rows = pd.DataFrame(stats.norm.logpdf(data[["y"]].to_numpy(), means, noise))
    units = rows.groupby(data["id"].to_numpy()).sum().to_numpy()
    return special.logsumexp(units + stats.norm.logpdf(u), axis=1, b=u[1] - u[0]).sum()


def test_overdispersion_may_belong_to_the_units():
    # glmmTMB 1.1.14 stops at -216.5531, with a size of 17. The lower maximum, -217.12, has 1.5.
    fit = fitted(2, 826)
    assert fit.loglik == pytest.approx(-216.4571, abs=1e-3)
    assert fit.parameters.loc["size", "estimate"] > 10


@pytest.mark.parametrize(("seed", "number", "best"), [(2, 1622, -58.5733), (1, 442, 6.9325)])
def test_large_effects_do_not_hide_in_an_inverse_gaussians_tail(seed, number, best):
    # The best of many random starts. Without any effects there is a maximum over 50 lower.
    assert fitted(seed, number).loglik == pytest.approx(best, abs=1e-3)


def test_nor_do_they_among_many_rows():
    rng = np.random.default_rng(0)
    unit, x = np.repeat(np.arange(1100), 5), rng.normal(size=5500)
    y = rng.wald(np.exp(0.5 * x + 2.5 * rng.normal(size=1100)[unit]), 300)
    data = pd.DataFrame({"id": unit, "x": x, "y": y})
    fit = lx.fit("y ~ x + (1 | id)", data, family="inverse_gaussian", quadrature=1)
    np.testing.assert_allclose(fit.parameters["estimate"], [2.5, 300], rtol=0.1)


def test_a_rejected_step_leaves_no_mode_across_an_inverse_links_pole():
    fit, data = fitted(3, 1304, quadrature="auto"), draw(3, 1304).data
    fixed = fit.coef.to_numpy() @ [np.ones(len(data)), data["time"], data["arm"] == "treated"]
    exact = integrated(data, fixed, *fit.parameters["estimate"], np.reciprocal)
    assert fit.loglik == pytest.approx(exact, abs=0.01)
    assert fitted(3, 1304).loglik == pytest.approx(159.7084, abs=1e-3)
    assert fitted(3, 1562).loglik == pytest.approx(79.4687, abs=1e-3)


@pytest.mark.parametrize("negative_rows", [0, 1])
def test_an_inverse_link_starts_no_row_beyond_its_pole(negative_rows):
    data = draw(5, 590).data.copy()
    data.loc[data["y"].nsmallest(negative_rows).index, "y"] *= -1
    fit = lx.fit("y ~ time", data, link="inverse")
    time, y = data["time"] - data["time"].mean(), data["y"]
    least = optimize.least_squares(lambda b: y - 1 / (b[0] + b[1] * time), [1 / y.mean(), 0])
    np.testing.assert_allclose(y - fit.fitted, least.fun, atol=1e-5)


def test_a_latent_process_may_belong_to_a_few_occasions():
    # Without the second and fourth occasions' SDs, the others' effects are one and the same.
    fit = fitted(1, 1868)
    assert fit.loglik > -72.299
    assert fit.parameters["estimate"].iloc[-1] == pytest.approx(1)


def test_a_search_that_ends_on_a_pole_says_so():
    with pytest.raises(lx.ConvergenceError, match="pole of Laplace's approximation"):
        fitted(2, 1727)
    # Here the first climb ends on one, and the others at the maximum that glmmTMB 1.1.14 finds.
    assert fitted(1, 586).loglik == pytest.approx(-221.0833, abs=1e-3)


def test_outliers_on_the_scale_of_the_link_do_not_spoil_the_start():
    design = draw(1, 226)
    likelihood = likelihood_of(design.formula, design.data, "gamma", 1, link="inverse")
    assert np.abs(likelihood.first_guess()[likelihood.surface.lead :]).max() < 1
    plain = lx.fit("y ~ time * arm + x", design.data, family="gamma", link="inverse")
    assert likelihood.maximise().loglik == pytest.approx(plain.loglik)


def test_a_pole_of_laplaces_approximation_is_no_maximum():
    data, fit = draw(1, 27).data, fitted(1, 27, quadrature="auto")
    fixed = fit.coef["Intercept"] + fit.coef["time"] * data["time"]
    exact = integrated(data, fixed, *fit.parameters["estimate"], np.exp)
    assert fit.loglik == pytest.approx(exact, abs=0.01)
    # glmmTMB 1.1.14 reports -132.08 at these estimates, where one unit's mode has no curvature.
    at_pole = integrated(data, 1.589798 - 0.113598 * data["time"], 2.913194, 90.7532, np.exp)
    assert at_pole < fitted(1, 27).loglik < fit.loglik


def test_laplaces_approximation_has_no_estimate_under_separation_within_units():
    design = draw(12, 946)
    with pytest.raises(lx.ConvergenceError, match="separation within units"):
        lx.fit(design.formula, design.data, **design.options)


def test_structural_zeros_may_be_the_last_rows_along_a_covariate():
    design = draw(13, 270)
    fit = lx.fit(design.formula, design.data, **design.options)
    # glmmTMB stops at -38.272, on its way to the same step.
    assert fit.singular and fit.loglik > -38.272
    assert "is 0 or 1 in some rows" in str(fit.summary())


@pytest.mark.parametrize(("number", "theirs"), [(1101, -30.9662), (1140, -220.4538)])
def test_zeros_or_a_step_in_dispersion_may_explain_a_small_sample(number, theirs):
    design = draw(14, number)
    fit = lx.fit(design.formula, design.data, **design.options)
    assert fit.loglik > theirs - 1e-3


@pytest.mark.parametrize(("seed", "number"), [(14, 1278), (24, 1529)])
def test_an_infinite_mean_is_no_estimate(seed, number):
    design = draw(seed, number)
    with pytest.raises(lx.ConvergenceError, match="ran toward infinity"):
        lx.fit(design.formula, design.data, **design.options)


def test_scattered_starts_reach_a_maximum_with_effects_and_uneven_noise():
    design = draw(15, 1318)
    fit = lx.fit(design.formula, design.data, **design.options)
    assert fit.loglik == pytest.approx(34.7367, abs=1e-3)  # glmmTMB's


@pytest.mark.parametrize(
    ("seed", "number", "loglik"),
    [
        pytest.param(15, 1165, -34.8602, id="larger effects and coefficients"),
        pytest.param(30, 1954, -57.3203, id="no serial correlation"),
        pytest.param(14, 144, -55.0124, id="a size of zero at the last rows"),
        pytest.param(17, 814, -122.586, id="a step that a rough climb stops short of"),
        pytest.param(19, 1912, -322.935, id="zeros among the last few rows"),
        pytest.param(25, 1609, -62.183, id="zeros that belong to the units"),
        pytest.param(23, 822, -163.608, id="a first climb that ends on a pole"),
    ],
)
def test_a_small_sample_reaches_the_best_of_many_random_starts(seed, number, loglik):
    assert fitted(seed, number).loglik > loglik - 1e-3


def test_a_lower_maximum_does_not_stand_for_one_that_a_pole_hides():
    with pytest.raises(lx.ConvergenceError, match="pole of Laplace's approximation"):
        fitted(1, 257)
    # Laplace's only regular maximum is at -258.195, where it is exact, since the SD is zero.
    assert fitted(1, 257, quadrature="auto").loglik > -257.769


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_rows_beyond_a_step_in_dispersion_are_predicted_to_be_zero():
    data, fit = draw(16, 1546).data, fitted(16, 1546)
    assert fit.singular and fit.parameters.loc["size", "estimate"] > 1e30
    limits = fit.predict(data, interval="prediction").loc[data["z"].sort_values().index, "upper"]
    assert limits.iloc[0] == 0 < limits.iloc[-1] < 100


def test_a_sharp_maximum_of_a_sparse_sample_is_challenged_too():
    # The first climb ends at -48.772, with a slope's SD well away from zero.
    assert fitted(22, 160, quadrature="auto").loglik == pytest.approx(-48.427, abs=0.02)


def test_a_plain_fit_at_the_edge_of_a_link_still_gives_a_start():
    assert fitted(14, 730).loglik == pytest.approx(28.744, abs=1e-3)
