"""A table's rows as sorted arrays of unit, time, occasion and response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.errors import DataError, listing
from longmix.io.frames import as_frame, check_columns
from longmix.io.labels import check_not_numbers, check_spelling, embedded_numbers, text_order

MOST_OCCASIONS, MOST_GROUPS, WINDOWS = 40, 20, 10
_AS_LABELS = "make the column categorical (--order)"
_YES, _NO = {"yes", "y", "true"}, {"no", "n", "false"}


@dataclass(frozen=True, eq=False)
class Visits:
    """The rows with a response, sorted by unit and time.

    ``units`` also lists those that never gave one. Occasions are the distinct times if the visits
    are ``scheduled``, and otherwise windows of time that hold about equally many rows.
    """

    unit: Codes
    time: Array
    occasion: Codes
    y: Array
    units: pd.Index
    occasions: pd.Index
    groups: pd.Index
    group_of_unit: Codes
    scheduled: bool
    notes: tuple[str, ...]
    time_labels: tuple[str, ...] = ()
    """If the index holds labels, those that ``time`` gives places in."""
    time_unit: str = ""
    """What ``time`` counts, if the index holds dates or durations."""

    @property
    def group(self) -> Codes:
        return self.group_of_unit[self.unit]


def read_visits(data: Any, response: str, index: str, unit: str, by: str | None) -> Visits:
    """Check the named columns, and code them."""
    names = [response, index, unit, *([] if by is None else [by])]
    if not all(isinstance(name, str) for name in names):
        raise DataError("response, index, unit and by each take the name of one column.")
    if len(set(names)) < len(names):
        raise DataError("response, index, unit and by must each name a different column.")
    whole = as_frame(data)
    check_columns(whole.columns, names)
    table = whole[names].dropna(subset=names[1:])
    if table[response].isna().all():
        raise DataError(f"No row has all of {listing(map(repr, names))}.")
    unit_codes, units = _code(table[unit])
    group_of_unit, groups = _groups(table, by, unit_codes, units)
    y, coding = _response(table[response])
    time, labels, scale = _times(table[index], unit_codes)
    occasion, occasions, scheduled = find_occasions(time, labels, len(units))
    order = np.lexsort((y, time, unit_codes))
    order = order[~np.isnan(y[order])]
    origin = "the first date" if labels is not None else "a unit's first row"
    days = {"m": "days", "M": f"days from {origin}"}.get(table[index].dtype.kind, "")
    lost = len(whole) - len(table)
    left_out = f"Rows left out for lack of {' or '.join(names[1:])}: {lost:,}." if lost else ""
    return Visits(
        unit=unit_codes[order],
        time=time[order],
        occasion=occasion[order],
        y=y[order],
        units=units.rename(unit),
        occasions=occasions.rename(index),
        groups=groups.rename(by),
        group_of_unit=group_of_unit,
        scheduled=scheduled,
        notes=tuple(filter(None, [left_out, coding, scale])),
        time_labels=() if labels is None or days else tuple(map(str, labels)),
        time_unit=days,
    )


def _code(column: pd.Series) -> tuple[Codes, pd.Index]:
    """Each row's place among the labels in use, and those in their order."""
    codes, labels = pd.factorize(column)
    if isinstance(labels, pd.CategoricalIndex) or labels.dtype.kind != "O":
        order = labels.argsort()
    else:
        texts = list(map(str, labels.tolist()))
        check_spelling(str(column.name), texts, _AS_LABELS)
        order = text_order(texts)
    return np.append(np.argsort(order), -1)[codes], pd.Index(labels[order].tolist())


def _groups(
    table: pd.DataFrame, by: str | None, unit: Codes, units: pd.Index
) -> tuple[Codes, pd.Index]:
    group_of_unit = np.zeros(len(units), dtype=np.intp)
    if by is None:
        return group_of_unit, pd.Index(["all"])
    codes, groups = _code(table[by])
    if len(groups) > MOST_GROUPS:
        raise DataError(
            f"{by!r} has {len(groups):,} distinct values, and by= (--by) compares at most "
            f"{MOST_GROUPS} groups. Cut it into a few categories."
        )
    group_of_unit[unit] = codes
    if (changing := unit[group_of_unit[unit] != codes]).size:
        raise DataError(
            f"{by!r} changes within unit {units[changing[0]]}, but by= (--by) sorts whole units "
            "into groups. Use a column that is fixed for each unit, such as its first value."
        )
    return group_of_unit, groups


