"""Where a rising curve from the origin, costly to evaluate, reaches given heights."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from longmix.arrays import Array

_MOST_STEPS = 40
_MOST_FAILURES = 6
_GROWTH = 4.0


@dataclass(eq=False)
class Ascent:
    """Heights at distances from 0 to ``reach``. They are NaN where none could be found."""

    height: Callable[[float], float]
    slope: float
    """A guess at the curve's, which sets the first step."""
    reach: float
    continuous: bool = True
    """If not, a jump across a level that a second look confirms is the crossing."""
    points: dict[float, float] = field(default_factory=lambda: {0.0: 0.0})
    barrier: float = np.inf
    """The nearest distance that had no height."""
    failures: int = 0

    def crossing(self, level: float, tolerance: float) -> float:
        """The last distance at this level: inf if there is none in reach, and NaN on failure.

        It is interpolated, once some height is within ``tolerance`` of the level.
        """
        misses, jump = [np.inf, np.inf], np.nan
        for _ in range(_MOST_STEPS):
            x, y = np.array(sorted(self.points.items())).T
            low, high, guess = self._guess(x, y, level)
            miss = np.abs(y[(x == low) | (x == high)] - level).min()
            if miss < tolerance and low < self.reach:
                return min(guess, self.reach)
            if low >= self.reach:
                return np.inf
            if high < np.inf and high - low < 1e-3 * high and miss > 5 * tolerance:
                if high == jump and not self.continuous:
                    return high
                # The far height may have come from a worse local maximum than the near one.
                del self.points[high]
                guess, jump, misses = high, high, [np.inf, np.inf]
            elif high < np.inf and miss > misses[-2] / 2:
                guess = (low + high) / 2
            if low < self.barrier <= guess:
                guess = (low + self.barrier) / 2
            if self.failures == _MOST_FAILURES:
                break
            misses.append(miss)
            self._visit(min(guess, self.reach))
        return np.nan

    def _visit(self, distance: float) -> None:
        if np.isnan(found := self.height(distance)):
            self.barrier, self.failures = distance, self.failures + 1
            return
        self.points[distance] = found
        if distance > 0.7 * self.barrier:
            # What failed from afar may succeed from here.
            self.barrier = np.inf

    def _guess(self, x: Array, y: Array, level: float) -> tuple[float, float, float]:
        """A bracket, open above if no height has reached the level, and a point within it."""
        if len(x) == 1:
            return 0.0, np.inf, level / self.slope
        above = np.flatnonzero(y < level)[-1] + 1
        low, high = x[above - 1], x[above] if above < len(x) else np.inf
        last = min(above, len(x) - 1)
        nearest = np.sort(np.argsort(np.abs(y - level))[:3])
        for chosen in (nearest, [last - 1, last]):
            guess = _inverse(x[chosen], y[chosen], level)
            if low <= guess <= min(high, _GROWTH * x[-1]):
                return low, high, guess
        return low, high, min(_GROWTH * low, (low + high) / 2)


def _inverse(x: Array, y: Array, level: float) -> float:
    """x at this level, by Lagrange's polynomial in y; NaN unless y rises."""
    if not (np.diff(y) > 0).all():
        return np.nan
    gaps = y[:, None] - y + np.eye(len(y))
    return float(x @ np.where(np.eye(len(y), dtype=bool), 1, (level - y) / gaps).prod(1))
