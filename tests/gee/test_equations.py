"""GEE against its equations written out unit by unit."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy

import longmix as lx
from longmix.gees import equations, series
from longmix.gees.part import Pearson

DATA = cohort(units=40).reset_index(drop=True)
DATA["count"] = np.random.default_rng(0).poisson(np.exp((DATA.y - 8) / 3))
DATA["event"] = (DATA.y > 11).astype(int)
DATA["share"] = expit((DATA.y - 11) / 2)
DATA["grade"] = pd.qcut(DATA.y, 3, ["low", "mid", "high"])
DATA["trials"], DATA["rate"] = DATA["count"] + 4, DATA["count"] / (DATA["count"] + 4)


def units(fit, response, variance):
    """Each unit's R, and its Pearson-scaled derivatives and residuals, under a log link."""
    for unit, rows in DATA.sort_values("time").groupby("id"):
        X, mu = np.c_[np.ones(len(rows)), rows.time, rows.x], fit.fitted[rows.index].to_numpy()
        sd, R = np.sqrt(variance(mu, rows)), fit.working_correlation(unit).to_numpy()
        yield R, X * (mu / sd)[:, None], (rows[response].to_numpy() - mu) / sd


@pytest.mark.parametrize(
    "working",
    [
        "independence(1 | id)",
        "cs(1 | id, by=arm)",
        "ar1(visit | id)",
        "car1(time | id, nugget=True)",
        "toep(visit | id)",
        "ad(visit | id, by=arm)",
        "us(visit | id)",
    ],
)
def test_the_equations_hold_and_give_the_sandwiches(working, monkeypatch):
    monkeypatch.setattr(series, "_ROWS", 60)
    fit = lx.gee("count ~ time + x", DATA, family="poisson", weights="w", working=working)
    pieces = units(fit, "count", lambda mu, rows: mu / rows.w.to_numpy())
    white = [np.linalg.solve(np.linalg.cholesky(R), np.c_[D, r]) for R, D, r in pieces]
    white = [(F[:, :-1], F[:, -1]) for F in white]
    bread = np.linalg.inv(sum(D.T @ D for D, _ in white))
    assert_allclose(bread @ sum(D.T @ r for D, r in white) / fit.se, 0, atol=1e-4)
    for vcov, power in (("cr0", 0), ("cr2", 0.5), ("cr3", 1)):
        influences = []
        for D, r in white:
            values, axes = np.linalg.eigh(np.eye(len(r)) - D @ bread @ D.T)
            influences.append(bread @ D.T @ (axes * values**-power @ axes.T) @ r)
        assert_allclose(fit.coef_table(vcov=vcov)["se"], np.linalg.norm(influences, axis=0))
    assert_allclose(fit.se, fit.coef_table(vcov="cr2")["se"])
    model_based = np.diag(bread) * fit.parameters.loc["scale", "estimate"]
    assert_allclose(fit.coef_table(vcov="model")["se"] ** 2, model_based)


def test_the_working_correlation_is_the_mean_product_of_pearson_residuals():
    fit = lx.gee("count ~ time + x", DATA, family="poisson", working="cs(1 | id)")
    r = fit.residuals("pearson")
    products = np.concatenate(
        [np.outer(x, x)[np.triu_indices(len(x), 1)] for _, x in r.groupby(DATA.id)]
    )
    scale = np.mean(r**2)
    assert_allclose(fit.parameters["estimate"], [products.mean() / scale, scale], rtol=1e-6)
    own, R = r[DATA.id == "P1"], fit.working_correlation("P1")
    squares = np.square(fit.residuals("normalised")[own.index]).sum()
    assert squares == pytest.approx(own @ np.linalg.solve(scale * R, own), rel=1e-5)


