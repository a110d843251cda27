"""Do the default intervals and tests hold their level in small samples?

python -m benchmarks.calibration [SCENARIO ...] [--replicates N] [--seed N] [--output FILE]
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import longmix as lx
from benchmarks.markdown import header, line, publish


@dataclass(frozen=True)
class Scenario:
    """Data in which the arms do not differ, and the call that analyses them."""

    draw: Callable[[Generator], pd.DataFrame]
    formula: str
    truth: dict[str, float]
    """The coefficients that are not zero."""
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def rival(self) -> dict[str, str]:
        """The method shown beside the default: a safer one, or else what most programs print."""
        if "family" not in self.options:
            return {"df": "satterthwaite" if "residual" in self.options else "kenward-roger"}
        return {"df": "asymptotic"} | ({"vcov": "cr0"} if "working" in self.options else {})

    def fit(self, data: pd.DataFrame) -> Any:
        return (lx.gee if "working" in self.options else lx.fit)(self.formula, data, **self.options)


def cohort(sizes: Any, units: int) -> pd.DataFrame:
    """Units in two arms by turns, each seen at times 0, 1, ..."""
    unit = np.repeat(np.arange(units), sizes)
    data = pd.DataFrame({"id": unit, "arm": np.array(["A", "B"])[unit % 2]})
    return data.assign(time=data.groupby("id").cumcount())


def lines(rng: Generator, data: pd.DataFrame, level: float, slope: float) -> pd.Series:
    """Each unit's own line, with these SDs and a correlation of 0.2."""
    z = rng.multivariate_normal([0, 0], [[1, 0.2], [0.2, 1]], data["id"].nunique())[data["id"]]
    return level * z[:, 0] + slope * z[:, 1] * data["time"]


def with_dropout(rng: Generator, data: pd.DataFrame, rate: float) -> pd.DataFrame:
    """Units leave after about this share of visits, and more often after a high response."""
    z = (data["y"] - data.groupby("time")["y"].transform("mean")) / data["y"].std()
    leaves = (rng.random(len(data)) < 2 * rate / (1 + np.exp(-z))).astype(int)
    return data[leaves.groupby(data["id"]).cumsum() == leaves]


def events(rng: Generator, logit: Any) -> Any:
    return (rng.logistic(size=len(logit)) < logit).astype(int)


def slopes(rng: Generator) -> pd.DataFrame:
    data = cohort(6, 12)
    y = 10 + 0.5 * data["time"] + lines(rng, data, 2, 0.5) + rng.normal(size=len(data))
    return with_dropout(rng, data.assign(y=y), 0.1)


def trial(rng: Generator) -> pd.DataFrame:
    data, visits = cohort(4, 24), np.arange(4)
    sd = 1 + visits / 3
    covariance = np.outer(sd, sd) * (0.3 + 0.7 * 0.5 ** np.abs(visits - visits[:, None]))
    errors = rng.multivariate_normal(np.zeros(4), covariance, 24).ravel()
    base = rng.normal(size=24)[data["id"]]
    data = data.assign(base=base, visit="V" + data["time"].astype(str), y=0.5 * base + errors)
    return with_dropout(rng, data, 0.1)


def binary_clusters(rng: Generator) -> pd.DataFrame:
    data = cohort(rng.integers(10, 41, 12), 12)
    x = rng.normal(size=len(data))
    return data.assign(x=x, y=events(rng, -0.5 + 0.5 * x + lines(rng, data, 0.8, 0)))


def poisson_slopes(rng: Generator) -> pd.DataFrame:
    data = cohort(8, 12)
    return data.assign(
        y=rng.poisson(np.exp(1.5 + 0.05 * data["time"] + lines(rng, data, 0.5, 0.1)))
    )


def binary_series(rng: Generator) -> pd.DataFrame:
    data = cohort(4, 100)
    return data.assign(y=events(rng, -0.5 - 0.4 * data["time"] + lines(rng, data, 3, 0)))


def correlated_clusters(rng: Generator) -> pd.DataFrame:
    """Correlated normals are cut where the population's logit is -0.5 + 0.5 x."""
    from scipy.special import expit, ndtr

    data = cohort(rng.integers(10, 41, 12), 12)
    x, latent = rng.normal(size=len(data)), lines(rng, data, 0.15**0.5, 0)
    latent += 0.85**0.5 * rng.normal(size=len(data))
    return data.assign(x=x, y=(ndtr(latent) < expit(-0.5 + 0.5 * x)).astype(int))


