"""Tables to files, in the format that the file's name asks for."""

import gzip
import re
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from longmix.errors import DataError, listing
from longmix.io.extras import require
from longmix.io.frames import as_names
from longmix.io.markup import to_latex, to_markdown
from longmix.io.whole import StrPath, check_writable, write_whole

# What a spreadsheet would evaluate: anything after "=", and more than a number after a sign.
_FORMULA = re.compile(r"'*(=|[-+@](?![\d.,]*$|[-+]*$))")
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384


def write_table(table: pd.DataFrame | pd.Series, path: StrPath) -> None:
    """Write a table, whole or not at all, in the format of ``path``'s suffix.

    The suffixes are ``.csv``, ``.tsv`` (either with ``.gz``), ``.xlsx``, ``.parquet``, ``.md`` and
    ``.tex``. An index becomes the first columns, unless it only numbers the rows. Text is never
    left for a spreadsheet to evaluate: in CSV and TSV it gains an apostrophe, which ``read``
    removes. ``attrs["notes"]`` go into every format but those two, which stay plain tables.
    """
    writer = table_writer(path)
    with write_whole(path) as draft:
        writer(flatten(table), draft)


def table_writer(path: StrPath) -> Callable[[pd.DataFrame, Path], Any]:
    """The writer for ``path``, after refusing a path or format that could not be written."""
    check_writable(path)
    name = Path(path).name.lower()
    suffix = next((suffix for suffix in _WRITERS if name.endswith(suffix)), None)
    if suffix is None:
        raise DataError(
            f"The name {Path(path).name!r} does not say which format to write. "
            f"The endings are {listing(_WRITERS)}."
        )
    if suffix == ".xlsx":
        require("openpyxl", "excel", "Writing an Excel workbook")
    return _WRITERS[suffix]


def flatten(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """The table with its row labels as columns, and with one line of text for a header."""
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise DataError(f"Only a pandas table can be written, not a {type(table).__name__}.")
    flat = pd.DataFrame(table)
    names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in flat]
    flat = flat.set_axis(names, axis=1)
    of_rows = "of_rows" in table.attrs
    if flat.index.names == [None] and flat.index.dtype.kind in "iu" and not of_rows:
        flat = flat.reset_index(drop=True)
    else:
        labels = [str(name or ("row" if of_rows else "term")) for name in flat.index.names]
        flat = flat.reset_index(names=labels, allow_duplicates=True)
    notes = tuple(map(str, as_names(table.attrs.get("notes"))))
    flat.attrs = {"notes": notes} if notes else {}
    return flat


def to_delimited(table: pd.DataFrame, path: Any = None, separator: str = ",") -> Any:
    """Write the columns as UTF-8 text, or return that text."""
    return guarded(table).to_csv(path, sep=separator, index=False, lineterminator="\n")


def guarded(table: pd.DataFrame) -> pd.DataFrame:
    """A plain table with an apostrophe before any text that a spreadsheet would evaluate."""

    def safe(text: str) -> str:
        # Python's csv does not quote a lone carriage return, which would then start a row.
        text = re.sub(r"\r(?!\n)", "\n", text) if "\r" in text else text
        return f"'{text}" if _FORMULA.match(text) else text

    return relabelled(table, safe)


