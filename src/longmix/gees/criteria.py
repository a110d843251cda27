"""The quasi-likelihood information criterion."""

import numpy as np

from longmix.arrays import Array
from longmix.gees.equations import Equations
from longmix.gees.part import Pearson
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.likelihood import MarginalLikelihood


def quasi_criteria(estimate: Estimate, robust: Array) -> tuple[float, float]:
    """QIC, which is a quasi-deviance plus 2 CIC, and CIC = tr(independence information @ robust).

    ``robust`` is the plain sandwich over (beta, theta). A continuous response's scale is
    profiled out of the deviance, so that its units shift every model's QIC alike.
    """
    equations, x = estimate.likelihood, estimate.x
    if isinstance(equations, MarginalLikelihood):
        penalty = np.vdot(equations.information(estimate), robust)
        return float(2 * penalty - 2 * equations.logliks(x[None], None)[0]), float(penalty)
    assert isinstance(equations, Equations)
    deviance, log_variances, information = equations.total(Pearson.quasi_fit, x)
    P, n = len(information), estimate.design.nobs
    penalty = np.vdot(information, robust[:P, :P])
    if not estimate.model.family.discrete:
        deviance, penalty = n * np.log(deviance / n) + log_variances, penalty * n / deviance
    elif estimate.design.is_weighted:
        # Precisions have no units, and nothing here stands for a scale that would absorb them.
        mean = estimate.design.total_weight / n
        deviance, penalty = deviance / mean, penalty / mean
    return float(deviance + 2 * penalty), float(penalty)
