"""Posteriors whose random effects, on one factor or nested ones, are integrated by quadrature."""

from functools import cached_property

import numpy as np

from longmix.arrays import Array, log_sum_exp
from longmix.errors import ConvergenceError
from longmix.likelihood.marginal.density import RowModel
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.marginal.quadrature import UnitNodes
from longmix.likelihood.marginal.surface import call
from longmix.likelihood.optimiser import Evaluation
from longmix.posterior.generalised import PlainTarget, below, cavity_left_out, density_moments
from longmix.posterior.propagation import Propagation
from longmix.posterior.target import LeftOut, RowMoments
from longmix.priors import Priors

# Fewer nodes a dimension see too little of the effects' skewness, and of a row's spread.
_FEWEST_NODES = {1: 9, 2: 5}
# Without one of its rows, a unit's effects are more widely spread, and need more nodes.
_WIDE_NODES = {1: [13, 51], 2: [9]}
# Shares on the outermost nodes: one that needs no finer rule, and one that leaves too much beyond.
_NONE_AT_THE_EDGE, _MOST_AT_THE_EDGE = 2e-4, 0.04
# Rows times nodes times points that are worked on at once.
_CELLS = 2**18


class QuadratureTarget(PlainTarget):
    def __init__(
        self, likelihood: MarginalLikelihood, priors: Priors, centre: Array, nodes: int
    ) -> None:
        super().__init__(likelihood, priors, centre)
        self.nodes, self._anchored = nodes, False
        self._fine = max(nodes, _FEWEST_NODES.get(likelihood.dimensions, 3))
        self.cost *= 2 + nodes**likelihood.dimensions / 3
        self.row_cost *= max(self._fine**likelihood.dimensions / 25, 1)

    def evaluate(self, x: Array, curvature: bool) -> Evaluation:
        self._anchored = False
        return super().evaluate(x, curvature)

    def log_likelihood(self, x: Array) -> Array:
        self._anchor()
        return super().log_likelihood(x)

    @property
    def batch_size(self) -> int:
        return _CELLS // (self.design.nobs * self._fine**self.likelihood.dimensions)

    @cached_property
    def engine(self) -> Propagation:
        """Normal approximations to the effects, for what needs more than each unit's nodes."""
        return Propagation(self.model, self.design.rows, self.centre)

    def unit_nodes(self, x: Array, nodes: int | None = None) -> list[UnitNodes]:
        """With the axes (N, B, U) for weights, and (., N, B, ...) for effects and predictors.

        The log densities are those of one copy of each row.
        """
        self._anchor()
        nodes = nodes or self._fine
        found = self.likelihood.unit_nodes(x, nodes)
        if found is None:
            # Points that need different starts for their modes fail together, but not alone.
            each = [self._alone(point, nodes) for point in x]
            found = [_joined(panels) for panels in zip(*each, strict=True)]
        return [
            panel._replace(
                effects=[np.moveaxis(values, 0, 2) for values in panel.effects],
                weights=panel.weights.swapaxes(0, 1),
                eta=np.moveaxis(panel.eta, 0, 2),
                log_density=panel.log_density.swapaxes(0, 1) / self.copies[panel.rows],
            )
            for panel in found
        ]

    def row_moments(self, points: Array) -> RowMoments:
        out = np.empty((3 + self.rows.means, len(points), self.design.nobs))
        for panel in self.unit_nodes(self.x(points)):
            weights = panel.weights[:, :, None]
            moments = [*density_moments(panel.log_density, weights), *(weights * panel.eta).sum(1)]
            out[..., panel.rows[panel.present]] = np.array(moments)[..., panel.present]
        return RowMoments(out[0], out[1], out[2], out[3:].swapaxes(0, 1))

    def left_out(self, points: Array, cdf: bool) -> LeftOut:
        """By reweighting the nodes; but a row that dominates its unit takes EP's cavity."""
        x = self.x(points)
        rules = _WIDE_NODES.get(self.likelihood.dimensions, [0])
        for nodes in sorted({max(self._fine, nodes) for nodes in rules}):
            batches = self.batches(len(x), 2 * (nodes // self._fine) ** self.likelihood.dimensions)
            found = np.hstack([self._reweighted(x[batch], nodes, cdf) for batch in batches])
            if found[2].max() < _NONE_AT_THE_EDGE:
                break
        if (far := ~(found[2] < _MOST_AT_THE_EDGE)).any():
            cavity = np.array(cavity_left_out(self.engine.at(x, most_sweeps=1), self.copies, cdf))
            found[:2] = np.where(far & np.isfinite(cavity[0]), cavity, found[:2])
        return LeftOut(found[0], found[1])

    def _reweighted(self, x: Array, nodes: int, cdf: bool) -> Array:
        """The fields of ``LeftOut``, and the share of each row's weight at the edge."""
        out = np.zeros((3, len(x), self.design.nobs))
        for panel in self.unit_nodes(x, nodes):
            # Without the row its density is 1 / E[1 / p], and the weights are over p.
            shares = panel.weights[:, :, None]
            heights = np.where(shares > 0, np.log(shares) - panel.log_density, -np.inf)
            total = log_sum_exp(heights)
            weights = np.exp(heights - total)
            found = np.array([-total, 0 * total, _at_the_edge(panel, weights)])
            if cdf:
                density = RowModel(self.model, self.design.rows, panel.rows).at(x)
                found[1] = (weights * below(density, panel.eta)).sum(0)
            out[..., panel.rows[panel.present]] = found[..., panel.present]
        return out

    def _alone(self, x: Array, nodes: int) -> list[UnitNodes]:
        """A node of slight weight may have been moved to where some unit has no mode."""
        for share in (1, 0.8, 0.5, 0):
            nearer = self.centre + share * (x - self.centre)
            if found := self.likelihood.unit_nodes(nearer[None], nodes):
                return found
        raise ConvergenceError(
            "The random effects have no mode in part of the posterior. Simplify the model, or "
            "use the family's default link."
        )

    def _anchor(self) -> None:
        """Modes start from those of the last evaluation, so that must always be the centre's."""
        if not self._anchored:
            self.likelihood.surface.parts.map(call, "evaluate", self.centre, 1)
            self._anchored = True


def _joined(batches: tuple[UnitNodes, ...]) -> UnitNodes:
    """One panel's nodes at several batches of points, as at one."""
    return batches[0]._replace(
        effects=[np.concatenate(term) for term in zip(*(b.effects for b in batches), strict=True)],
        weights=np.concatenate([batch.weights for batch in batches]),
        eta=np.concatenate([batch.eta for batch in batches]),
        log_density=np.concatenate([batch.log_density for batch in batches]),
    )


def _at_the_edge(panel: UnitNodes, weights: Array) -> Array:
    """The share of other weights that lies on the nodes at either end of each row's predictors."""
    low, high = panel.eta.min(1, keepdims=True), panel.eta.max(1, keepdims=True)
    outer = np.abs(2 * panel.eta - low - high) > 0.9 * (high - low) + 1e-9 * np.abs(high)
    return (weights * outer).sum(1).max(0)
