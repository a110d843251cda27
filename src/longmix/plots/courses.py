"""Units over time. Tables of rows have ``unit, group, time, response``, and perhaps ``fitted``."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from numpy.polynomial import Polynomial

from longmix.arrays import Array, Codes
from longmix.plots.sheet import Sheet
from longmix.plots.style import GREY, INK, Scene, colour, opacity, stroke

_HALO = [withStroke(linewidth=4.2, foreground="white")]
_DOT: dict[str, Any] = {"marker": "o", "linestyle": "none", "markeredgewidth": 0}
# Beyond this many, marks are kept as an image inside a PDF or SVG.
_MOST_VECTORS = 5_000
_MOST_POINTS, _MOST_IN_A_PANEL = 20_000, 2_000
# A line is drawn through its least and greatest values in this many stretches, or fewer.
_STRETCHES = 1_000


class Layer(NamedTuple):
    """Some units' rows, and ``group, time, estimate`` of their mean."""

    title: str
    rows: pd.DataFrame
    mean: pd.DataFrame


def trajectories(
    layers: Sequence[Layer], scene: Scene, names: tuple[str, str], notes: Sequence[str], ax: Any
) -> Figure:
    """A line a unit and one for the mean, which ``names`` describes in that order.

    Layers stand side by side. A single one has a panel a group, unless it is given one axes.
    """
    groups = range(len(scene.groups))
    apart = len(layers) == 1 and len(groups) > 1 and not isinstance(ax, Axes)
    together = len(groups) > 1 and not apart
    cells = [(layers[0], [g]) for g in groups] if apart else [(x, [*groups]) for x in layers]
    sheet, notes = Sheet(ax, len(cells), share="xy"), list(notes)
    for axes, (layer, shown) in zip(sheet.axes, cells, strict=True):
        rows = layer.rows[layer.rows["group"].isin(shown)]
        notes.append(_units(axes, rows, scene, together))
        for g in shown:
            mean = layer.mean[layer.mean["group"] == g]
            style = stroke(g) if together else {"color": INK}
            times = scene.time.place(mean["time"])
            axes.plot(times, mean["estimate"], lw=2.2, path_effects=_HALO, zorder=4, **style)
        sheet.title(axes, f"{scene.by} = {scene.groups[shown[0]]}" if apart else layer.title, 3)
    sheet.mark(scene.time, scene.response)
    thin = GREY if len(groups) > 1 else colour(0)
    key = [
        (Line2D([], [], color=thin, lw=0.9), names[0]),
        (Line2D([], [], c=INK, lw=2.2), names[1]),
    ]
    if "fitted" in layers[0].rows:
        key.insert(0, (Line2D([], [], color=GREY, markersize=4, **_DOT), "Observed"))
    if together:
        key += [
            (Line2D([], [], lw=2.2, **stroke(g)), f"{scene.by} = {scene.groups[g]}") for g in groups
        ]
    sheet.legend([entry for entry in key if entry[1]])
    return sheet.finish(*notes, "Responses are jittered." if _is_discrete(scene) else "")


def unit_panels(
    models: Mapping[str, pd.DataFrame],
    units: Mapping[int, str],
    scene: Scene,
    notes: Sequence[str],
    ax: Any,
) -> Figure:
    """A panel for each unit in ``units``, under its title.

    A model's rows may have a ``population`` column, which is drawn too.
    """
    count = len(units)
    columns = min(count, max(3, round(np.sqrt(1.8 * count))), 8 if count > 48 else 6)
    size = (float(np.clip(7.2 / columns, 1.4, 4.5)), 2.6 if count <= 3 else 1.7)
    columns = ceil(count / ceil(count / columns))
    apart = not len(scene.time.labels) and _is_staggered(next(iter(models.values())))
    sheet = Sheet(ax, count, columns=columns, size=size, share="y" if apart else "xy")
    notes = [*notes, "Each panel has its own range of times." if apart else ""]
    key = {"Observed": Line2D([], [], color=INK, markersize=3.2, **_DOT)}
    for axes, (unit, title) in zip(sheet.axes, units.items(), strict=True):
        own = {name: x[x["unit"] == unit].sort_values("time") for name, x in models.items()}
        seen = max(own.values(), key=len)
        shown, note = _sample(len(seen), _MOST_IN_A_PANEL)
        key |= _responses(axes, scene.time.place(seen["time"]), seen["response"].to_numpy(), shown)
        key |= _fits(axes, own, scene)
        notes.append(note)
        sheet.title(axes, title)
        axes.tick_params(labelsize="small")
    sheet.mark(scene.time, scene.response)
    sheet.legend([(handle, name) for name, handle in key.items()])
    return sheet.finish(*notes)


