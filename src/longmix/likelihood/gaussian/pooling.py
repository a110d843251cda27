"""Replacing the many units of a common pattern by a few that have the same cross-products.

The likelihood sees a pattern's units only through the sum of vec(F_i) vec(F_i)'. Any root of that
matrix will do in their place, and its rank is small: in a trial, about the number of visits plus
that of the covariates.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes, Mask, slices
from longmix.likelihood.gaussian.patterns import Patterns
from longmix.linalg.panels import Panel
from longmix.parallel import map_threads

# A pattern is pooled from this many units on, and twice as many as one of them has rows.
_FEWEST_UNITS = 48
_MOST_CELLS = 2_000
_GATHERED = 2**17
# The share of a sum of squares that is rounding error.
_NOISE = 1e-14


class Gathered(NamedTuple):
    """A panel of units, or of their stand-ins, with their columns."""

    rows: Codes
    present: Mask
    F: Array
    """(responses, m, c, units), with zeros in the padding."""
    shares: Array
    """How many real units each stands for."""

    @property
    def panel(self) -> Panel:
        return Panel(self.rows, self.present)

    def take(self, units: slice | Codes) -> "Gathered":
        return Gathered._make(field[..., units] for field in self)


def gather(panel: Panel, columns: Sequence[Array]) -> Gathered:
    """The units as they are. A column is (n,), but the last may be (responses, n)."""
    responses, (m, count) = len(np.atleast_2d(columns[-1])), panel.rows.shape
    F = np.empty((responses, m, len(columns), count))
    for j, column in enumerate(columns):
        np.multiply(column.take(panel.rows, axis=-1), panel.present, out=F[:, :, j])
    return Gathered(panel.rows, panel.present, F, np.ones(count))


def pooled(patterns: Patterns, columns: Sequence[Array]) -> Gathered:
    """The units of rare patterns, and stand-ins for the others, with the rows of their first."""
    panel, m, c = Panel(patterns.rows, patterns.present), len(patterns.rows), len(columns)
    common = patterns.counts >= max(_FEWEST_UNITS, 2 * m)
    if columns[-1].ndim > 1 or m * c > _MOST_CELLS or not common.any():
        return gather(panel, columns)
    counts, firsts = patterns.counts[common], patterns.firsts[common]
    members = [panel[first : first + count] for first, count in zip(firsts, counts, strict=True)]
    roots = map_threads(_root, members, columns)
    ranks = np.array([len(root) for root in roots])
    examples, F = panel[np.repeat(firsts, ranks)], np.concatenate(roots).T.reshape(1, m, c, -1)
    stand_ins = Gathered(examples.rows, examples.present, F, np.repeat(counts / ranks, ranks))
    rare = gather(panel[~common[patterns.pattern]], columns)
    return Gathered._make(np.concatenate(pair, -1) for pair in zip(stand_ins, rare, strict=True))


def _root(panel: Panel, columns: Sequence[Array]) -> Array:
    """R, (rank, mc), where R'R is the units' sum. Cholesky's method with pivoting finds it."""
    (m, count), c = panel.rows.shape, len(columns)
    step, total = max(_GATHERED // (m * c), 256), np.zeros((m * c, m * c))
    for some in slices(count, step):
        F = gather(panel[some], columns).F.reshape(m * c, -1)
        total += F @ F.T
    R, rest = np.zeros((min(count, m * c), m * c)), total.diagonal().copy()
    noise = _NOISE * rest
    for rank, row in enumerate(R):
        j = np.where(rest > noise, rest, 0).argmax()
        if not rest[j] > noise[j]:
            return R[: max(rank, 1)]
        row[:] = (total[j] - R[:rank, j] @ R[:rank]) / np.sqrt(rest[j])
        rest -= row**2
        rest[j] = 0
    return R
