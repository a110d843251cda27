"""The rows of a model's data: its own columns as it read them, and nothing else."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from longmix.design import Coding
from longmix.design.column import read_column
from longmix.design.plan import needed
from longmix.design.source import Source
from longmix.design.table import inputs
from longmix.formula.functions import HISTORIES, index_and_unit
from longmix.storage.archive import Record
from longmix.storage.tables import (
    column_record,
    index_record,
    labels_record,
    restored_column,
    restored_index,
    zone_record,
)

POSITIONS = "row_position"
"""The name of an index that numbers the rows, in place of one that was left out."""


def rows_record(source: Source, coding: Coding) -> Record:
    counted = _counted(coding)
    columns = [
        {"name": name, **_as_read(name, series, name in counted)}
        for name, series in source.columns.items()
    ]
    return {"index": index_record(_safe_index(source, counted)), "columns": columns}


def restored_rows(record: Record) -> pd.DataFrame:
    columns = {x["name"]: pd.Series(restored_column(x)) for x in record["columns"]}
    return pd.DataFrame(columns, copy=False).set_axis(restored_index(record["index"]))


def _as_read(name: str, series: pd.Series, counted: bool) -> Record:
    """Objects become the numbers, dates or text that the model took them for."""
    if counted and (zone := getattr(series.dtype, "tz", None)) and zone_record(zone) is not None:
        # A lag joins these times to new ones, which will have their zone.
        return column_record(series)
    column = read_column(name, series)
    values, missing = column.values, column.missing
    if column.levels is not None:
        codes = values if missing is None else np.where(missing, -1, values)
        if column.kind == "text":
            return labels_record(
                codes, column.levels.tolist(), isinstance(series.dtype, pd.StringDtype)
            )
        levels = pd.Index(column.levels, dtype=column.levels.dtype)
        if not levels.is_unique:
            return column_record(_pruned(pd.Index(series), counted))
        coded = pd.Categorical.from_codes(codes, levels, series.dtype.ordered)
        return column_record(_pruned(pd.CategoricalIndex(coded), counted))
    if missing is None:
        return {"type": "plain", "values": values}
    if values.dtype.kind in "fmM":
        blank = np.array(np.nan if values.dtype.kind == "f" else "NaT", values.dtype)
        return {"type": "plain", "values": np.where(missing, blank, values)}
    return {"type": "masked", "values": np.where(missing, False, values), "missing": missing}


def _pruned(values: pd.Index, counted: bool) -> pd.Index:
    """Without the categories that no row has, which may name people who were left out."""
    if counted or not isinstance(values, pd.CategoricalIndex):
        return values
    return values.remove_unused_categories()


def _counted(coding: Coding) -> set[str]:
    """The columns whose categories are steps in time, whether or not a row has them."""
    plan = coding.plan
    typed = [*(term.structured for term in plan.formula.random), plan.residual]
    nodes = [
        node
        for structured, within in zip(typed, coding.withins, strict=True)
        if structured and within and within.structure.index == "grid"
        for node in structured.index
    ]
    nodes += [index_and_unit(x)[0] for x in needed(plan.measured()) if x.calls(*HISTORIES)]
    return {node.text for node in inputs(nodes, ())}


def _safe_index(source: Source, counted: Collection[str]) -> pd.Index:
    """The index, unless it carries a column that the model does not use; then positions."""
    index = source.index
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    if any(level.name is not None and not _is_column(level, source) for level in levels):
        return pd.RangeIndex(len(index), name=POSITIONS)
    levels = [_pruned(level, level.name in counted) for level in levels]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _is_column(level: pd.Index, source: Source) -> bool:
    column = source.columns.get(str(level.name))
    return column is not None and level.equals(pd.Index(column))
