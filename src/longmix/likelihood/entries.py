"""Each block's share of V = ZDZ' + E at chosen pairs of rows, with its derivatives.

Pairs are two arrays of row numbers, a and b, that broadcast to some shape. Results are
(B, ...shape), or (B, size, ...shape) for tangents, and are in working units.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from longmix.arrays import Array, Codes, Mask, differences
from longmix.covariance import Cholesky, Kernel, Residual, Sites
from longmix.design import Rows
from longmix.likelihood.model import Model
from longmix.linalg.stacks import flattened


class Entries(Protocol):
    def values(self, theta: Array) -> Array: ...

    def tangents(self, theta: Array) -> Array: ...

    def pullback(self, theta: Array, G: Array) -> Array:
        """The gradient of sum(G * values), (B, size)."""

    def curvature(self, theta: Array, G: Array) -> Array:
        """The Hessian of sum(G * values), (B, size, size)."""


class EffectEntries:
    """z_a' D z_b, from loadings of shape (1 or B, k, ...). ``mask`` marks pairs of one level."""

    def __init__(
        self, block: Cholesky, Za: Array, Zb: Array, mask: Mask | Array | None = None
    ) -> None:
        self.block, self.Za, self.Zb, self.mask = block, Za, Zb, mask

    @cached_property
    def _products(self) -> Array | None:
        """z_a z_b', (1, k², ...), where that is small: everything is then one matrix product."""
        if len(self.Za) > 1 or self.block.k > 2:
            return None
        outer = _masked(self.Za[:, :, None] * self.Zb[:, None], self.mask)
        return outer.reshape(1, -1, *outer.shape[3:])

    def values(self, theta: Array) -> Array:
        if self._products is not None:
            return _mixed(self.block.matrix(theta).reshape(len(theta), 1, -1), self._products)[:, 0]
        Da = _mixed(self.block.matrix(theta), self.Za)
        return _masked(np.einsum("bk...,bk...->b...", Da, self.Zb), self.mask)

    def tangents(self, theta: Array) -> Array:
        if self._products is not None:
            return _mixed(flattened(self.block.tangents(theta)), self._products)
        Lt, i, j = self.block.factor(theta).mT, self.block.rows, self.block.columns
        out = self.Za[:, i] * _mixed(Lt, self.Zb)[:, j]
        out += _mixed(Lt, self.Za)[:, j] * self.Zb[:, i]
        return _masked(out, self.mask)

    def pullback(self, theta: Array, G: Array) -> Array:
        return self.block.pullback(theta, self._adjoint(G))

    def curvature(self, theta: Array, G: Array) -> Array:
        return self.block.curvature(theta, self._adjoint(G))

    def _adjoint(self, G: Array) -> Array:
        if self._products is not None:
            half = G.reshape(len(G), -1) @ flattened(self._products)[0].T
            half = half.reshape(len(G), self.block.k, -1)
        else:
            left = _masked(G, self.mask)[:, None] * self.Za
            right = np.broadcast_to(self.Zb, (*self.Zb.shape[:2], *G.shape[1:]))
            half = flattened(left) @ flattened(right).mT
        return (half + half.mT) / 2


class KernelEntries:
    """weight * K_ab, for a latent process."""

    def __init__(
        self, block: Kernel, a: Sites, b: Sites, weight: Array, distinct: Mask | None = None
    ) -> None:
        self.block, self.pairs, self.weight = block, block.pairs(a, b, distinct), weight

    def values(self, theta: Array) -> Array:
        return self.block.entries(theta, self.pairs) * self.weight

    def tangents(self, theta: Array) -> Array:
        out = self.block.tangents(theta, self.pairs)
        return np.multiply(out, self.weight, out=out)

    def pullback(self, theta: Array, G: Array) -> Array:
        return self.block.pullback(theta, self.pairs, G * self.weight)

    def curvature(self, theta: Array, G: Array) -> Array:
        return self.block.curvature(theta, self.pairs, G * self.weight)


class CentredEntries:
    """A process's entries, less what its summing to zero takes. No solver needs these."""

    def __init__(self, whole: KernelEntries, loss: Callable[[Array], Array]) -> None:
        self.whole, self.loss = whole, loss

    def values(self, theta: Array) -> Array:
        return self.whole.values(theta) - self.loss(theta) * self.whole.weight

    def tangents(self, theta: Array) -> Array:
        return differences(self.values, theta)


