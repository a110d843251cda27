"""Shrinking each unit to k rows, when errors are independent and one factor has k effects.

With Z_i = Q_i R_i, the unit's rows rotate into Q_i'F_i, whose covariance is R_i D R_i' + σ²I,
and a remainder with covariance σ²I. The remainders of all units pool into one matrix.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from longmix.arrays import Array, Codes, row_products
from longmix.linalg import stacks
from longmix.linalg.panels import find_runs
from longmix.parallel import map_threads

# Slabs of rows, and panels of units, that stay in the processor's cache.
_SLAB_ROWS = 2**14
_PANEL_CELLS = 2**17


class Compressed(NamedTuple):
    """A panel of units, for each of B responses."""

    R: Array
    """(B or 1, k, k, units). A unit whose Z has lower rank has rows of zeros."""
    F: Array
    """Q'F, (B, k, c, units)."""
    remainder: Array
    """F'F - F'QQ'F summed over the units, (B, c, c)."""
    levels: Codes


def compress(
    group: Codes, Z: Sequence[Array], F: Sequence[Array], weights: Array | None
) -> list[Compressed]:
    """Compress the columns Z and F, each (n,). The last, and the weights, may be (B, n)."""
    runs, k = find_runs(group), len(Z)
    units, B = len(runs.bounds) - 1, len(np.atleast_2d(F[-1]))
    if runs.order is not None:
        # A whole column stays in the cache while it is gathered, and a slab of all would not.
        group, *columns = map_threads(_gathered, [group, *Z, *F], runs.order)
        Z, F = columns[:k], columns[k:]
        weights = None if weights is None else _gathered(weights, runs.order)
    shared = B > 1 and len(F) > 1 and (weights is None or weights.ndim == 1)
    # A panel's sums of products take k⁴ numbers, so it should hold no fewer.
    count = -(-units * k * (k + len(F)) // max(_PANEL_CELLS, k**4)) if B == 1 or shared else 1
    edges = np.linspace(0, units, min(count + count % 2 * (count > 1), units) + 1).astype(int)
    spans = [runs.bounds[a : b + 1] for a, b in pairwise(edges)]
    return map_threads(_side_by_side if shared else _panel, spans, group, [*Z, *F], k, weights)


def _gathered(column: Any, order: Codes) -> Any:
    return column.take(order, axis=-1, mode="clip")


def _side_by_side(
    bounds: Codes, group: Codes, columns: list[Array], k: int, weights: Array | None
) -> Compressed:
    """``_panel`` for responses that share all the other columns, which are compressed once."""
    Z, fixed, rows = columns[:k], columns[k:-1], slice(bounds[0], bounds[-1])
    X, y = (_panel(bounds, group, [*Z, *part], k, weights) for part in (fixed, columns[-1:]))
    weighted = columns[-1][:, rows] if weights is None else columns[-1][:, rows] * weights[rows]
    yX = weighted @ np.transpose([column[rows] for column in fixed])
    B, p = yX.shape
    remainder = np.empty((B, p + 1, p + 1))
    remainder[:, :p, :p], remainder[:, p:, p:] = X.remainder, y.remainder
    remainder[:, p, :p] = remainder[:, :p, p] = yX - np.tensordot(
        y.F[:, :, 0], X.F[0], ([1, 2], [0, 2])
    )
    F = np.concatenate([np.broadcast_to(X.F, (B, *X.F.shape[1:])), y.F], axis=2)
    return Compressed(X.R, F, remainder, X.levels)


def _panel(
    bounds: Codes, group: Codes, columns: list[Array], k: int, weights: Array | None
) -> Compressed:
    B, c = len(np.atleast_2d(columns[-1])), len(columns) - k
    sums, total = np.empty((k, k + c, B, len(bounds) - 1)), np.zeros((B, c, c))
    marks = [*range(bounds[0], bounds[-1], max(_SLAB_ROWS // B, 64)), bounds[-1]]
    for a, b in pairwise(dict.fromkeys(bounds.searchsorted(marks))):
        slab = _slab(columns, weights, slice(bounds[a], bounds[b]))
        total += _gram(slab[k:])
        starts = bounds[a:b] - bounds[a]
        for j in range(k):
            ones = weights is None and slab[j, 0, 0] == 1 and (slab[j] == 1).all()
            terms = slab[j:] if ones else slab[j:] * slab[j]
            np.add.reduceat(terms, starts, axis=-1, out=sums[j, j:, :, a:b])
    rotated = _eliminated(sums).transpose(2, 0, 1, 3)
    R, QF = np.ascontiguousarray(rotated[:, :, :k]), np.ascontiguousarray(rotated[:, :, k:])
    remainder = total - row_products(QF).sum(1)
    if (remainder[:, -1, -1] < 1e-5 * total[:, -1, -1]).any():
        # Units differ far more than their repeats, and the subtraction has lost its digits.
        slab = _slab(columns, weights, slice(bounds[0], bounds[-1]))
        fitted = np.repeat(_solved(R, QF), np.diff(bounds), axis=-1)
        remainder = _gram(slab[k:] - np.einsum("kbn,bkcn->cbn", slab[:k], fitted))
    # Responses with the same weights share R.
    R = R if weights is not None and weights.ndim == 2 else R[:1]
    return Compressed(R, QF, remainder, group[bounds[:-1]])


def _slab(columns: list[Array], weights: Array | None, rows: slice) -> Array:
    """Weighted columns for some consecutive rows, (columns, B, rows)."""
    slab = np.empty((len(columns), len(np.atleast_2d(columns[-1])), rows.stop - rows.start))
    for out, column in zip(slab, columns, strict=True):
        out[:] = column[..., rows]
    return slab if weights is None else np.multiply(slab, np.sqrt(weights[..., rows]), out=slab)


def _gram(slab: Array) -> Array:
    return row_products(slab.swapaxes(0, 1))


def _eliminated(sums: Array) -> Array:
    """Q'[Z F] from the upper triangle of Z'[Z F]: Cholesky's method, skipping dependent columns."""
    for j in range(len(sums)):
        floor = 1e-13 * sums[j, j]
        for i in range(j):
            sums[j, j:] -= sums[i, j] * sums[i, j:]
        sums[j, :j] = 0
        sums[j] /= np.sqrt(np.where(sums[j, j] > floor, sums[j, j], np.inf))
    return sums


def _solved(R: Array, QF: Array) -> Array:
    """Each unit's least-squares coefficients, (B, k, c, units)."""
    R = R.copy()
    diagonal = stacks.diagonal(R)
    diagonal += diagonal == 0
    return stacks.product(stacks.transposed(stacks.lower_inverse(stacks.transposed(R))), QF)
