"""The integrator for a model without random effects, whose rows are independent."""

import numpy as np

from longmix.arrays import Array, slices
from longmix.design import Rows
from longmix.families import Jet
from longmix.likelihood.marginal.density import Density, RowModel
from longmix.likelihood.marginal.integrator import Curvature, Integral, UnitTerms
from longmix.likelihood.model import Model
from longmix.parallel import add_up, map_threads

# Rows worked on at once, which should stay in the cache.
_ROWS = 24_000


class IndependentIntegrator:
    """See ``Integrator``."""

    def __init__(self, rows: Rows, model: Model) -> None:
        pieces = slices(rows.n, _ROWS // model.n_means)
        self.pieces = [RowModel(model, rows.take(piece)) for piece in pieces]

    def evaluate(self, x: Array, nodes: int, curvature: Curvature = None) -> Integral:
        return Integral(*add_up(map_threads(_evaluate, self.pieces, x, curvature)))

    def values(self, points: Array, nodes: int) -> Array:
        return add_up(map_threads(_values, self.pieces, points))

    def by_unit(self, x: Array, nodes: int) -> UnitTerms:
        found = [_by_row(rows, x) for rows in self.pieces]
        loglik, scores, information = map(np.concatenate, zip(*found, strict=True))
        return UnitTerms(np.arange(len(loglik)), loglik, scores, information)


def _slopes(density: Density, kernel: Jet) -> tuple[Array, list[Array]]:
    others = [kernel[place] + density.normaliser[place] for place in density.other_places]
    return density.tensor(kernel, 1), others


def _evaluate(rows: RowModel, x: Array, curvature: Curvature) -> Integral:
    density, P = rows.at(x), rows.lead
    kernel = density.kernel(density.fixed)
    d_means, d_others = _slopes(density, kernel)
    value = -(kernel.value + density.normaliser.value).sum()
    gradient = -rows.pullback(x, d_means, d_others)
    if curvature is None:
        return Integral(value, gradient)
    hessian = np.full((len(x), len(x)), np.nan if curvature == "exact" else 0.0)
    blocks = (density.tensor(kernel, 2)[:, :, None] * rows.X) @ rows.X.T
    hessian[:P, :P] = -blocks.swapaxes(1, 2).reshape(P, P)
    if curvature == "seed":
        scores = rows.other_scores(x, d_others)
        hessian[P:, P:] = scores @ scores.T
    return Integral(value, gradient, hessian)


def _values(rows: RowModel, points: Array) -> Array:
    found = []
    for batch in np.array_split(points, min(len(points), 1 + len(points) * rows.cells // _ROWS)):
        density = rows.at(batch)
        found.append(-density.log_density(density.fixed).sum(-1))
    return np.concatenate(found)


def row_terms(rows: RowModel, x: Array) -> tuple[Array, Array]:
    """Each row's log density, (n,), and its gradient, (P + q, n)."""
    density = rows.at(x)
    kernel = density.kernel(density.fixed)
    return kernel.value + density.normaliser.value, rows.row_scores(x, *_slopes(density, kernel))


def _by_row(rows: RowModel, x: Array) -> tuple[Array, Array, Array]:
    (loglik, scores), density = row_terms(rows, x), rows.at(x)
    second = density.tensor(density.kernel(density.fixed), 2)
    information = -np.einsum("abn,pn,qn->napbq", second, rows.X, rows.X)
    return loglik, scores.T, information.reshape(rows.cells, rows.lead, rows.lead)
