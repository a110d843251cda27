"""From a design and priors to the record of an integration, and back to its target."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from longmix.arrays import Array
from longmix.design import Design
from longmix.errors import ModelError
from longmix.likelihood.effects.flat import check_flat_parts
from longmix.likelihood.fitting import likelihood_for
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.identifiability import CHECKED_FIRST, check_identified
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.posterior import propriety
from longmix.posterior.generalised import PlainTarget, PropagatedTarget
from longmix.posterior.linear import LinearTarget
from longmix.posterior.nodes import Integration
from longmix.posterior.peaks import Peak, climb, find_peaks, recentred, tails
from longmix.posterior.quadrature import QuadratureTarget
from longmix.posterior.sampling import integrate
from longmix.posterior.target import Target
from longmix.priors import Priors
from longmix.simulation.sobol import normal_points

MOST_PARAMETERS = 500
"""Those that are sampled: all but a Gaussian model's coefficients."""

# A finer rule may change the log-likelihood's shape, and its level, by this much.
_SHAPE, _LEVEL = 0.01, 0.02
# Past both of these, in a unit's grid and in that times the rows, EP takes quadrature's place.
_LARGE_GRID, _LARGE_WORK = 130, 300_000
# Measured against quadrature, the correction from pairs leaves up to this share of itself.
_LEFT_BY_PAIRS = 0.12


@np.errstate(all="ignore")
def solve(design: Design, priors: Priors) -> tuple[Target, Integration]:
    likelihood = likelihood_for(design)
    target: Target
    if isinstance(likelihood, GaussianLikelihood):
        target = LinearTarget(likelihood, priors)
    else:
        assert isinstance(likelihood, MarginalLikelihood)
        target = PlainTarget(likelihood, priors, likelihood.first_guess())
    _check_size(target)
    check_flat_parts(target.model, design, fixed=False)
    propriety.check_flat_trends(target)
    propriety.check_plateaus(target)
    notes = propriety.check_sd_tails(target)
    if design.nobs <= CHECKED_FIRST:
        _check_identified(target)
    peaks, approximation = find_peaks(target), 0.0
    propriety.check_bounded(target, peaks[0])
    propriety.check_noise(target, peaks[0])
    if design.nobs > CHECKED_FIRST and np.linalg.eigvalsh(peaks[0].hessian)[0] < 25:
        _check_identified(target)
    if isinstance(target, PlainTarget) and target.model.terms:
        target, peaks, approximation = _beyond_laplace(target, peaks)
    found = integrate(target, peaks, tails(target, peaks[0]))
    found = replace(found, approximation=approximation, notes=(*found.notes, *notes))
    if isinstance(target, PlainTarget):
        nodes = target.nodes if isinstance(target, QuadratureTarget) else None
        found = replace(found, quadrature=nodes, centre=target.centre)
    return target, found


@np.errstate(all="ignore")
def rebuilt(design: Design, priors: Priors, integration: Integration) -> Target:
    """The target that an integration's nodes belong to."""
    likelihood, centre = likelihood_for(design), integration.centre
    if isinstance(likelihood, GaussianLikelihood):
        return LinearTarget(likelihood, priors)
    assert isinstance(likelihood, MarginalLikelihood) and centre is not None
    if integration.quadrature is not None:
        return QuadratureTarget(likelihood, priors, centre, integration.quadrature)
    return (PropagatedTarget if likelihood.model.terms else PlainTarget)(likelihood, priors, centre)


def _beyond_laplace(
    laplace: PlainTarget, peaks: list[Peak]
) -> tuple[PlainTarget, list[Peak], float]:
    """The accurate target, its modes, and the measure of its approximation."""
    likelihood, priors = laplace.likelihood, laplace.priors
    if likelihood.can_integrate:
        nodes, found = 0, peaks
        # The mode moves with the rule, and the rule that is needed with the mode.
        while (rule := _rule(laplace, found[0], nodes)) is not None:
            if rule[0] == nodes:
                centre = laplace.x(found[0].point[None])[0]
                return QuadratureTarget(likelihood, priors, centre, nodes), found, rule[1]
            nodes = rule[0]
            target = QuadratureTarget(likelihood, priors, laplace.centre, nodes)
            found = [(climb(target, peak.point[None]) or [peak])[0] for peak in found]
    rough = PropagatedTarget(likelihood, priors, laplace.x(peaks[0].point[None])[0])
    moved = [recentred(rough.log_density, peak) for peak in peaks]
    propagated = PropagatedTarget(likelihood, priors, laplace.x(moved[0].point[None])[0])
    return propagated, moved, _left_by_propagation(propagated, moved[0], peaks[0])


def _left_by_propagation(target: PropagatedTarget, peak: Peak, laplace: Peak) -> float:
    """An estimate of the error in the means, in posterior SDs, from the last correction made."""
    root, spread = peak.root, np.linalg.norm(peak.root, axis=1)
    if target.model.means:
        return float(np.abs((peak.point - laplace.point) / spread).max())
    up, down = target.parts(target.x(peak.point + np.vstack([root.T, -root.T])))[1].reshape(2, -1)
    return _LEFT_BY_PAIRS * float(np.abs(root @ np.nan_to_num(up - down) / 2 / spread).max())


def _rule(laplace: PlainTarget, peak: Peak, least: int) -> tuple[int, float] | None:
    """The fewest nodes a dimension that the next rule agrees with, and by how much it differs.

    A change of e in the log-likelihood, one SD from the mode, moves the mean by about e SDs.
    """
    likelihood, n = laplace.likelihood, laplace.design.nobs
    z = normal_points(0, 4, len(peak.point))
    x = laplace.x(peak.point + np.vstack([z, -z]) @ peak.root.T)

    def values(nodes: int) -> Array:
        return likelihood.logliks(x, nodes)

    ladder = [
        nodes for nodes in likelihood.ladder if nodes >= min(max(least, 3), likelihood.ladder[-2])
    ]
    coarse = values(ladder[0])
    for nodes, finer in pairwise(ladder):
        grid = nodes**likelihood.dimensions
        if grid > _LARGE_GRID and grid * n > _LARGE_WORK and likelihood.dimensions > 1:
            return None
        fine = values(finer)
        change, coarse = fine - coarse, fine
        change = change[np.isfinite(change)]
        if not change.size or (
            change.std() < _SHAPE and abs(change.mean()) < _LEVEL * max(n / 5000, 1)
        ):
            return max(nodes, least), float(change.std()) if change.size else 0.0
    return ladder[-1], float(change.std())


def _check_identified(target: Target) -> None:
    """Variances that only the priors could tell apart need priors that were meant to.

    So the rest must be identified once those that have stated priors are held, at any value.
    """
    model = target.model
    if model.terms or model.coding.residual:
        check_identified(model, target.design, dict.fromkeys(target.prior.stated, np.nan))


def _check_size(target: Target) -> None:
    count = target.lead + len(target.model.parameters)
    if not count:
        raise ModelError("This model has no parameters. Give it an intercept or another term.")
    if count > MOST_PARAMETERS:
        raise ModelError(
            f"The posterior has {count:,} parameters to integrate over, and the limit is "
            f"{MOST_PARAMETERS}. Make a factor with many levels random, choose a simpler "
            "covariance structure, or use lx.fit."
        )
