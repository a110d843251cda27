"""Levels of categorical variables and of grouping factors, and each row's place in them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longmix.arrays import Array, Codes
from longmix.design.records import Factor
from longmix.design.summaries import Tally, is_categorical, tally
from longmix.design.table import Learnt, Table, bare, label_text, name_of, places
from longmix.errors import DataError, suggestion
from longmix.formula import Node, quote
from longmix.formula.functions import FACTORS, reference
from longmix.io.labels import check_not_numbers, check_spelling
from longmix.parallel import Chunks, add_up

_MANY = 500
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9])")


@dataclass(frozen=True)
class Levels:
    """The used levels of a categorical factor of a term, the reference first."""

    labels: tuple[Any, ...]
    counts: tuple[int, ...]


def checked_tally(tables: Chunks[Table], node: Node, learnt: Learnt) -> Tally:
    """The tally of an expression. Writing factor() says that look-alike labels are meant."""
    found = tally(tables, (node,), learnt)
    if found.levels.dtype == object and not node.calls(*FACTORS):
        labels = found.used.tolist()
        if len(labels) < _MANY or _may_collide(labels):
            check_spelling(node.text, labels, _as_factor(node))
    return found


def _may_collide(labels: list[Any]) -> bool:
    """A quick screen of many identifiers for some that differ only in case or spacing."""
    text = "\0".join(map(str, labels))
    folded = "".join(text.casefold().split())
    if len(folded) == len(text) and text in (folded, folded.upper()):
        return False
    return len(set(folded.split("\0"))) != len(labels)


def _as_factor(node: Node) -> str:
    return f"write factor({quote(node.text) if node.kind == 'name' else node.text})"


def learn_levels(tables: Chunks[Table], node: Node, learnt: Learnt) -> Levels:
    found = checked_tally(tables, node, learnt)
    if found.kind == "text" and not node.calls(*FACTORS):
        check_not_numbers(node.text, found.levels.tolist(), found.counts, _as_factor(node))
    labels, counts = found.used.tolist(), found.counts[found.counts > 0].tolist()
    if (first := reference(node)) is not None:
        place = places(np.array([first], dtype=object), labels)[0]
        if place < 0:
            raise no_reference(node, labels)
        labels.insert(0, labels.pop(place))
        counts.insert(0, counts.pop(place))
    return Levels(tuple(labels), tuple(counts))


def no_reference(node: Node, labels: list[Any]) -> DataError:
    return DataError(
        f"{bare(node).text} is never {reference(node)!r} in the rows used, so that cannot be "
        f"its reference. {suggestion(reference(node), labels)}"
    )


def unmatched(tables: Chunks[Table], nodes: Iterable[Node], learnt: Learnt) -> Iterator[str]:
    """A caution for each arm == "a" where no label is "a", which may be a slip."""
    for node in (node for node in nodes if node.kind in ("==", "!=")):
        other, stated = sorted(node.args, key=lambda side: side.kind == "constant")
        if stated.kind != "constant" or other.kind == "constant":
            continue
        if isinstance(label := stated.value, str) or is_categorical(tables, other, learnt):
            found = tally(tables, (other,), learnt)
            numeric = found.kind == "boolean" and not isinstance(label, str)
            if not numeric and places(np.array([label], dtype=object), found.levels)[0] < 0:
                advice = suggestion(label, found.levels)
                yield f"In {node.text}, {other.text} is never {label!r}. {advice}"


def count_copies(table: Table, node: Node, learnt: Learnt, labels: tuple[Any, ...]) -> Array:
    codes = level_codes(table, node, learnt, labels)
    return np.asarray(np.bincount(codes, table.copies, len(labels)), float)


def level_codes(table: Table, node: Node, learnt: Learnt, known: tuple[Any, ...]) -> Codes:
    """Each row's place in ``known``. Other values are refused."""
    column = table.labels((node,), learnt)
    assert column.levels is not None
    recoded = places(column.levels, known)
    if (recoded < 0).any():
        for label in column.levels[(recoded < 0) & (column.counts > 0)].tolist():
            raise DataError(
                f"{bare(node).text} has the value {label!r}, which the fitted data did not have. "
                f"{suggestion(label, known)}"
            )
    return _recode(column.values, recoded)


