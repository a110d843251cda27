"""Further starts, in the places where a Gaussian likelihood's other maxima lie."""

from collections.abc import Iterator

import numpy as np

from longmix.arrays import Array, Mask
from longmix.covariance import Cholesky, Kernel, Residual
from longmix.likelihood.model import Model

CHEAP_WORK = 12_000
"""Up to these rows times parameters, second maxima are plausible and rivals cost little."""
_STRENGTHS = (0.1, 0.9, 0.99, -0.25, -0.55, -0.85)
_MOST_SIGNS = 8
_SCATTERED, _NEARBY = 24, 12


def rival_starts(model: Model, theta: Array, best: Array, serial: bool = True) -> Array:
    """Starts unlike the first, ``theta``, and the maximum that it led to, ``best``.

    Both are (..., q), and the result is (..., starts, q). Without ``serial``, none has other
    serial correlations than the first.
    """
    first, best = np.atleast_2d(theta, best)
    rivals = [*_shared_otherwise(model, first)]
    if serial:
        rivals += _correlated_otherwise(model, first, best)
    by_response = np.reshape(rivals, (-1, *first.shape)).swapaxes(0, 1)
    return by_response.reshape(*theta.shape[:-1], -1, first.shape[1])


def scattered_starts(model: Model, theta: Array) -> Array:
    """Starts far and wide, (responses, starts, q), for maxima that lie in no foreseen place.

    They are the same for every fit. The terms take any size and shape, the correlations any
    value, and the other SDs move together, from their values in ``theta`` or from the total.
    """
    rng = np.random.default_rng(0)
    z, sizes = rng.standard_normal((2, _SCATTERED, theta.shape[1]))
    together = rng.standard_normal((_SCATTERED, 1))
    loadings = z * np.exp(0.7 * sizes - 0.5 - 0.5 * together)
    anchors = np.where(np.arange(_SCATTERED)[:, None] % 3, theta[:, None], -0.7)
    log_sds = anchors - 0.5 + 1.3 * together + 0.5 * z
    return np.where(model.is_loading, loadings, np.where(model.is_log_sd, log_sds, 1.3 * z))


def nearby_starts(model: Model, best: Array) -> Array:
    """Starts scattered about a maximum, (responses, starts, q), on the scale of its noise.

    Beside one large effect, small ones may take the place of the noise.
    """
    z = np.random.default_rng(1).standard_normal((_NEARBY, best.shape[1]))
    noise = np.exp(best[:, model.is_log_sd].max(1))[:, None, None]
    quieter = np.linspace(0, 2.5, _NEARBY)[:, None]
    moves = np.where(model.is_loading, 2 * noise * z, np.where(model.is_log_sd, z / 2 - quieter, z))
    return np.where(model.is_loading, best[:, None], np.clip(best[:, None], -9, 3)) + moves


def silenced_starts(model: Model, theta: Array) -> Array:
    """``theta``, (responses, q), with each occasion's residual in turn nearly gone.

    Random effects can pass through a unit's value at one occasion for each of them, and every
    choice of those occasions may be a maximum.
    """
    own = model.is_residual_sd
    axes = np.eye(len(own))[own & (own.sum() > 1) & bool(model.terms)]
    return theta[:, None] - 3 * axes


def _shared_otherwise(model: Model, theta: Array) -> Iterator[Array]:
    """The variance moved between the terms and the residual, and terms of rank one."""
    terms = range(len(model.terms))
    if not terms:
        return
    for shrunk in dict.fromkeys([tuple(terms), *((i,) for i in terms)]):
        yield _balanced(model, _rescaled(model, theta, dict.fromkeys(shrunk, 0.02)), theta)
    grown = _rescaled(model, theta, dict.fromkeys(terms, 1.5) | {len(terms): 0.8})
    for block, place in model.placed_terms:
        if isinstance(block, Cholesky):
            grown[:, place] = 1.5 * block.start() + np.abs(grown[:, place]) / 2
            for piece in _rank_one(block, theta[:, place]) if block.k > 1 else ():
                rival = theta.copy()
                rival[:, place] = piece
                yield _balanced(model, rival, theta)
    yield grown