def titles(labels: pd.Index, groups: pd.Series, scene: Scene) -> dict[int, str]:
    """Each panel's title, for ``groups`` indexed by the units' places in ``labels``."""
    return {
        unit: f"{labels[unit]} ({scene.groups[g]})" if scene.by else f"{labels[unit]}"
        for unit, g in groups.items()
    }


def _is_discrete(scene: Scene) -> bool:
    return bool(len(scene.response.labels) or len(scene.response.ticks))


def _is_staggered(rows: pd.DataFrame) -> bool:
    """Whether most units would fill only a sliver of a common time axis."""
    ends = rows.groupby("unit")["time"].agg(["min", "max"])
    return 0 < (ends["max"] - ends["min"]).median() < 0.15 * np.ptp(rows["time"])


def _responses(ax: Axes, times: Array, values: Array, shown: Codes) -> dict[str, Line2D]:
    """One unit's points, which lie under the lines if they would hide them, and its own line."""
    shade, layer = (INK, 4) if len(shown) <= 40 else (GREY, 1)
    size, alpha = 3.2 if len(shown) <= 200 else 2, opacity(len(shown), 60)
    ax.plot(times[shown], values[shown], c=shade, ms=size, alpha=alpha, zorder=layer, **_DOT)
    if not np.ptp(times) > 0:
        return {}
    ends = times[[0, -1]]
    (line,) = ax.plot(ends, Polynomial.fit(times, values, 1)(ends), color="#A8A8A8", lw=2.4)
    return {"Own least-squares line": line}


def _fits(ax: Axes, models: Mapping[str, pd.DataFrame], scene: Scene) -> dict[str, Line2D]:
    lines = {}
    for place, (name, rows) in enumerate(models.items()):
        curves = {"fitted": (name, 1.5, place), "population": ("Population mean", 1.3, 1)}
        for column, (label, width, shade) in curves.items():
            if column in rows:
                points = np.column_stack([scene.time.place(rows["time"]), rows[column]])
                style = {"lw": width, "marker": "_" if len(rows) == 1 else "", **stroke(shade)}
                (lines[label],) = ax.plot(*_outline(points).T, **style)
    return lines


def _units(ax: Axes, rows: pd.DataFrame, scene: Scene, tinted: bool) -> str:
    """Draw a line a unit, and any points. Gives a note if those are a sample."""
    rows, modelled = rows.sort_values(["unit", "group", "time"]), "fitted" in rows
    unit, group = rows["unit"].to_numpy(), rows["group"].to_numpy()
    times, seen = scene.time.place(rows["time"]), rows["response"].to_numpy(float)
    starts = np.flatnonzero(np.diff(unit, prepend=-1) | np.diff(group, prepend=-1))
    sizes, dense = np.diff(starts, append=len(rows)), len(rows) > _MOST_VECTORS
    tints = np.array([colour(g) for g in range(len(scene.groups))])
    if _is_discrete(scene):
        shifts = np.random.default_rng(0).uniform(-1, 1, len(rows))
        shifts = 0.04 * shifts if modelled else 0.08 * np.repeat(shifts[: len(starts)], sizes)
        seen = seen + shifts * (3 if len(scene.response.labels) > 2 else 1)
    # A unit with one row has no line to show it.
    dotted, note = _sample(len(rows), _MOST_POINTS) if modelled else (starts[sizes == 1], "")
    faces = GREY if modelled and not tinted else tints[group[dotted]]
    faint = opacity(len(rows), 120)
    ax.scatter(times[dotted], seen[dotted], 11, faces, lw=0, alpha=faint, rasterized=dense)
    points = np.column_stack([times, rows["fitted"] if modelled else seen])
    lines = [_outline(line) for line in np.split(points, starts[1:])]
    # How many lines cross a typical time, counting a long series as several.
    spans, weights = times[starts + sizes - 1] - times[starts], 1 + np.minimum(sizes // 200, 10)
    crowd = spans @ weights / np.ptp(times) if spans.any() else 0
    style: dict[str, Any] = {"lw": 0.9, "alpha": opacity(crowd, 12), "rasterized": dense}
    ax.add_collection(LineCollection(lines, colors=tints[group[starts]].tolist(), **style))
    ax.autoscale_view()
    return note


def _sample(count: int, most: int) -> tuple[Codes, str]:
    if count <= most:
        return np.arange(count), ""
    chosen = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
    return chosen, f"A panel shows a random sample of at most {most:,} responses."


def _outline(line: Array) -> Array:
    """Points (n, 2) in time order, less those that a figure is too coarse to show."""
    if len(line) <= 4 * _STRETCHES or not np.ptp(line[:, 0]):
        return line
    times, values = line[:, 0], pd.Series(line[:, 1]).dropna()
    stretch = np.rint(_STRETCHES * (times[values.index] - times[0]) / np.ptp(times))
    stretches = values.groupby(stretch)
    return line[np.unique([0, len(line) - 1, *stretches.idxmin(), *stretches.idxmax()])]
