"""Means over time, and the covariance of what is left once they are taken away."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from longmix.arrays import Array, Codes
from longmix.exploration.occasions import few_values
from longmix.exploration.visits import WILSON, Visits

MOST_PAIRS, LAG_BINS = 2_000_000, 15


def mean_table(visits: Visits) -> pd.DataFrame:
    """A row for each group and occasion, with a 95% t interval, or Wilson's for 0 and 1.

    A unit's rows in one occasion are averaged first, since they are not independent.
    """
    m = len(visits.occasions)
    rows = pd.DataFrame({"time": visits.time, "y": visits.y})
    cells = rows.groupby(visits.unit * m + visits.occasion, sort=False).mean()
    unit, occasion = np.divmod(cells.index.to_numpy(), m)
    table = (
        cells.groupby(visits.group_of_unit[unit] * m + occasion)
        .agg(time=("time", "mean"), units=("y", "size"), mean=("y", "mean"), sd=("y", "std"))
        .reindex(range(len(visits.groups) * m))
        .set_axis(pd.MultiIndex.from_product([visits.groups, visits.occasions]))
    )
    se = table["sd"] / np.sqrt(table["units"])
    reach = se * stdtrit((table["units"] - 1).clip(lower=1), 0.975)
    p = table["mean"]
    lower, upper = p - reach, p + reach
    if WILSON in visits.notes:
        k = ndtri(0.975) ** 2 / table["units"]
        reach = np.sqrt(k * p * (1 - p) + k**2 / 4)
        # Rounding must not leave a mean of 0 or 1 outside its interval.
        lower = ((p + k / 2 - reach) / (1 + k)).clip(0, p)
        upper = ((p + k / 2 + reach) / (1 + k)).clip(p, 1)
    return table.assign(units=table["units"].fillna(0).astype(int), se=se, lower=lower, upper=upper)


def residuals(visits: Visits, means: pd.DataFrame) -> Array:
    """Responses less their group's mean; between windows' means, less the line that joins them."""
    shape = (len(visits.groups), len(visits.occasions))
    time, mean = (means[name].to_numpy().reshape(shape) for name in ("time", "mean"))
    group = visits.group
    if visits.scheduled:
        return visits.y - mean[group, visits.occasion]
    left = visits.y.copy()
    for g in np.unique(group):
        rows, known = group == g, ~np.isnan(mean[g])
        left[rows] -= broken_line(visits.time[rows], time[g, known], mean[g, known])
    return left


def broken_line(at: Array, x: Array, y: Array) -> Array:
    """The line through points (x, y), continued straight beyond them."""
    if len(x) == 1:
        return np.full(len(at), y[0])
    piece = np.clip(np.searchsorted(x, at) - 1, 0, len(x) - 2)
    return y[piece] + (at - x[piece]) * (np.diff(y) / np.diff(x))[piece]


def pairwise_moments(visits: Visits, residual: Array) -> tuple[Array, Array, Codes]:
    """Covariance, correlation and count over the units seen at both of each two occasions.

    Each unit gives its first residual in an occasion; where rows tie for first, the sums are their
    means over the choice of one. With G groups among a pair's n units, the products about each
    group's own means are divided by n - G.
    """
    m = len(visits.occasions)
    cell = visits.unit * m + visits.occasion
    starts = np.diff(cell, prepend=-1) != 0
    first = visits.time == visits.time[starts][np.cumsum(starts) - 1]
    cell, residual, size = cell[first], residual[first], len(visits.units) * m
    ties = np.bincount(cell, minlength=size).reshape(-1, m)
    R = np.bincount(cell, residual, size).reshape(-1, m) / np.maximum(ties, 1)
    scatter = np.bincount(cell, (residual - R.ravel()[cell]) ** 2, size).reshape(-1, m)
    seen, tied = 1.0 * (ties > 0), scatter / np.maximum(ties, 1)
    products, squares, pairs, df = np.zeros((4, m, m))
    for g in range(len(visits.groups)):
        r, s, v = (x[visits.group_of_unit == g] for x in (R, seen, tied))
        n, sums = s.T @ s, r.T @ s
        within = v.T @ s * (1 - 1 / np.maximum(n, 1))
        products += r.T @ r - sums * sums.T / np.maximum(n, 1) + np.diag(within.diagonal())
        squares += (r * r).T @ s - sums**2 / np.maximum(n, 1) + within
        pairs += n
        df += np.maximum(n - 1, 0)
    # Two points always lie on a line, and a spread that is only rounding has no correlation.
    spread = np.where((df > 1) & (squares > 1e-12 * (R * R).T @ seen), squares, np.nan)
    correlation = np.clip(products / np.sqrt(spread) / np.sqrt(spread.T), -1, 1)
    return products / np.where(df > 0, df, np.nan), correlation, pairs.astype(np.intp)


def variogram_table(visits: Visits, residual: Array) -> pd.DataFrame:
    """Half the mean squared difference between a unit's residuals, by the time between them."""
    early, late = _pairs(visits.unit)
    lag = visits.time[late] - visits.time[early]
    codes = few_values(np.round(lag / (np.ptp(visits.time) or 1.0), 9))
    if codes is None:
        # Bins are narrow at short lags, where serial correlation and measurement error part.
        edges = np.quantile(lag, np.linspace(0, 1, LAG_BINS + 1)[1:-1] ** 2)
        codes = np.searchsorted(edges, lag)
    halves, pairs = (residual[late] - residual[early]) ** 2 / 2, np.bincount(codes)
    lag, semivariance = (np.bincount(codes, x)[pairs > 0] / pairs[pairs > 0] for x in (lag, halves))
    return pd.DataFrame({"lag": lag, "semivariance": semivariance, "pairs": pairs[pairs > 0]})


def _pairs(unit: Codes) -> tuple[Codes, Codes]:
    """The rows of every pair within a unit, or of ``MOST_PAIRS`` drawn evenly from them."""
    later = np.cumsum(np.bincount(unit))[unit] - np.arange(len(unit)) - 1
    ends = np.cumsum(later)
    chosen = np.arange(min(ends[-1], MOST_PAIRS))
    if ends[-1] > MOST_PAIRS:
        # A fixed stride could fall in step with the number of visits.
        spread = (chosen + np.random.default_rng(0).random(MOST_PAIRS)) * (ends[-1] / MOST_PAIRS)
        chosen = np.minimum(spread, ends[-1] - 1).astype(np.intp)
    early = np.repeat(np.arange(len(unit)), np.diff(np.searchsorted(chosen, ends), prepend=0))
    return early, early + ends[early] - chosen
