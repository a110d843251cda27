"""Predictions at an estimate, with their standard errors and the spread of a new response."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, slices
from longmix.design import Rows
from longmix.estimands.new_rows import NewRows
from longmix.estimands.noise import error_variance
from longmix.estimands.response import effect_covariance, is_linear, linearise, response_mean
from longmix.estimands.serial import Kriging, is_serial, kriging
from longmix.likelihood.estimate import Point
from longmix.likelihood.marginal.thresholds import written_thresholds
from longmix.simulation import fixed_predictor

_FLOATS = 2**18


def unit_predictor(point: Point, rows: Rows) -> Array:
    """X beta + Zb + offset, (means, n), at the conditional modes."""
    eta = fixed_predictor(point.model, rows, point.beta[None])[:, 0]
    if point.model.terms:
        eta += point.conditional.predictor(rows, variance=False)[0]
    return eta


class Run(NamedTuple):
    """Some rows' means, (K, rows), given the effects' modes, with all that makes them uncertain."""

    rows: slice
    value: Array
    partial: Array
    """The Jacobian with the effects held still, (K, rows, P or P + q)."""
    total: Array
    """The Jacobian as the effects' modes follow the parameters."""
    variance: Array
    """From the effects, given the parameters."""


class Prediction:
    """Some rows at one level. At "unit", new occasions get the residual's conditional mean."""

    def __init__(self, point: Point, new: NewRows, level: str) -> None:
        self.point, self.model, self.rows, self.level = point, point.model, new.rows, level
        self.theta, self.fitted = point.theta[None], new.fitted
        self.kriging: Kriging | None = None
        if level == "unit" and not new.fitted and is_serial(self.model, new.rows):
            found = kriging(self.model, point.design.rows, new.rows, point.theta)
            self.kriging = found if found.weights.nnz else None

    @cached_property
    def eta(self) -> Array:
        """(means, n)."""
        if self.level != "unit":
            return fixed_predictor(self.model, self.rows, self.point.beta[None])[:, 0]
        eta = unit_predictor(self.point, self.rows)
        if self.kriging:
            fitted = self.point.design.rows
            eta += self.kriging.weights @ (fitted.y - unit_predictor(self.point, fitted)[0])
        return eta

    def mean(self) -> Array:
        """(K, n). At a known unit's new occasions, it averages over a process's innovation."""
        model, further = self.model, None
        processes = any(term.within for term in model.coding.random)
        if processes and self._known and not self.fitted and not is_linear(model):
            further = self.point.conditional.innovation(self.rows)
        eta = self.eta[:, None]
        return response_mean(model, self.rows, eta, self.theta, self.level, further)[:, 0]

    def linearised(self) -> Iterator[Run]:
        for run, rows in self._runs():
            found = linearise(self.model, rows, self.eta[:, run], self.theta[0], self.level)
            total = partial = found.jacobian(rows.X)
            slopes, variance = found.by_eta, np.zeros(found.value.shape)
            if self._known:
                moved = self.point.conditional.slopes(rows)[0]
                total = _added(partial, np.einsum("kin,pin->knp", slopes, moved))
                variance = np.einsum("kin,ijn,kjn->kn", slopes, self._given[..., run], slopes)
            yield Run(run, found.value, partial, total, variance)

    def eta_jacobians(self) -> Iterator[tuple[slice, Array]]:
        """Some rows, and their ``eta``'s Jacobian as the modes follow, (means, P or P + q, rows).

        An ordinal model's intercept lies in its thresholds, so its predictor is measured from
        their mean.
        """
        M = len(self.eta)
        for run, rows in self._runs():
            moved = self.point.conditional.slopes(rows)[0] if self._known else np.zeros((0, M, 1))
            p = rows.X.shape[1]
            J = np.zeros((M, max(M * p, len(moved), len(self._origin)), rows.n))
            J[:, : len(moved)] = moved.swapaxes(0, 1)
            J[:, : len(self._origin)] += self._origin[:, None]
            for mean, own in enumerate(J):
                own[mean * p : (mean + 1) * p] += rows.X.T
            yield run, J

    def eta_covariance(self, covariance: Array) -> Array:
        """Of a new response's linear predictor about ``eta``, (means, means, n).

        ``covariance`` is that of beta, or of (beta, theta) if the family has parameters.
        """
        out = np.empty((len(self.eta), len(self.eta), self.rows.n))
        for run, J in self.eta_jacobians():
            size = J.shape[1]
            out[..., run] = np.einsum("ipn,jpn->ijn", covariance[:size, :size] @ J, J)
        if self._known:
            out += self._given
        unseen = effect_covariance(self.model, self.rows, self.theta, self.level)
        return out if unseen is None else out + unseen[:, :, 0]

    def innovation(self) -> Array:
        """The variance of a Gaussian residual, given the unit's others, (n,)."""
        variance = error_variance(self.model, self.rows, self.theta)[0]
        return np.maximum(variance - self.kriging.explained, 0) if self.kriging else variance

    @cached_property
    def _adjusted(self) -> Rows:
        if self.kriging is None:
            return self.rows
        return self.kriging.adjusted(self.model, self.point.design.rows, self.rows)

    def _runs(self) -> Iterator[tuple[slice, Rows]]:
        size = _FLOATS // (len(self.point.beta) + self.theta.size + 1)
        return ((run, self._adjusted.take(run)) for run in slices(self.rows.n, size))

    @cached_property
    def _known(self) -> bool:
        """Whether some row has a fitted effect."""
        pairs = zip(self.model.coding.random, self.rows.random, strict=False)
        return self.level == "unit" and any((x.group < term.factor.size).any() for term, x in pairs)

    @cached_property
    def _given(self) -> Array:
        """The covariance of Zb given the data and the parameters, (means, means, n)."""
        return self.point.conditional.covariance(self._adjusted, beta_known=True)[0]

    @cached_property
    def _origin(self) -> Array:
        """The gradient of minus the thresholds' mean in (beta, theta); empty without thresholds."""
        if not self.model.is_threshold.any():
            return np.zeros(0)
        P, jacobian = len(self.point.beta), written_thresholds(self.point)[2]
        return np.append(np.zeros(P), -jacobian[:, P:].mean(0))


def _added(first: Array, second: Array) -> Array:
    """The sum of two Jacobians, either of which may stop short of theta's columns."""
    out = np.zeros((*first.shape[:-1], max(first.shape[-1], second.shape[-1])))
    for part in (first, second):
        out[..., : part.shape[-1]] += part
    return out
