"""Ways to tie down a walk's band, so that it is the precision of a proper process.

Each gives the walk's precision at an SD of 1, as entries for every level, and its log-determinant.
"""

import numpy as np

from longmix.arrays import Array, Codes
from longmix.likelihood.effects.prior import loading
from longmix.linalg.loadings import Loading
from longmix.linalg.ordering import Nodes

# A precision beside which every other vanishes.
_RIGID = 1e30


class Ends:
    """A node holds d successive steps. The first step, and at order 2 the last, have variance 1."""

    grid: Codes
    """The unknown of each step, (levels, steps)."""
    values: Array
    """The precision at ``first`` and ``second``, which have a row for each level."""

    def __init__(self, start: int, order: int, steps: int, levels: int) -> None:
        self._make_band(start, order, -(-steps // order), levels)
        self.values[[0, steps - 1][:order]] += 1
        self.logdet = 2 * (order - 1) * np.log(steps - 1)
        self.grid = self.grid[:, :steps]

    def loadings(self, group: Codes, step: Codes, Z: Array) -> list[Loading]:
        return [loading(self.grid.reshape(1, -1), group * self.grid.shape[1] + step, Z)]

    def mean(self) -> tuple[Codes, Array]:
        """The unknowns, (levels, terms), and weights that give each level's mean over the grid."""
        return self.grid, np.full(self.grid.shape[1], 1 / self.grid.shape[1])

    def _make_band(self, start: int, d: int, nodes: int, levels: int) -> None:
        length, stencil = d * nodes, np.diff(np.eye(d + 1), d)[:, 0]
        self.sets = [Nodes(start, d, levels * nodes, "precision")]
        self.grid = self.sets[0].unknowns.T.reshape(levels, length)
        lags = range(d + 1)
        self.values = np.concatenate(
            [np.convolve(np.ones(length - d), stencil[i:] * stencil[: d + 1 - i]) for i in lags]
        )
        self.first = np.hstack([self.grid[:, : length - lag] for lag in lags])
        self.second = np.hstack([self.grid[:, lag:] for lag in lags])


class Knots(Ends):
    """A long walk of order 2, as a cubic spline plus bridges that vanish at its knots.

    One band over m steps would lose m⁴ times the rounding error. The spline's levels and slopes at
    knots √m apart are independent of the bridges, and either part loses only m² times.
    """

    def __init__(self, start: int, order: int, steps: int, levels: int) -> None:
        h = self.spacing = 2 * round(steps**0.5 / 2)
        pieces = -(-steps // h)
        self._make_band(start, order, pieces * h // 2 + 1, levels)
        rigid = np.flatnonzero(np.arange(self.grid.shape[1]) % h < 2)
        self.values[rigid] = _RIGID
        self.grid = self.grid[:, :steps]
        self.sets.append(Nodes(self.sets[0].stop, 2, levels * (pieces + 1), "precision"))
        self.knots = self.sets[1].unknowns.reshape(2, levels, pieces + 1)
        powers = np.vander(np.arange(h + 2) / h, 4)
        states = [powers[0], powers[1] - powers[0], powers[h], powers[h + 1] - powers[h]]
        self.shapes = (powers @ np.linalg.inv(states)).T
        """(4, h + 2): a piece's steps from the level and slope at each of its ends."""
        bends, (i, j) = np.diff(self.shapes, 2), np.triu_indices(4)
        around = np.concatenate([self.knots[..., :-1], self.knots[..., 1:]])
        ends = self.knots[0][:, [0, -1]]
        self.values = np.concatenate(
            [self.values, np.repeat((bends @ bends.T)[i, j], pieces), [1, 1]]
        )
        self.first = np.hstack([self.first, *around[i], ends])
        self.second = np.hstack([self.second, *around[j], ends])
        self.logdet = 2 * np.log(pieces * h) + len(rigid) * np.log(_RIGID)

    def loadings(self, group: Codes, step: Codes, Z: Array) -> list[Loading]:
        piece, within = np.divmod(step, self.spacing)
        knots, before = self.knots.reshape(2, -1), group * self.knots.shape[2] + piece
        return [
            *super().loadings(group, step, Z),
            loading(knots, before, Z * self.shapes[:2, within]),
            loading(knots, before + 1, Z * self.shapes[2:, within]),
        ]

    def mean(self) -> tuple[Codes, Array]:
        steps, count = self.grid.shape[1], self.knots.shape[2]
        piece, within = np.divmod(np.arange(steps), self.spacing)
        sums = [np.bincount(piece + a // 2, self.shapes[a, within], count) for a in range(4)]
        free = self.grid[:, within >= 2]
        weights = np.concatenate([np.ones(free.shape[1]), sums[0] + sums[2], sums[1] + sums[3]])
        return np.hstack([free, *self.knots]), weights / steps
