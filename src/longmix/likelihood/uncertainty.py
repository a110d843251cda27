"""The covariance of an estimate, from its observed information."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from longmix.arrays import Array, differences
from longmix.likelihood.chart import Chart
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.model import Model

_ENDLESS = 1e150


def joint_covariance(estimate: Estimate) -> Array:
    """Cov(beta, theta), with zeros along held parameters and flat directions."""
    P = len(estimate.beta)
    information = estimate.likelihood.information(estimate)
    chart = Chart(estimate.model, estimate.constraint.hold)
    phi = chart.phi(estimate.theta[None])
    J = chart.jacobian(phi)[0]
    # beta's own information may be tiny, under quasi-separation, without being void.
    inverse = np.linalg.pinv(information[:P, :P], 1e-300, hermitian=True) if P else np.zeros((0, 0))
    regression = inverse @ information[:P, P:] @ J.T
    profiled = J @ information[P:, P:] @ J.T - J @ information[P:, :P] @ regression
    if estimate.gradient is not None:
        profiled += chart.bending(phi, estimate.gradient[None])[0]
    W = free_inverse(estimate, profiled, J)
    cross = -regression @ W @ J if estimate.model.residual is None else np.zeros((P, J.shape[1]))
    return np.block([[estimate.vcov, cross], [cross.T, J.T @ W @ J]])


def free_inverse(estimate: Estimate, information: Array, J: Array) -> Array:
    """``flat_inverse`` over the parameters not held, without what a vanished SD leaves void.

    The information on that SD, and on the shape of its errors, is rounding error. ``J`` is the
    chart's Jacobian.
    """
    if not estimate.vanished:
        return flat_inverse(information)
    parameters, axes = estimate.model.parameters, estimate.axes
    own = {p.name for p in parameters if p.factor is None and (axes is None or p.role == "serial")}
    void = {*estimate.vanished, *own.intersection(estimate.boundary)}
    free = np.array([p.name not in estimate.constraint.hold for p in parameters])
    kept = free & [p.name not in void for p in parameters]
    moves = (np.eye(len(free))[free] if axes is None else np.linalg.pinv(axes @ J.T))[:, kept]
    return moves @ flat_inverse(moves.T @ information @ moves) @ moves.T


def flat_inverse(information: Array) -> Array:
    """The inverse over the directions that have information, and zero along the others."""
    diagonal = np.diag(information)
    scale = np.where(diagonal > 1e-7, np.abs(diagonal) + 1e-300, np.inf) ** -0.5
    values, axes = np.linalg.eigh(information * scale * scale[:, None])
    root = scale[:, None] * axes / np.sqrt(np.where(values > 1e-10, values, np.inf))
    return root @ root.T


def natural_jacobian(model: Model, theta: Array) -> Array:
    """d(natural parameters) / dtheta, (q, q), with a row for each working parameter."""
    if not theta.size:
        return np.zeros((0, 0))
    # Steps must be small beside the entries of a Cholesky factor that is itself small.
    sizes = np.abs(theta[theta != 0])
    step = np.clip(1e-3 * sizes.min(initial=1.0), 1e-9, 1e-6)
    with np.errstate(invalid="ignore"):
        J = differences(model.natural, theta[None], step)[0]
    # A size that has run off to infinity no longer follows theta.
    return np.where(np.abs(J) < _ENDLESS, J, 0)


def natural_values(estimate: Estimate) -> Array:
    """The natural parameters, with held ones exactly as they were given."""
    model, hold = estimate.model, estimate.constraint.hold
    pairs = zip(model.parameter_names, model.natural(estimate.reported[None])[0], strict=True)
    return np.array([hold.get(name, value) for name, value in pairs], float)


def natural_parameters(estimate: Estimate) -> tuple[Array, Array]:
    """The natural parameters and their SEs; NaN for one that is held or on a boundary."""
    model, P, hold = estimate.model, len(estimate.beta), estimate.constraint.hold
    names = model.parameter_names
    J = natural_jacobian(model, estimate.theta)
    variances = (estimate.covariance[P:, P:] @ J * J).sum(0)
    free = np.array([name not in hold and name not in estimate.boundary for name in names], bool)
    return natural_values(estimate), np.sqrt(np.where(free & (variances > 0), variances, np.nan))


def natural_information(estimate: Estimate, information: Callable[[Estimate], Array]) -> Array:
    """A working ``information`` over the written coefficients and the natural parameters."""
    model, P = estimate.model, len(estimate.beta)
    # A singular factor has no natural coordinates, but the limit toward it has.
    inside = replace(estimate, theta=model.interior(estimate.theta))
    A = np.zeros((P + len(inside.theta),) * 2)
    A[:P, :P] = np.linalg.inv(model.basis).T
    J = natural_jacobian(model, inside.theta)
    sizes = np.maximum(np.abs(J).max(0, initial=0), 1e-300)
    A[P:, P:] = np.linalg.pinv(J / sizes, 1e-13) / sizes[:, None]
    # Working cut points belong to centred columns, so they move when a coefficient does.
    if (centre := model.coding.fixed.centre) is not None:
        A[:P, P:] = -np.outer(centre, model.is_threshold @ A[P:, P:])
    return A @ information(inside) @ A.T
