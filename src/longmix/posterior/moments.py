"""Summaries of weighted draws, and what stands in for a mean and SD that do not exist."""

import warnings
from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array
from longmix.errors import LongmixWarning
from longmix.likelihood.model import Model

LARGEST = 1e100
"""Draws are cut off here, where their squares are still finite."""
SKEWED = 0.5
"""Past this skewness, smoothing with a normal kernel does draws more harm than good."""
NO_MEAN = (
    "Some estimates have too long a posterior tail for a mean and SD. They are medians, and se is "
    "half the central 68% interval."
)
_REMEDY = 'Use priors with shorter tails, or level="typical" if the tail comes from effects\' SDs.'
_SHARES = [0.01, 0.1587, 0.5, 0.8413, 0.99]


def has_bounded_means(model: Model) -> bool:
    """Probabilities are bounded, unless a log link averages them over normal effects."""
    return model.family.mean_is_share and not (model.terms and model.family.link.multiplies)


def centre_and_spread(
    draws: Array, weights: Array, bounded: bool = False
) -> tuple[Array, Array, bool]:
    """Along the first axis: the mean and SD, and whether a few far draws made any give way.

    Under a log link a population's mean is exp(eta + sd² / 2), which has no posterior mean if
    sd's tail is a power. The draws' own mean is then as large as chance makes it.
    """
    values = np.clip(draws, -LARGEST, LARGEST).reshape(len(draws), -1)
    mean = weights @ values
    squares = (values - mean) ** 2
    variance = weights @ squares
    sd = np.sqrt(variance)
    # Sorting is slow, so it is kept for where the kurtosis is high.
    squares /= np.maximum(variance, 1 / LARGEST)
    suspect = np.flatnonzero(weights @ squares**2 > 30)
    wild = np.zeros(0, bool)
    if suspect.size and not bounded:
        least, low, median, high, most = weighted_quantiles(values[:, suspect], weights, _SHARES)
        wild = (high > low) & (sd[suspect] > np.maximum(5 * (high - low), most - least))
        mean[suspect[wild]], sd[suspect[wild]] = median[wild], (high - low)[wild] / 2
        if wild.any():
            warnings.warn(f"{NO_MEAN} {_REMEDY}", LongmixWarning, stacklevel=2)
    return mean.reshape(draws.shape[1:]), sd.reshape(draws.shape[1:]), bool(wild.any())


def weighted_quantiles(draws: Array, weights: Array, shares: Sequence[float] | Array) -> Array:
    """Quantiles along the first axis, (shares, ...), with each draw at the middle of its weight."""
    found = []
    for column in draws.reshape(len(draws), -1).T:
        order = np.argsort(column)
        found.append(np.interp(shares, weights[order].cumsum() - weights[order] / 2, column[order]))
    return np.transpose(found).reshape(len(shares), *draws.shape[1:])
