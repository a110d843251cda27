"""From a model as typed and a table to a design."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes, Mask
from longmix.design import remarks
from longmix.design.clocks import Clocks
from longmix.design.coding import Coding, coded_rows, complete
from longmix.design.factors import unmatched
from longmix.design.history import (
    history_notes,
    learn_history,
    lost_occasions,
    rows_of_units,
    series_in,
    with_history,
)
from longmix.design.learning import learn
from longmix.design.nesting import check_units
from longmix.design.plan import Plan, names_in, needed, read_spec
from longmix.design.records import Rows, Spec
from longmix.design.response import coded_weights, constant_response
from longmix.design.source import Source, column_names, select
from longmix.design.structures import checked_structure
from longmix.design.summaries import check_whole_units, tally
from longmix.design.table import LARGEST, Learnt, Table, inputs, label_text, name_of, row_count
from longmix.errors import DataError, FormulaError, LongmixWarning, ModelError, listing
from longmix.families import CHANCES
from longmix.formula import Node
from longmix.formula.functions import HISTORIES
from longmix.parallel import Chunks, LocalChunks, add_up


@dataclass(frozen=True, eq=False)
class Design:
    """A coding, and the rows that it was learnt from."""

    coding: Coding
    parts: Chunks[Rows]
    nobs: int
    dropped_rows: int
    dropped_units: dict[str, int]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    source: Source | None = None
    positions: Codes | None = None
    """``kept``, unless that is every row."""
    partitions: Chunks[pd.DataFrame] | None = None
    """In the place of ``source``, the columns of lag() and gap() with all their rows."""

    @property
    def rows(self) -> Rows:
        if not isinstance(self.parts, LocalChunks) or len(self.parts.items) != 1:
            raise _not_here()
        return self.parts.items[0]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The columns that the model uses, with all their rows."""
        if self.source is None:
            raise _not_here()
        return self.source.frame()

    def history(self, new: pd.DataFrame) -> pd.DataFrame | None:
        """Fitted rows, among them all that the lags of ``new`` can look back to."""
        if self.partitions is None:
            return None if self.source is None else self.frame
        series = series_in(needed(_roots(self.coding.plan), list(new)))
        names = names_in(needed([node for unit in series for node in unit]))
        if not names or not {*names} <= {*new}:
            return None
        return pd.concat(self.partitions.map(rows_of_units, new[names], series))

    @property
    def kept(self) -> Codes:
        """The positions in ``frame`` of the rows used."""
        return np.arange(self.rows.n) if self.positions is None else self.positions

    @cached_property
    def is_weighted(self) -> bool:
        """Whether weights= gives some row a weight other than 1."""
        return self.coding.spec.weights is not None and any(self.parts.map(_is_weighted))

    @property
    def has_copies(self) -> bool:
        """Whether some row stands for several."""
        return self.coding.plan.counted and self.is_weighted

    @cached_property
    def total_weight(self) -> float:
        return sum(self.parts.map(_total_weight))

    @property
    def responses(self) -> float:
        """How many the rows stand for, and at least one each."""
        return max(self.total_weight, self.nobs) if self.has_copies else self.nobs

    def check_single_rows(self, what: str, otherwise: str = "") -> None:
        """Refuse ``what`` if rows stand for several."""
        if self.has_copies:
            raise ModelError(
                f"{what} needs each response in a row of its own, but {self.coding.spec.weights} "
                "makes some rows count for more or less than one. Repeat each row that many times "
                f"if the weights are whole numbers, and fit without weights={otherwise}."
            )

    def constant_visit(self) -> str | None:
        """Why a fit failed, if the response is constant at a level with a variance of its own."""
        coding, within = self.coding, self.coding.residual
        nodes = inputs(coding.plan.dispersion.factors) if coding.plan.dispersion else []
        names = [x.text for x in nodes if coding.variables[x.text].levels]
        if within is not None:
            names += [*(within.index if within.structure.heterogeneous else ()), within.by or ""]
        if self.source is None or coding.support in CHANCES:
            return None
        for name in (x for x in names if x in self.source.columns):
            y = pd.Series(self.rows.y).groupby(self.frame[name].to_numpy()[self.kept], sort=False)
            for level, value in y.min()[(y.min() == y.max()) & (y.size() > 1)].items():
                return (
                    f"{coding.response.name} is {value + 0.0:g} in every row at {name} = "
                    f"{label_text(level)}, so its variance there falls to zero. Leave out those "
                    "rows, as is usual for the baseline when the response is a change from it."
                )
        return None

    def warn(self) -> None:
        """Pass the cautions to the code that called a public function."""
        for text in self.warnings:
            warnings.warn(text, LongmixWarning, stacklevel=3)

    def with_response(self, y: Array) -> "Design":
        """The same design with another coded response. ``frame`` keeps the first."""
        return replace(self, parts=LocalChunks((replace(self.rows, y=np.asarray(y, float)),)))

    def subset(self, rows: Mask) -> "Design":
        """Some of the rows used, under the same coding: X'X is then no longer nI."""
        chosen = np.arange(self.nobs)[rows]
        parts = LocalChunks((self.rows.take(chosen),))
        return replace(self, parts=parts, nobs=len(chosen), positions=self.kept[chosen])


