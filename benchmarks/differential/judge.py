"""Fit one design in longmix and decide what its result means beside the peer's."""

import signal
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import longmix as lx
from benchmarks.differential.answers import Answer
from benchmarks.differential.designs import Design
from benchmarks.differential.mapping import held_values
from longmix.errors import LongmixWarning
from longmix.likelihood.estimate import Constraint
from longmix.likelihood.marginal.ascent import ascend
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.marginal.surface import Climber
from longmix.results.base import state_of

TOLERANCE = 0.001
CPU_SECONDS = 60
NODES = 15
SAME_OBJECTIVE = 0.05
"""Peers evaluate their own objective less exactly than this only on badly scaled tables."""


@dataclass(frozen=True)
class Outcome:
    """`kind` is what is counted. A doubt is no fault in itself, but deserves a look."""

    kind: str
    detail: str = ""
    concern: Literal["fault", "doubt"] | None = None


def judge(design: Design, answer: Answer) -> Outcome:
    """Any exception but a LongmixError is a fault, and so is a warning from a library."""
    before = design.data.copy()
    with warnings.catch_warnings(), _cpu_limit():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", LongmixWarning)
        try:
            outcome = _outcome(design, answer)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return _fault(f"{error!r} in {place.name}, {place.filename}:{place.lineno}")
    return outcome if design.data.equals(before) else _fault("the table was changed")


@contextmanager
def _cpu_limit() -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TimeoutError(f"still running after {CPU_SECONDS} CPU seconds")

    signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _outcome(design: Design, answer: Answer) -> Outcome:
    try:
        fit = _fit(design)
    except lx.LongmixError as error:
        peer_is_sure = "error" not in answer and not answer["warnings"]
        detail = str(error)
        if peer_is_sure and isinstance(error, lx.ConvergenceError) and error.fit:
            detail += (
                f" It stopped at {error.fit.loglik:.4f}, {design.peer} at {answer['loglik']:.4f}."
            )
        return Outcome(type(error).__name__, detail, "doubt" if peer_is_sure else None)
    if not fit.converged or not np.isfinite([fit.loglik, *fit.coef, *fit.se]).all():
        return _fault("a fit was returned unconverged, or with estimates that are not finite")
    # A search with one parameter pinned elsewhere takes another path, and needs no peer.
    name, estimate = next(iter(fit.parameters["estimate"].items()))
    nudged = {name: 0.9 * estimate}
    if (gain := _held(design, nudged) - fit.loglik) > TOLERANCE:
        return _higher(design, fit, nudged, f"{gain:.4g} higher with hold={nudged}")
    return (
        Outcome("peer failed", answer["error"])
        if "error" in answer
        else _compare(design, answer, fit)
    )


def _compare(design: Design, answer: Answer, fit: Any) -> Outcome:
    with np.errstate(all="ignore"):
        hold = held_values(design, answer, list(fit.parameters.index))
    there = _held(design, hold)
    detail = (
        f"longmix {fit.loglik:.4f}, at the peer's estimates {there:.4f}, "
        f"{design.peer} {answer['loglik']:.4f}"
    )
    if there > fit.loglik + TOLERANCE:
        gap = f"{there - fit.loglik:.4g} below the peer's estimates: {detail}"
        return _higher(design, fit, hold, gap)
    if np.isnan(there):
        # The peer's own value is then the only evidence about its point. Where it warns of its
        # search, that may be a pole of Laplace's approximation, which is no maximum.
        beaten = answer["loglik"] > fit.loglik + TOLERANCE and not answer["warnings"]
        return Outcome("estimates not held", detail, "doubt" if beaten else None)
    if _objectives_differ(design, answer["loglik"], there):
        return Outcome("objectives differ", detail, None if answer["warnings"] else "doubt")
    return Outcome("longmix better" if fit.loglik > there + TOLERANCE else "agree", detail)


def _higher(design: Design, fit: Any, hold: dict[str, float], detail: str) -> Outcome:
    """A higher point is a fault, unless it is on the way to where the objective has no bound.

    A Gaussian likelihood has a spike where V is singular and fits some values exactly, and a climb
    from the point must run up it. A pole of Laplace's approximation takes two proofs: a climb
    ends on one, and by quadrature the point is the lower one.
    """
    ours, theirs = (state_of(each).estimate for each in (fit, _fit(design, hold=hold)))
    likelihood = theirs.likelihood
    if not isinstance(likelihood, MarginalLikelihood):
        top = likelihood.maximise(Constraint(), theirs)
        endless = not top.converged and "without bound" in top.notes[0]
        return Outcome("beside a spike", detail, "doubt") if endless else _fault(detail)
    if not likelihood.can_integrate:
        return _fault(detail)
    climber = Climber(likelihood.surface, Constraint())
    with np.errstate(all="ignore"):
        end, _ = ascend(climber, climber.point(theirs.x), [1])
        true = [-likelihood.surface.at(estimate.x, NODES).value for estimate in (ours, theirs)]
    if not (end.at_pole and true[1] < true[0]):
        return _fault(detail)
    return Outcome("beside a pole", f"{detail}; truly {true[0] - true[1]:.4g} lower", "doubt")


def _objectives_differ(design: Design, theirs: float, ours: float) -> bool:
    """Check the two likelihoods, and the mapping between them, against each other."""
    if design.family == "gaussian" and design.peer != "glmmTMB":
        return abs(theirs - ours) > SAME_OBJECTIVE
    # glmer's Laplace approximation uses the expected curvature, which only these links observe.
    canonical = (design.family, design.options.get("link")) in [
        ("binomial", "logit"),
        ("poisson", "log"),
    ]
    # longmix maximises over the fixed effects anew, which may gain but cannot lose.
    return (canonical or design.peer != "lme4") and theirs - ours > SAME_OBJECTIVE


def _fit(design: Design, **options: Any) -> Any:
    return lx.fit(design.formula, design.data, **design.options, **options)


def _held(design: Design, hold: dict[str, float]) -> float:
    """The log-likelihood with some parameters fixed; NaN if longmix cannot fit it there."""
    try:
        return _fit(design, hold=hold).loglik
    except lx.LongmixError:
        return np.nan


def _fault(detail: str) -> Outcome:
    return Outcome("fault", detail, "fault")
