"""``lx.bayes``."""

from typing import Any

from longmix.design import Spec, build
from longmix.errors import ModelError
from longmix.posterior.solving import solve
from longmix.priors import Priors
from longmix.priors.choices import as_priors
from longmix.results.posteriors.posterior import Posterior
from longmix.results.posteriors.state import PosteriorState


def bayes(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    residual: str | None = None,
    dispersion: str | None = None,
    zero_inflation: str | None = None,
    weights: str | None = None,
    event: Any = None,
    priors: Priors | str | None = None,
) -> Posterior:
    """Find the posterior of a mixed model by numerical integration.

    The same call gives the same answer every time. The model is described as for ``fit``.

    Parameters
    ----------
    priors
        ``None`` for weakly informative priors that do not depend on the data's units, ``"inla"``
        for R-INLA's defaults, or a ``Priors`` record that states some of them.

    Raises
    ------
    LongmixError
        For any fault in the formula, data or model, for a prior that does not suit its parameter,
        and for a posterior that is improper.
    """
    stated = as_priors(priors)
    if isinstance(residual, list | tuple):
        raise ModelError(
            "lx.bayes takes one residual= structure. Fit each, and choose with lx.compare."
        )
    spec = Spec(formula, family, link, residual, dispersion, zero_inflation, weights, event)
    design = build(spec, data)
    state = PosteriorState(*solve(design, stated))
    design.warn()
    return Posterior(state)
