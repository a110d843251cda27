"""The solver for independent errors and ordinary effects on one factor, with its exact Hessian.

Each unit has been compressed to k rows, with V = R D R' + σ²I and D = ΛΛ'. V is quadratic in Λ
and σ, so every tangent is V_j = R D_j R' + v_j V: the last, for log σ, has D_j = -2D and v_j = 2.
Units then matter only through K = R'V^-1 R and T = R'V^-1 F, whose sums of products are taken
before they meet the parameters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes, row_products
from longmix.covariance import Cholesky
from longmix.likelihood.gaussian.blocks import moments_by_effect
from longmix.likelihood.gaussian.factorisations import Factorisations
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.linalg.stacks import (
    cholesky,
    diagonal,
    flattened,
    lower_inverse,
    product,
    regrouped,
    transposed,
)
from longmix.parallel import add_up


class Whitened(NamedTuple):
    root: Array
    """L^-1, where V = LL', (B, k, k, units)."""
    F: Array
    """L^-1 F, (B, k, c, units)."""
    logdet: Array
    gram: Array


class Units(NamedTuple):
    """A panel of compressed units. R and F have a row for each response, or one for all."""

    R: Array
    F: Array
    directions: Array
    """dΛ / dtheta, (q - 1, k, k)."""

    def select(self, members: Codes) -> "Units":
        return Units(_selected(self.R, members), _selected(self.F, members), self.directions)

    def factor(self, theta: Array) -> Whitened:
        loaded = _loadings(theta, self.directions).mT[:, None] @ self.R
        V = product(loaded, transposed(loaded))
        diagonal(V)[...] += np.exp(2 * theta[:, -1, None, None])
        L = cholesky(V)
        root = lower_inverse(L)
        F = product(root, self.F)
        return Whitened(root, F, 2 * np.log(diagonal(L)).sum((1, 2)), row_products(F).sum(1))

    def loaded(self, whitened: Whitened, axes: Array) -> tuple[Array, Array]:
        """K, (B, k, k, units), and T, (B, k, c, units), for the effects along ``axes``."""
        H = product(whitened.root, axes.mT[:, None] @ self.R)
        return product(transposed(H), H), product(transposed(H), whitened.F)

    def slope(self, whitened: Whitened, axes: Array, omega: Array) -> tuple[Array, Array]:
        """F'V^-1 F, and the sum of K - N, where N = T omega T'."""
        K, T = self.loaded(whitened, axes)
        return whitened.gram, K.sum(-1) - flattened(T) @ flattened(omega[:, None] @ T).mT

    def moments(self, whitened: Whitened, axes: Array, omega: Array) -> tuple[Array, ...]:
        """F'V^-1 F, and the sums of K, N, (2N - K) ⊗ K and T ⊗ T."""
        K, T = self.loaded(whitened, axes)
        N = product(T, transposed(omega[:, None] @ T))
        pairs = _entries(2 * N - K) @ _entries(K).mT
        return whitened.gram, K.sum(-1), N.sum(-1), pairs, moments_by_effect(T)

    def spread(self, whitened: Whitened, axes: Array, mixing: Array) -> tuple[Array, ...]:
        """F'V^-1 F, and the sums of T'(mixing K)T and T ⊗ T. ``mixing`` is (k², k²)."""
        K, T = self.loaded(whitened, axes)
        middle = (mixing @ _entries(K)).reshape(K.shape)
        return whitened.gram, (T @ product(middle, T).mT).sum(1), moments_by_effect(T)


