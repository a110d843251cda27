"""The estimating equations of a design, and their solution."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Sites
from longmix.covariance.triangles import places_below
from longmix.design import Design
from longmix.errors import DataError, ModelError
from longmix.gees.part import Part, Pearson
from longmix.gees.series import is_chain
from longmix.likelihood.estimate import Conditional, Constraint, Estimate
from longmix.likelihood.marginal.diagnosis import unbounded_coefficients
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.model import residual_block
from longmix.likelihood.optimiser import Evaluation, minimise
from longmix.parallel import add_up

MOST_PAIRS = 20_000_000
LEAST_REACH = 50
"""Where more pairs than the first must be listed, only rows at most this far apart are paired."""

_MOST_ROUNDS = 300
# A step's squared length in standard errors.
_TOLERANCE = 1e-10
_SHRINKAGES = (1.0, 0.9, 0.7, 0.5, 0.25, 0.1, 0.01)
# R counts as singular if it has an eigenvalue below this, or enlarges the residuals by its inverse.
# Once R is shrunk there is no estimator to be faithful to, and the second, safer bound applies.
_SINGULAR = 1e-4
_WELL_CONDITIONED = 0.02
# Beyond this, R has stopped responding to a parameter, so a search must not start there.
_FLAT = 6.0
# Gauss-Newton steps crawl where R fits the products badly, so after this many BFGS takes over.
_GAUSS_NEWTON = 4
# A negative exchangeable correlation is dropped if it more than doubles the weight of a unit over
# twice the median size, and leaves the weight on fewer than ten units' worth.
_MOST_GAIN, _UNEQUAL, _FEW_UNITS = 2, 2, 10


@dataclass(frozen=True, eq=False)
class Working:
    """The working covariance is scale * S R(alpha) S, with the family's SDs in S."""

    alpha: Array
    """(levels of ``by``, the structure's parameters)."""
    scale: float = 1.0
    shrinkage: float = 1.0
    """The factor on the products that R was fitted to; below 1 if R would else be singular.

    It is 0, and R = I, if R would else be lopsided.
    """


class _Outcome(NamedTuple):
    x: Array
    working: Working
    vcov: Array
    rounds: int
    status: Literal["solved", "singular", "edge", "moving"]


