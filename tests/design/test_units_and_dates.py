"""Nested units named in part, lags on unequal schedules, and dates left as text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import longmix as lx
from longmix.design import Spec, build
from longmix.errors import DataError, ModelError


@pytest.fixture
def nested(trial):
    unit = np.repeat(np.arange(12), 5)
    days = pd.to_timedelta(3 * unit + 7 * trial.week, "D")
    return trial.assign(
        y=trial.y + 2 * np.sin(unit) + 3 * (unit % 3),
        number=unit // 3,
        centre=unit % 3 * 1.0,
        date=pd.Timestamp("2022-01-10") + days,
    )


@pytest.mark.parametrize(
    ("formula", "residual"),
    [
        ("y ~ week + (1 | site/id)", None),
        ("y ~ week + (1 | id:site)", None),
        ("y ~ week + (1 | arm/site/id)", None),
        ("y ~ lag(y, week | centre/id) + (1 | centre/id)", None),
        ("y ~ week", "ar1(week | site/id)"),
    ],
)
def test_a_unique_inner_label_finds_its_unit(nested, formula, residual):
    fit = lx.fit(formula, nested, residual=residual)
    new = nested[nested.week == 8].assign(week=10)
    assert_allclose(fit.predict(new[["id", "week"]]), fit.predict(new), equal_nan=False)


def test_an_unseen_inner_label_is_averaged_over(nested):
    for formula in ("y ~ week + (1 | site/id)", "y ~ week + (1 | centre/id)"):
        fit, known = lx.fit(formula, nested), nested.iloc[:1]
        both = fit.predict({"week": known.week.item(), "id": [known.id.item(), "new"]})
        expected = [fit.predict(known).item(), fit.predict(known, level="population").item()]
        assert_allclose(both, expected)


@pytest.mark.parametrize("groups", ["(1 | id/late)", "(1 | id) + (1 | id:late)"])
def test_periods_without_a_subject_are_those_of_one_new_subject(nested, groups):
    late = nested.week > 3
    fit = lx.fit(
        f"y ~ week + {groups}", nested.assign(late=late, y=nested.y + 4 * late * nested.centre)
    )
    new = pd.DataFrame({"late": [False, False, True], "week": [0, 2, 4]})
    assert_allclose(fit.predict(new), fit.predict(new, level="population"))
    cov = fit.marginal_moments(new=new).cov.to_numpy()
    assert_allclose(cov, fit.marginal_moments(new=new.assign(id="new")).cov)
    assert cov[0, 1] > cov[0, 2]


def test_a_label_of_two_fitted_units_is_refused(nested):
    number = np.repeat([1, 1, *range(2, 12)], 5)
    fit = lx.fit("y ~ week + (1 | site/number)", nested.assign(number=number))
    with pytest.raises(DataError, match=r"number=1 does not single out.*Add site"):
        fit.predict({"week": [0], "number": 1})
    with pytest.raises(DataError, match="'Number', and the model's is 'number'"):
        fit.predict({"week": [0], "site": "east", "Number": 1})
    unseen = fit.predict({"week": [0], "site": "east", "number": 99})
    assert_allclose(fit.predict({"week": [0], "site": "east"}), unseen)
    assert fit.predict({"week": 0, "number": [None]}).isna().all()


@pytest.mark.parametrize("groups", ["(1 | site:number)", "(1 | id) + (1 | id:late)"])
def test_an_outer_column_or_a_predictor_names_no_unit(nested, groups):
    fit = lx.fit(f"y ~ late + {groups}", nested.assign(late=nested.week > 3))
    new = {"late": [True], "site": "east"}
    assert_allclose(fit.predict(new), fit.predict(new, level="population"))


@pytest.mark.parametrize("term", ["within(x", "between(x", "lag(x, week", "gap(week"])
def test_units_whose_labels_restart_are_not_pooled(nested, term):
    nested = nested.assign(week=nested.week.replace({8: 6.5}) if "gap" in term else nested.week)

    def X(unit, inner="number"):
        return build(Spec(f"y ~ {term} | {unit}) + (1 | site/{inner})"), nested).rows.X

    for unit in ("site:number", "site/number"):
        assert_allclose(X(unit), X("id", "id"), atol=1e-12)
    with pytest.raises(ModelError, match=r"pool 12 units into 4\. Write site:number"):
        X("number")


@pytest.mark.parametrize("unit", ["site", "factor(number)"])
def test_means_of_the_outer_factor_or_pooled_on_purpose(nested, unit):
    design = build(Spec(f"y ~ between(x | {unit}) + (1 | site/number)"), nested)
    means = nested.groupby("site" if unit == "site" else "number").x.transform("mean")
    assert_allclose(design.coding.fixed.written(design.rows.X)[:, 1], means)


def test_only_a_slash_says_that_units_are_nested(nested):
    data, formula = nested.assign(late=nested.week > 3), "y ~ within(x | id)"
    plain = build(Spec(formula), data).rows.X
    for spec in (
        Spec(f"{formula} + (1 | late:id)"),
        Spec(f"{formula} + (1 | late)", residual="ar1(week | id:late)"),
    ):
        design = build(spec, data)
        assert_allclose(design.rows.X, plain)
        assert not design.warnings
    with pytest.raises(ModelError, match="nests number in site"):
        build(Spec("y ~ within(x | number)", residual="ar1(week | site/number)"), data)


def test_a_lag_names_the_occasions_that_it_loses(trial):
    data = trial.assign(week=trial.week.replace({6: 8, 8: 12}))
    design = build(Spec("y ~ lag(y, week | id)"), data)
    assert design.notes == (
        "lag(y, week | id) has no earlier value for 36 rows.",
        "One step of lag(y, week | id) is 2 in week, so 0, 2, 4, 8 and 12 are 1, 1, 2 and 2 "
        "steps apart.",
    )
    assert "drops every row at week = 8 and 12" in design.warnings[0]
    assert "lag(y, factor(week) | id)" in design.warnings[0]
    fit = lx.fit("y ~ lag(y, factor(week) | id)", data)
    assert "12 rows with a missing value or no earlier visit" in str(fit.summary())
    cohorts = trial.assign(week=trial.week + 100 * (trial.arm == "active"))
    assert not build(Spec("y ~ lag(y, week | id)"), cohorts).warnings


def test_lagged_categories_may_be_stored_another_way(trial):
    def graded(dtype):
        grades = pd.CategoricalDtype(pd.Index(["low", "high"], dtype=dtype), ordered=True)
        return trial.assign(o=pd.Categorical.from_codes((trial.x > 0) * 1, dtype=grades))

    for fitted, new in [("str", object), (object, "str")]:
        fit = lx.fit("y ~ lag(o, week | id)", graded(fitted))
        assert_allclose(fit.predict(graded(new)).dropna(), fit.fitted)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"])
def test_text_dates_are_a_factor_with_a_warning_if_they_are_no_visits(nested, spelling):
    text = nested.assign(date=nested.date.clip(upper="2022-03-01").dt.strftime(spelling))
    design = build(Spec("y ~ date + (1 | id)"), text)
    assert len(design.coding.fixed.names) == text.date.nunique()
    (warning,) = design.warnings
    assert "pd.to_datetime" in warning and "factor(date)" in warning
    assert not build(Spec("y ~ factor(date) + (1 | id)"), text).warnings
    assert not build(Spec("y ~ date + (1 | id)"), text.astype({"date": "category"})).warnings


def test_text_dates_are_labels_of_visits_whatever_the_terms(trial):
    data = trial.assign(date=[f"2024-01-{1 + week**2 // 3:02.0f}" for week in trial.week])
    visits = lx.fit("y ~ factor(week)", data, residual="ar1(week | id)")
    for term in ("date", "factor(date)"):
        assert_allclose(
            lx.fit(f"y ~ {term}", data, residual="ar1(date | id)").loglik, visits.loglik
        )
