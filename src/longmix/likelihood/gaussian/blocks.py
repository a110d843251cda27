"""The solver for a V made of many small independent blocks, with its exact Hessian."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from longmix.arrays import Array, Codes, row_products
from longmix.likelihood.entries import Entries
from longmix.likelihood.gaussian.factorisations import Factorisations
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.linalg.stacks import inverse, product, transposed
from longmix.parallel import add_up

if TYPE_CHECKING:
    from longmix.likelihood.gaussian.clusters import ClusterStack

# Blocks up to this size are multiplied entry by entry, however they are stacked.
_SMALL = 4


class Factored(NamedTuple):
    inverse: Array
    """V^-1 of each pattern, (B, m, m, patterns)."""
    U: Array
    """V^-1 F of each unit, (B, m, c, units)."""
    logdet: Array
    gram: Array
    """F'V^-1 F, (B, c, c)."""


@dataclass(eq=False)
class Stack:
    """Units of one size m. Those of one pattern share a covariance matrix."""

    F: Array
    """(responses, m, c, units)."""
    counts: Array | float
    """How many units have each pattern."""
    entries: Sequence[Entries]
    slices: Sequence[slice]

    def select(self, members: Codes) -> Self:
        """The stack with one response for each point of a batch."""
        if len(members) == len(self.F) and (members == np.arange(len(members))).all():
            return self
        other = copy(self)
        other.F = self.F[members]
        return other

    def invert(self, V: Array) -> tuple[Array, Array]:
        """Each pattern's inverse and log-determinant."""
        return inverse(V)

    def sensitivity(self, theta: Array, factored: Factored, tangents: Array) -> Array:
        """U'V_j U summed over units, (B, q, c, c)."""
        U = factored.U
        each = (product(self.by_unit(dV), U) for dV in tangents.swapaxes(0, 1))
        return np.stack([cross(U, change) for change in each], 1)

    def by_unit(self, values: Array) -> Array:
        return values

    def by_pattern(self, values: Array) -> Array:
        return values

    def factor(self, theta: Array) -> Factored:
        pieces = zip(self.entries, self.slices, strict=True)
        W, logdet = self.invert(add_up(part.values(theta[:, at]) for part, at in pieces))
        U = product(self.by_unit(W), self.F)
        return Factored(W, U, (logdet * self.counts).sum(-1), cross(self.F, U))

    def tangents(self, theta: Array, like: Array) -> Array:
        """V_j of each pattern, (B, q, m, m, patterns)."""
        if len(self.entries) == 1:
            return self.entries[0].tangents(theta)
        out = np.empty((*theta.shape, *like.shape[1:]))
        for part, at in zip(self.entries, self.slices, strict=True):
            out[:, at] = part.tangents(theta[:, at])
        return out

    def gradient(self, theta: Array, factored: Factored, omega: Array) -> Array:
        G = self.counts * factored.inverse - self._moments(factored, omega)
        pieces = zip(self.entries, self.slices, strict=True)
        return np.hstack([part.pullback(theta[:, at], G) for part, at in pieces])

    def derivatives(self, theta: Array, factored: Factored, omega: Array) -> Derivatives:
        N = self._moments(factored, omega)
        return self.contract(theta, factored, self.counts * factored.inverse - N, N)

    def _moments(self, factored: Factored, omega: Array) -> Array:
        return self.by_pattern(product(factored.U, transposed(omega[:, None] @ factored.U)))

    def contract(self, theta: Array, factored: Factored, G: Array, N: Array) -> Derivatives:
        """The derivatives from each pattern's G, and N = sum of U omega U'."""
        (B, q), tangents = theta.shape, self.tangents(theta, factored.inverse)
        gradient = (tangents.reshape(B, q, -1) @ G.reshape(B, -1, 1))[..., 0]
        curvature = np.zeros((B, q, q))
        for part, at in zip(self.entries, self.slices, strict=True):
            curvature[:, at, at] = part.curvature(theta[:, at], G)
        # 2 <omega, U'V_j W V_k U> - tr(W V_j W V_k) = tr(V_j (N - G) V_k W)
        second = _traces(tangents, N - G, factored.inverse)
        return Derivatives(gradient, curvature, second, self.sensitivity(theta, factored, tangents))

    def spread(self, theta: Array, factored: Factored, W: Array) -> Array:
        tangents = self.tangents(theta, factored.inverse)[0]
        mixed = np.tensordot(W, tangents, 1)
        middle = product(product(tangents, factored.inverse), mixed).sum(0)
        return cross(factored.U, product(self.by_unit(middle), factored.U))[0]


