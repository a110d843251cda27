"""The coordinates in which one block of theta is integrated, with their prior.

Coordinates are chosen so that the prior needs no numerical Jacobian. Each is a working parameter,
or a natural one on the scale of its link, and a correlation matrix takes its canonical partial
correlations. Their priors are then independent, except under a Wishart and for cut points.
"""

from dataclasses import dataclass, replace
from math import lgamma
from typing import ClassVar

import numpy as np

from longmix.arrays import Array, log_sum_exp
from longmix.covariance import Block
from longmix.covariance.triangles import (
    below,
    correlation_root,
    lower_triangle,
    partial_correlations,
    places_below,
)
from longmix.likelihood.chart import SCALES
from longmix.priors import LKJ, Flat, Prior, Wishart

# Wide enough for SDs in any units, and fine enough for an informative prior.
_GRID = np.linspace(-120, 120, 48_001)
_UNIFORM = Flat()


@dataclass(frozen=True)
class Coordinate:
    prior: Prior
    kind: str
    """The kind of parameter of which this is the link."""
    natural: bool
    """Whether it stands for a natural parameter, and not for theta's own entry."""
    text: str
    neutral: Prior = _UNIFORM
    """The uniform prior, against which this one's influence is judged."""

    @property
    def proper(self) -> bool:
        return not (isinstance(self.prior, Flat) and self.kind in ("real", "sd"))

    @property
    def decay(self) -> float:
        """How fast the log density falls, far out to the right."""
        return -float(np.diff(self.prior.log_density(np.array([200.0, 201.0]), self.kind))[0])

    def log_informative(self, x: Array) -> Array:
        """The log of the prior over the uniform one."""
        return self.prior.log_density(x, self.kind) - self.neutral.log_density(x, self.kind)

    def table(self) -> tuple[Array, Array]:
        """A grid that holds the prior's mass, and the log density there."""
        values = self.prior.log_density(_GRID, self.kind)
        inside = _GRID[values > values.max() - 30]
        grid = np.linspace(inside[0] - 0.005, inside[-1] + 0.005, 4001)
        return grid, self.prior.log_density(grid, self.kind)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        grid, values = self.table()
        mass = np.exp(values - values.max())
        return np.interp(rng.random(count), (mass.cumsum() - mass / 2) / mass.sum(), grid)


@dataclass(frozen=True)
class Exchangeable(Prior):
    """A correlation's prior, given that it is above ``low``, as one shared by all pairs must be.

    Its coordinate is the structure's own x, in which the range has no end:
    (1 + rho) / (1 - rho) = a + (1 - a) exp(2x), where a is that ratio at ``low``.
    """

    kinds = ("correlation",)
    prior: Prior
    low: float
    log_mass: float = 0.0

    def __post_init__(self) -> None:
        """Its numbers are not the user's."""

    @classmethod
    def normalised(cls, prior: Prior, low: float) -> "Exchangeable":
        cut = cls(prior, low)
        grid, values = Coordinate(cut, "correlation", False, "").table()
        return replace(cut, log_mass=float(log_sum_exp(values) + np.log(grid[1] - grid[0])))

    def log_density(self, x: Array, kind: str) -> Array:
        a = (1 + self.low) / (1 - self.low)
        moving = np.log1p(-a) + 2 * x
        ratio = np.logaddexp(np.log(a), moving)
        return self.prior.log_density(ratio / 2, kind) + moving - ratio - self.log_mass


@dataclass(frozen=True)
class Folded(Prior):
    """The prior of |rho|, on its logit, from that of a coordinate atanh(rho) of some ``kind``."""

    kinds = ("proportion",)
    prior: Prior
    kind: str

    def __post_init__(self) -> None:
        """Its numbers are not the user's."""

    def log_density(self, x: Array, kind: str) -> Array:
        twice = np.logaddexp(0, x + np.log(2))
        sides = (self.prior.log_density(sign * twice / 2, self.kind) for sign in (1, -1))
        return np.logaddexp(*sides) + x - twice


