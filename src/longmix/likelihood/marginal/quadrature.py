"""The integrator for one grouping factor or nested ones. Laplace is its one-node case."""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes, Mask, log_sum_exp, slices
from longmix.design import Rows
from longmix.families import Jet
from longmix.likelihood.marginal.density import Density, RowModel, working_units
from longmix.likelihood.marginal.gradient import sensitivities
from longmix.likelihood.marginal.hessian import (
    gram_by_column,
    gram_in_all,
    information,
    seed_information,
)
from longmix.likelihood.marginal.integrator import Curvature, Integral, UnitTerms
from longmix.likelihood.marginal.layout import Layout
from longmix.likelihood.marginal.modes import Anchor, Columns, find_mode
from longmix.likelihood.marginal.nesting import Levels, Tree, arrange
from longmix.likelihood.marginal.nodes import Grid
from longmix.likelihood.model import Model
from longmix.linalg.panels import Panel
from longmix.parallel import add_up, map_threads

# In SDs of the effects. A gradient that is differenced needs the modes to almost every digit.
_EXACT, _CLOSE = 1e-9, 1e-7
# Over a longer step of the parameters, the old modes are a safer start than their tangents.
_LINEAR = 0.5
# With fewer nodes, or rows times nodes, threads lose more in passing the interpreter's lock than
# they gain.
_THREADED_NODES, _THREADED = 15, 80_000
# Many points are worked on side by side, in about this many cells.
_CELLS = 24_000


class UnitNodes(NamedTuple):
    """The effects' conditional distribution at N nodes, for U columns of h rows.

    A column lies in one level of every factor. A level may have several columns, which then all
    give the same distribution for its effects. For a batch of B points, the arrays from
    ``effects`` on have a first axis of that length.
    """

    rows: Codes
    present: Mask
    """(h, U) places among the chunk's rows, and False where they are only padding."""
    groups: list[Codes]
    effects: list[Array]
    """For each random term: the columns' levels, (U,), and effects of its working Z, (k, N, U)."""
    weights: Array
    """(N, U), adding up to one in each column."""
    eta: Array
    """The mean predictors, (M, N, h, U)."""
    log_density: Array
    """(N, h, U)."""


class QuadratureIntegrator:
    """See ``Integrator``. ``levels`` comes from ``find_levels``."""

    def __init__(self, rows: Rows, model: Model, levels: Levels) -> None:
        layout = Layout(model, levels)
        groups = [rows.random[terms[0]].group for terms in levels]
        # The Hessian takes a fourth derivative for every four means, and some tangents of each.
        means, self.size, self.k = model.n_means, rows.n, sum(layout.widths)
        pieces = arrange(groups, layout.widths, means**4 + 6 * means * len(model.basis))
        self.panels = map_threads(_Panel, pieces, rows, model, layout)

    def evaluate(self, x: Array, nodes: int, curvature: Curvature = None) -> Integral:
        if nodes**self.k < max(_THREADED_NODES, _THREADED / self.size):
            return Integral(*add_up(panel.evaluate(x, nodes, curvature) for panel in self.panels))
        return Integral(*add_up(map_threads(_Panel.evaluate, self.panels, x, nodes, curvature)))

    def values(self, points: Array, nodes: int) -> Array:
        return add_up(panel.values(points, nodes) for panel in self.panels)

    def by_unit(self, x: Array, nodes: int) -> UnitTerms:
        found = map_threads(_Panel.by_unit, self.panels, x, nodes)
        return UnitTerms(*map(np.concatenate, zip(*found, strict=True)))

    def unit_nodes(self, x: Array, nodes: int) -> list[UnitNodes] | None:
        """One record a panel, at a point or a batch. None if any point has no likelihood."""
        found = map_threads(_Panel.unit_nodes, self.panels, x, nodes)
        return [one for one in found if one] if all(found) else None


