"""Many responses on one design, as batches through the same algebra."""

from copy import copy
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Mask
from longmix.covariance import Cholesky
from longmix.design import TermRows
from longmix.likelihood.chart import Chart
from longmix.likelihood.gaussian.climbing import (
    FEW_LEVELS,
    UNEVEN,
    Climber,
    is_sharp,
    newton_step,
    settled,
)
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.gaussian.search import ROUNDING
from longmix.likelihood.gaussian.starts import moment_start
from longmix.likelihood.model import Model
from longmix.linalg.panels import find_runs
from longmix.parallel import LocalChunks, map_threads

# A batch holds about this many numbers of F = [X y], or of the blocks' tangents.
_BATCH_CELLS = 2**20


class Maxima(NamedTuple):
    """A row a response. Only those that are ``done`` hold anything; fit the others one by one."""

    done: Mask
    """Converged to a sharp maximum, with every column of X estimable."""
    nobs: Array
    loglik: Array
    beta: Array
    """Working coefficients, (R, p)."""
    scale: Array
    theta: Array
    """For the response over its own ``scale``."""
    natural: Array
    C: Array
    """Cov(beta) / scale², (R, p, p)."""
    slopes: Array
    """dC / dtheta, (R, q, p, p)."""
    information: Array
    """Observed, over theta, (R, q, q)."""


