"""How often does lx.compare reject a true smaller model at 5%, in small samples?

python -m benchmarks.test_sizes [SCENARIO ...] [--replicates N] [--seed N] [--output FILE]
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

import longmix as lx
from benchmarks import calibration as made
from benchmarks.markdown import line

# With 199 simulations, a bootstrap's p-value can be exactly 0.05.
SIMULATIONS = 199


class Scenario(NamedTuple):
    """Data from the smaller model, and the arguments of both fits."""

    draw: Callable[[Generator], pd.DataFrame]
    small: dict[str, Any]
    large: dict[str, Any]


def formulas(draw: Callable, small: str, large: str, **options: str) -> Scenario:
    return Scenario(draw, {"formula": small, **options}, {"formula": large, **options})


def structures(draw: Callable, formula: str, small: str | None, large: str) -> Scenario:
    return Scenario(draw, *({"formula": formula, "residual": x} for x in (small, large)))


def intercepts(visits: int, units: int) -> Callable[[Generator], pd.DataFrame]:
    def draw(rng: Generator) -> pd.DataFrame:
        data = made.cohort(visits, units)
        y = 0.5 * data["time"] + made.lines(rng, data, 1, 0) + rng.normal(size=len(data))
        return made.with_dropout(rng, data.assign(y=y), 0.1)

    return draw


def counts(rng: Generator) -> pd.DataFrame:
    data = made.cohort(5, 30)
    return data.assign(y=rng.poisson(np.exp(0.5 + made.lines(rng, data, 0.5, 0))))


SLOPES, ID = "(time | id)", "(1 | id)"
SCENARIOS = {
    "slopes": formulas(made.slopes, f"y ~ arm + time + {SLOPES}", f"y ~ arm * time + {SLOPES}"),
    "mmrm": formulas(
        made.trial, "y ~ base + visit", "y ~ base + arm * visit", residual="us(visit | id)"
    ),
    "binary-clusters": formulas(
        made.binary_clusters, f"y ~ x + {ID}", f"y ~ arm + x + {ID}", family="binomial"
    ),
    "poisson-slopes": formulas(
        made.poisson_slopes, f"y ~ time + {SLOPES}", f"y ~ arm * time + {SLOPES}", family="poisson"
    ),
    "slope-variance": formulas(intercepts(6, 12), f"y ~ time + {ID}", f"y ~ time + {SLOPES}"),
    "serial": structures(intercepts(6, 12), f"y ~ time + {ID}", None, "ar1(time | id)"),
    "unstructured": structures(
        intercepts(4, 24), "y ~ factor(time)", "cs(time | id)", "us(time | id)"
    ),
    "poisson-visits": formulas(
        counts, f"y ~ factor(time) + {ID}", f"y ~ arm * factor(time) + {ID}", family="poisson"
    ),
}


def study(name: str, replicates: int, seed: int) -> Iterator[str]:
    """One scenario's row. Data that longmix refuses or fails on are missing from "Fits"."""
    scenario, rejections, used = SCENARIOS[name], [], Counter()
    for rng in made.generators(SCENARIOS, name, replicates, seed):
        data = scenario.draw(rng)
        try:
            fits = [lx.fit(data=data, **model) for model in (scenario.small, scenario.large)]
            rows = [
                lx.compare(fits, test=x, n=SIMULATIONS, seed=rng).iloc[1] for x in (None, "chisq")
            ]
        except lx.LongmixError:
            continue
        # A missing p-value counts as an error.
        rejections.append([not row["p"] > 0.05 for row in rows])
        used[rows[0]["test"] or "none"] += 1
    tests = ", ".join(f"{test} {count:,}" for test, count in used.most_common())
    sizes = (f"{x:.1f}" for x in 100 * np.mean(rejections, axis=0))
    yield line([name, f"{len(rejections):,}", tests, *sizes])


if __name__ == "__main__":
    made.run(study, SCENARIOS, 1000, ["Default test", "Default, %", "chisq, %"])
