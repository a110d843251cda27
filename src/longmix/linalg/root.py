"""The dense root, which is transformed, factored and then inverted where it lies."""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array, Codes, slices
from longmix.linalg.plan import Plan, Span
from longmix.linalg.stacks import lower_inverse
from longmix.linalg.tiles import TiledCholesky

# Entries that are copied at once while the root is transformed.
_COPIED = 2**18


class Root:
    """M = I + Λ'AΛ at B points, for block diagonal Λ, which must be triangular and invertible.

    Nodes whose prior is a precision take Λ = I and add nothing. Vectors are (B, c, size).
    """

    def __init__(self, plan: Plan, storage: Array, roots: Sequence[Array | None]) -> None:
        size = len(plan.root)
        M = self.matrix = storage[:, plan.root_start : plan.spare].reshape(-1, size, size)
        self.inverted = False
        self._roots = [
            (span, np.moveaxis(root if root.shape[-1] == 1 else root[..., span.nodes], -1, 1))
            for span in plan.spans
            if (root := roots[span.set]) is not None
        ]
        for span, root in self._roots:
            if span.width > 1:
                # Only the upper triangle is filled, and diagonal blocks are needed whole.
                i, j = _block_places(span)
                M[:, i, j] = M[:, np.minimum(i, j), np.maximum(i, j)]
            _multiply(M[:, span.rows, span.rows.start :], root.mT)
            _multiply(M.mT[:, span.rows, : span.rows.stop], root.mT)
            np.einsum("bii->bi", M)[:, span.rows] += 1
        self._cholesky = TiledCholesky(M)
        self.log_pivots = 2 * np.log(self._cholesky.pivots)

    def solve(self, x: Array) -> Array:
        """Λ M^-1 Λ' x. This may overwrite x."""
        if self.inverted:
            return x @ self.matrix
        for span, root in self._roots:
            _multiply(x.mT[:, span.rows], root.mT)
        return self.colour(self._cholesky.forward(x))

    def colour(self, noise: Array) -> Array:
        """Turn white noise into draws with covariance Λ M^-1 Λ', in place."""
        assert not self.inverted
        x = self._cholesky.backward(noise)
        for span, root in self._roots:
            _multiply(x.mT[:, span.rows], root)
        return x

    def invert(self) -> list[tuple[Span, Array]]:
        """Store Λ M^-1 Λ'. Returns each span's d logdet / d(ΛΛ'), (B, k, k, N)."""
        self._cholesky.invert()
        self.inverted, slopes, M = True, [], self.matrix
        for span, root in self._roots:
            undo = lower_inverse(root.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
            slope = undo.mT @ (np.eye(span.width) - M[:, *_block_places(span)]) @ undo
            slopes.append((span, np.moveaxis(slope, 1, -1)))
            _multiply(M[:, span.rows], root)
            _multiply(M.mT[:, span.rows], root)
        return slopes


def _block_places(span: Span) -> tuple[Codes, Codes]:
    """The rows and columns of the span's diagonal blocks, which broadcast to (N, k, k)."""
    rows = np.arange(span.rows.start, span.rows.stop).reshape(-1, span.width, 1)
    return rows, rows.mT


def _multiply(rows: Array, blocks: Array) -> None:
    """Multiply (B, Nk, columns) in place from the left by diagonal blocks, (B, N or 1, k, k)."""
    k = blocks.shape[-1]
    if k == 1:
        rows *= blocks[..., 0]
        return
    for some in slices(rows.shape[2], max(_COPIED // rows.shape[1], 256)):
        part = rows[..., some]
        part[...] = (blocks @ part.reshape(len(rows), -1, k, part.shape[2])).reshape(part.shape)