class CompressedSolver:
    """``remainder`` holds the cross-products of the rows that compression set aside.

    It, the number of rows ``n`` and the sum of the ``log_weights`` have a row for each response.
    """

    exact = True

    def __init__(
        self, panels: Sequence[Units], remainder: Array, n: Array, log_weights: Array
    ) -> None:
        self.panels, self.remainder, self.n, self.log_weights = panels, remainder, n, log_weights
        self._directions = panels[0].directions if panels else np.zeros((0, 0, 0))
        self._spare = n - sum(panel.R[0, 0].size for panel in panels)
        self._factorisations = Factorisations(panels)

    def select(self, members: Codes) -> "CompressedSolver":
        """The solver for a batch whose points belong to these of its several responses."""
        rest = (_selected(array, members) for array in (self.remainder, self.n, self.log_weights))
        return CompressedSolver([panel.select(members) for panel in self.panels], *rest)

    def products(self, theta: Array) -> tuple[Array, Array]:
        rest = 2 * self._spare * theta[:, -1] - self.log_weights, self._rest(theta)
        return add_up([rest, *self._factorisations.products(theta)])

    def gradient(self, theta: Array, omega: Array) -> Array:
        """The first of ``derivatives``, at a fraction of their cost."""
        axes, _, tangents = self._tangents(theta)
        (B, k, _), found = axes.shape, self._factorisations.use(theta, Units.slope, axes, omega)
        gram, G = add_up([(self._rest(theta), np.zeros((B, k, k))), *found])
        gradient = _contracted(tangents, G)
        gradient[:, -1] += 2 * (self.n - (omega * gram).sum((1, 2)))
        return gradient

    def derivatives(self, theta: Array, omega: Array, m: Array) -> Derivatives:
        axes, directions, tangents = self._tangents(theta)
        (B, q, k, _), c = tangents.shape, omega.shape[-1]
        found = self._factorisations.use(theta, Units.moments, axes, omega)
        shapes = [(c, c), (k, k), (k, k), (k * k, k * k), (k * k, c * c)]
        gram, K, N, pairs, moments = add_up(found or [tuple(np.zeros((B, *x)) for x in shapes)])
        gram = gram + self._rest(theta)
        flat, squares = tangents.reshape(B, q, k * k), (omega * gram).sum((1, 2))

        gradient = _contracted(tangents, K - N)
        gradient[:, -1] += 2 * (self.n - squares)

        curvature = np.zeros((B, q, q))
        bent = ((K - N)[:, None] @ directions).reshape(B, q - 1, k * k)
        curvature[:, :-1, :-1] = 2 * bent @ directions.reshape(B, q - 1, k * k).mT
        curvature[:, -1, -1] = 2 * gradient[:, -1]

        # 2 <omega, U'V_j V^-1 V_l U> - tr(V^-1 V_j V^-1 V_l) begins with tr(D_j (2N - K) D_l K).
        second, mixed = flat @ regrouped(pairs, k) @ flat.mT, 2 * _contracted(tangents, 2 * N - K)
        second[:, -1] += mixed
        second[:, :, -1] += mixed
        second[:, -1, -1] += 4 * (2 * squares - self.n)

        sensitivity = (flat @ moments).reshape(B, q, c, c)
        sensitivity[:, -1] += 2 * gram
        return Derivatives(gradient, curvature, second, sensitivity)

    def spread(self, theta: Array, W: Array) -> Array:
        axes, _, tangents = self._tangents(theta[None])
        k, flat = axes.shape[-1], tangents.reshape(len(theta), -1)
        mixing = regrouped(flat.T @ W @ flat, k)
        total = 4 * W[-1, -1] * self._rest(theta[None])[0]
        for gram, inner, moments in self._factorisations.use(
            theta[None], Units.spread, axes, mixing
        ):
            across = (W[-1] @ flat @ moments[0]).reshape(total.shape)
            total += inner[0] + 4 * across + 4 * W[-1, -1] * gram[0]
        return total

    def _rest(self, theta: Array) -> Array:
        return np.exp(-2 * theta[:, -1, None, None]) * self.remainder

    def _tangents(self, theta: Array) -> tuple[Array, Array, Array]:
        """D's principal axes, and along them dΛ / dtheta, (B, q - 1, k, k), and every D_j.

        Where D is large and nearly singular K is large along its null space, and in any other
        axes the products of the two would cancel.
        """
        loadings = _loadings(theta, self._directions)
        D = loadings @ loadings.mT
        axes = np.linalg.eigh(np.where(np.isfinite(D), D, 0))[1]
        loadings, directions = (axes.mT @ loadings)[:, None], axes.mT[:, None] @ self._directions
        half = np.concatenate([directions, -loadings], axis=1) @ loadings.mT
        return axes, directions, half + half.mT


def loading_directions(terms: Sequence[Cholesky]) -> Array:
    """dΛ / dtheta, (q - 1, k, k), with the terms' blocks along Λ's diagonal."""
    k = sum(block.k for block in terms)
    out, place, corner = np.zeros((sum(block.size for block in terms), k, k)), 0, 0
    for block in terms:
        own = slice(corner, corner + block.k)
        out[place : place + block.size, own, own] = block.directions
        place, corner = place + block.size, own.stop
    return out


def _loadings(theta: Array, directions: Array) -> Array:
    """Λ, (B, k, k)."""
    return np.einsum("bj,jkl->bkl", theta[:, :-1], directions)


def _selected(array: Array, members: Codes) -> Array:
    whole = len(members) == len(array) and (members == np.arange(len(members))).all()
    return array if whole or len(array) == 1 else array[members]


def _contracted(tangents: Array, A: Array) -> Array:
    return np.einsum("bjkl,bkl->bj", tangents, A)


def _entries(A: Array) -> Array:
    return A.reshape(len(A), -1, A.shape[-1])
