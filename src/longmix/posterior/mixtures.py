"""Marginals of latent quantities: over the nodes, mixtures of their conditional distributions.

A conditional distribution is normal, or a shifted lognormal with three given moments.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from longmix.arrays import Array, Codes, slices
from longmix.posterior.marginal import LEVELS, Marginal

_CELLS = 2**15
# In SDs. The last step is taken too, and leaves an error of about its square.
_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Mixture:
    """m quantities at K nodes. ``weights`` is (K,), and the others are (K, m)."""

    weights: Array
    means: Array
    variances: Array
    thirds: Array | None = None
    """Third central moments."""

    @classmethod
    def of_draws(cls, weights: Array, values: Array) -> "Mixture":
        """Narrow normals about weighted values."""
        return cls(weights, values, np.zeros(())).smoothed()

    def smoothed(self) -> "Mixture":
        """With wider components, drawn inward to keep the variance."""
        mean, width = self.weights @ self.means, min(float(self.weights @ self.weights) ** 0.3, 0.5)
        deviations = self.means - mean
        variances = self.variances + width**2 * self.weights @ deviations**2
        means = mean + np.sqrt(1 - width**2) * deviations
        return replace(self, means=means, variances=np.broadcast_to(variances, means.shape))

    def take(self, places: Codes | slice) -> "Mixture":
        thirds = None if self.thirds is None else self.thirds[:, places]
        return Mixture(self.weights, self.means[:, places], self.variances[:, places], thirds)

    @cached_property
    def mean(self) -> Array:
        return self.weights @ self.means

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self.weights @ (self.variances + (self.means - self.mean) ** 2))

    @np.errstate(all="ignore")
    def table(self, spiky: bool = False) -> Array:
        """(m, 6): each quantity's ``COLUMNS``.

        Components are ``spiky`` if the nodes fix part of a quantity: a narrow one is then a peak
        only because the nodes are few, and the mode is that of the smoothed mixture.
        """
        rows = [
            [p.mean, p.sd, *map(p.quantile, LEVELS), (p.smoothed() if spiky else p).mode()]
            for p in self._pieces()
        ]
        return np.hstack([np.zeros((6, 0)), *rows]).T

    @np.errstate(all="ignore")
    def interval(self, conf_level: float) -> Array:
        """(2, m): the ends of equal-tailed intervals."""
        tail = (1 - conf_level) / 2
        ends = [[piece.quantile(tail), piece.quantile(1 - tail)] for piece in self._pieces()]
        return np.hstack([np.zeros((2, 0)), *ends])

    def quantile(self, level: float) -> Array:
        """By Newton's method on the probit of the distribution function, within a bracket."""
        wanted, reach = ndtri(level), self.sd / np.sqrt(min(level, 1 - level))
        x, low, high = self.mean + wanted * self.sd, self.mean - reach, self.mean + reach
        for _ in range(60):
            z, slope = self._scores(x)
            found = ndtri(np.clip(self.weights @ ndtr(z), 1e-15, 1 - 1e-15))
            rate = self.weights @ (slope * np.exp((found * found - z * z) / 2))
            low, high = np.where(found < wanted, x, low), np.where(found > wanted, x, high)
            x = x + (wanted - found) / np.maximum(rate, 1e-300)
            inside = (low <= x) & (x <= high)
            x = np.where(inside, x, (low + high) / 2)
            if ((np.abs(found - wanted) < _TOLERANCE) & inside | ~(high > low)).all():
                break
        return x

    def mode(self) -> Array:
        """The peak reached by mean shift, from where the narrow components lie."""
        sds, bend = self._sds, self._bend
        peaks = self.means + sds * np.expm1(-1.5 * bend**2) / self._spread
        x = self.weights @ (peaks / sds**3) / (self.weights @ sds**-3)
        for _ in range(100):
            z, slope = self._scores(x)
            pull = np.exp(-z * z / 2) * slope**2 + 1e-300
            curvature = self.weights @ (pull * slope)
            step = -(self.weights @ (pull * (z + bend))) / curvature
            x = x + step
            if not (np.abs(step) > 0.1 * _TOLERANCE * self.sd).any():
                break
        return x

    def marginal(self) -> Marginal:
        """Of the only quantity, on a grid that is finest about the mode."""
        centre, finest = self.mode()[0], 1 / (self.weights @ (1 / self._sds[:, 0]))
        ends = np.array([self.quantile(level)[0] for level in (1e-9, 1 - 1e-9)])
        low, high = np.arcsinh((ends - centre) / finest / 2)
        grid = centre + 2 * finest * np.sinh(np.linspace(low, high, 1025))
        z, slope = self._scores(grid)
        return Marginal.from_density(grid, self.weights @ (slope * np.exp(-z * z / 2)))

    def _pieces(self) -> Iterator["Mixture"]:
        return map(self.take, slices(self.means.shape[1], _CELLS // len(self.weights)))

    @cached_property
    def _sds(self) -> Array:
        return np.sqrt(np.maximum(self.variances, (1e-9 * self.sd) ** 2 + 1e-120))

    @cached_property
    def _spread(self) -> Array:
        """The signed coefficient of variation c of the lognormal, whose skewness is 3c + c³."""
        if self.thirds is None:
            return np.ones(1)
        c = 2 * np.sinh(np.arcsinh(np.clip(self.thirds / self._sds**3, -2, 2) / 2) / 3)
        return np.where(np.abs(c) < 1e-6, 1e-6, c)

    @cached_property
    def _bend(self) -> Array:
        """Its signed SD on the log scale."""
        c = self._spread
        return np.zeros(1) if self.thirds is None else np.copysign(np.sqrt(np.log1p(c * c)), c)

    def _scores(self, x: Array) -> tuple[Array, Array]:
        """The normal score of x in each component, and its derivative."""
        z = (x - self.means) / self._sds
        if self.thirds is None:
            return z, 1 / self._sds
        ratio = np.maximum(1 + self._spread * z, 1e-30)
        scores = np.log(ratio) / self._bend + self._bend / 2
        return scores, self._spread / (self._bend * ratio * self._sds)
