"""R's saved data frames, as columns whose values are matched to rows by position alone.

rdata's own tables align a time series or a named vector on the row names, and fail on attributes
that hold functions. So it converts only bare vectors here, and attributes are read by name.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from longmix.errors import DataError
from longmix.io.extras import require
from longmix.io.sources import FORMATS, Source, parsing

Column = tuple[str, pd.Series, dict[Any, str]]
"""A name, the values, and their value labels."""
_PLAINLY = "in R, save as.data.frame(d) with plain columns, or use write.csv"
_DTYPES = {"i": "Int32", "b": "boolean", "U": "string", "O": "string"}


@dataclass(frozen=True, slots=True)
class _Object:
    """A parsed R object, with rdata's function that converts one."""

    parsed: Any
    convert: Callable[[Any], Any]

    def values(self) -> Any:
        return self.convert(replace(self.parsed, attributes=None))

    def items(self) -> list["_Object"]:
        return [replace(self, parsed=item) for item in self.parsed.value]

    def attribute(self, name: str) -> "_Object | None":
        link = self.parsed.attributes
        while link is not None and link.tag is not None:
            if self.convert(link.tag) == name:
                return replace(self, parsed=link.value[0])
            link = link.value[1]
        return None

    def listed(self, name: str) -> list[Any]:
        """The values of an attribute; none if it is absent."""
        return [] if (found := self.attribute(name)) is None else found.values().tolist()


def read_rds(source: Source, encoding: str | None) -> list[Column]:
    """The columns of the data frame in a file."""
    rdata = require("rdata", "stats", "Reading an R file")
    converter = rdata.conversion.SimpleConverter({}, default_encoding=encoding or "utf-8")
    with parsing(source.name, FORMATS["rds"], f" If R opens it: {_PLAINLY}."):
        parsed = rdata.parser.parse_data(source.content, extension=".rds")
        frame = _Object(parsed.object, converter.convert)
        if "data.frame" not in frame.listed("class"):
            raise DataError(f"{source.name} holds an R object that is not a data frame.")
        # R stores the row names 1 to n as NA and n or -n.
        names = frame.listed("row.names")
        rows = abs(names[1]) if names[:1] == [None] else len(names)
        return list(_frame_columns(frame, "", rows))


def _frame_columns(frame: _Object, prefix: str, rows: int) -> Iterator[Column]:
    for name, column in zip(frame.listed("names"), frame.items(), strict=True):
        if "data.frame" in column.listed("class"):
            yield from _frame_columns(column, f"{prefix}{name}.", rows)
        else:
            yield from _columns(column, f"{prefix}{name}", rows)


def _columns(column: _Object, name: str, rows: int) -> Iterator[Column]:
    """A vector, or a matrix's columns under the names that write.csv gives them."""
    kinds, values = column.listed("class"), _series(column)
    width = int(np.prod(column.listed("dim")[1:]))
    if len(values) != rows * width or "POSIXlt" in kinds:
        raise DataError(f"{name!r} is not stored as one value a row: {_PLAINLY}.")
    labels = {}
    if "haven_labelled" in kinds and (coded := column.attribute("labels")):
        labels = dict(zip(coded.values().tolist(), coded.listed("names"), strict=True))
    margins = dimnames.items() if (dimnames := column.attribute("dimnames")) else []
    headings = margins[1].values() if len(margins) == 2 else None
    for at in range(width):
        heading = (headings is not None and headings[at]) or at + 1
        part = values.iloc[at * rows : (at + 1) * rows].reset_index(drop=True)
        yield name if width == 1 else f"{name}.{heading}", part, labels


def _series(column: _Object) -> pd.Series:
    kinds, values = column.listed("class"), column.values()
    if isinstance(values, list):
        return pd.Series(values, dtype=object)
    if "factor" in kinds:
        # addNA makes a level of NA, whose rows R's models keep.
        levels = ["<NA>" if level is None else level for level in column.listed("levels")]
        codes = np.ma.filled(values, 0) - 1
        return pd.Series(pd.Categorical.from_codes(codes, levels, ordered="ordered" in kinds))
    if "Date" in kinds or "POSIXct" in kinds:
        times = np.ma.filled(values.astype(float), np.nan)
        return pd.Series(pd.to_datetime(times, unit="D" if "Date" in kinds else "s"))
    if "integer64" in kinds:
        # bit64 keeps integers in the bits of doubles, and the least stands for NA.
        integers = values.view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min))
    return pd.Series(values, dtype=_DTYPES.get(values.dtype.kind))
