"""How much each parameter's posterior owes to the priors.

Raise the prior, relative to a uniform one, to the power a. The derivative by a of any posterior
expectation is then its covariance with the log prior, which needs no refit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from longmix.arrays import Array, Mask
from longmix.covariance import Cholesky
from longmix.posterior.draws import coefficient_draws
from longmix.posterior.nodes import Nodes
from longmix.posterior.target import Target
from longmix.priors import LKJ

_SHIFT, _SHARE = 0.75, 0.5
# In posterior SDs of atanh(rho). A likelihood that still rises at ±1 gives a little over this.
_HELD = 1.0


class Influence(NamedTuple):
    """For each coefficient, then each other parameter on its link's scale."""

    shift: Array
    """About how far the priors move the mean, in posterior SDs."""
    share: Array
    """About what share of the posterior's precision they supply."""
    sources: list[str]
    """The parameters whose priors do most to the marked ones, the strongest first."""

    @property
    def marked(self) -> Mask:
        return (np.abs(self.shift) > _SHIFT) | (self.share > _SHARE)


def influence(target: Target, nodes: Nodes) -> Influence:
    points, beta, weights = coefficient_draws(target, nodes, 4096)
    others = target.linked(target.x(points))[:, target.lead :]
    values = np.hstack([beta @ target.model.basis.T, others])
    priors = target.prior.log_informative(points[:, target.lead :], beta)
    logs = np.array(list(priors.values()))
    tilts = weights * (logs - (logs @ weights)[:, None])
    z = values - weights @ values
    z /= np.sqrt(weights @ z**2)
    shift, share = tilts.sum(0) @ z, -tilts.sum(0) @ z**2
    moved, narrowed = np.abs(shift) > _SHIFT, share > _SHARE
    parts = tilts @ np.hstack([(z * np.sign(shift))[:, moved], -(z[:, narrowed] ** 2)])
    # A source does at least half as much to some marked parameter as any other prior does.
    strength = (parts * (parts >= parts.max(0) / 2)).max(1, initial=0)
    names, order = list(priors), np.argsort(-strength)[: np.count_nonzero(strength)]
    return Influence(shift, share, [name for j in order for name in names[j]])


def held_from_one(target: Target, nodes: Nodes) -> list[str]:
    """The random terms in which the default prior is what keeps a correlation from ±1.

    The likelihood is then highest where LKJ(2) has no density. A derivative understates what
    that does, so the nodes are weighted all the way to a uniform prior.
    """
    model, prior, weights, found = target.model, target.prior, nodes.weights, []
    for block, phi in zip(prior.blocks, model.split(nodes.points[:, target.lead :]), strict=True):
        if not isinstance(block.view, Cholesky):
            continue
        for parameter, one, x in zip(block.view.parameters, block.coordinates, phi.T, strict=True):
            if isinstance(one.prior, LKJ) and parameter.name not in prior.stated:
                mean = weights @ x
                freed = softmax(np.log(weights) - one.log_informative(x)) @ x
                if np.sign(mean) * (freed - mean) > _HELD * np.sqrt(weights @ (x - mean) ** 2):
                    found.append(block.view.name)
    return list(dict.fromkeys(found))
