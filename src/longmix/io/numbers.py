"""Numbers as people write them: decimal commas, grouped thousands and typographic signs."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from longmix.errors import DataError
from longmix.io.grid import SAMPLE, Grid, blanked, try_cast

_SPACES = " \u00a0\u202f\u2009'’"
_WITNESSES = 50
# Answers such as 1,2 or 21,24 may list codes, so they do not explain 1.234 or 1,234.
_CODE_LIST = r"^(\d\d?|([1-9]|1\d),[1-9]\d?|[1-9]\d,[1-9]\d)$"


def _pattern(mark: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
    return rf"^[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+−]?\d+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@dataclass(frozen=True, slots=True)
class Notation:
    """The decimal marks that a file takes 1.234 and 1,234 to show; None where it leaves doubt."""

    with_point: str | None
    with_comma: str | None


def find_notation(columns: Iterable[Grid], sep: str | None, decimal: str | None) -> Notation:
    """Judge by the first rows of the first columns that fit only one mark, and by the separator."""
    if decimal is not None:
        return Notation(decimal, decimal)
    fits = ((_marks(column.cells), column.cells) for column in islice(columns, SAMPLE))
    witnesses = list(islice(((m[0], cells) for m, cells in fits if len(m) == 1), _WITNESSES))
    shown = {mark for mark, _ in witnesses}
    if shown == {"."}:
        # Between semicolons, 2.1 may be a version or a code.
        return Notation(".", None if sep == ";" else ".")
    if shown == {","}:
        lists = all(_all(pc.match_substring_regex(cells, _CODE_LIST)) for _, cells in witnesses)
        mark = None if lists else ","
        return Notation(mark, ",") if sep == ";" else Notation(None, mark)
    # Semicolons are how spreadsheets save where the comma is the decimal mark.
    if sep == ";":
        return Notation(None, None if shown else ",")
    return Notation(".", None)


def as_numbers(column: Grid, notation: Notation, padded: bool) -> Any:
    """The cells as integers or floats, or None if they are not all numbers.

    Whole numbers that would not read back as typed, such as 007, count only if ``padded``.
    """
    if column.stored is not None:
        return _with_stored(column, notation, padded)
    cells = column.cells
    if (integers := exact_integers(cells)) is not None:
        return integers
    if not padded and _are_codes(cells):
        return None
    if (floats := plain_floats(cells, notation)) is not None:
        return whole_as_integers(floats) if padded else floats
    marks = _marks(cells)
    if not marks:
        return try_cast(cells, pa.float64())
    mark = marks[0] if len(marks) == 1 else _decide(column, notation)
    plain = pc.replace_substring_regex(cells, f"[{',' if mark == '.' else '.'}{_SPACES}]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, "−", "-"), ",", ".")
    integers = try_cast(plain, pa.int64())
    return plain.cast(pa.float64()) if integers is None else integers


def plain_floats(cells: Any, notation: Notation) -> Any:
    """The cells as floats, if they have the file's decimal mark and no other; otherwise None."""
    if notation.with_point == ".":
        return try_cast(cells, pa.float64())
    if notation.with_comma == "," and not _has(cells, "."):
        return try_cast(pc.replace_substring(cells, ",", "."), pa.float64())
    return None


def exact_integers(cells: Any) -> Any:
    """The cells as integers, if those would be written the same way again; otherwise None."""
    integers = try_cast(cells, pa.int64())
    same = integers is not None and _all(pc.equal(integers.cast(pa.string()), cells))
    return integers if same else None


def whole_as_integers(floats: Any) -> Any:
    """Floats as integers if all are whole: workbooks and SAS store identifiers as floats."""
    integers = try_cast(floats, pa.int64())
    exact = integers is not None and _all(pc.less_equal(pc.abs(floats), 2.0**53))
    return integers if exact and floats.null_count < len(floats) else floats


def _with_stored(column: Grid, notation: Notation, padded: bool) -> Any:
    """A workbook's column, whose stored numbers have no notation to interpret."""
    numbers = as_numbers(column.written(), notation, padded)
    if numbers is None or numbers.null_count == column.cells.null_count:
        return numbers
    stored = blanked(column.stored, column.cells.is_null())
    floats = try_cast(numbers, pa.float64())
    return None if floats is None else whole_as_integers(pc.coalesce(stored, floats))


def _are_codes(cells: Any) -> bool:
    """Whether the cells are all digits, some with leading zeros or too many to store."""
    return _all(pc.ascii_is_decimal(cells[:SAMPLE])) and _all(pc.ascii_is_decimal(cells))


def _marks(cells: Any) -> list[str]:
    """The decimal marks under which every cell is a number."""
    return [mark for mark in _PATTERNS if _fits(cells, mark)]


def _fits(cells: Any, mark: str) -> bool:
    # Most columns that fail do so early.
    parts = (cells[:SAMPLE], cells[SAMPLE:])
    return all(_all(pc.match_substring_regex(part, _PATTERNS[mark])) for part in parts if len(part))


def _decide(column: Grid, notation: Notation) -> str:
    """The decimal mark of a column that fits both."""
    marked = column.cells.filter(pc.match_substring_regex(column.cells, "[.,]"))
    if not len(marked):
        return "."
    text = marked[0].as_py()
    mark = notation.with_comma if "," in text else notation.with_point
    if mark is None:
        raise DataError(
            f"In {column.name!r}, {column.locate(text)} could be a fraction or a number in the "
            "thousands. Say whether the decimal mark is '.' or ',' with decimal= (--decimal)."
        )
    return mark


def _has(cells: Any, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def _all(flags: Any) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())
