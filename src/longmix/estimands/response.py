"""Each row's mean response at a level, as a function of its linear predictor and theta.

The level says which random effects are averaged over: all ("population"), none ("typical"), or
those of levels that the fit never saw ("unit"). Effects that are known belong in eta.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from longmix.arrays import Array, Codes, differences
from longmix.covariance import Cholesky, Kernel
from longmix.design import RandomTerm, Rows, TermRows
from longmix.estimands.averaging import averaged_mean
from longmix.likelihood.centring import Loss, shared
from longmix.likelihood.marginal.blocks import Dispersion, PredictorBlock
from longmix.likelihood.marginal.density import other_predictors
from longmix.likelihood.model import Model
from longmix.parallel import add_up

LEVELS = ("unit", "typical", "population")

Pairs = tuple[Codes, Codes]

_STEP = 1e-4


def is_linear(model: Model) -> bool:
    """Whether the mean response is the linear predictor itself."""
    return model.family.link.is_identity and not model.family.inflated


def response_mean(
    model: Model, rows: Rows, eta: Array, theta: Array, level: str, further: Array | None = None
) -> Array:
    """(K, B, n) for eta (means, B, n) and theta (B, q), where either may have 1 for B.

    K is the number of categories of an ordinal or multinomial response, and otherwise 1.
    ``further``, (B, n), is a variance of each predictor to average over besides the level's.
    """
    if is_linear(model):
        return eta
    covariance = effect_covariance(model, rows, theta, level)
    if further is not None and further.any():
        own = np.multiply.outer(np.eye(len(eta)), further)
        covariance = own if covariance is None else covariance + own
    return averaged_mean(model.family, eta, covariance, mean_predictors(model, rows, theta))


def mean_predictors(model: Model, rows: Rows, theta: Array) -> list[Array]:
    """The predictors besides eta that the mean depends on: all but a dispersion."""
    return other_predictors(model, rows, theta)[model.family.dispersion is not None :]


def effect_covariance(
    model: Model, rows: Rows, theta: Array, level: str, pairs: Pairs | None = None
) -> Array | None:
    """The covariance of the effects that a level averages over; None if there are none.

    It is (means, means, B, n or 1) within each row, or (means, means, B, pairs) between rows.
    """
    parts = [part for _, part in term_covariances(model, rows, theta, level, pairs)]
    return add_up(parts) if parts else None


def term_covariances(
    model: Model, rows: Rows, theta: Array, level: str, pairs: Pairs | None = None
) -> Iterator[tuple[RandomTerm, Array]]:
    """``effect_covariance`` for each term that adds to it."""
    pieces = zip(model.term_pieces(theta), rows.random, strict=False)
    for (term, block, piece), coded in pieces if level != "typical" else ():
        unseen = coded.group >= term.factor.size if level == "unit" else np.ones(1, bool)
        if not unseen.any():
            continue
        part = model.scale**2 * _term_covariance(term, block, coded, piece, model.n_means, pairs)
        if pairs is not None:
            part = part * shared(term, coded.group[pairs[0]], coded.group[pairs[1]])
        elif term.ties_levels and level == "population":
            # The population is that of the fitted levels, whichever level the row has.
            part = part * (1 - 1 / term.factor.size)
        yield term, part if unseen.all() else np.where(unseen, part, 0.0)


def _term_covariance(
    term: RandomTerm,
    block: Cholesky | Kernel,
    coded: TermRows,
    theta: Array,
    M: int,
    pairs: Pairs | None,
) -> Array:
    assert coded.Z is not None
    Z, every = coded.Z.T, slice(None)
    a, b = pairs or (every, every)
    if pairs is None and (Z[:, :1] == Z).all():
        Z = Z[:, :1]
    if isinstance(block, Cholesky):
        L = block.factor(theta).reshape(len(theta), M, len(Z), -1)
        left = L.mT @ Z[:, a]
        return np.einsum("bikn,bjkn->ijbn", left, left if pairs is None else L.mT @ Z[:, b])
    if coded.sites is None:
        entries = np.exp(2 * theta[:, :1])
    else:
        entries = block.entries(theta, block.pairs(coded.sites[a], coded.sites[b]))
        if term.is_centred_process:
            numbers = np.arange(len(coded.group))
            entries = entries - Loss(term, block, coded, numbers[a], numbers[b])(theta)
    return np.multiply.outer(np.eye(M), entries * Z[0, a] * Z[0, b])


@dataclass(frozen=True, eq=False)
class Linearised:
    """Means at one point, (K, n), with their derivatives."""

    value: Array
    by_eta: Array
    """(K, means, n)."""
    by_theta: Array
    """(K, q, n), with q = 0 where no mean depends on theta."""

    def jacobian(self, X: Array) -> Array:
        """In (beta, theta), (K, n, P + q)."""
        by_beta = self.by_eta.mT[..., None] * X[:, None]
        return np.concatenate([by_beta.reshape(*self.value.shape, -1), self.by_theta.mT], -1)

    def averaged(self, X: Array, weights: Array) -> tuple[Array, Array]:
        """The weighted sum of each run of len(weights) rows, (K, runs), and its Jacobian."""
        K, runs, size = len(self.value), len(X) // len(weights), len(weights)

        def by_run(values: Array) -> Array:
            return values.reshape(K, values.shape[1], runs, size).swapaxes(1, 2)

        by_beta = (by_run(self.by_eta) * weights) @ X.reshape(runs, size, -1)
        jacobian = np.dstack([by_beta.reshape(K, runs, -1), by_run(self.by_theta) @ weights])
        return self.value.reshape(K, runs, size) @ weights, jacobian


def linearise(model: Model, rows: Rows, eta: Array, theta: Array, level: str) -> Linearised:
    """``response_mean`` at eta, (means, n), and theta, (q,), with central differences."""
    if is_linear(model):
        return Linearised(eta, np.ones((1, *eta.shape)), np.zeros((1, 0, rows.n)))
    step = _STEP if model.family.link.unit_free else _STEP * (np.abs(eta).mean() or 1.0)

    def along_eta(shifts: Array) -> Array:
        moved = eta[:, None] + shifts.T[..., None]
        return response_mean(model, rows, moved, theta[None], level).swapaxes(0, 1)

    def along_theta(place: int, shifts: Array) -> Array:
        moved = theta + shifts * (np.arange(len(theta)) == place)
        return response_mean(model, rows, eta[:, None], moved, level).swapaxes(0, 1)

    origin = np.zeros((1, len(eta)))
    value, by_eta = along_eta(origin)[0], differences(along_eta, origin, step)[0].swapaxes(0, 1)
    places = _influential(model, effect_covariance(model, rows, theta[None], level) is not None)
    by_theta = np.zeros((len(value), len(theta) if places else 0, rows.n))
    for place in places:
        by_theta[:, place] = differences(partial(along_theta, place), origin[:, :1], _STEP)[0, 0]
    return Linearised(value, by_eta, by_theta)


def _influential(model: Model, averaging: bool) -> list[int]:
    """The places in theta that means depend on."""
    averaging &= not model.family.link.is_identity
    return [
        place
        for block, own in model.placed
        if (averaging and block in model.terms)
        or (isinstance(block, PredictorBlock) and not isinstance(block, Dispersion))
        for place in range(own.start, own.stop)
    ]
