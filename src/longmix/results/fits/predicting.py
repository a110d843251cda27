"""Predictions, marginal moments, residuals and simulated responses."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.errors import DataError, ModelError, check_choice, check_count
from longmix.estimands import residuals
from longmix.estimands.means import MarginalMeans
from longmix.estimands.moments import marginal_moments, unit_moments
from longmix.estimands.new_rows import new_rows
from longmix.estimands.prediction import Prediction
from longmix.estimands.response import LEVELS, is_linear
from longmix.families import CATEGORICAL
from longmix.inference.prediction import category_chances, confidence_columns, response_columns
from longmix.inference.tails import check_conf_level
from longmix.likelihood.gaussian.patterns import LARGEST_BLOCK
from longmix.results import prediction_tables as tables
from longmix.results.fits.estimated import Estimated, F
from longmix.results.fits.units import unit_places
from longmix.results.means.base import Means
from longmix.simulation import generator
from longmix.simulation.transitions import own_lags
from longmix.tables import Table

MOST_SIMULATED = 500_000_000
"""Rows times draws, which then take 4 GB."""

_RESIDUALS = {
    "response": residuals.response,
    "marginal": residuals.marginal,
    "pearson": residuals.pearson,
    "normalised": residuals.normalised,
    "normalized": residuals.normalised,
}
LEVEL_WORDS = {
    "unit": "with each known unit's effects, and averaged over those of unseen units",
    "typical": "with random effects at zero",
    "population": "averaged over the random effects",
}


class Moments(NamedTuple):
    """The mean and covariance of some responses, with the random effects integrated out."""

    mean: pd.Series
    cov: pd.DataFrame


class Predicting(Estimated[F]):
    """Predictions, marginal means and residuals."""

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The mean of each row used, with its unit's effects. Categories each get a column."""
        return self.predict()

    def predict(
        self,
        new: Any = None,
        level: str = "unit",
        interval: str | None = None,
        conf_level: float = 0.95,
    ) -> pd.Series | pd.DataFrame:
        """Mean responses: a probability for a binomial trial, or for each category.

        Parameters
        ----------
        new
            A table of rows; by default those of the fit. A row that lacks a predictor, or that
            the data cannot estimate, gives NaN in its place.
        level
            ``"unit"`` uses each known unit's effects and averages over an unseen unit's. At a
            known unit's unobserved occasions it adds the residual's conditional mean.
            ``"typical"`` sets the effects to zero, and ``"population"`` averages over them.
        interval
            ``"confidence"`` for the mean, or ``"prediction"`` for a new response. The result is
            then a table with ``estimate``, ``lower`` and ``upper``.
        """
        check_choice("level", level, LEVELS)
        check_choice("interval", interval, (None, "confidence", "prediction"))
        check_conf_level(conf_level)
        model, noise = self._model, interval == "prediction"
        if noise:
            self._state.check_distribution("A prediction interval")
        units = level == "unit" and self._state.method != "gee"
        effects = units or (level == "population" and not is_linear(model))
        coded = new_rows(self._design, new, units=units, effects=effects, noise=noise)
        prediction = Prediction(self._estimate, coded, level)
        if interval is None:
            return tables.by_row(model, coded.aligned(prediction.mean()), coded.index, "estimate")
        of = "a new response" if noise else "the mean"
        words = f", {LEVEL_WORDS[level]}" if model.terms else ""
        note, wald = f"{100 * conf_level:g}% intervals for {of}{words}.", self._state.wald()
        if noise and model.family.support in CATEGORICAL:
            mean, chances = prediction.mean(), category_chances(prediction, wald, conf_level)
            return tables.category_table(model, coded, mean, chances, conf_level, note)
        columns = (response_columns if noise else confidence_columns)(prediction, wald, conf_level)
        return tables.interval_table(model, coded, columns, note)

    def emmeans(
        self,
        specification: str | Sequence[str] = "1",
        df: str | None = None,
        vcov: str | None = None,
        at: Mapping[str, Any] | None = None,
        average: str | None = None,
        level: str = "population",
        *,
        trend: str | None = None,
        conf_level: float = 0.95,
    ) -> Means:
        """Marginal means on the response scale, with ``.table`` and ``.contrast()``.

        Parameters
        ----------
        specification
            Variables whose combinations are the cells: ``"arm"``, ``"arm * sex"``, or
            ``"arm | visit"`` to compare arms within each visit. ``"1"`` is the overall mean.
        df, vcov
            As for ``coef_table``.
        at
            Values of variables, which a number in the specification needs: ``{"time": [0, 6]}``.
        average
            How the other variables are treated. ``"equal"``, the Gaussian default, weights
            levels equally and holds numbers at their means; ``"proportional"`` weights levels by
            their frequency. ``"observed"``, the default for other families, averages the
            predictions for the rows used.
        level
            ``"population"`` averages over the random effects, and ``"typical"`` sets them to zero.
        trend
            A numeric variable, for the slope of the mean in it.
        """
        means = MarginalMeans(self._model, self._design, specification, at, average, level, trend)
        return self._state.means(means, conf_level, df, vcov)

    def marginal_moments(
        self, unit: Any = None, *, new: Any = None, factor: str | None = None
    ) -> Moments:
        """The ``mean`` and ``cov`` of a unit's responses, or of those of ``new`` rows.

        New rows without the grouping columns are one unit. A binomial response counts as a
        proportion, and an ordinal or multinomial one as an indicator of each category. A
        transition model's moments are given the unit's start, as in ``simulate``, and are refused
        unless it is Gaussian and linear in its lags.
        """
        if isinstance(unit, pd.DataFrame) or (unit is None) == (new is None):
            raise ModelError("Give either a unit's label, or a table of rows as new=.")
        point = self._estimate.beta, self._estimate.theta
        if new is None:
            places, labels = unit_places(self._design, unit, factor)
            mean, cov = unit_moments(self._model, self._design, places, *point)
        else:
            coded = new_rows(self._design, new, units=True, noise=True)
            rows, labels = coded.rows, coded.index
            if len(labels) > 1 and own_lags(self._design):
                raise ModelError(
                    "In a transition model each response moves the next, and new rows would hold "
                    "those lags fixed. Name a fitted unit, give one new row, or use simulate()."
                )
            self._check_whole(rows.n, len(labels), rows.residual is not None)
            mean, cov = marginal_moments(self._model, rows, *point)
        if (categories := tables.outcomes(self._model)) is not None:
            labels = pd.MultiIndex.from_product([labels.to_flat_index(), categories])
        return Moments(pd.Series(mean, labels, name="mean"), Table(cov, labels, labels))

    def residuals(
        self, kind: str = "response", *, seed: int | Generator | None = 0, draws: int | None = None
    ) -> pd.Series | pd.DataFrame:
        """Residuals of the rows used.

        ``"response"`` is y less ``fitted``, ``"marginal"`` y less the population's mean, and
        ``"pearson"`` the first over its SD. ``"normalised"`` also removes the residuals'
        correlation, in occasion order. ``"quantile"`` is y's normal score in its population's
        distribution, and is standard normal for any family if the model holds. That distribution
        is exact for Gaussian, binary and categorical responses, unless ``draws`` is given. Else
        it is that of ``draws`` simulated responses: 1,000, or as few as 50 for large data.
        """
        check_choice("kind", kind, [*_RESIDUALS, "quantile"])
        index = self._design.rows.index
        if kind == "quantile":
            self._state.check_distribution("A quantile residual")
            draws = None if draws is None else check_count("draws", draws)
            values = residuals.quantile(self._estimate, generator(seed), draws)
        else:
            values = _RESIDUALS[kind](self._estimate)
        return tables.by_row(self._model, values, index, kind)

    def simulate(self, n: int = 1, seed: int | Generator | None = None) -> Table:
        """``n`` sets of responses for the rows used, a column each, with new random effects.

        They are on the scale of the response as written: successes for ``cbind()``, proportions
        where ``weights=`` gives trials, 0 or 1 for a binary response, and labels for categories.
        """
        self._state.check_distribution("Simulation")
        self._design.check_single_rows("Simulation")
        rows = self._design.rows
        if check_count("n", n) * rows.n > MOST_SIMULATED:
            raise ModelError(
                f"{n:,} sets of {rows.n:,} rows are past the limit of {MOST_SIMULATED:,} values. "
                "Simulate fewer at a time, passing one NumPy Generator as the seed."
            )
        y = self._state.replicates(n, seed)
        if rows.trials is not None and self._model.coding.spec.weights:
            y /= rows.trials
        names = [f"sim_{number + 1}" for number in range(n)]
        if (categories := tables.outcomes(self._model)) is None:
            return Table(y.T, rows.index, names, copy=False).of_rows()
        kind = pd.CategoricalDtype(list(categories), self._model.family.support == "ordinal")
        columns = (pd.Categorical.from_codes(codes, dtype=kind) for codes in y.astype(np.int8))
        return Table(dict(zip(names, columns, strict=True)), rows.index).of_rows()

    def _check_whole(self, usable: int, given: int, located: bool) -> None:
        """Refuse new rows whose covariance matrix cannot be formed."""
        within = self._model.coding.residual
        if usable < given:
            raise DataError(
                f"{given - usable:,} of the new rows lack a value that the model uses, or cannot "
                "be estimated. Leave them out."
            )
        if not 0 < given <= LARGEST_BLOCK:
            raise DataError(f"new= has {given:,} rows, and must have from 1 to {LARGEST_BLOCK:,}.")
        if within is not None and not located:
            raise DataError(f"The new rows need the columns of {within.text}. Add them.")