class BlockSolver:
    """``log_weights`` is the sum of the logs of any weights that the stacks' rows have absorbed."""

    exact = True

    def __init__(
        self, stacks: "Sequence[Stack | ClusterStack]", log_weights: Array | float = 0.0
    ) -> None:
        self.stacks, self.log_weights = stacks, log_weights
        self.rows = sum(stack.F[0, :, 0].size for stack in stacks)
        """How many an evaluation visits, with padding and after any pooling."""
        self._factorisations = Factorisations(stacks)

    def select(self, members: Codes) -> "BlockSolver":
        """The solver for a batch whose points belong to these of its several responses."""
        return BlockSolver([stack.select(members) for stack in self.stacks], self.log_weights)

    def products(self, theta: Array) -> tuple[Array, Array]:
        logdet, gram = add_up(self._factorisations.products(theta))
        return logdet - self.log_weights, gram

    def gradient(self, theta: Array, omega: Array) -> Array:
        return add_up(self._each("gradient", theta, omega))

    def derivatives(self, theta: Array, omega: Array, m: Array) -> Derivatives:
        return Derivatives(*add_up(self._each("derivatives", theta, omega)))

    def spread(self, theta: Array, W: Array) -> Array:
        return add_up(self._each("spread", theta[None], W))

    def _each(self, method: str, theta: Array, weights: Array) -> list[Any]:
        return self._factorisations.use(
            theta, lambda stack, factored: getattr(stack, method)(theta, factored, weights)
        )


def cross(A: Array, B: Array) -> Array:
    """A'B summed over units, for stacks of shape (..., m, c, units)."""
    return (A @ B.mT).sum(-3)


def loaded_sensitivity(ZU: Array, tangents: Array) -> Array:
    """U'Z M_j Z'U summed over units, from Z'U, (B, k, c, units), and M_j, (B, q, k, k)."""
    B, k, c, _ = ZU.shape
    return (tangents.reshape(B, -1, k * k) @ moments_by_effect(ZU)).reshape(B, -1, c, c)


def moments_by_effect(T: Array) -> Array:
    """T_a'T_b summed over units for each pair of T's rows, (B, k², c²), from (B, k, c, units)."""
    B, k, c, _ = T.shape
    moments = row_products(T.reshape(B, k * c, -1))
    return moments.reshape(B, k, c, k, c).swapaxes(2, 3).reshape(B, k * k, c * c)


def _traces(tangents: Array, A: Array, W: Array) -> Array:
    """tr(V_j A V_k W) summed over patterns, (B, q, q)."""
    B, q, m, _, count = tangents.shape
    if m <= _SMALL:
        left, right = product(tangents, A[:, None]), product(W[:, None], tangents)
        return left.reshape(B, q, -1) @ right.reshape(B, q, -1).mT
    # With the patterns first in memory, each has one tall product for all j.
    tall, A, W = (
        np.ascontiguousarray(np.moveaxis(x, -1, 1)).reshape(B, count, -1, m)
        for x in (tangents, A, W)
    )
    left = (tall @ A).reshape(B, count, q, m * m)
    right = (tall @ W).reshape(B, count, q, m, m).swapaxes(2, 4).reshape(B, count, m * m, q)
    return (left @ right).sum(1)
