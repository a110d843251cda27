"""Which of a model's columns is the time, and which sorts its units into groups."""

import re
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from longmix.design import Coding
from longmix.design.table import bare, inputs
from longmix.formula import Node
from longmix.formula.functions import HISTORIES, index_and_unit
from longmix.linalg.panels import nests_in

if TYPE_CHECKING:
    from longmix.results.pictures.course import Course

TIMELY = re.compile(
    r"time|visit|day|week|month|year|hour|minute|period|wave|occasion|session|date|trial"
    r"|(?<![a-z])(age|t|wk|yr)(?![a-z])",
    re.IGNORECASE,
)
_MOST_GROUPS = 6


def histories(coding: Coding) -> list[tuple[Node, ...]]:
    """The index, then the unit's columns, of each lag() and gap()."""
    nodes = inputs(coding.plan.predictors())
    found = [index_and_unit(node) for node in nodes if node.calls(*HISTORIES)]
    return [tuple(map(bare, (index, *unit))) for index, unit in found]


def guessed_index(course: "Course") -> str | None:
    """A structure's index; else the likest by name, as a random slope, and by parting the rows."""
    plan, frame = course.coding.plan, course.design.frame
    located = [typed.index for typed in reversed(plan.structures())]
    for nodes in [*located, *(arguments[:1] for arguments in histories(course.coding))]:
        if len(names := inputs(nodes, ())) == 1:
            return names[0].text
    factors = (x for term in plan.formula.random for x in term.effects.factors)
    slopes = {node.text for node in inputs(factors)} if course.has_units else set()

    def hints(name: str) -> tuple[bool, bool]:
        return bool(TIMELY.search(name)) or course.coding.variables[name].dates, name in slopes

    # Columns are read a rank at a time, since a model may have a great many.
    ranked = sorted((x for x in course.coding.variables if x in frame), key=hints, reverse=True)
    for rank, candidates in groupby(ranked, hints):
        merits = {name: merit for name in candidates if (merit := _merit(course, name, any(rank)))}
        if merits:
            return max(merits, key=merits.__getitem__)
    return None


def guessed_by(course: "Course") -> str | None:
    """A fixed factor that sorts whole units, for choice one that interacts with the time."""
    coding, index = course.coding, course.index
    partners = [x for names in coding.fixed.variables.values() if index in names for x in names]
    for name in dict.fromkeys([*partners, *coding.variables]):
        variable = coding.variables.get(name)
        if not (variable and variable.fixed and name != index and name in course.design.frame):
            continue
        most = _MOST_GROUPS if variable.levels else 2
        # The first rows rule out most covariates.
        if course.design.frame[name].iloc[course.design.kept[:100]].nunique() <= most:
            codes, distinct = pd.factorize(course.column(name).values)
            whole = not course.has_units or nests_in(course.units[0], codes)
            if whole and 1 < len(distinct) <= most:
                return name
    return None


def _merit(course: "Course", name: str, hinted: bool) -> tuple[bool, float] | None:
    """Whether units share a column's values, and how well it parts their rows; None if no time."""
    if not (hinted or course.has_units):
        return None
    codes, distinct = pd.factorize(course.column(name).values)
    if not course.has_units:
        return False, len(distinct)
    (unit, labels), n = course.units, course.rows.n
    # Any noisy covariate parts a unit's rows too, but is not shared between units.
    shared = len(distinct) <= n / min(2, len(labels))
    if not (hinted or shared) or nests_in(unit, codes):
        return None
    share = len(pd.unique(unit.astype(np.int64) * len(distinct) + codes)) / n
    scheduled = shared and share > 0.95
    return (scheduled, share) if hinted or scheduled else None
