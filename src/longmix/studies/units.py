"""Which grouping factor holds a study's units."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from longmix.arrays import Codes
from longmix.design.plan import Plan, names_in, needed
from longmix.errors import ModelError
from longmix.io.frames import check_columns

TIMELY = re.compile(r"time|visit|occasion|wave|period|hour|day|week|month|year|^t$", re.IGNORECASE)

Factor = tuple[str, ...]
"""The columns of a grouping factor, such as (site, id)."""


def codes_of(frame: pd.DataFrame, factor: Factor) -> Codes:
    """Each row's level, in order of appearance; -1 where it is missing."""
    levels = frame.groupby(list(factor), observed=True, sort=False).ngroup()
    return levels.fillna(-1).to_numpy(np.intp)


def varies(values: pd.Series, codes: Codes) -> bool:
    """Whether some level has more than one value."""
    return bool((values.groupby(codes).nunique().drop(-1, errors="ignore") > 1).any())


@dataclass(frozen=True, eq=False)
class Grouping:
    """A model's grouping factors in one table, and the column given as ``unit=``."""

    plan: Plan
    frame: pd.DataFrame
    stated: str | None

    def __post_init__(self) -> None:
        if self.stated is None and not self._factors:
            raise ModelError('The model has no grouping factor. Name the units, as in unit="id".')
        names = [name for factor in self._factors for name in factor]
        check_columns(self.frame.columns, [*names, self.stated] if self.stated else names)

    def unit(self) -> Factor:
        """As stated, or the factor that has the most levels. The units' own column comes last."""
        if name := self.stated:
            holding = [f for f in self._factors if name in f and self._is_innermost(name, f)]
            return (*_without(min(holding, key=len, default=()), name), name)
        factor, predictors = self._finest_first[0], names_in(needed(self.plan.predictors()))
        name = max(
            reversed(factor), key=lambda x: (self._is_nested(x, factor), x not in predictors)
        )
        outer = _without(factor, name)
        if self._is_nested(name, factor) and self._size((name,)) < self._size(outer):
            raise ModelError(
                f"A few labels of {name} recur in each {':'.join(outer)}, so either could be the "
                f'units. Say which: unit="{name}" or unit="{outer[-1]}".'
            )
        return (*outer, name)

    def leavers(self, times: list[str]) -> Codes:
        """The levels that can drop out: the finest in a stated unit over which a time varies."""
        found = [codes_of(self.frame, factor) for factor in self._finest_first]
        if self.stated:
            unit = codes_of(self.frame, self.unit())
            found = [*(codes for codes in found if not varies(pd.Series(unit), codes)), unit]
        columns = [self.frame[name] for name in times]
        for series in (columns, [pd.Series(np.arange(len(self.frame)))]):
            for codes in found:
                if any(varies(column, codes) for column in series):
                    return codes
        return found[-1]

    @cached_property
    def _factors(self) -> list[Factor]:
        return [tuple(names_in(needed(list(group)))) for group in self.plan.groups() if group]

    @cached_property
    def _finest_first(self) -> list[Factor]:
        """Without those that only split another by visit, or in two as eyes do."""
        whole = [
            factor
            for factor in self._factors
            if not any(
                self._is_nested(name, factor) and (TIMELY.search(name) or self._size((name,)) <= 2)
                for name in factor
            )
        ]
        return sorted(whole, key=self._size, reverse=True)

    def _is_nested(self, name: str, factor: Factor) -> bool:
        """Whether the factor's other columns make a factor too."""
        return set(_without(factor, name)) in map(set, self._factors)

    def _is_innermost(self, name: str, factor: Factor) -> bool:
        return name == factor[-1] or self._is_nested(name, factor)

    def _size(self, factor: Factor) -> int:
        return self.frame.groupby(list(factor), observed=True, sort=False).ngroups


def _without(factor: Factor, name: str) -> Factor:
    return tuple(other for other in factor if other != name)