BINOMIAL = {"family": "binomial"}
SCENARIOS = {
    "slopes": Scenario(slopes, "y ~ arm * time + (time | id)", {"Intercept": 10, "time": 0.5}),
    "mmrm": Scenario(
        trial, "y ~ base + arm * visit", {"base": 0.5}, {"residual": "us(visit | id)"}
    ),
    "binary-clusters": Scenario(
        binary_clusters, "y ~ arm + x + (1 | id)", {"Intercept": -0.5, "x": 0.5}, BINOMIAL
    ),
    "poisson-slopes": Scenario(
        poisson_slopes,
        "y ~ arm * time + (time | id)",
        {"Intercept": 1.5, "time": 0.05},
        {"family": "poisson"},
    ),
    "binary-series": Scenario(
        binary_series, "y ~ arm * time + (1 | id)", {"Intercept": -0.5, "time": -0.4}, BINOMIAL
    ),
    "gee": Scenario(
        correlated_clusters,
        "y ~ arm + x",
        {"Intercept": -0.5, "x": 0.5},
        BINOMIAL | {"working": "cs(1 | id)"},
    ),
}


def outcomes(scenario: Scenario, fit: Any, **method: str) -> dict[tuple[str, str], bool]:
    """Whether each interval covers, and whether each test of equal arms rejects.

    A missing interval or p-value counts as an error.
    """
    table, tests = fit.coef_table(**method), fit.anova(**method)["p"].to_dict()
    limits = dict(zip(table.index, table[["lower", "upper"]].to_numpy(), strict=True))
    difference = fit.emmeans("arm", **method).contrast("control")
    limits["emmeans: B - A"] = difference[["lower", "upper"]].to_numpy()[0]
    if len(arm := [name for name in table.index if "arm" in name]) > 1:
        tests["all terms in arm"] = fit.test(arm, **method)["p"].iloc[0]
    truth = scenario.truth.get
    covers = {("Coverage", k): low <= truth(k, 0) <= high for k, (low, high) in limits.items()}
    return covers | {("Size", term): not p >= 0.05 for term, p in tests.items() if "arm" in term}


def generators(
    scenarios: Collection[str], name: str, replicates: int, seed: int
) -> Iterator[Generator]:
    """One a replicate, which does not depend on what else is run."""
    place = list(scenarios).index(name)
    return (np.random.default_rng([seed, place, number]) for number in range(replicates))


def fits(name: str, replicates: int, seed: int) -> Iterator[Any]:
    """A scenario's fits. Data that longmix refuses or fails on are left out."""
    for rng in generators(SCENARIOS, name, replicates, seed):
        with suppress(lx.LongmixError):
            yield SCENARIOS[name].fit(SCENARIOS[name].draw(rng))


def study(name: str, replicates: int, seed: int) -> Iterator[str]:
    scenario = SCENARIOS[name]
    found = [
        [outcomes(scenario, fit, **method) for method in ({}, scenario.rival)]
        for fit in fits(name, replicates, seed)
    ]
    for key in found[0][0]:
        shares = 100 * np.mean([[method[key] for method in both] for both in found], axis=0)
        cells = [name, f"{len(found):,}", key[0], f"`{key[1]}`", *(f"{x:.1f}" for x in shares)]
        yield line([*cells, ", ".join(scenario.rival.values())])


def run(
    study: Callable[[str, int, int], Iterable[str]],
    scenarios: Collection[str],
    replicates: int,
    titles: Iterable[str],
) -> None:
    """The command line of a ``study``, which gives a scenario's rows of a table."""
    parser = argparse.ArgumentParser(description=sys.modules[study.__module__].__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(scenarios))
    parser.add_argument("--replicates", type=int, default=replicates)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path)
    given = parser.parse_args()
    if unknown := set(given.scenarios) - set(scenarios):
        parser.error(f"unknown scenarios: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", lx.LongmixWarning)
    tables = (study(name, given.replicates, given.seed) for name in given.scenarios or scenarios)
    publish(chain(header("Scenario", "Fits", *titles), chain.from_iterable(tables)), given.output)


if __name__ == "__main__":
    run(study, SCENARIOS, 2000, ["Measure", "Of", "Default, %", "Other, %", "Other method"])
