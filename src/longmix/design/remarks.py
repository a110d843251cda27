"""What a summary should say about the coding, and what deserves a warning."""

import re
from collections.abc import Iterator

import numpy as np

from longmix.arrays import Array
from longmix.design.coding import Coding
from longmix.design.plan import needed
from longmix.design.records import Columns, Rows, Within
from longmix.design.summaries import tally
from longmix.design.table import Table, bare, label_text, name_of
from longmix.design.written import levels_key
from longmix.errors import counted, listing, plural
from longmix.formula import quote
from longmix.formula.functions import HISTORIES, index_and_unit
from longmix.io.labels import censored_among_numbers
from longmix.parallel import Chunks, add_up

_FIRST_DATE, _LAST_DATE = 1900_00_00, 2100_00_00
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]?(\d\d?[-/.]|[A-Za-z]{3}[- ]?)\d\d")


def notes(coding: Coding) -> Iterator[str]:
    references = {
        f"{bare(node).text} = {label_text(levels.labels[0])}": None
        for node in coding.plan.predictors()
        if (levels := coding.learnt.get(levels_key(node)))
    }
    if references:
        yield f"Reference {plural('level', len(references))}: {', '.join(references)}."
    name, categories = coding.response.name, coding.response.categories
    if categories and coding.support == "binomial":
        yield f"The event is {name} = {categories[1]}."
    elif categories and coding.support == "ordinal":
        yield f"The order of {name} is {' < '.join(categories)}."
    elif categories:
        yield f"The reference category is {name} = {categories[0]}."
    matrices = {
        "fixed effects": coding.fixed,
        "dispersion model": coding.dispersion,
        "zero-inflation model": coding.zero_inflation,
    }
    for part, columns in matrices.items():
        if columns is not None and columns.dropped:
            yield f"Dropped from the {part} as redundant: {listing(columns.dropped, 30)}."
    for within in coding.withins:
        if within is not None and within.structure.index == "grid":
            yield from _steps(within)


def _steps(within: Within) -> Iterator[str]:
    occasions, index = within.structure.occasions, within.index[0]
    assert within.axis is not None
    numeric, steps = within.axis.levels is None, np.diff(occasions.positions[0])
    one = f"One step of {within.text} is {occasions.scale:g} in {index}"
    if within.structure.mirror is not None or any(even for _, even in occasions.levels):
        where = within.text if occasions.even else f"some levels of {within.text}"
        yield (
            f"In {where}, all lags within units are even numbers of steps, "
            "so the data leave the sign of a one-step correlation open."
        )
    if numeric and occasions.gap > 1 and not 0 < len(occasions.labels) <= 2 * occasions.largest:
        yield (
            f"{one}, and a unit's rows are typically {occasions.gap:g} steps apart. Units do not "
            "share their occasions: car1 suits real times, and a visit number counts visits."
        )
        return
    if (steps == 1).all():
        if numeric and occasions.scale != 1:
            yield f"{one}."
        return
    apart = (
        f"{listing(map(label_text, occasions.labels))} are "
        f"{listing(f'{step:.0f}' for step in steps)} steps apart"
    )
    if numeric:
        head, _, tail = within.text.partition("(")
        visits = f"{head}({tail.replace(quote(index), f'factor({quote(index)})', 1)}"
        yield f"{one}, so {apart}. {visits} counts visits instead, as SAS and mmrm do."
    else:
        yield f"In {within.text}, categories that no row has count as steps, so {apart}."


def warnings(coding: Coding, parts: Chunks[Rows], n: int) -> Iterator[str]:
    """Random effects have mean zero, so one with no fixed counterpart forces that on the data."""
    centred = coding.fixed.centre is not None
    written = {*coding.fixed.names, "Intercept"} if centred else set(coding.fixed.names)
    for place, term in enumerate(coding.random):
        if written.issuperset(term.columns.names) or (term.within and term.within.structure.walk):
            continue
        # In (0 + f | id) the effects share the intercept as their mean.
        if "Intercept" in written and _are_indicators(term.columns):
            continue
        # The fixed columns may span an effect under other names, as poly(t, 2) does t.
        left = add_up(parts.map(_products, place, centred))
        to_written = np.linalg.inv(term.columns.basis)
        outside = to_written.T @ (left[0] / n - left[1].T @ left[1] / n**2) @ to_written
        lacking = outside.diagonal() > 1e-6 * to_written.diagonal() ** 2
        names = [x for x in np.array(term.columns.names)[lacking].tolist() if x not in written]
        effects = ["intercept"] if "Intercept" in names else []
        if slopes := [name for name in names if name != "Intercept"]:
            effects.append(f"slope for {listing(slopes)}")
        if effects:
            yield (
                f"{term.text} has a random {listing(effects)}, but the model has no fixed one, so "
                "its mean is forced to zero and its variance absorbs the mean. Add the fixed "
                "term unless that is meant."
            )


