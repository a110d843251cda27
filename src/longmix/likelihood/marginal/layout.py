"""Where the effects of nested random terms lie among a column's k."""

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Cholesky
from longmix.likelihood.marginal.nesting import Levels
from longmix.likelihood.model import Model


class Layout:
    """In b = Λu, u runs by level and term, and b by mean and then by column of Z."""

    def __init__(self, model: Model, levels: Levels) -> None:
        blocks = [block for block in model.terms if isinstance(block, Cholesky)]
        self.order = [term for terms in levels for term in terms]
        self.widths = [sum(blocks[term].k for term in terms) for terms in levels]
        k, means, first = sum(self.widths), model.n_means, 0
        self.size = sum(block.size for block in blocks)
        """The number of the terms' parameters, which come first in theta."""
        self.directions = np.zeros((self.size, k, k))
        """dΛ / dtheta."""
        self.places: dict[int, Codes] = {}
        """Each term's places in b."""
        for term in self.order:
            block, by_mean = blocks[term], np.arange(k).reshape(means, -1)
            self.places[term] = by_mean[:, first // means : (first + block.k) // means].ravel()
            own = self.directions[model.slices[term], :, first : first + block.k]
            own[:, self.places[term]] = model.scale * block.directions
            first += block.k

    def factors(self, theta: Array) -> Array:
        """Λ at each row of theta, (B, k, k)."""
        return np.einsum("tij,bt->bij", self.directions, theta[:, : self.size])

    def pullback(self, d_factor: Array) -> Array:
        """Derivatives in the terms' parameters, (size, ...), from those in Λ, (k, k, ...)."""
        return np.einsum("tij,ij...->t...", self.directions, d_factor)
