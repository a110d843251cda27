"""Generalised least squares, and the profile likelihood's derivatives, from the solvers' sums."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.linalg import stacks
from longmix.linalg.stacks import flattened


class Profile(NamedTuple):
    """The GLS solution at B points, for F = [X y]."""

    deviance: Array
    """log|V| + r'V^-1 r, plus log|X'V^-1 X| if restricted."""
    m: Array
    """(-beta, 1), (B, c)."""
    C: Array
    """(X'V^-1 X)^-1 with a last row and column of zeros, (B, c, c)."""
    root: Array
    """With root'root = C, (B, p, c)."""

    def slopes(self, sensitivity: Array) -> Array:
        """dC / dtheta_j = C P_j C, (B, q, p, p), from the P_j, (B, q, c, c).

        It goes through the root, since C's own products would lose twice as many digits where one
        combination of coefficients is known far better than another.
        """
        root = self.root[:, None, :, :-1]
        return root.mT @ (root @ sensitivity[..., :-1, :-1] @ root.mT) @ root


@dataclass(frozen=True)
class Criterion:
    """Minus twice the log-likelihood, without constants, as a function of F'V^-1 F."""

    restricted: bool
    """Whether beta is integrated out (REML, and posteriors) rather than maximised."""
    subspace: Array | None = None
    """T, (c, c'), if m is confined to the form T m'."""
    penalty: Array | None = None
    """A normal prior on beta, as the quadratic form m' penalty m."""

    def is_plain(self, method: str) -> bool:
        """Whether this is just the REML or ML criterion."""
        return (
            self.restricted == (method == "reml") and self.subspace is None and self.penalty is None
        )

    def profile(self, logdet: Array, gram: Array) -> Profile:
        gram = gram if self.penalty is None else gram + self.penalty
        T = self.subspace
        gram = gram if T is None else T.T @ gram @ T
        L = stacks.cholesky(gram.transpose(1, 2, 0))
        pivots = stacks.diagonal(L).T
        deviance = logdet + pivots[:, -1] ** 2
        if self.restricted:
            deviance += 2 * np.log(pivots[:, :-1]).sum(1)
        # The last row of L^-1 is m over the last pivot, and the others are a root of C.
        root = _inverse(L) if T is None else _inverse(L) @ T.T
        root[:, :-1, -1] = 0
        m, root = root[:, -1] * pivots[:, -1:], root[:, :-1]
        return Profile(deviance, m, root.mT @ root, root)

    def omega(self, profile: Profile) -> Array:
        """The derivative of the deviance by F'V^-1 F."""
        outer = profile.m[:, :, None] * profile.m[:, None]
        return outer + profile.C if self.restricted else outer

    def hessian(self, profile: Profile, found: Derivatives) -> Array:
        """Of the deviance: exact, or the average information if the derivatives are."""
        if found.sensitivity.ndim == 3:
            return found.second + found.curvature - self.shift(profile, found.sensitivity)
        slopes = (found.sensitivity @ profile.m[:, None, :, None])[..., 0]
        fixed = found.second + found.curvature - 2 * self.shift(profile, slopes)
        return fixed - self.tightening(profile, found.sensitivity) if self.restricted else fixed

    @staticmethod
    def shift(profile: Profile, slopes: Array) -> Array:
        """(P_j m)' C (P_k m): what beta's response to theta takes from the curvature."""
        return slopes @ profile.C @ slopes.mT

    @staticmethod
    def tightening(profile: Profile, sensitivity: Array) -> Array:
        """tr(C P_j C P_k)."""
        CP = profile.C[:, None] @ sensitivity
        return flattened(CP) @ flattened(CP.mT).mT


def _inverse(L: Array) -> Array:
    """(B, c, c), from a stack of triangles. A loop over entries pays only for a large batch."""
    if L.shape[-1] < 50:
        return np.asarray(np.linalg.inv(L.transpose(2, 0, 1)), float)
    return np.ascontiguousarray(stacks.lower_inverse(L).transpose(2, 0, 1))
