"""Where measurements lie in time or space."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from longmix.arrays import Array, Codes

MOST_OCCASIONS = 500
"""An index with more distinct values is not listed, and cannot have parameters by occasion."""


@dataclass(frozen=True, eq=False)
class Occasions:
    """What a structure knows of its index as a whole.

    Positions are unit-free, and depend on the structure's ``index``:

    - ``"order"``, ``"optional"``: the occasion's number among the observed ones
    - ``"grid"``: whole steps from the first value
    - ``"line"``, ``"space"``: the centred coordinates over ``scale``, which is the typical
      distance to a unit's nearest other row. Haversine coordinates stay (longitude, latitude)
      in degrees, with ``scale`` in km.
    """

    labels: tuple[Any, ...] = ()
    """The observed occasions in order; empty without an index, or past ``MOST_OCCASIONS``."""
    positions: Array = field(default_factory=lambda: np.zeros((1, 0)))
    """(d, m) positions of those occasions."""
    scale: float = 1.0
    """The index's own units in one unit of position."""
    largest: int = 1
    """The most occasions (rows, without an index) in one unit."""
    gap: float = 1.0
    """The typical distance, in positions, from a row to the nearest other in its unit."""
    extent: float = 1.0
    """The greatest distance between two positions, or a bound on it."""
    least: float = 1.0
    """The least distance above zero between two rows of a unit."""
    tied: bool = False
    """Whether two residuals of a unit share a position."""
    even: bool = False
    """Whether all lags within units are even numbers of a grid's steps."""
    levels: tuple[tuple[int, bool], ...] = ()
    """``largest`` and ``even`` for each level of ``by=``."""

    def of_level(self, level: int) -> Self:
        if not self.levels:
            return self
        largest, even = self.levels[level]
        return replace(self, largest=largest, even=even, levels=())


@dataclass(frozen=True, eq=False)
class Sites:
    """Positions of rows. The arrays share their trailing shape, and are indexed together."""

    position: Array
    """(d, ...). Without an index: the row's number, so that every row has its own."""
    occasion: Codes | None = None
    """Places in ``Occasions.labels``, -1 for one unseen in the fit; None if they are unlisted."""
    by: Codes | None = None
    """Places in the levels of ``by=``."""

    def __getitem__(self, key: Any) -> Self:
        key = key if isinstance(key, tuple) else (key,)
        return type(self)(
            self.position[:, *key],
            None if self.occasion is None else self.occasion[key],
            None if self.by is None else self.by[key],
        )
