"""The mean response over time: the model's, through marginal means, and the data's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design import Design
from longmix.errors import ModelError, listing
from longmix.estimands.means import MarginalMeans
from longmix.estimands.response import is_linear
from longmix.linalg.panels import nests_in
from longmix.results.pictures.course import Course
from longmix.tables import Table

_GRID, _MOST_LABELS = 25, 200
_ROWS, _ROWS_A_DRAW = 2_000, 100
_COLUMNS = ["estimate", "lower", "upper"]


@dataclass(frozen=True)
class Averaging:
    """The arguments of ``emmeans``."""

    at: Any = None
    average: str | None = None
    level: str = "population"
    conf_level: float = 0.95
    method: Mapping[str, str] = field(default_factory=dict)
    """Any ``df`` and ``vcov``."""


def model_means(course: Course, how: Averaging) -> tuple[pd.DataFrame, str, list[str]]:
    """``category, group, time, estimate, lower, upper``, what those are, and any cautions."""
    labels, held = course.groups[1], {} if how.at is None else how.at
    if not isinstance(held, Mapping):
        raise ModelError(f'at={held!r} must be a dict of values, such as {{"age": 50}}.')
    by = [labels.name] if labels.name in course.coding.variables else []
    if {course.index, *by} & set(held):
        raise ModelError("at= holds other variables. The plot sets the time and the groups itself.")
    clocks = _clocks(course, {*by, *held})
    drifting = _drifting(course, {*clocks, *by, *held})
    grid, settings = _settings(course, clocks, drifting)
    clocks += drifting
    design, thinned = _averaged_rows(course, how, {*clocks, *by, *held})
    at = {**held, **{name: labels.tolist() for name in by}}
    tables = [_table(course, design, [*clocks, *by], at | own, how) for own in settings]
    shape = (len(course.scores[0]), len(labels), len(grid))
    cells = (shape[0], len(labels) if by else 1, -1, len(_COLUMNS))
    found = np.concatenate([x[_COLUMNS].to_numpy().reshape(cells) for x in tables], axis=2)
    index = pd.MultiIndex.from_product(
        [range(shape[0]), range(shape[1]), grid], names=["category", "group", "time"]
    )
    found = np.broadcast_to(found, (*shape, len(_COLUMNS))).reshape(len(index), -1)
    unused = f"The model does not use {labels.name}, so its groups share one mean."
    cautions = [thinned, unused if labels.name is not None and not by else ""]
    if drifting:
        cautions.append(f"The mean at each {course.index} is taken for {listing(drifting)}.")
    return pd.DataFrame(found, index, _COLUMNS).reset_index(), tables[0].notes[0], cautions


def observed_means(course: Course, values: Array) -> pd.DataFrame:
    """``group, time, estimate``: the mean over rows in each group and occasion."""
    table = pd.DataFrame({"group": course.groups[0], "time": course.times[0], "estimate": values})
    means = table.groupby(["group", course.occasion]).mean()
    return means.reset_index("group").reset_index(drop=True)


def _table(course: Course, design: Design, names: list[str], at: Any, how: Averaging) -> Table:
    means = MarginalMeans(course.model, design, names, at, how.average, how.level)
    return course.state.means(means, how.conf_level, **how.method).table


def _settings(
    course: Course, clocks: list[str], drifting: list[str]
) -> tuple[Array, list[dict[str, Any]]]:
    """The times to draw, and values of ``at=`` whose cells together cover them."""
    times, scale = course.times
    grid, places = _grid(times, _MOST_LABELS if len(scale.labels) else 2 * _GRID)
    alone = clocks == [scale.name] and not drifting
    if alone and not (course.coding.variables[scale.name].levels or scale.dates):
        grid = np.unique(np.linspace(grid[0], grid[-1], _GRID))
        return grid, [{scale.name: grid.tolist()}]
    rows = course.design.frame[clocks].iloc[course.design.kept[places]]
    for name in drifting:
        means = pd.Series(course.column(name).values).groupby(times).mean()
        rows = rows.assign(**{name: means.loc[grid].to_numpy()})
    if rows.shape[1] == 1 and rows.iloc[:, 0].is_unique:
        return grid, [rows.to_dict("list")]
    return grid, rows.to_dict("records") or [{}]


def _averaged_rows(course: Course, how: Averaging, stated: set[Any]) -> tuple[Design, str]:
    """The rows whose covariates are averaged over: all, or some evenly spaced in their effect."""
    design, columns = course.design, course.coding.fixed
    count = _ROWS_A_DRAW if course.is_posterior and not is_linear(course.model) else _ROWS
    usual = "equal" if course.model.family.support == "real" else "observed"
    numbers = any(not (x.levels or x.name in stated) for x in course.coding.variables.values())
    if (how.average or usual) != "observed" or design.nobs <= count or not numbers:
        return design, ""
    beta = (course.model.basis @ course.point.beta)[: len(columns.names)]
    for term, kept in columns.terms.items():
        if not stated.isdisjoint(columns.variables.get(term, ())):
            beta[list(kept)] = 0
    effect = course.rows.X @ np.linalg.solve(columns.basis, beta)
    effect += 0 if course.rows.offset is None else course.rows.offset
    # Rows that tie are shuffled, or a fixed stride could fall in step with the visits.
    order = np.random.default_rng(0).permutation(design.nobs)
    order = order[np.argsort(effect[order])]
    chosen = np.zeros(design.nobs, bool)
    chosen[order[((np.arange(count) + 0.5) * design.nobs / count).astype(int)]] = True
    return design.subset(chosen), f"The mean averages over a stratified sample of {count:,} rows."


def _grid(times: Array, most: int) -> tuple[Array, Codes]:
    """The distinct times, or some spread evenly over their range, and a row that has each."""
    first = pd.Series(times).drop_duplicates().sort_values()
    if len(first) > most:
        evenly = np.linspace(first.iloc[0], first.iloc[-1], most)
        first = first.iloc[np.unique(np.searchsorted(first, evenly).clip(max=len(first) - 1))]
    return first.to_numpy(), first.index.to_numpy()


def _clocks(course: Course, others: set[str]) -> list[str]:
    """The predictors that the time determines, such as itself and a column of its squares.

    Holding one of these at its mean while the time moved would draw a curve that no unit has.
    """
    names = _predictors(course, others)
    if set(names) <= {course.index}:
        return names
    codes, distinct = pd.factorize(course.times[0])
    order = None if len(distinct) <= len(codes) / 2 else np.argsort(course.times[0])

    def follows(values: Any) -> bool:
        if order is None:
            return nests_in(codes, values)
        # Von Neumann's ratio is about 2 for a column that has nothing to do with the order.
        x = values[order].astype(float)
        return bool(np.mean(np.diff(x) ** 2) < 0.1 * x.var())

    return [x for x in names if x == course.index or follows(course.column(x).values)]


def _drifting(course: Course, others: set[str]) -> list[str]:
    """Numbers that keep step with a time which the model's mean lacks, within each unit.

    Days on study or age do so with the visit's number. Held fixed, they would draw a flat line.
    """
    own, variables = course.coding.variables.get(str(course.index)), course.coding.variables
    if not course.has_units or (own is not None and own.fixed):
        return []
    unit = course.units[0]

    def within(values: Array) -> Array:
        return values - (np.bincount(unit, values) / np.maximum(np.bincount(unit), 1))[unit]

    def keeps_step(x: Array) -> bool:
        return bool(abs(x @ times) > 0.9 * np.linalg.norm(x) * np.linalg.norm(times))

    times, names = within(course.times[0]), _predictors(course, others)
    numbers = [x for x in names if not variables[x].levels and course.column(x).kind == "number"]
    return [x for x in numbers if keeps_step(within(course.column(x).numbers(x)))]


def _predictors(course: Course, others: set[str]) -> list[str]:
    """The time and the fixed effects' columns, less ``others``."""
    frame, variables = course.design.frame, course.coding.variables
    names = [x for x in variables if x in frame and x not in others]
    return [x for x in names if variables[x].fixed or x == course.index]
