"""The random effects given the data, for every model and family.

Given beta, b ~ N(mode - J (beta - its estimate), Σ) with J = ΣA'WX: exactly for a Gaussian
response, and in Laplace's approximation for any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from longmix.arrays import Array, Codes, slices
from longmix.covariance import Sites, semidefinite_root
from longmix.design import Rows, TermRows
from longmix.likelihood.effects import Factored
from longmix.likelihood.effects.prior import Located
from longmix.linalg.loadings import CrossProducts, Loading, apply
from longmix.parallel import Chunks, LocalChunks, add_up

# Floats that the rows being predicted at once may take in each array.
_ROW_FLOATS = 2**20


class ConditionalEffects:
    """The effects at B points. ``predictor`` is for B = 1, and all else has the batch axis.

    ``mode``, (B, size), ``sensitivity`` J', (B, P, size), and beta's ``vcov``, (B, P, P), are in
    working units: multiples of ``Model.scale``. No variance is computed until it is asked for.
    ``drift``, (B, q, size), is the mode's derivative in theta, where thresholds, inflation or a
    dispersion move it. The effects' own variances are taken as known.
    """

    def __init__(
        self,
        factored: Factored,
        mode: Array,
        sensitivity: Array,
        vcov: Array,
        drift: Array | None = None,
    ) -> None:
        self.factored, self.system = factored, factored.system
        self.scale = self.system.model.scale
        self.mode, self.sensitivity, self.vcov, self.drift = mode, sensitivity, vcov, drift

    def predictor(self, rows: Rows, variance: bool = True) -> tuple[Array, Array | None]:
        """The mean of Zb, (means, n), and the variance of X beta + Zb, in the link's units."""
        return self.mean(rows)[0], self.variance(rows)[0] if variance else None

    def mean(self, rows: Rows | None = None) -> Array:
        """Of Zb, (B, means, n), in the link's units; by default for the fitted rows."""
        return self.apply(self.mode[:, None], rows)[:, 0]

    def apply(self, b: Array, rows: Rows | None = None) -> Array:
        """Zb, (B, c, means, n), in the link's units, for unknowns (B, c, size) such as ``draw``'s.

        A new occasion of a latent process gets its mean given the seen ones.
        """
        system = self.system
        if rows is None or rows is system.rows:
            return system.apply(self.scale * b)
        parts = (
            apply(self._locate(piece.random)[0], b, system.means, piece.n)
            for piece in self._pieces(rows)
        )
        return self.scale * np.concatenate([np.zeros((*b.shape[:2], system.means, 0)), *parts], -1)

    @cached_property
    def derivatives(self) -> Array:
        """Of the mode in beta (in link units) and, if it drifts, theta: (B, P or P + q, size)."""
        by_beta = -self.sensitivity / self.scale
        return by_beta if self.drift is None else np.concatenate([by_beta, self.drift], 1)

    def slopes(self, rows: Rows) -> Array:
        """``derivatives`` for the mean of Zb, (B, P or P + q, means, n)."""
        return self.apply(self.derivatives, rows)

    def innovation(self, rows: Rows) -> Array:
        """The variance of processes at new occasions given the seen ones, (B, n), in link units."""
        B = len(self.mode)
        parts = (
            np.broadcast_to(self._locate(piece.random).remainder, (B, piece.n))
            for piece in self._pieces(rows)
        )
        return self.scale**2 * np.maximum(np.hstack([np.zeros((B, 0)), *parts]), 0)

    def variance(self, rows: Rows | None = None, beta_known: bool = False) -> Array:
        """Of X beta + Zb, or of Zb given beta, (B, means, n), in the link's units."""
        return _diagonal(self.covariance(rows, beta_known))

    def covariance(self, rows: Rows | None = None, beta_known: bool = False) -> Array:
        """``variance`` with the covariances among a row's means, (B, means, means, n)."""
        system = self.system
        if rows is None or rows is system.rows:
            out = self.factored.row_covariances()[0]
            if not beta_known:
                self._add_from_beta(out, system.loadings, system.rows.X)
        else:
            parts = [np.zeros((len(self.mode), system.means, system.means, 0))]
            for piece in self._pieces(rows):
                parts.append(self.spread(self._locate(piece.random), piece.X, beta_known))
            out = np.concatenate(parts, -1)
        return np.multiply(out, self.scale**2, out=out)

    def spread(self, located: Located, X: Array, beta_known: bool) -> Array:
        """``covariance`` in working units, for rows that are already placed."""
        cross, means = CrossProducts(located.loadings, len(X)), self.system.means
        entries = self.factored.factor.covariance(cross.first, cross.second)
        out = cross.covariances(entries, means)[0]
        out += np.eye(means)[..., None] * located.remainder[:, None, None]
        if not beta_known:
            self._add_from_beta(out, located.loadings, X)
        return out

    def draw(self, count: int, rng: np.random.Generator, shift: Array | None = None) -> Array:
        """Joint draws of the unknowns, (B, count, size), in working units.

        ``shift``, (B, count, P), holds draws of beta less its estimate, in working units too.
        """
        draws = self.mode[:, None] + self.factored.fresh_factor().draw(count, rng)
        return draws if shift is None else draws - shift @ self.sensitivity

    def levels(self, terms: Sequence[int]) -> "LevelEffects":
        """The effects of some ordinary terms that share a factor, by their numbers."""
        priors = [self.system.priors[number] for number in terms]
        unknowns = np.vstack([prior.sets[0].unknowns for prior in priors]).T
        return LevelEffects(self, priors[0].levels, unknowns)

    def process(self, term: int) -> "ProcessEffects":
        """A structured term's process, by the term's number."""
        listing = self.system.priors[term].listing()
        assert listing.sites is not None
        terms = [listing if i == term else None for i in range(len(self.system.model.terms))]
        return ProcessEffects(self, listing.group, listing.sites, self._locate(terms)[0])

    def _pieces(self, rows: Rows) -> list[Rows]:
        reach = max((prior.reach for prior in self.system.priors), default=1)
        step = max(_ROW_FLOATS // (len(self.mode) * max(reach, 4)), 256)
        return [rows.take(some) for some in slices(rows.n, step)]

    def _locate(self, terms: Sequence[TermRows | None]) -> Located:
        pairs = zip(self.factored.priors, terms, strict=True)
        found = [prior.locate(term) for prior, term in pairs if term is not None]
        remainder = sum((part.remainder for part in found), np.zeros((1, 1)))
        return Located([loading for part in found for loading in part.loadings], remainder)

    def _add_from_beta(self, out: Array, loadings: list[Loading], X: Array) -> None:
        """Add (x - J'z)' vcov (x - J'z), as a sum over the columns of a root of vcov."""
        (n, p), (B, means) = X.shape, out.shape[:2]
        for some in slices(means * p, min(8 * _ROW_FLOATS // out.size, p // 6)):
            columns = self._root.mT[:, some]
            change = (columns.reshape(-1, p) @ X.T).reshape(B, -1, means, n)
            for loading in loadings:
                change[:, :, loading.predictor] -= loading.times(self._shifts[:, some])
            out += np.einsum("bcin,bcjn->bijn", change, change)

    @cached_property
    def _root(self) -> Array:
        return semidefinite_root(self.vcov)

    @cached_property
    def _shifts(self) -> Array:
        return self._root.mT @ self.sensitivity


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """The k working effects of each level, term after term. ``Cholesky.basis`` gives the user's."""

    given: ConditionalEffects
    codes: Codes
    """(levels,) places in the factor's labels: those that the rows hold, in order."""
    unknowns: Codes
    """(levels, k) places in ``draw``'s last axis."""

    @property
    def mean(self) -> Array:
        """(B, levels, k)."""
        return self.given.mode[:, self.unknowns]

    @property
    def derivatives(self) -> Array:
        """Of the mean in the parameters, (B, levels, k, P or P + q)."""
        return np.moveaxis(self.given.derivatives[..., self.unknowns], 1, -1)

    def covariance(self) -> Array:
        """Given the parameters, (B, levels, k, k)."""
        factor = self.given.factored.factor
        return factor.covariance(self.unknowns[..., None], self.unknowns[:, None])


@dataclass(frozen=True, eq=False)
class ProcessEffects:
    """A process at each level's occasions, in working units; ``Kernel.scale`` gives the user's.

    Values are (B, means, slots), ordered by level and position. A walk lists its whole grid.
    """

    given: ConditionalEffects
    codes: Codes
    """(slots,) places in the factor's labels."""
    sites: Sites
    loadings: list[Loading]

    @property
    def mean(self) -> Array:
        return self.apply(self.given.mode[:, None])[:, 0]

    def apply(self, b: Array) -> Array:
        """The process, (B, c, means, slots), for unknowns (B, c, size) such as draws."""
        return apply(self.loadings, b, self.given.system.means, len(self.codes))

    def variance(self, beta_known: bool = False) -> Array:
        X = np.zeros((len(self.codes), self.given.system.rows.X.shape[1]))
        return _diagonal(self.given.spread(Located(self.loadings), X, beta_known))


@dataclass(frozen=True)
class ChunkedEffects:
    """The effects of chunks that stay where they are. A row's levels all lie in one of them."""

    chunks: Chunks[ConditionalEffects]

    def predictor(self, rows: Rows, variance: bool = True) -> tuple[Array, Array | None]:
        found = self.chunks.map(ConditionalEffects.predictor, rows, variance)
        mean, spread = add_up(found)
        if variance:
            # Every chunk has counted the variance of X beta.
            spread = spread - sum(self.chunks.map(_fixed_variance, rows.X)[1:])
        return mean, spread

    def covariance(self, rows: Rows, beta_known: Literal[True]) -> Array:
        return add_up(self.chunks.map(ConditionalEffects.covariance, rows, beta_known))

    def slopes(self, rows: Rows) -> Array:
        return add_up(self.chunks.map(ConditionalEffects.slopes, rows))

    def innovation(self, rows: Rows) -> Array:
        return add_up(self.chunks.map(ConditionalEffects.innovation, rows))


def gathered(chunks: Chunks[ConditionalEffects]) -> ConditionalEffects | ChunkedEffects:
    """One ``Conditional`` for all the chunks."""
    if isinstance(chunks, LocalChunks) and len(chunks.items) == 1:
        return chunks.items[0]
    return ChunkedEffects(chunks)


def _fixed_variance(given: ConditionalEffects, X: Array) -> Array:
    return given.scale**2 * _diagonal(given.spread(Located([]), X, False))[0]


def _diagonal(blocks: Array) -> Array:
    """(B, means, means, n) to variances, (B, means, n), which rounding may not make negative."""
    return np.maximum(np.einsum("biin->bin", blocks), 0)
