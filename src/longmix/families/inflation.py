"""Structural zeros mixed into a family for counts."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array
from longmix.families.family import Family, Observed, Predictors, Size
from longmix.families.jets import Jet, where
from longmix.families.links import LOGIT


@dataclass(frozen=True)
class ZeroInflated(Family):
    """Zero with a probability whose logit is the last predictor, and otherwise from ``counts``.

    ``link`` and the class's description (name, support, dispersion) are those of ``counts``.
    """

    inflated = True

    counts: Family

    def __post_init__(self) -> None:
        for name in ("name", "title", "support", "links", "dispersion", "limit"):
            object.__setattr__(self, name, getattr(self.counts, name))

    @property
    def uninflated(self) -> Family:
        return self.counts

    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        *inner, log_odds = predictors
        count = self.counts.kernel(data, *inner)
        # log(odds + P(0)), written from its larger term so that nothing cancels.
        larger = where(count.value > log_odds.value, count, log_odds)
        smaller = where(count.value > log_odds.value, log_odds, count)
        return where(data.y == 0, larger - LOGIT.log_mean(larger - smaller), count)

    def normaliser(self, data: Observed, *others: Jet) -> Jet:
        return LOGIT.log_tail(others[-1], -1.0) + self.counts.normaliser(data, *others[:-1])

    def mean(self, predictors: Predictors) -> Array:
        return LOGIT.inverse(-predictors[-1]) * self.counts.mean(predictors[:-1])

    def variance_function(self, mu: Array, *others: Array) -> Array:
        odds = np.exp(others[-1])
        within = self.counts.variance_function(mu * (1 + odds), *others[:-1])
        return within / (1 + odds) + odds * mu**2

    def variance_at(self, predictors: Predictors, n: Size) -> Array:
        *inner, log_odds = predictors
        between = LOGIT.inverse(log_odds) * self.counts.mean(inner) ** 2
        return LOGIT.inverse(-log_odds) * (self.counts.variance_at(inner, n) + between)

    def match_dispersion(self, mean: float, variance: float) -> float:
        return self.counts.match_dispersion(mean, variance)

    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        zero = LOGIT.inverse(predictors[-1])
        return zero * (data.y >= 0) + (1 - zero) * self.counts.cdf(data, predictors[:-1])

    def sample(self, rng: Generator, predictors: Predictors, n: Size) -> np.ndarray:
        counts = self.counts.sample(rng, predictors[:-1], n)
        return counts * (rng.random(np.shape(counts)) >= LOGIT.inverse(predictors[-1]))
