"""Where rows lie in a structure's index, and how they are spread within units."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.covariance import Sites, Structure
from longmix.design import axes
from longmix.design.factors import group_codes, level_codes
from longmix.design.records import Axis, TermRows, Within
from longmix.design.table import Learnt, Table, places
from longmix.errors import DataError
from longmix.formula import Structured

_PROBES = 200
_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class Spread:
    """Of one chunk's positions."""

    largest: Codes
    """The most distinct ones in a unit, for each level of ``by``."""
    odd: Mask
    """Whether a unit has a lag of an odd number of steps, likewise; True without a grid."""
    least: float
    """The least distance above zero in a unit, among those looked at; infinite if none."""
    tied: bool
    gap: float
    """The median distance to the nearest other in the unit; 0 if no unit has two."""
    low: Array
    high: Array


def sites(table: Table, typed: Structured, learnt: Learnt, within: Within) -> Sites:
    by = None if typed.by is None else level_codes(table, typed.by, learnt, within.by_labels)
    axis, structure = within.axis, within.structure
    if axis is None:
        return Sites(np.arange(table.n, dtype=float)[None], None, by)
    if axis.observed is None:
        values = np.array([axes.axis_values(table, node, learnt, axis) for node in typed.index])
        if structure.on_sphere and (np.abs(values) > [[360], [90]]).any():
            raise DataError(f"{typed.text} needs longitude, then latitude, both in degrees.")
        return Sites(positions(values, None, typed, structure, axis), None, by)
    codes, values = _distinct(table, typed, learnt, structure, axis)
    occasion = axes.observed_places(values, axis.observed)
    position = positions(values[None], occasion, typed, structure, axis)
    return Sites(position[0][codes][None], occasion[codes], by)


def _distinct(
    table: Table, typed: Structured, learnt: Learnt, structure: Structure, axis: Axis
) -> tuple[Codes, Array]:
    """Each row's place among a few values of the index, and those values."""
    if axis.levels is None:
        return table.distinct(typed.index[0], learnt)
    size = len(axis.levels)
    if structure.index == "grid":
        return level_codes(table, typed.index[0], learnt, axis.levels), np.arange(float(size))
    # Where only the rank matters, a label that the fit never saw is a further occasion.
    column = table.labels(typed.index, learnt)
    known = places(column.levels, axis.levels)
    return column.values, np.where(known < 0, size + np.arange(len(known)), known).astype(float)


def positions(
    values: Array, occasion: Codes | None, typed: Structured, structure: Structure, axis: Axis
) -> Array:
    if structure.index == "grid":
        return axes.grid_steps(values, typed.index[0], axis)
    if structure.index in ("line", "space") or occasion is None:
        return (values - np.array(axis.origin)[:, None]) / axis.step
    assert axis.observed is not None
    position, unseen = occasion.astype(float), occasion < 0
    position[unseen] = len(axis.observed) + np.unique(values[0, unseen], return_inverse=True)[1]
    return position[None]


def spread(
    table: Table, typed: Structured, learnt: Learnt, within: Within, unique: bool
) -> Spread | None:
    """Also checks that ``by`` is constant in a unit and, if ``unique``, that no row repeats."""
    if not table.n:
        return None
    group = group_codes(table, typed.group, learnt, within.factor.labels)
    located = sites(table, typed, learnt, within)
    if len(located.position) == 1:
        order = axes.order_within(group, located.position[0])
    else:
        order = np.lexsort((*located.position, group))
    rows, group, position = np.arange(table.n)[order], group[order], located.position[:, order]
    same = group[1:] == group[:-1]
    if typed.by is not None and located.by is not None:
        for row in rows[1:][same & (np.diff(located.by[order]) != 0)][:1]:
            raise DataError(
                f"{typed.text} gives each {within.by} its own parameters, but {within.by} changes "
                f"within {axes.described(table, typed.group, learnt, row) or 'the series'}. Use a "
                "column that is constant within units."
            )
    tied = same & (position[:, 1:] == position[:, :-1]).all(axis=0)
    if tied.any():
        if unique:
            raise _duplicated(table, typed, learnt, within, rows[1:][tied][0])
        first = np.append(True, ~tied)
        rows, group, position = rows[first], group[first], position[:, first]
        same = group[1:] == group[:-1]
    structure, sizes = within.structure, np.bincount(group)
    gap, least = _nearest_gaps(group, position, structure) if typed.index else (1.0, 1.0)
    if structure.index in ("line", "space"):
        steps = structure.gaps(Sites(position[:, 1:]), Sites(position[:, :-1]))
        least = float(steps.min(initial=least, where=same & (steps > 0)))
    uneven = same
    if structure.index == "grid":
        uneven = same & (np.diff(position[0]).astype(np.int64) & 1 == 1)
    largest, odd = sizes.max(keepdims=True), uneven.any(keepdims=True)
    if located.by is not None:
        by, largest = located.by[rows], np.zeros(len(within.by_labels), int)
        np.maximum.at(largest, by, sizes[group])
        odd = np.bincount(by[1:][uneven], minlength=len(largest)) > 0
    odd |= structure.index != "grid"
    return Spread(largest, odd, least, tied.any(), gap, position.min(axis=1), position.max(axis=1))


def distinct_sites(table: Table, typed: Structured, learnt: Learnt, within: Within) -> TermRows:
    group = group_codes(table, typed.group, learnt, within.factor.labels)
    coded = TermRows(group, None, sites(table, typed, learnt, within))
    return coded.take(coded.distinct()[0])


def _duplicated(
    table: Table, typed: Structured, learnt: Learnt, within: Within, row: int
) -> DataError:
    nugget = ", or allow for them with nugget=True" if within.structure.takes_nugget else ""
    return DataError(
        f"{axes.described(table, typed.group, learnt, row)} has several rows at "
        f"{axes.described(table, typed.index, learnt, row)}, but {typed.text} needs one row for "
        f"each unit and occasion. Remove duplicated records, or give distinct occasions distinct "
        f"values{nugget}."
    )


def _nearest_gaps(group: Codes, position: Array, structure: Structure) -> tuple[float, float]:
    """The median and the least, over evenly spaced rows that have a neighbour in their unit."""
    paired = np.concatenate([[False], group[1:] == group[:-1], [False]])
    rows = np.flatnonzero(paired[1:] | paired[:-1])
    if len(position) == 1:
        rows, t = rows[:: len(rows) // _SAMPLE + 1], position[0]
        before = np.where(paired[rows], t[rows] - t[rows - 1], np.inf)
        after = np.where(paired[rows + 1], t[(rows + 1) % len(t)] - t[rows], np.inf)
        nearest = np.minimum(before, after)
    else:
        rows = rows[:: len(rows) // _PROBES + 1]
        nearest = np.array([_nearest(group, position, row, structure) for row in rows.tolist()])
    nearest = np.sort(nearest[np.isfinite(nearest)])
    return (float(nearest[len(nearest) // 2]), float(nearest[0])) if len(nearest) else (0.0, np.inf)


def _nearest(group: Codes, position: Array, row: int, structure: Structure) -> float:
    start, stop = group.searchsorted([group[row], group[row] + 1])
    distances = structure.gaps(Sites(position[:, start:stop]), Sites(position[:, row, None]))
    return distances[distances > 0].min(initial=np.inf)
