"""Excel and OpenDocument workbooks, to columns of text and stored numbers."""

from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa

from longmix.errors import DataError, listing, suggestion
from longmix.io.extras import require
from longmix.io.grid import HEAD_ROWS, Grid
from longmix.io.headers import find_header
from longmix.io.labels import printed
from longmix.io.options import Options
from longmix.io.sources import FORMATS, Source, damaged


def read_workbook(source: Source, options: Options) -> Grid:
    """The columns below the header of the chosen sheet, or of the only one with a table."""
    calamine = require("python_calamine", "excel", "Reading a workbook")
    try:
        book = calamine.CalamineWorkbook.from_filelike(BytesIO(source.content))
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        rows = _rows(_choose(book, shown, options.sheet, source))
    except calamine.CalamineError as error:
        raise damaged(source.name, FORMATS["excel"], error) from error
    head = [list(map(printed, row)) for row in rows[: HEAD_ROWS + (options.skip or 0)]]
    header, names = find_header(head, options.skip, source.name)
    body = rows[header + 1 :]
    values = [row[place] for place in range(len(names)) for row in body]
    stored = pa.array([v if type(v) in (float, int) else None for v in values], pa.float64())
    cells = pa.chunked_array([list(map(printed, values))], pa.string())
    return Grid(names, cells, np.arange(len(body)) + header + 2, stored)


def _choose(book: Any, shown: list[str], sheet: str | int | None, source: Source) -> Any:
    names = book.sheet_names
    # calamine cannot list an OpenDocument file's merged cells.
    load = partial(
        book.get_sheet_by_name, load_merged_cells=b"opendocument" not in source.content[:200]
    )
    if sheet is not None:
        # A name wins over a position, since sheets are often named for years.
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        name = str(sheet) if str(sheet) in names else numbered.get(str(sheet))
        if name is None:
            raise DataError(f"{source.name} has no sheet {sheet!r}. {suggestion(sheet, names)}")
        return load(name)
    sheets = [load(name) for name in shown or names]
    tables = [one for one in sheets if _holds_table(one)]
    if len(tables) > 1:
        raise DataError(
            f"{source.name} has tables on the sheets {listing(repr(one.name) for one in tables)}. "
            "Choose one with sheet= (--sheet)."
        )
    return tables[0] if tables else max(sheets, key=lambda one: one.height * one.width)


def _holds_table(sheet: Any) -> bool:
    """Whether several rows have a number beside another cell, as notes and code books do not."""
    rows = sheet.to_python(nrows=HEAD_ROWS)
    filled = ([printed(cell) for cell in row if cell != ""] for row in rows)
    return sum(len(row) > 1 and any(text[-1:].isdigit() for text in row) for row in filled) > 2


def _rows(sheet: Any) -> list[list[Any]]:
    """Every row from the first. A cell merged down several rows belongs to each of them."""
    rows = sheet.to_python(skip_empty_area=False) if sheet.height else []
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
