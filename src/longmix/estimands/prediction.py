"""Predictions at an estimate, with their standard errors and the spread of a new response."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from longmix.arrays import Array, Mask, slices
from longmix.design import Rows
from longmix.errors import ModelError
from longmix.estimands.new_rows import NewRows
from longmix.estimands.noise import error_variance
from longmix.estimands.response import effect_covariance, linearise, response_mean
from longmix.estimands.serial import Kriging, is_serial, kriging
from longmix.likelihood.conditional import ConditionalEffects
from longmix.likelihood.estimate import Estimate
from longmix.simulation import fixed_predictor

_FLOATS = 2**21


def unit_predictor(estimate: Estimate, rows: Rows) -> Array:
    """X beta + Zb + offset, (means, n), at the conditional modes."""
    eta = fixed_predictor(estimate.model, rows, estimate.beta[None])[:, 0]
    if estimate.model.terms:
        eta += estimate.conditional.predictor(rows, variance=False)[0]
    return eta


class Prediction:
    """Some rows at one level. At "unit", new occasions get the residual's conditional mean."""

    def __init__(self, estimate: Estimate, new: NewRows, level: str) -> None:
        self.estimate, self.model, self.rows, self.level = estimate, estimate.model, new.rows, level
        self.theta = estimate.theta[None]
        self.kriging: Kriging | None = None
        if level == "unit" and not new.fitted and is_serial(self.model, new.rows):
            found = kriging(self.model, estimate.design.rows, new.rows, estimate.theta)
            self.kriging = found if found.weights.nnz else None

    @cached_property
    def eta(self) -> Array:
        """(means, n)."""
        if self.level != "unit":
            return fixed_predictor(self.model, self.rows, self.estimate.beta[None])[:, 0]
        eta = unit_predictor(self.estimate, self.rows)
        if self.kriging:
            fitted = self.estimate.design.rows
            eta += self.kriging.weights @ (fitted.y - unit_predictor(self.estimate, fitted)[0])
        return eta

    def mean(self) -> Array:
        """(K, n)."""
        return response_mean(self.model, self.rows, self.eta[:, None], self.theta, self.level)[:, 0]

    def linearised(self) -> Iterator[tuple[slice, Array, Array]]:
        """Runs of rows, each with a Jacobian, (K, rows, P or P + q), and a variance, (K, rows).

        A known unit's mean has the variance that is given, plus that of its Jacobian in theta.
        Elsewhere the variance given is NaN, and the Jacobian says everything.
        """
        size = _FLOATS // (len(self.estimate.beta) + self.theta.size + 1)
        for run in slices(self.rows.n, size):
            rows = self._adjusted.take(run)
            found = linearise(self.model, rows, self.eta[:, run], self.theta[0], self.level)
            variance = np.full(found.value.shape, np.nan)
            if (known := self._known[run]).any():
                slopes, covariance = found.by_eta, self._conditional[..., run]
                given = np.einsum("kin,ijn,kjn->kn", slopes, covariance, slopes)
                variance[:, known] = given[:, known]
            yield run, found.jacobian(rows.X), variance

    def eta_covariance(self, vcov: Array) -> Array:
        """Of a new response's linear predictor about ``eta``, (means, means, n)."""
        covariance = _fixed_covariance(self._adjusted.X, vcov, len(self.eta))
        if self._known.any():
            covariance = np.where(self._known, self._conditional, covariance)
        unseen = effect_covariance(self.model, self.rows, self.theta, self.level)
        return covariance if unseen is None else covariance + unseen[:, :, 0]

    def innovation(self) -> Array:
        """The variance of a Gaussian residual, given the unit's others, (n,)."""
        variance = error_variance(self.model, self.rows, self.theta)[0]
        return np.maximum(variance - self.kriging.explained, 0) if self.kriging else variance

    @cached_property
    def _adjusted(self) -> Rows:
        if self.kriging is None:
            return self.rows
        return self.kriging.adjusted(self.model, self.estimate.design.rows, self.rows)

    @cached_property
    def _known(self) -> Mask:
        """The rows that have a fitted effect of some term."""
        known = np.zeros(self.rows.n, bool)
        for term, coded in zip(self.model.coding.random, self.rows.random, strict=False):
            known |= (coded.group < term.factor.size) & (self.level == "unit")
        return known

    @cached_property
    def _conditional(self) -> Array:
        """The covariance of X beta + Zb given the data, (means, means, n)."""
        conditional, rows = self.estimate.conditional, self._adjusted
        if isinstance(conditional, ConditionalEffects):
            return conditional.covariance(rows)[0]
        if len(self.eta) > 1:
            raise ModelError(
                "Intervals for a known unit's categories need the rows in memory. Use "
                'level="population", or fit the data after .compute().'
            )
        variance = conditional.predictor(rows)[1]
        assert variance is not None
        return variance[None]


def _fixed_covariance(X: Array, vcov: Array, means: int) -> Array:
    blocks = vcov.reshape(means, X.shape[1], means, X.shape[1])
    by_pair = blocks.swapaxes(1, 2)
    return np.array([[np.einsum("np,np->n", X @ V, X) for V in row] for row in by_pair])
