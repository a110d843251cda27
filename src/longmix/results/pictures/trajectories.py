"""Plots over time, of one result or several."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from longmix.arrays import Codes
from longmix.errors import ModelError
from longmix.estimands.residuals import observed
from longmix.plots import bands, courses
from longmix.plots.style import Scale, Scene
from longmix.results.pictures.course import Course
from longmix.results.pictures.mean_curves import Averaging, model_means, observed_means
from longmix.results.pictures.sampling import choose_units
from longmix.results.prediction_tables import outcomes

_MOST_POINTS = 3_000


def spaghetti(course: Course, *, units: Any = None, ax: Any = None) -> Figure:
    chosen, note = _choose(course, units)
    mean = observed_means(course, course.response)
    layer = courses.Layer("", _rows(course, course.units[1][chosen])[0], mean)
    names = ("Each unit", "Mean of all units" if note else "Mean")
    return courses.trajectories([layer], course.scene, names, [note], ax)


def lines(models: Mapping[str, Course], *, units: Any = None, ax: Any = None) -> Figure:
    first, layers, notes = _comparable(models), [], []
    if first.has_units:
        chosen, note = _choose(first, units)
    for name, course in models.items():
        if first.has_units:
            rows, places = _rows(course, first.units[1][chosen])
            rows["fitted"] = course.fitted[places]
        else:
            rows, note = _points(course)
        means, _, cautions = model_means(course, Averaging(average="observed"))
        notes += [note, *cautions]
        means["estimate"] *= course.scores[0][means["category"]]
        mean = means.groupby(["group", "time"])["estimate"].sum(min_count=1).reset_index()
        layers.append(courses.Layer(name if len(models) > 1 else "", rows, mean))
    names = ("Each unit's fit" if first.has_units else "", "Population mean")
    return courses.trajectories(layers, first.scene, names, [*notes, *_meanings(models)], ax)


def panels(models: Mapping[str, Course], *, units: Any = None, ax: Any = None) -> Figure:
    first, tables = _comparable(models), {}
    chosen, note = _choose(first, units, panels=True)
    labels = first.units[1][chosen]
    for name, course in models.items():
        rows, places = _rows(course, labels)
        rows["fitted"] = course.fitted[places]
        if len(models) == 1 and course.model.terms:
            new = course.design.frame.iloc[course.design.kept[places]]
            rows["population"] = course.scored(course.result.predict(new, "population"))
        tables[name if len(models) > 1 else "Model's fit"] = rows
    group = next(iter(tables.values())).groupby("unit")["group"].first()
    if not pd.api.types.is_list_like(units):
        group = group.sort_values(kind="stable")
    scene = first.scene
    titles = courses.titles(labels, group, scene)
    return courses.unit_panels(tables, titles, scene, [note, *_meanings(models)], ax)


def means(
    course: Course,
    *,
    data: bool = True,
    at: Any = None,
    average: str | None = None,
    level: str = "population",
    conf_level: float = 0.95,
    df: str | None = None,
    vcov: str | None = None,
    ax: Any = None,
) -> Figure:
    how = Averaging(at, average, level, conf_level, course.method(df, vcov))
    table, meaning, cautions = model_means(course, how)
    categories, scene = outcomes(course.model), course.scene
    titles = [""] if categories is None else [f"{categories.name} = {x}" for x in categories]
    shown = range(len(titles)) if course.category is None else np.flatnonzero(course.scores[0])
    raw = None
    if data:
        values = observed(course.model, course.rows)
        raw = {titles[k]: observed_means(course, values[k]) for k in shown}
    name = scene.response.name
    name = f"Probability of {name}" if len(scene.response.ticks) else name
    response = Scale(name if categories is None else "Probability")
    scene = Scene(scene.time, response, scene.by, scene.groups)
    kind = "credible" if course.is_posterior else "confidence"
    cover = f"Intervals are pointwise {100 * conf_level:g}% {kind} intervals."
    tables = {titles[k]: table[table["category"] == k] for k in shown}
    # A time that the model treats as categories has no estimate between them.
    variable = course.coding.variables.get(scene.time.name)
    bars = bool(variable and variable.levels)
    return bands.means(tables, scene, [meaning, cover, *cautions], ax, raw, bars=bars)


def _choose(course: Course, units: Any, panels: bool = False) -> tuple[Codes, str]:
    unit, labels = course.units
    return choose_units(labels, unit, course.groups[0], units, panels)


def _rows(course: Course, labels: pd.Index) -> tuple[pd.DataFrame, Codes]:
    """The rows of some units, which are numbered by their place in ``labels``, and their places."""
    codes, own = course.units
    unit = labels.get_indexer(own)[codes]
    places = np.flatnonzero(unit >= 0)
    return _table(course, unit, places), places


def _points(course: Course) -> tuple[pd.DataFrame, str]:
    """Rows that belong to no unit, and so have no line."""
    n, most = course.rows.n, _MOST_POINTS
    places = np.random.default_rng(0).permutation(n)[:most]
    note = f"A random sample of {most:,} of the {n:,} rows is shown." if n > most else ""
    return _table(course, np.zeros(n, int), places).assign(fitted=np.nan), note


def _table(course: Course, unit: Codes, places: Codes) -> pd.DataFrame:
    columns = {"unit": unit, "group": course.groups[0], "time": course.times[0]}
    columns["response"] = course.response
    return pd.DataFrame({name: values[places] for name, values in columns.items()})


def _meanings(models: Mapping[str, Course]) -> Iterator[str]:
    for course in models.values():
        if len(course.scores[1].labels):
            yield "Lines are mean ranks of the categories."
        if course.at_modes and course.has_units:
            yield "With so many rows, a unit's fit is drawn at the posterior mode."


def _comparable(models: Mapping[str, Course]) -> Course:
    first, *rest = models.values()
    for course in rest:
        ours, theirs, other = first.scene, course.scene, course.scores[1]
        if (ours.response.name, ours.response.labels) != (other.name, other.labels):
            raise ModelError(
                f"These models are of {ours.response.name} and of {other.name}, which "
                "cannot share an axis. Plot them apart."
            )
        if (ours.time.labels, ours.groups) != (theirs.time.labels, theirs.groups):
            raise ModelError("These models have different occasions or groups. Plot them apart.")
    return first
