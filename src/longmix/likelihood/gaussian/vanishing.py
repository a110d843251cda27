"""Maxima at which a residual SD is zero, because random terms stand in for it.

V is then regular, but the algebra that whitens by the residual loses eps / SD² to cancellation,
and a search that goes all the way climbs rounding error. So the SD is kept on a floor, where its
square is too small to matter, and reported as zero. Under dispersion=, each level has such an SD.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Mask
from longmix.likelihood.gaussian.climbing import Climber
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.optimiser import Search

# Shares of the total SD. The lower ones serve very many rows, or terms of very unequal sizes.
_LOG_FLOORS = np.log([2e-3, 5e-4, 1e-4, 2e-5])
_NEAR, _TOUCHING = np.log(10), 0.1
# Bounds on the deviance's rise when the SDs double. Each value given exactly adds 2 log 2.
_LEVEL, _STEEP = 0.03, 1.0


class Floored(NamedTuple):
    climber: Climber
    found: Search
    theta: Array
    vanished: Mask
    """The SDs on the floor."""
    excess: float
    """The deviance there, less its limit at zero."""
    axes: Array | None
    """As ``Estimate.axes``."""


def floored_maximum(
    climber: Climber, first: Array, end: Array, converged: bool, thorough: bool
) -> Floored | None:
    """The search made again above a floor, if its ``end`` is near one and the likelihood level."""
    model, chart = climber.model, climber.chart
    residual, place = model.residual, model.slices[-1]
    assert residual is not None
    if not model.terms or not residual.least_log_sd(end[place]) < _LOG_FLOORS[0]:
        return None
    own, A, axes = model.is_residual_sd & chart.free, np.eye(len(end)), None
    spread = model.is_residual_sd | [p.role == "dispersion" for p in model.parameters]
    if (spread & chart.free & ~own).any():
        A[place, place] = residual.level_axes(end[place], chart.free[place])
        own, axes = spread & chart.free, A
    faint = own & (A @ end < _LOG_FLOORS[0])
    if not faint.any() or (converged and axes is None and _is_safely_zero(climber, end, faint)):
        return None
    for floor in _LOG_FLOORS:
        low = faint & (A @ end < floor + _NEAR)
        if not low.any():
            break
        floors = np.where(own, floor, -np.inf)
        above = Climber(climber.likelihood, climber.criterion, chart, floors, A)
        if not abs(_rises(above, end, low, floor)[0]) < _STEEP:
            continue
        found = above.highest(first[None], thorough)
        if not found.converged[0]:
            continue
        theta = above.end(found)
        low = own & (A @ theta < floor + _NEAR)
        rise, to_end = _rises(above, theta, low, floor)
        if to_end < -1e-3:
            if (A @ theta)[own].min() < floor + _TOUCHING:
                # Some SDs near this floor are real, and would hide that another has vanished.
                continue
            return Floored(above, found, theta, np.zeros_like(low), 0.0, None)
        if abs(rise) < _LEVEL:
            # The deviance is linear in the variance here, which doubling the SD raises by 3 parts.
            theta = _moved(A, theta, low, floor)
            if (low == spread).all():
                low, axes = model.is_residual_sd, None
            return Floored(above, found, theta, low, max(rise, 0) / 3, axes)
    return None


def _is_safely_zero(climber: Climber, theta: Array, faint: Mask) -> bool:
    """Whether the SDs are on the boundary already, under solvers that factorise V itself."""
    names = compress(climber.model.parameter_names, faint)
    bounded = climber.model.boundary(theta).keys() >= set(names)
    return bounded and all(climber.likelihood.parts.map(_is_exact))


def _is_exact(part: Part) -> bool:
    return part.solver.exact


def _rises(climber: Climber, theta: Array, low: Mask, floor: float) -> Array:
    """The change in deviance as the ``low`` SDs go from the floor to twice it, and to theta."""
    points = [_moved(climber.axes, theta, low, x) for x in (floor, floor + np.log(2))]
    deviances = climber.likelihood.profile(np.array([*points, theta]), climber.criterion).deviance
    return deviances[1:] - deviances[0]


def _moved(axes: Array, theta: Array, low: Mask, log_sd: float) -> Array:
    return np.asarray(np.linalg.solve(axes, np.where(low, log_sd, axes @ theta)), float)
