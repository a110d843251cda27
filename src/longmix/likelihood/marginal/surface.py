"""Minus the log-likelihood over all chunks, and climbing it under a constraint."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from longmix.arrays import Array, Codes
from longmix.likelihood.chart import Chart
from longmix.likelihood.estimate import Constraint
from longmix.likelihood.marginal.density import working_units
from longmix.likelihood.marginal.integrator import Curvature, Integral, Integrator
from longmix.likelihood.model import Model
from longmix.likelihood.optimiser import Evaluation, minimise
from longmix.parallel import Chunks, add_up, keep_freed_memory

# Forward differences of a gradient that is good to about 1e-11.
_STEP = 4e-6
_REMEMBERED = 6
_MOST_ROUNDS = 10
_POLE = 100.0
# Further than this many SEs from the maximum, a new seed beats an update, but only so often.
_FAR, _MOST_SEEDS = 5.0, 4


def call(integrator: Integrator, method: str, *arguments: Any) -> Any:
    """A method of a chunk's integrator, for ``Chunks.map``. Bad points give NaN, not warnings."""
    keep_freed_memory()
    with np.errstate(all="ignore"):
        return getattr(integrator, method)(*arguments)


class Surface:
    """A function of x = (beta, theta) that remembers its last few evaluations."""

    def __init__(self, model: Model, parts: Chunks[Integrator], rows: int) -> None:
        self.model, self.parts, self.rows, self.evaluations = model, parts, rows, 0
        self.lead = len(model.basis)
        self.units = working_units(model, self.lead)
        self._recent: dict[tuple[bytes, int, Curvature], Integral] = {}

    def at(self, x: Array, nodes: int, curvature: Curvature = None) -> Integral:
        """An "exact" Hessian is complete here: what the integrators leave out is differenced."""
        key = (x.tobytes(), nodes, curvature)
        found = self._recent.get(key)
        if found is None:
            found = self._evaluate(x, nodes, curvature)
            if curvature == "exact" and np.isfinite(found.value):
                self._complete(x, nodes, found)
            recent = list(self._recent.items())[-_REMEMBERED:]
            self._recent = dict(recent) | {(key[0], nodes, None): found._replace(hessian=None)}
            self._recent[key] = found
        return found

    def _evaluate(self, x: Array, nodes: int, curvature: Curvature = None) -> Integral:
        self.evaluations += 1
        return Integral(*add_up(self.parts.map(call, "evaluate", x, nodes, curvature)))

    def _complete(self, x: Array, nodes: int, found: Integral) -> None:
        H = found.hessian
        assert H is not None
        known = np.count_nonzero(~np.isnan(np.diag(H)))
        # Central differences would double the evaluations, which are most of the cost.
        for place, shift in list(enumerate(np.diag(_STEP * self.units)))[known:]:
            H[place] = (self._evaluate(x + shift, nodes).gradient - found.gradient) / shift[place]
        H[:known, known:] = H[known:, :known].T
        H[:] = (H + H.T) / 2


def distance(hessian: Array, gradient: Array) -> float:
    """How many standard errors a Newton step against this gradient would cover."""
    curvatures, axes = np.linalg.eigh(hessian)
    # Along flat directions the likelihood sets no scale, so a unit of the parameter serves.
    return float(np.linalg.norm(gradient @ axes / np.sqrt(np.maximum(np.abs(curvatures), 1))))


def _is_far(found: Evaluation) -> bool:
    """Whether the curvature at the next point will differ too much for an update to follow."""
    H = found.hessian
    return H is not None and bool(np.isfinite(H).all()) and distance(H[0], found.gradient[0]) > _FAR


@dataclass(frozen=True, eq=False)
class Summit:
    """Where a climb stopped, in the climber's coordinates."""

    point: Array
    nodes: int
    value: float
    gradient: Array
    hessian: Array
    converged: bool

    @property
    def sharp(self) -> bool:
        """Whether it is a maximum with no flat direction."""
        return self.converged and bool((np.linalg.eigvalsh(self.hessian) > 0.05).all())

    @property
    def at_pole(self) -> bool:
        """Whether it lies on a spike, which is no rival to a maximum.

        Laplace's approximation has one where a mode's curvature vanishes, as it can if the
        density is not log-concave.
        """
        return not self.converged and bool(np.abs(self.gradient).max() > _POLE)


