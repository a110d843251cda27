"""Which prior each parameter of theta gets: the stated one, R-INLA's, or the default.

Defaults apply to working parameters, which have no units and no origin.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from longmix.covariance import (
    Block,
    Cholesky,
    Kernel,
    Parameter,
    Sites,
    Structure,
    kernel_of,
)
from longmix.errors import ModelError
from longmix.likelihood.model import Model
from longmix.posterior.coefficients import WIDTH
from longmix.posterior.coordinates import (
    BlockPrior,
    Coordinate,
    Exchangeable,
    Folded,
    ThresholdPrior,
    WishartPrior,
    partial_priors,
)
from longmix.posterior.stated import Stated
from longmix.priors import LKJ, Flat, GammaPrecision, HalfT, Normal, Prior, Wishart

_DF = 3
_INLA_SD, _INLA_CORRELATION = GammaPrecision(1, 5e-5), Normal(0, precision=0.15)
_DEFAULT_SDS = {"serial": 1.5, "dispersion": WIDTH, "inflation": WIDTH}
_SLOTS = {"inflation": "zero_inflation", "threshold": "intercept"}
_RANGES = {
    "sd": "an SD: try HalfNormal, HalfT, PC or GammaPrecision",
    "positive": "a positive number: try LogNormal, Gamma or HalfNormal",
    "correlation": "a correlation: try LKJ, Flat, or Normal for log((1 + ρ)/(1 − ρ))",
    "proportion": "a proportion: try Flat, or Normal for its logit",
    "real": "a coefficient: try Normal",
}
_SCALES = {"correlation": " on log((1 + ρ)/(1 − ρ))", "proportion": " on its logit"}


def block_prior(model: Model, block: Block, stated: Stated, spread: float) -> BlockPrior:
    """``spread`` is the response's, in working units."""
    if isinstance(block, Cholesky):
        return _for_effects(block, stated, spread, model.scale)
    if block.parameters[0].role == "threshold":
        return _for_thresholds(model, block, stated)
    kernel = kernel_of(block)
    matrices = _correlation_matrices(kernel) if kernel else ()
    spread = spread / _walk_spread(kernel) if kernel else 1.0
    whole = {j for place, _ in matrices for j in range(place.start, place.stop)}
    found = {j: _single(block, j, stated, spread) for j in range(block.size) if j not in whole}
    for place, m in matrices:
        prior = _stated_correlation(block.parameters[place], stated)
        found |= dict(enumerate(_partials(prior, m, stated), place.start))
    for j in np.flatnonzero(~kernel.is_sd).tolist() if kernel else ():
        assert kernel is not None
        structure = kernel.structures[j // kernel.width]
        if structure.exchangeable:
            found[j] = _exchangeable(found[j], structure)
        elif structure.mirror is not None and structure.markov:
            one = found[j]
            found[j] = Coordinate(
                Folded(one.prior, one.kind), "proportion", True, f"{one.text}, without its sign"
            )
    return BlockPrior(block, tuple(found[j] for j in range(block.size)), matrices)


def with_stated_priors(prior: BlockPrior, stated: Stated) -> list[str]:
    """The names of the block's parameters whose priors the user chose."""
    parameters = prior.view.parameters
    given: dict[str, Prior | None] = {}
    for place, _ in prior.matrices:
        own = parameters[place]
        given |= dict.fromkeys((p.name for p in own), _stated_correlation(own, stated))
    given |= {p.name: _find(p, stated) for p in parameters if p.name not in given}
    covers_all = prior.joint and any(given.values())
    return [name for name, found in given.items() if found or covers_all]


def _exchangeable(coordinate: Coordinate, structure: Structure) -> Coordinate:
    """A prior for all of (-1, 1), on the part that a correlation shared by all pairs can reach."""
    if not (coordinate.natural and coordinate.kind == "correlation"):
        return coordinate
    low = float(structure.natural(np.full((1, 1), -np.inf))[0, 0])
    if low == -1:
        return coordinate
    prior, neutral = (Exchangeable.normalised(x, low) for x in (coordinate.prior, Flat()))
    return Coordinate(prior, "correlation", False, f"{coordinate.text}, above {low:.3g}", neutral)


def _for_effects(block: Cholesky, stated: Stated, spread: float, scale: float) -> BlockPrior:
    k, correlated = block.k, block.size > block.k
    sds = [_find(parameter, stated) for parameter in block.parameters[:k]]
    correlation = _stated_correlation(block.parameters[k:], stated) if correlated else None
    m = k // block.sets
    pairs = m * (m - 1) // 2
    matrices = tuple((slice(j, j + pairs), m) for j in range(k, block.size, pairs or 1))
    given = [prior for prior in (*sds, correlation) if prior is not None]
    if correlated and block.sets == 1 and (wishart := _wishart(block, given, stated)):
        joint = Coordinate(wishart, "sd", True, f"{wishart} on the precision matrix")
        partials = [replace(c, prior=wishart, text=joint.text) for c in _partials(None, k, stated)]
        return WishartPrior(block, (*[joint] * k, *partials), matrices)
    if given or stated.inla:
        view, scales, remark = block, spread * np.linalg.norm(block.basis, axis=1), ""
    else:
        view = Cholesky(block.name, block.effects, scale * np.eye(k), True, m)
        plain = block.effects == ("Intercept",)
        scales, remark = np.full(k, spread * scale), "" if plain else ", standardised"
    coordinates = []
    for parameter, prior, width in zip(block.parameters, sds, scales, strict=False):
        default = HalfT(_DF, width)
        chosen = prior or (_INLA_SD if stated.inla else default)
        coordinate = _natural(parameter, chosen)
        text = f"{default}{remark} (default)" if chosen is default else coordinate.text
        coordinates.append(replace(coordinate, text=text))
    if correlated:
        coordinates += _partials(correlation, m, stated, remark) * block.sets
    return BlockPrior(view, tuple(coordinates), matrices)


def _wishart(block: Cholesky, given: list[Prior], stated: Stated) -> Wishart | None:
    """The one prior for a correlated term's whole covariance matrix, if it has such."""
    if not given and stated.inla:
        return Wishart(block.size + 1)
    found = next((prior for prior in given if isinstance(prior, Wishart)), None)
    if found is None:
        return None
    if any(prior != found for prior in given):
        raise ModelError(
            f"{found} covers both the SDs and the correlations of {block.name}'s effects, but "
            "they have another prior too. Keep one, or give dicts by grouping factor."
        )
    found.matrix(block.k)
    return found


def _single(block: Block, j: int, stated: Stated, spread: float) -> Coordinate:
    parameter = block.parameters[j]
    prior, kind, role = _find(parameter, stated), parameter.kind, parameter.role
    # ARMA coefficients have a joint range, but their partial autocorrelations do not.
    partial = role == "serial" and kind == "real"
    if prior is None and stated.inla:
        prior = _INLA_CORRELATION if kind == "correlation" or partial else None
        prior = _INLA_SD if kind == "sd" else prior
    if prior is not None and partial:
        found = _natural(replace(parameter, kind="correlation"), prior)
        return replace(found, natural=False, text=f"{found.text}, for a partial autocorrelation")
    if prior is not None:
        return _natural(parameter, prior)
    theta = np.zeros((3, block.size))
    if kind == "sd":
        theta[:, j] = np.log(spread)
        text = f"{HalfT(_DF, block.natural(theta)[0, j])} (default)"
        return Coordinate(HalfT(_DF, spread), "sd", False, text)
    slope = kind == "real" and role == "dispersion"
    prior = Normal(0, sd=1.0 if slope else _DEFAULT_SDS[role])
    theta[:, j] = 1.96 * prior.sd * np.array([-1, 0, 1])
    low, _, high = np.sort(block.natural(theta)[:, j])
    reach = "standardised" if kind == "real" else f"95% from {low:.3g} to {high:.3g}"
    return Coordinate(prior, "real", False, f"{prior} on the working scale, {reach} (default)")


def _for_thresholds(model: Model, block: Block, stated: Stated) -> ThresholdPrior:
    priors = [_find(p, stated) or (Flat() if stated.inla else None) for p in block.parameters]
    if len(set(priors)) > 1:
        raise ModelError("Thresholds are ordered, so they share one prior. Give intercept= one.")
    if priors[0] is None:
        prior = Normal(0, sd=2 * WIDTH)
        text = f"{prior}, in order, at the covariates' means (default)"
        return ThresholdPrior(block, (Coordinate(prior, "real", False, text),) * block.size)
    coordinate = Coordinate(priors[0], "real", False, f"{priors[0]}, in order")
    return ThresholdPrior(block, (coordinate,) * block.size, shift=model.threshold_shift)


def _find(parameter: Parameter, stated: Stated) -> Prior | None:
    role, subject = parameter.role, parameter.subject
    # A factor's own name covers all its SDs, so the intercept's alone needs the full name.
    names = (parameter.name, subject if subject != parameter.factor else None, parameter.factor)
    return stated.find(_SLOTS.get(role, role), *names)


def _natural(parameter: Parameter, prior: Prior) -> Coordinate:
    kind = parameter.kind
    if kind not in prior.kinds:
        raise ModelError(f"{prior} does not suit {parameter.name}, which is {_RANGES[kind]}.")
    prior.log_density(np.zeros(1), kind)
    return Coordinate(prior, kind, True, _text(prior, kind))


def _text(prior: Prior, kind: str) -> str:
    return str(prior) + (_SCALES.get(kind, "") if isinstance(prior, Normal) else "")


def _stated_correlation(parameters: Sequence[Parameter], stated: Stated) -> Prior | None:
    first = parameters[0]
    single = first.name if len(parameters) == 1 else None
    return stated.find("correlation", single, first.factor or "residual")


def _partials(prior: Prior | None, m: int, stated: Stated, remark: str = "") -> list[Coordinate]:
    if isinstance(prior, Wishart):
        raise ModelError(
            f"{prior} is for terms such as (time | id). For us(), give correlation=LKJ(...)."
        )
    if prior is None and not stated.inla:
        remark += " (default)"
    prior = prior or (_INLA_CORRELATION if stated.inla else LKJ(2))
    text = _text(prior, "correlation")
    if m > 2 and isinstance(prior, Normal):
        text += ", partial"
    pairs = zip(partial_priors(prior, m), partial_priors(Flat(), m), strict=True)
    return [Coordinate(own, "correlation", True, text + remark, flat) for own, flat in pairs]


def _correlation_matrices(kernel: Kernel) -> tuple[tuple[slice, int], ...]:
    """Where a structure has a free correlation for every pair of occasions."""
    m = len(kernel.structure.occasions.labels)
    if not kernel.structure.free_matrix or m < 2:
        return ()
    starts = range(0, kernel.size, kernel.width)
    return tuple((slice(start + kernel.sds, start + kernel.width), m) for start in starts)


def _walk_spread(kernel: Kernel) -> float:
    """The typical SD of a walk whose steps have SD 1, about its mean or its trend."""
    structure = kernel.structure
    if not structure.walk:
        return 1.0
    sites = Sites(np.unique(np.linspace(0, structure.occasions.extent, 11).round())[None])
    return float(np.sqrt(structure.gaps(sites, sites).mean()))
