"""The exact gradient of a panel's quadrature, which moves with the modes and their curvature.

docs/methods/quadrature.md derives the formulas, in the same letters.
"""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array
from longmix.likelihood.marginal.nodes import Grid, Moments
from longmix.linalg.stacks import diagonal, product, times, times_transposed, transposed


@dataclass(frozen=True, eq=False)
class Sensitivities:
    """Derivatives of a panel's log-likelihood, F."""

    means: Array
    others: list[Array]
    """In the rows' predictors: (M, h, U), and (h, U) each. Zero in the padding."""
    factor: Array
    """In Λ, (k, k, U)."""
    gamma: Array
    """Γ, in the curvature as seen from z, (k, k, U or 1)."""
    spread: Array
    """V = BΓB' for each row, (M, M, h, U)."""
    shift: Array
    """λ, in the mode as seen from z, (k, U)."""
    row_shift: Array
    """Bλ, (M, h, U)."""
    pulls: Array
    """In b at the mode, and then in its slopes along z: (k, 1 + k, U), or (k, 1, U) for Laplace."""


def sensitivities(grid: Grid, moments: Moments) -> Sensitivities:
    mode, A = grid.mode, grid.loading
    columns, density, kernel, C = mode.columns, mode.density, mode.kernel, mode.C
    tree, laplace = columns.tree, grid.nodes == 1
    slopes = mode.slope[:, None] if laplace else transposed(columns.gather(moments.slopes))
    if laplace:
        pull, gamma = mode.step[:, None], np.eye(columns.k)[..., None] / -2
    else:
        effects = product(np.concatenate([mode.u[:, None], C], axis=1), moments.squares)
        pull = product(transposed(A), slopes) - product(
            transposed(C), effects * tree.share[:, None]
        )
        pull = tree.pool(pull)
        gamma = _curvature_adjoint(pull[:, 1:])
    A_gamma = product(A, gamma)
    V = columns.spread_twice(product(A_gamma, transposed(A)))
    t = np.einsum("mabru,abru->mru", density.tensor(kernel, 3), V)
    t_sums = columns.gather(t)
    shift = pull[:, 0] - tree.pool(times_transposed(A, t_sums))
    b_shift = times(A, shift)
    row_shift = columns.spread(b_shift)

    means = np.einsum("maru,aru->mru", density.tensor(kernel, 2), row_shift)
    means += moments.slopes[0]
    means -= t
    means *= columns.present
    others = []
    for place, direct in zip(density.other_places, moments.others, strict=True):
        moved = np.einsum("aru,aru->ru", density.tensor(kernel, 1, place), row_shift)
        bent = np.einsum("abru,abru->ru", density.tensor(kernel, 2, place), V)
        others.append((direct + density.normaliser[place] + moved - bent) * columns.present)

    in_z = mode.slope[:, None] * shift - 2 * product(mode.bend, A_gamma)
    if not laplace:
        in_z += slopes[:, 1:]
    pulls = slopes.copy()
    pulls[:, 0] += times(mode.bend, b_shift) - t_sums
    factor = pulls[:, :1] * mode.u + product(in_z, transposed(C))
    return Sensitivities(means, others, factor, gamma, V, shift, row_shift, pulls)


def lower_half(A: Array) -> Array:
    """Φ: the lower triangle of (..., k, k, U), with the diagonal halved."""
    k = A.shape[-2]
    return A * (np.tri(k) - np.eye(k) / 2)[..., None]


def _curvature_adjoint(stretch: Array) -> Array:
    """Γ, from the mean of (dh / dz) z'. The volume |C| adds the identity to that."""
    half = lower_half(stretch)
    diagonal(half)[:] += 0.5
    return (half + transposed(half)) / -2
