"""A Dask DataFrame as chunks that each hold whole top-level units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from longmix.design.history import series_in
from longmix.design.plan import Plan, names_in, needed
from longmix.design.summaries import mixed_types
from longmix.errors import DataError, ModelError, listing
from longmix.formula import Node
from longmix.io.frames import check_columns
from longmix.io.labels import merged_categories
from longmix.parallel import Chunks
from longmix.parallel.workers import partitions_of

_REMEDY = "Bring the data into memory with .compute(), and fit that."
_KEY = "`unit`"
"""No formula can name such a column."""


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
    series = [_names(unit) for unit in series_in(nodes)]
    if groups := list(dict.fromkeys([*map(_names, plan.groups()), *series])):
        outer, types = _outermost(frame, groups, series), frame.dtypes.to_dict()
        frame = frame.map_partitions(_keyed, outer, meta=types | {_KEY: np.uint32})
        # Plain tasks can be replayed piece by piece after a worker is lost.
        frame = frame.shuffle(_KEY, shuffle_method="tasks")[names]
    return partitions_of(frame)


def _names(group: tuple[Node, ...]) -> tuple[str, ...]:
    return tuple(names_in(needed(list(group))))


def _keyed(part: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return part.assign(**{_KEY: np.sum([_hashed(part[name]) for name in names], 0, np.uint32)})


def _hashed(column: pd.Series) -> NDArray[np.uint64]:
    """The same for the text "7" as for the number, since they are one label."""
    if column.dtype.kind in "iuf":
        return pd.util.hash_array(column.to_numpy(float, na_value=np.nan) + 0.0)
    codes, labels = pd.factorize(column)
    texts = np.append(np.asarray(labels.astype(str), object), "nan")
    numbers = pd.Series(pd.to_numeric(texts, errors="coerce"))
    as_text = numbers.isna() & (texts != "nan")
    return np.where(as_text, pd.util.hash_array(texts, categorize=False), _hashed(numbers))[codes]


def _with_known_categories(frame: Any) -> Any:
    """Partitions may each have their own categories, which a shuffle joins as it meets them."""
    if names := [x for x in frame.columns if frame[x].dtype == "category"]:
        frame = frame.map_partitions(_categorical, names, meta=frame.dtypes.to_dict())
    unknown = [x for x in names if not frame[x].cat.known]
    if not unknown:
        return frame
    parts = frame[unknown].map_partitions(_types, meta=dict.fromkeys(unknown, object)).compute()
    types = {name: merged_categories(name, parts[name].tolist()) for name in unknown}
    return frame.map_partitions(_retyped, types, meta=frame.dtypes.to_dict() | types)


def _categorical(part: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    for name in names:
        if part[name].dtype != "category":
            raise mixed_types(name)
    return part


def _types(part: pd.DataFrame) -> pd.DataFrame:
    return part.dtypes.to_frame().T


def _retyped(part: pd.DataFrame, types: dict[str, Any]) -> pd.DataFrame:
    # To pandas, unordered categories in another order are the same type.
    return part.astype(dict.fromkeys(types, object)).astype(types)


def _outermost(
    frame: Any, groups: Sequence[tuple[str, ...]], series: Sequence[tuple[str, ...]]
) -> list[str]:
    """The columns of a factor that all the others lie within."""
    if shared := [name for name in groups[0] if all(name in group for group in groups)]:
        return shared
    columns = list(dict.fromkeys(name for group in groups for name in group))
    every = frame[columns].drop_duplicates().compute()
    combinations = every.dropna()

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
    for unit in map(list, series):
        # Lags are taken from incomplete rows too.
        if every.dropna(subset=unit).drop_duplicates([*{*unit, *outer}]).duplicated(unit).any():
            raise ModelError(
                f"{':'.join(outer)} is missing or differs in some rows of one {':'.join(unit)}, so "
                "lag() and gap() cannot find them in its partition. Fill it in, or bring the "
                "data into memory with .compute()."
            )
    return list(outer)
