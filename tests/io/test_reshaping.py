"""Long to wide and back."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import longmix as lx
from longmix.io import wide_hint

pytestmark = pytest.mark.filterwarnings("error")


def wide(*names):
    return pd.DataFrame({"id": ["a", "b"]} | {name: [n, n + 10] for n, name in enumerate(names)})


def test_sleepstudy_goes_there_and_back():
    long = lx.datasets.load("sleepstudy")
    before = long.copy()
    arguments = {"unit": "Subject", "index": "Days", "values": "Reaction"}
    spread = lx.to_wide(long, **arguments)
    assert list(spread) == ["Subject", *(f"Reaction.{day}" for day in range(10))]
    assert spread["Reaction.1"][0] == 258.7047
    pd.testing.assert_frame_equal(lx.to_long(spread, **arguments)[list(long)], long)
    pd.testing.assert_frame_equal(long, before)


def test_several_measures_keep_covariates_and_labels():
    long = lx.datasets.load("fev_data")
    spread = lx.to_wide(long.sample(frac=1, random_state=0), "USUBJID", "AVISIT")
    back = lx.to_long(spread, "USUBJID", "AVISIT", ["FEV1", "WEIGHT", "VISITN"])
    back = back.sort_values(["USUBJID", "AVISIT"], ignore_index=True)
    pd.testing.assert_frame_equal(
        back[list(long)], long.assign(AVISIT=long.AVISIT.cat.as_ordered())
    )
    assert "WEIGHT" not in lx.to_wide(long, "USUBJID", "AVISIT", "FEV1")


@pytest.mark.parametrize(
    "occasions",
    [
        [-1, 0, 10],
        [-2, -1],
        [0.5, 1.0, 1e6],
        ["Week 2", "Week 12"],
        pd.Categorical(["pre", "mid", "post"], ["pre", "mid", "post"]),
        pd.to_datetime(["2024-01-31", "2024-02-01"]),
    ],
)
def test_occasions_of_every_kind_come_back(occasions):
    long = pd.DataFrame({"id": 1, "t": occasions, "y": np.arange(len(occasions))})
    back = lx.to_long(lx.to_wide(long[::-1], "id", "t"), "id", "t", "y")
    assert back.to_numpy().tolist() == long.to_numpy().tolist()


@pytest.mark.parametrize(
    ("names", "values", "occasions"),
    [
        (["bp_week12", "bp_week2", "bp_mean"], "bp", [2, 12]),
        (["bp_week12", "bp_week2"], None, [2, 12]),
        (["bp.week12", "bp.week2"], "bp", [2, 12]),
        (["bp12", "bp2", "bpm1"], "bp", [2, 12]),
        (["bp-12", "bp-2"], "bp", [2, 12]),
        (["bp0", "bp-1"], "bp", [-1, 0]),
        (["bp_12m", "bp_2m"], "bp", [2, 12]),
        (["week12_bp", "week2_bp"], "bp", [2, 12]),
        (["visit3", "visit1"], "bp", [1, 3]),
        (["Day 3", "Day -1"], "bp", [-1, 3]),
        (["2020", "2019"], "bp", [2019, 2020]),
    ],
)
def test_occasions_are_found_in_names(names, values, occasions):
    long = lx.to_long(wide(*names), "id", "week", values)
    assert long["week"].tolist() == occasions * 2
    assert long["bp"].tolist() == [1, 0, 11, 10]
    assert list(long) == ["id", *names[2:], "week", "bp"]


def test_named_occasions_follow_the_columns():
    long = lx.to_long(wide("bp_pre", "bp_post"), "id", "when", "bp")
    assert long["when"].cat.categories.tolist() == ["pre", "post"]


def test_an_unnamed_measure_is_called_value():
    assert list(lx.to_long(wide("visit1", "visit2"), "id", "visit")) == ["id", "visit", "value"]


def test_measures_may_differ_in_their_occasions_and_share_a_prefix():
    long = lx.to_long(wide("bp_1", "bp_2", "bp_sys_2", "bp_sys_3"), "id", "t", ["bp", "bp_sys"])
    assert long["bp"].tolist()[:3] == [0, 1, pd.NA]
    assert long["bp_sys"].tolist()[:3] == [pd.NA, 2, 3]


def test_ordered_measures_keep_their_order():
    grades = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    table = pd.DataFrame({"id": [1, 2], "y1": grades, "y2": np.nan, "y3": grades[::-1]})
    assert lx.to_long(table, "id", "t")["y"].cat.codes.tolist() == [0, -1, 1, 1, -1, 0]


def test_other_tables_and_compound_units():
    long = {"site": [1, 1, 2], "id": [1, 1, 1], "t": [0, 1, 0], "y": [1.0, 2.0, 3.0]}
    for data in (long, pl.DataFrame(long), pl.DataFrame(long).to_arrow()):
        spread = lx.to_wide(data, ["site", "id"], "t").fillna(0)
        assert spread.to_numpy().tolist() == [[1, 1, 1, 2], [2, 1, 3, 0]]


@pytest.mark.parametrize(
    ("reshape", "data", "values", "message"),
    [
        (lx.to_wide, {"id": [1, 1], "t": [0, 0], "y": [1, 2]}, "y", "id=1 and t=0"),
        (lx.to_wide, {"id": [1, None], "t": [0, 0], "y": [1, 2]}, "y", "'id' is missing"),
        (lx.to_wide, {"id": [[1], [2]], "t": [0, 0], "y": [1, 2]}, "y", "holds lists"),
        (lx.to_wide, {"id": 1, "t": np.arange(10_001), "y": 1}, "y", "10,001 distinct"),
        (lx.to_wide, {"id": [1], "t": [0], "y": [1]}, "t", "only one of"),
        (lx.to_long, pd.concat([wide("y1", "y2")] * 2), "y", "may be long already"),
        (lx.to_long, wide("pulse1", "pulse2"), "puls", "Did you mean 'pulse'"),
        (lx.to_long, wide("y1", "y_01"), "y", "same occasion"),
        (lx.to_long, wide("y1", "y2", "t"), "y", "already have a column 't'"),
        (lx.to_long, wide("age", "sex"), None, "No columns"),
        (lx.to_long, "file.csv", "y", "lx.read"),
    ],
)
def test_refusals(reshape, data, values, message):
    with pytest.raises(lx.DataError, match=message):
        reshape(data, "id", "t", values)


@pytest.mark.parametrize(
    ("columns", "missing", "ending"),
    [
        (["arm", "id", "bp_week0", "bp_week4"], ["bp"], "--unit id --index week --values bp"),
        (["Rat", "y.0", "y.1"], ["y", "Days"], "--unit Rat --index Days --values y"),
        (["id", "t.0", "t.1"], ["t", "day"], "--unit id --index day --values t"),
        (["id", "visit1", "visit2"], ["y", "visit"], "--unit id --index visit --values y"),
        (["id", "a b_1", "a b_2"], ["a b"], "--index time --values 'a b'"),
    ],
)
def test_a_wide_table_gets_its_command(columns, missing, ending):
    assert wide_hint(columns, *missing).endswith(ending)


def test_a_slip_in_a_long_table_gets_no_such_hint():
    assert wide_hint(["id", "time", "y", "x1", "x2", "age1", "age2"], "tme") is None
    assert wide_hint(["id", "time", "y", "age_group", "age_years"], "age") is None
    assert wide_hint(["id", "time", "y", "dose_mg", "dose_group"], "dose") is None


def one_unit(*names):
    return pd.DataFrame([[1, *range(len(names))]], columns=["id", *names])


@pytest.mark.parametrize(
    ("names", "values", "measure", "occasions"),
    [
        (["Start", "Month 3", "End"], None, "value", ["Start", "Month 3", "End"]),
        (["bp_0", "bp_4"], None, "bp", [0, 4]),
        (["BP (week 0)", "BP (week 4)"], "BP", "BP", [0, 4]),
        (["2024-01-01", "2024-02-01"], "y", "y", list(pd.to_datetime(["2024-01", "2024-02"]))),
    ],
)
def test_columns_may_be_listed_bracketed_or_dated(names, values, measure, occasions):
    long = lx.to_long(one_unit(*names), "id", "time", values or names)
    assert long["time"].tolist() == occasions
    assert long[measure].tolist() == list(range(len(names)))


def test_a_slip_of_case_loses_no_visit():
    with pytest.raises(lx.DataError, match="Spell it 'BP_8'"):
        lx.to_long(one_unit("BP_0", "BP_4", "bp_8"), "id", "week", "BP")


def test_numbered_covariates_are_not_guessed_to_be_a_measure():
    wide = one_unit("cd4", "cd8", "y1", "y2")
    with pytest.raises(lx.DataError, match="same occasions"):
        lx.to_long(wide, "id", "visit")
    assert lx.to_long(wide, "id", "visit", "y")["cd8"].tolist() == [1, 1]


@pytest.mark.filterwarnings("error")
def test_hundreds_of_measures_come_back_without_a_warning():
    values = np.random.default_rng(0).normal(size=(4, 150))
    long = pd.DataFrame({"id": [1, 1, 2, 2], "t": [0, 4, 0, 4]})
    long = long.join(pd.DataFrame(values).add_prefix("gene"))
    back = lx.to_long(lx.to_wide(long, "id", "t"), "id", "t", list(long)[2:])
    pd.testing.assert_frame_equal(back, long)


def test_a_measure_is_found_in_another_case_unless_cases_are_mixed():
    long = lx.to_long(wide("BP_1", "BP_2", "BP_SYS_1", "BP_SYS_2"), "id", "t", ["bp", "bp_sys"])
    assert long.iloc[1].to_dict() == {"id": "a", "t": 2, "bp": 1, "bp_sys": 3}
    with pytest.raises(lx.DataError, match="'Bp_3' differs in case from 'BP_1'"):
        lx.to_long(wide("BP_1", "BP_2", "Bp_3"), "id", "t", "bp")


def test_times_come_back_across_a_change_of_the_clocks():
    times = pd.to_datetime(["2024-03-30", "2024-04-06"]).tz_localize("Europe/Paris")
    spread = lx.to_wide({"id": [1, 1], "t": times, "y": [1, 2]}, "id", "t")
    assert lx.to_long(spread, "id", "t", "y")["t"].tolist() == times.tolist()


@pytest.mark.parametrize("values", [None, "bp"])
@pytest.mark.parametrize(
    ("names", "occasions"),
    [
        (["bp_week-0", "bp_week-4", "bp_week-12"], [0, 4, 12]),
        (["bp-week-1", "bp-week-2"], [1, 2]),
        (["BP Visit-1", "BP Visit-2"], [1, 2]),
        (["bp_week-1", "bp_week0"], [-1, 0]),
        (["bp_week-0", "bp_week4"], [0, 4]),
        (["Day -14", "Day -7", "Day -1"], [-14, -7, -1]),
        (["Day-1", "Day-7"], [1, 7]),
        (["bp_week4", "bp_week8", "bp week12", "bpweek16", "bp.week20"], [4, 8, 12, 16, 20]),
        (["Week 4", "Week 8", "week 12"], [4, 8, 12]),
    ],
)
def test_hyphens_and_other_spellings_keep_time_in_order(names, values, occasions):
    long = lx.to_long(one_unit(*names), "id", "t", values)
    assert long.to_numpy().tolist() == [[1, t, place] for place, t in enumerate(occasions)]


def test_a_hyphen_before_the_measure_is_no_sign():
    assert lx.to_long(one_unit("week-1_bp", "week-2_bp"), "id", "t", "bp")["t"].tolist() == [1, 2]


@pytest.mark.parametrize("values", [None, "bp"])
@pytest.mark.parametrize(
    "names", [["bp_week4", "bp_week8", "bp_week0_5"], ["Week 4", "Week 8", "Month 6"]]
)
def test_a_visit_spelt_otherwise_is_no_covariate(names, values):
    with pytest.raises(lx.DataError, match=f"{names[2]!r} may be an occasion"):
        lx.to_long(one_unit(*names), "id", "t", values)
    assert lx.to_long(one_unit(*names), "id", "t", names)["t"].tolist() == names


def stacked(*orders, ordered=True):
    columns = {f"y{t}": pd.Categorical(x[:1], x, ordered) for t, x in enumerate(orders)}
    return lx.to_long({"id": [1]} | columns, "id", "t")["y"]


def test_orders_of_categories_are_merged():
    assert list(stacked([1, 2, 3], [0, 1, 2, 3]).cat.categories) == [0, 1, 2, 3]
    assert list(stacked(["mid", "hi"], ["lo", "mid"]).cat.categories) == ["lo", "mid", "hi"]
    assert list(stacked(["b"], ["a"], ordered=False).cat.categories) == ["a", "b"]
    for other in (["hi", "lo"], ["lo", "mid"]):
        with pytest.raises(lx.DataError, match="do not settle one order"):
            stacked(["lo", "hi"], other)


def test_long_identifiers_with_a_gap_stay_apart():
    long = pl.DataFrame({"id": [1, 2, 3], "t": 0, "mother": [10**17, 10**17 + 1, None], "y": 1.0})
    assert lx.to_wide(long, "id", "t", "y")["mother"].nunique() == 2


@pytest.mark.parametrize("measures", [["FEV1"], ["cd4", "cd8"], ["y1", "y2"], ["item_12"]])
def test_measures_that_end_in_a_digit_go_there_and_back(measures):
    long = pd.DataFrame({"id": np.repeat(["a", "b"], 4), "week": [0, 1, 10, 12] * 2})
    long = long.assign(**{name: np.arange(8.0) + k for k, name in enumerate(measures)})
    pd.testing.assert_frame_equal(lx.to_long(lx.to_wide(long, "id", "week"), "id", "week"), long)


@pytest.mark.parametrize(
    ("stem", "times"),
    [("conc", "0.5 0.75"), ("conc", "1.0 1.5 2.0"), ("conc", "1.25 1.5 2"), ("week", "1.0 1.5")],
)
def test_decimal_occasions_stay_decimals(stem, times):
    long = lx.to_long(wide(*(stem + time for time in times.split())), "id", "t")
    assert long["t"].unique().tolist() == list(map(float, times.split()))