class Equations:
    """sum_i D_i' V_i^-1 (y_i - mu_i) = 0. It stands where a fit's likelihood does.

    ``plain`` is the likelihood of independent rows, which lends its model and a start. theta
    is the family's dispersion, matched to the squared residuals.
    """

    def __init__(self, plain: MarginalLikelihood, by_weight: bool) -> None:
        self.plain, self.model, self.by_weight = plain, plain.model, by_weight
        self.design: Design = plain.design
        self.block = residual_block(replace(self.design.coding, dispersion=None))
        kernel = self.block.kernel
        self.reach = max(LEAST_REACH, MOST_PAIRS // self.design.nobs)
        self.parts = self.design.parts.transform(
            Part, self.model, self.block, self.reach, by_weight
        )
        self._neutral = np.array([own.start(0.3) for own in kernel.structures])
        self.working = Working(self._neutral)
        """At the estimate, in the copy that an estimate holds."""

    def total(self, method: Callable[..., Any], x: Array, *arguments: object) -> Any:
        """The sum over all rows of one of ``Pearson``'s methods."""
        return add_up(self.parts.map(Part.total, method, x, *arguments))

    def maximise(
        self, constraint: Constraint | None = None, start: Estimate | None = None
    ) -> Estimate:
        """Alternate the working covariance's estimate with a scoring step in beta."""
        if constraint is not None and (constraint.hold or constraint.contrast):
            raise ModelError("GEE has no likelihood to profile. Use coef_table() or test().")
        with np.errstate(all="ignore"):
            x = self.plain.first_guess(True) if start is None else np.r_[start.beta, start.theta]
            for shrinkage in _SHRINKAGES:
                if (found := self._solve(x, shrinkage)).status != "singular":
                    break
            if self._is_lopsided(found.working):
                found = self._solve(x, 0.0)
        solved, converged = copy(self), found.status == "solved"
        solved.working, (beta, theta) = found.working, np.split(found.x, [len(found.vcov)])
        estimate = Estimate(solved, beta, theta, "gee", found.vcov, np.nan, converged, found.rounds)
        notes = unbounded_coefficients(estimate) if converged else [self._failure(found.status)]
        if converged and notes and not unbounded_coefficients(self.plain.maximise()):
            # The equations also vanish at infinity, which is no solution unless the data separate.
            return replace(estimate, converged=False, notes=(self._failure("moving"),))
        return replace(estimate, notes=tuple(notes))

    def information(self, estimate: Estimate) -> Array:
        """The working model's, in beta. No inference is drawn on theta."""
        return np.pad(np.linalg.inv(estimate.vcov), (0, len(estimate.theta)))

    def conditional(self, beta: Array, theta: Array) -> Conditional:
        return self.plain.conditional(beta, theta)

    def remarks(self) -> list[str]:
        """What a reader should know of the working correlation."""
        structure, notes = self.block.kernel.structure, []
        if structure.heterogeneous:
            notes.append(
                "All occasions share one working variance. dispersion= lets it differ, in a family "
                "that has a dispersion."
            )
        if self.working.shrinkage == 0:
            notes.append(
                "The working correlation was set to 0. Its least-squares estimate is negative, and "
                "would put most of the weight on the few largest units, whose standard errors "
                "would then be too small."
            )
        elif self.working.shrinkage < 1:
            notes.append(
                "The least-squares working correlation is singular, so it was fitted to products "
                f"of residuals multiplied by {self.working.shrinkage:g}. The inference stays valid."
            )
        all_pairs = structure.exchangeable or is_chain(structure)
        if not all_pairs and structure.occasions.largest > self.reach + 1:
            notes.append(f"The working correlation is fitted to rows up to {self.reach:,} apart.")
        if self.by_weight:
            notes.append(
                "With no index, each unit's rows are taken in the order of their weights, which "
                "grow as others drop out."
            )
        return notes

    def _is_lopsided(self, working: Working) -> bool:
        """Whether a negative exchangeable correlation hands the fit to a few large units.

        A unit of n rows weighs n / (1 + (n - 1) rho). Large ones fit their own means, so their
        residuals sum to about zero, which drives rho toward its bound and their weights up. The
        sandwich is then left with no residual to measure.
        """
        kernel = self.block.kernel
        if not (kernel.structure.exchangeable and working.alpha.size):
            return False
        for level, (rho,) in enumerate(kernel.by_level("natural", working.alpha)):
            largest = kernel.structures[level].occasions.largest
            if 1 + (largest - 1) * rho < 1 / _MOST_GAIN:
                sizes = np.concatenate(self.parts.map(Part.sizes, level))
                weights = sizes / (1 + (sizes - 1) * rho)
                few = weights.sum() ** 2 < _FEW_UNITS * (weights @ weights)
                if few and largest > _UNEQUAL * np.median(sizes):
                    return True
        return False

    def _solve(self, x: Array, shrinkage: float) -> _Outcome:
        P, working = len(self.model.coefficient_names), Working(self._neutral, 1.0, shrinkage)
        damping, last, last_size = 1.0, np.zeros(P), np.inf
        found = _Outcome(x, working, np.eye(P), 0, "moving")
        for rounds in range(1, _MOST_ROUNDS + 1):
            x, drift = self._dispersion_step(x, P)
            working = self._working(x, working)
            if (gram := self._cross_products(x, working)) is None:
                return found._replace(status="singular")
            sizes, axes = np.linalg.eigh(gram[:P, :P])
            vcov = axes / np.maximum(sizes, 1e-16 * sizes[-1] + 1e-300) @ axes.T
            found, score = _Outcome(x, working, vcov, rounds, "moving"), gram[:P, P]
            step = vcov @ score
            size, rounding = step @ score, np.abs(step).max() <= 1e-14 * np.abs(x[:P]).max()
            if (size < _TOLERANCE and drift < _TOLERANCE) or (rounding and drift < 1e-6):
                return found._replace(status="solved")
            overshot = score @ last < 0 and size > last_size / 2
            damping = damping / 2 if overshot else min(1.2 * damping, 1.0)
            last, last_size = step, size
            if (moved := self._step(x, damping * step)) is None:
                return found._replace(status="edge")
            x = moved
        return found

    def _step(self, x: Array, step: Array) -> Array | None:
        """As much of the step as keeps every mean in range; None if that is next to nothing."""
        step = step / max(np.linalg.norm(step) / (2 * self.model.scale), 1)
        for halvings in range(20):
            moved = x + np.pad(step, (0, len(x) - len(step))) / 2**halvings
            if self.total(Pearson.squares, moved)[0] < 1e100:
                return moved
        return None

    def _scale(self, x: Array) -> float:
        squares, weight = self.total(Pearson.squares, x)
        misfit, size = self.total(Pearson.misfit, x)
        if misfit < 1e-28 * size:
            raise DataError(
                f"The fixed effects give {self.model.coding.response.name} exactly, so it has no "
                "variance to model. Remove the column that it was computed from."
            )
        return float(squares / weight)

    def _dispersion_step(self, x: Array, P: int) -> tuple[Array, float]:
        """x with a better theta, and the mean squared change in the rows' log variances."""
        if len(x) == P:
            return x, 0.0
        scale = self._scale(x)
        information, score = self.total(Pearson.dispersion_equations, x, scale)
        step = np.linalg.lstsq(np.nan_to_num(information), np.nan_to_num(score))[0]
        step /= max(np.linalg.norm(step) / max(2, abs(np.log(scale))), 1)
        drift = step @ information @ step / self.design.nobs
        return (x + np.pad(step, (P, 0)) if drift >= _TOLERANCE else x), drift

    def _working(self, x: Array, last: Working) -> Working:
        """The scale, and the least-squares fit of R to the products of Pearson residuals."""
        scale, shape = self._scale(x), last.alpha.shape
        if not (last.alpha.size and last.shrinkage):
            return Working(np.zeros(shape), scale, last.shrinkage)
        if (alpha := self._mean_products(x, scale / last.shrinkage)) is not None:
            return Working(alpha, scale, last.shrinkage)
        calls = count()

        def objective(points: Array, members: Codes) -> Evaluation:
            arguments = (points.reshape(shape), scale / last.shrinkage)
            found = self.total(Pearson.correlation_equations, x, *arguments)
            value, gradient, hessian = (np.asarray(field)[None] for field in found)
            return Evaluation(value, gradient, hessian if next(calls) < _GAUSS_NEWTON else None)

        first = last.alpha if np.abs(last.alpha).max() < _FLAT else self._neutral
        found = minimise(objective, first.reshape(1, -1), tolerance=1e-13)
        alpha = self.block.kernel.by_level("folded", found.x.reshape(shape))
        return Working(alpha, scale, last.shrinkage)

    def _mean_products(self, x: Array, scale: float) -> Array | None:
        """alpha where every correlation is free and has pairs, so that it is their mean product.

        If those make no positive definite matrix the nearest one is singular, which NaN says.
        """
        structure = self.block.kernel.structure
        if not structure.free_matrix:
            return None
        sums, counts = self.total(Pearson.product_tables, x)
        diagonal = np.eye(sums.shape[-1])
        if not (counts + diagonal).all():
            return None
        R = sums / (counts + diagonal) / scale + diagonal
        correlations = R[:, *places_below(len(diagonal))]
        if not np.linalg.eigvalsh(np.nan_to_num(R)).min() > _SINGULAR:
            return np.full(correlations.shape, np.nan)
        return structure.working(correlations)

    def _cross_products(self, x: Array, working: Working) -> Array | None:
        """The information and the score, as [X r]'V^-1 [X r]; None if R is singular."""
        floor = _SINGULAR if working.shrinkage == 1 else _WELL_CONDITIONED
        structure = self.block.kernel.structure
        if structure.needs_listed_occasions:
            occasions = structure.occasions
            sites = Sites(occasions.positions, np.arange(len(occasions.labels)))
            R = structure.correlation(working.alpha, structure.gaps(sites[:, None], sites[None]))
            if not np.linalg.eigvalsh(np.nan_to_num(R)).min() > floor:
                return None
        try:
            gram = self.total(Pearson.cross_products, x, working.alpha) / working.scale
        except ModelError:
            return None
        return gram if np.isfinite(gram).all() and gram[-1, -1] * floor < self.design.nobs else None

    def _failure(self, status: str) -> str:
        family, name = self.model.family, self.model.coding.response.name
        if status != "singular" and not family.has_usual_link:
            return (
                f"The means are driven to the edge of the range of {name} under "
                f"link={family.link.name!r}. Use link={family.links[0]!r}, or fewer terms."
            )
        cause = "R is singular" if status == "singular" else "The estimates were still moving"
        return (
            f"{cause}. The units may be too few for this working correlation: try a simpler one, "
            'such as "independence(1 | id)".'
        )
