"""Sums and recurrences along the last axis of an array, by lists of indices."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from longmix.arrays import Array, Codes, Mask

# From this length on, a Python loop over leading axes costs nothing beside the work.
_LONG = 2000


def add_at(target: Array, places: Codes, values: Array) -> None:
    """target[..., places] += values, where places may repeat. ``target`` must be contiguous."""
    if not places.size:
        return
    rows = target.reshape(-1, target.shape[-1])
    shape = (*target.shape[:-1], *places.shape)
    if values.shape != shape:
        values = np.broadcast_to(values, shape)
    places, values = places.ravel(), values.reshape(len(rows), places.size)
    # Only the one-dimensional form of ufunc.at is fast.
    if len(rows) == 1 or places.size >= _LONG:
        for row, piece in zip(rows, values, strict=True):
            np.add.at(row, places, piece)
    else:
        shifted = places + rows.shape[1] * np.arange(len(rows))[:, None]
        np.add.at(rows.ravel(), shifted.ravel(), values.ravel())


def changes(ordered: Codes) -> Mask:
    """Where each run of equal values begins."""
    new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new[1:])
    return new


def run_starts(ordered: Codes) -> Codes:
    """The places at which runs of equal values begin."""
    return np.flatnonzero(changes(ordered))


def distinct(keys: Codes) -> Codes:
    """The sorted distinct keys. From NumPy 2.3 on, ``np.unique`` hashes, which is slower."""
    keys = np.sort(keys)
    return keys[changes(keys)]


def renumber(keys: Codes) -> tuple[Codes, Codes]:
    """The sorted distinct keys, which are not negative, and each key's place among them."""
    if keys.max(initial=0) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), keys if present.all() else (np.cumsum(present) - 1)[keys]


def find(ordered: Codes, keys: Codes) -> tuple[Codes, Mask]:
    """A valid place for each key among distinct ``ordered`` ones, and whether it is there."""
    unbroken = ordered.dtype.kind == "i" and ordered[-1] - ordered[0] == len(ordered) - 1
    # A binary search for shuffled keys misses the cache at every step.
    places = keys - ordered[0] if unbroken else ordered.searchsorted(keys)
    places = np.clip(places, 0, len(ordered) - 1)
    return places, ordered[places] == keys


def ranges(starts: Codes, lengths: Codes) -> Codes:
    """The ranges start, ..., start + length - 1, one after another."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def consecutive(lengths: Sequence[int]) -> list[slice]:
    """Slices of these lengths, end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def as_slice(indices: Codes) -> slice | Codes:
    """The indices, flattened, or a slice if they are consecutive, which spares a copy."""
    flat = indices.ravel()
    unbroken = flat.size and (flat[1:] == flat[:-1] + 1).all()
    return slice(flat[0], flat[-1] + 1) if unbroken else flat


class Groups:
    """n items, each in one of ``count`` groups. If each is its own, results are not copies."""

    def __init__(self, codes: Codes, count: int) -> None:
        self.codes, self.count = codes, count

    @cached_property
    def _single(self) -> bool:
        return len(self.codes) == self.count and isinstance(as_slice(self.codes), slice)

    @cached_property
    def _runs(self) -> tuple[Codes, Codes, "Groups"] | None:
        """Starts, lengths and groups of the runs, if they are long enough to gain by them."""
        new = changes(self.codes)
        if not 0 < 4 * np.count_nonzero(new) <= len(new):
            return None
        starts = np.flatnonzero(new)
        return starts, np.diff(starts, append=len(new)), Groups(self.codes[starts], self.count)

    def sum(self, values: Array) -> Array:
        """(..., n) to (..., count)."""
        if self._single:
            return values
        if self._runs is not None:
            starts, _, runs = self._runs
            return runs.sum(np.add.reduceat(values, starts, axis=-1))
        out = np.zeros((*values.shape[:-1], self.count))
        add_at(out, self.codes, values)
        return out

    def spread(self, values: Array) -> Array:
        """(..., count) to (..., n)."""
        if self._single:
            return values
        if self._runs is not None:
            _, lengths, runs = self._runs
            return np.repeat(runs.spread(values), lengths, axis=-1)
        return values.take(self.codes, axis=-1)


def residuals_within(columns: Iterable[Array], Z: Array, group: Codes) -> Iterator[Array]:
    """What each group's own regression on Z, (k, n), leaves of each column."""
    groups, basis = Groups(group, int(group.max()) + 1), list[Array]()

    def left(column: Array) -> Array:
        for unit in basis:
            column = column - unit * groups.spread(groups.sum(column * unit))
        return column

    for z in map(left, Z):
        squares = groups.sum(z * z)
        basis.append(z * groups.spread(np.where(squares < 1e-20, np.inf, squares) ** -0.5))
    return map(left, columns)


def recur(phi: Array, x: Array) -> Array:
    """y_i = phi_i y_(i-1) + x_i along the last axis, in O(n), by halving."""
    n = x.shape[-1]
    y = np.array(np.broadcast_to(x, np.broadcast_shapes(phi.shape, x.shape)))
    if n > 1:
        odd, even = phi[..., 1::2], slice(0, n - 1, 2)
        y[..., 1::2] = recur(odd * phi[..., even], x[..., 1::2] + odd * x[..., even])
        y[..., 2::2] += phi[..., 2::2] * y[..., 1 : n - 1 : 2]
    return y


def recur_back(phi: Array, x: Array) -> Array:
    """y_i = phi_(i+1) y_(i+1) + x_i: the transpose of ``recur``."""
    return recur(np.roll(phi, -1, axis=-1)[..., ::-1], x[..., ::-1])[..., ::-1]