class Climber:
    """Searches in unit-free coordinates: beta's free directions, then the chart's."""

    def __init__(self, surface: Surface, constraint: Constraint) -> None:
        self.surface, self.model, P = surface, surface.model, surface.lead
        self.chart = Chart(self.model, constraint.hold)
        self.origin: Array = np.zeros(P)
        free = np.eye(P)
        if constraint.contrast is not None:
            L, value = np.atleast_2d(constraint.contrast[0]), np.atleast_1d(constraint.contrast[1])
            self.origin, free = np.linalg.pinv(L) @ value, np.linalg.svd(L)[2][len(L) :].T
        self.axes = free * self.model.scale
        """beta = origin + axes @ (a point's first ``lead`` coordinates)."""
        self.lead, q = free.shape[1], len(self.model.parameters)
        self._lift = np.block(
            [[self.axes, np.zeros((P, q))], [np.zeros((q, self.lead)), np.eye(q)]]
        )

    def x(self, point: Array) -> Array:
        theta = self.chart.theta(point[None, self.lead :])[0]
        return np.concatenate([self.origin + self.axes @ point[: self.lead], theta])

    def point(self, x: Array) -> Array:
        """Coordinates near x that obey the constraint."""
        beta, theta = np.split(x, [self.surface.lead])
        free = (beta - self.origin) @ self.axes / self.model.scale**2
        return np.concatenate([free, self.chart.phi(theta[None])[0]])

    def evaluate(self, point: Array, nodes: int, curvature: Curvature = None) -> Evaluation:
        """As a batch of one."""

        def objective(points: Array, members: Codes) -> Evaluation:
            x = self._lift @ points[0]
            x[: len(self.origin)] += self.origin
            value, gradient, H = self.surface.at(x, nodes, curvature)
            H = None if H is None else (self._lift.T @ H @ self._lift)[None]
            return Evaluation(np.array([value]), (gradient @ self._lift)[None], H)

        return self.chart.restrict(objective, self.lead)(point[None], np.zeros(1, int))

    def climb(
        self,
        point: Array,
        nodes: int,
        tolerance: float,
        first: Curvature | Array = "seed",
        later: Curvature = None,
        most_steps: int = 30,
    ) -> Summit:
        """Quasi-Newton steps from a ``first`` Hessian, or Newton's if ``later`` ones are given."""
        upcoming, seeds = first, 0

        def objective(points: Array, members: Codes) -> Evaluation:
            nonlocal upcoming, seeds
            curvature, upcoming = upcoming, later
            if isinstance(curvature, np.ndarray):
                found = self.evaluate(points[0], nodes)
                return Evaluation(found.value, found.gradient, curvature[None])
            found = self.evaluate(points[0], nodes, curvature)
            if curvature == "seed" and (seeds := seeds + 1) < _MOST_SEEDS and _is_far(found):
                upcoming = "seed"
            return found

        end = minimise(objective, point[None], tolerance=tolerance, most_steps=most_steps)
        converged = bool(end.converged[0])
        return Summit(end.x[0], nodes, end.value[0], end.gradient[0], end.hessian[0], converged)

    def finish(self, point: Array, near: Summit, tolerance: float) -> Summit:
        """Climb from a point ``near`` a summit until the exact Hessian confirms a maximum.

        It stops short of one where nothing more can be gained.
        """
        for attempt in range(_MOST_ROUNDS):
            # Quasi-Newton steps crawl where the curvature keeps changing, as toward a limit.
            later: Curvature = "exact" if attempt > 1 else None
            found = self.climb(point, near.nodes, tolerance, "exact", later)
            if not found.value < near.value + 1:
                # At a pole or the edge of a link's range, the Hessian or the modes can be lost.
                return replace(near, converged=False)
            confirmed = found.converged and (later or np.array_equal(found.point, point))
            if confirmed or (later and near.value - found.value < 1e-7):
                break
            point, near = found.point, found
        return found
