"""Profile, Wald and bootstrap intervals, and influence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose
from scipy import stats
from support import load

import longmix as lx
from longmix.inference.ascent import Ascent
from longmix.results.fits.state import FitState
from longmix.simulation import draw_design, refitting

SLEEP, SLOPES = load("sleepstudy"), "Reaction ~ Days + (Days | Subject)"
CBPP = "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
CUTOFF = stats.chi2.ppf(0.95, 1)


def test_profile_limits_are_those_of_lme4():
    expected = [
        [237.6807, 265.1295],
        [7.358653, 13.575919],
        [14.3815, 37.7160],
        [3.80116, 8.75338],
        [-0.48150, 0.68499],
        [22.89827, 28.85800],
    ]
    assert_allclose(lx.fit(SLOPES, SLEEP, method="ml").confint("profile"), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [(SLOPES, SLEEP, {}), (CBPP, load("cbpp"), {"family": "binomial"})],
)
def test_coefficients_have_the_tables_limits_by_default(formula, data, options):
    fit = lx.fit(formula, data, **options)
    table = fit.coef_table(conf_level=0.9)[["lower", "upper"]]
    assert_allclose(fit.confint(conf_level=0.9).loc[table.index], table)


def test_an_ml_variance_allows_for_the_coefficients_by_default():
    fit = lx.fit("Reaction ~ factor(Days)", SLEEP, method="ml")
    limits = fit.confint(parameters="variance")
    ratio = (fit.sigma / limits.to_numpy()) ** 2
    # The restricted likelihood of 180 rows and 10 coefficients, measured from the ML estimate.
    assert_allclose(180 * (ratio - 1) - 170 * np.log(ratio), CUTOFF, rtol=1e-3)
    assert "Cox and Reid" in limits.notes[0]


def test_a_cut_point_adjusts_a_variance_as_an_intercept_does():
    data = cohort(units=15).assign(y=lambda d: (d.y > 11).astype(int))
    fits = [lx.fit("y ~ x + (1 | id)", data, family=f) for f in ("ordinal", "binomial")]
    ordinal, binary = (fit.confint(parameters="variance") for fit in fits)
    assert_allclose(ordinal, binary, rtol=5e-3)
    plain = fits[1].confint("profile", parameters="variance")
    assert binary.upper.item() > 1.1 * plain.upper.item()


def test_a_variance_has_the_closed_form_profile_under_reml():
    fit = lx.fit("Reaction ~ Days", SLEEP)
    ratio = (fit.sigma / fit.confint(parameters="sd(residual)").to_numpy()) ** 2
    assert_allclose(178 * (ratio - 1 - np.log(ratio)), CUTOFF, rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ time + (1 | id)", {"residual": "car1(time | id)"}),
        ("y ~ time", {"residual": "us(visit | id)"}),
        ("y ~ time + (1 | site) + (1 | rater)", {"dispersion": "~ arm"}),
        ("y ~ time + x + (time + x | id)", {}),
        ("y ~ time + (1 | id)", {"family": "gamma", "quadrature": 1}),
    ],
)
def test_holding_a_parameter_at_its_limit_costs_the_cutoff(formula, options):
    data = cohort(visits=4, units=40)
    fit = lx.fit(formula, data, **options)
    limits = fit.confint("profile", parameters=fit.parameters.index[::2])
    assert limits.notna().all(axis=None)
    for name, ends in limits.iterrows():
        for end in set(ends) - {0, 1, -1}:
            held = lx.fit(formula, data, hold={name: end}, **options)
            assert 2 * (fit.loglik - held.loglik) == pytest.approx(CUTOFF, abs=5e-3), name


def test_limits_reach_boundaries():
    zero = lx.fit("Yield ~ 1 + (1 | Batch)", load("dyestuff2"))
    lower, upper = zero.confint().loc["sd(Batch)"]
    held = lx.fit(zero.formula, load("dyestuff2"), hold={"sd(Batch)": upper})
    assert lower == 0 and 2 * (zero.loglik - held.loglik) == pytest.approx(CUTOFF, abs=1e-3)
    assert zero.confint("wald").loc["sd(Batch)"].isna().all()
    loose = lx.fit("distance ~ age * Sex + (age | Subject)", load("orthodont"))
    limits = loose.confint(parameters="variance")
    # The slopes' SD may be zero, and their correlation then anything.
    assert limits.lower["sd(Subject:age)"] == 0
    assert limits.loc["cor(Subject:Intercept,age)"].tolist() == [-1, 1]


def test_an_autoregressive_coefficient_stays_within_its_range():
    data = cohort(units=20, visits=4, seed=1)
    fit = lx.fit("x ~ 1", data, residual="arma(visit | id, p=1, q=1)")
    # White noise has ar1 = -ma1 at any value, so the profile never rises past its loss.
    assert 2 * (fit.loglik - lx.fit("x ~ 1", data).loglik) < CUTOFF
    assert fit.confint(parameters="ar1(visit)").iloc[0].tolist() == [-1, 1]


def test_three_effects_are_profiled_through_singular_covariances():
    data, formula = cohort(units=14), "y ~ time + x + (time + x | id)"
    fit = lx.fit(formula, data)
    lower = fit.confint(parameters="sd(id:x)").lower.item()
    held = lx.fit(formula, data, hold={"sd(id:x)": lower})
    assert held.singular and 2 * (fit.loglik - held.loglik) == pytest.approx(CUTOFF, abs=1e-3)
    held = lx.fit(formula, data, hold={"cor(id:time,x)": 0.6})
    D = held.random_cov["id"].to_numpy()
    assert D[1, 2] / np.sqrt(D[1, 1] * D[2, 2]) == pytest.approx(0.6)


def test_a_level_without_events_has_one_infinite_limit():
    data = pd.DataFrame({"arm": np.repeat(["a", "b"], 10), "y": [2, 3] * 5 + [0] * 10})
    lower, upper = lx.fit("y ~ arm", data, family="poisson").confint().loc["arm[T.b]"]
    # Given the total of 25 events, the likelihood is (1 + ratio)^-25.
    assert (lower, upper) == (-np.inf, pytest.approx(np.log(np.expm1(CUTOFF / 50)), abs=1e-3))


def test_a_threshold_is_profiled_as_minus_a_logistic_intercept():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 2, 80)
    data = pd.DataFrame({"x": x, "y": (x + 2 * rng.logistic(size=80) > 50).astype(int)})
    ordinal, binary = (lx.fit("y ~ x", data, family=f) for f in ("ordinal", "binomial"))
    for method in ("profile", "wald"):
        cut = ordinal.confint(method, parameters="thresholds").iloc[0].to_numpy()
        assert_allclose(-cut[::-1], binary.confint(method).loc["Intercept"], rtol=1e-4)


def test_units_rescale_the_limits():
    limits = lx.fit(SLOPES, SLEEP).confint("profile", parameters=["Days", "sd(Subject:Days)"])
    other = lx.fit(SLOPES, SLEEP.assign(Reaction=SLEEP.Reaction * 1e-6, Days=SLEEP.Days * 1e3))
    assert_allclose(other.confint("profile", parameters=limits.index), limits * 1e-9, rtol=1e-4)


def test_a_profile_is_ordered_and_passes_through_the_estimate():
    fit = lx.fit(SLOPES, SLEEP)
    curve = fit.profile("sd(Subject)")
    assert (curve[["value", "zeta"]].diff().iloc[1:] > 0).all(axis=None)
    assert curve.value[curve.zeta == 0].item() == fit.parameters.estimate["sd(Subject)"]
    assert_allclose(curve.zeta.iloc[[0, -1]], [-2.576, 2.576], atol=0.02)


def test_a_higher_maximum_is_reported_and_used():
    fit = lx.fit(SLOPES, SLEEP)
    low = lx.fit(SLOPES, SLEEP, hold={"sd(Subject)": 15})._estimate
    stalled = lx.Fit(FitState(replace(fit._estimate, theta=low.theta, loglik=low.loglik)))
    with pytest.warns(lx.LongmixWarning, match="higher"):
        limits = stalled.confint(parameters="sd(Subject)")
    assert_allclose(limits, fit.confint(parameters="sd(Subject)"), rtol=1e-4)


def test_a_failed_profile_is_empty_and_warns(monkeypatch):
    monkeypatch.setattr("longmix.inference.profiles._Profile._maximum", lambda *_: None)
    with pytest.warns(lx.LongmixWarning, match="could not be followed"):
        assert lx.fit(SLOPES, SLEEP).confint("profile", parameters="Days").isna().all(axis=None)


def test_a_fit_that_did_not_converge_has_no_intervals():
    stalled = lx.Fit(FitState(replace(lx.fit(SLOPES, SLEEP)._estimate, converged=False)))
    with pytest.raises(lx.ConvergenceError, match="did not converge"):
        stalled.confint("wald")


def test_root_finding_is_frugal_and_survives_gaps():
    smooth = Ascent(lambda x: np.log1p(x) * 3, 3.0, 100.0)
    assert smooth.crossing(2, 4e-3) == pytest.approx(np.expm1(2 / 3), rel=1e-4)
    assert len(smooth.points) <= 5
    assert Ascent(np.tanh, 1.0, 100.0).crossing(2, 4e-3) == np.inf
    walled = Ascent(lambda x: x if x < 2.5 else np.nan, 0.1, 100.0)
    assert walled.crossing(2, 4e-3) == pytest.approx(2)
    assert np.isnan(walled.crossing(3, 4e-3))


def test_wald_limits_are_the_tables_and_lognormal_for_an_sd():
    fit = lx.fit(SLOPES, SLEEP)
    limits, sd = fit.confint("wald", 0.9), fit.parameters.loc["sd(Subject)"]
    assert_allclose(limits.iloc[:2], fit.coef_table(conf_level=0.9)[["lower", "upper"]])
    spread = np.exp(np.array([-1, 1]) * stats.norm.ppf(0.95) * sd.se / sd.estimate)
    assert_allclose(limits.loc["sd(Subject)"], sd.estimate * spread)


def test_the_studentised_bootstrap_finds_the_t_interval():
    fit = lx.fit("Reaction ~ Days", SLEEP.head(6))
    limits = fit.confint("bootstrap", n=20_000).loc["Days"]
    exact = fit.coef_table().loc["Days", ["lower", "upper"]].astype(float)
    assert_allclose(limits, exact, atol=0.15 * fit.se["Days"])


@pytest.mark.parametrize("method", ["bootstrap", "profile"])
def test_workers_change_nothing(method):
    import joblib

    fit = lx.fit(CBPP, load("cbpp"), family="binomial", quadrature=1)
    options = {"parameters": ["Intercept", "sd(herd)"], "n": 20, "seed": 4}
    with joblib.parallel_config("threading", n_jobs=2):
        shared = fit.confint(method, **options)
    assert shared.equals(fit.confint(method, **options))
    assert shared.equals(fit.confint(method, n_jobs=2, **options))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ time + (time | id)", {}),
        ("y ~ time + (1 | id) + (1 | rater)", {"method": "ml"}),
        ("y ~ time + (1 | id)", {"hold": {"sd(id)": 2.0}}),
        ("y ~ time + (1 | id)", {"family": "gamma", "quadrature": 3}),
        ("y ~ lag(y, visit | id) + (1 | site)", {}),
    ],
)
def test_refits_equal_fits(formula, options):
    data = cohort(keep=1)
    fit = lx.fit(formula, data, **options)
    at = fit._estimate
    Y = draw_design(at.model, at.design, at.beta, at.theta, np.random.default_rng(0), 2)
    found = refitting.refit(at, Y)
    data.loc[fit.fitted.index, "y"] = Y[1]
    again = lx.fit(formula, data, **options)
    assert found.loglik[1] == pytest.approx(again.loglik)
    assert_allclose(at.model.basis @ found.beta[1], again.coef, rtol=1e-4)
    assert_allclose(found.natural[1], again.parameters.estimate, rtol=1e-3, atol=1e-4)


def test_failed_replicates_are_counted(monkeypatch):
    fit, calls = lx.fit(SLOPES, SLEEP, hold={"sd(Subject)": 20}), iter(range(100))
    monkeypatch.setattr(refitting, "refit_design", lambda at, _: at if next(calls) % 4 else None)
    with pytest.warns(lx.LongmixWarning, match="5 of 20 replicates"):
        fit.confint("bootstrap", n=20)
    monkeypatch.setattr(refitting, "refit_design", lambda *_: None)
    with pytest.raises(lx.ConvergenceError, match="Only 0 of 20"):
        fit.confint("bootstrap", n=20)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "boot"}, "'bootstrap'"),
        ({"conf_level": 95}, "between 0 and 1"),
        ({"parameters": "days"}, "Did you mean 'Days'"),
        ({"parameters": "sd(Subject)"}, "held"),
        ({"parameters": 3}, "lacks"),
        ({"n": 0}, "replicates"),
        ({"seed": "a"}, "seed"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(lx.ModelError, match=words):
        lx.fit(SLOPES, SLEEP, hold={"sd(Subject)": 20}).confint(**options)


def test_one_step_influence_is_exact_at_fixed_variances():
    data, formula = cohort(), "y ~ arm + time + (time | id)"
    fit = lx.fit(formula, data)
    table, hold = fit.influence(), fit.parameters.estimate.to_dict()
    change = lx.fit(formula, data[data.id != "P7"], hold=hold).coef - fit.coef
    assert_allclose(table.loc["P7", change.index], change, rtol=1e-6)
    cook = change @ np.linalg.solve(fit.vcov, change) / 3
    assert table.cooks_distance["P7"] == pytest.approx(cook, rel=1e-5)
    assert table.leverage.sum() == pytest.approx(3)
    assert table["rows"].to_dict() == data.id.value_counts().to_dict()


def test_crossed_levels_are_refitted():
    data, formula = cohort(), "y ~ time + (1 | id) + (1 | rater)"
    fit = lx.fit(formula, data)
    change = lx.fit(formula, data[data.rater != 2]).coef - fit.coef
    assert_allclose(fit.influence("rater").loc[2, change.index], change, rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "name", "family"),
    [("y ~ trt + period + (1 | subject)", "epil", "negbin"), ("rating ~ temp", "wine", "ordinal")],
)
def test_one_step_follows_refitting_in_other_families(formula, name, family):
    fit = lx.fit(formula, load(name).sample(frac=1, random_state=0), family=family, quadrature=1)
    stepped, refitted = (fit.influence(refit=x).iloc[:, -1] for x in (False, True))
    assert np.linalg.norm(stepped - refitted) < 0.15 * np.linalg.norm(refitted)


def test_a_unit_that_alone_determines_a_coefficient_has_an_empty_row():
    fit = lx.fit("Reaction ~ I(Subject == 308) + (1 | Subject)", SLEEP)
    for refit in (False, True):
        assert fit.influence(refit=refit).cooks_distance.isna().tolist() == [True] + [False] * 17


def test_a_jump_is_a_crossing_only_if_the_curve_may_have_them():
    def height(x):
        return x if x < 1.5 else x + 1

    assert Ascent(height, 1.0, 10.0, continuous=False).crossing(2, 1e-3) == pytest.approx(1.5, 2e-3)
    assert np.isnan(Ascent(height, 1.0, 10.0).crossing(2, 1e-3))
