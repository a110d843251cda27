"""Whole units as blocks, which those with one pattern of visits share."""

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Residual
from longmix.design import Rows
from longmix.likelihood.entries import all_entries
from longmix.likelihood.gaussian.blocks import Factored, Stack, loaded_sensitivity
from longmix.likelihood.gaussian.patterns import Patterns
from longmix.likelihood.gaussian.pooling import Gathered
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.likelihood.model import Model
from longmix.linalg import stacks

# Sums in the space of visits take the fourth power of their number.
_MOST_VISITS = 48


class PatternStack(Stack):
    """Whole units, with every term and the residual inside each."""

    def __init__(self, model: Model, rows: Rows, patterns: Patterns, units: Gathered) -> None:
        self.patterns, units = patterns, units.take(patterns.order)
        entries = all_entries(model, rows, patterns.a, patterns.b, patterns.mask)
        counts = patterns.by_pattern(units.shares)
        super().__init__(stacks.for_products(units.F), counts, entries, model.slices)

    def invert(self, V: Array) -> tuple[Array, Array]:
        return self.patterns.invert(V)

    def by_unit(self, values: Array) -> Array:
        return self.patterns.by_unit(values)

    def by_pattern(self, values: Array) -> Array:
        return self.patterns.by_pattern(values)


class ScheduledStack(PatternStack):
    """Units whose residual is Z K Z', for a small matrix K over the scheduled visits.

    K has about a parameter a visit, or more. So sums over units come first, in the space of
    visits, and only then meet the parameters.
    """

    def __init__(self, model: Model, rows: Rows, patterns: Patterns, units: Gathered) -> None:
        super().__init__(model, rows, patterns, units)
        residual, term = model.residual, rows.residual
        assert residual is not None and term is not None and term.sites is not None
        self.kernel, m = residual.kernel, len(residual.kernel.structure.occasions.labels)
        places, scale = patterns.a[:, 0], 1.0 * stacks.diagonal(patterns.mask)
        if rows.weights is not None:
            scale *= np.sqrt(residual.typical_weight / rows.weights[places])
        sites = term.sites[places]
        assert sites.occasion is not None
        visit = sites.occasion + (0 if sites.by is None else m * sites.by)
        self.Zt = (visit == np.arange(self.kernel.levels * m)[:, None, None]) * scale
        self._unit_Zt = stacks.for_products(self.by_unit(self.Zt))

    @staticmethod
    def suits(residual: Residual) -> bool:
        kernel = residual.kernel
        visits = kernel.levels * len(kernel.structure.occasions.labels)
        plain = residual.size == kernel.size and not kernel.structure.allows_ties
        return plain and 0 < visits <= min(2 * kernel.size, _MOST_VISITS)

    def sensitivity(self, theta: Array, factored: Factored, tangents: Array) -> Array:
        at = self.slices[-1]
        own = loaded_sensitivity(
            stacks.product(self._unit_Zt, factored.U), self.kernel.table_tangents(theta[:, at])
        )
        if not at.start:
            return own
        return np.concatenate(
            [super().sensitivity(theta, factored, tangents[:, : at.start]), own], 1
        )

    def contract(self, theta: Array, factored: Factored, G: Array, N: Array) -> Derivatives:
        if len(self.entries) > 1:
            return super().contract(theta, factored, G, N)
        (B, q), k = theta.shape, len(self.Zt)
        tangents = self.kernel.table_tangents(theta).reshape(B, q, k * k)
        left, right = (self._by_visit(A).reshape(B, k * k, -1) for A in (N - G, factored.inverse))
        pairs = stacks.regrouped(left @ right.mT, k)
        return Derivatives(
            self.entries[0].pullback(theta, G),
            self.entries[0].curvature(theta, G),
            tangents @ pairs @ tangents.mT,
            self.sensitivity(theta, factored, tangents),
        )

    def _by_visit(self, A: Array) -> Array:
        return stacks.product(self.Zt, stacks.product(A, stacks.transposed(self.Zt)))
