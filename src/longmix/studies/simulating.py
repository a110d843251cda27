"""``lx.simulate``."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.random import Generator

from longmix.design import Spec
from longmix.design.source import column_names, select
from longmix.errors import ModelError, check_count
from longmix.simulation import generator
from longmix.studies.bases import fixed_bases
from longmix.studies.layout import MOST_ROWS, make_layout, resized
from longmix.studies.scenario import Truth, stage


def simulate(
    formula: str,
    data: Any = None,
    *,
    units: int | None = None,
    visits: Any = None,
    arms: Any = None,
    coef: Any = None,
    parameters: Any = None,
    dropout: Any = None,
    family: str = "gaussian",
    link: str | None = None,
    residual: str | None = None,
    dispersion: str | None = None,
    zero_inflation: str | None = None,
    weights: str | None = None,
    event: Any = None,
    thresholds: Any = None,
    categories: Sequence[Any] | None = None,
    unit: str | None = None,
    index: str | None = None,
    seed: int | Generator | None = None,
) -> pd.DataFrame:
    """Draw a study's data from stated parameters. The model is described as for ``fit``.

    The result is the table of covariates with the response added, and missing after dropout.

    Parameters
    ----------
    data
        A table of covariates, or a function that makes one for a number of ``units``. Without
        it the rows are laid out from ``units``, ``visits`` and ``arms``.
    units
        The number of units in all. A table's units are repeated or thinned to that many.
    visits, arms
        Lists, such as ``[0, 4, 8]`` and ``["placebo", "drug"]``. They take their names from the
        model, or from a dict: ``{"week": [0, 4, 8]}``. Units get the arms in rotation.
    coef, parameters
        Every fixed effect and variance parameter, by the names that a fit gives them; a fit's
        own ``coef`` and ``parameters`` will do. Leave them out to be told the names.
    dropout
        The chance of leaving for good before each visit but the first: one number, a list, a
        function of the previous response, or a dict of these by arm.
    thresholds, categories
        An ordinal model's cut points, and the labels of a response that has categories.
    unit, index
        The columns that hold the units and order their visits, where the model does not tell.
    """
    spec = Spec(formula, family, link, residual, dispersion, zero_inflation, weights, event)
    truth = Truth(spec, coef, parameters, thresholds, categories, dropout, unit, index)
    truth, rows, _ = study_rows(truth, data, visits, arms, one_size=True)
    rng, scenario = generator(seed), stage(truth, rows(units))
    table, y = scenario.frame.copy(), scenario.draw(rng, 1)[0]
    if truth.failures:
        table[truth.failures] = table[truth.response] + table[truth.failures] - scenario.column(y)
    table[truth.response] = scenario.column(y)
    return table


def study_rows(
    truth: Truth, data: Any, visits: Any, arms: Any, *, one_size: bool
) -> tuple[Truth, Callable[[int | None], pd.DataFrame], int]:
    """The truth with a layout's names, the table for a number of units, and the arms' rotation."""
    if data is not None and (visits is not None or arms is not None):
        raise ModelError("visits= and arms= lay out a new table. Leave out them, or data=.")
    rotation = 1
    if data is None:
        layout = make_layout(truth.plan, truth.covariates, truth.groups, visits, arms, truth.unit)
        index = truth.index or next(iter(layout.visits), None)
        truth, data = replace(truth, unit=layout.unit, index=index), layout.rows
        rotation = len(layout.arms)
    table = None if callable(data) else _frame(data)
    truth = replace(truth, bases=fixed_bases(truth, table, one_size))

    def rows(units: int | None) -> pd.DataFrame:
        if units is None and table is None:
            raise ModelError("Say how many units there are, as in units=100, or pass a table.")
        units = None if units is None else check_count("units", units, MOST_ROWS)
        if table is None:
            return _frame(data(units))
        if units is None:
            return table
        return resized(table, truth.grouping(table).unit(), truth.groups, units)

    return truth, rows, rotation


def _frame(data: Any) -> pd.DataFrame:
    return select(data, [str(name) for name in column_names(data)]).frame()
