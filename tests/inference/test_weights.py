"""Weights that count rows, and those that are precisions."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose

import longmix as lx
from longmix.inference.explained import variance_shares
from longmix.parallel import LocalChunks
from longmix.results.base import state_of

DATA = cohort().assign(count=lambda d: np.round(np.exp(d["y"] / 5)), n=lambda d: np.ceil(d["w"]))


def test_bootstraps_refuse_weights_that_count_rows_and_are_no_default():
    formulas = ("count ~ time + (1 | site)", "count ~ time + east + (1 | site) + (1 | rater)")
    fits = [lx.fit(x, DATA, family="poisson", weights="n", quadrature=1) for x in formulas]
    assert lx.compare(*fits)["test"].iloc[1] == "chisq"
    for test in ("bootstrap", "bartlett"):
        with pytest.raises(lx.LongmixError, match="Repeat each row"):
            lx.compare(*fits, test=test)
    with pytest.raises(lx.LongmixError, match="Repeat each row"):
        fits[0].confint("bootstrap")


def test_shares_of_variance_do_not_depend_on_how_weights_are_written():
    formula, repeated = "count ~ time + (time | id)", DATA.loc[DATA.index.repeat(DATA["n"])]
    for family, ours, theirs in [
        ("poisson", (DATA, "n"), (repeated, None)),
        ("gamma", (DATA.assign(n=10), "n"), (DATA, None)),
    ]:
        a, b = (
            lx.fit(formula, d, family=family, weights=w, quadrature=1) for d, w in (ours, theirs)
        )
        assert_allclose([*a.icc, *a.r_squared], [*b.icc, *b.r_squared], rtol=1e-3)


def test_a_zero_inflated_icc_takes_the_counts_own_mean():
    data = DATA.assign(count=DATA["count"].where(DATA["east"] > 1, 0))
    fit = lx.fit("count ~ 1 + (1 | id)", data, family="poisson", zero_inflation="~ 1", quadrature=1)
    sd, logit = fit.parameters["estimate"]
    noise = np.log1p(1 / data["count"].mean() + np.exp(logit))
    assert_allclose(fit.icc, sd**2 / (sd**2 + noise))


def test_a_negbin_gee_refuses_weights():
    with pytest.raises(lx.LongmixError, match=r"offset\(log\(w\)\)"):
        lx.gee("count ~ time", DATA, family="negbin", weights="w", working="cs(1 | id)")


TABLE = pd.DataFrame({"arm": list("aaabbb"), "y": [0, 1, 2] * 2, "n": [50, 40, 1, 30, 40, 50]})


def both(formula, data, **options):
    """The fits of a table of counts, and of its repeated rows."""
    rows = data.loc[data.index.repeat(data["n"])].reset_index(drop=True)
    return lx.fit(formula, data, weights="n", **options), lx.fit(formula, rows, **options)


def assert_same(a, b):
    assert_allclose(a.select_dtypes("number"), b.select_dtypes("number"), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("average", ["observed", "proportional", "equal"])
@pytest.mark.parametrize("others", ["g", "g + h"])
def test_marginal_means_count_every_copy(average, others):
    data = DATA.assign(g=DATA["n"] > 1, h=DATA["time"] > 1)
    fits = both(f"count ~ factor(rater) + {others} + east + w", data, family="poisson")
    assert_same(*(pd.DataFrame(x.emmeans("rater", average=average).table) for x in fits))


@pytest.mark.parametrize("df", ["containment", "between-within"])
def test_terms_and_degrees_of_freedom_count_every_copy(df):
    formula = "count ~ scale(east) + between(w | id) + within(w | id) + (1 | id)"
    assert_same(*(x.coef_table(df=df) for x in both(formula, DATA, family="poisson", quadrature=1)))


def test_residual_degrees_of_freedom_count_every_copy():
    data = TABLE.assign(y=[0.2, 0.4, 0.5, 0.3, 0.6, 0.7])
    pairs = zip(
        both("y ~ 1", data, family="beta"), both("y ~ arm", data, family="beta"), strict=True
    )
    assert_same(*(lx.compare(*pair)[["statistic", "den_df", "p"]] for pair in pairs))


@pytest.mark.parametrize("vcov", ["cr0", "cr2", "cr3"])
def test_each_copy_is_its_own_cluster(vcov):
    wide = "count ~ factor(rater) + factor(site) * scale(time) + w"
    for fits in both("y ~ arm", TABLE, family="ordinal"), both(wide, DATA, family="poisson"):
        assert_same(*(x.coef_table(vcov=vcov) for x in fits))
        assert_same(*(x.anova(vcov=vcov) for x in fits))


@pytest.mark.parametrize("refit", [False, True])
def test_influence_leaves_out_one_copy(refit):
    table = TABLE.assign(n=[3, 2, 1, 2, 4, 3])
    a, b = (x.influence(refit=refit) for x in both("y ~ arm", table, family="poisson"))
    assert_same(a, b.iloc[table["n"].cumsum() - 1])


def test_unequal_trials_are_said_to_count_once():
    data = DATA.assign(k=DATA["count"] % 2)
    fit = lx.fit("cbind(k, n) ~ factor(rater) + east", data, family="binomial")
    assert "once whatever its number of trials" in str(fit.emmeans("rater"))


def test_weights_that_are_all_one_block_nothing():
    data, options = DATA.assign(n=1), {"family": "poisson", "quadrature": 1}
    fits = both("count ~ time + (1 | id)", data, **options)
    assert_same(*(x.confint("bootstrap", n=40, seed=1) for x in fits))
    assert_same(*(x.simulate(seed=1) for x in fits))
    assert fits[0].plot("diagnostics").axes
    options = {"family": "negbin", "working": "cs(1 | id)"}
    assert_allclose(*(lx.gee("count ~ time", data, weights=w, **options).se for w in ("n", None)))


def test_simulation_refuses_copies():
    with pytest.raises(lx.LongmixError, match="Repeat each row"):
        lx.fit("y ~ arm", TABLE, family="poisson", weights="n").simulate()


def test_a_gee_s_weights_have_no_units():
    options = {"family": "poisson", "weights": "w", "working": "cs(1 | id)"}
    a, b = (
        lx.gee("count ~ scale(time)", DATA.assign(w=DATA["w"] * k), **options) for k in (1, 1e4)
    )
    assert_allclose([a.qic, a.cic, *a.coef], [b.qic, b.cic, *b.coef], rtol=1e-6)


def test_shares_of_variance_do_not_depend_on_the_chunks():
    estimate = state_of(lx.fit("count ~ time + (1 | id)", DATA, family="poisson")).estimate
    rows = estimate.design.rows
    halves = LocalChunks(
        tuple(rows.take(np.flatnonzero((rows.y > rows.y.mean()) == x)) for x in (0, 1))
    )
    design = replace(estimate.design, parts=halves)
    split = SimpleNamespace(
        design=design, model=estimate.model, beta=estimate.beta, theta=estimate.theta
    )
    assert_allclose(variance_shares(split).residual, np.log1p(1 / DATA["count"].mean()))


def test_type_2_tests_count_every_copy_even_without_the_rows(tmp_path):
    data = DATA.assign(grade=np.digitize(DATA["y"], DATA["y"].quantile([0.3, 0.6])))
    table, rows = both("grade ~ factor(rater) * east", data, family="ordinal")
    table.save(tmp_path / "fit.longmix", rows=False)
    for fit in table, lx.load(tmp_path / "fit.longmix"):
        assert_same(fit.anova(type=2), rows.anova(type=2))


def test_a_gee_takes_weights_as_precisions_throughout():
    data = lx.datasets.load("sleepstudy")
    data = data.assign(y=data.Reaction.round(), w=1 + data.Days % 3)
    fit = lx.gee("y ~ Days", data, family="poisson", working="cs(1 | Subject)", weights="w")
    assert not fit._model.frequency_weights
    expected = (data.y - fit.fitted) * np.sqrt(data.w / fit.fitted)
    assert np.ptp(fit.residuals("pearson") / expected) < 1e-8
