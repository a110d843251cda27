"""Whole units that lie within clusters, such as an MMRM's subjects within sites.

V = V0 + ZKZ', where V0 is the units' and K is the covariance of a cluster's k effects. With
Y = V0^-1 Z, a cluster has H = Z'Y, Σ = (K^-1 + H)^-1 and V^-1 = V0^-1 - YΣY'. So the units' stack
does the work, with Z as further columns of F, and all else is k rows a cluster.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Cholesky
from longmix.likelihood.entries import EffectEntries
from longmix.likelihood.gaussian.blocks import Factored, Stack, cross
from longmix.likelihood.gaussian.pattern_stacks import PatternStack
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.linalg.indexing import Groups, renumber
from longmix.linalg.stacks import cholesky, diagonal, flattened, lower_inverse, product, transposed


class Clustered(NamedTuple):
    units: Factored
    """V0^-1, and [YR' U] for U = V^-1 F."""
    clusters: Factored
    """Z'V^-1 Z and Z'U."""
    Y: Array
    R: Array
    """R'R = Σ."""
    J: Array
    """I - HΣ, so that Z'V^-1 = JY'."""
    logdet: Array
    gram: Array


class ClusterStack:
    """``units`` has the columns [Z F]. ``place`` is where K's parameters lie in theta."""

    def __init__(self, units: PatternStack, cluster: Codes, block: Cholesky, place: slice) -> None:
        self.units, self.block, self.place, self.k = units, block, place, block.k
        levels, codes = renumber(cluster[units.patterns.rows[0]])
        self.groups = Groups(codes, len(levels))
        self._members = np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1])
        axes = np.tile(np.eye(block.k)[None, :, :, None], len(levels))
        effects = EffectEntries(block, axes[:, :, :, None], axes[:, :, None])
        self.clusters = Stack(np.zeros(0), 1.0, [effects], [slice(0, block.size)])
        self.others = np.delete(np.arange(units.slices[-1].stop + block.size), place)

    @property
    def F(self) -> Array:
        return self.units.F

    def select(self, members: Codes) -> "ClusterStack":
        other = copy(self)
        other.units = self.units.select(members)
        return other

    def factor(self, theta: Array) -> Clustered:
        k, spread = self.k, self.groups.spread
        alone = self.units.factor(theta[:, self.others])
        sums = self.groups.sum(product(transposed(self.F[:, :, :k]), alone.U))
        H, Y = sums[:, :, :k], alone.U[:, :, :k].copy()
        Lt = self.block.factor(theta[:, self.place]).mT[..., None]
        pivot = product(product(Lt, H), transposed(Lt))
        diagonal(pivot)[...] += 1
        root = cholesky(pivot)
        R = product(lower_inverse(root), Lt)
        half = product(R, sums)
        solved = product(transposed(R), half)
        alone.U[:, :, k:] -= product(Y, spread(solved[:, :, k:]))
        alone.U[:, :, :k] = product(Y, spread(transposed(R)))
        J = np.eye(k)[..., None] - transposed(solved[:, :, :k])
        seen = product(J, sums)
        logdet = alone.logdet + 2 * np.log(diagonal(root)).sum((1, 2))
        gram = (alone.gram - cross(half, half))[:, k:, k:]
        clusters = Factored(seen[:, :, :k], seen[:, :, k:], logdet, gram)
        return Clustered(alone, clusters, Y, R, J, logdet, gram)

    def gradient(self, theta: Array, found: Clustered, omega: Array) -> Array:
        out, at, others = np.empty(theta.shape), self.place, self.others
        out[:, others] = self.units.gradient(theta[:, others], found.units, self._widened(omega))
        out[:, at] = self.clusters.gradient(theta[:, at], found.clusters, omega)
        return out

    def derivatives(self, theta: Array, found: Clustered, omega: Array) -> Derivatives:
        """With H_j = Y'V_j Y and S_j = Y'V_j U in each cluster, for the units' parameters:

        - two of those lose tr(ΣH_jΣH_k) + 2 <omega, S_j'ΣS_k> from ``second``;
        - one of K's, i, and one of those have <K_i, 2 J S_j omega U'Z - J H_j J'>.
        """
        (B, q), k, at, others = theta.shape, self.k, self.place, self.others
        inner = self.units.derivatives(theta[:, others], found.units, self._widened(omega))
        outer = self.clusters.derivatives(theta[:, at], found.clusters, omega)
        H, S = self._changes(theta, found)
        R, J, ZU = found.R[:, None], found.J[:, None], found.clusters.U[:, None]
        RHR, RS = product(product(R, H), transposed(R)), product(R, S)
        lost = _inner(RHR, RHR) + 2 * _inner(RS, omega[:, None, None] @ RS)
        pull = 2 * product(S, transposed(omega[:, None, None] @ ZU)) - product(H, transposed(J))
        mixed = _inner(self.block.tangents(theta[:, at]), product(J, pull).sum(-1))
        shapes = [(B, q), (B, q, q), (B, q, q), (B, q, *omega.shape[1:])]
        out = Derivatives._make(map(np.zeros, shapes))
        out.gradient[:, others], out.gradient[:, at] = inner.gradient, outer.gradient
        out.curvature[:, others[:, None], others] = inner.curvature
        out.second[:, others[:, None], others] = inner.second - lost
        out.curvature[:, at, at], out.second[:, at, at] = outer.curvature, outer.second
        out.second[:, at, others], out.second[:, others, at] = mixed, mixed.mT
        out.sensitivity[:, others] = inner.sensitivity[..., k:, k:]
        out.sensitivity[:, at] = outer.sensitivity
        return out

    def spread(self, theta: Array, found: Clustered, W: Array) -> Array:
        k, at, others = self.k, self.place, self.others
        among = W[others[:, None], others]
        inner = self.units.spread(theta[:, others], found.units, among)[k:, k:]
        outer = self.clusters.spread(theta[:, at], found.clusters, W[at, at])
        S = self._changes(theta, found)[1][0]
        RS = product(found.R, S)
        moved = product(self.block.tangents(theta[:, at])[0, ..., None], found.clusters.U)
        mixed = cross(moved, product(found.J, np.tensordot(W[at, others], S, 1))).sum(0)
        return inner + outer + mixed + mixed.T - cross(RS, np.tensordot(among, RS, 1)).sum(0)

    def _changes(self, theta: Array, found: Clustered) -> tuple[Array, Array]:
        """H_j, (B, q, k, k, clusters), and S_j, (B, q, k, c, clusters)."""
        units, k = self.units, self.k
        tangents = units.tangents(theta[:, self.others], found.units.inverse)
        Y = found.Y[..., units.patterns.firsts]
        moved = product(transposed(Y)[:, None], tangents).transpose(0, 4, 3, 1, 2).copy()
        both = np.concatenate([found.Y, found.units.U[:, :, k:]], axis=2).transpose(0, 3, 1, 2)
        (B, _, _, q, _), c = moved.shape, both.shape[-1]
        sums = np.empty((B, q, k, c, self.groups.count))
        for cluster, own in enumerate(self._members):
            left = moved[:, units.patterns.pattern[own]].reshape(B, -1, q * k)
            sums[..., cluster] = (left.mT @ both[:, own].reshape(B, -1, c)).reshape(B, q, k, c)
        return sums[..., :k, :], sums[..., k:, :]

    def _widened(self, omega: Array) -> Array:
        """The weights of [YR' U], under which the units' G is V^-1 - U omega U'."""
        out = np.tile(np.eye(self.F.shape[2]), (len(omega), 1, 1))
        out[:, self.k :, self.k :] = omega
        return out


def _inner(A: Array, B: Array) -> Array:
    """<A_j, B_k>, for arrays of shape (B, q, ...)."""
    return flattened(A) @ flattened(B).mT
