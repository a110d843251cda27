"""Estimates with intervals. Tables have ``estimate, lower, upper``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from longmix.plots.sheet import Sheet
from longmix.plots.style import BLUE, GREY, Scale, Scene, colour, literal, marker, stroke

MOST_LABELLED = 50
_MOST_MARKERS = 15


def means(
    panels: Mapping[str, pd.DataFrame],
    scene: Scene,
    notes: Sequence[str],
    ax: Any,
    observed: Mapping[str, pd.DataFrame] | None = None,
    joined: bool = True,
    bars: bool = False,
) -> Figure:
    """Each ``group`` over ``time``, with bands, or with ``bars``, as labelled times always are.

    ``observed`` gives the same panels' raw means, and ``joined`` says that times have an order.
    """
    sheet, count = Sheet(ax, len(panels), share="xy"), len(scene.groups)
    labelled = len(scene.time.labels)
    bars, seen = bars or bool(labelled), np.unique(next(iter(panels.values()))["time"])
    gap = np.diff(seen).min() if len(seen) > 1 else 1.0
    dodge = min(0.02 * (np.ptp(seen) + gap), 0.6 * gap / (count + 1)) if bars else 0.0
    shifts = dodge * (np.arange(count) - (count - 1) / 2)
    handles = {}
    for axes, (title, table) in zip(sheet.axes, panels.items(), strict=True):
        for g, own in table.groupby("group"):
            times = scene.time.place(own["time"]) + shifts[g]
            style = stroke(g)
            style |= {} if joined else {"linestyle": "none"}
            if bars or (observed is None and len(own) <= _MOST_MARKERS):
                style |= {"marker": marker(g), "markersize": 5}
            (handles[g],) = axes.plot(times, own["estimate"], lw=1.8, **style)
            if bars or len(own) == 1:
                axes.vlines(times, own["lower"], own["upper"], colour(g), lw=1.3)
            else:
                axes.fill_between(times, own["lower"], own["upper"], fc=colour(g), alpha=0.17)
        for g, own in observed[title].groupby("group") if observed else ():
            aside = dodge * (-1 if 2 * g < count - 1 else 1)
            times = scene.time.place(own["time"]) + shifts[g] + aside
            axes.plot(times, own["estimate"], **_hollow(colour(g), marker(g)))
        if labelled:
            axes.set_xlim(-0.4, labelled - 0.6)
        sheet.title(axes, title)
    sheet.mark(scene.time, scene.response)
    key = [(line, f"{scene.by} = {scene.groups[g]}") for g, line in handles.items() if count > 1]
    if observed:
        key = key or [(handles[0], "Model")]
        key.append((Line2D([], [], **_hollow(GREY, "o")), "Observed mean"))
    if key:
        sheet.legend(key)
    return sheet.finish(*notes)


def intervals(
    panels: Mapping[str, pd.DataFrame], rows: str, notes: Sequence[str], ax: Any, null: float = 0
) -> Figure:
    """A caterpillar or forest plot. The tables share their index, listed from the bottom up.

    An interval with no end runs to the edge.
    """
    labels = next(iter(panels.values())).index
    named = len(labels) <= MOST_LABELLED
    height = 1.0 + (0.17 if len(labels) > 8 else 0.3) * len(labels) if named else 4.5
    texts = [literal(label, 60 if len(panels) == 1 else 36, 1) for label in labels] if named else []
    width = max(6.0, 4 + 0.07 * max(map(len, texts), default=0)) if len(panels) == 1 else 3.2
    size = (min(width, 9.6 / min(len(panels), 6)), max(height, 1.6))
    sheet = Sheet(ax, len(panels), columns=6, size=size, share="y")
    places = np.arange(len(labels))
    for axes, (name, table) in zip(sheet.axes, panels.items(), strict=True):
        axes.axvline(null, color=GREY, lw=0.8, zorder=0)
        thickness, alpha = (1.3, 0.8) if named else (0.8, 0.35)
        ends = table[["lower", "upper"]].to_numpy(float)
        if np.isinf(ends).any():
            known = np.r_[null, ends.ravel(), table["estimate"]]
            known = known[np.isfinite(known)]
            margin = 0.1 * (np.ptp(known) or 1.0)
            ends = ends.clip(*axes.set_xlim(known.min() - margin, known.max() + margin))
        axes.hlines(places, ends[:, 0], ends[:, 1], BLUE, lw=thickness, alpha=alpha)
        axes.plot(table["estimate"], places, "o", color=BLUE, ms=4.5 if named else 2, mew=0)
        Scale(name).mark(axes.xaxis, min(size[0], 4.5))
        axes.set_yticks(places[: len(texts)], texts, fontsize="small")
        axes.set_ylim(-0.7 - 0.01 * len(labels), 1.01 * len(labels) - 0.3)
    sheet.axes[0].set_ylabel(literal(rows))
    return sheet.finish(*notes)


def _hollow(edge: str, shape: str) -> dict[str, Any]:
    return {"ls": "none", "marker": shape, "ms": 5.5, "mfc": "white", "mec": edge, "zorder": 1.9}
