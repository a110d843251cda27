"""Finding the column names among the first rows of a grid of cells."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from longmix.errors import DataError
from longmix.io.grid import MISSING

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


def find_header(
    head: Sequence[Sequence[str]], skip: int | None, source: str
) -> tuple[int, list[str]]:
    """The place of the row of column names, below any title or notes, and those names."""
    filled = [_filled(row) for row in head]
    rows = [number for number, places in enumerate(filled) if places and number >= (skip or 0)]
    if not rows:
        raise DataError(f"{source} is empty{f' below row {skip}' if skip else ''}.")
    if skip is not None:
        return rows[0], list(head[rows[0]])
    header, names = _stacked(head, _likeliest_header(head, filled, rows))
    if all(_NUMBER.fullmatch(names[at].strip()) for at in _filled(names)):
        raise DataError(
            f"Row {header + 1} of {source} holds only numbers, where column names should be. "
            f"Add a row of names, or if these are names, say so with skip={header} (--skip)."
        )
    return header, names


def _likeliest_header(
    head: Sequence[Sequence[str]], filled: list[list[int]], rows: list[int]
) -> int:
    """The first row that fills most of the table's width, unless a better row of words follows."""
    body = sorted(len(filled[row]) for row in rows[len(rows) // 2 :])
    width = body[len(body) * 3 // 4]
    left = min(filled[row][0] for row in rows)
    # R and pandas leave the corner above their row labels empty.
    size = {row: len(filled[row]) + (filled[row][0] == left + 1) for row in rows}
    has_number = {row: any(map(_is_value, head[row])) for row in rows}
    header = next(row for row in rows if 2 * size[row] > width)
    later = [row for row in rows if row > header][:30]
    for row, below in pairwise(later):
        set_apart = not filled[row - 1] or head[header][filled[header][0]].startswith("#")
        better = not has_number[row] and size[row] + set_apart > size[header]
        if better and _starts_numbers(head[below:]):
            return row
        if has_number[row] and size[row] >= width:
            break
    return header


def _stacked(head: Sequence[Sequence[str]], header: int) -> tuple[int, list[str]]:
    """The last row of the header and its names, where headings span several columns above them."""
    above, names, below = (
        [cell.strip() for cell in head[row]] if 0 <= row < len(head) else []
        for row in (header - 1, header, header + 1)
    )
    if _continues(names, below, head[header + 2 :]):
        header, above, names = header + 1, names, below
    elif not _spans(above, names):
        return header, list(head[header])
    pairs = list(zip_longest(above, names, fillvalue=""))[: len(names)]
    headings, heading = [], ""
    for top, _ in pairs:
        heading = top or heading
        headings.append(heading)
    counts, joined = Counter(names), []
    unclear = {
        heading
        for heading, name in zip(headings, names, strict=True)
        if name and (counts[name] > 1 or _NUMBER.fullmatch(name))
    }
    for heading, (top, name) in zip(headings, pairs, strict=True):
        qualified = heading and name and name != heading and heading in unclear
        joined.append(f"{heading} {name}" if qualified else name or top)
    return header, joined


def _spans(above: list[str], names: list[str]) -> bool:
    """Whether the row above has headings, as a title or a line such as "Site, Leeds" has not."""
    pairs = list(zip_longest(above, names, fillvalue=""))
    top, name = next(pair for pair in pairs if any(pair))
    spanning = any(left[0] and right[1] and not right[0] for left, right in pairwise(pairs))
    return spanning and (not top or name == top or (not name and len(_filled(above)) > 1))


def _continues(names: list[str], below: list[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether the next row names the columns under a heading, and has no unit of its own."""
    filled = _filled(names)
    spanned = {at for at in _filled(below) if at > filled[0]}.difference(filled)
    # A margin with a remark or two in it is not under a heading.
    used = Counter(at for row in (body if spanned else ()) for at in _filled(row))
    full = any(2 * used[at] > used[filled[0]] for at in spanned)
    return len(filled) > 1 and full and below[filled[0]] in ("", names[filled[0]])


def _starts_numbers(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has a number, or a missing one: an NA above words is a missing word."""
    for column in zip_longest(*rows, fillvalue=""):
        known = (cell for cell in map(str.strip, column) if cell and cell not in MISSING)
        if _is_value(column[0]) and _NUMBER.fullmatch(next(known, "")):
            return True
    return False


def _is_value(cell: str) -> bool:
    """Whether a cell is a number, or stands for a missing one."""
    return _NUMBER.fullmatch(cell.strip()) is not None or cell.strip() in MISSING


def _filled(cells: Sequence[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip()]
