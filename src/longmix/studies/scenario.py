"""A study with stated parameters, from which responses are drawn."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.arrays import Array, Mask
from longmix.design import Design, Spec, build, used_columns
from longmix.design.plan import Plan, names_in, needed, read_spec
from longmix.design.table import Learnt, Table, bare
from longmix.errors import DataError, FormulaError, ModelError, listing
from longmix.likelihood.fitting import likelihood_for
from longmix.likelihood.model import Model
from longmix.simulation import draw_design, fixed_predictor
from longmix.simulation.transitions import INVERSES, own_lags
from longmix.studies.dropout import Dropout, read_dropout
from longmix.studies.response import Labels, placeholder, read_labels
from longmix.studies.stated import read_thresholds, working_values
from longmix.studies.units import Grouping

_LOGS = ("log", "log2", "log10", "log1p")
# Larger counts are not exact as floats.
_MOST_COUNTED = 1e15
_MEANS = {
    "count": (0.0, _MOST_COUNTED),
    "positive": (0.0, 1e100),
    "binomial": (0.0, 1.0),
    "proportion": (0.0, 1.0),
}


@dataclass(frozen=True, eq=False)
class Truth:
    """The model and its values as the user stated them, for any table of covariates."""

    spec: Spec
    coef: Any
    parameters: Any
    thresholds: Any
    categories: Any
    dropout: Any
    unit: str | None
    index: str | None
    bases: Learnt = field(default_factory=dict)
    """The scales, polynomials and splines that the coefficients refer to at every size."""

    def __post_init__(self) -> None:
        if not (isinstance(self.unit, str | None) and isinstance(self.index, str | None)):
            raise ModelError('unit= and index= each name one column, such as unit="id".')

    @cached_property
    def plan(self) -> Plan:
        return read_spec(self.spec)

    @cached_property
    def response(self) -> str:
        """The column that is drawn."""
        formula = self.plan.formula
        if not formula.response:
            raise FormulaError('The formula needs a name for its response, as in "y ~ time".')
        node = bare(formula.response[0])
        logged = node.calls(*_LOGS) and not node.options and self.plan.support == "real"
        node = node.args[0] if logged else node
        if node.kind != "name":
            raise FormulaError(
                f"{formula.response_text} cannot be simulated. Write the response as a name, as "
                "its log, or as cbind(y, trials - y)."
            )
        return node.text

    @cached_property
    def failures(self) -> str | None:
        """The second column of cbind(yes, no), which is drawn with the first."""
        second = self.plan.formula.response[1:]
        return second[0].text if second and second[0].kind == "name" else None

    @cached_property
    def covariates(self) -> list[str]:
        return [name for name in used_columns(self.spec) if name != self.response]

    @cached_property
    def groups(self) -> list[str]:
        return names_in(needed([node for group in self.plan.groups() for node in group]))

    def grouping(self, frame: pd.DataFrame) -> Grouping:
        return Grouping(self.plan, frame.drop(columns=self.response, errors="ignore"), self.unit)


@dataclass(frozen=True, eq=False)
class Scenario:
    truth: Truth
    frame: pd.DataFrame
    design: Design
    model: Model
    beta: Array
    theta: Array
    labels: Labels
    dropout: Dropout | None

    def draw(self, rng: Generator, count: int) -> Array:
        """(count, rows of the table): values, or places among the labels; NaN where missing."""
        design, labels, (node, *_) = self.design, self.labels, self.truth.plan.formula.response
        with np.errstate(all="ignore"):
            drawn = draw_design(self.model, design, self.beta, self.theta, rng, count)
            drawn = INVERSES[node.value](drawn) if node.calls(*_LOGS) else drawn
        if not (np.abs(drawn) < (_MOST_COUNTED if self.model.family.discrete else np.inf)).all():
            raise _impossible_mean(self.model)
        if design.rows.trials is not None and design.coding.spec.weights:
            drawn /= design.rows.trials
        if labels.values:
            drawn = labels.places(design.coding.response.categories)[drawn.astype(int)]
        y = np.full((count, len(self.frame)), np.nan)
        if own_lags(design):
            y[:] = labels.codes(self.frame[self.truth.response])
        y[:, self._untried] = 0
        y[:, design.kept] = drawn
        if self.dropout is not None:
            y[self.dropout.gone(y, rng)] = np.nan
        return y

    @cached_property
    def _untried(self) -> Mask:
        return _without_trials(self.truth, self.frame)

    def column(self, y: Array) -> Any:
        """One row of ``draw`` as a column that ``lx.fit`` reads in the same way."""
        family = self.model.family
        shares = family.support == "binomial" and self.truth.spec.weights
        return self.labels.column(y, whole=family.discrete and not shares)


def stage(truth: Truth, frame: pd.DataFrame) -> Scenario:
    """Code a table of covariates, and turn the stated values into working ones."""
    design, labels, cuts = coded(truth, frame)
    model = likelihood_for(design).model
    _check_weights(design)
    beta, theta = working_values(model, truth.coef, truth.parameters, cuts)
    if own_lags(design):
        _check_first_values(design, frame, truth.response)
    else:
        _check_means(model, design, beta)
    dropout = None
    if truth.dropout is not None:
        dropout = read_dropout(truth.dropout, truth.grouping(frame), truth.index)
    return Scenario(truth, frame, design, model, beta, theta, labels, dropout)


def coded(truth: Truth, frame: pd.DataFrame) -> tuple[Design, Labels, Array | None]:
    """The design with a stand-in for the response, the response's labels, and any cut points."""
    name, cuts = truth.response, None
    labels = read_labels(truth.spec, truth.plan, name, truth.categories, frame)
    if labels.values and truth.spec.weights and truth.plan.support == "binomial":
        raise ModelError("With weights= as trials the response is a proportion, and has no labels.")
    if truth.plan.support == "ordinal":
        cuts, values = read_thresholds(truth.thresholds, labels.values)
        labels = replace(labels, values=values)
    elif truth.thresholds is not None:
        raise ModelError('thresholds= is for family="ordinal".')
    table = frame.copy(deep=False)
    table[name] = labels.column(_stand_in(truth, frame, labels))
    return build(truth.spec, table, truth.bases), labels, cuts


