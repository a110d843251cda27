"""Structures in which correlation falls with the distance between real coordinates."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from longmix.arrays import Array
from longmix.covariance.blocks import Kind
from longmix.covariance.occasions import Sites
from longmix.covariance.structure import Index, Structure, per_member
from longmix.errors import FormulaError

EARTH_RADIUS_KM = 6371.0088


def great_circle(a: Array, b: Array) -> Array:
    """Kilometres between (longitude, latitude) pairs in degrees, each of shape (2, ...)."""
    (east_a, north_a), (east_b, north_b) = np.radians(a), np.radians(b)
    across = np.cos(north_a) * np.cos(north_b) * np.sin((east_a - east_b) / 2) ** 2
    half_chord = np.sqrt(np.minimum(np.sin((north_a - north_b) / 2) ** 2 + across, 1))
    return 2 * EARTH_RADIUS_KM * np.arcsin(half_chord)


@dataclass(frozen=True, eq=False, kw_only=True)
class Decaying(Structure):
    """R = (1 - nugget) decay(distance / range) between distinct rows.

    theta is the log range in typical gaps, then the nugget's logit.
    """

    index: ClassVar[Index] = "space"
    takes_nugget = True
    nugget: bool = False
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        if self.metric not in ("euclidean", "haversine"):
            raise FormulaError(f'metric={self.metric!r} must be "euclidean" or "haversine".')
        if not isinstance(self.nugget, bool):
            raise FormulaError(f"nugget={self.nugget!r} must be True or False.")

    @abstractmethod
    def decay(self, x: Array, order: int = 0) -> Array:
        """The correlation at x ranges, or its derivative of ``order`` 1 or 2 by the log range."""

    @property
    def allows_ties(self) -> bool:
        return self.nugget

    @property
    def on_sphere(self) -> bool:
        return self.metric == "haversine"

    def names(self) -> list[tuple[str, str, Kind]]:
        reach: tuple[str, str, Kind] = ("range", "", "positive")
        return [reach, ("nugget", "", "proportion")] if self.nugget else [reach]

    def start(self, strength: float) -> Array:
        # No decay gives a negative correlation; the nearest is one that only close pairs have.
        log_x = np.linspace(-12, 4, 161)
        nearest = log_x[np.abs(self.decay(np.exp(log_x)) - strength).argmin()]
        theta = [-nearest, -1.0] if strength > 0 else [4 * strength - 0.7, -3.0]
        return np.array(theta if self.nugget else theta[:1])

    def gaps(self, a: Sites, b: Sites) -> Array:
        if self.on_sphere:
            return great_circle(a.position, b.position) / self.occasions.scale
        return super().gaps(a, b)

    def correlation(self, theta: Array, gaps: Array) -> Array:
        R = self._between_rows(theta, gaps, 0)
        return np.where(gaps == 0, 1.0, R) if self.nugget else R

    def jacobian(self, theta: Array, gaps: Array) -> Array:
        slopes = [self._between_rows(theta, gaps, 1)]
        if self.nugget:
            nugget = per_member(_expit(theta[:, 1]), gaps)
            slopes.append(-nugget * (gaps != 0) * self._between_rows(theta, gaps, 0))
        return np.stack(slopes, 1)

    def curvature(self, theta: Array, gaps: Array, G: Array) -> Array:
        G = G * (gaps != 0)

        def total(order: int) -> Array:
            return (G * self._between_rows(theta, gaps, order)).reshape(len(G), -1).sum(1)

        if not self.nugget:
            return total(2)[:, None, None]
        nugget = _expit(theta[:, 1])
        mixed, own = -nugget * total(1), nugget * (2 * nugget - 1) * total(0)
        return np.array([[total(2), mixed], [mixed, own]]).T

    def _between_rows(self, theta: Array, gaps: Array, order: int) -> Array:
        """(1 - nugget) times the decay, or one of its derivatives."""
        R = self.decay(gaps * per_member(np.exp(-theta[:, 0]), gaps), order)
        return R * per_member(_expit(-theta[:, 1]), gaps) if self.nugget else R

    def natural(self, theta: Array) -> Array:
        reach, nugget = np.hsplit(theta, [1])
        return np.hstack([self.occasions.scale * np.exp(reach), _expit(nugget)])

    def working(self, values: Array) -> Array:
        reach, nugget = np.hsplit(values, [1])
        return np.log(np.hstack([reach / self.occasions.scale, nugget / (1 - nugget)]))


class Exponential(Decaying):
    """decay(x) = exp(-x)."""

    title = "exponential"
    correlation_html = "exp(−distance / range)"

    @property
    def markov(self) -> bool:
        return len(self.occasions.positions) == 1 and not self.nugget

    def decay(self, x: Array, order: int = 0) -> Array:
        return _exponential(x, order)


class ContinuousAutoregressive(Exponential):
    """R = rho^|t - s|: the exponential structure on a line, with rho = exp(-1 / range)."""

    title = "continuous-time autoregressive"
    correlation_html = "<var>ρ</var><sup>distance</sup>"
    index = "line"

    def names(self) -> list[tuple[str, str, Kind]]:
        return [("rho", "", "proportion"), *super().names()[1:]]

    def natural(self, theta: Array) -> Array:
        reach, nugget = np.hsplit(super().natural(theta), [1])
        return np.hstack([np.exp(-1 / reach), nugget])

    def working(self, values: Array) -> Array:
        rho, nugget = np.hsplit(values, [1])
        return super().working(np.hstack([-1 / np.log(rho), nugget]))


class SquaredExponential(Decaying):
    """decay(x) = exp(-x²)."""

    title = "squared exponential"
    correlation_html = "exp(−(distance / range)²)"

    def decay(self, x: Array, order: int = 0) -> Array:
        return 2**order * _exponential(x**2, order)


@dataclass(frozen=True, eq=False, kw_only=True)
class Matern(Decaying):
    """decay(x) = x^nu K_nu(x) / (2^(nu - 1) Gamma(nu)), as in glmmTMB; nu = 0.5 is ``exp``."""

    title = "Matérn"
    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.nu, int | float) or not 0 < self.nu <= 20:
            raise FormulaError(f"matern() has nu={self.nu!r}. It must be above 0 and at most 20.")

    def decay(self, x: Array, order: int = 0) -> Array:
        polynomial = {0.5: (1.0,), 1.5: (1.0, 1.0), 2.5: (1 / 3, 1.0, 1.0)}.get(self.nu)
        if polynomial:
            return _exponential(x, order, polynomial)
        from scipy.special import gamma, kv

        safe = np.clip(x, 1e-12, 1e3)

        def term(i: int) -> Array:
            """x^(nu + i) K_(nu - i), whose slope in the log range is the next less 2i of it."""
            return 2 * (safe / 2) ** self.nu * kv(self.nu - i, safe) * safe**i / gamma(self.nu)

        value = term(order) if order < 2 else term(2) - 2 * term(1)
        return np.where(x < 1e-100, float(order == 0), value)


def _exponential(x: Array, order: int, polynomial: Sequence[float] = (1.0,)) -> Array:
    """P(x) exp(-x), or its derivatives by -log x, each of which turns P into x (P - P')."""
    P = np.array(polynomial)
    for _ in range(order):
        P = np.append(np.polysub(P, np.polyder(P)), 0)
    decay = np.exp(-x)
    return decay if len(P) == 1 else np.polyval(P, x) * decay


def _expit(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))
