"""The features. Each has something that is made off the clock, and a use of it that is timed."""

import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

import longmix as lx
from benchmarks.features.shapes import Shape
from benchmarks.pairs.uses import ENGINES, USES
from benchmarks.race.process import complaint, write_table

REPEATS = 20
"""The number of bootstrap samples, responses and simulated studies."""

Use = Callable[[Any, Shape], Any]


class Feature(NamedTuple):
    make: Callable[[Shape], Any]
    use: Use


def _paired(engine: str, pattern: str) -> Feature:
    """Every matching use of benchmarks.pairs in turn. It is refused only if all of them are."""
    uses = [use for name, use in USES[engine].items() if re.fullmatch(pattern, name)]

    def use_all(result: Any, shape: Shape) -> None:
        refusals = []
        for use in uses:
            try:
                if isinstance(value := use(result, shape), Figure):
                    value.savefig(BytesIO())
            except lx.LongmixError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(uses):
            raise refusals[0]

    return Feature(ENGINES[engine], use_all)


def _nothing(shape: Shape) -> None:
    return None


def _fitting(engine: str) -> Feature:
    return Feature(_nothing, lambda _, shape: ENGINES[engine](shape))


def _predicting(engine: str, level: str, interval: str) -> Feature:
    return Feature(ENGINES[engine], lambda fit, shape: fit.predict(shape.data, level, interval))


def _of_fit(use: Use) -> Feature:
    return Feature(ENGINES["fit"], use)


def _smaller(shape: Shape) -> Shape:
    return replace(shape, fixed=f"{shape.fixed} - arm - arm:time")


def _two_fits(shape: Shape) -> list[lx.Fit]:
    return [ENGINES["fit"](_smaller(shape)), ENGINES["fit"](shape)]


def _responses(shape: Shape) -> pd.DataFrame:
    drawn = pd.DataFrame(ENGINES["fit"](shape).simulate(REPEATS, seed=1))
    return shape.data.join(drawn.set_axis([f"gene{k}" for k in range(REPEATS)], axis=1))


def _fit_many(data: pd.DataFrame, shape: Shape) -> Any:
    formula = shape.formula.removeprefix(shape.response)
    return lx.fit_many(formula, data, list(data.filter(like="gene")), **shape.options)


def _power(fit: lx.Fit, shape: Shape) -> Any:
    stated = {"coef": fit.coef, "parameters": fit.parameters, "test": "arm[T.treated]"}
    return lx.power(shape.formula, shape.data, **shape.options, **stated, n_sim=REPEATS, seed=1)


def _numbered(shape: Shape) -> pd.DataFrame:
    """The rows with a number for each of a unit's visits, which a wide table needs."""
    data = shape.data[["id", "arm", "y"]]
    return data.assign(visit=data.groupby("id").cumcount())


def _wide(shape: Shape) -> pd.DataFrame:
    return lx.to_wide(_numbered(shape), "id", "visit")


def _csv(shape: Shape) -> None:
    write_table(shape.data, "data.csv")


def _saved(shape: Shape) -> None:
    ENGINES["fit"](shape).save("fit.lmx")


def _command(words: Callable[[Shape], list[str]], make: Callable[[Shape], Any] = _csv) -> Feature:
    def use(_: None, shape: Shape) -> None:
        command = [sys.executable, "-m", "longmix", *words(shape)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise (lx.LongmixError if done.returncode == 2 else RuntimeError)(complaint(done))

    return Feature(make, use)


def _model(command: str, *shapes: Shape) -> list[str]:
    options = [f"--{name}={value}" for name, value in shapes[0].options.items()]
    return [command, "data.csv", *(shape.formula for shape in shapes), *options]


def _gee_words(shape: Shape) -> list[str]:
    mean = replace(shape, random="", options={"family": shape.family, "working": shape.working})
    return _model("gee", mean)


FEATURES: dict[str, Feature] = {
    "fit": _fitting("fit"),
    "summary": _paired("fit", "summary|to_dict"),
    "Kenward-Roger": _paired("fit", "df kenward-roger"),
    "other df": _paired("fit", "df (?!kenward).*"),
    "sandwiches": _paired("fit", "vcov cr."),
    "anova, test": _paired("fit", "anova.*|test"),
    "parameters": _paired("fit", "parameters|confint wald|information.*|icc|r_squared"),
    "unit effects": _of_fit(lambda fit, _: (fit.random_effects_sd, fit.unit_coef_table())),
    "residuals": _paired("fit", "fitted|residuals.*"),
    "influence": _paired("fit", "influence"),
    "predict unit": _predicting("fit", "unit", "prediction"),
    "predict population": _predicting("fit", "population", "confidence"),
    "emmeans": _paired("fit", "emmeans|contrast"),
    "profile": _paired("fit", "confint profile|profile"),
    "bootstrap": _of_fit(lambda fit, _: fit.confint("bootstrap", 0.8, n=REPEATS)),
    "compare": Feature(_two_fits, lambda fits, _: lx.compare(*fits)),
    "plots of data": _paired("fit", "plot (lines|panels|spaghetti|means)"),
    "plots of model": _paired("fit", "plot (coefficients|caterpillar|covariance|dag)"),
    "plots of checks": _paired("fit", "plot (diagnostics|predictive)"),
    "report": _paired("fit", "report"),
    "save": _of_fit(lambda fit, _: fit.save("saved.lmx")),
    "load": Feature(_saved, lambda *_: lx.load("fit.lmx").summary()),
    "gee": _fitting("gee"),
    "gee tables": _paired("gee", "summary|anova 2|contrast|qic"),
    "bayes": _fitting("bayes"),
    "bayes summary": _paired("bayes", "summary|marginal"),
    "bayes effects": _paired("bayes", "random|unit_coef|sample"),
    "bayes criteria": _paired("bayes", "waic|dic|loo|cpo|pit"),
    "bayes predict": _predicting("bayes", "unit", "prediction"),
    "bayes emmeans": _paired("bayes", "emmeans|contrast"),
    "bayes report": _paired("bayes", "report"),
    "fit_many": Feature(_responses, _fit_many),
    "simulate": _paired("fit", r"(lx\.)?simulate"),
    "power": _of_fit(_power),
    "explore": Feature(_nothing, lambda _, s: str(lx.explore(s.data, "y", "time", "id", "arm"))),
    "to_wide": Feature(_numbered, lambda long, _: lx.to_wide(long, "id", "visit")),
    "to_long": Feature(_wide, lambda wide, _: lx.to_long(wide, "id", "visit")),
    "read": Feature(_csv, lambda *_: lx.read("data.csv")),
    "longmix fit": _command(lambda shape: _model("fit", shape)),
    "longmix gee": _command(_gee_words),
    "longmix bayes": _command(lambda shape: _model("bayes", shape)),
    "longmix compare": _command(lambda shape: _model("compare", _smaller(shape), shape)),
    "longmix explore": _command(
        lambda _: ["explore", "data.csv", "--response=y", "--index=time", "--unit=id", "--by=arm"]
    ),
    "longmix reshape": _command(
        lambda _: ["reshape", "long.csv", "wide.csv", "--unit=id", "--index=visit"],
        lambda shape: write_table(_numbered(shape), "long.csv"),
    ),
}
