"""lx.compare."""

from functools import cache

import numpy as np
import pytest
from cohorts import cohort
from scipy import stats
from support import load

import longmix as lx

DATA = cohort(units=40, visits=4)
GAPS = load("sleepstudy_gaps").dropna()
EPIL = load("epil")


@cache
def fit(terms, residual=None):
    return lx.fit(f"y ~ {terms}", DATA.assign(copy=DATA.id + "!"), residual=residual)


def mixture(statistic, df, edges):
    weights = stats.binom.pmf(np.arange(edges + 1), edges, 0.5)
    return sum(w * stats.chi2.sf(statistic, df - k) for k, w in enumerate(weights) if k < df)


@pytest.mark.parametrize(
    ("small", "large", "df", "edges"),
    [
        (("time",), ("time + (1 | id)",), 1, 1),
        (("time",), ("time + (1 | id) + (1 | rater)",), 2, 2),
        (("time + (1 | copy)",), ("time + (time | id)",), 2, 1),
        (("time + (1 | id)",), ("time + (time || id)",), 1, 1),
        (("time + (time || id)",), ("time + (time | id)",), 1, 0),
        (("time + (1 | site:id)",), ("time + (1 | site/id)",), 1, 1),
        (("time + (1 | id)",), ("poly(time, 2) + (time | id)",), 3, 1),
        (("visit + (1 | id)",), ("factor(visit) + (1 | id)",), 2, 0),
        (("1 + offset(x) + (1 | id)",), ("x + (1 | id)",), 1, 0),
        (("time",), ("time", "cs(1 | id)"), 1, 0),
        (("time",), ("time", "car1(time | id)"), 1, 1),
        (("time", "exp(time | id)"), ("time", "exp(time | id, nugget=True)"), 1, 1),
        (("time", "ar1(visit | id)"), ("time", "toep(visit | id)"), 2, 0),
        (("time", "ar1(visit | id)"), ("time", "arma(visit | id, p=1, q=1)"), 1, 0),
        (("time", "cs(visit | id)"), ("time", "cs(visit | id, by=arm)"), 2, 0),
        (("visit + (visit | id)",), ("visit", "us(visit | id)"), 6, 0),
    ],
)
def test_nesting_and_boundaries_come_from_the_models(small, large, df, edges):
    table = lx.compare(fit(*small), fit(*large), test="chisq")
    row = table.iloc[1]
    assert row.statistic == pytest.approx(2 * table.loglik.diff().iloc[1], abs=1e-5)
    assert row.df == df
    expected = mixture(row.statistic, df, edges) if row.statistic else 1
    assert row.p == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (("x + (1 | id)",), ("time + arm + (1 | id)",), "not nested"),
        (("time + (1 | site)",), ("time + (time | id)",), "not nested"),
        (("time", "cs(visit | id)"), ("time", "ar1h(visit | id)"), "not nested"),
        (("time", "toep(visit | id)"), ("time", "adh(visit | id)"), "not nested"),
        (("time + (time | id)",), ("time + (1 | id)",), "smaller model first"),
        (("time + (1 | id)",), ("time", "cs(1 | id)"), "as many parameters"),
    ],
)
def test_other_pairs_get_no_test(first, second, words):
    table = lx.compare(fit(*first), fit(*second))
    assert table.p.isna().all() and words in table.notes[-1]


def test_one_name_for_two_columns_is_not_nesting():
    other = lx.fit("y ~ x + time", DATA.assign(x=DATA.w))
    assert lx.compare(fit("x"), other).p.isna().all()


def test_fixed_effects_agree_with_lme4_and_pbkrtest():
    small = lx.fit("Reaction ~ Days + (Days | Subject)", GAPS)
    large = lx.fit(
        "Reaction ~ factor(Days) + (Days | Subject)", GAPS.sample(frac=1, random_state=1)
    )
    row = lx.compare(small, large).iloc[1]
    assert row.test == "kenward-roger"
    assert [row.statistic, row.den_df, row.p] == pytest.approx(
        [0.3871274, 79.23529, 0.9073248], rel=1e-4
    )
    table = lx.compare(small, large, test="chisq")
    assert table.loglik.tolist() == pytest.approx([-576.781515, -575.329058], abs=1e-5)
    assert table.p.iloc[1] == pytest.approx(0.8936568, abs=1e-6)
    assert small.method == "reml"


def test_reml_is_kept_only_where_its_likelihoods_are_comparable():
    small, large = fit("time + (1 | id)"), fit("time + (time | id)")
    assert lx.compare(small, large).loglik.tolist() == [small.loglik, large.loglik]
    rescaled = lx.compare(small, fit("I(10 * time) + (1 | id)"))
    by_ml = lx.fit(small.formula, DATA, method="ml").loglik
    assert rescaled.loglik.tolist() == pytest.approx([by_ml, by_ml])


def test_an_offset_states_the_null_value():
    large = fit("x + (1 | id)")
    row = lx.compare(fit("1 + offset(x) + (1 | id)"), large).iloc[1]
    assert row.p == pytest.approx(large.test("x = 1", df="kenward-roger").p.item())


