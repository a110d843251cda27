"""Correlation matrices by their entries below the diagonal, plain or partial."""

import numpy as np

from longmix.arrays import Array, Codes


def places_below(m: int) -> tuple[Codes, Codes]:
    """The rows and columns of the entries below the diagonal, column by column."""
    column, row = np.triu_indices(m, 1)
    return row, column


def lower_triangle(entries: Array, m: int) -> Array:
    """Identity matrices with these entries below the diagonal, column by column."""
    A = np.tile(np.eye(m), (len(entries), 1, 1))
    row, column = places_below(m)
    A[:, row, column] = entries
    return A


def below(A: Array) -> Array:
    row, column = places_below(A.shape[-1])
    return A[:, row, column]


def correlation_root(Z: Array) -> Array:
    """The Cholesky factor of a correlation matrix, from its ``partial_correlations``.

    Z, (B, k, k), is lower triangular with a diagonal of ones.
    """
    left = np.cumprod(np.sqrt(1 - np.tril(Z, -1) ** 2), axis=2)
    return np.concatenate([Z[..., :1], Z[..., 1:] * left[..., :-1]], axis=2)


def partial_correlations(R: Array, largest: float = 1.0) -> Array:
    """Entry (i, j), for i > j, is the correlation of i and j given all that come before j.

    Only what lies below the diagonal of R, (B, k, k), is read, and of the result.
    """
    Z = np.zeros_like(R)
    for j in range(R.shape[-1] - 1):
        z = Z[:, j + 1 :, j] = np.clip(R[:, 1:, 0], -largest, largest)
        spread = np.sqrt(1 - z**2)
        R = (R[:, 1:, 1:] - z[..., None] * z[:, None]) / (spread[..., None] * spread[:, None])
    return Z
