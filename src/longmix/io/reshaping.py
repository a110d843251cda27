"""Tables between long form (a row an occasion) and wide form (a column an occasion)."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from longmix.errors import DataError, listing, suggestion
from longmix.io.frames import Names, as_frame, as_names, check_columns
from longmix.io.labels import embedded_numbers, merged_categories, text_order
from longmix.io.wide_layout import ISO_DATE, wide_layout

MOST_WIDE_CELLS = 200_000_000
MOST_OCCASIONS = 10_000
_OFFSET = re.compile(r":\d\d.*[-+Z]")


def to_wide(data: Any, unit: Names, index: str, values: Names = None) -> pd.DataFrame:
    """A row a unit, with columns ``Reaction.0``, ``Reaction.1``, ... for each measure.

    Parameters
    ----------
    data : table
        A row for each unit and occasion.
    unit : str or list of str
        The column, or columns, that identify a unit.
    index : str
        The column of occasions.
    values : str or list of str, optional
        The measures; by default every column that varies within a unit. Other columns are kept
        if they are constant within units, and left out if not.
    """
    table, keys, named = as_frame(data).reset_index(drop=True), as_names(unit), as_names(values)
    check_columns(table.columns, [*keys, index, *named, *table.columns])
    _check_roles(keys, index, named)
    _check_keys(table, [*keys, index], "A wide table has one cell for them. Remove the repeats.")
    units = table.groupby(keys, sort=False, observed=True)
    others = table.columns.drop([*keys, index, *named])
    varies = np.array([(units[column].nunique() > 1).any() for column in others], bool)
    measures = named or list(others[varies])
    if not measures:
        raise DataError(
            "No column varies within a unit. Name the measures with values= (--values)."
        )
    occasion, labels = _ordered_occasions(table[index])
    _check_size(units.ngroups, len(labels), len(measures), index)
    rows = np.full((len(labels), units.ngroups), -1)
    rows[occasion, units.ngroup().to_numpy()] = np.arange(len(table))
    wide = units[list(others[~varies])].first().reset_index()
    spread = {
        f"{measure}.{label}": _take(column, at)
        for measure, column in table[measures].items()
        for label, at in zip(labels, rows, strict=True)
    }
    _check_free(spread, wide.columns)
    return pd.concat([wide, pd.DataFrame(spread)], axis=1)


def to_long(data: Any, unit: Names, index: str, values: Names = None) -> pd.DataFrame:
    """A row for each unit and occasion, from columns such as ``Reaction.0`` or ``bp_week12``.

    Parameters
    ----------
    data : table
        A row a unit.
    unit : str or list of str
        The column, or columns, that identify a unit.
    index : str
        A name for the new column of occasions. They are numbers or dates where all the names
        give one, and otherwise ordered categories, in the order of the columns.
    values : str or list of str, optional
        The measures; by default every set of numbered columns. Where the columns name only
        the occasion (``visit3``), a name for the measure. Where their names follow no pattern,
        the columns themselves, which become ``value``. Other columns are repeated on each of
        the unit's rows, and an empty cell gives a row with a missing value.
    """
    table, keys = as_frame(data).reset_index(drop=True).rename(columns=str), as_names(unit)
    check_columns(table.columns, [*keys, *table.columns])
    _check_roles(keys, index, as_names(values))
    remedy = "A wide table has one row a unit; this one may be long already."
    if index not in table and table.duplicated(keys).any():
        remedy += f" If so, it has no column {index!r}. {suggestion(index, table.columns)}"
    _check_keys(table, keys, remedy)
    layout = wide_layout([column for column in table if column not in keys], index, values)
    spread = {column for found in layout.values() for column in found}
    kept = [*keys, *(column for column in table if column not in spread and column not in keys)]
    _check_free([index, *layout], kept)
    places, occasions = _occasion_values([t for found in layout.values() for t in found.values()])
    n, m = len(table), len(occasions)
    made = {index: occasions.take(np.tile(np.arange(m), n))}
    for measure, found in layout.items():
        starts = _starts(found, places, n, m)
        rows = np.where(starts < 0, -1, starts + np.arange(n)[:, None]).ravel()
        made[measure] = _take(_stack(measure, table[list(found)]), rows)
    repeated = table[kept].take(np.repeat(np.arange(n), m)).reset_index(drop=True)
    return pd.concat([repeated, pd.DataFrame(made)], axis=1)


def _check_roles(keys: list[str], index: str, measures: list[str]) -> None:
    if not keys or not isinstance(index, str) or not all(isinstance(m, str) for m in measures):
        raise DataError("unit=, index= and values= take the names of columns.")
    if twice := [name for name, count in Counter([*keys, index, *measures]).items() if count > 1]:
        raise DataError(f"{twice[0]!r} can be only one of unit, index and values.")


def _check_keys(table: pd.DataFrame, keys: list[str], remedy: str) -> None:
    if table.empty:
        raise DataError("The data have no rows.")
    for key in keys:
        if table[key].dtype == object and not all(map(pd.api.types.is_hashable, table[key])):
            raise DataError(f"{key!r} holds lists or other objects. Give it one value a row.")
        if (gaps := np.flatnonzero(table[key].isna())).size:
            raise DataError(
                f"{key!r} is missing in data row {gaps[0] + 1}, so the row has no place. "
                "Fill it in, or remove the row."
            )
    if (repeats := np.flatnonzero(table.duplicated(keys))).size:
        where = listing(f"{key}={table[key].iloc[repeats[0]]}" for key in keys)
        raise DataError(f"Several rows have {where}. {remedy}")


def _check_size(units: int, occasions: int, measures: int, index: str) -> None:
    if occasions > MOST_OCCASIONS or units * occasions * measures > MOST_WIDE_CELLS:
        raise DataError(
            f"{index!r} has {occasions:,} distinct values for {units:,} units, and a wide table "
            f"may have {MOST_OCCASIONS:,} occasions and {MOST_WIDE_CELLS:,} cells. "
            "Use a column of scheduled visits as the index."
        )


def _check_free(new: Any, existing: Any) -> None:
    if taken := sorted(set(new) & set(existing)):
        raise DataError(
            f"The data already have a column {taken[0]!r}, which the result needs. "
            "Rename it, or choose another name."
        )


def _ordered_occasions(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's occasion, and the occasions' labels in their order."""
    codes, found = pd.factorize(column)
    labels = [
        np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)
        for value in found
    ]
    if found.dtype.kind == "M":
        labels = list(found.astype(str))
    if found.dtype.kind in "iufMmb" or isinstance(column.dtype, pd.CategoricalDtype):
        order = found.argsort()
    else:
        order = text_order(labels)
    return np.argsort(order)[codes], [labels[at] for at in order]


