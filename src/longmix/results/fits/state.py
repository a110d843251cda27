"""What a likelihood fit and a GEE fit know: an estimate, and what follows from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from longmix.arrays import Array
from longmix.design import Design
from longmix.errors import ModelError
from longmix.estimands.means import MarginalMeans
from longmix.estimands.overdispersion import overdispersion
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
        """With their SEs, which for a likelihood are the model's whatever ``vcov`` is."""
        labels, values, J = self.cut_points
        se = np.sqrt((J @ self.estimate.covariance * J).sum(1))
        return noted({"estimate": values, "se": se}, index=labels)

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
