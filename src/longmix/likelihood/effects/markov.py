"""A long Markov process: a node for each occasion, with a tridiagonal precision.

b_i = phi_i b_(i-1) + e_i with Var e_i = w_i, so K = L diag(w) L' for L = (I - Phi)^-1. The levels'
series lie end to end, and phi is zero where one begins.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel, Sites
from longmix.design import TermRows
from longmix.likelihood.effects.prior import Located, Prior, PriorAt, columns, loading
from longmix.likelihood.effects.slots import Slots
from longmix.linalg.indexing import Groups, changes, recur, recur_back
from longmix.linalg.ordering import Nodes

# The least share of a variance that is new at each step. The precision loses this many digits.
_LEAST_INNOVATION = 1e-10


class Markov(Prior):
    def __init__(self, block: Kernel, term: TermRows, slots: Slots, start: int) -> None:
        self.block, self.slots, self.levels = block, slots, slots.levels
        self.sets = [Nodes(start, 1, slots.count, "precision")]
        self.span, self.unknowns = slice(start, start + slots.count), self.sets[0].unknowns
        self.series = Groups(slots.group, len(self.levels))
        self.linked = ~changes(slots.group)
        self.previous = np.arange(slots.count) - self.linked
        self.alone = block.pairs(slots.sites, slots.sites)
        self.steps = block.pairs(slots.sites, slots.sites[self.previous])
        self.first = np.tile(self.unknowns[0], 2)
        self.second = start + np.concatenate([np.arange(slots.count), self.previous])
        self.loadings = [loading(self.unknowns, slots.of_row, columns(term))]

    def at(self, theta: Array, floor: Array | None) -> "MarkovAt":
        return MarkovAt(self, theta)

    @property
    def owners(self) -> Codes:
        return self.slots.group

    def sums(self) -> tuple[Array, Groups]:
        return np.ones((1, self.slots.count)), self.series

    def listing(self) -> TermRows:
        return self.slots.listing()


class MarkovAt(PriorAt):
    def __init__(self, prior: Markov, theta: Array) -> None:
        self.prior, self.block, self.theta = prior, prior.block, theta
        self.variance = self.block.entries(theta, prior.alone)
        covariance = self.block.entries(theta, prior.steps) * prior.linked
        self.phi = covariance / _earlier(self.variance)
        fresh = self.variance - covariance * self.phi
        self.w = np.maximum(fresh, _LEAST_INNOVATION * self.variance)
        off = -self.phi / self.w
        self.entries = np.hstack([1 / self.w - _later(self.phi * off), off])
        self.roots, self.logdet = [None], prior.series.sum(np.log(self.w))

    def times(self, a: Array) -> Array:
        return self._passes(a)[1]

    def tangent(self, directions: Array, a: Array) -> Array:
        u, b = (x[:, None] for x in self._passes(a))
        dphi, dw = ((directions @ x)[:, :, None] for x in self._tangents)
        phi, w = self.phi[:, None, None], self.w[:, None, None]
        return recur(phi, dphi * _earlier(b) + dw * u + w * recur_back(phi, _later(dphi * u)))

    def derivatives(
        self, slopes: Sequence[Array], inverse: Array, left: Array, right: Array, curved: bool
    ) -> tuple[Array, Array]:
        """<G, K_jk> would need all of G, and is left at zero."""
        own, across = np.hsplit(inverse, 2)
        shortfall = self.phi * _earlier(own) - across
        by_w = (1 - (own + self.phi * (shortfall - across)) / self.w) / self.w
        (u, b), (v, c) = self._passes(left), self._passes(right)
        by_phi = 2 * shortfall / self.w - (u * _earlier(c) + v * _earlier(b)).sum(1)
        dphi, dw = self._tangents
        gradient = (dphi @ by_phi[..., None] + dw @ (by_w - (u * v).sum(1))[..., None])[..., 0]
        return gradient, np.zeros((*gradient.shape, gradient.shape[1]))

    def locate(self, term: TermRows) -> Located:
        """A new occasion depends only on the seen ones before and after it."""
        assert term.sites is not None
        prior, slots, Z = self.prior, self.prior.slots, columns(term)
        group, known = prior.known(term)
        after, seen = slots.search(group, term.sites.position)
        present = [~seen & (after > slots.bounds[group]), after < slots.bounds[group + 1]]
        sides = [np.maximum(after - 1, 0), np.minimum(after, slots.count - 1)]
        variance = self._covariance(term.sites, term.sites)
        ratios = [np.sqrt(variance / self.variance[:, side]) for side in sides]
        r, s = (
            np.where(has, self._covariance(term.sites, slots.sites[side]) * ratio / variance, 0)
            for has, side, ratio in zip(present, sides, ratios, strict=True)
        )
        fresh_r, fresh_s = np.maximum(1 - r**2, 1e-15), np.maximum(1 - s**2, 1e-15)
        total = fresh_r + fresh_s - fresh_r * fresh_s
        weights = (ratios[0] * r * fresh_s / total, ratios[1] * s * fresh_r / total)
        loadings = [
            loading(prior.unknowns, side, Z * np.where(known, weight, 0)[:, None])
            for side, weight in zip(sides, weights, strict=True)
        ]
        remainder = np.where(known & ~seen, variance * fresh_r * fresh_s / total, 0)
        return Located(loadings, remainder * Z[:, 0] ** 2)

    def _covariance(self, a: Sites, b: Sites) -> Array:
        return self.block.entries(self.theta, self.block.pairs(a, b))

    def _passes(self, a: Array) -> tuple[Array, Array]:
        """L'a and Ka."""
        u = recur_back(self.phi[:, None], a)
        return u, recur(self.phi[:, None], self.w[:, None] * u)

    @cached_property
    def _tangents(self) -> tuple[Array, Array]:
        """Of phi and w, (B, q, span)."""
        variance = self.block.tangents(self.theta, self.prior.alone)
        covariance = self.block.tangents(self.theta, self.prior.steps) * self.prior.linked
        phi = self.phi[:, None]
        excess = covariance - phi * _earlier(variance)
        dw = variance - phi * (covariance + excess)
        floored = (self.w <= _LEAST_INNOVATION * self.variance)[:, None]
        dphi = excess / _earlier(self.variance)[:, None]
        return dphi, np.where(floored, _LEAST_INNOVATION * variance, dw)


def _earlier(x: Array) -> Array:
    """Each slot's predecessor. What wraps round meets the first slot's phi, which is zero."""
    return np.roll(x, 1, axis=-1)


def _later(x: Array) -> Array:
    return np.roll(x, -1, axis=-1)
