"""Prior distributions.

Each gives its density for a parameter's *coordinate*, which ranges over the real line: the log
of an SD or of another positive number, atanh of a correlation, the logit of a proportion.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import isfinite, lgamma, log, pi
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from longmix.arrays import Array
from longmix.errors import ModelError, counted

_POSITIVE = ("sd", "positive")
# Squares and reciprocals of a prior's numbers must stay in floating-point range.
_LARGEST = 1e100


class Prior(ABC):
    """A subclass is a frozen record of numbers, with the kinds of parameter that it suits."""

    kinds: ClassVar[tuple[str, ...]]

    @abstractmethod
    def log_density(self, x: Array, kind: str) -> Array:
        """The log density of the coordinate x of a parameter of this kind."""

    def __post_init__(self) -> None:
        """Every number must be positive, unless a subclass says otherwise."""
        for name, value in vars(self).items():
            self._set(name, value)

    def __str__(self) -> str:
        numbers = ", ".join(f"{value:.4g}" for value in vars(self).values())
        return f"{type(self).__name__}({numbers})"

    def _set(self, name: str, value: Any, low: float = 0.0, high: float = _LARGEST) -> None:
        """Store a number that must lie strictly between ``low`` and ``high``."""
        object.__setattr__(self, name, self._checked(name, value, low, high))

    def _checked(self, name: str, value: Any, low: float = 0.0, high: float = _LARGEST) -> float:
        number = isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
        if number and (low or 1 / _LARGEST) < value < high:
            return float(value)
        wanted = "a positive, finite number" if low == 0 else "a finite number"
        wanted = f"a probability between 0 and {high:g}" if high < _LARGEST else wanted
        raise ModelError(f"{type(self).__name__} has {name}={value!r}. It must be {wanted}.")


@dataclass(frozen=True, init=False)
class Normal(Prior):
    """A normal prior, with exactly one of the keywords ``sd``, ``var`` and ``precision``.

    For a correlation it applies to log((1 + ρ) / (1 − ρ)), and for a proportion to its logit.
    """

    kinds = ("real", "correlation", "proportion")
    mean: float
    sd: float

    def __init__(
        self,
        mean: float = 0.0,
        *unnamed: float,
        sd: float | None = None,
        var: float | None = None,
        precision: float | None = None,
    ) -> None:
        spreads = {"sd": (sd, 1.0), "var": (var, 0.5), "precision": (precision, -0.5)}
        given = [(name, *pair) for name, pair in spreads.items() if pair[0] is not None]
        if unnamed or len(given) != 1:
            raise ModelError(
                "Normal takes exactly one of the keywords sd, var and precision, since packages "
                "differ on what a second number means. Write Normal(0, sd=10), for example."
            )
        name, value, power = given[0]
        self._set("mean", mean, -_LARGEST)
        self._set("sd", self._checked(name, value) ** power)

    def log_density(self, x: Array, kind: str) -> Array:
        stretch = (2 if kind == "correlation" else 1) / self.sd
        return log(stretch) - (log(2 * pi) + (stretch * x - self.mean / self.sd) ** 2) / 2

    def __str__(self) -> str:
        return f"Normal({self.mean:.4g}, sd={self.sd:.4g})"


@dataclass(frozen=True)
class Flat(Prior):
    """Uniform on the parameter's own scale, and so improper for a coefficient or an SD."""

    kinds = ("real", "sd", "correlation", "proportion")

    def log_density(self, x: Array, kind: str) -> Array:
        if kind == "correlation":
            return LKJ(1).log_density(x, kind)
        if kind == "proportion":
            return LKJ(1).log_density(x / 2, kind) - log(2)
        return x if kind == "sd" else np.zeros_like(x)


@dataclass(frozen=True)
class HalfNormal(Prior):
    """The absolute value of Normal(0, sd)."""

    kinds = _POSITIVE
    sd: float

    def log_density(self, x: Array, kind: str) -> Array:
        x = x - log(self.sd)
        return log(2 / pi) / 2 + x - np.exp(2 * x) / 2


@dataclass(frozen=True)
class HalfT(Prior):
    """The absolute value of ``scale`` times Student's t. One ``df`` gives the half-Cauchy."""

    kinds = _POSITIVE
    df: float
    scale: float

    def log_density(self, x: Array, kind: str) -> Array:
        x, half = x - log(self.scale) - log(self.df) / 2, (self.df + 1) / 2
        constant = log(4 / pi) / 2 + lgamma(half) - lgamma(self.df / 2)
        return constant + x - half * np.logaddexp(0, 2 * x)


