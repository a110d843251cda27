"""What the marginal likelihood asks of each chunk of rows.

x is (beta, theta), of length P + q, laid out as ``Model`` says. Random effects are
``model.scale`` times the working ones. An integrator is built as ``Engine(rows, model)``, and
whatever it keeps between calls, such as the last modes, is a cache that it can do without.
"""

from typing import Literal, NamedTuple, Protocol

from longmix.arrays import Array, Codes

Curvature = Literal["seed", "exact"] | None


class Integral(NamedTuple):
    """Minus the log-likelihood at one point, with every constant. It adds up over chunks.

    A point without a likelihood has a NaN value, and must not spoil the cache.
    """

    value: float
    gradient: Array
    """(P + q,). Exact for the approximation used, and smooth enough to difference at 1e-6."""
    hessian: Array | None = None
    """(P + q, P + q), if asked for.

    A "seed" is a cheap positive semidefinite guess, from which quasi-Newton steps start. An
    "exact" one may be NaN for the last parameters, if the engine has no formula for them; the
    caller then differences the gradient.
    """


class UnitTerms(NamedTuple):
    """The independent parts of the log-likelihood: top-level groups, or rows if there are none."""

    units: Codes
    """(U,) places in the top factor's labels, or else the rows' places in the chunk."""
    loglik: Array
    scores: Array
    """(U, P + q), the gradient of each unit's log-likelihood."""
    information: Array
    """(U, P, P), minus each unit's Hessian in beta, or its positive semidefinite part."""


class Integrator(Protocol):
    """``nodes`` is the number a dimension. An engine that has only Laplace is only given 1."""

    def evaluate(self, x: Array, nodes: int, curvature: Curvature = None) -> Integral: ...

    def values(self, points: Array, nodes: int) -> Array:
        """Minus the log-likelihood, (B,), at many points near one another, (B, P + q)."""

    def by_unit(self, x: Array, nodes: int) -> UnitTerms:
        """Raises ModelError if crossed or shared effects leave no independent units."""
