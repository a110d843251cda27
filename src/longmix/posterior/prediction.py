"""Posterior predictions for coded rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, central_shares, slices
from longmix.design import Rows
from longmix.estimands.new_rows import NewRows
from longmix.estimands.prediction import Prediction
from longmix.estimands.response import effect_covariance, response_mean
from longmix.likelihood.estimate import Point
from longmix.posterior.draws import Drawn, coefficient_draws, joint_draws
from longmix.posterior.linear import LinearTarget
from longmix.posterior.mixtures import Mixture
from longmix.posterior.moments import (
    LARGEST,
    SKEWED,
    centre_and_spread,
    has_bounded_means,
    weighted_quantiles,
)
from longmix.posterior.nodes import Nodes
from longmix.posterior.target import Target
from longmix.simulation import draw_given, fixed_predictor

# Draws times rows that are held at once, and that fit the processor's cache.
_CELLS, _CACHED = 2**21, 2**15
# Draws times the rows that each one visits, between the fewest and the most draws.
_WORK, _FEWEST, _MOST = 8e6, 256, 4096


class Predicted(NamedTuple):
    """Each is (K, n), for K categories or 1."""

    mean: Array
    sd: Array | None = None
    lower: Array | None = None
    upper: Array | None = None


def linear(
    target: LinearTarget, nodes: Nodes, new: NewRows, level: str, interval: str | None, cover: float
) -> Predicted:
    """At each node the prediction is normal, and is that of a fit with those parameters."""
    given, found = target.coefficients(nodes.points), []
    assert given.vcov is not None
    for beta, vcov, theta in zip(given.beta, given.vcov, given.theta, strict=True):
        prediction = Prediction(Point(target, beta, theta), new, level)
        variance = np.zeros(0)
        if interval is not None:
            variance = prediction.eta_covariance(vcov)[0, 0]
            if interval == "prediction":
                variance = variance + prediction.innovation()
            elif (
                unseen := effect_covariance(target.model, new.rows, theta[None], level)
            ) is not None:
                variance = np.maximum(variance - unseen[0, 0, 0], 0)
        found.append((prediction.eta[0], variance))
    mixture = Mixture(nodes.weights, *map(np.array, zip(*found, strict=True)))
    if interval is None:
        return Predicted(mixture.mean[None])
    return Predicted(mixture.mean[None], mixture.sd[None], *mixture.interval(cover)[:, None])


def drawn(
    target: Target, nodes: Nodes, rows: Rows, level: str, interval: str | None, cover: float
) -> Predicted:
    """From draws of the linear predictor, which are the same at every call."""
    model, rng, found = target.model, np.random.default_rng(0), []
    bounded, shares = has_bounded_means(model), central_shares(cover)
    for piece, eta, theta, weights in _predictors(target, nodes, rows, level):
        means = np.minimum(response_mean(model, piece, eta, theta, level), LARGEST)
        mean, sd, _ = centre_and_spread(means.swapaxes(0, 1), weights, bounded)
        if interval is None or (interval == "prediction" and len(mean) > 1):
            found.append([mean])
        elif interval == "prediction":
            y = _responses(target, piece, eta, theta, level, rng)
            ends = np.quantile(y, shares, axis=0, weights=weights, method="inverted_cdf")
            found.append([mean, centre_and_spread(y, weights, bounded)[1][None], *ends[:, None]])
        else:
            ends = np.array([_interval(target, values, weights, cover) for values in means])
            found.append([mean, sd, ends[:, 0], ends[:, 1]])
    return Predicted(*(np.hstack(column) for column in zip(*found, strict=True)))


def replicates(target: Target, points: Array, rng: np.random.Generator) -> Array:
    """A new response for each fitted row at each point, with the fitted levels' own effects."""
    model, rows, found = target.model, target.design.rows, []
    for given, beta, effects in joint_draws(target, points, 1, rng):
        eta = fixed_predictor(model, rows, beta[:, 0])
        if given.effects is not None and effects is not None:
            eta += given.effects.apply(effects)[:, 0].swapaxes(0, 1)
        found.append(draw_given(model, rows, eta, given.theta, rng))
    return np.concatenate(found)


def _predictors(
    target: Target, nodes: Nodes, rows: Rows, level: str
) -> Iterator[tuple[Rows, Array, Array, Array]]:
    """Some rows at a time, with eta (means, S, n), theta (S, q) and the draws' weights."""
    model, known = target.model, level == "unit" and bool(target.model.terms)
    count = int(np.clip(_WORK / (rows.n + known * target.design.nobs), _FEWEST, _MOST))
    nodes = nodes.condensed(count // 16 if known else count // 2)
    if known:
        copies, rng = max(count // len(nodes.weights), 1), np.random.default_rng(0)
        joint = list(joint_draws(target, nodes.points, copies, rng))
        weights = np.repeat(nodes.weights / copies, copies)
        theta = np.repeat(target.theta(nodes.points), copies, axis=0)
    else:
        points, beta, weights = coefficient_draws(target, nodes, count)
        theta = target.theta(points)
    # All the fitted rows at once need no matching to their effects, which is worth more memory.
    whole = rows.n * len(weights) <= _CELLS * (4 if known else 1)
    for some in slices(max(rows.n, 1), rows.n if whole else _CELLS // len(weights)):
        piece = rows if whole else rows.take(some)
        eta = (
            _with_effects(target, joint, piece, rng)
            if known
            else fixed_predictor(model, piece, beta)
        )
        for part in slices(max(piece.n, 1), _CELLS // len(weights)):
            yield piece.take(part), eta[..., part], theta, weights


def _with_effects(
    target: Target, joint: list[Drawn], rows: Rows, rng: np.random.Generator
) -> Array:
    found, processes = [], any(term.within for term in target.model.coding.random)
    for given, beta, draws in joint:
        assert given.effects is not None and draws is not None
        eta = fixed_predictor(target.model, rows, np.concatenate(beta))
        random = np.moveaxis(given.effects.apply(draws, rows), 2, 0)
        if processes and rows is not target.design.rows:
            sd = np.sqrt(given.effects.innovation(rows))[:, None]
            random += sd * rng.standard_normal(random.shape)
        found.append(eta + random.reshape(eta.shape))
    return np.concatenate(found, axis=1)


def _responses(
    target: Target, rows: Rows, eta: Array, theta: Array, level: str, rng: np.random.Generator
) -> Array:
    """New responses, (S, n), as proportions for a binomial."""
    covariance = effect_covariance(target.model, rows, theta, level)
    if covariance is not None:
        sd = np.sqrt(covariance[0, 0])
        eta = eta + sd * rng.standard_normal(eta.shape)
    y = draw_given(target.model, rows, eta, theta, rng)
    return y if rows.trials is None else y / rows.trials


def _interval(target: Target, means: Array, weights: Array, cover: float) -> Array:
    """Draws that are not skewed are smoothed, on a scale that keeps the mean within its range."""
    scale, ends = target.model.family.range_scale, np.empty((2, means.shape[1]))
    shares = central_shares(cover)
    for part in slices(means.shape[1], _CACHED // len(weights)):
        linked = scale(values := np.ascontiguousarray(means[:, part]))
        deviations = linked - weights @ linked
        squares = deviations * deviations
        rough = ~(np.abs(weights @ (squares * deviations)) < SKEWED * (weights @ squares) ** 1.5)
        smoothed = Mixture.of_draws(weights, linked.compress(~rough, axis=1))
        ends[:, part][:, ~rough] = scale.inverse(smoothed.interval(cover))
        ends[:, part][:, rough] = weighted_quantiles(values[:, rough], weights, shares)
    return ends
