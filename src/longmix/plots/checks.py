"""Checks of residuals, each on one axes, so that they can be put together."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from longmix.arrays import Array
from longmix.plots.sheet import Sheet
from longmix.plots.style import BLUE, GREY, ORANGE, PALE, Scale, opacity

MOST_POINTS = 4_000
_MOST_BINS, _TAIL = 12, 200


class Check(NamedTuple):
    """One panel: what draws it, its scales, and what a reader must be told."""

    draw: Callable[[Axes], None]
    x: Scale
    y: Scale
    notes: Sequence[str] = ()


def checks(panels: Sequence[Check], notes: Sequence[str], ax: Any) -> Figure:
    sheet = Sheet(ax, len(panels), size=(5.4, 3.9) if len(panels) == 1 else None)
    for axes, panel in zip(sheet.axes, panels, strict=True):
        panel.x.mark(axes.xaxis, sheet.size[0])
        panel.y.mark(axes.yaxis, sheet.size[1])
        panel.draw(axes)
    return sheet.finish(*notes, *(note for panel in panels for note in panel.notes))


def scatter(x: Array, residuals: Array, across: Scale, name: str) -> Check:
    """Residuals, with their mean and spread in bins of ``x``. The bins use every row."""
    shown = np.arange(len(x))
    note = "Orange lines join the mean, and the mean ± 2 SD, of bins."
    if len(x) > MOST_POINTS:
        shown = np.random.default_rng(0).choice(len(x), MOST_POINTS, replace=False)
        shown = np.union1d(shown, np.argpartition(-np.abs(residuals), 20)[:20])
        note += f" Points are a sample of {MOST_POINTS:,} of {len(x):,}, and the 20 largest."

    def draw(ax: Axes) -> None:
        places = across.place(x)
        ax.axhline(0, color=GREY, lw=0.8)
        style: dict[str, Any] = {"lw": 0, "alpha": opacity(len(shown), 100)}
        ax.scatter(_spread(places[shown]), residuals[shown], 12, BLUE, **style)
        bins = _binned(places, residuals)
        ax.plot(bins["x"], bins["mean"], color=ORANGE, lw=1.8, marker="o", ms=3)
        for sign in (-2, 2):
            ax.plot(bins["x"], bins["mean"] + sign * bins["sd"], color=ORANGE, lw=1, ls="--")

    return Check(draw, across, Scale(name), [note])


def quantiles(values: Array, name: str, standard: bool = False, band: bool = True) -> Check:
    """A normal QQ plot about the line through the quartiles, or the identity if ``standard``."""
    from scipy.special import betaincinv, ndtri

    n, ordered = len(values), np.sort(values)
    middle = np.linspace(0, n - 1, min(n, 1000)).round().astype(int)
    ranks = np.union1d(middle, np.r_[: min(_TAIL, n), max(n - _TAIL, 0) : n])
    expected = ndtri((ranks + 0.625) / (n + 0.25))
    low, high = np.quantile(ordered, [0.25, 0.75])
    centre, slope = (0.0, 1.0) if standard else ((low + high) / 2, (high - low) / (2 * ndtri(0.75)))

    def draw(ax: Axes) -> None:
        if band:
            # The k-th of n uniform values has a beta distribution.
            ends = ndtri(betaincinv(ranks + 1, n - ranks, np.array([[0.025], [0.975]])))
            ax.fill_between(expected, *(centre + slope * ends), fc=PALE, alpha=0.6)
        ax.plot(expected[[0, -1]], centre + slope * expected[[0, -1]], color=GREY, lw=1)
        ax.scatter(expected, ordered[ranks], 12, BLUE, lw=0, alpha=0.8, zorder=3)

    note = "The QQ band holds 95% of normal samples at each point." if band else ""
    return Check(draw, Scale("Normal quantile"), Scale(name), [note])


def autocorrelation(table: pd.DataFrame, lags: str, note: str) -> Check:
    """``correlation`` by lag, in a band of ± ``reach`` about zero."""

    def draw(ax: Axes) -> None:
        ax.bar(table.index, 2 * table["reach"], 1, -table["reach"], color=PALE, alpha=0.6, lw=0)
        ax.axhline(0, color=GREY, lw=0.8)
        ax.vlines(table.index, 0, table["correlation"], BLUE, lw=1.6)
        ax.plot(table.index, table["correlation"], "o", color=BLUE, ms=4.5)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        height = max(1.15 * table.abs().max().max(), 0.3)
        ax.set(ylim=(-height, height), xlim=(0.5, table.index.max() + 0.5))

    return Check(draw, Scale(lags), Scale("Autocorrelation"), [note])


def _spread(x: Array) -> Array:
    """A few shared values, each spread a little so that its points do not hide each other."""
    distinct = np.unique(x)
    if not 1 < len(distinct) <= min(_MOST_BINS, len(x) / 10):
        return x
    width = min(0.2 * np.diff(distinct).min(), 0.04 * np.ptp(distinct))
    return x + np.random.default_rng(0).uniform(-width, width, len(x))


def _binned(x: Array, y: Array) -> pd.DataFrame:
    """A bin for each value of ``x`` where there are few, and otherwise bins of equal counts."""
    count = min(len(x) // 15, 4 + len(x) // 60, _MOST_BINS) or 1
    # Values too close to tell apart on the axis stay in one bin.
    coarse = np.round(100 * (x - x.min()) / (np.ptp(x) or 1.0))
    edges = pd.unique(coarse)
    if len(edges) > _MOST_BINS:
        edges = np.quantile(coarse, np.arange(1, count) / count)
    bins = pd.DataFrame({"x": x, "y": y}).groupby(np.searchsorted(np.sort(edges), coarse))
    return bins.agg(x=("x", "mean"), mean=("y", "mean"), sd=("y", "std"))
