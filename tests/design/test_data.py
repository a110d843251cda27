import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from longmix.design import Spec, build, used_columns
from longmix.design.source import select
from longmix.errors import DataError, FormulaError, ModelError

MODEL = Spec("y ~ x + arm + (week | id)")


def polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


KINDS = {
    "dict": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "lists": lambda frame: frame.to_dict("list"),
    "arrow": pa.Table.from_pandas,
    "polars": polars,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_one_design(trial, kind):
    trial.loc[103, "x"], trial.loc[110, "arm"] = np.nan, None
    expected, found = build(MODEL, trial), build(MODEL, KINDS[kind](trial))
    assert found.coding.fixed.names == expected.coding.fixed.names
    assert_array_equal(found.kept, expected.kept)
    assert_allclose(found.rows.X, expected.rows.X)
    assert list(found.coding.unit.labels) == [f"P{i}" for i in range(1, 13)]
    assert_allclose(found.coding.apply(found.frame, response=True).X, expected.rows.X)


def test_incomplete_rows_leave_everything_alike(trial):
    trial.loc[100:104, "y"], trial.loc[107, "z"], trial.loc[111, "id"] = np.nan, 0, " "
    trial.loc[120, "site"], trial.loc[130, "visit"] = None, None
    spec = Spec("y ~ scale(x) + within(x | id) + (1 | id)", dispersion="~ site", weights="z")
    design, lost = build(spec, trial), [100, 101, 102, 103, 104, 107, 111, 120]
    assert (design.nobs, design.dropped_rows, design.dropped_units) == (52, 8, {"id": 1})
    assert list(design.rows.index) == list(trial.index.drop(lost)) == list(trial.index[design.kept])
    assert_array_equal(design.rows.weights, trial.z.drop(lost))
    assert_allclose(design.rows.X, build(spec, trial.drop(lost)).rows.X)
    assert sorted(design.frame) == sorted(used_columns(spec)) == ["id", "site", "x", "y", "z"]
    assert len(design.frame) == 60


@pytest.mark.parametrize("as_dict", [False, True])
def test_the_design_and_the_table_do_not_touch(trial, as_dict):
    before = trial.copy()
    data = {name: trial[name].to_numpy(copy=True) for name in trial} if as_dict else trial
    design = build(MODEL, data)
    pd.testing.assert_frame_equal(trial, before)
    if as_dict:
        data["y"][0] = 99
    else:
        data.loc[100, "y"] = 99
    assert design.frame.y.iloc[0] == design.rows.y[0] == before.y[100]


@pytest.mark.parametrize("kind", [dict, pa.table, lambda d: pd.DataFrame(d, dtype=object)])
def test_long_identifiers_stay_apart(kind):
    ids = [2**60, 2**60 + 1, None, 2**60, 2**60 + 1]
    design = build(Spec("y ~ (1 | id)"), kind({"y": [1.0, 2, 3, 4, 6], "id": ids}))
    assert list(design.coding.unit.labels) == ids[:2]


def test_nested_factors_are_shared(trial):
    spec = Spec("y ~ (1 | site/arm) + (0 + x | site)", residual="cs(1 | site:arm)")
    coding = build(spec, trial).coding
    assert list(coding.factors) == ["site", "site:arm"]
    assert list(coding.unit.labels[:3]) == ["east:active", "east:placebo", "north:active"]
    assert coding.random[0].factor is coding.random[2].factor
    assert coding.random[1].factor is coding.residual.factor is coding.unit


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: pd.Timestamp("1970-01-01") + pd.to_timedelta(days, "D"),
        lambda days: pd.Timestamp("1970-01-01", tz="UTC") + pd.to_timedelta(days, "D"),
        lambda days: pd.to_timedelta(days, "D"),
        lambda days: [datetime.date(1970, 1, 1 + day) for day in days],
        lambda days: pd.array(pa.array(days.astype("int32")).cast(pa.date32()), "date32[pyarrow]"),
        lambda days: [decimal.Decimal(day) for day in days],
    ],
)
def test_dates_count_in_days(trial, convert):
    data = trial.assign(t=convert(trial.week))
    data.loc[100, "t"] = None
    assert_allclose(build(Spec("y ~ t"), data).coding.written(data)[:, 1], trial.week[1:])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.rename(columns={"week": "Weeks"}), "Did you mean 'Weeks'"),
        (lambda d: d.set_index("id"), "reset_index"),
        (lambda d: pd.concat([d, d.x], axis=1), "Several columns"),
        (lambda d: d.drop(columns="y").assign(**{"y.0": 1, "y.1": 2, "y.2": 2}), "longmix reshape"),
        (lambda d: d.assign(x=np.where(d.index == 105, np.inf, d.x)), "x is infinite.*index 105"),
        (lambda d: d.assign(x=[*d.x[1:], "<0.5"]), r"'<0.5'.*factor\(x\)"),
        (lambda d: d.assign(y=[*d.y[1:], "<0.5"]), "y holds numbers.*'<0.5'"),
        (lambda d: d.assign(x=d.x.astype(str)), "stored as text"),
        (lambda d: d.assign(arm=[*d.arm[1:], "Active"]), r"only in case.*factor\(arm\)"),
        (lambda d: d.assign(id=[*d.id[1:], "p1"]), r"only in case.*factor\(id\)"),
        (lambda d: d.assign(x=[[1]] * 60), "one value a row"),
        (lambda d: d.assign(x=1j), "complex"),
        (lambda d: d.assign(x=None), "x is missing in 60"),
        (lambda d: d.assign(y=2.5), "y is constant"),
        (lambda d: d[:0], "no rows"),
        (lambda d: d.to_dict("list") | {"x": [1, 2]}, "one length"),
        (lambda d: "data.csv", "lx.read"),
    ],
)
def test_bad_data(trial, change, words):
    with pytest.raises(DataError, match=f"(?s){words}"):
        build(MODEL, change(trial))


