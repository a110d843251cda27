"""Partial correlations, which are possible together whatever their values."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.covariance import Block, Cholesky

_NEARLY_ONE = 1 - 1e-9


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


@dataclass(frozen=True, eq=False)
class Vine:
    """Each pair's correlation, given the effects that come before both in some order.

    Plain correlations make a singular matrix a wall, at which a search sticks. Pairs with the
    first effect keep their plain correlations, so those can be held.
    """

    k: int
    rows: Codes
    columns: Codes
    """Each pair's later and earlier place in that order."""

    def plain(self, values: Array) -> Array:
        """The block's natural parameters, (B, size), from its SDs and partial correlations."""
        L = correlation_root(self._lower(values))
        return self._with(values, L @ L.mT)

    def partial(self, values: Array) -> Array:
        R = self._lower(values)
        return self._with(values, partial_correlations(R, _NEARLY_ONE))

    def _lower(self, values: Array) -> Array:
        matrix = np.tile(np.eye(self.k), (len(values), 1, 1))
        matrix[:, self.rows, self.columns] = values[:, self.k :]
        return matrix

    def _with(self, values: Array, matrix: Array) -> Array:
        return np.hstack([values[:, : self.k], matrix[:, self.rows, self.columns]])


def vine_for(block: Block, free: Mask) -> Vine | None:
    """For three or more correlated effects, if all held correlations share one of them."""
    if not isinstance(block, Cholesky) or block.k < 3 * block.sets:
        return None
    pairs = np.array([block.rows, block.columns])[:, block.k :]
    held = pairs[:, ~free[block.k :]]
    for first in range(block.k):
        if (held == first).any(0).all():
            places = np.where(pairs == first, 0, pairs + (pairs < first))
            return Vine(block.k, places.max(0), places.min(0))
    return None
