"""Errors with a dense matrix for each unit. ``errors.py`` describes the operations."""

from functools import cached_property

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Residual
from longmix.design import Rows
from longmix.likelihood.entries import ErrorEntries
from longmix.likelihood.gaussian.patterns import Patterns, check_block_size, occasion_runs
from longmix.linalg import stacks
from longmix.linalg.panels import make_panels
from longmix.parallel import add_up


class DenseErrors:
    scalar = False

    def __init__(self, block: Residual, rows: Rows) -> None:
        assert rows.residual is not None
        runs = occasion_runs(rows.residual.group, rows)
        check_block_size(runs)
        self.n = rows.n
        self.panels = [Patterns(panel, rows, effects=False) for panel in make_panels(runs, 2**15)]
        self.entries = [ErrorEntries(block, rows, p.a, p.b, p.mask) for p in self.panels]
        self.cells = [_pair_cells(panel) for panel in self.panels]
        pieces = list(zip(self.panels, self.cells, strict=True))
        self.first = np.concatenate([panel.rows[i, unit] for panel, (i, _, unit) in pieces])
        self.second = np.concatenate([panel.rows[j, unit] for panel, (_, j, unit) in pieces])

    def at(self, theta: Array) -> "DenseAt":
        return DenseAt(self, theta)


class DenseAt:
    def __init__(self, errors: DenseErrors, theta: Array) -> None:
        self.errors, self.theta = errors, theta
        pieces = zip(errors.panels, errors.entries, strict=True)
        self.inverses, logdets = zip(*(p.invert(e.values(theta)) for p, e in pieces), strict=True)
        self.logdet = add_up(x @ p.counts for x, p in zip(logdets, errors.panels, strict=True))

    @cached_property
    def diagonal(self) -> Array:
        pieces = zip(self.errors.panels, self.inverses, strict=True)
        return self._scattered([panel.by_unit(stacks.diagonal(W)) for panel, W in pieces])

    @cached_property
    def off(self) -> Array:
        pieces = zip(self.errors.panels, self.errors.cells, self.inverses, strict=True)
        return np.hstack([W[:, i, j, panel.pattern[unit]] for panel, (i, j, unit), W in pieces])

    def solve(self, M: Array) -> Array:
        return self._applied(list(self.inverses), M)

    def tangent(self, directions: Array, M: Array) -> Array:
        changes = [
            (directions @ dE.reshape(*dE.shape[:2], -1)).reshape(len(dE), -1, *dE.shape[2:])
            for dE in self._tangents
        ]
        return self._applied(changes, M[:, None])

    def derivatives(self, M_diagonal: Array, M_off: Array) -> tuple[Array, Array]:
        errors, gradients, curvatures = self.errors, [], []
        offs = np.split(M_off, np.cumsum([len(cells[0]) for cells in errors.cells])[:-1], axis=1)
        pieces = zip(errors.panels, errors.entries, errors.cells, self.inverses, offs, strict=True)
        for panel, entries, (i, j, unit), W, off in pieces:
            M = np.zeros((len(W), len(panel.rows), *panel.rows.shape))
            M[:, i, j, unit] = M[:, j, i, unit] = off
            stacks.diagonal(M)[...] = M_diagonal[:, panel.rows] * panel.present
            G = panel.counts * W - stacks.product(W, stacks.product(panel.by_pattern(M), W))
            gradients.append(entries.pullback(self.theta, G))
            curvatures.append(entries.curvature(self.theta, G))
        return np.sum(gradients, axis=0), np.sum(curvatures, axis=0)

    @cached_property
    def _tangents(self) -> list[Array]:
        return [entries.tangents(self.theta) for entries in self.errors.entries]

    def _applied(self, matrices: list[Array], M: Array) -> Array:
        pieces = zip(self.errors.panels, matrices, strict=True)
        products = [stacks.product(panel.by_unit(A), panel.gather(M)) for panel, A in pieces]
        return self._scattered([stacks.transposed(product) for product in products])

    def _scattered(self, values: list[Array]) -> Array:
        """Each panel's (..., m, units) as one (..., n)."""
        out = np.empty((*values[0].shape[:-2], self.errors.n))
        for panel, value in zip(self.errors.panels, values, strict=True):
            out[..., panel.rows[panel.present]] = value[..., panel.present]
        return out


def _pair_cells(panel: Patterns) -> tuple[np.ndarray, ...]:
    """The slots i < j, and the unit, of each pair of rows in a panel."""
    i, j = np.triu_indices(len(panel.rows), 1)
    pair, unit = np.nonzero(panel.present[j])
    return i[pair], j[pair], unit
