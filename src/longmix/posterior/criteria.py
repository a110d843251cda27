"""WAIC, DIC and leave-one-out densities, for one copy of each row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from longmix.arrays import Array, Mask, log_sum_exp
from longmix.errors import ModelError
from longmix.posterior.nodes import Integration, Nodes
from longmix.posterior.proposal import (
    Component,
    adapted,
    effective_size,
    log_mixture,
    root_of,
    weighted_moments,
)
from longmix.posterior.target import Target

# A row is integrated afresh if it leaves under this share, and this number, of effective nodes.
_STABLE, _ENOUGH = 0.1, 100
_REDO_WORK = 2e8
_REDO_NODES = 512
_MOST_REDONE = 25
_MOST_ROUNDS = 10
_LOWEST = -1e300


class Fitted(NamedTuple):
    """Of each row's density p given the latent effects, over the whole posterior: (n,)."""

    log_mean: Array
    mean_log: Array
    variance_log: Array
    log_at_mean: Array

    @property
    def waic(self) -> Array:
        return -2 * (self.log_mean - self.variance_log)

    @property
    def dic(self) -> Array:
        return -2 * (2 * self.mean_log - self.log_at_mean)


class Validated(NamedTuple):
    """Each row given all the others: (n,)."""

    log_cpo: Array
    unstable: Mask
    """Whether a row's values still rest on too few nodes."""


class _Peak:
    """Each row's greatest height so far, which keeps running sums of exp(heights) in range."""

    def __init__(self) -> None:
        self.height = np.array(_LOWEST)

    def shares(self, heights: Array) -> tuple[Array, Array]:
        """exp(heights - peak), (B, n), and the factor that takes earlier sums to that peak."""
        before, self.height = self.height, np.maximum(self.height, heights.max(0))
        return np.exp(heights - self.height), np.exp(before - self.height)


def fitted(target: Target, nodes: Nodes) -> Fitted:
    peak, origin, sums = _Peak(), np.zeros(0), [np.zeros(1)] * 4
    for batch in target.row_batches(len(nodes.points)):
        found, weights = target.row_moments(nodes.points[batch]), nodes.weights[batch]
        origin = origin if origin.size else found.mean_log[0]
        shares, kept = peak.shares(found.log_mean)
        sums[0], moved = kept * sums[0], found.mean_log - origin
        terms = (shares, moved, moved**2 + found.variance_log, found.centre)
        added = (np.einsum("b,b...->...", weights, x) for x in terms)
        sums = [np.add(new, total, out=new) for new, total in zip(added, sums, strict=True)]
    mean, moved, squares, centre = sums
    at_mean = target.log_density_at(centre, nodes.weights @ nodes.points)
    return Fitted(peak.height + np.log(mean), origin + moved, squares - moved**2, at_mean)


def validated(target: Target, nodes: Nodes, integration: Integration) -> Validated:
    """The posterior without a row is the whole one over that row's density given the others."""
    peak, total, squares = _Peak(), np.zeros(1), np.zeros(1)
    for heights, _ in _reweighted(target, nodes, cdf=False):
        shares, kept = peak.shares(heights)
        total, squares = kept * total + shares.sum(0), kept**2 * squares + (shares**2).sum(0)
    log_cpo, sizes = -peak.height - np.log(total), total**2 / squares
    unstable = sizes < min(_STABLE * effective_size(nodes.weights), _ENOUGH)
    affordable = int(_REDO_WORK / (_REDO_NODES * (target.cost + 20 * target.row_cost)))
    for row in np.argsort(sizes)[: min(unstable.sum(), affordable, _MOST_REDONE)]:
        log_evidence, size = _without(target, nodes, row)
        if size > sizes[row]:
            log_cpo[row] = integration.log_evidence - log_evidence
        unstable[row] = size < _STABLE * _REDO_NODES
    return Validated(log_cpo, unstable)


def pit(target: Target, nodes: Nodes) -> Array:
    """The probability, given the other rows, of a response no larger than each one."""
    peak, total, mean = _Peak(), np.zeros(1), np.zeros(1)
    for heights, below in _reweighted(target, nodes, cdf=True):
        shares, kept = peak.shares(heights)
        total, mean = kept * total + shares.sum(0), kept * mean + (shares * below).sum(0)
    return np.clip(mean / total, 0, 1)


def can_leave_out(target: Target) -> bool:
    """Whether every row has a whole copy to leave out."""
    return bool(target.copies.min() >= 1)


def _reweighted(target: Target, nodes: Nodes, cdf: bool) -> Iterator[tuple[Array, Array]]:
    """Batches of the nodes' log weights without each row, and of ``LeftOut.below``."""
    if not can_leave_out(target):
        raise ModelError(
            f"In this family weights={target.design.coding.spec.weights!r} counts a row so many "
            "times, and a row that counts less than once has no observation to leave out. Use "
            "`waic`, or weights of 1 or more."
        )
    for batch in target.row_batches(len(nodes.points)):
        found = target.left_out(nodes.points[batch], cdf)
        heights = np.log(nodes.weights[batch])[:, None] - found.log_density
        yield np.nan_to_num(heights, nan=_LOWEST), np.nan_to_num(found.below)


def _without(target: Target, nodes: Nodes, row: int) -> tuple[float, float]:
    """The log evidence without one row, and the effective number of nodes behind it."""
    moments = (weighted_moments(nodes.points[own], nodes.weights[own]) for own in nodes.groups())
    components = [
        Component(mean, 1.2 * root_of(covariance), mode)
        for mode, (mean, covariance) in enumerate(moments)
    ]
    size = 0.0
    for attempt in range(_MOST_ROUNDS):
        count = _REDO_NODES // 2 ** int(np.log2(sum(c.share for c in components)))
        parts = [c.points(0, int(c.share * count), stream) for stream, c in enumerate(components)]
        modes = np.repeat([c.mode for c in components], [len(part) for part in parts])
        points = np.vstack(parts)
        whole = target.log_density(points)
        possible = whole > -np.inf
        points, modes, whole = points[possible], modes[possible], whole[possible]
        pieces = (
            target.left_out(points[batch], False) for batch in target.row_batches(len(points))
        )
        own = np.concatenate([piece.log_density[:, row] for piece in pieces])
        log_weights = whole - own - log_mixture(components, points)
        log_weights[~np.isfinite(log_weights)] = -np.inf
        weights = softmax(log_weights)
        before, size = size, effective_size(weights)
        stalled = attempt > 2 and 20 < size < 1.1 * before
        if stalled or size > 0.3 * len(weights):
            break
        components = adapted(components, points, log_weights, modes)
    log_evidence = log_sum_exp(log_weights) - np.log(sum(map(len, parts)))
    return float(log_evidence), size
