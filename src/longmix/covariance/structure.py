"""The base of every correlation structure."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from longmix.arrays import Array, differences, second_differences
from longmix.covariance.blocks import Kind
from longmix.covariance.occasions import Occasions, Sites

Index = Literal["optional", "order", "grid", "line", "space"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Structure(ABC):
    """Corr(e_a, e_b) for two rows of one unit. Further fields are the user's options.

    A subclass gives ``names``, ``start`` and ``correlation``. By default each parameter is a
    correlation, tanh(theta), and derivatives are central differences, good to about 1e-10.
    """

    title: ClassVar[str | None] = None
    """What papers call it, if not its name in formulas."""
    correlation_html: ClassVar[str] = ""
    """The correlation of two distinct rows, for reports, where a short formula gives it."""
    index: ClassVar[Index]
    """What the index must be; ``Occasions`` says what positions each kind gets."""
    heterogeneous: ClassVar[bool] = False
    """Whether each occasion has its own variance."""
    needs_listed_occasions: ClassVar[bool] = False
    """Whether the correlation has parameters for particular occasions or lags."""
    free_matrix: ClassVar[bool] = False
    """Whether every pair of occasions has a correlation of its own."""
    jointly_bounded: ClassVar[bool] = False
    """Whether its parameters are correlations by lag, which are not all possible together."""
    takes_nugget: ClassVar[bool] = False
    """Whether it has the option ``nugget``."""
    exchangeable: ClassVar[bool] = False
    """Whether all pairs of distinct rows have one correlation."""
    walk: ClassVar[int] = 0
    """The order of an intrinsic random walk, which can only be a latent effect."""

    occasions: Occasions = field(default_factory=Occasions)

    @property
    def markov(self) -> bool:
        """Whether correlations multiply along the index, which makes R^-1 tridiagonal."""
        return False

    @property
    def uncorrelated(self) -> bool:
        """Whether R is the identity: the only Markov structure that is also exchangeable."""
        return self.markov and self.exchangeable

    @property
    def order_matters(self) -> bool:
        """Under a free or an exchangeable matrix, reordering the occasions changes no estimate."""
        return self.index == "grid" or (self.markov and not self.exchangeable)

    @property
    def spread(self) -> float:
        """The process's typical SD when its SD parameter is 1."""
        return 1.0

    @property
    def allows_ties(self) -> bool:
        """Whether two residuals of a unit may share a position."""
        return False

    @property
    def on_sphere(self) -> bool:
        """Whether positions are longitudes and latitudes."""
        return False

    @abstractmethod
    def names(self) -> list[tuple[str, str, Kind]]:
        """Each parameter's (symbol, detail, kind), such as ("rho", "lag 2", "correlation")."""

    @abstractmethod
    def start(self, strength: float) -> Array:
        """Parameters at which typical neighbours have about this correlation."""

    @abstractmethod
    def correlation(self, theta: Array, gaps: Array) -> Array:
        """R at each of ``gaps``: (B, q) and (...) give (B, ...)."""

    def start_near(self, R: Array) -> Array | None:
        """Parameters close to an empirical matrix over the occasions, if that beats ``start``."""
        return None

    @property
    def mirror(self) -> Array | None:
        """Signs for theta that negate the odd lags' correlations, if those are never observed."""
        return None

    def folded(self, theta: Array) -> Array:
        """Of two points that fit alike, the one at which neighbours correlate positively."""
        if self.mirror is None:
            return theta
        return np.where(self.correlation(theta, np.ones(1)) < 0, self.mirror * theta, theta)

    def gaps(self, a: Sites, b: Sites) -> Array:
        """All that ``correlation`` needs to know of each pair: by default, their distance."""
        if len(a.position) == 1:
            return np.abs(a.position[0] - b.position[0])
        return np.sqrt(((a.position - b.position) ** 2).sum(0))

    def natural(self, theta: Array) -> Array:
        return np.tanh(theta)

    def working(self, values: Array) -> Array:
        return np.arctanh(values)

    def jacobian(self, theta: Array, gaps: Array) -> Array:
        """dR / dtheta, (B, q, ...)."""
        if not theta.shape[1]:
            return np.zeros((*theta.shape, *gaps.shape))
        return differences(lambda points: self.correlation(points, gaps), theta)

    def pullback(self, theta: Array, gaps: Array, G: Array) -> Array:
        """The gradient of sum(G * R), (B, q), for G of shape (B, ...)."""
        jacobian = self.jacobian(theta, gaps).reshape(*theta.shape, gaps.size)
        return (jacobian @ G.reshape(len(G), -1, 1))[..., 0]

    def curvature(self, theta: Array, gaps: Array, G: Array) -> Array:
        """The Hessian of sum(G * R), (B, q, q)."""
        B, q = theta.shape

        def sums(shifts: Array) -> Array:
            R = self.correlation((theta[:, None] + shifts).reshape(B * len(shifts), q), gaps)
            return (R.reshape(B, -1, gaps.size) @ G.reshape(B, -1, 1))[..., 0].T

        return second_differences(sums, q).T


def per_member(values: Array, gaps: Array) -> Array:
    """One value a batch member, (B,), shaped to broadcast against ``gaps``."""
    return values.reshape(-1, *[1] * gaps.ndim)
