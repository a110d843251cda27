"""Products with L and its inverse, where LL' = E and L is lower triangular in occasion order.

theta is the residual block's, (1 or count, q), and values are (count, n) in working units.
"""

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Residual
from longmix.design import Rows
from longmix.errors import ModelError
from longmix.likelihood.entries import ErrorEntries
from longmix.likelihood.gaussian.markov_errors import DiagonalErrors, MarkovErrors
from longmix.likelihood.gaussian.patterns import Patterns, check_block_size, occasion_runs
from longmix.linalg.indexing import recur
from longmix.linalg.panels import make_panels

# Smooth kernels are singular to rounding at close sites.
_JITTER = 1e-11


def colour(block: Residual, rows: Rows, theta: Array, z: Array) -> Array:
    """Lz, which has covariance E if z is standard normal."""
    if block.diagonal:
        return z / np.sqrt(DiagonalErrors(block, rows).at(theta).precision)
    if not block.kernel.structure.markov:
        return _by_unit(block, rows, theta, z, inverse=False)
    errors = MarkovErrors(block, rows)
    at, order = errors.at(theta), slice(None) if errors.order is None else errors.order
    phi, out = np.zeros((len(theta), rows.n)), np.empty(z.shape)
    phi[:, 1:][:, errors.linked] = at.phi
    out[:, order] = recur(phi, z[:, order] * np.sqrt((1 - phi) * (1 + phi)))
    return out / at.root


def whiten(block: Residual, rows: Rows, theta: Array, e: Array) -> Array:
    """L^-1 e: each error less its prediction from the unit's earlier ones, over its SD."""
    if block.diagonal:
        return e * np.sqrt(DiagonalErrors(block, rows).at(theta).precision)
    if not block.kernel.structure.markov:
        return _by_unit(block, rows, theta, e, inverse=True)
    errors = MarkovErrors(block, rows)
    at = errors.at(theta)
    out = e * at.root
    surprise = out[:, errors.second] - at.phi * out[:, errors.first]
    out[:, errors.second] = surprise * np.sqrt(at.gain)
    return out


def _by_unit(block: Residual, rows: Rows, theta: Array, values: Array, inverse: bool) -> Array:
    """L or its inverse times each unit's values, factoring once for each pattern of visits."""
    assert rows.residual is not None
    runs = occasion_runs(rows.residual.group, rows)
    check_block_size(runs)
    out, B = np.empty(values.shape), len(theta)
    for panel in make_panels(runs, max(2**21 // (B * runs.sizes.max()), 1)):
        patterns = Patterns(panel, rows, effects=False)
        E = ErrorEntries(block, rows, patterns.a, patterns.b, patterns.mask).values(theta)
        L = _cholesky(np.moveaxis(E, -1, 1))
        M = (np.linalg.inv(L) if inverse else L)[:, patterns.pattern]
        own = values[:, patterns.rows.T].reshape(B, -1, *patterns.rows.T.shape)
        products = np.moveaxis(M @ np.moveaxis(own, 1, -1), -1, 1)
        present = patterns.present.T
        out[:, patterns.rows.T[present]] = products.reshape(-1, *present.shape)[:, present]
    return out


def _cholesky(E: Array) -> Array:
    """The factors of (..., m, m), whose padding is zero."""
    diagonal = np.einsum("...ii->...i", E)
    diagonal += _JITTER * diagonal + (diagonal == 0)
    try:
        return np.asarray(np.linalg.cholesky(E), float)
    except np.linalg.LinAlgError:
        raise ModelError(
            "These correlations are impossible together: their matrix is not positive definite. "
            "Use smaller ones."
        ) from None
