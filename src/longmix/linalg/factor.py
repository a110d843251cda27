"""A factored system: its log-determinant, solves, draws and selected inverse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longmix.arrays import Array, Codes
from longmix.linalg.indexing import add_at, renumber, run_starts
from longmix.linalg.plan import Plan
from longmix.linalg.root import Root
from longmix.linalg.tiers import Eliminated

# Entries of Σ that are gathered at once for pairs outside the pattern.
_GATHERED = 2**20


@dataclass(frozen=True)
class Forward:
    """Right-hand sides F, half solved."""

    gram: Array
    """F'ΣF, (B, c, c): what elimination subtracts from a dense border."""
    halves: list[Array]
    x: Array
    """Holds the root's part of the solution."""


@dataclass(frozen=True)
class _Inverse:
    entries: Array
    slopes: list[Array]


class Factor:
    """Σ = (D^-1 + H)^-1 at B points, where D = ΛΛ' is block diagonal and may be singular.

    ``values``, (B, entries), are those of H. ``roots`` holds Λ for each set of nodes, as
    (B, k, k, count or 1), or None for a set without one. ``logdet``, (B,), is log|I + Λ'HΛ|,
    and NaN where that matrix is not positive definite. Vectors are (B, c, size).
    """

    def __init__(self, plan: Plan, values: Array, roots: Sequence[Array | None]) -> None:
        self.plan = plan
        storage = self._storage = np.zeros((len(values), plan.spare + 1))
        add_at(storage, plan.places, values)
        self._tiers = [Eliminated(plan, tier, storage, roots[tier.set]) for tier in plan.tiers]
        self._root = Root(plan, storage, roots) if plan.root.size else None
        parts = (tier.log_pivots.sum((1, 2)) for tier in self._tiers)
        self.logdet: Array = sum(parts, np.zeros(len(values)))
        if self._root:
            self.logdet += self._root.log_pivots.sum(1)

    def log_pivots(self) -> Array:
        """Each unknown's share of ``logdet``, (B, size)."""
        out = np.empty((len(self._storage), self.plan.size))
        for tier in self._tiers:
            out[:, tier.tier.unknowns] = tier.log_pivots
        if self._root:
            out[:, self.plan.root] = self._root.log_pivots
        return out

    def forward(self, F: Array) -> Forward:
        x = self._zeros(F.shape[1])
        x[..., :-1] = F
        halves = [tier.forward(x) for tier in self._tiers]
        gram = np.zeros((*x.shape[:2], x.shape[1]))
        for tier, y in zip(self._tiers, halves, strict=True):
            flat = y.reshape(*x.shape[:2], tier.tier.unknowns.size)
            gram += tier.sign * (flat @ flat.mT)
        if self._root and F.shape[1]:
            left = x.take(self.plan.root, axis=-1)
            solved = x[..., self.plan.root] = self._root.solve(left.copy())
            gram += left @ solved.mT
        return Forward((gram + gram.mT) / 2, halves, x)

    def backward(self, forward: Forward) -> Array:
        """ΣF."""
        return self._substitute(forward.x, forward.halves)

    def solve(self, F: Array) -> Array:
        return self.backward(self.forward(F))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Draws from N(0, Σ), (B, count, size). Call this before ``slopes`` or ``entries``.

        Noise takes the place of half-solved values, except at multipliers, whose own values
        then cancel whatever the noise has added to their constraints.
        """
        x, halves = self._zeros(count), []
        for tier in self._tiers:
            noise = rng.standard_normal((len(x), count, *tier.tier.unknowns.shape))
            halves.append(tier.forward(x, noise if tier.sign > 0 else None))
        if self._root:
            noise = rng.standard_normal((len(x), count, len(self.plan.root)))
            x[..., self.plan.root] = self._root.colour(noise)
        return self._substitute(x, halves)

    @property
    def slopes(self) -> list[Array]:
        """d logdet / dD for each set of nodes that has a Λ, (B, k, k, count)."""
        return self._inverted.slopes

    @cached_property
    def entries(self) -> Array:
        """Σ at the plan's entries, (B, entries)."""
        return self._inverted.entries.take(self.plan.places, axis=-1)

    def covariance(self, i: Codes, j: Codes) -> Array:
        """Σ at any pairs of unknowns, (B, ...). The arrays broadcast."""
        places = self.plan.place(i, j)
        out = self._inverted.entries.take(places, axis=-1)
        outside = (places == self.plan.spare) & (np.maximum(i, j) < self.plan.size)
        if outside.any():
            i, j = self.plan.ordered(*(side[outside] for side in np.broadcast_arrays(i, j)))
            keys, back = renumber(i * self.plan.size + j)
            i, j = np.divmod(keys, self.plan.size)
            widths = np.array([tier.shape[1] for tier in self.plan.tiers])[self.plan.tier_of[i]]
            cuts = run_starts(np.cumsum(widths) * len(out) // _GATHERED)[1:]
            found = map(self._beyond_pattern, np.split(i, cuts), np.split(j, cuts))
            out[:, outside] = np.hstack(list(found))[:, back]
        return out

    def _beyond_pattern(self, i: Codes, j: Codes) -> Array:
        """An earlier unknown i covaries with a later j only through its neighbours."""
        pair, neighbour, weight = [], [], []
        for number in renumber(self.plan.tier_of[i])[0]:
            tier = self._tiers[number]
            mine = np.flatnonzero(self.plan.tier_of[i] == number)
            nodes = self.plan.sets[tier.tier.set]
            row, slot = (i[mine] - nodes.start) // nodes.count, self.plan.slot[i[mine]]
            neighbours = tier.tier.neighbours[:, slot]
            neighbour.append(neighbours.ravel())
            pair.append(np.tile(mine, len(neighbours)))
            weights = tier.regression().swapaxes(1, 2)[:, :, row, slot]
            weight.append(weights.reshape(len(weights), -1))
        pairs, out = np.concatenate(pair), np.zeros((len(self._storage), len(i)))
        further = self.covariance(np.concatenate(neighbour), j[pairs])
        add_at(out, pairs, np.hstack(weight) * further)
        return out

    @cached_property
    def _inverted(self) -> _Inverse:
        """Overwrite the storage with Σ, from the root down."""
        B = len(self._storage)
        slopes = [np.zeros((B, nodes.width, nodes.width, nodes.count)) for nodes in self.plan.sets]
        self._storage[:, -1] = 0
        for span, block in self._root.invert() if self._root else ():
            slopes[span.set][..., span.nodes] = block
        for tier in reversed(self._tiers):
            slopes[tier.tier.set][..., tier.tier.nodes] = tier.invert(self._storage)
        return _Inverse(self._storage, slopes)

    def _zeros(self, columns: int) -> Array:
        return np.zeros((len(self._storage), columns, self.plan.size + 1))

    def _substitute(self, x: Array, halves: list[Array]) -> Array:
        for tier, y in zip(reversed(self._tiers), reversed(halves), strict=True):
            tier.backward(x, y)
        return x[..., :-1]
