"""Responses, coded as ``Rows.y``. beta and theta are one point, or a row for each draw."""

from numbers import Integral

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array, slices
from longmix.design import Rows
from longmix.errors import ModelError
from longmix.families import Family
from longmix.likelihood.marginal.density import other_predictors
from longmix.likelihood.model import Model
from longmix.simulation.effects import draw_effects, fixed_predictor
from longmix.simulation.whitening import colour

# Draws are made this many cells at a time, so that the temporaries stay small.
_CELLS = 2**21


def generator(seed: int | Generator | None) -> Generator:
    """The generator for a user's ``seed``."""
    if not (isinstance(seed, Generator | None) or (isinstance(seed, Integral) and int(seed) >= 0)):
        raise ModelError(f"seed={seed!r} must be a whole number from 0, or a NumPy Generator.")
    return np.random.default_rng(seed)


def draw_responses(
    model: Model, rows: Rows, beta: Array, theta: Array, rng: Generator, count: int = 1
) -> Array:
    """(count, n) responses, each set with new random effects. Lags stay as ``rows`` has them."""
    out, size = np.empty((count, rows.n)), _CELLS // rows.n
    for batch in slices(count, size):
        b, t = (x[batch] if len(x) > 1 else x for x in np.atleast_2d(beta, theta))
        fixed = fixed_predictor(model, rows, b)
        eta = fixed + np.zeros((len(out[batch]), 1))
        effects = draw_effects(model, rows, t, rng, len(out[batch]))
        for drawn, term in zip(effects, rows.random, strict=True):
            assert term.Z is not None
            eta += drawn.times(term.Z[None])
        out[batch] = draw_given(model, rows, eta, t, rng)
    return out


def draw_given(model: Model, rows: Rows, eta: Array, theta: Array, rng: Generator) -> Array:
    """(count, n) responses about linear predictors, (means, count, n), that include the effects."""
    theta = np.atleast_2d(theta)
    if model.residual is not None:
        z = rng.standard_normal(eta.shape[1:])
        errors = colour(model.residual, rows, theta[:, model.slices[-1]], z)
        errors *= model.scale
        return np.add(errors, eta[0], out=errors)
    with np.errstate(all="ignore"):
        predictors = [*within_range(model.family, eta), *other_predictors(model, rows, theta)]
        return model.family.draw(rng, predictors, rows.trials, rows.weights)


def within_range(family: Family, eta: Array) -> Array:
    """eta, moved to the edge where a link such as the identity would make a mean negative."""
    if not family.needs_positive_eta:
        return eta
    outside = ~(family.link.inverse(eta) > 0)
    if outside.any() and family.link.slope(np.ones(1))[0] < 0:
        raise ModelError(
            f"Under the {family.link.name} link, random effects of this size give some rows no "
            'finite positive mean. Fit the model with link="log".'
        )
    return np.where(outside, 1e-100, eta)
