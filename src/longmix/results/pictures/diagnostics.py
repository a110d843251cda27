"""Residual, QQ and autocorrelation checks, and the covariance beside the data's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from longmix.arrays import Array, Codes
from longmix.covariance import semidefinite_root
from longmix.errors import ModelError
from longmix.estimands import residuals as kinds
from longmix.estimands.moments import marginal_moments
from longmix.exploration.moments import pairwise_moments
from longmix.inference.nesting import crossed_pair, factors
from longmix.linalg.indexing import run_starts
from longmix.plots import checks, dependence
from longmix.plots.style import Scale
from longmix.results.fits.state import GeeState
from longmix.results.pictures.course import Course
from longmix.results.pictures.point import on_rows

_SIMULATED_ROWS, _DRAWS = 5_000, 1_000
# Covariance matrices are formed for this many runs of a unit's rows at most, and this many entries.
_MOST_RUNS, _MOST_ENTRIES, _LONGEST_RUN, _MOST_LAGS = 400, 1_000_000, 100, 20
_FEW_UNITS = 10


class _Residuals(NamedTuple):
    values: Array
    places: Codes
    centre: Array
    """What they are plotted against."""
    name: str
    centre_name: str
    notes: list[str]
    simulated: bool = False


def residuals(course: Course, *, ax: Any = None) -> Figure:
    found = _residuals(course)
    return checks.checks([_against_mean(course, found)], found.notes, ax)


def qq(course: Course, *, ax: Any = None) -> Figure:
    found = _residuals(course)
    return checks.checks([_normality(course, found)], found.notes, ax)


def autocorrelation(course: Course, *, ax: Any = None) -> Figure:
    return checks.checks([_serial(course, *_lagged(course))], [_where(course)], ax)


def diagnostics(course: Course, *, ax: Any = None) -> Figure:
    """Those of the checks that apply, in one figure."""
    found = _residuals(course)
    panels = [_against_mean(course, found)]
    if course.index is not None:
        times, scale = course.times
        panels.append(checks.scatter(times[found.places], found.values, scale, found.name))
    if found.simulated or course.model.family.support == "real":
        panels.append(_normality(course, found))
    if course.index is not None and course.has_units and len((lagged := _lagged(course))[0]):
        panels.append(_serial(course, *lagged))
    return checks.checks(panels, found.notes, ax)


def covariance(course: Course, *, ax: Any = None) -> Figure:
    """The model's covariance is averaged over the units seen at both of each two occasions."""
    course.state.design.check_single_rows("An empirical covariance")
    (unit, labels), occasion, order = course.units, course.occasion, course.order
    names, left = course.occasion_labels, course.scores[0] @ kinds.marginal(course.point)
    m, (empirical, correlation, pairs) = len(names), pairwise_moments(course.visits, left[order])
    if not np.isfinite(correlation[~np.eye(m, dtype=bool)]).any():
        raise ModelError(
            "An empirical covariance needs three or more units that share two occasions. For "
            'long series, use plot("autocorrelation").'
        )
    first = order[np.diff(unit[order] * m + occasion[order], prepend=-1) != 0]
    runs, sample = _runs(first, unit, m)
    total, counts = np.zeros((2, m, m))
    for places in runs:
        cells = np.ix_(occasion[places], occasion[places])
        total[cells] += _moments(course, places)[1]
        counts[cells] += 1
    fitted = total / np.where(counts > 0, counts, np.nan)
    sds = np.sqrt([empirical.diagonal(), fitted.diagonal()])
    matrices = {"Empirical": correlation, "Fitted": (fitted / np.outer(sds[1], sds[1])).clip(-1, 1)}
    notes = [
        "Empirical values are of responses less their population mean, centred again at each "
        "occasion, in the units seen at both. Selective dropout can bias them.",
        _where(course),
    ]
    if pairs.max() < _FEW_UNITS:
        notes.append(f"They rest on at most {pairs.max()} units, and so are very uncertain.")
    if course.is_gee:
        notes.append("The fitted ones are GEE's working covariance.")
    if sample:
        notes.append(
            f"The fitted ones average over a sample of {len(runs):,} of {len(labels):,} units."
        )
    tables = {name: pd.DataFrame(matrix, names, names) for name, matrix in matrices.items()}
    spread = pd.DataFrame(sds.T, names, list(matrices))
    return dependence.covariance(tables, spread, course.scores[1].name, notes, ax)


def _residuals(course: Course) -> _Residuals:
    """The kind that is standard normal if the model holds, or Pearson's where there is none."""
    course.state.design.check_single_rows("A plot of residuals")
    estimate, at = course.point, _where(course)
    model, n, scores = course.model, course.rows.n, course.scores[0]
    if course.is_gee or model.family.support == "real":
        mean, (values, name) = course.mean_at_point, _standardised(course)
        places = np.flatnonzero(np.isfinite(values))
        return _Residuals(
            values[places], places, scores @ mean[:, places], name, "Fitted value", [at]
        )
    places = np.sort(np.random.default_rng(0).permutation(n)[:_SIMULATED_ROWS])
    some = on_rows(estimate, places)
    values = kinds.quantile(some, np.random.default_rng(0), _DRAWS)[0]
    mean = course.response[places] - scores @ kinds.marginal(some)
    notes = [
        "A quantile residual ranks a response among simulated ones, and is standard normal if "
        "the model holds.",
        f"They are of a sample of {len(places):,} of the {n:,} rows." if n > len(places) else "",
        at,
    ]
    return _Residuals(values, places, mean, "Quantile residual", "Population mean", notes, True)


