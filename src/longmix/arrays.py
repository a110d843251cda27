"""Array types, and the few operations on them that every layer needs."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Codes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# OpenBLAS counts a product as small up to this many multiplications.
_SMALL_PRODUCT = 10**6
_SHORTEST_PIECE = 1700


def as_floats(values: Any) -> Array | None:
    """A user's numbers as an array; None if they are anything else."""
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError, OverflowError):
        return None


def central_shares(conf_level: float) -> Array:
    """The probabilities below the two ends of a central interval."""
    return np.array([1 - conf_level, 1 + conf_level]) / 2


def slices(n: int, step: int) -> Iterator[slice]:
    """Slices that cover n items, ``step`` at a time but at least one. The last may end past n."""
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, n, step))


def differences(function: Callable[[Array], Array], x: Array, step: float = 1e-5) -> Array:
    """Central differences of a batched function, in one call.

    ``function`` maps (N, q) to (N, ...). For ``x`` of shape (B, q) the result is (B, q, ...).
    The points are ordered by member: those of ``x[b]`` are rows 2qb to 2q(b + 1) - 1.
    """
    B, q = x.shape
    shifts = step * np.concatenate([np.eye(q), -np.eye(q)])
    values = function((x[:, None] + shifts).reshape(B * 2 * q, q))
    values = values.reshape(B, 2, q, *values.shape[1:])
    return (values[:, 0] - values[:, 1]) / (2 * step)


def second_differences(function: Callable[[Array], Array], q: int, step: float = 3e-4) -> Array:
    """The Hessian at 0, (q, q, ...), of a function from (N, q) to (N, ...), in one call."""
    (i, j), axes = np.triu_indices(q), step * np.eye(q)
    shifts = np.concatenate([axes, axes[i] + axes[j]])
    values = function(np.concatenate([np.zeros((1, q)), shifts, -shifts]))
    ahead, behind = np.split(values[1:] - values[0], 2)
    bends = (ahead + behind) / step**2
    out = np.empty((q, q, *values.shape[1:]))
    out[i, j] = out[j, i] = (bends[q:] - bends[i] - bends[j]) / 2
    return out


def log_sum_exp(terms: Array) -> Array:
    """Over the first axis. SciPy's checks take longer than the sum on small arrays."""
    peak = terms.max(0)
    return peak + np.log(np.exp(terms - peak).sum(0))


def block_diagonal(blocks: Sequence[Array]) -> Array:
    """Square blocks along a diagonal. SciPy's would cost a small fit the import of its linalg."""
    size = sum(len(block) for block in blocks)
    out, start = np.zeros((size, size)), 0
    for block in blocks:
        end = start + len(block)
        out[start:end, start:end] = block
        start = end
    return out


def variances_of(L: Array, V: Array) -> Array:
    """diag(L V L'), (..., r), for L of shape (..., r, P) and V of shape (..., P, P)."""
    return (L @ V * L).sum(-1)


def long_products(A: Array, B: Array) -> Array:
    """A B' for A of shape (..., a, n) and B of shape (..., b, n).

    For a few long rows, OpenBLAS's routine for small products takes a fifth of the time of its
    others, so they go a piece at a time.
    """
    most = _SMALL_PRODUCT // max(A.shape[-2] * B.shape[-2], 1)
    if not _SHORTEST_PIECE < most < A.shape[-1]:
        return A @ B.mT
    return reduce(np.add, (A[..., some] @ B[..., some].mT for some in slices(A.shape[-1], most)))


def row_products(A: Array) -> Array:
    """``long_products(A, A)``. Leaving one row out keeps NumPy from the slow symmetric routine."""
    c, n = A.shape[-2:]
    if not 1 < c <= 24 or n < 100:
        return A @ A.mT
    out = np.empty((*A.shape[:-1], c))
    out[..., :-1, :] = long_products(A[..., :-1, :], A)
    out[..., -1, :-1] = out[..., :-1, -1]
    # A BLAS dot product this long would wake threads that then spin.
    out[..., -1, -1] = np.einsum("...n,...n->...", A[..., -1, :], A[..., -1, :])
    return out
