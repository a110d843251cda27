"""How a unit's responses hang together: correlation matrices and the variogram."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from longmix.plots.sheet import Sheet
from longmix.plots.style import BLUE, GREY, INK, Scale, literal, mark_labels


def correlation(matrix: pd.DataFrame, notes: Sequence[str], ax: Any) -> Figure:
    sheet = Sheet(ax, size=(5.0, 4.0))
    image = _heatmap(sheet.axes[0], matrix, min(sheet.size) - 0.6)
    _colour_bar(sheet.axes[0], image)
    return sheet.finish(*notes)


def covariance(
    correlations: Mapping[str, pd.DataFrame],
    sds: pd.DataFrame,
    response: str,
    notes: Sequence[str],
    ax: Any,
) -> Figure:
    """Empirical and fitted correlations, and the SDs, which have a column for each of them."""
    sheet = Sheet(ax, 3, size=(3.3, 3.0))
    spread, *maps = sheet.axes
    (empirical, fitted), places = sds.columns, np.arange(len(sds))
    lines = spread.plot(places, sds[empirical], "o", color=INK, mfc="white", zorder=3)
    lines += spread.plot(places, sds[fitted], color=BLUE, lw=1.8)
    spread.set_ylim(0, 1.25 * sds.max().max())
    key: dict[str, Any] = {"loc": "upper center", "ncols": 2, "borderaxespad": 0}
    spread.legend(lines, list(sds.columns), frameon=False, fontsize="small", **key)
    Scale(str(sds.index.name), list(sds.index)).mark(spread.xaxis, 2.5)
    sheet.title(spread, f"SD of {response}")
    for axes, (name, matrix) in zip(maps, correlations.items(), strict=True):
        image = _heatmap(axes, matrix, 2.5)
        sheet.title(axes, f"{name} correlation")
        axes.set_ylabel("")
    maps[-1].tick_params(labelleft=False)
    _colour_bar(maps[-1], image)
    return sheet.finish(*notes)


def variogram(table: pd.DataFrame, variance: float, index: str, note: str, ax: Any) -> Figure:
    """``semivariance`` by ``lag``, with points whose area grows with their ``pairs``."""
    sheet = Sheet(ax, size=(5.6, 3.8))
    (axes,) = sheet.axes
    total = axes.axhline(variance, color=GREY, ls="--", lw=1.2)
    (line,) = axes.plot(table["lag"], table["semivariance"], color=BLUE, lw=1.4)
    areas = 8 + 60 * table["pairs"] / table["pairs"].max()
    axes.scatter(table["lag"], table["semivariance"], areas, BLUE, lw=0, zorder=3)
    axes.set_xlim(0, 1.04 * table["lag"].max() or 1)
    axes.set_ylim(0, 1.1 * max(variance, table["semivariance"].max()) or 1)
    sheet.mark(Scale(f"Lag in {index}"), Scale("Semivariance"))
    sheet.legend([(line, "Variogram"), (total, "Total variance")])
    return sheet.finish(note)


def _heatmap(ax: Axes, matrix: pd.DataFrame, inches: float) -> AxesImage:
    values, m = matrix.to_numpy(float), len(matrix)
    image = ax.imshow(values, "RdBu", aspect="auto", interpolation="nearest", vmin=-1, vmax=1)
    points = min(72 * inches / m / 2.7, 10)
    for i, j in np.argwhere(np.isfinite(values) & ~np.eye(m, dtype=bool)) if points > 6 else ():
        text = f"{values[i, j]:z.2f}".replace("0.", ".").replace("-", "−")
        shade = "white" if abs(values[i, j]) > 0.6 else INK
        ax.text(j, i, text, ha="center", va="center", size=points, c=shade, in_layout=False)
    for axis, across in ((ax.xaxis, True), (ax.yaxis, False)):
        mark_labels(axis, list(matrix.index), inches, across)
        axis.set_label_text(literal(matrix.index.name))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.grid(False)
    return image


def _colour_bar(ax: Axes, image: AxesImage) -> None:
    inset = ax.inset_axes((1.04, 0, 0.045, 1))
    bar = ax.figure.colorbar(image, cax=inset, ticks=[-1, -0.5, 0, 0.5, 1], label="Correlation")
    bar.outline.set_visible(False)
