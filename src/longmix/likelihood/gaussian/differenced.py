"""Exact second derivatives from a solver that has only the average information."""

import numpy as np

from longmix.arrays import Array, differences
from longmix.likelihood.gaussian.solver import Derivatives, Solver
from longmix.likelihood.model import Model

_STEP = 1e-4
# A loading's step is at most this share of its standard error.
_SHARE = 5e-3


def differenced(model: Model, solver: Solver, theta: Array, omega: Array, m: Array) -> Derivatives:
    """``solver.derivatives`` in their exact form, at a batch of one point.

    The gradient g and F'V^-1 F are differenced along all parameters but one. That one follows
    from the direction d in which all SDs grow alike, so that V's tangent is 2V:
    sum_j d_j P_j = 2 F'V^-1 F, and Hd = 2 <omega, P> less the entries of g that are loadings.
    """
    q, c = theta.shape[1], omega.shape[-1]
    gram, found = solver.products(theta)[1][0], solver.derivatives(theta, omega, m)
    d = np.where(model.is_loading, theta[0], model.is_log_sd)
    # The best determined parameter suffers least from the errors of the others.
    last = np.nan_to_num(d**2 * found.second[0].diagonal()).argmax()
    others, steps = np.delete(np.arange(q), last), _steps(model, found)

    def both(shift: Array) -> Array:
        point = theta + shift @ np.diag(steps)[others]
        return np.append(-solver.products(point)[1], solver.gradient(point, omega))

    P, H = np.zeros((q, c, c)), np.zeros((q, q))
    if others.size:
        slopes = differences(lambda x: np.array([*map(both, x)]), np.zeros((1, q - 1)), 1.0)[0]
        slopes /= steps[others, None]
        P[others], H[others] = slopes[:, :-q].reshape(-1, c, c), slopes[:, -q:]
    P[last] = (2 * gram - np.tensordot(d, P, 1)) / d[last]
    along = 2 * (omega * P).sum((1, 2)) - model.is_loading * found.gradient[0]
    H[last] = (along - d @ H) / d[last]
    return found._replace(second=H - found.curvature, sensitivity=P[None])


def _steps(model: Model, found: Derivatives) -> Array:
    """Beside a term that holds nearly all the variance, a loading can be smaller than _STEP."""
    bend = np.nan_to_num(np.abs(found.second[0].diagonal()) + np.abs(found.curvature[0].diagonal()))
    return np.where(model.is_loading, np.minimum(_STEP, _SHARE / np.sqrt(bend)), _STEP)
