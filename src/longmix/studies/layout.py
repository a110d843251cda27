"""The rows of a planned study: generated from units, visits and arms, or grown from a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from longmix.design.plan import Plan, names_in, needed
from longmix.errors import DataError, ModelError, check_count, listing
from longmix.formula.functions import HISTORIES, index_and_unit
from longmix.studies.units import TIMELY, Factor, codes_of, varies

MOST_ROWS = 50_000_000

_NAMED = 'visits={"week": [0, 4, 8]}, arms={"arm": ["placebo", "drug"]}'


@dataclass(frozen=True, eq=False)
class Layout:
    """Units that each attend every visit, and are given the arms in rotation."""

    unit: str
    visits: pd.DataFrame
    arms: pd.DataFrame

    def rows(self, units: int) -> pd.DataFrame:
        _check_rows(units * len(self.visits))
        unit, visit = np.divmod(np.arange(units * len(self.visits)), len(self.visits))
        parts = [self.arms.iloc[unit % len(self.arms)], self.visits.iloc[visit]]
        numbers = pd.DataFrame({self.unit: unit + 1})
        return pd.concat([numbers, *(part.reset_index(drop=True) for part in parts)], axis=1)


def make_layout(
    plan: Plan, columns: list[str], groups: list[str], visits: Any, arms: Any, unit: str | None
) -> Layout:
    """``columns`` are those that the model reads. Lists of visits and arms take their names."""
    unit = unit or (groups or ["id"])[-1]
    stated = [name for given in (visits, arms) if isinstance(given, Mapping) for name in given]
    left = [name for name in columns if name not in (unit, *groups, *stated)]
    if visits is not None and not isinstance(visits, Mapping):
        for_arms = 0 if isinstance(arms, Mapping | None) else 1
        name = time_column(plan, left) or (left[0] if len(left) == 1 and not for_arms else None)
        if name is None and len(left) > for_arms:
            raise ModelError(f"Which of {listing(left)} holds the visits? Name it: {_NAMED}.")
        visits, left = {name or "time": visits}, [x for x in left if x != name]
    if arms is not None and not isinstance(arms, Mapping):
        arms = {left[0] if len(left) == 1 else "arm": arms}
    layout = Layout(unit, _levels("visits", visits), _levels("arms", arms))
    made = [unit, *layout.visits, *layout.arms]
    if len(set(made)) < len(made):
        raise ModelError(f"The units, visits and arms need names of their own, not {made}.")
    if absent := [name for name in columns if name not in made]:
        raise ModelError(
            f"The model uses {listing(absent)}, but the layout only has {listing(made)}. Name its "
            f"columns, as in {_NAMED}, or pass a table with every covariate as data=."
        )
    return layout


def time_column(plan: Plan, columns: Iterable[str]) -> str | None:
    """The one that indexes a structure or a lag, or is named like a time, or has a random slope."""
    return next((names[0] for names in time_columns(plan, columns) if len(names) == 1), None)


def time_columns(plan: Plan, columns: Iterable[str]) -> list[list[str]]:
    """Those of each of the three kinds."""
    columns = list(columns)
    indexes = [node for structure in plan.structures() for node in structure.index]
    histories = [node for node in needed(plan.predictors()) if node.calls(*HISTORIES)]
    indexes += [index_and_unit(node)[0] for node in histories]
    slopes = [node for term in plan.formula.random for node in term.effects.factors]
    named = [name for name in columns if TIMELY.search(name)]
    kinds = (names_in(needed(indexes)), named, names_in(needed(slopes)))
    return [[name for name in names if name in columns] for names in kinds]


def resized(frame: pd.DataFrame, unit: Factor, groups: list[str], units: int) -> pd.DataFrame:
    """Whole copies of a table's units, and then some spread evenly over its arms and covariates.

    Each copy is a new unit, and so are the levels of any of ``groups`` that lie within it.
    """
    frame = frame.dropna(subset=list(unit)).reset_index(drop=True)
    if frame.empty:
        raise DataError(f"The data has no rows with a value of {':'.join(unit)}.")
    codes, groups = codes_of(frame, unit), list(dict.fromkeys([*groups, unit[-1]]))
    count = int(codes.max()) + 1
    _check_rows(units * len(frame) // count)
    levels = plain_columns(frame.drop(columns=groups)).nunique().sort_values(kind="stable")
    constant = [name for name in levels.index if not varies(frame[name], codes)]
    firsts = frame.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
    order = (firsts.sort_values(constant) if constant else firsts).index.to_numpy()
    copies, rest = divmod(units, count)
    chosen = order[((np.arange(rest) + 0.5) * count / max(rest, 1)).astype(int)]
    extra = np.flatnonzero(np.isin(codes, chosen))
    places = np.concatenate([np.tile(np.arange(len(frame)), copies), extra])
    copy, grown = np.arange(len(places)) // len(frame), frame.iloc[places].reset_index(drop=True)
    for name in groups:
        labels = codes if name == unit[-1] else pd.factorize(frame[name])[0]
        if name not in unit[:-1] and not varies(pd.Series(codes), labels):
            labels = labels[places]
            numbers = pd.factorize(labels + copy * (len(frame) + 1))[0] + 1
            grown[name] = np.where(labels < 0, np.nan, numbers) if labels.min() < 0 else numbers
    return grown


def plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the columns of lists or other objects, which cannot describe an arm."""
    objects = [name for name in frame if frame[name].dtype == object]
    return frame.drop(
        columns=[x for x in objects if not all(map(pd.api.types.is_scalar, frame[x]))]
    )


def _levels(argument: str, given: Mapping[str, Any] | None) -> pd.DataFrame:
    """Lists of one length as columns. Text keeps its order, so the first is the reference."""
    columns = {}
    for name, values in (given or {}).items():
        if isinstance(values, Integral) and argument == "visits":
            values = range(check_count(argument, values, MOST_ROWS))
        listed = list(values) if pd.api.types.is_list_like(values, allow_sets=False) else [[]]
        if not all(map(pd.api.types.is_scalar, listed)):
            raise ModelError(f"{argument}= must list its values in order, as in {_NAMED}.")
        column = pd.Series(listed)
        if column.empty or column.isna().any():
            raise ModelError(f"{argument}= has no values for {name}, or a missing one.")
        text = column.dtype.kind == "O"
        columns[name] = pd.Categorical(column, column.unique()) if text else column
    if len({len(column) for column in columns.values()}) > 1:
        raise ModelError(f"The lists in {argument}= go side by side, so must be of one length.")
    return pd.DataFrame(columns) if columns else pd.DataFrame(index=[0])


def _check_rows(n: int) -> None:
    if n > MOST_ROWS:
        raise DataError(f"The study would have {n:,} rows, and the limit is {MOST_ROWS:,}.")
