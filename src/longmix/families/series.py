"""Functions with their first four derivatives, for ``Jet.apply``, each accurate in the tails."""

from collections.abc import Iterator
from itertools import count, repeat
from math import factorial, perm

import numpy as np

from longmix.arrays import Array

LOG_2PI = float(np.log(2 * np.pi))

_LARGEST_EXPONENT = 700.0
# Stirling's series in 1/x, 1/x^3, ... is good to 1e-15 from x = 10.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_FROM = 10


def exp(x: Array) -> Iterator[Array]:
    yield from repeat(np.exp(x))


def expm1(x: Array) -> Iterator[Array]:
    yield np.expm1(x)
    yield from exp(x)


def reciprocal(x: Array) -> Iterator[Array]:
    term = first = 1 / x
    for order in count(1):
        yield term
        term = -order * term * first


def log(x: Array) -> Iterator[Array]:
    yield np.log(x)
    yield from reciprocal(x)


def log1p(x: Array) -> Iterator[Array]:
    yield np.log1p(x)
    yield from reciprocal(1 + x)


def log1mexp(x: Array) -> Iterator[Array]:
    """log(1 - exp(-x)), for x > 0."""
    rest = -np.expm1(-x)
    yield np.log(rest)
    odds = np.exp(-x) / rest
    yield odds
    spread = odds / rest
    yield -spread
    yield spread * (1 + 2 * odds)
    yield -spread * (1 + 6 * spread)


def log_logistic(x: Array, sign: Array | float) -> Iterator[Array]:
    """log F(sign x) for the logistic distribution F, where sign is 1 or -1."""
    # This is most of a binary model's arithmetic, so arrays are reused where they can be.
    odds = np.asarray(x * np.negative(sign))
    if odds.max(initial=0.0) <= _LARGEST_EXPONENT:
        value = np.log1p(np.exp(odds, out=odds))
    else:
        capped = np.exp(np.minimum(odds, _LARGEST_EXPONENT))
        value, odds = np.maximum(np.log1p(capped), odds), np.asarray(capped)
    value *= -1
    yield value
    total = 1 + odds
    q = np.divide(odds, total, out=odds)
    first = q * sign
    yield first
    second = q / total
    second *= -1
    yield second
    yield second * (2 * first - sign)
    yield second * (1 + 6 * second)


def log_normal(x: Array, sign: Array | float) -> Iterator[Array]:
    """log F(sign x) for the standard normal distribution F, where sign is 1 or -1."""
    from scipy.special import erfcx, ndtr

    t = np.atleast_1d(x * sign)
    near = np.maximum(t, -8.0)
    tail = ndtr(-np.abs(near))
    p = np.where(near < 0, tail, 1 - tail)
    value = np.where(near < 0, np.log(p), np.log1p(-tail))
    hazard = np.exp(-(near * near + LOG_2PI) / 2) / p
    if (far := t < -8).any():
        mills = erfcx(t[far] / -np.sqrt(2))
        value[far], hazard[far] = np.log(mills / 2) - t[far] ** 2 / 2, np.sqrt(2 / np.pi) / mills
    shape = np.broadcast_shapes(np.shape(x), np.shape(sign))
    yield value.reshape(shape)
    hazard, t = hazard.reshape(shape), t.reshape(shape)
    yield hazard * sign
    second = -hazard * (t + hazard)
    yield second
    third = -second * (t + 2 * hazard) - hazard
    yield third * sign
    yield -third * (t + 2 * hazard) - 2 * second * (1 + second)


def log_gumbel(x: Array) -> Iterator[Array]:
    """log(1 - exp(-exp(x)))."""
    # Outside these limits the function is x, or 0, to the last digit.
    within = np.clip(x, -40.0, 6.6)
    t = np.exp(within)
    p, q = -np.expm1(-t), np.exp(-t)
    yield np.where(q < 0.5, np.log1p(-np.minimum(q, 0.5)), np.log(p)) + np.minimum(x - within, 0)
    first = t * q / p
    yield first
    slope = 1 - t - first
    second = first * slope
    yield second
    third = second * slope - first * (t + second)
    yield third
    yield third * slope - 2 * second * (t + second) - first * (t + third)


def stirling(x: Array) -> Iterator[Array]:
    """log Γ(x) - (x - 1/2) log x + x - log(2π) / 2, which vanishes for large x.

    Densities written with this remainder keep their digits where log Γ terms would cancel.
    SciPy's polygamma is also twenty times slower than these few products.
    """
    x = np.asarray(x, dtype=float)
    small = x < _STIRLING_FROM
    inverse = 1 / np.where(small, x + _STIRLING_FROM, x)
    square, low = inverse * inverse, x[small]
    for order in count():
        total = np.zeros(x.shape)
        for place, weight in reversed(list(enumerate(_STIRLING))):
            total *= square
            total += weight * perm(2 * place + order, order)
        total *= (-1) ** order * inverse ** (order + 1)
        total[small] += _stirling_shift(low, order)
        yield total


def _stirling_shift(x: Array, order: int) -> Array:
    """A derivative of the remainder at x less that at x + 10, by Γ(x + 1) = x Γ(x)."""
    steps, high = x + np.arange(_STIRLING_FROM)[:, None], x + _STIRLING_FROM
    if order == 0:
        logs = np.log(steps.prod(0))
        return (high - 0.5) * np.log(high) - (x - 0.5) * np.log(x) - _STIRLING_FROM - logs
    inverse = power = 1 / steps
    for _ in range(order - 1):
        power = power * inverse
    halves = power.sum(0) + (high**-order - power[0]) / 2
    shift = factorial(order - 1) * halves
    if order == 1:
        return np.log(high / x) - shift
    return (-1) ** order * (shift + factorial(order - 2) * (high ** (1 - order) - x ** (1 - order)))