def batch_size(likelihood: GaussianLikelihood) -> int:
    """How many responses make a batch; 0 if this design is fitted one response at a time."""
    part: Part = likelihood.parts.map(lambda part: part)[0]
    width = len(part.columns)
    if part.compressible:
        # However long the table, responses gain by sharing its design.
        return max(_BATCH_CELLS // (part.rows.n * width), 5)
    if not part.solver.exact:
        return 0
    groups = [term.group for term in (*part.rows.random, part.rows.residual) if term]
    largest = max((np.bincount(group).max() for group in groups), default=1)
    return _BATCH_CELLS // (part.rows.n * (width + 4 * len(likelihood.model.parameters) * largest))


def takes_gaps(likelihood: GaussianLikelihood) -> bool:
    """Whether each response of a batch may have its own missing rows."""
    return likelihood.parts.map(lambda part: part.compressible)[0]


def on_boundary(model: Model, theta: Array) -> Mask:
    """Which rows of theta have a parameter at an end of its range."""
    ordinary = [block for block in model.terms if isinstance(block, Cholesky)]
    if model.residual is None or not model.residual.scalar or len(ordinary) < len(model.terms):
        return np.array([bool(model.boundary(point)) for point in theta], bool)
    # Only a singular factor can then be on the boundary, and a batch is tested at once.
    singular = np.zeros(len(theta), bool)
    for block, piece in zip(ordinary, model.split(theta), strict=False):
        singular |= block.ranks(piece, np.exp(theta[:, -1])) < block.k
    return singular


def maximise_many(likelihood: GaussianLikelihood, Y: Array) -> Maxima:
    """Fit each row of Y, (R, n), with NaN where it is missing. ``batch_size`` must be above 0.

    The likelihood lends its design and model, so its own response does not matter.
    """
    likelihood, Y = _unit_by_unit(likelihood, Y)
    sizes = [term.factor.size for term in likelihood.model.coding.random]
    if not (sizes and min(sizes) >= FEW_LEVELS and takes_gaps(likelihood)):
        return _in_batches(Y, likelihood, quick=False)
    # Most responses need three steps. The few that need twenty are pooled, not waited for.
    found = _in_batches(Y, likelihood, quick=True)
    if (left := ~found.done).any():
        for field, values in zip(found, _in_batches(Y[left], likelihood, quick=False), strict=True):
            field[left] = values
    return found


def _unit_by_unit(likelihood: GaussianLikelihood, Y: Array) -> tuple[GaussianLikelihood, Array]:
    """With each unit's rows together, which would otherwise be done again for every batch."""
    part: Part = likelihood.parts.map(lambda part: part)[0]
    terms = part.rows.random
    if not (part.compressible and terms) or (order := find_runs(terms[0].group).order) is None:
        return likelihood, Y
    other = copy(likelihood)
    other.parts = LocalChunks((Part(part.rows.take(order), part.model, likelihood.origin),))
    return other, Y.take(order, axis=1)


def _in_batches(Y: Array, likelihood: GaussianLikelihood, quick: bool) -> Maxima:
    batches = np.array_split(Y, -(-len(Y) // batch_size(likelihood)))
    with np.errstate(all="ignore"):
        found = map_threads(_batch, batches, likelihood, quick)
    return Maxima(*map(np.concatenate, zip(*found, strict=True)))


def _batch(Y: Array, template: GaussianLikelihood, quick: bool) -> Maxima:
    part: Part = template.parts.map(lambda part: part)[0]
    model, rows, p = template.model, part.rows, len(template.origin)
    Y = Y if rows.offset is None else Y - rows.offset
    observed, origin, standard, scale, usable = _standardised(Y, rows.X, part.compressible)
    thinned = np.zeros(len(Y), bool)
    for term in rows.random if not observed.all() else ():
        levels, depleted = _levels_left(term, observed, rows.weights)
        # Under ML a factor with one level left has a sharp maximum at zero, which means nothing.
        usable &= levels > 1
        thinned |= depleted
    # The template's coordinates would give so sparse a response other starts than its own.
    usable &= ~thinned | (observed.mean(1) > 1 / 3)
    likelihood = copy(template)
    part = part.with_responses(standard, None if observed.all() else observed)
    likelihood.parts, criterion = LocalChunks((part,)), template.criterion()
    climber = Climber(likelihood, criterion, Chart(model, {}))
    search = climber.plainest if quick else climber.highest
    found = search(moment_start(part), thinned=thinned)
    sharp = is_sharp(found)
    theta = model.folded(settled(model, found))
    profile, derivatives = likelihood.derivatives(theta, criterion, np.arange(len(Y)))
    information, gradient = criterion.hessian(profile, derivatives) / 2, derivatives.gradient / 2
    step = newton_step(information[sharp], gradient[sharp])
    sharp[sharp] = np.abs(step * gradient[sharp]).sum(1) < 1e-8
    C, n = profile.C[:, :p, :p], observed.sum(1)
    return Maxima(
        done=usable & sharp & (theta[:, model.is_log_sd] > np.log(ROUNDING)).all(1),
        nobs=n,
        loglik=-profile.deviance / 2 - template.constant(criterion.restricted, n, scale),
        beta=origin - scale[:, None] * profile.m[:, :p],
        scale=scale,
        theta=theta,
        natural=model.natural(theta) * (scale[:, None] / model.scale) ** model.is_sd,
        C=C,
        slopes=profile.slopes(derivatives.sensitivity),
        information=information,
    )


def _levels_left(term: TermRows, observed: Mask, weights: Array | None) -> tuple[Array, Mask]:
    """Each response's number of levels, and whether its gaps leave them few or uneven."""
    assert term.Z is not None
    (R, _), size = observed.shape, term.group.max() + 1
    cells = (term.group + size * np.arange(R)[:, None])[observed]
    squares = np.einsum("nk,nk->n", term.Z, term.Z) * (1.0 if weights is None else weights)
    information = np.bincount(cells, (observed * squares)[observed], R * size).reshape(R, size)
    levels = np.count_nonzero(np.bincount(cells, None, R * size).reshape(R, size), axis=1)
    uneven = information.max(1) * levels > UNEVEN * information.sum(1)
    return levels, ~observed.all(1) & (uneven | (levels < min(size, FEW_LEVELS)))


def _standardised(Y: Array, X: Array, gaps_allowed: bool) -> tuple[Mask, Array, Array, Array, Mask]:
    """Where Y is observed; its least-squares coefficients, scaled residuals and their scale.

    The last result says which responses a batch can fit. The others become complete noise.
    """
    (n, p), observed = X.shape, ~np.isnan(Y)
    usable = ~np.isinf(Y).any(1) & (observed.sum(1) > p + 1) & (gaps_allowed | observed.all(1))
    inverse = np.tile(np.eye(p) / n, (len(Y), 1, 1))
    if (gappy := np.flatnonzero(usable & ~observed.all(1))).size and p:
        values, axes = np.linalg.eigh((X.T * observed[gappy, None]) @ X)
        usable[gappy] = values[:, 0] > 1e-6 * n
        inverse[gappy] = (axes / np.maximum(values, 1e-6 * n)[:, None]) @ axes.mT
    origin, rest = np.zeros((len(Y), p)), np.where(observed & usable[:, None], Y, 0.0)
    # The second pass restores the digits that a large mean takes from the first.
    for _ in range(2):
        change = (inverse @ (rest @ X)[..., None])[..., 0]
        origin, rest = origin + change, (rest - change @ X.T) * observed
    scale = np.sqrt((rest**2).sum(1) / observed.sum(1))
    usable &= (scale > 1e-13 * np.linalg.norm(origin, axis=1)) & (np.abs(np.log10(scale)) < 80)
    rest /= scale[:, None]
    if not usable.all():
        rest[~usable], observed[~usable] = np.random.default_rng(0).standard_normal(n), True
    return observed, origin, rest, scale, usable
