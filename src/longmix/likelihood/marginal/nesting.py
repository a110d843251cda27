"""Nested factors as trees, and rows as panels whose columns each lie in one innermost group.

A column carries the effects of every group that it lies in, outermost first: k of them. So one
factor and several nested ones have the same algebra, with ``Tree.pool`` to add over the columns
that share a group. A long series is cut into columns, and pooled in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Cholesky
from longmix.design import Design, Rows
from longmix.likelihood.model import Model
from longmix.linalg.indexing import consecutive, run_starts
from longmix.linalg.panels import Panel, find_runs, make_panels, nests_in

Levels = tuple[tuple[int, ...], ...]
"""The numbers of the random terms on each factor, from the outermost in."""

# Measured: about what the cache holds, and what a column's own algebra costs, counted in cells.
_CELLS = 48_000
_COLUMN_COST = 3
_TALLEST = 64
_MOST_FLOATS = 8_000_000


def find_levels(model: Model, design: Design) -> Levels | None:
    """The chain of nested factors, or None if the terms are crossed, structured or constrained."""
    terms = model.coding.random
    plain = all(isinstance(block, Cholesky) for block in model.terms)
    if not plain or any(term.constrained for term in terms):
        return None
    sizes = [term.factor.size for term in terms]
    order = sorted(range(len(terms)), key=sizes.__getitem__)
    if not all(design.parts.map(_is_chain, order)):
        return None
    return tuple(tuple(t for t in order if sizes[t] == size) for size in sorted(set(sizes)))


def _is_chain(rows: Rows, order: Sequence[int]) -> bool:
    groups = [rows.random[term].group for term in order]
    return all(nests_in(inner, outer) for outer, inner in pairwise(groups))


@dataclass(frozen=True, eq=False)
class Level:
    """One factor within a panel."""

    effects: slice
    """Its places among the k effects."""
    starts: Codes | None = None
    counts: Codes | None = None
    """Each group's first column and number of columns. None if every column is a group."""

    def by_group(self, values: Array, operation: np.ufunc = np.add) -> Array:
        return values if self.starts is None else operation.reduceat(values, self.starts, axis=-1)

    def pool(self, values: Array, operation: np.ufunc = np.add) -> Array:
        """In each column, the total over its group's columns."""
        if self.counts is None:
            return values
        return np.repeat(self.by_group(values, operation), self.counts, axis=-1)

    @cached_property
    def share(self) -> Array:
        """One over the number of columns in the group, so that the group counts once in sums."""
        return np.ones(1) if self.counts is None else np.repeat(1 / self.counts, self.counts)


@dataclass(frozen=True, eq=False)
class Tree:
    levels: tuple[Level, ...]

    @property
    def top(self) -> Level:
        return self.levels[0]

    @cached_property
    def owners(self) -> list[Level]:
        """The level of each effect."""
        return [one for one in self.levels for _ in range(one.effects.start, one.effects.stop)]

    @cached_property
    def share(self) -> Array:
        """Of each effect's level, (k, columns or 1)."""
        return np.stack(np.broadcast_arrays(*(level.share for level in self.owners)))

    def tiled(self, copies: int) -> "Tree":
        """The tree of several copies of the panel, side by side."""
        levels = []
        for level in self.levels:
            if level.counts is not None:
                counts = np.tile(level.counts, copies)
                level = Level(level.effects, np.cumsum(counts) - counts, counts)
            levels.append(level)
        return Tree(tuple(levels))

    def pool(self, values: Array, axis: int = 0) -> Array:
        """Pool each effect's entries, which run along ``axis``, over that effect's groups."""
        if self.top.starts is None:
            return values
        parts = np.split(values, [level.effects.start for level in self.levels[1:]], axis)
        return np.concatenate(list(map(Level.pool, self.levels, parts)), axis)


def arrange(
    groups: Sequence[Codes], widths: Sequence[int], floats: int
) -> list[tuple[Panel, Tree]]:
    """Panels of whole top-level groups, from each level's codes and number of effects.

    ``floats`` is the most that a cell holds at once.
    """
    effects = consecutive(widths)
    cells = min(_CELLS, _MOST_FLOATS // floats)
    if len(groups) > 1:
        return _cut_into_columns(np.lexsort(groups[::-1]), groups, effects, cells)
    panels, flat = make_panels(find_runs(groups[0]), cells), Tree((Level(effects[0]),))
    short = [(panel, flat) for panel in panels if len(panel.rows) <= _TALLEST]
    tall = [panel.rows.T[panel.present.T] for panel in panels[len(short) :]]
    return (
        short + _cut_into_columns(np.concatenate(tall), groups, effects, cells) if tall else short
    )


def _cut_into_columns(
    order: Codes, groups: Sequence[Codes], effects: Sequence[slice], cells: int
) -> list[tuple[Panel, Tree]]:
    """``order`` lists rows so that every group's are consecutive."""
    firsts = run_starts(groups[-1][order])
    sizes = np.diff(firsts, append=len(order))
    height = _best_height(sizes)
    pieces = -(-sizes // height)
    leaf = np.repeat(np.arange(len(sizes)), pieces)
    begins = firsts[leaf] + height * (np.arange(len(leaf)) - (np.cumsum(pieces) - pieces)[leaf])
    places, ends = begins + np.arange(height)[:, None], (firsts + sizes)[leaf]
    rows, present = order[np.minimum(places, ends - 1)], places < ends
    tops = run_starts(groups[0][rows[0]])
    cuts = [*tops[run_starts(tops * height // cells)], len(leaf)]
    found = []
    for columns in (slice(*pair) for pair in pairwise(cuts)):
        codes = (group[rows[0, columns]] for group in groups)
        tree = Tree(tuple(map(_level, effects, codes)))
        found.append((Panel(rows[:, columns], present[:, columns]), tree))
    return found


def _best_height(sizes: Codes) -> int:
    distinct, counts = np.unique(sizes, return_counts=True)
    heights = np.arange(1, min(distinct[-1], _TALLEST) + 1)
    costs = -(-distinct // heights[:, None]) @ counts * (heights + _COLUMN_COST)
    return int(heights[costs.argmin()])


def _level(effects: slice, codes: Codes) -> Level:
    starts = run_starts(codes)
    if len(starts) == len(codes):
        return Level(effects)
    return Level(effects, starts, np.diff(starts, append=len(codes)))
