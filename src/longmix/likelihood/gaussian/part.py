"""One chunk of a Gaussian model's rows, with the solver that suits it."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from longmix.arrays import Array, Codes, Mask, row_products
from longmix.covariance import Cholesky
from longmix.design import Rows
from longmix.likelihood.gaussian.blocks import BlockSolver
from longmix.likelihood.gaussian.compressed_solver import (
    CompressedSolver,
    Units,
    loading_directions,
)
from longmix.likelihood.gaussian.compression import Compressed, compress
from longmix.likelihood.gaussian.differenced import differenced
from longmix.likelihood.gaussian.exchangeable import ExchangeableStack
from longmix.likelihood.gaussian.solver import Derivatives, Solver
from longmix.likelihood.gaussian.whole_units import cluster_solver, independent_units, unit_solver
from longmix.likelihood.model import Model
from longmix.parallel import add_up, keep_freed_memory

if TYPE_CHECKING:
    from longmix.likelihood.gaussian.general import GeneralSolver
    from longmix.likelihood.gaussian.slabs import SlabSolver


class Part:
    """Rows with their standardised response: (y - offset - X origin) / scale."""

    def __init__(self, rows: Rows, model: Model, origin: Array) -> None:
        assert model.residual is not None
        keep_freed_memory()
        self.rows, self.model, self.residual = rows, model, model.residual
        self.y = deviations(rows, origin)
        self.y /= model.scale
        self._selected: tuple[Codes, Solver] | None = None
        self.weights = None if rows.weights is None else rows.weights / self.residual.typical_weight

    def with_responses(self, Y: Array, observed: Mask | None) -> "Part":
        """The same rows with B standardised responses, (B, n), which are 0 where not observed.

        Only the solvers with ``exact`` derivatives take several, and only a part that is
        ``compressible`` takes missing values.
        """
        part = Part(self.rows, self.model, np.zeros(self.rows.X.shape[1]))
        part.y = Y
        if observed is not None:
            part.weights = np.where(observed, 1.0 if self.weights is None else self.weights, 0.0)
        return part

    @property
    def counts(self) -> Array:
        """The number of rows of each response."""
        weights = np.ones(1) if self.weights is None else self.weights
        shape = np.atleast_2d(self.y).shape
        return np.count_nonzero(weights, -1) * (shape[1] / weights.shape[-1]) + np.zeros(shape[0])

    @property
    def compressible(self) -> bool:
        """Whether the errors are spherical, and any random terms ordinary and on one factor."""
        terms = self.model.coding.random
        ordinary = all(term.within is None and not term.constrained for term in terms)
        return self.residual.scalar and ordinary and len({term.factor.name for term in terms}) < 2

    @property
    def columns(self) -> list[Array]:
        """F = [X y]."""
        return [*self.rows.X.T, self.y]

    @cached_property
    def compressed(self) -> list[Compressed] | None:
        terms = self.rows.random
        if not (terms and self.compressible):
            return None
        Z = [column for term in terms if term.Z is not None for column in term.Z.T]
        return compress(terms[0].group, Z, self.columns, self.weights)

    @cached_property
    def solver(self) -> Solver:
        weights = self.weights
        positive = np.ones(1) if weights is None else weights + (weights == 0)
        log_weights = np.log(np.atleast_2d(positive)).sum(1)
        if self.compressible and not self.model.terms:
            F = np.stack(np.broadcast_arrays(*map(np.atleast_2d, self.columns)), 1)
            gram = row_products(F if weights is None else F * np.sqrt(weights[..., None, :]))
            return CompressedSolver([], gram, self.counts, log_weights)
        if ExchangeableStack.suits(self.model) and self.y.ndim == 1:
            stack = ExchangeableStack(self.residual.kernel, self.rows, self.columns, weights)
            return BlockSolver([stack], log_weights)
        if (panels := self.compressed) is not None:
            directions = loading_directions(
                [x for x in self.model.terms if isinstance(x, Cholesky)]
            )
            units = [Units(panel.R, panel.F, directions) for panel in panels]
            remainder = add_up(panel.remainder for panel in panels)
            return CompressedSolver(units, remainder, self.counts, log_weights)
        return self._by_units() or self.general

    @cached_property
    def general(self) -> "GeneralSolver":
        """The solver for any design, which also gives the random effects."""
        from longmix.likelihood.gaussian.general import GeneralSolver

        return GeneralSolver(self.model, self.rows, np.array(self.columns))

    @cached_property
    def by_row(self) -> "GeneralSolver | SlabSolver":
        """The solver for ``solve`` and ``leave_one_out``."""
        from longmix.likelihood.gaussian.slabs import SlabSolver, row_solver

        if isinstance(self.solver, SlabSolver):
            return self.solver
        group = independent_units(self.model, self.rows)
        slabs = None if group is None else row_solver(self.model, self.rows, group, self.columns)
        return slabs or self.general

    def products(self, theta: Array, members: Codes | None = None) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            return self._solver_for(members).products(theta)

    def gradient(self, theta: Array, omega: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.solver.gradient(theta, omega)

    def derivatives(
        self, theta: Array, members: Codes | None, omega: Array, m: Array, exact: bool = False
    ) -> Derivatives:
        solver = self._solver_for(members)
        with np.errstate(all="ignore"):
            if solver.exact or not exact:
                return solver.derivatives(theta, omega, m)
            points = zip(theta[:, None], omega[:, None], m[:, None], strict=True)
            found = [differenced(self.model, solver, *point) for point in points]
        return Derivatives(*map(np.concatenate, zip(*found, strict=True)))

    def exact_second(self, theta: Array, omega: Array) -> Array:
        """``Derivatives.second`` in its exact form, at one point, (q,), for any omega."""
        found = self.derivatives(theta[None], None, omega, np.eye(omega.shape[-1])[-1:], True)
        if self.solver.exact:
            return found.second[0]
        solver = cast("GeneralSolver | SlabSolver", self.solver)
        return (found.second + found.curvature - solver.curvature(theta[None], omega))[0]

    def spread(self, theta: Array, W: Array) -> Array:
        return self.solver.spread(theta, W)

    def _solver_for(self, members: Codes | None) -> Solver:
        """With several responses, ``members`` says which one each point belongs to."""
        if self.y.ndim == 1 or members is None:
            return self.solver
        if self._selected is None or not np.array_equal(self._selected[0], members):
            assert isinstance(self.solver, BlockSolver | CompressedSolver)
            self._selected = (members, self.solver.select(members))
        return self._selected[1]

    def _by_units(self) -> Solver | None:
        """A solver that gains from V's being block diagonal, if it is and one does."""
        model, rows, F = self.model, self.rows, self.columns
        if (group := independent_units(model, rows)) is None:
            return None
        if whole := unit_solver(model, rows, group, F) or cluster_solver(model, rows, group, F):
            return whole
        from longmix.likelihood.gaussian.slabs import slab_solver

        return slab_solver(model, rows, group, F)


def deviations(rows: Rows, beta: Array) -> Array:
    """y - offset - X beta."""
    assert rows.y is not None
    out = rows.X @ -beta
    out += rows.y
    return out if rows.offset is None else np.subtract(out, rows.offset, out=out)