def test_each_unstructured_correlation_is_its_own_pairs_mean_product():
    rng, (unit, visit) = np.random.default_rng(0), np.divmod(np.arange(400), 4)
    y = rng.normal(size=100)[unit] + rng.normal(size=400)
    data = pd.DataFrame({"id": unit, "visit": visit, "y": y})[(unit == 0) | (rng.random(400) > 0.2)]
    fit = lx.gee("y ~ visit", data, working="us(visit | id)")
    r = fit.residuals("response")
    wide = data.assign(r=r).pivot(index="id", columns="visit", values="r").to_numpy()
    expected = np.nanmean(wide[:, :, None] * wide[:, None], axis=0) / np.mean(r**2)
    np.fill_diagonal(expected, 1)
    assert_allclose(fit.working_correlation(0), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"family": "gamma", "link": "inverse"}),
        ("y", {"family": "inverse_gaussian"}),
        ("event", {"family": "binomial", "link": "cloglog"}),
        ("rate", {"family": "binomial", "weights": "trials"}),
        ("grade", {"family": "ordinal"}),
        ("grade", {"family": "multinomial"}),
    ],
)
def test_independence_gives_the_likelihoods_estimates(response, options):
    formula = f"{response} ~ arm + time"
    fit = lx.gee(formula, DATA, working="independence(1 | id)", **options)
    plain = lx.fit(formula, DATA, **options)
    assert_allclose((fit.coef - plain.coef) / plain.se, 0, atol=1e-3)
    assert fit.se.filter(like="arm").min() > 1.1 * plain.se.filter(like="arm").min()
    assert np.isfinite(fit.qic)
    assert "completely at random" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("count", {"family": "negbin"}),
        ("share", {"family": "beta"}),
        ("y", {"dispersion": "~ time"}),
    ],
)
def test_a_dispersion_matches_the_squared_residuals(response, options):
    fit = lx.gee(f"{response} ~ time + x", DATA, working="ar1(visit | id)", **options)
    squares = fit.residuals("pearson") ** 2
    assert squares.mean() == pytest.approx(1, abs=0.05)
    if "dispersion" in options:
        assert np.cov(squares, DATA.time)[0, 1] == pytest.approx(0, abs=1e-4)


def test_row_order_labels_and_units_change_nothing():
    first = lx.gee("y ~ arm * time", DATA, working="us(visit | id)").coef_table()
    other = DATA.sample(frac=1, random_state=1).assign(
        id=lambda d: d.id + "x", y=lambda d: d.y * 1e6
    )
    second = lx.gee("y ~ arm * time", other, working="us(visit | id)").coef_table()
    assert_allclose(second[["df", "statistic"]], first[["df", "statistic"]], rtol=1e-4)


@pytest.mark.parametrize("working", ["independence(1 | id)", "cs(1 | id)", "ar1(visit | id)"])
def test_probability_weights_undo_dropout_at_random(working):
    rng, shape = np.random.default_rng(1), (20_000, 4)
    y = rng.normal(size=(shape[0], 1)) + rng.normal(size=shape)
    stays = np.c_[np.ones(shape[0]), 0.45 + 0.5 * expit(-2 * y[:, :-1])]
    seen = (rng.random(shape) < stays).cumprod(1).ravel() == 1
    unit, visit = np.indices(shape).reshape(2, -1)
    data = pd.DataFrame({"id": unit, "visit": visit, "y": y.ravel(), "p": stays.cumprod(1).ravel()})
    data = data[seen].assign(ipw=1 / data.p).sample(frac=1, random_state=0)
    weighted = lx.gee("y ~ visit", data, working=working, probability_weights="ipw")
    assert abs(weighted.coef / weighted.se).max() < 2.5
    if working.startswith("ind"):
        assert lx.gee("y ~ visit", data, working=working).coef["visit"] < -10 * weighted.se["visit"]


def test_a_units_constant_weight_counts_it_that_many_times():
    data = DATA.assign(times=1 + DATA.site % 2)
    copied = pd.concat([data, data[data.times == 2].assign(id=lambda d: d.id + "copy")])
    options = {"family": "binomial", "working": "ar1(visit | id)"}
    weighted = lx.gee("event ~ time + x", data, probability_weights="times", **options)
    assert_allclose(weighted.coef, lx.gee("event ~ time + x", copied, **options).coef, rtol=1e-4)


def test_clusters_may_be_larger_than_any_matrix():
    rng, unit = np.random.default_rng(0), np.repeat(range(6), 12_000)
    data = {"id": unit, "y": rng.normal(size=6)[unit] + rng.normal(size=len(unit))}
    table, means = (
        lx.gee("y ~ 1", data, working="cs(1 | id)").coef_table(),
        data["y"].reshape(6, -1).mean(1),
    )
    assert_allclose(table.iloc[0, :3], [means.mean(), means.std(ddof=1) / 6**0.5, 5], rtol=1e-6)


