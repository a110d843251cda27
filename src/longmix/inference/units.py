"""Each independent unit's score and information, which is all that a sandwich needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes, slices
from longmix.design import Factor, Rows
from longmix.families import CATEGORICAL
from longmix.gees.equations import Equations, Working
from longmix.gees.part import Part as GeePart
from longmix.inference.leverages import Batch, has_low_rank
from longmix.inference.nesting import codes
from longmix.inference.targets import locations
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.gaussian.part import Part, deviations
from longmix.likelihood.marginal.independent import IndependentIntegrator
from longmix.likelihood.marginal.integrator import Integrator
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.marginal.nesting import Levels
from longmix.likelihood.marginal.quadrature import QuadratureIntegrator
from longmix.likelihood.model import Model
from longmix.linalg.panels import Panel, find_runs, make_panels
from longmix.parallel import Chunks, add_up
from longmix.simulation import fixed_predictor

# Of a batch's matrices.
_FLOATS = 2**17
_STEP = 1e-6


class Units(Protocol):
    """The units of one chunk of rows. Here beta stands for the model's P ``locations``."""

    def total(self) -> Array:
        """The sum of their information in beta, (P, P)."""

    def batches(self, root: Array) -> Iterator[Batch]:
        """Their scores and informations in root^-1 beta."""

    def codes(self) -> Codes:
        """The units in the order of their ``batches``, by their places in the factor's labels."""


def units_of(estimate: Estimate, factor: Factor | None) -> Chunks[Units]:
    """The levels of the outermost ``factor``, or else the rows."""
    likelihood, x = estimate.likelihood, estimate.x
    if isinstance(likelihood, Equations):
        return likelihood.parts.transform(_whitened, x, likelihood.working)
    if isinstance(likelihood, GaussianLikelihood):
        return likelihood.parts.transform(_gaussian, estimate.beta, estimate.theta, factor)
    assert isinstance(likelihood, MarginalLikelihood)
    model, parts, nodes = estimate.model, estimate.design.parts, estimate.nodes or 1
    plain = likelihood.levels is not None or factor is None
    if plain and model.family.support not in CATEGORICAL:
        largest = max(parts.map(_largest, model, factor))
        if has_low_rank(largest, len(estimate.beta)):
            return parts.transform(_slotted, model, x, factor, likelihood.levels, nodes)
    if model.terms:
        return likelihood.surface.parts.transform(_integrated, model, x, nodes)
    return parts.transform(_independent, model, x, factor)


