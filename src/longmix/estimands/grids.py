"""Weighted tables of the variables that marginal means average over."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.design import Design
from longmix.design.plan import locators
from longmix.design.response import represented
from longmix.design.table import Table, inputs
from longmix.errors import ModelError
from longmix.estimands.request import Request, Values
from longmix.formula import Node, Random
from longmix.simulation.effects import distinct_rows
from longmix.simulation.transitions import observed_table

MOST_COMBINATIONS = 1_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows with weights that add up to 1. Some weights may be negative."""

    columns: Mapping[str, Any]
    """pandas arrays, by name."""
    weights: Array

    @staticmethod
    def of(name: str, values: Values, weights: Iterable[float] | None = None) -> "Grid":
        shares = np.ones(len(values)) if weights is None else np.fromiter(weights, float)
        series = pd.Series(values)
        if isinstance(values[0], str):
            series = series.astype("category")
        return Grid({name: series.array}, shares / shares.sum())

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Any) -> "Grid":
        return Grid({name: x[rows] for name, x in self.columns.items()}, self.weights[rows])

    def __mul__(self, other: "Grid") -> "Grid":
        """Every pair of rows, with this grid's varying fastest."""
        slow, fast = np.divmod(np.arange(len(self) * len(other)), len(self))
        first, second = self.take(fast), other.take(slow)
        return Grid({**first.columns, **second.columns}, first.weights * second.weights)


def product(grids: Iterable[Grid]) -> Grid:
    grids = list(grids)
    if (count := np.prod([float(len(grid)) for grid in grids])) > MOST_COMBINATIONS:
        names = [name for grid in grids if len(grid) > 1 for name in grid.columns]
        raise ModelError(
            f"Averaging over {', '.join(names)} takes {count:,.0f} combinations, and the limit is "
            f'{MOST_COMBINATIONS:,}. Hold some with at=, or use average="observed".'
        )
    return reduce(Grid.__mul__, grids, Grid({}, np.ones(1)))


class Grids:
    """The grids of one request, over variables other than those that it names."""

    def __init__(self, design: Design, request: Request) -> None:
        self.design, self.request, self.variables = design, request, design.coding.variables
        plan = design.coding.plan
        inflation = () if plan.zero_inflation is None else plan.zero_inflation.terms
        offsets = [(node,) for node in plan.formula.offsets]
        terms = [*plan.formula.fixed.terms, *inflation, *offsets]
        self.terms = [self._others(term) for term in terms]
        """The variables of each term that the linear predictors add up."""
        self.fixed = list(dict.fromkeys(name for term in self.terms for name in term))

    def effects(self, random: Collection[Random]) -> tuple[list[str], list[str]]:
        """The variables in some terms' Z, and those that index their variances."""
        located = [node for term in random if term.structured for node in locators(term.structured)]
        if any(node.text == self.request.trend for node in inputs(located)):
            raise ModelError(
                f"A latent term's variance changes from one {self.request.trend} to the next, so "
                'the population mean has no slope. Use level="typical", or compare means at=.'
            )
        slopes = [node for term in random for node in term.effects.factors]
        return self._others(slopes), self._others(located)

    def occasions(self, name: str) -> Grid:
        """The values of an index at which a latent term has a variance, unless ``at=`` sets it."""
        if name in self.request.held:
            return Grid.of(name, self.request.held[name])
        seen = self._frequencies([name])
        equal = self.request.average == "equal"
        return Grid(seen.columns, np.full(len(seen), 1 / len(seen))) if equal else seen

    def additive(self) -> Grid:
        """A small grid on which every term has its average over the whole reference grid.

        A term depends on few variables. So its average needs only rows where those vary and the
        rest stay at an anchor, and inclusion and exclusion cancels the anchors' share.
        """
        if self.request.average == "observed":
            return self.observed(self.fixed)
        anchor = self.whole(self.fixed, anchor=True)
        varying = {name for name in self.fixed if len(self._single(name)) > 1}
        family = {subset for term in self.terms for subset in _subsets(varying.intersection(term))}
        signs: Counter[tuple[str, ...]] = Counter()
        for larger in sorted(family | {()}):
            signs.update({part: (-1) ** (len(larger) - len(part)) for part in _subsets(larger)})
        parts = [(anchor * self.whole(names), sign) for names, sign in signs.items() if sign]
        columns = {
            name: pd.concat([pd.Series(grid.columns[name]) for grid, _ in parts]).array
            for name in self.fixed
        }
        return Grid(columns, np.concatenate([sign * grid.weights for grid, sign in parts]))

    def whole(self, names: Collection[str], anchor: bool = False) -> Grid:
        """All combinations of some variables' levels, or only the first, with numbers at means."""
        if anchor:
            firsts = {name: self._single(name).columns[name][:1] for name in names}
            return Grid(firsts, np.ones(1))
        free = [x for x in names if x not in self.request.held and self.variables[x].levels]
        if self.request.average == "proportional" and len(free) > 1:
            rest = product(self._single(x) for x in names if x not in free)
            return self._frequencies(free) * rest
        return product(map(self._single, names))

    def observed(self, names: Collection[str]) -> Grid:
        """The rows used, but with what ``at=`` holds."""
        held = self.request.held
        free = self._frequencies([name for name in names if name not in held])
        return free * product(Grid.of(name, held[name]) for name in names if name in held)

    def _others(self, nodes: Iterable[Node]) -> list[str]:
        constants = {"pi"}.difference(self.variables)
        return [x.text for x in inputs(nodes) if x.text not in {*self.request.named, *constants}]

    def _single(self, name: str) -> Grid:
        variable, proportional = self.variables[name], self.request.average == "proportional"
        values = self.request.held.get(name) or variable.levels or (variable.mean,)
        if variable.levels is None or not proportional:
            return Grid.of(name, values)
        counts = dict(zip(variable.levels, variable.counts, strict=True))
        return Grid.of(name, values, (counts[value] for value in values))

    def _frequencies(self, names: list[str]) -> Grid:
        """The distinct combinations of some variables in the rows used, with their shares."""
        if not names:
            return product([])
        examples, places = distinct_rows(self._used[name] for name in names)
        columns = {name: pd.Series(self._used[name][examples]).array for name in names}
        totals = np.bincount(places, self._copies)
        return Grid(columns, totals / totals.sum())

    @cached_property
    def _table(self) -> Table:
        table = observed_table(self.design)
        return table.without(~np.isin(np.arange(table.n), self.design.kept, kind="table"))

    @property
    def _copies(self) -> Array | None:
        """As in the table, since GEE's rows have any probability weights multiplied in."""
        return represented(self._table, self.design.coding.plan)

    @cached_property
    def _used(self) -> dict[str, Any]:
        """Every input at the rows used, lags and unit means included, typed as ``Grid.of`` does."""
        coding, found = self.design.coding, {}
        for node in inputs(coding.plan.measured()):
            column = self._table.column(node, coding.learnt)
            if column.levels is not None:
                labels = Grid.of(node.text, tuple(column.levels.tolist())).columns[node.text]
                found[node.text] = labels[column.values]
            else:
                found[node.text] = column.values
        return found


def _subsets(names: Collection[str]) -> list[tuple[str, ...]]:
    return [part for size in range(len(names) + 1) for part in combinations(sorted(names), size)]