def _stand_in(truth: Truth, frame: pd.DataFrame, labels: Labels) -> Array:
    """A response to code the design with. It keeps those values that the draws depend on."""
    name, plan = truth.response, truth.plan
    if truth.failures and not {name, truth.failures} <= set(frame.columns):
        raise DataError(
            f"{plan.formula.response_text} does not say how many trials there are. Put them in "
            f"a column, and write cbind({name}, trials - {name})."
        )
    values, tried = np.zeros(len(frame)), ~_without_trials(truth, frame)
    values[tried] = placeholder(plan.support, int(tried.sum()), len(labels.values))
    if name not in frame or not (truth.failures or name in names_in(needed(plan.predictors()))):
        return values
    given = labels.codes(frame[name])
    return given if truth.failures else np.where(np.isnan(given), values, given)


def _without_trials(truth: Truth, frame: pd.DataFrame) -> Mask:
    """The rows where cbind(y, trials - y) leaves no room for a success."""
    second = truth.plan.formula.response[1:]
    if not second or truth.failures:
        return np.zeros(len(frame), bool)
    none = frame.assign(**{truth.response: 0})
    table = Table.of(none, names_in(needed(list(second))))
    missing = table.column(second[0], truth.bases).missing
    empty = table.numbers(second[0], truth.bases) <= 0
    return empty if missing is None else empty & ~missing


def _check_weights(design: Design) -> None:
    if design.has_copies:
        raise ModelError(
            f"In this family weights={design.coding.spec.weights!r} counts a row so many times, "
            "and all its copies would share one drawn response. Repeat the rows in the table, "
            "and leave out weights=."
        )


def _check_means(model: Model, design: Design, beta: Array) -> None:
    """Draws would quietly move an impossible mean to the edge of its range."""
    if (limits := _MEANS.get(model.family.support)) is not None:
        with np.errstate(all="ignore"):
            means = model.family.link.inverse(fixed_predictor(model, design.rows, beta[None]))
        if not ((means >= limits[0]) & (means <= limits[1])).all():
            raise _impossible_mean(model)


def _impossible_mean(model: Model) -> ModelError:
    return ModelError(
        "These values give some rows a mean that is too large, or impossible for the family. The "
        f"coefficients and random effects are on the scale of the {model.family.link.name} link."
    )


def _check_first_values(design: Design, frame: pd.DataFrame, name: str) -> None:
    unused = np.delete(np.arange(len(frame)), design.kept)
    if name not in frame or frame[name].iloc[unused].isna().any():
        raise DataError(
            f"{listing(lag.text for lag in own_lags(design))} needs responses to start from. Pass "
            f"data= with a column {name} that has a value in each row with no earlier one, such as "
            "every unit's first."
        )
