"""Statistics of the data beside the same statistics of simulated data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from longmix.arrays import Array
from longmix.plots.sheet import Sheet
from longmix.plots.style import BLUE, INK, Scale


class Statistic(NamedTuple):
    """At each of m places: its value in the data, (m,), and in each replicate, (count, m)."""

    x: Scale
    name: str
    places: Array
    observed: Array
    simulated: Array
    separate: bool = False
    """Whether the places are categories, which no line should join."""


def predictive(panels: Sequence[Statistic], notes: Sequence[str], ax: Any) -> Figure:
    sheet = Sheet(ax, len(panels))
    for axes, panel in zip(sheet.axes, panels, strict=True):
        x = panel.x.place(panel.places)
        for shares, alpha in (((0.025, 0.975), 0.2), ((0.25, 0.75), 0.3)):
            # Weibull's positions, k / (count + 1), give a band its coverage with few replicates.
            low, high = np.quantile(panel.simulated, shares, axis=0, method="weibull")
            if panel.separate:
                axes.bar(x, high - low, 0.7, low, color=BLUE, alpha=alpha, lw=0)
            else:
                axes.fill_between(x, low, high, fc=BLUE, alpha=alpha)
        line = "none" if panel.separate else "-"
        axes.plot(x, panel.observed, color=INK, lw=1.2, ls=line, marker="o", ms=3.5)
        axes.use_sticky_edges = False
        panel.x.mark(axes.xaxis, sheet.size[0] - 0.5)
        Scale(panel.name).mark(axes.yaxis, sheet.size[1])
    sheet.legend(
        [
            (Line2D([], [], color=INK, lw=1.2, marker="o", ms=3.5), "Observed"),
            (Patch(fc=BLUE, alpha=0.44), "50% of replicates"),
            (Patch(fc=BLUE, alpha=0.2), "95% of replicates"),
        ]
    )
    return sheet.finish(*notes)
