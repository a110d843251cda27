"""Residuals of the rows used, each kind as (K, n) on the scale of ``response_mean``."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array
from longmix.design import Rows
from longmix.estimands.noise import error_variance, response_variance
from longmix.estimands.prediction import unit_predictor
from longmix.estimands.response import effect_covariance, response_mean
from longmix.families import CATEGORICAL, CHANCES, links
from longmix.likelihood.estimate import Point
from longmix.likelihood.model import Model
from longmix.parallel import cut
from longmix.simulation import draw_responses, fixed_predictor, whiten

_CELLS = 2**21
_DRAWN = 20_000_000
_FEWEST_PAIRS = 5


def observed(model: Model, rows: Rows) -> Array:
    """The values, proportions, or indicators of each category."""
    assert rows.y is not None
    if model.family.support in CATEGORICAL:
        return 1.0 * (rows.y == np.arange(len(model.coding.response.categories))[:, None])
    return rows.y_per_trial[None]


def response(point: Point) -> Array:
    """y less the fitted mean, which has the unit's effects."""
    return observed(point.model, point.design.rows) - _fitted(point)[1]


def marginal(point: Point) -> Array:
    """y less the population's mean."""
    return observed(point.model, point.design.rows) - _population_mean(point)


def pearson(point: Point) -> Array:
    """The response residual over the SD of y given the unit's effects."""
    model, rows = point.model, point.design.rows
    eta, mean = _fitted(point)
    with np.errstate(all="ignore"):
        sd = np.sqrt(response_variance(model, rows, eta, point.theta[None])[:, 0])
        if rows.weights is not None and not model.family.precision_weights:
            sd = sd / np.sqrt(rows.weights)
        if rows.probability_weights is not None and model.family.support in CATEGORICAL:
            # GEE has multiplied these into the weights, but they say nothing of a row's variance.
            sd = sd * np.sqrt(rows.probability_weights)
        difference = observed(model, rows) - mean
        return np.where(difference == 0, 0.0, difference / sd)


def normalised(point: Point) -> Array:
    """L^-1 times the response residuals, where LL' = E. Without correlation they are Pearson's."""
    model = point.model
    if model.residual is None:
        return pearson(point)
    own, errors = point.theta[None, model.slices[-1]], response(point) / model.scale
    return whiten(model.residual, point.design.rows, own, errors)


def quantile(point: Point, rng: Generator, draws: int | None = None) -> Array:
    """The normal score of y in its population's distribution, with ties broken at random.

    That distribution is simulated if ``draws`` is given, or if it has no simple form.
    """
    from scipy.special import ndtri

    model, rows, theta = point.model, point.design.rows, point.theta[None]
    exact = draws is None and not any(term.constrained for term in model.coding.random)
    if exact and model.residual is not None:
        effects = effect_covariance(model, rows, theta, "population")
        variance = error_variance(model, rows, theta) + (0 if effects is None else effects[0, 0])
        return marginal(point) / np.sqrt(variance)
    if exact and _is_one_choice(model, rows):
        below, tied = _category_shares(point)
    else:
        below, tied = _simulated_shares(point, rng, draws or np.clip(_DRAWN // rows.n, 50, 1000))
    return ndtri(np.clip(below + rng.random(rows.n) * tied, 1e-16, 1 - 1e-16))[None]


def autocorrelations(series: Sequence[Array], most: int) -> dict[int, tuple[float, float]]:
    """By lag, the pooled correlation within series of residuals, and its 95% reach by chance."""
    z = np.full((len(series), max(map(len, series))), np.nan)
    for row, values in zip(z, series, strict=True):
        row[: len(values)] = values
    z, found = np.where(np.isfinite(z), z, np.nan), {}
    for lag in range(1, min(z.shape[1], most + 1)):
        a, b = z[:, :-lag], z[:, lag:]
        a, b = a[np.isfinite(a * b)], b[np.isfinite(a * b)]
        if len(a) >= _FEWEST_PAIRS and (size := np.sqrt((a @ a) * (b @ b))) > 0:
            found[lag] = (a @ b / size, 1.96 * np.linalg.norm(a * b) / size)
    return found


def _is_one_choice(model: Model, rows: Rows) -> bool:
    """Whether each response is one category, under a link that keeps its chance within (0, 1)."""
    family, single = model.family, rows.trials is None or (rows.trials == 1).all()
    chances = family.support in CHANCES and isinstance(family.link, links.Quantile)
    return bool(chances and single and not family.inflated)


def _category_shares(point: Point) -> tuple[Array, Array]:
    """P(Y < y) and P(Y = y), from the population's probabilities."""
    p, y = _population_mean(point), np.asarray(point.design.rows.y)
    p = np.vstack([1 - p, p]) if len(p) == 1 else p
    categories = np.arange(len(p))[:, None]
    return p.sum(0, where=categories < y), p.sum(0, where=categories == y)


def _simulated_shares(point: Point, rng: Generator, draws: int) -> tuple[Array, Array]:
    """The same among draws with new effects. Counting y as one of them keeps the level exact."""
    rows = point.design.rows
    assert rows.y is not None
    below, ties, size = np.zeros(rows.n), np.ones(rows.n), max(_CELLS // rows.n, 1)
    for count in cut(draws, size):
        y = draw_responses(point.model, rows, point.beta, point.theta, rng, count)
        below += (y < rows.y).sum(0)
        ties += (y == rows.y).sum(0)
    return below / (draws + 1), ties / (draws + 1)


def _population_mean(point: Point) -> Array:
    model, rows = point.model, point.design.rows
    eta = fixed_predictor(model, rows, point.beta[None])
    return response_mean(model, rows, eta, point.theta[None], "population")[:, 0]


def _fitted(point: Point) -> tuple[Array, Array]:
    rows = point.design.rows
    eta = unit_predictor(point, rows)[:, None]
    return eta, response_mean(point.model, rows, eta, point.theta[None], "typical")[:, 0]
