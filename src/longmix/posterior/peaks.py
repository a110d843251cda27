"""Finding the modes of a posterior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes
from longmix.errors import ConvergenceError, listing
from longmix.likelihood.collinear import stretched_starts
from longmix.likelihood.optimiser import Evaluation, minimise
from longmix.posterior.target import Target

# A lighter mode changes no mean or SD, even at a thousand SDs from the main one.
_LEAST_LOG_MASS = -20.0
# A prior that is higher by this much somewhere else may hold a second mode there.
_TEMPTING = 1.5
# A log SD with less spread than these has no long tail to the left, and none to the right.
_NARROW, _BROAD = 0.1, 0.28
# Tails are tried this far out and held there, then widened, and kept above these log masses.
_TAIL_DEPTH, _TETHER = 2.0, 0.1
_LEFT_WIDTH, _RIGHT_WIDTH = 1.3, 0.8
_LEAST_LOG_TAIL, _LEAST_LOG_SHARE = -11.0, -5.0
_MOST_TAILS = 6
# A search that has not converged, and has gone further than this, is running off.
_FARTHEST = 15.0
# No first proposal is wider than 1 / sqrt of this, along any axis.
_LEAST_CURVATURE = 0.04


class Peak(NamedTuple):
    point: Array
    log_density: float
    hessian: Array

    @property
    def root(self) -> Array:
        """Of the covariance of the normal approximation."""
        values, axes = np.linalg.eigh(self.hessian)
        return np.linalg.cholesky((axes / np.maximum(np.abs(values), _LEAST_CURVATURE)) @ axes.T)

    @property
    def log_mass(self) -> float:
        return self.log_density + float(np.linalg.slogdet(self.root)[1])


def find_peaks(target: Target) -> list[Peak]:
    """The modes that matter, the heaviest first."""
    starts = target.starts()
    beta, theta = np.split(starts[0], [target.lead])
    far = [np.append(beta, x) for x in stretched_starts(target.model, target.design, theta)]
    peaks = climb(target, target.points(np.vstack([starts, *far])))
    if not peaks:
        names = listing(parameter.name for parameter in target.model.parameters)
        flat = f"any Flat() prior on {names}" if names else "any Flat() prior"
        raise ConvergenceError(
            target.design.constant_visit()
            or "The search for the posterior's mode did not converge. Centre and rescale any "
            "covariate with huge values, such as a date, whose priors are stated or R-INLA's. Or "
            "the posterior may be improper: check that the model does not give the response "
            f"exactly, and replace {flat} by a proper one."
        )
    others = _at_prior_modes(target, max(peaks, key=lambda peak: peak.log_mass).point)
    peaks += climb(target, others) if len(others) else []
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.log_mass):
        apart = (np.linalg.solve(other.root, peak.point - other.point) for other in kept)
        light = bool(kept) and peak.log_mass - kept[0].log_mass < _LEAST_LOG_MASS
        if not light and all(step @ step > 0.25 for step in apart):
            kept.append(peak)
    return kept


def tails(target: Target, peak: Peak) -> list[Peak]:
    """Normal approximations to long tails: where an SD is near zero, or its variance is huge.

    Other parameters may take other values there, which nodes about the mode would seldom find.
    """
    spreads, axes, trials = np.linalg.norm(peak.root, axis=1), np.eye(len(peak.point)), []
    height = target.log_prior(peak.point[None])[0]
    for j, one in enumerate(target.prior.coordinates, target.lead):
        if one.kind == "sd" and spreads[j] > _NARROW:
            if target.log_prior(peak.point - 30 * axes[j, None])[0] > height - 60:
                trials.append((j, -_TAIL_DEPTH - spreads[j]))
            trials += [(j, k * _TAIL_DEPTH + spreads[j]) for k in (1, 2.5) if spreads[j] > _BROAD]
    if not trials or len({j for j, _ in trials}) > _MOST_TAILS:
        return []
    sds, steps = [j for j, _ in trials], np.array([step for _, step in trials])
    starts, found = peak.point + steps[:, None] * axes[sds], []
    for tail in climb(target, starts, tethers=axes[sds] / _TETHER**2):
        trial = np.abs(tail.point[sds] - peak.point[sds] - steps).argmin()
        step = steps[trial]
        tail = _widened(tail, sds[trial], _RIGHT_WIDTH if step > 0 else _LEFT_WIDTH)
        share = tail.log_mass - peak.log_mass
        # On the right a tail counts by its share of the variance.
        if share + 2 * step > _LEAST_LOG_SHARE if step > 0 else share > _LEAST_LOG_TAIL:
            found.append(tail)
    return found


def _widened(peak: Peak, j: int, width: float) -> Peak:
    """With this SD for coordinate j, and the others' distribution given it unchanged."""
    own = 1 / (peak.root[j] @ peak.root[j])
    precision = np.linalg.inv(peak.root @ peak.root.T).astype(float)
    precision[j, j] += width**-2 - own
    return peak._replace(hessian=precision)


