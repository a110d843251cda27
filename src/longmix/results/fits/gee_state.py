"""What a GEE fit knows beyond a likelihood fit."""

from functools import cached_property

import numpy as np

from longmix.arrays import Array
from longmix.design import Rows
from longmix.gees.criteria import quasi_criteria
from longmix.gees.equations import Equations
from longmix.gees.series import unit_variances
from longmix.results.fits.state import FitState
from longmix.tables import Table, noted


class GeeState(FitState):
    """A solution of the estimating equations."""

    @property
    def equations(self) -> Equations | None:
        """None if the rows' independent likelihood has the same solution, and stands for them."""
        found = self.estimate.likelihood
        return found if isinstance(found, Equations) else None

    @property
    def vcov(self) -> Array:
        return self.wald().vcov

    @cached_property
    def criteria(self) -> tuple[float, float]:
        """QIC and CIC."""
        return quasi_criteria(self.estimate, self.wald("asymptotic", "cr0").covariance)

    @property
    def parameters(self) -> Table:
        values: dict[str, float] = {}
        if (equations := self.equations) is not None:
            model, kernel, working = self.model, equations.block.kernel, equations.working
            pairs = zip(kernel.parameters, kernel.is_sd, strict=True)
            names = [parameter.name for parameter, is_sd in pairs if not is_sd]
            values = dict(zip(names, kernel.structure.natural(working.alpha).ravel(), strict=True))
            names = [parameter.name for parameter in model.parameters]
            values |= zip(names, model.natural(self.estimate.theta[None])[0], strict=True)
            if model.family.discrete:
                values["scale"] = working.scale
        return noted({"estimate": np.array(list(values.values()), float)}, index=list(values))

    def correlation(self, rows: Rows) -> Array:
        """The working correlation of one unit's rows."""
        if (equations := self.equations) is None:
            return np.eye(rows.n)
        assert rows.residual is not None and rows.residual.sites is not None
        kernel = equations.block.kernel
        theta = unit_variances(kernel, equations.working.alpha)
        return kernel.matrix(theta, rows.residual.sites, True)[0]

    def thresholds(self, vcov: str | None = None) -> Table:
        labels, values, J = self.cut_points
        return noted({"estimate": values, "se": self.wald(None, vcov).se(J)}, index=labels)

    def _remarks(self) -> list[str]:
        own = [] if self.equations is None else self.equations.remarks()
        return [_dropout(self.model.coding.spec.probability_weights), *own]


def _dropout(weights: str | None) -> str:
    if weights is None:
        return (
            "GEE assumes that dropout and missed visits are completely at random, given the "
            "covariates. If they depend on earlier responses, use probability_weights= or lx.fit."
        )
    return (
        f"Dropout may depend on earlier responses (missing at random), if {weights} is the inverse "
        "of the probability of still being observed. The weights are taken as known, which tends "
        "to overstate standard errors."
    )
