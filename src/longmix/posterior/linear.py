"""The posterior of a linear Gaussian model, where beta and the effects integrate exactly."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from longmix.arrays import Array, slices
from longmix.covariance import Kernel
from longmix.likelihood.gaussian.blocks import BlockSolver
from longmix.likelihood.gaussian.clusters import ClusterStack
from longmix.likelihood.gaussian.criterion import Criterion, Profile
from longmix.likelihood.gaussian.dense_errors import DenseErrors
from longmix.likelihood.gaussian.general import GeneralSolver
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.gaussian.pattern_stacks import PatternStack
from longmix.likelihood.gaussian.rivals import CHEAP_WORK, rival_starts
from longmix.likelihood.gaussian.slabs import SlabSolver
from longmix.likelihood.gaussian.solver import Solver
from longmix.likelihood.gaussian.starts import moment_start
from longmix.likelihood.optimiser import Evaluation
from longmix.posterior.target import Given, LeftOut, RowMoments, Target
from longmix.priors import Priors

if TYPE_CHECKING:
    from longmix.likelihood.conditional import ConditionalEffects

# Rows times points that are worked on at once, to stay in the cache.
_CELLS = 2**17
# The same over all slabs together, to bound memory.
_HELD = 2**22
# A row of banded Markov errors takes about as long as this many entries of a dense matrix.
_BANDED = 3


class LinearTarget(Target):
    lead = 0

    def __init__(self, likelihood: GaussianLikelihood, priors: Priors) -> None:
        super().__init__(likelihood.model, likelihood.design, priors)
        self.likelihood, coefficients = likelihood, self.prior.coefficients
        self.p = len(likelihood.origin)
        penalty = coefficients.penalty(likelihood.origin, self.model.scale)
        self.criterion = Criterion(restricted=True, penalty=penalty)
        volume = self.p * np.log(np.sqrt(2 * np.pi) * self.model.scale)
        self._constant = coefficients.log_constant + volume - likelihood.constant(False)
        self._part: Part = likelihood.parts.map(lambda part: part)[0]
        self._solver = _fastest(self._part)
        self._last: list[Array] = []
        self.cost = self._cost()
        self.row_cost = max(self.design.nobs, self.cost / 8)

    def log_likelihood(self, x: Array) -> Array:
        found = [self._profile(x[some], self._solver) for some in self._steps(len(x))]
        return self._constant - np.concatenate([profile.deviance for profile in found]) / 2

    def evaluate(self, x: Array, curvature: bool) -> Evaluation:
        found = self.likelihood.evaluate(x, self.criterion)[1]
        return Evaluation(found.value - self._constant, found.gradient, found.hessian)

    def starts(self) -> Array:
        first = moment_start(self._part)
        if self.design.nobs * len(first) > CHEAP_WORK or len(first) > 12:
            return first[None]
        return np.vstack([first, rival_starts(self.model, first, first)])

    @property
    def batch_size(self) -> int:
        return self._batch_size(self._part.general)

    def row_batches(self, count: int) -> Iterator[slice]:
        if not isinstance(solver := self._part.by_row, SlabSolver):
            return self.batches(count)
        return slices(count, min(self._batch_size(solver.solvers[0]), _HELD // self.design.nobs))

    def coefficients(self, points: Array) -> Given:
        """``given`` without the random effects, for any number of points."""
        theta, scale = self.theta(points), self.model.scale
        # Tables, sensitivity and marginal means all ask for the same nodes.
        if not (self._last and np.array_equal(self._last[0], theta)):
            found = [self._solved(theta[some]) for some in self._steps(len(theta))]
            self._last = list(map(np.concatenate, zip(*found, strict=True)))
        _, beta, vcov = self._last
        return Given(self.likelihood.origin + scale * beta, scale**2 * vcov, theta, None)

    def given(self, points: Array) -> Given:
        theta, beta, vcov = self._solved(self.theta(points), self._part.general)
        scale, effects = self.model.scale, self._part.general.conditional(theta, beta, vcov)
        return Given(self.likelihood.origin + scale * beta, scale**2 * vcov, theta, effects)

    def conditional(self, beta: Array, theta: Array) -> "ConditionalEffects":
        """As a likelihood's, so that a ``Point`` can stand for one node."""
        return self._part.general.conditional(*self._solved(theta[None], self._part.general))

    def row_moments(self, points: Array) -> RowMoments:
        """A row's density is that of its error given the unit's other errors.

        That has the precision W_ii, and lies (We)_i / W_ii from its mean. Over the effects, We
        has the mean Py and the variances W_ii - P_ii.
        """
        W, precision, slope = self._left_out(points)
        distance, leverage = slope / W, np.maximum(1 - precision / W, 0)
        squares, log_W = slope * distance, np.log(W)
        height, widened = log_W / 2 - self._log_unit, 1 + leverage
        return RowMoments(
            height - (np.log(widened) + squares / widened) / 2,
            height - (squares + leverage) / 2,
            leverage * (leverage / 2 + squares),
            np.stack(np.broadcast_arrays(distance, log_W), axis=1),
        )

    def log_density_at(self, centre: Array, point: Array) -> Array:
        distance, log_W = centre
        return (log_W - distance**2 * np.exp(log_W)) / 2 - self._log_unit

    def left_out(self, points: Array, cdf: bool) -> LeftOut:
        _, precision, slope = self._left_out(points)
        # A row that alone informs a coefficient with a flat prior cannot be predicted at all.
        precision = np.maximum(precision, 1e-300)
        z = np.where(precision > 1e-14, slope, 0) / np.sqrt(precision)
        return LeftOut((np.log(precision) - z * z) / 2 - self._log_unit, ndtr(z) if cdf else 0 * z)

    @cached_property
    def _log_unit(self) -> float:
        return float(np.log(np.sqrt(2 * np.pi) * self.model.scale))

    def _steps(self, count: int) -> Iterator[slice]:
        """Slices of so many points, for the likelihood alone."""
        if isinstance(self._solver, SlabSolver):
            return self.row_batches(count)
        return slices(count, int(2 * _CELLS // self.cost))

    def _batch_size(self, solver: GeneralSolver) -> int:
        squares = len(solver.system.plan.root) ** 2 + self.p**2 + (_dense_sizes(solver) ** 2).sum()
        return int(8 * _CELLS // (solver.n * (self.p + 4) + squares))

    def _solved(self, theta: Array, solver: Solver | None = None) -> tuple[Array, Array, Array]:
        """theta, with beta and its covariance for the standardised response.

        A ``solver`` that is about to work at theta gives them at no further cost.
        """
        profile = self._profile(theta, solver or self._solver)
        return theta, -profile.m[:, :-1], profile.C[:, :-1, :-1]

    @np.errstate(all="ignore")
    def _profile(self, theta: Array, solver: Solver) -> Profile:
        return self.criterion.profile(*solver.products(theta))

    def _left_out(self, points: Array) -> Array:
        return self._part.by_row.leave_one_out(*self._solved(self.theta(points), self._part.by_row))

    def _cost(self) -> float:
        part, width = self._part, max((self.p + 1) / 6, 1)
        overhead = 30 + self.p**2 + 2 * len(self.model.parameters) ** 2
        if part.residual.scalar and not self.model.terms:
            return overhead
        if (panels := part.compressed) is not None:
            return overhead + 2 * width**2 * sum(panel.R.size for panel in panels)
        solver = self._solver
        root = len(solver.system.plan.root) if isinstance(solver, GeneralSolver) else 0
        m = _dense_sizes(solver)
        # Measured: BLAS gains enough on matrices past 200 rows to hide their third power.
        dense = m**2 @ np.minimum(m, 200) / 100
        return float(overhead + 3 * width * self.design.nobs + root**3 / 1000 + dense)


def _fastest(part: Part) -> Solver:
    """For values alone. A search keeps to whole blocks for longer, as they give its Hessian."""
    residual, latent = part.residual, any(isinstance(x, Kernel) for x in part.model.terms)
    banded = residual.kernel.structure.markov and not (residual.diagonal or latent)
    m = _dense_sizes(part.solver)
    return part.general if banded and m @ m > _BANDED * part.rows.n else part.solver


def _dense_sizes(solver: Solver) -> Array:
    """The order of each pattern's matrix that the solver inverts at a point."""
    panels = []
    if isinstance(solver, BlockSolver):
        stacks = (x.units if isinstance(x, ClusterStack) else x for x in solver.stacks)
        panels = [stack.patterns for stack in stacks if isinstance(stack, PatternStack)]
    elif isinstance(solver, GeneralSolver) and isinstance(solver.errors, DenseErrors):
        panels = solver.errors.panels
    return np.repeat([float(len(p.rows)) for p in panels], [len(p.counts) for p in panels])
