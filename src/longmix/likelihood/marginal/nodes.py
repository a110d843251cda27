"""Adaptive Gauss-Hermite quadrature about a panel's modes, at the points u = mode + Cz."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, log_sum_exp
from longmix.families import Jet
from longmix.likelihood.marginal.density import Density
from longmix.likelihood.marginal.modes import Mode
from longmix.linalg.stacks import product, transposed

# Rows times nodes worked on at once, which should stay in the cache.
_CELLS = 160_000
# Stands for the log density where there is none, and survives being summed.
_IMPOSSIBLE = -1e250


@lru_cache(maxsize=32)
def gauss_hermite(nodes: int, dimensions: int) -> tuple[Array, Array]:
    """Points z, (N, dimensions), nearest first, and log weights for integrals against dz.

    The weights leave out (2π)^(dimensions / 2), as the effects' log density does.
    """
    z, weights = np.polynomial.hermite_e.hermegauss(nodes)
    log_weights = np.log(weights / weights.sum()) + z**2 / 2
    grid = np.indices([nodes] * dimensions).reshape(dimensions, -1).T
    grid = grid[np.argsort((z[grid] ** 2).sum(1), kind="stable")]
    return z[grid], log_weights[grid].sum(1)


@lru_cache(maxsize=32)
def _nested_rule(nodes: int, widths: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """ψ = (1, z) at all nodes, the outermost level's changing slowest, and each level's weights."""
    psi, rules = np.ones((1, 1)), [gauss_hermite(nodes, width) for width in widths]
    for z, _ in rules:
        psi = np.hstack([np.repeat(psi, len(z), axis=0), np.tile(z, (len(psi), 1))])
    return psi, [log_weights for _, log_weights in rules]


@dataclass(frozen=True, eq=False)
class Batch:
    """Some of the top level's nodes, each with all the nodes of the levels within: n in all."""

    psi: Array
    """(n, 1 + k): ones, then z."""
    u: Array
    eta: Array
    """(k, n, U) and (M, n, h, U)."""
    density: Density
    kernel: Jet
    log_mass: Array
    """The log of each top-level node's term in the integral, (n_0, U), less h at the mode."""
    inner: list[Array]
    """Each further level's weights given those outside it: (n_0, n_1, U), (n_0, n_1, n_2, U)..."""
    lost: bool
    """Whether some rows have no density at some nodes, and so no derivatives."""

    def weights(self, log_total: Array) -> list[Array]:
        """The joint weights of the nodes down to each level."""
        found = [np.exp(self.log_mass - log_total)]
        for conditional in self.inner:
            found.append(found[-1][..., None, :] * conditional)
        return found

    @property
    def squares(self) -> Array:
        """ψψ', (1 + k, 1 + k, n)."""
        return self.psi.T[:, None] * self.psi.T

    def tensor(self, order: int, *others: int) -> Array:
        """As ``Density.tensor``, but zero where there is no density."""
        derivative = self.density.tensor(self.kernel, order, *others)
        return np.nan_to_num(derivative, posinf=0, neginf=0) if self.lost else derivative


class Moments(NamedTuple):
    """Means over each column's nodes, with the weights of the effects' conditional density."""

    log_total: Array
    """The log of the top-level group's integral over z, less h at the mode, (U,)."""
    squares: Array
    """Of ψψ', (1 + k, 1 + k, U), where ψ = (1, z). For Laplace, ψ = (1,)."""
    slopes: Array
    """Of ψ l', (1 + k, M, h, U)."""
    others: list[Array]
    """Of the kernel's derivatives in the other predictors, each (h, U)."""


