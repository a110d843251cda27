"""What results with a point estimate have: likelihood fits and GEE."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from longmix.arrays import variances_of
from longmix.errors import listing
from longmix.inference.tails import check_conf_level, t_columns
from longmix.inference.wald import FTest, Wald
from longmix.likelihood.estimate import Estimate
from longmix.results.base import Result
from longmix.results.describing import coverage_note, design_values
from longmix.results.fits.state import FitState
from longmix.results.labels import contrast_label
from longmix.tables import Table, noted, plain

F = TypeVar("F", bound=FitState)


class Estimated(Result[F]):
    """Fixed effects, with their covariance and Wald tests."""

    @property
    def converged(self) -> bool:
        return self._estimate.converged

    @property
    def coef(self) -> pd.Series:
        """The fixed effects, by name."""
        return pd.Series(self._model.basis @ self._estimate.beta, self._names, name="estimate")

    @property
    def vcov(self) -> Table:
        """The covariance matrix of ``coef``."""
        basis = self._model.basis
        return Table(basis @ self._state.vcov @ basis.T, self._names, self._names)

    @property
    def se(self) -> pd.Series:
        """The standard errors of ``coef``."""
        basis = self._model.basis
        variances = variances_of(basis, self._state.vcov)
        se = np.sqrt(np.where(variances < 0, np.nan, variances))
        return pd.Series(se, self._names, name="se")

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's cut points, with link(P(Y <= k)) = threshold_k - eta."""
        labels, values, _ = self._state.cut_points
        return pd.Series(values, labels, name="estimate")

    def coef_table(
        self, df: str | None = None, vcov: str | None = None, conf_level: float = 0.95
    ) -> Table:
        """Each fixed effect with its standard error, df, t test and interval.

        Parameters
        ----------
        df
            ``"satterthwaite"``, the default for linear Gaussian models; ``"containment"``, the
            default for others with nested units; ``"kenward-roger"``, ``"between-within"`` or
            ``"asymptotic"``. ``"kenward-roger-observed"`` and ``"kenward-roger-expected"`` choose
            the information. A sandwich's df are by default Bell and McCaffrey's; so are its
            ``"satterthwaite"`` df, but with joint tests that are not scaled, as in mmrm.
        vcov
            ``"model"``, or a sandwich over the outermost units: ``"cr0"``, ``"cr2"``, ``"cr3"``.
        """
        wald, L = self._state.wald(df, vcov), self._model.basis
        columns = t_columns(L @ self._estimate.beta, wald.se(L), wald.df(L), conf_level)
        return noted(columns, wald.description, coverage_note(conf_level), index=self._names)

    def anova(
        self,
        type: int = 2,
        df: str | None = None,
        vcov: str | None = None,
        at: str | Mapping[str, float] | None = None,
    ) -> Table:
        """An F test for each term. No choice of reference levels changes it.

        Parameters
        ----------
        type
            2 tests a term after all others that do not contain it. 3 tests it with the levels
            of the factors that it interacts with weighted equally.
        df, vcov
            As in ``coef_table``.
        at
            Where type 3 holds the covariates that a term interacts with: at zero, at ``"mean"``,
            or at the values in a dict, with the rest at their means.
        """
        from longmix.inference.anova import term_tests

        wald = self._state.wald(df, vcov)
        tests, notes = term_tests(wald, type, at)
        return _f_table(tests, {}, wald, *notes)

    def test(
        self,
        contrast: Any,
        df: str | None = None,
        vcov: str | None = None,
        conf_level: float = 0.95,
        *,
        null: Any = None,
    ) -> Table:
        """The F test of linear equations in the coefficients, all together.

        A single equation also gets ``estimate, se, lower, upper``, for its terms in the
        coefficients: ``"Days = 10"`` gives those of ``Days``.

        Parameters
        ----------
        contrast
            Text such as ``"a - 2*b = 0, c = 1"``, a dict of weights by coefficient, a list of
            either, or a matrix with a column for each coefficient. The name of a term that no
            other contains, such as ``"arm:visit"``, stands for all its coefficients.
        df, vcov
            As in ``coef_table``.
        null
            The right-hand sides of a dict or matrix; zero by default.
        """
        from longmix.inference.contrasts import read_contrast

        check_conf_level(conf_level)
        L, values = read_contrast(self._model, contrast, null)
        wald, estimates, more = self._state.wald(df, vcov), L @ self._estimate.beta, {}
        found = wald.test(L, estimates - values)
        if len(L) == 1:
            columns = t_columns(estimates, wald.se(L), np.array([found.den_df]), conf_level)
            more = {name: columns[name] for name in ("estimate", "se", "lower", "upper")}
        note = coverage_note(conf_level) if more else ""
        return _f_table({contrast_label(contrast, "contrast"): found}, more, wald, note)

    def _plain(self, *scalars: str) -> dict[str, Any]:
        """For ``to_dict``: some attributes, the tables, and what the summary says of them."""
        names = [*scalars, "coef", "se", "parameters"]
        if self._model.family.support == "ordinal":
            names.append("thresholds")
        values = {name: getattr(self, name) for name in names} | design_values(self._design)
        return plain(values | {"notes": self._state.notes})

    @property
    def _estimate(self) -> Estimate:
        return self._state.estimate

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._model.coefficient_names)


def _f_table(tests: dict[str, FTest], more: dict[str, Any], wald: Wald, *notes: str) -> Table:
    columns = {
        name: np.array([test[place] for test in tests.values()], float if place else int)
        for place, name in enumerate(FTest._fields)
    }
    joint = any(test.num_df > 1 for test in tests.values())
    notes += (wald.description, wald.rule.joint_note if joint else "")
    if failed := [label for label, test in tests.items() if test.num_df and np.isnan(test.p)]:
        notes += (f"The units are too few for this covariance to test {listing(failed)}.",)
    return noted(columns | more, *notes, index=pd.Index(list(tests), dtype=object))
