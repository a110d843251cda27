"""Rows in unit and occasion order, and the two things that a working correlation does to them."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel, Residual, Structure
from longmix.design import Rows
from longmix.gees.chains import chain_misfit
from longmix.linalg.indexing import ranges, renumber
from longmix.linalg.panels import find_runs
from longmix.simulation.whitening import whiten

# Rows worked on at once, which should stay in the cache.
_ROWS = 16_000
# With more rows than this in a unit, recursions cost less than a list of its pairs.
_SHORT = 16


def split_series(rows: Rows, block: Residual, reach: int, by_weight: bool) -> list["Series"]:
    """Whole units, a few thousand rows at a time. ``by_weight`` orders rows with no index."""
    assert rows.residual is not None and rows.residual.sites is not None
    within = rows.probability_weights if by_weight else rows.residual.sites.position[0]
    runs = find_runs(rows.residual.group, within)
    cuts = np.unique([*np.searchsorted(runs.bounds, range(0, rows.n, _ROWS)), len(runs.sizes)])
    pieces = (runs.bounds[a : b + 1] for a, b in pairwise(cuts))
    ordered = rows if runs.order is None else rows.take(runs.order)
    return [
        Series(ordered.take(slice(ends[0], ends[-1])), np.diff(ends), block, reach)
        for ends in pieces
    ]


def is_chain(structure: Structure) -> bool:
    """Whether correlations multiply along a unit's rows, and have few parameters."""
    return structure.markov and not (structure.exchangeable or structure.needs_listed_occasions)


def unit_variances(kernel: Kernel, alpha: Array) -> Array:
    """The kernel's parameters, (1, q), at which it is the correlation matrix R(alpha)."""
    return np.pad(alpha, ((0, 0), (kernel.sds, 0))).reshape(1, -1)


def decorrelate(block: Residual, rows: Rows, alpha: Array, M: Array) -> Array:
    """L^-1 times each row of M, (k, n), where LL' = R(alpha)."""
    plain = replace(rows, weights=None, dispersion=None)
    return whiten(block, plain, unit_variances(block.kernel, alpha), M)


class _Pairs(NamedTuple):
    """Pairs of rows, in classes that share a correlation."""

    first: Codes
    second: Codes
    kind: Codes
    """Each pair's class."""
    level: Codes
    """Each class's level of ``by``."""
    gap: Array


