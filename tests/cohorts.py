"""A small messy cohort, and the Gaussian likelihood by dense algebra."""

import numpy as np
import pandas as pd

from longmix.design import Spec, build
from longmix.likelihood.entries import covariance_parts
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.marginal.integrator import UnitTerms
from longmix.likelihood.marginal.surface import call


def cohort(units=24, visits=5, seed=0, keep=0.85):
    """Shuffled rows with missed visits, slopes, sites, crossed raters and serial errors."""
    rng = np.random.default_rng(seed)
    unit, visit = np.divmod(np.arange(units * visits), visits)
    n = len(unit)
    errors = rng.normal(size=(units, visits))
    for k in range(1, visits):
        errors[:, k] = 0.5 * errors[:, k - 1] + 0.85 * errors[:, k]
    data = pd.DataFrame(
        {
            "id": [f"P{i}" for i in unit],
            "site": unit % 6,
            "arm": np.where(unit % 2, "drug", "control"),
            "rater": rng.integers(5, size=n),
            "visit": visit,
            "time": visit + rng.uniform(-0.3, 0.3, n),
            "east": rng.uniform(0, 3, n),
            "x": rng.normal(size=n),
            "w": rng.uniform(0.5, 3, n),
        }
    )
    effects = rng.normal(size=units)[unit] + 0.4 * rng.normal(size=units)[unit] * data.time
    effects += rng.normal(size=6)[data.site] + 0.7 * rng.normal(size=5)[data.rater]
    data["y"] = 10 + 0.5 * data.time + data.x + effects + errors.ravel()
    return data.sample(frac=keep, random_state=seed)


def likelihood_at_a_point(formula, data, method="reml", **options):
    likelihood = GaussianLikelihood(build(Spec(formula, **options), data), method)
    theta = np.concatenate([block.start() for block in likelihood.model.blocks])
    return likelihood, theta + np.random.default_rng(1).uniform(-0.05, 0.05, len(theta))


def dense_covariance(likelihood, theta):
    return sum(covariance_parts(likelihood.model, likelihood.design.rows, theta))


def dense_loglik(V, X, y, restricted):
    W = np.linalg.inv(V)
    r = y - X @ np.linalg.solve(X.T @ W @ X, X.T @ W @ y)
    deviance = np.linalg.slogdet(V)[1] + r @ W @ r + len(y) * np.log(2 * np.pi)
    if restricted:
        deviance += np.linalg.slogdet(X.T @ W @ X)[1] - X.shape[1] * np.log(2 * np.pi)
    return -deviance / 2


def by_unit(likelihood, x, nodes):
    """Each top-level group's log-likelihood, scores and information in beta, in label order."""
    found = likelihood.surface.parts.map(call, "by_unit", x, nodes)
    joined = UnitTerms(*map(np.concatenate, zip(*found, strict=True)))
    order = np.argsort(joined.units)
    return UnitTerms._make(field[order] for field in joined)
