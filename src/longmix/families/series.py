"""Functions with their first four derivatives, for ``Jet.apply``, each accurate in the tails."""

from collections.abc import Iterator
from itertools import count, repeat
from math import perm

import numpy as np

from longmix.arrays import Array

LOG_2PI = float(np.log(2 * np.pi))

_LARGEST_EXPONENT = 700.0
# Stirling's series in 1/x, 1/x^3, ... is good to 1e-15 from x = 10.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_FROM = 10
_PAIRS = np.array([[j * (9.0 - j)] for j in range(5)])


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
    flat = np.array(x, dtype=float).ravel()
    small = np.flatnonzero(flat < _STIRLING_FROM)
    places = slice(None) if len(small) == len(flat) else small
    shifts = _stirling_shifts(flat[places].copy())
    flat[places] += _STIRLING_FROM
    power = inverse = 1 / flat
    square = inverse * inverse
    for order in count():
        weights = [(-1) ** order * w * perm(2 * j + order, order) for j, w in enumerate(_STIRLING)]
        total = square * weights[-1]
        for weight in weights[-2:0:-1]:
            total += weight
            total *= square
        total += weights[0]
        total *= power
        if len(small):
            total[places] += next(shifts)
        yield total.reshape(np.shape(x))
        power = power * inverse


def _stirling_shifts(x: Array) -> Iterator[Array]:
    """The remainder at x less that at x + 10, by Γ(x + 10) = x (x + 1) ... (x + 9) Γ(x).

    The factors pair up, (x + j)(x + 9 - j) = w + j (9 - j) for w = x (x + 9), and v is dw / dx.
    """
    high, pairs = x + 10, x * (x + 9) + _PAIRS
    log_ratio = np.log(high / x)
    yield (x - 0.5) * log_ratio + 10 * (np.log(high) - 1) - np.log(pairs.prod(0))
    v, r, s, inverse = 2 * x + 9, 1 / x, 1 / high, 1 / pairs
    first = inverse.sum(0)
    yield log_ratio + (r - s) / 2 - v * first
    squares, v2, r2, s2 = inverse * inverse, v * v, r * r, s * s
    second = squares.sum(0)
    yield s - r + (s2 - r2) / 2 + v2 * second - 2 * first
    third, r3, s3 = (squares * inverse).sum(0), r2 * r, s2 * s
    yield r2 - s2 + r3 - s3 + v * (6 * second - 2 * v2 * third)
    fourth = (squares * squares).sum(0)
    yield 2 * (s3 - r3) + 3 * (s2 * s2 - r2 * r2) + 12 * second + 6 * v2 * (v2 * fourth - 4 * third)


def log_rising(a: Array, y: Array) -> Iterator[Array]:
    """log Γ(a + y) - log Γ(a) - (y log y - y) for counts y, with its digits when a or y is huge."""
    rests = map(np.subtract, stirling(a + y), stirling(a))
    r = 1 / a
    growth = np.log1p(y * r)
    yield (a - 0.5) * growth + y * np.log1p(a / np.maximum(y, 1)) + next(rests)
    s = 1 / (a + y)
    gap = y * r * s
    yield growth + gap / 2 + next(rests)
    both = r + s
    yield next(rests) - gap * (1 + both / 2)
    squares = r * both + s * s
    yield next(rests) + gap * (both + squares)
    yield next(rests) - gap * (2 * squares + 3 * both * (r * r + s * s))
