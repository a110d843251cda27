"""``lx.fit``."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from longmix.design import Design, Spec, build
from longmix.errors import ConvergenceError, IdentifiabilityError, LongmixWarning, ModelError
from longmix.likelihood.estimate import Constraint, Estimate
from longmix.likelihood.fitting import checked_maximum, is_long_and_thin, likelihood_for
from longmix.parallel import one_blas_thread
from longmix.results.fits.fit import Fit
from longmix.results.fits.state import FitState


def fit(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    residual: str | Sequence[str] | None = None,
    dispersion: str | None = None,
    zero_inflation: str | None = None,
    weights: str | None = None,
    event: Any = None,
    method: str | None = None,
    quadrature: int | str = "auto",
    hold: Mapping[str, float] | None = None,
) -> Fit:
    """Fit a mixed model by maximum likelihood or REML.

    Parameters
    ----------
    formula
        Response, fixed effects and random effects: ``"y ~ time * arm + (time | id)"``.
    data
        A pandas, polars, Arrow or Dask table, or a dict of arrays. It is never changed.
    family, link
        The response's distribution and link function.
    residual
        Within-unit covariance of Gaussian errors, such as ``"ar1(week | id)"``. The structures
        in a list are tried in order until one fits.
    dispersion
        A log-linear model for the residual SD or the family's dispersion: ``"~ sex"``.
    zero_inflation
        A logit model for structural zeros in counts: ``"~ 1"``.
    weights
        A column of precision weights, or of numbers of trials for a binomial proportion.
    event
        The label that counts as success in a binary response.
    method
        ``"reml"``, the default for linear Gaussian models, or ``"ml"``.
    quadrature
        Gauss-Hermite nodes a dimension. 1 is Laplace, and ``"auto"`` adds nodes until the
        estimates move by less than 0.01 standard errors.
    hold
        Variance parameters to fix, by their names in ``parameters``: ``{"sd(id)": 30}``.

    Raises
    ------
    LongmixError
        For any fault in the formula, data or model. ``ConvergenceError`` carries the last
        estimate as ``fit``.
    """
    if not isinstance(hold, Mapping | None):
        raise ModelError(f'hold={hold!r} must be a dict of values, such as {{"sd(id)": 30}}.')

    def attempt(structure: str | None) -> Estimate:
        spec = Spec(formula, family, link, structure, dispersion, zero_inflation, weights, event)
        design = build(spec, data)
        with one_blas_thread(is_long_and_thin(design)):
            likelihood = likelihood_for(design, method, quadrature)
            return checked_maximum(likelihood, Constraint(dict(hold or {})))

    if isinstance(residual, list | tuple):
        estimate = first_that_fits(residual, attempt)
    else:
        estimate = attempt(residual)  # type: ignore[arg-type]
    result = Fit(FitState(estimate))
    if not estimate.converged:
        raise ConvergenceError(" ".join(["The fit did not converge.", *estimate.notes]), result)
    warn_of(estimate.design)
    return result


def warn_of(design: Design) -> None:
    """Pass a design's cautions to the code that called a public function."""
    for text in design.warnings:
        warnings.warn(text, LongmixWarning, stacklevel=3)


def first_that_fits(structures: Sequence[str], attempt: Callable[[str], Estimate]) -> Estimate:
    """The first converged estimate, or else the last, with notes on what became of each."""
    if not structures:
        raise ModelError("residual= is an empty list. Give at least one structure, or None.")
    outcomes: list[str] = []
    last: Estimate | None = None
    for structure in structures:
        name = structure or "Independence"
        try:
            last = attempt(structure)
        except IdentifiabilityError as error:
            outcomes.append(f"{name} was tried and refused. {error}")
            continue
        if last.converged:
            outcomes.append(
                f"{name} is the first of the {len(structures)} listed structures to fit."
            )
            return replace(last, notes=(*outcomes, *last.notes))
        outcomes.append(f"{name} was tried and did not converge. {last.notes[0]}")
    if last is None:
        raise IdentifiabilityError(" ".join(outcomes))
    return replace(last, notes=tuple(outcomes))
