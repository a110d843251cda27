"""The distribution of one number, held as its density on a fine grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from longmix.arrays import Array, as_floats
from longmix.errors import ModelError, check_count, check_share
from longmix.simulation import generator

COLUMNS = ("mean", "sd", "q2.5", "q50", "q97.5", "mode")
LEVELS = (0.025, 0.5, 0.975)
_NO_MASS = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Marginal:
    """A marginal distribution. ``x`` and ``density`` are ready to plot."""

    x: Array
    """Increasing values. One that has a probability of its own comes twice."""
    density: Array
    """It leaves out any such probability, which is a step in ``cumulative``."""
    cumulative: Array
    """The probability below each value."""
    name: str = ""
    rule: tuple[Array, Array] | None = None
    """Values and weights for expectations, where they hold a long tail better than the grid."""

    @classmethod
    def from_density(cls, x: Array, density: Array) -> "Marginal":
        """From a density of any total mass."""
        cumulative = np.append(0, np.cumsum(np.diff(x) * (density[1:] + density[:-1]) / 2))
        return cls(x, density / cumulative[-1], cumulative / cumulative[-1])

    def pdf(self, x: Any) -> Any:
        """The density at a value, or at each of several."""
        return np.interp(_numbers("pdf", x), self.x, self.density, left=0, right=0)

    def cdf(self, x: Any) -> Any:
        """The probability of a value up to ``x``."""
        return np.interp(_numbers("cdf", x), self.x, self.cumulative)

    def quantile(self, p: Any) -> Any:
        """The value with probability ``p`` below it."""
        levels = _numbers("quantile", p)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ModelError(f"quantile({p!r}) needs probabilities from 0 to 1, such as 0.975.")
        return np.interp(levels, self.cumulative, self.x)

    def expect(self, fn: Callable[[Any], Any]) -> float:
        """The expectation of ``fn``: ``expect(lambda s: s**2)`` turns an SD into a variance."""
        values, weights = self._rule
        return float(weights @ _applied(fn, values))

    def transform(self, fn: Callable[[Any], Any]) -> "Marginal":
        """The distribution of ``fn`` of the value, such as ``np.exp`` for an odds ratio."""
        y = _applied(fn, self.x)
        finite = np.isfinite(y)
        if self._masses[~finite].sum() > _NO_MASS or np.ptp(y[finite]) == 0:
            raise ModelError(
                f"The function is undefined or constant over the range of {self.name or 'values'}, "
                f"which is about {self.quantile(1e-6):.3g} to {self.quantile(1 - 1e-6):.3g}."
            )
        x, y, below = self.x[finite], y[finite], self.cumulative[finite]
        rule = self.rule and (_applied(fn, self.rule[0]), self.rule[1])
        rule = rule if rule and np.isfinite(rule[0]).all() else None
        steps, masses = np.diff(y), np.diff(below)
        if ((steps > 0).any() and (steps < 0).any()) or masses[steps == 0].sum() > _NO_MASS:
            return replace(_folded(y, masses), rule=rule)
        y, first = np.unique(y, return_index=True)
        slopes = np.abs(np.gradient(x[first]) / np.gradient(y))
        below = below[first] if steps.sum() > 0 else 1 - below[first]
        return Marginal(y, self.density[finite][first] * slopes, below, rule=rule)

    def hpd(self, conf_level: float = 0.95) -> tuple[float, float]:
        """The shortest interval that has this probability."""
        check_share("conf_level", conf_level, 0.95)
        below = np.linspace(0, 1 - conf_level, 4001)
        lower, upper = self.quantile(below), self.quantile(np.minimum(below + conf_level, 1))
        widths = upper - lower
        # The widths are flat about their minimum, where the densities at the two ends agree.
        near = widths <= 1.001 * widths.min()
        gaps = np.where(near, np.abs(self.pdf(lower) - self.pdf(upper)), np.inf)
        best = 0 if widths.argmin() == 0 else gaps.argmin()
        return float(lower[best]), float(upper[best])

    def sample(self, n: int = 1000, seed: int | None = None) -> Array:
        """Independent draws."""
        return self.quantile(generator(seed).random(check_count("n", n)))

    @cached_property
    def mean(self) -> float:
        return self.expect(np.positive)

    @cached_property
    def sd(self) -> float:
        return float(np.sqrt(self.expect(lambda x: (x - self.mean) ** 2)))

    @cached_property
    def mode(self) -> float:
        atoms = np.diff(self.cumulative) * (np.diff(self.x) == 0)
        if atoms.max() > _NO_MASS:
            return float(self.x[atoms.argmax()])
        peak = self.density.argmax()
        if peak in (0, len(self.x) - 1):
            return float(self.x[peak])
        x, height = self.x[peak - 1 : peak + 2], self.density[peak - 1 : peak + 2]
        rise, fall = np.diff(height) / np.diff(x)
        return float((x[0] + x[1] + (x[2] - x[0]) * rise / (rise - fall)) / 2)

    def row(self) -> list[float]:
        """The entries of a posterior's tables: ``COLUMNS``."""
        return [self.mean, self.sd, *self.quantile(LEVELS), self.mode]

    def __repr__(self) -> str:
        entries = ", ".join(f"{name}={x:.4g}" for name, x in zip(COLUMNS, self.row(), strict=True))
        return f"Marginal({self.name}: {entries})" if self.name else f"Marginal({entries})"

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        used = self._masses > 0
        return self.rule or (self.x[used], self._masses[used])

    @cached_property
    def _masses(self) -> Array:
        steps = np.diff(self.cumulative)
        return (np.append(steps, 0) + np.append(0, steps)) / 2 / steps.sum()


def _numbers(method: str, values: Any) -> Array:
    if (numbers := as_floats(values)) is None:
        raise ModelError(f"{method}({values!r}) needs a number or an array of numbers.")
    return numbers


def _applied(fn: Callable[[Any], Any], x: Array) -> Array:
    """``fn`` of each value, whether it takes arrays or only single numbers."""
    if not callable(fn):
        raise ModelError(f"{fn!r} must be a function, such as np.exp or lambda s: s**2.")
    with np.errstate(all="ignore"):
        try:
            return np.broadcast_to(np.asarray(fn(x.copy()), float), x.shape)
        except (TypeError, ValueError):
            return np.array([fn(value) for value in x.tolist()], float)


def _folded(y: Array, masses: Array) -> Marginal:
    """The distribution when each step of y, up, down or level, spreads its mass evenly."""
    low, high = np.minimum(y[:-1], y[1:]), np.maximum(y[:-1], y[1:])
    # A single step between level ones is a jump, whose mass belongs to its two ends.
    level = low == high
    half = masses * (~level & np.roll(level, 1) & np.roll(level, -1)) / 2
    masses = (masses - 2 * half + np.roll(half, 1) + np.roll(half, -1)) / masses.sum()
    grid = np.unique(y)
    grid = grid[np.append(True, np.diff(grid) > 1e-12 * np.ptp(grid)) | np.isin(grid, low[level])]
    passed = np.clip((grid[:, None] - low) / np.maximum(high - low, 1e-300), 0, 1)
    spread = passed @ (masses * ~level)
    atoms = np.bincount(grid.searchsorted(low[level]), masses[level], len(grid))
    places = np.repeat(np.arange(len(grid)), 1 + (atoms > 0))
    below = (spread + atoms.cumsum())[places] - atoms[places] * (np.diff(places, prepend=-1) > 0)
    density = np.gradient(spread) / np.gradient(grid)
    return Marginal(grid[places], density[places], np.maximum.accumulate(below))
