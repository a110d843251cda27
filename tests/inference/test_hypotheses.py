"""Which hypotheses anova() and test() test."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose

import longmix as lx

DATA = cohort(units=30).assign(b=lambda d: np.array(list("uuvvw"))[d.rater])
DATA["a"] = np.array(list("pqr"))[DATA.site % 3]
FIT = lx.fit("y ~ arm * time + I(x^2) + (1 | id)", DATA)


def squares(terms, data=DATA):
    fit = lx.fit(f"y ~ {terms}", data)
    return np.square(fit.residuals()).sum()


def test_type_2_compares_least_squares_fits():
    fit = lx.fit("y ~ a * b + a * time", DATA)
    table = fit.anova()
    gains = table["statistic"] * table["num_df"] * fit.sigma**2
    assert_allclose(gains["a"], squares("b + time") - squares("a + b + time"))
    assert_allclose(gains["b"], squares("a * time") - squares("a * time + b"))
    assert_allclose(gains["time"], squares("a * b") - squares("a * b + time"))


def test_type_3_compares_unweighted_means_of_cells():
    cells = lx.fit("y ~ 0 + a:b + (1 | id)", DATA)
    expected = cells.test(np.kron(np.ones(3), [[1, -1, 0], [1, 0, -1]]), "kenward-roger")
    for formula in ("a * b", "a / b"):
        found = lx.fit(f"y ~ {formula} + (1 | id)", DATA).anova(3, "kenward-roger").loc["a"]
        assert_allclose(found, expected.iloc[0], rtol=1e-5)


@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("empty", ["", "pu", "qw"])
def test_no_reference_level_or_unit_changes_a_test(kind, empty):
    data = DATA[DATA.a + DATA.b != empty]
    first = lx.fit("y ~ a * b + a * time + (1 | id)", data).anova(kind)
    recoded = data.replace({"a": {"p": "z"}, "b": {"w": "c"}}).assign(time=data.time * 1e6)
    assert_allclose(
        lx.fit("y ~ a * b + a * time + (1 | id)", recoded).anova(kind), first, rtol=1e-5
    )
    assert first.loc["a:b", "num_df"] == 4 - bool(empty)


def test_covariates_are_held_at_zero_or_where_asked():
    data = DATA.assign(year=DATA.time + 2000)
    fit = lx.fit("y ~ a * year + (1 | id)", data)
    assert "outside the data" in " ".join(fit.anova(3).notes)
    for at, origin in [("mean", DATA.time.mean()), ({"year": 2001}, 1)]:
        shifted = lx.fit("y ~ a * time + (1 | id)", DATA.assign(time=DATA.time - origin))
        assert_allclose(fit.anova(3, at=at), shifted.anova(3), rtol=1e-5)
    assert_allclose(fit.anova(2), shifted.anova(2), rtol=1e-5)


def test_a_transformed_covariate_is_held_at_its_variables_mean():
    fit = lx.fit("y ~ arm * log(w) + (1 | id)", DATA)
    expected = fit.test(f"arm[T.drug] + {np.log(DATA.w.mean())} * arm[T.drug]:log(w)")
    assert_allclose(fit.anova(3, at="mean")["p"].iloc[0], expected["p"])


def test_what_is_not_estimable_gets_no_number():
    fit = lx.fit("y ~ time + twice + x + (1 | id)", DATA.assign(twice=2 * DATA.time + 1))
    for kind in (2, 3):
        table = fit.anova(kind)
        assert table["p"].isna().to_dict() == {"time": True, "twice": True, "x": False}
        assert "Not estimable" in " ".join(table.notes)
    for text in ("time", "twice = 1"):
        with pytest.raises(lx.ModelError, match="not estimable"):
            fit.test(text)
    assert_allclose(fit.test("time + 2 * twice")["estimate"], fit.coef["time"])


def test_categorical_responses_test_each_term_over_all_their_coefficients():
    data = DATA.assign(grade=pd.qcut(DATA.y, 3, ["low", "mid", "high"]))
    fit = lx.fit("grade ~ a + x", data, family="multinomial")
    expected = fit.test([name for name in fit.coef.index if name.startswith("a[")]).iloc[0]
    assert expected.num_df == 4
    ordinal = lx.fit("grade ~ a * x", data, family="ordinal")
    for kind in (2, 3):
        assert_allclose(fit.anova(kind).loc["a"], expected)
        assert_allclose(ordinal.anova(kind).iloc[-1], ordinal.test(np.eye(5)[3:]).iloc[0])
    assert_allclose(ordinal.anova(3).iloc[0], ordinal.test("a[T.q] = a[T.r] = 0").iloc[0])


@pytest.mark.parametrize(
    ("contrast", "null"),
    [
        ("time - 2*arm[T.drug]:time = 1", None),
        ("(time - 1) = 4 * `arm[T.drug]:time` / 2", None),
        ("time+I(x^2)-I(x^2)==1e0 + arm[T.drug]:time*2", None),
        ("time - 2*arm[T.drug]:time = 1; 2*time = 2 + 4*arm[T.drug]:time", None),
        ({"time": 1, "arm[T.drug]:time": -2}, 1),
        (pd.DataFrame({"arm[T.drug]:time": [-2], "time": [1]}), [1]),
        ([0, 0, 1, 0, -2], 1),
    ],
)
def test_every_spelling_of_a_contrast_agrees(contrast, null):
    weights = np.array([0, 0, 1, 0, -2])
    estimate, variance = weights @ FIT.coef, weights @ FIT.vcov @ weights
    found = FIT.test(contrast, null=null).iloc[0]
    expected = [1, estimate, variance**0.5, (estimate - 1) ** 2 / variance]
    assert_allclose(found[["num_df", "estimate", "se", "statistic"]], expected)


def test_one_coefficients_test_is_its_row_of_the_table():
    row, found = (
        FIT.coef_table(conf_level=0.9).loc["time"],
        FIT.test("time", conf_level=0.9).iloc[0],
    )
    assert_allclose(found[["den_df", "p", "lower", "upper"]], row[["df", "p", "lower", "upper"]])


@pytest.mark.parametrize(
    ("contrast", "words"),
    [
        ("tiem = 0", "Did you mean 'time'"),
        ("arm", "anova"),
        ("time * time", "not linear"),
        ("time / 0", "infinite"),
        ("2 time", "operator"),
        ("(time", "not closed"),
        ("time =", "missing"),
        ("", "missing"),
        ("1 = 1", "needs a coefficient"),
        ("time = 0, time = 1", "contradict"),
        ("print(1)", "not a coefficient"),
        ("(" * 500 + "time", "nested"),
        ([1, 2], "5 coefficients"),
        ({"time": "one"}, "must be"),
        ({"tiem": 1}, "Did you mean"),
        (None, "5 coefficients"),
    ],
)
def test_a_bad_contrast_is_refused(contrast, words):
    with pytest.raises(lx.LongmixError, match=words):
        FIT.test(contrast)


@pytest.mark.parametrize("asked", [{"type": 1}, {"at": "median"}, {"at": {"arm": 1}}])
def test_bad_anova_options_are_refused(asked):
    with pytest.raises(lx.ModelError):
        FIT.anova(**asked)


@pytest.mark.filterwarnings("ignore::longmix.LongmixWarning")
def test_a_model_without_terms_has_empty_tables():
    fit = lx.fit("y ~ 0 + (1 | id)", DATA)
    assert fit.anova(3).empty and fit.coef_table(vcov="cr2").empty
    data = DATA.assign(grade=pd.qcut(DATA.y, 3))
    cuts = lx.gee("grade ~ 1", data, family="ordinal", working="independence(1 | id)")
    # A row's information on the shift is the sum of the densities at its two cut points.
    below = np.r_[0, data.grade.value_counts(normalize=True, sort=False).cumsum()]
    data["w"] = np.convolve(below * (1 - below), [1, 1], "valid")[data.grade.cat.codes]
    expected = lx.gee("y ~ 1", data, weights="w", working="independence(1 | id)").coef_table()
    found = cuts.predict(data.head(), interval="confidence")["df"]
    assert_allclose(found, expected["df"].item(), rtol=1e-4)


@pytest.mark.parametrize("visit", ["AVISIT", 'factor(AVISIT, ref="VIS3")', "factor(VISITN, ref=2)"])
def test_a_serial_models_joint_df_are_mmrms_under_any_coding(visit):
    index = "VISITN" if "VISITN" in visit else "AVISIT"
    data = lx.datasets.load("fev_data")
    fit = lx.fit(f"FEV1 ~ ARMCD * {visit}", data, residual=f"ar1h({index} | USUBJID)")
    for kind in (2, 3):
        found = fit.anova(kind).iloc[-1]
        # From mmrm's df_md() on the interaction's coefficients.
        assert_allclose([found.den_df, found.statistic], [255.4375, 0.335516], rtol=1e-4)


def test_a_number_that_is_also_a_factor_can_be_held():
    data, formula = cohort(keep=1), "y ~ factor(visit) + arm + arm:visit + (1 | id)"
    fit = lx.fit(formula, data.assign(visit=data["visit"] + 8))
    centred = lx.fit(formula, data.assign(visit=data["visit"] - 2)).anova(3)
    for at in ("mean", {"visit": 10}):
        assert_allclose(fit.anova(3, at=at).loc["arm"], centred.loc["arm"], rtol=1e-5)
    assert "outside the data (8 to 12)" in " ".join(fit.anova(3).notes)


def test_a_constant_may_come_first():
    fit = lx.fit("y ~ x", cohort())
    assert_allclose(fit.test("2 = x"), fit.test("x = 2"))


def test_type_3_says_which_terms_an_empty_cell_keeps_from_equal_weights():
    lacking = DATA[(DATA.a != "q") | (DATA.b != "v")]
    notes = [lx.fit("y ~ a * b + time", x).anova(type=3).notes[0] for x in (DATA, lacking)]
    assert notes[0].endswith("weighted equally.")
    assert "except a and b. Empty cells or redundant columns in a:b" in notes[1]


def test_a_term_s_name_tests_its_coefficients_together():
    fit = lx.fit("y ~ a * time + b", DATA)
    for written, term in (("time : a", "a:time"), ("b", "b")):
        assert_allclose(fit.test(written).iloc[0], fit.anova().loc[term])
    with pytest.raises(lx.LongmixError, match="a is part of a:time"):
        fit.test("a")
