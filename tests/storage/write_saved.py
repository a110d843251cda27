"""Write the files in saved/, which every later version must open, and their expected answers.

Run it once for a new version of the format: `PYTHONPATH=tests python tests/storage/write_saved.py`.
Once a version is released, its folder never changes.
"""

import json
import warnings
from dataclasses import replace
from pathlib import Path

from saved_results import FAMILIES, STRUCTURES, answers, many_fits, power, study

import longmix as lx
from longmix import priors
from longmix.storage.archive import VERSION

DATA = study()


def thinned(posterior):
    """The same posterior on fewer nodes, for a smaller file."""
    state = posterior._state
    fewer = replace(state.integration, nodes=state.integration.nodes.condensed(128))
    return lx.Posterior(replace(state, integration=fewer))


def of_each_kind():
    stated = lx.Priors(fixed={"time": priors.Normal(0, sd=2)}, random=priors.HalfNormal(3))
    return {
        "fit": lx.fit(
            "y ~ arm * ns(time, 2) + poly(east, 2) + scale(x) + (time | id)",
            DATA,
            residual="ar1(week | id)",
            dispersion="~ arm",
            weights="w",
        ),
        "fit-held": lx.fit(
            "y ~ arm + year + lag(y, week | id) + (year || id)", DATA, hold={"sd(id)": 0.5}
        ),
        "fit-counts": lx.fit(
            "count ~ arm + offset(log(w)) + (1 | id)", DATA, family="negbin", zero_inflation="~ 1"
        ),
        "fit-ordered": lx.fit("grade ~ arm + year + (1 | id)", DATA, family="ordinal"),
        "gee": lx.gee("count ~ arm + time", DATA, family="poisson", working="ar1(visit | id)"),
        "posterior": thinned(lx.bayes("y ~ arm + time + (time | id)", DATA, priors=stated)),
        "posterior-counts": thinned(lx.bayes("count ~ arm + (1 | id)", DATA, family="poisson")),
        "exploration": lx.explore(DATA, "y", "visit", "id", by="arm"),
        "many-fits": many_fits(),
        "power": power(),
    }


def of_each_parameterisation():
    found = {f"structure-{name}": lx.fit(data=DATA, **x) for name, x in STRUCTURES.items()}
    return found | {f"family-{name}": lx.fit(data=DATA, **x) for name, x in FAMILIES.items()}


def write(folder):
    folder.mkdir(exist_ok=True)
    expected, kinds = {}, of_each_kind()
    for name, result in (kinds | of_each_parameterisation()).items():
        for rows in (True, False) if name in kinds else (True,):
            file = f"{name}{'' if rows else '-without-rows'}.longmix"
            result.save(folder / file, rows=rows)
            expected[file] = answers(result, rows)
    lines = (f"{json.dumps(file)}: {json.dumps(values)}" for file, values in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", lx.LongmixWarning)
    write(Path(__file__).parent / "saved" / f"format-{VERSION}")
