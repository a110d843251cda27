"""The mean response over time: the model's, through marginal means, and the data's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design import Design
from longmix.errors import ModelError
from longmix.estimands.means import MarginalMeans
from longmix.estimands.response import is_linear
from longmix.linalg.panels import nests_in
from longmix.plots.style import window_labels
from longmix.results.means.estimated import EstimatedMeans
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
    df: str | None = None
    vcov: str | None = None


def model_means(course: Course, how: Averaging) -> tuple[pd.DataFrame, str, list[str]]:
    """``category, group, time, estimate, lower, upper``, what those are, and any cautions."""
    labels, held = course.groups[1], {} if how.at is None else how.at
    if not isinstance(held, Mapping):
        raise ModelError(f'at={held!r} must be a dict of values, such as {{"age": 50}}.')
    by = [labels.name] * (labels.name in course.coding.variables)
    if {course.index, *by} & set(held):
        raise ModelError("at= holds other variables. The plot sets the time and the groups itself.")
    clocks = _clocks(course, {*by, *held})
    grid, settings = _settings(course, clocks)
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
    cautions = [thinned, unused * (labels.name is not None and not by)]
    return pd.DataFrame(found, index, _COLUMNS).reset_index(), tables[0].notes[0], cautions


def observed_means(course: Course, values: Array, occasion: Codes) -> pd.DataFrame:
    """``group, time, estimate``: the mean over rows in each group and occasion."""
    table = pd.DataFrame({"group": course.groups[0], "time": course.times[0], "estimate": values})
    means = table.groupby(["group", occasion]).mean()
    return means.reset_index("group").reset_index(drop=True)


def occasions(course: Course) -> tuple[Codes, pd.Index, Codes]:
    """Each row's occasion, the occasions' labels, and the rows in unit and time order."""
    visits, scale = course.visits(np.arange(course.rows.n, dtype=float)), course.times[1]
    order, occasion = visits.y.astype(np.intp), np.empty(course.rows.n, np.intp)
    occasion[order] = visits.occasion
    if visits.scheduled and not (len(scale.labels) or scale.dates):
        return occasion, visits.occasions.map("{:.6g}".format).rename(scale.name), order
    labels = window_labels(visits.time, visits.occasion, scale)
    return occasion, labels.rename(scale.name) if visits.scheduled else labels, order


def _table(course: Course, design: Design, names: list[str], at: Any, how: Averaging) -> Table:
    result: Any = course.result
    means = MarginalMeans(course.model, design, names, at, how.average, how.level)
    if course.is_posterior:
        return result._drawn_means(means, how.conf_level).table
    return EstimatedMeans(means, result._state.wald(how.df, how.vcov), how.conf_level).table


def _settings(course: Course, clocks: list[str]) -> tuple[Array, list[dict[str, Any]]]:
    """The times to draw, and values of ``at=`` whose cells together cover them."""
    times, scale = course.times
    grid, places = _grid(times, _MOST_LABELS if len(scale.labels) else 2 * _GRID)
    if clocks == [scale.name] and not (course.coding.variables[scale.name].levels or scale.dates):
        grid = np.unique(np.linspace(grid[0], grid[-1], _GRID))
        return grid, [{scale.name: grid.tolist()}]
    rows = course.design.frame[clocks].iloc[course.design.kept[places]]
    if len(clocks) == 1 and rows[clocks[0]].is_unique:
        return grid, [rows.to_dict("list")]
    return grid, rows.to_dict("records") or [{}]


def _averaged_rows(course: Course, how: Averaging, stated: set[Any]) -> tuple[Design, str]:
    """The rows whose covariates are averaged over: all, or some evenly spaced in their effect."""
    design, columns, result = course.design, course.coding.fixed, course.result
    count = _ROWS_A_DRAW if course.is_posterior and not is_linear(course.model) else _ROWS
    usual = "equal" if course.model.family.support == "real" else "observed"
    numbers = any(not (x.levels or x.name in stated) for x in course.coding.variables.values())
    if (how.average or usual) != "observed" or design.nobs <= count or not numbers:
        return design, ""
    coef = result.fixed["mean"] if course.is_posterior else result.coef  # type: ignore[attr-defined]
    beta = coef.to_numpy(copy=True)[: len(columns.names)]
    for term, kept in columns.terms.items():
        beta[list(kept)] *= stated.isdisjoint(columns.variables.get(term, ()))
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
    times, frame = course.times[0], course.design.frame
    codes, distinct = pd.factorize(times)
    repeated, found = len(distinct) <= len(times) / 2, []
    order = slice(None) if repeated else np.argsort(times)
    for name, variable in course.coding.variables.items():
        if name in others or name not in frame or not (variable.fixed or name == course.index):
            continue
        values = course.column(name).values
        if name == course.index:
            follows = True
        elif repeated:
            follows = nests_in(codes, pd.factorize(values)[0])
        else:
            # Von Neumann's ratio is about 2 for a column that has nothing to do with the order.
            x = values[order].astype(float)
            follows = bool(np.mean(np.diff(x) ** 2) < 0.1 * x.var())
        found += [name] * follows
    return found
