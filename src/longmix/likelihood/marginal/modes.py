"""The mode of the random effects in each column of a panel, and the curvature there.

Effects are b = Λu with u standard normal. Arrays over rows end in (h, U), for U columns of h
rows, and arrays over effects end in U. b is ordered by mean, then by column of Z.
"""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array
from longmix.families import Jet
from longmix.likelihood.marginal.density import Density, RowModel
from longmix.likelihood.marginal.nesting import Tree
from longmix.linalg.stacks import (
    diagonal,
    lower_inverse,
    product,
    times,
    times_transposed,
    transposed,
)

_MOST_STEPS = 100
# Newton steps under this many SDs need no line search; if they stop shrinking, it is rounding.
_CLOSE = 1e-4
# Where the density is nearly linear, a full step would overshoot by orders of magnitude.
_LONGEST_STEP = 4.0


class Columns:
    """A panel's rows, with products by Z that leave out the padding."""

    def __init__(self, rows: RowModel, Z: Array, present: Array, tree: Tree, scale: float) -> None:
        self.rows, self.Z, self.present, self.tree, self.scale = rows, Z, present, tree, scale
        self.masked = Z if present.all() else Z * present
        self.pairs = self.masked[:, None] * Z
        self.k = rows.means * len(Z)

    def tiled(self, rows: RowModel, copies: int) -> "Columns":
        """Copies side by side, whose ``rows`` the caller has tiled."""
        Z, present = np.tile(self.Z, copies), np.tile(self.present, copies)
        return Columns(rows, Z, present, self.tree.tiled(copies), self.scale)

    def spread(self, b: Array) -> Array:
        """Zb, (..., M, h, U), from (..., k, U)."""
        by_mean = b.reshape(*b.shape[:-2], self.rows.means, len(self.Z), b.shape[-1])
        return np.einsum("cru,...cu->...ru", self.Z, by_mean)

    def gather(self, values: Array) -> Array:
        """Z'v, (..., k, U), from (..., M, h, U)."""
        sums = np.einsum("cru,...ru->...cu", self.masked, values)
        return sums.reshape(*values.shape[:-3], self.k, -1)

    def spread_twice(self, G: Array) -> Array:
        """z'Gz for each row, (M, M, h, U), from (k, k, U)."""
        shape = (self.rows.means, len(self.Z))
        return np.einsum("cdru,acbdu->abru", self.pairs, G.reshape(*shape, *shape, -1))

    def gather_twice(self, values: Array) -> Array:
        """Z'WZ, (k, k, U), from (M, M, h, U)."""
        return np.einsum("cdru,abru->acbdu", self.pairs, values).reshape(self.k, self.k, -1)

    def total(self, values: Array) -> Array:
        """The sum over each column's rows."""
        return np.einsum("ru,...ru->...u", self.present, values)


@dataclass(frozen=True, eq=False)
class Mode:
    """The joint log density h(u) near its maximum, where -h'' = (CC')^-1 for lower triangular C."""

    columns: Columns
    density: Density
    factor: Array
    """Λ, (k, k, 1 or U)."""
    u: Array
    eta: Array
    kernel: Jet
    height: Array
    """Each column's part of h, (U,), less the density's normaliser."""
    slope: Array
    """Z'l', (k, U), for the rows' log densities l."""
    bend: Array
    """Z'l''Z, (k, k, U)."""
    C: Array
    step: Array
    """What is left of the way to the mode, in SDs: the mode is u + C step."""

    def loglik(self, log_total: Array) -> Array:
        """Each column's part of the log-likelihood, given the log of the nodes' sum."""
        columns, tree = self.columns, self.columns.tree
        log_volume = (np.log(diagonal(self.C)) * tree.share).sum(0)
        normaliser = np.broadcast_to(self.density.normaliser.value, columns.rows.shape)
        return self.height + log_volume + log_total * tree.top.share + columns.total(normaliser)


