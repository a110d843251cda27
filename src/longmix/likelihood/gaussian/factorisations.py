"""Passing a solver's factorisations from its ``products`` to its derivatives."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from longmix.arrays import Array
from longmix.parallel import map_threads

# Factorisations are kept up to this many numbers in all.
_MOST_KEPT = 2**26


class Piece(Protocol):
    """Some of a solver's units."""

    @property
    def F(self) -> Array: ...

    def factor(self, theta: Array) -> Any:
        """A record that has, at least, the piece's ``logdet`` and ``gram``."""


class Factorisations:
    """Each piece's factorisation, kept from ``products`` for one use at the same points."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces, self._cells = pieces, sum(piece.F[0].size for piece in pieces)
        self._kept: tuple[bytes, list[Any]] = (b"", [])

    def products(self, theta: Array) -> list[tuple[Array, Array]]:
        keep = len(theta) * self._cells <= _MOST_KEPT

        def reduce(piece: Piece) -> tuple[Any, tuple[Array, Array]]:
            found = piece.factor(theta)
            return found if keep else None, (found.logdet, found.gram)

        results = map_threads(reduce, self.pieces)
        self._kept = (theta.tobytes(), [found for found, _ in results])
        return [sums for _, sums in results]

    def use(self, theta: Array, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """``function(piece, factorisation, *arguments)`` for each piece."""
        (key, kept), self._kept = self._kept, (b"", [])

        def apply(i: int) -> Any:
            piece, found = self.pieces[i], kept[i] if key == theta.tobytes() else None
            return function(piece, found or piece.factor(theta), *arguments)

        return map_threads(apply, range(len(self.pieces)))
