"""The mean and covariance of some rows' responses, with the random effects integrated out."""

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import semidefinite_root
from longmix.design import Design, Rows
from longmix.errors import ModelError
from longmix.estimands import averaging
from longmix.estimands.noise import response_variance
from longmix.estimands.response import effect_covariance, mean_predictors
from longmix.likelihood.entries import covariance_parts
from longmix.likelihood.model import Model
from longmix.simulation import fixed_predictor
from longmix.simulation.transitions import autoregression

MOST_INTEGRATED = 1000
"""The most rows, times categories, whose covariance is found by quadrature for every pair."""


def marginal_moments(model: Model, rows: Rows, beta: Array, theta: Array) -> tuple[Array, Array]:
    """At one point: the mean, (n K,), and the covariance, with K categories varying fastest."""
    eta = fixed_predictor(model, rows, beta[None])
    if model.residual is not None:
        return eta.ravel(), np.sum(covariance_parts(model, rows, theta), axis=0)
    numbers, others = np.arange(rows.n), mean_predictors(model, rows, theta[None])
    own = effect_covariance(model, rows, theta[None], "population", (numbers, numbers))
    mean = averaging.averaged_mean(model.family, eta, own, others)[:, 0].T
    n, K = mean.shape
    covariance: Array = np.zeros((n, K, n, K))
    pairs = np.repeat(numbers, n), np.tile(numbers, n)
    C = effect_covariance(model, rows, theta[None], "population", pairs)
    C = np.zeros((len(eta), len(eta), n, n)) if C is None else C.reshape(len(eta), len(eta), n, n)
    with np.errstate(all="ignore"):
        if model.family.link.multiplies:
            covariance[:, 0, :, 0] = mean * mean.T * np.expm1(C[0, 0])
        elif C.any():
            covariance = _between_means(model, rows, eta[:, 0], theta[None], C, mean)
        if K > 1:
            covariance[numbers, :, numbers] = mean[..., None] * (np.eye(K) - mean[:, None])
        else:
            sd = np.sqrt(C[0, 0].diagonal())
            (z,), weights = _rule(model, eta[0, 0], sd[:, None, None])
            noise = response_variance(model, rows, eta + z[:, None] * sd, theta[None])[0]
            covariance[numbers, 0, numbers, 0] += weights @ noise
    covariance = covariance.reshape(n * K, n * K)
    return mean.ravel(), (covariance + covariance.T) / 2


def unit_moments(
    model: Model, design: Design, places: Codes, beta: Array, theta: Array
) -> tuple[Array, Array]:
    """The same for some rows used, among which lags of the response are random too.

    If y = A y + u, the moments of u are carried through the inverse of I - A.
    """
    rows = design.rows.take(places)
    slopes = autoregression(model, design, places, beta)
    mean, covariance = marginal_moments(model, rows, beta, theta)
    if slopes is None:
        return mean, covariance
    from scipy.sparse import identity
    from scipy.sparse.linalg import splu

    solve = splu((identity(rows.n) - slopes).tocsc()).solve
    covariance = solve(solve(covariance).T)
    return solve(mean - slopes @ rows.y), (covariance + covariance.T) / 2


def _between_means(
    model: Model, rows: Rows, eta: Array, theta: Array, C: Array, mean: Array
) -> Array:
    """Cov(mu_i, mu_j), by quadrature over row i's predictor of the mean of mu_j given it."""
    (n, K), family = mean.shape, model.family
    if n * K > MOST_INTEGRATED:
        raise ModelError(
            f"The covariance of {n * K:,} responses is past the limit of {MOST_INTEGRATED:,} under "
            f"the {family.link.name} link. Pass fewer rows as new=."
        )
    own, out = np.einsum("abii->iab", C), np.zeros((n, K, n, K))
    roots, others = semidefinite_root(own), mean_predictors(model, rows, theta)
    nodes, weights = _rule(model, eta, roots)
    for i in range(n):
        # Row j's predictor is eta_j + loading_j z, plus a part that is independent of z.
        loading = C[:, :, i:, i].transpose(2, 0, 1) @ np.linalg.pinv(roots[i], 1e-7).T
        values, axes = np.linalg.eigh(own[i:] - loading @ loading.mT)
        rest = axes * np.where(values > 1e-12 * own[i].max(), values, 0)[:, None] @ axes.mT
        centres = eta[:, None, i:] + (loading @ nodes).transpose(1, 2, 0)
        later = [x if x.shape[1] == 1 else x[:, i:] for x in others]
        spread = rest.transpose(1, 2, 0)[:, :, None] if rest.any() else None
        given = averaging.averaged_mean(family, centres, spread, later) - mean[i:].T[:, None]
        out[i, :, i:] = np.einsum("kz,lzj->kjl", given[..., 0] * weights, given)
        out[i:, :, i] = out[i, :, i:].transpose(1, 2, 0)
    return out


def _rule(model: Model, eta: Array, roots: Array) -> tuple[Array, Array]:
    if roots.shape[-1] > 1:
        return averaging.vector_rule(roots)
    link, sd, reach = model.family.link, roots[:, 0, 0], averaging.REACH
    if link.multiplies:
        # A variance function of up to mu³ moves the mass by three times the SD.
        return averaging.normal_rule(0.5, float(np.ceil(reach + 3 * sd.max())))
    if link.has_pole:
        return averaging.normal_rule(0.25, float(np.clip(np.abs(eta / sd).min() - 1, 2, reach)))
    return averaging.normal_rule(averaging.rule_step(sd, 2.0) if link.unit_free else 0.5)