class Anchor:
    """What a mode at x says of the modes nearby. It keeps few arrays of the rows' size."""

    def __init__(self, x: Array, value: float, mode: Mode) -> None:
        density = mode.density
        self.x, self.value, self.columns, self.factor = x.copy(), value, mode.columns, mode.factor
        self.u = mode.u + times(mode.C, mode.step)
        self.C, self.slope, self.bend = mode.C, mode.slope, mode.bend
        self.fixed, self.second = density.fixed, density.tensor(mode.kernel, 2)
        self.others = [
            (other.value, density.tensor(mode.kernel, 1, place))
            for other, place in zip(density.others, density.other_places, strict=True)
        ]

    def guess(self, density: Density, factors: Array) -> Array:
        """The modes to first order, (B, k, U), for a batch's density and Λ, (B, k, k)."""
        columns, turn = self.columns, factors - self.factor[..., 0]
        change = density.fixed.reshape(len(self.fixed), len(factors), *self.fixed.shape[1:])
        slopes = np.einsum("amru,mbru->baru", self.second, change - self.fixed[:, None])
        for other, (before, cross) in zip(density.others, self.others, strict=True):
            slopes += cross * (other.value - before).reshape(len(factors), 1, *before.shape)
        slope = columns.gather(slopes) + times(self.bend, turn @ self.u)
        climb = self.factor[..., 0].T @ slope + turn.mT @ self.slope
        return self.u + times(self.C, columns.tree.pool(times_transposed(self.C, climb), axis=1))


def find_mode(
    columns: Columns, density: Density, factor: Array, u: Array, tolerance: float
) -> Mode | None:
    """Newton's method from u, with each top-level group's step halved until it climbs."""
    top, share = columns.tree.top, columns.tree.share
    floor, step, size = None, 0 * u, np.inf
    for _ in range(_MOST_STEPS):
        eta = columns.spread(times(factor, u))
        eta += density.fixed
        kernel = density.kernel(eta)
        height = columns.total(kernel.value) - np.einsum("ju,ju->u", share * u, u) / 2
        if size > _CLOSE:
            reached = top.pool(height)
            if floor is None and not np.isfinite(reached.sum()):
                return None
            if floor is not None and not (climbed := reached >= floor).all():
                step = step * np.where(climbed, 1.0, 0.4)
                u = u - step * np.where(climbed, 0.0, 1.5)
                continue
            floor = reached - 1e-9 * np.abs(reached) - 1e-6
        slope, second = columns.gather(density.tensor(kernel, 1)), density.tensor(kernel, 2)
        bend = columns.gather_twice(second)
        C = _inverse_root(columns.tree, factor, bend)
        concave = bool(np.isfinite(C.sum()))
        if not concave:
            cautious = _inverse_root(columns.tree, factor, columns.gather_twice(-np.abs(second)))
            C = np.where(np.isfinite(top.pool(C.sum((0, 1)))), C, cautious)
        climb = times_transposed(factor, slope) - share * u
        whitened = columns.tree.pool(times_transposed(C, climb))
        before, size = size, np.abs(whitened).max()
        if not np.isfinite(size):
            return None
        if concave and (size < tolerance or before / 2 < size < _CLOSE):
            return Mode(columns, density, factor, u, eta, kernel, height, slope, bend, C, whitened)
        step = _shortened(columns, factor, times(C, whitened))
        u = u + step
    return None


def _shortened(columns: Columns, factor: Array, step: Array) -> Array:
    change, longest = times(factor, step), _LONGEST_STEP * columns.scale
    if np.abs(change).max() <= longest:
        return step
    # Effects whose columns are nearly alike may each move far, and the predictors very little.
    reach = np.minimum(np.abs(change).max(0), np.abs(columns.spread(change)).max((0, 1)))
    return step / np.maximum(columns.tree.top.pool(reach / longest, np.maximum), 1)


def _inverse_root(tree: Tree, factor: Array, bend: Array) -> Array:
    """C, by eliminating from the innermost effect out. NaN where h is not concave."""
    k = len(factor)
    A = product(-transposed(factor), product(bend, factor))
    diagonal(A)[:] += tree.share
    R = np.zeros(A.shape)
    for j in reversed(range(k)):
        row = tree.owners[j].pool(A[j, : j + 1])
        np.divide(row, np.sqrt(row[j]), out=R[j, : j + 1])
        if j:
            A[:j, :j] -= R[j, :j, None] * (R[j, :j] * tree.share[j])
    return lower_inverse(R)
