"""Intrinsic random walks on a grid."""

from dataclasses import dataclass
from math import factorial

import numpy as np
from numpy.polynomial import Polynomial

from longmix.arrays import Array
from longmix.covariance.blocks import Kind
from longmix.covariance.occasions import Sites
from longmix.covariance.structure import Structure, per_member


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomWalk(Structure):
    """Independent differences of order ``walk`` and variance 1, on steps 0 to ``extent``.

    Solvers use the banded precision. ``correlation`` is its pseudo-inverse: the covariance of
    the walk less its mean (and, at order 2, less its linear trend, whose prior is flat).
    """

    title = "first-order random walk"
    index = "grid"
    walk = 1
    _kernel = Polynomial([0, -1 / 2])
    """The generalised covariance K, as an odd polynomial in the absolute lag."""

    @property
    def spread(self) -> float:
        steps = self.occasions.extent + 1
        return max(np.sqrt(steps / 6 if self.walk == 1 else steps**3 / 420), 1.0)

    def names(self) -> list[tuple[str, str, Kind]]:
        return []

    def start(self, strength: float) -> Array:
        return np.zeros(0)

    def correlation(self, theta: Array, gaps: Array) -> Array:
        return gaps * per_member(np.ones(len(theta)), gaps)

    def gaps(self, a: Sites, b: Sites) -> Array:
        """The covariance itself: a generalised one, with the polynomial part projected out."""
        grid = np.arange(self.occasions.extent + 1)
        middle = self.occasions.extent / 2
        dual = np.linalg.pinv(self._polynomials(grid))

        def projected(steps: Array) -> Array:
            """sum_j dual_j K(step - j). K is a polynomial on each side, so running sums give it."""
            below, total = np.clip(steps.astype(int) + 1, 0, len(grid)), 0.0
            for power, derivative in enumerate(self._kernel.deriv(n) for n in range(2 * self.walk)):
                sums = np.cumsum(np.pad(dual * (middle - grid) ** power, [(0, 0), (1, 0)]), 1).T
                factor = derivative(steps - middle)[..., None] / factorial(power)
                total = total + factor * (2 * sums[below] - sums[-1])
            return np.asarray(total)

        s, t = a.position[0], b.position[0]
        basis_s, basis_t = self._polynomials(s), self._polynomials(t)
        both = basis_s @ (dual @ projected(grid))
        cross = (basis_s * projected(t) + (projected(s) - both) * basis_t).sum(-1)
        return self._kernel(np.abs(s - t)) - cross

    def _polynomials(self, steps: Array) -> Array:
        return (steps[..., None] / self.occasions.extent - 0.5) ** np.arange(self.walk)


class SecondOrderRandomWalk(RandomWalk):
    title = "second-order random walk"
    walk = 2
    _kernel = Polynomial([0, -1 / 12, 0, 1 / 12])
