"""Which marginal means are wanted: a specification and its options, checked against the model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from longmix.design import Coding, Variable
from longmix.design.column import Column, read_column
from longmix.design.table import bare, places
from longmix.errors import ModelError, check_choice, suggestion
from longmix.formula import Node
from longmix.formula.syntax import Misplaced, parse

MOST_CELLS = 10_000
AVERAGES = ("equal", "proportional", "observed")

Values = tuple[Any, ...]


@dataclass(frozen=True)
class Request:
    """Cells are all combinations of the factors' values, then of the groups' after the bar."""

    factors: dict[str, Values]
    groups: dict[str, Values]
    held: dict[str, Values]
    """Other variables that ``at=`` sets. Several values are averaged over."""
    average: str
    level: str
    trend: str | None

    @property
    def named(self) -> dict[str, Values]:
        return self.factors | self.groups


def read_request(
    coding: Coding, specification: Any, at: Any, average: str, level: str, trend: str | None
) -> Request:
    check_choice("average", average, AVERAGES)
    if level == "unit":
        raise ModelError(
            'Marginal means are for level="population" or "typical". For particular units, use '
            "predict()."
        )
    check_choice("level", level, ("population", "typical"))
    if not isinstance(at, Mapping | None):
        raise ModelError(f'at={at!r} must be a dict of values, such as {{"time": [0, 6]}}.')
    stated = {
        variable.name: _values(variable, value)
        for name, value in (at or {}).items()
        for variable in [_variable(coding, name)]
    }
    sides = _sides(specification, coding)
    before, after = ([_variable(coding, name) for name in side] for side in sides)
    names = [variable.name for variable in (*before, *after)]
    for name in names:
        if names.count(name) > 1:
            raise ModelError(f"{specification!r} names {name} twice. Name each variable once.")
    factors, groups = ({x.name: _cell_values(x, stated) for x in side} for side in (before, after))
    if (count := prod(map(len, (factors | groups).values()))) > MOST_CELLS:
        raise ModelError(
            f"{specification!r} has {count:,} cells, and the limit is {MOST_CELLS:,}. Name fewer "
            "variables, or choose some levels with at=."
        )
    held = {name: values for name, values in stated.items() if name not in names}
    return Request(factors, groups, held, average, level, _trend(coding, trend))


def _sides(specification: Any, coding: Coding) -> tuple[list[str], list[str]]:
    """The names before and after the bar."""
    if isinstance(specification, list | tuple):
        return list(specification), []
    if not isinstance(specification, str):
        raise ModelError('The means must be named in text, such as "arm | visit".')
    # A whole name needs no back quotes.
    before, bar, after = map(str.strip, specification.partition("|"))
    if before in coding.variables and (not bar or after in coding.variables):
        return [before], [after] if bar else []
    try:
        tree = parse(specification.strip().removeprefix("~") or "1")
    except Misplaced as fault:
        raise fault.within(specification.strip().removeprefix("~")) from None
    if tree.kind == "|":
        return list(_names(tree.args[0])), list(_names(tree.args[1]))
    return list(_names(tree)), []


def _names(node: Node) -> Iterator[str]:
    if node.kind in ("+", "*", ":"):
        for argument in node.args:
            yield from _names(argument)
    elif node.kind != "constant" or node.value != 1:
        yield bare(node).text if node.args else node.text


def _variable(coding: Coding, name: Any) -> Variable:
    """A variable by its name, however a call such as lag() is spaced."""
    known = coding.variables
    spaceless = {"".join(text.split()): variable for text, variable in known.items()}
    if found := known.get(str(name)) or spaceless.get("".join(str(name).split())):
        return found
    if str(name) in coding.factors:
        raise ModelError(
            f"{name} is a grouping factor, which marginal means average over. For its levels, "
            "use predict() or unit_coef."
        )
    hint = suggestion(name, known) or 'For the overall mean, write "1".'
    raise ModelError(f"{name!r} is not one of the model's predictors. {hint}")


def _cell_values(variable: Variable, stated: dict[str, Values]) -> Values:
    name = variable.name
    if found := stated.get(name) or variable.levels:
        return found
    raise ModelError(
        f"{name} is a {'date' if variable.dates else 'number'}, so its means need values: "
        f'{_example(variable)}. For its slope, pass trend="{name}".'
    )


def _example(variable: Variable) -> str:
    """at= with the least and greatest of the values."""
    ends = np.array([variable.low, variable.high])
    if variable.dates:
        texts = [f'"{day}"' for day in np.floor(ends).astype(int).astype("datetime64[D]")]
    else:
        texts = [f"{end:g}" for end in ends]
    return f'at={{"{variable.name}": [{", ".join(texts)}]}}'


def _meant(variable: Variable, value: Any) -> Any:
    """Text as the date or the truth value that it spells, if the variable holds such."""
    if not isinstance(value, str):
        return value
    if variable.dates:
        try:
            return pd.Timestamp(datetime.fromisoformat(value))
        except ValueError:
            return value
    truths = {str(x).lower(): x for x in variable.levels or () if isinstance(x, bool)}
    return truths.get(value.lower(), value)


def _suits(variable: Variable, column: Column) -> bool:
    """Whether values are finite numbers. Dates count in days, but 20240131 is no such count."""
    if column.categorical or not np.isfinite(numbers := column.numbers(variable.name)).all():
        return False
    if not variable.dates or column.kind == "date":
        return True
    low, high = np.array([variable.low, variable.high])
    return bool((np.abs(numbers - (low + high) / 2) <= max(high - low, 366)).all())


def _values(variable: Variable, value: Any) -> Values:
    several = pd.api.types.is_list_like(value) and getattr(value, "ndim", 1)
    series = pd.Series([_meant(variable, x) for x in (value if several else [value])], dtype=object)
    column = read_column(variable.name, series)
    if not len(series) or column.missing is not None:
        raise ModelError(f"at= needs at least one value of {variable.name}, and none missing.")
    if variable.levels is None:
        if not _suits(variable, column):
            needs = "dates, year first" if variable.dates else "finite numbers"
            raise ModelError(
                f"at= gives {variable.name} the value {value!r}, but it needs {needs}, as in "
                f"{_example(variable)}."
            )
        return tuple(dict.fromkeys(series.infer_objects().tolist()))
    labelled = column.labelled()
    found = places(labelled.levels, variable.levels)[labelled.values]
    for label in series[found < 0]:
        raise ModelError(
            f"{variable.name} is never {label!r} in the rows used. "
            f"{suggestion(label, variable.levels)}"
        )
    return tuple(variable.levels[place] for place in dict.fromkeys(found))


def _trend(coding: Coding, name: str | None) -> str | None:
    if name is None:
        return None
    variable = _variable(coding, name)
    if variable.levels is not None:
        raise ModelError(
            f"trend={name!r} needs a number, and the model treats {variable.name} as categories. "
            f'Compare them with emmeans("{variable.name}").contrast().'
        )
    return variable.name
