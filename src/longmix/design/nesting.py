"""Units that are named by only some of the columns of a nested factor."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from longmix.design.coding import Coding
from longmix.design.column import read_column
from longmix.design.plan import Plan
from longmix.design.records import Factor
from longmix.design.summaries import tally
from longmix.design.table import Table, bare, inputs, label_text
from longmix.errors import DataError, ModelError, listing
from longmix.formula import Node, quote
from longmix.formula.functions import HISTORIES, UNIT_MEANS, index_and_unit
from longmix.parallel import Chunks

_UNSEEN = "(unseen)"


def check_units(tables: Chunks[Table], plan: Plan, nodes: list[Node]) -> None:
    """Refuse within(x | id) beside (1 | site/id) if ids repeat across sites."""
    factors = [set(map(bare, group)) for group in plan.groups()]
    # a:b is also b:a, so only a slash says what is nested in what.
    groups = [
        tuple(map(bare, x.group)) for x in (*plan.formula.random, plan.residual) if x and x.nested
    ]
    for node in (node for node in nodes if node.calls(*HISTORIES, *UNIT_MEANS)):
        unit = index_and_unit(node)[1]
        for group in (x for x in groups if x[-1] in unit and set(unit) < set(x)):
            if set(unit) in factors:
                continue
            outer = tuple(x for x in group if x not in unit)
            placed = tables.transform(_placed, group)
            sizes = [len(tally(placed, each, {}).used) for each in (group, unit, outer)]
            if sizes[0] > max(sizes[1:]):
                whole, inner = (":".join(quote(x.text) for x in each) for each in (group, unit))
                raise ModelError(
                    f"The model nests {inner} in {listing(x.text for x in outer)}, and its labels "
                    f"repeat there, so {node.text} would pool {sizes[0]:,} units into "
                    f"{sizes[1]:,}. Write {whole} after its bar, or if pooling is meant, "
                    f"{':'.join(f'factor({quote(x.text)})' for x in unit)}."
                )


def _placed(table: Table, group: tuple[Node, ...]) -> Table:
    return table.without(table.labels(group, {}).missing)


def with_outer_columns(coding: Coding, new: pd.DataFrame, present: Collection[str]) -> pd.DataFrame:
    """New rows that give id but not site, with each id's site from the fit, or an unseen one.

    ``present`` names all the user's columns, of which ``new`` has those that the model uses.
    """
    for factor in sorted(coding.factors.values(), key=lambda x: -len(x.columns)):
        if absent := [name for name in factor.columns if name not in new]:
            _check_spelling(absent, set(present).difference(new))
            new = new.assign(**_outer_columns(coding, factor, new, absent))
    return new


def _check_spelling(absent: list[str], unused: set[str]) -> None:
    for name in absent:
        for near in (x for x in sorted(unused) if x.strip().casefold() == name.casefold()):
            raise DataError(
                f"The new rows have a column {near!r}, and the model's is {name!r}. Rename it, or "
                "leave it out for an unseen unit."
            )


def _outer_columns(
    coding: Coding, factor: Factor, new: pd.DataFrame, absent: list[str]
) -> dict[str, str | list[str]]:
    """The values of ``absent``, unless the other columns are there for another reason."""
    columns, measured = factor.columns, {x.text for x in inputs(coding.plan.measured())}
    coarser = [x.columns for x in coding.factors.values() if set(x.columns) < set(columns)]
    inner = [name for name in columns if name not in measured.union(*coarser)]
    if measured.intersection(absent) or not any(name in new for name in inner):
        return {}
    given = [name for name in columns if name in new]
    levels = factor.split_labels()
    shared = levels.duplicated(given, keep=False)
    if inner[-1] not in new and (shared.any() or levels.empty):
        return {}
    if shared.mean() > 0.5:
        # Labels that recur, as periods do in subjects, name no unit.
        return dict.fromkeys(absent, _UNSEEN)
    asked = pd.DataFrame({name: _texts(name, new[name]) for name in given}, dtype=object)
    unclear = asked if levels.empty else asked.merge(levels.loc[shared, given].drop_duplicates())
    for _, row in unclear.dropna().iterrows():
        raise DataError(
            f"The new rows lack {listing(absent)}, and {listing(f'{x}={row[x]}' for x in given)} "
            f"does not single out one fitted level of {factor.name}. Add {listing(absent)} to them."
        )
    found = asked.merge(levels[~shared], how="left", on=given)
    return {name: found[name].astype("string").fillna(_UNSEEN).tolist() for name in absent}


def _texts(name: str, series: pd.Series) -> list[str | None]:
    column = read_column(name, series)
    places, labels = column.in_use()
    if column.missing is not None:
        places[column.missing] = -1
    return list(np.array([*map(label_text, labels), None], dtype=object)[places])
