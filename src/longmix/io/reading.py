"""A file of any format as a table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from longmix.errors import DataError, listing
from longmix.io.frames import Names, as_names, check_columns
from longmix.io.labels import printed
from longmix.io.options import Options


def read(
    path: Any,
    *,
    format: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    na: Any = None,
    text: Names = None,
    numeric: Names = None,
    order: Mapping[str, Sequence[Any]] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SAS, Stata, SPSS or R file, compressed or not.

    Most files need no option. One that is ambiguous raises a ``DataError`` that names the option
    that settles it. Identifiers stay as typed, and value labels become ordered categories.

    Parameters
    ----------
    path : path, open file or "-"
        The file; "-" is standard input.
    format : {"csv", "excel", "parquet", "sas", "xpt", "stata", "spss", "rds"}, optional
        For a file whose name is misleading.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1.
    encoding : str, optional
        Any other than UTF-8, UTF-16 and Windows-1252.
    sep : str, optional
        The character between fields.
    skip : int, optional
        The number of rows above the column names.
    decimal : {".", ","}, optional
        The decimal mark.
    dayfirst : bool, optional
        Whether 01/02/2024 is the first of February.
    na : str, number or list, optional
        Further values that mean missing, such as -99. In a column named like ``id`` or
        ``subject``, numbers from 0 up stay labels, unless ``numeric`` names the column.
    text : str or list of str, optional
        Columns to keep as typed. Only empty cells and those in ``na`` are missing.
    numeric : str or list of str, optional
        Columns to read as numbers, despite leading zeros or value labels.
    order : dict, optional
        Columns' categories, in order: ``{"visit": ["baseline", "week 4", "end"]}``.
    """
    options = Options(
        format=format,
        sheet=sheet,
        encoding=encoding,
        sep=sep,
        skip=skip,
        decimal=decimal,
        dayfirst=dayfirst,
        na=[str(value).strip() for value in as_names(na)],
        text=as_names(text),
        numeric=as_names(numeric),
    )
    if not isinstance(order, Mapping | None):
        raise DataError("order maps columns to their categories: {'visit': ['pre', 'post']}.")
    return with_order(read_with(path, options)[0], order or {})


def read_with(path: Any, options: Options) -> tuple[pd.DataFrame, Any]:
    """``read`` for a caller that knows which columns it needs, with the file's row numbers."""
    # Fits import this package for its messages, and need not wait for the parsers.
    from longmix.io.cells import check_marks, interpret
    from longmix.io.delimited import read_delimited
    from longmix.io.grid import tidy
    from longmix.io.sources import open_source
    from longmix.io.typed import read_typed
    from longmix.io.workbooks import read_workbook

    source = open_source(path, options.format)
    if options.sheet is not None and source.format != "excel":
        raise DataError(f"{source.name} is not a workbook, so it has no sheet {options.sheet!r}.")
    if source.format in ("csv", "excel"):
        if source.format == "csv":
            grid, sep = read_delimited(source, options)
        else:
            grid, sep = read_workbook(source, options), None
        options = options.spelt_as(grid.names)
        grid = tidy(grid, options, source.name)
        table, rows = interpret(grid, options, sep), grid.rows
    else:
        check_marks(options)
        table = read_typed(source, options)
        options, rows = options.spelt_as(table.columns), np.arange(len(table)) + 1
    check_columns(table.columns, [*options.text, *options.numeric])
    return table, rows


def with_order(table: pd.DataFrame, order: Mapping[str, Iterable[Any]]) -> pd.DataFrame:
    """The table with the named columns as ordered categories, matched by how they print."""
    check_columns(table.columns, order)
    ordered = table.copy(deep=False)
    for name, categories in order.items():
        wanted = {printed(label): label for label in as_names(categories)}
        codes, found = pd.factorize(table[name])
        present = {printed(label): label for label in found}
        if unplaced := [label for label in present if label not in wanted]:
            raise DataError(
                f"The order given for {name!r} leaves out {listing(map(repr, unplaced), 5)}. "
                "List every category, or read some as missing with na= (--na)."
            )
        labels = [present.get(key, label) for key, label in wanted.items()]
        column = pd.Categorical.from_codes(codes, list(found))
        ordered[name] = column.set_categories(labels, ordered=True)
    return ordered
