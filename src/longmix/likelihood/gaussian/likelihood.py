"""The Gaussian likelihood: its standardisation, its evaluation over chunks, and its information."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from longmix.arrays import Array, Codes
from longmix.design import Design, Rows
from longmix.errors import DataError
from longmix.families import get_family
from longmix.families.series import LOG_2PI
from longmix.likelihood.estimate import Conditional, Constraint, Estimate
from longmix.likelihood.gaussian.criterion import Criterion, Profile
from longmix.likelihood.gaussian.part import Part, deviations
from longmix.likelihood.gaussian.search import search
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.likelihood.model import Model, outermost_rows, residual_block, term_blocks
from longmix.likelihood.optimiser import Evaluation
from longmix.parallel import add_up


class Curvature(NamedTuple):
    """Exact second-order quantities at one point, for the standardised response."""

    profile: Profile
    hessian: Array
    """Of minus the (restricted) profile log-likelihood, (q, q)."""
    sensitivity: Array
    """P_j = U'V_j U, (q, c, c). The derivative of C is C P_j C."""


class GaussianLikelihood:
    """y ~ N(X beta, V(theta)), with beta = origin + scale * (its standardised value)."""

    def __init__(self, design: Design, method: str = "reml") -> None:
        self.design, self.method = design, method
        self.origin, scale, typical_weight = _standardisation(design)
        coding = design.coding
        residual = residual_block(
            coding, scale, typical_weight, outermost_rows(design, "dispersion")
        )
        family = get_family("gaussian")
        self.model = Model(coding, family, term_blocks(coding, scale), (residual,), scale)
        self.parts = design.parts.transform(Part, self.model, self.origin)
        self._curvature: tuple[tuple[str, bytes], Curvature] | None = None

    def by_method(self, method: str) -> Self:
        """The same rows and cross-products under REML or ML."""
        other = copy(self)
        other.method = method
        return other

    def criterion(self, contrast: tuple[Array, Array] | None = None) -> Criterion:
        if contrast is None:
            return Criterion(self.method == "reml")
        L, value = np.atleast_2d(contrast[0]), np.atleast_1d(contrast[1])
        left, singular, right = np.linalg.svd(L)
        target = left.T @ (value - L @ self.origin) / (singular * self.model.scale)
        T = np.zeros((L.shape[1] + 1, L.shape[1] + 1 - len(L)))
        T[:-1, :-1], T[:-1, -1], T[-1, -1] = right[len(L) :].T, -target @ right[: len(L)], 1
        return Criterion(self.method == "reml", T)

    def constant(self, restricted: bool, n: Any = None, scale: Any = None) -> Any:
        """Minus the log-likelihood, less half the criterion's deviance.

        ``n`` and ``scale`` are those of other responses on the same design.
        """
        n, scale = (self.design.nobs, self.model.scale) if n is None else (n, scale)
        basis = self.design.coding.fixed.basis
        jacobian = np.log(np.abs(np.diag(basis))).sum() if restricted else 0.0
        # The deviance has the walks' flat priors in the units of the model's own response.
        flat = sum(term.flat_size * term.factor.size for term in self.design.coding.random)
        jacobian += flat * np.log(scale / self.model.scale)
        return (n - len(basis) if restricted else n) * (LOG_2PI / 2 + np.log(scale)) - jacobian

    def profile(self, theta: Array, criterion: Criterion, members: Codes | None = None) -> Profile:
        """The deviance and the GLS solution at each row of theta."""
        with np.errstate(all="ignore"):
            return criterion.profile(*add_up(self.parts.map(Part.products, theta, members)))

    def derivatives(
        self, theta: Array, criterion: Criterion, members: Codes | None = None, exact: bool = False
    ) -> tuple[Profile, Derivatives]:
        profile = self.profile(theta, criterion, members)
        omega = criterion.omega(profile)
        found = self.parts.map(Part.derivatives, theta, members, omega, profile.m, exact)
        if len({chunk.sensitivity.ndim for chunk in found}) > 1:
            # Chunks choose their solvers, and an exact one's terms serve as average information.
            found = [_cheap(chunk, profile.m) for chunk in found]
        return profile, Derivatives(*add_up(found))

    def evaluate(
        self, theta: Array, criterion: Criterion, members: Codes | None = None, exact: bool = False
    ) -> tuple[Profile, Evaluation]:
        """Half the deviance. The Hessian may be the average information, unless ``exact``."""
        profile, found = self.derivatives(theta, criterion, members, exact)
        hessian = criterion.hessian(profile, found)
        hessian = (hessian + hessian.mT) / 4
        if found.sensitivity.ndim == 4 and len(theta) == 1 and criterion.is_plain(self.method):
            # A search ends where inference begins.
            curvature = Curvature(profile, hessian[0], found.sensitivity[0])
            self._curvature = ((self.method, theta.tobytes()), curvature)
        rough = found.sensitivity.ndim == 3
        return profile, Evaluation(profile.deviance / 2, found.gradient / 2, hessian, rough)

    def slope(self, theta: Array, criterion: Criterion) -> tuple[Profile, Evaluation]:
        """``evaluate`` without the Hessian, for one response."""
        profile = self.profile(theta, criterion)
        gradient = add_up(self.parts.map(Part.gradient, theta, criterion.omega(profile)))
        return profile, Evaluation(profile.deviance / 2, gradient / 2)

    def maximise(
        self, constraint: Constraint | None = None, start: Estimate | None = None
    ) -> Estimate:
        return search(self, constraint or Constraint(), start)

    def curvature(self, theta: Array) -> Curvature:
        """The observed information and the P_j at one point, (q,)."""
        if self._curvature is None or self._curvature[0] != (self.method, theta.tobytes()):
            self.evaluate(theta[None], self.criterion(), exact=True)
        assert self._curvature is not None
        return self._curvature[1]

    def expected_information(self, theta: Array) -> Array:
        """tr(P V_j P V_k) / 2 at one point, with V^-1 in the place of P under ML."""
        curvature, restricted = self.curvature(theta), self.method == "reml"
        omega = curvature.profile.C if restricted else np.zeros_like(curvature.profile.C)
        doubled = -add_up(self.parts.map(Part.exact_second, theta, omega))
        if restricted:
            doubled += Criterion.tightening(curvature.profile, curvature.sensitivity[None])[0]
        return (doubled + doubled.T) / 4

    def spread(self, theta: Array, W: Array) -> Array:
        """sum_jk W_jk U'V_j V^-1 V_k U, (c, c)."""
        return add_up(self.parts.map(Part.spread, theta, W))

    def information(self, estimate: Estimate, kind: str = "observed") -> Array:
        theta, scale, p = estimate.theta, self.model.scale, len(estimate.beta)
        curvature = self.curvature(theta)
        C, cross = curvature.profile.C[0, :p, :p], np.zeros((len(theta), p))
        own = curvature.hessian if kind == "observed" else self.expected_information(theta)
        if kind == "observed" and self.method == "ml":
            cross = (curvature.sensitivity @ curvature.profile.m[0])[:, :p]
            own = own + cross @ C @ cross.T
        return np.block([[np.linalg.inv(C) / scale**2, cross.T / scale], [cross / scale, own]])

    def conditional(self, beta: Array, theta: Array) -> Conditional:
        from longmix.likelihood.gaussian.slab_effects import effects_of

        vcov = self.profile(theta[None], self.criterion()).C[:, :-1, :-1]
        standardised = (beta - self.origin) / self.model.scale
        return effects_of(self.parts, theta, standardised, vcov)


