"""Maxima at which a continuous family's own noise is zero, because random terms stand in for it.

Rounding error in the gradient grows as the noise shrinks, and soon swamps a differenced Hessian.
So the search is finished with a floor under the noise, too low to matter. Beyond the floor the
likelihood is flat, as it is toward a negative binomial's Poisson limit.
"""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.blocks import Dispersion

if TYPE_CHECKING:
    from longmix.likelihood.marginal.likelihood import MarginalLikelihood

# Shares of the response's variance. The lower ones serve effects that are a small part of it.
_LOG_FLOORS = np.log(10) * -np.arange(3, 12)
# Past so many floors, rounding error cannot yet make a maximum seem sharp.
_TRUSTED = 2
# A bound on the gain from one floor to the next. Each value given exactly adds log(10) / 2.
_LEVEL, _MOST = 1e-3, 0.1
# The bound is for each so many rows.
_ROWS = 1_000


def floored_maximum(likelihood: "MarginalLikelihood", end: Estimate) -> Estimate | None:
    """The search finished above the highest floor at which the likelihood is level, if any is."""
    model, nodes = end.model, end.nodes or 1
    if model.family.discrete or not model.terms or likelihood.floor is not None:
        return None
    block, theta = model.pieces(end.theta)[len(model.terms)]
    assert isinstance(block, Dispersion)
    passed = np.count_nonzero(block.log_shares(theta).min() < _LOG_FLOORS)
    if passed <= (_TRUSTED if end.regular else 0):
        return None
    level = min(_LEVEL * max(end.design.nobs / _ROWS, 1), _MOST)
    for above, below in pairwise(map(likelihood.floored, _LOG_FLOORS[: passed + 1].tolist())):
        rise = above.surface.at(end.x, nodes).value - below.surface.at(end.x, nodes).value
        if not abs(rise) < level:
            continue
        found = above.maximise(end.constraint, end)
        rise = -below.surface.at(found.x, nodes).value - found.loglik
        if found.converged and abs(rise) < level:
            # The log-likelihood is linear in the variance here, so a tenth of the rise is to come.
            return replace(found, loglik=found.loglik + rise / 0.9)
    return None
