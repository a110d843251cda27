"""``lx.gee``."""

from typing import Any

from longmix.design import Spec, build
from longmix.errors import ConvergenceError, ModelError
from longmix.gees.fitting import solve
from longmix.results.fits.gee import GeeFit
from longmix.results.fits.state import GeeState


def gee(
    formula: str,
    data: Any,
    *,
    working: str | None = None,
    family: str = "gaussian",
    link: str | None = None,
    dispersion: str | None = None,
    weights: str | None = None,
    probability_weights: str | None = None,
    event: Any = None,
    residual: str | None = None,
    zero_inflation: str | None = None,
) -> GeeFit:
    """Fit a population-averaged model by generalised estimating equations.

    Parameters
    ----------
    formula
        The response and fixed effects. It has no random terms.
    working
        The units and their working correlation, such as ``"cs(1 | id)"`` or
        ``"ar1(week | id)"``. It is required.
    probability_weights
        A column of inverse probabilities that each row was observed, which allow for dropout
        that depends on earlier responses.
    data, family, link, dispersion, weights, event
        As in ``lx.fit``.
    residual, zero_inflation
        Refused, with the reason: GEE has no likelihood for them to be part of.

    Raises
    ------
    LongmixError
        For any fault in the formula, data or model. ``ConvergenceError`` carries the last
        estimate as ``fit``.
    """
    if residual is not None:
        raise ModelError(f"GEE has no residual=. Write working={residual!r} instead.")
    if not isinstance(working, str) or "(" not in working:
        raise ModelError(
            'GEE needs the units and their working correlation, such as working="cs(1 | id)" '
            '(exchangeable), "ar1(week | id)", "us(visit | id)" or "independence(1 | id)".'
        )
    if zero_inflation is not None:
        raise ModelError(
            "GEE models the overall mean, excess zeros included, and cannot separate them. Leave "
            "out zero_inflation=, or use lx.fit."
        )
    spec = Spec(
        formula, family, link, working, dispersion, None, weights, event, probability_weights
    )
    estimate = solve(build(spec, data))
    result = GeeFit(GeeState(estimate))
    if not estimate.converged:
        message = " ".join(["The estimating equations were not solved.", *estimate.notes])
        raise ConvergenceError(message, result)
    estimate.design.warn()
    return result
