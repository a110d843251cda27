"""The exact Hessian of a panel's quadrature, in beta and the random terms' parameters.

Differencing the gradient would cost an evaluation for each parameter. Here the tangents of the
modes and of C are carried forward instead, and meet the gradient's adjoints. Tangents have a first
axis of P + t, for t parameters of Λ. docs/methods/quadrature.md has the formulas.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from longmix.arrays import Array
from longmix.likelihood.marginal.gradient import Sensitivities, lower_half
from longmix.likelihood.marginal.modes import Mode
from longmix.likelihood.marginal.nodes import Batch, Grid, Moments, weighted_sums
from longmix.linalg.stacks import diagonal, product, times, times_transposed, transposed

Gram = Callable[[Array, Array], Array]
"""Contracts two tangents, (., ..., U), over all but their first axis, or their first and last."""


def gram_in_all(A: Array, B: Array) -> Array:
    size = prod(B.shape[1:])
    return A.reshape(len(A), size) @ B.reshape(len(B), size).T


def gram_by_column(A: Array, B: Array) -> Array:
    shape = prod(B.shape[1:-1]), B.shape[-1]
    return product(A.reshape(len(A), *shape), transposed(B.reshape(len(B), *shape)))


def seed_information(grid: Grid, directions: Array) -> tuple[Array, Array]:
    """The information in beta, and the expected one in Λ, of the Gaussian model at the modes.

    The second is tr(JGJG) / 2, where J = I - CC' and Λ G Λ' is a change in the effects' covariance.
    It leaves out what one level's effects say of another's.
    """
    mode, columns = grid.mode, grid.mode.columns
    X, tree, P = columns.rows.X, columns.tree, columns.rows.lead
    second = mode.density.tensor(mode.kernel, 2) * columns.present
    delta = tree.pool(times_transposed(grid.loading, _fixed_slopes(mode, second)), axis=1)
    direct = np.block([[gram_in_all(X * weights, X) for weights in row] for row in second])
    J = np.eye(columns.k)[..., None] - product(mode.C, transposed(mode.C))
    J *= np.array([[one is other for one in tree.owners] for other in tree.owners])[..., None]
    G = np.linalg.pinv(mode.factor[..., 0]) @ directions
    JG = np.einsum("iju,tjk->tiku", J, G + G.mT)
    return (
        -direct.reshape(P, P) - gram_in_all(delta * tree.share, delta),
        gram_in_all(JG * tree.share[:, None], transposed(JG)) / 2,
    )


class Tangents:
    """How a panel's modes and nodes move along beta, and along ``directions``, (t, k, k), of Λ."""

    def __init__(self, grid: Grid, directions: Array) -> None:
        mode, A, columns = grid.mode, grid.loading, grid.mode.columns
        P = columns.rows.lead
        self.N = np.einsum("tij,jku->tiku", directions, mode.C)
        """The change in ΛC at fixed C."""
        pushed = directions @ mode.u
        fixed = _fixed_slopes(mode, mode.density.tensor(mode.kernel, 2))
        slope = np.concatenate([fixed, times(mode.bend, pushed)])
        pull = times_transposed(A, slope)
        pull[P:] += times_transposed(self.N, mode.slope)
        self.delta = columns.tree.pool(pull, axis=1)
        """δ, where the mode's tangent is Cδ, (., k, U)."""
        b = times(A, self.delta)
        self.slope = slope + times(mode.bend, b)
        """Of Z'l'."""
        b[P:] += pushed
        self.eta = columns.spread(b)
        """Of the predictors at the mode, (., M, h, U)."""
        for mean, part in enumerate(np.split(self.eta[:P], columns.rows.means)):
            part[:, mean] += columns.rows.X
        third = mode.density.tensor(mode.kernel, 3)[:, None, :, None]
        bend = np.einsum("acbdmru,pmru->pacbdu", columns.pairs[:, None, :, None] * third, self.eta)
        self.bend = product(bend.reshape(-1, *A.shape), A)
        """Of Z'l''Z, times ΛC."""
        change = product(transposed(A), self.bend)
        turn = product(transposed(self.N), product(mode.bend, A))
        change[P:] += turn + transposed(turn)
        self.T = lower_half(columns.tree.pool(change, axis=1))
        """Where C's tangent is CT, (., k, k, U)."""


