"""A user's table as coded rows, keeping track of those that cannot be predicted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design import Coding, Design, Rows, Within, used_columns
from longmix.design.column import Column
from longmix.design.nesting import with_outer_columns
from longmix.design.source import column_names, select
from longmix.design.table import Table, inputs
from longmix.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class NewRows:
    """The rows of a table that are complete and estimable."""

    rows: Rows
    index: pd.Index
    """Of the whole table."""
    places: Codes | slice
    """Where ``rows`` lie in it."""
    fitted: bool = False
    """Whether they are the fit's own rows."""

    def aligned(self, values: Array) -> Array:
        """(..., rows.n) as (..., len(index)), with NaN for the others."""
        out = np.full((*values.shape[:-1], len(self.index)), np.nan)
        out[..., self.places] = values
        return out


def new_rows(
    design: Design, new: Any, *, units: bool, effects: bool = True, noise: bool = False
) -> NewRows:
    """Code ``new``, or take the fit's own rows for None, asking only for the columns that matter.

    ``units`` keeps each row's unit and occasion, ``effects`` its Z, and ``noise`` all that the
    response's variance depends on.
    """
    if new is None:
        return NewRows(design.rows, design.rows.index, slice(None), fitted=True)
    coding = design.coding if units else without_sites(design.coding)
    present = [str(name) for name in column_names(new)]
    wanted = {*used_columns(coding.spec), *coding.variables}
    if not units:
        groups = {name for factor in coding.factors.values() for name in factor.columns}
        wanted -= groups.difference(*(variable.sources for variable in coding.variables.values()))
    source = select(new, [name for name in present if name in wanted])
    table = source.frame().reset_index(drop=True)
    if units:
        table = with_outer_columns(coding, table, present)
    history = design.history(table)
    within = coding.residual
    serial = units and within is not None and (noise or {*within.factor.columns} <= {*table})
    rows = coding.apply(
        table,
        random=effects or noise,
        residual=serial or (noise and _varies(within)),
        dispersion=serial or noise,
        history=history,
    )
    if coding.spec.weights and rows.weights is None and coding.support != "binomial":
        # Engines take rows without weights to have the typical one.
        rows = replace(rows, weights=np.ones(rows.n))
    for part in coding.redundant("fixed", "zero_inflation", "dispersion"):
        needs: Any = part != "dispersion" or noise
        if not needs and within is not None and within.index and rows.residual is not None:
            # A known unit's forecast rests on the SD of its residual.
            needs = rows.residual.group < within.factor.size
        if np.any(needs):
            lost = needs & rows.index.isin(coding.inestimable(table, part, history))
            rows = rows.take(np.flatnonzero(~lost))
    if noise and len(coding.plan.formula.response) == 2:
        trials = _trials(coding, table)[rows.index]
        rows = replace(rows, trials=trials).take(np.flatnonzero(trials > 0))
    return NewRows(rows, source.index, rows.index.to_numpy())


def _trials(coding: Coding, table: pd.DataFrame) -> Array:
    """The sum of cbind()'s columns, or NaN. In cbind(y, n - y) it needs no y."""
    nodes = coding.plan.formula.response
    names = [node.text for node in inputs(nodes, ())]
    values, totals = table.reindex(columns=names), []
    for fill in (0.0, 1.0):
        filled = Table.of(values, names)
        for name, column in filled.columns.items():
            unknown = False if column.missing is None else column.missing
            filled.columns[name] = Column("number", np.where(unknown, fill, column.numbers(name)))
        totals.append(np.rint(sum(filled.numbers(node, coding.learnt) for node in nodes)))
    if (totals[0] != totals[1]).all() and (absent := [x for x in names if x not in table]):
        raise DataError(
            f"This needs each new row's number of trials, the sum of {coding.response.name}. Add "
            f"{listing(absent)} to the new rows."
        )
    return np.where(totals[0] == totals[1], totals[0], np.nan)


def without_sites(coding: Coding) -> Coding:
    """The coding with no need of an index for latent terms whose variance is the same anywhere."""
    formula = coding.plan.formula
    random = tuple(
        typed
        if _varies(term.within) or term.is_centred_process
        else replace(typed, structured=None)
        for typed, term in zip(formula.random, coding.random, strict=True)
    )
    return replace(coding, plan=replace(coding.plan, formula=replace(formula, random=random)))


def _varies(within: Within | None) -> bool:
    """Whether a structure's variance depends on the occasion or on ``by=``."""
    return bool(within and (within.by or within.structure.heterogeneous or within.structure.walk))
