"""The general solver on slabs of whole units, whose temporaries stay in the processor's cache."""

from collections.abc import Callable, Sequence

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel
from longmix.design import Rows
from longmix.likelihood.gaussian.general import GeneralSolver
from longmix.likelihood.gaussian.patterns import occasion_runs
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.likelihood.model import Model
from longmix.linalg.panels import slabs, worth_slabs
from longmix.parallel import add_up, map_threads

_SLAB_ROWS = 2**15
# With errors of one variance, evaluations visit only the levels, which are far fewer than rows.
_SCALAR_SLAB_ROWS = 2**17
# Rows times columns, where V^-1 is applied to all of them.
_SLAB_CELLS = 2**18


def slab_solver(model: Model, rows: Rows, outer: Codes, F: Sequence[Array]) -> "SlabSolver | None":
    """For a search, if the rows fill several slabs and no unit needs a dense matrix."""
    assert model.residual is not None
    kernels = [model.residual.kernel, *(x for x in model.terms if isinstance(x, Kernel))]
    count = round(rows.n / (_SCALAR_SLAB_ROWS if model.residual.scalar else _SLAB_ROWS))
    if count < 2 or not all(kernel.structure.markov for kernel in kernels):
        return None
    return SlabSolver(model, rows, outer, F, count)


def row_solver(model: Model, rows: Rows, outer: Codes, F: Sequence[Array]) -> "SlabSolver | None":
    """For results with a value a row, if the rows fill several slabs."""
    count = round(rows.n / np.clip(_SLAB_CELLS / len(F), _SLAB_ROWS / 4, _SLAB_ROWS))
    assert model.residual is not None
    if count < 2 or (model.residual.scalar and not worth_slabs(outer, len(F))):
        return None
    return SlabSolver(model, rows, outer, F, count)


class SlabSolver:
    """What ``GeneralSolver`` gives, from ``count`` slabs that split no level of ``outer``."""

    exact = False

    def __init__(
        self, model: Model, rows: Rows, outer: Codes, F: Sequence[Array], count: int
    ) -> None:
        def solver(own: slice | Codes) -> GeneralSolver:
            columns = np.array([column[own] for column in F])
            return GeneralSolver(model, rows.take(own), columns, peers=len(self.slabs))

        groups = [term.group for term in rows.random] or [outer]
        inner = max(groups, key=np.max) if rows.residual is None else rows.residual.group
        self.n, self.slabs = rows.n, slabs(outer, count, occasion_runs(inner, rows).order)
        self.solvers = map_threads(solver, self.slabs)

    def solve(self, theta: Array, M: Array) -> Array:
        return self.by_row(lambda i: self.solvers[i].solve(theta, M[:, self.slabs[i]]), len(M))

    def leave_one_out(self, theta: Array, beta: Array, vcov: Array) -> Array:
        return self.by_row(
            lambda i: self.solvers[i].leave_one_out(theta, beta, vcov), 3, len(theta)
        )

    def products(self, theta: Array) -> tuple[Array, Array]:
        return add_up(map_threads(GeneralSolver.products, self.solvers, theta))

    def gradient(self, theta: Array, omega: Array) -> Array:
        return add_up(map_threads(GeneralSolver.gradient, self.solvers, theta, omega))

    def curvature(self, theta: Array, omega: Array) -> Array:
        return add_up(map_threads(GeneralSolver.curvature, self.solvers, theta, omega))

    def derivatives(self, theta: Array, omega: Array, m: Array) -> Derivatives:
        found = map_threads(GeneralSolver.derivatives, self.solvers, theta, omega, m)
        return Derivatives(*add_up(found))

    def spread(self, theta: Array, W: Array) -> Array:
        return add_up(map_threads(GeneralSolver.spread, self.solvers, theta, W))

    def by_row(self, work: Callable[[int], Array], *shape: int) -> Array:
        """(*shape, n), from what ``work`` gives for each slab's number."""
        out = np.empty((*shape, self.n))

        def fill(number: int) -> None:
            out[..., self.slabs[number]] = work(number)

        map_threads(fill, range(len(self.slabs)))
        return out
