"""Stationary structures on a grid of equal steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from longmix.arrays import Array
from longmix.covariance.blocks import Kind
from longmix.covariance.structure import Structure, per_member
from longmix.errors import FormulaError

MOST_ARMA_ORDER = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Autoregressive(Structure):
    """R = rho^lag."""

    title = "first-order autoregressive"
    correlation_html = "<var>ρ</var><sup>lag</sup>"
    index = "grid"

    @property
    def markov(self) -> bool:
        return True

    @property
    def mirror(self) -> Array | None:
        return -np.ones(1) if self.occasions.even else None

    def names(self) -> list[tuple[str, str, Kind]]:
        return [("rho", "", "correlation")]

    def start(self, strength: float) -> Array:
        return np.arctanh([_per_step(strength, self.occasions.gap)])

    def correlation(self, theta: Array, gaps: Array) -> Array:
        rho = per_member(np.tanh(theta[:, 0]), gaps)
        # NumPy's power is twenty times slower for a negative base.
        R = np.abs(rho) ** gaps
        return (
            np.where((rho < 0) & (np.rint(gaps / 2) != gaps / 2), -R, R) if (rho < 0).any() else R
        )


class HeterogeneousAutoregressive(Autoregressive):
    heterogeneous = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Toeplitz(Structure):
    """One correlation for each lag between observed occasions.

    If every lag occurs, tanh(theta) are partial autocorrelations, and R is always positive
    definite. Otherwise they are the correlations, and R is NaN where they do not fit together.
    """

    title = "Toeplitz"
    correlation_html = "<var>ρ</var><sub>lag</sub>"
    index = "grid"
    needs_listed_occasions = True
    jointly_bounded = True

    @cached_property
    def _lags(self) -> Array:
        steps = self.occasions.positions[0]
        return np.unique(np.abs(steps[:, None] - steps))

    def names(self) -> list[tuple[str, str, Kind]]:
        return [("rho", f"lag {lag:.0f}", "correlation") for lag in self._lags[1:]]

    def start(self, strength: float) -> Array:
        return self.working(_per_step(strength, self.occasions.gap) ** self._lags[None, 1:])[0]

    def correlation(self, theta: Array, gaps: Array) -> Array:
        ones = np.ones((len(theta), 1))
        by_lag = np.hstack([ones, self.natural(theta), np.nan * ones])
        if not self._every_lag:
            steps = self.occasions.positions[0]
            R = by_lag[:, self._lags.searchsorted(np.abs(steps[:, None] - steps))]
            by_lag[~(np.linalg.eigvalsh(np.nan_to_num(R))[:, 0] > 0)] = np.nan
        return by_lag[:, np.where(np.isin(gaps, self._lags), self._lags.searchsorted(gaps), -1)]

    def natural(self, theta: Array) -> Array:
        return _levinson(np.tanh(theta), partial=True) if self._every_lag else np.tanh(theta)

    def working(self, values: Array) -> Array:
        return np.arctanh(_levinson(values, partial=False) if self._every_lag else values)

    @property
    def _every_lag(self) -> bool:
        return self._lags[-1] == len(self._lags) - 1


class HeterogeneousToeplitz(Toeplitz):
    heterogeneous = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Arma(Structure):
    """e_t = sum_i ar_i e_(t-i) + u_t + sum_j ma_j u_(t-j), signed as in R.

    tanh(theta) are partial autocorrelations, so the process is stationary and invertible.
    """

    title = "autoregressive moving-average"
    index = "grid"
    p: Any = None
    """If left out it is 0, as in nlme, unless that would leave no terms."""
    q: int = 0

    def __post_init__(self) -> None:
        if self.p is None:
            object.__setattr__(self, "p", int(self.q == 0))
        whole = all(order in range(MOST_ARMA_ORDER + 1) for order in (self.p, self.q))
        if not whole or self.p + self.q == 0:
            raise FormulaError(
                f"arma() has p={self.p!r} and q={self.q!r}. They must be whole numbers from 0 to "
                f"{MOST_ARMA_ORDER}, and not both 0, as in arma(time | id, p=2, q=0)."
            )
        object.__setattr__(self, "p", int(self.p))
        object.__setattr__(self, "q", int(self.q))

    @property
    def markov(self) -> bool:
        return (self.p, self.q) == (1, 0)

    @property
    def mirror(self) -> Array | None:
        lags = np.append(np.arange(self.p), np.arange(self.q)) + 1
        return np.where(lags % 2, -1.0, 1.0) if self.occasions.even else None

    def names(self) -> list[tuple[str, str, Kind]]:
        orders = (("ar", self.p), ("ma", self.q))
        return [(f"{part}{i + 1}", "", "real") for part, order in orders for i in range(order)]

    def start(self, strength: float) -> Array:
        partial = np.zeros(self.p + self.q)
        partial[0] = _per_step(strength, self.occasions.gap) if self.p else strength
        return np.arctanh(partial)

    def correlation(self, theta: Array, gaps: Array) -> Array:
        # In state-space form x_t = T x_(t-1) + r u_t, the autocovariance is (T^lag P)[0, 0].
        B, size = len(theta), max(self.p, self.q + 1)
        coefficients = self.natural(theta)
        T = np.tile(np.eye(size, k=1), (B, 1, 1))
        T[:, : self.p, 0] = coefficients[:, : self.p]
        r = np.tile(np.eye(size, 1), (B, 1, 1))
        r[:, 1 : self.q + 1, 0] = coefficients[:, self.p :]
        powers = [T]
        while len(powers) < 60 and np.abs(powers[-1]).max() > 1e-18:
            powers.append(powers[-1] @ powers[-1])
        P = r @ r.mT
        for power in powers:
            P = P + power @ P @ power.mT
        lags, places = np.unique(gaps.astype(np.int64), return_inverse=True)
        state = np.repeat(P[:, :, :1], len(lags), axis=2)
        for bit, power in enumerate(powers[: int(lags.max(initial=0)).bit_length()]):
            state = np.where(lags >> bit & 1, power @ state, state)
        by_lag = state[:, 0] * (lags >> len(powers) == 0) / P[:, :1, 0]
        return by_lag[:, places.reshape(gaps.shape)]

    def natural(self, theta: Array) -> Array:
        ar, ma = np.split(np.tanh(theta), [self.p], axis=1)
        return np.hstack([_from_partial(ar), -_from_partial(-ma)])

    def working(self, values: Array) -> Array:
        ar, ma = np.split(values, [self.p], axis=1)
        return np.arctanh(np.hstack([_to_partial(ar), -_to_partial(-ma)]))


def _per_step(strength: float, gap: float) -> float:
    return np.sign(strength) * abs(strength) ** (1 / max(gap, 1.0))


def _levinson(given: Array, partial: bool) -> Array:
    """Autocorrelations from partial ones if ``partial``, and otherwise the reverse."""
    rho, last, phi = given.copy(), given.copy(), given.copy()
    unexplained = np.ones(len(given))
    for k in range(1, given.shape[1]):
        unexplained = unexplained * (1 - last[:, k - 1] ** 2)
        forecast = (phi[:, :k] * rho[:, k - 1 :: -1]).sum(1)
        if partial:
            rho[:, k] = forecast + last[:, k] * unexplained
        else:
            last[:, k] = phi[:, k] = (rho[:, k] - forecast) / unexplained
        phi[:, :k] -= last[:, k, None] * phi[:, k - 1 :: -1]
    return rho if partial else last


def _from_partial(partial: Array) -> Array:
    """Autoregressive coefficients, by the Durbin-Levinson recursion."""
    phi = partial.copy()
    for k in range(1, phi.shape[1]):
        phi[:, :k] -= phi[:, k, None] * phi[:, k - 1 :: -1]
    return phi


def _to_partial(coefficients: Array) -> Array:
    phi = coefficients.copy()
    for k in range(phi.shape[1] - 1, 0, -1):
        last = phi[:, k, None]
        phi[:, :k] = (phi[:, :k] + last * phi[:, k - 1 :: -1]) / (1 - last**2)
    return phi
