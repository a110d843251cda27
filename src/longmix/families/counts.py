"""Families for counts, and for successes out of trials."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array
from longmix.families import series
from longmix.families.continuous import beta_shapes
from longmix.families.family import Family, Observed, Predictors, Size
from longmix.families.jets import Jet, where
from longmix.families.links import LOGIT

# NumPy refuses to draw from a Poisson mean above about 9e18.
_LARGEST_MEAN = 1e18
_SMALLEST_LOG, _LARGEST_LOG = -40.0, 80.0


class Poisson(Family):
    """Var = mu."""

    name = "poisson"
    title = "Poisson"
    support = "count"
    links = ("log", "sqrt", "identity")

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        return self.link.log_rate(predictors[0], data.y).apply(_poisson_kernel, data)

    def normaliser(self, data: Observed, *others: Jet) -> Array:
        return data.saturated

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return mu

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        from scipy.special import pdtr

        return (data.y >= 0) * pdtr(np.maximum(data.y, 0), self.mean(predictors))

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        return _draw_poisson(rng, self.mean(predictors))


def _poisson_kernel(log_mu: Array, data: Observed) -> Iterator[Array]:
    # Measured from the saturated fit, the terms stay small when the counts are huge.
    minus_mu = -np.exp(log_mu)
    residual = data.y + minus_mu
    if data.huge:
        log_ratio = log_mu - data.log_y
        yield np.where(data.y > 0, data.y * (log_ratio - np.expm1(log_ratio)), minus_mu)
    else:
        yield data.y * (log_mu - data.log_y) + residual
    yield residual
    yield from repeat(minus_mu)


def _draw_poisson(rng: Generator, mu: Array) -> np.ndarray:
    return rng.poisson(np.minimum(mu, _LARGEST_MEAN))


class NegativeBinomial(Family):
    """Var = mu + mu^2 / size."""

    name = "negbin"
    title = "negative binomial"
    support = "count"
    links = ("log", "sqrt", "identity")
    dispersion = "size"
    limit = "poisson"

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        eta, log_size = predictors[0], _capped(predictors[1])
        log_odds = self.link.log_rate(eta, data.y) - log_size
        success, failure = (LOGIT.log_tail(log_odds, sign) for sign in (1.0, -1.0))
        return success * data.y + failure * log_size.apply(series.exp)

    def normaliser(self, data: Observed, *others: Jet) -> Jet:
        log_size = _capped(others[0])
        if np.size(log_size.value) == 1 and data.table:
            counts, places = data.table
            return _log_rising(log_size, counts).take(places) + data.saturated
        return _log_rising(log_size, data.y) + data.saturated

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return mu + mu**2 / _size(others[0])

    def match_dispersion(self, mean: float, variance: float) -> float:
        return 2 * np.log(mean) - np.log(max(variance - mean, mean / 4))

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        from scipy.special import betaincc

        mu = self.mean(predictors)
        # With a smaller size the share below would round to 1, and leave no probability at all.
        size = np.maximum(_size(predictors[1]), 1e-14 * mu)
        return (data.y >= 0) * betaincc(np.maximum(data.y, 0) + 1, size, mu / (mu + size))

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        size = _size(predictors[1])
        return _draw_poisson(rng, rng.gamma(size, self.mean(predictors) / size))


def _size(log_size: Array) -> Array:
    """Neither zero nor infinite, as it may be beyond a step in the dispersion."""
    return np.exp(np.clip(log_size, -_LARGEST_LOG, _LARGEST_LOG))


def _capped(log_size: Jet) -> Jet:
    """A size that no count can tell from any larger one, and whose powers do not overflow."""
    huge = log_size.value > _LARGEST_LOG
    return where(huge, _LARGEST_LOG, log_size) if huge.any() else log_size


def _log_rising(log_a: Jet, y: Array) -> Jet:
    """``series.log_rising`` as a function of log a, however low."""
    if (tiny := log_a.value < _SMALLEST_LOG).any():
        # Here it is log a plus a constant, or 0 at y = 0, and the powers of 1 / a would overflow.
        raised = where(tiny, _SMALLEST_LOG, log_a)
        return _log_rising(raised, y) + (log_a - raised) * (y > 0)
    return log_a.apply(series.exp).apply(series.log_rising, y)


class Binomial(Family):
    """Var = mu (1 - mu) for each trial."""

    name = "binomial"
    support = "binomial"
    links = ("logit", "probit", "cloglog", "log", "identity")

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        if data.trials is None:
            return self.link.log_tail(predictors[0], data.sign)
        success, failure = (self.link.log_tail(predictors[0], sign) for sign in (1.0, -1.0))
        return success * data.y + failure * (data.trials - data.y)

    def normaliser(self, data: Observed, *others: Jet) -> Array | float:
        return 0.0 if data.trials is None else data.log_choices

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return mu * (1 - mu)

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        from scipy.special import betaincc

        failures = self.size(data.trials, None) - data.y
        within = betaincc(np.maximum(data.y, 0) + 1, np.maximum(failures, 1), self.mean(predictors))
        return np.where(failures > 0, within, 1.0) * (data.y >= 0)

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        return rng.binomial(n, np.clip(self.mean(predictors), 0, 1))


class BetaBinomial(Family):
    """A binomial whose probability is drawn from a beta distribution, afresh for each row.

    Var(y / n) = mu (1 - mu) (n + precision) / (n (1 + precision)).
    """

    name = "betabinomial"
    title = "beta-binomial"
    support = "binomial"
    links = ("logit", "probit", "cloglog")
    dispersion = "precision"
    limit = "binomial"

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        eta, log_precision = predictors[0], _capped(predictors[1])
        n = self.size(data.trials, None)
        log_a, log_b = (self.link.log_tail(eta, sign) + log_precision for sign in (1.0, -1.0))
        sides = _log_rising(log_a, data.y) + _log_rising(log_b, n - data.y)
        return sides - _log_rising(log_precision, n)

    def normaliser(self, data: Observed, *others: Jet) -> Array | float:
        return 0.0 if data.trials is None else data.saturated_choices

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return mu * (1 - mu)

    def variance_at(self, predictors: Predictors, n: Size) -> Array:
        return super().variance_at(predictors, n) * (1 + (n - 1) / (1 + _size(predictors[1])))

    def match_dispersion(self, mean: float, variance: float) -> float:
        return np.log(max(mean * (1 - mean) / variance, 2))

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        n, shape = self.size(data.trials, None), np.broadcast(data.y, *predictors).shape
        counts, total = np.arange(np.max(data.y, initial=0) + 1), np.zeros(shape)
        # There is no closed form, so add up the probabilities, a few thousand at a time.
        for some in np.array_split(
            counts, min(len(counts), 1 + counts.size * total.size // 50_000)
        ):
            y = some.reshape(-1, *[1] * total.ndim)
            log_p = self.log_density(Observed(np.minimum(y, n), n), predictors).value
            total += (np.exp(log_p) * (y <= np.minimum(data.y, n))).sum(0)
        return np.minimum(total, 1)

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        return rng.binomial(n, rng.beta(*beta_shapes(self, predictors)))
