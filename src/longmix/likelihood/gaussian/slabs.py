"""The general solver on slabs of whole units, whose temporaries stay in the processor's cache."""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel
from longmix.design import Rows
from longmix.likelihood.gaussian.general import GeneralSolver
from longmix.likelihood.gaussian.patterns import occasion_runs
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.likelihood.model import Model
from longmix.linalg.indexing import as_slice
from longmix.linalg.panels import find_runs
from longmix.parallel import add_up, map_threads

_SLAB_ROWS = 2**15
# With errors of one variance, evaluations visit only the levels, which are far fewer than rows.
_SCALAR_SLAB_ROWS = 2**17


def slab_solver(model: Model, rows: Rows, outer: Codes, F: Sequence[Array]) -> "SlabSolver | None":
    """For rows that fill several slabs, if no unit needs a dense matrix."""
    assert model.residual is not None
    kernels = [model.residual.kernel, *(x for x in model.terms if isinstance(x, Kernel))]
    count = round(rows.n / (_SCALAR_SLAB_ROWS if model.residual.scalar else _SLAB_ROWS))
    if count < 2 or not all(kernel.structure.markov for kernel in kernels):
        return None
    return SlabSolver(model, rows, F, _slabs(rows, outer, count))


def _slabs(rows: Rows, outer: Codes, count: int) -> list[slice | Codes]:
    """The rows of each slab, in series order. No level of ``outer`` is split."""
    groups = [term.group for term in rows.random] or [outer]
    inner = max(groups, key=np.max) if rows.residual is None else rows.residual.group
    order = occasion_runs(inner, rows).order
    runs = find_runs(outer if order is None else outer[order])
    return [as_slice(own if order is None else order[own]) for own in runs.pieces(count)]


class SlabSolver:
    """Sums over the slabs of what ``GeneralSolver`` gives."""

    exact = False

    def __init__(
        self, model: Model, rows: Rows, F: Sequence[Array], slabs: Sequence[slice | Codes]
    ) -> None:
        def solver(own: slice | Codes) -> GeneralSolver:
            columns = np.array([column[own] for column in F])
            return GeneralSolver(model, rows.take(own), columns, peers=len(slabs))

        self.solvers = map_threads(solver, slabs)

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
