"""A smooth density from weighted values, whose log is a quartic plus a cubic spline.

Fitted by maximum likelihood, it has the values' first four moments, and takes knots only where
they show a need. Smooth moments are what evenly spread nodes integrate best.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from longmix.arrays import Array, Codes, log_sum_exp
from longmix.posterior.marginal import Marginal
from longmix.posterior.proposal import effective_size

_GRID = 1025
_KNOTS = (0, 2, 4, 7, 11)
# Past this many SDs the log density is straight, as that of a log SD is in either tail.
_REACH = 4.5
# What a knot must add to twice the log-likelihood. Independent draws would need 2 or more.
_NOISE = 0.8


def smoothed(values: Array, weights: Array, groups: Sequence[Codes]) -> Marginal:
    """Each group of values, such as those about one mode, has its own spline."""
    parts = [(weights[group].sum(), *_spline(values[group], weights[group])) for group in groups]
    grid = np.unique(np.concatenate([x for _, x, _ in parts]))
    density = sum(mass * np.exp(np.interp(grid, x, y, -np.inf, -np.inf)) for mass, x, y in parts)
    return Marginal.from_density(grid, np.asarray(density))


def _spline(values: Array, weights: Array) -> tuple[Array, Array]:
    """A grid, and the log density on it."""
    order = np.argsort(values)
    values, weights = values[order], weights[order] / weights.sum()
    mean = weights @ values
    sd = max(np.sqrt(weights @ (values - mean) ** 2), 1e-11 * abs(mean), 1e-300)
    z, below = (values - mean) / sd, weights.cumsum() - weights / 2
    low, high = np.interp([1e-9, 1 - 1e-9], below, z)
    grid = np.linspace(min(low - 0.5, -5.5), max(high + 0.5, 5.5), _GRID)
    size = effective_size(weights)
    counts, fits = _binned(z, weights, grid), []
    for count in (count for count in _KNOTS if count <= max(size**0.25 - 2, 0)):
        places = np.linspace(-1, 1, count + 2)[1:-1] * np.log(size) ** 0.55
        heights = _fitted(_basis(grid, np.interp(ndtr(places), below, z)), counts, grid)
        fits.append((2 * size * counts @ heights - _NOISE * count, heights))
    heights = max(fits, key=lambda fit: fit[0])[1]
    return mean + sd * grid, heights - np.log(sd * (grid[1] - grid[0]))


def _basis(z: Array, knots: Array) -> Array:
    """Each truncated cube points away from the centre, which keeps the columns well apart."""
    inner, signs = np.clip(z, -_REACH, _REACH)[:, None], np.where(knots < 0, -1, 1)
    beyond, outward = z[:, None] - inner, np.maximum(signs * (inner - knots), 0)
    squares, cubes = inner * (inner + 2 * beyond), inner**2 * (inner + 3 * beyond)
    fourths = inner**2 * inner * (inner + 4 * beyond)
    return np.hstack(
        [z[:, None], squares, cubes, fourths, outward**2 * (outward + 3 * signs * beyond)]
    )


def _binned(z: Array, weights: Array, grid: Array) -> Array:
    places = np.clip((z - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1.001)
    cell, beyond = places.astype(int), places % 1
    left = np.bincount(cell, weights * (1 - beyond), len(grid))
    return np.add(left, np.bincount(cell + 1, weights * beyond, len(grid)), dtype=float)


def _fitted(basis: Array, counts: Array, grid: Array) -> Array:
    """The log probability of each cell, by Newton's method on a concave likelihood."""
    # The start has long tails, since Newton's method is slow to add mass where there is none.
    start = np.column_stack([np.ones(len(grid)), basis])
    coefficients = np.linalg.lstsq(start, -1.5 * np.hypot(1, grid), rcond=None)[0][1:]
    wanted, value, step = counts @ basis, -np.inf, 0 * coefficients
    for _ in range(200):
        heights = basis @ (coefficients + step)
        heights -= log_sum_exp(heights)
        if not counts @ heights >= value:
            step /= 3
            continue
        coefficients, value, best = coefficients + step, counts @ heights, heights
        masses = np.exp(heights)
        centred = basis - masses @ basis
        information, score = (masses * centred.T) @ centred, wanted - masses @ basis
        ridge = 1e-10 * np.diag(information) + 1e-10
        step = np.linalg.solve(information + np.diag(ridge), score)
        if step @ score < 1e-10:
            break
    return best
