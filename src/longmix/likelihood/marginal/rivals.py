"""Starts from which a search may reach a higher maximum than the one that it found."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Cholesky
from longmix.likelihood.marginal.blocks import Dispersion, Inflation
from longmix.likelihood.marginal.surface import Climber, Summit
from longmix.likelihood.model import Model

_FEW_LEVELS = 12
_FEW_ROWS = 200
# So many more starts are scattered below this many rows a variance parameter.
_SCATTERED, _SPARSE = 8, 20
# The slope of a step, and its places, in SDs of the covariate.
_STEEP, _FAR_ENDS = 8.0, (1.2, 1.7)


def other_starts(
    climber: Climber, found: Summit, starts: Sequence[Array], thorough: bool
) -> Iterator[Array]:
    """Inside any boundary that was reached and, if ``thorough`` and in doubt, far from it."""
    model, P, x = climber.model, climber.surface.lead, climber.x(found.point)
    free = {p.name for p, yes in zip(model.parameters, climber.chart.free, strict=True) if yes}
    stuck = free & set(model.boundary(x[P:]))
    # A limit at infinity is flat, so the Hessian cannot tell if the way back is uphill.
    inside = x.copy()
    for block, place in zip(model.blocks, model.slices, strict=True):
        at_limit = any(parameter.name in stuck for parameter in block.parameters)
        if at_limit and (thorough or not isinstance(block, Cholesky)):
            inside[P:][place] = block.start()
    if not np.array_equal(inside, x):
        yield inside
    if not thorough:
        return
    first, *others = starts
    yield from others
    if tiny := climber.surface.rows <= _FEW_ROWS:
        yield from _stepped(model, first)
    few = any(term.factor.size < _FEW_LEVELS for term in model.coding.random)
    serial = any(p.role == "serial" and p.name in free for p in model.parameters)
    if not (stuck or few or serial or model.family.inflated or not found.sharp):
        return
    if model.terms:
        yield from (_resized(model, first, size) for size in (3.0, 0.2))
    if serial:
        yield from (_resized(model, first, 1.0, strength) for strength in (-0.5, 0.9))
        # From here only the occasions that agree grow, as in a maximum of rank one.
        yield _resized(model, first, 0.2, 0.99)
    if model.terms and model.family.dispersion is not None:
        yield quieter(model, inside)
    q = len(model.parameters)
    if q > 2 and climber.surface.rows - P < _SPARSE * q:
        yield from (np.append(first[:P], theta) for theta in _scattered(model, first[P:]))
    if model.family.inflated:
        other = first.copy()
        other[P:][model.slices[-1].start] = 2.0
        yield other
        if tiny and model.family.dispersion is not None:
            # Structural zeros may explain all the spread that the effects and the noise took.
            yield _resized(model, quieter(model, quieter(model, other)), 0.05)


def _scattered(model: Model, theta: Array) -> Array:
    """Points about theta, the same for every fit, for maxima that lie in no foreseen place."""
    z = np.random.default_rng(0).standard_normal((_SCATTERED, len(theta)))
    size = max(np.abs(theta[model.is_loading]).max(initial=0), 0.1)
    return np.where(model.is_loading, 1.5 * size * z, theta + 1.5 * z)


def _stepped(model: Model, x: Array) -> Iterator[Array]:
    """x with structural zeros, or overdispersion, only at one end of a covariate.

    In a small sample the last few rows there may be unusual, and a step then fits them best.
    """
    for block, place in zip(model.blocks, model.slices, strict=True):
        if isinstance(block, Inflation) or (isinstance(block, Dispersion) and block.limit):
            ones, *axes = np.eye(block.size) * (-_STEEP if isinstance(block, Inflation) else _STEEP)
            for axis, side, end in product(axes, (1, -1), _FAR_ENDS):
                other = x.copy()
                other[len(model.basis) :][place] = end * ones + side * axis
                yield other


def quieter(model: Model, x: Array) -> Array:
    """x with larger effects and less noise, since either may explain the same spread."""
    other = _resized(model, x, 2.0)
    if model.family.dispersion is not None:
        first = model.slices[len(model.terms)].start
        other[len(model.basis) + first] += -1.0 if model.parameters[first].kind == "sd" else 2.0
    return other


def _resized(model: Model, x: Array, size: float, strength: float = 0.5) -> Array:
    """x with its effects' SDs multiplied, and serial correlations of about ``strength``."""
    other = x.copy()
    for block, piece in zip(model.terms, model.split(other[len(model.basis) :]), strict=False):
        if isinstance(block, Cholesky):
            piece *= size
        else:
            piece[:] = np.where(block.is_sd, piece + np.log(size), block.start(strength))
    return other
