"""Satterthwaite, Kenward-Roger and counted df, against dense algebra and exact F tests."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, dense_covariance
from numpy.testing import assert_allclose
from scipy import stats
from support import load

import longmix as lx
from longmix.arrays import differences
from longmix.inference import multiplicity

DATA = cohort()


def dense_kenward_roger(X, V, derivatives):
    """The adjusted covariance and each coefficient's df, on the expected information."""
    W = np.linalg.inv(V)
    C = np.linalg.inv(X.T @ W @ X)
    U, M = W @ X, W - W @ X @ C @ X.T @ W
    theta_cov = np.linalg.inv(
        [[np.vdot(M @ a, b @ M) / 2 for a in derivatives] for b in derivatives]
    )
    P = np.array([U.T @ a @ U for a in derivatives])
    Q = np.array([[U.T @ a @ W @ b @ U for b in derivatives] for a in derivatives])
    adjusted = C + 2 * C @ np.tensordot(theta_cov, Q - P[:, None] @ C @ P) @ C
    g = np.einsum("jaa->aj", C @ P @ C)
    return adjusted, 2 * np.diag(C) ** 2 / (g @ theta_cov * g).sum(1)


def written_X(fit):
    return fit._model.coding.fixed.written(fit._design.rows.X)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("+ (time | id)", {"weights": "w"}),
        ("+ (1 | site/id)", {}),
        ("+ (1 | id) + (1 | rater)", {}),
        ("+ (time | id)", {"residual": "car1(time | id)"}),
        ("", {"residual": "ar1h(visit | id, by=arm)"}),
        ("+ (1 | id)", {"dispersion": "~ east"}),
    ],
)
def test_kenward_roger_is_the_dense_formula(terms, options):
    fit = lx.fit(f"y ~ arm * time + x {terms}", DATA, **options)
    likelihood, theta = fit._estimate.likelihood, fit._model.interior(fit._estimate.theta)
    stack = lambda points: np.array([dense_covariance(likelihood, x) for x in points])  # noqa: E731
    derivatives = differences(stack, theta[None])[0]
    adjusted, df = dense_kenward_roger(written_X(fit), stack([theta])[0], derivatives)
    table = fit.coef_table("kenward-roger-expected")
    assert_allclose(table["se"] ** 2, np.diag(adjusted), rtol=2e-4)
    assert_allclose(table["df"], df, rtol=2e-3)


def test_kenward_roger_keeps_a_variance_estimated_at_zero():
    data = DATA.assign(y=DATA.x - 0.7 * DATA.groupby("id").x.transform("mean"))
    fit = lx.fit("y ~ arm + time + (1 | id)", data)
    assert fit.singular
    same, identity = 1.0 * (data.id.to_numpy()[:, None] == data.id.to_numpy()), np.eye(len(data))
    adjusted, df = dense_kenward_roger(written_X(fit), fit.sigma**2 * identity, [same, identity])
    table = fit.coef_table("kenward-roger")
    assert_allclose(table["se"] ** 2, np.diag(adjusted), rtol=1e-4)
    assert_allclose(table["df"], df, rtol=1e-3)


def test_a_held_variance_counts_as_known():
    fit = lx.fit("y ~ arm + time + (1 | id)", DATA, hold={"sd(id)": 1.5})
    V = dense_covariance(fit._estimate.likelihood, fit._estimate.theta)
    _, df = dense_kenward_roger(written_X(fit), V, [np.eye(len(V))])
    assert_allclose(fit.coef_table("kenward-roger")["df"], df, rtol=1e-4)
    known = lx.fit("y ~ arm + (1 | id)", DATA, hold={"sd(id)": 1.5, "sd(residual)": 1})
    for method in ("satterthwaite", "kenward-roger"):
        assert np.isinf(known.coef_table(method)["df"]).all()


def test_kenward_roger_is_hotellings_test_on_complete_data():
    data = cohort(units=10, visits=4, keep=1)
    fit = lx.fit("y ~ factor(visit)", data, residual="us(visit | id)")
    changes = np.diff(data.pivot(index="id", columns="visit", values="y"))
    mean = changes.mean(0)
    squared = 10 * mean @ np.linalg.solve(np.cov(changes.T), mean)
    found = fit.anova(df="kenward-roger").iloc[0]
    assert_allclose([found.den_df, found.statistic], [7, squared * 7 / 27], rtol=1e-4)


@pytest.mark.parametrize("units", [4, 5, 7, 9])
@pytest.mark.parametrize("method", ["satterthwaite", "kenward-roger", "containment"])
def test_a_balanced_design_has_its_exact_df(units, method):
    data = cohort(units=units, keep=1, seed=4)
    data = data.assign(group=data.id.str[1:].astype(int) % 3, y=data.y + 9 * data.site**2)
    means = data.groupby("id")[["group", "y"]].mean()
    exact = lx.fit("y ~ factor(group)", means).anova().iloc[0]
    found = lx.fit("y ~ factor(group) + (1 | id)", data).anova(df=method).iloc[0]
    assert_allclose([found.den_df, found.statistic], [units - 3, exact.statistic], rtol=1e-4)


