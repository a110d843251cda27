"""The marginal likelihood of a design: which integrator it takes, its maximum and information."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from longmix.arrays import Array
from longmix.design import Design
from longmix.errors import ModelError, plural
from longmix.likelihood.estimate import Conditional, Constraint, Estimate
from longmix.likelihood.identifiability import CHECKED_FIRST, check_identified
from longmix.likelihood.marginal import diagnosis, refusals, starts
from longmix.likelihood.marginal.ascent import SETTLED, on_boundary
from longmix.likelihood.marginal.independent import IndependentIntegrator
from longmix.likelihood.marginal.integrator import Curvature, Integrator
from longmix.likelihood.marginal.nesting import find_levels
from longmix.likelihood.marginal.quadrature import QuadratureIntegrator, UnitNodes
from longmix.likelihood.marginal.search import highest, nearest
from longmix.likelihood.marginal.surface import Climber, Summit, Surface, call
from longmix.likelihood.marginal.vanishing import floored_maximum
from longmix.likelihood.uncertainty import flat_inverse
from longmix.parallel import Chunks, add_up

MOST_NODES = 301
MOST_POINTS = 100_000
"""In the grid over all dimensions."""

# For each number of dimensions that "auto" integrates, the numbers of nodes that it tries.
_LADDERS = {
    1: (1, 5, 7, 11, 15, 21, 31, 45, 67, 101, 151, 227),
    2: (1, 5, 7, 11, 15, 21, 31, 45, 67),
    3: (1, 3, 5, 7, 9, 12, 16, 21),
    4: (1, 3, 5, 7, 9, 11),
}
# Starts that differ by more than this, in working units, may lead to different maxima.
_APART = 1.0


class MarginalLikelihood:
    """The likelihood of any family, with its random effects integrated out.

    ``quadrature`` is a number of nodes a dimension, or "auto". Points are x = (beta, theta).
    ``floor`` is that of the family's noise: see ``vanishing``.
    """

    def __init__(
        self, design: Design, quadrature: int | str = "auto", floor: float | None = None
    ) -> None:
        self.design, self.quadrature, self.floor = design, quadrature, floor
        self.outline = starts.outline(design)
        self.model = starts.build_model(design, self.outline, floor)
        self.levels = find_levels(self.model, design) if self.model.terms else None
        self.dimensions = sum(len(term.columns.names) for term in design.coding.random)
        self.dimensions *= self.model.n_means
        self.ladder = self._ladder()
        """The numbers of nodes to try, in order."""

    @property
    def can_integrate(self) -> bool:
        """Whether "auto" goes beyond Laplace."""
        return self.levels is not None and self.dimensions in _LADDERS

    @cached_property
    def surface(self) -> Surface:
        """Minus the log-likelihood with its derivatives: ``surface.at(x, nodes, "exact")``."""
        return self.surface_for(self.design) if self.model.terms else self._plain

    def surface_for(self, design: Design) -> Surface:
        """The surface, in this model's working units, of other responses on the same rows."""
        parts: Chunks[Integrator]
        if not self.model.terms:
            parts = design.parts.transform(IndependentIntegrator, self.model)
        elif self.levels is not None:
            parts = design.parts.transform(QuadratureIntegrator, self.model, self.levels)
        else:
            from longmix.likelihood.marginal.laplace import LaplaceIntegrator

            parts = design.parts.transform(LaplaceIntegrator, self.model)
        return Surface(self.model, parts, design.nobs)

    def floored(self, floor: float) -> "MarginalLikelihood":
        return MarginalLikelihood(self.design, self.quadrature, floor)

    def maximise(
        self, constraint: Constraint | None = None, start: Estimate | None = None
    ) -> Estimate:
        """From a ``start``, the search is local and keeps that estimate's number of nodes."""
        constraint, evaluations = constraint or Constraint(), self.surface.evaluations
        climber, rows = Climber(self.surface, constraint), self.design.nobs
        with np.errstate(all="ignore"):
            if start is None:
                refusals.check_varies_within(self.model, self.design, constraint)
                if self.model.terms and rows <= CHECKED_FIRST:
                    check_identified(self.model, self.design, constraint.hold)
                found, moved = self._search(climber, self._guesses(True), self.ladder)
                if self.model.terms and rows > CHECKED_FIRST and not found.sharp:
                    check_identified(self.model, self.design, constraint.hold)
            else:
                ladder = self.ladder if len(self.ladder) == 1 else [start.nodes or 1]
                found, moved = nearest(climber, start.x, ladder)
                if not np.isfinite(found.value):
                    found, moved = self._search(climber, self._guesses(), ladder)
            if not np.isfinite(found.value):
                raise refusals.nowhere(self.model, constraint)
            found = _unsigned(climber, on_boundary(climber, found))
            estimate = self._estimate(climber, found, constraint)
            if floored := floored_maximum(self, estimate):
                evaluations = self.surface.evaluations - evaluations + floored.evaluations
                notes = self._approximation(floored, moved)
                return replace(floored, notes=tuple(notes), evaluations=evaluations)
            if endless := diagnosis.without_maximum(self, estimate):
                return replace(estimate, converged=False, notes=(endless,))
            notes = [] if found.converged else [diagnosis.failure(climber, found)]
        notes += diagnosis.unbounded_coefficients(estimate) + self._approximation(estimate, moved)
        evaluations = self.surface.evaluations - evaluations
        return replace(estimate, notes=tuple(notes), evaluations=evaluations)

    def first_guess(self, refuse_separation: bool = False) -> Array:
        """A point near the maximum, from a rough fit without random effects."""
        return self._guesses(refuse_separation)[0]

    def _search(
        self, climber: Climber, guesses: list[Array], ladder: Sequence[int]
    ) -> tuple[Summit, float]:
        exact = _LADDERS[self.dimensions][:4][-1] if self.can_integrate else None
        return highest(climber, self.design, guesses, ladder, exact)

    def _guesses(self, refuse_separation: bool = False) -> list[Array]:
        """One start, or several in order of merit if there is doubt."""
        plain, climber = self._plain, Climber(self._plain, Constraint())
        with np.errstate(all="ignore"):
            for x in self._plain_starts():
                later: Curvature = None if plain.model.others else "seed"
                found = climber.climb(
                    climber.point(x), 1, 2e-3 * self.outline.weight, "seed", later
                )
                if np.isfinite(found.value):
                    break
            else:
                raise refusals.nowhere(self.model, Constraint())
            x = climber.x(found.point)
            if refuse_separation:
                refusals.check_separation(plain, x, found.value, self.outline.weight)
            if not self.model.terms:
                return [x]
            beta, others = np.split(x, [plain.lead])
            if not self.model.family.discrete:
                return self._likeliest(beta, others)
            theta = starts.first_theta(self.design, self.model, self.outline, beta)
            theta[len(theta) - len(others) :] = np.clip(others, -3, 3)
        return [np.concatenate([beta, theta])]

    def information(self, estimate: Estimate) -> Array:
        """The observed one. The expected one takes draws: see ``simulation.information``."""
        hessian = self.surface.at(estimate.x, estimate.nodes or 1, "exact").hessian
        assert hessian is not None
        # A failed search may end where there is no curvature, and then nothing has an SE.
        return np.nan_to_num(hessian, posinf=0, neginf=0)

    def conditional(self, beta: Array, theta: Array) -> Conditional:
        from longmix.likelihood.marginal.laplace import conditional

        return conditional(self.design, self.model, beta, theta)

    def logliks(self, points: Array, nodes: int | None) -> Array:
        """The log-likelihood at many points near the last one evaluated, or -inf for none."""
        values = add_up(self.surface.parts.map(call, "values", points, nodes or 1))
        return np.where(np.isfinite(values), -values, -np.inf)

    def unit_nodes(self, x: Array, nodes: int) -> list[UnitNodes] | None:
        """The effects' conditional distribution at a point or a batch. It needs ``levels``."""
        found = self.surface.parts.map(call, "unit_nodes", x, nodes)
        return None if None in found else [panel for chunk in found for panel in chunk]

    @cached_property
    def _plain(self) -> Surface:
        """The model without its random effects."""
        model = replace(self.model, terms=()) if self.model.terms else self.model
        parts = self.design.parts.transform(IndependentIntegrator, model)
        return Surface(model, parts, self.design.nobs)

    def _plain_starts(self) -> Iterable[Array]:
        """Ever more cautious ones, since a link may have no density at the boldest."""
        given, family = (self.design, self._plain.model, self.outline), self.model.family
        trusts = (0.5, 0.1, 0.0) if family.discrete else (1.0, 0.5, 0.1, 0.0)
        found = (starts.moment_start(*given, trust) for trust in trusts)
        if family.link.has_pole:
            # A bold start may leave rows beyond the pole, with a density but no way back.
            return _ranked(self._plain, list(found))
        return found

    def _likeliest(self, beta: Array, others: Array) -> list[Array]:
        """Starts for a continuous response, from the plain fit's beta and other parameters.

        Large effects can send that fit far astray, and a link can make outliers that spoil least
        squares and the moments. Where they disagree, the likelihood ranks them.
        """
        given = (self.design, self.model, self.outline)
        theta = starts.first_theta(*given, beta)
        usual, bold = np.append(beta, theta), starts.moment_start(*given, trust=1.0)
        apart = np.abs((usual - bold) / self.surface.units).max()
        close = apart < _APART and (np.abs(theta[self.model.is_loading]) < 2 * _APART).all()
        if close and not self.model.family.link.has_pole:
            return [usual]
        neutral = np.concatenate([beta, *(term.start() for term in self.model.terms), others])
        points = _ranked(self.surface, [usual] if close else [bold, usual, neutral])
        if np.isfinite(self.surface.at(points[0], 1).value):
            return points
        # The plain fit has led to the edge of the link's range, where no effect has any room.
        level = starts.moment_start(*given, trust=0.0)
        level[len(beta) :][self.model.is_loading] /= 20
        return [level]

    def _ladder(self) -> tuple[int, ...]:
        if not self.model.terms or (self.quadrature == "auto" and not self.can_integrate):
            return (1,)
        if self.quadrature == "auto":
            return _LADDERS[self.dimensions]
        nodes = int(self.quadrature)
        if nodes > 1 and self.levels is None:
            raise ModelError(
                f"quadrature={nodes} needs plain terms on one grouping factor or nested ones. "
                'Crossed factors and structured or constrained effects take Laplace: use "auto".'
            )
        if nodes > MOST_NODES or nodes**self.dimensions > MOST_POINTS:
            most = min(MOST_NODES, int(MOST_POINTS ** (1 / self.dimensions) + 1e-9))
            raise ModelError(
                f"quadrature={nodes} is too many nodes for {self.dimensions} random "
                f'{plural("effect", self.dimensions)}. Use at most {most}, or "auto".'
            )
        return (nodes,)

    def _estimate(self, climber: Climber, found: Summit, constraint: Constraint) -> Estimate:
        x, P = climber.x(found.point), self.surface.lead
        return Estimate(
            self,
            method="ml",
            beta=x[:P],
            theta=x[P:],
            vcov=climber.axes @ _lead_covariance(found.hessian, climber.lead) @ climber.axes.T,
            loglik=float(-found.value),
            converged=found.converged,
            constraint=constraint,
            nodes=found.nodes if self.model.terms else None,
            regular=found.sharp,
            gradient=self.surface.at(x, found.nodes).gradient[P:] if constraint.hold else None,
        )

    def _approximation(self, estimate: Estimate, moved: float) -> list[str]:
        """Notes on how well the effects were integrated."""
        if len(self.ladder) > 1 and moved >= SETTLED:
            return [
                f"Quadrature stopped at its limit of {estimate.nodes} nodes a dimension, while "
                "more nodes were still changing the estimates or the log-likelihood. Both are "
                "approximate. Very large variances do this, as when few units' responses vary."
            ]
        return diagnosis.poor_laplace(self, estimate.theta) if estimate.nodes == 1 else []


