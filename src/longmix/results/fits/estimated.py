"""What results with a point estimate have: likelihood fits and GEE."""

from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from longmix.likelihood.estimate import Estimate
from longmix.results.base import Result
from longmix.results.fits.state import FitState

F = TypeVar("F", bound=FitState)


class Estimated(Result[F]):
    """Fixed effects and their covariance."""

    @property
    def converged(self) -> bool:
        return self._estimate.converged

    @property
    def coef(self) -> pd.Series:
        """The fixed effects, by name."""
        return pd.Series(self._model.basis @ self._estimate.beta, self._names, name="estimate")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of ``coef``."""
        basis = self._model.basis
        return pd.DataFrame(basis @ self._state.vcov @ basis.T, self._names, self._names)

    @property
    def se(self) -> pd.Series:
        """The standard errors of ``coef``."""
        basis = self._model.basis
        variances = (basis @ self._state.vcov * basis).sum(1)
        se = np.sqrt(np.where(variances < 0, np.nan, variances))
        return pd.Series(se, self._names, name="se")

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's cut points, with link(P(Y <= k)) = threshold_k - eta."""
        labels, values, _ = self._state.cut_points
        return pd.Series(values, labels, name="estimate")

    @property
    def _estimate(self) -> Estimate:
        return self._state.estimate

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._model.coefficient_names)
