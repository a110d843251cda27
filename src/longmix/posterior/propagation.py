"""Expectation propagation (EP) over the random effects, where quadrature cannot reach.

Each row's likelihood is replaced by a normal "site", t(e) = exp(h'e - e'We / 2), in its predictors
e (over ``Model.scale``). A site is tuned until swapping it for the true likelihood p leaves the
row's mean and variance unchanged. The marginal likelihood is then that of the sites, times
E[p / t] for each row. Unlike Laplace's, this approximation sees the whole width of each row's
distribution, and not only its mode.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array
from longmix.design import Rows
from longmix.likelihood.conditional import ConditionalEffects
from longmix.likelihood.effects import Factored, System
from longmix.likelihood.marginal.density import Density, RowModel
from longmix.likelihood.marginal.laplace_mode import find_mode
from longmix.likelihood.marginal.nodes import gauss_hermite
from longmix.likelihood.model import Model
from longmix.linalg import stacks
from longmix.linalg.stacks import times
from longmix.posterior.pairs import Pairs

_MOST_SWEEPS = 60
# In log-likelihood, whose error is about the summed squares of the changes still wanted.
_TOLERANCE = 4e-3
_MOST_POINTS = 400


class Sites(NamedTuple):
    W: Array
    """(B, M, M, n)."""
    h: Array
    """(B, M, n)."""


class Sweep:
    """The normal approximation that some sites give at B points, and each row's correction.

    Rows are integrated at e = mean + root z, for the rule's G standard normal points z.
    """

    def __init__(self, engine: "Propagation", x: Array, sites: Sites) -> None:
        system, self.sites, self.engine = engine.system, sites, engine
        self.density: Density = engine.rows.at(x)
        self.fixed = self.density.fixed.swapaxes(0, 1) / system.model.scale
        typical = np.abs(sites.W[:, 0, 0]).mean(1)
        priors = system.at(x[:, engine.rows.lead :], typical)
        self.factored = Factored(system, priors, system.cross.values(sites.W))
        self._pull = sites.h - times(sites.W, self.fixed)
        self.b = self.factored.factor.solve(system.collect(self._pull[:, None]))
        self.mean = self.fixed + system.apply(self.b)[:, 0]

    @cached_property
    def root(self) -> Array:
        # Rows whose effects vanish still need a little width for the update to divide by.
        V = self.factored.row_covariances()[0]
        floor = 1e-9 / (1 + np.abs(stacks.diagonal(self.sites.W)))
        stacks.diagonal(V)[...] += floor
        return stacks.cholesky(V)

    @cached_property
    def site(self) -> tuple[Array, Array]:
        """g and S, where log t is g'z - z'Sz / 2 more than at the mean."""
        W, left = self.sites.W, stacks.transposed(self.root)
        S = stacks.product(left, stacks.product(W, self.root))
        return times(left, self.sites.h - times(W, self.mean)), S

    @cached_property
    def eta(self) -> Array:
        """(M, G, B, n)."""
        return self.predictors(self.mean, self.root, self.engine.z)

    @cached_property
    def kernel(self) -> Array:
        """(G, B, n), very negative where a row has no density."""
        return np.fmax(self.density.kernel(self.eta).value, -1e100)

    @cached_property
    def tilted(self) -> tuple[Array, Array]:
        """log E[kernel / t] with t relative to the mean, (B, n), and the points' weights."""
        return self._tilted(self.kernel, *self.site)

    def _tilted(self, kernel: Array, g: Array, S: Array) -> tuple[Array, Array]:
        z = self.engine.z
        terms = np.concatenate([-g, S.reshape(len(S), -1, S.shape[-1]) / 2], axis=1)
        heights = kernel + np.tensordot(self.engine.powers, terms, (1, 1))
        heights += (self.engine.log_weights - (z * z).sum(1) / 2)[:, None, None]
        peak = heights.max(0)
        weights = np.exp(np.subtract(heights, peak, out=heights), out=heights)
        total = weights.sum(0)
        return peak + np.log(total), np.divide(weights, total, out=weights)

    @property
    def log_likelihood(self) -> Array:
        moved = self.mean - self.fixed
        sites = (moved * (times(self.sites.W, moved) - self._pull)).sum((1, 2)) / 2
        rows = (self.tilted[0] + self.density.normaliser.value).sum(1)
        return rows + sites - self.factored.logdet / 2

    @property
    def correction(self) -> Array:
        """What pairs of rows add to ``log_likelihood``, where each row has one predictor."""
        if len(self.eta) > 1:
            return np.zeros(len(self.mean))
        return self.engine.pairs.correction(self.factored, self.root[:, 0, 0], self.tilted[1])

    @property
    def skew(self) -> Array | None:
        """Each row's third moment over its variance cubed, (B, n), where it has one predictor."""
        if len(self.eta) > 1:
            return None
        return (
            np.tensordot(self.engine.pairs.hermite[0], self.tilted[1], 1) / self.root[:, 0, 0] ** 3
        )

    @property
    def effects(self) -> ConditionalEffects:
        """Given beta."""
        (B, _, size), P = self.b.shape, self.engine.rows.lead
        zeros = (np.broadcast_to(0.0, shape) for shape in ((B, P, size), (B, P, P)))
        return ConditionalEffects(self.factored, self.b[:, 0], *zeros)

    def predictors(self, mean: Array, root: Array, z: Array) -> Array:
        """(M, G, B, n), in the link's units."""
        spread = np.tensordot(z, root, (1, 2)).transpose(2, 0, 1, 3)
        return self.engine.system.model.scale * (mean.swapaxes(0, 1)[:, None] + spread)

    def cavity(self, copies: Array) -> tuple[Array, Array, Array]:
        """Without one copy's share of each row's site: mean, root, and that copy's log density."""
        g, S = (part / copies for part in self.site)
        precision = np.eye(S.shape[1])[..., None] - S
        stacks.diagonal(precision)[...] = np.maximum(stacks.diagonal(precision), 1e-10)
        V, logdet = stacks.inverse(precision)
        shift = -times(V, g)
        log_density = (
            self._tilted(self.kernel / copies, g, S)[0] + (logdet + (g * shift).sum(1)) / 2
        )
        root = stacks.product(self.root, stacks.cholesky(V))
        return (
            self.mean + times(self.root, shift),
            root,
            log_density + self.density.normaliser.value / copies,
        )

    def change(self) -> tuple[Sites, Array]:
        """What to add to the sites, and how far they are from settled, (B,)."""
        M, identity = len(self.eta), np.eye(len(self.eta))[..., None]
        moments = np.tensordot(self.engine.powers, self.tilted[1], (0, 0)).swapaxes(0, 1)
        mean = moments[:, :M]
        C = moments[:, M:].reshape(self.root.shape) - mean[:, None] * mean[:, :, None]
        distance = (mean**2).sum((1, 2)) + ((C - identity) ** 2).sum((1, 2, 3)) / 2
        # A likelihood that is sharp beside the rule's spacing has a variance of almost zero there.
        inverse = stacks.inverse(C + 0.05 * identity * np.maximum(1 - 4 * C[:, :1, :1], 0))[0]
        undo = stacks.lower_inverse(self.root)
        W = stacks.product(stacks.transposed(undo), stacks.product(inverse - identity, undo))
        h = times(stacks.transposed(undo), times(inverse, mean)) + times(W, self.mean)
        return Sites(W, h), distance


