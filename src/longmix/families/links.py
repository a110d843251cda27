"""Link functions g, with eta = g(mu)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from longmix.arrays import Array
from longmix.errors import ModelError
from longmix.families import series
from longmix.families.jets import Jet, where


@dataclass(frozen=True)
class Link(ABC):
    """A subclass gives g, and ``mean`` or ``log_mean``: each is derived from the other."""

    name: ClassVar[str]
    is_identity: ClassVar[bool] = False
    multiplies: ClassVar[bool] = False
    """Whether adding to the predictor multiplies the mean."""
    unit_free: ClassVar[bool] = True
    """Whether slopes stay the same when the response changes its units."""
    ratio: ClassVar[str | None] = None
    """What exp(coefficient) compares: "odds", "mean" or "hazard"."""
    only_positive: ClassVar[bool] = False
    """Whether no predictor gives a negative mean, though means have no upper limit."""
    has_pole: ClassVar[bool] = False
    """Whether the mean changes sign by passing through infinity."""

    @abstractmethod
    def __call__(self, mu: Array) -> Array:
        """g(mu)."""

    def inverse(self, eta: Array) -> Array:
        """mu."""
        return self.mean(Jet.of(eta)).value

    def slope(self, eta: Array) -> Array:
        """d mu / d eta."""
        return self.mean(Jet.variable(eta, 0))[0] + np.zeros(np.shape(eta))

    def averaged(self, eta: Array, variance: Array) -> Array | None:
        """g(E g^-1(eta + e)) for e ~ N(0, variance); None if that has no closed form."""
        return None

    def mean(self, eta: Jet) -> Jet:
        return self.log_mean(eta).apply(series.exp)

    def log_mean(self, eta: Jet) -> Jet:
        return self.mean(eta).apply(series.log)

    def log_rate(self, eta: Jet, counts: Array) -> Jet:
        """log mu for counts, of which zeros may have a wider range of eta."""
        return self.log_mean(eta)

    def log_tail(self, eta: Jet, sign: Array | float) -> Jet:
        """log mu where sign is 1, and log(1 - mu) where it is -1. NaN unless mu is in (0, 1)."""
        log_mu = self.log_mean(eta)
        log_rest = (-log_mu).apply(series.log1mexp)
        tail = where(np.asarray(sign) > 0, log_mu, log_rest)
        return tail + np.where(log_mu.value <= 0, 0.0, np.nan)


class Identity(Link):
    name = "identity"
    is_identity = True
    unit_free = False

    def __call__(self, mu: Array) -> Array:
        return mu

    def averaged(self, eta: Array, variance: Array) -> Array:
        return eta

    def mean(self, eta: Jet) -> Jet:
        return eta


class Log(Link):
    name = "log"
    multiplies = True
    only_positive = True
    ratio = "mean"

    def __call__(self, mu: Array) -> Array:
        return np.log(mu)

    def averaged(self, eta: Array, variance: Array) -> Array:
        return eta + variance / 2

    def log_mean(self, eta: Jet) -> Jet:
        return eta


class Inverse(Link):
    name = "inverse"
    has_pole = True
    unit_free = False

    def __call__(self, mu: Array) -> Array:
        return 1 / mu

    def averaged(self, eta: Array, variance: Array) -> Array:
        """By the principal value, which leaves out the units at the pole."""
        from scipy.special import dawsn

        if (np.abs(eta) < 3 * np.sqrt(variance)).any():
            raise ModelError(
                "Under the inverse link, random effects of this size leave the population without "
                'a finite mean. Use level="typical", or fit the model with link="log".'
            )
        width = np.maximum(np.sqrt(2 * variance), 1e-9 * np.abs(eta))
        return width / (2 * dawsn(eta / width))

    def mean(self, eta: Jet) -> Jet:
        return eta.apply(series.reciprocal)

    def log_mean(self, eta: Jet) -> Jet:
        return -eta.apply(series.log)


class SquareRoot(Link):
    name = "sqrt"
    only_positive = True
    unit_free = False

    def __call__(self, mu: Array) -> Array:
        return np.sqrt(mu)

    def averaged(self, eta: Array, variance: Array) -> Array:
        return np.sqrt(eta**2 + variance)

    def mean(self, eta: Jet) -> Jet:
        return eta * eta

    def log_mean(self, eta: Jet) -> Jet:
        # A negative eta would mirror a positive one, and give each unit's effects a second mode.
        return eta.apply(series.log) * 2.0

    def log_rate(self, eta: Jet, counts: Array) -> Jet:
        # A zero's density is smooth through eta = 0, and a wall there would trap the modes.
        return self.log_mean(eta * np.where((counts == 0) & (eta.value < 0), -1.0, 1.0))


class Quantile(Link):
    """A link whose inverse is a distribution function. A subclass gives ``log_tail``."""

    latent_variance: ClassVar[float]
    """The variance of that distribution: of the latent error behind a binary response."""

    def log_mean(self, eta: Jet) -> Jet:
        return self.log_tail(eta, 1.0)


class Logit(Quantile):
    name = "logit"
    latent_variance = np.pi**2 / 3
    ratio = "odds"

    def __call__(self, mu: Array) -> Array:
        return np.log(mu) - np.log1p(-mu)

    def log_tail(self, eta: Jet, sign: Array | float) -> Jet:
        return eta.apply(series.log_logistic, sign)


class Probit(Quantile):
    name = "probit"
    latent_variance = 1.0

    def __call__(self, mu: Array) -> Array:
        from scipy.special import ndtri

        return ndtri(mu)

    def averaged(self, eta: Array, variance: Array) -> Array:
        return eta / np.sqrt(1 + variance)

    def log_tail(self, eta: Jet, sign: Array | float) -> Jet:
        return eta.apply(series.log_normal, sign)


class ComplementaryLogLog(Quantile):
    name = "cloglog"
    latent_variance = np.pi**2 / 6
    ratio = "hazard"

    def __call__(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def log_tail(self, eta: Jet, sign: Array | float) -> Jet:
        if np.ndim(sign) == 0:
            return eta.apply(series.log_gumbel) if sign > 0 else -eta.apply(series.exp)
        return where(np.asarray(sign) > 0, self.log_tail(eta, 1.0), self.log_tail(eta, -1.0))


LOGIT = Logit()

LINKS: dict[str, Link] = {
    link.name: link
    for link in (Identity(), Log(), Inverse(), SquareRoot(), LOGIT, Probit(), ComplementaryLogLog())
}
