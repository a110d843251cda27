"""One chunk's sums for the estimating equations, at x = (beta, theta)."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from longmix.arrays import Array, Codes, differences, row_products
from longmix.covariance import Residual
from longmix.design import Rows
from longmix.families import Jet, Observed
from longmix.gees.series import Series, split_series
from longmix.likelihood.marginal.density import other_predictors
from longmix.likelihood.model import Model
from longmix.parallel import add_up, map_threads


class Part:
    """It keeps the residuals at the last x, which each round of the search asks for thrice."""

    def __init__(
        self, rows: Rows, model: Model, block: Residual, reach: int, by_weight: bool
    ) -> None:
        self.model, self.series = model, split_series(rows, block, reach, by_weight)
        self._last: tuple[bytes, list[Pearson]] = (b"?", [])

    def at(self, x: Array) -> list["Pearson"]:
        if self._last[0] != x.tobytes():
            self._last = (x.tobytes(), map_threads(Pearson, self.series, self.model, x))
        return self._last[1]

    def sizes(self, level: int) -> Codes:
        """The number of rows of each unit in one level of ``by``."""
        return np.concatenate([own.sizes[own.level[own.starts] == level] for own in self.series])

    def total(self, method: Callable[..., Any], x: Array, *arguments: object) -> Any:
        """The sum of one of ``Pearson``'s methods."""
        with np.errstate(all="ignore"):
            return add_up(map_threads(method, self.at(x), *arguments))


class Pearson:
    """Some units' Pearson residuals r = (y - mu) / sd, before the common scale."""

    def __init__(self, series: Series, model: Model, x: Array) -> None:
        rows, P = series.rows, series.rows.X.shape[1]
        self.series, self.family, self.weights = series, model.family, rows.probability_weights
        self.y = rows.y_per_trial
        self.precision = rows.weights if rows.trials is None else rows.trials
        self.eta = rows.X @ x[:P] if rows.offset is None else rows.X @ x[:P] + rows.offset
        self.others = [other[0] for other in other_predictors(model, rows, x[None, P:])]
        mean = self.family.link.mean(Jet.variable(self.eta, 0))
        self.mu = mean.value
        if self.family.support in ("positive", "count") and self.mu.min() < 0:
            # Their variance functions can be positive there, and so would not refuse the point.
            self.mu = np.full(rows.n, np.nan)
        self.sd = np.sqrt(self._variance(self.others))
        self.r, self.slope = (self.y - self.mu) / self.sd, mean[0] / self.sd

    def squares(self) -> tuple[float, float]:
        """The weighted sum of r^2, and that of the weights."""
        if self.weights is None:
            return float(self.r @ self.r), len(self.r)
        return float(self.r * self.weights @ self.r), self.weights.sum()

    def misfit(self) -> tuple[float, float]:
        """The sums of squares of y - mu and of y."""
        return np.square(self.y - self.mu).sum(), float(self.y @ self.y)

    def dispersion_equations(self, scale: float) -> tuple[Array, Array]:
        """Normal equations for the step in theta that brings r^2 toward one."""
        slope = differences(self._log_variances, np.zeros((1, 1)), 1e-4)[0, 0]
        columns = self.series.rows.dispersion
        T = slope[None] if columns is None else slope * columns.T
        weighted = T if self.weights is None else T * self.weights
        return weighted @ T.T, weighted @ (self.r**2 / scale - 1 + np.log(scale))

    def correlation_equations(self, alpha: Array, scale: float) -> tuple[float, Array, Array]:
        """The value, gradient and Hessian of the misfit of R to r_a r_b / scale."""
        if self.series.chained:
            return self.series.chain_misfit(alpha, self.r / np.sqrt(scale))
        return self.series.misfit(alpha, self._products / scale)

    def product_tables(self) -> Array:
        return self.series.tables(self._products)

    def cross_products(self, alpha: Array) -> Array:
        """Of the whitened [X r], (P + 1, P + 1)."""
        F = self.whitened(alpha)
        return row_products(F)

    def whitened(self, alpha: Array | None) -> Array:
        """The columns of d mu / d beta and then the residuals, with covariance scale * I.

        Probability weights are applied afterwards. Each row then involves only the unit's past,
        so its weight makes up for the units that had dropped out by then.
        """
        X = self.series.rows.X.T
        F = np.empty((len(X) + 1, len(self.r)))
        np.multiply(X, self.slope, out=F[:-1])
        F[-1] = self.r
        F = F if alpha is None else self.series.whiten(alpha, F)
        return F if self.weights is None else F * np.sqrt(self.weights)

    def quasi_fit(self) -> tuple[float, float, Array]:
        """For independent rows: the quasi-deviance, the sum of log dispersions, the information.

        A row's deviance is 2 (y - mu)^2 times the integral over (0, 1) of s / V(y + s (mu - y)).
        The tanh-sinh rule copes with a variance that vanishes at either end.
        """
        t = np.linspace(-2.6, 2.6, 27)
        nodes = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
        weights = np.pi * np.cosh(t) * nodes * (1 - nodes) * (t[1] - t[0])
        V, gap = self.family.variance_function, self.mu - self.y
        total = np.zeros(len(gap))
        for s, weight in zip(nodes, weights, strict=True):
            total += weight * s / np.maximum(V(self.y + s * gap, *self.others), 1e-300)
        variances, X = V(self.mu, *self.others), self.whitened(None)[:-1]
        terms = np.array([2 * self.r**2 * variances * total, np.log(self.sd**2 / variances)])
        if self.family.discrete and self.others:
            # Deviances under different variance functions cannot be compared, but densities can.
            rows = self.series.rows
            assert rows.y is not None
            data = Observed(rows.y, rows.trials, rows.weights)
            terms[0] = -2 * self.family.log_density(data, [self.eta, *self.others]).value
        deviance, logs = terms.sum(1) if self.weights is None else terms @ self.weights
        return deviance, logs, X @ X.T

    @cached_property
    def _products(self) -> Array:
        return self.series.products(self.r)

    def _log_variances(self, shifts: Array) -> Array:
        return np.log([self._variance([self.others[0] + shift]) for shift in shifts])

    def _variance(self, others: list[Array]) -> Array:
        family = self.family
        V = family.variance([self.eta, *others]) if others else family.variance_function(self.mu)
        # A probability that has rounded to 0 or 1 must not give 0 / 0.
        V = np.where(V == 0, 1e-17, V) if family.discrete else V
        return V if self.precision is None else V / self.precision
