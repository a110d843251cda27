"""Expressions evaluated on the rows of one chunk."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes, Mask
from longmix.design.column import Column, any_of, read_column, sorted_codes
from longmix.design.source import Source, select
from longmix.errors import ROW_PHRASE, DataError, FormulaError, suggestion
from longmix.formula import Node
from longmix.formula.functions import FACTORS, HISTORIES, UNIT_MEANS, option

LARGEST = 1e100
"""Sums of squares of smaller numbers do not overflow."""

Learnt = dict[str, Any]
"""What each expression learnt from the data (levels, knots, scales), by its text."""

_COMPARISONS: dict[str, Any] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda first, *rest: sum(rest, first),
    "-": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
    **_COMPARISONS,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "pmin": np.minimum,
    "pmax": np.maximum,
}


@dataclass(eq=False)
class Table:
    """Columns by name, joined by each expression under its text once it has been evaluated."""

    index: pd.Index
    columns: dict[str, Column]
    kept: Codes | None = None
    """The rows' positions in the source, if some were dropped."""
    copies: Array | None = None
    """How many times each row counts in what is learnt, if not once."""
    _numbers: dict[str, Array] = field(default_factory=dict)
    _distinct: dict[str, tuple[Codes, Array]] = field(default_factory=dict)
    _labels: dict[tuple[str, ...], Column] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Source) -> "Table":
        columns = {name: read_column(name, series) for name, series in source.columns.items()}
        return cls(source.index, columns)

    @classmethod
    def of(cls, data: Any, names: Collection[str]) -> "Table":
        """Some columns of a user's table."""
        return cls.read(select(data, names))

    @property
    def n(self) -> int:
        return len(self.index)

    def without(self, rows: Mask | None) -> "Table":
        if rows is None:
            return self
        kept = np.flatnonzero(~rows)
        columns = {name: column.take(kept) for name, column in self.columns.items()}
        return Table(self.index[kept], columns, kept)

    def column(self, node: Node, learnt: Learnt) -> Column:
        if node.kind == "constant":
            return self._constant(node)
        if node.text not in self.columns:
            with np.errstate(all="ignore"):
                self.columns[node.text] = self._evaluate(node, learnt)
        return self.columns[node.text]

    def numbers(self, node: Node, learnt: Learnt) -> Array:
        """The values as floats, which are finite wherever they are not missing."""
        if node.kind == "constant":
            values = self._constant(node).numbers(node.text)
            self._check_finite(node, Column("number", values[:1]))
            return values
        if node.text not in self._numbers:
            column = self.column(node, learnt)
            values = column.numbers(node.text)
            if column.values.dtype.kind == "f":
                self._check_finite(node, column)
            self._numbers[node.text] = values
        return self._numbers[node.text]

    def labels(self, nodes: tuple[Node, ...], learnt: Learnt) -> Column:
        """The combinations of some expressions' values, as one column with levels."""
        key = tuple(node.text for node in nodes)
        if key not in self._labels:
            if len(nodes) > 1:
                outer, inner = self.labels(nodes[:-1], learnt), self.labels(nodes[-1:], learnt)
                self._labels[key] = _combined(":".join(key), outer, inner)
            else:
                column = self.column(nodes[0], learnt)
                if column.values.dtype.kind == "f":
                    self._check_finite(nodes[0], column)
                self._labels[key] = column.labelled()
        return self._labels[key]

    def distinct(self, node: Node, learnt: Learnt) -> tuple[Codes, Array]:
        """Each complete row's place among the distinct numbers, and those in order."""
        if node.text not in self._distinct:
            numbers, values = self.numbers(node, learnt), self.column(node, learnt).values
            codes, found = sorted_codes(values if values.dtype.kind == "i" else numbers)
            self._distinct[node.text] = codes, found.astype(float)
        return self._distinct[node.text]

    def row(self, place: int) -> str:
        return f"{ROW_PHRASE} {self.index[place : place + 1].tolist()[0]!r}"

    def _constant(self, node: Node) -> Column:
        if isinstance(node.value, str):
            levels = np.array([node.value], dtype=object)
            return Column("text", np.zeros(self.n, np.intp), levels=levels)
        if isinstance(node.value, bool):
            return Column("boolean", np.broadcast_to(node.value, self.n))
        return Column("number", np.broadcast_to(float(node.value), self.n))

    def _evaluate(self, node: Node, learnt: Learnt) -> Column:
        if node.calls("I"):
            return self.column(node.args[0], learnt)
        if node.calls(*FACTORS):
            return _relevelled(node, self.labels(node.args, learnt))
        operands = [self.column(argument, learnt) for argument in node.args]
        missing = any_of(*(operand.missing for operand in operands))
        if node.kind in ("==", "!=") and any(part.levels is not None for part in operands):
            return Column("boolean", _same_label(*operands) == (node.kind == "=="), missing)
        if node.kind == "call" and node.text in learnt and node.value not in _OPERATIONS:
            return Column("number", learnt[node.text].evaluate(self, node, learnt), missing)
        operation = _OPERATIONS[node.value if node.kind == "call" else node.kind]
        values = operation(*(self.numbers(argument, learnt) for argument in node.args))
        if "base" in node.options:
            values /= np.log(float(option(node, "base")))
        return Column("boolean" if values.dtype == bool else "number", values, missing)

    def _check_finite(self, node: Node, column: Column) -> None:
        values, missing, (low, high) = column.values, column.missing, column.bounds
        if low > -LARGEST and high < LARGEST:
            return
        sound = np.abs(values) < LARGEST
        if missing is not None:
            sound |= missing
        if sound.all():
            return
        where = f"{(~sound).sum():,} of the rows, first in {self.row(int(sound.argmin()))}"
        if np.isfinite(values[sound.argmin()]):
            raise DataError(f"{node.text} is beyond {LARGEST:g} in {where}. Change its units.")
        if node.kind == "name":
            raise DataError(f"{node.text} is infinite in {where}. Correct it, or make it missing.")
        raise DataError(
            f"{node.text} is infinite or undefined in {where}. Change the expression, or leave "
            "those rows out."
        )


