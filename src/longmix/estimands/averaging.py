"""Means of the response over normally distributed linear predictors."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from longmix.arrays import Array, slices
from longmix.covariance import semidefinite_root
from longmix.families import Family, Link, links
from longmix.simulation.sobol import normal_points

REACH = 6.5
"""SDs that a rule covers on each side."""

_VECTOR_REACH = 5.6
_MOST_NODES = 2**13
_CELLS = 2**15
_TABLE_STEP = 1 / 32


def averaged_mean(
    family: Family, eta: Array, covariance: Array | None, others: Sequence[Array] = ()
) -> Array:
    """E mean(eta + e) for e ~ N(0, covariance), as (K, B, n); K = 1 without categories.

    eta is (means, B, n). The covariance, (means, means, B, n), and the family's other predictors
    may have 1 for B or n.
    """
    with np.errstate(all="ignore"):
        if covariance is None:
            mean = family.mean([*eta, *others])
        elif family.support == "nominal":
            mean = _over_vectors(eta, covariance)
        elif family.support == "ordinal":
            cuts = [equivalent(family.link, cut - eta[0], covariance[0, 0]) for cut in others]
            mean = np.maximum(family.mean([np.zeros(()), *cuts]), 0)
        else:
            mean = family.mean([equivalent(family.link, eta[0], covariance[0, 0]), *others])
    return mean if mean.ndim == 3 else mean[None]


def equivalent(link: Link, eta: Array, variance: Array) -> Array:
    """The predictor whose mean is the average of g^-1(eta + e), for e ~ N(0, variance)."""
    if (closed_form := link.averaged(eta, variance)) is not None:
        return closed_form
    integral = _logistic if isinstance(link, links.Logit) else partial(_any_link, link)
    if variance.shape[-1] == 1 and 4 * (np.ptp(eta) / _TABLE_STEP + 4) < eta.shape[-1]:
        return _interpolated(integral, eta, np.sqrt(variance))
    return integral(eta, np.sqrt(variance))


@cache
def normal_rule(step: float, reach: float = REACH) -> tuple[Array, Array]:
    """Nodes, (1, N), and weights for a standard normal variable.

    The trapezoid rule's error falls as exp(-2 pi d / step) for a function whose poles lie d from
    the real line. Gauss-Hermite needs the square of its nodes for a logistic with a large SD.
    """
    return _lattice((step,), reach)


def vector_rule(root: Array) -> tuple[Array, Array]:
    """A rule, (M, N), for the categories' probabilities at eta + root z, with root (..., M, M).

    It is good to about 1e-6, or to 1e-3 where so many nodes are needed that Sobol's points serve.
    """
    columns = np.nan_to_num(root.reshape(-1, *root.shape[-2:]))
    # Each axis needs steps to suit the most that it parts any two categories.
    spread = (columns.max(1, initial=0) - columns.min(1, initial=0)).max(0, initial=0)
    steps = np.where(spread < 1e-3, 2 * REACH, 4.4 / np.ceil(4 * np.hypot(spread, 0.8)))
    if np.prod(2 * (_VECTOR_REACH // steps) + 1) > 4 * _MOST_NODES:
        return _sobol(len(steps))
    return _lattice(tuple(steps), _VECTOR_REACH)


def _lattice(steps: tuple[float, ...], reach: float) -> tuple[Array, Array]:
    axes = [step * np.arange(-(reach // step), reach // step + 1) for step in steps]
    nodes = np.reshape(np.meshgrid(*axes), (len(steps), -1))
    squares = (nodes**2).sum(0)
    weights = np.exp(-squares[squares <= reach**2] / 2)
    return nodes[:, squares <= reach**2], weights / weights.sum()


@cache
def _sobol(dimensions: int) -> tuple[Array, Array]:
    nodes = normal_points(0, _MOST_NODES // 2, dimensions).T
    return np.hstack([nodes, -nodes]), np.full(_MOST_NODES, 1 / _MOST_NODES)


def rule_step(sd: Array, fineness: float = 1.0) -> float:
    """A step in z for logistic(eta + sd z), good to about 1e-9. Nearby SDs share one."""
    largest = np.fmax.reduce(sd, axis=None, initial=0.0) * fineness
    return 2 * REACH if largest < 1e-6 else 0.9 / min(np.ceil(4 * np.hypot(largest, 0.7)) / 4, 500)


def _logistic(eta: Array, sd: Array) -> Array:
    """Sums the smaller tail, and steps the odds from node to node without calling exp again."""
    eta, sd = np.broadcast_arrays(eta, sd)
    step = rule_step(sd)
    (nodes,), weights = normal_rule(step)
    distance, spread, out = np.abs(eta).ravel(), sd.ravel(), np.zeros(eta.size)
    # Stepping is safe while the odds stay within the range of a float.
    stepping = np.fmax.reduce(distance + REACH * spread, initial=0.0) < 700
    for block in slices(eta.size, _CELLS // 4):
        x, s, total = distance[block], spread[block], out[block]
        odds, ratio, term = np.exp(x + s * (nodes[0] - step)), np.exp(s * step), np.empty(len(x))
        for node, weight in zip(nodes, weights, strict=True):
            odds = np.multiply(odds, ratio, out=odds) if stepping else np.exp(x + s * node)
            total += np.divide(weight, np.add(odds, 1, out=term), out=term)
    return np.copysign(np.log(1 / np.maximum(out, 1e-300) - 1).reshape(eta.shape), eta)


def _any_link(link: Link, eta: Array, sd: Array) -> Array:
    (nodes,), weights = normal_rule(rule_step(sd, 2.0))
    mean = sum(w * link.inverse(eta + sd * z) for z, w in zip(nodes, weights, strict=True))
    if isinstance(link, links.Quantile):
        mean = np.clip(mean, 1e-300, 1 - 1e-16)
    return link(np.asarray(mean))


def _interpolated(integral: Callable[[Array, Array], Array], eta: Array, sd: Array) -> Array:
    """With one SD for all rows, a cubic through four neighbours of a table is good to 1e-9."""
    below = np.floor(eta / _TABLE_STEP)
    first, t = below.min() - 1, eta / _TABLE_STEP - below
    table = integral(np.arange(first, below.max() + 3)[None] * _TABLE_STEP, sd)
    starts = table.shape[1] * np.arange(len(table))[:, None]
    place = (below - first - 1).astype(np.intp) + starts
    a, b, c, d = (table.ravel()[i : table.size - 3 + i] for i in range(4))
    square, cube = (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2
    linear = c - b - square - cube
    return ((cube[place] * t + square[place]) * t + linear[place]) * t + b[place]


def _over_vectors(eta: Array, covariance: Array) -> Array:
    """Multinomial probabilities. Each odds is a row's factor times a node's, so that the rows
    which share a covariance take two matrix products and no further exponentials."""
    M, shape = len(eta), np.broadcast_shapes(eta.shape[1:], covariance.shape[2:])
    root = semidefinite_root(np.moveaxis(covariance, (0, 1), (-2, -1)))
    nodes, weights = vector_rule(root)
    logits = np.concatenate([np.zeros((1, *shape)), np.broadcast_to(eta, (M, *shape))])
    axes = (2, 1, 0) if root.shape[0] == 1 < root.shape[1] else (1, 2, 0)
    odds = np.exp(logits - logits.max(0)).transpose(axes)
    roots = np.pad(root.reshape(-1, M, M), ((0, 0), (1, 0), (0, 0)))
    if not odds.size:
        return logits
    shared = odds.reshape(len(roots), -1, M + 1)
    out, size = np.empty(shared.shape), max(_CELLS // len(weights), 8)
    for some in slices(len(roots), size // shared.shape[1]):
        factors = np.exp(roots[some] @ nodes)
        weighted = (factors * weights).mT
        for columns in slices(shared.shape[1], size):
            block = some, columns
            out[block] = shared[block] * (np.reciprocal(shared[block] @ factors) @ weighted)
    return out.reshape(odds.shape).transpose(np.argsort(axes))
