"""Partial correlations, which are possible together whatever their values."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.covariance import Block, Cholesky
from longmix.covariance.triangles import correlation_root, partial_correlations

_NEARLY_ONE = 1 - 1e-9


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