def test_counted_df_go_level_by_level():
    data = cohort(keep=1).assign(size=lambda d: d.site**2, age=lambda d: d.id.str[1:].astype(int))
    fit = lx.fit("y ~ size + age * time + x + (1 | site) + (time | id)", data)
    site, unit, row = 6 - 2, 24 - 6 - 1, 120 - 24 - 3
    assert list(fit.coef_table("between-within")["df"]) == [row, site, unit, row, row, row]
    assert list(fit.coef_table("containment")["df"]) == [site, site, unit, unit, row, unit]
    assert fit.test("x = time", "containment")["den_df"].item() == unit


def test_containment_needs_no_main_effect_and_no_origin():
    data = DATA.assign(time=DATA.time + 2000)
    table = lx.fit("y ~ time + time:arm + x + (time | id)", data).coef_table("containment")
    assert table["df"].to_dict() == {
        "Intercept": 23,
        "time": 23,
        "x": len(data) - 24 - 3,
        "time:arm[T.drug]": 23,
    }


def test_other_families_default_to_containment_unless_crossed():
    data = DATA.assign(y=(DATA.y > 11).astype(int), grade=pd.qcut(DATA.y, 3))
    nested = lx.fit("y ~ arm + x + (1 | id)", data, family="binomial")
    assert list(nested.coef_table()["df"]) == [22, 22, len(data) - 25]
    ordinal = lx.fit("grade ~ arm + x + (1 | id)", data, family="ordinal")
    assert list(ordinal.coef_table()["df"]) == [22, len(data) - 25]
    crossed = lx.fit("y ~ x + (1 | id) + (1 | rater)", data, family="binomial")
    assert np.isinf(crossed.coef_table()["df"]).all()


def test_an_effect_for_each_row_is_no_level_of_its_own():
    data = load("cbpp").assign(row=range(56))
    formula = "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd) + (1 | row)"
    table = lx.fit(formula, data, family="binomial", quadrature=1).coef_table()
    assert list(table["df"]) == [14, 38, 38, 38]


@pytest.mark.parametrize(
    ("terms", "options", "asked", "words"),
    [
        ("(1 | id)", {"method": "ml"}, {"df": "kenward-roger"}, "satterthwaite"),
        ("(1 | id)", {"family": "gamma"}, {"df": "kenward-roger"}, "containment"),
        ("(1 | id)", {"family": "gamma"}, {"df": "satterthwaite"}, "containment"),
        ("(1 | id)", {}, {"df": "kenward-roger", "vcov": "cr2"}, "Bell"),
        ("(1 | id) + (1 | rater)", {}, {"vcov": "cr2"}, "crossed.*model"),
        ("(1 | id) + (1 | rater)", {}, {"df": "containment"}, "crossed.*satterthwaite"),
        ("f(visit, model='rw1')", {}, {"vcov": "cr0"}, "ties all rows"),
        ("(1 | id)", {}, {"df": "kenward"}, "kenward-roger"),
        ("(1 | id)", {}, {"df": 12}, "name methods"),
        ("(1 | id)", {}, {"conf_level": 95}, "between 0 and 1"),
    ],
)
def test_a_method_that_does_not_apply_names_one_that_does(terms, options, asked, words):
    with pytest.raises(lx.ModelError, match=words):
        lx.fit(f"y ~ x + {terms}", DATA, **options).coef_table(**asked)


def test_tukeys_critical_values_hold_at_many_different_df():
    df = np.append(np.geomspace(2, 500, 44), np.inf)
    _, critical = multiplicity.adjusted("tukey", np.ones(45), df, None, 2, 0.95)
    some = [0, 10, 30, 44]
    coverage = stats.studentized_range.cdf(np.sqrt(2) * critical[some], 10, df[some])
    assert_allclose(coverage, 0.95, atol=1e-6)


def test_an_intercepts_df_keep_their_digits_beside_enormous_random_slopes():
    rng, (unit, t) = np.random.default_rng(0), np.indices((60, 5)).reshape(2, -1)
    t = t + rng.random(300)
    noise, slopes = rng.normal(size=300), rng.normal(size=60)[unit]
    large, enormous = (
        lx.fit("y ~ t + (t | id)", {"id": unit, "t": t, "y": size * slopes * t + noise})
        for size in (100, 3000)
    )
    assert enormous.singular
    assert_allclose(enormous.coef_table()["df"], large.coef_table()["df"], rtol=0.01)
