"""Facts about all the rows, merged from what each chunk reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longmix.arrays import Array, Codes
from longmix.design.column import Column, Kind
from longmix.design.table import Learnt, Table, name_of
from longmix.errors import DataError
from longmix.formula import Node
from longmix.io.labels import text_order
from longmix.parallel import Chunks, add_up

_BINS = 4096
_FEW = 100_000


@dataclass(frozen=True, eq=False)
class Tally:
    """Levels in order, and the number of rows at each, which may be zero."""

    kind: Kind
    levels: NDArray[Any]
    counts: Codes

    @property
    def used(self) -> NDArray[Any]:
        return self.levels if self.counts.all() else self.levels[self.counts > 0]


@dataclass(frozen=True)
class Extent:
    n: int
    mean: float
    """Over all copies of the rows."""
    low: float
    high: float
    copies: float


def is_categorical(tables: Chunks[Table], node: Node, learnt: Learnt) -> bool:
    found = set(tables.map(_is_categorical, node, learnt)) - {None}
    if len(found) > 1:
        raise DataError(f"{node.text} holds numbers in some partitions and labels in others.")
    return True in found


def _is_categorical(table: Table, node: Node, learnt: Learnt) -> bool | None:
    column = table.column(node, learnt)
    empty = not table.n or (column.missing is not None and column.missing.all())
    return None if empty else column.categorical


def holds_dates(tables: Chunks[Table], node: Node, learnt: Learnt) -> bool:
    return any(tables.map(_holds_dates, node, learnt))


def _holds_dates(table: Table, node: Node, learnt: Learnt) -> bool:
    return table.column(node, learnt).values.dtype.kind == "M"


def tally(tables: Chunks[Table], nodes: tuple[Node, ...], learnt: Learnt) -> Tally:
    """The levels of an expression, or of the combinations of several."""
    every = tables.map(_tally, nodes, learnt)
    first, *rest = parts = [part for part in every if part.counts.any()] or every[:1]
    if not rest:
        return first
    if any(part.kind != first.kind for part in rest):
        raise mixed_types(name_of(nodes))
    if first.kind != "category" and all(part.levels.dtype.kind in "iuf" for part in parts):
        return _merged_numbers(parts)
    codes, levels = pd.factorize(np.concatenate([part.levels for part in parts]))
    counts = np.bincount(codes, np.concatenate([part.counts for part in parts])).astype(np.intp)
    if first.kind == "category":
        return Tally(first.kind, levels, counts)
    order = text_order(levels.tolist()) if levels.dtype == object else np.argsort(levels)
    return Tally(first.kind, levels[order], counts[order])


def mixed_types(name: str) -> DataError:
    return DataError(f"{name} has different types in different partitions. Give it one type.")


def check_whole_units(
    tables: Chunks[Table], unit: tuple[Node, ...], learnt: Learnt, size: int
) -> None:
    """Refuse chunks that share some of the ``size`` units, as labels written two ways can cause."""
    if sum(tables.map(_count_levels, unit, learnt)) != size:
        raise DataError(
            f"Some {name_of(unit)} lies in several partitions even after the shuffle. Give the "
            "grouping columns one type, and one spelling, in all partitions."
        )


def _count_levels(table: Table, nodes: tuple[Node, ...], learnt: Learnt) -> int:
    return int(np.count_nonzero(table.labels(nodes, learnt).counts))


def _merged_numbers(parts: list[Tally]) -> Tally:
    """By sorting, which for millions of identifiers needs far less memory than a hash table."""
    levels = np.concatenate([part.levels for part in parts])
    levels.sort()
    levels = levels[np.append(True, levels[1:] != levels[:-1])]
    counts = np.zeros(len(levels), np.intp)
    for part in parts:
        counts[levels.searchsorted(part.levels)] += part.counts
    return Tally(parts[0].kind, levels, counts)


def _tally(table: Table, nodes: tuple[Node, ...], learnt: Learnt) -> Tally:
    column = table.labels(nodes, learnt)
    assert column.levels is not None
    return Tally(column.kind, column.levels, column.counts)


def over_values(
    tables: Chunks[Table], node: Node, learnt: Learnt, function: Callable[..., Any], *arguments: Any
) -> list[Any]:
    """function(values, *arguments) from each chunk that has values of a numeric expression."""
    results = tables.map(_on_values, node, learnt, function, arguments)
    return [result for result in results if result is not None]


def _on_values(
    table: Table, node: Node, learnt: Learnt, function: Callable[..., Any], arguments: tuple[Any]
) -> Any:
    if not table.n:
        return None
    values = table.column(node, learnt).present(table.numbers(node, learnt))
    with np.errstate(all="ignore"):
        return function(values, *arguments) if len(values) else None


def extent(tables: Chunks[Table], node: Node, learnt: Learnt) -> Extent:
    sizes, sums, lows, highs, copies = zip(*tables.map(_extent, node, learnt), strict=True)
    return Extent(sum(sizes), sum(sums) / sum(copies), min(lows), max(highs), sum(copies))


def _extent(table: Table, node: Node, learnt: Learnt) -> tuple[int, float, float, float, float]:
    values, column = table.numbers(node, learnt), table.column(node, learnt)
    if values is not column.values or column.missing is not None:
        column = Column("number", column.present(values))
    n, copies = len(column.values), table.copies
    if copies is None:
        return n, float(column.values.sum()), *column.bounds, n
    return n, float(values @ copies), *column.bounds, float(copies.sum())


def distinct(tables: Chunks[Table], node: Node, learnt: Learnt, most: int | None) -> Array | None:
    """The values in order, or None if there are more than ``most``."""
    parts = over_values(tables, node, learnt, _distinct, most)
    values = np.unique(np.concatenate([np.zeros(0), *parts]))
    return values if most is None or len(values) <= most else None


def _distinct(values: Array, most: int | None) -> Array:
    # The first rows of a continuous index already show that there are too many.
    if most is not None and len(early := pd.unique(values[: 8 * most])) > most:
        return early
    return pd.unique(values)


def quantiles(
    tables: Chunks[Table], node: Node, learnt: Learnt, shares: Array, low: float, high: float
) -> Array:
    """Exact quantiles (R's type 7) of the values in [low, high], without gathering them all."""
    n = sum(over_values(tables, node, learnt, _count_between, low, high))
    if not n:
        raise DataError(f"No value of {node.text} lies between {low:g} and {high:g}.")
    ranks = shares * (n - 1)
    below, above = np.floor(ranks).astype(int), np.ceil(ranks).astype(int)
    wanted = np.union1d(below, above)
    found = _ranked(tables, node, learnt, wanted, n, low, high)
    lower, upper = found[wanted.searchsorted(below)], found[wanted.searchsorted(above)]
    return lower + (ranks - below) * (upper - lower)


def _ranked(
    tables: Chunks[Table], node: Node, learnt: Learnt, ranks: Codes, n: int, low: float, high: float
) -> Array:
    """The values of these ranks among the n in [low, high], by narrowing histograms."""
    if low == high:
        return np.full(len(ranks), low)
    if n <= _FEW:
        parts = over_values(tables, node, learnt, _between, low, high)
        return np.sort(np.concatenate(parts))[ranks]
    counts, lows, highs = zip(*over_values(tables, node, learnt, _bins, low, high), strict=True)
    count, least, most = add_up(counts), np.min(lows, axis=0), np.max(highs, axis=0)
    before = count.cumsum() - count
    homes = count.cumsum().searchsorted(ranks, side="right")
    return np.concatenate(
        [
            _ranked(
                tables, node, learnt, ranks[homes == b] - before[b], count[b], least[b], most[b]
            )
            for b in np.unique(homes)
        ]
    )


def _between(values: Array, low: float, high: float) -> Array:
    return values[(values >= low) & (values <= high)]


def _count_between(values: Array, low: float, high: float) -> int:
    return int(np.count_nonzero((values >= low) & (values <= high)))


def _bins(values: Array, low: float, high: float) -> tuple[Codes, Array, Array]:
    values = _between(values, low, high)
    bins = ((values - low) / (high - low) * (_BINS - 1)).astype(np.intp)
    least, most = np.full(_BINS, np.inf), np.full(_BINS, -np.inf)
    np.minimum.at(least, bins, values)
    np.maximum.at(most, bins, values)
    return np.bincount(bins, minlength=_BINS), least, most