class Grid:
    """The nodes about one mode."""

    def __init__(self, mode: Mode, nodes: int) -> None:
        self.mode, self.nodes, self.levels = mode, nodes, mode.columns.tree.levels

    @cached_property
    def loading(self) -> Array:
        """db / dz = ΛC, (k, k, U)."""
        return product(self.mode.factor, self.mode.C)

    def batches(self) -> Iterator[Batch]:
        mode = self.mode
        widths = tuple(level.effects.stop - level.effects.start for level in self.levels)
        psi, (top, *within) = _nested_rule(self.nodes, widths)
        inner = len(psi) // len(top)
        # Densities with further predictors hold several times as many temporaries.
        cells = _CELLS // 3 if mode.density.others else _CELLS
        count = max(cells // (inner * mode.eta.size), 1)
        # Both are linear in ψ, so that one product gives them at every node.
        loadings = mode.columns.spread(transposed(self.loading))
        eta = np.stack([mode.eta, *loadings], axis=1)
        u = np.concatenate([mode.u[:, None], mode.C], axis=1)
        for first in range(0, len(top), count):
            some = psi[first * inner : (first + count) * inner]
            yield self._batch(some, [top[first : first + count], *within], u, eta)

    def _batch(self, psi: Array, log_weights: list[Array], u: Array, eta: Array) -> Batch:
        mode, columns = self.mode, self.mode.columns
        u = psi @ u
        eta = weighted_sums(psi, eta)
        kernel = mode.density.kernel(eta)
        prior = np.einsum("jnu,jnu->nu", u * (columns.tree.share[:, None] / 2), u)
        height = columns.total(kernel.value) - prior - mode.height
        lost = not height.min() > -1e30
        if lost:
            height = np.where(height > _IMPOSSIBLE, height, _IMPOSSIBLE)
        height, inner = height.reshape(*map(len, log_weights), -1), []
        for level, own in zip(self.levels[:0:-1], log_weights[:0:-1], strict=True):
            terms = level.pool(height) + own[:, None]
            peak = terms.max(-2, keepdims=True)
            terms = np.exp(terms - peak)
            total = terms.sum(-2, keepdims=True)
            inner.append(terms / total)
            height = (peak + np.log(total))[..., 0, :] * level.share
        log_mass = self.levels[0].pool(height) + log_weights[0][:, None]
        return Batch(psi, u, eta, mode.density, kernel, log_mass, inner[::-1], lost)

    def log_total(self) -> Array:
        if self.nodes == 1:
            return np.zeros(len(self.mode.height))
        return log_sum_exp(np.concatenate([batch.log_mass for batch in self.batches()]))

    def moments(self) -> Moments:
        mode, density = self.mode, self.mode.density
        if self.nodes == 1:
            others = [density.tensor(mode.kernel, 0, place) for place in density.other_places]
            slopes = density.tensor(mode.kernel, 1)[None]
            return Moments(self.log_total(), np.ones((1, 1, 1)), slopes, others)
        peak, sums = None, []
        for batch in self.batches():
            highest = batch.log_mass.max(0)
            if peak is None:
                peak, sums = highest, self._sums(batch, highest)
                continue
            # The first batch holds the centre, so that the sums rarely need a new scale.
            if (highest - peak).max() > 100:
                sums = [part * np.exp(np.minimum(peak - highest, 0)) for part in sums]
                peak = np.maximum(peak, highest)
            for part, more in zip(sums, self._sums(batch, peak), strict=True):
                part += more
        total = sums[0][0, 0]
        squares, slopes, *others = (part / total for part in sums)
        return Moments(peak + np.log(total), squares, slopes, others)

    def _sums(self, batch: Batch, peak: Array) -> list[Array]:
        density, psi = self.mode.density, batch.psi
        weights = batch.weights(peak)[-1].reshape(len(psi), -1)
        slopes = batch.tensor(1) * weights[:, None]
        others = (batch.tensor(0, place) for place in density.other_places)
        return [
            batch.squares @ weights,
            np.moveaxis(weighted_sums(psi.T, slopes), 1, 0),
            *(np.einsum("nu,nru->ru", weights, other) for other in others),
        ]


def weighted_sums(weights: Array, values: Array) -> Array:
    """Sums over n of (a, n) times (..., n, h, U), as (..., a, h, U), by one BLAS product each."""
    sums = weights @ values.reshape(*values.shape[:-2], -1)
    return sums.reshape(*sums.shape[:-1], *values.shape[-2:])
