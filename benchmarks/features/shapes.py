"""Tables that the race does not tune for, each with its model. All have id, time, arm and y."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.race.data import SEED, cohort, crossed, series, trial


@dataclass(frozen=True)
class Shape:
    """A table and a model, with the attributes that the uses in benchmarks.pairs read."""

    data: pd.DataFrame
    fixed: str
    random: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    working: str = "cs(1 | id)"
    response: str = "y"

    @property
    def formula(self) -> str:
        return f"{self.response} ~ " + " + ".join(filter(None, [self.fixed, self.random]))

    @property
    def family(self) -> str:
        return self.options.get("family", "gaussian")


def shuffled(rows: int) -> Shape:
    data = _visits(rows, slope=True).sample(frac=1, random_state=SEED)
    return Shape(data.assign(id=data["id"].map("S{:07}".format)), "arm + time", "(time | id)")


def sixty_effects(rows: int) -> Shape:
    data = _visits(rows, slope=True)
    values = np.random.default_rng(1).normal(size=(len(data), 57))
    extra = pd.DataFrame(values).add_prefix("z")
    return Shape(data.join(extra), " + ".join(["arm", "time", *extra]), "(time | id)")


def four_slopes(rows: int) -> Shape:
    data, rng = _visits(rows, slope=True), np.random.default_rng(1)
    data["x3"] = rng.normal(size=len(data))
    for name in ("x1", "x2", "x3"):
        data["y"] += _effect(rng, data["id"]) * data[name]
    return Shape(data, "arm + time + x1 + x2 + x3", "(time + x1 + x2 + x3 | id)")


def unequal(rows: int) -> Shape:
    """The k-th largest unit has 1/k of the largest one's rows, so many have only one."""
    rng, ranks = np.random.default_rng(1), np.arange(1, rows // 10 + 1)
    unit = pd.Series(np.sort(rng.choice(ranks, rows, p=1 / ranks / np.sum(1 / ranks))))
    time = rng.uniform(0, 5, rows)
    y = 0.1 * time + _effect(rng, unit) + _effect(rng, unit) * time + rng.normal(size=rows)
    data = pd.DataFrame({"id": unit, "time": time, "y": y})
    return Shape(_with_arms(data), "arm + time", "(time | id)")


def long_series(rows: int) -> Shape:
    errors = "ar1(time | id)"
    data = _with_arms(series(10, rows // 10))
    return Shape(data, "arm + time", "(1 | id)", {"residual": errors}, errors)


def three_crossed(rows: int) -> Shape:
    data, rng = crossed(rows // 10, 100, rows), np.random.default_rng(1)
    data["rater"] = rng.integers(30, size=rows)
    data["time"] = data.groupby("id").cumcount()
    data["y"] += _effect(rng, data["rater"])
    return Shape(_with_arms(data), "arm + time", "(1 | id) + (1 | item) + (1 | rater)")


def mmrm(rows: int) -> Shape:
    errors, data = "us(time | id)", trial(rows // 7, 8).rename(columns={"visit": "time"})
    return Shape(data, "base + arm * time", "", {"residual": errors}, errors)


def binary(rows: int) -> Shape:
    return Shape(_visits(rows, "binomial"), "arm + time", "(1 | id)", {"family": "binomial"})


def _visits(rows: int, family: str = "gaussian", slope: bool = False) -> pd.DataFrame:
    return cohort(rows // 10, 10, family, slope=slope)


def _effect(rng: np.random.Generator, levels: pd.Series) -> np.ndarray:
    return rng.normal(0, 0.5, levels.max() + 1)[levels]


def _with_arms(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(arm=np.where(data["id"] % 2, "treated", "control"))


SHAPES: dict[str, Callable[[int], Shape]] = {
    "shuffled": shuffled,
    "60 effects": sixty_effects,
    "4 slopes": four_slopes,
    "unequal": unequal,
    "long": long_series,
    "crossed": three_crossed,
    "mmrm": mmrm,
    "binary": binary,
}
