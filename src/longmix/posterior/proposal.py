"""The mixture from which nodes are drawn, and its adaptation to weighted nodes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from longmix.arrays import Array, Codes, log_sum_exp
from longmix.simulation.sobol import normal_points

_MOST_PARTS = 4
_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Component:
    """centre + root sinh(a u) / a for standard normal u: near normal, with very long tails."""

    centre: Array
    root: Array
    mode: int
    """The number of the posterior's mode that it serves."""
    share: float = 1.0
    """A power of 2, up to 1: its number of nodes beside the largest component's."""
    generation: int = 0
    """Each has its own points. Those that a mixture was fitted to would flatter it."""

    @property
    def _bend(self) -> float:
        # The variance of the log weights of a normal target is then the same in any dimension.
        return 0.45 / len(self.centre) ** 0.25

    def points(self, start: int, stop: int, stream: int) -> Array:
        u = normal_points(start, stop, len(self.centre), 64 * self.generation + stream)
        return self.centre + np.sinh(self._bend * u) / self._bend @ self.root.T

    def log_density(self, points: Array) -> Array:
        z = self._bend * (points - self.centre) @ np.linalg.inv(self.root).T
        terms = (np.arcsinh(z) / self._bend) ** 2 + np.log(2 * np.pi * (1 + z * z))
        return -terms.sum(1) / 2 - np.linalg.slogdet(self.root)[1]


def log_mixture(components: list[Component], points: Array) -> Array:
    total = sum(component.share for component in components)
    terms = [np.log(c.share / total) + c.log_density(points) for c in components]
    return log_sum_exp(np.array(terms))


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def weighted_moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and the covariance matrix."""
    mean = weights @ points / weights.sum()
    deviations = points - mean
    return mean, (weights * deviations.T) @ deviations / weights.sum()


def root_of(covariance: Array) -> Array:
    """The Cholesky factor, with a little added where nodes lie almost in a plane."""
    floor = np.diag(1e-12 * np.diag(covariance) + 1e-300)
    return np.asarray(np.linalg.cholesky(covariance + floor), float)


def shares(masses: Array) -> Array:
    """Powers of 2 that give light components more than their mass, since they may lie far out."""
    return 2 ** np.clip(np.round(0.75 * np.log2(masses / masses.max() + 1e-30)), -3, 0)


def adapted(
    old: list[Component], points: Array, log_weights: Array, modes: Codes
) -> list[Component]:
    """A mixture fitted to the nodes of each mode, with one wide component for the tails."""
    found: list[tuple[float, Array, Array, int]] = []
    total = log_sum_exp(log_weights)
    for mode in np.unique(modes):
        own = (modes == mode) & np.isfinite(log_weights)
        if not own.any():
            continue
        mass = float(np.exp(log_sum_exp(log_weights[own]) - total))
        first = next(component for component in old if component.mode == mode)
        weights = _tempered(log_weights[own], points.shape[1])
        mean, covariance = shrunken(points[own], weights, first.root @ first.root.T)
        parts = _mixture(points[own], weights, mean, covariance)
        found += [(mass * share, centre, spread, int(mode)) for share, centre, spread in parts]
        found.append((mass / 12, mean, (1 + 3 / np.sqrt(len(mean))) * covariance, int(mode)))
    sizes = shares(np.array([mass for mass, *_ in found]))
    return [
        Component(mean, root_of(covariance), mode, size, old[0].generation + 1)
        for (_, mean, covariance, mode), size in zip(found, sizes, strict=True)
    ]


def _tempered(log_weights: Array, dimensions: int) -> Array:
    """Weights flattened until enough nodes count. They lead part of the way to the posterior."""
    wanted = min(10 * dimensions, len(log_weights) / 4)
    for power in 0.8 ** np.arange(60):
        if effective_size(weights := softmax(power * log_weights)) >= wanted:
            break
    return weights


def shrunken(points: Array, weights: Array, guess: Array) -> tuple[Array, Array]:
    """Moments, with the covariance drawn toward ``guess`` as far as it differs only by noise."""
    mean, covariance = weighted_moments(points, weights)
    inverse = np.linalg.inv(root_of(guess))
    departure = ((inverse @ (covariance - guess) @ inverse.T) ** 2).sum()
    noise = len(mean) * (len(mean) + 1) / effective_size(weights)
    share = np.clip(noise / departure, 0.02, 1)
    return mean, share * guess + (1 - share) * covariance


def _mixture(
    points: Array, weights: Array, mean: Array, covariance: Array
) -> list[tuple[float, Array, Array]]:
    """Shares, means and covariances by EM, from slices across the most skewed direction."""
    d, size = len(mean), effective_size(weights)
    count = int(np.clip(size / (4 * d * (d + 3)), 1, _MOST_PARTS))
    if count == 1:
        return [(1.0, mean, covariance)]
    z = (points - mean) @ np.linalg.inv(root_of(covariance)).T
    order = np.argsort(z @ ((weights * (z * z).sum(1)) @ z))
    slices = np.empty(len(z), int)
    slices[order] = np.minimum(count * (weights[order].cumsum() - weights[order] / 2), count - 1)
    belonging = 0.001 + (slices == np.arange(count)[:, None])
    for _ in range(_ROUNDS):
        parts, terms = [], []
        for own in belonging * weights + 1e-300:
            centre, spread = weighted_moments(points, own)
            trust = own.sum() * size / (own.sum() * size + d)
            spread = trust * spread + (1 - trust) * covariance
            root = root_of(spread)
            distances = (((points - centre) @ np.linalg.inv(root).T) ** 2).sum(1)
            parts.append((float(own.sum()), centre, spread))
            terms.append(np.log(own.sum()) - np.log(np.diag(root)).sum() - distances / 2)
        belonging = softmax(terms, axis=0)
    return parts