def test_factor_says_that_labels_are_meant(trial):
    data = trial.assign(gene=["AA", "Aa", "aa"] * 20, id=["a", "A"] * 30, n=["0", "1", "2+"] * 20)
    coding = build(Spec("y ~ factor(gene) + factor(n):x + (1 | factor(id))"), data).coding
    assert coding.fixed.names[1:3] == ("factor(gene)[T.Aa]", "factor(gene)[T.aa]")
    assert (coding.unit.name, coding.unit.columns, coding.unit.size) == ("id", ("id",), 2)


def test_a_column_called_pi_is_never_taken_for_the_number(trial):
    data = trial.assign(pi=trial.z)
    with pytest.raises(FormulaError, match="back quotes"):
        build(Spec("y ~ I(x / pi)"), data)
    assert_allclose(build(Spec("y ~ 0 + `pi`"), data).coding.written(data)[:, 0], trial.z)


@pytest.mark.parametrize(
    ("values", "event", "expected"),
    [
        ([0, 1, 1], None, "1"),
        ([False, True, True], None, "True"),
        (["no", "YES", "y"], None, "YES"),
        (pd.Categorical(["well", "ill", "ill"], ["well", "ill"]), None, "ill"),
        (["control", "case", "case"], "case", "case"),
        ([1, 2, 2], 2, "2"),
        ([1, 0, 0], 0, "0"),
        ([True, False, False], "false", "False"),
    ],
)
def test_binary_responses(values, event, expected):
    design = build(Spec("y ~ 1", family="binomial", event=event), {"y": values})
    assert list(design.rows.y) == [0, 1, 1]
    assert design.notes == (f"The event is y = {expected}.",)
    assert list(design.coding.apply({"y": values[1:]}, response=True).y) == [1, 1]


@pytest.mark.parametrize(("left", "weights"), [("cbind(k, n - k)", None), ("p", "n")])
def test_trials(left, weights):
    data = {"k": [1, 0, 3, None], "n": [3, 0, 4, 5], "p": [0.3333, 0, 0.75, None]}
    rows = build(Spec(f"{left} ~ 1", family="binomial", weights=weights), data).rows
    assert (list(rows.y), list(rows.trials), rows.weights) == ([1, 3], [3, 4], None)


