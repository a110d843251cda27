"""The mean response over time: the model's, through marginal means, and the data's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes, Mask
from longmix.design import Design
from longmix.errors import ModelError, listing
from longmix.estimands.means import MarginalMeans, usual_average
from longmix.estimands.response import is_linear
from longmix.exploration.moments import broken_line
from longmix.results.pictures.course import Course
from longmix.results.pictures.movers import Movers, find_movers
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
    movers = find_movers(course, {*by, *held}, how.average in (None, "observed"))
    names = [*movers.clocks, *movers.drifting, *by]
    design, thinned = _averaged_rows(course, how, {*names, *held})
    how = replace(how, average="observed") if movers.mixed else how
    everyone = list(range(len(labels)))
    pieces, meaning = [], ""
    for groups in [[g] for g in everyone] if movers.by_group else [everyone]:
        rows = np.flatnonzero(np.isin(course.groups[0], groups))
        at = {**held, **{name: labels[groups].tolist() for name in by}}
        for times, own in _settings(course, movers, rows):
            if movers.mixed:
                design = course.design.subset(_occasion(course, rows, times[0]))
            table = _table(course, design, names, at | own, how)
            shape = (len(course.scores[0]), len(groups) if by else 1, -1, len(_COLUMNS))
            pieces.append(_cells(table[_COLUMNS].to_numpy().reshape(shape), groups, times))
            meaning = meaning or table.notes[0]
    apart = labels.name is None or by or movers.by_group
    cautions = [
        "" if apart else f"The model does not use {labels.name}, so its groups share one mean."
    ]
    if movers.drifting:
        cautions.append(f"The mean at each {course.index} is taken for {listing(movers.drifting)}.")
    if movers.mixed:
        thinned = ""
        cautions.append(
            f"Each mean is over up to {_most_rows(course):,} of its own group's rows at that "
            f"{course.index}, with their {listing(movers.mixed)}."
        )
    return pd.concat(pieces).sort_index().reset_index(), meaning, [thinned, *cautions]


def observed_means(course: Course, values: Array) -> pd.DataFrame:
    """``group, time, estimate``: the mean in each group and occasion, by any frequency weights."""
    copies = course.model.copies(course.rows)
    table = pd.DataFrame({"time": course.times[0], "estimate": values * copies, "copies": copies})
    means = table.assign(group=course.groups[0]).groupby(["group", course.occasion]).mean()
    means["estimate"] /= means.pop("copies")
    return means.reset_index("group").reset_index(drop=True)


def _table(course: Course, design: Design, names: list[str], at: Any, how: Averaging) -> Table:
    means = MarginalMeans(course.model, design, names, at, how.average, how.level)
    return course.state.means(means, how.conf_level, **how.method).table


def _cells(found: Array, groups: list[int], times: Array) -> pd.DataFrame:
    """Means, (categories, groups or 1, times or 1, 3), as a table."""
    index = pd.MultiIndex.from_product(
        [range(len(found)), groups, times], names=["category", "group", "time"]
    )
    found = np.broadcast_to(found, (len(found), len(groups), len(times), len(_COLUMNS)))
    return pd.DataFrame(found.reshape(len(index), -1), index, _COLUMNS)


def _settings(course: Course, movers: Movers, rows: Codes) -> list[tuple[Array, dict[str, Any]]]:
    """Values of ``at=``, each with the times that its cells are at, which span these rows'."""
    (times, scale), frame = course.times, course.design.frame
    most = _MOST_LABELS if len(scale.labels) else _GRID if movers.by_group else 2 * _GRID
    grid, places = _grid(times[rows], most)
    alone = movers.clocks == [scale.name] and not (movers.drifting or len(scale.labels))
    if movers.mixed:
        grid = _middles(course, rows)
        every, places = _grid(times[rows], len(rows))
        places = places[np.searchsorted(every, grid)]
    elif alone and not (course.coding.variables[scale.name].levels or scale.dates):
        # A curve may bend or jump at a visit, where it is also compared with the data.
        visits, even = _middles(course, rows), np.linspace(grid[0], grid[-1], _GRID)
        apart = np.abs(even[:, None] - visits).min(1) > 1e-9 * np.ptp(grid)
        grid = np.union1d(even[apart], visits)
        return [(grid, {scale.name: grid.tolist()})]
    table = frame[movers.clocks].iloc[course.design.kept[rows[places]]]
    for name in movers.drifting:
        values = course.column(name).numbers(name)
        means = observed_means(course, values)
        own = means[means["group"] == course.groups[0][rows[0]]]
        line = broken_line(grid, own["time"].to_numpy(), own["estimate"].to_numpy())
        # Continued beyond the occasions' means, a line must stay where logs and roots exist.
        least = values.min() if values.min() >= 0 else -np.inf
        table = table.assign(**{name: np.maximum(line, least)})
    if table.shape[1] == 1 and table.iloc[:, 0].is_unique and not movers.mixed:
        return [(grid, table.to_dict("list"))]
    if not (table.shape[1] or movers.mixed):
        return [(grid, {})]
    return [(grid[[k]], table.iloc[[k]].to_dict("list")) for k in range(len(grid))]


def _middles(course: Course, rows: Codes) -> Array:
    """The median time of these rows in each occasion."""
    times = pd.Series(course.times[0][rows]).groupby(course.occasion[rows])
    return times.quantile(interpolation="lower").to_numpy()


def _occasion(course: Course, rows: Codes, time: float) -> Mask:
    """Those of some rows that are in the occasion of a time, or a sample of them."""
    occasion = course.occasion[np.argmax(course.times[0] == time)]
    own = np.random.default_rng(0).permutation(rows[course.occasion[rows] == occasion])
    return np.isin(np.arange(course.rows.n), own[: _most_rows(course)])


def _most_rows(course: Course) -> int:
    return _ROWS_A_DRAW if course.is_posterior and not is_linear(course.model) else _ROWS


def _averaged_rows(course: Course, how: Averaging, stated: set[Any]) -> tuple[Design, str]:
    """The rows whose covariates are averaged over: all, or some evenly spaced in their effect."""
    design, columns = course.design, course.coding.fixed
    count = _most_rows(course)
    usual = usual_average(course.model)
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
