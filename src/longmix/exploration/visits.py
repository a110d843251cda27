"""A table's rows as sorted arrays of unit, time, occasion and response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design.column import Column, any_of, read_column
from longmix.design.source import select
from longmix.errors import DataError, listing
from longmix.exploration.occasions import few_values, find_occasions, is_loose, schedule
from longmix.io.labels import NO, YES, check_not_numbers, check_spelling, embedded_numbers

MOST_GROUPS = 20
LOOSE = "Times near one another count as one occasion, which is named by their median."
LATE = (
    "Most units enter late, so what counts as dropout may be the planned end of follow-up. "
    "To see dropout, index by the visit's number or the time since entry."
)
WILSON = "The response is binary, and its means have Wilson's intervals."
_AS_LABELS = "make the column categorical (--order)"
# Squares of smaller numbers, and their sums, stay finite.
_LARGEST = 1e100


@dataclass(frozen=True, eq=False)
class Visits:
    """The rows with a response, sorted by unit and time.

    ``units`` also lists those that never gave one. Occasions are the distinct times, or clusters
    of them, if the visits are ``scheduled``, and otherwise windows with about equally many rows.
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
    source = select(data, names)
    columns = {name: read_column(name, series) for name, series in source.columns.items()}
    left_out = ""
    if (lacking := any_of(*(columns[name].missing for name in names[1:]))) is not None:
        columns = {name: column.take(np.flatnonzero(~lacking)) for name, column in columns.items()}
        left_out = f"Rows left out for lack of {' or '.join(names[1:])}: {lacking.sum():,}."
    y, coding = _response(response, columns[response], source.columns[response].dtype)
    if np.isnan(y).all():
        raise DataError(f"No row has all of {listing(map(repr, names))}.")
    unit_codes, units = _code(unit, columns[unit])
    group_of_unit, groups = _groups(by, columns, unit_codes, units)
    time, labels, scale, days = _times(index, columns[index], unit_codes)
    places = labels is not None and not days
    occasion, occasions, scheduled = find_occasions(time, unit_codes, labels, places)
    loose = LOOSE if scheduled and is_loose(time, occasion) else ""
    order = np.lexsort((y, time, unit_codes))
    order = order[~np.isnan(y[order])]
    first = occasion[order][np.diff(unit_codes[order], prepend=-1) != 0]
    late = LATE if (first > first.min()).mean() > 1 / 2 else ""
    wilson = WILSON if ((y == 0) | (y == 1) | np.isnan(y)).all() else ""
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
        notes=tuple(filter(None, [left_out, coding, scale, loose, late, wilson])),
        time_labels=() if labels is None or days else tuple(map(str, labels)),
        time_unit=days,
    )


def _code(name: str, column: Column) -> tuple[Codes, pd.Index]:
    """``Column.in_use``, once the spelling of text is checked."""
    codes, labels = column.in_use()
    if column.kind == "text":
        check_spelling(name, labels, _AS_LABELS)
    return codes, pd.Index(labels)


def _groups(
    by: str | None, columns: dict[str, Column], unit: Codes, units: pd.Index
) -> tuple[Codes, pd.Index]:
    group_of_unit = np.zeros(len(units), dtype=np.intp)
    if by is None:
        return group_of_unit, pd.Index(["all"])
    codes, groups = _code(by, columns[by])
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


def _numbers(name: str, column: Column) -> Array:
    values = column.blanked(column.numbers(name))
    if (np.abs(values) > _LARGEST).any():
        raise DataError(
            f"{name!r} holds a value that is infinite, or beyond {_LARGEST:g}. Correct it, or make "
            "it missing."
        )
    return values


def _check_not_numbers(name: str, column: Column) -> None:
    # The text that kept a column from being numbers may lie in a row that is left out.
    if column.levels is not None:
        check_not_numbers(name, list(map(str, column.levels)), None, _AS_LABELS)


def _response(name: str, column: Column, dtype: Any) -> tuple[Array, str]:
    """The response as numbers, and a note on how labels were scored."""
    if column.kind in ("number", "boolean"):
        return _numbers(name, column), ""
    codes, labels = _code(name, column)
    words = [str(label).casefold() for label in labels]
    if set(words) <= YES | NO:
        scores = [int(word in YES) for word in words]
    elif column.kind == "category" and (len(labels) == 2 or dtype.ordered):
        scores = np.flatnonzero(column.counts).tolist()
    else:
        _check_not_numbers(name, column)
        raise DataError(
            f"The response {name!r} holds labels with no order, such as {listing(labels[:3])}, so "
            "it has no mean. State their order with pd.Categorical(..., ordered=True) or --order."
        )
    scored = listing(f"{label} as {score}" for label, score in zip(labels, scores, strict=True))
    return column.blanked(np.append(scores, np.nan)[codes]), f"{name} counts {scored}."


def _times(name: str, column: Column, unit: Codes) -> tuple[Array, pd.Index | None, str, str]:
    """Each row's time, the times' labels if they are not numbers, a note, and what time counts."""
    values, day = column.values, np.timedelta64(1, "D")
    if column.kind in ("number", "boolean"):
        return _numbers(name, column), None, "", ""
    if values.dtype.kind == "m":
        return values / day, None, f"{name} is counted in days.", "days"
    if column.kind == "date":
        days = (values - values.min()) / day
        if few_values(values) is not None and schedule(days, unit) is not None:
            labels = _code(name, column)[1]
            return days, labels, "Gaps and lags are in days.", "days from the first date"
        first = pd.Series(values).groupby(unit).transform("min").to_numpy()
        note = f"{name} is counted in days from each unit's first row."
        return (values - first) / day, None, note, "days from a unit's first row"
    codes, labels = _code(name, column)
    if column.kind == "text":
        _check_not_numbers(name, column)
        if len(labels) > 1 and embedded_numbers(list(labels)) is None:
            raise DataError(
                f"The occasions in {name!r} ({listing(labels, 4)}) have no order. State it with "
                f"pd.Categorical(..., categories=[...]), or with --order {name}=first,second,..."
            )
    return codes.astype(float), labels, "Gaps and lags count occasions.", ""
