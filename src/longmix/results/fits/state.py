"""What a likelihood fit and a GEE fit know: an estimate, and what follows from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from longmix.arrays import Array
from longmix.design import Design, Rows
from longmix.errors import ModelError
from longmix.estimands.means import MarginalMeans
from longmix.estimands.overdispersion import overdispersion
from longmix.gees.criteria import quasi_criteria
from longmix.gees.equations import Equations
from longmix.gees.series import unit_variances
from longmix.inference.explained import Shares, variance_shares
from longmix.inference.methods import wald_for
from longmix.inference.wald import Wald
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.thresholds import written_thresholds
from longmix.likelihood.model import Model
from longmix.results.base import State
from longmix.results.means.base import Means
from longmix.results.means.estimated import EstimatedMeans
from longmix.simulation import draw_design, generator
from longmix.tables import Table, noted

_ROW_EFFECT = "a random intercept for each row, (1 | row), where the column row numbers them"


@dataclass(frozen=True, eq=False)
class FitState(State):
    """A maximum of the likelihood."""

    estimate: Estimate
    _walds: dict[tuple[str | None, str | None], Wald] = field(default_factory=dict, init=False)

    @property
    def model(self) -> Model:
        return self.estimate.model

    @property
    def design(self) -> Design:
        return self.estimate.design

    @property
    def method(self) -> str:
        return self.estimate.method

    @property
    def vcov(self) -> Array:
        """Of the working coefficients, behind the result's ``vcov`` and ``se``."""
        return self.estimate.vcov

    def wald(self, df: str | None = None, vcov: str | None = None) -> Wald:
        """The covariance and df rule of one method, worked out once."""
        if not isinstance(df, str | None) or not isinstance(vcov, str | None):
            raise ModelError('df= and vcov= name methods, such as df="asymptotic", vcov="cr2".')
        if (df, vcov) not in self._walds:
            self._walds[df, vcov] = wald_for(self.estimate, df, vcov)
        return self._walds[df, vcov]

    def means(
        self,
        means: MarginalMeans,
        conf_level: float,
        df: str | None = None,
        vcov: str | None = None,
    ) -> Means:
        return EstimatedMeans(means, self.wald(df, vcov), conf_level)

    def replicates(self, n: int, seed: Any) -> Array:
        beta, theta = self.estimate.beta, self.estimate.theta
        return draw_design(self.model, self.design, beta, theta, generator(seed), n)

    def check_distribution(self, what: str) -> None:
        """Refuse ``what`` unless the model states the responses' whole distribution."""
        if self.method == "gee":
            raise ModelError(
                f"{what} needs the distribution of the responses, and GEE models only their mean. "
                "Fit a mixed model with lx.fit."
            )

    @property
    def cut_points(self) -> tuple[tuple[str, ...], Array, Array]:
        """An ordinal model's labels, thresholds, and their Jacobian in (beta, theta)."""
        return written_thresholds(self.estimate)

    def thresholds(self, vcov: str | None = None) -> Table:
        labels, values, J = self.cut_points
        return noted({"estimate": values, "se": self.wald(None, vcov).se(J)}, index=labels)

    @cached_property
    def shares(self) -> Shares:
        return variance_shares(self.estimate)

    @cached_property
    def checks(self) -> list[str]:
        """Sentences on how well the family suits the data."""
        found = None if self.design.source is None else overdispersion(self.estimate)
        if found is None:
            return []
        family, p = self.model.family, "p < 0.0001" if found.p < 1e-4 else f"p = {found.p:.4f}"
        size = f"the residual variance is {found.ratio:.2f} times the {family.name} family's ({p})"
        if found.p >= 0.05:
            return [f"No overdispersion was found: {size}."]
        remedy = 'family="negbin"' if family.support == "count" else _ROW_EFFECT
        return [f"Overdispersion: {size}, so standard errors may be too small. Use {remedy}."]

    @property
    def notes(self) -> list[str]:
        """The summary's cautions."""
        design, remarks = self.design, [*self.estimate.notes, *self._remarks()]
        return list(dict.fromkeys([*remarks, *design.warnings, *design.notes]))

    def _remarks(self) -> list[str]:
        return [*self.estimate.boundary.values(), *self.checks]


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
            values = dict(
                zip(names, kernel.by_level("natural", working.alpha).ravel(), strict=True)
            )
            names = model.parameter_names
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