def _occasion_values(texts: list[str]) -> tuple[dict[str, int], pd.Index]:
    """Each text's place among the distinct occasions, and those in order."""
    labels = pd.Index(list(dict.fromkeys(texts)), dtype=object)
    parsed = pd.to_numeric(labels, errors="coerce")
    if parsed.hasnans and all(map(ISO_DATE.match, labels)):
        # Offsets differ where the clocks change.
        zoned = any(map(_OFFSET.search, labels))
        parsed = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=zoned)
    if parsed.hasnans:
        ordered = list(labels)
        if embedded_numbers(ordered) is not None:
            ordered = [ordered[place] for place in text_order(ordered)]
        parsed = pd.CategoricalIndex(list(labels), categories=ordered, ordered=True)
    codes, occasions = pd.factorize(parsed, sort=True)
    return dict(zip(labels, codes, strict=True)), occasions


def _starts(found: dict[str, str], places: dict[str, int], n: int, m: int) -> np.ndarray:
    """Where each occasion's column starts in the stacked columns, or -1 if it has none."""
    starts, columns = np.full(m, -1), list(found)
    for number, (column, text) in enumerate(found.items()):
        if (earlier := starts[places[text]]) >= 0:
            raise DataError(
                f"{columns[earlier // n]!r} and {column!r} name the same occasion. Rename one."
            )
        starts[places[text]] = number * n
    return starts


def _stack(measure: str, table: pd.DataFrame) -> pd.Series:
    """One column under another. An empty one has no say in the type."""
    if set(table.dtypes) in ({np.dtype(float)}, {np.dtype(int)}):
        return pd.Series(table.to_numpy().ravel("F"), copy=False)
    columns = [column for _, column in table.items()]
    filled = [column for column in columns if column.notna().any()] or columns
    if all(isinstance(column.dtype, pd.CategoricalDtype) for column in filled):
        common = merged_categories(measure, [column.dtype for column in filled])
        return pd.concat([column.astype(object) for column in columns]).astype(common)
    blank = pd.Series(_take(filled[0], np.full(len(filled[0]), -1)))
    return pd.concat([column if column.notna().any() else blank for column in columns])


def _take(column: pd.Series, rows: np.ndarray) -> Any:
    """The values at ``rows``, missing at -1. Integers and booleans keep their kind."""
    if column.dtype.kind in "iub" and rows.min() < 0:
        column = column.convert_dtypes()
    values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    return pd.api.extensions.take(values, rows, allow_fill=True)
