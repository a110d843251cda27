"""Laplace's approximation over all the random effects at once, for any design and family."""

import numpy as np

from longmix.arrays import Array, differences
from longmix.design import Design, Rows
from longmix.likelihood.conditional import ConditionalEffects, gathered
from longmix.likelihood.effects import System
from longmix.likelihood.estimate import Conditional
from longmix.likelihood.marginal.density import RowModel, working_units
from longmix.likelihood.marginal.integrator import Curvature, Integral, UnitTerms
from longmix.likelihood.marginal.laplace_mode import Step, find_mode
from longmix.likelihood.marginal.laplace_slopes import (
    Slopes,
    fixed_products,
    guess_modes,
    mode_drift,
    seed,
)
from longmix.likelihood.marginal.laplace_units import Units
from longmix.likelihood.model import Model

# So short a step that the mode's linear prediction needs no Newton step after it.
_HESSIAN_STEP = 2e-6
_UNIT_STEP = 1e-4
# Errors in the modes reach the gradient at first order, and the value at second.
_TIGHT, _ROUGH = 1e-11, 5e-3
# Arrays of the rows' size that a point holds.
_ROW_ARRAYS = 24
_LEAD_IN = 25


class LaplaceIntegrator:
    """The ``Integrator`` on the observed curvature, with beta held fixed."""

    def __init__(self, rows: Rows, model: Model) -> None:
        self.rows = RowModel(model, rows)
        self.system = System(model, rows, self.rows.means)
        self._units = working_units(model, self.rows.lead)
        self._anchor: tuple[Array, Step] | None = None
        """The last point that had a likelihood, and its mode."""

    def __getstate__(self) -> dict[str, object]:
        """The anchor is only a cache, and its lazy derivatives cannot be pickled."""
        return vars(self) | {"_anchor": None}

    @np.errstate(all="ignore")
    def evaluate(self, x: Array, nodes: int = 1, curvature: Curvature = None) -> Integral:
        mode = self._settle(x, self._tolerance(x, curvature))
        slopes = Slopes(mode)
        value, gradient = float(slopes.value[0]), slopes.gradient(x[None])[0]
        if curvature is None:
            return Integral(value, gradient)
        if not np.isfinite(value):
            return Integral(value, gradient, np.full((len(x), len(x)), np.nan))
        if curvature == "seed":
            return Integral(value, gradient, seed(mode, x))
        pieces = self._pieces(x + np.diag(_HESSIAN_STEP * self._units))
        gradients = np.vstack([Slopes(self._modes(p, 1e-9)).gradient(p) for p in pieces])
        hessian = (gradients - gradient) / (_HESSIAN_STEP * self._units[:, None])
        return Integral(value, gradient, (hessian + hessian.T) / 2)

    @np.errstate(all="ignore")
    def values(self, points: Array, nodes: int = 1) -> Array:
        if self._anchor is None:
            self._settle(points.mean(0), _ROUGH)
        return np.concatenate([self._modes(piece, 1e-8).value for piece in self._pieces(points)])

    @np.errstate(all="ignore")
    def by_unit(self, x: Array, nodes: int = 1) -> UnitTerms:
        """The scores of the terms' parameters are differences of each unit's log-likelihood."""
        units, mode = Units(self.system), self._settle(x, _TIGHT)
        slopes, own = Slopes(mode), slice(self.rows.lead, self.rows.lead + self.system.q)
        others = [slope[0] for slope in slopes.by_others]
        scores = -units.rows.sum(self.rows.row_scores(x, slopes.by_means[0], others))

        def logliks(shifts: Array) -> Array:
            points = x + shifts @ np.eye(len(x))[own]
            return np.array([units.loglik(self._modes(point[None], _TIGHT)) for point in points])

        scores[own] = differences(logliks, np.zeros((1, self.system.q)), _UNIT_STEP)[0]
        return UnitTerms(units.codes, units.loglik(mode), scores.T, units.information(mode))

    @np.errstate(all="ignore")
    def conditional(self, points: Array) -> ConditionalEffects:
        """The effects at a point or a batch, (B, P + q), which is not split.

        beta's covariance is the inverse of its Schur complement. Only one point gets a ``drift``.
        """
        mode = self._modes(np.atleast_2d(points), 1e-9)
        right, gram = fixed_products(mode, mode.point.W)
        forward = mode.factored.factor.forward(right)
        vcov = np.linalg.pinv(np.nan_to_num(gram - forward.gram), hermitian=True)
        sensitivity = mode.factored.factor.backward(forward)
        drift = mode_drift(mode, points) if points.ndim == 1 and mode.point.density.others else None
        return ConditionalEffects(mode.factored, mode.b[:, 0], sensitivity, vcov, drift)

    def _tolerance(self, x: Array, curvature: Curvature) -> float:
        """A search that still takes long steps can do with rough modes; a difference cannot."""
        if curvature == "exact" or self._anchor is None:
            return _ROUGH if curvature == "seed" else _TIGHT
        distance = np.abs((x - self._anchor[0]) / self._units).max()
        return float(np.clip(2e-2 * distance, _TIGHT, _ROUGH))

    def _settle(self, x: Array, tolerance: float) -> Step:
        mode = self._modes(x[None], tolerance)
        if np.isfinite(mode.value[0]):
            self._anchor = x.copy(), mode
        return mode

    def _modes(self, points: Array, tolerance: float) -> Step:
        density, guess = self.rows.at(points), None
        if self._anchor is not None:
            guess = guess_modes(self._anchor[1], self._anchor[0], points, density)
        return find_mode(self.system, density, points[:, self.rows.lead :], guess, tolerance)

    def _pieces(self, points: Array) -> list[Array]:
        floats = _ROW_ARRAYS * self.rows.cells * self.rows.means**2
        return [points[batch] for batch in self.system.batches(len(points), floats)]


def conditional(design: Design, model: Model, beta: Array, theta: Array) -> Conditional:
    """The modes of the random effects, and their spread in Laplace's approximation."""
    x = np.concatenate([beta, theta])
    return gathered(design.parts.transform(_conditional, model, x))


def _conditional(rows: Rows, model: Model, x: Array) -> ConditionalEffects:
    integrator = LaplaceIntegrator(rows, model)
    if model.family.needs_positive_eta:
        lowest = integrator.rows.at(x).fixed.min()
        # Effects of zero would leave some means negative, so the mode is led in from where none is.
        ones = np.average(rows.X, 0, model.copies(rows))
        lift = np.append(ones, np.zeros(len(model.parameters))) * (model.scale - lowest)
        for share in np.linspace(1, 0, _LEAD_IN) if lowest <= 0 else ():
            integrator.evaluate(x + share * lift)
    return integrator.conditional(x)
