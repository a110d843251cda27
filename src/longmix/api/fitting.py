"""``lx.fit``."""

from collections.abc import Mapping, Sequence
from typing import Any

from longmix.design import Spec, build
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.fitting import (
    check_converged,
    checked_hold,
    checked_maximum,
    first_that_fits,
    is_long_and_thin,
    likelihood_for,
)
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
    constraint = checked_hold(hold)

    def attempt(structure: str | None) -> Estimate:
        spec = Spec(formula, family, link, structure, dispersion, zero_inflation, weights, event)
        design = build(spec, data)
        with one_blas_thread(is_long_and_thin(design)):
            likelihood = likelihood_for(design, method, quadrature)
            return checked_maximum(likelihood, constraint)

    estimate = first_that_fits(residual, attempt)
    result = Fit(FitState(estimate))
    check_converged(estimate, result)
    estimate.design.warn()
    return result
