"""Units that leave a study and do not come back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.arrays import Array, Codes, Mask, as_floats
from longmix.design.axes import axis_values, learn_axis
from longmix.design.plan import Plan, needed
from longmix.design.table import Table, bare, label_text, places
from longmix.errors import DataError, ModelError, listing
from longmix.formula import Node
from longmix.io.frames import check_columns
from longmix.parallel import LocalChunks
from longmix.studies.layout import plain_columns, time_columns
from longmix.studies.units import Grouping, varies

Rate = Array | Callable[[Array], Any]
"""The chance of leaving before each visit but the first, or a function of the last response."""

_FORMS = (
    "a probability a visit, a list with one for each visit after the first, a function of the "
    "previous response, or a dict of these by arm"
)


@dataclass(frozen=True, eq=False)
class Dropout:
    """Every unit's visits, one unit after another. A visit may have several rows."""

    order: Codes
    """The rows, visit by visit."""
    starts: Codes
    """Where each visit starts in ``order``."""
    place: Codes
    """Each visit's place among its unit's, from 0."""
    rates: tuple[tuple[Mask, Rate], ...]
    """The visits of each arm, and their rate."""

    def gone(self, y: Array, rng: Generator) -> Mask:
        """Which of the responses, (count, n), come after their unit has left."""
        chance, sizes = np.zeros((len(y), len(self.place))), np.diff(self.starts, append=y.shape[1])
        for arm, rate in self.rates:
            later = arm & (self.place > 0)
            if not callable(rate):
                chance[:, later] = rate[self.place[later] - 1]
            elif (before := np.roll(later, -1)).any():
                previous = y[:, self.order[before.repeat(sizes)]]
                firsts = sizes[before].cumsum() - sizes[before]
                known = np.add.reduceat(~np.isnan(previous), firsts, 1, np.intp)
                total = np.add.reduceat(_called(rate, previous), firsts, 1)
                chance[:, later] = total / np.maximum(known, 1)
        left = (rng.random(chance.shape) < chance).cumsum(1)
        since_first = left > left[:, np.arange(len(self.place)) - self.place]
        gone = np.empty(y.shape, bool)
        gone[:, self.order] = since_first.repeat(sizes, 1)
        return gone


def read_dropout(given: Any, grouping: Grouping, index: str | None) -> Dropout:
    """Visits follow ``index``, or a column that is plainly the time, or the order of the rows."""
    frame, (units, times) = grouping.frame, _units_and_times(grouping, index)
    order = np.lexsort((times, units))
    units, times = units[order], times[order]
    starts = np.flatnonzero(np.append(True, (units[1:] != units[:-1]) | (times[1:] != times[:-1])))
    place = np.arange(len(starts)) - units[starts].searchsorted(units[starts])
    by_arm = isinstance(given, Mapping) and given
    arms = _arms(given, frame) if by_arm else [(np.ones(len(frame), bool), given)]
    rates = tuple((rows[order[starts]], _rate(rate, place.max())) for rows, rate in arms)
    return Dropout(order, starts, place, rates)


def _units_and_times(grouping: Grouping, index: str | None) -> tuple[Codes, Array]:
    plan, frame = grouping.plan, grouping.frame
    check_columns(frame.columns, [index] if index else [])
    indexes, named, slopes = time_columns(plan, plain_columns(frame).columns)
    if index := index or (indexes[0] if len(indexes) == 1 else None):
        return grouping.leavers([index]), _times(plan, frame, index)
    units = grouping.leavers([*named, *slopes])
    guesses = [name for name in dict.fromkeys([*named, *slopes]) if varies(frame[name], units)]
    if not guesses:
        return units, np.arange(len(frame), dtype=float)
    found, order = [], np.argsort(units, kind="stable")
    fault: Exception = ModelError(
        f"dropout= needs the order of the visits, and the units' rows are not in the order of "
        f"{listing(guesses)}. Name the column that orders them with index=."
    )
    for name in guesses:
        try:
            times = _times(plan, frame, name)
        except DataError as error:
            fault = error if name in named else fault
            continue
        rising = (times[order][1:] >= times[order][:-1]) | (np.diff(units[order]) > 0)
        # A schedule, with as many times in all as a unit has rows, is plain in any order.
        scheduled = name in named and frame[name].nunique() == np.bincount(units + 1).max()
        found += [times] if rising.all() or scheduled else []
    if not found:
        raise fault
    return units, max(found, key=lambda times: pd.Series(times).groupby(units).nunique().sum())


def _times(plan: Plan, frame: pd.DataFrame, name: str) -> Array:
    """A column's values in their order, which the formula may state. Missing ones come last."""
    stated = (x for x in needed(plan.measured()) if "levels" in x.options and bare(x).text == name)
    node, whole = next(stated, Node("name", name, name)), Table.of(frame, [name])
    table, times = whole.without(whole.columns[name].missing), np.full(len(frame), np.inf)
    axis = learn_axis(LocalChunks((table,)), node, {}, ordered=True, most=0)
    times[slice(None) if table.kept is None else table.kept] = axis_values(table, node, {}, axis)
    return times


def _arms(given: Mapping[Any, Any], frame: pd.DataFrame) -> list[tuple[Mask, Any]]:
    """The rows of each key, in the one column whose values the keys are."""
    keys, found = np.array(list(given), object), {}
    for name, column in plain_columns(frame).items():
        codes, labels = pd.factorize(column)
        if len(labels) == len(keys) and (at := places(np.asarray(labels, object), keys)).min() >= 0:
            found[name] = np.append(at, -1)[codes]
    if len(found) != 1:
        which = f"each of {listing(found)} has" if found else "no column has"
        raise ModelError(
            f"dropout= gives rates for {listing(map(label_text, keys))}, but {which} just those "
            "values. Give a rate for every arm, under labels that only the arms have."
        )
    (arm,) = found.values()
    return [(arm == place, rate) for place, rate in enumerate(given.values())]


def _rate(given: Any, later: int) -> Rate:
    if callable(given):
        return given
    rate = as_floats(given)
    if rate is None or rate.ndim > 1 or not ((rate >= 0) & (rate <= 1)).all():
        raise ModelError(f"dropout={given!r} must be {_FORMS}. Probabilities lie from 0 to 1.")
    if rate.ndim and len(rate) != later:
        raise ModelError(
            f"dropout= lists {len(rate)} probabilities, and needs {later}: one for each visit "
            "after the first, which is the chance of leaving just before it."
        )
    return np.broadcast_to(rate, later)


def _called(function: Callable[[Array], Any], previous: Array) -> Array:
    """The user's function, on a flat array. Nobody leaves after a row that has no response."""
    known, chance = ~np.isnan(previous), np.zeros(previous.shape)
    try:
        with np.errstate(over="ignore"):
            chance[known] = function(previous[known])
    except (TypeError, ValueError) as error:
        raise ModelError(
            "The function in dropout= must take an array of previous responses and give a "
            f"probability for each, as lambda y: np.where(y > 10, 0.2, 0.05) does: {error}"
        ) from error
    if not ((chance >= 0) & (chance <= 1)).all():
        raise ModelError("The function in dropout= gave a probability outside 0 to 1.")
    return chance
