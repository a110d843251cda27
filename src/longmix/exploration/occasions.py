"""Times as occasions: a schedule, kept exactly or nearly, or else windows."""

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes

MOST_OCCASIONS, WINDOWS = 40, 10


def few_values(values: Array) -> Codes | None:
    """Each value's place among the distinct ones, or None if there are over ``MOST_OCCASIONS``."""
    # The first values usually show that there are many, which saves hashing and sorting them all.
    if len(pd.unique(values[: 50 * MOST_OCCASIONS])) > MOST_OCCASIONS:
        return None
    codes, distinct = pd.factorize(values, sort=True)
    return codes if len(distinct) <= MOST_OCCASIONS else None


def find_occasions(
    time: Array, unit: Codes, labels: pd.Index | None, places: bool
) -> tuple[Codes, pd.Index, bool]:
    """Each row's occasion, the occasions' labels, and whether they are a schedule.

    ``labels`` name the distinct times. Times that are only ``places`` in them have no distances.
    """
    codes = few_values(time) if places else schedule(time, unit)
    if codes is None:
        return *_windows(time, labels, unit.max() + 1), False
    if places:
        return codes, labels, True
    middles = pd.Series(time).groupby(codes).quantile(0.5, interpolation="lower").to_numpy()
    if labels is not None:
        return codes, labels[np.searchsorted(np.sort(pd.unique(time)), middles)], True
    if is_loose(time, codes):
        middles = middles.round(1 - int(np.floor(np.log10(np.diff(middles).min())))) + 0.0
    whole = (middles == np.round(middles)).all() and np.abs(middles).max() < 2**53
    return codes, pd.Index(middles.astype(np.int64) if whole else middles), True


def is_loose(time: Array, occasion: Codes) -> bool:
    """Whether the times within some occasion differ by more than rounding."""
    one = np.zeros(occasion.max() + 1)
    one[occasion] = time
    return bool(np.abs(time - one[occasion]).max() > 1e-11 * np.ptp(time))


def schedule(time: Array, unit: Codes) -> Codes | None:
    """Each row's scheduled occasion, or None if the units share no schedule."""
    # Times that were computed, such as 0.1 + 0.2 and 0.3, are the same occasion.
    time = np.round((time - time.min()) / (np.ptp(time) or 1.0), 12)
    exact = few_values(time)
    if exact is not None and (_seen(exact, unit).mean(1) > 2 / 3).all():
        return exact
    order = np.argsort(time)
    order = order[np.argsort(unit[order], kind="stable")]
    codes = _clusters(time, unit, order)
    codes = exact if codes is None else codes
    if codes is None or (_seen(codes, unit).sum(1) == 1).any():
        counted = _counted(time, unit, order)
        codes = codes if counted is None else counted
    # A time that hardly any two units share is no scheduled visit.
    enough = codes is not None and len(unit) >= min(2, unit.max() + 1) * (codes.max() + 1)
    return codes if enough else None


def _seen(occasion: Codes, unit: Codes) -> np.ndarray:
    seen = np.zeros((occasion.max() + 1, unit.max() + 1), bool)
    seen[occasion, unit] = True
    return seen


def _is_shared(occasion: Codes, unit: Codes) -> bool:
    """Whether the median occasion holds over half of the units that are followed at the time."""
    seen = _seen(occasion, unit)
    followed = np.logical_or.accumulate(seen) & np.logical_or.accumulate(seen[::-1])[::-1]
    return bool(np.median(seen.sum(1) / followed.sum(1)) > 1 / 2)


def _clusters(time: Array, unit: Codes, order: Codes) -> Codes | None:
    """Each row's cluster of times, if they are few and tight, and units visit each once."""
    steps = np.diff(time[order])
    moved = (steps > 0) & (np.diff(unit[order]) == 0)
    if not moved.any():
        return None
    distinct = np.unique(time)
    gaps = np.diff(distinct)
    # Times join if they are much closer than a unit's own visits ever are.
    cuts = gaps > np.quantile(steps[moved], 0.02, method="lower") / 3
    if not 0 < cuts.sum() < MOST_OCCASIONS:
        return None
    widest = np.zeros(cuts.sum() + 1)
    np.maximum.at(widest, cuts.cumsum()[~cuts], gaps[~cuts])
    if (gaps[cuts] <= 2 * np.maximum(widest[1:], widest[:-1])).any():
        return None
    codes = np.searchsorted(distinct[1:][cuts], time, side="right")
    once = (np.diff(codes[order]) == 0)[moved].mean() <= 0.02
    return codes if once and _is_shared(codes, unit) and _is_tight(codes, time) else None


def _counted(time: Array, unit: Codes, order: Codes) -> Codes | None:
    """Each row's nearest median k-th time of the fullest units, if none has two times at one.

    This serves where late visits stray further than early ones lie apart, as in pharmacokinetics.
    """
    visits = order[np.r_[True, (np.diff(time[order]) != 0) | (np.diff(unit[order]) != 0)]]
    times, units = time[visits], unit[visits]
    counts = np.bincount(units)
    if not 1 < (m := counts.max()) <= MOST_OCCASIONS or (counts == m).sum() < 3:
        return None
    middles = np.median(times[counts[units] == m].reshape(-1, m), axis=0)
    halves = np.diff(middles) / 2
    if time.min() < middles[0] - halves[0] or time.max() > middles[-1] + halves[-1]:
        return None
    codes = np.searchsorted(middles[:-1] + halves, time)
    once = np.diff(units * m + codes[visits]).all()
    return codes if once and _is_shared(codes, unit) and _is_tight(codes, time) else None


def _is_tight(codes: Codes, time: Array) -> bool:
    """Whether neighbouring occasions lie far apart beside the spread of their times."""
    quartiles = pd.Series(time).groupby(codes).quantile(np.array([0.25, 0.5, 0.75]))
    low, middle, high = quartiles.to_numpy().reshape(-1, 3).T
    # Evenly spread times, however they are cut, have a ratio of about one.
    return bool((np.diff(middle) > 1.5 * ((high - low)[1:] + (high - low)[:-1])).all())


def _window_starts(time: Array, count: int) -> Array:
    """Quantiles, each moved to a wide gap if one is near, so as not to cut through a cluster."""
    ordered = np.sort(time)
    places = (np.arange(count) * (len(time) - 1)) // count
    half = len(time) // (2 * count)
    for k, place in enumerate(places[1:], 1):
        first = max(place - half, 0)
        gaps = np.diff(ordered[first : place + half + 1])
        if gaps.max(initial=0) > gaps.sum() / 3:
            places[k] = first + gaps.argmax() + 1
    return np.unique(ordered[places])


def _windows(time: Array, labels: pd.Index | None, units: int) -> tuple[Codes, pd.Index]:
    """Each row's window of time, among some with about equally many rows, and their labels."""
    starts = _window_starts(time, min(WINDOWS, max(2, round(len(time) / units))))
    codes = np.searchsorted(starts, time, side="right") - 1
    ends = pd.Series(time).groupby(codes).max()
    digits = 4 + int(np.log10(max(np.abs(time).max() / (np.ptp(time) or 1.0), 1)))

    def name(value: float) -> str:
        if labels is not None:
            return str(labels[int(value)])
        return np.format_float_positional(value, digits, fractional=False, trim="-")

    names = [
        name(a) if a == b else f"{name(a)} to {name(b)}" for a, b in zip(starts, ends, strict=True)
    ]
    return codes, pd.Index(names)
