"""Random walks on a grid of m steps, with a banded precision.

An intrinsic walk of order d is a proper one, tied down at d points, plus a polynomial whose d
coefficients have a flat prior. Keeping the two apart leaves the system regular when two walks
share their constant, and when the SD vanishes.
"""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel, Sites
from longmix.design import TermRows
from longmix.errors import ModelError
from longmix.likelihood.effects.prior import Located, Prior, PriorAt, columns, loading
from longmix.likelihood.effects.ties import Ends, Knots
from longmix.linalg.indexing import Groups, renumber
from longmix.linalg.loadings import Loading
from longmix.linalg.ordering import Nodes

MOST_STEPS = 5_000_000
"""Over all the levels of a walk."""
MOST_SECOND_ORDER_STEPS = 50_000
"""In one rw2, whose rounding error grows with the square of this."""

_MOST_WITHOUT_KNOTS = 100


class Walk(Prior):
    def __init__(self, block: Kernel, term: TermRows, start: int, constrained: bool) -> None:
        assert term.sites is not None
        self.block = block
        self.levels, group = renumber(term.group)
        d = self.order = block.structure.walk
        m = self.steps = round(block.structure.occasions.extent) + 1
        count = len(self.levels)
        self._check_size(count)
        # The flat prior has a density of 1 in the user's units.
        self.flat_logdet = -(d - constrained) * np.log(2 * np.pi * block.scale**2)
        self.by = np.zeros(count, int)
        self.by[group] = 0 if term.sites.by is None else term.sites.by
        self.band = (Knots if d == 2 and m > _MOST_WITHOUT_KNOTS else Ends)(start, d, m, count)
        self.sets, self.grid = list(self.band.sets), self.band.grid
        self.span = slice(start, self.sets[0].stop)
        self.length = (self.sets[-1].stop - start) // count
        """Each level's unknowns whose prior is proper."""
        if constrained:
            self.sets.append(Nodes(self.sets[-1].stop, 1, count, "multiplier"))
        self.sets.append(Nodes(self.sets[-1].stop, d, count, "precision"))
        self.polynomial = self.sets[-1].unknowns
        self.first, self.second = self.band.first.ravel(), self.band.second.ravel()
        self.weights = np.zeros(0)
        if constrained:
            self._constrain()
        step = np.rint(term.sites.position[0]).astype(int)
        self.loadings = [
            *self.band.loadings(group, step, columns(term)),
            self.on_polynomial(group, step, columns(term)),
        ]

    def at(self, theta: Array, floor: Array | None) -> "WalkAt":
        return WalkAt(self, theta)

    @property
    def owners(self) -> Codes:
        count = len(self.levels)
        return np.hstack(
            [(n.unknowns - n.start).ravel() % n.count * count // n.count for n in self.sets]
        )

    def listing(self) -> TermRows:
        group, step = np.indices(self.grid.shape).reshape(2, -1)
        by = self.by[group] if self.block.levels > 1 else None
        sites = Sites(step[None].astype(float), None, by)
        return TermRows(self.levels[group], np.ones((len(step), 1)), sites)

    def basis(self, step: Array | Codes) -> Array:
        """The polynomials, (d, ...), which are orthogonal over the grid."""
        return np.power.outer(step / (self.steps - 1) - 0.5, np.arange(self.order)).T

    def on_polynomial(self, group: Codes, step: Array | Codes, Z: Array) -> Loading:
        return loading(self.polynomial, group, Z * self.basis(step))

    def _check_size(self, count: int) -> None:
        most = MOST_STEPS // count
        most = min(most, MOST_SECOND_ORDER_STEPS) if self.order > 1 else most
        if self.steps > most:
            raise ModelError(
                f"The walk behind {self.block.parameters[0].name} spans {self.steps:,} steps, and "
                f"the limit here is {most:,}. Round its index to coarser steps."
            )

    def _constrain(self) -> None:
        """The proper part's mean and the constant add up to zero."""
        summed, weights = self.band.mean()
        summed = np.column_stack([summed, self.polynomial[0]])
        self.weights = np.tile(np.append(weights, 1), len(summed))
        self.first = np.append(self.first, summed)
        self.second = np.append(self.second, self.sets[-2].unknowns.repeat(summed.shape[1]))


class WalkAt(PriorAt):
    """K is taken to be the precision's pseudo-inverse: the flat part has no parameter."""

    def __init__(self, prior: Walk, theta: Array) -> None:
        self.prior, self.theta = prior, theta
        log_variance = 2 * theta[:, prior.by]
        self.variance = np.exp(log_variance)
        band = (prior.band.values / self.variance[..., None]).reshape(len(theta), -1)
        self.entries = np.hstack([band, np.tile(prior.weights, (len(theta), 1))])
        self.roots = [None] * len(prior.sets)
        self.logdet = prior.length * log_variance - prior.band.logdet + prior.flat_logdet

    def times(self, a: Array) -> Array:
        return self._scaled_product(self.variance[:, None], a)

    def tangent(self, directions: Array, a: Array) -> Array:
        change = 2 * directions[..., self.prior.by] * self.variance[:, None]
        return self._scaled_product(change[:, :, None], a[:, None])

    def derivatives(
        self, slopes: Sequence[Array], inverse: Array, left: Array, right: Array, curved: bool
    ) -> tuple[Array, Array]:
        prior, (B, q) = self.prior, self.theta.shape
        band = prior.band
        entries = inverse[:, : band.first.size].reshape(B, *band.first.shape)
        twice = np.where(band.first[0] == band.second[0], 1, 2)
        trace = entries @ (twice * band.values) / self.variance
        quadratic = (self._whitened(left) * self._whitened(right)).sum((1, 3)) * self.variance
        gradient = Groups(prior.by, q).sum(2 * (prior.length - trace - quadratic))
        return gradient, 2 * gradient[..., None] * np.eye(q)

    def locate(self, term: TermRows) -> Located:
        """Beyond the grid, rw1 stays level and rw2 goes straight on."""
        assert term.sites is not None
        prior, step = self.prior, term.sites.position[0]
        group, known = prior.known(term)
        Z = columns(term) * known
        inside = np.clip(step, 0, prior.steps - 1)
        before = np.minimum(inside.astype(int), prior.steps - 2)
        h, share = np.abs(step - inside), (inside if prior.order == 1 else step) - before
        loadings = [
            *prior.band.loadings(group, before, Z * (1 - share)),
            *prior.band.loadings(group, before + 1, Z * share),
            prior.on_polynomial(group, step, Z),
        ]
        growth = h if prior.order == 1 else h * (h + 1) * (2 * h + 1) / 6
        return Located(loadings, self.variance[:, group] * growth * Z[:, 0] ** 2)

    def _whitened(self, a: Array) -> Array:
        """The pseudo-inverse of D', for the differences D: (..., levels, m - d)."""
        x = self._detrended(a[..., self.prior.grid - self.prior.span.start])
        for _ in range(self.prior.order):
            x = -np.cumsum(x, axis=-1)[..., :-1]
        return x

    def _scaled_product(self, variance: Array, a: Array) -> Array:
        x = self._whitened(a) * variance[..., None]
        for _ in range(self.prior.order):
            x = np.cumsum(np.insert(x, 0, 0, axis=-1), axis=-1)
        out = np.zeros((*x.shape[:-2], a.shape[-1]))
        out[..., self.prior.grid - self.prior.span.start] = self._detrended(x)
        return out

    def _detrended(self, x: Array) -> Array:
        basis = self.prior.basis(np.arange(self.prior.steps))
        return x - (x @ basis.T / (basis**2).sum(1)) @ basis
