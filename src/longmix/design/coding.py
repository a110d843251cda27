"""What was learnt from the data, and its use on any rows."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Mask
from longmix.design.clocks import Clocks
from longmix.design.column import any_of
from longmix.design.factors import group_codes
from longmix.design.history import joined, with_history
from longmix.design.matrices import estimable, working_matrix, written_matrix
from longmix.design.plan import Plan, locators, names_in, needed
from longmix.design.records import (
    Columns,
    Factor,
    RandomTerm,
    Response,
    Rows,
    Spec,
    TermRows,
    Variable,
    Within,
)
from longmix.design.response import coded_response, coded_weights
from longmix.design.sites import sites
from longmix.design.source import column_names, select
from longmix.design.table import Learnt, Table, bare, inputs
from longmix.formula import Formula, Node, Random
from longmix.formula.functions import HISTORIES, UNIT_MEANS, index_and_unit
from longmix.io.wide_names import names_identifier


@dataclass(frozen=True, eq=False)
class Coding:
    """Levels, knots, scales and bases: all that turns a table into ``Rows``. It holds no rows."""

    spec: Spec
    response: Response
    fixed: Columns
    random: tuple[RandomTerm, ...]
    residual: Within | None
    dispersion: Columns | None
    zero_inflation: Columns | None
    factors: dict[str, Factor]
    """The grouping factors that have columns, by name."""
    variables: dict[str, Variable]
    plan: Plan
    learnt: Learnt
    clocks: Clocks = field(default_factory=dict)

    @property
    def support(self) -> str:
        return self.plan.support

    @property
    def unit(self) -> Factor | None:
        """The residual's factor, or else the one with the most levels."""
        if self.residual is not None:
            return self.residual.factor
        return max(self.factors.values(), key=lambda factor: factor.size, default=None)

    @property
    def withins(self) -> list[Within | None]:
        """Each random term's structure, and then the residual's."""
        return [*(term.within for term in self.random), self.residual]

    @property
    def named_units(self) -> str | None:
        """Units whose labels parameters carry, such as id in y ~ factor(id) with ar1(t | id)."""
        named = {name: len(x.levels) for name, x in self.variables.items() if x.levels}
        named |= {x.by: len(x.by_labels) for x in self.withins if x and x.by}
        units = [self.unit.columns] if self.unit else []
        # No formula tells id in id:week from site in site:id, but their names and sizes do.
        for factor in self.factors.values():
            units += [(x,) for x in factor.columns if x in named and self._identifies(x, named[x])]
        for node in needed(self.plan.predictors()):
            if node.calls(*HISTORIES, *UNIT_MEANS):
                units.append(tuple(bare(x).text for x in index_and_unit(node)[1]))
        for columns in filter(None, units):
            if all(name in named for name in columns):
                return " and of ".join(columns)
            # In site:id, one column may all but tell the units apart.
            sizes = (x.size for x in self.factors.values() if set(x.columns) == set(columns))
            finest = max(columns, key=lambda name: named.get(name, 0))
            if 2 * named.get(finest, 0) > next(sizes, np.inf):
                return finest
        return None

    def _identifies(self, name: str, size: int) -> bool:
        """Whether a grouping column is named for people, or is an id with the most levels."""
        if not names_identifier(name):
            return False
        stem = re.sub(r"(?i)^p(at)?id$|[\W_]?id$", "", name)
        if not stem or names_identifier(stem):
            return True
        beside = [x.split_labels() for x in self.factors.values() if name in x.columns]
        # A file without rows has no labels, and passed this when it was written.
        labelled = all(len(x.labels) for x in self.factors.values())
        return labelled and all(x.nunique().max() <= size for x in beside)

    def apply(
        self,
        data: Any,
        *,
        response: bool = False,
        random: bool = True,
        residual: bool = True,
        dispersion: bool = True,
        history: Any = None,
    ) -> Rows:
        """New rows, coded as those of the fit were. Rows with missing values are dropped.

        Each flag says whether to code that part; ``random=False`` leaves out the residual too,
        as does a table without its index. Absent grouping columns mean one unseen unit. Lags come
        from a column named as the lag, or else from the rows of ``history`` and ``data``.
        """
        present = {str(name) for name in column_names(data)}
        plan = self._part(present, response, random, residual, dispersion)
        return coded_rows(self._table(data, present, plan, history, response), self, plan)

    def written(self, data: Any, *, history: Any = None, part: str = "fixed") -> Array:
        """(n, P) columns as written, all of ``all_names``, for the complete rows.

        ``part`` is "fixed", "zero_inflation" or "dispersion".
        """
        table = self._complete(data, history, part)
        return written_matrix(table, getattr(self, part), self.learnt)

    def estimable(self, written: Array, part: str = "fixed") -> Mask:
        """Which rows like those of ``written``, or sums of them, the data can estimate."""
        return estimable(getattr(self, part), written)

    def inestimable(self, data: Any, part: str, history: Any = None) -> pd.Index:
        """The labels of the complete rows at which the data cannot estimate a part."""
        table = self._complete(data, history, part)
        written = written_matrix(table, getattr(self, part), self.learnt)
        return table.index[~self.estimable(written, part)]

    def redundant(self, *parts: str) -> list[str]:
        """Those of some parts that have redundant columns."""
        return [part for part in parts if (own := getattr(self, part)) and own.dropped]

    def _complete(self, data: Any, history: Any, part: str) -> Table:
        terms = self.plan.formula.fixed if part == "fixed" else getattr(self.plan, part)
        plan = Plan(Formula((), "", terms, (), ()), self.support)
        return self._table(data, {str(name) for name in column_names(data)}, plan, history, False)

    def _part(
        self, present: set[str], response: bool, random: bool, residual: bool, dispersion: bool
    ) -> Plan:
        plan, formula = self.plan, self.plan.formula
        if plan.residual is not None and not response:
            located = inputs(locators(plan.residual))
            residual = residual and all(node.text in present for node in located)
        return replace(
            plan,
            formula=replace(
                formula,
                response=formula.response if response else (),
                random=formula.random if random else (),
            ),
            residual=plan.residual if random and residual else None,
            dispersion=plan.dispersion if dispersion else None,
            weights=plan.weights if response or self.spec.weights in present else None,
            probability_weights=plan.probability_weights if response else None,
        )

    def _table(
        self, data: Any, present: set[str], plan: Plan, history: Any, weighted: bool
    ) -> Table:
        units = [node for group in plan.groups() for node in group if bare(node).text in present]
        wanted = [*plan.measured(), *units]
        nodes = list(dict.fromkeys(needed(wanted, present)))
        lags = [node for node in nodes if node.calls(*HISTORIES)]
        names = names_in(nodes)
        if history is not None:
            # A variable that is only lagged may be known from the history alone.
            lagged = inputs(lag.args[0] for lag in lags if lag.calls("lag"))
            optional = {node.text for node in set(lagged) - set(inputs(wanted, HISTORIES))}
            names = [name for name in names if name in present or name not in optional]
        source = select(data, [*names, *names_in(plan.weightings())]).by_clocks(self.clocks)
        table = past = Table.read(source)
        if history is not None and lags:
            past = joined(select(history, names_in(needed(lags))).by_clocks(self.clocks), source)
        for lag in lags:
            past = with_history(past, lag, self.learnt, repeats=history is not None)
            table.columns[lag.text] = past.columns[lag.text].take(np.arange(-table.n, 0))
        return complete(table, plan, self.learnt, wanted, weighted)


