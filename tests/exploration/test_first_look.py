"""The numbers of a first look, against direct computation."""

import datetime
import json
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import load

import longmix as lx
from longmix.exploration import moments
from longmix.results.exploration import Exploration

pytestmark = pytest.mark.filterwarnings("error")

look = Exploration.of
SMALL = pd.DataFrame(
    {
        "id": list("aaabbccd"),
        "arm": list("pppppttt"),
        "t": [0, 1, 3, 0, 3, 0, 1, 0],
        "y": [1, 2, 4, 3, 8, 5, np.nan, np.nan],
    }
)


def irregular(units, visits, seed=0):
    """A trend, a unit effect of variance 1, a Markov process of variance 1, and noise of 0.25."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 10, (units, visits)))
    e = rng.normal(size=t.shape)
    for j in range(1, visits):
        rho = np.exp(t[:, j - 1] - t[:, j])
        e[:, j] = rho * e[:, j - 1] + np.sqrt(1 - rho**2) * e[:, j]
    y = 5 * t + rng.normal(size=(units, 1)) + e + rng.normal(0, 0.5, t.shape)
    return pd.DataFrame({"id": np.repeat(np.arange(units), visits), "t": t.ravel(), "y": y.ravel()})


def test_attendance_tells_gaps_from_dropout():
    seen = look(SMALL, "y", "t", "id", "arm")
    assert (seen.n_units, seen.nobs, seen.balanced, seen.equally_spaced) == (4, 6, False, False)
    assert seen.groups.to_numpy().tolist() == [
        [2, 5, 2, 2.5, 3, 1, 1, 0],
        [2, 1, 0, 0.5, 1, 0, 0, 2],
    ]
    assert seen.attendance.loc["p"].to_numpy().tolist() == [
        [2, 0, 0, 0, 1],
        [1, 1, 0, 0, 1],
        [2, 0, 0, 0, 1],
    ]
    assert seen.attendance.loc["t", "retained"].tolist() == [0.5, 0, 0]
    assert seen.patterns.T.to_dict("list") == {
        "XXX": [1, 0],
        "X.X": [1, 0],
        "X..": [0, 1],
        "...": [0, 1],
    }
    assert seen.spacing.tolist() == [1, 2, 3]


def test_balanced_data_give_the_textbook_moments():
    data = load("sleepstudy")
    seen, wide = (
        look(data, "Reaction", "Days", "Subject"),
        data.pivot(index="Subject", columns="Days"),
    )
    assert seen.balanced and seen.equally_spaced and seen.scheduled
    np.testing.assert_allclose(seen.covariance, wide.cov())
    np.testing.assert_allclose(seen.correlation, wide.corr())
    np.testing.assert_allclose(seen.means["upper"], wide.mean() + 2.109816 * wide.sem())


def test_missing_rows_give_pairwise_correlations_and_the_variogram():
    data = load("sleepstudy_gaps").dropna()
    seen = look(data, "Reaction", "Days", "Subject")
    wide = data.pivot(index="Subject", columns="Days", values="Reaction")
    np.testing.assert_allclose(seen.correlation, wide.corr())
    np.testing.assert_allclose(seen.covariance, wide.cov())
    left = wide - wide.mean()
    halves = pd.concat({(b - a, a): (left[a] - left[b]) ** 2 / 2 for a, b in combinations(left, 2)})
    expected = halves.groupby(level=0).agg(["mean", "count"]).reset_index()
    np.testing.assert_allclose(seen.variogram, expected)


def test_groups_are_pooled_about_their_own_means():
    data = load("orthodont")
    wide = data.pivot(index=["Sex", "Subject"], columns="age", values="distance")
    left = wide - wide.groupby("Sex").transform("mean")
    seen = look(data, "distance", "age", "Subject", "Sex")
    np.testing.assert_allclose(seen.covariance, left.T @ left / 25)


def test_irregular_times_recover_the_variogram(monkeypatch):
    data = irregular(3000, 8)
    for most in (moments.MOST_PAIRS, 50_000):
        monkeypatch.setattr(moments, "MOST_PAIRS", most)
        seen = look(data, "y", "t", "id")
        lag, found, pairs = seen.variogram.to_numpy().T
        assert pairs.sum() == min(most, 3000 * 28)
        assert (np.abs(found / (1.25 - np.exp(-lag)) - 1) < 4 * np.sqrt(2 / pairs)).all()
    assert not seen.scheduled and seen.variance == pytest.approx(2.25, rel=0.05)
    np.testing.assert_allclose(seen.means["mean"], 5 * seen.means["time"], atol=0.1)


def test_row_order_labels_and_origin_change_nothing():
    data = irregular(60, 5)
    other = data.assign(id="u" + data["id"].astype(str), y=data["y"] + 1e7, t=data["t"] + 2000)
    first, second = (look(d, "y", "t", "id") for d in (data, other.sample(frac=1, random_state=1)))
    np.testing.assert_allclose(second.correlation, first.correlation, atol=1e-6)
    np.testing.assert_allclose(second.variogram, first.variogram, rtol=1e-5)


def test_long_balanced_series():
    t = np.tile(np.arange(500), 3)
    seen = look({"id": np.repeat([1, 2, 3], 500), "t": t, "y": np.sin(t * t)}, "y", "t", "id")
    assert seen.balanced and seen.equally_spaced and len(seen.means) == 10


def test_dates_labels_and_binary_responses():
    data = SMALL.assign(y=["yes", "no", "yes", "no", "yes", "yes", None, None])
    weeks = look(data.assign(t="Week " + (4 * data["t"]).astype(str)), "y", "t", "id")
    assert weeks.means["mean"].to_dict() == {"Week 0": 2 / 3, "Week 4": 0, "Week 12": 1}
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(data["t"], unit="D")
    assert look(data.assign(t=days), "y", "t", "id").variogram["lag"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "data",
    [
        SMALL,
        SMALL[:1],
        SMALL[:3],
        SMALL.assign(t=0),
        SMALL.assign(y=1),
        SMALL.assign(id=range(8)),
        SMALL.assign(arm="\x1b[31m<b>"),
        irregular(2, 3).assign(arm=list("aaabbb")),
    ],
)
@pytest.mark.parametrize("by", [None, "arm"])
def test_odd_data_print_and_serialise(data, by):
    seen = look(data, "y", "t", "id", by)
    assert "\x1b" not in str(seen) and "<b>" not in seen._repr_html_()
    assert json.loads(json.dumps(seen.to_dict(), allow_nan=False))["nobs"] == data["y"].count()
    assert len(seen.rows) == seen.nobs


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.inf}, "infinite"),
        ({"y": 1e200}, "beyond"),
        ({"id": [[1]] * 8}, "holds lists"),
        ({"y": np.nan}, "No row"),
        ({"y": ["1", "2", "<0.5", "4"] * 2}, "<0.5"),
        ({"y": ["kg", *"1234567"], "t": [None, *range(7)]}, "also 'kg'"),
        ({"y": list("abcdabcd")}, "no order"),
        ({"t": ["pre", "post"] * 4}, "no order"),
        ({"arm": list("ptpppttt")}, "changes within unit a"),
        ({"id": list("aAabbccd")}, "differ only in case"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(lx.DataError, match=message):
        look(SMALL.assign(**change), "y", "t", "id", "arm")


def test_columns_are_read_as_a_fit_reads_them():
    ids = [2**60, 2**60, 2**60 + 1, 2**60 + 1, None]
    days = [datetime.date(2024, 1, day) for day in (1, 8, 1, 8, 1)]
    seen = look(pl.DataFrame({"id": ids, "t": [0, 1, 0, 1, 0], "y": range(5)}), "y", "t", "id")
    assert seen.n_units == 2
    seen = look({"id": [*"aabb", " "], "t": days, "y": range(5)}, "y", "t", "id")
    assert seen.nobs == 4 and seen.variogram["lag"].tolist() == [7]


def test_rows_at_one_time_stand_for_a_single_response():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(32_000) // 8, "t": np.arange(32_000) % 2})
    data["y"] = rng.normal(size=4000)[data["id"]] + rng.normal(size=len(data))
    a, b = (lx.explore(x, response="y", index="t", unit="id") for x in (data, data[::-1]))
    np.testing.assert_allclose(a.covariance, [[2, 1], [1, 2]], atol=0.06)
    np.testing.assert_allclose(a.correlation.iloc[0, 1], 0.5, atol=0.02)
    assert a.covariance.equals(b.covariance)


def test_labels_are_not_called_equally_spaced():
    data = pd.DataFrame({"id": np.arange(12) // 3, "t": ["Week 0", "Week 1", "Week 12"] * 4})
    look = lx.explore(data.assign(y=np.arange(12) ** 2), response="y", index="t", unit="id")
    assert not look.equally_spaced
    assert "equally spaced" not in str(look.summary())


def off_schedule(jitter, units=70, days=(0, 14, 28, 56, 84)):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"id": np.repeat(np.arange(units), len(days)), "due": days * units})
    rows["day"] = rows["due"] + (rows["due"] > 0) * jitter(rng, len(rows))
    entry = pd.Timestamp("2023-01-09") + pd.to_timedelta(3 * rows["id"], "D")
    rows["date"] = entry + pd.to_timedelta(rows["day"], "D")
    rows["y"] = rng.normal(size=len(rows))
    return rows[rows["due"] <= rng.choice([28, 84, 84], units)[rows["id"]]]


@pytest.mark.parametrize("index", ["day", "date"])
@pytest.mark.parametrize(
    "jitter",
    [
        lambda rng, n: rng.integers(-2, 3, n),
        lambda rng, n: rng.normal(0, 1.5, n),
        lambda rng, n: rng.integers(-3, 4, n),
    ],
)
def test_visits_a_little_off_schedule_count_as_the_schedule(jitter, index):
    rows = off_schedule(jitter)
    seen, due = look(rows, "y", index, "id"), look(rows, "y", "due", "id")
    assert seen.scheduled and "one occasion" in seen.visits.notes[-1] and not due.visits.notes
    assert np.abs(seen.visits.occasions - due.visits.occasions).max() <= 1
    assert seen.groups.equals(due.groups) and seen.patterns.equals(due.patterns)
    assert np.allclose(seen.correlation, due.correlation)


def test_close_times_stay_apart_if_units_come_to_both_or_cohorts_alternate():
    rows = off_schedule(lambda rng, n: 0, days=(0, 1, 2, 56, 84))
    assert look(rows, "y", "day", "id").visits.occasions.tolist() == [0, 1, 2, 56, 84]
    rows = off_schedule(lambda rng, n: 0, days=(6, 8, 10)).eval("age = due + id % 2")
    assert look(rows, "y", "age", "id").visits.occasions.tolist() == [6, 7, 8, 9, 10, 11]


@pytest.mark.parametrize(
    "batches",
    [
        [[0, week] for week in (1, 2, 3, 4, 8, 12)],
        [[0, week] for week in (1, 2, 4, 8, 12, 24)],
        [[0, week] for week in (4, 5, 8, 12, 16, 24)],
        [[0.25, 2, 8], [0.5, 4, 12], [1, 6, 24], [1.5, 3, 10]],
    ],
)
def test_times_assigned_to_batches_of_units_stay_exact(batches):
    times = np.array(batches * 10)
    rows = pd.DataFrame({"id": np.indices(times.shape)[0].ravel(), "t": times.ravel()})
    rows["y"] = np.random.default_rng(0).normal(size=len(rows))
    assert look(rows, "y", "t", "id").visits.occasions.tolist() == np.unique(times).tolist()


@pytest.mark.parametrize("lost", [[], [3, 20, 21]])
def test_late_visits_may_stray_further_than_early_ones_lie_apart(lost):
    planned = np.array([0, 0.25, 0.5, 1, 2, 4, 8, 12, 24])
    unit, visit = np.divmod(np.arange(108), 9)
    t = planned[visit] * np.random.default_rng(0).normal(1, 0.03, 108)
    data = pd.DataFrame({"id": unit, "t": t, "y": visit}).drop(lost)
    seen = look(data, "y", "t", "id")
    assert seen.scheduled and seen.means["mean"].tolist() == list(range(9))
    assert seen.groups["dropped_out"].item() == 0


def test_late_entry_is_no_missed_visit():
    unit, visit = np.divmod(np.arange(18), 2)
    seen = look({"id": unit, "age": unit % 3 + visit, "y": unit}, "y", "age", "id")
    assert seen.attendance["not_yet_seen"].tolist() == [6, 3, 0, 0]
    assert not seen.attendance["missed"].any() and "enter late" in str(seen.summary())


def test_a_binary_mean_has_wilsons_interval():
    from scipy.stats import binomtest

    unit, t = np.divmod(np.arange(30), 3)
    seen = look({"id": unit, "t": t, "y": 1 * (unit < np.array([0, 9, 10])[t])}, "y", "t", "id")
    expected = [binomtest(k, 10).proportion_ci(method="wilson") for k in (0, 9, 10)]
    np.testing.assert_allclose(seen.means[["lower", "upper"]], expected, atol=1e-12)
