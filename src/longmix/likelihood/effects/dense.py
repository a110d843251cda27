"""A latent process of any structure: a node for each level, with Λ the root of its own K."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel, Sites
from longmix.design import TermRows
from longmix.errors import ModelError
from longmix.likelihood.effects.prior import Located, Prior, PriorAt, columns, loading
from longmix.likelihood.effects.slots import Slots
from longmix.linalg.indexing import Groups
from longmix.linalg.ordering import Nodes
from longmix.linalg.panels import Panel, Runs, find_runs, make_panels
from longmix.linalg.stacks import cholesky, diagonal, lower_inverse, product, transposed

MOST_DENSE_ENTRIES = 25_000_000
"""In the covariance matrices of all a term's levels together: one level of 5,000 occasions."""


class Dense(Prior):
    """Levels with similar numbers of occasions form a set, padded with independent unknowns."""

    def __init__(self, block: Kernel, term: TermRows, slots: Slots, start: int) -> None:
        self.block, self.slots, self.levels = block, slots, slots.levels
        runs = Runs(None, slots.bounds)
        self.reach = int(runs.sizes.max())
        if runs.sizes @ runs.sizes > MOST_DENSE_ENTRIES:
            raise ModelError(
                f"The latent process behind {block.parameters[0].name} needs "
                f"{runs.sizes @ runs.sizes:,} covariances, for levels of up to {self.reach:,} "
                f"positions, and the limit is {MOST_DENSE_ENTRIES:,}. Round the positions, or use "
                "ar1, car1 or a walk, whose cost is linear."
            )
        self.panels = make_panels(runs, 2 * slots.count + 10**6)
        self.sets, self.pairs, self.unknown = [], [], np.empty(slots.count, int)
        for panel in self.panels:
            first = self.sets[-1].stop if self.sets else start
            width, count = panel.rows.shape
            self.sets.append(Nodes(first, width, count, peers=len(self.levels)))
            self.unknown[panel.rows[panel.present]] = self.sets[-1].unknowns[panel.present]
            sites = slots.sites[panel.rows]
            self.pairs.append(block.pairs(sites[:, None], sites[None]))
        self.span = slice(start, self.sets[-1].stop)
        self.loadings = [loading(self.unknown[None], slots.of_row, columns(term))]

    def at(self, theta: Array, floor: Array | None) -> "DenseAt":
        return DenseAt(self, theta)

    @property
    def owners(self) -> Codes:
        return np.hstack([self.slots.group[panel.rows.ravel()] for panel in self.panels])

    def sums(self) -> tuple[Array, Groups]:
        weights = np.hstack([panel.present.ravel() for panel in self.panels]).astype(float)
        return weights[None], Groups(self.owners, len(self.levels))

    def listing(self) -> TermRows:
        return self.slots.listing()

    def split(self, a: Array) -> list[Array]:
        """(..., span) as (..., m, levels) for each set."""
        pieces = np.split(a, [nodes.start - self.span.start for nodes in self.sets[1:]], axis=-1)
        shapes = ((*a.shape[:-1], *panel.rows.shape) for panel in self.panels)
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


class DenseAt(PriorAt):
    def __init__(self, prior: Dense, theta: Array) -> None:
        self.prior, self.block, self.theta = prior, prior.block, theta
        self.masks = [panel.present[:, None] & panel.present for panel in prior.panels]
        self.K = []
        for panel, pairs, mask in zip(prior.panels, prior.pairs, self.masks, strict=True):
            K = self.block.entries(theta, pairs) * mask
            # A smooth kernel is singular to rounding error, and this much gives it a root.
            diagonal(K)[...] = diagonal(K) * (1 + 2e-15 * (20 + len(mask))) + ~panel.present
            self.K.append(K)
        self.roots: list[Array] = [cholesky(K) for K in self.K]
        self.entries, self.logdet = theta[:, :0], np.zeros((len(theta), 1))

    def times(self, a: Array) -> Array:
        return _joined([product(x, K) for x, K in zip(self.prior.split(a), self.K, strict=True)])

    def tangent(self, directions: Array, a: Array) -> Array:
        parts = []
        for x, pairs, mask in zip(self.prior.split(a), self.prior.pairs, self.masks, strict=True):
            tangents = self.block.tangents(self.theta, pairs)
            change = directions @ tangents.reshape(*self.theta.shape, -1)
            parts.append(product(x[:, None], change.reshape(*change.shape[:2], *mask.shape) * mask))
        return _joined(parts)

    def derivatives(
        self, slopes: Sequence[Array], inverse: Array, left: Array, right: Array, curved: bool
    ) -> tuple[Array, Array]:
        B, q = self.theta.shape
        gradient, curvature, prior = np.zeros((B, q)), np.zeros((B, q, q)), self.prior
        sets = (slopes, prior.split(left), prior.split(right), prior.pairs, self.masks)
        for slope, one, other, pairs, mask in zip(*sets, strict=True):
            G = (slope - product(transposed(one), other)) * mask
            gradient += self.block.pullback(self.theta, pairs, G)
            if curved:
                curvature += self.block.curvature(self.theta, pairs, G)
        return gradient, curvature

    def locate(self, term: TermRows) -> Located:
        """A seen occasion is its own unknown, and any other is kriged from its level's."""
        assert term.sites is not None
        prior, Z = self.prior, columns(term)
        group, known = prior.known(term)
        slot, seen = prior.slots.search(group, term.sites.position)
        direct = loading(prior.unknown[None], slot * seen, Z * (seen & known))
        new = np.flatnonzero(known & ~seen)
        if not new.size:
            return Located([direct])
        bounds = prior.slots.bounds
        steps = np.arange(np.diff(bounds)[group[new]].max())[:, None]
        weights = np.zeros((len(self.theta), len(steps), len(group)))
        remainder = np.zeros((len(self.theta), len(group)))
        for number, panel in enumerate(prior.panels):
            members = prior.slots.group[panel.rows[0]]
            node = np.full(len(prior.levels), -1)
            node[members] = np.arange(len(members))
            rows = new[node[group[new]] >= 0]
            for batch in make_panels(find_runs(group[rows]), len(rows)) if rows.size else ():
                at = rows[batch.rows]
                found = self._kriged(number, panel, node[group[at[0]]], term.sites[at])
                weights[:, : len(panel.rows), at] = found[0][:, : len(steps)]
                remainder[:, at] = found[1]
        unknowns = prior.unknown[np.minimum(bounds[:-1] + steps, bounds[1:] - 1)]
        kriged = loading(unknowns, group, weights * Z)
        return Located([direct, kriged], remainder * Z[:, 0] ** 2)

    def _kriged(self, number: int, panel: Panel, nodes: Codes, new: Sites) -> tuple[Array, Array]:
        """K^-1 k, (B, m, r, N), and k(0) - k'K^-1 k, for r new sites of each of N nodes."""
        block, old = self.block, self.prior.slots.sites[panel.rows[:, None, nodes]]
        k = block.entries(self.theta, block.pairs(old, new[None])) * panel.present[:, None, nodes]
        whitener = self._whiteners[number][..., nodes]
        half = product(whitener, k)
        left = block.entries(self.theta, block.pairs(new, new)) - (half**2).sum(1)
        return product(transposed(whitener), half), np.maximum(left, 0)

    @cached_property
    def _whiteners(self) -> list[Array]:
        return [lower_inverse(root) for root in self.roots]


def _joined(parts: list[Array]) -> Array:
    flat = [part.reshape(*part.shape[:-2], part.shape[-2] * part.shape[-1]) for part in parts]
    return np.concatenate(flat, axis=-1)
