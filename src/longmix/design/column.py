"""One column of a table, as plain arrays."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longmix.arrays import Array, Codes, Mask
from longmix.design.clocks import by_clock, clock_of
from longmix.errors import DataError, listing
from longmix.io.frames import as_column
from longmix.io.labels import check_not_numbers, printed, text_order

Kind = Literal["number", "date", "boolean", "text", "category"]


@dataclass(frozen=True, eq=False)
class Column:
    """Values, or with ``levels`` their places in it. Values at ``missing`` rows mean nothing."""

    kind: Kind
    values: NDArray[Any]
    missing: Mask | None = None
    levels: NDArray[Any] | None = None
    """In order, and perhaps with some unused."""

    @property
    def categorical(self) -> bool:
        return self.levels is not None or self.kind == "boolean"

    def take(self, rows: Codes) -> "Column":
        missing = None if self.missing is None else any_of(self.missing[rows])
        return Column(self.kind, self.values[rows], missing, self.levels)

    def present(self, values: NDArray[Any]) -> NDArray[Any]:
        """Of values for each row, those where this column is not missing."""
        return values if self.missing is None else values[~self.missing]

    def blanked(self, values: Array) -> Array:
        """Values for each row, with NaN where this column is missing."""
        return values if self.missing is None else np.where(self.missing, np.nan, values)

    def numbers(self, name: str) -> Array:
        """The values as floats. Dates and durations count in days."""
        if self.levels is not None and len(self.levels):
            labels = self.levels.tolist()
            if self.kind == "text":
                check_not_numbers(name, labels, None, "use another column")
            raise DataError(
                f"{name} must hold numbers here, but it holds categories "
                f"({listing(map(repr, labels), 3)}). Convert it, or use another column."
            )
        if self.kind == "date":
            origin = np.zeros((), self.values.dtype)
            return (self.values - origin) / np.timedelta64(1, "D")
        return self.values.astype(float, copy=False)

    def labelled(self) -> "Column":
        """The same column with ``levels``. Whole numbers are integers, and dates ISO text."""
        if self.levels is not None:
            return self
        codes, levels = sorted_codes(self.present(self.values))
        if self.missing is not None:
            codes, known = np.zeros(len(self.values), np.intp), codes
            codes[~self.missing] = known
        return Column(self.kind, codes, self.missing, as_labels(levels))

    def in_use(self) -> tuple[Codes, list[Any]]:
        """Each row's place among the labels in use, and those in their order."""
        column = self.labelled()
        used = column.counts > 0
        places = np.append(used.cumsum() - 1, -1)[column.values]
        return places, np.asarray(column.levels)[used].tolist()

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest of float values, missing ones too. NaN if any is NaN."""
        return float(self.values.min(initial=np.inf)), float(self.values.max(initial=-np.inf))

    @cached_property
    def counts(self) -> Codes:
        """The number of rows at each level."""
        assert self.levels is not None
        return np.bincount(self.present(self.values), minlength=len(self.levels))


def as_labels(values: NDArray[Any]) -> NDArray[Any]:
    """Distinct numbers or dates as people would write them."""
    if values.dtype.kind in "mM":
        return np.array(pd.Index(values).astype(str), dtype=object)
    if values.dtype.kind == "f" and (np.abs(values) < 2**63).all() and not (values % 1).any():
        return values.astype(np.int64)
    return values


def sorted_codes(values: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """Each value's place among the distinct ones, and those in order."""
    if not len(values):
        return np.zeros(0, np.intp), values
    if (values[1:] >= values[:-1]).all():
        starts = np.flatnonzero(values[1:] != values[:-1]) + 1
        bounds = np.concatenate([[0], starts, [len(values)]])
        return np.arange(len(bounds) - 1).repeat(bounds[1:] - bounds[:-1]), values[bounds[:-1]]
    if values.dtype.kind == "i" and int(values.max()) - int(low := values.min()) < 2 * len(values):
        offsets = np.subtract(values, low, dtype=np.intp)
        used = np.bincount(offsets) > 0
        return (used.cumsum() - 1)[offsets], np.flatnonzero(used) + int(low)
    return pd.factorize(values, sort=True)


