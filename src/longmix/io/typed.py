"""Formats that store each column's type: Parquet, SAS, Stata, SPSS and R."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longmix.errors import DataError, LongmixWarning, listing
from longmix.io.cells import interpret, to_pandas, without_codes
from longmix.io.extras import require
from longmix.io.frames import ROW_NUMBERS, without_accidental_order
from longmix.io.grid import Grid, try_cast
from longmix.io.labels import NO, YES, printed
from longmix.io.numbers import whole_as_integers
from longmix.io.options import Options
from longmix.io.rds import read_rds
from longmix.io.sources import FORMATS, Source, parsing

Columns = list[tuple[Any, Any]]
"""Each column's name, and its values as a series or an array of numbers."""
Labels = dict[str, Mapping[Any, str]]
_READSTAT = {"sas": "read_sas7bdat", "xpt": "read_xport", "stata": "read_dta", "spss": "read_sav"}


def read_typed(source: Source, options: Options) -> pd.DataFrame:
    """The file's table, with value labels as ordered categories."""
    reader = {"parquet": _parquet, "rds": _rds}.get(source.format, _readstat)
    with parsing(source.name, FORMATS[source.format]), warnings.catch_warnings(action="ignore"):
        columns, labels = reader(source, options)
    if not (columns and len(columns[0][1])):
        raise DataError(f"{source.name} has no rows of data.")
    table, options = {}, options.spelt_as([str(name) for name, _ in columns])
    for name, column in ((str(name), column) for name, column in columns):
        if name in table:
            raise DataError(f"{source.name} has several columns named {name!r}. Rename them.")
        if options.needs(name):
            own = options.for_column(name)
            column = _clean(name, column, own, narrow=source.format != "parquet")
            if labels.get(name) and name not in options.numeric:
                column = _labelled(pd.Series(column, name=name), labels[name], own)
        table[name] = column
    return pd.DataFrame(table)


def _parquet(source: Source, options: Options) -> tuple[Columns, Labels]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(source.content))
    table = without_accidental_order(file.read())
    columns = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(values.type) or pa.types.is_integer(values.type):
            values = _exact(values)
        elif pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("us"))
        if not name.startswith(ROW_NUMBERS):
            columns.append((name, to_pandas(values)))
    return columns, {}


def _exact(numbers: Any) -> Any:
    """Integers or decimals in a type that keeps long identifiers apart."""
    if (integers := try_cast(numbers, pa.int64())) is not None:
        return integers
    if pa.types.is_integer(numbers.type):
        return numbers
    return numbers.cast(pa.float64() if numbers.type.scale else pa.string())


def _readstat(source: Source, options: Options) -> tuple[Columns, Labels]:
    readstat = require("pyreadstat", "stats", f"Reading {FORMATS[source.format]}")
    if source.format == "xpt" and len(source.content) % 80:
        raise ValueError("it ends inside a record")
    # Stata's value labels come last, and ReadStat does not miss them.
    if source.content.startswith(b"<stata_dta>") and b"</stata_dta>" not in source.content[-99:]:
        raise ValueError("its end is missing")
    table, meta = getattr(readstat, _READSTAT[source.format])(
        BytesIO(source.content), dates_as_pandas_datetime=True, encoding=options.encoding
    )
    single = [name for name, kind in meta.readstat_variable_types.items() if kind == "float"]
    table = table.astype(dict.fromkeys(single, np.float32)) if single else table
    formats, keys = meta.value_labels, meta.variable_to_label
    if source.format == "sas" and source.path is not None:
        # SAS keeps value labels in a catalogue beside the data.
        beside = (source.path.with_suffix(".sas7bcat"), source.path.with_name("formats.sas7bcat"))
        if catalogue := next(filter(Path.is_file, beside), None):
            listed = readstat.read_sas7bcat(str(catalogue))[1].value_labels
            formats = {_without_width(key): labels for key, labels in listed.items()}
            keys = {name: _without_width(key) for name, key in keys.items()}
    return list(table.items()), {name: formats.get(key, {}) for name, key in keys.items()}


def _without_width(format: str) -> str:
    """A SAS format's name: PAIN for PAIN4., since no name ends in a digit."""
    return format.rstrip("0123456789.").upper()


def _rds(source: Source, options: Options) -> tuple[Columns, Labels]:
    columns = read_rds(source, options.encoding)
    return [column[:2] for column in columns], {name: labels for name, _, labels in columns}


def _clean(name: str, column: Any, options: Options, narrow: bool) -> Any:
    """A column under the options that apply to it. Stored text stays text unless asked."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        unwanted = [
            label for label in column.cat.categories if {str(label), printed(label)} & {*options.na}
        ]
        return column.cat.remove_categories(unwanted)
    if column.dtype.kind in "iuf":
        values = pa.array(column, from_pandas=True)
        values = values.cast(pa.int64()) if column.dtype.kind == "i" else values
        values = without_codes(values, options)
        values = whole_as_integers(_widened(values)) if narrow else values
        return to_pandas(values.cast(pa.string()) if name in options.text else values)
    if pd.api.types.infer_dtype(column) != "string":
        return column
    cells = pa.chunked_array([column.str.strip().fillna("").tolist()], pa.string())
    as_stored = options if name in options.numeric else replace(options, text=[name])
    return interpret(Grid([name], cells, np.arange(len(cells)) + 1), as_stored)[name]


def _widened(numbers: Any) -> Any:
    return numbers.cast(pa.float64()) if numbers.type == pa.float32() else numbers


def _labelled(column: pd.Series, labels: Mapping[Any, str], options: Options) -> pd.Series:
    """Ordered categories if every value has a label: one label does not make age a factor."""
    unwanted = [c for c in labels if {labels[c], printed(c)} & set(options.na)]
    column = column.mask(column.isin(unwanted))
    present = set(column.dropna().unique())
    if not present <= set(labels):
        if coded := [f"{printed(c)} ({labels[c]!r})" for c in sorted(present & set(labels))]:
            warnings.warn(
                f"{column.name!r} keeps its codes, since only {listing(coded, 3)} had a label. "
                "If such a code means missing, name it with na= (--na).",
                LongmixWarning,
                stacklevel=2,
            )
        return column
    # Stata and SAS also label their kinds of missing value, which are letters.
    textual = any(isinstance(value, str) for value in present)
    codes = sorted(
        code
        for code in labels
        if isinstance(code, str) == textual and pd.notna(code) and code not in unwanted
    )
    seen = [labels[code].strip().casefold() for code in codes if code in present]
    if len(seen) == 2 and seen[0] in YES and seen[1] in NO:
        # Questionnaires code yes as 1 and no as 2, but a first category is a response's failure.
        codes.reverse()
    uses = Counter(labels[code] for code in codes)
    names = [labels[c] if uses[labels[c]] == 1 else f"{labels[c]} ({c})" for c in codes]
    places = pd.Index(codes).get_indexer(column)
    return pd.Series(pd.Categorical.from_codes(places, names, ordered=True))
