"""Families for a response that is one of K categories."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array
from longmix.families import series
from longmix.families.family import Family, Observed, Predictors, Size
from longmix.families.jets import ZERO, Jet, Key, where

# The fourth power of a sum of such odds is still a number.
_SAFE_EXPONENT = 100.0


class Categorical(Family):
    """A subclass's ``mean`` gives the categories' probabilities, (K, ...)."""

    def variance_function(self, mu: Array, *others: Array) -> Array:
        return mu * (1 - mu)

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        return np.asarray(sum(p * (k <= data.y) for k, p in enumerate(self.mean(predictors))))

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        below = np.cumsum(self.mean(predictors)[:-1], axis=0)
        return (rng.random(below.shape[1:]) >= below).sum(0)


class Ordinal(Categorical):
    """link(P(Y <= k)) = cut_k - eta."""

    name = "ordinal"
    support = "ordinal"
    links = ("logit", "probit", "cloglog")

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        eta, *cuts = predictors
        inside = (data.y > 0) & (data.y < len(cuts))
        upper = _chosen(np.minimum(data.y, len(cuts) - 1), cuts)
        lower = _chosen(np.maximum(data.y - 1, 0), cuts)
        # A difference of two probabilities keeps its digits only in the nearer tail.
        left = np.where(inside, lower.value < eta.value, data.y == 0)
        sign = 2.0 * left - 1
        near = self.link.log_tail(where(left, upper, lower) - eta, sign)
        far = self.link.log_tail(where(left, lower, upper) - eta, sign)
        return near + where(inside, near - far, 1.0).apply(series.log1mexp) * inside

    def mean(self, predictors: Predictors) -> Array:
        eta, *cuts = predictors
        gaps = np.stack(np.broadcast_arrays(*(cut - eta for cut in cuts)))
        below, above = (np.exp(self.link.log_tail(Jet.of(gaps), s).value) for s in (1.0, -1.0))
        inner = np.where(gaps[:-1] < 0, np.diff(below, axis=0), -np.diff(above, axis=0))
        return np.concatenate([below[:1], inner, above[-1:]])


def _chosen(places: Array, options: Sequence[Jet]) -> Jet:
    """For each row, the option at its place; zero for any other place."""
    return reduce(Jet.__add__, (jet * (1.0 * (places == k)) for k, jet in enumerate(options)))


class Multinomial(Categorical):
    """log(P(Y = k) / P(Y = 0)) = eta_k."""

    name = "multinomial"
    support = "nominal"
    links = ("logit",)

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        etas = [eta.value for eta in predictors]
        shift = np.zeros(())
        if max(eta.max(initial=0) for eta in etas) > _SAFE_EXPONENT:
            shift = reduce(np.maximum, etas, shift)
            etas = [eta - shift for eta in etas]
        odds = [np.exp(eta) for eta in etas]

        # The predictors are the variables themselves. Adding them up as jets would cost a pass
        # through every category for each derivative.
        def total(key: Key) -> Array:
            if not key:
                return sum(odds, np.exp(-shift))
            return odds[key[0]] if key[0] == key[-1] else ZERO

        def own(key: Key) -> Array:
            if not key:
                return _chosen(data.y - 1, predictors).value - shift
            return 1.0 * (data.y == key[0] + 1) if len(key) == 1 else ZERO

        return Jet(own) - Jet(total).apply(series.log)

    def mean(self, predictors: Predictors) -> Array:
        eta = np.stack(np.broadcast_arrays(0.0, *predictors))
        odds = np.exp(eta - eta.max(0))
        return odds / odds.sum(0)

    def mean_labels(self, categories: Sequence[str]) -> tuple[str, ...]:
        return tuple(categories[1:])