def test_a_singular_least_squares_correlation_is_shrunk():
    rng, unit = np.random.default_rng(0), np.repeat(range(41), [2] * 40 + [9])
    y = rng.normal(size=len(unit))
    y[1:80:2] = -y[0:80:2]
    fit = lx.gee("y ~ 1", {"id": unit, "y": y}, working="cs(1 | id)")
    assert -1 / 8 < fit.parameters["estimate"].iloc[0] < 0
    assert "singular" in str(fit.summary())


@pytest.mark.parametrize("working", ["cs(1 | id)", "cs(1 | id, by=a)"])
def test_a_negative_correlation_does_not_hand_the_fit_to_two_large_units(working, tmp_path):
    rng, unit = np.random.default_rng(94), np.repeat(range(30), [5] * 20 + [20] * 8 + [300] * 2)
    y = rng.binomial(1, expit(rng.normal(0, 0.4, 30)[unit]))
    data = {"id": unit, "a": unit % 2, "y": y}
    fit = lx.gee("y ~ a", data, family="binomial", working=working)
    plain = lx.gee("y ~ a", data, family="binomial", working="independence(1 | id)")
    fit.save(tmp_path / "fit.lmx")
    for found in fit, lx.load(tmp_path / "fit.lmx"):
        assert_allclose(found.coef_table(), plain.coef_table(), rtol=1e-6)
        assert not found.parameters["estimate"].drop("scale").any()
        assert "was set to 0" in str(found.summary())


@pytest.mark.parametrize(
    ("sizes", "share"), [([4] * 6, 0.65), ([3, 4, 4, 4, 5, 5], 0.5), ([2] * 60 + [5] * 40, 0.5)]
)
def test_other_negative_correlations_are_the_least_squares_ones(sizes, share):
    unit = np.repeat(range(len(sizes)), sizes)
    y = pd.Series(np.random.default_rng(0).normal(size=len(unit)))
    y -= share * y.groupby(unit).transform("mean")
    fit = lx.gee("y ~ 1", {"id": unit, "y": y}, working="cs(1 | id)")
    r, n = y - fit.coef.iloc[0], np.array(sizes)
    rho = ((r.groupby(unit).sum() ** 2).sum() - r @ r) / (n @ (n - 1)) / np.mean(r**2)
    assert (n.max() - 1) * rho < -0.5
    assert_allclose(fit.parameters["estimate"].iloc[0], rho, rtol=1e-4)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("link", "working"), [("inverse", "ar1"), ("log", "us")])
def test_skewed_small_samples_end_at_a_solution_or_raise(seed, link, working):
    rng, (unit, visit) = np.random.default_rng(seed), np.indices((8, 5)).reshape(2, -1)
    data = {"id": unit, "visit": visit, "y": rng.gamma(3, np.exp(1.5 * rng.normal(size=8))[unit])}
    options = {"family": "gamma", "link": link, "working": f"{working}(visit | id)"}
    try:
        fit = lx.gee("y ~ I(id < 4) + visit", data, **options)
    except lx.ConvergenceError as error:
        assert not error.fit.converged and error.fit.fitted.min() > 0
    else:
        assert 0.05 < fit.fitted.min() < fit.fitted.max() < 10 * data["y"].max()
        assert np.linalg.eigvalsh(fit.working_correlation()).min() > 1e-4


def test_a_level_without_events_is_named_and_not_made_significant():
    data = DATA.assign(event=DATA.event * (DATA.site != 2), none=DATA.site == 2)
    fit = lx.gee("event ~ x + none", data, family="binomial", working="cs(1 | id)")
    assert "quasi-separation" in str(fit.summary())
    assert fit.coef_table()["p"].iloc[-1] > 0.5


def test_qic_is_the_deviance_and_twice_the_trace():
    fit = lx.gee("count ~ time + x", DATA, family="poisson", working="cs(1 | id)")
    y, mu, X = DATA["count"], fit.fitted, np.c_[np.ones(len(DATA)), DATA.time, DATA.x]
    basis = fit._model.basis
    robust = basis @ fit._state.wald(vcov="cr0").vcov @ basis.T
    assert fit.cic == pytest.approx(np.vdot(X.T * mu.to_numpy() @ X, robust))
    assert fit.qic == pytest.approx(2 * (xlogy(y, y / mu) - y + mu).sum() + 2 * fit.cic)


