"""Derivatives of Laplace's approximation, and of the mode, at a mode already found."""

from functools import cached_property

import numpy as np

from longmix.arrays import Array
from longmix.likelihood.effects import Factored
from longmix.likelihood.marginal.density import Density
from longmix.likelihood.marginal.laplace_mode import Step, weigh


class Slopes:
    """Of f = -log p(y | b) + b'K^-1 b / 2 + log|I + KH| / 2, at B points.

    The first two terms are stationary in b. The last changes with a row's Ab at the rate
    r = <AΣA', dW> / 2, so it follows the mode; z = ΣA'r carries that back to the parameters.
    """

    def __init__(self, mode: Step) -> None:
        self.mode, point, system = mode, mode.point, mode.system
        self.covariance = mode.factored.row_covariances()[0]
        r = -(point.tensor(3) * self.covariance[:, None]).sum((2, 3)) / 2
        z = mode.factored.factor.solve(system.collect(r[:, None]))
        self.moved = system.apply(z)[:, 0]
        self.left = r - weigh(point.W, self.moved)
        self.value = mode.value + (r * mode.moved).sum((1, 2))

    @cached_property
    def by_means(self) -> Array:
        """In X beta, (B, M, n)."""
        return (self.left - self.mode.g) / self.mode.point.scale

    @cached_property
    def by_others(self) -> list[Array]:
        """In each of the family's other predictors, (B, n)."""
        point, moved = self.mode.point, self.moved - self.mode.moved
        return [
            (point.tensor(1, other) * moved).sum(1)
            - (point.tensor(2, other) * self.covariance).sum((1, 2)) / 2
            - point.kernel[other]
            - point.density.normaliser[other]
            for other in point.density.other_places
        ]

    def gradient(self, points: Array) -> Array:
        """(B, P + q)."""
        mode, rows = self.mode, self.mode.point.density.rows
        members = zip(points, self.by_means, *self.by_others, strict=True)
        out = np.array([rows.pullback(x, means, others) for x, means, *others in members])
        left = mode.dual - 2 * mode.system.collect(self.left[:, None])
        own = mode.factored.derivatives(left, mode.dual, curved=False)[0]
        out[:, rows.lead : rows.lead + mode.system.q] = own / 2
        return out


def fixed_products(mode: Step, W: Array) -> tuple[Array, Array]:
    """A'WX, (B, P, size), and X'WX, (B, P, P), for beta in multiples of the scale."""
    X, (B, M) = mode.system.rows.X.T, W.shape[:2]
    right, gram = np.empty((B, M, len(X), mode.system.size)), np.empty((B, M, len(X), M, len(X)))
    for mean in range(M):
        WX = W[:, mean, None] * X[:, None]
        right[:, mean] = mode.system.collect(WX)
        gram[:, mean] = np.tensordot(WX, X, (-1, -1))
    P = M * len(X)
    return right.reshape(B, P, mode.system.size), gram.reshape(B, P, P)


def mode_drift(mode: Step, x: Array) -> Array:
    """db / dtheta = ΣA' dg / dtheta at one point, (1, q, size), through the other predictors."""
    point, density = mode.point, mode.point.density
    mixed = np.stack([point.tensor(1, other)[0] for other in density.other_places], 1)
    dg = np.stack([density.rows.other_scores(x, list(slopes)) for slopes in mixed], 1)
    return mode.factored.factor.solve(mode.system.collect(dg[None]))


def guess_modes(mode: Step, x: Array, points: Array, density: Density) -> Array:
    """The modes at ``points``, (B, 1, size), to first order from the one at x.

    db = ΣA'dg + (I - ΣH) dK a, where dg is the change of the slopes at fixed b.
    """
    point, system, lead = mode.point, mode.system, mode.point.density.rows.lead
    change = (point.density.fixed - density.fixed).swapaxes(0, 1) / point.scale
    dg = weigh(point.W, change)
    pairs = zip(point.density.other_places, point.density.others, density.others, strict=True)
    for place, old, new in pairs:
        dg += point.tensor(1, place) * (new.value - old.value)[:, None]
    t = mode.factored.tangent((points - x)[None, :, lead:], mode.dual)[:, :, 0]
    dg -= weigh(point.W, system.apply(t)[0])
    return (mode.b + t + mode.factored.factor.solve(system.collect(dg[None]))).swapaxes(0, 1)


def seed(mode: Step, x: Array) -> Array:
    """A positive semidefinite guess at the Hessian at one point.

    The working Gaussian model gives the Schur complement for beta and the average information
    for the terms. The family's other parameters get the products of the rows' scores.
    """
    point, system, factored = mode.point, mode.system, mode.factored
    rows, W = point.density.rows, point.W
    if (W[:, 0, 0] < 0).any():
        W = np.where(W[:, :1, :1] > 0, W, 0)
        factored = Factored(system, factored.priors, system.cross.values(W))
    P, q, density = rows.lead, system.q, point.density
    out = np.zeros((rows.size, rows.size))
    right, gram = fixed_products(mode, W)
    out[:P, :P] = (gram - factored.factor.forward(right).gram)[0] / point.scale**2
    t = factored.tangent(np.eye(q)[None], mode.dual)[:, :, 0]
    Ht = factored.times_H(t)
    out[P : P + q, P : P + q] = (t @ Ht.mT - factored.factor.forward(Ht).gram)[0] / 2
    slopes = [
        np.broadcast_to(point.kernel[other] + density.normaliser[other], (1, rows.cells))[0]
        for other in density.other_places
    ]
    scores = rows.other_scores(x, slopes)[q:]
    out[P + q :, P + q :] = scores @ scores.T
    return out
