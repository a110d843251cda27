"""The result of ``lx.fit``."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from longmix.errors import ModelError, check_choice
from longmix.likelihood.uncertainty import natural_information, natural_parameters
from longmix.results.fits import units
from longmix.results.fits.effects import Effects
from longmix.results.fits.predicting import Predicting
from longmix.results.fits.profiling import Profiling
from longmix.results.fits.state import FitState
from longmix.results.fits.summary import summarise_fit
from longmix.results.output import Output
from longmix.tables import Summary, Table, noted


class Fit(Profiling, Predicting[FitState], Effects, Output[FitState]):
    """A model fitted by maximum likelihood or REML."""

    @property
    def method(self) -> str:
        """``"reml"`` or ``"ml"``."""
        return self._estimate.method

    @property
    def quadrature(self) -> int | None:
        """Nodes a dimension, where 1 is Laplace; None if the likelihood is in closed form."""
        return self._estimate.nodes

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood, restricted under REML, with every constant."""
        return self._estimate.loglik

    @property
    def n_parameters(self) -> int:
        """How many parameters were estimated."""
        estimate = self._estimate
        return len(estimate.beta) + len(estimate.theta) - len(estimate.constraint.hold)

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self.n_parameters - 2 * self.loglik

    @property
    def singular(self) -> bool:
        """Whether the maximum lies on a boundary, such as a variance of zero."""
        return bool(self._estimate.boundary)

    @property
    def sigma(self) -> float:
        """The residual SD; with unequal variances, that of the first occasion or level."""
        values = self._model.natural(self._estimate.reported[None])[0]
        for parameter, value in zip(self._model.parameters, values, strict=True):
            if parameter.role == "residual":
                return float(value)
        raise ModelError(f"This {self.family} model has no residual SD. See `parameters` instead.")

    @property
    def parameters(self) -> Table:
        """Variance, correlation, dispersion and zero-inflation parameters, with their SEs.

        A parameter that is held, or on a boundary, has no SE.
        """
        values, se = natural_parameters(self._estimate)
        model, shown = self._model, ~self._model.is_threshold
        variance = np.where(model.is_sd, values, np.nan) ** 2
        columns = {"estimate": values[shown], "se": se[shown], "variance": variance[shown]}
        return noted(columns, index=list(compress(model.parameter_names, shown)))

    @property
    def icc(self) -> pd.Series:
        """Each grouping factor's share of the variance that the fixed effects leave.

        It is on the scale of the link, and averages over the rows where variances differ.
        """
        return pd.Series(self._state.shares.icc, name="icc", dtype=float)

    @property
    def r_squared(self) -> pd.Series:
        """Marginal (fixed effects) and conditional (fixed and random) R², on the link scale."""
        return pd.Series(self._state.shares.r_squared, name="r_squared")

    def information(self, kind: str = "observed") -> Table:
        """The information matrix over ``coef``, ``parameters`` and any ``thresholds``.

        ``kind`` is "observed" or "expected". With random effects in a family other than the
        Gaussian, the latter is an average over simulated data, always from the same seed.
        """
        from longmix.simulation.information import expected_information

        check_choice("kind", kind, ("observed", "expected"))
        estimate = self._estimate
        working = estimate.likelihood.information if kind == "observed" else expected_information
        names = self._model.names
        return Table(natural_information(estimate, working), names, names)

    @property
    def random_cov(self) -> dict[str, Table]:
        """For each grouping factor, the covariance matrix of all its random effects."""
        return units.random_covariances(self._model, self._estimate.theta)

    def design(self, unit: Any, *, factor: str | None = None) -> units.UnitDesign:
        """A unit's ``X`` and ``Z``. ``factor`` says whose label it is, if several have it."""
        return units.unit_design(self._model, *units.unit_rows(self._design, unit, factor))

    def residual_cov(self, unit: Any = None, *, factor: str | None = None) -> Table:
        """E for one unit, in occasion order; by default, over all occasions."""
        self._check_gaussian("residual_cov")
        if unit is None:
            return units.scheduled_residual_cov(self._model, self._design, self._estimate.theta)
        rows = units.unit_rows(self._design, unit, factor)
        return units.unit_covariance(self._model, *rows, self._estimate.theta, whole=False)

    def marginal_cov(self, unit: Any, *, factor: str | None = None) -> Table:
        """V = ZDZ' + E for one unit, in occasion order."""
        self._check_gaussian("marginal_cov")
        rows = units.unit_rows(self._design, unit, factor)
        return units.unit_covariance(self._model, *rows, self._estimate.theta, whole=True)

    def summary(
        self, df: str | None = None, vcov: str | None = None, conf_level: float = 0.95
    ) -> Summary:
        """The model, its data, estimates and cautions. The arguments are ``coef_table``'s."""
        return summarise_fit(self, self.coef_table(df=df, vcov=vcov, conf_level=conf_level), vcov)

    def to_dict(self) -> dict[str, Any]:
        scalars = ("formula", "family", "method", "quadrature", "nobs", "loglik", "aic", "bic")
        return self._plain(*scalars, "converged", "singular")

    def _check_gaussian(self, name: str) -> None:
        if self._model.residual is None:
            raise ModelError(
                f"{name}() is for linear Gaussian models. For this one, marginal_moments(unit) "
                "gives the mean and covariance of a unit's responses."
            )