def inputs(nodes: Iterable[Node], whole: tuple[str, ...] = HISTORIES + UNIT_MEANS) -> list[Node]:
    """The columns in some expressions, taking calls of the functions in ``whole`` as columns."""

    def search(node: Node) -> Iterator[Node]:
        if node.kind == "name" or node.calls(*whole):
            yield node
        else:
            for argument in node.args:
                yield from search(argument)

    return list(dict.fromkeys(found for node in nodes for found in search(node)))


def bare(node: Node) -> Node:
    """An expression without the factor() around it."""
    return bare(node.args[0]) if node.calls(*FACTORS) else node


def name_of(nodes: tuple[Node, ...]) -> str:
    return ":".join(bare(node).text for node in nodes)


def places(labels: Any, known: Any) -> Codes:
    """Where each label lies in ``known``, or -1. The number 7 and the text "7" are one label."""
    index = known if isinstance(known, pd.Index) and known.dtype == object else None
    labels, known = np.asarray(labels), np.asarray(known, getattr(known, "dtype", object))
    if labels is known or np.array_equal(labels, known):
        return np.arange(len(known))
    if labels.dtype.kind == known.dtype.kind != "O":
        return pd.Index(known).get_indexer(labels)
    if index is not None and len(labels) < len(known) and index.is_unique:
        # An index keeps its hash table, so a few labels cost little among very many.
        found = index.get_indexer(pd.Index(labels, dtype=object))
        if (found >= 0).all():
            return found
    lookup = {label_text(label): place for place, label in enumerate(known.tolist())}
    return np.array([lookup.get(label_text(label), -1) for label in labels.tolist()], np.intp)


def label_text(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _same_label(left: Column, right: Column) -> Mask:
    left, right = left.labelled(), right.labelled()
    return np.append(places(left.levels, right.levels), -1)[left.values] == right.values


def _relevelled(node: Node, column: Column) -> Column:
    """The column in the order that levels= states. ref= waits until all levels are known."""
    stated = option(node, "levels")
    if stated is None:
        return column
    assert column.levels is not None
    if len(set(map(label_text, stated))) < len(stated):
        raise FormulaError(f"{node.text} lists a level twice.")
    recoded = places(column.levels, stated)
    for label in column.levels[(recoded < 0) & (column.counts > 0)].tolist():
        raise DataError(
            f"{name_of((node,))} has the value {label!r}, which {node.text} does not list. "
            f"{suggestion(label, stated)}"
        )
    codes = np.append(np.maximum(recoded, 0), 0)[column.values]
    return Column("category", codes, column.missing, np.array(stated, dtype=object))


def _combined(name: str, outer: Column, inner: Column) -> Column:
    assert outer.levels is not None and inner.levels is not None
    size, missing = len(inner.levels), any_of(outer.missing, inner.missing)
    if not size or not len(outer.levels):
        return Column("text", outer.values, missing, np.zeros(0, object))
    codes, pairs = sorted_codes(outer.values * size + inner.values)
    first, second = outer.levels[pairs // size].tolist(), inner.levels[pairs % size].tolist()
    labels = [f"{label_text(a)}:{label_text(b)}" for a, b in zip(first, second, strict=True)]
    if len(set(labels)) < len(labels):
        raise DataError(f"Colons in the labels of {name} make two units look alike. Remove them.")
    return Column("text", codes, missing, np.array(labels, dtype=object))


def row_count(table: Table) -> int:
    """``n``, as a function to map over chunks."""
    return table.n
