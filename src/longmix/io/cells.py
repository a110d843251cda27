"""Columns of text to columns of numbers, dates, truth values or labels."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longmix.errors import DataError, LongmixWarning, listing
from longmix.io.dates import as_dates
from longmix.io.grid import MISSING, SAMPLE, Grid, blanked, clean_text
from longmix.io.labels import looks_numeric, strays
from longmix.io.numbers import Notation, as_numbers, exact_integers, find_notation, plain_floats
from longmix.io.options import Options

_LABELS = 2000
_BLOCK_CELLS, _BLOCK_COLUMNS = 2**17, 250


def interpret(grid: Grid, options: Options, sep: str | None = None) -> pd.DataFrame:
    """The table that trimmed cells spell."""
    head = grid.select(True, np.arange(len(grid.rows)) < SAMPLE)
    measures = (head.columns(at) for at, x in enumerate(grid.names) if not options.identifies(x))
    written = (_without_missing(column, options).written() for column in measures)
    notation = find_notation(written, sep, options.decimal)
    check_marks(options, grid.cells, decimal_comma=notation.with_comma == ",")
    if notation.with_comma == ",":
        points = [mark.replace(",", ".") for mark in options.na if "," in mark]
        options = replace(options, na=[*options.na, *(x for x in points if not strays([x]))])
    table: dict[str, Any] = {}
    width = int(np.clip(_BLOCK_CELLS // len(grid.rows), 1, _BLOCK_COLUMNS))
    for block in (grid.columns(first, width) for first in range(0, len(grid.names), width)):
        table |= dict.fromkeys(block.names)
        table |= _plain_numbers(block, notation, options) if width > 1 else {}
        for place, name in enumerate(block.names):
            if table[name] is None:
                column = block.columns(place)
                table[name] = _convert(column, notation, options)
                if table[name].dtype.kind == "O":
                    _check_lost_labels(column, options)
    return pd.DataFrame(table)


def to_pandas(values: Any) -> Any:
    """Arrow values for a table to copy, where a gap does not turn integers into floats."""
    if values.type == pa.float64() or (values.type == pa.int64() and not values.null_count):
        return np.asarray(values)
    nullable = {
        pa.int64(): pd.Int64Dtype(),
        pa.uint64(): pd.UInt64Dtype(),
        pa.bool_(): pd.BooleanDtype(),
    }
    return values.to_pandas(types_mapper=nullable.get if values.null_count else None)


def check_marks(options: Options, cells: Any = None, decimal_comma: bool = False) -> None:
    """Refuse a mark such as -99,-98, unless it starts a cell, as -99,0 does -99,00.

    With decimal commas -99,9 need not occur, unless a cell of -99 suggests a list of two marks.
    """
    for mark in (x for x in options.na if "," in x and not strays(x.split(","))):
        fraction = decimal_comma and not strays([mark.replace(",", ".")])
        if fraction and not pc.any(pc.equal(cells, mark.split(",")[0])).as_py():
            continue
        if cells is None or not pc.any(pc.starts_with(cells, mark.rstrip("0"))).as_py():
            raise DataError(
                f"No cell holds {mark!r}. Give na= (--na) each mark on its own, and a fraction "
                "with a decimal point."
            )


def without_codes(numbers: Any, options: Options) -> Any:
    """Numbers without those that ``na=`` names, however they were written."""
    codes = [float(mark) for mark in options.na if not strays([mark])]
    if not codes:
        return numbers
    # In single precision 999.9 is another number.
    kind = pa.float32() if numbers.type == pa.float32() else pa.float64()
    coded = pc.is_in(numbers.cast(kind, safe=False), pa.array(codes, kind))
    return blanked(numbers, coded)


def _plain_numbers(block: Grid, notation: Notation, options: Options) -> dict[str, Any]:
    """Those columns that are settled by reading all the cells of a block as numbers."""
    cells, n = _masked(block.cells, [*options.na, *MISSING]), len(block.rows)
    if (numbers := exact_integers(cells)) is not None:
        telling = numbers.is_valid()
    elif (numbers := plain_floats(cells, notation)) is not None:
        # A column without a fraction may hold integers or codes.
        telling = pc.not_equal(pc.floor(numbers), numbers).fill_null(False)
    else:
        return {}
    settled = block.by_column(telling).any(axis=1)
    numbers = without_codes(numbers, options).combine_chunks()
    return {
        name: to_pandas(numbers.slice(place * n, n))
        for place, name in enumerate(block.names)
        if settled[place] and name not in options.text and not options.identifies(name)
    }


def _without_missing(column: Grid, options: Options) -> Grid:
    na = options.for_column(column.name).na
    marks = na if column.name in options.text else [*na, *MISSING]
    return replace(column, cells=_masked(column.cells, marks))


def _masked(cells: Any, marks: Sequence[str]) -> Any:
    """The cells, null where they are empty or among ``marks``."""
    return blanked(cells, pc.is_in(cells, pa.array(["", *marks])))


def _convert(column: Grid, notation: Notation, options: Options) -> Any:
    name, column = column.name, _without_missing(column, options)
    if not options.needs(name):
        return to_pandas(column.cells)
    if column.cells.null_count == len(column.cells):
        return to_pandas(column.cells.cast(pa.float64()))
    if name in options.text:
        return _spread(*_labels(column))
    if options.identifies(name):
        return _identifiers(column)
    numbers = as_numbers(column, notation, padded=name in options.numeric)
    if numbers is not None:
        return to_pandas(without_codes(numbers, options))
    return _from_labels(column, options)


def _check_lost_labels(column: Grid, options: Options) -> None:
    """Warn of marks that were read as missing among labels: "N/A" may be a control group."""
    if column.name in options.text or not options.needs(column.name):
        return
    marks = [mark for mark in MISSING if mark not in ("NA", ".", *options.na)]
    if len(lost := column.cells.filter(pc.is_in(column.cells, pa.array(marks, pa.string())))):
        named = listing(map(repr, pc.unique(lost).to_pylist()), 3)
        warnings.warn(
            f"{column.name!r} holds labels, and {len(lost):,} of its {len(column.rows):,} rows "
            f"became missing for holding {named}. To keep such a label, read the column with "
            "text= (--text). Either way, name the marks that do mean missing with na= (--na).",
            LongmixWarning,
            stacklevel=2,
        )


def _identifiers(column: Grid) -> Any:
    """Integers if that loses nothing, and otherwise the text: 1.10 is not 1.1, nor 007 7."""
    cells = column.cells
    if pc.any(pc.ends_with(cells, ".0")).as_py():
        # Tools that store integers as floats write 12 as 12.0.
        cells = pc.replace_substring_regex(cells, r"\.0$", "")
    if (integers := exact_integers(cells)) is not None:
        return to_pandas(integers)
    labels, codes = _labels(column)
    _check_intact(column, labels)
    return _spread(labels, codes)


def _check_intact(column: Grid, labels: Any) -> None:
    """Look for identifiers that a spreadsheet has rounded, or has robbed of leading zeros."""
    meant = "If they are meant, say so with text= (--text)."
    rounded = labels.filter(pc.match_substring_regex(labels, r"^\d([.,]\d+)?E\+\d\d$"))
    if len(rounded):
        raise DataError(
            f"{column.name!r} has labels such as {column.locate(rounded[0].as_py())}: a "
            "spreadsheet has rounded long numbers, which merges units. Export them again as text. "
            f"{meant}"
        )
    digits = pc.unique(labels.filter(pc.ascii_is_decimal(labels)))
    padded = digits.filter(pc.match_substring_regex(digits, r"^0\d"))
    if len(twice := padded.filter(pc.is_in(pc.ascii_ltrim(padded, "0"), digits))):
        label = twice[0].as_py()
        warnings.warn(
            f"{column.name!r} has both {label!r} and {label.lstrip('0')!r}, which are kept apart. "
            f"If they are one unit, read it with numeric= (--numeric). {meant}",
            LongmixWarning,
            stacklevel=2,
        )


def _from_labels(column: Grid, options: Options) -> Any:
    labels, codes = _labels(column)
    texts = labels.to_pylist()
    if column.name in options.numeric:
        odd = column.locate((_strays(column) or texts)[0])
        raise DataError(
            f"{column.name!r} cannot be read as numbers, because of {odd}. Correct it, or read it "
            "as missing with na= (--na)."
        )
    if len(texts) < 10 and {text.lower() for text in texts} <= {"true", "false"}:
        return _spread(pa.array([text.lower() == "true" for text in texts]), codes)
    dates = as_dates(column, pd.Series(texts, dtype=object), options.dayfirst)
    if dates is not None:
        return _spread(pa.array(dates), codes)
    if options.needed is None and looks_numeric(texts[:_LABELS]) and (others := _strays(column)):
        named = listing([column.locate(others[0]), *map(repr, others[1:])], 3)
        warnings.warn(
            f"{column.name!r} was read as text, because of {named}. "
            "Read such values as missing with na= (--na), or say that text is meant with "
            "text= (--text).",
            LongmixWarning,
            stacklevel=2,
        )
    return _spread(labels, codes)


def _strays(column: Grid) -> list[str]:
    return strays(pc.unique(column.cells).drop_null().to_pylist())


def _labels(column: Grid) -> tuple[Any, Any]:
    """The distinct cells, cleaned, and each row's place among them."""
    coded = column.cells.dictionary_encode().combine_chunks()
    labels, codes = coded.dictionary, coded.indices
    if pc.any(pc.match_substring_regex(labels, "[^ -~]")).as_py():
        labels = pa.array([clean_text(label) for label in labels.to_pylist()], pa.string())
    return labels, codes


def _spread(labels: Any, codes: Any) -> Any:
    return to_pandas(labels.take(codes))
