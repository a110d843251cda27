"""An ordinal model's cut points, as users see them."""

import numpy as np

from longmix.arrays import Array, differences
from longmix.errors import ModelError
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.blocks import CutPoints


def written_thresholds(estimate: Estimate) -> tuple[tuple[str, ...], Array, Array]:
    """Labels, the cut points for the columns as written, and their Jacobian, (K - 1, P + q)."""
    cuts, shift = next(iter(estimate.model.others), None), estimate.model.threshold_shift
    if not isinstance(cuts, CutPoints):
        raise ModelError('Only a model with family="ordinal" has thresholds.')
    theta = estimate.theta[None, -cuts.size :]
    jacobian = np.zeros((cuts.size, len(shift) + len(estimate.theta)))
    jacobian[:, : len(shift)] = shift
    jacobian[:, -cuts.size :] = differences(cuts.natural, theta)[0].T
    return cuts.labels, cuts.natural(theta)[0] + shift @ estimate.beta, jacobian
