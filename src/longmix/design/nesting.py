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


def check_units(tables: Chunks[Table], plan: Plan, nodes: list[Node]) -> None:
    """Refuse within(x | id) beside (1 | site/id) if ids repeat across sites."""
    groups = [tuple(map(bare, group)) for group in plan.groups()]
    factors = [set(group) for group in groups]
    for node in (node for node in nodes if node.calls(*HISTORIES, *UNIT_MEANS)):
        unit = index_and_unit(node)[1]
        for group in (x for x in groups if set(unit) < set(x) and set(unit) not in factors):
            outer = tuple(x for x in group if x not in unit)
            if group[-1] not in unit and set(outer) not in factors:
                continue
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
    """New rows that give id but not site, with each id's site from the fit.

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
) -> dict[str, list[str | None]]:
    """The values of ``absent``, unless the other columns are there for another reason."""
    columns, measured = factor.columns, {x.text for x in inputs(coding.plan.measured())}
    coarser = [x.columns for x in coding.factors.values() if set(x.columns) < set(columns)]
    inner = [name for name in columns if name not in measured.union(*coarser)]
    if measured.intersection(absent) or not any(name in new for name in inner):
        return {}
    given = [name for name in columns if name in new]
    parts = [label.split(":") for label in factor.labels.tolist()]
    # Colons within labels leave it open where one column's ends.
    levels = pd.DataFrame(parts if {*map(len, parts)} == {len(columns)} else [], columns=columns)
    shared = levels.duplicated(given, keep=False)
    if inner[-1] not in new and (shared.any() or levels.empty):
        return {}
    asked = pd.DataFrame({name: _texts(name, new[name]) for name in given}, dtype=object)
    found = asked.merge(levels[~shared].astype(object), how="left", on=given)
    for _, row in asked[found[absent[0]].isna()].dropna().iterrows():
        raise DataError(
            f"The new rows lack {listing(absent)}, and {listing(f'{x}={row[x]}' for x in given)} "
            f"does not single out one fitted level of {factor.name}. Add {listing(absent)} to them."
        )
    return {name: found[name].tolist() for name in absent}


def _texts(name: str, series: pd.Series) -> list[str | None]:
    column = read_column(name, series)
    places, labels = column.in_use()
    if column.missing is not None:
        places[column.missing] = -1
    return list(np.array([*map(label_text, labels), None], dtype=object)[places])
