"""The DATA argument, and the options that say how to read it."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from longmix import datasets
from longmix.cli.declaring import Text, Texts, option
from longmix.cli.terminal import note
from longmix.cli.values import given, lists
from longmix.errors import ROW_PHRASE, DataError, LongmixError, listing, suggestion

if TYPE_CHECKING:
    import pandas as pd


def _not_a_formula(data: str) -> str:
    # R and longmix's own functions take the formula first.
    if "~" in data[1:] and not os.path.splitext(data)[1][1:].isalpha() and not os.path.exists(data):
        raise DataError(f"DATA comes first, and then the formula: longmix fit data.csv {data!r}")
    return data


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, Excel, Parquet, SAS, Stata, SPSS or R file, - for standard input, or a "
        "name from `longmix datasets`.",
        callback=_not_a_formula,
    ),
]
_CONSTANT = "pi"
"""In a formula, this needs no column."""
_reading = partial(option, "Reading DATA (most files need none of these)")


@dataclass(frozen=True)
class Reading:
    order: Annotated[
        Texts,
        _reading("COLUMN=A,B", "A column's categories in order, the reference first. Repeatable."),
    ] = None
    na: Annotated[Texts, _reading("VALUE", "Another mark for missing. Repeatable.")] = None
    text: Annotated[Texts, _reading("COLUMN", "Keep a column as typed. Repeatable.")] = None
    numeric: Annotated[
        Texts, _reading("COLUMN", "Read numbers, despite leading zeros or value labels.")
    ] = None
    sheet: Annotated[Text, _reading("NAME", "A workbook's sheet, or its position from 1.")] = None
    skip: Annotated[int | None, _reading("ROWS", "Rows above the column names.")] = None
    sep: Annotated[Text, _reading("CHAR", "The separator, or the word tab.")] = None
    decimal: Annotated[Text, _reading("MARK", "The decimal mark: . or ,")] = None
    dayfirst: Annotated[
        bool | None, _reading("--dayfirst/--monthfirst", "How to read 01/02/2024.")
    ] = None
    encoding: Annotated[Text, _reading("NAME", "If not UTF-8, UTF-16 or Windows-1252.")] = None
    format: Annotated[
        Text, _reading("NAME", "csv, excel, parquet, sas, xpt, stata, spss or rds.")
    ] = None

    def words(self) -> list[str]:
        """The options that were given for the file, as they would be typed again."""
        words = []
        for name, value in vars(self).items():
            if isinstance(value, bool):
                words.append("--dayfirst" if value else "--monthfirst")
            elif value is not None and name != "order":
                items = value if isinstance(value, list) else [value]
                words += [f"--{name}={item}" for item in items]
        return words


@dataclass(frozen=True)
class Needs:
    """The columns that a command uses: by name, as labels of units, and by wildcard."""

    names: Sequence[str]
    units: Sequence[str] = ()
    patterns: Sequence[str] = ()

    def matches(self, name: str) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in self.patterns)


@contextmanager
def opened(data: str, reading: Reading, needs: Needs) -> Iterator["pd.DataFrame"]:
    """The table that DATA names. Errors in its use count rows as the file does."""
    with numbered(data, reading, needs) as (table, _):
        yield table


@contextmanager
def numbered(
    data: str, reading: Reading, needs: Needs
) -> Iterator[tuple["pd.DataFrame", Callable[[str], str]]]:
    """The same, with the function that recounts rows, for messages that are kept and not raised."""
    table, rows = _load(data, reading, needs)
    recounted = partial(re.sub, rf"{ROW_PHRASE} (\d+)", lambda x: f"row {rows[int(x[1])]}")
    try:
        yield table, recounted
    except LongmixError as error:
        error.args = (recounted(str(error)),)
        raise


def _load(data: str, reading: Reading, needs: Needs) -> tuple["pd.DataFrame", Any]:
    """The table and its rows' numbers. Only the columns that are needed can stop its reading."""
    from longmix.io import wide_hint
    from longmix.io.reading import with_order

    order = lists("--order", reading.order, "visit=baseline,week4,end")
    if _names_no_file(data):
        table = _bundled(data, reading)
        rows = range(1, len(table) + 1)
    else:
        names = [*needs.names, *needs.patterns, *order]
        table, rows = _read(data, reading, needs, names)
        table = respelt(table, names)
    if missing := [name for name in needs.names if name not in table and name != _CONSTANT]:
        unit = next((name for name in reversed(needs.units) if name in table), None)
        hint = wide_hint(table.columns, *missing, unit=unit, source=[data, *reading.words()])
        advice = (
            _header_below(table, rows, missing[0]) or hint or suggestion(missing[0], table.columns)
        )
        name = "standard input" if data == "-" else data
        raise DataError(f"There is no column {missing[0]!r} in {name}. {advice}")
    return with_order(table, order), rows