class Series:
    """Consecutive units. ``alpha`` is the structure's parameters for each level of ``by``.

    Correlations are fitted to the pairs that lie at most ``reach`` rows apart. Long Markov series
    are ``chained``: only neighbours are listed, and all other pairs follow from them.
    """

    def __init__(self, rows: Rows, sizes: Codes, block: Residual, reach: int) -> None:
        assert rows.residual is not None and rows.residual.sites is not None
        self.rows, self.sizes, self.block = rows, sizes, block
        self.structure, self.sites = block.kernel.structure, rows.residual.sites
        self.chained = is_chain(self.structure) and sizes.max() > _SHORT
        self.reach = 1 if self.chained else reach
        self.starts = np.cumsum(sizes) - sizes
        self.rank = np.arange(rows.n) - np.repeat(self.starts, sizes)
        """How many rows of its unit come before each."""
        self.level = np.zeros(rows.n, int) if self.sites.by is None else self.sites.by

    def whiten(self, alpha: Array, M: Array) -> Array:
        """Each value of M, (k, n), less its prediction from its unit's past, over its SD."""
        if self.block.diagonal:
            return M
        if not self.structure.exchangeable:
            return decorrelate(self.block, self.rows, alpha, M)
        # The prediction from j exchangeable rows is their sum times rho / (1 + (j - 1) rho).
        rho, j = self.block.kernel.by_level("natural", alpha), np.arange(self.sizes.max())
        j = j * (j < [[own.occasions.largest] for own in self.block.kernel.structures])
        share = np.where(j, rho / (1 + (j - 1) * rho), 0)
        gain = (1 - j * rho * share) ** -0.5
        out = self._earlier(M)
        out *= np.take(-share, self._places)
        out += M
        out *= np.take(gain, self._places)
        return out

    def products(self, r: Array) -> Array:
        """The sum of r_a r_b in each class of pairs. A pair takes its later row's weight."""
        weights = self.rows.probability_weights
        later = r if weights is None else r * weights
        if self.structure.exchangeable:
            return np.bincount(self.level, later * self._earlier(r)).astype(float)
        pairs = self._pairs
        return np.bincount(pairs.kind, r[pairs.first] * later[pairs.second]).astype(float)

    def tables(self, products: Array) -> Array:
        """The ``products`` and their counts for each two listed occasions, (2, levels, m, m)."""
        pairs, m = self._pairs, len(self.structure.occasions.labels)
        out = np.zeros((2, self.block.kernel.levels, m, m))
        out[:, pairs.level, *np.divmod(pairs.gap.astype(int), m)] = products, self._counts
        return out + out.mT

    def misfit(self, alpha: Array, products: Array) -> tuple[float, Array, Array]:
        """Half the squared differences between R and the ``products``, less a constant.

        Its gradient and Gauss-Newton Hessian follow.
        """
        (R, J), counts = self._correlations(alpha), self._counts
        value = float(R @ (counts * R / 2 - products))
        return value, J @ (counts * R - products), J * counts @ J.T

    def chain_misfit(self, alpha: Array, r: Array) -> tuple[float, Array, Array]:
        """The same over all pairs of a ``chained`` series, from its residuals."""
        pairs, weights = self._pairs, self.rows.probability_weights
        links = np.zeros((1 + alpha.size, len(r)))
        links[:, pairs.second] = np.vstack(self._correlations(alpha))[:, pairs.kind]
        return chain_misfit(links[0], links[1:], r, np.ones(len(r)) if weights is None else weights)

    def _correlations(self, alpha: Array) -> tuple[Array, Array]:
        """R in each class of pairs, and its derivatives, (alpha.size, classes)."""
        if not self.structure.exchangeable:
            levels, gaps = self._pairs.level, self._pairs.gap
        else:
            levels, gaps = np.arange(len(self._counts)), np.ones(len(self._counts))
        R, J = np.empty(len(gaps)), np.zeros((*alpha.shape, len(gaps)))
        for level, own in enumerate(alpha[:, None]):
            on = levels == level if len(alpha) > 1 else slice(None)
            structure = self.block.kernel.structures[level]
            R[on] = structure.correlation(own, gaps[on])[0]
            J[level][:, on] = structure.jacobian(own, gaps[on])[0]
        return R, J.reshape(alpha.size, len(gaps))

    @cached_property
    def _counts(self) -> Array:
        return self.products(np.ones(self.rows.n))

    @cached_property
    def _places(self) -> Codes:
        return self.level * self.sizes.max() + self.rank

    @cached_property
    def _pairs(self) -> _Pairs:
        partners = np.minimum(self.rank, self.reach)
        second = np.repeat(np.arange(self.rows.n, dtype=np.int32), partners)
        first = ranges(np.arange(self.rows.n) - partners, partners).astype(np.int32)
        gaps = self.structure.gaps(self.sites[first], self.sites[second])
        if self.structure.allows_ties:
            gaps = np.maximum(gaps, 1e-300)
        gaps, places = np.unique(gaps, return_inverse=True)
        if self.sites.by is None:
            return _Pairs(first, second, places, np.zeros(len(gaps), int), gaps)
        keys, kind = renumber(self.level[first] * len(gaps) + places)
        level, place = np.divmod(keys, max(len(gaps), 1))
        return _Pairs(first, second, kind, level, gaps[place])

    def _earlier(self, M: Array) -> Array:
        """The sum over each row's predecessors in its unit."""
        sums = np.empty(M.shape)
        sums[..., 0] = 0
        np.cumsum(M[..., :-1], axis=-1, out=sums[..., 1:])
        sums -= np.repeat(sums[..., self.starts], self.sizes, axis=-1)
        return sums
