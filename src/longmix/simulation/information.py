"""The expected information of a marginal likelihood, over x = (beta, theta)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array
from longmix.design import Rows
from longmix.errors import ModelError
from longmix.families import CATEGORICAL, LINKS
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.marginal.density import RowModel
from longmix.likelihood.marginal.independent import row_terms
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.marginal.surface import call
from longmix.likelihood.model import Model
from longmix.simulation.responses import draw_responses
from longmix.simulation.transitions import draw_design, redrawn

# Enough data sets are drawn to hold this many levels of the coarsest factor, within these bounds.
_LEVELS = 50_000
_DRAWS = (10, 400)
_MOST_COUNTS = 600
_SCALES = {"real": LINKS["identity"], "positive": LINKS["log"], "proportion": LINKS["logit"]}
"""For continuous responses, a map onto the real line."""


def expected_information(estimate: Estimate) -> Array:
    """Exact for linear Gaussian models and independent rows, and otherwise a seeded simulation."""
    likelihood, model = estimate.likelihood, estimate.model
    if isinstance(likelihood, GaussianLikelihood):
        return likelihood.information(estimate, "expected")
    rows, rng = estimate.design.rows, np.random.default_rng(0)
    with np.errstate(all="ignore"):
        found = None if model.terms else _summed(model, rows, estimate, rng)
        return _simulated(estimate, rng) if found is None else found


def _summed(model: Model, rows: Rows, estimate: Estimate, rng: Generator) -> Array | None:
    """The sum of each row's E[score score'], or None if the grid misses some probability."""
    x = estimate.x
    copies = model.copies(rows)
    rows = replace(rows, weights=None) if model.frequency_weights else rows
    draws = draw_responses(model, rows, estimate.beta, estimate.theta, rng, 30)
    total, mass = np.zeros((len(x), len(x))), np.zeros(rows.n)
    for y, width in _outcomes(model, rows, draws):
        loglik, scores = row_terms(RowModel(model, replace(rows, y=y)), x)
        p = np.nan_to_num(width * np.exp(loglik), posinf=0)
        scores = np.where(p > 1e-100, scores, 0)
        total += (scores * (p * copies)) @ scores.T
        mass += p
    return total if np.abs(mass - 1).max() < 1e-6 and np.isfinite(total).all() else None


def _outcomes(model: Model, rows: Rows, draws: Array) -> Iterator[tuple[Array, Array]]:
    """Responses, (n,), that span each row's distribution, with the widths that they stand for."""
    support = model.family.support
    if support in CATEGORICAL:
        for category in range(len(model.coding.response.categories)):
            yield np.full(rows.n, float(category)), np.ones(rows.n)
    elif model.family.discrete:
        centre, sd = draws.mean(0), draws.std(0) + 1
        low, high = np.maximum(np.floor(centre - 15 * sd), 0), np.ceil(centre + 40 * sd)
        if support == "binomial":
            high = np.minimum(high, 1 if rows.trials is None else rows.trials)
        # Where a distribution is wide and smooth, a sum over every so many counts is as good.
        stride = np.where(low > 0, np.ceil((high - low) / _MOST_COUNTS), 1)
        for step in range(int(min(((high - low) / stride).max(), 10 * _MOST_COUNTS)) + 1):
            y = low + step * stride
            yield np.minimum(y, high), stride * (y <= high)
    else:
        scale = _SCALES[support]
        centre, sd = scale(draws).mean(0), scale(draws).std(0)
        for u in np.linspace(-4, 4, 161):
            t = centre + sd * np.sinh(u)
            yield scale.inverse(t), scale.slope(t) * sd * np.cosh(u) / 20


def _simulated(estimate: Estimate, rng: Generator) -> Array:
    """An average over data sets that are drawn from the estimate."""
    likelihood, model, design = estimate.likelihood, estimate.model, estimate.design
    assert isinstance(likelihood, MarginalLikelihood)
    levels = min((term.factor.size for term in model.coding.random), default=design.nobs)
    x = estimate.x
    found, draws = [], int(np.clip(_LEVELS // levels, *_DRAWS))
    # Scores vary less than curvatures, but only an exact and unweighted likelihood equates them.
    by_scores = estimate.nodes != 1 and not model.frequency_weights
    for _ in range(draws):
        y = draw_design(model, design, estimate.beta, estimate.theta, rng)[0]
        surface = likelihood.surface_for(redrawn(design, y))
        if not np.isfinite(surface.at(x, estimate.nodes or 1).value):
            continue
        if by_scores:
            units = surface.parts.map(call, "by_unit", x, estimate.nodes or 1)
            found.append(sum(part.scores.T @ part.scores for part in units))
        else:
            found.append(surface.at(x, estimate.nodes or 1, "exact").hessian)
    finite = [matrix for matrix in found if matrix is not None and np.isfinite(matrix).all()]
    if len(finite) < 0.9 * draws:
        raise ModelError(
            f"Data drawn from this model often have no likelihood under link="
            f'{model.family.link.name!r}, so it has no expected information. Use kind="observed".'
        )
    return np.mean(finite, axis=0)