def _header_below(table: "pd.DataFrame", rows: Any, name: str) -> str:
    """Advice for a file whose title was taken for its header, if ``name`` is in a first row."""
    for row, cells in zip(rows, table.head(10).to_numpy(str).tolist(), strict=False):
        if cells.count(name) == 1:
            return f"If row {row} holds the column names, add --skip {row - 1}."
    return ""


def responses_in(table: "pd.DataFrame", needs: Needs) -> list[str]:
    """The columns that match the patterns without being in the model. Each must match some."""
    free = [name for name in table if name not in needs.names]
    for pattern in needs.patterns:
        alone = replace(needs, patterns=[pattern])
        if not any(map(alone.matches, free)):
            if used := list(filter(alone.matches, table)):
                raise DataError(
                    f"--responses {pattern} matches only {listing(used)}, which the model uses. "
                    "Name other columns."
                )
            raise DataError(f"No column matches {pattern}. There are {listing(table)}.")
    return list(filter(needs.matches, free))


def respelt(table: "pd.DataFrame", names: Iterable[str]) -> "pd.DataFrame":
    """The table with the ``names`` that it has in another case, where that leaves no doubt."""
    columns, wanted = _alike(table.columns), _alike(set(names) - {_CONSTANT})
    pairs = ((columns[key], wanted[key]) for key in columns if key in wanted)
    changes = {old[0]: new[0] for old, new in pairs if len(old) == len(new) == 1 and old != new}
    if changes:
        note(f"Read {listing(f'{old} as {new}' for old, new in changes.items())}.")
    return table.rename(columns=changes) if changes else table


def _alike(names: Iterable[str]) -> dict[str, list[str]]:
    """Names in sets that differ only in case."""
    sets: dict[str, list[str]] = {}
    for name in names:
        sets.setdefault(name.casefold(), []).append(name)
    return sets


def _names_no_file(data: str) -> bool:
    # A folder named for a data set, to hold its results, does not hide it.
    bare = data.isidentifier() and not os.path.exists(data)
    return bare or (data in datasets.names() and os.path.isdir(data))


def _bundled(name: str, reading: Reading) -> "pd.DataFrame":
    if name.casefold() not in datasets.names():
        beside = [file for file in os.listdir() if os.path.splitext(file)[0] == name]
        advice = f"Did you mean {beside[0]!r}?" if beside else suggestion(name, datasets.names())
        raise DataError(f"There is no file or bundled data set {name!r}. {advice}")
    if unused := reading.words():
        raise DataError(f"{unused[0]} is for files, and {name} is a bundled data set.")
    return datasets.load(name)


def _read(
    data: str, reading: Reading, needs: Needs, names: Sequence[str]
) -> tuple["pd.DataFrame", Any]:
    from longmix.io.options import Options
    from longmix.io.reading import read_with

    if data == "-" and sys.stdin is not None and sys.stdin.isatty():
        raise DataError("- reads standard input, but nothing is piped into it.")
    folded = _alike(names)

    def needed(name: str) -> bool:
        return name.casefold() in folded or needs.matches(name)

    stated = given(**vars(replace(reading, order=None)))
    if reading.sep in ("tab", "\\t"):
        stated["sep"] = "\t"
    options = Options(
        **stated, needed=None if "*" in needs.patterns else needed, identifiers=needs.units
    )
    return read_with(data, options)