def _standardised(course: Course) -> tuple[Array, str]:
    scores, estimate = course.scores[0], course.point
    if len(scores) > 1:
        mean = course.mean_at_point
        variance = scores**2 @ mean - (scores @ mean) ** 2
        return (course.response - scores @ mean) / np.sqrt(variance), "Pearson residual"
    if course.model.family.support != "real":
        return kinds.pearson(estimate)[0], "Pearson residual"
    correlated = course.model.residual is not None and not course.model.residual.diagonal
    return kinds.normalised(estimate)[0], f"{'Normalised' if correlated else 'Pearson'} residual"


def _against_mean(course: Course, found: _Residuals) -> checks.Check:
    # Means that differ only by rounding would be spread over the whole axis.
    size = np.abs(found.centre).max() or 1.0
    centre = size * np.round(found.centre / size, 11).astype(float)
    name = found.centre_name
    if len(course.scores[1].labels):
        # Scores are places from 0, and ranks count from 1.
        centre, name = centre + 1, f"{name} of the rank"
    check = checks.scatter(centre, found.values, Scale(name), found.name)
    tilted = bool(course.model.terms) and not found.simulated
    tilt = "Shrinkage alone gives a slight rise with the fitted value." if tilted else ""
    return check._replace(notes=[*check.notes, tilt])


def _normality(course: Course, found: _Residuals) -> checks.Check:
    if not found.simulated and course.model.family.support != "real":
        raise ModelError(
            "A QQ plot needs the distribution of the responses, and GEE models only their mean. "
            'Use plot("residuals"), or fit a mixed model with lx.fit.'
        )
    # A unit's quantile residuals are correlated, as are GEE's, and would stray outside the band.
    band = not (found.simulated and course.model.terms) and not course.is_gee
    return checks.quantiles(found.values, found.name, found.simulated, band)


def _serial(course: Course, table: pd.DataFrame, note: str) -> checks.Check:
    if table.empty:
        raise ModelError("Too few units have two or more rows to show an autocorrelation.")
    return checks.autocorrelation(table, f"Lag, in a unit's rows by {course.index}", note)


def _lagged(course: Course) -> tuple[pd.DataFrame, str]:
    """The correlation of residuals k rows apart, and how far chance would take it from zero.

    Residuals from a unit's fitted effects are negatively correlated even if the model is right.
    Marginal ones, whitened by the unit's whole covariance, are not.
    """
    course.state.design.check_single_rows("An autocorrelation")
    unit, order = course.units[0], course.order
    runs, sample = _runs(order, unit, _LONGEST_RUN if course.model.residual else _MOST_LAGS)
    shared = any(factor.size == 1 for factor in factors(course.coding)) and unit.any()
    if course.model.terms and (shared or crossed_pair(course.design)):
        values = _standardised(course)[0]
        series = [values[places] for places in runs]
        note = "Autocorrelation is of residuals from the fitted effects, which pull it below zero"
    else:
        whose = "working" if course.is_gee else "model's whole"
        series = list(_whitened(course, runs))
        note = f"Autocorrelation is what the {whose} covariance leaves"
    found = kinds.autocorrelations(series, _MOST_LAGS)
    if sample:
        note += f", in a sample of {sum(map(len, runs)):,} rows"
    table = pd.DataFrame.from_dict(found, "index", columns=["correlation", "reach"])
    return table, f"{note}; the grey band holds 95% of chance values."


def _whitened(course: Course, runs: list[Codes]) -> Iterator[Array]:
    for places in runs:
        mean, cov = _moments(course, places)
        root = semidefinite_root(cov)
        if (root.diagonal() > 0).all():
            yield np.linalg.solve(root, course.response[places] - mean).astype(float)
        else:
            yield np.full(len(places), np.nan)


def _moments(course: Course, places: Codes) -> tuple[Array, Array]:
    """The marginal mean and covariance of the plotted response in some rows of one unit.

    GEE's covariance is the working one.
    """
    rows, scores, state = course.rows.take(places), course.scores[0], course.state
    mean, cov = marginal_moments(course.model, rows, course.point.beta, course.point.theta)
    n, K = rows.n, len(scores)
    cov = scores @ (cov.reshape(n, K, n, K) @ scores)
    if isinstance(state, GeeState) and state.equations is not None:
        sd = np.sqrt(state.equations.working.scale * cov.diagonal())
        if rows.weights is not None and not course.model.family.precision_weights:
            sd /= np.sqrt(rows.weights)
        cov = state.correlation(rows) * np.outer(sd, sd)
    return mean.reshape(n, K) @ scores, cov


def _where(course: Course) -> str:
    return "Parameters are at their posterior mode." if course.is_posterior else ""


def _runs(order: Codes, unit: Codes, longest: int) -> tuple[list[Codes], bool]:
    """Rows in ``order``, cut at each unit and at ``longest``, and whether those are a sample."""
    starts = run_starts(unit[order])
    within = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
    starts = np.flatnonzero(within % longest == 0)
    sizes = np.diff(starts, append=len(order))
    chosen = np.random.default_rng(0).permutation(len(starts))[:_MOST_RUNS]
    chosen = chosen[np.cumsum(sizes[chosen] ** 2) <= _MOST_ENTRIES]
    return [order[starts[k] : starts[k] + sizes[k]] for k in chosen], len(chosen) < len(starts)