def learn_factor(tables: Chunks[Table], group: tuple[Node, ...], learnt: Learnt) -> Factor:
    if not group:
        return Factor("", (), pd.Index(["all"], dtype=object), 1)
    tallies = [checked_tally(tables, node, learnt) for node in group]
    levels = (tallies[0] if len(group) == 1 else tally(tables, group, learnt)).used
    columns = tuple(bare(node).text for node in group)
    name = name_of(group)
    return Factor(name, columns, pd.Index(levels, dtype=levels.dtype, name=name), len(levels))


def group_codes(table: Table, group: tuple[Node, ...], learnt: Learnt, labels: pd.Index) -> Codes:
    """Each row's place in ``labels``. Unseen units follow; without its columns there is one."""
    if not group:
        return np.zeros(table.n, np.intp)
    if any(bare(node).text not in table.columns for node in group):
        return np.full(table.n, len(labels))
    column = table.labels(group, learnt)
    recoded = places(column.levels, labels)
    if (recoded < 0).any():
        unseen = (recoded < 0) & (column.counts > 0)
        parts = (np.asarray(table.labels((bare(node),), learnt).levels) for node in group)
        numeric = [levels.dtype.kind in "iuf" for levels in parts]
        if any(numeric) and labels.dtype == object:
            _check_zeros(name_of(group), np.asarray(column.levels)[unseen], labels, numeric)
        recoded[unseen] = len(labels) + np.arange(unseen.sum())
    return _recode(column.values, recoded)


def _check_zeros(name: str, unseen: NDArray[Any], known: pd.Index, numeric: list[bool]) -> None:
    """Refuse to take 308 for a new unit where the fit has "0308": a number has lost its zeros."""
    new = set(map(label_text, unseen.tolist()))
    for label in (x for x in map(str, known.tolist()) if x[:1] == "0" or ":0" in x):
        parts = zip(label.split(":", len(numeric) - 1), numeric, strict=True)
        text = ":".join(_LEADING_ZEROS.sub("", part) if lost else part for part, lost in parts)
        if text in new:
            raise DataError(
                f"{name} is the number {text} in a new row and {label!r} in the fit, which differ "
                "only in leading zeros. Give the labels as text, written as in the fit."
            )


def _recode(codes: Codes, new: Codes) -> Codes:
    return codes if (new == np.arange(len(new))).all() else new[codes]


@dataclass(frozen=True, eq=False)
class UnitMeans:
    """Each unit's mean over its rows in the fit. An unseen unit's comes from its new rows."""

    labels: pd.Index
    means: Array

    def evaluate(self, table: Table, node: Node, learnt: Learnt) -> Array:
        x = table.numbers(node.args[0], learnt)
        group = group_codes(table, node.args[1:], learnt, self.labels)
        means = np.bincount(group, x, len(self.means)) / np.bincount(group, None, len(self.means))
        means[: len(self.means)] = self.means
        if node.calls("between"):
            return means[group]
        # Rounding in the mean of a constant must not pass for variation within the unit.
        deviation = x - means[group]
        return np.where(np.abs(deviation) > 1e-14 * np.abs(x), deviation, 0.0)


def learn_unit_means(tables: Chunks[Table], node: Node, learnt: Learnt) -> UnitMeans:
    labels = learn_factor(tables, node.args[1:], learnt).labels
    sums, counts = add_up(tables.map(_unit_sums, node, learnt, labels))
    return UnitMeans(labels, sums / counts)


def _unit_sums(table: Table, node: Node, learnt: Learnt, labels: pd.Index) -> Array:
    group = group_codes(table, node.args[1:], learnt, labels)
    x, copies = table.numbers(node.args[0], learnt), table.copies
    totals = (x if copies is None else x * copies, copies)
    return np.array([np.bincount(group, each, len(labels)) for each in totals], float)
