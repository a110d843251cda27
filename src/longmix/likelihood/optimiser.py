"""The one optimiser: Newton's method in a trust region, on a batch of problems."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Codes, Mask

AFFORDABLE_ROWS = 5_000
"""Up to this many rows, a second search is cheap, and a second maximum plausible."""

# A search stopped by rounding error still counts if it is within about 0.01 SE of the minimum.
_NOISE_FLOOR = 5e-5
# Points closer than this, in squared standard errors, lead to the same minimum.
_SAME_BASIN = 0.2
# After so many evaluations, a rough Hessian is corrected along steps that it misjudges so much.
_PATIENCE, _MISJUDGED = 3, 0.02


@dataclass(frozen=True)
class Evaluation:
    """Minus the log-likelihood at B points. A point without a likelihood is NaN or inf."""

    value: Array
    gradient: Array
    hessian: Array | None = None
    """(B, q, q). The first evaluation needs one; a later None asks for BFGS."""
    rough: bool = False
    """Whether the Hessian may be off by a factor, which makes a search zig-zag."""


Objective = Callable[[Array, Codes], Evaluation]
"""Takes points, (B, q), and which members of the starting batch they belong to, (B,)."""

Align = Callable[[Array, Array], Array]
"""``align(x, like)`` gives the points equivalent to x that lie nearest to ``like``."""


@dataclass(frozen=True)
class Search:
    """Where each member of the batch stopped."""

    x: Array
    value: Array
    gradient: Array
    hessian: Array
    converged: Mask
    evaluations: int


def minimise(
    objective: Objective,
    start: Array,
    *,
    tolerance: float = 1e-10,
    most_steps: int = 200,
    radius: float = 1.0,
    rivals: int = 1,
    align: Align | None = None,
) -> Search:
    """Minimise from each row of ``start``, in coordinates where a step of 1 is a large one.

    A member has converged when a full Newton step promises less than ``tolerance``, which is
    half its squared length in standard errors, and no direction curves downward. The test is
    the same under any linear change of parameters.

    Each ``rivals`` consecutive rows are starts for one problem, and only the best is returned.
    A rival stops early once it is bound for its leader's place, or for one far worse.
    """
    with np.errstate(all="ignore"):
        batch = _Batch(objective, start, radius)
        active = np.flatnonzero(np.isfinite(batch.value))
        while active.size:
            radii = batch.radii[active]
            step, gain, promise = _step(
                batch.gradient[active], batch.hessian[active], radii, tolerance
            )
            stuck = (radii < 1e-11) | (batch.evaluations > most_steps)
            batch.converged[active] = promise < np.where(stuck, _NOISE_FLOOR, tolerance)
            going = ~(batch.converged[active] | stuck)
            if rivals > 1:
                going &= ~batch.outrun(active, step, promise, rivals, align)
            if (active := active[going]).size:
                batch.attempt(active, step[going], gain[going])
    return batch.best(rivals)


class _Batch:
    """Where the members of a search stand. ``active`` lists those that a call is about."""

    def __init__(self, objective: Objective, start: Array, radius: float) -> None:
        self.objective, self.x = objective, np.array(start, dtype=float)
        first = objective(self.x, np.arange(len(start)))
        assert first.hessian is not None
        self.value = np.where(_finite(first), first.value, np.inf)
        self.gradient, self.hessian = first.gradient.copy(), first.hessian.copy()
        self.converged, self.radii = np.zeros(len(start), bool), np.full(len(start), radius)
        self.evaluations = 1

    def attempt(self, active: Codes, step: Array, gain: Array) -> None:
        """Evaluate steps that should gain so much, and take those that gain anything."""
        trial = self.objective(self.x[active] + step, active)
        self.evaluations += 1
        value, gradient = self.value[active], self.gradient[active]
        # Below the value's rounding error, only the gradient can judge a step.
        blind = gain < 1e-13 * (1e2 + np.abs(value))
        by_slope = -((gradient + trial.gradient) * step).sum(1) / 2
        ratio = np.where(_finite(trial), np.where(blind, by_slope, value - trial.value) / gain, -1)
        most = np.maximum(np.abs(self.x[active]).max(1) / 4, 4.0)
        self.radii[active] = _resized(self.radii[active], np.abs(step).max(1), ratio, most)
        taken = ratio > 1e-4
        moved = active[taken]
        self.x[moved] += step[taken]
        self.value[moved], self.gradient[moved] = trial.value[taken], trial.gradient[taken]
        if trial.hessian is not None:
            self.hessian[moved] = trial.hessian[taken]
        if (learnt := self._instructive(trial, ratio, taken)).any():
            members, change = active[learnt], (trial.gradient - gradient)[learnt]
            self.hessian[members] = _bfgs(self.hessian[members], step[learnt], change)

    def _instructive(self, trial: Evaluation, ratio: Array, taken: Mask) -> Mask:
        """The steps whose change of gradient should correct the Hessian."""
        if trial.hessian is None:
            return ratio > -1
        misjudged = taken & (trial.rough and self.evaluations > _PATIENCE)
        if misjudged.any():
            misjudged &= np.abs(ratio - 1) > _MISJUDGED
            # A correction would hide the downward curve that leads away from a saddle.
            misjudged[misjudged] = (np.linalg.eigvalsh(trial.hessian[misjudged]) > 0).all(1)
        return misjudged

    def outrun(
        self, active: Codes, step: Array, promise: Array, rivals: int, align: Align | None
    ) -> Mask:
        """Which are bound for their leader's place, or for one far worse."""
        leader = _leaders(self.value, self.converged, rivals)[active // rivals]
        target, lead = self.x[active] + step, self.x[leader]
        apart = (target if align is None else align(target, lead)) - lead
        distance = np.abs(apart[:, None] @ self.hessian[leader] @ apart[..., None])[:, 0, 0]
        near = (distance < _SAME_BASIN) & (np.abs(apart).max(1, initial=0) < 0.2)
        hopeless = self.value[active] - 4 * promise - 2 > self.value[leader]
        return (active != leader) & (near | hopeless)

    def best(self, rivals: int) -> Search:
        at = _leaders(self.value, self.converged, rivals)
        ends = (self.x, self.value, self.gradient, self.hessian)
        x, value, gradient, hessian = (array[at] for array in ends)
        return Search(x, value, gradient, hessian, self.converged[at], self.evaluations)


def _leaders(value: Array, converged: Mask, rivals: int) -> Codes:
    """The best member for each problem. Among equals: a converged one, then the first."""
    ranks = (value - 1e-7 * converged).reshape(-1, rivals) + 1e-9 * np.arange(rivals)
    return ranks.argmin(1) + np.arange(0, len(value), rivals)


def _finite(evaluation: Evaluation) -> Mask:
    total = evaluation.value + evaluation.gradient.sum(1)
    return np.isfinite(
        total if evaluation.hessian is None else total + evaluation.hessian.sum((1, 2))
    )


def _step(g: Array, H: Array, radii: Array, tolerance: float) -> tuple[Array, Array, Array]:
    """A step within the radius along each axis of H, its predicted gain, and a full step's."""
    curvature, axes = np.linalg.eigh(H)
    slope = (g[:, None] @ axes)[:, 0]
    steepest = np.abs(curvature).max(1, keepdims=True, initial=0)
    reach = np.abs(slope) / np.maximum(np.abs(curvature), 1e-15 * steepest + 1e-300)
    promise = (np.abs(slope) * np.minimum(reach, 1)).sum(1) / 2
    # At a saddle the slope gives no direction, so leave along the downward curve.
    saddle = (curvature < -1e-5 - 1e-10 * steepest) & (promise < 1e3 * tolerance)[:, None]
    length = np.where(saddle, radii[:, None], np.minimum(reach, radii[:, None]))
    gain = (np.abs(slope) * length - curvature * length**2 / 2).sum(1)
    step = (axes @ np.copysign(length, -slope)[..., None])[..., 0]
    return step, gain, promise - (saddle * curvature * np.minimum(length, 1) ** 2).sum(1) / 2


def _resized(radii: Array, length: Array, ratio: Array, most: Array) -> Array:
    grown = np.where(ratio > 0.7, np.clip(2 * length, radii, most), radii)
    return np.where(ratio > 0.1, grown, np.minimum(length, radii) / 3)


def _bfgs(H: Array, s: Array, y: Array) -> Array:
    """The BFGS update, with Powell's damping to keep H positive definite."""
    curvature, axes = np.linalg.eigh(H)
    H = (axes * np.abs(curvature)[:, None]) @ axes.mT
    Hs = (H @ s[..., None])[..., 0]
    sHs, sy = (s * Hs).sum(1, keepdims=True), (s * y).sum(1, keepdims=True)
    share = np.where(sy >= 0.2 * sHs, 1.0, 0.8 * sHs / (sHs - sy))
    y = share * y + (1 - share) * Hs
    sy = (s * y).sum(1, keepdims=True)
    update = (y / sy)[:, :, None] * y[:, None] - (Hs / sHs)[:, :, None] * Hs[:, None]
    return H + np.where(np.isfinite(update), update, 0.0)
