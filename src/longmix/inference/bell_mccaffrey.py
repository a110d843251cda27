"""Bell and McCaffrey's df: the first two moments of a sandwich if the working model held.

For a unit's information J and adjustment A, let T = JA. The unit adds E = TA - T^2 to the
expectation of the meat.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from longmix.arrays import Array, Codes, slices, variances_of
from longmix.errors import ModelError
from longmix.inference.leverages import EXACT_FIT
from longmix.inference.wald import Rule
from longmix.parallel import Chunks, LocalChunks, add_up

MOST_JOINT = 6_000
"""Rows of a joint test times coefficients; the square of this is held in memory."""

_FLOATS = 2**19


class Moments(NamedTuple):
    """E, T and T^2 of some units, (3, units, k, k), on the ``axes`` of their ``Batch``."""

    stacks: Array
    axes: Array | None = None

    @staticmethod
    def of(J: Array, A: Array, axes: Array | None) -> "Moments":
        stacks = np.empty((3, *J.shape))
        T = np.matmul(J, A, out=stacks[1])
        np.subtract(T @ A, np.matmul(T, T, out=stacks[2]), out=stacks[0])
        return Moments(stacks, axes)

    @staticmethod
    def made_up(roots: list[Array], P: int) -> "Moments":
        """Units with the same sums of products as those that gave these ``product_roots``."""
        stacks, (i, j) = np.zeros((3, max(1, *map(len, roots)), P, P)), np.triu_indices(P)
        for stack, packed in zip(stacks, roots, strict=True):
            stack[: len(packed), i, j] = stack[: len(packed), j, i] = packed
        return Moments(stacks)

    def along(self, L: Array) -> tuple[Array, Array, Array]:
        """L on the axes, (units, r, k); its products with the stacks; and LT, (units, r, P)."""
        if self.axes is None:
            products = np.tensordot(self.stacks, L.T, 1).mT
            return L[None], products, products[1]
        rows = np.tensordot(self.axes, L.T, 1).mT
        products = rows @ self.stacks
        return rows, products, products[1] @ self.axes


@dataclass(frozen=True, eq=False)
class BellMcCaffrey(Rule):
    """df = 2 mean^2 / variance, for the sandwich's estimate of a function's variance."""

    joint_note: ClassVar[str] = (
        "Joint tests scale F as for Hotelling's T², which holds their level with few units; "
        'df="satterthwaite" leaves it unscaled, as mmrm does.'
    )

    chunks: Chunks[Iterable[Moments]]
    lead: Codes
    """The places in (beta, theta) on which units have leverage."""
    root: Array
    """Maps the coordinates of ``chunks`` to those places."""
    most: float
    """For a function that no residual informs."""
    expectation: Array
    """The sum of all units' E."""

    def single(self, L: Array) -> Array:
        L, P, chunks = self._standardised(L), len(self.root), self.chunks
        if P and min(len(L), self.most) > 2 * P * P:
            # No more than P(P + 1)/2 made-up units stand for all the real ones.
            chunks = LocalChunks(([Moments.made_up(self.product_roots, P)],))
        step, variances = 2**23 // (P * P + 1), [np.zeros(0)]
        for some in slices(len(L), step):
            own, outer = add_up(chunks.map(_variances, L[some]))
            variances.append(own + np.einsum("rij,rij->r", outer, outer))
        means = variances_of(L, self.expectation)
        seen = means > EXACT_FIT * (L * L).sum(1)
        return np.where(seen, np.maximum(means**2 / np.concatenate(variances), 1), self.most)

    def joint(self, L: Array) -> tuple[float, float]:
        """Hotelling's T^2, from the Wishart whose entries have the same total variance."""
        if len(L) * len(self.root) > MOST_JOINT:
            raise ModelError(
                f"Bell and McCaffrey's df for {len(L):,} rows among {len(self.root):,} "
                f"coefficients are past the limit of {MOST_JOINT:,} on their product. Use "
                'df="containment" or df="asymptotic".'
            )
        r, L = len(L), np.linalg.qr(self._standardised(L).T)[0].T
        sizes, axes = np.linalg.eigh(L @ self.expectation @ L.T)
        seen = sizes > EXACT_FIT
        if not (k := seen.sum()):
            return self.most, 1.0
        L = (axes[:, seen] / np.sqrt(sizes[seen])).T @ L
        own, outer = add_up(self.chunks.map(_joint_variances, L))
        M = outer.reshape(k, -1, k, len(self.root))
        eta = k * (k + 1) / (own + np.vdot(M, M) + np.einsum("satb,sbta->", M, M))
        if r > self.most or not eta > r - 1 + 1e-6:
            return np.nan, np.nan
        return eta - r + 1, (eta - r + 1) / eta

    @cached_property
    def product_roots(self) -> list[Array]:
        """For E, T and T^2, a matrix F such that F'F sums the units' products of entries."""
        return [_root(gram) for gram in add_up(self.chunks.map(_products, len(self.root)))]

    def _standardised(self, L: Array) -> Array:
        given = self.lead < L.shape[1]
        return L[:, self.lead[given]] @ self.root[given]


def expectation(moments: Moments) -> Array:
    """The sum of these units' E, (P, P)."""
    E, axes = moments.stacks[0], moments.axes
    return E.sum(0) if axes is None else np.tensordot(axes, E @ axes, ((0, 1), (0, 1)))


def _variances(batches: Iterable[Moments], L: Array) -> tuple[Array, Array]:
    """For each row l: the sum of (l'El)^2 - |Tl|^4, and that of (Tl)(Tl)'."""
    r, P = L.shape
    own, outer = np.zeros(r), np.zeros((r, P, P))
    for moments in batches:
        step = _FLOATS // (moments.stacks.shape[1] * P + 1) + 1
        for some in slices(r, step):
            rows, products, t = moments.along(L[some])
            e, s = np.einsum("urk,murk->mur", rows, products[::2])
            own[some] += (e * e - s * s).sum(0)
            t = np.ascontiguousarray(t.swapaxes(0, 1))
            outer[some] += t.mT @ t
    return own, outer


def _joint_variances(batches: Iterable[Moments], L: Array) -> tuple[float, Array]:
    """The same for all pairs of rows; the second is (rP, rP)."""
    own, outer, waiting = 0.0, np.zeros((L.size, L.size)), []
    for moments in batches:
        rows, products, t = moments.along(L)
        for sign, M in zip((1, -1), products[::2] @ rows.mT, strict=True):
            own += sign * (np.vdot(M, M) + np.square(np.einsum("uii->u", M)).sum())
        waiting.append(t.reshape(len(t), -1))
        # A thin product would spend its time writing the result.
        if sum(map(len, waiting)) > 500:
            t, waiting = np.vstack(waiting), []
            outer += t.T @ t
    t = np.vstack([outer[:0], *waiting])
    return own, outer + t.T @ t


def _products(batches: Iterable[Moments], P: int) -> Array:
    i, j = np.triu_indices(P)
    total = np.zeros((3, len(i), len(i)))
    for stacks, axes in batches:
        packed = (stacks if axes is None else axes.mT @ stacks @ axes)[..., i, j]
        total += packed.mT @ packed
    return total


def _root(gram: Array) -> Array:
    """F with F'F = gram, and with as few rows as its rank."""
    from scipy.linalg.lapack import dpstrf

    # Where the moments overflow so does their expectation, and the rule does not use them.
    if not (gram.size and np.isfinite(gram).all()):
        return gram[:0]
    upper, pivots, rank, _ = dpstrf(gram)
    return np.triu(upper)[:rank, np.argsort(pivots)]
