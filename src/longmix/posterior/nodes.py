"""The record of an integration: weighted nodes, from which all else can be worked out again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Codes
from longmix.posterior.moments import SKEWED
from longmix.posterior.proposal import effective_size, root_of, weighted_moments
from longmix.simulation.sobol import balanced_normals

_NODES_A_MOMENT, _MOST_MOMENTS = 4, 400


@dataclass(frozen=True, eq=False)
class Nodes:
    """Points in a target's coordinates. Those of one mode are evenly spread in any first part."""

    points: Array
    """(N, d)."""
    weights: Array
    """(N,), adding up to one."""
    modes: Codes
    """(N,) the mode that each was drawn about."""

    def groups(self) -> list[Codes]:
        """The places of each mode's nodes."""
        return [np.flatnonzero(self.modes == mode) for mode in np.unique(self.modes)]

    def condensed(self, count: int) -> "Nodes":
        """About ``count`` effective nodes, which keep each mode's mass and low moments."""
        parts = []
        for group in self.groups():
            points, weights = self.points[group], self.weights[group]
            wanted = max(count * np.sqrt(weights.sum()), 2 * points.shape[1] + 4)
            size = 2 ** int(np.ceil(np.log2(0.8 * wanted)))
            while size < len(group) and effective_size(weights[:size]) < 0.6 * wanted:
                size *= 2
            if size < len(group):
                points, weights = _first(points, weights, size)
            kept = weights > 1e-12 * weights.mean()
            parts.append((points[kept], weights[kept], self.modes[group[:size]][kept]))
        points, weights, modes = map(np.concatenate, zip(*parts, strict=True))
        return Nodes(points, weights / weights.sum(), modes)

    def draw(
        self,
        count: int,
        rng: np.random.Generator,
        log_density: Callable[[Array], Array] | None = None,
    ) -> Array:
        """Points drawn by weight, and parted by noise, unless it takes the density to zero."""
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        points = self._blurred(chosen, rng.standard_normal((count, self.points.shape[1])))
        if log_density is None:
            return points
        return np.where(np.isfinite(log_density(points))[:, None], points, self.points[chosen])

    def multiplied(self, count: int) -> "Nodes":
        """About ``count`` nodes, if these are fewer, so that their quantiles vary smoothly."""
        N, d = self.points.shape
        if count < 2 * N:
            return self
        noise = balanced_normals(N, count, d)
        chosen = np.repeat(np.arange(N), noise.shape[1])
        points = self._blurred(chosen, noise.reshape(-1, d))
        return Nodes(points, self.weights[chosen] / noise.shape[1], self.modes[chosen])

    def _blurred(self, chosen: Codes, noise: Array) -> Array:
        """The chosen nodes with noise, drawn inward so that each mode keeps its covariance."""
        points = self.points[chosen]
        for group in self.groups():
            own = self.modes[chosen] == self.modes[group[0]]
            nodes, weights = self.points[group], self.weights[group] / self.weights[group].sum()
            root, mean = _shape(nodes, weights)
            # Noise in proportion to the SDs would spill over a skewed mode's steep side. The
            # limit allows for the skewness that so many nodes would show by chance.
            z, size = (nodes - mean) @ np.linalg.inv(root).T, effective_size(weights)
            skewness = np.abs((weights * (z * z).sum(1)) @ z).max()
            limit = SKEWED + np.sqrt((2 * len(mean) + 4) / size)
            width = min(size**-0.27, 0.5) / max(skewness / limit, 1) ** 3
            inward = mean + np.sqrt(1 - width**2) * (points[own] - mean)
            points[own] = inward + width * noise[own] @ root.T
        return points


@dataclass(frozen=True, eq=False)
class Integration:
    nodes: Nodes
    log_evidence: float
    error: float
    """The largest standard error of a parameter's mean, SD or tail quantile, in posterior SDs."""
    peaks: Array
    """(modes, d), the heaviest first."""
    masses: Array
    """(modes,) the share of the posterior about each peak."""
    quadrature: int | None = None
    """Gauss-Hermite nodes a dimension, where the random effects were integrated by them."""
    approximation: float = 0.0
    """In posterior SDs: an estimate of the error from integrating over the random effects."""
    centre: Array | None = None
    """(beta, theta) at the main peak, from which the effects' approximations start."""
    notes: tuple[str, ...] = ()


def _first(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """The first nodes, with the moments of all: reweighted if they are enough, or else moved."""
    (root, mean), d = _shape(points, weights), points.shape[1]
    own = weights[:size] * weights.sum() / weights[:size].sum()
    moments = 1 + d * (d + 5) // 2
    if moments > min(effective_size(own) / _NODES_A_MOMENT, _MOST_MOMENTS):
        own_root, own_mean = _shape(points[:size], own)
        return mean + (points[:size] - own_mean) @ (root @ np.linalg.inv(own_root)).T, own
    # Bounded functions keep a long tail from deciding the weights.
    z, (i, j) = 3 * np.tanh((points - mean) @ np.linalg.inv(root).T / 3), np.triu_indices(d)
    wanted = np.hstack([weights.sum(), weights @ z, ((weights * z.T) @ z)[i, j], weights @ z**3])
    z = z[:size]
    h = np.hstack([np.ones((size, 1)), z, z[:, i] * z[:, j], z**3])
    own = own * np.maximum(1 + h @ np.linalg.lstsq((own * h.T) @ h, wanted - own @ h)[0], 0.05)
    return points[:size], own * weights.sum() / own.sum()


def _shape(points: Array, weights: Array) -> tuple[Array, Array]:
    mean, covariance = weighted_moments(points, weights)
    return root_of(covariance), mean
