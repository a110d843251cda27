"""Counted df where terms, or the functions of them, belong to several levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import longmix as lx


def trial(sites):
    rng, (unit, visit) = np.random.default_rng(0), np.divmod(np.arange(960), 4)
    site, arm = unit % sites, unit // sites % 2
    eta = rng.normal(0, 0.4, sites)[site] + rng.normal(0, 0.7, 240)[unit] + 0.7 * arm - 0.3
    eta += rng.normal(0, 0.3, (sites, 4))[site, visit]
    columns = {"id": unit, "site": site, "visit": visit, "arm": arm, "group": site % 2}
    data = pd.DataFrame(columns).astype({"arm": str, "group": str})
    return data.assign(y=rng.binomial(1, expit(eta)), z=eta + rng.normal(size=960))


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds_ratio"])
@pytest.mark.parametrize("origin", [0, 2000])
def test_a_contrast_within_sites_keeps_the_patients_df(scale, origin):
    data = trial(3).assign(visit=lambda x: x.visit + origin)
    fit = lx.fit("y ~ arm + visit + (1 | site/id)", data, family="binomial", quadrature=1)
    means = fit.emmeans("arm")
    assert_allclose(means.table.df, 2)
    assert 50 < means.contrast("pairwise", scale=scale).df.item() <= 236


def test_a_contrast_between_clusters_keeps_theirs():
    formula = "y ~ group * factor(visit) + (1 | site/id)"
    fit = lx.fit(formula, trial(8), family="binomial", quadrature=1)
    assert_allclose(fit.emmeans("group | visit").contrast("pairwise").df, 6)


def test_factors_that_cross_within_clusters_are_counted():
    formula = "~ group * factor(visit) + arm + (1 | site/visit) + (1 | id)"
    found = lx.fit(f"y {formula}", trial(8), family="binomial").anova().den_df
    expected = {"group": 6, "factor(visit)": 18, "arm": 231, "group:factor(visit)": 18}
    assert found.to_dict() == expected
    # The design is balanced, so Satterthwaite's df are those of the analysis of variance.
    exact = lx.fit(f"z {formula}", trial(8)).anova().den_df
    assert exact.to_dict() == pytest.approx(expected, rel=1e-3)


def test_a_strip_plot_has_the_df_of_its_analysis_of_variance():
    cells = pd.MultiIndex.from_product([range(4), [*"LR"], [*"pq"]], names=["id", "eye", "visit"])
    data = cells.to_frame(index=False).assign(y=np.random.default_rng(0).normal(size=16))
    fit = lx.fit("y ~ eye * visit + (1 | id) + (1 | id:eye) + (1 | id:visit)", data)
    assert fit.anova(df="containment").den_df.tolist() == [3, 3, 3]


def test_a_sandwich_cannot_test_as_many_rows_as_it_has_units():
    data = trial(4).assign(x=np.random.default_rng(1).normal(size=960))
    fit = lx.fit("z ~ arm * factor(visit) + x + (1 | site/id)", data)
    L = np.eye(len(fit.coef))[fit.coef.index.str.contains("arm")]
    assert fit.test(L, vcov="cr2")[["den_df", "p"]].isna().all(axis=None)


@pytest.mark.parametrize("terms", ["0 + arm:factor(visit)", "0 + arm * factor(visit)"])
def test_containment_does_not_depend_on_the_coding(terms):
    found = []
    for fixed in (terms, "arm * factor(visit)"):
        fit = lx.fit(f"y ~ {fixed} + (1 | site/id)", trial(3), family="binomial", quadrature=1)
        means = fit.emmeans("arm | visit")
        found.append([*means.table.df, *means.contrast("pairwise").df])
    assert_allclose(*found, rtol=1e-3)


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_known_patient_s_interval_hardly_depends_on_how_few_the_sites_are(interval, family):
    data = trial(2)
    data["count"] = np.random.default_rng(1).poisson(np.exp(2 + data.z / 4 + data.site / 2))
    widths = []
    for terms in ("(1 | site/id)", "factor(site) + (1 | id)"):
        fit = lx.fit(f"count ~ arm + {terms}", data, family=family)
        found = fit.predict(data.iloc[[0, 5]], interval=interval)
        widths.append(found.upper - found.lower)
    # The quantile on ten df is 14% above the normal one.
    assert_allclose(*widths, rtol=0.2)
