"""The predictors that move along a mean curve.

Holding one at its mean while the time or the group changed would draw a curve that no unit has.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design.table import inputs
from longmix.estimands.response import is_linear
from longmix.linalg.panels import nests_in
from longmix.results.pictures.course import AS_GIVEN, Course


class Movers(NamedTuple):
    clocks: list[str]
    """Those that time and group determine, such as the time, or its product with an arm."""
    drifting: list[str]
    """Numbers that are set at their mean in each group and occasion."""
    mixed: list[str]
    """Those that no mean can stand for, so that each group and occasion's own rows are averaged."""
    by_group: bool
    """Whether groups need values of their own."""


def find_movers(course: Course, stated: set[Any], may_mix: bool) -> Movers:
    variables, (group, labels) = course.coding.variables, course.groups
    names = [x for x in variables if x not in stated and (variables[x].fixed or x == course.index)]
    columns = [x for x in names if x in course.design.frame]
    shared = clocks = columns
    if set(columns) - {course.index}:
        follows = _follower(course, np.zeros_like(group))
        shared = clocks = [x for x in columns if x == course.index or follows(x)]
        if len(labels) > 1:
            follows = _follower(course, group)
            clocks = [x for x in columns if x in shared or follows(x)]
    rest = [x for x in columns if x not in clocks]
    nodes = [x for x in inputs(course.coding.plan.predictors()) if x.text in names]
    moving = [x.text for x in nodes if x.calls("lag", "gap", "within")]
    # The groups may have been cut from a predictor, as data.age > 50 is.
    moving += [x for x in rest if x + AS_GIVEN == labels.name]
    lags = [] if is_linear(course.model) else [x.text for x in nodes if x.calls("lag")]
    mixed = [x for x in moving if may_mix and (variables[x].levels or x in lags)]
    moving += [x for x in _in_step(course, rest) if x not in moving]
    drifting = [x for x in moving if not (variables[x].levels or x in mixed)]
    return Movers(clocks, drifting, mixed, bool(drifting or mixed or clocks != shared))


def _follower(course: Course, group: Codes) -> Callable[[str], bool]:
    """A test of whether the time determines a column, within each group."""
    times = course.times[0]
    cells = _crossed(group, times)
    order = None if cells.max() < len(cells) // 2 else np.lexsort((times, group))

    def follows(name: str) -> bool:
        values = course.column(name).values
        if order is None:
            return nests_in(cells, values)
        if nests_in(group, values):
            return True
        # Von Neumann's ratio is about 2 for a column that has nothing to do with the order.
        x = _centred(values.astype(float), group)[order]
        steps = np.diff(x)[np.diff(group[order]) == 0]
        return bool(np.mean(steps**2) < 0.1 * x.var())

    return follows


def _in_step(course: Course, names: list[str]) -> list[str]:
    """Numbers that keep step with the time within units.

    Some are determined by it within groups that are not drawn. Others stand in for a time that the
    model's mean lacks, as days on study or age do for the visit's number.
    """
    if not course.has_units:
        return []
    variables, unit = course.coding.variables, course.units[0]
    strata, numbers = course.groups[0], []
    for name in names:
        x, column = variables[name], course.column(name)
        if not nests_in(unit, column.values):
            numbers += [name] if column.kind == "number" and not x.levels else []
        elif x.levels or (not x.dates and np.isin(column.values, [x.low or 0, x.high or 0]).all()):
            strata = _crossed(strata, column.values)
    if not numbers:
        return []
    follows, times = _follower(course, strata), _centred(course.times[0], unit)
    absent = not (course.index in variables and variables[str(course.index)].fixed)

    def keeps_step(name: str) -> bool:
        x = _centred(course.column(name).numbers(name), unit)
        return bool(abs(x @ times) > 0.9 * np.linalg.norm(x) * np.linalg.norm(times))

    return [x for x in numbers if follows(x) or (absent and keeps_step(x))]


def _crossed(group: Codes, values: Any) -> Codes:
    codes, distinct = pd.factorize(values)
    return np.asarray(pd.factorize(group.astype(np.int64) * len(distinct) + codes)[0])


def _centred(values: Array, group: Codes) -> Array:
    return values - (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]
