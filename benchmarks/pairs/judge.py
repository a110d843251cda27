"""Try one pair, and say whether it worked, was refused or is at fault."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import longmix as lx
from benchmarks.pairs.models import CASES
from benchmarks.pairs.refusals import stated_reason
from benchmarks.pairs.uses import ENGINES, USES

FITTING = "fitting"
_ROUNDING = 1e-12


class Pair(NamedTuple):
    engine: str
    model: str
    use: str


class Outcome(NamedTuple):
    """``kind`` is "works", "refused" or "fault"."""

    kind: str
    detail: str = ""


@lru_cache(1)
def _result(engine: str, model: str) -> Any:
    return ENGINES[engine](CASES[model])


def judge(pair: Pair) -> Outcome:
    """The outcome, which is a fault unless it is the stated one."""
    return as_stated(pair, attempt(pair))


def judge_all(chosen: Iterable[Pair], jobs: int = 1) -> Iterator[tuple[Pair, Outcome]]:
    """Each pair's outcome, as they finish. A model's pairs are one job, which fits it once."""
    models = groupby(chosen, lambda pair: (pair.engine, pair.model))
    work = Parallel(jobs, batch_size=1, return_as="generator_unordered")
    for outcomes in work(delayed(_judge_each)(list(own)) for _, own in models):
        yield from outcomes


def _judge_each(chosen: list[Pair]) -> list[tuple[Pair, Outcome]]:
    return [(pair, judge(pair)) for pair in chosen]


def as_stated(pair: Pair, outcome: Outcome) -> Outcome:
    reason = stated_reason(pair.engine, CASES[pair.model], pair.use)
    if outcome.kind == "works" and reason:
        return Outcome("fault", f"works, but should be refused with {reason!r}")
    if outcome.kind == "refused" and not (reason and reason in outcome.detail):
        return Outcome("fault", f"refused unexpectedly: {outcome.detail}")
    return outcome


def attempt(pair: Pair) -> Outcome:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = _result(pair.engine, pair.model)
            if pair.use != FITTING:
                check(USES[pair.engine][pair.use](result, CASES[pair.model]))
            outcome = Outcome("works")
        except lx.LongmixError as error:
            outcome = Outcome("refused", str(error))
        except Exception as error:
            return Outcome("fault", f"{type(error).__name__}: {error}")
    foreign = [each for each in caught if not issubclass(each.category, lx.LongmixWarning)]
    if foreign:
        return Outcome(
            "fault", f"{foreign[0].message} in {foreign[0].filename}:{foreign[0].lineno}"
        )
    return outcome


def check(value: Any) -> None:
    """Raise AssertionError unless every number in ``value`` is sane."""
    if isinstance(value, Figure):
        assert any(axes.has_data() for axes in value.axes), "nothing is drawn"
    elif isinstance(value, str):
        assert value and not re.search(r"\bnan\b", value, re.IGNORECASE), "the text shows NaN"
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            check(item)
    elif isinstance(value, pd.Series | pd.DataFrame):
        _check_table(pd.DataFrame(value))
    else:
        assert np.isfinite(value).all(), f"{value} is not finite"


def _check_table(table: pd.DataFrame) -> None:
    if table.columns.nlevels > 1:
        for name in table.columns.unique(0):
            check(table[name])
        return
    if "variance" in table and "se" in table:
        # Only SDs have a variance, and parameters that are held or on a boundary have no SE.
        table = table.fillna({"variance": 0, "se": 1})
    missing = table.columns[table.isna().any()]
    assert missing.empty, f"{list(missing)} have missing values"
    unbounded = ["df", "den_df", *(["lower", "upper"] if "estimate" not in table else [])]
    numbers = table.select_dtypes("number")
    bounded = [name not in unbounded for name in numbers.columns]
    assert np.isfinite(numbers.loc[:, bounded]).all(axis=None), "a value is infinite"
    for names, holds in _RELATIONS.items():
        if set(names) <= set(table.columns):
            assert holds(*(table[name] for name in names)).all(), f"{names} are out of range"


_RELATIONS: dict[tuple[str, ...], Callable[..., pd.Series]] = {
    ("se",): lambda se: se >= 0,
    ("se", "p"): lambda se, _: se > 0,
    ("estimate", "se", "lower"): lambda value, se, _: value.abs() + se < 1e4,
    ("p",): lambda p: p.between(0, 1),
    ("df",): lambda df: df > 0,
    ("den_df",): lambda df: df > 0,
    ("lower", "upper"): lambda lower, upper: lower <= upper,
    ("estimate", "se", "lower", "upper"): lambda value, _, lower, upper: value.between(
        lower - _ROUNDING, upper + _ROUNDING
    ),
    ("q2.5", "q50", "q97.5"): lambda lower, median, upper: median.between(lower, upper),
}


def models(engine: str) -> Iterator[str]:
    """The models that an engine's arguments can describe."""
    for name, case in CASES.items():
        of_fit_alone = {"hold", "method"} & set(case.options)
        if engine == "fit" or (case.working if engine == "gee" else not of_fit_alone):
            yield name


def pairs() -> Iterator[Pair]:
    """The whole cross, with each model's pairs together."""
    for engine, uses in USES.items():
        for model in models(engine):
            yield Pair(engine, model, FITTING)
            if not stated_reason(engine, CASES[model], FITTING):
                yield from (Pair(engine, model, use) for use in uses)
