"""Maxima, boundaries, refusals and notes of the marginal likelihood."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import by_unit
from marginal.cohorts import cohort, likelihood_of
from scipy import stats
from support import load

from longmix.errors import DataError, IdentifiabilityError, ModelError
from longmix.likelihood.estimate import Constraint
from longmix.likelihood.marginal import likelihood as marginal
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.marginal.thresholds import written_thresholds
from longmix.parallel import LocalChunks

pytestmark = pytest.mark.filterwarnings("error")


def fit(formula, data, family, quadrature="auto", **options):
    estimate = likelihood_of(formula, data, family, quadrature, **options).maximise()
    assert estimate.converged, estimate.notes
    return estimate


def written(estimate):
    basis = estimate.model.basis
    return basis @ estimate.beta, np.sqrt(np.diag(basis @ estimate.vcov @ basis.T))


def natural(estimate):
    return estimate.model.natural(estimate.theta[None])[0]


def test_auto_goes_on_until_toenail_is_exact_and_laplace_says_that_it_is_poor():
    formula, data = "y ~ treatment * time + (1 | patientID)", load("toenail")
    exact, laplace = fit(formula, data, "binomial"), fit(formula, data, "binomial", 1)
    assert exact.loglik == pytest.approx(-625.397516, abs=1e-3)
    assert written(exact)[0][0] == pytest.approx(-1.61828, abs=1e-3)
    assert not exact.notes
    assert "Laplace's approximation is poor" in laplace.notes[0]


def test_auto_is_not_fooled_by_three_nodes_agreeing_with_one():
    data = cohort("gamma", units=40)
    auto, exact = (fit("y ~ t + (1 | id)", data, "gamma", nodes) for nodes in ("auto", 41))
    assert auto.loglik == pytest.approx(exact.loglik, abs=2e-3)


def test_auto_says_when_it_runs_out_of_nodes(monkeypatch):
    monkeypatch.setitem(marginal._LADDERS, 1, (1, 3, 5))
    estimate = fit("y ~ time + (1 | patientID)", load("toenail"), "binomial")
    assert estimate.nodes == 5
    assert "limit of 5 nodes" in estimate.notes[0]


def test_beta_binomial_equals_glmmtmb():
    # glmmTMB 1.1.14: cbind(incidence, size - incidence) ~ factor(period) + (1 | herd).
    formula = "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
    estimate = fit(formula, load("cbpp"), "betabinomial", 1)
    coef, se = written(estimate)
    assert estimate.loglik == pytest.approx(-88.041647, abs=1e-5)
    np.testing.assert_allclose(coef, [-1.318773, -0.968885, -1.250929, -1.472521], atol=1e-4)
    np.testing.assert_allclose(se, [0.232612, 0.406448, 0.456832, 0.510861], rtol=1e-3)
    np.testing.assert_allclose(natural(estimate), [0.000137, 10.842659], rtol=2e-3, atol=1e-3)


def test_a_gamma_without_covariates_equals_scipys_fit():
    data = cohort("gamma")
    shape, _, scale = stats.gamma.fit(data.y, floc=0)
    estimate = fit("y ~ 1", data, "gamma")
    assert estimate.nodes is None
    assert natural(estimate)[0] == pytest.approx(shape, rel=1e-5)
    assert estimate.loglik == pytest.approx(stats.gamma.logpdf(data.y, shape, scale=scale).sum())


@pytest.mark.parametrize(
    ("family", "link", "power"),
    [
        ("gamma", "identity", 1),
        ("gamma", "inverse", -1),
        ("inverse_gaussian", "sqrt", 0.5),
        ("gaussian", "log", 0),
    ],
)
def test_units_and_row_order_change_nothing(family, link, power):
    data = load("sleepstudy").rename(columns={"Reaction": "y"})
    other = data.assign(y=data.y * 1e-7, Days=data.Days * 86400 + 1.7e9).iloc[::-1]
    a, b = (fit("y ~ Days + (Days | Subject)", d, family, 3, link=link) for d in (data, other))
    assert b.loglik + len(data) * np.log(1e-7) == pytest.approx(a.loglik, abs=1e-6)
    slopes = [np.array(written(estimate))[:, 1] for estimate in (a, b)]
    np.testing.assert_allclose(slopes[1] * 86400 / 1e-7**power, slopes[0], rtol=1e-4)


def test_whole_weights_equal_repeated_rows():
    data = cohort("negbin").assign(w=lambda d: np.ceil(d.w))
    weighted = fit("y ~ t + (1 | id)", data, "negbin", 5, weights="w")
    repeated = fit("y ~ t + (1 | id)", data.loc[data.index.repeat(data.w)], "negbin", 5)
    assert weighted.loglik == pytest.approx(repeated.loglik)
    np.testing.assert_allclose(written(weighted), written(repeated), atol=1e-4)


def test_chunks_of_whole_groups_give_the_same_fit():
    whole = likelihood_of("y ~ t + (1 | site/id)", cohort("ordinal"), "ordinal", 3)
    rows = whole.design.rows
    halves = [rows.take(np.flatnonzero(rows.random[0].group % 2 == half)) for half in (0, 1)]
    parts = replace(whole.design, parts=LocalChunks(tuple(halves)))
    a, b = whole.maximise(), MarginalLikelihood(parts, 3).maximise()
    assert b.loglik == pytest.approx(a.loglik)
    np.testing.assert_allclose(b.vcov, a.vcov, rtol=1e-4)
    found, expected = (by_unit(fit.likelihood, a.x, 3).scores for fit in (b, a))
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("cuts", [[0.0], [-1, 0, 1], [-1.5, -1, -0.5, 0, 0.5, 1]])
def test_thresholds_are_those_of_the_written_columns(cuts):
    data = cohort("gamma").assign(t=lambda d: d.t + 50, y=lambda d: np.digitize(np.log(d.y), cuts))
    estimate = fit("y ~ t + x", data, "ordinal", link="probit")
    labels, cuts, jacobian = written_thresholds(estimate)
    assert labels == tuple(f"{k}|{k + 1}" for k in range(data.y.max()))
    eta = data[["t", "x"]].to_numpy() @ written(estimate)[0]
    ends, y = np.r_[-np.inf, cuts, np.inf], data.y.to_numpy()
    chances = stats.norm.cdf(ends[y + 1] - eta) - stats.norm.cdf(ends[y] - eta)
    assert np.log(chances).sum() == pytest.approx(estimate.loglik)
    step = 1e-6 * np.arange(1, 3 + len(cuts))
    moved = {"beta": estimate.beta + step[:2], "theta": estimate.theta + step[2:]}
    shifted = written_thresholds(replace(estimate, **moved))[1]
    np.testing.assert_allclose(shifted - cuts, jacobian @ step, rtol=1e-4)


def test_held_parameters_and_contrasts():
    data = cohort("negbin")
    free = fit("y ~ t + x + (1 | id)", data, "negbin", 5)
    likelihood = free.likelihood
    held = likelihood.maximise(Constraint({"size": 2.0}), free)
    assert natural(held)[1] == pytest.approx(2.0)
    assert held.converged and held.loglik < free.loglik
    without_effects = likelihood.maximise(Constraint({"sd(id)": 0.0}))
    assert without_effects.loglik == pytest.approx(fit("y ~ t + x", data, "negbin").loglik)
    fixed = likelihood.maximise(Constraint(contrast=(free.model.basis[2:], np.array([0.5]))), free)
    offset = fit("y ~ t + offset(x / 2) + (1 | id)", data, "negbin", 5)
    assert fixed.loglik == pytest.approx(offset.loglik)
    np.testing.assert_allclose(np.array(written(fixed))[:, :2], written(offset), atol=1e-4)


def test_counts_of_a_trillion_fit():
    data = cohort("poisson")
    effects = np.sin(data.id)
    data["y"] = np.random.default_rng(0).poisson(1e12 * np.exp(data.t + effects))
    estimate = fit("y ~ t + (1 | id)", data, "poisson")
    assert natural(estimate)[0] == pytest.approx(effects.groupby(data.id).first().std(ddof=0), 1e-3)
    assert written(estimate)[0][1] == pytest.approx(1, abs=1e-6)


def test_a_response_that_hardly_varies_keeps_its_variance_component():
    data = cohort("gamma")
    noise = data.t + np.sin(data.id) + data.x
    small, smaller = (
        fit("y ~ t + (1 | id)", data.assign(y=np.exp(size * noise)), "gamma", 1)
        for size in (1e-3, 1e-5)
    )
    assert not smaller.boundary
    assert natural(smaller)[0] * 100 == pytest.approx(natural(small)[0], rel=1e-2)


def underdispersed():
    data = cohort("poisson", sd=0)
    return data.assign(y=np.random.default_rng(1).binomial(4, 0.6, len(data)))


def test_boundaries_converge_to_the_simpler_model_and_are_named():
    data = underdispersed()
    plain = fit("y ~ t", data, "poisson")
    estimate = fit("y ~ t + (1 | id)", data, "negbin", zero_inflation="~ 1")
    assert estimate.loglik == pytest.approx(plain.loglik, abs=1e-7)
    assert set(estimate.boundary) == {"sd(id)", "size", "zero_inflation(Intercept)"}
    assert natural(estimate)[0] == 0
    np.testing.assert_allclose(written(estimate), written(plain), atol=1e-4)


def test_a_start_on_a_false_boundary_is_left():
    best = fit("y ~ t + (1 | id)", cohort("negbin", units=60), "negbin", 1)
    stuck = replace(best, theta=np.array([0.0, 40.0]))
    assert best.likelihood.maximise(start=stuck).loglik == pytest.approx(best.loglik)


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial"])
def test_complete_separation_is_refused_by_name(family):
    data = cohort("binomial")
    cuts = [0.0] if family == "binomial" else [-0.5, 0.5]
    with pytest.raises(DataError, match=r"^x predicts every value of y"):
        fit("y ~ t + x + w + (1 | id)", data.assign(y=np.digitize(data.x, cuts)), family)
    with pytest.raises(DataError, match=r"^t and x together predict"):
        fit("y ~ t + x + w", data.assign(y=np.digitize(data.x + data.t, cuts)), family)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_level_without_events_leaves_the_other_estimates_alone(family):
    data = cohort(family, units=36)
    data = data.assign(y=data.y * (data.region != 2))
    estimate = fit("y ~ t + factor(region) + (1 | id)", data, family, 7)
    rest = fit("y ~ t + factor(region) + (1 | id)", data[data.region != 2], family, 7)
    assert estimate.loglik == pytest.approx(rest.loglik, abs=1e-7)
    np.testing.assert_allclose(np.array(written(estimate))[:, :3], written(rest), atol=1e-3)
    assert estimate.notes[0].startswith("factor(region)[T.2] has no finite estimate")


@pytest.mark.parametrize("family", ["binomial", "ordinal"])
def test_categories_must_vary_within_units(family):
    data = cohort(family)
    with pytest.raises(IdentifiabilityError, match="single categorical value"):
        fit("y ~ t + (1 | row)", data.assign(row=np.arange(len(data))), family)
    with pytest.raises(IdentifiabilityError, match="never changes within a level of id"):
        fit("y ~ t + (1 | id)", data.assign(y=data.groupby("id").y.transform("first")), family)


def test_a_count_may_have_an_effect_for_each_row():
    data = cohort("negbin").pipe(lambda d: d.assign(row=np.arange(len(d))))
    assert natural(fit("y ~ t + (1 | row)", data, "poisson"))[0] > 0.3


def test_a_repeated_term_is_not_identified():
    with pytest.raises(IdentifiabilityError, match=r"sd\(id\) and sd\(copy\)"):
        fit("y ~ t + (1 | id) + (1 | copy)", cohort("poisson").eval("copy = id"), "poisson")


def test_a_square_root_link_has_no_mirrored_modes():
    likelihood = likelihood_of(
        "y ~ t + (1 | id)", cohort("poisson", sd=1.2), "poisson", 1, link="sqrt"
    )
    best = likelihood.maximise()
    x = np.r_[best.beta, best.theta]
    for detour in (x * [1, 1, -1], x * [0.1, 1, 4], x * [3, -1, 0.1]):
        likelihood.surface.at(detour, 1)
        assert by_unit(likelihood, x, 1).loglik.sum() == pytest.approx(best.loglik)


def test_impossible_held_values_are_refused():
    with pytest.raises(ModelError, match="no likelihood at the held values of size"):
        likelihood_of("y ~ t + (1 | id)", cohort("negbin"), "negbin").maximise(
            Constraint({"size": 0})
        )


def test_failure_says_why():
    data = pd.DataFrame({"x": np.arange(8.0), "y": [0, 0, 0, 0, 1, 3, 6, 9]})
    estimate = likelihood_of("y ~ x", data, "poisson", link="identity").maximise()
    assert not estimate.converged
    assert "link='identity' does not keep them" in estimate.notes[0]


@pytest.mark.parametrize(
    ("formula", "family", "options", "words"),
    [
        ("y ~ t", "poisson", {"dispersion": "~ t"}, "mean fixes its variance"),
        ("y ~ t", "binomial", {"zero_inflation": "~ 1"}, "needs several trials"),
        ("y ~ t + (1 | id)", "poisson", {"quadrature": 999}, "at most 301"),
        ("y ~ t + (t + x | id)", "poisson", {"quadrature": 99}, "at most 46"),
        ("y ~ (1 | id) + (1 | item)", "poisson", {"quadrature": 5}, "Crossed"),
        ("y ~ car1(0 + t | id)", "multinomial", {}, "predictor for each category"),
        ("item ~ (1 | id)", "multinomial", {}, "The limit is 10"),
    ],
)
def test_pairings_that_cannot_work_are_refused(formula, family, options, words):
    data = cohort(family).pipe(lambda d: d.assign(item=np.arange(len(d)) % 11))
    with pytest.raises(ModelError, match=words):
        likelihood_of(formula, data, family, **options)