def _cheap(found: Derivatives, m: Array) -> Derivatives:
    if found.sensitivity.ndim == 3:
        return found
    return found._replace(sensitivity=(found.sensitivity @ m[:, None, :, None])[..., 0])


def _standardisation(design: Design) -> tuple[Array, float, float]:
    """Least-squares coefficients, the residuals' root mean square, and the typical weight."""
    n, p, name = design.nobs, len(design.coding.fixed.basis), design.coding.response.name
    if n <= p:
        raise DataError(
            f"The {p} fixed effects leave none of the {n} rows to estimate the variance of {name} "
            "from. Use fewer terms."
        )
    projection, total, log_weights = add_up(design.parts.map(_projection))
    origin = projection / n
    squares = total - n * origin @ origin
    # X'X = nI gives the residual sum of squares, unless a large mean has taken its digits
    # or the rows are only some of those that X was orthogonalised on.
    if design.positions is not None or not squares > 1e-3 * total:
        squares, left = add_up(design.parts.map(_squares, origin))
        if left @ left > 1e-6 * n * squares:
            origin = origin + left / n
            squares = add_up(design.parts.map(_squares, origin))[0]
    scale = np.sqrt(squares / n)
    if not scale > 1e-14 * np.linalg.norm(origin):
        raise DataError(
            f"The fixed effects give {name} exactly, so it has no variance to model. Remove the "
            "column that it was computed from."
        )
    return origin, float(scale), float(np.exp(log_weights / n))


def _projection(rows: Rows) -> tuple[Array, float, float]:
    """X'y, y'y and the sum of the log weights."""
    assert rows.y is not None
    y = rows.y if rows.offset is None else rows.y - rows.offset
    return y @ rows.X, float(y @ y), 0.0 if rows.weights is None else np.log(rows.weights).sum()


def _squares(rows: Rows, origin: Array) -> tuple[float, Array]:
    r = deviations(rows, origin)
    return float(r @ r), r @ rows.X