def _numbers(column: pd.Series) -> Array | None:
    """The column as finite floats or NaN, if it is numeric."""
    column = column.infer_objects()
    if column.dtype.kind not in "iufb":
        return None
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise DataError(f"{column.name!r} holds an infinite value. Correct it, or make it missing.")
    return values


def _response(column: pd.Series) -> tuple[Array, str]:
    """The response as numbers, and a note on how labels were scored."""
    name = str(column.name)
    if (values := _numbers(column)) is not None:
        return values, ""
    codes, labels = _code(column)
    words = [str(label).casefold() for label in labels]
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if set(words) <= _YES | _NO:
        scores = np.array([word in _YES for word in words], dtype=float)
    elif categorical and (column.cat.ordered or len(labels) == 2):
        scores = column.cat.categories.get_indexer(labels).astype(float)
    else:
        check_not_numbers(name, list(map(str, labels)), None, _AS_LABELS)
        raise DataError(
            f"The response {name!r} holds labels with no order, such as {listing(labels[:3])}, so "
            "it has no mean. State their order with pd.Categorical(..., ordered=True) or --order."
        )
    scored = listing(f"{label} as {score:g}" for label, score in zip(labels, scores, strict=True))
    return np.append(scores, np.nan)[codes], f"{name} counts {scored}."


def _times(column: pd.Series, unit: Codes) -> tuple[Array, pd.Index | None, str]:
    """Each row's time, the distinct times' labels if they are not numbers, and a note."""
    name, day = str(column.name), pd.Timedelta(days=1)
    if (values := _numbers(column)) is not None:
        return values, None, ""
    if column.dtype.kind == "m":
        return (column / day).to_numpy(float), None, f"{name} is counted in days."
    if column.dtype.kind == "M" and column.nunique() > MOST_OCCASIONS:
        days = (column - column.groupby(unit).transform("min")) / day
        return days.to_numpy(float), None, f"{name} is counted in days from each unit's first row."
    codes, labels = _code(column)
    if column.dtype.kind == "M":
        days = (column - column.min()) / day
        return days.to_numpy(float), labels.astype(str), "Gaps and lags are in days."
    if not isinstance(column.dtype, pd.CategoricalDtype):
        texts = list(map(str, labels))
        check_not_numbers(name, texts, None, _AS_LABELS)
        if len(texts) > 1 and embedded_numbers(texts) is None:
            raise DataError(
                f"The occasions in {name!r} ({listing(labels, 4)}) have no order. State it with "
                f"pd.Categorical(..., categories=[...]), or with --order {name}=first,second,..."
            )
    return codes.astype(float), labels, "Gaps and lags count occasions."


def few_values(values: Array) -> Codes | None:
    """Each value's place among the distinct ones, or None if there are over ``MOST_OCCASIONS``."""
    # The first values usually show that there are many, which saves hashing and sorting them all.
    if len(pd.unique(values[: 50 * MOST_OCCASIONS])) > MOST_OCCASIONS:
        return None
    codes, distinct = pd.factorize(values, sort=True)
    return codes if len(distinct) <= MOST_OCCASIONS else None


def find_occasions(
    time: Array, labels: pd.Index | None, units: int
) -> tuple[Codes, pd.Index, bool]:
    """Each row's occasion, the occasions' labels, and whether they are a schedule."""
    # Times that were computed, such as 0.1 + 0.2 and 0.3, are the same occasion.
    codes = few_values(np.round((time - time.min()) / (np.ptp(time) or 1.0), 12))
    # A time that hardly any two units share is no scheduled visit.
    if codes is not None and (labels is not None or len(time) >= min(2, units) * (codes.max() + 1)):
        if labels is None:
            values = pd.Series(time).groupby(codes).min().to_numpy()
            whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
            labels = pd.Index(values.astype(np.int64) if whole else values)
        return codes, labels, True
    return *_windows(time, labels, units), False


def _windows(time: Array, labels: pd.Index | None, units: int) -> tuple[Codes, pd.Index]:
    """Each row's window of time, among some with about equally many rows, and their labels."""
    shares = np.linspace(0, 1, min(WINDOWS, max(2, round(len(time) / units))), endpoint=False)
    starts = np.unique(np.quantile(time, shares, method="lower"))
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
