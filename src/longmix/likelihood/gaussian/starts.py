"""Moment estimates, from which the search starts."""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array, Codes, row_products
from longmix.covariance import Cholesky, Kernel, Residual, Sites
from longmix.design import TermRows
from longmix.likelihood.gaussian.compression import Compressed, compress
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.gaussian.patterns import occasion_runs
from longmix.linalg import stacks
from longmix.linalg.stacks import regrouped
from longmix.parallel import add_up, map_threads


def moment_start(part: Part) -> Array:
    """theta for each of a chunk's responses: factor by factor, on what the coarser ones leave."""
    model, rows, rest = part.model, part.rows, np.atleast_2d(part.y)
    theta, variance = np.empty((len(rest), len(model.parameters))), np.ones(len(rest))
    factors = model.ordinary_terms
    for places in factors:
        terms = [rows.random[i] for i in places]
        Z = [column for term in terms if term.Z is not None for column in term.Z.T]
        panels = part.compressed or compress(terms[0].group, Z, [rest], part.weights)
        D, variance = _moments(panels, part.counts, variance)
        for i in places:
            block = model.terms[i]
            assert isinstance(block, Cholesky)
            theta[:, model.slices[i]] = block.from_matrix(D[:, : block.k, : block.k])
            D = D[:, block.k :, block.k :]
        if places is not factors[-1]:
            rest = rest - _shrunken_fit(panels, terms[0], Z, variance)
    shared = [(block, at) for block, at in model.placed if isinstance(block, Kernel | Residual)]
    log_sd = np.log(variance / len(shared))[:, None] / 2
    for process, place in shared:
        strength = 0.4 if process is part.residual else 0.7
        theta[:, place] = process.start(strength, 1.0) + model.is_log_sd[place] * log_sd
    if not model.terms and rows.residual is not None and rows.residual.sites is not None:
        kernel = part.residual.kernel
        theta[:, : kernel.size] = [_empirical(part, r, kernel, rows.residual.sites) for r in rest]
    return theta.reshape(*part.y.shape[:-1], -1)


def _moments(panels: Sequence[Compressed], n: Array, total: Array) -> tuple[Array, Array]:
    """D from one scoring step, (B, k, k), and σ² from within the units, (B,)."""
    B, k = panels[0].F.shape[:2]
    spare = n - add_up((stacks.diagonal(panel.R) > 1e-6).sum((1, 2)) for panel in panels)
    within = add_up(panel.remainder[:, -1, -1] for panel in panels) / np.maximum(spare, 1)
    variance = np.where(spare > 2, np.maximum(within, 1e-16), total / 2)
    guess = np.maximum(total - variance, 0.1 * total) / k

    def equations(panel: Compressed) -> tuple[Array, Array]:
        W = _weighted(panel, guess, variance)
        K, u = stacks.product(W, panel.R), stacks.product(W, panel.F[:, :, -1:])[:, :, 0]
        K, W = K.reshape(B, k * k, -1), W.reshape(B, k, -1)
        return row_products(K), row_products(u) - variance[:, None, None] * row_products(W)

    moments, right = add_up(map_threads(equations, panels))
    left = regrouped(moments, k)
    left = left + 1e-10 * left.max((1, 2), keepdims=True) * np.eye(k * k)
    values, axes = np.linalg.eigh(np.linalg.solve(left, right.reshape(B, -1, 1)).reshape(B, k, k))
    floor = np.maximum(0.01 * variance[:, None], 1e-10 * values[:, -1:])
    values = np.maximum(np.minimum(values, 10 * total[:, None]), floor)
    return (axes * values[:, None]) @ axes.mT, variance


def _weighted(panel: Compressed, guess: Array, variance: Array) -> Array:
    """R'V^-1 for each unit, at D = guess * I."""
    Rt = stacks.transposed(panel.R)
    V = guess[:, None, None, None] * stacks.product(panel.R, Rt)
    stacks.diagonal(V)[...] += np.maximum(variance, 1e-10 * guess)[:, None, None]
    return stacks.product(Rt, stacks.inverse(V)[0])


def _shrunken_fit(
    panels: Sequence[Compressed], term: TermRows, Z: list[Array], variance: Array
) -> Array:
    guess = np.maximum(1 - variance, 0.02) / len(Z)
    effects = np.zeros((len(guess), len(Z), term.group.max() + 1))
    for panel in panels:
        b = stacks.product(_weighted(panel, guess, variance), panel.F[:, :, -1:])
        effects[..., panel.levels] = guess[:, None, None] * b[:, :, 0]
    return add_up(z * np.take(effects[:, j], term.group, axis=1) for j, z in enumerate(Z))


def _empirical(part: Part, r: Array, kernel: Kernel, sites: Sites) -> Array:
    """A residual kernel's start from the SDs of least-squares residuals, and their neighbours."""
    assert part.rows.residual is not None
    group = part.rows.residual.group
    r = r if part.weights is None else r * np.sqrt(part.weights)
    place = kernel.sd_places(sites)
    squares, counts = np.bincount(place, r**2, kernel.size), np.bincount(place, None, kernel.size)
    sds = np.sqrt((squares + (counts < 3) + 1e-12) / (counts + (counts < 3)))
    order = occasion_runs(group, part.rows).rows(np.arange(len(r)))
    z, linked = (r / sds[place])[order], np.diff(group[order]) == 0
    a, b = z[1:][linked], z[:-1][linked]
    strength = np.clip(2 * a @ b / max(a @ a + b @ b, 1e-300), -0.8, 0.99)
    theta = kernel.start(strength if abs(strength) > 0.2 else 0.2)
    if kernel.structure.needs_listed_occasions and sites.occasion is not None:
        R = _correlations(group, sites.occasion, r / sds[place], kernel)
        if (near := kernel.structure.start_near(R)) is not None:
            theta[~kernel.is_sd] = np.tile(near, kernel.levels)
    return np.where(kernel.is_sd, np.log(sds), theta)


def _correlations(group: Codes, occasion: Codes, z: Array, kernel: Kernel) -> Array:
    """Between occasions, each over the units that have both; 0 where almost none has."""
    group = (np.cumsum(np.bincount(group) > 0) - 1)[group]
    wide, seen = np.zeros((2, len(kernel.structure.occasions.labels), group.max() + 1))
    wide[occasion, group], seen[occasion, group] = z, 1
    squares = wide**2 @ seen.T + 1
    R = wide @ wide.T / np.sqrt(squares * squares.T)
    np.fill_diagonal(R, 1)
    return R