def complete(table: Table, plan: Plan, learnt: Learnt, nodes: list[Node], weighted: bool) -> Table:
    """The rows that have all that ``nodes`` need and, if ``weighted``, some weight or trials."""
    lost = any_of(*(_missing(table, node) for node in nodes))
    for node in plan.weightings() if weighted else ():
        weights = table.columns[node.text]
        lost = any_of(lost, weights.missing, weights.numbers(node.text) == 0)
    if len(plan.formula.response) == 2:
        yes, no = (table.numbers(node, learnt) for node in plan.formula.response)
        lost = any_of(lost, (yes == 0) & (no == 0))
    return table.without(lost)


def _missing(table: Table, node: Node) -> Mask | None:
    if node.text in table.columns and node.kind != "constant":
        return table.columns[node.text].missing
    return any_of(*(_missing(table, argument) for argument in node.args))


def coded_rows(table: Table, coding: Coding, plan: Plan) -> Rows:
    """The parts of the model that ``plan`` has, for complete rows."""
    learnt, formula = coding.learnt, plan.formula
    weights = coded_weights(table, plan.weights, learnt, trials=plan.support == "binomial")
    y = trials = residual = None
    if formula.response:
        y, trials = coded_response(table, plan, learnt, coding.response, weights)
    if plan.support == "binomial" and weights is not None:
        trials, weights = weights, None
    pairs = zip(formula.random, coding.random, strict=False)
    random = tuple(_term_rows(table, typed, term, learnt) for typed, term in pairs)
    if plan.residual is not None and coding.residual is not None:
        group = group_codes(table, plan.residual.group, learnt, coding.residual.factor.labels)
        residual = TermRows(group, None, sites(table, plan.residual, learnt, coding.residual))
    offsets = [table.numbers(node, learnt) for node in formula.offsets]
    dispersion = coding.dispersion if plan.dispersion else None
    inflation = coding.zero_inflation
    return Rows(
        index=table.index,
        X=working_matrix(table, coding.fixed, learnt),
        y=y,
        trials=trials,
        weights=weights,
        offset=np.sum(offsets, axis=0) if offsets else None,
        random=random,
        residual=residual,
        dispersion=None if dispersion is None else working_matrix(table, dispersion, learnt),
        zero_inflation=None if inflation is None else working_matrix(table, inflation, learnt),
        probability_weights=coded_weights(table, plan.probability_weights, learnt, trials=False),
    )


def _term_rows(table: Table, typed: Random, term: RandomTerm, learnt: Learnt) -> TermRows:
    group = group_codes(table, typed.group, learnt, term.factor.labels)
    Z = working_matrix(table, term.columns, learnt)
    if typed.structured is None or term.within is None:
        return TermRows(group, Z)
    return TermRows(group, Z, sites(table, typed.structured, learnt, term.within))
