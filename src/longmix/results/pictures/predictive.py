"""The data beside replicates from the model: its distribution, and its mean and SD over time."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from longmix.arrays import Array, Codes
from longmix.plots.replicates import Statistic, predictive
from longmix.plots.style import Scale
from longmix.results.fits.estimated import Estimated
from longmix.results.pictures.course import Course
from longmix.results.pictures.mean_curves import occasions
from longmix.results.prediction_tables import outcomes
from longmix.simulation import draw_design, generator

_VALUES, _FEWEST, _MOST = 10_000_000, 20, 400
_MOST_COUNTS = 16


def replicated(course: Course, *, seed: Any = 0, ax: Any = None) -> Figure:
    rows, result = course.rows, course.result
    count = int(np.clip(_VALUES // rows.n, _FEWEST, _MOST))
    if isinstance(result, Estimated):
        result._state.check_distribution("A predictive check")  # type: ignore[attr-defined]
        beta, theta = result._estimate.beta, result._estimate.theta
        y = draw_design(course.model, course.design, beta, theta, generator(seed), count)
        note = f"{count} replicates at the estimates" + ", with new random effects" * bool(
            course.model.terms
        )
    else:
        y = result._replicates(count, seed)  # type: ignore[attr-defined]
        note = f"{count} replicates from the posterior" + ", with these units' effects" * bool(
            course.model.terms
        )
    assert rows.y is not None
    y = np.vstack([rows.y, y])
    if rows.trials is not None:
        y /= rows.trials
    panels = [_distribution(course, y)]
    if course.index is not None:
        values = y if outcomes(course.model) is None else course.scores[0][y.astype(np.int8)]
        panels += _over_time(course, values)
    return predictive(panels, [f"{note}."], ax)


def _distribution(course: Course, y: Array) -> Statistic:
    """The share of rows in each category or bin. The first row of ``y`` is the data."""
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
        bins = int(np.clip(np.sqrt(y.shape[1]), 5, 30))
        low, high = np.quantile(y[:20, :: -(-y.shape[1] // 10_000)], [0.002, 0.998])
        edges = np.linspace(
            min(low, np.quantile(y[0], 0.002)), max(high, np.quantile(y[0], 0.998)), bins + 1
        )
        shares = _shares(y, edges[1:-1])
        return Statistic(
            Scale(name), "Share of rows", (edges[1:] + edges[:-1]) / 2, shares[0], shares[1:]
        )
    shares, places = _shares(y, edges), np.arange(len(labels), dtype=float)
    return Statistic(Scale(name, labels), "Share of rows", places, shares[0], shares[1:], True)


def _shares(y: Array, edges: Array) -> Array:
    counts = [np.histogram(one, np.r_[-np.inf, edges, np.inf])[0] for one in y]
    return np.array(counts) / y.shape[1]


def _over_time(course: Course, y: Array) -> list[Statistic]:
    (times, scale), occasion = course.times, occasions(course)[0]
    places, name = _means(occasion, times), course.scores[1].name
    mean = np.array([_means(occasion, one) for one in y])
    panels = [Statistic(scale, f"Mean of {name}", places, mean[0], mean[1:])]
    # The SD of an indicator follows from its mean.
    if not len(course.scores[1].ticks):
        pairs = zip(y, mean, strict=True)
        sd = np.sqrt([_means(occasion, (one - own[occasion]) ** 2) for one, own in pairs])
        panels.append(Statistic(scale, f"SD of {name}", places, sd[0], sd[1:]))
    return panels


def _means(occasion: Codes, values: Array) -> Array:
    return np.bincount(occasion, values) / np.bincount(occasion)
