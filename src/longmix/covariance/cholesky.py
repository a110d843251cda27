"""The covariance of random intercepts and slopes, through its Cholesky factor."""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance.blocks import VANISHED, Block, Parameter
from longmix.errors import listing


def semidefinite_root(A: Array) -> Array:
    """Lower L with LL' = A, for (..., k, k) read below the diagonal.

    A dependent column gets zeros, and an indefinite matrix NaN.
    """
    L = np.zeros_like(A)
    for j in range(A.shape[-1]):
        column = A[..., j:, j] - (L[..., j:, :j] @ L[..., j, :j, None])[..., 0]
        pivot, noise = column[..., :1], 1e-14 * A[..., j, j, None]
        root = np.sqrt(np.where(pivot > noise, pivot, np.inf))
        L[..., j:, j] = np.where(pivot < -1e5 * noise, np.nan, column / root)
    return L


class Cholesky(Block):
    """D = ΛΛ' for k effects, in working coordinates.

    theta holds Λ's diagonal, then the entries below it unless the effects are independent. The
    diagonal is unbounded, so a singular D is an ordinary stationary point.

    ``basis`` (k, k) maps working effects to the user's, the response's scale included.
    With ``copies``, the effects are so many copies of some columns, one copy after another, and
    those of one column are correlated even if the columns are independent.
    """

    def __init__(
        self,
        factor: str,
        effects: Sequence[str],
        basis: Array,
        independent: bool = False,
        copies: int = 1,
    ) -> None:
        self.name, self.effects, self.basis = factor, tuple(effects), basis
        k = self.k = len(effects)
        self.sets = k // copies if independent else 1
        """The number of sets of correlated effects. Effect i is in set i % sets."""
        below = [
            (i, j)
            for first in range(self.sets)
            for j in range(first, k, self.sets)
            for i in range(j + self.sets, k, self.sets)
        ]
        self.rows, self.columns = np.array([(i, i) for i in range(k)] + below).T
        self.directions = np.zeros((len(self.rows), k, k))
        """dΛ / dtheta, (size, k, k)."""
        self.directions[np.arange(len(self.rows)), self.rows, self.columns] = 1
        sds = [
            f"sd({factor})" if name == "Intercept" else f"sd({factor}:{name})" for name in effects
        ]
        pairs = [f"cor({factor}:{effects[j]},{effects[i]})" for i, j in below]
        self.parameters = (
            *(Parameter(name, "sd", "random", factor) for name in sds),
            *(Parameter(name, "correlation", "correlation", factor) for name in pairs),
        )

    def start(self) -> Array:
        return (self.rows == self.columns) / np.sqrt(2 * self.k)

    def factor(self, theta: Array) -> Array:
        """Λ, (B, k, k)."""
        L = np.zeros((len(theta), self.k, self.k))
        L[:, self.rows, self.columns] = theta
        return L

    def matrix(self, theta: Array) -> Array:
        """D, (B, k, k)."""
        L = self.factor(theta)
        return L @ L.mT

    def from_matrix(self, D: Array) -> Array:
        """theta for working covariances, (B, k, k)."""
        own = np.arange(self.k) % self.sets
        kept = D if self.sets == 1 else D * (own[:, None] == own)
        return semidefinite_root(kept)[:, self.rows, self.columns]

    def written(self, theta: Array) -> Array:
        """D for the effects as the user wrote them, in the user's units."""
        L = self.basis @ self.factor(theta)
        return L @ L.mT

    def tangents(self, theta: Array) -> Array:
        """dD / dtheta, (B, size, k, k)."""
        half = self.directions @ self.factor(theta).mT[:, None]
        return half + half.mT

    def pullback(self, theta: Array, G: Array) -> Array:
        """The gradient of sum(G * D), (B, size), for symmetric G, (B, k, k)."""
        return 2 * (G @ self.factor(theta))[:, self.rows, self.columns]

    def curvature(self, theta: Array, G: Array) -> Array:
        """The Hessian of sum(G * D), (B, size, size)."""
        return 2 * G[:, self.rows[:, None], self.rows] * (self.columns[:, None] == self.columns)

    def natural(self, theta: Array) -> Array:
        D = self.written(theta)
        sd = np.sqrt(np.diagonal(D, axis1=1, axis2=2))
        i, j = self.rows[self.k :], self.columns[self.k :]
        spread = np.where(sd[:, i] * sd[:, j] > 0, sd[:, i] * sd[:, j], np.inf)
        return np.hstack([sd, np.clip(D[:, i, j] / spread, -1, 1)])

    def working(self, values: Array) -> Array:
        R = self.factor(values)
        R[:, range(self.k), range(self.k)] = 1
        L = np.linalg.inv(self.basis) @ (values[:, : self.k, None] * semidefinite_root(R))
        return self.from_matrix(L @ L.mT)

    def interior(self, theta: Array, least: float) -> Array:
        return np.where((self.rows == self.columns) & (np.abs(theta) < least), least, theta)

    def ranks(self, theta: Array, reference: Array) -> Codes:
        """How many of D's principal SDs have not vanished beside each ``reference``, (B,)."""
        sds = np.linalg.svd(self.factor(theta), compute_uv=False)
        return (sds > VANISHED * reference[:, None]).sum(1)

    def boundary(self, theta: Array, reference: float) -> dict[str, str]:
        L, rank = self.factor(theta[None])[0], self.ranks(theta[None], np.array([reference]))[0]
        if rank == self.k:
            return {}
        names = [parameter.name for parameter in self.parameters]
        axes = self.basis / np.linalg.norm(self.basis, axis=1, keepdims=True)
        gone = np.linalg.norm(axes @ L, axis=1) <= VANISHED * reference
        found = {
            names[i]: f"The variance of the random {self._noun(i)} of {self.name} is zero."
            for i in np.flatnonzero(gone).tolist()
        }
        kept = listing(self.effects[i] for i in np.flatnonzero(~gone))
        dependent = (
            f"The random effects of {self.name} ({kept}) are perfectly correlated: "
            "one combination of them has no variance."
        )
        deficient = [
            np.linalg.matrix_rank(L[own :: self.sets], VANISHED * reference)
            < (~gone[own :: self.sets]).sum()
            for own in range(self.sets)
        ]
        for place in range(self.k, self.size):
            i, j = self.rows[place], self.columns[place]
            if gone[i] or gone[j]:
                found[names[place]] = found[names[i if gone[i] else j]]
            elif deficient[i % self.sets]:
                found[names[place]] = dependent
        return found

    def _noun(self, i: int) -> str:
        return "intercept" if self.effects[i] == "Intercept" else f"effect {self.effects[i]}"