def _unsigned(climber: Climber, found: Summit) -> Summit:
    """The same summit, with signs that the data leave open made positive."""
    theta = climber.x(found.point)[climber.surface.lead :]
    folded = climber.model.folded(theta[None], climber.chart.free)[0]
    if not found.converged or (folded == theta).all():
        return found
    signs = np.where(folded == theta, 1.0, -1.0)[climber.chart.free]
    signs = np.append(np.ones(climber.lead), signs)
    hessian = found.hessian * np.outer(signs, signs)
    return replace(
        found, point=found.point * signs, gradient=found.gradient * signs, hessian=hessian
    )


def _ranked(surface: Surface, points: list[Array]) -> list[Array]:
    """The likeliest first, and last any without a likelihood."""
    return [points[place] for place in np.argsort([surface.at(x, 1).value for x in points])]


def _lead_covariance(hessian: Array, lead: int) -> Array:
    """The first block of the inverse. Flat directions of theta are held; beta's are kept, huge."""
    hessian = np.nan_to_num(hessian)
    cross = hessian[:lead, lead:]
    profiled = hessian[:lead, :lead] - cross @ flat_inverse(hessian[lead:, lead:]) @ cross.T
    curvatures, axes = np.linalg.eigh(profiled)
    floor = 1e-16 * np.abs(curvatures).max(initial=0) + 1e-300
    return axes / np.maximum(np.abs(curvatures), floor) @ axes.T
