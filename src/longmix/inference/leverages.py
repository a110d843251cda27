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
        """J = U'X, which must be symmetric, and the scores U'r. X and U are (units, m, P)."""
        scores = (r[:, None] @ U)[:, 0]
        if not has_low_rank(*X.shape[1:]):
            return Batch(scores, U.mT @ X)
        Q, R = np.linalg.qr(U.mT)
        return Batch(scores, R @ (X @ Q), np.ascontiguousarray(Q.mT))

    def adjustment(self, power: float) -> Adjustment:
        A, directions, alone = _inverse_power(self.core, power)
        scores, axes = self.scores.copy(), self.axes
        if axes is None:
            on_beta = scores[:, : A.shape[-1]]
            on_beta[:] = np.einsum("uij,uj->ui", A, on_beta)
        else:
            on_beta = scores[:, : axes.shape[-1], None]
            on_beta[:] = axes.mT @ (A @ (axes @ on_beta))
            directions = (directions[:, None] @ axes[alone])[:, 0]
        return Adjustment(A, scores, directions, alone)


def has_low_rank(rows: int, P: int) -> bool:
    """Whether a unit has so few rows that algebra on their span beats that on all coefficients."""
    return max(2 * rows, 10) <= P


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
