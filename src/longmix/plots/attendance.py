"""Who stayed, and who was seen when."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from longmix.plots.sheet import Sheet
from longmix.plots.style import BLUE, COLOURS, Scale, Scene, marker, stroke

STATES = {
    "Observed": BLUE,
    "Missed": COLOURS[4],
    "Not yet seen": "#B5DCF2",
    "Dropped out": "#E4E4E4",
}


def dropout(table: pd.DataFrame, scene: Scene, notes: Sequence[str], ax: Any) -> Figure:
    """The share ``retained`` of each ``group`` over ``time``."""
    sheet = Sheet(ax, size=(5.6, 3.8))
    (axes,), key = sheet.axes, []
    for g, own in table.groupby("group"):
        times = scene.time.place(own["time"])
        (line,) = axes.plot(times, own["retained"], lw=1.8, marker=marker(g), ms=5, **stroke(g))
        key.append((line, f"{scene.by} = {scene.groups[g]}"))
    sheet.mark(scene.time, Scale("Units still followed"))
    axes.set_ylim(0, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0, symbol="%", is_latex=True))
    if len(key) > 1:
        sheet.legend(key)
    return sheet.finish(*notes)


def patterns(
    states: Sequence[Any], sizes: Sequence[int], scene: Scene, notes: Sequence[str], ax: Any
) -> Figure:
    """For each group of so many units, (rows, occasions) places in ``STATES``."""
    sheet = Sheet(ax, len(states), share="x", size=(5.6, 3.8) if len(states) == 1 else None)
    shades = ListedColormap(list(STATES.values()))
    for axes, cells, size, group in zip(sheet.axes, states, sizes, scene.groups, strict=True):
        m = np.shape(cells)[1]
        options: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
        axes.imshow(cells, shades, vmin=0, vmax=3, extent=(-0.5, m - 0.5, size, 0), **options)
        axes.vlines(np.arange(m - 1) + 0.5, 0, size, "white", lw=1.2)
        axes.spines[:].set_visible(False)
        axes.grid(False)
        sheet.title(axes, f"{scene.by} = {group}" if len(states) > 1 else "")
    sheet.mark(scene.time, Scale("Units, by pattern", ticks=(0,)))
    sheet.legend([(Patch(color=shade), name) for name, shade in STATES.items()])
    return sheet.finish(*notes)
