"""A result's rows as units followed over time: which column is the time, the unit and the group."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design import Factor, Rows
from longmix.design.column import Column, read_column
from longmix.design.table import inputs, label_text
from longmix.errors import ModelError, check_choice, listing
from longmix.estimands import residuals
from longmix.exploration.occasions import MOST_OCCASIONS, find_occasions
from longmix.exploration.visits import (
    MOST_GROUPS,
    Visits,
    read_visits,
)
from longmix.inference import nesting
from longmix.likelihood.estimate import Point
from longmix.plots.style import Scale, Scene, window_labels
from longmix.results.base import Result, state_of
from longmix.results.pictures.guesses import guessed_by, guessed_index, histories
from longmix.results.pictures.point import point
from longmix.results.prediction_tables import outcomes
from longmix.simulation.transitions import observed_table
from longmix.storage.rows import POSITIONS

AS_GIVEN = " (as given)"
_MOST_DRAWN = 20_000
_STATE = 'Name a column, or pass it whole: {0}=data["{1}"].'


class Course:
    """The options of plots over time. Each is worked out when first needed.

    ``index``, ``unit`` and ``by`` are names of the model's columns, or whole columns of its data.
    """

    def __init__(
        self,
        result: Result,
        index: Any = None,
        unit: Any = None,
        by: Any = None,
        category: Any = None,
    ) -> None:
        self.result: Any = result
        self.state = state_of(result)
        self.model, self.design = self.state.model, self.state.design
        self.coding = self.model.coding
        self.is_gee, self.is_posterior = self.state.method == "gee", self.state.method == "bayes"
        self._columns: dict[str, Column] = {}
        self._index, self._unit, self._by, self.category = index, unit, by, category
        # A transition model without random effects names its units only inside lag().
        if unit is None and self.factor is None:
            self._unit = next((x[1].text for x in histories(self.coding) if len(x) == 2), None)

    @property
    def rows(self) -> Rows:
        return self.design.rows

    @cached_property
    def factor(self) -> Factor | None:
        """The model's own factor whose levels are the units, if there is one."""
        if self._unit is None:
            shared = (term.factor for term in self.coding.random)
            return self.coding.unit or next(shared, None)
        return self.coding.factors.get(self._unit) if isinstance(self._unit, str) else None

    @property
    def has_units(self) -> bool:
        return self._unit is not None or self.factor is not None

    @cached_property
    def units(self) -> tuple[Codes, pd.Index]:
        """Each row's unit, and the units' labels, under the name of their column."""
        if (factor := self.factor) is not None:
            labels = factor.labels.rename(factor.name) if factor.columns else pd.Index(["series"])
            return nesting.codes(self.rows, self.coding, factor), labels
        if self._unit is None:
            raise ModelError(f"This model has no units to follow. {_STATE.format('unit', 'id')}")
        name, column = self._stated("unit", self._unit)
        codes, labels = column.in_use()
        return codes, pd.Index(labels, name=name)

    @cached_property
    def index(self) -> str | None:
        """The name of the time, or None if the model has nothing like one."""
        if self._index is not None:
            return self._stated("index", self._index)[0]
        return guessed_index(self)

    @cached_property
    def times(self) -> tuple[Array, Scale]:
        """Each row's time as a number, and what those numbers mean."""
        if self.index is None:
            raise ModelError(
                "No column of this model looks like the time, which this plot needs. "
                + _STATE.format("index", "week")
            )
        name, column = self._stated("index", self.index if self._index is None else self._index)
        if column.levels is not None or column.kind == "boolean":
            codes, labels = column.in_use()
            return codes.astype(float), Scale(name, list(map(label_text, labels)))
        values = column.numbers(name)
        distinct = np.sort(pd.unique(values))
        ticks = distinct.tolist() if len(distinct) <= MOST_OCCASIONS else ()
        return values, Scale(name, dates=column.values.dtype.kind == "M", ticks=ticks)

    @cached_property
    def groups(self) -> tuple[Codes, pd.Index]:
        """Each row's group and the groups' labels; one group, with no name, if there are none."""
        stated = guessed_by(self) if self._by is None else self._by
        if stated is None or stated is False:
            return np.zeros(self.rows.n, np.intp), pd.Index([""])
        name, column = self._stated("by", stated)
        codes, labels = column.in_use()
        if len(labels) > MOST_GROUPS:
            raise ModelError(
                f"{name} has {len(labels):,} distinct values, and by= compares at most "
                f"{MOST_GROUPS} groups. Cut it into a few categories."
            )
        return codes, pd.Index(labels, name=name)

    @cached_property
    def scores(self) -> tuple[Array, Scale]:
        """What each category counts for in the one number plotted for a row, and its meaning."""
        response, categories = self.coding.response, outcomes(self.model)
        if categories is None:
            if self.category is not None:
                raise ModelError("category= is for an ordinal or multinomial response.")
            return np.ones(1), self._response_scale()
        if self.category is None and self.model.family.support == "ordinal":
            return np.arange(len(categories), dtype=float), Scale(response.name, list(categories))
        chosen = categories[0] if self.category is None else str(self.category)
        check_choice("category", chosen, categories)
        return 1.0 * (categories == chosen), Scale(f"{response.name} = {chosen}", ticks=(0, 1))

    @cached_property
    def response(self) -> Array:
        return self.scores[0] @ residuals.observed(self.model, self.rows)

    @property
    def scene(self) -> Scene:
        labels = self.groups[1]
        return Scene(self.times[1], self.scores[1], labels.name or "", [*map(label_text, labels)])

    def method(self, df: Any, vcov: Any) -> dict[str, Any]:
        """Those of a user's ``df=`` and ``vcov=`` that were given, which a posterior refuses."""
        given = {name: x for name, x in (("df", df), ("vcov", vcov)) if x is not None}
        if given and self.is_posterior:
            raise ModelError(
                "A posterior has no degrees of freedom or sandwich. Leave out df= and vcov=."
            )
        return given

    def scored(self, predicted: pd.Series | pd.DataFrame) -> Array:
        return predicted.to_numpy(float).reshape(len(predicted), -1) @ self.scores[0]

    @property
    def at_modes(self) -> bool:
        """Whether a posterior's means would take too long to draw, so that modes stand in."""
        return self.is_posterior and self.model.residual is None and self.rows.n > _MOST_DRAWN

    @cached_property
    def fitted(self) -> Array:
        if self.at_modes:
            return self.scores[0] @ self.mean_at_point
        return self.scored(self.result.fitted)

    @property
    def mean_at_point(self) -> Array:
        """Each row's mean given its unit's effects, (K, n)."""
        return residuals.observed(self.model, self.rows) - residuals.response(self.point)

    @cached_property
    def visits(self) -> Visits:
        """The rows by unit and time, in occasions. Each has its own number for a response."""
        times, scale = self.times
        if len(scale.labels):
            times = pd.Categorical.from_codes(times.astype(int), range(len(scale.labels)))
        number = np.arange(self.rows.n)
        unit = self.units[0] if self.has_units else number
        return read_visits({"y": number, "time": times, "unit": unit}, "y", "time", "unit", None)

    @cached_property
    def order(self) -> Codes:
        """The rows by unit and time."""
        return self.visits.y.astype(np.intp)

    @cached_property
    def occasion(self) -> Codes:
        """Each row's scheduled time, or else its window of time."""
        times, scale = self.times
        unit = self.units[0] if self.has_units else np.arange(self.rows.n)
        labels = pd.Index(scale.labels) if scale.labels else None
        return find_occasions(times, unit, labels, places=labels is not None)[0]

    @property
    def occasion_labels(self) -> pd.Index:
        visits, scale = self.visits, self.times[1]
        if visits.scheduled and not (len(scale.labels) or scale.dates):
            return visits.occasions.map("{:.6g}".format).rename(scale.name)
        labels = window_labels(visits.time, visits.occasion, scale)
        return labels.rename(scale.name) if visits.scheduled else labels

    @cached_property
    def point(self) -> Point:
        return point(self.state)

    def column(self, name: str) -> Column:
        """One of the model's columns, or a variable such as a lag, over the rows used."""
        if name not in self._columns:
            if name in self.design.frame:
                column = read_column(name, self.design.frame[name])
            else:
                node = next(x for x in inputs(self.coding.plan.predictors()) if x.text == name)
                column = observed_table(self.design).column(node, self.coding.learnt)
            self._columns[name] = column.take(self.design.kept)
        return self._columns[name]

    def _response_scale(self) -> Scale:
        response, counted = self.coding.response, self.coding.plan.formula.response
        if response.categories and response.categories[1] != "1":
            return Scale(f"{response.name} = {response.categories[1]}", ticks=(0, 1))
        if self.model.family.support != "binomial":
            return Scale(response.name)
        if self.rows.trials is None:
            return Scale(response.name, ticks=(0, 1))
        return Scale(f"Proportion of {counted[0].text}" if counted[1:] else response.name)

    def _stated(self, argument: str, stated: Any) -> tuple[str, Column]:
        frame = self.design.frame
        if isinstance(stated, str):
            if stated not in frame:
                raise ModelError(
                    f"{argument}={stated!r} is not among the model's columns ({listing(frame)}), "
                    f"and a result keeps no others. Pass it whole: {argument}=data[{stated!r}]."
                )
            return stated, self.column(stated)
        series = aligned(argument, stated, frame.index)
        name = str(getattr(stated, "name", None) or argument)
        column = read_column(name, series).take(self.design.kept)
        absent = column.missing is not None and column.missing.any()
        if absent or (column.values.dtype.kind == "f" and np.isinf(column.values).any()):
            raise ModelError(
                f"{name} is missing or infinite in rows that the model used. Fill it in."
            )
        # A column worked out from another, such as data.week * 7, keeps the other's name.
        if name in frame and not _same(
            series.iloc[self.design.kept], frame[name].iloc[self.design.kept]
        ):
            name += AS_GIVEN
        return name, column


def _same(a: pd.Series, b: pd.Series) -> bool:
    alike = pd.api.types.is_bool_dtype(a) == pd.api.types.is_bool_dtype(b)
    return alike and np.array_equal(a.to_numpy(object), b.to_numpy(object))


def aligned(argument: str, column: Any, index: pd.Index) -> pd.Series:
    """A column for these rows: a series by its index, as pandas would, and others by position.

    Rows whose labels were left out of a file can be matched only by position.
    """
    labelled = isinstance(column, pd.Series) and not column.index.equals(index)
    if labelled and (column.index.name == POSITIONS) == (index.name == POSITIONS):
        if column.index.is_unique and index.isin(column.index).all():
            return column.reindex(index)
        raise ModelError(
            f"{argument}= has another index than the data that the model was given. Take it from "
            "the same table."
        )
    if not pd.api.types.is_list_like(column) or np.asarray(column, object).shape != (len(index),):
        raise ModelError(
            f"{argument}= must be a column's name, or a column with a value for each of the "
            f"{len(index):,} rows that the model was given."
        )
    return pd.Series(column).set_axis(index)