def climb(target: Target, starts: Array, tethers: Array | None = None) -> list[Peak]:
    """The ends of the searches that converge. ``tethers`` are precisions about the starts."""
    calls, pulls = 0, 0 * starts if tethers is None else tethers

    def objective(points: Array, members: Codes, curvature: bool = False) -> Evaluation:
        nonlocal calls
        calls += 1
        found, moved = target.objective(points, curvature or calls == 1), points - starts[members]
        value = found.value + (pulls[members] * moved**2).sum(1) / 2
        bend = pulls[members, None] * np.eye(points.shape[1])
        hessian = None if found.hessian is None else found.hessian + bend
        return Evaluation(value, found.gradient + pulls[members] * moved, hessian)

    found = minimise(objective, starts, tolerance=1e-5 if tethers is None else 1e-2, most_steps=150)
    # A prior's wall can stop a search just short of its test, and the sampler needs no more.
    settled = found.converged | (np.abs(found.gradient).max(1, initial=0) < 0.05)
    if target.lead and tethers is None and not settled.any():
        # The mode may lie at the edge of a link's domain. The sampler needs only to start near it.
        settled = np.abs(found.x - starts).max(1) < _FARTHEST
    ends = np.flatnonzero(settled & np.isfinite(found.value))
    hessians = found.hessian[ends]
    if target.lead and len(ends):
        # These searches were quasi-Newton.
        exact = objective(found.x[ends], ends, curvature=True).hessian
        hessians = hessians if exact is None or not np.isfinite(exact).all() else exact
    return [
        Peak(*fields) for fields in zip(found.x[ends], -found.value[ends], hessians, strict=True)
    ]


def recentred(log_density: Callable[[Array], Array], peak: Peak) -> Peak:
    """The mode near that of a cruder density, whose Hessian is rescaled along each of its axes."""
    point, root = peak.point, peak.root
    height, axes = log_density(point[None])[0], 0.5 * root.T
    for _ in range(6):
        up, down = log_density(point + np.vstack([axes, -axes])).reshape(2, -1)
        slope = np.nan_to_num(up - down, posinf=0, neginf=0)
        bend = np.clip(np.nan_to_num(4 * (2 * height - up - down), nan=1, posinf=1), 0.3, 3)
        trials = point + np.outer([1.5, 1.0, 0.5, 0.2], root @ (slope / bend))
        heights = log_density(trials)
        gain = heights.max() - height
        if gain > 0:
            point, height = trials[heights.argmax()], heights.max()
        if not gain > 0.1:
            break
    inverse = np.linalg.inv(root)
    return Peak(point, height, inverse.T * bend @ inverse)


def _at_prior_modes(target: Target, point: Array) -> Array:
    """The point with each SD, and then all, moved to where its prior is much higher.

    The likelihood levels off as an SD falls to zero, so a prior's spike there is a mode too.
    """
    moves = {}
    for j, coordinate in enumerate(target.prior.coordinates, target.lead):
        if coordinate.kind != "sd" or not coordinate.proper:
            continue
        grid = point[j] + np.linspace(-40, 40, 321)
        trials = np.tile(point, (len(grid), 1))
        trials[:, j] = grid
        heights = np.nan_to_num(target.log_prior(trials), nan=-np.inf)
        if heights.max() > heights[len(grid) // 2] + _TEMPTING:
            moves[j] = grid[heights.argmax()]
    end = target.lead + sum(block.size for block in target.model.terms)
    choices = [{j: x} for j, x in moves.items()]
    if len(random := {j: x for j, x in moves.items() if j < end}) > 1:
        choices.append(random)
    starts = np.tile(point, (len(choices), 1))
    for start, choice in zip(starts, choices, strict=True):
        start[list(choice)] = list(choice.values())
    return starts
