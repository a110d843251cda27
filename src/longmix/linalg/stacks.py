"""Many small matrices at once, with the unit axis last: (..., rows, columns, units).

Small matrices are worked on entry by entry, with ufuncs over units. Larger ones go to BLAS,
and come back as views with the unit axis first in memory, which the next product wants.
"""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longmix.arrays import Array

# Measured: ufuncs over units win up to about these sizes.
_MOST_TERMS = 160
# With many units it also wins where the two shorter sides span no more than this.
_THIN, _MANY_UNITS = 9, 500
_LARGEST_BY_ENTRY = 12


def transposed(A: Array) -> Array:
    return A.swapaxes(-2, -3)


def product(A: Array, B: Array) -> Array:
    """A @ B for each unit. Leading axes broadcast, and so does the unit axis."""
    if A.shape[-2] == 1:
        return A * B
    sizes = A.shape[-3], A.shape[-2], B.shape[-2]
    if prod(sizes) <= _MOST_TERMS or (prod(sizes) <= _THIN * max(sizes) and _many(A) and _many(B)):
        return np.einsum("...iju,...jku->...iku", A, B)
    return _units_last(_for_blas(A) @ _for_blas(B))


def _many(A: Array) -> bool:
    """Whether the units are many and adjacent, so that BLAS would need a large copy."""
    return A.shape[-1] >= _MANY_UNITS and A.strides[-1] == A.itemsize


def times(A: Array, v: Array) -> Array:
    """Av for each unit, (..., i, U), from (..., i, j, U) and (..., j, U)."""
    return A[..., 0, :] * v if A.shape[-2] == 1 else np.einsum("...iju,...ju->...iu", A, v)


def times_transposed(A: Array, v: Array) -> Array:
    """A'v for each unit."""
    return np.einsum("...iju,...iu->...ju", A, v)


def for_products(A: Array) -> Array:
    """A, laid out in memory as ``product`` will want it. Worth doing once for a constant."""
    large = A.shape[-3] ** 2 * A.shape[-2] > _MOST_TERMS
    return _units_last(_for_blas(A)) if large else np.ascontiguousarray(A)


def cholesky(A: Array) -> Array:
    """Lower L with LL' = A. A unit whose matrix is not positive definite gets NaN."""
    m = A.shape[-2]
    if m > _LARGEST_BY_ENTRY or A.size < 20 * m**3:
        try:
            return _units_last(np.linalg.cholesky(_units_first(A)))
        except np.linalg.LinAlgError:
            pass  # NumPy refuses the whole stack; the loop finds out which units are at fault.
    L = np.zeros(A.shape)
    for j in range(m):
        column = A[..., j:, j, :]
        if j:
            column = column - np.einsum("...iku,...ku->...iu", L[..., j:, :j, :], L[..., j, :j, :])
        np.divide(column, np.sqrt(column[..., :1, :]), out=L[..., j:, j, :])
    return L


def lower_inverse(L: Array) -> Array:
    """The inverse of lower triangular matrices."""
    m = L.shape[-2]
    if m > _LARGEST_BY_ENTRY:
        half = m // 2
        out = _units_last(np.zeros(_units_first(L).shape))
        top = out[..., :half, :half, :] = lower_inverse(L[..., :half, :half, :])
        bottom = out[..., half:, half:, :] = lower_inverse(L[..., half:, half:, :])
        out[..., half:, :half, :] = -product(bottom, product(L[..., half:, :half, :], top))
        return out
    L, out = np.ascontiguousarray(L), np.zeros(L.shape)
    for i in range(m):
        pivot = np.reciprocal(L[..., i, i : i + 1, :], out=out[..., i, i : i + 1, :])
        if i:
            row = np.einsum("...ku,...kju->...ju", L[..., i, :i, :], out[..., :i, :i, :])
            np.multiply(row, -pivot, out=out[..., i, :i, :])
    return out


def inverse(A: Array) -> tuple[Array, Array]:
    """A^-1 and log|A|, (..., units), for positive definite A; NaN for any other."""
    L = cholesky(A)
    root = lower_inverse(L)
    return product(transposed(root), root), 2 * np.log(diagonal(L)).sum(-2)


def diagonal(A: NDArray[Any]) -> NDArray[Any]:
    """A writable view of the diagonals, (..., m, units)."""
    return np.einsum("...iiu->...iu", A)


def regrouped(pairs: Array, k: int) -> Array:
    """Products indexed by (ab, cd) on the last two axes, each of length k², as (ac, bd)."""
    return pairs.reshape(*pairs.shape[:-2], k, k, k, k).swapaxes(-3, -2).reshape(pairs.shape)


def _units_first(A: Array) -> Array:
    return A.swapaxes(-1, -2).swapaxes(-2, -3)


def _units_last(A: NDArray[Any]) -> Array:
    return A.swapaxes(-2, -3).swapaxes(-1, -2)


def _for_blas(A: Array) -> Array:
    A = _units_first(A)
    return A if A.itemsize in A.strides[-2:] else np.ascontiguousarray(A)


def flattened(A: Array) -> Array:
    """A with all its axes after the second as one."""
    return A.reshape(*A.shape[:2], -1)
