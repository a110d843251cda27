"""Values that carry their derivatives, so that a family need only write its log density.

A derivative is worked out when it is first asked for. So one formula serves importance sampling,
which wants only values, and the Hessian of Laplace's approximation, which wants fourth derivatives.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from longmix.arrays import Array, Codes, Mask

Key = tuple[int, ...]
Series = Callable[..., Iterator[Array]]
"""Yields f(x), f'(x) and so on to the fourth derivative."""

# These two are recognised by identity, which spares arithmetic on whole arrays.
ZERO: Any = 0.0
ONE: Any = 1.0


class Jet:
    """A function of the predictors at one point.

    ``jet.value`` is its value, ``jet[0]`` its derivative in predictor 0, and ``jet[0, 0, 1]`` a
    third derivative. Results broadcast against the rows, and must not be changed in place.
    """

    __slots__ = ("_known", "_rule")
    __array_ufunc__ = None

    def __init__(self, rule: Callable[[Key], Any]) -> None:
        self._rule = rule
        self._known: dict[Key, Any] = {}

    @staticmethod
    def variable(value: Array, index: int) -> "Jet":
        return Jet(lambda key: ONE if key == (index,) else ZERO if key else value)

    @staticmethod
    def of(value: Any) -> "Jet":
        """``value`` itself if it is a jet, or else a constant."""
        return value if isinstance(value, Jet) else Jet(lambda key: ZERO if key else value)

    @property
    def value(self) -> Array:
        return self.at(())

    def __getitem__(self, key: int | Key) -> Array:
        return self.at((key,) if isinstance(key, int) else tuple(sorted(key)))

    def at(self, key: Key) -> Any:
        """The derivative for a sorted key. It may be ``ZERO`` or ``ONE``."""
        if key not in self._known:
            self._known[key] = self._rule(key)
        return self._known[key]

    def __add__(self, other: Any) -> "Jet":
        other = Jet.of(other)
        return Jet(lambda key: _plus(self.at(key), other.at(key)))

    def __sub__(self, other: Any) -> "Jet":
        other = Jet.of(other)
        return Jet(lambda key: _minus(self.at(key), other.at(key)))

    def __rsub__(self, other: Any) -> "Jet":
        return Jet.of(other) - self

    def __neg__(self) -> "Jet":
        return ZERO - self

    def __mul__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(lambda key: _times(self.at(key), other))

        def leibniz(key: Key) -> Any:
            total = ZERO
            for (left, right), count in _splits(key):
                if (factor := other.at(right)) is not ZERO:
                    total = _plus(total, _times(self.at(left), _times(count, factor)))
            return total

        return Jet(leibniz)

    __radd__ = __add__
    __rmul__ = __mul__

    def take(self, places: Codes) -> "Jet":
        """The entries at some places of a jet that was worked out on a table."""
        return Jet(lambda key: ZERO if self.at(key) is ZERO else np.take(self.at(key), places))

    def apply(self, series: Series, *arguments: Any) -> "Jet":
        """f(self), by Faà di Bruno's formula, where ``series(x, *arguments)`` gives f."""
        terms = series(self.value, *arguments)
        outer: list[Array] = []

        def chain(key: Key) -> Any:
            total = ZERO
            for blocks, count in _partitions(key):
                inner = count
                for block in blocks:
                    if (inner := _times(inner, self.at(block))) is ZERO:
                        break
                else:
                    while len(outer) <= len(blocks):
                        outer.append(next(terms))
                    total = _plus(total, _times(outer[len(blocks)], inner))
            return total

        return Jet(chain)


def where(condition: Mask, chosen: Any, otherwise: Any) -> Jet:
    """Row by row, one jet or constant or the other."""
    first, second = Jet.of(chosen), Jet.of(otherwise)

    def rule(key: Key) -> Any:
        a, b = first[key], second[key]
        return a if a is b else np.where(condition, a, b)

    return Jet(rule)


def _plus(a: Any, b: Any) -> Any:
    return b if a is ZERO else a if b is ZERO else a + b


def _minus(a: Any, b: Any) -> Any:
    return a if b is ZERO else -b if a is ZERO else a - b


def _times(a: Any, b: Any) -> Any:
    if a is ZERO or b is ZERO:
        return ZERO
    return b if a is ONE else a if b is ONE else a * b


def _counted(items: Iterator[tuple[Key, ...]]) -> list[tuple[tuple[Key, ...], Any]]:
    return [(item, ONE if count == 1 else float(count)) for item, count in Counter(items).items()]


def _deal(key: Key, places: Key, piles: int) -> tuple[Key, ...]:
    pairs = list(zip(key, places, strict=True))
    return tuple(tuple(index for index, place in pairs if place == pile) for pile in range(piles))


@cache
def _splits(key: Key) -> list[tuple[tuple[Key, ...], Any]]:
    """The ways to share the derivatives between two factors, each with its count."""
    return _counted(_deal(key, places, 2) for places in product(range(2), repeat=len(key)))


@cache
def _partitions(key: Key) -> list[tuple[tuple[Key, ...], Any]]:
    """The ways to part the derivatives into unordered blocks, each with its count."""
    ways: list[Key] = [()]
    for _ in key:
        ways = [(*way, pile) for way in ways for pile in range(len(set(way)) + 1)]
    # The highest derivative comes first, since it is the likeliest to be zero.
    parted = (sorted(_deal(key, way, len(set(way))), key=lambda b: (-len(b), b)) for way in ways)
    return _counted(map(tuple, parted))
