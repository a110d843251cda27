"""The data beside replicates from the model: its distribution, and its mean and SD over time."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from longmix.arrays import Array
from longmix.plots.replicates import Statistic, predictive
from longmix.plots.style import Scale
from longmix.results.fits.state import FitState
from longmix.results.pictures.course import Course
from longmix.results.prediction_tables import outcomes

# A new replicate lies between the least and the greatest of 39 with probability 95%.
_VALUES, _FEWEST, _MOST = 4_000_000, 39, 400
_MOST_COUNTS = 16


def replicated(course: Course, *, seed: Any = 0, ax: Any = None) -> Figure:
    rows, state = course.rows, course.state
    if isinstance(state, FitState):
        state.check_distribution("A predictive check")
    course.state.design.check_single_rows("A predictive check")
    count = int(np.clip(_VALUES // rows.n, _FEWEST, _MOST))
    y = state.replicates(count, seed)
    note = (
        f"{count} replicates {'from the posterior' if course.is_posterior else 'at the estimates'}"
    )
    if course.model.terms:
        note += (
            ", with these units' effects" if course.is_posterior else ", with new random effects"
        )
    assert rows.y is not None
    # The data come first. A list of rows saves a copy of them all.
    sets = [one if rows.trials is None else one / rows.trials for one in (rows.y, *y)]
    panels = [_distribution(course, sets)]
    if course.index is not None:
        if outcomes(course.model) is not None:
            sets = [course.scores[0][one.astype(np.int8)] for one in sets]
        panels += _over_time(course, sets)
    return predictive(panels, [f"{note}."], ax)


def _distribution(course: Course, y: list[Array]) -> Statistic:
    """The share of rows in each category or bin."""
    response, support = course.coding.response, course.model.family.support
    edges: Any
    top, name = y[0].max(), course.scores[1].name
    if response.categories or (support == "binomial" and course.rows.trials is None):
        labels, name = list(response.categories or "01"), response.name
        edges = np.arange(1, len(labels)) - 0.5
    elif support == "count":
        starts = np.arange(top + 2)
        if top >= _MOST_COUNTS:
            # Bins widen with the count, but zero keeps its own.
            starts = np.unique(np.rint(np.geomspace(1, top + 2, _MOST_COUNTS - 3)) - 1)
        pairs = zip(starts[:-1], starts[1:] - 1, strict=True)
        labels = [f"{a:.0f}" if a == b else f"{a:.0f}–{b:.0f}" for a, b in pairs]
        labels, edges = [*labels, f"{starts[-1]:.0f}+"], starts[1:] - 0.5
    else:
        bins = int(np.clip(np.sqrt(len(y[0])), 5, 30))
        low, high = np.quantile([one[:: 1 + len(one) // 10_000] for one in y[:20]], [0.002, 0.998])
        lowest, highest = np.quantile(y[0], [0.002, 0.998])
        edges = np.linspace(min(low, lowest), max(high, highest), bins + 1)
        shares, middles = _shares(y, edges[1:-1]), (edges[1:] + edges[:-1]) / 2
        return Statistic(Scale(name), "Share of rows", middles, shares[0], shares[1:])
    shares, places = _shares(y, edges), np.arange(len(labels), dtype=float)
    return Statistic(Scale(name, labels), "Share of rows", places, shares[0], shares[1:], True)


def _shares(y: list[Array], edges: Array) -> Array:
    counts = [np.histogram(one, np.r_[-np.inf, edges, np.inf])[0] for one in y]
    return np.array(counts) / len(y[0])


def _over_time(course: Course, y: list[Array]) -> list[Statistic]:
    (times, scale), occasion = course.times, course.occasion
    sizes, response = np.bincount(occasion), course.scores[1]
    name = f"the rank of {response.name}" if len(response.labels) else response.name
    places = np.bincount(occasion, times) / sizes
    mean = np.array([np.bincount(occasion, one) for one in y]) / sizes
    # Scores are places from 0, and ranks count from 1.
    shown = mean + 1 if len(response.labels) else mean
    panels = [Statistic(scale, f"Mean of {name}", places, shown[0], shown[1:])]
    # The SD of an indicator follows from its mean.
    if not len(response.ticks) and (several := sizes > 1).any():
        # Squares are about the data's means, so that a distant origin costs no digits.
        centres = mean[0, occasion]
        squares = np.array([np.bincount(occasion, (one - centres) ** 2) for one in y]) / sizes
        sd = np.sqrt(np.maximum(squares - (mean - mean[0]) ** 2, 0))[:, several]
        panels.append(Statistic(scale, f"SD of {name}", places[several], sd[0], sd[1:]))
    return panels
