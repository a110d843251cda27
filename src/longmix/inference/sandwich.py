"""Cluster-robust covariances, from each unit's score and information alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array
from longmix.design import Factor
from longmix.inference.bell_mccaffrey import BellMcCaffrey, Moments, expectation
from longmix.inference.copies import single_copies, whole_copies
from longmix.inference.targets import bread, locations
from longmix.inference.units import Units, information_axes, units_of
from longmix.inference.wald import Rule
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.diagnosis import unbounded_coefficients
from longmix.parallel import add_up

_KEPT_FLOATS = 2**25
# A working coefficient with this variance has no finite estimate.
_LOOSE = 1e4


class Sandwich(NamedTuple):
    covariance: Array
    rule: Rule
    completed: bool
    """Whether the model's variance stands in for directions that one unit fits exactly."""


class Adjusted:
    """One chunk's units under one power. Iterating gives their moments, kept if they are few."""

    def __init__(self, units: Units, root: Array, power: float, copies: Array | None) -> None:
        self.units, self.root, self.power, self.copies = units, root, power, copies
        self._kept: list[Moments] = []

    def sums(self) -> tuple[Array, Array, Array]:
        """The meat, its expectation, and the projection on directions that are fitted exactly."""
        kept, floats = [], 0
        total: list[tuple[Array, Array, Array]] = []
        for scores, exact, linear, moments in self._batches():
            total = [add_up([*total, (scores.T @ scores, expectation(linear), exact.T @ exact)])]
            floats += sum(field.size for field in moments if field is not None)
            if floats <= _KEPT_FLOATS:
                kept.append(moments)
        self._kept = kept if floats <= _KEPT_FLOATS else []
        return total[0]

    def __iter__(self) -> Iterator[Moments]:
        yield from self._kept or (moments for *_, moments in self._batches())

    def _batches(self) -> Iterator[tuple[Array, Array, Moments, Moments]]:
        """Scores; exact directions; the moments for sums, and for sums of their products."""
        for batch, copies in single_copies(self.units, self.root, self.copies):
            found = batch.adjustment(self.power)
            moments = Moments.of(batch.core, found.A, batch.axes)
            if copies is None:
                yield found.scores, found.exact, moments, moments
            else:
                linear, squared = (
                    Moments(moments.stacks * copies[..., None] ** power, moments.axes)
                    for power in (1, 0.5)
                )
                yield found.scores * np.sqrt(copies), found.exact, linear, squared


def sandwich(estimate: Estimate, factor: Factor | None, power: float) -> Sandwich:
    """Over the levels of ``factor``, or the rows. It covers theta too, if the scores do."""
    units = units_of(estimate, factor)
    copies = whole_copies(estimate.design, factor)
    rows = estimate.design.nobs if copies is None else copies.sum()
    count = rows if factor is None else factor.size
    sizes, axes = information_axes(units)
    P, root = len(sizes), axes / np.sqrt(sizes)
    chunks = units.transform(Adjusted, root, power, copies)
    meat, expected, exact = add_up(chunks.map(Adjusted.sums))
    meat[:P, :P] += exact
    outer = bread(estimate, len(meat))
    # Every unit has about the same say in theta, so its leverage there is 1 / count.
    back = np.eye(len(outer)) / (1 - 1 / count) ** power
    back[:P, :P] = axes * np.sqrt(sizes)
    half = outer @ back
    covariance = half @ meat @ half.T
    if unbounded_coefficients(estimate):
        # Scores vanish along an infinite coefficient, which would make it look precise.
        variances, axes = np.linalg.eigh(estimate.vcov)
        loose = np.where(variances > _LOOSE, variances, 0)
        covariance[: len(axes), : len(axes)] += axes * loose @ axes.T
    rule = BellMcCaffrey(chunks, locations(estimate.model), root, count - 1.0, expected)
    return Sandwich(covariance, rule, bool(exact.any()))
