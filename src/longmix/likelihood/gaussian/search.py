"""From the search for one response's maximum to its record, or the reason for its failure."""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from longmix.arrays import Array, Mask
from longmix.errors import ModelError, listing
from longmix.likelihood.chart import Chart
from longmix.likelihood.estimate import Constraint, Estimate
from longmix.likelihood.gaussian.backfitting import backfitted
from longmix.likelihood.gaussian.climbing import Climber, is_sharp
from longmix.likelihood.gaussian.criterion import Profile
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.gaussian.pilot import piloted
from longmix.likelihood.gaussian.starts import moment_start
from longmix.likelihood.gaussian.vanishing import floored_maximum
from longmix.likelihood.model import Model
from longmix.likelihood.optimiser import Objective, Search, minimise
from longmix.parallel import add_up

if TYPE_CHECKING:
    from longmix.likelihood.gaussian.likelihood import GaussianLikelihood

ROUNDING = 1e-11
"""A working residual SD this small measures rounding error."""
# Beyond this working value, a correlation's slope is lost in rounding.
_ROUNDED = 11.0
# With correlated errors a vanishing SD still counts in proportion, so it may have to stay lower.
_LEAST_RATIOS = (1e-5, 1e-7)
# Beyond this working value, a correlation matrix is practically singular.
_SINGULAR = 6.0
# With noise below this share of the total SD, rounding can hold a search at a saddle.
_FAINT_NOISE = 0.01
_NO_GAIN = 0.01
_SPIKE_NOTE = (
    "So few units have all the occasions that the likelihood also rises toward a singular "
    "residual covariance, which fits those units exactly. This is its highest regular maximum."
)


def search(
    likelihood: "GaussianLikelihood", constraint: Constraint, start: Estimate | None
) -> Estimate:
    model = likelihood.model
    criterion, chart = likelihood.criterion(constraint.contrast), Chart(model, constraint.hold)
    climber = Climber(likelihood, criterion, chart)
    with np.errstate(all="ignore"):
        if start is None:
            weighted, n = add_up(likelihood.parts.map(_weighted_start))
            first = piloted(likelihood, weighted / n)
        else:
            first = model.interior(start.theta)
        found = climber.highest(first[None], thorough=start is None)
        if not np.isfinite(found.value[0]):
            raise ModelError(_impossible(constraint))
        found = _off_saddle(climber, found)
        regular = _beside_spike(climber, first, found)
        found = regular or found
        theta, vanished, excess, axes = climber.end(found), np.zeros_like(chart.free), 0.0, None
        if floored := floored_maximum(climber, first, theta, found.converged[0], start is None):
            climber, found, theta, vanished, excess, axes = floored
        theta = model.folded(_lifted(climber, theta)[None], chart.free)[0]
        profile, gradient = _solution(climber, theta)
        endless = _endless(climber, theta, profile)
    # A latent process can stand in for the residual, and the likelihood then stays finite.
    latent = any(term.within for term in model.coding.random)
    converged = found.converged[0] and (latent or _least_residual_sd(model, theta)[1] > ROUNDING)
    converged = converged and not endless
    notes: tuple[str, ...] = () if regular is None else (_SPIKE_NOTE,)
    if not converged:
        notes = (endless or _failure(model, chart, found),)
    return Estimate(
        likelihood,
        method=likelihood.method,
        beta=likelihood.origin - model.scale * profile.m[:-1],
        theta=theta,
        vcov=model.scale**2 * profile.C[:-1, :-1],
        loglik=float((excess - profile.deviance) / 2 - likelihood.constant(criterion.restricted)),
        converged=bool(converged),
        evaluations=len(climber.history),
        constraint=constraint,
        notes=notes,
        gradient=gradient,
        regular=bool(is_sharp(found)[0]),
        vanished=tuple(compress(model.parameter_names, vanished)),
        axes=axes,
    )


def _weighted_start(part: Part) -> tuple[Array, int]:
    return part.rows.n * backfitted(part, moment_start(part)), part.rows.n


def _off_saddle(climber: Climber, found: Search) -> Search:
    """The search taken up again, if a loading vanished beside a term with nearly all the variance.

    The start is then far too large, and a Newton step from it lands on zero. Zero may be a saddle,
    but the first steps away from it gain less than the likelihood's rounding error.
    """
    model, chart = climber.model, climber.chart
    theta = chart.theta(found.x)[0]
    noise, revived = model.noise(theta), model.interior(theta, share=0.3)
    if not found.converged[0] or noise > _FAINT_NOISE or (revived == theta).all():
        return found
    again = minimise(_exact_objective(climber), chart.phi(revived[None]), radius=noise / 10)
    return again if again.value[0] < found.value[0] - _NO_GAIN else found


def _exact_objective(climber: Climber) -> Objective:
    likelihood, criterion = climber.likelihood, climber.criterion
    return climber.chart.restrict(lambda x, _: likelihood.evaluate(x, criterion, exact=True)[1])


