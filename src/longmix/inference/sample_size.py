"""The size of study that reaches a power, from the powers simulated at a few sizes."""

import numpy as np

from longmix.arrays import Array
from longmix.families import LINKS

# The size for a target comes from this many of the sizes tried, those nearest to it in power.
_NEAREST = 3


def root_of_size(
    roots: Array, p: Array, n: Array, target: float, z: float
) -> tuple[float, Array] | None:
    """sqrt(units) at a target power, and Fieller's limits, which are not positive if unknown.

    A share ``p`` of ``n`` studies rejected at each of ``roots``, and ``z`` is the limits' normal
    quantile. It is None unless power rises through the target.
    """
    if (line := _line(roots, p, n, target)) is None:
        return None
    (b, a), V = line
    a -= LINKS["probit"](np.array([target]))[0]
    quadratic = [b * b, 2 * a * b, a * a] - z**2 * np.array([V[0, 0], 2 * V[0, 1], V[1, 1]])
    return -a / b, np.sort(np.roots(quadratic).real) if quadratic[0] > 0 else np.zeros(2)


def _line(roots: Array, p: Array, n: Array, target: float) -> tuple[Array, Array] | None:
    """The slope and intercept of probit(power) on sqrt(units), and their covariance."""
    probit = LINKS["probit"]
    # A power of exactly 0 or 1 does not say how far beyond the target it is.
    usable = np.flatnonzero((p > 0) & (p < 1))
    z, roots = probit(p[usable]), roots[usable]
    distance = z - probit(np.array([target]))
    if not (distance < 0).any() or not (distance >= 0).any():
        return None
    sides = [
        np.where(side, np.abs(distance), np.inf).argmin() for side in (distance < 0, distance >= 0)
    ]
    near = list(dict.fromkeys([*sides, *np.argsort(np.abs(distance))]))[:_NEAREST]
    precision = probit.slope(z) / np.sqrt(p * (1 - p) / n)[usable]
    A = np.column_stack([roots, np.ones(len(z))])[near] * precision[near, None]
    V = np.linalg.inv(A.T @ A)
    line = V @ A.T @ (z * precision)[near]
    return (line, V) if line[0] > 0 else None