@dataclass(frozen=True, eq=False)
class RowSums:
    """U_i r_i and U_i X_i', for U = V^-1 X and X of shape (P, n). Without U, V is I."""

    group: Codes
    X: Array
    r: Array
    U: Array | None = None

    def total(self) -> Array:
        return (self.X if self.U is None else self.U) @ self.X.T

    def batches(self, root: Array) -> Iterator[Batch]:
        def by_unit(columns: Array, places: Codes) -> Array:
            return (np.take(columns, places.ravel(), 1).T @ root).reshape(*places.shape, len(root))

        for panel in self._panels():
            places, present = panel.rows.T, panel.present.T
            X = by_unit(self.X, places) * present[..., None]
            U = X if self.U is None else by_unit(self.U, places)
            yield Batch.of_rows(X, U, self.r[places] * present)

    def codes(self) -> Codes:
        return np.concatenate([self.group[panel.rows[0]] for panel in self._panels()])

    def _panels(self) -> list[Panel]:
        return make_panels(find_runs(self.group), _FLOATS // (len(self.X) + 1) + 1)


@dataclass(frozen=True, eq=False)
class Listed:
    """Scores and informations in beta or, given X, (units, m, P), in each row's predictor."""

    places: Codes
    scores: Array
    information: Array
    X: Array | None = None

    def total(self) -> Array:
        if self.X is None:
            return self.information.sum(0)
        return np.tensordot(self.X, self.information @ self.X, ((0, 1), (0, 1)))

    def batches(self, root: Array) -> Iterator[Batch]:
        k = self.information.shape[-1]
        for some in slices(len(self.scores), _FLOATS // (k * len(root) + 1) + 1):
            (scores, on_theta), J = np.hsplit(self.scores[some], [k]), self.information[some]
            if self.X is None:
                batch = Batch(scores @ root, root.T @ J @ root)
            else:
                X = np.tensordot(self.X[some], root, 1)
                batch = Batch.of_rows(J @ X, X, scores)
            yield batch._replace(scores=np.hstack([batch.scores, on_theta]))

    def codes(self) -> Codes:
        return self.places


def _whitened(part: GeePart, x: Array, working: Working) -> Units:
    with np.errstate(all="ignore"):
        F = np.hstack([piece.whitened(working.alpha) for piece in part.at(x)])
    F /= np.sqrt(working.scale)
    sizes = np.concatenate([series.sizes for series in part.series])
    return RowSums(np.repeat(np.arange(len(sizes)), sizes), F[:-1], F[-1])


def _gaussian(part: Part, beta: Array, theta: Array, factor: Factor | None) -> Units:
    rows, model = part.rows, part.model
    U = part.by_row.solve(theta, rows.X.T)
    U /= model.scale**2
    return RowSums(codes(rows, model.coding, factor), rows.X.T, deviations(rows, beta), U)


def _largest(rows: Rows, model: Model, factor: Factor | None) -> int:
    return np.bincount(codes(rows, model.coding, factor)).max()


def _slotted(
    rows: Rows, model: Model, x: Array, factor: Factor | None, levels: Levels | None, nodes: int
) -> Units:
    """Short units, differentiated in a coefficient for each row's place, with X beta as offset."""
    group, P = codes(rows, model.coding, factor), rows.X.shape[1]
    slot = pd.Series(group).groupby(group).cumcount().to_numpy()
    m, eta = slot.max() + 1, fixed_predictor(model, rows, x[None, :P])[0, 0]
    local = replace(rows, X=np.eye(m)[:, slot].T, offset=eta)
    integrator: Integrator = (
        QuadratureIntegrator(local, model, levels)
        if levels
        else IndependentIntegrator(local, model)
    )
    with np.errstate(all="ignore"):
        found = integrator.by_unit(np.append(np.zeros(m), x[P:]), nodes)
    X = np.zeros((len(found.units), m, P))
    X[pd.Index(found.units).get_indexer(group), slot] = rows.X
    return Listed(found.units, found.scores, found.information, X)


def _independent(rows: Rows, model: Model, x: Array, factor: Factor | None) -> Units:
    group = codes(rows, model.coding, factor)
    runs = find_runs(group)
    ordered = rows if runs.order is None else rows.take(runs.order)
    found = _integrated(IndependentIntegrator(ordered, model), model, x, 1)
    firsts = runs.bounds[:-1]
    sums = (np.add.reduceat(field, firsts) for field in (found.scores, found.information))
    return Listed(group[runs.rows(firsts)], *sums)


def _integrated(integrator: Integrator, model: Model, x: Array, nodes: int) -> Listed:
    """The units; their scores, with the ``locations`` first, and the information in those."""
    lead, P = locations(model), len(model.coefficient_names)
    with np.errstate(all="ignore"):
        found = integrator.by_unit(x, nodes)
        information = found.information
        if len(lead) > P:
            information = np.pad(information, [(0, 0), (0, 1), (0, 1)])
            moved = integrator.by_unit(x + _STEP * np.eye(len(x))[lead[P]], nodes)
            change = (found.scores - moved.scores) / _STEP
            information[:, P] = information[:, :, P] = change[:, lead]
    scores = np.hstack([found.scores[:, lead], np.delete(found.scores, lead, 1)])
    return Listed(found.units, scores, information)


def information_axes(units: Chunks[Units]) -> tuple[Array, Array]:
    """The eigenvalues, kept above 0, and eigenvectors of all units' information in beta."""
    sizes, axes = np.linalg.eigh(add_up(units.map(_total)))
    return np.maximum(sizes, 1e-300), axes


def _total(units: Units) -> Array:
    return units.total()