def relabelled(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """A plain table with ``change`` applied to every text, in its cells and on its axes."""

    def label(value: Any) -> Any:
        return change(value) if isinstance(value, str) else value

    safe = _map_text(pd.DataFrame(table), change).rename(columns=label)
    safe = safe if safe.index.dtype.kind in "iuf" else safe.rename(index=label)
    index, columns = (list(map(label, axis.names)) for axis in (safe.index, safe.columns))
    return safe.rename_axis(index=index, columns=columns)


def unguarded(text: str) -> str:
    """Text without the apostrophe that ``write_table`` put before it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _map_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """The table with ``change`` applied to each distinct text in its cells."""
    changed = table.copy(deep=False)
    for place, (_, column) in enumerate(table.items()):
        if column.dtype.kind not in "OU":
            continue
        texts = (value for value in column.unique() if isinstance(value, str))
        if new := {text: after for text in texts if (after := change(text)) != text}:
            cells = [new.get(cell, cell) for cell in column]
            changed.isetitem(place, pd.Series(cells, index=column.index, dtype=object))
    return changed


def _write_gzip(table: pd.DataFrame, path: Path, separator: str = ",") -> None:
    # Without a name in the header, gunzip takes the file's own and not the draft's.
    with path.open("wb") as file, gzip.GzipFile("", "wb", fileobj=file) as packed:
        to_delimited(table, packed, separator)


def _write_excel(table: pd.DataFrame, path: Path) -> None:
    path.write_bytes(to_workbook(table, "openpyxl", index=False, freeze_panes=(1, 0)))


def to_workbook(
    table: pd.DataFrame, engine: Any, engine_kwargs: Any = None, **options: Any
) -> bytes:
    """A workbook of the table, with any notes on a second sheet. ``options`` are pandas'."""
    # In memory, since an archive that fails on disk complains again when it is collected.
    content = BytesIO()
    book = pd.ExcelWriter(content, engine=engine, engine_kwargs=engine_kwargs)
    to_sheet(table, book, **options)
    if notes := table.attrs.get("notes"):
        name = "More notes" if "notes" in map(str.casefold, book.sheets) else "Notes"
        # In one cell, which ``read`` never prefers to the table.
        to_sheet(pd.DataFrame([" ".join(notes)]), book, name, index=False, header=False)
    book.close()
    return content.getvalue()


def to_sheet(table: pd.DataFrame, book: Any, sheet_name: str = "Sheet1", **options: Any) -> None:
    """Add the table to a ``pandas.ExcelWriter``, with all its text stored as text."""
    plain = _for_excel(table)
    if book.engine != "openpyxl":
        guarded(plain).to_excel(book, sheet_name=sheet_name, **options)
        return

    def evaluated() -> set[tuple[Any, Any]]:
        rows = book.sheets[sheet_name].iter_rows() if sheet_name in book.sheets else ()
        return {(cell, cell.value) for row in rows for cell in row if cell.data_type in "fe"}

    own, sheets = evaluated(), set(book.sheets)
    plain.to_excel(book, sheet_name=sheet_name, **options)
    # A writer that appends may have numbered the name.
    sheet_name = min(set(book.sheets) - sheets, default=sheet_name)
    for cell, _ in evaluated() - own:
        cell.data_type = "s"


def _for_excel(table: pd.DataFrame) -> pd.DataFrame:
    if len(table) >= _EXCEL_ROWS or table.shape[1] > _EXCEL_COLUMNS:
        raise DataError(
            f"An Excel sheet holds {_EXCEL_ROWS:,} rows and {_EXCEL_COLUMNS:,} columns, and this "
            "table is larger. Write .csv or .parquet."
        )

    def too_long(values: Any) -> bool:
        """Excel keeps 15 digits, which would merge long identifiers."""
        return values.dtype.kind in "iu" and (abs(values) >= 10**15).any()

    # XML cannot hold most control characters, nor Excel a time zone.
    plain = relabelled(table, partial(re.sub, r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd"))
    for place, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, pd.DatetimeTZDtype) or too_long(column):
            plain.isetitem(place, column.astype("string").array)
    for level in range(table.index.nlevels):
        if too_long(table.index.get_level_values(level)):
            plain = plain.rename(index=str, level=level)
    return plain


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    mixed = [
        name
        for name, column in table.items()
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    ]
    try:
        table.astype(dict.fromkeys(mixed, "string")).to_parquet(path, index=False)
    except (ValueError, TypeError) as error:
        raise DataError(f"The table cannot be written as Parquet: {error}") from error


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], Any]] = {
    ".csv": to_delimited,
    ".tsv": partial(to_delimited, separator="\t"),
    ".csv.gz": _write_gzip,
    ".tsv.gz": partial(_write_gzip, separator="\t"),
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
    ".md": lambda table, path: path.write_text(to_markdown(table), encoding="utf-8"),
    ".tex": lambda table, path: path.write_text(to_latex(table), encoding="utf-8"),
}
