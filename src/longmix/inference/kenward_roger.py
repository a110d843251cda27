"""Kenward and Roger's covariance and df, in the form that no parameterisation changes."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array
from longmix.inference.satterthwaite import Satterthwaite, covariance_slopes
from longmix.inference.wald import Wald
from longmix.likelihood.chart import Chart
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.uncertainty import free_inverse


@dataclass(frozen=True, eq=False)
class KenwardRoger(Satterthwaite):
    """One row has Satterthwaite's df. Several match two moments of a scaled F."""

    def joint(self, L: Array) -> tuple[float, float]:
        r, Q = len(L), np.linalg.qr(L[:, : len(self.C)].T)[0].T
        changes = np.linalg.solve(Q @ self.C @ Q.T, Q @ self.slopes @ Q.T)
        traces = np.trace(changes, axis1=1, axis2=2)
        A1 = traces @ self.W @ traces
        A2 = np.vdot(np.tensordot(self.W, changes, 1), changes.mT)
        if not A2 > 1e-12:
            return np.inf, 1.0
        if abs(A1 - r * A2) < 1e-6 * A1:
            # One variance scales every row, so F is exact. The formula is 0/0 at 2 and 4 df.
            return 2 * r / A2, 1.0
        B, g = (A1 + 6 * A2) / (2 * r), ((r + 1) * A1 - (r + 4) * A2) / ((r + 2) * A2)
        c1, c2, c3 = np.array([g, r - g, r + 2 - g]) * B / (3 * r + 2 * (1 - g))
        ratio = (1 + c1) / (1 - c3) * ((1 - A2 / r) / (1 - c2)) ** 2
        df = 4 + (r + 2) / (ratio - 1)
        factor = df * (1 - A2 / r) / (df - 2)
        # With next to no df, no F distribution has the approximated moments.
        return (df, factor) if df > 0 and factor > 0 else super().joint(L)


def kenward_roger(estimate: Estimate, information: str) -> Wald:
    """C + 2 C (sum_jk W_jk (Q_jk - P_j C P_k)) C, with Q_jk = U'V_j V^-1 V_k U.

    W inverts the "observed" or "expected" information in theta.
    """
    likelihood, model, P = estimate.likelihood, estimate.model, len(estimate.beta)
    assert isinstance(likelihood, GaussianLikelihood)
    if information == "observed":
        theta, W = estimate.theta, estimate.covariance[P:, P:]
    else:
        # A variance estimated at zero is still uncertain, but its root's derivatives vanish there.
        chart = Chart(model, estimate.constraint.hold)
        phi = chart.phi(estimate.theta[None])
        theta, J = chart.theta(phi)[0], chart.jacobian(phi)[0]
        W = J.T @ free_inverse(estimate, J @ likelihood.expected_information(theta) @ J.T, J) @ J
    C, slopes = covariance_slopes(likelihood, theta)
    sensitivity = likelihood.curvature(theta).sensitivity[:, :P, :P]
    half = C @ likelihood.spread(theta, W)[:P, :P] @ C
    half -= (slopes @ np.tensordot(W, sensitivity, 1)).sum(0) @ C
    what = "Standard errors and degrees of freedom"
    how = (
        f"by Kenward and Roger's method, on the {information} information and with no "
        "second-derivative term (Kenward-Roger-Linear)."
    )
    vcov = estimate.vcov + model.scale**2 * (half + half.T)
    return Wald(
        estimate, vcov, KenwardRoger(C, slopes, W), f"{what} {how}", f"{what} were found {how}"
    )
