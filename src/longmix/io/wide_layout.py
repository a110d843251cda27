"""Which columns of a wide table hold which measure, at which occasion."""

import re
from collections.abc import Sequence
from itertools import combinations

from longmix.errors import DataError, listing, suggestion
from longmix.io.frames import Names, as_names
from longmix.io.wide_names import (
    Series,
    find_series,
    looks_like_occasion,
    names_time,
    occasions_in,
    occasions_of,
)

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")

Layout = dict[str, dict[str, str]]
"""For each measure, its columns and the text of their occasions."""


def wide_layout(columns: Sequence[str], index: str, values: Names) -> Layout:
    """The layout of the measures in ``values``, or else of every set of numbered columns."""
    if len(listed := as_names(values)) > 1 and set(listed) <= set(columns):
        return _listed_layout(listed, index)
    dates = {column: column for column in columns if ISO_DATE.match(column)}
    if len(dates) > 1 and len(listed) < 2 and not any(occasions_of(m, columns, "") for m in listed):
        return {(listed or ["value"])[0]: dates}
    series = find_series(columns)
    measures = listed or list(dict.fromkeys(one.stem for one in series))
    nameless = [one for one in series if one.nameless or one.stem.casefold() == index.casefold()]
    if not measures:
        raise DataError(
            "No columns have names like Reaction.0, bp_week12 or visit3. Name the measure with "
            "values= (--values): values='bp' finds bp_before and bp_after. Or list its columns."
        )
    if not listed and len(series) == len(nameless) == 1:
        layout: Layout = {"value": {}}
    else:
        layout = _share_out(columns, measures, index)
    if len(layout) == len(nameless) == 1 and not any(layout.values()):
        found = occasions_in(nameless[0])
        _check_none_left({"": found}, columns)
        return dict.fromkeys(layout, found)
    _check_layout(layout, columns, series, guessed=not listed)
    _check_none_left(layout, columns)
    return layout


def _listed_layout(columns: list[str], index: str) -> Layout:
    """Columns that the user lists, as the measures that their names give or else as one."""
    series = find_series(columns)
    mixed = sum(names_time(one.stem) for one in series) > 1
    if sum(len(one.columns) for one in series) == len(columns) and not mixed:
        return wide_layout(columns, index, None)
    return {"value": {column: column for column in columns}}


def _share_out(columns: Sequence[str], measures: list[str], index: str) -> Layout:
    """Each measure's columns. The longest name chooses first, so bp does not take bp_sys_1."""
    near, free = _near(columns, measures), set(columns)
    layout: Layout = {measure: {} for measure in measures}
    in_turn = sorted(filter(None, measures), key=len, reverse=True)
    for measure in in_turn:
        layout[measure] = occasions_of(
            measure, [c for c in near[measure.casefold()] if c in free], index
        )
        free.difference_update(layout[measure])
    for measure in in_turn:
        left = [column for column in near[measure.casefold()] if column in free]
        layout[measure] = _in_any_case(measure, layout[measure], left, index)
        free.difference_update(layout[measure])
    return layout


def _near(columns: Sequence[str], measures: list[str]) -> dict[str, list[str]]:
    """The columns that start or end with each measure in any case, by one pass over them."""
    near: dict[str, list[str]] = {measure.casefold(): [] for measure in measures}
    lengths = set(map(len, measures))
    for column in columns:
        for end in near.keys() & {x.casefold() for k in lengths for x in (column[:k], column[-k:])}:
            near[end].append(column)
    return near


def _in_any_case(
    measure: str, found: dict[str, str], left: list[str], index: str
) -> dict[str, str]:
    """``found``, or if that is empty the columns that all spell the measure in one other case.

    Spellings that are mixed are refused, since a mistyped column would be lost.
    """
    starts = [column[: len(measure)] for column in left]
    for spelling in dict.fromkeys(x for x in starts if x.casefold() == measure.casefold()):
        if not found:
            found, measure = occasions_of(spelling, left, index), spelling
        elif spelling != measure:
            respelt = {measure + c[len(measure) :]: c for c in left if c.startswith(spelling)}
            again = occasions_of(measure, [*found, *respelt], index)
            for column in filter(again.__contains__, respelt):
                raise DataError(
                    f"{respelt[column]!r} differs in case from {next(iter(found))!r}, so it may or "
                    f"may not hold {measure}. Spell it {column!r}, or give it another name."
                )
    return found


def _check_none_left(layout: Layout, columns: Sequence[str]) -> None:
    """Refuse to make a covariate of what may be an occasion that is spelt another way."""
    taken = {column for found in layout.values() for column in found}
    left = [column for column in columns if column not in taken]
    near = _near(left, list(layout))
    for measure, found in layout.items():
        for column in near[measure.casefold()]:
            if looks_like_occasion(column, measure):
                raise DataError(
                    f"{column!r} may be an occasion, but is not spelt like {next(iter(found))!r}. "
                    "Rename it, or list the measure's columns in values= (--values)."
                )


def _check_layout(
    layout: Layout, columns: Sequence[str], series: list[Series], guessed: bool
) -> None:
    """Refuse a measure without columns, and a guess that takes cd4 and cd8 for occasions."""
    for measure in (measure for measure, found in layout.items() if not found):
        if "," in measure:
            parts = [part.strip() for part in measure.split(",")]
            raise DataError(
                f"No columns are named for {measure!r}. Give each name on its own: "
                f"values=[{','.join(map(repr, parts))}] (--values {' --values '.join(parts)})."
            )
        advice = suggestion(measure, [one.stem for one in series if one.stem])
        raise DataError(
            f"No columns have names like {measure}.1, {measure}_week2 or {measure}3. "
            f"{advice or f'List its columns in values= (--values), from {listing(columns)}.'}"
        )
    schedules = {frozenset(found.values()) for found in layout.values()}
    if guessed and any(a.isdisjoint(b) for a, b in combinations(schedules, 2)):
        raise DataError(
            f"{listing(layout)} look like measures, but not all at the same occasions. Name those "
            "that are with values= (--values)."
        )
