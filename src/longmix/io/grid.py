"""Finding the table in a grid of cells: its columns and its rows of data."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longmix.arrays import Codes, Mask
from longmix.errors import DataError
from longmix.io.options import Options

HEAD_ROWS, SAMPLE = 200, 500
NOTE = re.compile(r"[*†‡§#]|[^\W\d]+: |(\S+ ){3}\S")
"""The start of a footnote: a mark, "Source: ", or more words than a unit's label has."""

# "None" and "-" are left out: they are also answers, as to "Adverse events?".
MISSING = (
    *(".", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null"),
    *("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
)

_INVISIBLE = "\xad\u200b\u200e\u200f\ufeff"
_DROPPED = dict.fromkeys(map(ord, f"\0{_INVISIBLE}"))
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + _INVISIBLE
_SUMMARY = r"(?i)^((grand )?total|sum|mean|average|median|summe|gesamt|mittelwert|moyenne)s?:?$"
_RATING = r"(?i)^(average|mean|median|moyenne)$"
_STATISTIC = r"(?i)^(n|count|sd|sem?|std?\.? ?dev\.?|min(imum)?|max(imum)?):?$"
_SUMMARY_WORD = r"(?i)(^|\s)((sub-?)?total|sum|mean|average|avg|median|overall)s?\b"
_CODE = r"^\S*\d$"
_LAST_ROWS = 12


@dataclass(frozen=True, slots=True)
class Grid:
    """Columns of text laid end to end, so that one call to Arrow serves thousands of them.

    ``rows`` are their rows' numbers in the file. ``stored`` holds the cells that a workbook
    stores as numbers, and is null elsewhere.
    """

    names: list[str]
    cells: Any
    rows: Codes
    stored: Any = None

    @property
    def name(self) -> str:
        """The name of a grid of one column."""
        return self.names[0]

    def columns(self, first: int, count: int = 1) -> Self:
        span = (first * len(self.rows), count * len(self.rows))
        return self._changed(self.names[first : first + count], self.rows, lambda x: x.slice(*span))

    def select(self, columns: Mask | bool, rows: Mask | bool) -> Self:
        across, down = np.full(len(self.names), columns), np.full(len(self.rows), rows)
        if across.all() and down.all():
            return self
        kept = pa.array(np.outer(across, down).ravel())
        names = list(compress(self.names, across))
        return self._changed(names, self.rows[down], lambda values: values.filter(kept))

    def written(self) -> Self:
        """The grid with only those cells that are not stored numbers."""
        if self.stored is None:
            return self
        return replace(self, cells=blanked(self.cells, self.stored.is_valid()), stored=None)

    def by_column(self, values: Any) -> Any:
        """A value for each cell, as (columns, rows)."""
        return np.asarray(values).reshape(len(self.names), len(self.rows))

    def locate(self, text: str) -> str:
        """The words "'text' (row 7)", for the first cell of one column that holds it."""
        return f"{text!r} (row {self.rows[pc.index(self.cells, text).as_py()]})"

    def _changed(self, names: list[str], rows: Codes, pick: Callable[[Any], Any]) -> Self:
        stored = None if self.stored is None else pick(self.stored)
        empty = stored is None or stored.null_count == len(stored)
        return type(self)(names, pick(self.cells), rows, None if empty else stored)


def blanked(values: Any, where: Any) -> Any:
    """The values, null ``where`` it is true."""
    if not pc.any(where).as_py():
        return values
    # Given a single null, Arrow 17 reads sliced text from the wrong place.
    return pc.if_else(where, pa.nulls(len(values), values.type), values)


def clean_text(text: str) -> str:
    """Text without padding, and with accents composed, so that what looks alike is alike."""
    return unicodedata.normalize("NFC", text.translate(_DROPPED)).strip()


def tidy(grid: Grid, options: Options, source: str) -> Grid:
    """The grid with clean names, without empty rows, empty margins and notes below."""
    given = [" ".join(clean_text(name).splitlines()) for name in grid.names]
    names = [name or f"column{place}" for place, name in enumerate(given, 1)]
    grid = replace(grid, names=names, cells=pc.utf8_trim(grid.cells, _PADDING))
    filled = grid.by_column(pc.not_equal(grid.cells, ""))
    used, counts = filled.any(axis=1) | [name != "" for name in given], filled.sum(axis=0)
    if used.sum() > 2:
        counts[_footnotes(counts, grid.columns(used.argmax())) :] = 0
    if not counts.any():
        raise DataError(f"{source} has column names but no rows of data.")
    grid = grid.select(used, counts > 0)
    _check_no_totals(grid, options, source)
    return _distinctly_named(grid, options, source)


def _distinctly_named(grid: Grid, options: Options, source: str) -> Grid:
    """The grid, after refusing a repeated name that is needed and dropping other repeats."""
    names = pd.Index(grid.names)
    for name in filter(options.needs, names[names.duplicated()]):
        raise DataError(f"{source} has several columns named {name!r}. Give each its own name.")
    return grid.select(~names.duplicated(), True)


def _footnotes(counts: Codes, first: Grid) -> int:
    """Where the notes start: lone cells after the data, below an empty row or worded as notes."""
    data = np.flatnonzero(counts > 1)
    end = int(data[-1]) + 1 if data.size else len(counts)
    for place, text in enumerate(first.cells[end:].to_pylist(), end):
        if not counts[place] or NOTE.match(text):
            return place
    return len(counts)


def _check_no_totals(grid: Grid, options: Options, source: str) -> None:
    """Refuse a row of totals or means, which would pass for one more unit."""
    for column, text in _summaries(grid) if len(grid.rows) > 3 else ():
        if column.name not in options.text:
            raise DataError(
                f"{source} has a row labelled {column.locate(text)}, which looks like a summary. "
                f"Delete such rows, or if they are data, read {column.name!r} with text= (--text)."
            )


def _summaries(grid: Grid) -> Iterator[tuple[Grid, str]]:
    """Words such as "Total" that a column has once, near its end, or among numbered units."""
    last = grid.select(True, grid.rows >= grid.rows[-_LAST_ROWS:][0])
    # Arrow compiles a pattern anew for each piece of an array.
    worded = pc.match_substring_regex(last.cells.combine_chunks(), _SUMMARY)
    for place, row in np.argwhere(last.by_column(worded)):
        column, text = grid.columns(place), last.columns(place).cells[row].as_py()
        cells = last.cells[row :: len(last.rows)].to_pylist()
        of_a_unit = all(cells) and re.match(_CODE, cells[0]) and re.match(_RATING, text)
        if _once(column, text) and not (of_a_unit and _holds_categories(column)):
            yield column, text
    first = grid.columns(0)
    yield from ((first, text) for text in _among_codes(first))


def _among_codes(column: Grid) -> list[str]:
    """Labels such as "Mean (drug)", "Subtotal" or "SD", in a column of numbered units."""
    if try_cast(column.cells, pa.float64()) is not None:
        return []
    labels = pc.unique(column.cells)
    worded = pc.match_substring_regex(labels, f"{_SUMMARY_WORD}|{_STATISTIC}")
    if not pc.any(worded).as_py():
        return []
    numbered = pc.and_not(pc.match_substring_regex(labels, _CODE), worded)
    words = labels.filter(worded).to_pylist()
    if len(words) == 1 and re.match(_STATISTIC, words[0]):
        # On its own, "Max" or "N" is also a stage, a treatment or a name.
        followed = pc.any(numbered[pc.index(worded, True).as_py() :]).as_py()
        if followed or not _once(column, words[0]):
            return []
    return words if 2 * pc.sum(numbered).as_py() > len(labels) else []


def _once(column: Grid, text: str) -> bool:
    return bool(pc.sum(pc.equal(column.cells, text)).as_py() == 1)


def _holds_categories(column: Grid) -> bool:
    """Whether a column has words that repeat, such as ratings, rather than the names of units."""
    labels = pc.unique(column.cells)
    numbered = pc.sum(pc.match_substring_regex(labels, _CODE)).as_py()
    return bool(2 * numbered < len(labels) < len(column.cells))


def try_cast(cells: Any, kind: pa.DataType) -> Any:
    """The cells as another type, or None if any is not of it."""
    try:
        # Arrow goes on to the end after a failure, slowly.
        cells[:HEAD_ROWS].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