class _Panel:
    """One panel's part of the likelihood. It remembers its last modes, to start from."""

    def __init__(self, piece: tuple[Panel, Tree], rows: Rows, model: Model, layout: Layout) -> None:
        (panel, tree), self.source, self.model, self.layout = piece, rows, model, layout
        self.panel, self.rows = panel, RowModel(model, rows, panel.rows)
        terms = [rows.random[term] for term in layout.order]
        Z = np.concatenate([np.take(t.Z.T, panel.rows, axis=1) for t in terms if t.Z is not None])
        self.columns = Columns(self.rows, Z, panel.present.astype(float), tree, model.scale)
        self.groups = [term.group[panel.rows[0]] for term in rows.random]
        self.random = slice(self.rows.lead, self.rows.lead + layout.size)
        self._anchors: list[Anchor] = []
        """The last point's, then the one that it started from."""
        self._tiled, self._units = self.columns, working_units(model, self.rows.lead)

    def evaluate(self, x: Array, nodes: int, curvature: Curvature) -> Integral:
        P, size, directions = self.rows.lead, len(x), self.layout.directions
        hessian = None if curvature is None else np.full((size, size), np.nan)
        if len(self._anchors) == 2 and self._went_back(x, *self._anchors):
            self._anchors.reverse()
        grid = self._grid(x, nodes, self._tolerance(x, curvature))
        if grid is None:
            return Integral(np.nan, np.full(size, np.nan), hessian)
        mode, moments = grid.mode, grid.moments()
        found = sensitivities(grid, moments)
        # What is left of the way to the mode is made up for. Along it, h's own slope falls to zero.
        slope = found.shift - mode.step / 2 if nodes == 1 else found.shift
        rest = (slope * mode.step * self.columns.tree.share).sum()
        value = -mode.loglik(moments.log_total).sum() - rest
        if np.isfinite(value):
            self._anchors = [Anchor(x, value, mode), *self._anchors[:1]]
        gradient = self.rows.pullback(x, found.means, found.others)
        gradient[self.random] = self.layout.pullback(found.factor.sum(-1))
        if hessian is not None and curvature == "exact":
            known = slice(self.random.stop)
            hessian[known, known] = information(grid, moments, found, directions, gram_in_all)
        elif hessian is not None:
            scores = self.rows.other_scores(x, found.others).sum(1)
            hessian[:] = 0
            hessian[P:, P:] = scores @ scores.T
            hessian[:P, :P], hessian[self.random, self.random] = seed_information(grid, directions)
        return Integral(value, -gradient, hessian)

    def by_unit(self, x: Array, nodes: int) -> UnitTerms:
        grid, top = self._grid(x, nodes, _EXACT), self.columns.tree.top
        assert grid is not None
        moments = grid.moments()
        found = sensitivities(grid, moments)
        scores = self.rows.row_scores(x, found.means, found.others).sum(1)
        scores[self.random] = self.layout.pullback(found.factor)
        in_beta = information(grid, moments, found, self.layout.directions[:0], gram_by_column)
        return UnitTerms(
            self.groups[self.layout.order[0]][slice(None) if top.starts is None else top.starts],
            top.by_group(grid.mode.loglik(moments.log_total)),
            top.by_group(scores).T,
            np.moveaxis(top.by_group(in_beta), -1, 0),
        )

    def values(self, points: Array, nodes: int) -> Array:
        def batch(some: Array) -> Array:
            if grid := self._grid_for_many(some, nodes):
                return -grid.mode.loglik(grid.log_total()).reshape(len(some), -1).sum(1)
            if len(some) == 1:
                return np.full(1, np.nan)
            # One point without a mode fails its whole batch, and such points are usually few.
            return np.concatenate([batch(part) for part in np.array_split(some, min(len(some), 4))])

        batches = [points[some] for some in slices(len(points), _CELLS // self.rows.cells)]
        return np.concatenate([np.zeros(0), *map_threads(batch, batches)])

    def unit_nodes(self, x: Array, nodes: int) -> UnitNodes | None:
        grid = self._grid_for_many(np.atleast_2d(x), nodes)
        if grid is None:
            return None

        def by_point(values: Array) -> Array:
            if x.ndim == 1:
                return values
            return np.moveaxis(values.reshape(*values.shape[:-1], len(x), -1), -2, 0)

        batches, mode = list(grid.batches()), grid.mode
        log_total = log_sum_exp(np.concatenate([batch.log_mass for batch in batches]))
        weights = [batch.weights(log_total)[-1].reshape(len(batch.psi), -1) for batch in batches]
        u = np.concatenate([batch.u for batch in batches], axis=1)
        b = np.einsum("iju,jnu->inu", mode.factor, u)
        kernel = np.concatenate([batch.kernel.value for batch in batches])
        return UnitNodes(
            self.panel.rows,
            self.panel.present,
            self.groups,
            [by_point(b[places]) for _, places in sorted(self.layout.places.items())],
            by_point(np.concatenate(weights)),
            by_point(np.concatenate([batch.eta for batch in batches], axis=1)),
            by_point(kernel + mode.density.normaliser.value),
        )

    def _distance(self, points: Array, anchor: Anchor) -> Array:
        """In the parameter that differs most."""
        return np.abs((points - anchor.x) / self._units).max(-1)

    def _went_back(self, x: Array, last: Anchor, before: Anchor) -> bool:
        """Whether x seems to follow a rejected step, whose modes may be on another branch of h."""
        worse = last.value > before.value + 1
        return worse and bool(self._distance(x, before) < 4 * self._distance(x, last))

    def _tolerance(self, x: Array, curvature: Curvature) -> float:
        """A long step of the search needs the modes only roughly."""
        if curvature == "exact":
            return _EXACT if self.model.others else _CLOSE
        length = float(self._distance(x, self._anchors[0])) if self._anchors else 1.0
        return _EXACT if length < 2e-5 else min(length / 10, 0.05)

    def _starts(self, points: Array, density: Density, factors: Array) -> Array:
        """Guesses at the modes, (B, k, U)."""
        if not self._anchors:
            return np.zeros((len(points), self.columns.k, self.rows.shape[1]))
        anchor = self._anchors[0]
        near = self._distance(points, anchor)[:, None, None] < _LINEAR
        return np.where(near, anchor.guess(density, factors), anchor.u)

    def _grid(self, x: Array, nodes: int, tolerance: float) -> Grid | None:
        density, factors = self.rows.at(x), self.layout.factors(x[None, self.rows.lead :])
        (u,) = self._starts(x[None], density, factors)
        return _settled(self.columns, density, factors[0, ..., None], u, tolerance, nodes)

    def _grid_for_many(self, points: Array, nodes: int) -> Grid | None:
        """A grid over copies of the panel, one for each point, for values only."""
        copies, U, columns = len(points), self.rows.shape[1], self._tiled
        if columns.rows.shape[1] != copies * U:
            rows = RowModel(self.model, self.source, np.tile(self.panel.rows, copies))
            self._tiled = columns = self.columns.tiled(rows, copies)

        def side_by_side(values: Array) -> Array:
            wide = np.broadcast_to(values, (*values.shape[:-1], U)).swapaxes(-2, -3)
            return wide.reshape(*wide.shape[:-2], -1)

        each = self.rows.at(points)
        others = [Jet.of(side_by_side(other.value)) for other in each.others]
        density = Density(columns.rows, side_by_side(each.fixed), others)
        factors = self.layout.factors(points[:, self.rows.lead :])
        u = np.hstack(list(self._starts(points, each, factors)))
        factor = np.repeat(np.moveaxis(factors, 0, -1), U, axis=-1)
        # The more nodes, the less it matters that their centre is a little off.
        tolerance = 1e-6 if nodes < 5 else min(nodes / 40, 0.5)
        return _settled(columns, density, factor, u, tolerance, nodes)


def _settled(
    columns: Columns, density: Density, factor: Array, u: Array, tolerance: float, nodes: int
) -> Grid | None:
    mode = find_mode(columns, density, factor, u, tolerance)
    if mode is None and u.any():
        mode = find_mode(columns, density, factor, 0 * u, tolerance)
    return None if mode is None else Grid(mode, nodes)