def any_of(*masks: Mask | None) -> Mask | None:
    """The union of masks, or None if it is empty."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union if union is not None and union.any() else None


def read_column(name: str, series: pd.Series) -> Column:
    series = as_column(series)
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categories(series.array)
    if dtype.kind in "mM":
        return _from_dates(series)
    if dtype.kind not in "biuf":
        return _from_objects(name, series.array)
    kind: Kind = "boolean" if dtype.kind == "b" else "number"
    if isinstance(dtype, np.dtype):
        values, missing = np.asarray(series.array), None
    else:
        plain = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}[dtype.kind]
        values, missing = series.to_numpy(plain, na_value=plain(0)), np.asarray(series.isna())
    if dtype.kind != "f":
        return Column(kind, values, any_of(missing))
    column = Column(kind, values.astype(float, copy=False), any_of(missing))
    if np.isnan(column.bounds[0]):
        return Column(kind, column.values, any_of(missing, np.isnan(values)))
    return column


def plain_numbers(rows: Array) -> list[Column]:
    """A column for each row of floats, which are NaN where they are missing."""
    gaps = np.isnan(rows)
    gappy = np.flatnonzero(gaps.any(1)).tolist()
    missing = dict(zip(gappy, gaps[gappy], strict=True))
    return [Column("number", row, missing.get(place)) for place, row in enumerate(rows)]


def _from_categories(array: pd.Categorical) -> Column:
    categories = array.categories
    if categories.dtype.kind in "biuf":
        levels = as_labels(np.array(categories.tolist()))
    else:
        levels = np.array([str(label) for label in categories.tolist()], dtype=object)
    return _coded("category", array.codes.astype(np.intp), levels)


def _from_dates(series: pd.Series) -> Column:
    if series.dtype.kind == "M":
        values = pd.DatetimeIndex(by_clock(series, clock_of(series))).to_numpy()
    else:
        values = pd.TimedeltaIndex(series).to_numpy()
    return Column("date", values, any_of(np.isnat(values)))


def _from_objects(name: str, array: Any) -> Column:
    try:
        codes, distinct = array.factorize()
    except (TypeError, NotImplementedError):
        raise DataError(f"{name} holds lists or other objects. Give it one value a row.") from None
    objects = np.asarray(distinct, dtype=object)
    found = pd.api.types.infer_dtype(objects)
    if found == "string":
        return _from_text(codes, objects)
    if found == "empty":
        return Column("number", np.zeros(len(codes)), any_of(codes < 0))
    values = _typed(name, objects, found)
    if values is None:
        again, texts = pd.factorize(np.array([printed(x) for x in objects], dtype=object))
        return _from_text(np.append(again, -1)[codes], texts)
    kinds: dict[str, Kind] = {"b": "boolean", "m": "date", "M": "date"}
    return Column(kinds.get(values.dtype.kind, "number"), values[codes], any_of(codes < 0))


def _typed(name: str, objects: NDArray[Any], found: str) -> NDArray[Any] | None:
    """Python objects as numbers or dates; None for those that can only be labels."""
    if found == "complex":
        raise DataError(f"{name} holds complex numbers. Use their real parts or their sizes.")
    if found in ("date", "datetime", "datetime64"):
        return pd.to_datetime(objects, utc=True).tz_convert(None).to_numpy()
    if found in ("timedelta", "timedelta64"):
        return pd.to_timedelta(objects).values
    # Databases give identifiers as decimals, which floats would merge.
    if found == "integer" or (found == "decimal" and all(map(_is_whole, objects))):
        return objects.astype(np.int64) if np.abs(objects).max() < 2**63 else None
    if found in ("floating", "mixed-integer-float", "decimal"):
        return objects.astype(float)
    return objects.astype(bool) if found == "boolean" else None


def _is_whole(number: Decimal) -> bool:
    return number.is_finite() and number == number.to_integral_value()


def _from_text(codes: Codes, texts: NDArray[Any]) -> Column:
    labels = texts.tolist()
    order = text_order(labels)
    # A blank cell is missing: as a label it would pool unrelated rows.
    if not all(map(str.strip, labels)):
        order = order[[bool(labels[place].strip()) for place in order]]
    if len(order) < len(labels) or (order[1:] < order[:-1]).any():
        rank = np.full(len(labels) + 1, -1)
        rank[order] = np.arange(len(order))
        codes = rank[codes]
    return _coded("text", codes, texts[order])


def _coded(kind: Kind, codes: Codes, levels: NDArray[Any]) -> Column:
    missing = any_of(codes < 0)
    if not len(levels):
        return Column("number", np.zeros(len(codes)), missing)
    return Column(kind, codes if missing is None else np.maximum(codes, 0), missing, levels)