def test_corrections_recover_an_exact_f_test():
    means = DATA.groupby("id").head(2).groupby("id").filter(lambda unit: len(unit) == 2)
    data = means[means.id.isin(means.id.unique()[:10])]
    small = lx.fit("y ~ 1 + (1 | id)", data)
    large = lx.fit("y ~ arm + (1 | id)", data.sample(frac=1, random_state=0))
    exact = stats.f_oneway(*(arm.groupby("id").y.mean() for _, arm in data.groupby("arm"))).pvalue
    p = {x: lx.compare(small, large, test=x, n=2000).p.iloc[1] for x in lx.api.comparison.TESTS}
    assert [p["kenward-roger"], p["f"]] == pytest.approx([exact, exact], rel=1e-4)
    assert [p["bartlett"], p["bootstrap"]] == pytest.approx([exact, exact], abs=0.025)
    assert p["chisq"] < min(p["bartlett"], p["bootstrap"])


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_f_conversion_of_terms_between_and_within_units(family):
    rng, (unit, visit) = np.random.default_rng(0), np.divmod(np.arange(500), 5)
    eta = 0.5 + rng.normal(0, 0.5, 100)[unit] - 0.5 * (unit % 2) * (visit > 0)
    data = {"id": unit, "visit": visit, "arm": unit % 2, "y": rng.poisson(np.exp(eta))}
    terms = ["factor(visit)", "arm * factor(visit)"]
    fits = [lx.fit(f"y ~ {x} + (1 | id)", data, family=family) for x in terms]
    row = lx.compare(fits, test="f").iloc[1]
    # With a hundred units there is little to correct.
    assert stats.chi2.isf(row.p, 5) == pytest.approx(row.statistic, rel=0.1)


def test_the_default_simulates_many_covariances_on_few_units():
    data = DATA[DATA.site < 2]
    fits = [lx.fit("y ~ time", data, residual=f"{x}(visit | id)") for x in ("cs", "csh")]
    tables = [lx.compare(fits, n=50), lx.compare(fits, test="bootstrap", n=50)]
    assert tables[0].equals(tables[1])


def test_families_nest_on_their_boundaries():
    formula = "y ~ trt + (1 | subject)"
    options = [
        {"family": "poisson"},
        {"family": "negbin"},
        {"family": "negbin", "zero_inflation": "~ 1"},
    ]
    table = lx.compare([lx.fit(formula, EPIL, quadrature=1, **own) for own in options])
    assert table.p.iloc[1:].to_numpy() == pytest.approx(
        stats.chi2.sf(table.statistic.iloc[1:], 1) / 2, abs=0
    )


def test_integration_is_aligned():
    def poisson(terms, quadrature):
        return lx.fit(f"y ~ {terms}", EPIL, family="poisson", quadrature=quadrature)

    table = lx.compare(poisson("1 + (1 | subject)", 1), poisson("trt + (1 | subject)", 9))
    assert table.loglik.iloc[0] == pytest.approx(poisson("1 + (1 | subject)", 9).loglik, abs=1e-7)
    assert (table.test.iloc[1], table.den_df.iloc[1]) == ("f", 57)
    crossed = poisson("1 + (1 | subject) + (1 | period)", "auto")
    table = lx.compare(poisson("1 + (1 | subject)", "auto"), crossed)
    assert table.loglik.iloc[0] == pytest.approx(poisson("1 + (1 | subject)", 1).loglik, abs=1e-7)


def test_structures_are_ranked_in_one_call():
    structures = [None, "us(visit | id)", "ar1(visit | id)", "cs(visit | id)"]
    table = lx.compare("y ~ time + (1 | id)", DATA, residual=structures, rank="bic")
    assert table.index.tolist() == ["ar1(visit | id)", "independent", *structures[1::2]]
    assert table.bic.iloc[0] == fit("time + (1 | id)", "ar1(visit | id)").bic
    assert table.bic.iloc[2:].isna().all() and "cannot identify" in table.notes[-1]


def test_gee_fits_are_ranked_by_qic():
    fits = {x: lx.gee(f"y ~ {x}", DATA, working="cs(1 | id)") for x in ("1", "x + time")}
    table = lx.compare(fits, rank="qic")
    assert table.qic.to_dict() == {name: one.qic for name, one in fits.items()}
    assert table.qic.is_monotonic_increasing


def test_other_rows_with_the_same_binary_values_are_refused():
    data = DATA.reset_index(drop=True).assign(y=lambda d: (d.index > 60).astype(int))
    fits = [lx.fit("y ~ x", data.drop(row), family="binomial") for row in (3, 4)]
    with pytest.raises(lx.ModelError, match="other rows"):
        lx.compare(fits)


def test_a_renumbered_table_has_the_same_rows():
    renumbered = lx.fit("y ~ x", DATA.reset_index(drop=True))
    assert lx.compare(fit("1"), renumbered).p.iloc[1] == lx.compare(fit("1"), fit("x")).p.iloc[1]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lx.compare(fit("x")), "two or more"),
        (lambda: lx.compare(fit("x"), DATA), "two or more"),
        (lambda: lx.compare(fit("x"), lx.fit("y ~ x", DATA.iloc[1:])), "other rows"),
        (lambda: lx.compare(fit("x"), lx.fit("log(y) ~ x", DATA)), "other responses"),
        (
            lambda: lx.compare(lx.fit("y ~ 1", EPIL), lx.fit("y ~ 1", EPIL, family="poisson")),
            "density",
        ),
        (lambda: lx.compare(fit("x"), lx.gee("y ~ x", DATA, working="cs(1 | id)")), "in common"),
        (lambda: lx.compare(fit("x"), fit("x + (1 | id)"), test="kenward-roger"), "bootstrap"),
        (lambda: lx.compare(fit("1"), fit("x"), test="lrt"), "not known"),
        (lambda: lx.compare(fit("1"), fit("x"), rank="qic"), "not known"),
        (lambda: lx.compare(fit("1"), fit("x"), residual=["cs(1 | id)"]), "formula and data"),
        (lambda: lx.compare("y ~ x", DATA), "list of structures"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(lx.ModelError, match=words):
        call()
