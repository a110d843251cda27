"""Coefficients and parameters by the names that a fit gives them, as a model's working values."""

from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.errors import ModelError, listing, suggestion
from longmix.likelihood.chart import RANGES, Chart
from longmix.likelihood.model import Model

_MOST_LISTED = 60
# Squares of smaller numbers stay finite.
_LARGEST = 1e100


def _by_name(argument: str, given: Any) -> dict[str, Any]:
    """A dict, a series, or a fit's table with its ``estimate`` column."""
    if isinstance(given, pd.DataFrame) and "estimate" in given:
        given = given["estimate"]
    if not isinstance(given, Mapping | pd.Series | None):
        raise ModelError(f"{argument}= must give values by name: a dict, or a fit's {argument}.")
    return {} if given is None else {str(name): value for name, value in given.items()}


def working_values(
    model: Model, coef: Any, parameters: Any, thresholds: Array | None
) -> tuple[Array, Array]:
    """beta and theta."""
    free = list(compress(model.parameters, ~model.is_threshold))
    stated = {
        "coef": (_by_name("coef", coef), model.coefficient_names),
        "parameters": (_by_name("parameters", parameters), [parameter.name for parameter in free]),
    }
    _check_names(stated)
    for argument, (given, _) in stated.items():
        for name, value in given.items():
            if not (isinstance(value, Real) and -_LARGEST < float(value) < _LARGEST):
                raise ModelError(f"{argument}= gives {name} the value {value!r}. Give a number.")
    written = np.array([stated["coef"][0][name] for name in model.coefficient_names], float)
    values = {name: float(value) for name, value in stated["parameters"][0].items()}
    for parameter in free:
        (low, high), value = RANGES[parameter.kind], values[parameter.name]
        strict = parameter.kind == "positive" or parameter.role == "residual"
        if not low <= value <= high or (strict and value == low):
            allowed = f"from {low:g} to {high:g}" if high < np.inf else f"{low:g} or more"
            raise ModelError(
                f"parameters= gives {parameter.name} the value {value:g}. It must be "
                f"{'above 0' if strict else allowed}."
            )
    if thresholds is not None:
        centre = model.coding.fixed.centre
        cuts = compress(model.parameter_names, model.is_threshold)
        shifted = thresholds - (0 if centre is None else centre @ written)
        values |= dict(zip(cuts, shifted.tolist(), strict=True))
    return np.linalg.solve(model.basis, written), _theta(model, values)


def read_thresholds(thresholds: Any, categories: Sequence[Any]) -> tuple[Array, Sequence[Any]]:
    """The cut points, and the categories: as given, as a fit's labels name them, or from 1."""
    try:
        named = isinstance(thresholds, Mapping | pd.Series)
        cuts = np.array([x for _, x in thresholds.items()] if named else thresholds, float)
    except (TypeError, ValueError):
        cuts = np.zeros(0)
    if not (cuts.ndim == 1 and len(cuts) and np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()):
        raise ModelError(
            "An ordinal model needs thresholds=, its cut points in rising order, such as "
            "[-1, 0.5, 2] for four categories, or a fit's thresholds."
        )
    pairs = [str(label).split("|") for label, _ in thresholds.items()] if named else [[]]
    if not categories and all(len(pair) == 2 for pair in pairs):
        categories = [pairs[0][0], *(pair[1] for pair in pairs)]
    categories = categories or list(range(1, len(cuts) + 2))
    if len(categories) != len(cuts) + 1:
        raise ModelError(
            f"The {len(categories)} categories ({listing(categories)}) need {len(categories) - 1} "
            f"thresholds, and there are {len(cuts)}."
        )
    return cuts, categories


def _check_names(stated: Mapping[str, tuple[Mapping[str, Any], Sequence[str]]]) -> None:
    faults = []
    for argument, (given, names) in stated.items():
        if unknown := [name for name in given if name not in names]:
            advice = suggestion(unknown[0], [name for name in names if name not in given])
            advice = advice if advice.endswith("?") else ""
            faults.append(f"{argument}= names {unknown[0]!r}, which the model lacks. {advice}")
        elif absent := [name for name in names if name not in given]:
            lack = f"lacks {listing(map(repr, absent))}" if given else "is missing"
            faults.append(f"{argument}= {lack}.")
    if faults:
        needs = (
            f"{argument}= for {listing(map(repr, names), _MOST_LISTED)}"
            if names
            else f"no {argument}="
            for argument, (_, names) in stated.items()
        )
        raise ModelError(
            f"{' '.join(map(str.strip, faults))} The model needs {'; and '.join(needs)}."
        )


def _theta(model: Model, values: Mapping[str, float]) -> Array:
    with np.errstate(all="ignore"):
        theta = Chart(model, values).theta(np.zeros((1, 0)))[0]
    for block, piece in model.pieces(theta):
        if not np.isfinite(piece).all():
            named = [x for x in block.parameters if x.kind != "sd"] or block.parameters
            stated = (f"{x.name} = {values[x.name]:g}" for x in named)
            raise ModelError(
                f"No covariance matrix has {listing(stated)}: it would not be positive definite. "
                "Use correlations nearer to zero."
            )
    return theta
