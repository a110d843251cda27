"""Compound symmetry in O(n), however large the units.

A unit's matrix, with d on its diagonal and e off it, has the eigenvalue d + (m - 1) e for the
unit's mean and d - e for the m - 1 contrasts within it. So its rows rotate into independent ones.
"""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel, Sites
from longmix.design import Rows
from longmix.likelihood.entries import KernelEntries
from longmix.likelihood.gaussian.blocks import Stack
from longmix.likelihood.gaussian.compression import compress
from longmix.likelihood.model import Model


class ExchangeableStack(Stack):
    """Blocks of size 1: each unit's mean, and a root of each level's pooled contrasts."""

    def __init__(
        self, kernel: Kernel, rows: Rows, F: Sequence[Array], weights: Array | None
    ) -> None:
        assert rows.residual is not None and rows.residual.sites is not None
        group, by = rows.residual.group, rows.residual.sites.by
        F = F if weights is None else [column * np.sqrt(weights) for column in F]
        pieces = []
        for level in range(kernel.levels):
            own = slice(None) if by is None else np.flatnonzero(by == level)
            if n := len(group[own]):
                panels = compress(group[own], [np.ones(n)], [column[own] for column in F], None)
                sizes = np.concatenate([np.rint(panel.R[0, 0, 0] ** 2) for panel in panels])
                values, axes = np.linalg.eigh(sum(panel.remainder[0] for panel in panels))
                columns = np.hstack([*(p.F[0, 0] for p in panels), axes * np.sqrt(np.abs(values))])
                counts = np.r_[np.ones(len(sizes)), np.full(len(F), (n - len(sizes)) / len(F))]
                multiples = np.r_[sizes - 1, np.full(len(F), -1)]
                pieces.append((columns, counts, multiples, np.full(len(counts), level)))
        columns, counts, multiples, levels = (np.hstack(part) for part in zip(*pieces, strict=True))
        entries = [_Eigenvalues(kernel, multiples, levels)]
        super().__init__(columns[None, None], counts, entries, [slice(0, kernel.size)])

    @staticmethod
    def suits(model: Model) -> bool:
        residual = model.residual
        if residual is None or model.terms or residual.diagonal:
            return False
        kernel = residual.kernel
        return kernel.structure.exchangeable and kernel.sds == 1 and residual.size == kernel.size


class _Eigenvalues:
    """The entries d + multiple * e, as 1 × 1 matrices."""

    def __init__(self, kernel: Kernel, multiples: Array, levels: Codes) -> None:
        first = Sites(np.zeros((1, 2, 1, len(levels))), None, levels[None, None])
        second = Sites(np.arange(2.0).reshape(1, 2, 1, 1))
        weight = np.array([np.ones(len(levels)), multiples])[:, None]
        self.both = KernelEntries(kernel, first, second, weight)

    def values(self, theta: Array) -> Array:
        return self.both.values(theta).sum(-3, keepdims=True)

    def tangents(self, theta: Array) -> Array:
        return self.both.tangents(theta).sum(-3, keepdims=True)

    def pullback(self, theta: Array, G: Array) -> Array:
        return self.both.pullback(theta, G)

    def curvature(self, theta: Array, G: Array) -> Array:
        return self.both.curvature(theta, G)
