"""Marginals of the random effects, and of each level's own coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Codes, slices
from longmix.covariance import Kernel, Sites
from longmix.likelihood.by_factor import by_factor
from longmix.likelihood.conditional import ConditionalEffects
from longmix.likelihood.marginal.quadrature import UnitNodes
from longmix.likelihood.model import Model
from longmix.linalg.indexing import Groups
from longmix.posterior.mixtures import Mixture
from longmix.posterior.nodes import Nodes
from longmix.posterior.quadrature import QuadratureTarget
from longmix.posterior.target import Given, Target

# Coefficients times levels that are worked on at once, to stay in the cache.
_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class ByLevel:
    """For each level of a factor, basis @ (its working effects) + fixed @ beta."""

    name: str
    terms: tuple[int, ...]
    effects: tuple[str, ...]
    basis: Array
    fixed: Array

    def moments(self, given: Given, scale: float) -> tuple[Array, ...]:
        """Means, variances and any third moments, (B, levels × effects)."""
        assert given.effects is not None
        levels, known = given.effects.levels(self.terms), given.vcov is None
        mean = levels.mean @ self.basis.T + (given.beta @ self.fixed.T)[:, None]
        covariance = levels.covariance()
        variance = np.tensordot(
            covariance, self.basis[:, None] * self.basis[..., None], ([2, 3], [1, 2])
        )
        if not known:
            # Given beta the two parts are independent, and the mean is linear in beta.
            assert given.vcov is not None
            for some in slices(len(levels.codes), _CELLS // (given.beta.size + 1)):
                sensitivity = given.effects.sensitivity[..., levels.unknowns[some].T]
                slopes = self.fixed.T[..., None] - self.basis / scale @ sensitivity
                flat = slopes.reshape(*given.beta.shape, slopes.shape[-2] * slopes.shape[-1])
                added = np.einsum("bpn,bpn->bn", given.vcov @ flat, flat)
                variance[:, some] += added.reshape(len(mean), len(self.basis), -1).mT
        thirds = [] if given.skew is None else [self._thirds(given.effects, given.skew)]
        return tuple(x.reshape(len(mean), -1) for x in (mean, variance, *thirds))

    def _thirds(self, effects: ConditionalEffects, skew: Array) -> Array:
        """Third moments, (B, levels, effects), to first order in the skewness of a level's rows."""
        levels, group = effects.levels(self.terms), effects.system.rows.random[self.terms[0]].group
        own, covariance = levels.unknowns[group].T, effects.factored.factor.covariance
        with_rows = sum(
            z[:, None] * covariance(own, unknowns[loading.levels.codes])
            for loading in effects.system.loadings
            for unknowns, z in zip(loading.unknowns, loading.Z.swapaxes(0, 1), strict=True)
        )
        cubes = skew[:, None] * (self.basis @ with_rows) ** 3
        return Groups(group, len(levels.codes)).sum(cubes).mT

    def exact_moments(self, panels: list[UnitNodes], beta: Array, model: Model) -> Array:
        """Means, variances and third moments, (3, B, levels × effects)."""
        size = model.coding.random[self.terms[0]].factor.size
        out = np.zeros((3, len(self.effects), len(beta), size))
        for panel in panels:
            working = np.concatenate([panel.effects[term] for term in self.terms]) / model.scale
            values = np.tensordot(self.basis, working, 1)
            mean = (panel.weights * values).sum(1)
            deviations = values - mean[:, None]
            squares = panel.weights * deviations**2
            moments = [mean, squares.sum(1), (squares * deviations).sum(1)]
            out[..., panel.groups[self.terms[0]]] = moments
        out[0] += (self.fixed @ beta.T)[..., None]
        return np.moveaxis(out, 1, -1).reshape(3, len(beta), -1)

    def values(self, effects: ConditionalEffects, draws: Array) -> Array:
        """The random part for draws of the unknowns, (B, c, levels × effects)."""
        values = draws[..., effects.levels(self.terms).unknowns] @ self.basis.T
        return values.reshape(*draws.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class Process:
    """A structured term's values, at each level's occasions."""

    name: str
    term: int
    scale: float

    def moments(self, given: Given, scale: float) -> tuple[Array, ...]:
        assert given.effects is not None
        process = given.effects.process(self.term)
        variance = process.variance(beta_known=given.vcov is None)
        return self.scale * process.mean[:, 0], self.scale**2 * variance[:, 0]

    def values(self, effects: ConditionalEffects, draws: Array) -> Array:
        return self.scale * effects.process(self.term).apply(draws)[:, :, 0]

    def listing(self, given: Given) -> tuple[Codes, Sites]:
        """The level and the occasion of each value."""
        assert given.effects is not None
        process = given.effects.process(self.term)
        return process.codes, process.sites


Part = ByLevel | Process


def random_parts(model: Model) -> list[Part]:
    """Each factor's ordinary terms together, then each structured term."""
    parts: list[Part] = []
    for factor in by_factor(model):
        own = factor.summed()
        no_fixed = np.zeros((len(own.effects), len(model.basis)))
        parts.append(ByLevel(own.name, own.terms, own.effects, own.basis, no_fixed))
    for number, (term, kernel) in enumerate(zip(model.coding.random, model.terms, strict=True)):
        if isinstance(kernel, Kernel):
            taken = any(part.name == term.name for part in parts)
            parts.append(Process(term.text if taken else term.name, number, kernel.scale))
    return parts


def mixtures(target: Target, nodes: Nodes, parts: Sequence[Part]) -> list[Mixture]:
    if not parts:
        return []
    batches = target.batches(len(nodes.points))
    found = (_moments(target, nodes.points[batch], parts) for batch in batches)
    return [
        Mixture(nodes.weights, *np.concatenate(own, axis=1)) for own in zip(*found, strict=True)
    ]


def _moments(target: Target, points: Array, parts: Sequence[Part]) -> list[Array]:
    if not isinstance(target, QuadratureTarget):
        given = target.given(points)
        return [np.array(part.moments(given, target.model.scale)) for part in parts]
    panels, beta = target.unit_nodes(target.x(points)), target.beta(points)
    return [p.exact_moments(panels, beta, target.model) for p in parts if isinstance(p, ByLevel)]
