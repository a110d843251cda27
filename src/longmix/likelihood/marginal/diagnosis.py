"""What a reader should know of where a search of the marginal likelihood ended."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Cholesky
from longmix.design import Rows
from longmix.errors import listing
from longmix.families import CHANCES
from longmix.likelihood.estimate import Constraint, Estimate
from longmix.likelihood.marginal.density import RowModel
from longmix.likelihood.marginal.surface import Climber, Summit
from longmix.likelihood.model import Model

if TYPE_CHECKING:
    from longmix.likelihood.marginal.likelihood import MarginalLikelihood

# A coefficient whose SE spans this many link units, over its column's spread, has no estimate.
_UNBOUNDED = 300.0
_SUSPECT = 10.0
# Laplace's bias exceeds a few percent of an SD with fewer binary rows or events to an effect.
_SPARSE = 10
# Effects of this many link units leave the link's own noise no part to play.
_OVERWHELMING = 8.0
# At this size a unit's likelihood is a step, which no Gauss-Hermite rule resolves.
_BEYOND_NODES = 50.0
# No measured quantity has an SD this large on the log scale.
_VAST = 25.0
# Noise whose log variance lies this far below the response's is rounding error.
_NO_NOISE = 40.0


def without_maximum(likelihood: "MarginalLikelihood", estimate: Estimate) -> str | None:
    """Why the end of a search is no maximum, where rounding or the nodes only made it seem one."""
    model, theta = estimate.model, estimate.theta
    name = model.coding.response.name
    # An inverse Gaussian density has a limit as its mean grows, and is flat on the way there.
    logged = model.family.support == "positive" and model.family.link.multiplies
    vast = model.scale * np.abs(theta[model.is_loading]).max(initial=0) > _VAST
    if logged and (vast or estimate.vcov.diagonal().max(initial=0) > _UNBOUNDED**2):
        return (
            f"The mean of {name} ran toward infinity, where the likelihood is flat. Use fewer "
            'random effects, or family="gamma", or model its log.'
        )
    if not model.family.discrete:
        first = model.slices[len(model.terms)].start
        sharpness = -2 * theta[first] if model.parameters[first].kind == "sd" else theta[first]
        held = model.parameters[first].name in estimate.constraint.hold
        bounded = held or likelihood.floor is not None
        return _exact_fit(name) if sharpness > _NO_NOISE and not bounded else None
    if not (model.terms and model.family.support in CHANCES) or estimate.constraint != Constraint():
        return None
    pieces = model.term_pieces(theta)
    sizes = [
        float(np.linalg.norm(x)) if isinstance(block, Cholesky) else 0 for _, block, x in pieces
    ]
    # Laplace's approximation, and a fixed number of nodes, have finite maxima of their own. Far
    # enough out they have many, which mean nothing.
    if max(sizes) < (_OVERWHELMING if len(likelihood.ladder) > 1 else _BEYOND_NODES):
        return None
    exactly = all(likelihood.design.parts.map(_foreseen, model, np.append(estimate.beta, theta)))
    if not exactly and max(sizes) < _BEYOND_NODES:
        return None
    term = model.coding.random[int(np.argmax(sizes))]
    return (
        f"The fixed effects and those of {term.factor.name} together predict "
        f"{'' if exactly else 'almost '}every value of {name} exactly (separation within units), "
        f"so the variance of {term.text} and the coefficients run toward infinity. This happens "
        "when units' states hardly change, or never change back. Model the changes with lag(), or "
        "use lx.gee, or lx.bayes, whose priors keep them finite."
    )


def _foreseen(rows: Rows, model: Model, x: Array) -> bool:
    """Whether, at the modes of the effects, every response is more likely than not."""
    from longmix.likelihood.marginal.laplace import LaplaceIntegrator

    effects = LaplaceIntegrator(rows, model).conditional(x).predictor(rows, variance=False)[0]
    density = RowModel(model, replace(rows, weights=None)).at(x)
    logs = density.log_density(density.fixed + effects)
    return bool((logs > np.log(0.5)).all())


def _exact_fit(name: str) -> str:
    return (
        f"The likelihood grows without bound, because the model gives some values of {name} "
        "exactly. Simplify it, or check for repeated rows."
    )


def unbounded_coefficients(estimate: Estimate) -> list[str]:
    """A note on coefficients that the likelihood sends to infinity, if there are any."""
    model = estimate.model
    if not (model.family.discrete and len(estimate.beta)):
        return []
    variances, axes = np.linalg.eigh(estimate.vcov / model.scale**2)
    endless = variances > _UNBOUNDED**2
    if model.family.support == "ordinal" and estimate.constraint.contrast is None:
        # Where cut points run off too, the error of differencing them passes for curvature.
        for place in np.flatnonzero(~endless & (variances > _SUSPECT**2)):
            endless[place] = _is_level_along(estimate, axes[:, place])
    loose = axes[:, endless]
    moves = np.abs(model.basis @ loose).max(1, initial=0) / np.linalg.norm(model.basis, axis=1)
    names = [n for n, move in zip(model.coefficient_names, moves, strict=True) if move > 1e-3]
    if not names:
        return []
    return [
        f"{listing(names)} {'have' if names[1:] else 'has'} no finite estimate, because "
        f"{model.coding.response.name} is predicted exactly in some rows, as in a level without "
        "events (quasi-separation). Ignore the size and the Wald test; the other estimates are "
        "valid."
    ]


def _is_level_along(estimate: Estimate, axis: Array) -> bool:
    """Whether the likelihood stays as high much further out along an axis of the coefficients."""
    further = Constraint(estimate.constraint.hold, (axis, 1.3 * axis @ estimate.beta))
    return estimate.likelihood.maximise(further, estimate).loglik > estimate.loglik - 1e-4


def poor_laplace(likelihood: "MarginalLikelihood", theta: Array) -> list[str]:
    """A note if some effects are large and yet rest on few binary rows or events each."""
    model, seen, sparse = likelihood.model, likelihood.outline, []
    if not model.family.discrete:
        return []
    counts = model.family.support == "count"
    evidence = 4 * seen.mean * seen.weight if counts else likelihood.design.nobs * seen.mean_trials
    for term, block, piece in model.term_pieces(theta):
        if isinstance(block, Cholesky):
            sd, effects = np.linalg.norm(piece), len(term.columns.names)
        else:
            sd, effects = np.exp(piece[block.is_sd].max()), len(block.structure.occasions.labels)
            effects = effects or likelihood.design.nobs // term.factor.size
        if sd > 0.7 and evidence < _SPARSE * effects * term.factor.size:
            sparse.append(term.text)
    if not sparse:
        return []
    remedy = (
        'quadrature="auto" gives the exact likelihood.'
        if likelihood.can_integrate
        else "Check the conclusions with a term that is integrated exactly, such as (1 | id)."
    )
    return [
        f"Laplace's approximation is poor for data like these, with few "
        f"{'events' if counts else 'categorical rows'} to each effect of {listing(sparse)}: it can "
        f"bias SDs and coefficients. {remedy}"
    ]


def failure(climber: Climber, found: Summit) -> str:
    """Why the search may have failed, from where it was and where it was heading."""
    model, link = climber.model, climber.model.family.link
    name, theta = model.coding.response.name, climber.x(found.point)[climber.surface.lead :]
    if not model.family.discrete and abs(theta[model.slices[len(model.terms)].start]) > 20:
        return _exact_fit(name)
    laplace = bool(model.terms) and found.nodes == 1
    pole = laplace and found.at_pole and model.family.support not in CHANCES
    bounded = not link.unit_free or (link.multiplies and model.family.support == "binomial")
    if not model.family.has_usual_link and bounded and not (pole and model.family.inflated):
        return (
            f"The search was stopped by means at the edge of the range of {name}, which "
            f"link={link.name!r} does not keep them from. Use link={model.family.links[0]!r}."
        )
    if pole:
        return (
            "The search ran up a pole of Laplace's approximation, where some unit's likelihood "
            'is flat in its effects. Use quadrature="auto" if the terms are plain and nested, or '
            "try fewer random effects."
        )
    hessian = climber.evaluate(found.point, found.nodes, "exact").hessian
    structured = not all(isinstance(block, Cholesky) for block in model.terms)
    if structured and (hessian is None or not np.isfinite(hessian).all()):
        return (
            "The search ended where the covariance of the effects stops being positive definite. "
            "The data may be too few for it: try a structure with fewer parameters, such as ar1."
        )
    names = ["the fixed effects"] * climber.lead
    names += [p.name for p, free in zip(model.parameters, climber.chart.free, strict=True) if free]
    steepest = dict.fromkeys(names[place] for place in np.argsort(-np.abs(found.gradient))[:2])
    return (
        f"The likelihood was still rising along {listing(steepest)} when the search stopped. The "
        "data may be too few for this model: try fewer terms or random effects."
    )
