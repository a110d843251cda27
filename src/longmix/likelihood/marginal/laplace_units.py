"""Laplace's approximation, split among the levels of a factor that holds all the others."""

import numpy as np

from longmix.arrays import Array
from longmix.errors import ModelError
from longmix.likelihood.effects import System
from longmix.likelihood.marginal.laplace_mode import Step
from longmix.likelihood.marginal.laplace_slopes import fixed_products
from longmix.linalg.indexing import Groups, renumber
from longmix.linalg.panels import outermost


class Units:
    """Which unit each row, each unknown and each level of a term belongs to."""

    def __init__(self, system: System) -> None:
        groups = [term.group for term in system.rows.random]
        top = outermost(groups)
        tied = any(term.ties_levels for term in system.model.coding.random)
        if tied or top is None or top.min() == top.max():
            raise ModelError(
                "Crossed or shared random effects link all the rows, so this model has no "
                "independent units. Use its model-based standard errors."
            )
        self.codes, of_row = renumber(top)
        self.system, count = system, len(self.codes)
        self.rows, self.levels = Groups(of_row, count), []
        for number, prior in enumerate(system.priors):
            unit = np.empty(len(prior.levels), int)
            unit[prior.levels.searchsorted(groups[number])] = of_row
            self.levels.append(Groups(unit, count))
        pairs = zip(self.levels, system.priors, strict=True)
        self.unknowns = Groups(
            np.hstack([unit.codes[prior.owners] for unit, prior in pairs]), count
        )

    def loglik(self, mode: Step) -> Array:
        point, factored = mode.point, mode.factored
        penalty = self.unknowns.sum(mode.dual[:, 0] * mode.b[:, 0] + factored.factor.log_pivots())
        for levels, prior in zip(self.levels, factored.priors, strict=True):
            penalty += levels.sum(np.broadcast_to(prior.logdet, (1, len(levels.codes))))
        gain = (mode.g * mode.moved).sum(1)
        density = point.kernel.value + point.density.normaliser.value + gain
        return (self.rows.sum(density) - penalty / 2)[0]

    def information(self, mode: Step) -> Array:
        """Each unit's Schur complement for beta, (units, P, P)."""
        W, X = mode.point.W, self.system.rows.X.T
        right = fixed_products(mode, W)[0]
        solved, out = mode.factored.factor.solve(right)[0], []
        for place, collected in enumerate(right[0]):
            mean, column = divmod(place, len(X))
            direct = self.rows.sum((W[0, mean] * X[column])[:, None] * X).reshape(len(solved), -1)
            out.append(direct - self.unknowns.sum(collected * solved))
        shape = (len(solved), len(solved), len(self.codes))
        return np.reshape(out, shape).T / mode.point.scale**2