@dataclass(frozen=True)
class PC(Prior):
    """The penalised-complexity prior for an SD: exponential, with P(sd > u) = alpha."""

    kinds = _POSITIVE
    u: float
    alpha: float

    def __post_init__(self) -> None:
        self._set("u", self.u)
        self._set("alpha", self.alpha, high=1.0)

    def log_density(self, x: Array, kind: str) -> Array:
        return _log_gamma_density(x, 1.0, -log(self.alpha) / self.u)


@dataclass(frozen=True)
class Gamma(Prior):
    """Gamma(shape, rate) on a dispersion or a range."""

    kinds: ClassVar[tuple[str, ...]] = ("positive",)
    shape: float
    rate: float

    def log_density(self, x: Array, kind: str) -> Array:
        return _log_gamma_density(x, self.shape, self.rate)


@dataclass(frozen=True)
class GammaPrecision(Gamma):
    """Gamma(shape, rate) on 1 / sd², which R-INLA calls ``loggamma``."""

    kinds = ("sd",)

    def log_density(self, x: Array, kind: str) -> Array:
        return log(2) + super().log_density(-2 * x, kind)


@dataclass(frozen=True)
class LogNormal(Prior):
    """Normal(mean, sd) on the log of an SD, a dispersion or a range."""

    kinds = _POSITIVE
    mean: float
    sd: float

    def __post_init__(self) -> None:
        self._set("mean", self.mean, -_LARGEST)
        self._set("sd", self.sd)

    def log_density(self, x: Array, kind: str) -> Array:
        return Normal(self.mean, sd=self.sd).log_density(x, "real")


@dataclass(frozen=True)
class LKJ(Prior):
    """Density |R|^(eta − 1) on a correlation matrix R. One is uniform; more favours zero."""

    kinds = ("correlation",)
    eta: float

    def log_density(self, x: Array, kind: str) -> Array:
        """For a single correlation."""
        constant = lgamma(self.eta + 0.5) - lgamma(self.eta) - log(pi) / 2
        return constant - 2 * self.eta * (np.logaddexp(x, -x) - log(2))


@dataclass(frozen=True)
class Wishart(Prior):
    """Wishart on the precision matrix of a term's effects, whose mean is ``df`` times ``scale``.

    ``scale`` is a matrix, or a number that multiplies the identity. R-INLA states its inverse.
    """

    kinds = ("sd",)
    df: float
    scale: Any = 1.0

    def __post_init__(self) -> None:
        self._set("df", self.df)
        if isinstance(self.scale, Real):
            return self._set("scale", self.scale)
        try:
            matrix = np.array(self.scale, float, ndmin=2)
            valid = matrix.ndim == 2 and np.isfinite(np.linalg.cholesky(matrix)).all()
        except (TypeError, ValueError):
            valid = False
        if not (valid and matrix.size and np.allclose(matrix, matrix.T, atol=0)):
            raise ModelError(
                "Wishart's scale must be a positive number, or a positive definite matrix."
            )
        return object.__setattr__(self, "scale", tuple(map(tuple, matrix.tolist())))

    def matrix(self, k: int) -> Array:
        """The scale for k effects, which must suit the prior."""
        scale = self.scale * np.eye(k) if np.ndim(self.scale) == 0 else np.array(self.scale)
        if len(scale) != k or self.df <= k - 1:
            raise ModelError(
                f"{self} does not suit a term with {counted(k, 'correlated effect')}: it needs "
                f"a {k} × {k} scale, and df above {k - 1}."
            )
        return scale

    def log_density(self, x: Array, kind: str) -> Array:
        """For a single SD."""
        return GammaPrecision(self.df / 2, 0.5 / self.matrix(1)[0, 0]).log_density(x, kind)

    def log_covariance_density(self, inverse_root: Array) -> Array:
        """The density of D = LL', (B,), from the inverses of triangular L, (B, k, k)."""
        k = inverse_root.shape[-1]
        scale = self.matrix(k)
        gammas = k * (k - 1) / 4 * log(pi) + sum(lgamma((self.df - j) / 2) for j in range(k))
        constant = -self.df / 2 * np.linalg.slogdet(2 * scale)[1] - gammas
        log_root = np.log(np.diagonal(inverse_root, axis1=1, axis2=2)).sum(1)
        trace = (inverse_root @ np.linalg.inv(scale) * inverse_root).sum((1, 2))
        return constant + (self.df + k + 1) * log_root - trace / 2

    def __str__(self) -> str:
        if np.ndim(self.scale):
            return f"Wishart({self.df:.4g}, {[list(row) for row in self.scale]})"
        scale = "I" if self.scale == 1 else f"{self.scale:.4g} I"
        return f"Wishart({self.df:.4g}, {scale})"


def _log_gamma_density(x: Array, shape: float, rate: float) -> Array:
    """Of the log of a gamma variable."""
    x = x + log(rate)
    return shape * x - np.exp(x) - lgamma(shape)
