"""Dates that are still text, as pandas.read_csv leaves them."""

import re
from collections.abc import Iterable
from datetime import UTC

import numpy as np
import pandas as pd

from longmix.design.clocks import Clocks
from longmix.design.column import read_column
from longmix.design.plan import Plan, locators
from longmix.design.source import Source
from longmix.design.summaries import tally
from longmix.design.table import Table, inputs
from longmix.errors import DataError
from longmix.formula import Node, quote
from longmix.formula.functions import FACTORS
from longmix.parallel import Chunks

_MOST_VISITS = 12
"""So few dates, as a term, are the labels of visits."""
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?P<zone> ?(?:Z|[-+][\d:]+))?)?")
_ANY_SPELLING = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ]?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[- ]?(?:\d\d){1,2})"
    r"(?:[T ]\d\d?:.*)?",
    re.IGNORECASE,
)


def quantities(plan: Plan) -> list[str]:
    """The columns that predictors and indices use outside factor()."""
    located = [node for structured in plan.structures() for node in locators(structured)]
    return [x.text for x in inputs([*plan.predictors(), *located], FACTORS) if x.kind == "name"]


def text_dates(tables: Chunks[Table], plan: Plan) -> Clocks:
    """The columns of text that the model takes as dates."""
    names, clocks = quantities(plan), Clocks()
    for name in sorted(set().union(*tables.map(_look_like_dates, names))):
        node = Node("name", name, name)
        found = [_ISO.fullmatch(str(label)) for label in tally(tables, (node,), {}).used]
        if len(found) > _MOST_VISITS if node in plan.predictors() else all(found):
            clocks[name] = UTC if any(x and x["zone"] for x in found) else None
    return clocks


def _look_like_dates(table: Table, names: list[str]) -> set[str]:
    """Dates sort together, so if most labels are dates the middle one is."""
    texts = {name: x.levels for name in names if (x := table.columns[name]).kind == "text"}
    return {
        name
        for name, labels in texts.items()
        if labels is not None and _ANY_SPELLING.fullmatch(labels[len(labels) // 2])
    }


def with_dates(source: Source, names: Iterable[str]) -> Source:
    """The same with the text of some columns as dates."""
    read = {name: _dates(name, source.columns[name]) for name in names if name in source.columns}
    return Source(source.columns | read, source.index)


def _dates(name: str, series: pd.Series) -> pd.Series:
    if series.dtype.kind in "biufmM" or (column := read_column(name, series)).kind != "text":
        return series
    labels = np.asarray(column.levels)
    found = [_ISO.fullmatch(label) for label in labels]
    texts = pd.Index([x and x.string for x in found], dtype=object)
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    for label in labels[dates.isna()]:
        raise DataError(
            f"{name} holds dates, but {label!r} is not one written as 2024-01-31. Correct it, "
            "convert the column with pandas.to_datetime, or read the file with lx.read. For a "
            f"category of each date, write factor({quote(name)}) in the model."
        )
    if not any(x and x["zone"] for x in found):
        dates = dates.tz_localize(None)
    read = pd.Series(dates.take(column.values), series.index)
    return read if column.missing is None else read.mask(column.missing)
