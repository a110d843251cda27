"""Families for measurements and proportions."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array
from longmix.covariance import RESIDUAL_SD
from longmix.families import series
from longmix.families.family import Family, Observed, Predictors, Size
from longmix.families.jets import Jet


@dataclass(frozen=True)
class Gaussian(Family):
    """Var = sd^2 / weight."""

    name = "gaussian"
    title = "normal"
    support = "real"
    links = ("identity", "log", "inverse", "sqrt")
    dispersion = RESIDUAL_SD
    precision_weights = True

    positive: bool = False
    """Whether a negative mean has no density."""

    def for_positive_responses(self) -> Family:
        # Beyond a link's pole the means are negative, and rows that stray there never come back.
        return replace(self, positive=self.link.has_pole)

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        eta, log_sd = predictors
        mean = self.link.log_mean(eta).apply(series.exp) if self.positive else self.link.mean(eta)
        error = mean - data.y
        precision = (log_sd * -2.0).apply(series.exp) * self.size(None, data.weights)
        return error * error * (precision * -0.5)

    def normaliser(self, data: Observed, *others: Jet) -> Jet:
        return (np.log(self.size(None, data.weights)) - series.LOG_2PI) / 2 - others[0]

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return np.ones(np.shape(mu))

    def variance_at(self, predictors: Predictors, n: Size) -> Array:
        return np.exp(2 * predictors[1]) / n * np.ones(np.shape(predictors[0]))

    def match_dispersion(self, mean: float, variance: float) -> float:
        return np.log(variance) / 2

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        from scipy.special import ndtr

        sd = np.sqrt(self.variance(predictors, weights=data.weights))
        return ndtr((data.y - self.mean(predictors)) / sd)

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        return rng.normal(self.mean(predictors), np.sqrt(self.variance_at(predictors, n)))


def _log_shape(log_shape: Jet, data: Observed) -> Jet:
    return log_shape if data.weights is None else log_shape + np.log(data.weights)


class PowerVariance(Family):
    """A positive response with Var = mu^power / (shape * weight)."""

    power: ClassVar[int]
    support = "positive"
    links = ("log", "inverse", "identity", "sqrt")
    dispersion = "shape"
    precision_weights = True

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return mu**self.power

    def variance_at(self, predictors: Predictors, n: Size) -> Array:
        return super().variance_at(predictors, n) / np.exp(predictors[1])

    def match_dispersion(self, mean: float, variance: float) -> float:
        return self.power * np.log(mean) - np.log(variance)


class Gamma(PowerVariance):
    name = "gamma"
    power = 2

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        eta, log_shape = predictors[0], _log_shape(predictors[1], data)
        log_ratio = data.log_y - self.link.log_mean(eta)
        return (log_ratio - log_ratio.apply(series.expm1)) * log_shape.apply(series.exp)

    def normaliser(self, data: Observed, *others: Jet) -> Jet:
        return _gamma_constant(_log_shape(others[0], data)) - data.log_y

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        from scipy.special import gammainc

        shape = np.exp(predictors[1]) * self.size(None, data.weights)
        return gammainc(shape, shape * data.y / self.mean(predictors))

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        shape = np.exp(predictors[1]) * n
        return np.maximum(rng.gamma(shape, self.mean(predictors) / shape), np.finfo(float).tiny)


def _gamma_constant(log_a: Jet) -> Jet:
    """a log a - a - log Γ(a)."""
    return (log_a - series.LOG_2PI) * 0.5 - log_a.apply(series.exp).apply(series.stirling)


class InverseGaussian(PowerVariance):
    name = "inverse_gaussian"
    title = "inverse Gaussian"
    power = 3

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        eta, log_shape = predictors[0], _log_shape(predictors[1], data)
        error = (data.log_y - self.link.log_mean(eta)).apply(series.expm1)
        return error * error * (log_shape.apply(series.exp) * (-0.5 / data.y))

    def normaliser(self, data: Observed, *others: Jet) -> Jet:
        return (_log_shape(others[0], data) - (3 * data.log_y + series.LOG_2PI)) * 0.5

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        from scipy.special import erfcx, ndtr

        shape = np.exp(predictors[1]) * self.size(None, data.weights)
        root, ratio = np.sqrt(shape / data.y), data.y / self.mean(predictors)
        low, high = root * (ratio - 1), root * (ratio + 1)
        # The textbook term, exp(2 shape / mu) Φ(-high), overflows.
        return ndtr(low) + np.exp(-(low**2) / 2) * erfcx(high / np.sqrt(2)) / 2

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        return rng.wald(self.mean(predictors), np.exp(predictors[1]) * n)


class Beta(Family):
    """Var = mu (1 - mu) / (1 + precision)."""

    name = "beta"
    support = "proportion"
    links = ("logit", "probit", "cloglog")
    dispersion = "precision"

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        eta, log_precision = predictors

        def side(log_mu: Jet, log_y: Array) -> Jet:
            log_a = log_mu + log_precision
            return (log_y - log_mu) * log_a.apply(series.exp) + _gamma_constant(log_a)

        lower, upper = (self.link.log_tail(eta, sign) for sign in (1.0, -1.0))
        return side(lower, data.log_y) + side(upper, np.log1p(-data.y))

    def normaliser(self, data: Observed, *others: Jet) -> Jet:
        return -_gamma_constant(others[0]) - (data.log_y + np.log1p(-data.y))

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return mu * (1 - mu)

    def variance_at(self, predictors: Predictors, n: Size) -> Array:
        return self.variance_function(self.mean(predictors)) / (1 + np.exp(predictors[1]))

    def match_dispersion(self, mean: float, variance: float) -> float:
        return np.log(max(mean * (1 - mean) / variance - 1, 0.5))

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        from scipy.special import betainc

        return betainc(*beta_shapes(self, predictors), data.y)

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        # Rounding would otherwise give exact zeros and ones, which have no density.
        limits = np.finfo(float)
        return np.clip(rng.beta(*beta_shapes(self, predictors)), limits.tiny, 1 - limits.epsneg)


def beta_shapes(family: Family, predictors: Predictors) -> tuple[Array, Array]:
    """mu and 1 - mu, each times the precision."""
    eta, log_precision = predictors
    tails = (family.link.log_tail(Jet.of(eta), sign).value for sign in (1.0, -1.0))
    a, b = (np.maximum(np.exp(tail + log_precision), np.finfo(float).tiny) for tail in tails)
    return a, b
