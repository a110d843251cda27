"""The kinds of plot, and the checking of a request for one."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from longmix.errors import ModelError, check_choice, listing, suggestion
from longmix.exploration import FirstLook
from longmix.results.base import Result, state_of
from longmix.results.labels import labels_of
from longmix.results.pictures import diagnostics, first_look, graphs, parameters, trajectories
from longmix.results.pictures.course import Course, aligned
from longmix.results.pictures.predictive import replicated

MOST_MODELS = 6
_OVER_TIME = ("index", "unit", "by", "category")
_UNGROUPED = ("index", "unit", "category")


class Kind(NamedTuple):
    draw: Callable[..., Figure]
    course: tuple[str, ...] = ()
    """Which of ``Course``'s options it takes, besides its own keywords."""
    several: bool = False
    """Whether it takes models by name, in place of one."""


KINDS = {
    "lines": Kind(trajectories.lines, _OVER_TIME, several=True),
    "panels": Kind(trajectories.panels, _OVER_TIME, several=True),
    "spaghetti": Kind(trajectories.spaghetti, _OVER_TIME),
    "means": Kind(trajectories.means, _OVER_TIME),
    "coefficients": Kind(parameters.coefficients),
    "caterpillar": Kind(parameters.caterpillar),
    "diagnostics": Kind(diagnostics.diagnostics, _UNGROUPED),
    "residuals": Kind(diagnostics.residuals, ("category",)),
    "qq": Kind(diagnostics.qq),
    "effects-qq": Kind(parameters.effects_qq),
    "autocorrelation": Kind(diagnostics.autocorrelation, _UNGROUPED),
    "covariance": Kind(diagnostics.covariance, _UNGROUPED),
    "predictive": Kind(replicated, _UNGROUPED),
    "profile": Kind(parameters.profile),
    "prior": Kind(parameters.priors),
    "dag": Kind(graphs.dag, several=True),
}
FIRST_LOOKS: dict[str, Callable[..., Figure]] = {
    "spaghetti": first_look.spaghetti,
    "panels": first_look.panels,
    "means": first_look.means,
    "missingness": first_look.missingness,
    "dropout": first_look.dropout,
    "correlation": first_look.correlation,
    "variogram": first_look.variogram,
}
_SPELLINGS = {"acf": "autocorrelation", "ppc": "predictive", "graph": "dag", "priors": "prior"}


@np.errstate(all="ignore")
def draw(models: Mapping[str, Result], kind: str | None, options: dict[str, Any]) -> Figure:
    """One kind of plot of some results. Later ones take the first's time, units and groups."""
    first, *rest = models.values()
    if kind is None and state_of(first).design.source is None:
        kind = "dag" if rest else "coefficients"
    elif kind is None:
        timed = rest or "index" in options or Course(first, unit=options.get("unit")).index
        untimed = "coefficients" if state_of(first).design.has_copies else "diagnostics"
        kind = "lines" if timed else untimed
    kind = _SPELLINGS.get(kind, kind) if isinstance(kind, str) else kind
    check_choice("kind", kind, KINDS)
    found = KINDS[kind]
    if rest and not found.several:
        several = listing(repr(name) for name, other in KINDS.items() if other.several)
        raise ModelError(f"kind={kind!r} shows one model. Several are compared by {several}.")
    _check_options(kind, [*found.course, *_keywords(found.draw)], options)
    shared = {name: value for name, value in options.items() if name in found.course}
    own = {name: value for name, value in options.items() if name not in shared}
    if not found.several:
        return found.draw(Course(first, **shared), **own)
    if rest and found.course:
        shared = _common(list(models.values()), shared)
    return found.draw({name: Course(x, **shared) for name, x in models.items()}, **own)


@np.errstate(all="ignore")
def draw_first_look(look: FirstLook, kind: str, options: dict[str, Any]) -> Figure:
    check_choice("kind", kind, FIRST_LOOKS)
    _check_options(kind, _keywords(FIRST_LOOKS[kind]), options)
    return FIRST_LOOKS[kind](look, **options)


@np.errstate(all="ignore")
def draw_course(course: Course, kind: str, options: Mapping[str, Any]) -> Figure:
    """A plot with those of the options that it takes. A course's plots share what it works out."""
    found = KINDS[kind]
    own = {name: options[name] for name in _keywords(found.draw) if name in options}
    return found.draw({"": course} if found.several else course, **own)


def named(results: Sequence[Result], labels: Any) -> dict[str, Result]:
    """The results under their labels, or else under as much as tells them apart."""
    if len(results) > MOST_MODELS:
        raise ModelError(f"A plot compares at most {MOST_MODELS} models.")
    if labels is None:
        labels = labels_of(results)
        methods = [state_of(result).method.replace("bayes", "Bayes") for result in results]
        if len(set(methods)) > 1:
            labels = [f"{x} ({method})" for x, method in zip(labels, methods, strict=True)]
    listed = labels if isinstance(labels, list | tuple) else ()
    if not len(listed) == len({*map(str, listed)}) == len(results):
        raise ModelError(f"labels= must list {len(results)} different names, one for each model.")
    return dict(zip(map(str, labels), results, strict=True))


def _common(results: Sequence[Result], stated: dict[str, Any]) -> dict[str, Any]:
    """Options that suit every model, borrowing from one the columns that another lacks."""
    courses, common = [Course(result, **stated) for result in results], dict(stated)
    found = {
        "index": (course.index for course in courses),
        "unit": (c.factor.name for c in courses if c.factor is not None and c.factor.columns),
    }
    for option, names in found.items():
        if common.get(option) is None:
            common[option] = next(filter(None, names), None)
    if common.get("by") is None:
        shared = (c.groups[1].name for c in courses)
        common["by"] = next(filter(None, shared), False)
    frames = [course.design.frame for course in courses]
    for option in ("index", "unit", "by"):
        if isinstance(name := common[option], str) and not all(name in x for x in frames):
            common[option] = _borrowed(option, name, frames)
    return common


def _borrowed(option: str, name: str, frames: Sequence[pd.DataFrame]) -> Any:
    """A column of one model's data, if the others' rows are plainly the same rows."""
    lender = next((frame for frame in frames if name in frame), None)
    if lender is None:
        return name
    for frame in frames:
        for shared in frame.columns.intersection(lender.columns):
            ours = aligned(option, lender[shared], frame.index)
            if not ours.equals(frame[shared]):
                raise ModelError(
                    f"Only some of these models use {name}, and their tables differ, so their rows "
                    "cannot be matched. Fit them to one table, or plot them apart."
                )
    return lender[name]


def _keywords(function: Callable[..., Figure]) -> list[str]:
    return list(signature(function).parameters)[1:]


def _check_options(kind: str, known: Sequence[str], options: Mapping[str, Any]) -> None:
    for name in options:
        if name not in known:
            hint = suggestion({"time": "index", "x": "index", "group": "by"}.get(name, name), known)
            raise ModelError(f"plot({kind!r}) has no option {name}=. {hint}")
