"""The log-likelihood at later nodes, from a spline through its values at earlier ones.

It is very smooth, so in a few dimensions some hundreds of values pin it down, while tail
quantiles need many thousands of nodes. Two more splines each pass through half of the values.
Wherever either departs from the whole one, the likelihood itself is evaluated.
"""

import numpy as np

from longmix.arrays import Array
from longmix.posterior.proposal import root_of, weighted_moments
from longmix.posterior.target import Target

# In log-likelihood, and the most that this was measured to move a summary, in posterior SDs.
_AGREEMENT, _ERROR = 0.05, 0.002
# Nodes whose log density lies further below the best, plus one a dimension, are left out.
_DEPTH = 12
_MOST_KNOTS, _MOST_DIMENSIONS = 2048, 12
# What a spline takes for one node, in ``Target.cost``.
_NODE_COST = 2400


class Interpolator:
    """It keeps the exact values, and fits splines with as many knots as will pay."""

    def __init__(self, target: Target) -> None:
        self.target = target
        # Other families spend longer on a unit of cost: in finding modes, and in gamma functions.
        slowness = 1 if not target.lead else 40 if target.model.others else 8
        self.error, self._cost = 0.0, slowness * target.cost
        self._seen: list[tuple[Array, Array, Array]] = []
        self._spline: Spline | None = None
        self._floor, self._knots, self._share_exact = -np.inf, 0, 1.0

    def log_density(self, x: Array, log_prior: Array) -> Array:
        """``Target.log_density``, at the parameters x."""
        if x.shape[1] > _MOST_DIMENSIONS:
            return self.target.log_posterior(x, log_prior)
        self._refit(*x.shape)
        found, exact = np.empty(len(x)), np.ones(len(x), bool)
        if self._spline is not None:
            values = self._spline(x) + log_prior[:, None]
            found, self.error = values[:, 0], _ERROR
            exact = ~((np.ptp(values, axis=1) < _AGREEMENT) & (found > self._floor))
        found[exact] = self.target.log_posterior(x[exact], log_prior[exact])
        self._share_exact = exact.mean()
        self._seen.append((x[exact], log_prior[exact], found[exact]))
        return found

    def _refit(self, count: int, d: int) -> None:
        # The fit then takes about a third as long as the exact values that it may save.
        wanted = int(min(np.cbrt(20 * count * self._share_exact * self._cost), _MOST_KNOTS))
        fewest = max(4 * d * (d + 3), 1.2 * self._knots, 150)
        if self._cost < _NODE_COST or min(wanted, sum(len(x) for x, _, _ in self._seen)) < fewest:
            return
        x, log_prior, found = map(np.concatenate, zip(*self._seen, strict=True))
        floor = found.max() - _DEPTH - d
        knots = np.random.default_rng(0).permutation(np.flatnonzero(found > floor))[:wanted]
        if np.isinf(found).mean() > 0.002:
            # A spline would pass over a wall beyond which there is no likelihood.
            self._spline = None
        elif len(knots) >= fewest:
            self._spline = Spline(x[knots], (found - log_prior)[knots])
            self._floor, self._knots = floor, len(knots)


class Spline:
    """A quadratic plus Σ c_k |z - z_k|^5 in whitened z: through all the knots, and each half.

    SciPy's ``RBFInterpolator`` would take longer to import than most posteriors take.
    """

    def __init__(self, x: Array, values: Array) -> None:
        self._mean, covariance = weighted_moments(x, np.ones(len(x)))
        self._whitening = np.linalg.inv(root_of(covariance)).T
        self._knots = (x - self._mean) @ self._whitening
        basis, M = self._basis(x), len(x)
        size = basis.shape[1]
        system = np.vstack([basis, np.pad(basis[:, M:].T, [(0, 0), (0, size - M)])])
        # The values carry a little noise, from iterations that stop early.
        system[range(M), range(M)] -= 1e-3
        right, self._coefficients = np.pad(values, (0, size - M)), np.zeros((size, 3))
        for j, knots in enumerate((range(M), range(M // 2), range(M // 2, M))):
            own = np.r_[knots, M:size]
            self._coefficients[own, j] = np.linalg.solve(system[own][:, own], right[own])

    def __call__(self, x: Array) -> Array:
        """(N, 3), a few rows at a time to stay in the cache."""
        pieces = np.array_split(x, 1 + len(x) * len(self._knots) // 2**15)
        return np.vstack([self._basis(piece) @ self._coefficients for piece in pieces])

    def _basis(self, x: Array) -> Array:
        z, knots = (x - self._mean) @ self._whitening, self._knots
        squares = np.abs(z @ (-2 * knots.T) + (z * z).sum(1)[:, None] + (knots * knots).sum(1))
        products = (z[:, None] * z[..., None])[:, np.tri(z.shape[1], dtype=bool)]
        return np.hstack([squares * squares * np.sqrt(squares), np.ones((len(z), 1)), z, products])
