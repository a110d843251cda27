"""Confidence limits by the profile likelihood, by Wald's method and by the bootstrap."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array, Mask, central_shares, differences, variances_of
from longmix.errors import ConvergenceError, listing
from longmix.inference.bootstrap import failures, replicate
from longmix.inference.profiles import Curve, trace
from longmix.inference.tails import normal_limit, t_quantile
from longmix.inference.targets import Target, linearised, values_of
from longmix.inference.wald import Wald
from longmix.likelihood.chart import SCALES
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.diagnosis import unbounded_coefficients
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.optimiser import AFFORDABLE_ROWS
from longmix.parallel import map_jobs
from longmix.simulation.refitting import remaximised

_MOST_RESTARTS = 3
# "auto" chose its nodes at the estimate, and a small sample's profile reaches far larger SDs.
_FEWEST_NODES = {1: 15, 2: 7}
# A working coefficient with a larger standard error has no finite estimate.
_ENDLESS = 30.0


class Limits(NamedTuple):
    ends: Array
    """(targets, 2)."""
    notes: list[str]
    cautions: list[str]
    """What went wrong, for a warning as well as for the notes."""


def default_limits(
    wald: Wald, chosen: list[Target], conf_level: float, n_jobs: int | None
) -> Limits:
    """The limits that hold their level with few units.

    They are t intervals for coefficients and thresholds, and profiles, restricted or adjusted, for
    variance parameters. A coefficient with no finite estimate has only its plain profile.
    """
    estimate, endless = wald.estimate, _endless(wald.estimate)
    profiled = np.array([x.group == "variance" or endless[x.place] for x in chosen], bool)
    ends, notes, cautions = np.empty((len(chosen), 2)), [], []
    if others := list(compress(chosen, ~profiled)):
        ends[~profiled] = wald_limits(wald, others, conf_level).ends
        notes.append(f"Coefficients have t intervals. {wald.description}")
    if some := list(compress(chosen, profiled)):
        # Under separation the coefficients' covariance measures only where the search stopped.
        adjusted = estimate.method == "ml" and not unbounded_coefficients(estimate)
        found = profile_curves(estimate, some, [normal_limit(conf_level)], n_jobs, adjusted)[1]
        ends[profiled], cautions = found.ends, found.cautions
        how = ", with Cox and Reid's adjustment for the coefficients" if adjusted else ""
        notes.append(f"Profile likelihood{' for the rest' if others else ''}{how}.")
    return Limits(ends, notes or ["There are no parameters."], cautions)


def profile_curves(
    estimate: Estimate,
    chosen: list[Target],
    levels: list[float],
    n_jobs: int | None,
    adjusted: bool = False,
) -> tuple[list[Curve], Limits]:
    """Fixed effects are profiled by ML, since REML has no likelihood for them."""
    curves: dict[Target, Curve] = {}
    cautions = []
    methods = ["ml" if target.group == "fixed" else estimate.method for target in chosen]
    for method in dict.fromkeys(methods):
        some = [target for target, own in zip(chosen, methods, strict=True) if own == method]
        peak = remaximised(estimate, method, _nodes(estimate))
        found, gain = _from_the_top(peak, some, levels, n_jobs, adjusted)
        curves |= dict(zip(some, found, strict=True))
        if gain:
            cautions.append(
                f"Profiling found a maximum {gain:.3g} higher in {method.upper()} log-likelihood "
                "than the search had. The profiles start from it, so the fit is not the best one."
            )
    ends = np.array([curves[target].limits for target in chosen]).reshape(-1, 2)
    if lost := [x.name for x, pair in zip(chosen, ends, strict=True) if np.isnan(pair).any()]:
        cautions.append(
            f"The profile of {listing(lost)} could not be followed to its limit, which is left "
            'empty. Use confint(method="bootstrap"), or a simpler covariance.'
        )
    note = "Profile likelihood."
    if estimate.method == "reml" and "ml" in methods:
        note = "Profile likelihood: of an ML refit for fixed effects, and REML for the rest."
    return [curves[target] for target in chosen], Limits(ends, [note], cautions)


def _from_the_top(
    peak: Estimate, chosen: list[Target], levels: list[float], n_jobs: int | None, adjusted: bool
) -> tuple[list[Curve], float]:
    """The profiles about the highest maximum that they meet, and its gain over ``peak``."""
    first = peak.loglik
    for _ in range(_MOST_RESTARTS):
        if not peak.converged:
            break
        # Worked out here, so that threads need not share the likelihood's caches.
        peak.covariance  # noqa: B018
        curves = map_jobs(trace, chosen, peak, levels, adjusted, n_jobs=n_jobs, label="Profiling")
        higher = [curve.higher for curve in curves if curve.higher]
        if not higher:
            return curves, peak.loglik - first
        starts = [replace(peak, beta=beta, theta=theta) for beta, theta in higher]
        summits = [peak.likelihood.maximise(peak.constraint, start) for start in starts]
        peak = max(summits, key=lambda summit: summit.loglik)
    raise ConvergenceError(
        f"The {peak.method.upper()} likelihood has no clear maximum to profile from. Use "
        'confint(method="wald"), or a simpler model.'
    )


def _nodes(estimate: Estimate) -> int | None:
    likelihood = estimate.likelihood
    if not isinstance(likelihood, MarginalLikelihood) or len(likelihood.ladder) == 1:
        return None
    small = estimate.design.nobs <= AFFORDABLE_ROWS
    return max(estimate.nodes or 1, _FEWEST_NODES.get(likelihood.dimensions, 1) if small else 1)


def _endless(estimate: Estimate) -> Mask:
    """Which targets, by place, are coefficients with no finite estimate."""
    basis, found = estimate.model.basis, np.zeros(len(estimate.beta) + len(estimate.theta), bool)
    if unbounded_coefficients(estimate):
        found[: len(basis)] = _errors(basis, estimate.vcov) > _ENDLESS * np.linalg.norm(
            basis, axis=1
        )
    return found


def _errors(basis: Array, vcov: Array) -> Array:
    """The written coefficients' standard errors, for one working covariance or a stack."""
    return np.sqrt(variances_of(basis, vcov))