def _are_indicators(columns: Columns) -> bool:
    """Whether they are one for each level of a factor, or each cell of several."""
    factors = {name for term in columns.factors.values() for name in term}
    return len(columns.terms) == 1 and bool(factors) and factors <= set(columns.categorical)


def disguises(coding: Coding, tables: Chunks[Table]) -> Iterator[str]:
    """Columns that seem to be of another kind than their type says."""
    for node in dict.fromkeys(coding.plan.predictors()):
        levels = coding.learnt.get(levels_key(node)) if node.kind == "name" else None
        if levels and (odd := censored_among_numbers(levels.labels)):
            yield (
                f"{node.text} holds numbers and also {listing(map(repr, odd), 3)}, and is fitted "
                f"as {len(levels.labels):,} categories. If it is a measurement, convert it to "
                f"numbers; if not, write factor({quote(node.text)})."
            )
    yield from _dates_as_labels(coding, tables)
    for name in _distances(coding):
        found = tables.map(_months, name)
        if None not in found and len(set().union(*filter(None, found))) > 1:
            yield (
                f"{name} seems to hold dates written as 20240131, but is taken as plain numbers, "
                "so a month's last day lies 70 or more before the next. If they are dates, write "
                f'them as 2024-01-31, or convert them with pandas.to_datetime(format="%Y%m%d").'
            )


def _dates_as_labels(coding: Coding, tables: Chunks[Table]) -> Iterator[str]:
    """Text dates in a fixed term that are too many to be the labels of visits."""
    unit = coding.unit
    for node in coding.plan.formula.fixed.factors:
        levels = coding.learnt.get(levels_key(node)) if node.kind == "name" else None
        if not (unit and unit.columns and levels and _DATE.match(str(levels.labels[0]))):
            continue
        group = next(x for x in coding.plan.groups() if name_of(x) == unit.name)
        most = tally(tables, group, coding.learnt).counts.max()
        if len(levels.labels) > 2 * most and tally(tables, (node,), {}).kind == "text":
            yield (
                f"{node.text} is text that looks like dates, and is fitted as "
                f"{len(levels.labels):,} categories, though no {unit.name} has more than "
                f"{counted(most, 'row')}. For a trend, convert it with pd.to_datetime; for "
                f"categories, write factor({quote(node.text)})."
            )


def _distances(coding: Coding) -> list[str]:
    """The columns whose differences matter, and that may lie among dates of eight digits."""
    names = [x.name for x in coding.variables.values() if (x.low or 0) > _FIRST_DATE]
    for within in coding.withins:
        if within and within.axis and within.axis.levels is None:
            names += within.index if within.structure.index in ("grid", "line", "space") else ()
    for node in needed(coding.plan.predictors()) if coding.learnt else ():
        if node.calls(*HISTORIES):
            names.append(index_and_unit(node)[0].text)
    return list(dict.fromkeys(names))


def _months(table: Table, name: str) -> set[int] | None:
    """The months of a column in which every number is a date such as 20240131, or else None."""
    if (column := table.columns.get(name)) is None or column.kind != "number":
        return None
    values = column.present(column.values)
    if len(values) and not _FIRST_DATE < float(values[0]) < _LAST_DATE:
        return None
    values = np.unique(values)
    month, day = values // 100 % 100, values % 100
    dates = (values > _FIRST_DATE) & (values < _LAST_DATE) & (values % 1 == 0)
    dates &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return set((values // 100).tolist()) if dates.all() else None


def _products(rows: Rows, place: int, centred: bool) -> tuple[Array, Array]:
    """Z'Z and X'Z, where X has the ones that cut points stand for."""
    Z = rows.random[place].Z
    assert Z is not None
    return Z.T @ Z, np.vstack([rows.X.T @ Z, Z.sum(axis=0)]) if centred else rows.X.T @ Z