class Propagation:
    """EP at points x = (beta, theta) near ``centre``, whose sites all the others start from."""

    def __init__(self, model: Model, rows: Rows, centre: Array) -> None:
        self.rows = RowModel(model, rows)
        self.system = System(model, rows, self.rows.means)
        density, theta = self.rows.at(centre[None]), centre[None, self.rows.lead :]
        mode = find_mode(self.system, density, theta, None, 1e-4).point
        at = density.fixed.swapaxes(0, 1) / model.scale + mode.effects
        W = np.where(mode.W[:, :1, :1] > 0, mode.W, 0)
        self.start = Sites(W, mode.tensor(1) + times(W, at))
        widest = np.quantile(np.nan_to_num(Sweep(self, centre[None], self.start).root), 0.98)
        count = int(min(7 + 8 * widest, 41, _MOST_POINTS ** (1 / self.rows.means)))
        self.z, self.log_weights = gauss_hermite(max(count, 3), self.rows.means)
        squares = (self.z[:, None] * self.z[..., None]).reshape(len(self.z), -1)
        self.powers = np.hstack([self.z, squares])
        self.start = self.settle(centre[None])[0]

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.system, self.z[:, 0])

    def log_likelihood(self, x: Array) -> tuple[Array, Array]:
        """EP's own, and its correction."""
        sites, values = self.settle(x)
        return values, Sweep(self, x, sites).correction

    def settle(self, x: Array, most_sweeps: int = _MOST_SWEEPS) -> tuple[Sites, Array]:
        """The sites at each point, and the log-likelihood, which is NaN if they never settle."""
        sites = self._starts(len(x))
        values, last = np.full(len(x), np.nan), np.full(len(x), np.inf)
        active, damping = np.arange(len(x)), np.full(len(x), 0.9)
        steps = Sites(*(0 * field for field in sites))
        for _ in range(most_sweeps):
            sweep = Sweep(self, x[active], Sites(*(field[active] for field in sites)))
            change, distance = sweep.change()
            failed = ~np.isfinite(distance)
            values[active] = np.where(distance < 250 * _TOLERANCE, sweep.log_likelihood, np.nan)
            damping[active] *= np.where(distance < 0.8 * last[active], 1.0, 0.75)
            damping[active], last[active] = np.maximum(damping[active], 0.15), distance
            going = ~(distance < _TOLERANCE) & (np.abs(steps.h[active]).any((1, 2)) | ~failed)
            for field, step, wanted in zip(sites, steps, change, strict=True):
                # Sites that gave no normal distribution take back half of their last step.
                back, on = active[going & failed], active[going & ~failed]
                step[back] /= 2
                field[back] -= step[back]
                step[on] = (wanted[going & ~failed].T * damping[on]).T
                field[on] += step[on]
            if not (active := active[going]).size:
                break
        return sites, values

    def at(self, x: Array, most_sweeps: int = _MOST_SWEEPS) -> Sweep:
        return Sweep(self, x, self.settle(x, most_sweeps)[0])

    def unsettled(self, x: Array) -> Sweep:
        """With the centre's sites, less any that could leave no normal distribution."""
        W, h = self._starts(len(x))
        convex = ~(stacks.diagonal(stacks.cholesky(W)).min(1, keepdims=True) > 0)
        return Sweep(self, x, Sites(np.where(convex[:, None], 0, W), np.where(convex, 0, h)))

    def _starts(self, count: int) -> Sites:
        return Sites(*(np.repeat(field, count, axis=0) for field in self.start))