def _correlated_otherwise(model: Model, theta: Array, best: Array) -> Iterator[Array]:
    """Other serial correlations: with the variances as they are, and with most in that block."""
    last = len(model.terms)
    floor = best[:, model.is_log_sd].max(1, keepdims=True) - 2
    revived = np.where(model.is_log_sd, np.maximum(best, floor), best)
    for i, (block, place) in enumerate(model.placed):
        serial = model.is_serial[place]
        if not (serial.any() and isinstance(block, Kernel | Residual)):
            continue
        others = {j: 0.3 if j == last else 0.1 for j in range(last + 1) if j != i}
        for strength in _STRENGTHS:
            start, rival = block.start(strength, 0.8), _rescaled(model, theta, others)
            rival[:, place] = start
            yield rival
            if last:
                rival = revived.copy()
                rival[:, place] = np.where(serial, start, revived[:, place])
                yield rival
        if 0 < last == i:
            yield from _persistent(model, best, serial)
    signed = np.array([(p.role, p.kind) == ("serial", "correlation") for p in model.parameters])
    if signed.sum() <= _MOST_SIGNS:
        # With one SD for all occasions, a correlation's likelihood may have a mode of each sign.
        yield from (best * (1 - 2 * axis) for axis in np.eye(len(signed))[signed])


def _persistent(model: Model, best: Array, serial: Mask) -> Iterator[Array]:
    """Residuals so large and so correlated that they act as random intercepts.

    1 - tanh(theta) falls as exp(-2 theta), so a step keeps its variance if theta follows log SD.
    """
    place, rival = model.slices[-1], best.copy()
    own, is_sd = best[:, place], model.is_log_sd[place]
    rise = np.clip(np.log(0.6) - np.median(own[:, is_sd], axis=1, keepdims=True), 1, 8)
    rival[:, place] = np.where(is_sd, np.log(0.6), np.where(serial, np.abs(own) + rise, own))
    yield rival
    # The same with nothing left to the terms. A nugget or a moving average then gives the noise.
    assert model.residual is not None
    kernel, nugget = model.residual.kernel, np.zeros(best.shape[1], bool)
    nugget[place][: kernel.size] = kernel.is_nugget
    alone, first = np.where(model.is_loading, 0.02 * best, best), place.start + serial.argmax()
    alone[:, place] = np.where(is_sd, 0.0, alone[:, place])
    alone[:, first] = rival[:, first] + (3 if nugget.any() else 0)
    yield np.where(nugget, -2 * rise, alone)


def _rescaled(model: Model, theta: Array, multiples: dict[int, float]) -> Array:
    """theta with some blocks' SDs multiplied."""
    by = np.ones(theta.shape[1])
    for i, multiple in multiples.items():
        by[model.slices[i]] = multiple
    return theta * by**model.is_loading + np.log(by) * model.is_log_sd


def _balanced(model: Model, rival: Array, theta: Array) -> Array:
    """A rival whose residual takes up the variance that its ordinary terms have lost."""
    place = model.slices[-1]
    lost = np.maximum((theta**2 - rival**2) @ model.is_loading, 0)
    growth = np.log1p(lost * np.exp(-2 * theta[:, place.start])) / 2
    rival[:, place] += growth[:, None] * model.is_log_sd[place]
    return rival


def _rank_one(block: Cholesky, theta: Array) -> Array:
    """Nearly singular versions of a term, (starts, B, size): along its axes, and between them."""
    D, mixes = block.matrix(theta), np.eye(block.k)
    if block.size > block.k:
        between = (mixes[-1] + np.vstack([mixes[:-1], -mixes[:-1]])) / np.sqrt(2)
        directions = np.vstack([mixes, between]) @ np.linalg.eigh(D)[1].mT
    else:
        directions = np.broadcast_to(mixes, D.shape)
    variances = np.maximum((directions @ D * directions).sum(-1), 0.05)[..., None, None]
    shapes = variances * (directions[..., None] * directions[..., None, :] + 1e-3 * mixes)
    pieces = block.from_matrix(shapes.reshape(-1, block.k, block.k))
    return pieces.reshape(len(theta), -1, block.size).swapaxes(0, 1)