def test_a_negative_binomials_qic_rewards_a_term_that_lowers_its_dispersion():
    options = {"family": "negbin", "working": "independence(1 | id)"}
    small, large = (lx.gee(f, DATA, **options) for f in ("count ~ 1", "count ~ time + x"))
    gain = lx.fit("count ~ time + x", DATA, family="negbin").loglik
    gain -= lx.fit("count ~ 1", DATA, family="negbin").loglik
    assert small.qic - large.qic + 2 * (large.cic - small.cic) == pytest.approx(2 * gain, rel=0.3)


def test_the_responses_units_change_no_difference_in_qic():
    def gap(data):
        small, large = (
            lx.gee(f, data, working="cs(1 | id)").qic for f in ("y ~ time", "y ~ time + x")
        )
        return small - large

    assert gap(DATA) == pytest.approx(gap(DATA.assign(y=1000 * DATA.y)))


def test_marginal_means_use_the_sandwich():
    fit = lx.gee("y ~ arm + time", DATA, working="cs(1 | id)")
    columns = ["estimate", "se", "df"]
    found = fit.emmeans("arm").contrast("control")[columns]
    assert_allclose(found.iloc[0], fit.coef_table().loc["arm[T.drug]", columns])


def test_unsolved_equations_raise(monkeypatch):
    monkeypatch.setattr(equations, "_MOST_ROUNDS", 1)
    with pytest.raises(lx.ConvergenceError, match="still moving") as caught:
        lx.gee("event ~ time", DATA, family="binomial", working="cs(1 | id)")
    assert "NOT CONVERGED" in str(caught.value.fit.summary())


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x", {"working": None}, "working="),
        ("y ~ x", {"residual": "cs(1 | id)"}, "Write working="),
        ("~ x", {}, "no response"),
        ("y ~ x + (1 | id)", {}, "no random effects"),
        ("y ~ 0", {}, "has none"),
        ("y ~ x", {"working": "cs(1 | all)"}, "only one"),
        ("y ~ x", {"working": "cs(1 | trial)"}, "one row"),
        ("count ~ x", {"family": "poisson", "zero_inflation": "~ 1"}, "overall mean"),
        ("grade ~ x", {"family": "ordinal"}, "independence"),
        ("event ~ y", {"family": "binomial"}, "separation"),
        ("y ~ x", {"probability_weights": "w"}, "order of visits"),
        ("y ~ x", {"probability_weights": "x"}, "negative"),
        ("y ~ I(2 * y)", {}, "exactly"),
    ],
)
def test_what_gee_cannot_fit_is_refused(formula, options, words):
    with pytest.raises(lx.LongmixError, match=words):
        lx.gee(
            formula, DATA.assign(trial=DATA.index, all=1), **({"working": "cs(1 | id)"} | options)
        )


def test_what_needs_a_likelihood_says_what_to_use():
    fit = lx.gee("y ~ x", DATA, working="cs(visit | id)", probability_weights="w")
    assert not hasattr(fit, "loglik")
    with pytest.raises(lx.ModelError, match="qic"):
        _ = fit.aic
    with pytest.raises(lx.ModelError, match="working_correlation"):
        fit.marginal_moments("P1")
    with pytest.raises(lx.ModelError, match="sandwich"):
        fit.coef_table(vcov="model")


def test_intervals_are_the_coefficient_tables():
    fit = lx.gee("y ~ time", DATA, working="cs(1 | id)")
    assert_allclose(fit.confint(conf_level=0.9), fit.coef_table(conf_level=0.9).iloc[:, -2:])
    with pytest.raises(lx.ModelError, match="no likelihood"):
        fit.confint("profile")
    with pytest.raises(lx.ModelError, match=r"cs\(1 \| id\)"):
        lx.gee("y ~ time", DATA, working="exchangeable")


@pytest.mark.parametrize("working", ["ar1(visit | id)", "car1(time | id, by=arm)"])
def test_recursions_along_a_series_equal_the_sums_over_its_pairs(working, monkeypatch):
    data, found = DATA.assign(w=1 + DATA.time.abs()), []
    for short in (0, 100):
        monkeypatch.setattr(series, "_SHORT", short)
        fit = lx.gee("count ~ x", data, family="poisson", working=working, probability_weights="w")
        estimate = fit._estimate
        x, solved = np.r_[estimate.beta, estimate.theta], estimate.likelihood
        sums = solved.total(Pearson.correlation_equations, x, solved.working.alpha / 2, 1.3)
        found.append([fit.coef, fit.parameters["estimate"], *sums])
    for chained, paired in zip(*found, strict=True):
        assert_allclose(chained, paired, rtol=1e-6)
