"""Marginal means and slopes, as functions of (beta, theta)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Mask, slices
from longmix.design import Design, Rows
from longmix.design.table import Table, inputs
from longmix.errors import ModelError
from longmix.estimands.grids import Grid, Grids, product
from longmix.estimands.new_rows import without_sites
from longmix.estimands.request import read_request
from longmix.estimands.response import is_linear, linearise, response_mean
from longmix.likelihood.model import Model
from longmix.simulation import fixed_predictor

_ROWS = 2**16
_CELLS = 2**19
# A slope is a central difference over this share of the variable's range.
_SLOPE_STEP = 1e-5


def usual_average(model: Model) -> str:
    return "equal" if model.family.support == "real" else "observed"


class MarginalMeans:
    """The means of a specification's cells: the first factor varies fastest, a category slowest.

    "equal" and "proportional" average the linear predictors, as R's emmeans and SAS do, and then
    find the mean response. "observed" averages the mean responses of the rows used.
    """

    def __init__(
        self,
        model: Model,
        design: Design,
        specification: Any,
        at: Any = None,
        average: str | None = None,
        level: str = "population",
        trend: str | None = None,
    ) -> None:
        if average is None:
            average = usual_average(model)
        self.model, self.coding = model, without_sites(design.coding)
        self.request = read_request(design.coding, specification, at, average, level, trend)
        self.grids = Grids(design, self.request)
        self.cells = product(Grid.of(*item) for item in self.request.named.items())
        self.averages_effects = bool(model.terms) and level == "population" and not is_linear(model)
        self.by_row = average == "observed" and not is_linear(model)
        random = self.coding.plan.formula.random if self.averages_effects else ()
        slopes, indexes = self.grids.effects(random)
        self.variables = list(dict.fromkeys([*self.grids.fixed, *slopes, *indexes]))
        """Those that the means are averaged over or held at."""
        self._redundant = self.coding.redundant("fixed", "zero_inflation")
        if self.by_row:
            self._grid = self.grids.observed(self.variables)
        else:
            additive = self.grids.additive()
            self._collapsed = {
                shift: self._collapse(additive, shift) for shift, _ in self._shifts()
            }
            # Only the effects' variance differs between the rows of this grid.
            anchor = self.grids.whole(self.grids.fixed, anchor=True)
            varying = self.grids.whole([name for name in slopes if name not in indexes])
            self._grid = product([anchor, varying, *map(self.grids.occasions, indexes)])

    def values(self, beta: Array, theta: Array) -> Array:
        """(B, means) at points (B, P) and (B, q)."""
        total: Array = np.zeros(1)
        for shift, factor in self._shifts():
            parts = [self._values(rows, beta, theta) for rows in self._batches(shift)]
            total = total + factor * np.concatenate(parts, axis=2)
        return self._checked(np.swapaxes(total, 0, 1).reshape(len(beta), -1))

    def linearised(self, beta: Array, theta: Array) -> tuple[Array, Array, Array]:
        """The means at one point, their Jacobian in beta or (beta, theta), and their rows of X."""
        totals, weights = [np.zeros(1)] * 3, self._grid.weights
        for shift, factor in self._shifts():
            parts = []
            for rows in self._batches(shift):
                eta = fixed_predictor(self.model, rows, beta[None])[:, 0]
                found = linearise(self.model, rows, eta, theta, self.request.level)
                X = (
                    rows.X.T.reshape(rows.X.shape[1], rows.n // len(weights), len(weights))
                    @ weights
                )
                parts.append((*found.averaged(rows.X, weights), X))
            joined = (np.concatenate(own, axis=1) for own in zip(*parts, strict=True))
            totals = [total + factor * own for total, own in zip(totals, joined, strict=True)]
        value, jacobian, X = totals
        X = np.tile(X.T, (len(value), self.model.n_means))
        return self._checked(np.ravel(value)), np.reshape(jacobian, (len(X), -1)), X

    def estimable(self, weights: Array, linear: bool = True) -> Mask:
        """Which contrasts, (k, cells in a group), the data can estimate in each group: (groups, k).

        On a linear scale a contrast may be estimable where the means are not.
        """
        groups = len(self.cells) // weights.shape[1]
        if not self._redundant:
            return np.ones((groups, len(weights)), bool)
        if linear and is_linear(self.model):
            parts = [
                factor * self._collapsed[shift][1]["fixed"] for shift, factor in self._shifts()
            ]
            written = np.sum(parts, axis=0).reshape(groups, weights.shape[1], -1)
            return self.coding.estimable(_cleaned(weights, written, 1e-9))
        pairs = ((shift, part) for shift, _ in self._shifts() for part in self._redundant)
        lost = ~np.all([self._estimable_cells(*pair) for pair in pairs], axis=0)
        return ~(lost.reshape(groups, -1) @ (weights != 0).T)

    def _shifts(self) -> list[tuple[float, float]]:
        """Changes to the variable of a slope, each with the weight of its means."""
        if self.request.trend is None:
            return [(0.0, 1.0)]
        variable = self.coding.variables[self.request.trend]
        step = _SLOPE_STEP * ((variable.high or 0.0) - (variable.low or 0.0) or 1.0)
        return [(step, 0.5 / step), (-step, -0.5 / step)]

    def _tables(self, grid: Grid, shift: float) -> Iterator[tuple[slice, pd.DataFrame]]:
        """Some cells at a time, each with all the rows of a grid."""
        size, trend = _ROWS // len(grid), self.request.trend
        for cells in slices(len(self.cells), size):
            both = grid * self.cells.take(cells)
            table = pd.DataFrame(both.columns, pd.RangeIndex(len(both)), copy=False)
            if trend is not None and trend in both.columns:
                table = self._shifted(table, trend, shift)
            yield cells, table

    def _shifted(self, table: pd.DataFrame, trend: str, shift: float) -> pd.DataFrame:
        """Comparisons keep their unshifted values, so that no difference spans a step."""
        read, moved = Table.of(table, list(table)), {}
        for node in (x for factor in self.coding.plan.predictors() for x in factor.walk()):
            if node.compares and all(x.text in table for x in inputs([node])):
                moved[node.text] = read.column(node, self.coding.learnt).values
        moved[trend] = read.columns[trend].numbers(trend) + shift
        return pd.DataFrame({**table, **moved}, copy=False)

    def _batches(self, shift: float) -> Iterator[Rows]:
        for cells, table in self._tables(self._grid, shift):
            if self.by_row:
                yield self._coded(table)
                continue
            places = np.repeat(np.arange(len(self.cells))[cells], len(self._grid))
            rows = self._collapsed[shift][0].take(places)
            yield replace(rows, random=self._coded(table).random) if self.averages_effects else rows

    def _coded(self, table: pd.DataFrame) -> Rows:
        effects = self.averages_effects
        return self.coding.apply(table, random=effects, residual=False, dispersion=False)

    def _collapse(self, additive: Grid, shift: float) -> tuple[Rows, dict[str, Array]]:
        """A row of averaged columns for each cell, and the written ones of redundant parts."""
        weights, coding = additive.weights, self.coding
        parts: dict[str, list[Array]] = defaultdict(list)
        written: dict[str, list[Array]] = defaultdict(list)
        for _, table in self._tables(additive, shift):
            rows = coding.apply(table, random=False, dispersion=False)
            runs = np.arange(rows.n).reshape(-1, len(weights))
            for part in self._redundant:
                own = coding.written(table, part=part)
                written[part].append(_cleaned(weights, own[runs], 1e-12))
            for name in ("X", "offset", "zero_inflation"):
                if (values := getattr(rows, name)) is not None:
                    parts[name].append(values.T.reshape(*values.shape[1:], *runs.shape) @ weights)
        columns: dict[str, Any] = {name: np.concatenate(x, -1).T for name, x in parts.items()}
        rows = Rows(pd.RangeIndex(len(self.cells)), **columns)
        return rows, {part: np.concatenate(x) for part, x in written.items()}

    def _estimable_cells(self, shift: float, part: str) -> Mask:
        if not self.by_row:
            return self.coding.estimable(self._collapsed[shift][1][part], part)
        rows = (self.coding.written(x, part=part) for _, x in self._tables(self._grid, shift))
        found = np.concatenate([self.coding.estimable(written, part) for written in rows])
        return np.asarray(found.reshape(len(self.cells), -1).all(1))

    def _values(self, rows: Rows, beta: Array, theta: Array) -> Array:
        """(K, B, cells)."""
        weights, size, parts = self._grid.weights, _CELLS // rows.n, []
        for batch in slices(len(beta), size):
            eta = fixed_predictor(self.model, rows, beta[batch])
            mean = response_mean(self.model, rows, eta, theta[batch], self.request.level)
            parts.append(mean.reshape(*mean.shape[:2], -1, len(weights)) @ weights)
        return np.concatenate(parts, axis=1)

    def _checked(self, values: Array) -> Array:
        if self.averages_effects and np.isnan(values).all(axis=0 if values.ndim > 1 else ()).any():
            raise ModelError(
                "A latent term has a variance only at the occasions that were observed. Choose "
                'among those with at=, or use average="observed".'
            )
        return values


def _cleaned(weights: Array, rows: Array, noise: float) -> Array:
    """weights @ rows, with exact zeros where terms cancel."""
    sums = weights @ rows
    return np.where(np.abs(sums) > noise * (np.abs(weights) @ np.abs(rows)), sums, 0.0)
