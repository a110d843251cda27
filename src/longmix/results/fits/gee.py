"""The result of ``lx.gee``."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd

from longmix.errors import ModelError
from longmix.gees.series import decorrelate
from longmix.results.fits.predicting import Predicting
from longmix.results.fits.state import GeeState
from longmix.results.fits.summary import summarise_gee
from longmix.results.fits.units import largest_unit, unit_rows
from longmix.results.output import Output
from longmix.tables import Summary, Table

_INSTEAD = {
    "loglik aic bic information r_squared": "Use `qic` to rank models, and anova() to test terms.",
    "profile": "confint() gives Wald intervals.",
    "random_cov random_effects random_effects_sd unit_coef icc singular": "For those use lx.fit.",
    "sigma residual_cov marginal_cov": "See `parameters` and working_correlation().",
}


class NoLikelihoodError(ModelError, AttributeError):
    """A likelihood fit's attribute, asked of GEE. ``hasattr`` answers False."""


class GeeFit(Predicting[GeeState], Output[GeeState]):
    """A population-averaged model. ``se``, ``vcov`` and all tables default to the cr2 sandwich."""

    method = "gee"

    @property
    def qic(self) -> float:
        """The quasi-likelihood information criterion. Lower is better, on the same rows."""
        return self._state.criteria[0]

    @property
    def cic(self) -> float:
        """Half of QIC's penalty: the part that ranks working correlations. Lower is better."""
        return self._state.criteria[1]

    @property
    def parameters(self) -> Table:
        """The working correlation's parameters, and the family's dispersion or common ``scale``."""
        return self._state.parameters

    def confint(self, method: str = "auto", conf_level: float = 0.95) -> Table:
        """``coef_table``'s ``lower`` and ``upper``. The other methods need a likelihood."""
        if method not in ("auto", "wald"):
            raise ModelError(f'GEE has no likelihood, so no method={method!r}. Use "wald".')
        return self.coef_table(conf_level=conf_level)[["lower", "upper"]]

    def working_correlation(self, unit: Any = None) -> Table:
        """R for one unit, in occasion order; by default for the first unit with most rows."""
        rows, labels = unit_rows(self._design, largest_unit(self._design) if unit is None else unit)
        return Table(self._state.correlation(rows), labels, labels)

    def residuals(self, kind: str = "response", **options: Any) -> pd.Series | pd.DataFrame:
        """``"response"``, ``"pearson"``, or ``"normalised"`` by the whole working covariance."""
        found, equations = super().residuals(kind, **options), self._state.equations
        if equations is None or not kind.startswith("normali"):
            return found
        rows, working = self._design.rows, equations.working
        white = decorrelate(equations.block, rows, working.alpha, found.to_numpy()[None])[0]
        return pd.Series(white / np.sqrt(working.scale), found.index, name=kind)

    def marginal_moments(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: the working covariance is no model of the responses' own."""
        raise ModelError(
            "GEE models the responses' mean, but not their covariance. See predict() and "
            "working_correlation()."
        )

    def summary(
        self, df: str | None = None, vcov: str | None = None, conf_level: float = 0.95
    ) -> Summary:
        """The model, its data, estimates and assumptions. The arguments are ``coef_table``'s."""
        return summarise_gee(self, self.coef_table(df=df, vcov=vcov, conf_level=conf_level), vcov)

    def to_dict(self) -> dict[str, Any]:
        values = self._plain("formula", "family", "method", "nobs", "qic", "cic", "converged")
        return values | {"working": values["residual"], "residual": None, "loglik": None}

    def __getattr__(self, name: str) -> Any:
        for names, remedy in _INSTEAD.items():
            if name in names.split():
                raise NoLikelihoodError(
                    f"A GEE fit has no likelihood and no random effects, so no `{name}`. {remedy}"
                )
        return object.__getattribute__(self, name)
