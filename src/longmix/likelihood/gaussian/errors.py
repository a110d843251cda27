"""The residual covariance E as an operator: diagonal, Markov in O(n), or dense by unit.

Each kind lists the pairs of rows, ``first`` and ``second``, where W = E^-1 has an entry off its
diagonal. ``at(theta)`` fixes the residual block's parameters, (B, q), and gives:

- ``diagonal``, (B, n), and ``off``, (B, pairs): W's entries; ``logdet``, (B,): log|E|
- ``solve(M)``: WM, for M of shape (B or 1, k, n)
- ``tangent(directions, M)``: dE M, (B, r, k, n), for directions of shape (B or 1, r, q)
- ``derivatives(M_diagonal, M_off)``: the gradient of log|E| + <W, M> for symmetric M, and the
  part of its Hessian that comes from E's second derivatives
"""

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.covariance import Kernel, Residual
from longmix.design import Rows, TermRows
from longmix.likelihood.gaussian.dense_errors import DenseErrors
from longmix.likelihood.gaussian.markov_errors import DiagonalErrors, MarkovErrors

Errors = DiagonalErrors | MarkovErrors | DenseErrors


def make_errors(block: Residual, rows: Rows, dense: bool = False) -> Errors:
    """The cheapest operator for these rows. ``dense`` forgoes the Markov shortcut."""
    if block.diagonal:
        return DiagonalErrors(block, rows)
    if block.kernel.structure.markov and not dense:
        return MarkovErrors(block, rows)
    return DenseErrors(block, rows)


def as_residual(kernel: Kernel, coded: TermRows) -> tuple[Residual, Rows]:
    """A latent process at distinct sites as errors, so that their operators serve it."""
    n = len(coded.group)
    return Residual(kernel), Rows(pd.RangeIndex(n), np.zeros((n, 0)), residual=coded)


def covariance_times(errors: Errors, kernel: Kernel, theta: Array, v: Array) -> Array:
    """Kv, (B, n), for the errors of ``as_residual``.

    K is its own tangent along half of every log SD, which a Markov process gives in O(n).
    """
    return errors.at(theta).tangent(kernel.is_sd[None, None] / 2, v[None, None])[:, 0, 0]
