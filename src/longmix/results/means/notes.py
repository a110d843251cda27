"""The sentences that say what a table of marginal means holds."""

import numpy as np
import pandas as pd

from longmix.design.table import inputs
from longmix.errors import listing
from longmix.estimands.contrasts import cell_label
from longmix.estimands.means import MarginalMeans
from longmix.estimands.response import is_linear
from longmix.families import CATEGORICAL

_MOST_MEANS = 12


def describe(means: MarginalMeans) -> list[str]:
    return [_quantity(means), _averaging(means), _holding(means), _exposure(means)]


def _quantity(means: MarginalMeans) -> str:
    model, request = means.model, means.request
    response, (node, *_) = model.coding.response, model.coding.plan.formula.response
    if model.family.support in CATEGORICAL:
        what = f"probability of each category of {response.name}"
    elif response.categories:
        what = f"probability that {response.name} is {response.categories[1]}"
    elif model.family.support == "binomial":
        what = f"probability of success in one trial of {response.name}"
    else:
        what = f"mean of {response.name}"
        if node.kind != "name":
            what += f", on that scale and not that of {listing(x.text for x in inputs([node]))}"
    if model.terms and not is_linear(model):
        typical = "a typical unit, whose random effects are zero"
        whose = "the population, averaged over the random effects"
        what += f", for {whose if request.level == 'population' else typical}"
    return (
        f"The slope per unit of {request.trend} in the {what}." if request.trend else f"The {what}."
    )


def _averaging(means: MarginalMeans) -> str:
    request, variables = means.request, means.coding.variables
    free = [name for name in means.variables if name not in request.held]
    if request.average == "observed":
        return f"Averaged over {listing(free)} as observed in {_rows(means)}." if free else ""
    factors = [name for name in free if name in variables and variables[name].levels]
    if not factors:
        return ""
    weights = "equally" if request.average == "equal" else "by their frequency"
    scale = "" if is_linear(means.model) else f" on the {means.model.family.link.name} scale"
    return f"Averaged{scale} over the levels of {listing(factors)}, weighted {weights}."


def _rows(means: MarginalMeans) -> str:
    design = means.grids.design
    if weights := design.coding.spec.probability_weights:
        counted = f"{design.coding.spec.weights} times " if design.has_copies else ""
        return f"the rows used, weighted by {counted}{weights}"
    if design.has_copies:
        return f"the rows used, each counted {design.coding.spec.weights} times"
    if (trials := design.rows.trials) is not None and np.ptp(trials):
        return "the rows used, each counted once whatever its number of trials"
    return "the rows used"


def _holding(means: MarginalMeans) -> str:
    request, variables, phrases = means.request, means.coding.variables, []
    numbers = [x for x in means.variables if x in variables and not variables[x].levels]
    centred = [x for x in numbers if request.average != "observed" and not request.held.get(x)]
    for name in means.variables:
        if values := request.held.get(name):
            averaged = "the average over " if len(values) > 1 else ""
            phrases.append(f"{averaged}{name} = {', '.join(map(cell_label, values))}")
        elif name in centred and len(centred) <= _MOST_MEANS:
            phrases.append(f"{name} = {_mean(means, name)} (its mean)")
    if len(centred) > _MOST_MEANS:
        phrases.append(f"the means of {listing(centred, 6)}")
    return f"At {listing(phrases)}." if phrases else ""


def _mean(means: MarginalMeans, name: str) -> str:
    variable = means.coding.variables[name]
    assert variable.mean is not None and variable.low is not None and variable.high is not None
    if variable.dates:
        return cell_label(pd.Timestamp(variable.mean, unit="D").round("min"))
    # A calendar year needs more figures than its own size suggests.
    farness = abs(variable.mean) / ((variable.high - variable.low) or np.inf)
    return f"{variable.mean:.{4 + int(np.log10(max(farness, 1)))}g}"


def _exposure(means: MarginalMeans) -> str:
    """What a rate is per, where the offset is the log of a column."""
    offsets, request = means.coding.plan.formula.offsets, means.request
    if not offsets:
        return ""
    exposure = offsets[0].args[0] if len(offsets) == 1 and offsets[0].calls("log") else None
    variable = None if exposure is None else means.coding.variables.get(exposure.text)
    if variable is None or not means.model.family.link.multiplies:
        return f"The offset {' + '.join(node.text for node in offsets)} is included."
    name = variable.name
    if name in request.named or len(request.held.get(name, ())) > 1:
        return f"The rate is per the stated exposure, {name}."
    if name in request.held:
        return f"The rate is per an exposure of {name} = {cell_label(request.held[name][0])}."
    return (
        f"The rate is per the mean exposure, {name} = {_mean(means, name)}; "
        f'at={{"{name}": 1}} gives it per unit.'
    )