def build(spec: Spec, data: Any, bases: Learnt | None = None) -> Design:
    """The design for a pandas, polars, Arrow or Dask table, or a dict of arrays.

    For rows in memory, ``bases`` are scales, polynomials and splines to apply and not learn again.
    """
    plan = _checked_plan(spec)
    if hasattr(type(data), "__dask_graph__"):
        from longmix.design.partitions import whole_units

        nodes = _expressions(plan, getattr(data, "columns", ()))
        return build_chunks(spec, whole_units(data, plan, nodes))
    nodes = _expressions(plan, column_names(data))
    source = select(data, names_in(nodes))
    whole = LocalChunks((Table.read(source),))
    design, tables = _design(spec, plan, nodes, whole, source.clocks(), bases)
    return replace(design, source=source, positions=tables.map(_kept)[0])


def build_chunks(spec: Spec, frames: Chunks[Any]) -> Design:
    """The design for tables that each hold whole top-level units, and stay where they are."""
    plan = _checked_plan(spec)
    nodes = _expressions(plan, frames.map(column_names)[0])
    names, clocks = names_in(nodes), Clocks()
    for found in frames.map(_clocks, names):
        clocks |= {name: zone for name, zone in found.items() if clocks.get(name) != UTC}
    design, _ = _design(spec, plan, nodes, frames.transform(_read, names, clocks), clocks)
    lagged = names_in(needed([node for node in nodes if node.calls(*HISTORIES)]))
    return replace(design, partitions=frames.transform(_frame, lagged)) if lagged else design


def used_columns(spec: Spec) -> list[str]:
    """The names of the columns that a model reads."""
    return names_in(_expressions(_checked_plan(spec), ()))


def _checked_plan(spec: Spec) -> Plan:
    plan = read_spec(spec)
    for structured in plan.structures():
        checked_structure(structured, residual=structured is plan.residual)
    return plan


def _roots(plan: Plan) -> list[Node]:
    units = [node for group in plan.groups() for node in group]
    return [*plan.measured(), *units, *plan.weightings()]


def _expressions(plan: Plan, available: Collection[Any]) -> list[Node]:
    nodes = list(dict.fromkeys(needed(_roots(plan))))
    if "pi" in available and Node("constant", "pi") in nodes:
        raise FormulaError(
            "pi is a constant, and also a column of the data. Write `pi` in back quotes for the "
            "column, or 3.141593 for the number."
        )
    return nodes


def _clocks(frame: Any, names: list[str]) -> Clocks:
    return select(frame, names).clocks()


def _frame(frame: Any, names: list[str]) -> pd.DataFrame:
    return select(frame, names).frame()


def _read(frame: Any, names: list[str], clocks: Clocks) -> Table:
    return Table.read(select(frame, names).by_clocks(clocks))