@pytest.mark.parametrize(
    ("left", "family", "categories", "y"),
    [
        ("n", "ordinal", ("2", "5", "10"), [2, 0, 1]),
        (
            'factor(s, levels=c("low", "mid", "high", "top"))',
            "ordinal",
            ("low", "mid", "high"),
            [2, 0, 1],
        ),
        ("s", "multinomial", ("high", "low", "mid"), [0, 1, 2]),
        ('factor(s, ref="mid")', "multinomial", ("mid", "high", "low"), [1, 2, 0]),
    ],
)
def test_categorical_responses(left, family, categories, y):
    design = build(Spec(f"{left} ~ 1", family), {"n": [10, 2, 5], "s": ["high", "low", "mid"]})
    assert (design.coding.response.categories, list(design.rows.y)) == (categories, y)


@pytest.mark.parametrize(
    ("options", "y", "words"),
    [
        ({"family": "poisson"}, [1, 2.5, 3], "y is 2.5.*whole numbers"),
        ({"family": "poisson"}, [1, -2, 3], "y is -2"),
        ({"family": "gamma"}, [1, 0, 3], "above 0"),
        ({"family": "beta"}, [0.5, 1, 0.2], "strictly between"),
        ({"family": "binomial"}, [0, 1, 2], "0 or 1"),
        ({"family": "binomial"}, [1, 1, 1], "constant"),
        ({"family": "binomial"}, ["case", "control", "case"], "event="),
        ({"family": "binomial", "event": "a"}, ["a", "b", "c"], "two values"),
        ({"family": "binomial", "event": "Case"}, ["case", "b", "b"], "Did you mean 'case'"),
        ({"family": "binomial", "weights": "n"}, [0.5, 0.5, 0.5], "no whole number"),
        ({"family": "ordinal"}, ["low", "high", "mid"], "needs an order"),
        ({"weights": "w"}, [1, 2, 4], "w is -1"),
        ({"weights": [1, 2, 3]}, [1, 2, 4], "name of a column"),
        ({"event": "a"}, [1, 2, 4], "binomial"),
    ],
)
def test_bad_responses(options, y, words):
    with pytest.raises((DataError, ModelError), match=words):
        build(Spec("y ~ 1", **options), {"y": y, "n": [2, 3, 4], "w": [1, -1, 1]})


@pytest.mark.parametrize("stem", ["P", "p", "Unit "])
@pytest.mark.parametrize("slip", [str.swapcase, "{} ".format])
def test_one_misspelt_identifier_among_many(stem, slip):
    ids = [f"{stem}{i}" for i in range(600)]
    assert build(Spec("~ (1 | id)"), {"id": ids}).coding.unit.labels.tolist() == ids
    with pytest.raises(DataError, match="differ only in"):
        build(Spec("~ (1 | id)"), {"id": [*ids, slip(ids[7])]})


def test_probability_weights_are_never_trials():
    data = {"y": [0, 1, 1, 0, 1], "w": [1.5, 0, None, 2, 3]}
    design = build(Spec("y ~ 1", family="binomial", probability_weights="w"), data)
    rows = design.rows
    assert (list(rows.index), rows.trials, rows.weights) == ([0, 3, 4], None, None)
    assert list(rows.take(np.array([2, 0])).probability_weights) == [3, 1.5]
    assert design.coding.apply(data).n == 5


def test_the_kept_columns_and_the_users_table_do_not_reach_each_other():
    data = pd.DataFrame({"a": [1.0, 2.0, 3.0]}, index=[5, 5, 1])
    written, kept = select(data, ["a"]).frame(), select(data, ["a"]).frame()
    written.iloc[0, 0] = 9.0
    assert data["a"].tolist() == [1, 2, 3]
    data.iloc[1, 0] = 7.0
    assert kept["a"].tolist() == [1, 2, 3] and kept.index.tolist() == [5, 5, 1]
