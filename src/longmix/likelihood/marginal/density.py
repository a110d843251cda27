"""Log densities of rows as functions of x = (beta, theta), and the way back from their slopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from longmix.arrays import Array, Codes
from longmix.design.records import Rows
from longmix.families import Jet, Observed
from longmix.likelihood.marginal.blocks import PredictorBlock
from longmix.likelihood.model import Model


def working_units(model: Model, lead: int) -> Array:
    """x divided by these does not depend on the units of the response."""
    return np.append(np.full(lead, model.scale), np.ones(len(model.parameters)))


def other_predictors(model: Model, rows: Rows, theta: Array) -> list[Array]:
    """The predictors after the means at theta, (B, q): each is (B, n) or (B, 1)."""
    return [
        predictor
        for block, place in _predictor_blocks(model)
        for predictor in block.predictors(theta[:, place], block.columns(rows))
    ]


def _predictor_blocks(model: Model) -> list[tuple[PredictorBlock, slice]]:
    return [(block, place) for block, place in model.placed if isinstance(block, PredictorBlock)]


class RowModel:
    """Rows with M mean predictors and E others, in order or in the shape of ``places``."""

    def __init__(self, model: Model, rows: Rows, places: Codes | None = None) -> None:
        def arranged(values: Array | None) -> Any:
            return values if values is None or places is None else np.take(values, places, axis=-1)

        self._blocks = []
        for block, place in _predictor_blocks(model):
            block, rows = block.for_density(rows)
            self._blocks.append((block, place, arranged(block.columns(rows))))
        self.family, self.means = model.family, model.n_means
        self.shape = (rows.n,) if places is None else places.shape
        self.X: Array = arranged(rows.X.T)
        """(p, ...)."""
        self.offset: Array | None = arranged(rows.offset)
        self.data = Observed(arranged(rows.y), arranged(rows.trials), arranged(rows.weights))
        """For densities and cdfs only: an ordinal response may be recoded."""
        self.cells = int(np.prod(self.shape))
        self.lead = self.means * len(self.X)
        """P, the length of beta."""
        self.size = self.lead + len(model.parameters)

    def at(self, x: Array) -> "Density":
        """The density at one point, (P + q,), or at several, (B, P + q), which add an axis."""
        batch, points = x.shape[:-1], np.atleast_2d(x)
        beta = points[:, : self.lead].reshape(len(points), self.means, len(self.X)).swapaxes(0, 1)
        fixed = (beta @ self._flat(self.X)).reshape(self.means, *batch, *self.shape)
        if self.offset is not None:
            fixed += self.offset
        others = [
            predictor.reshape(*batch, *([1] * len(self.shape) if columns is None else self.shape))
            for block, place, columns in self._blocks
            for predictor in block.predictors(points[:, self.lead :][:, place], self._flat(columns))
        ]
        jets = [Jet.variable(value, self.means + j) for j, value in enumerate(others)]
        return Density(self, fixed, jets)

    def pullback(self, x: Array, d_means: Array, d_others: Sequence[Array]) -> Array:
        """The gradient, (P + q,), from derivatives in the means, (M, ...), and the E others.

        The places of the random terms' parameters are left at zero.
        """
        d_beta = self._flat(d_means) @ self._flat(self.X).T
        return np.concatenate([d_beta.ravel(), self.other_scores(x, d_others, total=True)])

    def row_scores(self, x: Array, d_means: Array, d_others: Sequence[Array]) -> Array:
        """Each row's part of ``pullback``, (P + q, ...)."""
        d_beta = (d_means[:, None] * self.X).reshape(self.lead, *self.shape)
        return np.concatenate([d_beta, self.other_scores(x, d_others)])

    def other_scores(self, x: Array, d_others: Sequence[Array], total: bool = False) -> Array:
        """Each row's derivatives in theta, (q, ...), or their total, (q,)."""
        out, first = np.zeros((self.size - self.lead, *(() if total else self.shape))), 0
        for block, place, columns in self._blocks:
            slopes = [np.broadcast_to(d, self.shape) for d in d_others[first:][: block.count]]
            theta, flat = x[self.lead :][place], self._flat(np.stack(slopes))
            scores = block.row_scores(theta, self._flat(columns), flat)
            out[place] = scores.sum(1) if total else scores.reshape(-1, *self.shape)
            first += block.count
        return out

    def _flat(self, values: Array | None) -> Any:
        return None if values is None else values.reshape(len(values), self.cells)


@dataclass(frozen=True, eq=False)
class Density:
    """log p(y | eta) at fixed x, weighted: ``kernel(eta) + normaliser``.

    In the jets, predictors 0 to M - 1 are the means, and ``other_places`` the rest.
    """

    rows: RowModel
    fixed: Array
    """X beta + offset, (M, ...)."""
    others: list[Jet]

    @property
    def other_places(self) -> range:
        return range(self.rows.means, self.rows.means + len(self.others))

    def kernel(self, eta: Array) -> Jet:
        """The terms that involve the means, at eta, (M, ...), which may have further axes."""
        family, data = self.rows.family, self.rows.data
        means = [Jet.variable(value, index) for index, value in enumerate(eta)]
        return family.weigh(data, family.kernel(data, *means, *self.others))

    @cached_property
    def normaliser(self) -> Jet:
        """The other terms. They broadcast against the rows, and may be a plain number."""
        family, data = self.rows.family, self.rows.data
        return family.weigh(data, Jet.of(family.normaliser(data, *self.others)))

    def log_density(self, eta: Array) -> Array:
        """The whole log density of each row at eta, (M, ...)."""
        return self.kernel(eta).value + self.normaliser.value

    def tensor(self, kernel: Jet, order: int, *others: int) -> Array:
        """All derivatives of one order in the means, (M, ..., M, ...), and once in each other."""
        M, shape = self.rows.means, kernel.value.shape
        parts = [kernel[key + others] for key in product(range(M), repeat=order)]
        parts = [p if np.shape(p) == shape else np.broadcast_to(p, shape) for p in parts]
        return (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(*[M] * order, *shape)
