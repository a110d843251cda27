"""Marginals of the coefficients and then the other parameters, by their places."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from longmix.arrays import Array, variances_of
from longmix.likelihood.chart import SCALES
from longmix.posterior.linear import LinearTarget
from longmix.posterior.marginal import Marginal
from longmix.posterior.mixtures import Mixture
from longmix.posterior.nodes import Nodes
from longmix.posterior.prior import is_cut
from longmix.posterior.smoothing import smoothed
from longmix.posterior.target import Target, link

_PRIOR_DRAWS, _FEWEST_DRAWS = 20_000, 200
# With more spread than this on the log scale, a mean and SD may rest on the far tail.
_WIDE = 0.1


class Marginals:
    """Sampled parameters are smoothed from all the ``nodes``. A Gaussian model's coefficients are
    mixtures of normals, for which ``few`` will do."""

    def __init__(self, target: Target, nodes: Nodes, few: Nodes) -> None:
        self.target, self.nodes, self.few, self.P = target, nodes, few, len(target.model.basis)
        self._found: dict[int, Marginal] = {}

    @np.errstate(all="ignore")
    def __getitem__(self, place: int) -> Marginal:
        if place not in self._found:
            column = place - self.P + self.target.lead
            if column < 0:
                self._found[place] = self._mixture.take(slice(place, place + 1)).marginal()
            else:
                linked = smoothed(self._linked[:, column], self.nodes.weights, self.nodes.groups())
                self._found[place] = _natural(self.target, place, linked)
                if _kind(self.target, place) in ("sd", "positive") and linked.sd > _WIDE:
                    rule = np.exp(np.minimum(self._linked[:, column], 150)), self.nodes.weights
                    self._found[place] = replace(self._found[place], rule=rule)
        return self._found[place]

    @np.errstate(all="ignore")
    def coefficient_table(self) -> Array:
        if self.target.lead or not self.P:
            return np.array([self[place].row() for place in range(self.P)])
        return self._mixture.table()

    @cached_property
    def _linked(self) -> Array:
        return self.target.linked(self.target.x(self.nodes.points))

    @cached_property
    def _mixture(self) -> Mixture:
        assert isinstance(self.target, LinearTarget)
        given, L = self.target.coefficients(self.few.points), self.target.model.basis
        assert given.vcov is not None
        return Mixture(self.few.weights, given.beta @ L.T, variances_of(L, given.vcov))


def prior_marginal(target: Target, place: int) -> Marginal | None:
    """Exact for a coefficient, or a parameter that has a coordinate to itself; else from draws."""
    model, prior = target.model, target.prior
    if place < len(model.basis):
        if (normal := prior.coefficients.of(model.basis[place])) is None:
            return None
        x = normal.mean + normal.sd * np.linspace(-7, 7, 1025)
        return Marginal.from_density(x, np.exp(normal.log_density(x, "real")))
    j = place - len(model.basis)
    coordinate = prior.coordinates[j]
    if not coordinate.proper:
        return None

    at = next(i for i, piece in enumerate(model.slices) if j < piece.stop)
    block, piece = prior.blocks[at], model.slices[at]

    def own(points: Array) -> Array:
        if coordinate.natural and block.view is model.blocks[at]:
            # Passing through theta would lose a small SD beside a vague prior's huge ones.
            values = block.values(points[:, target.lead :][:, piece])
            return link(coordinate.kind, values[:, j - piece.start])
        return target.linked(target.x(points))[:, target.lead + j]

    beta, phi = prior.draw(np.random.default_rng(0), _PRIOR_DRAWS)
    points = np.hstack([beta[:, : target.lead] / model.scale, phi])
    values = own(points)
    if cut := is_cut(block.view) and coordinate.natural and coordinate.kind == "correlation":
        possible = np.isfinite(block.theta(phi[:, piece])).all(1)
        if possible.sum() < _FEWEST_DRAWS:
            return None
        values = np.where(possible, values, np.nan)
    alone = np.tile(np.median(points, axis=0), (len(points), 1))
    alone[:, target.lead + j] = phi[:, j]
    if block.joint or cut or not np.allclose(own(alone), values, atol=1e-3):
        values = values[np.isfinite(values)]
        linked = smoothed(values, np.ones(len(values)), [np.arange(len(values))])
    else:
        grid, log_density = coordinate.table()
        alone = np.tile(alone[0], (len(grid), 1))
        alone[:, target.lead + j] = grid
        values = own(alone)
        rising = np.append(True, np.diff(values) > 1e-9) & (np.abs(values) < 40 + np.abs(grid))
        grid, values, log_density = grid[rising], values[rising], log_density[rising]
        linked = Marginal.from_density(values, np.exp(log_density) / np.gradient(values, grid))
    return _natural(target, place, linked)


def _kind(target: Target, place: int) -> str:
    j = place - len(target.model.basis)
    return "real" if j < 0 else target.model.parameters[j].kind


def _natural(target: Target, place: int, linked: Marginal) -> Marginal:
    kind = _kind(target, place)
    if kind == "real":
        return linked
    # A correlation's grid may run past where it can be told from 1.
    x = SCALES[kind][1](np.clip(linked.x, -150, 150))
    slope = {"correlation": 1 - x * x, "proportion": x * (1 - x)}.get(kind, x)
    kept = np.append(True, np.diff(x) > 0) & (slope > 0)
    if kept.sum() < 3:
        return Marginal(x[0] + np.array([-1e-15, 0]), np.full(2, 1e15), np.array([0.0, 1.0]))
    below = linked.cumulative[kept]
    below[[0, -1]] = 0, 1
    return Marginal(x[kept], (linked.density / slope)[kept], below)
