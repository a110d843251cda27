"""Units' scores and informations in stacks, and the powers of I - J that adjust for leverage.

Coordinates are such that all the units' informations J_i sum to I. Multiplying a unit's whitened
residuals by (I - H_ii)^-a multiplies its score by A_i = (I - J_i)^-a, so its rows are not needed.
"""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes

EXACT_FIT = 1e-6
"""With a leverage this near 1, a unit fits a direction exactly."""

# Below this leverage a short series beats an eigendecomposition.
_SMALL_LEVERAGE = 0.02


class Adjustment(NamedTuple):
    """A power of (I - J)^-1 for each unit of a batch, with zeros along eigenvalues of 1."""

    A: Array
    """On the batch's ``axes``, (units, k, k)."""
    scores: Array
    """With A applied to those in beta."""
    exact: Array
    """The directions that some unit fits exactly, (directions, P)."""
    alone: Codes
    """Which unit that is, for each."""


class Batch(NamedTuple):
    """Some units. Each has the information J = axes' core axes, in P coefficients."""

    scores: Array
    """(units, P or P + q)."""
    core: Array
    """(units, k, k)."""
    axes: Array | None = None
    """Orthonormal rows, (units, k, P), for units of few rows. None stands for the identity."""

    @staticmethod
    def of_rows(X: Array, U: Array, r: Array) -> "Batch":
        """J = U'X and the scores U'r, for X and U = V^-1 X of shape (units, m, P)."""
        scores, (m, P) = (r[:, None] @ U)[:, 0], X.shape[1:]
        if 2 * m > P or P < 10:
            return Batch(scores, U.mT @ X)
        # J has rank m at most, so its functions cost m^3 and not P^3.
        Q, R = np.linalg.qr(X.mT)
        return Batch(scores, R @ (U @ Q), np.ascontiguousarray(Q.mT))

    def adjustment(self, power: float) -> Adjustment:
        A, directions, alone = _inverse_power(self.core, power)
        scores = self.scores.copy()
        if self.axes is None:
            on_beta = scores[:, : A.shape[-1]]
            on_beta[:] = np.einsum("uij,uj->ui", A, on_beta)
            return Adjustment(A, scores, directions, alone)
        scores = ((A @ (self.axes @ scores[..., None])).mT @ self.axes)[:, 0]
        return Adjustment(A, scores, (directions[:, None] @ self.axes[alone])[:, 0], alone)


def _inverse_power(J: Array, power: float) -> tuple[Array, Array, Codes]:
    """(I - J)^-power; then the eigenvectors with eigenvalues of 1, and their units."""
    identity = np.eye(J.shape[-1])
    A, directions, alone = np.broadcast_to(identity, J.shape), identity[:0], np.zeros(0, int)
    if not power:
        return A, directions, alone
    bounds = np.sqrt(np.einsum("uij,uij->u", J, J))
    large, A = bounds > _SMALL_LEVERAGE, A.copy()
    if not large.all():
        terms = int(np.log(1e-11) / np.log(bounds[~large].max() + 1e-12))
        for k in range(terms, 0, -1):
            A = identity + (J if k == terms else J @ A) * ((power + k - 1) / k)
    if large.any():
        leverages, axes = np.linalg.eigh(J[large])
        fitted = leverages > 1 - EXACT_FIT
        A[large] = (axes * np.where(fitted, np.inf, 1 - leverages)[:, None] ** -power) @ axes.mT
        directions, alone = axes.mT[fitted], np.flatnonzero(large)[fitted.nonzero()[0]]
    return A, directions, alone
