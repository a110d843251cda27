"""Control variates, which remove the part of the nodes' error that a normal target would have.

For a normal g near the posterior and nodes drawn from q, (g / q) f(t) has a known mean when t is
standard normal under g. Regression on such terms, mostly Hermite polynomials, makes those means
exact, and leaves only the error due to the posterior's departure from g. That is small with much
data, which is also when nodes are dear.
"""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array
from longmix.posterior.proposal import effective_size, root_of, weighted_moments

_NODES_EACH = 6
_MOST_CONTROLS = 400
_LEAST_FACTOR = 0.05


class Controls(NamedTuple):
    factors: Array
    """(N,) multipliers of the importance weights."""
    deviations: Array
    """(N, c): the controls about their means."""
    whitening: Array
    """(c, r): it makes them orthonormal."""

    @classmethod
    def none(cls, count: int) -> "Controls":
        return cls(np.ones(count), np.zeros((count, 0)), np.zeros((0, 0)))

    def unfitted(self, rows: Array) -> Array:
        """What the controls leave of each row, (k, N). Only that part adds error."""
        return rows - rows @ self.deviations @ self.whitening @ self.whitening.T @ self.deviations.T


def controls(points: Array, log_proposal: Array, weights: Array, linked: Array) -> Controls:
    """``linked``, (N, m), holds the parameters that are reported, whose own moments come first."""
    N, (mean, covariance) = len(points), weighted_moments(points, weights)
    most = min(effective_size(weights) / _NODES_EACH, _MOST_CONTROLS)
    if most < 1 + 2 * points.shape[1]:
        return Controls.none(N)
    root = root_of(covariance)
    z = (points - mean) @ np.linalg.inv(root).T
    constant = np.linalg.slogdet(np.sqrt(2 * np.pi) * root)[1]
    ratio = np.exp(-(z * z).sum(1) / 2 - constant - log_proposal)
    slopes = (weights * z.T) @ (linked - weights @ linked)
    t = z @ (slopes / (np.linalg.norm(slopes, axis=0) + 1e-300))
    h = ratio[:, None] * _functions(z, t[:, slopes.any(0)], most)
    deviations = h - h.mean(0)
    values, axes = np.linalg.eigh(deviations.T @ deviations)
    whitening = (axes / np.sqrt(np.abs(values) + 1e-300))[:, values > 1e-8 * values[-1]]
    wanted = (np.arange(h.shape[1]) == 0) - h.mean(0)
    factors = 1 + N * (deviations @ (whitening @ (wanted @ whitening)))
    return Controls(np.maximum(factors, _LEAST_FACTOR), deviations, whitening)


def tail_steps(z: Array) -> Array:
    """Smooth indicators of the two tails, scaled so that an error in their mean is about that of
    a normal's 2.5% or 97.5% point."""
    return np.tanh(2.5 * (np.hstack([z, -z]) - 1.96)) / 0.2


def _functions(z: Array, t: Array, most: float) -> Array:
    """One, and then as many sets as there is room for of those whose mean is zero."""
    squares, d = t * t, z.shape[1]
    sets = [np.ones((len(z), 1)), z, squares - 1, t * (squares - 3), squares * (squares - 6) + 3]
    if 1 + d * (d + 7) / 2 <= most:
        i, j = np.triu_indices(d, 1)
        sets.insert(4, z[:, i] * z[:, j])
    grid = np.linspace(-8, 8, 161)[:, None]
    steps = tail_steps(t) - np.average(
        tail_steps(grid)[:, 0], weights=np.exp(-(grid[:, 0] ** 2) / 2)
    )
    sets.append(steps)
    fitting = np.cumsum([one.shape[1] for one in sets]) <= most
    return np.hstack(sets[: fitting.sum()])
