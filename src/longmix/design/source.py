"""The user's table, of whatever library, as the pandas columns that a model uses."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longmix.design.clocks import Clocks, by_clock, clock_of
from longmix.errors import DataError
from longmix.io.frames import as_column, check_columns, from_arrow, is_arrow_table

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@dataclass(frozen=True, eq=False)
class Source:
    """Columns that later changes to the user's table do not reach."""

    columns: dict[str, pd.Series]
    index: pd.Index

    def frame(self) -> pd.DataFrame:
        """As series, which pandas can share with the user's table until either is written to."""
        plain = {name: series.reset_index(drop=True) for name, series in self.columns.items()}
        return pd.DataFrame(plain, pd.RangeIndex(len(self.index)), copy=False).set_axis(self.index)

    def clocks(self) -> Clocks:
        """The zone by whose clocks each column of times is read."""
        times = (name for name, series in self.columns.items() if series.dtype.kind == "M")
        return {name: clock_of(self.columns[name]) for name in times}

    def by_clocks(self, clocks: Clocks) -> "Source":
        """The same with times read as those of another table were."""
        timed = clocks.keys() & self.columns.keys()
        read = {name: by_clock(self.columns[name], clocks[name]) for name in timed}
        return Source(self.columns | read, self.index)


def column_names(data: Any) -> list[Any]:
    if isinstance(data, pd.DataFrame):
        return data.columns.tolist()
    if isinstance(data, Mapping):
        return list(data)
    if is_arrow_table(data):
        return list(data.column_names if hasattr(data, "column_names") else data.columns)
    remedy = " Read a file with lx.read(path)." if isinstance(data, str) else ""
    raise DataError(
        "The data must be a pandas, polars or Arrow table, or a dict of arrays, but it is "
        f"of type {type(data).__name__}.{remedy}"
    )


def select(data: Any, names: Collection[str]) -> Source:
    known = column_names(data)
    texts = [str(name) for name in known]
    counts, labels = Counter(texts), dict(zip(texts, known, strict=True))
    if any(counts[name] != 1 for name in names):
        for name in getattr(getattr(data, "index", None), "names", ()):
            if name in names and name not in counts:
                raise DataError(f"{name} is in the index, not a column. Pass data.reset_index().")
        check_columns(texts, names)
    keys = {name: labels[name] for name in names}
    if isinstance(data, pd.DataFrame):
        columns = {name: data[key] for name, key in keys.items()}
        if not _COPIES_ON_WRITE:
            columns = {name: series.copy() for name, series in columns.items()}
        return Source(columns, data.index)
    if isinstance(data, Mapping):
        return _from_mapping(data, keys)
    frame = from_arrow(data.select(list(keys)))
    return Source({name: frame[name] for name in keys}, pd.RangeIndex(len(data)))


def _from_mapping(data: Mapping[Any, Any], keys: dict[str, Any]) -> Source:
    """Columns are matched by position, and a single value stands for every row."""
    columns = {name: _series(name, data[key]) for name, key in keys.items()}
    sizes = {name: len(series) for name, series in columns.items() if not _single(data[keys[name]])}
    others = (len(value) for value in data.values() if not _single(value))
    first, n = next(iter(sizes.items()), None) or ("", next(others, 1))
    for name, size in sizes.items():
        if size != n:
            raise DataError(
                f"{name} has {size:,} values and {first} has {n:,}. Columns must be of one length."
            )
    columns |= {name: columns[name].repeat(n) for name in columns.keys() - sizes.keys()}
    return Source(columns, pd.RangeIndex(n))


def _single(value: Any) -> bool:
    return not pd.api.types.is_list_like(value) or not hasattr(value, "__len__")


def _series(name: str, values: Any) -> pd.Series:
    if isinstance(values, set | frozenset | Mapping) or getattr(values, "ndim", 1) > 1:
        raise DataError(f"{name} must be a list or a one-dimensional array, with a value a row.")
    if _single(values):
        return pd.Series([values.item() if isinstance(values, np.ndarray) else values])
    if isinstance(values, list | tuple) and any(value is None for value in values):
        # Left to itself pandas would make floats of integers, and merge long identifiers.
        return pd.Series(values, dtype=object)
    return pd.Series(as_column(values), copy=True)
