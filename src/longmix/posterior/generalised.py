"""Posteriors of models that are not linear and Gaussian, where a point holds beta too."""

from functools import cached_property

import numpy as np

from longmix.arrays import Array
from longmix.estimands.averaging import normal_rule
from longmix.likelihood.marginal.density import Density, RowModel
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.optimiser import Evaluation
from longmix.posterior.propagation import Propagation, Sweep
from longmix.posterior.target import Given, LeftOut, RowMoments, Target
from longmix.priors import Priors

# Rows times points times nodes that are worked on at once.
_CELLS = 2**18


class PlainTarget(Target):
    """A model without random effects. Its subclasses integrate over them.

    ``centre`` is a point x near the mode, from which searches and approximations start.
    """

    nodes = 1
    """Gauss-Hermite nodes a dimension in ``evaluate``, where 1 is Laplace."""

    def __init__(self, likelihood: MarginalLikelihood, priors: Priors, centre: Array) -> None:
        super().__init__(likelihood.model, likelihood.design, priors)
        self.likelihood, self.centre, self.lead = likelihood, centre, len(self.model.basis)
        self.cost = 30 + self.design.nobs * max(len(self.model.means), 1)

    def log_likelihood(self, x: Array) -> Array:
        return self.likelihood.logliks(x, self.nodes)

    def evaluate(self, x: Array, curvature: bool) -> Evaluation:
        found = [
            self.likelihood.surface.at(p, self.nodes, "exact" if curvature else None) for p in x
        ]
        value, gradient, hessian = (np.array(field) for field in zip(*found, strict=True))
        return Evaluation(value, gradient, hessian if curvature else None)

    def starts(self) -> Array:
        return self.centre[None]

    @property
    def batch_size(self) -> int:
        return int(_CELLS // self.cost)

    def given(self, points: Array) -> Given:
        return Given(self.beta(points), None, self.theta(points), None)

    def row_moments(self, points: Array) -> RowMoments:
        density = self.rows.at(self.x(points))
        log_p = density.log_density(density.fixed) / self.copies
        return RowMoments(log_p, log_p, 0 * log_p, density.fixed.swapaxes(0, 1))

    def log_density_at(self, centre: Array, point: Array) -> Array:
        density = self.rows.at(self.x(point[None])[0])
        return density.log_density(centre) / self.copies

    def left_out(self, points: Array, cdf: bool) -> LeftOut:
        density = self.rows.at(self.x(points))
        log_p = self.row_moments(points).log_mean
        return LeftOut(log_p, below(density, density.fixed) if cdf else np.zeros(log_p.shape))

    @cached_property
    def rows(self) -> RowModel:
        return RowModel(self.model, self.design.rows)


class PropagatedTarget(PlainTarget):
    """Random effects integrated by expectation propagation. Derivatives are Laplace's."""

    def __init__(self, likelihood: MarginalLikelihood, priors: Priors, centre: Array) -> None:
        super().__init__(likelihood, priors, centre)
        engine, system = self.engine, self.engine.system
        self.cost *= 30 + 3 * len(engine.z)
        self.cost += len(system.plan.root) ** 3 / 100
        self.cost += 6 * len(engine.pairs.first) * len(system.loadings) ** 2
        self.row_cost = self.cost / 32

    @cached_property
    def engine(self) -> Propagation:
        return Propagation(self.model, self.design.rows, self.centre)

    def log_likelihood(self, x: Array) -> Array:
        return self.parts(x).sum(0)

    def parts(self, x: Array) -> Array:
        """(2, B): EP's log-likelihood, and the correction to it."""
        return np.hstack([self.engine.log_likelihood(x[batch]) for batch in self.batches(len(x))])

    @property
    def batch_size(self) -> int:
        floats = 8 * self.design.nobs * len(self.engine.z) * self.rows.means
        floats += 4 * len(self.engine.pairs.first) * len(self.engine.system.loadings)
        return next(self.engine.system.batches(1, floats)).stop

    def given(self, points: Array) -> Given:
        sweep = self.engine.at(self.x(points))
        return Given(self.beta(points), None, self.theta(points), sweep.effects, sweep.skew)

    def row_moments(self, points: Array) -> RowMoments:
        sweep = self.engine.at(self.x(points))
        log_p = (sweep.kernel + sweep.density.normaliser.value) / self.copies
        centre = self.model.scale * sweep.mean
        return RowMoments(*density_moments(log_p, sweep.tilted[1]), centre)

    def left_out(self, points: Array, cdf: bool) -> LeftOut:
        return cavity_left_out(self.engine.at(self.x(points)), self.copies, cdf)


def density_moments(log_p: Array, weights: Array) -> tuple[Array, Array, Array]:
    """log E p, E log p and Var log p, over the first axis."""
    log_p = np.where(weights > 1e-30, log_p, -1e3)
    mean = (weights * log_p).sum(0)
    deviations = log_p - mean
    log_mean = mean + np.log((weights * np.exp(np.minimum(deviations, 600))).sum(0))
    return log_mean, mean, (weights * deviations**2).sum(0)


def cavity_left_out(sweep: Sweep, copies: Array, cdf: bool) -> LeftOut:
    mean, root, log_density = sweep.cavity(copies)
    if not cdf:
        return LeftOut(log_density, np.zeros(log_density.shape))
    # The distribution function is a step as narrow as the row's own share of the cavity's width.
    narrow = np.nanquantile(sweep.root / root, 0.02)
    (z,), weights = normal_rule(2.0 ** np.clip(np.floor(np.log2(narrow)), -4, 0), 5.0)
    steps = (below(sweep.density, sweep.predictors(mean, root, np.array([[x]]))[:, 0]) for x in z)
    return LeftOut(log_density, np.asarray(sum(w * p for w, p in zip(weights, steps, strict=True))))


def below(density: Density, eta: Array) -> Array:
    """P(Y <= y) at eta, (1, ...)."""
    family = density.rows.family
    if family.needs_positive_eta:
        # Far nodes may pass the edge of the link's domain, where the mean is zero or infinite.
        eta = np.maximum(eta, 1e-100)
    predictors = [*eta, *(other.value for other in density.others)]
    return family.cdf(density.rows.data, predictors)
