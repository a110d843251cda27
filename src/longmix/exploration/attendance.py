"""Who was seen when: visits, their spacing, missed occasions and dropout."""

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.exploration.visits import Visits

STATES = ("observed", "missed", "not_yet_seen", "dropped_out")


def seen_matrix(visits: Visits) -> np.ndarray:
    """(units, occasions): whether a unit has a response at an occasion."""
    seen = np.zeros((len(visits.units), len(visits.occasions)), dtype=bool)
    seen[visits.unit, visits.occasion] = True
    return seen


def states(seen: np.ndarray) -> np.ndarray:
    """(units, occasions): places in ``STATES``."""
    started = np.logical_or.accumulate(seen, axis=1)
    followed = np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
    return np.int8(3) - followed - (followed & started) - seen


def gaps(visits: Visits) -> Array:
    """The times between each unit's successive responses."""
    return np.diff(visits.time)[np.diff(visits.unit) == 0]


def group_table(visits: Visits, seen: np.ndarray) -> pd.DataFrame:
    """A row a group: its units and responses, and how the units' records end."""
    counts = pd.Series(np.bincount(visits.unit, minlength=len(seen))).groupby(visits.group_of_unit)
    table = counts.agg(
        units="size", responses="sum", min_visits="min", median_visits="median", max_visits="max"
    )
    if visits.scheduled:
        kinds = {
            "complete": seen.all(axis=1),
            "with_gaps": seen[:, -1] & ~seen.all(axis=1),
            "dropped_out": ~seen[:, -1],
        }
        table = table.join(pd.DataFrame(kinds).groupby(visits.group_of_unit).sum())
    return table.set_axis(visits.groups)


def attendance_table(visits: Visits, seen: np.ndarray) -> pd.DataFrame:
    """A row for each group and occasion: the units in each of the ``STATES``."""
    state = states(seen)
    table = pd.DataFrame(
        {
            name: pd.DataFrame(state == k).groupby(visits.group_of_unit).sum().to_numpy().ravel()
            for k, name in enumerate(STATES)
        },
        index=pd.MultiIndex.from_product([visits.groups, visits.occasions]),
    )
    return table.assign(retained=1 - table["dropped_out"] / table.sum(axis=1))


def pattern_table(visits: Visits, seen: np.ndarray) -> pd.DataFrame:
    """Units by pattern and group, commonest first. "XX.." was seen at the first two of four."""
    m = seen.shape[1]
    codes, keys = pd.factorize(seen @ (1 << np.arange(m - 1, -1, -1)), sort=True)
    width = len(visits.groups)
    counts = np.bincount(codes * width + visits.group_of_unit, minlength=len(keys) * width)
    counts = counts.reshape(-1, width)
    names = [f"{key:0{m}b}".replace("1", "X").replace("0", ".") for key in keys]
    table = pd.DataFrame(counts, pd.Index(names, name="pattern"), visits.groups.tolist())
    return table.iloc[np.argsort(counts.sum(axis=1), kind="stable")[::-1]]