class ErrorEntries:
    """E_ab: a kernel's entries, times the rows' multipliers from weights and ``dispersion=``."""

    def __init__(
        self, block: Residual, rows: Rows, a: Codes, b: Codes, mask: Mask | None = None
    ) -> None:
        self.block = block
        if rows.residual is None or rows.residual.sites is None:
            first, second = Sites(a[None].astype(float)), Sites(b[None].astype(float))
            together = a == b
        else:
            first, second = rows.residual.sites[a], rows.residual.sites[b]
            together = rows.residual.group[a] == rows.residual.group[b]
        weight = _masked(1.0 * together, mask)
        if rows.weights is not None:
            weight = weight * (block.typical_weight / np.sqrt(rows.weights[a] * rows.weights[b]))
        self.kernel = KernelEntries(block.kernel, first, second, weight, a != b)
        self.slopes = None
        """d log E_ab / d gamma, (d, ...)."""
        if rows.dispersion is not None and rows.dispersion.shape[1] > 1:
            T = rows.dispersion.T[1:]
            self.slopes = T[:, a] + T[:, b]

    def values(self, theta: Array) -> Array:
        inner, gamma = self.block.split(theta)
        return self._stretched(self.kernel.values(inner), gamma)

    def tangents(self, theta: Array) -> Array:
        inner, gamma = self.block.split(theta)
        tangents = self.kernel.tangents(inner)
        if self.slopes is None:
            return tangents
        along = self.kernel.values(inner)[:, None] * self.slopes
        return np.concatenate([tangents, along], 1) * self._stretched(np.ones(1), gamma)[:, None]

    def pullback(self, theta: Array, G: Array) -> Array:
        if self.slopes is None:
            return self.kernel.pullback(theta, G)
        return (flattened(self.tangents(theta)) @ G.reshape(len(G), -1, 1))[..., 0]

    def curvature(self, theta: Array, G: Array) -> Array:
        inner, gamma = self.block.split(theta)
        own = self.kernel.curvature(inner, self._stretched(G, gamma))
        if self.slopes is None:
            return own
        q = inner.shape[1]
        mixed = flattened(G[:, None] * self.slopes) @ flattened(self.tangents(theta)).mT
        return np.concatenate([np.concatenate([own, mixed[..., :q].mT], 2), mixed], 1)

    def _stretched(self, values: Array, gamma: Array) -> Array:
        if self.slopes is None:
            return values
        return values * np.exp(np.tensordot(gamma, self.slopes, 1))


def all_entries(
    model: Model, rows: Rows, a: Codes, b: Codes, mask: Mask | None = None
) -> list[Entries]:
    """Those of each random term, then of any Gaussian errors. Pairs outside ``mask`` are zero."""
    found: list[Entries] = []
    for block, term in zip(model.terms, rows.random, strict=True):
        assert term.Z is not None
        together = _masked(term.group[a] == term.group[b], mask)
        Za, Zb = term.Z.T[:, a], term.Z.T[:, b]
        if isinstance(block, Cholesky):
            found.append(EffectEntries(block, Za[None], Zb[None], together))
        else:
            assert term.sites is not None
            weight = Za[0] * Zb[0] * together
            found.append(KernelEntries(block, term.sites[a], term.sites[b], weight))
    if model.residual is not None:
        found.append(ErrorEntries(model.residual, rows, a, b, mask))
    return found


def marginal_entries(
    model: Model, rows: Rows, a: Codes, b: Codes
) -> list[Entries | CentredEntries]:
    """``all_entries``, given that the constrained terms sum to zero."""
    from longmix.likelihood.centring import Loss, shared

    found: list[Entries | CentredEntries] = [*all_entries(model, rows, a, b)]
    for i, (term, coded) in enumerate(zip(model.coding.random, rows.random, strict=True)):
        whole = found[i]
        if isinstance(whole, EffectEntries) and term.ties_levels:
            whole.mask = shared(term, coded.group[a], coded.group[b])
        elif isinstance(whole, KernelEntries) and term.is_centred_process:
            found[i] = CentredEntries(whole, Loss(term, whole.block, coded, a, b))
    return found


def covariance_parts(model: Model, rows: Rows, theta: Array) -> list[Array]:
    """Each of ``marginal_entries`` as an (n, n) matrix in the user's units, at one point."""
    numbers = np.arange(rows.n)
    entries = marginal_entries(model, rows, numbers[:, None], numbers[None])
    pieces = zip(entries, model.split(theta[None]), strict=False)
    return [model.scale**2 * part.values(piece)[0] for part, piece in pieces]


def _mixed(M: Array, Z: Array) -> Array:
    """M @ Z over Z's second axis."""
    out = M @ flattened(Z)
    return out.reshape(*out.shape[:2], *Z.shape[2:])


def _masked(values: NDArray[Any], mask: Mask | Array | None) -> NDArray[Any]:
    return values if mask is None else values * mask
