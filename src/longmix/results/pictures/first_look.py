"""Plots of an exploration."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from longmix.errors import ModelError
from longmix.exploration import FirstLook
from longmix.exploration.attendance import STATES, seen_matrix, states
from longmix.exploration.visits import LATE, LOOSE, WILSON
from longmix.plots import attendance, bands, courses, dependence
from longmix.plots.style import Scale, Scene, window_labels
from longmix.results.pictures.sampling import choose_units

_PATTERN_ROWS = 1_000


def spaghetti(look: FirstLook, *, units: Any = None, ax: Any = None) -> Figure:
    rows, note = _rows(look, units)
    layer = courses.Layer("", rows, _means(look).dropna(subset="estimate"))
    names = ("Each unit", "Mean of all units" if note else "Mean")
    return courses.trajectories([layer], _scene(look), names, [note], ax)


def panels(look: FirstLook, *, units: Any = None, ax: Any = None) -> Figure:
    rows, note = _rows(look, units, panels=True)
    scene, labels = _scene(look), look.visits.units
    groups = rows.groupby("unit")["group"].first().sort_values(kind="stable")
    return courses.unit_panels({"": rows}, courses.titles(labels, groups, scene), scene, [note], ax)


def means(look: FirstLook, *, ax: Any = None) -> Figure:
    scene = replace(_scene(look), response=Scale(f"Mean {look.response}"))
    kind = "Wilson" if WILSON in look.visits.notes else "t"
    notes = [f"Observed means, with 95% {kind} intervals.", _windows(look)]
    return bands.means({"": _means(look).dropna(subset="estimate")}, scene, notes, ax)


def dropout(look: FirstLook, *, ax: Any = None) -> Figure:
    m, scene = len(look.visits.occasions), _scene(look)
    starts = pd.Series(look.visits.time).groupby(look.visits.occasion).min().reindex(range(m))
    if len(scene.time.ticks) or len(scene.time.labels):
        starts = pd.Series(scene.time.ticks or np.arange(m))
    group, occasion = np.divmod(np.arange(len(look.attendance)), m)
    columns = {"group": group, "time": starts.to_numpy()[occasion]}
    table = pd.DataFrame(columns | {"retained": look.attendance["retained"].to_numpy()})
    note = "A unit is still followed if it has a response at that time or later."
    return attendance.dropout(table, scene, [note, _late(look)], ax)


def missingness(look: FirstLook, *, ax: Any = None) -> Figure:
    """A row a unit, those followed longest first. Many units are thinned evenly after sorting."""
    visits, scene = look.visits, _scene(look)
    state, shown = states(seen_matrix(visits)), []
    for g in range(len(visits.groups)):
        own = state[visits.group_of_unit == g]
        order = np.lexsort([*own.T[::-1], (own == STATES.index("dropped_out")).sum(1)])
        evenly = np.linspace(0, len(own) - 1, min(len(own), _PATTERN_ROWS)).round().astype(int)
        shown.append(own[order[evenly]])
    names = _names(look)
    scene = replace(scene, time=Scale(names.name, list(names)))
    sizes = np.bincount(visits.group_of_unit).tolist()
    return attendance.patterns(shown, sizes, scene, [_windows(look), _late(look)], ax)


def correlation(look: FirstLook, *, ax: Any = None) -> Figure:
    matrix = look.correlation.to_numpy()
    if not np.isfinite(matrix[~np.eye(len(matrix), dtype=bool)]).any():
        raise ModelError(
            "A correlation needs three or more units that share two occasions. For long series, "
            'use plot("variogram").'
        )
    names = _names(look)
    within = " within groups" if look.by else ""
    note = f"Of {look.response}{within}, over the units seen at both."
    return dependence.correlation(pd.DataFrame(matrix, names, names), [note], ax)


def variogram(look: FirstLook, *, ax: Any = None) -> Figure:
    if look.variogram.empty:
        raise ModelError("No unit has two responses, so there is no variogram.")
    note = f"Of {look.response} less its mean over time. Larger points rest on more pairs."
    counted = "occasions" if look.visits.time_labels else look.visits.time_unit and "days"
    lags = f"{look.index} ({counted})" if counted else look.index
    return dependence.variogram(look.variogram, look.variance, lags, note, ax)


def _windows(look: FirstLook) -> str:
    if look.scheduled:
        return LOOSE if LOOSE in look.visits.notes else ""
    return "Times are irregular, and are grouped into windows."


def _late(look: FirstLook) -> str:
    return LATE if LATE in look.visits.notes else ""


def _names(look: FirstLook) -> pd.Index:
    visits = look.visits
    if not look.scheduled and len(np.unique(visits.occasion)) == len(visits.occasions):
        return window_labels(visits.time, visits.occasion, _scene(look).time)
    return visits.occasions.map(lambda x: f"{x:.6g}" if isinstance(x, float) else str(x))


def _scene(look: FirstLook) -> Scene:
    visits = look.visits
    numeric = visits.occasions.dtype.kind in "iuf"
    time = Scale(look.index, visits.time_labels, ticks=visits.occasions.tolist() if numeric else ())
    if visits.time_unit:
        time = Scale(f"{look.index} ({visits.time_unit})")
    binary = np.isin(visits.y, (0, 1)).all()
    response = Scale(look.response, ticks=(0, 1) if binary else ())
    return Scene(time, response, look.by or "", [str(group) for group in visits.groups])


def _means(look: FirstLook) -> pd.DataFrame:
    table = look.means.reset_index(drop=True).rename(columns={"mean": "estimate"})
    return table.assign(group=table.index // len(look.visits.occasions))


def _rows(look: FirstLook, units: Any, panels: bool = False) -> tuple[pd.DataFrame, str]:
    visits = look.visits
    chosen, note = choose_units(visits.units, visits.unit, visits.group, units, panels)
    columns = {"unit": visits.unit, "group": visits.group, "time": visits.time}
    columns["response"] = visits.y
    shown = np.isin(visits.unit, chosen)
    if not shown.any():
        raise ModelError("None of those units has a response.")
    return pd.DataFrame({name: values[shown] for name, values in columns.items()}), note