def _design(
    spec: Spec,
    plan: Plan,
    nodes: list[Node],
    whole: Chunks[Table],
    clocks: Clocks,
    bases: Learnt | None = None,
) -> tuple[Design, Chunks[Table]]:
    total = sum(whole.map(row_count))
    if not total:
        raise DataError("The data has no rows.")
    check_units(whole, plan, nodes)
    learnt, lags = bases or {}, [node for node in nodes if node.calls(*HISTORIES)]
    for node in lags:
        learnt = {**learnt, node.text: learn_history(whole, node, learnt)}
        whole = whole.transform(with_history, node, learnt)
    tables = whole.transform(complete, plan, learnt, _roots(plan), True)
    sizes = tables.map(row_count)
    n = sum(sizes)
    if not n:
        raise _nothing_left(whole, plan)
    tables = tables.keep([size > 0 for size in sizes])
    if plan.counted:
        tables = tables.transform(_with_copies, plan, learnt)
    coding = learn(tables, spec, plan, nodes, learnt, clocks)
    if len(sizes) > 1:
        for group in filter(None, plan.groups()):
            if factor := coding.factors.get(name_of(group)):
                check_whole_units(tables, group, learnt, factor.size)
        for unit in series_in(nodes):
            check_whole_units(whole, unit, learnt, len(tally(whole, unit, learnt).used))
    parts = tables.transform(coded_rows, coding, plan)
    _check_response(parts, coding, n)
    dropped_units = dict.fromkeys(coding.factors, 0)
    for group in plan.groups() if n < total else ():
        if factor := coding.factors.get(name_of(group)):
            dropped_units[factor.name] = len(tally(whole, group, learnt).used) - factor.size
    notes = tuple(remarks.notes(coding))
    warnings = (*unmatched(tables, nodes, coding.learnt), *remarks.warnings(coding, parts, n))
    warnings += tuple(remarks.disguises(coding, tables))
    for node in lags:
        notes += tuple(history_notes(whole, node, learnt))
        warnings += tuple(lost_occasions(whole, node, learnt))
    design = Design(coding, parts, n, total - n, dropped_units, notes, warnings)
    return design, tables


def _with_copies(table: Table, plan: Plan, learnt: Learnt) -> Table:
    return replace(table, copies=coded_weights(table, plan.weights, learnt, trials=False))


def _is_weighted(rows: Rows) -> bool:
    return rows.weights is not None and bool((rows.weights != 1).any())


def _total_weight(rows: Rows) -> float:
    return rows.n if rows.weights is None else float(rows.weights.sum())


def _kept(table: Table) -> Codes | None:
    return table.kept


def _not_here() -> ModelError:
    return ModelError(
        "This needs the rows, which are still on the workers. Bring the data into memory with "
        ".compute(), and fit that."
    )


def _nothing_left(whole: Chunks[Table], plan: Plan) -> DataError:
    names = [node.text for node in inputs(_roots(plan), HISTORIES)]
    counts = add_up(whole.map(_count_missing, names))
    causes = [
        f"{names[place]} is missing in {counts[place]:,}"
        for place in np.argsort(-counts, kind="stable")
        if counts[place]
    ]
    cause = listing(causes, 5) or "all have a weight, or a number of trials, of zero"
    return DataError(
        f"None of the {sum(whole.map(row_count)):,} rows can be used: {cause}. Fill in the data, "
        "or take the column out of the model."
    )


def _count_missing(table: Table, names: list[str]) -> Codes:
    masks = [table.columns[name].missing if name in table.columns else None for name in names]
    return np.array([0 if mask is None else mask.sum() for mask in masks])


def _check_response(parts: Chunks[Rows], coding: Coding, n: int) -> None:
    if not coding.plan.formula.response:
        return
    lows, highs = zip(*parts.map(_response_range), strict=True)
    low, high, categories = min(lows), max(highs), coding.response.categories
    # Equal proportions still carry information, unless they are all 0 or all 1.
    if low == high and (coding.support != "binomial" or low in (0, 1)):
        value = categories[int(low)] if categories else f"{low:g}"
        raise constant_response(coding.response.name, value)
    if 0 < high - low < 1 / LARGEST:
        raise DataError(f"{coding.response.name} is too small to compute with. Change its units.")
    if (p := len(coding.fixed.names)) >= n and coding.support in ("real", "positive", "proportion"):
        widest = max(coding.fixed.terms, key=lambda term: len(coding.fixed.terms[term]))
        largest = f": the largest is {widest}" if len(coding.fixed.terms[widest]) > 1 else ""
        raise ModelError(
            f"The model has {p:,} fixed effects for {n:,} rows, which leaves nothing to estimate "
            f"a variance from. Use fewer terms{largest}."
        )


def _response_range(rows: Rows) -> tuple[float, float]:
    y = rows.y_per_trial
    return float(y.min(initial=np.inf)), float(y.max(initial=-np.inf))
