"""A Dask DataFrame as chunks that each hold whole top-level units."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from longmix.design.plan import Plan, names_in, needed
from longmix.errors import DataError, ModelError, listing
from longmix.formula import Node
from longmix.formula.functions import HISTORIES, index_and_unit
from longmix.io.frames import check_columns
from longmix.io.labels import merged_categories
from longmix.parallel import Chunks
from longmix.parallel.workers import partitions_of

_REMEDY = "Bring the data into memory with .compute(), and fit that."


def whole_units(frame: Any, plan: Plan, nodes: list[Node]) -> Chunks[Any]:
    """Shuffle the used columns, once, so that no unit is split between partitions."""
    if not hasattr(frame, "shuffle"):
        raise DataError(f"The data must be a table, but it is a Dask {type(frame).__name__}.")
    names, known = names_in(nodes), {str(name): name for name in frame.columns}
    check_columns(list(known), names)
    frame = frame[[known[name] for name in names]]
    frame.columns = names
    for term in plan.formula.random:
        if not term.group or (term.constrained and term.structured is None):
            raise ModelError(
                f"{term.text} ties all the rows together, so it cannot be fitted partition by "
                f"partition. {_REMEDY}"
            )
    frame = _with_known_categories(frame)
    series = [index_and_unit(node)[1] for node in nodes if node.calls(*HISTORIES)]
    groups = list(
        dict.fromkeys(tuple(names_in(needed(list(g)))) for g in [*plan.groups(), *series])
    )
    if groups:
        # Plain tasks can be replayed piece by piece after a worker is lost.
        frame = frame.shuffle(_outermost(frame, groups), shuffle_method="tasks")
    return partitions_of(frame)


def _with_known_categories(frame: Any) -> Any:
    """Partitions may each have their own categories, which a shuffle joins as it meets them."""
    unknown = [x for x in frame.columns if frame[x].dtype == "category" and not frame[x].cat.known]
    if not unknown:
        return frame
    parts = frame[unknown].map_partitions(_types, meta=dict.fromkeys(unknown, object)).compute()
    types = {name: merged_categories(name, parts[name].tolist()) for name in unknown}
    return frame.map_partitions(_retyped, types, meta=frame.dtypes.to_dict() | types)


def _types(part: pd.DataFrame) -> pd.DataFrame:
    return part.dtypes.to_frame().T


def _retyped(part: pd.DataFrame, types: dict[str, Any]) -> pd.DataFrame:
    # To pandas, unordered categories in another order are the same type.
    return part.astype(dict.fromkeys(types, object)).astype(types)


def _outermost(frame: Any, groups: Sequence[tuple[str, ...]]) -> list[str]:
    """The columns of a factor that all the others lie within."""
    if shared := [name for name in groups[0] if all(name in group for group in groups)]:
        return shared
    columns = list(dict.fromkeys(name for group in groups for name in group))
    combinations = frame[columns].dropna().drop_duplicates().compute()

    def levels(*names: str) -> int:
        return len(combinations.drop_duplicates(list(dict.fromkeys(names))))

    outer = min(groups, key=lambda group: levels(*group))
    for inner in groups:
        if levels(*inner, *outer) > levels(*inner):
            raise ModelError(
                f"{listing(':'.join(group) for group in (inner, outer))} are crossed, so the rows "
                "cannot be split into independent partitions: a fit on a Dask DataFrame needs one "
                f"grouping factor or nested ones. {_REMEDY}"
            )
    return list(outer)
