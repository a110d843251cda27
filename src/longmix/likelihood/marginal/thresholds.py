"""An ordinal model's cut points, as users see them."""

import numpy as np

from longmix.arrays import Array, differences
from longmix.errors import ModelError
from longmix.likelihood.estimate import Point
from longmix.likelihood.marginal.blocks import CutPoints


def written_thresholds(point: Point) -> tuple[tuple[str, ...], Array, Array]:
    """Labels, the cut points for the columns as written, and their Jacobian, (K - 1, P + q)."""
    cuts, shift = next(iter(point.model.others), None), point.model.threshold_shift
    if not isinstance(cuts, CutPoints):
        raise ModelError('Only a model with family="ordinal" has thresholds.')
    theta = point.theta[None, -cuts.size :]
    jacobian = np.zeros((cuts.size, len(shift) + len(point.theta)))
    jacobian[:, : len(shift)] = shift
    jacobian[:, -cuts.size :] = differences(cuts.natural, theta)[0].T
    return cuts.labels, cuts.natural(theta)[0] + shift @ point.beta, jacobian
