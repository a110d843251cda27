"""Predictions as labelled tables, and the intervals of an estimate's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.estimands.averaging import averaged_mean
from longmix.estimands.new_rows import NewRows
from longmix.estimands.noise import response_quantiles
from longmix.estimands.prediction import Prediction
from longmix.estimands.response import mean_predictors
from longmix.families import CATEGORICAL, Link
from longmix.inference.tails import t_quantile
from longmix.inference.wald import Wald
from longmix.likelihood.model import Model
from longmix.tables import Table, noted


def outcomes(model: Model) -> pd.Index | None:
    """The categories that each have a probability, if the response is ordinal or multinomial."""
    response = model.coding.response
    several = model.family.support in CATEGORICAL
    return pd.Index(response.categories, name=response.name) if several else None


def by_row(model: Model, values: Array, index: pd.Index, name: str) -> pd.Series | pd.DataFrame:
    """(K, n) as a series, or as a table with a column for each category."""
    if len(values) == 1:
        return pd.Series(values[0], index, name=name)
    return Table(values.T, index, outcomes(model)).of_rows()


def interval_table(model: Model, new: NewRows, columns: Mapping[str, Array], *notes: str) -> Table:
    """Columns of shape (K, rows), aligned. With categories, each has a column for every one."""
    labels = outcomes(model)
    data = {
        name if labels is None else (name, labels[k]): new.aligned(row)
        for name, values in columns.items()
        for k, row in enumerate(values)
    }
    return noted(data, *notes, index=new.index).of_rows()


def category_table(
    model: Model, new: NewRows, mean: Array, predictive: Array, conf_level: float, *notes: str
) -> Table:
    """Probabilities, with the categories that a new response falls among. Both are (K, rows).

    They are a range for an ordinal response, and otherwise the fewest that reach the level.
    """
    table = interval_table(model, new, {"estimate": mean}, *notes)
    labels, tail = np.array(model.coding.response.categories, object), (1 - conf_level) / 2
    if model.family.support == "ordinal":
        below = predictive.cumsum(0)[:-1]
        found = {"lower": labels[(below < tail).sum(0)], "upper": labels[(below < 1 - tail).sum(0)]}
    else:
        order = np.argsort(-predictive.T, axis=1)
        sizes = 1 + (np.take_along_axis(predictive.T, order, 1).cumsum(1) < conf_level).sum(1)
        sets = (", ".join(labels[row[:size]]) for row, size in zip(order, sizes, strict=True))
        found = {"plausible": np.fromiter(sets, object)}
    for name, values in found.items():
        column = np.full(len(table), None)
        column[new.places] = values
        table[name, ""] = column
    return table


def bounds(scale: Link, estimate: Array, half: Array) -> tuple[Array, Array]:
    """estimate -+ half, taken on a scale that keeps both within the mean's range."""
    with np.errstate(all="ignore"):
        centre = scale(estimate)
        reach = half / scale.slope(centre)
        # A mean at the end of its range, as under separation, has no place on that scale.
        usable = np.isfinite(centre) & np.isfinite(reach)
        lower, upper = (scale.inverse(np.where(usable, centre + s * reach, 0)) for s in (-1, 1))
        return np.where(usable, lower, estimate - half), np.where(usable, upper, estimate + half)


def mean_scale(model: Model) -> Link:
    """The scale of a mean's interval."""
    link = model.family.link
    return link if model.family.support == "real" and link.unit_free else model.family.range_scale


def confidence_columns(prediction: Prediction, wald: Wald, conf_level: float) -> dict[str, Array]:
    """``estimate, se, df, lower, upper`` of the mean, by the delta method."""
    mean = prediction.mean()
    centre, se, df = np.empty((3, *mean.shape))
    for run in prediction.linearised():
        # The interval covers a process's innovation, so it is not centred on the average over it.
        centre[:, run.rows] = run.value
        for k, variance in enumerate(run.variance):
            df[k, run.rows] = wald.df(run.partial[k])
            se[k, run.rows] = np.sqrt(wald.se(run.total[k]) ** 2 + variance)
    lower, upper = bounds(mean_scale(prediction.model), centre, se * _critical(conf_level, df))
    return {"estimate": mean, "se": se, "df": df, "lower": lower, "upper": upper}


def prediction_table(
    prediction: Prediction, new: NewRows, wald: Wald, conf_level: float, *notes: str
) -> Table:
    """The mean, and the limits within which a new response falls."""
    model, rows, mean = prediction.model, prediction.rows, prediction.mean()
    covariance = prediction.eta_covariance(wald.joint if model.residual is None else wald.vcov)
    df = wald.df(np.tile(rows.X, len(covariance)))[None]
    critical = _critical(conf_level, df)
    if model.residual is not None:
        se = np.sqrt(covariance[0] + prediction.innovation())
        columns = {"se": se, "df": df, "lower": mean - critical * se, "upper": mean + critical * se}
        return interval_table(model, new, {"estimate": mean, **columns}, *notes)
    # Stretching the predictor's SD allows for its estimation, as t does for a Gaussian response.
    covariance *= (critical / _critical(conf_level, np.array(np.inf))) ** 2
    if len(mean) > 1:
        others, eta = mean_predictors(model, rows, prediction.theta), prediction.eta[:, None]
        predictive = averaged_mean(model.family, eta, covariance[:, :, None], others)[:, 0]
        return category_table(model, new, mean, predictive, conf_level, *notes)
    shares, sd = np.array([1 - conf_level, 1 + conf_level]) / 2, np.sqrt(covariance[0, 0])
    found = response_quantiles(model, rows, prediction.eta[0], sd, prediction.theta[0], shares)
    columns = {"estimate": mean, "lower": found[:1], "upper": found[1:]}
    return interval_table(model, new, columns, *notes)


def _critical(conf_level: float, df: Array) -> Array:
    """t's quantile, which is slow, so that many df are interpolated in 1 / df."""
    share, finite = (1 + conf_level) / 2, df[df > 0]
    if finite.size < 5000:
        return t_quantile(share, df)
    knots = np.linspace(1 / finite.max(), 1 / finite.min(), 2000)
    with np.errstate(divide="ignore"):
        return np.exp(np.interp(1 / df, knots, np.log(t_quantile(share, 1 / knots))))
