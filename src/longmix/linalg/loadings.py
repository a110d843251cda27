"""The sparse matrix A that takes unknowns to rows' predictors, and the entries of A'WA."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement

import numpy as np

from longmix.arrays import Array, Codes, slices
from longmix.linalg.indexing import Groups, as_slice, consecutive, renumber
from longmix.linalg.stacks import product, transposed

# With this many products a block, a Python loop over blocks beats one over their entries.
_LARGE_BLOCK = 5000
# Floats that stay in the cache from one pass over them to the next.
_CACHED = 2**17


@dataclass(frozen=True, eq=False)
class Loading:
    """Row i adds Z[:, i] . b[unknowns[:, level of i]] to one of its predictors."""

    unknowns: Codes
    """(k, levels)."""
    levels: Groups
    Z: Array
    """(B or 1, k, n)."""
    predictor: int = 0

    @cached_property
    def columns(self) -> list[Array | None]:
        """Each column of Z, with None for one of ones."""
        return [None if (z == 1).all() else z for z in self.Z.swapaxes(0, 1)]

    @cached_property
    def _place(self) -> slice | Codes:
        return as_slice(self.unknowns)

    def read(self, x: Array) -> Array:
        """(B, c, size) to (B, c, k, levels), which may be a view."""
        return x[..., self._place].reshape(*x.shape[:2], *self.unknowns.shape)

    def add(self, x: Array, values: Array) -> None:
        x[..., self._place] += values.reshape(*x.shape[:2], self.unknowns.size)

    def times(self, b: Array) -> Array:
        """(B, c, size) to (B, c, n)."""
        effects = self.read(b)
        return _total(
            _scaled(self.levels.spread(effects[:, :, a]), z) for a, z in enumerate(self.columns)
        )


def apply(loadings: Sequence[Loading], b: Array, means: int, n: int) -> Array:
    """Ab: (B, c, size) to (B, c, means, n)."""
    out = np.zeros((*b.shape[:2], means, n))
    for loading in loadings:
        out[:, :, loading.predictor] += loading.times(b)
    return out


def collect(loadings: Sequence[Loading], v: Array, size: int) -> Array:
    """A'v: (B, c, means, n) to (B, c, size)."""
    out = np.zeros((*v.shape[:2], size))
    for columns in slices(v.shape[1], _CACHED // max(len(v) * v.shape[-1], 1)):
        for loading in loadings:
            values = v[:, columns, loading.predictor]
            sums = [loading.levels.sum(_scaled(values, z)) for z in loading.columns]
            loading.add(out[:, columns], np.stack(sums, 2))
    return out


class _Block:
    """The part of A'WA between two loadings: a small matrix for each pair of levels that meet."""

    def __init__(self, a: Loading, b: Loading, links: tuple[Codes, Codes] | None) -> None:
        self.a, self.b, self.same = a, b, a is b
        self.left, self.right = a.columns, b.columns
        first, second = a.levels.codes, b.levels.codes
        if links is not None:
            first, second = first[links[0]], second[links[1]]
            self.left = [None if z is None else z[:, links[0]] for z in self.left]
            self.right = [None if z is None else z[:, links[1]] for z in self.right]
        self.cells, left, right = _cells(first, second, a.levels, b.levels)
        self.i, self.j = np.broadcast_arrays(a.unknowns[:, None, left], b.unknowns[:, right])
        self.sides = Groups(left, a.levels.count), Groups(right, b.levels.count)

    def values(self, w: Array) -> Array:
        """(B, links) to (B, entries). A block of one loading lists its entries twice, halved."""
        out = np.empty((len(w), *self.i.shape))
        for row, left in enumerate(self.left):
            weighted = _scaled(w, left)
            for column, right in enumerate(self.right):
                out[:, row, column] = self.cells.sum(_scaled(weighted, right))
        if self.same:
            out *= np.where(self.i == self.j, 1.0, 0.5)
        return out.reshape(len(w), -1)

    def add_product(self, out: Array, H: Array, x: Array) -> None:
        """Add the block, (B, k_a, k_b, cells), and its transpose, times x."""
        (a, b), (left, right) = (self.a, self.b), self.sides
        H = np.where(self.i == self.j, H, 2 * H) if self.same else H
        a.add(out, left.sum(product(right.spread(b.read(x)), transposed(H))))
        if not self.same:
            b.add(out, right.sum(product(left.spread(a.read(x)), H)))

    def covariances(self, S: Array) -> Array:
        """z_a' S z_b for each link, from S of shape (B, k_a, k_b, cells)."""
        n, width = len(self.cells.codes), len(self.left) * len(self.right)
        if width > 25 and n == self.a.Z.shape[-1] and n * width > _LARGE_BLOCK * self.cells.count:
            return self._cell_by_cell(S)
        spread = self.cells.spread
        return _total(
            _scaled(_total(_scaled(spread(S[:, a, b]), z) for b, z in enumerate(self.right)), left)
            for a, left in enumerate(self.left)
        )

    def _cell_by_cell(self, S: Array) -> Array:
        codes = self.cells.codes
        out = np.empty((len(S), len(codes)))
        ends = np.cumsum(np.bincount(codes, minlength=self.cells.count))
        for cell, rows in enumerate(np.split(np.argsort(codes), ends[:-1])):
            block = np.ascontiguousarray(S[..., cell])
            out[:, rows] = (self.a.Z[..., rows] * (block @ self.b.Z[..., rows])).sum(1)
        return out


class CrossProducts:
    """H = A'WA, as entries at (first, second), which add up where they repeat.

    W has a block (means, means) for each row. With one mean it may also have entries at
    ``pairs`` of rows, each listed once.
    """

    def __init__(
        self, loadings: Sequence[Loading], n: int, pairs: tuple[Codes, Codes] | None = None
    ) -> None:
        self.n, links = n, None
        self.pairs = 0 if pairs is None else len(pairs[0])
        if pairs is not None and self.pairs:
            rows = np.arange(n)
            links = np.concatenate([rows, *pairs]), np.concatenate([rows, *pairs[::-1]])
        self._blocks = [_Block(a, b, links) for a, b in combinations_with_replacement(loadings, 2)]
        none = np.zeros(0, int)
        self.first = np.concatenate([none, *(block.i.ravel() for block in self._blocks)])
        self.second = np.concatenate([none, *(block.j.ravel() for block in self._blocks)])

    def values(self, W: Array, off: Array | None = None) -> Array:
        """H, (B, entries), from W of shape (B, means, means, n) and (B, pairs)."""
        if self.pairs:
            assert off is not None
            W = np.hstack([W[:, 0, 0], off, off])[:, None, None]
        parts = (block.values(W[:, block.a.predictor, block.b.predictor]) for block in self._blocks)
        return np.hstack([W[:, 0, 0, :0], *parts])

    def covariances(self, entries: Array, means: int) -> tuple[Array, Array]:
        """AΣA' from Σ at the entries: for each row, (B, means, means, n), and for each pair."""
        out = np.zeros((len(entries), means, means, self.n + 2 * self.pairs))
        for block, S in zip(self._blocks, self._split(entries), strict=True):
            found = block.covariances(S if block.same else 2 * S)
            out[:, block.a.predictor, block.b.predictor] += found
        rows, there, back = np.split(out, [self.n, self.n + self.pairs], axis=-1)
        return (rows + rows.swapaxes(1, 2)) / 2 if means > 1 else rows, (there + back)[:, 0, 0] / 2

    def times(self, values: Array, x: Array) -> Array:
        """Hx, for x of shape (B, c, size)."""
        out = np.zeros(x.shape)
        for block, H in zip(self._blocks, self._split(values), strict=True):
            block.add_product(out, H, x)
        return out

    def trace(self, values: Array, entries: Array) -> Array:
        """tr(HΣ), (B,)."""
        return (values * entries) @ np.where(self.first == self.second, 1.0, 2.0)

    def _split(self, entries: Array) -> list[Array]:
        """(B, entries) as (B, k_a, k_b, cells) for each block."""
        pieces = zip(self._blocks, consecutive([x.i.size for x in self._blocks]), strict=True)
        return [entries[:, at].reshape(len(entries), *block.i.shape) for block, at in pieces]


def _cells(first: Codes, second: Codes, a: Groups, b: Groups) -> tuple[Groups, Codes, Codes]:
    """The links grouped by their pair of levels, and each pair's two levels."""
    if first is second:
        return a, np.arange(a.count), np.arange(a.count)
    # If one side lies within the other, its own levels are the cells, and nothing is sorted.
    swap = a.count < b.count
    fine, coarse, groups = (second, first, b) if swap else (first, second, a)
    parent = np.zeros(groups.count, int)
    parent[fine] = coarse
    if (parent[fine] == coarse).all():
        cells = groups if fine is groups.codes else Groups(fine, groups.count)
        levels = np.arange(groups.count)
        return (cells, parent, levels) if swap else (cells, levels, parent)
    keys, codes = renumber(first * b.count + second)
    return Groups(codes, len(keys)), keys // b.count, keys % b.count


def _scaled(values: Array, z: Array | None) -> Array:
    """values, (B, n) or (B, c, n), times a column."""
    if z is None:
        return values
    return values * (z[:, None] if values.ndim == 3 else z)


def _total(parts: Iterator[Array]) -> Array:
    return reduce(np.add, parts)
