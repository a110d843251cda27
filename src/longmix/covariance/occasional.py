"""Structures with parameters for particular occasions."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longmix.arrays import Array, Codes, differences
from longmix.covariance.blocks import Kind
from longmix.covariance.cholesky import semidefinite_root
from longmix.covariance.occasions import Sites
from longmix.covariance.structure import Structure
from longmix.covariance.triangles import places_below


@dataclass(frozen=True, eq=False, kw_only=True)
class Tabulated(Structure):
    """A structure given as its m × m matrix. Its "gaps" are places in the flattened matrix."""

    index = "order"
    needs_listed_occasions = True

    @property
    def m(self) -> int:
        return len(self.occasions.labels)

    @abstractmethod
    def matrix(self, theta: Array) -> Array:
        """R over all occasions, (B, m, m)."""

    def gaps(self, a: Sites, b: Sites) -> Array:
        assert a.occasion is not None and b.occasion is not None
        seen = (a.occasion >= 0) & (b.occasion >= 0)
        return np.where(seen, a.occasion * self.m + b.occasion, self.m**2)

    def correlation(self, theta: Array, gaps: Array) -> Array:
        return _look_up(self.matrix(theta), gaps)

    def _pairs(self, first: Codes, second: Codes) -> list[tuple[str, str, Kind]]:
        labels = self.occasions.labels
        pairs = zip(first, second, strict=True)
        return [("cor", f"{labels[a]},{labels[b]}", "correlation") for a, b in pairs]


@dataclass(frozen=True, eq=False, kw_only=True)
class Antedependence(Tabulated):
    """A correlation for each pair of successive occasions; others are their products."""

    title = "first-order antedependence"

    @property
    def markov(self) -> bool:
        return True

    def names(self) -> list[tuple[str, str, Kind]]:
        return self._pairs(np.arange(self.m - 1), np.arange(1, self.m))

    def start(self, strength: float) -> Array:
        return np.full(self.m - 1, np.arctanh(strength))

    def matrix(self, theta: Array) -> Array:
        later = np.triu(np.ones((self.m, self.m), bool), 1)
        steps = np.hstack([np.ones((len(theta), 1)), np.tanh(theta)])
        upper = np.where(later, steps[:, None], 1.0).cumprod(axis=2)
        return upper * upper.mT


class HeterogeneousAntedependence(Antedependence):
    heterogeneous = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Unstructured(Tabulated):
    """Any correlation matrix: R = LL', where L's rows are (sinh(theta), 1) scaled to length 1."""

    title = "unstructured"
    heterogeneous = True
    free_matrix = True

    @cached_property
    def _below(self) -> tuple[Codes, Codes]:
        return places_below(self.m)

    def names(self) -> list[tuple[str, str, Kind]]:
        return self._pairs(*self._below[::-1])

    def start(self, strength: float) -> Array:
        row, column = self._below
        return self.working(strength ** (row - column)[None])[0]

    def start_near(self, R: Array) -> Array | None:
        # Correlations from different sets of units need not fit together.
        shrink = 1 / (1 + max(0.0, 0.01 - 1.5 * np.linalg.eigvalsh(R)[0]))
        return self.working(shrink * R[self._below][None])[0]

    def matrix(self, theta: Array) -> Array:
        L = self._root(theta)
        return L @ L.mT

    def jacobian(self, theta: Array, gaps: Array) -> Array:
        # Parameter (i, j) moves only row and column i of R.
        change, (row, _) = self._row_changes(theta), self._below
        half = np.zeros((*theta.shape, self.m, self.m))
        half[:, np.arange(len(row)), row] = change
        return _look_up(half + half.mT, gaps)

    def pullback(self, theta: Array, gaps: Array, G: Array) -> Array:
        return self._pullback(theta, self._tabulated(gaps, G))

    def curvature(self, theta: Array, gaps: Array, G: Array) -> Array:
        table = np.repeat(self._tabulated(gaps, G), 2 * theta.shape[1], axis=0)
        return differences(lambda points: self._pullback(points, table), theta)

    def natural(self, theta: Array) -> Array:
        return self.matrix(theta)[:, *self._below]

    def working(self, values: Array) -> Array:
        R = np.tile(np.eye(self.m), (len(values), 1, 1))
        R[:, *self._below] = values
        L = semidefinite_root(R)
        return np.arcsinh((L / np.diagonal(L, axis1=1, axis2=2)[..., None])[:, *self._below])

    def _tabulated(self, gaps: Array, G: Array) -> Array:
        """G + G', summed into (B, m, m)."""
        sums = np.zeros((self.m**2, len(G)))
        np.add.at(sums, gaps.ravel().astype(int), G.reshape(len(G), -1).T)
        table = sums.T.reshape(-1, self.m, self.m)
        return table + table.mT

    def _pullback(self, theta: Array, table: Array) -> Array:
        return (self._row_changes(theta) * table[:, self._below[0]]).sum(-1)

    def _root(self, theta: Array) -> Array:
        L = np.tile(np.eye(self.m), (len(theta), 1, 1))
        L[:, *self._below] = np.sinh(theta)
        return L / np.sqrt((L**2).sum(-1, keepdims=True))

    def _row_changes(self, theta: Array) -> Array:
        """The derivative of R's row i by each parameter (i, j), (B, q, m)."""
        L, (row, column) = self._root(theta), self._below
        change = L.mT[:, column] - L[:, row, column, None] * (L @ L.mT)[:, row]
        return change * (np.cosh(theta) * L[:, row, row])[..., None]


def _look_up(table: Array, places: NDArray[Any]) -> Array:
    """Entries of (..., m, m) tables; NaN at place m², which stands for an unseen occasion."""
    flat = table.reshape(*table.shape[:-2], -1)
    return np.concatenate([flat, np.full((*flat.shape[:-1], 1), np.nan)], -1)[..., places]
