"""Climbing to one maximum, with as many quadrature nodes as it needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Cholesky
from longmix.likelihood.marginal.surface import Climber, Summit, distance

SETTLED = 0.01
"""More nodes are added until they move the estimates by fewer standard errors than this."""
TIGHT = 1e-10

# Quadrature errors oscillate, so two rules' gradients can agree by chance; their values must too.
# Past some thousands of rows the allowance grows like the square root, as a gradient's does.
_SETTLED_LOGLIK = 0.02
_SETTLED_ROWS = 2_000
# From this many rows on, a search stops within 0.002 SE of a sharp maximum.
_MANY_ROWS = 20_000
# The gain still promised where a climb stops that is only on the way to another.
_ROUGH = 0.1
# A quasi-Newton step near a maximum cuts the promised gain by at least about this factor.
_LAST_STEP = 8.0
# A rule whose exact Hessian guides those with over this many times its points.
_COARSE, _DEARER = 5, 3.5


def ascend(
    climber: Climber, point: Array, ladder: Sequence[int], explore: bool = False
) -> tuple[Summit, float]:
    """The maximum, and how far in SEs the last rung of the ladder of node counts moved it.

    With ``explore``, the point is only a guess.
    """
    tolerance = TIGHT if climber.surface.rows < _MANY_ROWS else 2e-6
    # Laplace's maximum is a cheap way toward that of any rule.
    rungs = [1, *ladder] if explore and ladder[0] > 1 else list(ladder)
    found = climber.climb(point, rungs[0], _ROUGH / 4 if rungs[1:] else _LAST_STEP * tolerance)
    if rungs[1:] and not found.converged:
        found = climber.climb(point, rungs.pop(1), _ROUGH)
    moved = 0.0
    for nodes in rungs[1:]:
        if not np.isfinite(found.value):
            return found, moved
        found, moved = _next_rung(climber, found, nodes)
        # Under a log link three nodes make almost the same error as one, so they confirm nothing.
        if moved < SETTLED and nodes > 3:
            break
    if not np.isfinite(found.value):
        return found, moved
    point = _polished(climber, found, tolerance) if found.converged else found.point
    found = climber.finish(point, found, tolerance)
    if tolerance > TIGHT and not found.sharp:
        found = climber.finish(found.point, found, TIGHT)
    return found, moved


def _polished(climber: Climber, found: Summit, tolerance: float) -> Array:
    """A point that the exact Hessian is likely to confirm. The last step to it goes unchecked."""
    hessian, closeness = found.hessian, _LAST_STEP * tolerance
    effects = sum(block.k for block in climber.model.terms if isinstance(block, Cholesky))
    if tolerance == TIGHT and (found.nodes / _COARSE) ** effects > _DEARER and found.sharp:
        # A coarse rule's exact Hessian costs about one evaluation of this one, and saves several.
        coarse = climber.evaluate(found.point, _COARSE, "exact").hessian
        if coarse is not None and np.isfinite(coarse).all():
            hessian, closeness = coarse[0], 100 * closeness
    found = climber.climb(found.point, found.nodes, closeness, hessian)
    if not found.sharp:
        return climber.climb(found.point, found.nodes, tolerance / 4, found.hessian).point
    return found.point - np.linalg.solve(found.hessian, found.gradient)


def _next_rung(climber: Climber, found: Summit, nodes: int) -> tuple[Summit, float]:
    """Climb with more nodes, only as closely as their effect on the maximum warrants."""

    def effect(coarse: Summit, value: float, gradient: Array) -> float:
        allowed = _SETTLED_LOGLIK * max(np.sqrt(climber.surface.rows / _SETTLED_ROWS), 1)
        change = abs(value - coarse.value) * SETTLED / allowed
        apart = max(distance(coarse.hessian, gradient - coarse.gradient), change)
        return float(np.nan_to_num(apart, nan=np.inf))

    finer = climber.evaluate(found.point, nodes)
    moved = effect(found, finer.value[0], finer.gradient[0])
    shift = distance(found.hessian, finer.gradient[0] - found.gradient)
    closeness = 0.02 if moved < SETTLED else np.clip(shift**2 / 50, 1e-4, 0.02)
    higher = climber.climb(found.point, nodes, closeness, found.hessian)
    if moved < SETTLED and higher.value < finer.value[0] - 0.05:
        # The rules were compared too far from the maximum.
        check = climber.evaluate(higher.point, found.nodes)
        moved = effect(higher, check.value[0], check.gradient[0])
    return higher, moved


def on_boundary(climber: Climber, found: Summit) -> Summit:
    """The maximum with its vanishing SDs put at zero, if that leaves the likelihood as it is."""
    if not (found.converged and climber.chart.free.all()):
        return found
    point, model = found.point.copy(), climber.model
    theta, bends = point[climber.lead :], np.abs(np.diag(found.hessian))[climber.lead :]
    for block, place in model.placed_terms:
        piece, bend = theta[place], bends[place]
        if isinstance(block, Cholesky):
            piece[(np.abs(piece) < 0.02) & (bend * piece**2 < 1e-5)] = 0
        else:
            piece[block.is_sd & (bend < 1e-8) & (piece < -5)] -= 5
    if np.array_equal(point, found.point):
        return found
    value = climber.evaluate(point, found.nodes).value[0]
    if not value < found.value + 1e-9 + 1e-14 * abs(value):
        return found
    return replace(found, point=point, value=value)
