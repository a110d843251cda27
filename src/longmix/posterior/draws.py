"""Joint draws of the coefficients and the random effects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array, Codes, slices
from longmix.covariance import semidefinite_root
from longmix.likelihood.conditional import ConditionalEffects
from longmix.linalg.indexing import Groups
from longmix.posterior.linear import LinearTarget
from longmix.posterior.nodes import Nodes
from longmix.posterior.propagation import Sweep
from longmix.posterior.quadrature import QuadratureTarget
from longmix.posterior.target import Given, Target
from longmix.simulation.sobol import balanced_normals

# How much of its last draw each Metropolis proposal keeps.
_PERSISTENCE = (0.0, 0.0, 0.6, 0.8) * 4
# Past this many rows the steps end once this share of the groups have each made so many moves.
_MANY_ROWS, _SETTLED, _MOVES = 500, 0.99, 3
# Draws times rows that are judged at once, to stay in the cache.
_CACHED = 2**17


class Drawn(NamedTuple):
    """c draws at each of B points."""

    given: Given
    beta: Array
    """(B, c, P)."""
    effects: Array | None
    """(B, c, size), the unknowns of ``ConditionalEffects``."""


def coefficient_draws(target: Target, nodes: Nodes, count: int) -> tuple[Array, Array, Array]:
    """Points, beta and weights. Where beta is normal at a node, it takes evenly spread values."""
    if not isinstance(target, LinearTarget):
        nodes = nodes.multiplied(count)
        return nodes.points, target.beta(nodes.points), nodes.weights
    given, K = target.coefficients(nodes.points), len(nodes.weights)
    assert given.vcov is not None
    z = balanced_normals(K, count, target.p)
    beta, copies = given.beta[:, None] + z @ semidefinite_root(given.vcov).mT, z.shape[1]
    points, weights = (np.repeat(x, copies, axis=0) for x in (nodes.points, nodes.weights))
    return points, beta.reshape(len(points), target.p), weights / copies


def coefficients_at(target: Target, points: Array, rng: Generator) -> Array:
    """A draw of beta at each point."""
    if not isinstance(target, LinearTarget):
        return target.beta(points)
    pieces = np.array_split(points, 1 + len(points) * target.p**2 // 2**22)
    return np.vstack([g.beta + _shifts(g, 1, rng)[:, 0] for g in map(target.coefficients, pieces)])


def joint_draws(target: Target, points: Array, count: int, rng: Generator) -> Iterator[Drawn]:
    """``count`` draws at each point, a batch of points at a time."""
    for batch in target.batches(len(points), count):
        if isinstance(target, QuadratureTarget):
            sweep = target.engine.unsettled(target.x(points[batch]))
            given = Given(
                target.beta(points[batch]), None, target.theta(points[batch]), sweep.effects
            )
            yield Drawn(
                given, given.beta[:, None].repeat(count, 1), _corrected(target, sweep, count, rng)
            )
            continue
        given = target.given(points[batch])
        shift, effects = _shifts(given, count, rng), None
        if given.skew is not None:
            effects = _skewed(given, count, rng)
        elif given.effects is not None:
            effects = given.effects.draw(count, rng, shift / target.model.scale)
        yield Drawn(given, given.beta[:, None] + shift, effects)


def _shifts(given: Given, count: int, rng: Generator) -> Array:
    """Draws of beta less its mean, (B, count, P)."""
    shape = (len(given.beta), count, given.beta.shape[1])
    if given.vcov is None:
        return np.zeros(shape)
    return rng.standard_normal(shape) @ semidefinite_root(given.vcov).mT


def _skewed(given: Given, count: int, rng: Generator) -> Array:
    """EP's normal draws, bent so that each row gives them its third moment, to first order.

    A row whose predictor lies d from its mean moves b by Cov(b, row) skew (d² - Var d) / 6.
    """
    assert given.effects is not None and given.skew is not None
    effects, system = given.effects, given.effects.system
    variance, factor = effects.factored.row_covariances()[0], effects.factored.fresh_factor()
    noise = factor.draw(count, rng)
    pushes = given.skew[:, None, None] * (system.apply(noise) ** 2 - variance) / 6
    return effects.mode[:, None] + noise + factor.solve(system.collect(pushes))


def _corrected(target: QuadratureTarget, sweep: Sweep, count: int, rng: Generator) -> Array:
    """EP's normal draws, given their true shape by Metropolis steps in each top-level group.

    The proposals keep EP's distribution, so a step is judged by likelihood over sites alone.
    """
    effects, (W, h), scale = sweep.effects, sweep.sites, target.model.scale
    of_row, of_unknown = _top_groups(target, effects)
    centre, factor = sweep.mean, effects.factored.fresh_factor()

    def excess(noise: Array) -> Array:
        step = _CACHED // (len(noise) * target.design.nobs)
        return np.hstack([of_draws(noise[:, some]) for some in slices(count, step)])

    def of_draws(noise: Array) -> Array:
        e = centre + effects.system.apply(noise).swapaxes(0, 1)
        sites = (e * (h - np.einsum("bijn,cbjn->cbin", W, e) / 2)).sum(2)
        by_row = np.fmax(sweep.density.kernel(scale * np.moveaxis(e, 2, 0)).value, -1e100) - sites
        return of_row.sum(by_row).swapaxes(0, 1)

    noise = factor.draw(count, rng)
    height = excess(noise)
    moves = np.zeros(height.shape)
    for kept in _PERSISTENCE:
        trial = kept * noise + np.sqrt(1 - kept**2) * factor.draw(count, rng)
        trial_height = excess(trial)
        taken = trial_height - height > -rng.standard_exponential(height.shape)
        noise = np.where(taken[..., of_unknown], trial, noise)
        height, moves = np.where(taken, trial_height, height), moves + taken
        if target.design.nobs > _MANY_ROWS and (moves >= _MOVES).mean() > _SETTLED:
            break
    return effects.mode[:, None] + noise


def _top_groups(target: QuadratureTarget, effects: ConditionalEffects) -> tuple[Groups, Codes]:
    """The rows by outermost group, and each unknown's group."""
    assert target.likelihood.levels is not None
    terms = target.design.rows.random
    top = terms[target.likelihood.levels[0][0]].group
    of_unknown = np.zeros(effects.system.size, int)
    for number, term in enumerate(terms):
        parent, levels = np.zeros(term.group.max() + 1, int), effects.levels([number])
        parent[term.group] = top
        of_unknown[levels.unknowns] = parent[levels.codes, None]
    return Groups(top, top.max() + 1), of_unknown
