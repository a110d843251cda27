"""A covariance of the estimate and a rule for df: all that Wald tests and intervals need."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from longmix.arrays import Array, slices, variances_of
from longmix.inference.tails import f_tail
from longmix.likelihood.estimate import Estimate


class Rule(Protocol):
    """Denominator degrees of freedom. The rows of L are functions of (beta, theta) or of beta."""

    joint_note: ClassVar[str] = ""
    """What a reader should know of its joint tests."""

    def single(self, L: Array) -> Array:
        """For each row on its own."""

    def joint(self, L: Array) -> tuple[float, float]:
        """For two or more independent rows together, and a factor for their F statistic."""

    def curved(self, L: Array, linear: Array, covariance: Array) -> Array:
        """``single`` for the gradients of contrasts, which on the link's scale are ``linear``."""
        return self.single(L)


@dataclass(frozen=True)
class Constant(Rule):
    """The same df for everything."""

    df: float = np.inf

    def single(self, L: Array) -> Array:
        return np.full(len(L), self.df)

    def joint(self, L: Array) -> tuple[float, float]:
        return self.df, 1.0


class FTest(NamedTuple):
    num_df: int
    den_df: float
    statistic: float
    p: float


@dataclass(frozen=True, eq=False)
class Wald:
    """Inference by one method, in working coordinates.

    The rows of L are linear functions, or gradients, with P columns for beta or P + q for
    (beta, theta).
    """

    estimate: Estimate
    covariance: Array
    """Of beta alone, or of (beta, theta)."""
    rule: Rule
    description: str
    """Sentences that name the method, for a table's notes."""
    methods_sentence: str
    """The same in the past tense and without advice, for a report."""

    @property
    def vcov(self) -> Array:
        """Of beta, (P, P)."""
        P = len(self.estimate.beta)
        return self.covariance[:P, :P]

    @cached_property
    def joint(self) -> Array:
        """Of (beta, theta). Where the method covers beta alone, theta's block is model-based."""
        P = len(self.estimate.beta)
        if len(self.covariance) > P or not self.estimate.theta.size:
            return self.covariance
        joint = self.estimate.covariance.copy()
        joint[:P, :P] = self.covariance
        return joint

    def se(self, L: Array) -> Array:
        variances = variances_of(L, self._matching(L))
        return np.sqrt(np.where(variances < 0, np.nan, variances))

    def df(self, L: Array, linear: Array | None = None) -> Array:
        """The df of each row; NaN for a row with a NaN. ``linear`` is as in ``Rule.curved``."""
        finite = slice(None) if np.isfinite(L).all() else np.isfinite(L).all(1)
        found = np.full(len(L), np.nan)
        with np.errstate(all="ignore"):
            if linear is None:
                found[finite] = self.rule.single(L[finite])
            else:
                found[finite] = self.rule.curved(L[finite], linear[finite], self._matching(L))
        return found

    def joint_df(self, L: Array) -> tuple[float, float]:
        """The df of independent rows together, and a factor for their F statistic."""
        return self.rule.joint(L) if len(L) > 1 else (self.df(L)[0], 1.0)

    def tests(self, hypotheses: Mapping[str, Array]) -> dict[str, FTest]:
        """The test of L beta = 0 for each L. Those of one row share one pass for their df."""
        single = {label: L for label, L in hypotheses.items() if len(L) == 1}
        rows = np.reshape(list(single.values()), (len(single), len(self.vcov)))
        dfs, beta = dict(zip(single, self.df(rows), strict=True)), self.estimate.beta
        return {label: self.test(L, L @ beta, dfs.get(label)) for label, L in hypotheses.items()}

    def test(self, L: Array, departures: Array, den_df: float | None = None) -> FTest:
        """The F test that functions which lie ``departures`` from their null values are null.

        Rows that others imply are not counted. The statistic is NaN where the covariance has too
        low a rank for the rest, as a sandwich from few units has.
        """
        kept = independent_rows(L)
        L, departures, r = L[kept], departures[kept], len(kept)
        if not r:
            return FTest(0, np.nan, np.nan, np.nan)
        # Orthonormal rows leave only the covariance's own conditioning to be inverted.
        Q, R = np.linalg.qr(L.T)
        variances, axes = np.linalg.eigh(np.nan_to_num(Q.T @ self._matching(L) @ Q))
        if not variances[0] > 1e-14 * variances[-1]:
            return FTest(r, np.nan, np.nan, np.nan)
        squares = (np.linalg.solve(R.T, departures) @ axes) ** 2 / variances
        with np.errstate(all="ignore"):
            den_df, factor = self.joint_df(L) if den_df is None else (den_df, 1.0)
        statistic = float(factor * squares.mean())
        return FTest(r, float(den_df), statistic, f_tail(statistic, r, den_df))

    def _matching(self, L: Array) -> Array:
        return self.vcov if L.shape[1] == len(self.estimate.beta) else self.joint


def independent_rows(L: Array) -> list[int]:
    """The rows that earlier ones do not span."""
    kept: list[int] = []
    directions = np.zeros((min(L.shape), L.shape[1]))
    for place, row in enumerate(L):
        left, found = row, directions[: len(kept)]
        for _ in range(2):
            left = left - (found @ left) @ found
        if (length := np.linalg.norm(left)) > 1e-10 * np.linalg.norm(row):
            directions[len(kept)] = left / length
            kept.append(place)
    return kept


def quadratic_forms(L: Array, matrices: Array) -> Array:
    """l' M l for each row of L and each matrix, (rows, matrices), in bounded memory."""
    q, P, _ = matrices.shape
    wide, step = matrices.reshape(q * P, P).T, 2**20 // max(q * P, 1)
    blocks = (L[some] for some in slices(max(len(L), 1), step))
    return np.vstack([((B @ wide).reshape(len(B), q, P) @ B[..., None])[..., 0] for B in blocks])
