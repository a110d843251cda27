"""All of a model's random terms on some rows: b ~ N(0, K), and the predictors gain Ab.

Given weights W, the effects' covariance is Σ = (K^-1 + H)^-1, for H = A'WA.
"""

from collections.abc import Iterator

import numpy as np

from longmix.arrays import Array, Codes, slices
from longmix.covariance import Cholesky, Kernel
from longmix.design import Rows, TermRows
from longmix.likelihood.effects.centred import Centred
from longmix.likelihood.effects.dense import Dense
from longmix.likelihood.effects.markov import Markov
from longmix.likelihood.effects.ordinary import Ordinary
from longmix.likelihood.effects.prior import Prior, PriorAt
from longmix.likelihood.effects.slots import Slots
from longmix.likelihood.effects.walk import Walk
from longmix.likelihood.model import Model
from longmix.linalg.factor import Factor
from longmix.linalg.indexing import consecutive
from longmix.linalg.loadings import CrossProducts, apply, collect
from longmix.linalg.plan import Plan

# Shorter Markov series stay dense, which loses no digits as their correlation nears 1.
_SHORTEST_BAND = 17
# Where Λ must be invertible, a variance is at least this share of a level's sampling variance.
_LEAST_VARIANCE = 1e-11
# Floats that a batch of points may take.
_BATCH_FLOATS = 2**22


class System:
    """The unknowns, the pattern of H and the plan of its elimination. Vectors are (B, c, size).

    ``pairs`` of rows have entries of W between them. ``dense`` forgoes the Markov shortcut.
    """

    def __init__(
        self,
        model: Model,
        rows: Rows,
        means: int = 1,
        pairs: tuple[Codes, Codes] | None = None,
        dense: bool = False,
    ) -> None:
        self.model, self.rows, self.means = model, rows, means
        self.priors: list[Prior] = []
        """One for each random term."""
        self.size = 0
        for block, term, coded in zip(model.terms, model.coding.random, rows.random, strict=True):
            self.priors.append(_prior(block, coded, self.size, term.constrained, dense))
            self.size = self.priors[-1].sets[-1].stop
        self.places = model.slices[: len(model.terms)]
        self.q = sum(block.size for block in model.terms)
        self.loadings = [loading for prior in self.priors for loading in prior.loadings]
        self.cross = CrossProducts(self.loadings, rows.n, pairs)
        owners: list[CrossProducts | Prior] = [self.cross, *self.priors]
        self.plan = Plan(
            [nodes for prior in self.priors for nodes in prior.sets],
            np.concatenate([owner.first for owner in owners]),
            np.concatenate([owner.second for owner in owners]),
        )
        self.own_entries = consecutive([len(owner.first) for owner in owners])
        self.own_sets = consecutive([len(prior.sets) for prior in self.priors])

    def apply(self, b: Array) -> Array:
        """Ab, (B, c, means, n)."""
        return apply(self.loadings, b, self.means, self.rows.n)

    def collect(self, v: Array) -> Array:
        """A'v, for v of shape (B, c, means, n)."""
        return collect(self.loadings, v, self.size)

    def at(self, theta: Array, weight: Array) -> list[PriorAt]:
        """The terms at each row of theta. ``weight``, (B,), is the typical size of W."""
        rooted = {span.set for span in self.plan.spans}
        found = []
        for prior, place, sets in zip(self.priors, self.places, self.own_sets, strict=True):
            floor = None
            if isinstance(prior, Centred) or sets.start in rooted:
                information = np.maximum(weight, 1e-6) * self.rows.n / len(prior.levels)
                floor = np.sqrt(_LEAST_VARIANCE / information)
            found.append(prior.at(theta[:, place], floor))
        return found

    def footprint(self, floats: int = 0) -> int:
        """About how many floats a point takes, with further ``floats`` of the caller's."""
        return 4 * self.plan.spare + floats + 1

    def batches(self, count: int, floats: int = 0) -> Iterator[slice]:
        """Slices of ``count`` points that fit in memory, if each needs further ``floats``."""
        return slices(count, _BATCH_FLOATS // self.footprint(floats))


class Factored:
    """The system at B points, for H given as its entries, (B, entries)."""

    def __init__(self, system: System, priors: list[PriorAt], H: Array) -> None:
        self.system, self.priors, self.H = system, priors, H
        self.factor = self.fresh_factor()
        self.logdet: Array = sum((prior.logdet.sum(1) for prior in priors), self.factor.logdet)
        """log|I + KH|, (B,)."""

    def fresh_factor(self) -> Factor:
        values = np.hstack([self.H, *(prior.entries for prior in self.priors)])
        roots = [root for prior in self.priors for root in prior.roots]
        return Factor(self.system.plan, values, roots)

    def times_H(self, x: Array) -> Array:
        return self.system.cross.times(self.H, x)

    def trace(self) -> Array:
        """tr(HΣ), (B,): the effective number of random effects."""
        return self.system.cross.trace(self.H, self._inverse)

    def row_covariances(self) -> tuple[Array, Array]:
        """AΣA' for each row, (B, means, means, n), and for each pair, (B, pairs)."""
        return self.system.cross.covariances(self._inverse, self.system.means)

    def tangent(self, directions: Array, a: Array) -> Array:
        """dK a, (B, r, c, size), for directions of shape (B or 1, r, q)."""
        system, out = self.system, np.zeros((len(a), directions.shape[1], *a.shape[1:]))
        for prior, place, at in zip(system.priors, system.places, self.priors, strict=True):
            moving = np.flatnonzero(directions[..., place].any((0, 2)))
            if moving.size:
                change = at.tangent(directions[:, moving, place], a[..., prior.span])
                out[..., prior.span][:, moving] = change
        return out

    def derivatives(self, left: Array, right: Array, curved: bool = True) -> tuple[Array, Array]:
        """<G, K_j>, (B, q), and <G, K_jk>, for G = d logdet / dK less the sum of left right'."""
        system, B = self.system, len(left)
        gradient, curvature = np.zeros((B, system.q)), np.zeros((B, system.q, system.q))
        for number, at in enumerate(self.priors):
            span, place = system.priors[number].span, system.places[number]
            slopes = self.factor.slopes[system.own_sets[number]]
            inverse = self.factor.entries[:, system.own_entries[number + 1]]
            found = at.derivatives(slopes, inverse, left[..., span], right[..., span], curved)
            gradient[:, place] += found[0]
            curvature[:, place, place] += found[1]
        return gradient, curvature

    @property
    def _inverse(self) -> Array:
        return self.factor.entries[:, self.system.own_entries[0]]


def _prior(
    block: Cholesky | Kernel, term: TermRows, start: int, constrained: bool, dense: bool
) -> Prior:
    prior: Prior
    if isinstance(block, Cholesky):
        prior = Ordinary(block, term, start)
    elif block.structure.walk:
        return Walk(block, term, start, constrained)
    else:
        slots = Slots(term)
        banded = block.structure.markov and np.diff(slots.bounds).max() >= _SHORTEST_BAND
        prior = (Markov if banded and not dense else Dense)(block, term, slots, start)
    return Centred(prior) if constrained else prior
