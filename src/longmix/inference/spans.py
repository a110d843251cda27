"""Whether one model's columns lie in the span of another's, on the same rows."""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, slices
from longmix.design import Rows

# Working columns have a root mean square of 1, and this much is rounding error.
_APART = 1e-6
_SLAB_ROWS = 2**12


class Inclusion(NamedTuple):
    """The smaller model's predictors are the larger one's with L (beta - origin) = 0."""

    L: Array
    origin: Array


def mean_inclusion(small: Rows, large: Rows, centred: bool = False) -> Inclusion | None:
    """None unless X and the offset are a special case. ``centred`` columns span a constant too."""
    offsets = [np.zeros(rows.n) if rows.offset is None else rows.offset for rows in (small, large)]
    shift = offsets[0] - offsets[1]
    if centred:
        shift = shift - shift.mean()
    size = max(np.sqrt(np.mean(np.square(offsets))), 1e-300)
    A, moved = (coordinates(x, large.X) for x in (small.X, shift[:, None] / size))
    if A is None or moved is None:
        return None
    return Inclusion(np.linalg.svd(A)[0][:, small.X.shape[1] :].T, size * moved[:, 0])


def coordinates(small: Array, large: Array) -> Array | None:
    """A with small = large @ A for working columns, if there is one."""
    if not small.any():
        return np.zeros((large.shape[1], small.shape[1]))
    A = np.asarray(np.linalg.solve(large.T @ large, large.T @ small), float)
    slabs = slices(len(small), _SLAB_ROWS)
    left = (np.abs(small[rows].T - A.T @ large[rows].T).max(initial=0) for rows in slabs)
    return A if all(size < _APART for size in left) else None


def same_values(a: Array | None, b: Array | None) -> bool:
    """Of responses, trials or weights. None stands for ones."""
    return bool(np.allclose(1 if a is None else a, 1 if b is None else b, rtol=1e-12, atol=0))