@dataclass(frozen=True, eq=False)
class BlockPrior:
    """``view`` has the block's theta, and the natural parameters that the coordinates link."""

    view: Block
    coordinates: tuple[Coordinate, ...]
    matrices: tuple[tuple[slice, int], ...] = ()
    """The places and the order of each correlation matrix."""
    joint: ClassVar[bool] = False
    """Whether the coordinates' priors depend on one another."""

    def values(self, phi: Array) -> Array:
        """The view's natural parameters, wherever the coordinates stand for them."""
        values = np.column_stack([SCALES[c.kind][1](x) for c, x in self._paired(phi)])
        for place, m in self.matrices:
            L = correlation_root(lower_triangle(values[:, place], m))
            values[:, place] = below(L @ L.mT)
        return values

    def theta(self, phi: Array) -> Array:
        natural = np.array([c.natural for c in self.coordinates], bool)
        if not natural.any():
            return phi
        values = self.values(phi)
        if natural.all():
            return self.view.working(values)
        # A written slope involves later working ones, so each pass settles one more.
        theta = np.where(natural, self.view.start(), phi)
        for _ in range(1 + sum(c.natural and c.kind == "real" for c in self.coordinates)):
            mixed = np.where(natural, values, self.view.natural(theta))
            theta = np.where(natural, self.view.working(mixed), phi)
        return theta

    def phi(self, theta: Array) -> Array:
        values = self.view.natural(theta)
        for place, m in self.matrices:
            values[:, place] = below(partial_correlations(lower_triangle(values[:, place], m)))
        columns = [
            np.nan_to_num(SCALES[c.kind][0](x), posinf=8, neginf=-8) if c.natural else own
            for (c, x), own in zip(self._paired(values), theta.T, strict=True)
        ]
        return np.column_stack(columns)

    def log_density(self, phi: Array, beta: Array) -> Array:
        return np.sum([c.prior.log_density(x, c.kind) for c, x in self._paired(phi)], axis=0)

    def log_neutral(self, phi: Array) -> Array:
        return np.sum([c.neutral.log_density(x, c.kind) for c, x in self._paired(phi)], axis=0)

    def draw(self, rng: np.random.Generator, beta: Array) -> Array:
        """Coordinates for each beta, (B, size), of which only the proper ones mean anything."""
        return np.column_stack([c.draw(rng, len(beta)) for c in self.coordinates])

    def _paired(self, values: Array) -> "zip[tuple[Coordinate, Array]]":
        return zip(self.coordinates, values.T, strict=True)


@dataclass(frozen=True, eq=False)
class WishartPrior(BlockPrior):
    """k log SDs and their partial correlations, under a Wishart on the precision matrix."""

    joint = True

    @property
    def _wishart(self) -> tuple[Wishart, int]:
        prior = self.coordinates[0].prior
        assert isinstance(prior, Wishart)
        return prior, self.matrices[0][1]

    def log_density(self, phi: Array, beta: Array) -> Array:
        prior, k = self._wishart
        inverse = np.asarray(np.linalg.inv(covariance_root(phi, k)), float)
        return prior.log_covariance_density(inverse) + log_volume(phi, k)

    def draw(self, rng: np.random.Generator, beta: Array) -> Array:
        (prior, k), count = self._wishart, len(beta)
        bartlett = np.tril(rng.standard_normal((count, k, k)), -1)
        bartlett[:, range(k), range(k)] = np.sqrt(
            rng.chisquare(prior.df - np.arange(k), (count, k))
        )
        inverse = np.linalg.inv(np.linalg.cholesky(prior.matrix(k)) @ bartlett)
        return of_root(inverse.mT)


@dataclass(frozen=True, eq=False)
class ThresholdPrior(BlockPrior):
    """Cut points, each plus ``shift`` · beta, as independent draws put in order."""

    joint = True
    shift: Array | None = None

    def log_density(self, phi: Array, beta: Array) -> Array:
        cuts = self.view.natural(phi) + (0 if self.shift is None else (beta @ self.shift)[:, None])
        orders = lgamma(self.view.size + 1) * all(c.proper for c in self.coordinates)
        return super().log_density(cuts, beta) + self.log_neutral(phi) + orders

    def log_neutral(self, phi: Array) -> Array:
        return phi[:, 1:].sum(1)

    def draw(self, rng: np.random.Generator, beta: Array) -> Array:
        phi = self.view.working(np.sort(super().draw(rng, beta), axis=1))
        if self.shift is not None:
            phi[:, 0] -= beta @ self.shift
        return phi


def partial_priors(prior: Prior, m: int) -> list[Prior]:
    """Priors for the partial correlations of an m × m matrix. Under LKJ they are independent."""
    prior = LKJ(1) if isinstance(prior, Flat) else prior
    if not isinstance(prior, LKJ):
        return [prior] * (m * (m - 1) // 2)
    return [LKJ(prior.eta + (m - 2 - column) / 2) for column in places_below(m)[1]]


def covariance_root(phi: Array, m: int) -> Array:
    """The Cholesky factor, (B, m, m), for m log SDs and then atanh of the partial correlations."""
    log_sd, partial = np.clip(phi[:, :m], -150, 150), np.tanh(np.clip(phi[:, m:], -17, 17))
    return np.exp(log_sd)[..., None] * correlation_root(lower_triangle(partial, m))


def of_root(L: Array) -> Array:
    """The inverse of ``covariance_root``, for any root of the covariance matrix."""
    sd = np.linalg.norm(L, axis=2)
    unit = L / sd[..., None]
    return np.hstack([np.log(sd), np.arctanh(below(partial_correlations(unit @ unit.mT)))])


def log_volume(phi: Array, m: int) -> Array:
    """The log of the Jacobian determinant from those coordinates to the covariance matrix."""
    log_sd, partial = np.hsplit(np.clip(phi, -150, 150), [m])
    return (
        m * np.log(2)
        + (m + 1) * log_sd.sum(1)
        - np.log(np.cosh(partial)) @ (m - places_below(m)[1])
    )
