"""A table of marginal means, or of their contrasts, as a plot."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from longmix.errors import ModelError
from longmix.estimands.means import MarginalMeans
from longmix.exploration.visits import MOST_GROUPS
from longmix.families import CHANCES
from longmix.plots import bands
from longmix.plots.style import Scale, Scene
from longmix.results.pictures.guesses import TIMELY
from longmix.results.pictures.parameters import MOST_PANELS
from longmix.tables import Table


def mean_grid(table: Table, means: MarginalMeans, ax: Any) -> Figure:
    """One variable runs along the axis, the first of the rest has a line a level, others panels."""
    named, model = means.request.named, means.model
    cells = table.index.to_frame(index=False)
    varying = [name for name in named if len(named[name]) > 1] or list(named) or [cells.columns[0]]
    numeric = [name for name in varying if all(_is_number(x) for x in cells[name].unique())]
    preferred = [*varying, *numeric, *filter(TIMELY.search, map(str, varying))]
    along = preferred[-1] if named else varying[0]
    by = next((name for name in varying if name != along), None)
    rest = [name for name in cells if name not in (along, by) and cells[name].nunique() > 1]
    times, labels = pd.factorize(cells[along])
    scale = Scale(along or "", [str(label) for label in labels])
    if along in numeric:
        times, scale = cells[along].to_numpy(float), Scale(along, ticks=sorted(labels))
    groups, names = pd.factorize(cells[by]) if by else (np.zeros(len(cells), int), [""])
    titles = [
        ", ".join(f"{name} = {row[name]}" for name in rest) for row in cells.to_dict("records")
    ]
    if len(names) > MOST_GROUPS or len(set(titles)) > MOST_PANELS:
        raise ModelError(
            f"A plot of means has at most {MOST_GROUPS} lines in each of {MOST_PANELS} panels. "
            "Name fewer variables, or choose some levels with at=."
        )
    long = table.reset_index(drop=True).assign(time=times, group=groups, title=titles)
    panels = {title: own.sort_values("time") for title, own in long.groupby("title", sort=False)}
    chance = model.family.support in CHANCES
    quantity = "Probability" if chance else model.coding.response.name
    trend = means.request.trend
    response = Scale(f"{quantity} per unit of {trend}" if trend else quantity)
    scene = Scene(scale, response, by or "", [str(name) for name in names])
    ordered = along in numeric or bool(TIMELY.search(str(along)))
    return bands.means(panels, scene, table.notes, ax, joined=ordered)


def contrast_intervals(table: Table, ax: Any) -> Figure:
    """A row a contrast, in the table's order, and a line at the value tested."""
    if not 0 < len(table) <= bands.MOST_LABELLED:
        raise ModelError(
            f"A plot of contrasts has from 1 to {bands.MOST_LABELLED} rows, not {len(table):,}. "
            "Choose some rows of the table, or some levels with at=."
        )
    prefixes = ["" if name in ("contrast", None) else f"{name} = " for name in table.index.names]
    rows = table.index.to_frame().itertuples(index=False)
    labels = [", ".join(f"{a}{b}" for a, b in zip(prefixes, row, strict=True)) for row in rows]
    panels = {table.attrs["quantity"]: table.set_axis(labels).iloc[::-1]}
    return bands.intervals(panels, "", table.notes, ax, table.attrs["null"])


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
