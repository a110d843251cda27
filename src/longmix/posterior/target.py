"""What the integration asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from longmix.arrays import Array, differences, second_differences, slices
from longmix.design import Design
from longmix.likelihood.chart import SCALES
from longmix.likelihood.model import Model
from longmix.likelihood.optimiser import Evaluation
from longmix.posterior.coefficients import reference
from longmix.posterior.coordinates import BlockPrior
from longmix.posterior.prior import JointPrior
from longmix.priors import Priors

if TYPE_CHECKING:
    from longmix.likelihood.conditional import ConditionalEffects

# A larger block's priors are independent, and the rest of its bend is small beside the data's
# curvature. Only the diagonal is then worth differencing.
_LARGE_BLOCK, _STEP = 60, 1e-3


class Given(NamedTuple):
    """beta and the random effects at B points. They are normal, or nearly."""

    beta: Array
    """(B, P) means of the working coefficients."""
    vcov: Array | None
    """(B, P, P), or None where the points fix beta."""
    theta: Array
    effects: "ConditionalEffects | None"
    skew: Array | None = None
    """(B, n): a working effect's third moment is the sum of these times Cov(effect, row)³."""


class RowMoments(NamedTuple):
    """Of each row's density p over the latent effects, at B points. The first three are (B, n).

    Here and in ``LeftOut``, a row that counts several times stands for one of its copies.
    """

    log_mean: Array
    mean_log: Array
    variance_log: Array
    centre: Array
    """(B, ..., n): the means of whatever ``Target.log_density_at`` takes."""


class LeftOut(NamedTuple):
    """Each row given all the others, at B points: (B, n)."""

    log_density: Array
    below: Array
    """The probability of a response up to the one seen."""


class Target(ABC):
    """A posterior density over points (beta, phi), or over phi where beta integrates exactly."""

    lead: int
    """How many entries of a point belong to beta."""
    cost: float
    """The work of one evaluation, counted in rows of a simple Gaussian model."""
    row_cost: float
    """The like for the effects' and rows' distributions at one point, where a row counts as 1."""

    def __init__(self, model: Model, design: Design, priors: Priors) -> None:
        self.model, self.design, self.priors = model, design, priors
        self.prior = JointPrior(model, reference(model, design.rows), priors)
        self.row_cost = design.nobs

    @abstractmethod
    def log_likelihood(self, x: Array) -> Array:
        """At each row of x = (the lead of beta, theta), with every constant."""

    @abstractmethod
    def evaluate(self, x: Array, curvature: bool) -> Evaluation:
        """Minus the log-likelihood and its derivatives. The Hessian is needed if asked for."""

    @abstractmethod
    def starts(self) -> Array:
        """Rows of x from which to look for modes, the likeliest first."""

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """How many points the methods below can take at once."""

    @abstractmethod
    def given(self, points: Array) -> Given: ...

    @abstractmethod
    def row_moments(self, points: Array) -> RowMoments: ...

    @abstractmethod
    def log_density_at(self, centre: Array, point: Array) -> Array:
        """Each row's, (n,), at the posterior means of ``RowMoments.centre`` and of the point."""

    @abstractmethod
    def left_out(self, points: Array, cdf: bool) -> LeftOut:
        """Without ``cdf``, which is slow for some families, ``below`` may be left at zero."""

    @cached_property
    def copies(self) -> Array:
        """How many times each row counts, (n,)."""
        return self.model.copies(self.design.rows)

    def batches(self, count: int, copies: int = 1) -> Iterator[slice]:
        """Slices of so many points, where each is worked on that many times over."""
        return slices(count, self.batch_size // copies)

    def row_batches(self, count: int) -> Iterator[slice]:
        """``batches`` for ``row_moments`` and ``left_out``."""
        return self.batches(count)

    def beta(self, points: Array) -> Array:
        """The working coefficients that the points hold. Points keep them free of units."""
        return self.model.scale * points[:, : self.lead]

    def theta(self, points: Array) -> Array:
        return self.prior.theta(points[:, self.lead :])

    def x(self, points: Array) -> Array:
        return np.hstack([self.beta(points), self.theta(points)])

    def points(self, x: Array) -> Array:
        return np.hstack([x[:, : self.lead] / self.model.scale, self.prior.phi(x[:, self.lead :])])

    def log_prior(self, points: Array) -> Array:
        beta = self.beta(points)
        total = self.prior.log_density(points[:, self.lead :], beta)
        if self.lead:
            total += self.prior.coefficients.log_density(beta)
        return total + self.lead * np.log(self.model.scale)

    def log_density(self, points: Array) -> Array:
        """Prior times likelihood, and -inf where either cannot be evaluated."""
        return self.log_posterior(self.x(points), self.log_prior(points))

    def log_posterior(self, x: Array, log_prior: Array) -> Array:
        possible, total = np.isfinite(log_prior + x.sum(1)), np.full(len(x), np.nan)
        if possible.any():
            total[possible] = log_prior[possible] + self.log_likelihood(x[possible])
        return np.where(np.isfinite(total), total, -np.inf)

    def objective(self, points: Array, curvature: bool) -> Evaluation:
        """Minus ``log_density`` with its derivatives, by the chain rule through ``x``."""
        found = self.evaluate(self.x(points), curvature)
        J = differences(self.x, points)
        gradient = (J @ found.gradient[..., None])[..., 0] - differences(self.log_prior, points)
        value = found.value - self.log_prior(points)
        if found.hessian is None:
            return Evaluation(value, gradient)
        bends = [self._bend(*pair) for pair in zip(points, found.gradient, strict=True)]
        return Evaluation(value, gradient, J @ found.hessian @ J.mT + np.array(bends))

    def linked(self, x: Array) -> Array:
        """The lead's written coefficients, then the natural parameters on their links' scales."""
        beta, theta = np.hsplit(x, [self.lead])
        values = self.prior.natural(theta, beta)
        pieces = zip(self.model.parameters, values.T, strict=True)
        columns = [link(parameter.kind, v) for parameter, v in pieces]
        return np.column_stack([beta @ self.model.basis.T if self.lead else beta, *columns])

    def _bend(self, point: Array, gradient: Array) -> Array:
        """The Hessian of gradient · x less the log prior, which no two blocks share."""
        lead, prior = self.lead, self.prior
        H, beta = np.zeros((len(point), len(point))), self.beta(point[None])
        if lead:
            root = self.model.scale * prior.coefficients.A / prior.coefficients.sd[:, None]
            H[:lead, :lead] = root.T @ root
        for block, place in zip(prior.blocks, self.model.slices, strict=True):
            own = slice(lead + place.start, lead + place.stop)
            rest = partial(_less_prior, block, gradient[own], beta, point[own])
            if (size := block.view.size) <= _LARGE_BLOCK:
                H[own, own] = second_differences(rest, size, _STEP)
            else:
                axes = _STEP * np.eye(size)
                H[own, own] = np.diag(rest(axes) + rest(-axes) - 2 * rest(0 * axes)) / _STEP**2
        return H


def link(kind: str, values: Array) -> Array:
    """A natural parameter on an unbounded scale."""
    if kind == "real":
        return values
    return np.nan_to_num(SCALES[kind][0](values), posinf=40, neginf=-40)


def _less_prior(block: BlockPrior, gradient: Array, beta: Array, phi: Array, steps: Array) -> Array:
    phi = phi + steps
    return block.theta(phi) @ gradient - block.log_density(phi, beta)
