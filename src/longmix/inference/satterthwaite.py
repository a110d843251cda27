"""Satterthwaite's df: the chi-square that matches the first two moments of a variance estimate."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, slices, variances_of
from longmix.inference.wald import Rule, Wald, quadratic_forms
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood

# With fewer units to a covariance parameter, C understates the variance of the GLS estimate.
FEW_UNITS = 5
# Functions that are worked on at once, to stay in the cache.
_ROWS = 4096
SATTERTHWAITE_NOTE = "Degrees of freedom by Satterthwaite's method."


@dataclass(frozen=True, eq=False)
class Satterthwaite(Rule):
    """df = 2 (l'Cl)^2 / g'Wg, where g_j = l' (dC / dtheta_j) l."""

    C: Array
    """(X'V^-1 X)^-1, (P, P)."""
    slopes: Array
    """dC / dtheta, (q, P, P)."""
    W: Array
    """The covariance of theta."""

    def single(self, L: Array) -> Array:
        """The fields may have a leading axis, for many responses, and the result then has it."""
        P, blocks = self.C.shape[-1], slices(max(len(L), 1), _ROWS)
        return np.concatenate([self._block(L[some, :P]) for some in blocks], axis=-1)

    def joint(self, L: Array) -> tuple[float, float]:
        return Pooled(self, self.C).joint(L)

    def _block(self, L: Array) -> Array:
        batch, P = self.slopes.shape[:-2], L.shape[1]
        g = quadratic_forms(L, self.slopes.reshape(np.prod(batch), P, P)).T
        spread = variances_of(g.reshape(*batch, len(L)).mT, self.W)
        return np.where(spread > 0, 2 * variances_of(L, self.C) ** 2 / spread, np.inf)


@dataclass(frozen=True, eq=False)
class Pooled(Rule):
    """Another rule's df for one row, and for several those of an F that is not scaled."""

    rule: Rule
    covariance: Array

    def single(self, L: Array) -> Array:
        return self.rule.single(L)

    def joint(self, L: Array) -> tuple[float, float]:
        """Match the mean of F to that of a sum of independent squared t statistics."""
        k = min(L.shape[1], len(self.covariance))
        L = L[:, :k]
        dfs = self.single(np.linalg.eigh(L @ self.covariance[:k, :k] @ L.T)[1].T @ L)
        if dfs.min() <= 2:
            # A squared t then has no mean, and neither has the sum.
            return (2.0 if np.ptp(dfs) > 1e-6 else float(dfs.mean())), 1.0
        return 2 + 1 / np.mean(1 / (dfs - 2)), 1.0


def covariance_slopes(likelihood: GaussianLikelihood, theta: Array) -> tuple[Array, Array]:
    """C and dC / dtheta, for the standardised response."""
    curvature = likelihood.curvature(theta)
    profile = curvature.profile
    return profile.C[0, :-1, :-1], profile.slopes(curvature.sensitivity[None])[0]


def satterthwaite(estimate: Estimate) -> Wald:
    assert isinstance(estimate.likelihood, GaussianLikelihood)
    P = len(estimate.beta)
    C, slopes = covariance_slopes(estimate.likelihood, estimate.theta)
    rule = Satterthwaite(C, slopes, estimate.covariance[P:, P:])
    description = SATTERTHWAITE_NOTE
    within = estimate.model.coding.residual
    free = len(estimate.theta) - len(estimate.constraint.hold)
    if within is not None and free > 2 and 1 < within.factor.size < FEW_UNITS * free:
        description += (
            f" With {free} covariance parameters from {within.factor.size} units it can be liberal,"
            ' and df="kenward-roger" on a REML fit is safer.'
        )
    done = "Degrees of freedom were found by Satterthwaite's method."
    return Wald(estimate, estimate.vcov, rule, description, done)
