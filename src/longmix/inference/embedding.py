"""Whether one model is a special case of another, and if so where in its parameter space.

Names play no part. The smaller covariance, at a generic point, is matched by least squares over
many pairs of rows, and the larger model's parameters at the match show the boundaries it lies on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array, Codes
from longmix.covariance import Cholesky, Kernel, Residual
from longmix.covariance.blocks import VANISHED
from longmix.design import Rows
from longmix.inference.spans import Inclusion, coordinates, mean_inclusion, same_values
from longmix.likelihood.chart import Chart
from longmix.likelihood.entries import marginal_entries
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.model import Model, term_blocks

_PAIRS_A_FACTOR = 4_000
_MATCH = 1e-6


@dataclass(frozen=True)
class Edges:
    """How the smaller model lies on the larger one's boundary."""

    count: int = 0
    """Of the parameters under test that can move one way only."""
    regular: bool = True
    """False if others then drop out of the likelihood, as a process's rho does with its SD."""

    def __add__(self, other: "Edges") -> "Edges":
        return Edges(self.count + other.count, self.regular and other.regular)


@dataclass(frozen=True, eq=False)
class Nesting:
    mean: Inclusion
    others: int
    """How many more parameters the larger model has, beside fixed effects."""
    edges: Edges

    @property
    def df(self) -> int:
        return len(self.mean.L) + self.others


def nesting(small: Estimate, large: Estimate, a: Rows, b: Rows) -> Nesting | None:
    """None unless ``small`` is a special case. Their rows, a and b, are in the same order."""
    others = _free(large) - _free(small)
    mean = mean_inclusion(a, b, small.model.coding.fixed.centre is not None)
    if others < 0 or mean is None or (family := _family_edges(small, large, a, b)) is None:
        return None
    with np.errstate(all="ignore"):
        covariance = _covariance_edges(small, large, a, b)
    if covariance is None:
        return None
    means = large.model.n_means
    mean = Inclusion(np.kron(np.eye(means), mean.L).astype(float), np.tile(mean.origin, means))
    return Nesting(mean, others, family + Edges(means * covariance.count, covariance.regular))


def _free(estimate: Estimate) -> int:
    return len(estimate.theta) - len(estimate.constraint.hold)


def _family_edges(small: Estimate, large: Estimate, a: Rows, b: Rows) -> Edges | None:
    """For the response's distribution: its link, dispersion and zero inflation."""
    inner, outer, found = small.model.family, large.model.family, Edges()
    if inner.link.name != outer.link.name or inner.name not in (outer.name, outer.limit):
        return None
    if large.model.residual is not None:
        return found
    if not same_values(a.weights, b.weights):
        return None
    shared = _covariance_model(large)[1]
    for name, value in large.constraint.hold.items():
        if name not in shared and small.constraint.hold.get(name) != value:
            return None
    ones = np.ones((a.n, 1))
    spreads = [ones if rows.dispersion is None else rows.dispersion for rows in (a, b)]
    dispersion = (None if inner.name != outer.name else spreads[0], spreads[1])
    for few, many in (dispersion, (a.zero_inflation, b.zero_inflation)):
        if few is not None and (many is None or coordinates(few, many) is None):
            return None
        if few is None and many is not None:
            found += Edges(1, many.shape[1] == 1)
    return found


def _covariance_model(estimate: Estimate) -> tuple[Model, dict[str, float]]:
    """The blocks that make up one linear predictor's covariance, and what is held in them."""
    model = estimate.model
    if model.residual is None:
        model = replace(model, terms=term_blocks(model.coding, model.scale), others=())
    names = {parameter.name for parameter in model.parameters}
    return model, {name: x for name, x in estimate.constraint.hold.items() if name in names}


def _covariance_edges(small: Estimate, large: Estimate, a: Rows, b: Rows) -> Edges | None:
    (inner, held), (outer, hold) = _covariance_model(small), _covariance_model(large)
    if _flat_trends(inner) != _flat_trends(outer) or not outer.blocks:
        return None if inner.blocks or outer.blocks else Edges()
    rng, chart = np.random.default_rng(0), Chart(inner, held)
    pairs = _pairs([a, b], rng)
    jittered = _start(inner, 0.4) + rng.uniform(0, 0.1, len(inner.parameters))
    generic = chart.theta(chart.phi(jittered))
    target = _Covariances(inner, a, *pairs).values(generic) * (inner.scale / outer.scale) ** 2
    starts = _starts(inner, generic, outer)
    theta = _matched(Chart(outer, hold), _Covariances(outer, b, *pairs), target, starts)
    return None if theta is None else _edges(outer, theta, hold)


