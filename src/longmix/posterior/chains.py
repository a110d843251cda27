"""Metropolis chains side by side, for many parameters whose posterior is far from normal.

Importance weights are then so uneven that a few nodes decide everything, the estimate of the
error included. A chain needs only short steps to suit the posterior.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

from longmix.arrays import Array
from longmix.posterior.proposal import Component, root_of, shrunken, weighted_moments

CHAINS, STEPS = 512, 10
WARM_UP = 16
"""In rounds of ``STEPS`` steps."""
NOTE = (
    f"The posterior is far from normal, so its nodes are draws from {CHAINS} Metropolis chains "
    "with a fixed seed. The integration's error comes from the scatter between them."
)
_ACCEPTANCE = 0.3


def wander(log_density: Callable[[Array], Array], start: Component) -> Iterator[Array]:
    """The chains' points, (CHAINS, d), after each round that follows the warm-up.

    A step is z' = sqrt(1 - s²) z + s noise, in whitened z. That keeps a standard normal, so only
    the posterior's departure from one limits the stride s. The warm-up tunes s and the whitening.
    """
    rng, mean, root, stride = np.random.default_rng(0), start.centre, start.root, 0.5
    points, past = start.points(0, CHAINS, 0), list[Array]()
    heights = log_density(points)
    while True:
        z = (points - mean) @ np.linalg.inv(root).T
        for _ in range(STEPS):
            s = np.minimum(stride * rng.uniform(0.4, 1.6, (CHAINS, 1)), 1)
            trial = np.sqrt(1 - s * s) * z + s * rng.standard_normal(z.shape)
            found = log_density(mean + trial @ root.T)
            gain = found - heights + (trial * trial - z * z).sum(1) / 2
            taken = gain > -rng.standard_exponential(CHAINS)
            z[taken], heights[taken] = trial[taken], found[taken]
            if len(past) < WARM_UP:
                stride = min(stride * np.exp(taken.mean() - _ACCEPTANCE), 2.5)
        points = mean + z @ root.T
        if len(past) >= WARM_UP:
            yield points
            continue
        past.append(points)
        recent = np.vstack(past[len(past) // 2 :])
        mean, covariance = shrunken(recent, np.ones(len(recent)), start.root @ start.root.T)
        root = root_of(covariance)


def bridged(log_density: Callable[[Array], Array], draws: Array) -> float:
    """The log of the density's integral, by Meng and Wong's bridge to a near-normal proposal.

    Half of the draws fit that proposal, which would otherwise flatter them.
    """
    fitting, own = draws[:, ::2], draws[:, 1::2]
    fitting, own = (half.reshape(-1, draws.shape[-1]) for half in (fitting, own))
    mean, covariance = weighted_moments(fitting, np.ones(len(fitting)))
    proposal = Component(mean, root_of(covariance), 0)
    ours, theirs = (
        log_density(points) - proposal.log_density(points)
        for points in (own, proposal.points(0, len(own), 0))
    )
    level = float(np.median(ours))
    for _ in range(50):
        level += np.log(expit(theirs - level).sum() / expit(level - ours).sum())
    return level
