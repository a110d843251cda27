"""Predictions as labelled tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.estimands.new_rows import NewRows
from longmix.families import CATEGORICAL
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
