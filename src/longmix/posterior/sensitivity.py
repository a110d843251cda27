"""How much each parameter's posterior owes to the priors.

Raise the prior, relative to a uniform one, to the power a. The derivative by a of any posterior
expectation is then its covariance with the log prior, which needs no refit.
"""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Mask
from longmix.posterior.draws import coefficient_draws
from longmix.posterior.nodes import Nodes
from longmix.posterior.target import Target


class Influence(NamedTuple):
    """For each coefficient, then each other parameter on its link's scale."""

    shift: Array
    """About how far the priors move the mean, in posterior SDs."""
    share: Array
    """About what share of the posterior's precision they supply."""

    @property
    def marked(self) -> Mask:
        return (np.abs(self.shift) > 0.75) | (self.share > 0.5)


def influence(target: Target, nodes: Nodes) -> Influence:
    points, beta, weights = coefficient_draws(target, nodes, 4096)
    others = target.linked(target.x(points))[:, target.lead :]
    values = np.hstack([beta @ target.model.basis.T, others])
    log_prior = target.prior.log_informative(points[:, target.lead :], beta)
    tilt = weights * (log_prior - weights @ log_prior)
    z = values - weights @ values
    z /= np.sqrt(weights @ z**2)
    return Influence(tilt @ z, -tilt @ z**2)