def information(
    grid: Grid, moments: Moments, found: Sensitivities, directions: Array, gram: Gram
) -> Array:
    """Minus the Hessian, (P + t, P + t), with a last axis of U if ``gram`` keeps it."""
    mode, columns, moving = grid.mode, grid.mode.columns, Tangents(grid, directions)
    density, share, T, P = mode.density, columns.tree.share[:, None], moving.T, columns.rows.lead
    # A node's tangent, as seen from z, is ``travel`` times ψ, and its predictors' ``etas`` times ψ.
    travel, etas = moving.delta[:, :, None], moving.eta[:, None]
    bends = np.einsum("abcru,cru->abru", density.tensor(mode.kernel, 3), found.row_shift)
    bends -= np.einsum("abcdru,cdru->abru", density.tensor(mode.kernel, 4), found.spread)
    if grid.nodes == 1:
        hessian, bends = np.zeros(()), (bends + density.tensor(mode.kernel, 2))[None, None]
    else:
        travel, loading = np.concatenate([travel, T], axis=2), product(grid.loading, T)
        loading[P:] += moving.N
        etas = np.concatenate([etas, columns.spread(loading.swapaxes(1, 2))], axis=1)
        hessian, averaged = _sweep(grid, moments, travel, directions, gram)
        averaged[0, 0] += bends
        bends = averaged
    hessian = hessian + gram(np.einsum("abmnru,pbnru->pamru", bends * columns.present, etas), etas)
    effects = product(mode.C, travel)
    hessian -= gram(product(effects, moments.squares) * share, effects)
    partner = -2 * product(T, found.gamma) - 4 * product(found.gamma, transposed(T))
    diagonal(partner)[:] -= diagonal(T)
    hessian += gram(T * share, partner)
    hessian[P:] += 2 * gram(moving.N, _through_factor(mode, found, moving))
    return (hessian + hessian.swapaxes(0, 1)) / -2


def _through_factor(mode: Mode, found: Sensitivities, moving: Tangents) -> Array:
    """What multiplies N where Λ moves together with the mode, with C or with itself."""
    bend = 2 * moving.bend
    bend[mode.columns.rows.lead :] += product(mode.bend, moving.N)
    out = found.pulls[:, :1] * moving.delta[:, None] + moving.slope[:, :, None] * found.shift
    out -= product(bend, found.gamma)
    if found.pulls.shape[1] > 1:
        out += product(found.pulls[:, 1:], transposed(moving.T))
    return out


def _fixed_slopes(mode: Mode, second: Array) -> Array:
    """Z'l''X, (P, k, U)."""
    columns = mode.columns
    sums = np.einsum("macru,pru->mpacu", second[:, :, None] * columns.masked, columns.rows.X)
    return sums.reshape(columns.rows.lead, *mode.u.shape)


def _sweep(
    grid: Grid, moments: Moments, travel: Array, directions: Array, gram: Gram
) -> tuple[Array, Array]:
    """The variance of h's gradient, and the mean of ψψ' l'', (1 + k, 1 + k, M, M, h, U)."""
    levels, X = grid.levels, grid.mode.columns.rows.X * grid.mode.columns.present
    upper, M = np.triu_indices(len(moments.squares)), len(grid.mode.eta)
    variance, mean = np.zeros(()), np.zeros(())
    bends = np.zeros((M, M, len(upper[0]), *X.shape[1:]))
    for batch in grid.batches():
        weights, psi = batch.weights(moments.log_total), batch.psi
        scores = _node_scores(grid, batch, X, travel, directions)
        scores = scores.reshape(len(scores), *weights[-1].shape)
        if not weights[-1].all():
            # Far nodes have no weight, but their scores may be too large to square.
            scores = np.where(weights[-1] > 0, scores, 0)
        for depth in reversed(range(1, len(levels))):
            scores, share = levels[depth].pool(scores), levels[depth].share
            centre = np.einsum("p...nu,...nu->p...u", scores, batch.inner[depth - 1])
            scores = scores - centre[..., None, :]
            variance = variance + gram(scores * (weights[depth] * share), scores)
            scores = centre * share
        scores = levels[0].pool(scores)
        weighted = scores * (weights[0] * levels[0].share)
        variance, mean = variance + gram(weighted, scores), mean + weighted.sum(1)
        second = batch.tensor(2) * weights[-1].reshape(len(psi), 1, -1)
        bends += weighted_sums(batch.squares[upper], second)
    places = np.zeros(moments.squares.shape[:2], int)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return variance - gram(mean / levels[0].share, mean), np.moveaxis(bends, 2, 0)[places]


def _node_scores(grid: Grid, batch: Batch, X: Array, travel: Array, directions: Array) -> Array:
    """Each column's part of h's gradient at the moving nodes, (P + t, n, U)."""
    mode, columns, slopes = grid.mode, grid.mode.columns, batch.tensor(1)
    P, sums = columns.rows.lead, columns.gather(slopes.swapaxes(0, 1))
    u = batch.u.swapaxes(0, 1)
    pull = times_transposed(grid.loading, sums) - times_transposed(mode.C, u * columns.tree.share)
    along = pull.swapaxes(0, 1)[:, None] * batch.psi.T[..., None]
    scores = np.einsum("piau,ianu->pnu", travel, along)
    scores[:P] += np.einsum("pru,mnru->mpnu", X, slopes).reshape(P, *scores.shape[1:])
    scores[P:] += np.tensordot(directions, sums.swapaxes(0, 1)[:, None] * batch.u)
    return scores
