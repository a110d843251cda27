"""Columns, indexes and tables of pandas, as records."""

from datetime import timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from longmix.storage.archive import Record

_MASKED: dict[str, Any] = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}


def column_record(column: pd.Series | pd.Index) -> Record:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        used = pd.Categorical(column)
        return {
            "type": "category",
            "codes": used.codes,
            "categories": column_record(used.categories),
            "ordered": used.ordered,
        }
    if isinstance(dtype, pd.PeriodDtype):
        periods = pd.PeriodIndex(column)
        return {"type": "period", "values": periods.asi8, "frequency": periods.freqstr}
    if isinstance(dtype, pd.IntervalDtype):
        spans = pd.IntervalIndex(column)
        ends = {"left": column_record(spans.left), "right": column_record(spans.right)}
        return {"type": "interval", **ends, "closed": spans.closed}
    if isinstance(dtype, pd.DatetimeTZDtype):
        utc = pd.DatetimeIndex(column).tz_convert(None).to_numpy()
        return {"type": "zoned", "values": utc, "zone": zone_record(dtype.tz) or 0.0}
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        return {"type": "plain", "values": column.to_numpy()}
    if dtype.kind in _MASKED:
        plain = dtype.numpy_dtype
        values = column.to_numpy(plain, na_value=plain.type(0))
        return {"type": "masked", "values": values, "missing": np.asarray(column.isna())}
    codes, labels = column.array.factorize()
    return labels_record(codes, labels.tolist(), text=isinstance(dtype, pd.StringDtype))


def labels_record(codes: np.ndarray, labels: list[Any], text: bool) -> Record:
    """Of labels[codes], where a code of -1 is missing."""
    if not text:
        labels = [label_record(label) for label in labels]
    narrow = codes.astype(np.min_scalar_type(-max(len(labels), 1)))
    return {"type": "text" if text else "labels", "codes": narrow, "labels": labels}


def label_record(label: Any) -> Any:
    """Text, numbers and tuples of them stay as they are, and anything else becomes its text."""
    if isinstance(label, tuple):
        return [label_record(part) for part in label]
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    return label if isinstance(label, str | int | float | None) else str(label)


def restored_label(label: Any) -> Any:
    return tuple(map(restored_label, label)) if isinstance(label, list) else label


def restored_column(record: Record) -> pd.Index:
    """The values, as an index with no name."""
    match record["type"]:
        case "plain":
            return pd.Index(record["values"], copy=False)
        case "masked":
            values = record["values"]
            return pd.Index(_MASKED[values.dtype.kind](values, record["missing"]))
        case "category":
            categories = restored_column(record["categories"])
            codes, ordered = record["codes"], record["ordered"]
            return pd.CategoricalIndex(pd.Categorical.from_codes(codes, categories, ordered))
        case "period":
            return pd.PeriodIndex.from_ordinals(record["values"], freq=record["frequency"])
        case "interval":
            left, right = restored_column(record["left"]), restored_column(record["right"])
            return pd.IntervalIndex.from_arrays(left, right, record["closed"])
        case "zoned":
            zone = restored_zone(record["zone"])
            # By name, pandas takes the zone from the library that it prefers.
            return pd.DatetimeIndex(record["values"], tz="UTC").tz_convert(
                getattr(zone, "key", zone)
            )
        case "text":
            labels = pd.Index(np.array([*record["labels"], np.nan], object))
            return labels.take(record["codes"])
        case "labels":
            objects = np.fromiter(map(restored_label, [*record["labels"], np.nan]), object)
            return pd.Index(objects[record["codes"]], dtype=object, tupleize_cols=False)
    raise ValueError(f"no column has the type {record['type']!r}")


def index_record(index: pd.Index) -> Record:
    names = [label_record(name) for name in index.names]
    if isinstance(index, pd.RangeIndex):
        return {"names": names, "range": [index.start, index.stop, index.step]}
    # Each level is listed afresh, since a MultiIndex remembers the labels of rows that it lost.
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return {"names": names, "levels": [column_record(level) for level in levels]}


def restored_index(record: Record) -> pd.Index:
    names = [restored_label(name) for name in record["names"]]
    if "range" in record:
        return pd.RangeIndex(*record["range"], name=names[0])
    levels = [restored_column(level) for level in record["levels"]]
    if len(levels) == 1:
        return levels[0].set_names(names)
    return pd.MultiIndex.from_arrays(levels, names=names)


def table_record(table: pd.DataFrame) -> Record:
    return {
        "index": index_record(table.index),
        "headings": index_record(table.columns),
        "columns": [column_record(column) for _, column in table.items()],
        "notes": list(table.attrs.get("notes", ())),
    }


def restored_table(record: Record) -> pd.DataFrame:
    index, columns = restored_index(record["index"]), map(restored_column, record["columns"])
    series = {place: pd.Series(column) for place, column in enumerate(columns)}
    table = pd.DataFrame(series, pd.RangeIndex(len(index)))
    table.index, table.columns = index, restored_index(record["headings"])
    if record["notes"]:
        table.attrs["notes"] = tuple(record["notes"])
    return table


def zone_record(zone: Any) -> str | float | None:
    """A zone's name in the tz database, or else its offset in seconds, if that is constant."""
    name, offset = getattr(zone, "key", None) or getattr(zone, "zone", None), zone.utcoffset(None)
    return name or (None if offset is None else offset.total_seconds())


def restored_zone(saved: str | float) -> ZoneInfo | timezone:
    # pandas also takes the path of a file for a name, which ZoneInfo refuses.
    return ZoneInfo(saved) if isinstance(saved, str) else timezone(timedelta(seconds=saved))
