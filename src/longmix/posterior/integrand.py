"""A target as the sampler sees it: closer to normal, and cheaper to evaluate."""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, differences
from longmix.posterior import coordinates
from longmix.posterior.interpolation import Interpolator
from longmix.posterior.peaks import Peak, recentred
from longmix.posterior.target import Target


class Bartlett(NamedTuple):
    """Coordinates u for an m × m covariance matrix LL', in the place of its log SDs and partial
    correlations: L = ``centre`` A^-1 for a lower triangular A, whose diagonal is on the log scale.

    Under the likelihood of complete units, the entries of A are independent and normal or
    log-chi (Bartlett's decomposition). Correlations, with few units, are far from that.
    """

    place: slice
    centre: Array

    def phi(self, u: Array) -> tuple[Array, Array]:
        """The usual coordinates, and the log of the Jacobian determinant of that map."""
        m, log_diagonal = len(self.centre), np.clip(u[:, : len(self.centre)], -30, 30)
        A = coordinates.lower_triangle(u[:, m:], m)
        A[:, range(m), range(m)] = np.exp(log_diagonal)
        phi = coordinates.of_root(self.centre @ np.linalg.inv(A))
        volume = m * np.log(2) + (m + 1) * np.log(np.diag(self.centre)).sum()
        volume += log_diagonal @ (np.arange(m) - 2 * m)
        return phi, volume - coordinates.log_volume(phi, m)

    def u(self, phi: Array) -> Array:
        A = np.linalg.inv(coordinates.covariance_root(phi, len(self.centre))) @ self.centre
        return np.hstack([np.log(np.diagonal(A, axis1=1, axis2=2)), coordinates.below(A)])


class Integrand:
    """Its points u are the target's, but for unstructured errors, which take ``Bartlett``'s."""

    def __init__(self, target: Target, mode: Array) -> None:
        self.target, self.interpolator = target, Interpolator(target)
        self.warps = []
        if target.model.residual is not None:
            first = target.model.slices[-1].start
            for partials, m in target.prior.blocks[-1].matrices:
                place = slice(first + partials.start - m, first + partials.stop)
                centre = coordinates.covariance_root(mode[None, place], m)[0]
                self.warps.append(Bartlett(place, centre))

    def points(self, u: Array) -> tuple[Array, Array]:
        """The target's points, and the log of the volume of each for a unit of u."""
        points, log_volume = u.copy(), np.zeros(len(u))
        for warp in self.warps:
            points[:, warp.place], own = warp.phi(u[:, warp.place])
            log_volume += own
        return points, log_volume

    def log_density(self, u: Array) -> Array:
        return self._at(u)[0]

    def evaluate(self, u: Array) -> tuple[Array, Array]:
        """The log density, and ``Target.linked``."""
        found, x = self._at(u)
        return found, np.nan_to_num(self.target.linked(x), posinf=0, neginf=0)

    def peak(self, peak: Peak) -> Peak:
        """The same normal approximation, in u."""
        if not self.warps:
            return peak
        u = peak.point[None].copy()
        for warp in self.warps:
            u[:, warp.place] = warp.u(u[:, warp.place])
        J = differences(lambda near: self.points(near)[0], u)[0]
        return Peak(u[0], peak.log_density + self.points(u)[1][0], J @ peak.hessian @ J.T)

    def mode(self, peak: Peak) -> Peak:
        """``peak``, moved to the mode in u."""
        return recentred(self.log_density, self.peak(peak)) if self.warps else peak

    def _at(self, u: Array) -> tuple[Array, Array]:
        points, log_volume = self.points(u)
        x = self.target.x(points)
        return self.interpolator.log_density(x, self.target.log_prior(points) + log_volume), x
