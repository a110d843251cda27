"""A better start for a large serial model: the maximum on a sample of its units.

Moments cannot tell a serial process from the terms beside it, and a search from them takes about
ten steps. From the sample's maximum it takes three.
"""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from longmix.arrays import Array
from longmix.design import Rows
from longmix.likelihood.gaussian.blocks import BlockSolver
from longmix.likelihood.gaussian.criterion import Criterion
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.gaussian.whole_units import independent_units
from longmix.likelihood.model import Model
from longmix.likelihood.optimiser import minimise
from longmix.parallel import LocalChunks

if TYPE_CHECKING:
    from longmix.likelihood.gaussian.likelihood import GaussianLikelihood

_SAMPLE_ROWS = 6_000
_FEWEST_UNITS = 20
# The sample has one unit in so many.
_LEAST_STRIDE, _MOST_STRIDE = 6, 32
_LEAST_CURVATURE = 1.0


def piloted(likelihood: "GaussianLikelihood", first: Array) -> Array:
    """``first``, (q,), or a start that is likely to be nearer."""
    model, stride = likelihood.model, min(likelihood.design.nobs // _SAMPLE_ROWS, _MOST_STRIDE)
    if stride < _LEAST_STRIDE or not _is_mixture(model):
        return first
    samples = likelihood.parts.map(_sample, stride)
    if any(rows is None for rows in samples):
        return first
    pilot, criterion = copy(likelihood), Criterion(restricted=False)
    pilot.parts = LocalChunks(tuple(Part(rows, model, np.zeros(0)) for rows in samples if rows))
    found = minimise(
        lambda theta, _: pilot.evaluate(theta, criterion)[1],
        first[None],
        tolerance=0.01,
        most_steps=20,
        radius=0.5,
    )
    # Where the sample leaves the likelihood flat, a search of the whole would stall.
    if not found.converged[0] or np.linalg.eigvalsh(found.hessian[0])[0] < _LEAST_CURVATURE:
        return first
    return model.aligned(found.x, first[None])[0]


def _is_mixture(model: Model) -> bool:
    """Whether a serial process shares the variance with a random term or a nugget."""
    assert model.residual is not None
    serial = bool(model.is_serial.any())
    return serial and (bool(model.terms) or model.residual.kernel.structure.allows_ties)


def _sample(part: Part, stride: int) -> Rows | None:
    """Units spread evenly over the ranks of their sums of squares, which no relabelling changes.

    They have least-squares residuals and no fixed effects. None if a sample would save nothing.
    """
    rows, solver = part.rows, part.solver
    pooled = isinstance(solver, BlockSolver) and 4 * solver.rows < rows.n
    if pooled or independent_units(part.model, rows) is None:
        return None
    serial = [term for term in (rows.residual, *rows.random) if term and term.sites is not None]
    squares = np.bincount(serial[0].group, part.y**2)
    units = np.flatnonzero(squares)
    if len(units) < stride * _FEWEST_UNITS:
        return None
    chosen = np.zeros(len(squares), bool)
    chosen[units[np.argsort(squares[units])[stride // 2 :: stride]]] = True
    own = np.flatnonzero(chosen[serial[0].group])
    y = part.model.scale * part.y[own]
    return replace(rows.take(own), X=np.zeros((len(own), 0)), y=y, offset=None)
