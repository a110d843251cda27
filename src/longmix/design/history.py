"""lag() and gap(), which look at a unit's earlier rows before any are dropped."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design.axes import (
    axis_values,
    described,
    grid_steps,
    learn_axis,
    on_grid,
    order_within,
)
from longmix.design.column import Column, any_of
from longmix.design.plan import names_in, needed
from longmix.design.records import Axis
from longmix.design.source import Source
from longmix.design.summaries import holds_dates, is_categorical
from longmix.design.table import Learnt, Table, label_text, name_of, places
from longmix.errors import DataError, counted, listing
from longmix.formula import Node
from longmix.formula.functions import HISTORIES, index_and_unit, option
from longmix.parallel import Chunks, add_up


def series_in(nodes: Iterable[Node]) -> list[tuple[Node, ...]]:
    """The units of those expressions that are a lag() or a gap()."""
    return list(dict.fromkeys(index_and_unit(x)[1] for x in nodes if x.calls(*HISTORIES)))


def rows_of_units(
    frame: pd.DataFrame, new: pd.DataFrame, series: list[tuple[Node, ...]]
) -> pd.DataFrame:
    """The rows of a partition whose unit, of any of ``series``, is in ``new``."""
    wanted = np.zeros(len(frame), bool)
    for unit in series:
        names = names_in(needed(list(unit)))
        own, asked = (Table.of(x, names).labels(unit, {}) for x in (frame, new))
        wanted |= np.append(places(own.levels, asked.levels) >= 0, False)[own.values]
    return frame[wanted]


def learn_history(tables: Chunks[Table], node: Node, learnt: Learnt) -> Axis:
    index, _ = index_and_unit(node)
    if node.calls("gap") and is_categorical(tables, index, learnt):
        raise DataError(
            f"{node.text} measures time, and {index.text} holds categories. Give it numbers or "
            "dates."
        )
    axis = learn_axis(tables, index, learnt, ordered=True, most=None if _by_steps(node) else 0)
    if not _by_steps(node):
        return Axis(axis.levels)
    grid = on_grid(axis)
    if grid is None:
        raise _irregular(node, f"{index.text} lies on no grid of equal steps")
    found, later = add_up(tables.map(_count_found, node, learnt, grid))
    if found < later / 2:
        apart = f"{option(node, 'k', 1) * grid.step:g} before in {index.text}"
        raise _irregular(node, f"only {found:,} of {later:,} later rows have a row {apart}")
    return grid


def history_notes(tables: Chunks[Table], node: Node, learnt: Learnt) -> Iterator[str]:
    """How many rows a lag() or gap() costs, and its steps where they are unequal."""
    lost = sum(tables.map(_count_lost, node))
    yield f"{node.text} has no earlier value for {counted(lost, 'row')}."
    axis, index = learnt[node.text], index_and_unit(node)[0]
    steps = np.diff(_occasions(node, axis))
    if (steps > 1).any():
        labels = listing(_labels(tables, index, learnt, axis, axis.observed))
        size = "one category" if axis.levels else f"{axis.step:g}"
        yield (
            f"One step of {node.text} is {size} in {index.text}, so {labels} are "
            f"{listing(f'{step:.0f}' for step in steps)} steps apart."
        )


def lost_occasions(tables: Chunks[Table], node: Node, learnt: Learnt) -> Iterator[str]:
    """A warning of later visits that the schedule leaves without a lag in every unit."""
    axis, (index, unit), k = learnt[node.text], index_and_unit(node), option(node, "k", 1)
    occasions = _occasions(node, axis)
    if not (np.diff(occasions) > 1).any():
        return
    later = np.concatenate(tables.map(_later_steps, node, learnt, axis))
    lost = np.isin(occasions, later) & ~np.isin(occasions - k, occasions)
    if lost.any():
        labels = listing(_labels(tables, index, learnt, axis, axis.observed[lost]))
        start, end = (
            f"lag({node.args[0].text}, ",
            f" | {name_of(unit)}{f', k={k}' if k > 1 else ''}",
        )
        visits = "" if axis.levels else f"{start}factor({index.text}){end}) counts visits, and "
        yield (
            f"{node.text} drops every row at {index.text} = {labels}, since no occasion lies "
            f"{counted(k, 'step')} before. {visits}"
            f'{start}{index.text}{end}, steps="visits") goes back by each unit\'s own visits.'
        )


def _occasions(node: Node, axis: Axis) -> Array:
    """The observed occasions in steps; none for what does not count steps."""
    if axis.observed is None:
        return np.zeros(0)
    return grid_steps(axis.observed, index_and_unit(node)[0], axis)


def _labels(
    tables: Chunks[Table], index: Node, learnt: Learnt, axis: Axis, values: Array
) -> list[str]:
    if axis.levels:
        return [label_text(axis.levels[int(value)]) for value in values]
    if holds_dates(tables, index, learnt):
        return list(pd.to_datetime(values, unit="D").round("s").astype(str))
    return [label_text(value) for value in values.tolist()]


def _count_lost(table: Table, node: Node) -> int:
    missing = table.columns[node.text].missing
    return 0 if missing is None else int(missing.sum())


def _later_steps(table: Table, node: Node, learnt: Learnt, axis: Axis) -> Array:
    return np.unique(_earlier(table, node, learnt, axis, False)[2])


def with_history(table: Table, node: Node, learnt: Learnt, repeats: bool = False) -> Table:
    """The table with a column for ``node``. With ``repeats``, a later row may restate a visit."""
    earlier, values, _ = _earlier(table, node, learnt, learnt[node.text], repeats)
    if node.calls("gap"):
        column = Column("number", values - values[earlier], any_of(earlier < 0))
    else:
        taken = table.column(node.args[0], learnt).take(earlier)
        column = Column(taken.kind, taken.values, any_of(taken.missing, earlier < 0), taken.levels)
    return Table(table.index, {**table.columns, node.text: column})


def joined(history: Source, new: Source) -> Table:
    """Earlier rows, then new ones. A column that the new ones lack is missing in them."""
    index, columns = pd.RangeIndex(len(history.index) + len(new.index)), {}
    for name, earlier in history.columns.items():
        parts = [earlier, new.columns[name]] if name in new.columns else [earlier]
        if earlier.dtype != parts[-1].dtype:
            parts = [part.astype(object) for part in parts]
        elif earlier.dtype == "category":
            # Equal types may still store their categories differently, which concat refuses.
            parts[1:] = [part.astype(object).astype(earlier.dtype) for part in parts[1:]]
        columns[name] = pd.concat(parts, ignore_index=True).reindex(index)
    return Table.read(Source(columns, index))


def _by_steps(node: Node) -> bool:
    return node.calls("lag") and option(node, "steps") != "visits"


def _irregular(node: Node, cause: str) -> DataError:
    index, unit = index_and_unit(node)
    where = f"{index.text} | {name_of(unit)}"
    return DataError(
        f"{node.text} would lose most rows: {cause}. For the previous visit, whenever it was, "
        f'write lag({node.args[0].text}, {where}, steps="visits"); gap({where}) is the time since.'
    )


def _count_found(table: Table, node: Node, learnt: Learnt, axis: Axis) -> tuple[int, int]:
    earlier, _, later = _earlier(table, node, learnt, axis, False)
    return int((earlier >= 0).sum()), len(later)


def _earlier(
    table: Table, node: Node, learnt: Learnt, axis: Axis, repeats: bool
) -> tuple[Codes, Array, Array]:
    """Each row's earlier row or -1, its index value, and the times of visits that follow k."""
    (index, unit), k = index_and_unit(node), option(node, "k", 1)
    units = table.labels(unit, learnt)
    unplaced = any_of(units.missing, table.column(index, learnt).missing)
    rows = np.arange(table.n) if unplaced is None else np.flatnonzero(~unplaced)
    earlier = np.full(table.n, -1)
    if not len(rows):
        return earlier, np.zeros(table.n), np.zeros(0)
    values = axis_values(table, index, learnt, axis)
    times = grid_steps(values[rows], index, axis) if _by_steps(node) else values[rows]
    order = order_within(units.values[rows], times)
    rows, times = rows[order], times[order]
    group = units.values[rows]
    starts = np.append(True, (group[1:] != group[:-1]) | (times[1:] != times[:-1]))
    for row in () if repeats else rows[~starts][:1]:
        raise DataError(
            f"{described(table, unit, learnt, row)} has several rows at "
            f"{described(table, (index,), learnt, row)}, so {node.text} is ambiguous. Remove "
            "duplicated records, or give distinct visits distinct values."
        )
    visit = starts.cumsum() - 1
    before, later = _earlier_visits(group[starts], times[starts], k, _by_steps(node))
    # Of the rows that share a visit, the last that has a value speaks for it.
    speaker = np.full(starts.sum(), -1) if repeats else rows[starts]
    missing = table.column(node.args[0], learnt).missing
    speaks = slice(None) if missing is None else ~missing[rows]
    if repeats:
        np.maximum.at(speaker, visit[speaks], rows[speaks])
    earlier[rows] = np.append(speaker, -1)[before][visit]
    return earlier, values, later


def _earlier_visits(group: Codes, times: Array, k: int, by_steps: bool) -> tuple[Codes, Array]:
    """For visits in order, the place of the one k steps or k visits before, or -1."""
    before, later = np.full(len(group), -1), group[k:] == group[:-k]
    # With skipped occasions, k steps back is fewer than k visits back.
    for back in range(1, k + 1) if by_steps else [k]:
        found = group[back:] == group[:-back]
        if by_steps:
            found &= times[back:] - times[:-back] == k
        before[back:][found] = np.flatnonzero(found)
    return before, times[k:][later]