def _beside_spike(climber: Climber, first: Array, found: Search) -> Search | None:
    """A sharp maximum, if the search has run up a spike at a singular matrix of correlations.

    With a parameter for each occasion or lag, there is such a spike whenever the units that have
    some set of occasions are no more than those occasions. It is no estimate.
    """
    model, chart = climber.model, climber.chart
    assert model.residual is not None
    singular = _is_residual_correlation(model) & (np.abs(chart.theta(found.x)[0]) > _SINGULAR)
    if not (model.residual.kernel.structure.needs_listed_occasions and singular.any()):
        return None
    theta = chart.theta(found.x)[0]
    if found.converged[0] and not _endless(climber, theta, _solution(climber, theta)[0]):
        return None
    starts = np.tile(first, (3, 1))
    starts[1:, model.slices[-1]] = [model.residual.start(x, 0.8) for x in (0.1, 0.5)]
    objective = _exact_objective(climber)
    ends = [minimise(objective, phi[None], most_steps=30, radius=0.2) for phi in chart.phi(starts)]
    sharp = [end for end in ends if is_sharp(end)[0]]
    return min(sharp, key=lambda end: end.value[0], default=None)


def _is_residual_correlation(model: Model) -> Mask:
    return np.array([p.role == "serial" and p.factor is None for p in model.parameters])


def _solution(climber: Climber, theta: Array) -> tuple[Profile, Array]:
    """The GLS solution and the gradient at one point, which the search has usually visited."""
    for points, profile, gradient in reversed(climber.history):
        for place in np.flatnonzero((points == theta).all(1)):
            return Profile(*(field[place] for field in profile)), gradient[place]
    profile, evaluation = climber.likelihood.evaluate(theta[None], climber.criterion)
    return Profile(*(field[0] for field in profile)), evaluation.gradient[0]


def _endless(climber: Climber, theta: Array, profile: Profile) -> str | None:
    """A sentence if the likelihood still rises where correlations have rounded to their limit."""
    model = climber.model
    extreme = _is_residual_correlation(model) & climber.chart.free & (np.abs(theta) > _ROUNDED)
    if not extreme.any():
        return None
    further = theta + extreme * np.sign(theta) / 2
    deviance = climber.likelihood.profile(further[None], climber.criterion).deviance[0]
    if not deviance < profile.deviance - 0.5:
        return None
    names = listing(p.name for p, yes in zip(model.parameters, extreme, strict=True) if yes)
    return (
        f"The likelihood grows without bound toward the limit of {names}: some of a unit's values "
        f"of {model.coding.response.name} follow exactly from its others. Check for repeated "
        "values, or a response that was centred within units."
    )


def _lifted(climber: Climber, theta: Array) -> Array:
    """theta with no residual SD far below the others, if that leaves the likelihood as it is.

    Random effects can stand in for one occasion's residual. The maximum is then on the boundary,
    and the search goes on to an SD too small to whiten by.
    """
    model = climber.model
    own = model.is_residual_sd
    floors = theta[own].max() + np.log(_LEAST_RATIOS)[:, None]
    low = own & climber.chart.free & (theta < floors)
    if not low.any():
        return theta
    points = np.vstack([np.where(low, floors, theta), theta])
    deviances = climber.likelihood.profile(points, climber.criterion).deviance
    same = np.abs(deviances - deviances[-1]) < 1e-3
    return points[same.argmax()] if same.any() else theta


def _least_residual_sd(model: Model, theta: Array) -> tuple[str, float]:
    assert model.residual is not None
    kernel = model.residual.kernel
    log_sds = np.where(kernel.is_sd, theta[model.slices[-1]][: kernel.size], np.inf)
    return kernel.parameters[log_sds.argmin()].name, float(np.exp(log_sds.min()))


def _failure(model: Model, chart: Chart, found: Search) -> str:
    """Why the search may have failed, from the direction in which it was still climbing."""
    theta = chart.theta(found.x)[0]
    name, sd = _least_residual_sd(model, theta)
    if sd < 1e-5:
        return (
            f"The likelihood grows without bound as {name} falls to zero: the model gives some "
            f"values of {model.coding.response.name} exactly. Simplify it, or check for "
            "repeated rows."
        )
    names = [p.name for p, free in zip(model.parameters, chart.free, strict=True) if free]
    steepest = [names[i] for i in np.argsort(-np.abs(found.gradient[0]))[:2]]
    return (
        f"The likelihood was still rising along {listing(steepest)} when the search stopped. With "
        "too few units it rises for ever toward a singular covariance: try a simpler structure. It "
        "does so too if some of a unit's values follow exactly from its others."
    )


def _impossible(constraint: Constraint) -> str:
    if constraint.hold:
        return (
            f"No covariance matrix has the held values of {listing(constraint.hold)}. Change them."
        )
    return (
        "The covariance matrix is singular at every starting value. Check for rows at almost the "
        "same time or place, or add nugget=True."
    )
