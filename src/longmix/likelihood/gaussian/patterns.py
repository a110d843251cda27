"""Dense covariance matrices of a panel's units, one for each pattern of visits."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from longmix.arrays import Array, Codes
from longmix.design import Rows
from longmix.errors import ModelError
from longmix.linalg import stacks
from longmix.linalg.indexing import changes
from longmix.linalg.panels import Panel, Runs, find_runs

LARGEST_BLOCK = 8000
"""The most rows in one unit under a structure that needs the unit's whole matrix."""
_MOST_CELLS = 100_000_000


class Patterns:
    """A panel's units, sorted so that those with the same covariance matrix are consecutive.

    ``a``, ``b`` and ``mask`` are the pairs of rows of one unit of each pattern, (m, m, patterns).
    """

    def __init__(self, panel: Panel, rows: Rows, effects: bool) -> None:
        keys = [*panel.present, *chain(*_determinants(panel.rows, rows, effects))]
        # Units that are alike have equal sums, and so come together. Any others are then parted.
        self.order = np.argsort(sum(np.sin(j + 1.0) * key for j, key in enumerate(keys)))
        new = np.logical_or.reduce([changes(key[self.order]) for key in keys])
        self.rows, self.present = panel.rows[:, self.order], panel.present[:, self.order]
        self.firsts, self.pattern = np.flatnonzero(new), np.cumsum(new) - 1
        self.counts, self.shared = np.diff(self.firsts, append=len(new)), not new.all()
        example, seen = self.rows[:, self.firsts], self.present[:, self.firsts]
        self.a, self.b, self.mask = example[:, None], example[None], seen[:, None] & seen[None]
        self._padding = ~seen

    def invert(self, V: Array) -> tuple[Array, Array]:
        """Each pattern's inverse and log-determinant. V is overwritten."""
        stacks.diagonal(V)[...] += self._padding
        return stacks.inverse(V)

    def by_unit(self, values: Array) -> Array:
        # Indexing, unlike take, puts the unit axis first in memory, as BLAS wants it.
        return values[..., self.pattern] if self.shared else values

    def by_pattern(self, values: Array) -> Array:
        return np.add.reduceat(values, self.firsts, axis=-1) if self.shared else values

    def gather(self, M: Array) -> Array:
        """(..., k, n) as (..., m, k, units), with zeros in the padding."""
        return (M[..., self.rows] * self.present).swapaxes(-2, -3)


def occasion_runs(group: Codes, rows: Rows) -> Runs:
    """Each group's rows in occasion order, so that equal sets of visits look alike."""
    indexed = (term.sites for term in (rows.residual, *rows.random) if term is not None)
    sites = next((sites for sites in indexed if sites is not None), None)
    return find_runs(group, None if sites is None else sites.position[0])


def check_block_size(runs: Runs) -> None:
    sizes = runs.sizes
    if sizes.max() > LARGEST_BLOCK or (sizes[sizes > 50] ** 2.0).sum() > _MOST_CELLS:
        raise ModelError(
            f"Units have up to {sizes.max():,} rows, but this needs each unit's whole covariance "
            f"matrix, and is limited to {LARGEST_BLOCK:,} rows in one and {_MOST_CELLS:,} entries "
            "in all. For long series use ar1 or car1 without a nugget; for large clusters use a "
            "random intercept."
        )


def _determinants(places: Codes, rows: Rows, effects: bool) -> Iterator[Array]:
    """Everything that the units' matrices depend on, as (m, units) arrays."""
    if rows.weights is not None:
        yield rows.weights[places]
    if rows.dispersion is not None:
        yield from rows.dispersion.T[1:, places]
    for term in (rows.residual, *(rows.random if effects else ())):
        if term is None:
            continue
        group = term.group[places]
        yield 1.0 * (group - group[:1])
        if term.Z is not None:
            yield from term.Z.T[:, places]
        if term.sites is not None:
            position = term.sites.position[:, places]
            # On a line without listed occasions, only differences matter.
            relative = term.sites.occasion is None and len(position) == 1
            yield from position - position[:, :1] if relative else position
            if term.sites.by is not None:
                yield term.sites.by[places].astype(float)
