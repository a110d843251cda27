"""Excel and OpenDocument workbooks, to columns of text and stored numbers."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from longmix.errors import DataError, listing, suggestion
from longmix.io.extras import require
from longmix.io.grid import HEAD_ROWS, Grid
from longmix.io.headers import find_header
from longmix.io.labels import printed
from longmix.io.options import Options
from longmix.io.sources import FORMATS, Source, parsing

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merged = tuple[tuple[int, int], tuple[int, int]]
"""The (row, column) of a merged cell's top left and bottom right."""


def read_workbook(source: Source, options: Options) -> Grid:
    """The columns below the header of the chosen sheet, or of the only one with a table."""
    calamine = require("python_calamine", "excel", "Reading a workbook")
    with parsing(source.name, FORMATS["excel"]):
        document = _open_document(source.content)
        book = calamine.CalamineWorkbook.from_filelike(BytesIO(source.content))
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        load = partial(book.get_sheet_by_name, load_merged_cells=document is None)
        sheet = _choose(load, book.sheet_names, shown, options.sheet, source)
        merged = sheet.merged_cell_ranges if document is None else _merged(document, sheet.name)
        rows = _rows(sheet, merged)
    head = [list(map(printed, row)) for row in rows[: HEAD_ROWS + (options.skip or 0)]]
    header, names = find_header(head, options.skip, source.name)
    body = rows[header + 1 :]
    values = [row[place] for place in range(len(names)) for row in body]
    stored = pa.array([v if type(v) in (float, int) else None for v in values], pa.float64())
    cells = pa.chunked_array([list(map(printed, values))], pa.string())
    return Grid(names, cells, np.arange(len(body)) + header + 2, stored)


def _choose(
    load: Callable[[str], Any],
    names: list[str],
    shown: list[str],
    sheet: str | int | None,
    source: Source,
) -> Any:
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


def _rows(sheet: Any, merged: Iterable[Merged]) -> list[list[Any]]:
    """Every row from the first. A cell merged down several rows belongs to each of them."""
    rows = sheet.to_python(skip_empty_area=False) if sheet.height else []
    for (top, left), (bottom, right) in merged:
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _open_document(content: bytes) -> bytes | None:
    """The XML of an OpenDocument file's sheets, or None for any other workbook."""
    if not content.startswith(b"PK"):
        return None
    with zipfile.ZipFile(BytesIO(content)) as archive:
        return archive.read("content.xml") if "content.xml" in archive.namelist() else None


def _merged(document: bytes, name: str) -> Iterator[Merged]:
    """An OpenDocument sheet's merged cells, which calamine cannot list."""
    if b"rows-spanned" not in document:
        return

    def number(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    sheets = ElementTree.fromstring(document).iter(f"{_TABLE}table")
    top = 0
    for row in next(x for x in sheets if x.get(f"{_TABLE}name") == name).iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            if (down := number(cell, "rows-spanned")) > 1:
                yield (top, left), (top + down - 1, left + number(cell, "columns-spanned") - 1)
            left += number(cell, "columns-repeated")
        top += number(row, "rows-repeated")
