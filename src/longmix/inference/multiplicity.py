"""p-values and critical values that hold the level of a whole family of t statistics.

Tukey's and Dunnett's methods both need P(max T > t). For normal statistics that is the tail of one
times an *excess* between 1 and their number, a smooth function that is tabulated once. Averaging
it over the chi distribution then serves any df, and keeps its relative accuracy far into the tail.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from longmix.arrays import Array
from longmix.errors import ModelError
from longmix.inference.tails import t_quantile, t_tail
from longmix.simulation.sobol import normal_points

ADJUSTMENTS = ("none", "tukey", "dunnett", "holm", "bonferroni")
MOST_CORRELATED = 500
"""The most statistics whose own correlations are used."""

_DIRECTIONS = 2**16
_BINS = 400
_FARTHEST = 10.0
_DEGREE = 32


def adjusted(
    method: str, t: Array, df: Array, covariance: Array | None, sides: int, conf_level: float
) -> tuple[Array, Array]:
    """p-values and critical values, for statistics whose large values count against the null.

    Two-sided ones come as their sizes. ``covariance`` is theirs, up to scale; None stands for all
    the pairwise differences of equally precise means.
    """
    k, p, alpha = len(t), sides * t_tail(t, df), (1 - conf_level) / sides
    if method == "none" or k == 1:
        return p, t_quantile(1 - alpha, df)
    if method == "bonferroni":
        return np.minimum(k * p, 1), t_quantile(1 - alpha / k, df)
    if method == "holm":
        order = np.argsort(p)
        p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(k, 0, -1)), 1)
        return p, t_quantile(1 - alpha / k, df)
    excess = _range_excess(k) if covariance is None else _maximum_excess(covariance, sides)
    critical = _over_df(partial(_critical, excess, k, alpha), df)
    return np.minimum(p * _studentised(excess, t, df), 1), critical


def false_discovery_rates(p: Array) -> Array:
    """The least false discovery rate at which each is rejected, among those that are not NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    rates = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return adjusted


def _critical(excess: Callable[[Array], Array], k: int, alpha: float, df: Array) -> Array:
    """The t that the largest of k exceeds with chance alpha. It lies within Bonferroni's."""
    from scipy.optimize.elementwise import find_root

    def surplus(t: Array, df: Array) -> Array:
        return np.log(t_tail(t, df) * _studentised(excess, t, df) / alpha)

    bracket = t_quantile(1 - alpha, df) - 1e-3, t_quantile(1 - alpha / k, df) + 1e-3
    return find_root(surplus, bracket, args=(df,), tolerances={"xrtol": 1e-10}).x


def _over_df(function: Callable[[Array], Array], df: Array) -> Array:
    """A costly critical value at each df. For many, a polynomial in 1 / df gives seven digits."""
    distinct, places = np.unique(df, return_inverse=True)
    if len(distinct) <= _DEGREE or distinct[-1] - distinct[0] < 1e-9 * distinct[0]:
        return function(distinct)[places]
    ends = 1 / distinct[[-1, 0]]
    curve = np.polynomial.Chebyshev.interpolate(
        lambda x: np.arcsinh(function(1 / x)), _DEGREE, ends
    )
    return np.sinh(curve(1 / df))


def _studentised(excess: Callable[[Array], Array], t: Array, df: Array) -> Array:
    """E[excess(t s) | Z > t s] for s² ~ chi-square(df) / df, by the trapezoid rule in log s."""
    from scipy.special import log_ndtr

    t, df = t[:, None], np.minimum(df, 1e8)[:, None]
    mode = -np.log1p(np.maximum(t, 0) ** 2 / df) / 2
    log_s = mode + np.linspace(-30, 7, 112) / np.sqrt(2 * df)
    w = t * np.exp(log_s)
    log_weights = df * (log_s - np.expm1(2 * log_s) / 2) + log_ndtr(-w)
    weights = np.exp(log_weights - log_weights.max(1, keepdims=True))
    return (weights * excess(w)).sum(1) / weights.sum(1)


def _tabulated(excess: Callable[[Array], Array], k: int, sides: int) -> Callable[[Array], Array]:
    from scipy.interpolate import CubicSpline

    w = np.arange(-6.0 if sides == 1 else 0.0, _FARTHEST, 0.05) + 1e-9
    spline = CubicSpline(w, np.log(np.clip(excess(w[:, None]), 1, k)))
    return lambda at: np.exp(spline(np.clip(at, w[0], w[-1])))


@lru_cache(maxsize=32)
def _range_excess(pairs: int) -> Callable[[Array], Array]:
    """For the range of m normals: P(range > r) = m E[Φ(z)^(m-1) - (Φ(z) - Φ(z - r))^(m-1)]."""
    from scipy.special import ndtr

    m, z = round((1 + np.sqrt(1 + 8 * pairs)) / 2), np.arange(-8, 14, 0.125)
    density = m * ndtr(z) ** (m - 1) * np.exp(-(z**2) / 2) * 0.125 / np.sqrt(2 * np.pi)

    def excess(w: Array) -> Array:
        share = np.minimum(ndtr(z - np.sqrt(2) * w) / ndtr(z), 1 - 1e-16)
        return -np.expm1((m - 1) * np.log1p(-share)) @ density / (2 * ndtr(-w[:, 0]))

    return _tabulated(excess, pairs, 2)


def _maximum_excess(covariance: Array, sides: int) -> Callable[[Array], Array]:
    """For any correlations. Z is a chi radius, integrated exactly, times one of fixed directions.

    One statistic's tail is taken over the same directions, so that most of their error cancels.
    """
    if len(covariance) > MOST_CORRELATED:
        raise ModelError(
            f"This adjustment is limited to {MOST_CORRELATED} contrasts a group, and there are "
            f'{len(covariance):,}. Use adjust="holm".'
        )
    sd = np.sqrt(covariance.diagonal())
    values, axes = np.linalg.eigh(covariance / sd / sd[:, None])
    root = (axes * np.sqrt(np.abs(values)))[:, values > 1e-10][:, ::-1]
    rank, largest, each = root.shape[1], np.zeros((2, _BINS)), np.zeros((2, _BINS))
    for directions in np.split(_directions(rank), 8):
        along = root @ directions.T
        for z in [np.abs(along)] if sides == 2 else [along, -along]:
            largest += _histogram(z.max(0), sides)
            each += _histogram(z.ravel(), sides) / len(z)
    return _tabulated(lambda w: _tail(largest, rank, w) / _tail(each, rank, w), len(sd), sides)


@lru_cache(maxsize=1)
def _directions(rank: int) -> Array:
    z = normal_points(0, _DIRECTIONS, rank)
    return z / np.linalg.norm(z, axis=1, keepdims=True)


def _histogram(values: Array, sides: int) -> Array:
    """The count and the sum of the values in each bin, from 0 or from -1 to 1."""
    shares = values if sides == 2 else (values + 1) / 2
    bins = np.clip(shares * _BINS, 0, _BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, None, _BINS), np.bincount(bins, values, _BINS)])


def _tail(histogram: Array, rank: int, w: Array) -> Array:
    """In proportion to P(radius * m > w), for m from a histogram."""
    from scipy.special import chdtrc

    counts, sums = histogram[:, histogram[0] > 0]
    m = sums / counts
    far = chdtrc(rank, (w / m) ** 2)
    return np.where(m > 0, np.where(w > 0, far, 1), np.where(w > 0, 0, 1 - far)) @ counts + 1e-300
