"""Blocks of the parameter vector theta, and their meaning."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from longmix.arrays import Array, Mask

Kind = Literal["sd", "positive", "correlation", "proportion", "real"]
Role = Literal[
    "random", "correlation", "residual", "serial", "dispersion", "inflation", "threshold"
]

VANISHED = 1e-4
"""A working SD below this, relative to the residual's or on a link scale, counts as zero."""


@dataclass(frozen=True, slots=True)
class Parameter:
    """A parameter as people read it. ``kind`` gives its range and ``role`` its slot of priors."""

    name: str
    kind: Kind
    role: Role
    factor: str | None = None

    @property
    def subject(self) -> str:
        """What it is a parameter of: "id:time" for sd(id:time)."""
        return self.name.partition("(")[2].removesuffix(")")


class Block(ABC):
    """Some unconstrained, unit-free working parameters, and as many natural ones.

    Methods take theta as (B, size): B points at once.
    """

    parameters: tuple[Parameter, ...]

    @property
    def size(self) -> int:
        return len(self.parameters)

    @abstractmethod
    def start(self) -> Array:
        """A neutral working point, (size,), away from boundaries and flat regions."""

    @abstractmethod
    def natural(self, theta: Array) -> Array:
        """The values of ``parameters`` in the user's units, (B, size)."""

    @abstractmethod
    def working(self, values: Array) -> Array:
        """The inverse of ``natural``; NaN where the values are impossible together."""

    def interior(self, theta: Array, least: float) -> Array:
        """``theta``, (size,), with no pivot below ``least``, so that no derivative vanishes."""
        return theta

    def folded(self, theta: Array) -> Array:
        """``theta``, (B, size), with any sign that the data leave open made positive."""
        return theta

    def boundary(self, theta: Array, reference: float) -> dict[str, str]:
        """Parameters at an end of their range at one point, (size,), each with a sentence.

        ``reference`` is the working SD beside which another vanishes.
        """
        return {}


def undetermined(rows: Array, kept: Mask, basis: Array) -> Mask:
    """Which written coefficients, basis @ working ones, kept rows of working columns leave open.

    Such a coefficient rests on the other rows alone, and is infinite if their predictor is. The
    rows may be a sample, so one that all of them leave open does not count.
    """
    return _open(rows[kept], basis) & ~_open(rows, basis)


def _open(rows: Array, basis: Array) -> Mask:
    values, axes = np.linalg.eigh(rows.T @ rows)
    free = np.linalg.norm(basis @ axes[:, values <= 1e-12 * values[-1]], axis=1)
    return np.asarray(free > 1e-6 * np.linalg.norm(basis, axis=1))
