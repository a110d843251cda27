"""Labels, their order and their reference mean the same by every route into a model."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import longmix as lx
from longmix.design import Spec, build


def through_parquet(read):
    def route(table, path):
        table.write_parquet(path)
        return read(path)

    return route


ROUTES = {
    "polars": lambda table, _: table,
    "arrow": lambda table, _: table.to_arrow(),
    "arrow stream": lambda table, _: pa.table(table),
    "polars columns": lambda table, _: table.to_dict(),
    "arrow columns": lambda table, _: {x: table.to_arrow()[x] for x in table.columns},
    "read": through_parquet(lx.read),
    "arrow-backed": through_parquet(lambda path: pd.read_parquet(path, dtype_backend="pyarrow")),
    "reshaped": lambda table, _: lx.to_long(lx.to_wide(table, "id", "t"), "id", "t"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_only_a_stated_order_counts(route, tmp_path):
    if route not in ("polars", "polars columns", "reshaped") and pl.__version__.startswith("1.1"):
        pytest.skip("Early versions of polars do not mark their Arrow columns.")
    table = pl.DataFrame(
        {
            "id": [1, 1, 2, 2, 3, 3],
            "t": [0, 1] * 3,
            "y": np.arange(6.0),
            "loose": pl.Series(list("baabba"), dtype=pl.Categorical),
            "stated": pl.Series(list("abbbab"), dtype=pl.Enum(["b", "a"])),
        }
    )
    design = build(Spec("y ~ loose + stated"), ROUTES[route](table, tmp_path / "data.parquet"))
    assert design.coding.fixed.names == ("Intercept", "loose[T.b]", "stated[T.a]")


def test_categories_that_dask_finds_are_sorted(trial):
    frame = dd.from_pandas(trial.assign(g=np.repeat(list("cba"), 20)), npartitions=3)
    design = build(Spec("y ~ g + (1 | id)"), frame.astype({"g": "category"}))
    assert design.coding.variables["g"].levels == ("a", "b", "c")


def binary(left, values, event=None):
    return list(build(Spec(f"{left} ~ 1", family="binomial", event=event), {"y": values}).rows.y)


def test_the_reference_of_a_binary_response_is_the_failure():
    labels = ["control", "case", "case"]
    assert binary('relevel(y, ref="control")', pd.Categorical(labels)) == [0, 1, 1]
    assert binary('factor(y, ref="control")', labels, "case") == [0, 1, 1]
    assert binary("factor(y, ref=1)", [1, 0, 0]) == [0, 1, 1]
    with pytest.raises(lx.FormulaError, match="Leave out one"):
        binary('factor(y, ref="case")', labels, "case")
    with pytest.raises(lx.DataError, match="never 'cse'"):
        binary('factor(y, ref="cse")', labels)


def test_a_stated_order_of_answers_holds():
    answers = pd.Categorical(["No", "Yes", "Yes"], ["Yes", "No"])
    assert binary("y", answers) == [1, 0, 0]
    assert binary("y", answers, "Yes") == [0, 1, 1]


@pytest.mark.parametrize(
    "term", ['factor(relevel(arm, ref="placebo"))', 'lag(factor(arm, ref="placebo"), week | id)']
)
def test_an_inner_reference_holds(trial, term):
    assert build(Spec(f"y ~ {term}"), trial).coding.fixed.names[1] == f"{term}[T.active]"


@pytest.mark.parametrize("first", [10**17, 10**30])
def test_decimal_identifiers_stay_apart(trial, first):
    data = trial.assign(id=[Decimal(first + i // 5) for i in range(60)])
    assert build(Spec("y ~ (1 | id)"), data).coding.factors["id"].size == 12


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("gap(visit | id)", "holds categories"),
        ("gap(factor(week) | id)", "holds categories"),
        ('I(arm == "Active")', "Did you mean 'active'"),
        ("I(arm == 1)", "never 1"),
    ],
)
def test_terms_that_would_mislead(trial, term, words):
    with pytest.raises(lx.DataError, match=words):
        build(Spec(f"y ~ {term}"), trial)


def test_a_label_that_a_subset_lacks_is_a_warning(trial):
    design = build(Spec('y ~ I(arm == "active" | arm == "other")'), trial)
    assert "never 'other'" in design.warnings[0]
    assert_allclose(design.rows.X, build(Spec('y ~ I(arm == "active")'), trial).rows.X)


@pytest.mark.parametrize("left", ["b", "factor(b)", "text", "category", "number"])
@pytest.mark.parametrize("test", ["== TRUE", "!= FALSE"])
def test_true_equals_true_however_it_is_held(trial, left, test):
    b = trial.week > trial.week.median()
    data = trial.assign(b=b, text=b.astype(str), category=b.astype("category"), number=b * 1)
    found, meant = (build(Spec(f"y ~ I({x} | x > 1)"), data) for x in (f"{left} {test}", "b"))
    assert_allclose(found.rows.X, meant.rows.X)
    assert not found.warnings


@pytest.mark.parametrize("right", ["x * 1", "(1 + x)^2"])
def test_an_intercept_in_a_product_changes_nothing(trial, right):
    assert build(Spec(f"y ~ {right}"), trial).coding.fixed.names == ("Intercept", "x")


@pytest.mark.parametrize("group", ["id", "site:id"])
def test_only_a_number_can_have_lost_its_zeros(trial, group):
    data = trial.assign(id=[f"{i // 5:04}" for i in range(60)], site="01")
    coding = build(Spec(f"y ~ (1 | {group})"), data).coding
    with pytest.raises(lx.DataError, match="leading zeros"):
        coding.apply({"id": [7], "site": ["01"]})
    for new in (70, "7", "007"):
        assert coding.apply({"id": [new], "site": ["01"]}).random[0].group.tolist() == [12]


@pytest.mark.parametrize("hours", [6, 24])
def test_a_zoned_time_is_read_as_in_the_fit(trial, hours, tmp_path):
    start = pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
    data = trial.assign(t=start + pd.to_timedelta(hours * trial.week, "h"))
    fit = lx.fit("y ~ t", data)
    for rows in (True, False):
        fit.save(tmp_path / f"{rows}.longmix", rows=rows)
    for model in (fit, *map(lx.load, tmp_path.iterdir())):
        for new in (data[:1], data[:1].assign(t=data.t[:1].dt.tz_convert("Europe/Paris"))):
            assert_allclose(model.predict(new), fit.fitted[:1])