def _flat_trends(model: Model) -> int:
    """A second-order walk's trend has a flat prior, which no covariance describes."""
    return sum(isinstance(block, Kernel) and block.structure.walk > 1 for block in model.terms)


def _pairs(both: list[Rows], rng: Generator) -> tuple[Codes, Codes]:
    """Rows paired with themselves, and with near and far rows of each factor's levels."""
    n = both[0].n
    some = rng.permutation(n)[:_PAIRS_A_FACTOR]
    keys = [some * (n + 1)]
    for term in (term for rows in both for term in (*rows.random, rows.residual) if term):
        order = np.argsort(term.group, kind="stable")
        group, places = term.group[order], np.resize(rng.permutation(n), _PAIRS_A_FACTOR)
        low, high = (np.searchsorted(group, group[places], side) for side in ("left", "right"))
        partners = rng.integers(low, high)
        partners[::4] = np.minimum(places + 1, high - 1)[::4]
        pair = np.sort([order[places], order[partners]], axis=0)
        keys.append(pair[0] * n + pair[1])
    return np.divmod(np.unique(np.concatenate(keys)), n)


class _Covariances:
    """V at some pairs of rows, as a function of theta, (1, q)."""

    def __init__(self, model: Model, rows: Rows, first: Codes, second: Codes) -> None:
        self.model, self.parts = model, marginal_entries(model, rows, first, second)
        self.zeros = np.zeros(len(first))

    def values(self, theta: Array) -> Array:
        pieces = zip(self.parts, self.model.split(theta), strict=True)
        return sum((part.values(x)[0] for part, x in pieces), self.zeros)

    def tangents(self, theta: Array) -> Array:
        pieces = zip(self.parts, self.model.split(theta), strict=True)
        return np.vstack([part.tangents(x)[0] for part, x in pieces])


def _start(model: Model, strength: float) -> Array:
    serial = Kernel | Residual
    pieces = [x.start(strength) if isinstance(x, serial) else x.start() for x in model.blocks]
    return np.concatenate([np.zeros(0), *pieces])[None]


def _starts(inner: Model, generic: Array, outer: Model) -> Iterator[Array]:
    """First with the values of the parameters whose names are shared, which often is the match."""
    known = dict(zip((x.name for x in inner.parameters), inner.natural(generic)[0], strict=True))
    neutral = zip(outer.parameters, outer.natural(_start(outer, 0.3))[0], strict=True)
    yield outer.working(np.array([[known.get(x.name, value) for x, value in neutral]]))
    yield from (_start(outer, strength) for strength in (0.2, 0.8))


def _matched(chart: Chart, V: _Covariances, target: Array, starts: Iterator[Array]) -> Array | None:
    """theta at which the entries equal the target, even if only in a limit."""
    size = np.abs(target).max() or 1.0

    def misfit(phi: Array) -> Array:
        return (V.values(chart.theta(phi[None])) - target) / size

    def slopes(phi: Array) -> Array:
        tangents = V.tangents(chart.theta(phi[None]))
        return np.nan_to_num(chart.jacobian(phi[None])[0] @ tangents).T / size

    for start in starts:
        phi = chart.phi(start)[0]
        if not np.isfinite(misfit(phi)).all():
            continue
        if phi.size and np.abs(misfit(phi)).max() > _MATCH:
            from scipy.optimize import least_squares

            phi = least_squares(
                misfit, phi, slopes, ftol=1e-5, xtol=1e-13, gtol=None, max_nfev=80
            ).x
        if np.abs(misfit(phi)).max() < _MATCH:
            return chart.theta(phi[None])[0]
    return None


def _edges(model: Model, theta: Array, hold: dict[str, float]) -> Edges:
    found, stuck = Edges(), set(model.boundary(theta)) - set(hold)
    for block, piece in model.pieces(theta):
        own = [x for x in block.parameters if x.name in stuck]
        if own and isinstance(block, Cholesky):
            sizes = np.linalg.svd(block.factor(piece[None])[0], compute_uv=False)
            found += Edges(min(int((sizes < 10 * VANISHED).sum()), len(own)))
        elif sds := sum(x.kind == "sd" for x in own):
            found += Edges(sds, sds == len(own))
        else:
            found += Edges(len(own))
    return found
