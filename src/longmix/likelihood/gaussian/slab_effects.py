"""The random effects given the data, from the slabs that a search has left at its maximum."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from longmix.arrays import Array, Codes
from longmix.design import Rows
from longmix.likelihood.conditional import (
    ConditionalEffects,
    LevelEffects,
    ProcessEffects,
    gathered,
)
from longmix.likelihood.estimate import Conditional
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.gaussian.slabs import SlabSolver
from longmix.parallel import Chunks, LocalChunks


def effects_of(parts: Chunks[Part], *point: Array) -> Conditional:
    """At one ``point``, which holds the arguments of ``GeneralSolver.conditional``."""
    if isinstance(parts, LocalChunks) and len(parts.items) == 1:
        (part,) = parts.items
        if isinstance(part.solver, SlabSolver):
            return SlabEffects(part, part.solver, point)
    return gathered(parts.transform(_of_part, *point))


def _of_part(part: Part, *point: Array) -> ConditionalEffects:
    return part.general.conditional(*point)


class SlabEffects:
    """As ``ConditionalEffects``. New rows may mix the slabs' levels, so they take the whole."""

    def __init__(self, part: Part, solver: SlabSolver, point: tuple[Array, ...]) -> None:
        self._part, self._solver, self._point = part, solver, point
        self._pieces = [own.conditional(*point) for own in solver.solvers]

    def predictor(self, rows: Rows, variance: bool = True) -> tuple[Array, Array | None]:
        if rows is not self._part.rows:
            return self._whole.predictor(rows, variance)
        mean = self._solver.by_row(lambda slab: self._pieces[slab].mean()[0], 1)
        if not variance:
            return mean, None
        return mean, self._solver.by_row(lambda slab: self._pieces[slab].variance()[0], 1)

    def covariance(self, rows: Rows, beta_known: Literal[True]) -> Array:
        return self._whole.covariance(rows, beta_known)

    def slopes(self, rows: Rows) -> Array:
        return self._whole.slopes(rows)

    def innovation(self, rows: Rows) -> Array:
        return self._whole.innovation(rows)

    def levels(self, terms: Sequence[int]) -> "JoinedLevels":
        return JoinedLevels([piece.levels(terms) for piece in self._pieces])

    def process(self, term: int) -> ProcessEffects:
        return self._whole.process(term)

    @cached_property
    def _whole(self) -> ConditionalEffects:
        return _of_part(self._part, *self._point)


class JoinedLevels:
    """The slabs' ``LevelEffects`` as one, in the order of the factor's labels."""

    def __init__(self, pieces: list[LevelEffects]) -> None:
        codes = np.concatenate([piece.codes for piece in pieces])
        self._pieces, self._order = pieces, np.argsort(codes, kind="stable")
        self.codes: Codes = codes[self._order]

    @property
    def mean(self) -> Array:
        return self._joined(piece.mean for piece in self._pieces)

    @property
    def derivatives(self) -> Array:
        return self._joined(piece.derivatives for piece in self._pieces)

    def covariance(self) -> Array:
        return self._joined(piece.covariance() for piece in self._pieces)

    def _joined(self, values: Iterable[Array]) -> Array:
        return np.concatenate(list(values), axis=1).take(self._order, axis=1)
