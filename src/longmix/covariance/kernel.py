"""A correlation structure with its SDs: the covariance S R S of a residual or a latent term."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.covariance.blocks import VANISHED, Block, Parameter, Role
from longmix.covariance.occasions import Sites
from longmix.covariance.structure import Structure

# Beyond this |theta|, a correlation is within about 1e-7 of the end of its range.
_EDGE = 8.0
# So few pairs cost less than the calls that would look them up by lag.
_FEW_PAIRS = 400


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of sites, prepared once. The arrays broadcast to the shape of ``gaps``."""

    gaps: Array
    first: Codes
    second: Codes
    """Which SD each side takes."""
    by: Codes | None
    places: Codes | None = None
    """If given, the other arrays are a table of occasions or lags, and these places in it."""


class Kernel(Block):
    """Cov = s_a s_b R_ab, in working units.

    theta holds, for each level of ``by``, the log SDs (one, or one an occasion) and then the
    structure's parameters. Results have the batch axis, then the shape of the pairs.

    SDs are named ``sd(owner)`` and correlations ``rho(index)``; ``scale`` gives SDs their units.
    """

    def __init__(
        self,
        structure: Structure,
        owner: str,
        index: str,
        *,
        role: Role,
        scale: float = 1.0,
        factor: str | None = None,
        by: Sequence[str] = (),
    ) -> None:
        self.structure, self.scale = structure, scale
        labels = structure.occasions.labels
        sds = [f"{owner}:{label}" for label in labels] if structure.heterogeneous else [owner]
        self.sds, self.levels = len(sds), max(len(by), 1)
        names = [(f"sd({name})", "sd", role) for name in sds] + [
            (f"{symbol}({index}{':' if detail else ''}{detail})", kind, "serial")
            for symbol, detail, kind in structure.names()
        ]
        self.width = len(names)
        self.structures = [
            replace(structure, occasions=structure.occasions.of_level(level)) if by else structure
            for level in range(self.levels)
        ]
        """For each level of ``by``, whose own units set the range of its parameters."""
        self.parameters = tuple(
            Parameter(name + suffix, kind, slot, factor)  # type: ignore[arg-type]
            for suffix in [f"[{label}]" for label in by] or [""]
            for name, kind, slot in names
        )
        self.is_sd = np.arange(self.size) % self.width < self.sds
        self.is_nugget = (np.arange(1, self.size + 1) % self.width == 0) & structure.allows_ties
        """A structure that allows ties has a nugget, as its last parameter."""

    def start(self, strength: float = 0.5, sd: float = 0.7) -> Array:
        log_sds = np.full(self.sds, np.log(sd / self.structure.spread))
        return np.concatenate(
            [x for own in self.structures for x in (log_sds, own.start(strength))]
        )

    def sd_places(self, sites: Sites) -> Codes:
        """The place in theta of each site's log SD."""
        own = sites.occasion if self.sds > 1 else None
        places = np.zeros(sites.position.shape[1:], int) if own is None else own
        return places if sites.by is None else places + sites.by * self.width

    def pairs(self, a: Sites, b: Sites, distinct: Mask | None = None) -> Pairs:
        """Prepare the pairs (a, b), whose arrays broadcast.

        ``distinct`` marks pairs of different rows, which a nugget parts even at one position.
        """
        table = self._table
        if table is not None and a.occasion is not None and b.occasion is not None:
            m = len(self.structure.occasions.labels)
            places = (a.occasion + (0 if a.by is None else a.by * m)) * m + b.occasion
            seen = min(a.occasion.min(initial=0), b.occasion.min(initial=0)) >= 0
            if seen and places.size >= table.gaps.size:
                return self._by_lag(replace(table, places=places))
        return self._by_lag(self._listed(a, b, distinct))

    def entries(self, theta: Array, pairs: Pairs) -> Array:
        total = sum(
            SS * structure.correlation(shape, pairs.gaps)
            for _, SS, structure, shape in self._levels(theta, pairs)
        )
        return _spread_out(np.asarray(total), pairs)

    def matrix(self, theta: Array, sites: Sites, residual: bool = False) -> Array:
        """The covariance of one unit's m sites, (B, m, m)."""
        distinct = ~np.eye(sites.position.shape[1], dtype=bool) if residual else None
        return self.entries(theta, self.pairs(sites[:, None], sites[None, :], distinct))

    def tangents(self, theta: Array, pairs: Pairs) -> Array:
        """d entries / dtheta, (B, size, ...)."""
        out = np.empty((len(theta), self.size, *pairs.gaps.shape))
        for start, SS, structure, shape in self._levels(theta, pairs):
            middle = start + self.sds
            entries = SS * structure.correlation(shape, pairs.gaps)
            np.multiply(entries[:, None], self._counts(pairs), out=out[:, start:middle])
            jacobian = structure.jacobian(shape, pairs.gaps)
            np.multiply(SS[:, None], jacobian, out=out[:, middle : start + self.width])
        return _spread_out(out, pairs)

    def table_tangents(self, theta: Array) -> Array:
        """The tangents of the block-diagonal matrix over every level's listed occasions."""
        assert self._table is not None
        blocks = self.tangents(theta, self._table)
        size = self.levels * blocks.shape[-1]
        spread = blocks[..., None, :] * np.eye(self.levels)[:, None, :, None]
        return spread.reshape(*theta.shape, size, size)

    def pullback(self, theta: Array, pairs: Pairs, G: Array) -> Array:
        """The gradient of sum(G * entries), (B, size)."""
        G, parts = _gather_in(G, pairs), []
        counts = np.broadcast_to(self._counts(pairs), (self.sds, *pairs.gaps.shape))
        for _, SS, structure, shape in self._levels(theta, pairs):
            scaled = G * SS
            weighted = scaled * structure.correlation(shape, pairs.gaps)
            parts.append(weighted.reshape(len(G), -1) @ counts.reshape(self.sds, -1).T)
            parts.append(structure.pullback(shape, pairs.gaps, scaled))
        return np.hstack(parts)

    def curvature(self, theta: Array, pairs: Pairs, G: Array) -> Array:
        """The Hessian of sum(G * entries), (B, size, size)."""
        G, pairs = _gather_in(G, pairs), replace(pairs, places=None)
        B, H = len(theta), np.zeros((len(theta), self.size, self.size))
        tangents = self.tangents(theta, pairs).reshape(B, self.size, -1)
        counted = (G[:, None] * self._counts(pairs)).reshape(B, self.sds, -1)
        for start, SS, structure, shape in self._levels(theta, pairs):
            middle, end = start + self.sds, start + self.width
            by_sd = counted @ tangents[:, start:end].mT
            H[:, start:middle, start:end], H[:, start:end, start:middle] = by_sd, by_sd.mT
            if middle < end:
                H[:, middle:end, middle:end] = structure.curvature(shape, pairs.gaps, G * SS)
        return H

    def natural(self, theta: Array) -> Array:
        log_sd, shape = np.hsplit(theta.reshape(-1, self.width), [self.sds])
        values = np.hstack([self.scale * np.exp(log_sd), self.by_level("natural", shape)])
        return values.reshape(theta.shape)

    def working(self, values: Array) -> Array:
        sd, shape = np.hsplit(values.reshape(-1, self.width), [self.sds])
        log_sd = np.log(np.maximum(sd / self.scale, 1e-30))
        return np.hstack([log_sd, self.by_level("working", shape)]).reshape(values.shape)

    def folded(self, theta: Array) -> Array:
        if all(own.mirror is None for own in self.structures):
            return theta
        log_sd, shape = np.hsplit(theta.reshape(-1, self.width), [self.sds])
        return np.hstack([log_sd, self.by_level("folded", shape)]).reshape(theta.shape)

    def by_level(self, method: Literal["natural", "working", "folded"], shape: Array) -> Array:
        """Each level's map of its parameters, (B * levels, q), with levels varying fastest."""
        out = np.empty(shape.shape)
        for level, own in enumerate(self.structures):
            out[level :: self.levels] = getattr(own, method)(shape[level :: self.levels])
        return out

    def boundary(self, theta: Array, reference: float) -> dict[str, str]:
        found = {}
        values = self.natural(theta[None])[0]
        gone = (theta < np.log(VANISHED * reference / self.structure.spread)) & self.is_sd
        for place, parameter in enumerate(self.parameters):
            start = place - place % self.width
            if gone[place]:
                found[parameter.name] = f"The variance behind {parameter.name} is zero."
            elif gone[start : start + self.sds].all():
                found[parameter.name] = found[self.parameters[start].name]
            elif not self.is_sd[place] and self._at_edge(theta, place):
                value = f"{parameter.name} = {values[place]:.4g}"
                found[parameter.name] = f"{value} is at the end of its range."
        return found

    def _at_edge(self, theta: Array, place: int) -> bool:
        """Whether a parameter is so extreme that R has stopped responding to it.

        Other extreme ones may follow it, as an MA term does to cancel a unit root.
        """
        level, own = divmod(place, self.width)
        structure, shape = self.structures[level], theta.reshape(-1, self.width)[level, self.sds :]
        if structure.needs_listed_occasions:
            return bool(abs(theta[place]) > _EDGE)
        if abs(theta[place]) <= 1:
            return False
        if structure.exchangeable and theta[place] < np.log(VANISHED) / 2:
            return True
        occasions = structure.occasions
        if structure.index in ("line", "space"):
            gaps = np.geomspace(occasions.least, occasions.extent + 1, 24)
            gaps = np.append(gaps, 1e-300) if occasions.tied else gaps
        else:
            gaps = np.unique(np.round(np.geomspace(1, occasions.extent + 1, 12)))
        J = np.nan_to_num(structure.jacobian(shape[None], gaps)[0])
        slope = J[own - self.sds]
        others = J[(np.abs(shape) > 1) & (np.arange(len(J)) != own - self.sds)].T
        left = slope - others @ np.linalg.lstsq(others, slope)[0]
        return bool(min(np.abs(slope).max(), np.abs(left).max()) < 1e-6)

    @cached_property
    def _table(self) -> Pairs | None:
        occasions = self.structure.occasions
        if not occasions.labels or self.structure.allows_ties:
            return None
        shape = (self.levels, len(occasions.labels))
        by, occasion = np.indices(shape)
        sites = Sites(occasions.positions[:, occasion], occasion, by)
        return self._listed(sites[:, :, None], sites[:, None, :], None)

    def _listed(self, a: Sites, b: Sites, distinct: Mask | None) -> Pairs:
        gaps = self.structure.gaps(a, b)
        if distinct is not None and self.structure.allows_ties:
            gaps = np.where(distinct, np.maximum(gaps, 1e-300), gaps)
        common = np.zeros([1] * gaps.ndim, int)
        if not self.structure.heterogeneous:
            return Pairs(gaps, common, common, a.by)
        assert a.occasion is not None and b.occasion is not None
        return Pairs(gaps, a.occasion, b.occasion, a.by)

    def _by_lag(self, pairs: Pairs) -> Pairs:
        """The pairs as places in a table of lags, if that is shorter and only the lag matters."""
        own, gaps = self.structure, pairs.gaps
        varied = own.heterogeneous or own.needs_listed_occasions or own.walk or self.levels > 1
        if own.index != "grid" or varied or gaps.size < _FEW_PAIRS or gaps.max() > gaps.size / 4:
            return pairs
        if (np.rint(gaps) != gaps).any():
            return pairs
        lags, common = gaps.astype(np.intp), np.zeros(1, int)
        places = lags if pairs.places is None else lags.take(pairs.places)
        return Pairs(np.arange(lags.max() + 1.0), common, common, None, places)

    def _levels(self, theta: Array, pairs: Pairs) -> Iterator[tuple[int, Array, Structure, Array]]:
        """Each level's first place in theta, s_a s_b (0 elsewhere), structure and parameters."""
        for level, structure in enumerate(self.structures):
            start = level * self.width
            log_sd, shape = np.hsplit(theta[:, start : start + self.width], [self.sds])
            # An occasion that the fit never saw, coded -1, has no SD.
            sd = np.hstack([np.exp(log_sd), np.full((len(theta), 1), np.nan)])
            SS = sd[:, pairs.first] * sd[:, pairs.second]
            yield start, SS * (pairs.by == level) if self.levels > 1 else SS, structure, shape

    def _counts(self, pairs: Pairs) -> Array:
        """How often each SD enters each pair, (sds, ...)."""
        which = np.arange(self.sds).reshape(-1, *[1] * pairs.gaps.ndim)
        return 1.0 * (pairs.first == which) + (pairs.second == which)


def _spread_out(values: Array, pairs: Pairs) -> Array:
    if pairs.places is None:
        return values
    return np.take(values.reshape(*values.shape[: -pairs.gaps.ndim], -1), pairs.places, axis=-1)


def _gather_in(G: Array, pairs: Pairs) -> Array:
    """The adjoint of ``_spread_out``."""
    if pairs.places is None:
        return G
    cells = pairs.gaps.size
    places = pairs.places.ravel() + cells * np.arange(len(G))[:, None]
    sums = np.bincount(places.ravel(), G.ravel(), cells * len(G))
    return np.asarray(sums, float).reshape(len(G), *pairs.gaps.shape)
