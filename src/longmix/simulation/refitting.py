"""The same model fitted again: to other responses, by another method or with other nodes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Mask
from longmix.design import Design
from longmix.errors import LongmixError
from longmix.likelihood.estimate import Constraint, Estimate, Likelihood
from longmix.likelihood.fitting import likelihood_for
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.gaussian.many import batch_size, maximise_many
from longmix.likelihood.optimiser import AFFORDABLE_ROWS
from longmix.simulation.transitions import own_lags, redrawn

# The most responses in a piece of work, if they are fitted together, and the fewest.
_TOGETHER = 250
_SINGLY = 10


class Refits(NamedTuple):
    """A row a response, in working coefficients. Those that are not ``ok`` hold NaN."""

    ok: Mask
    loglik: Array
    beta: Array
    vcov: Array
    natural: Array


def refit(estimate: Estimate, Y: Array) -> Refits:
    """Fit an estimate's model to each row of Y, (R, n), which is coded as ``Rows.y``.

    The method, nodes and held parameters stay as they are, and lags follow the new responses.
    The estimate's own likelihood is left untouched, so several threads may share it.
    """
    R, P, q = len(Y), len(estimate.beta), len(estimate.theta)
    shapes = ((R,), (R, P), (R, P, P), (R, q))
    found = Refits(np.zeros(R, bool), *(np.full(shape, np.nan) for shape in shapes))
    if _batch_size(estimate):
        many = maximise_many(GaussianLikelihood(estimate.design, estimate.method), Y)
        vcov = many.scale[:, None, None] ** 2 * many.C
        batch = Refits(many.done, many.loglik, many.beta, vcov, many.natural)
        for field, values in zip(found, batch, strict=True):
            field[many.done] = values[many.done]
    for row in np.flatnonzero(~found.ok):
        if one := refit_design(estimate, redrawn(estimate.design, Y[row])):
            found.ok[row], found.loglik[row] = True, one.loglik
            found.beta[row], found.vcov[row] = one.beta, one.vcov
            found.natural[row] = one.model.natural(one.reported[None])[0]
    return found


def piece_size(estimate: Estimate) -> int:
    """How many responses to give ``refit`` in one job."""
    return max(min(_batch_size(estimate), _TOGETHER), _SINGLY)


def refit_design(estimate: Estimate, design: Design) -> Estimate | None:
    """The maximum for other rows under the same coding, or None if none is found.

    The search starts from the estimate, and afresh if that fails.
    """
    try:
        likelihood = alike(estimate, design)
        for start in (_carried(estimate, likelihood), None):
            if (found := likelihood.maximise(estimate.constraint, start)).converged:
                return found
    except (LongmixError, np.linalg.LinAlgError):
        pass
    return None


def alike(estimate: Estimate, design: Design | None = None) -> Likelihood:
    """A new likelihood with the estimate's method and nodes, and with caches of its own."""
    return likelihood_for(design or estimate.design, estimate.method, estimate.nodes or "auto")


def remaximised(estimate: Estimate, method: str, nodes: int | None = None) -> Estimate:
    """The same model and rows by REML or ML, and with this many nodes if it takes any."""
    nodes = estimate.nodes and (nodes or estimate.nodes)
    if (method, nodes) == (estimate.method, estimate.nodes):
        return estimate
    start = replace(estimate, method=method, nodes=nodes)
    if isinstance(estimate.likelihood, GaussianLikelihood):
        likelihood: Likelihood = estimate.likelihood.by_method(method)
    else:
        likelihood = alike(start)
    fresh = likelihood.maximise(estimate.constraint)
    if fresh.converged and fresh.regular and estimate.design.nobs > AFFORDABLE_ROWS:
        return fresh
    return highest(likelihood.maximise(estimate.constraint, start), fresh)


def highest(first: Estimate, second: Estimate) -> Estimate:
    """The first, unless the second is a higher maximum or the only one."""
    better = second.loglik > first.loglik + 1e-7 or not first.converged
    return second if second.converged and better else first


def _batch_size(estimate: Estimate) -> int:
    likelihood, plain = estimate.likelihood, estimate.constraint == Constraint()
    if isinstance(likelihood, GaussianLikelihood) and plain and not own_lags(estimate.design):
        return batch_size(likelihood)
    return 0


def _carried(estimate: Estimate, likelihood: Likelihood) -> Estimate | None:
    """The estimate in another likelihood's working units, which depend on its response."""
    with np.errstate(all="ignore"):
        theta = likelihood.model.working(estimate.model.natural(estimate.theta[None]))[0]
    return replace(estimate, theta=theta) if np.isfinite(theta).all() else None
