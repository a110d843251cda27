"""How often do confint's 95% intervals cover the truth, in small samples?

python -m benchmarks.interval_levels [SCENARIO ...] [--replicates N] [--seed N] [--output FILE]
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import longmix as lx
from benchmarks import calibration as made
from benchmarks.markdown import line

COR = "cor(id:Intercept,time)"
TRUTHS = {
    "slopes": {"arm[T.B]:time": 0, "sd(id)": 2, "sd(id:time)": 0.5, COR: 0.2, "sd(residual)": 1},
    "mmrm": {"base": 0.5, "sd(residual:V3)": 2, "cor(residual:V0,V3)": 0.3875},
    "binary-clusters": {"arm[T.B]": 0, "sd(id)": 0.8},
    "poisson-slopes": {"arm[T.B]:time": 0, "sd(id)": 0.5, "sd(id:time)": 0.1, COR: 0.2},
    "binary-series": {"arm[T.B]": 0, "sd(id)": 3},
}
"""The parameters that are studied in each of the calibration's scenarios."""


def covered(fit: Any, method: str, truth: pd.Series) -> pd.Series:
    """A limit that is missing, or refused, counts as an error."""
    try:
        limits = fit.confint(method, parameters=truth.index)
    except lx.ConvergenceError:
        return pd.Series(False, truth.index)
    return truth.between(limits["lower"], limits["upper"])


def study(name: str, replicates: int, seed: int) -> Iterator[str]:
    truth = pd.Series(TRUTHS[name])
    found = [
        [covered(fit, method, truth) for method in ("auto", "profile")]
        for fit in made.fits(name, replicates, seed)
    ]
    for parameter, shares in zip(truth.index, 100 * np.mean(found, axis=0).T, strict=True):
        yield line([name, f"{len(found):,}", f"`{parameter}`", *(f"{x:.1f}" for x in shares)])


if __name__ == "__main__":
    made.run(study, TRUTHS, 1000, ["Of", "Default, %", "profile, %"])
