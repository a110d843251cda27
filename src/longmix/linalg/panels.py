"""Rows arranged by unit: as consecutive runs, or as padded (rows, units) panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.linalg.indexing import as_slice

# Padding of up to this many cells costs less than the calls of one more panel.
_FREE_PADDING = 400
_WIDE = 12


@dataclass(frozen=True, eq=False)
class Runs:
    """An order of the rows in which each unit's are consecutive."""

    order: Codes | None
    """None if the rows are already in such an order."""
    bounds: Codes
    """Unit j has places bounds[j] to bounds[j + 1] - 1."""

    @property
    def sizes(self) -> Codes:
        return np.diff(self.bounds)

    def rows(self, places: Codes) -> Codes:
        return places if self.order is None else self.order[places]

    def pieces(self, count: int) -> list[Codes]:
        """The rows, in up to ``count`` pieces of similar size that split no unit."""
        marks = np.linspace(0, self.bounds[-1], count + 1)
        edges = dict.fromkeys(self.bounds[self.bounds.searchsorted(marks)])
        return [self.rows(np.arange(start, stop)) for start, stop in pairwise(edges)]

    def panel(self, units: Codes) -> "Panel":
        starts, sizes = self.bounds[units], self.bounds[units + 1] - self.bounds[units]
        slot = np.arange(sizes.max())[:, None]
        return Panel(self.rows(starts + np.minimum(slot, sizes - 1)), slot < sizes)


@dataclass(frozen=True, eq=False)
class Panel:
    """Units of similar size. A short unit is padded with copies of its last row."""

    rows: Codes
    """(m, units) row numbers."""
    present: Mask
    """(m, units), False in the padding."""

    def __getitem__(self, units: slice | Codes | Mask) -> "Panel":
        return Panel(self.rows[:, units], self.present[:, units])


def find_runs(group: Codes, within: Array | Codes | None = None) -> Runs:
    """Bring each group's rows together, in the order of ``within`` if that is given."""
    changes = group[1:] != group[:-1]
    starts = np.flatnonzero(changes) + 1
    heads = np.concatenate([group[:1], group[starts]])
    ordered = within is None or bool((changes | (within[1:] >= within[:-1])).all())
    if ordered and np.bincount(heads).max(initial=1) == 1:
        return Runs(None, np.concatenate([[0], starts, [len(group)]]))
    by_place = None if within is None else np.argsort(within, kind="stable")
    # NumPy sorts values far faster than it ranks them, so each key carries its place.
    keys = (group if by_place is None else group[by_place]).astype(np.int64) << 32
    keys |= np.arange(len(group))
    keys.sort()
    order = keys & 0xFFFFFFFF if by_place is None else by_place[keys & 0xFFFFFFFF]
    counts = np.bincount(group)
    return Runs(order, np.concatenate([[0], np.cumsum(counts[counts > 0])]))


def worth_slabs(group: Codes, columns: int) -> bool:
    """Whether slabs repay their making. A few columns take less time whole than to sort."""
    return columns >= _WIDE or bool((group[1:] >= group[:-1]).all())


def slabs(group: Codes, count: int, order: Codes | None = None) -> list[slice | Codes]:
    """The rows, in any given ``order``, in up to ``count`` slabs that split no group."""
    if count < 2:
        return [slice(None)]
    pieces = find_runs(group if order is None else group[order]).pieces(count)
    return [as_slice(own if order is None else order[own]) for own in pieces]


def make_panels(runs: Runs, cells: int, slack: float = 1.25) -> list[Panel]:
    """Panels of at most about ``cells`` cells, whose sizes differ by a factor of ``slack``."""
    sizes = runs.sizes
    units = np.argsort(sizes, kind="stable")
    distinct, firsts = np.unique(sizes[units], return_index=True)
    cuts, smallest = [0], distinct[0]
    for size, first in zip(distinct[1:], firsts[1:], strict=True):
        if size > slack * smallest and (first - cuts[-1]) * (size - smallest) > _FREE_PADDING:
            cuts.append(first)
            smallest = size
    panels: list[Panel] = []
    for alike in np.split(units, cuts[1:]):
        pieces = min(-(-len(alike) * sizes[alike[-1]] // cells), len(alike))
        panels += map(runs.panel, np.array_split(alike, pieces))
    return panels


def nests_in(inner: Codes, outer: Codes) -> bool:
    """Whether every level of ``inner`` lies within one level of ``outer``."""
    parent = np.zeros(inner.max(initial=0) + 1, outer.dtype)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())


def outermost(groups: Sequence[Codes]) -> Codes | None:
    """The grouping that all the others lie within, if there is one."""
    outer = min(groups, key=lambda group: np.count_nonzero(np.bincount(group)))
    return outer if all(group is outer or nests_in(group, outer) for group in groups) else None