def wald_limits(wald: Wald, chosen: list[Target], conf_level: float) -> Limits:
    """t intervals for coefficients, and normal ones on the scale of its link for a parameter."""
    estimate, P = wald.estimate, len(wald.estimate.beta)
    (values, J), ends = linearised(estimate), np.full((len(chosen), 2), np.nan)
    tails = central_shares(conf_level)
    stuck = [target.name for target in chosen if target.name in estimate.boundary]
    for pair, target in zip(ends, chosen, strict=True):
        L, value = J[[target.place], : P if target.group == "fixed" else None], values[target.place]
        if target.group != "variance":
            pair[:] = value + wald.se(L) * t_quantile(tails, wald.df(L))
        elif target.name not in stuck:
            link, inverse = SCALES[target.kind]
            with np.errstate(all="ignore"):
                error = wald.se(L) / differences(inverse, link(np.array([[value]]))).item()
                pair[:] = inverse(link(value) + error * t_quantile(tails, np.inf))
    notes = [f"Wald intervals. {wald.description}"]
    if any(target.group == "variance" for target in chosen):
        notes.append("SDs are taken as normal on the log scale, and correlations on Fisher's.")
    if stuck:
        notes.append(f'A boundary leaves {listing(stuck)} without one: use method="profile".')
    return Limits(ends, notes, [])


def bootstrap_limits(
    estimate: Estimate,
    chosen: list[Target],
    conf_level: float,
    count: int,
    rng: Generator,
    n_jobs: int | None,
) -> Limits:
    """Studentised limits for coefficients, and percentiles for the other parameters."""
    model, (found,) = estimate.model, replicate([estimate], count, rng, n_jobs)
    P, values = len(estimate.beta), linearised(estimate)[0]
    draws = values_of(model, found.beta[found.ok], found.natural[found.ok])
    se, errors = _errors(model.basis, estimate.vcov), _errors(model.basis, found.vcov[found.ok])
    draws[:, :P] = values[:P] - se * (draws[:, :P] - values[:P]) / errors
    tails = central_shares(conf_level)
    # Weibull's positions k / (count + 1) make a pivot's coverage exact.
    ends = np.quantile(draws, tails, axis=0, method="weibull").T
    notes = [
        f"Parametric bootstrap of {count:,} replicates: studentised for fixed effects, and "
        "percentiles for the rest."
    ]
    if (endless := _endless(estimate)).any():
        ends[endless] = -np.inf, np.inf
        notes.append('For a coefficient with no finite estimate, method="profile" gives one limit.')
    if estimate.boundary:
        notes.append('At a boundary the percentiles are too narrow: prefer method="profile".')
    return Limits(ends[[target.place for target in chosen]], notes, failures(found.ok))
