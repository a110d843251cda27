"""CSV, TSV and their relatives, to columns of text."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from io import StringIO
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from longmix.errors import DataError
from longmix.io.grid import HEAD_ROWS, NOTE, Grid
from longmix.io.headers import find_header
from longmix.io.options import Options
from longmix.io.sources import Source, damaged
from longmix.io.writing import unguarded

# In order of preference: commas also turn up inside numbers and sentences.
_SEPARATORS = "\t;|,"
_MOST_NOTES = 10_000


def read_delimited(source: Source, options: Options) -> tuple[Grid, str]:
    """The columns below the header, and the separator."""
    data, skip = _as_utf8(source, options.encoding), options.skip or 0
    try:
        lines = _head_lines(data, skip)
        sep = options.sep or _separator(lines[skip:])
        if sep == " " or re.search(f'{re.escape(sep)} +"', "".join(lines)):
            data = _unpadded(data.decode(), sep).encode()
            lines = _head_lines(data, skip)
        reader = csv.reader(lines, delimiter=sep)
        head, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        header, names = find_header(head, options.skip, source.name)
        names = _names(names, head[header + 1 :], sep)
        start = len("".join(lines[: ends[header]]).encode())
        return _parse(data, start, names, sep, header + 2, source.name), sep
    except (csv.Error, pa.ArrowInvalid) as error:
        raise damaged(source.name, "delimited text", error) from error


def _as_utf8(source: Source, encoding: str | None) -> bytes:
    advice = "Name its encoding with encoding= (--encoding), such as 'cp1251' or 'utf-16-le'."
    unknown = DataError(f"{source.name} is not text in UTF-8, UTF-16 or Windows-1252. {advice}")
    stated, encoding = encoding, encoding or _encoding(source.content)
    if encoding is None:
        raise unknown
    try:
        checked = encoding == "utf_8" and not stated
        data = source.content if checked else source.content.decode(encoding).encode()
    except (LookupError, TypeError, ValueError) as error:
        raise DataError(f"{source.name} is not {encoding} text: {error}. {advice}") from error
    # A table is not full of control characters.
    if 20 * len(re.findall(rb"[\0-\x08\x0e-\x19]", data[:4096])) > len(data[:4096]):
        raise unknown
    if data in (b"", BOM_UTF8):
        raise DataError(f"{source.name} is empty.")
    return data.removeprefix(BOM_UTF8)


def _encoding(content: bytes) -> str | None:
    # Judging how language-like the text is mistakes "€5" in UTF-8 for Windows-1252. With one
    # character to judge, the first encoding that decodes everything is taken.
    match = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=np.inf,
        preemptive_behaviour=False,
    ).best()
    return None if match is None else match.encoding


def _head_lines(data: bytes, skip: int) -> list[str]:
    found = re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", data)
    # A few rows are enough of a table with thousands of columns.
    lines = enumerate(islice(found, skip + HEAD_ROWS))
    return [line[0].decode() for row, line in lines if row < skip + 30 or line.start() < 2**20]


def _separator(lines: list[str]) -> str:
    """The one that parts the most lines into the same number of fields."""

    def agreement(sep: str) -> int:
        rows = csv.reader(lines, delimiter=sep, skipinitialspace=True)
        try:
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        except csv.Error:
            return 0

    best = max(_SEPARATORS, key=agreement)
    filled = sum(1 for line in lines if line.strip())
    spaced = 2 * agreement(best) < filled and agreement(" ") >= max(filled - 1, 2) * 0.9
    return " " if spaced else best if agreement(best) else ","


def _unpadded(text: str, sep: str) -> str:
    """The same rows without spaces after separators, where Arrow would miss an opening quote."""
    lines = (line.strip(" \r\n") + "\n" for line in StringIO(text, newline=""))
    out = StringIO()
    csv.writer(out, delimiter=sep).writerows(
        csv.reader(lines, delimiter=sep, skipinitialspace=True)
    )
    return out.getvalue()


def _names(header: list[str], body: tuple[list[str], ...], sep: str) -> list[str]:
    """A name, which may be empty, for each field of the rows."""
    rows = [row for row in body if len(row) > 1]
    width = max(Counter(map(len, rows)).items(), key=lambda pair: pair[1], default=(0, 0))[0]
    if width > len(header) and not any(
        "".join(row[len(header) :]).strip() for row in rows if len(row) == width
    ):
        return header + [""] * (width - len(header))
    # R's write.table gives its row labels no name.
    if width == len(header) + 1 and sep in "\t " and len({row[0] for row in rows}) == len(rows):
        return ["", *header]
    if 0 < width < len(header) and not "".join(header[width:]).strip():
        return header[:width]
    return header


def _parse(data: bytes, start: int, names: list[str], sep: str, first: int, source: str) -> Grid:
    """Columns of the text from ``start``, where row ``first`` of the file begins."""
    odd: dict[int, Any] = {}

    def set_aside(row: Any) -> str:
        odd[first - 1 + row.number] = row
        return "skip" if len(odd) < _MOST_NOTES else "error"

    keys = [str(place) for place in range(len(names))]
    # Arrow lets an open quotation run to the end. It would then swallow this empty row.
    if marked := b'"' in data or len(data) == start:
        data += (b"" if data.endswith(b"\n") else b"\n") + (sep * (len(keys) - 1) + "\n").encode()
    # Each block makes an array for every column, so a wide table takes large ones.
    block = min(2**22 + 2**12 * len(keys), 2**30)
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data)[start:],
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(keys, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        _check_odd_rows(odd, np.inf, np.inf, sep, source)
        raise
    rows = np.delete(np.arange(table.num_rows + len(odd)), [row - first for row in odd]) + first
    if odd:
        _check_odd_rows(odd, *_end_of_data(table, rows), sep, source)
    if marked and (not table.num_rows or table.column(len(keys) - 1)[-1].as_py()):
        row = rows[-1] if len(rows) else first
        raise DataError(f"A quotation that opens in row {row} of {source} is never closed.")
    if marked:
        table, rows = table[:-1], rows[:-1]
    cells = pa.chunked_array([piece for x in table.columns for piece in x.chunks], pa.string())
    return Grid(list(map(unguarded, names)), _unguarded(cells), rows)


def _unguarded(cells: Any) -> Any:
    quoted = pc.unique(cells.filter(pc.starts_with(cells, "'"))).to_pylist()
    if guarded := [text for text in quoted if unguarded(text) != text]:
        return pc.if_else(
            pc.is_in(cells, pa.array(guarded)), pc.utf8_slice_codeunits(cells, 1), cells
        )
    return cells


def _end_of_data(table: pa.Table, rows: np.ndarray) -> tuple[float, float]:
    """The last row of data, and the first of the empty rows that end the table."""
    last, end, start = np.inf, np.inf, max(0, table.num_rows - 50)
    for row, cells in zip(rows[start:][::-1], table[start:].to_pylist()[::-1], strict=True):
        if "".join(cells.values()).strip():
            last = row
            break
        end = row
    return last, end


def _check_odd_rows(odd: dict[int, Any], last: float, end: float, sep: str, source: str) -> None:
    """Refuse rows of the wrong length, unless they are empty, comments or notes below."""
    for number, row in odd.items():
        text = row.text.strip(f"{sep} \t\r\n\0\x1a\xa0")
        worded = row.actual_columns == 1 and NOTE.match(text.lstrip('"'))
        below = number > end or (number > last and worded)
        note = text.startswith(("# ", "```")) or (
            below and not re.search(r"\d" + re.escape(sep), text)
        )
        if not text or note:
            continue
        if text.count('"') % 2:
            cause = "A quotation in it is never closed."
        elif row.actual_columns < row.expected_columns:
            cause = "The file may be cut short, or the row lacks its empty cells."
        else:
            cause = f"A value that holds {sep!r} needs quotation marks around it."
        raise DataError(
            f"Row {number} of {source} has {row.actual_columns} fields where the header has "
            f"{row.expected_columns}: {text.splitlines()[0][:60]!r}. {cause}"
        )
