"""The parts of a summary that likelihood, GEE and Bayesian results share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Mask
from longmix.design import Design, Spec
from longmix.design.history import series_in
from longmix.design.plan import needed
from longmix.errors import counted, listing
from longmix.families import CATEGORICAL, Family
from longmix.likelihood.model import Model, for_each_mean
from longmix.tables import Section, number


def model_kind(model: Model) -> str:
    """Such as "linear mixed model"."""
    kind = "linear" if model.residual is not None else "generalised linear"
    kind += " mixed model" if model.terms else " model"
    return kind if model.coding.residual is None else f"{kind} with within-unit covariance"


def model_facts(model: Model, gee: bool = False) -> list[tuple[str, str]]:
    return stated_facts(model.coding.spec, gee)


def stated_facts(spec: Spec, gee: bool = False) -> list[tuple[str, str]]:
    """The model as it was stated."""
    family = spec.response_family
    facts = [
        ("Formula", spec.formula),
        ("Family", f"{family.name}, {family.link.name} link"),
        ("Residual", spec.residual and str(spec.residual)),
        ("Dispersion", spec.dispersion),
        ("Zero inflation", spec.zero_inflation),
        ("Weights", spec.weights and f"{spec.weights}, as {_role_of_weights(family, gee)}"),
    ]
    return [(name, text) for name, text in facts if text]


def _role_of_weights(family: Family, gee: bool) -> str:
    if family.support == "binomial":
        return "numbers of trials"
    precisions = family.precision_weights or (gee and family.support not in CATEGORICAL)
    return "precisions" if precisions else "multipliers of each row's log-likelihood"


def data_facts(design: Design) -> list[tuple[str, str]]:
    """The rows and units used and lost."""
    used = ("Data", ", ".join([counted(design.nobs, "row"), *levels_used(design)]))
    return [used, ("Dropped", rows_lost(design))] if design.dropped_rows else [used]


def levels_used(design: Design) -> list[str]:
    """Such as "18 levels of Subject", for each grouping factor."""
    factors = [factor for factor in design.coding.factors.values() if factor.columns]
    return [f"{counted(factor.size, 'level')} of {factor.name}" for factor in factors]


def rows_lost(design: Design) -> str:
    lost = [f"{counted(n, 'level')} of {name}" for name, n in design.dropped_units.items() if n]
    text = f"{counted(design.dropped_rows, 'row')} with a missing value"
    if series_in(needed(design.coding.plan.measured())):
        text += " or no earlier visit"
    if design.coding.spec.weights:
        text += " or zero weight"
    return f"{text}, and so {listing(lost)}" if lost else text


def quadrature_text(nodes: int) -> str:
    if nodes == 1:
        return "Laplace approximation"
    return f"adaptive Gauss-Hermite quadrature, {nodes} nodes a dimension"


def held_text(hold: Mapping[str, float]) -> str:
    return listing(f"{name} = {number(value)}" for name, value in hold.items())


def design_values(design: Design) -> dict[str, Any]:
    """For ``to_dict``: what the numbers mean, and the rows and units that they leave out."""
    coding = design.coding
    spec, categories = coding.spec, coding.response.categories
    return {
        "link": spec.response_family.link.name,
        "residual": spec.residual,
        "event": categories[1] if categories and coding.support == "binomial" else None,
        "dropped_rows": design.dropped_rows,
        "dropped_units": design.dropped_units,
    }


def coverage_note(conf_level: float) -> str:
    """A table's note on its intervals, unless they are the usual ones."""
    return "" if conf_level == 0.95 else f"The intervals have {100 * conf_level:g}% coverage."


def is_slope(names: pd.Index) -> Mask:
    """Which coefficients are no intercept, of the response or of one of its categories."""
    return ~names.str.fullmatch(r"Intercept(\[.*\])?")


def _baselines(model: Model) -> list[str]:
    """The coefficients of a factor that has all its levels, for want of an intercept."""
    fixed = model.coding.fixed
    names = [
        fixed.names[place]
        for block in fixed.blocks
        if not any(block.reduced) and all(x.text in fixed.categorical for x in block.factors)
        for place in fixed.terms.get(block.term, ())
    ]
    return list(for_each_mean(tuple(names), model.means))


def ratio_sections(model: Model, coefficients: pd.DataFrame) -> list[Section]:
    """The exponentiated coefficients, under a link for which they are ratios."""
    family = model.family
    slopes = coefficients.loc[is_slope(coefficients.index)]
    slopes = slopes.loc[~slopes.index.isin(_baselines(model))]
    if family.link.ratio is None or slopes.empty:
        return []
    kind = "rate" if family.support == "count" else family.link.ratio
    kind = "risk" if (family.support, kind) == ("binomial", "mean") else kind
    logs, notes = slopes[["estimate", "lower", "upper"]], []
    if (family.support, kind) == ("ordinal", "hazard"):
        # The cut points lose the predictor, so a larger one makes stopping less likely.
        logs = -slopes[["estimate", "upper", "lower"]]
        notes.append("These are exp(-estimate): of stopping at a category, having reached it.")
    if (family.support, kind) == ("ordinal", "odds"):
        notes.append("These are of the odds of a higher category.")
    with np.errstate(over="ignore"):
        table = np.exp(logs).set_axis(["ratio", "lower", "upper"], axis=1)
    if family.inflated:
        notes.append(
            "These are of the count part alone, without the structural zeros. `emmeans` gives "
            "ratios of the whole mean."
        )
    if model.terms and not family.link.multiplies:
        notes.append(
            "These are conditional: they compare units with the same random effects. `emmeans` "
            "gives population-averaged effects."
        )
    return [Section(f"{kind.capitalize()} ratios", table=table, notes=notes)]
