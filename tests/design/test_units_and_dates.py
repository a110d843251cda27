"""Nested units named in part, lags on unequal schedules, and dates left as text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import longmix as lx
from longmix.design import Spec, build, build_chunks
from longmix.errors import DataError, ModelError
from longmix.parallel import LocalChunks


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


def test_inner_labels_that_name_no_one_unit_are_refused(nested):
    fit = lx.fit("y ~ week + (1 | site/number)", nested)
    for number in (1, 99):
        with pytest.raises(DataError, match=f"number={number} does not single out.*Add site"):
            fit.predict({"week": [0], "number": number})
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


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ"])
@pytest.mark.parametrize("term", ["date", "ns(date, 2)", "lag(y, date | id, steps='visits')"])
def test_iso_text_is_dates(nested, term, spelling):
    nested.loc[103, "date"] = pd.NaT
    text, spec = nested.assign(date=nested.date.dt.strftime(spelling)), f"y ~ {term} + (1 | id)"
    dated, fit = lx.fit(spec, nested), lx.fit(spec, text)
    assert_allclose(fit.coef, dated.coef)
    assert_allclose(dated.predict(text), dated.predict(nested))
    assert_allclose(fit.predict(text), dated.predict(nested))
    chunks = build_chunks(Spec(spec), LocalChunks((text[:30], text[30:])))
    assert chunks.coding.fixed.names == tuple(fit.coef.index)


def test_a_few_dates_as_a_term_are_visits(nested):
    days = pd.Timestamp("2022-01-10") + pd.to_timedelta(nested.week**2, "D")
    few = nested.assign(date=days.astype(str))
    assert len(build(Spec("y ~ date", residual="us(date | id)"), few).coding.fixed.names) == 5
    gaps = build(Spec("y ~ gap(date | id)"), few).coding.variables["gap(date | id)"]
    assert (gaps.low, gaps.high) == (4, 28)


def test_many_dates_that_cannot_be_read_are_refused(nested):
    nested = pd.concat([nested, nested], ignore_index=True)
    text = nested.date.astype(str)
    for dates in (text.mask(text.index == 103, "unknown"), nested.date.dt.strftime("%d/%m/%Y")):
        data = nested.assign(date=dates)
        with pytest.raises(DataError, match="is not one written as 2024-01-31"):
            build(Spec("y ~ date"), data)
        assert len(build(Spec("y ~ factor(date)"), data).coding.fixed.names) == dates.nunique()
