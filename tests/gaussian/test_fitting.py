"""What a user sees of the search: invariance, boundaries, held parameters and refusals."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, dense_loglik
from numpy.testing import assert_allclose
from support import load

import longmix as lx

DATA = cohort(units=36, seed=3)
MODELS = [
    ("y ~ time + arm + (time | id)", None),
    ("y ~ time + arm + (time | id) + (1 | site)", None),
    ("y ~ time + arm + (1 | id) + (1 | rater)", None),
    ("y ~ time + arm + (time | id)", "car1(time | id)"),
    ("y ~ time + arm + (1 | id)", "ar1h(visit | id)"),
    ("y ~ time + arm", "us(visit | id)"),
]


@pytest.mark.parametrize(("formula", "residual"), MODELS)
def test_row_order_labels_and_units_change_nothing(formula, residual):
    fit = lx.fit(formula, DATA, residual=residual, method="ml")
    changed = DATA.sort_values(["id", "visit"]).assign(
        id=lambda frame: frame.id.str[::-1],
        y=lambda frame: 1e-6 * frame.y + 3,
        time=lambda frame: 86400 * frame.time + 1.7e9,
        visit=lambda frame: 7 * frame.visit + 2000,
    )
    other = lx.fit(formula, changed, residual=residual, method="ml")
    assert_allclose(other.loglik + fit.nobs * np.log(1e-6), fit.loglik, atol=1e-6)
    assert_allclose(other.coef["time"] * 86400e6, fit.coef["time"], rtol=1e-5)
    assert_allclose(other.se["arm[T.drug]"] * 1e6, fit.se["arm[T.drug]"], rtol=1e-4)
    assert other.singular == fit.singular


def test_holding_every_variance_gives_generalised_least_squares():
    data = load("sleepstudy")
    fit = lx.fit(
        "Reaction ~ Days + (1 | Subject)", data, hold={"sd(Subject)": 30, "sd(residual)": 20}
    )
    V = 900 * (data.Subject.to_numpy()[:, None] == data.Subject.to_numpy()) + 400 * np.eye(180)
    X = np.column_stack([np.ones(180), data.Days])
    assert_allclose(fit.vcov, np.linalg.inv(X.T @ np.linalg.solve(V, X)))
    assert_allclose(fit.loglik, dense_loglik(V, X, data.Reaction.to_numpy(), True))
    assert fit.parameters["se"].isna().all()


@pytest.mark.parametrize(
    ("hold", "equivalent"),
    [
        ({"cor(Subject:Intercept,Days)": 0}, "(Days || Subject)"),
        ({"sd(Subject:Days)": 0}, "(1 | Subject)"),
    ],
)
def test_holding_one_parameter_maximises_over_the_rest(hold, equivalent):
    data = load("sleepstudy")
    held = lx.fit("Reaction ~ Days + (Days | Subject)", data, hold=hold)
    reduced = lx.fit(f"Reaction ~ Days + {equivalent}", data)
    assert_allclose(held.loglik, reduced.loglik)
    shared = reduced.parameters.index
    assert_allclose(held.parameters.loc[shared, "se"], reduced.parameters["se"], rtol=1e-3)


@pytest.mark.parametrize(
    ("hold", "words"),
    [
        ({"sd(Subjet)": 3}, "Did you mean 'sd(Subject)'"),
        ({"sd(Subject)": -3}, "from 0 to inf"),
        ({"sd(residual)": 0}, "must be above 0"),
    ],
)
def test_impossible_holds_are_refused(hold, words):
    with pytest.raises(lx.LongmixError) as error:
        lx.fit("Reaction ~ Days + (1 | Subject)", load("sleepstudy"), hold=hold)
    assert words in str(error.value)


def test_a_balanced_one_way_layout_has_the_closed_form_errors():
    fit = lx.fit("Yield ~ 1 + (1 | Batch)", load("dyestuff"))
    between, within = 11271.5, 2451.25
    variance = (between - within) / 5
    se = np.sqrt(2 * between**2 / 5 + 2 * within**2 / 24) / 5 / (2 * np.sqrt(variance))
    assert_allclose(fit.parameters["variance"], [variance, within], rtol=1e-6)
    assert_allclose(fit.parameters["se"], [se, np.sqrt(within / 48)], rtol=1e-5)
    for kind in ("observed", "expected"):
        errors = np.sqrt(np.diag(np.linalg.inv(fit.information(kind))))
        assert_allclose(errors, [*fit.se, *fit.parameters["se"]], rtol=1e-4)


def test_a_boundary_fit_says_which_variance_vanished():
    fit = lx.fit("Yield ~ 1 + (1 | Batch)", load("dyestuff2"))
    assert fit.converged and fit.singular
    assert fit.parameters.loc["sd(Batch)", "estimate"] == 0
    assert "variance of the random intercept of Batch is zero" in str(fit.summary())


def test_units_that_differ_a_million_times_more_than_their_repeats():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(20), 4)
    y = 1e6 * rng.normal(size=20)[unit] + rng.normal(size=80)
    within = pd.Series(y).groupby(unit).var().mean()
    assert_allclose(
        lx.fit("y ~ 1 + (1 | unit)", {"y": y, "unit": unit}).sigma ** 2, within, rtol=1e-6
    )


def test_an_unbounded_likelihood_is_not_a_fit():
    data = DATA.assign(y=DATA.groupby("id").y.transform("mean"))
    with pytest.raises(lx.ConvergenceError, match=r"sd\(residual\) falls to zero") as error:
        lx.fit("y ~ arm + (1 | id)", data)
    assert not error.value.fit.converged
    assert "NOT CONVERGED" in str(error.value.fit.summary())


APART = DATA[~DATA.visit.eq(np.where(DATA.site < 3, 0, 4))]


@pytest.mark.parametrize(
    ("formula", "residual", "data", "named"),
    [
        ("y ~ time + (1 | id)", "us(visit | id)", DATA, "sd(id)"),
        ("y ~ time", "us(visit | id)", APART, "identify cor(residual:0,4):"),
        ("y ~ factor(site) + (1 | site)", None, DATA, "identify sd(site):"),
        ("y ~ factor(rater) + (1 | rater) + (1 | id)", None, DATA, "identify sd(rater):"),
        ("y ~ visit + (visit | id)", None, DATA[DATA.visit < 2], "sd(id:visit)"),
        ("y ~ arm + (arm | id)", None, DATA, "sd(id:arm[T.drug])"),
    ],
)
def test_unidentified_variances_are_named(formula, residual, data, named):
    with pytest.raises(lx.IdentifiabilityError) as error:
        lx.fit(formula, data, residual=residual)
    assert named in str(error.value)


def test_a_latent_toeplitz_covariance_is_positive_semidefinite():
    fit = lx.fit("y ~ time + toep(0 + rater | id)", DATA.assign(y=DATA.x))
    assert np.linalg.eigvalsh(fit.random_cov["id"]).min() > -1e-9
    assert np.isfinite(fit.fitted).all()


def test_a_smooth_walk_has_tiny_steps_that_are_not_zero():
    t = np.arange(3000)
    y = np.sin(t / 900) + np.random.default_rng(0).normal(size=len(t))
    fit = lx.fit('y ~ f(t, model="rw2")', {"y": y, "t": t})
    estimate, se = fit.parameters.loc["sd(t)", ["estimate", "se"]]
    assert not fit.singular
    assert se < estimate < 1e-4


def test_a_trend_beside_a_second_order_walk_is_refused():
    with pytest.raises(lx.LongmixError, match="rw2"):
        lx.fit('y ~ visit + f(visit, model="rw2")', DATA)


def test_a_model_with_no_terms_at_all_has_the_root_mean_square():
    fit = lx.fit("y ~ 0 + offset(x)", DATA)
    assert_allclose(fit.sigma**2, ((DATA.y - DATA.x) ** 2).mean())


def test_structures_are_tried_in_order():
    fit = lx.fit("y ~ time", APART, residual=["us(visit | id)", "ar1h(visit | id)", "cs(1 | id)"])
    assert fit.loglik == lx.fit("y ~ time", APART, residual="ar1h(visit | id)").loglik
    assert "us(visit | id) was tried and refused" in str(fit.summary())


def test_large_data_take_the_same_maximum_in_any_row_order(monkeypatch):
    data = cohort(units=6000, seed=5)
    shuffled = lx.fit("y ~ time + x + (time | id)", data)
    # The second fit also reuses its first Hessian, as fits of far more rows do.
    monkeypatch.setattr("longmix.likelihood.gaussian.climbing._HUGE", 0)
    monkeypatch.setattr("longmix.likelihood.gaussian.climbing._NEAR", 1.0)
    grouped = lx.fit("y ~ time + x + (time | id)", data.sort_index())
    assert_allclose(shuffled.loglik, grouped.loglik, atol=1e-5, rtol=0)
    assert_allclose(shuffled.coef, [*grouped.coef], rtol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_no_held_range_beats_the_estimate(seed):
    """A Gaussian decay has one maximum at a moderate range, and another near independence."""
    data = cohort(units=10, seed=seed).assign(y=lambda frame: frame.x + 300 * frame.site)
    model = {"formula": "y ~ time + (1 | id)", "data": data, "residual": "gau(time | id)"}
    held = [lx.fit(**model, hold={"range(time)": reach}).loglik for reach in (0.02, 0.3, 0.7, 1.3)]
    assert lx.fit(**model).loglik >= max(held) - 1e-7


def test_a_search_on_average_information_does_not_zig_zag_where_the_model_is_wrong():
    rng = np.random.default_rng(1)
    sizes = np.maximum(1, (3 * rng.pareto(1, 400)).astype(int).clip(0, 1000))
    unit = np.repeat(np.arange(400), sizes)
    t = np.arange(len(unit)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # Random slopes, which the model lacks, make the information far from the curvature.
    y = rng.normal(size=400)[unit] + 0.15 * rng.normal(size=400)[unit] * t
    data = pd.DataFrame({"id": unit, "t": t, "y": y + rng.normal(size=len(t))})
    estimate = lx.fit("y ~ t + (1 | id)", data, residual="ar1(t | id)")._estimate
    assert estimate.converged and estimate.evaluations < 20
