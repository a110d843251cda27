"""From a design to its estimating equations, if GEE is defined for it."""

from dataclasses import replace

import numpy as np

from longmix.design import Design, Rows
from longmix.errors import DataError, FormulaError, ModelError
from longmix.families import CATEGORICAL, get_family
from longmix.gees.equations import Equations
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.fitting import with_cause
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.linalg.panels import find_runs


def equations_for(design: Design) -> Equations | MarginalLikelihood:
    """Categories have only independence, under which the equations are a likelihood's scores."""
    _check_model(design)
    coding, within = design.coding, design.coding.residual
    assert within is not None
    if coding.spec.probability_weights is not None:
        totals, least = zip(*design.parts.map(_total_and_least), strict=True)
        design = replace(design, parts=design.parts.transform(_relative, sum(totals) / design.nobs))
    independent = within.structure.uncorrelated
    if coding.support in CATEGORICAL:
        if not independent:
            raise ModelError(
                f"working={within.text!r} gives two rows one correlation, which categories do not "
                f'have. Use working="independence(1 | {within.factor.name})", whose sandwich '
                "allows for any dependence, or random effects in lx.fit."
            )
        return MarginalLikelihood(replace(design, parts=design.parts.transform(_pooled)))
    by_weight = coding.spec.probability_weights is not None and not (within.index or independent)
    if by_weight and min(least) < 1 - 1e-9 and not all(design.parts.map(_rising)):
        raise ModelError(
            f"With weights that change within {within.factor.name}, the working correlation needs "
            "the order of visits, and stabilised weights do not show it. Give it an index, as in "
            f'working="cs(visit | {within.factor.name})".'
        )
    return Equations(MarginalLikelihood(design), by_weight)


def solve(design: Design) -> Estimate:
    spec = design.coding.spec
    family = get_family(spec.family, spec.link)
    if family.support == "binomial" and family.dispersion:
        raise ModelError(
            f'GEE assumes no distribution, and has no {family.title} form. Use family="binomial", '
            f'whose common scale allows for overdispersion, or lx.fit with family="{family.name}".'
        )
    if family.support == "count" and family.dispersion and design.is_weighted:
        raise ModelError(
            f"A {family.name} GEE has no common scale, so its results would depend on the units of "
            f"weights={spec.weights!r}. For an exposure, add offset(log({spec.weights})) to the "
            'formula; to count rows unequally, use probability_weights=; or use family="poisson".'
        )
    estimate = with_cause(equations_for(design).maximise())
    return replace(estimate, method="gee", loglik=np.nan)


def _check_model(design: Design) -> None:
    coding, within = design.coding, design.coding.residual
    assert within is not None
    if not coding.plan.formula.response:
        raise FormulaError(f"{coding.spec.formula!r} has no response. Name one before the ~.")
    if coding.random:
        raise ModelError(
            f"GEE has no random effects: take {coding.random[0].text} out of the formula, since "
            "working= describes the correlation. For random effects use lx.fit."
        )
    if not coding.fixed.names and coding.support != "ordinal":
        raise ModelError("GEE estimates fixed effects, and the formula has none. Add an intercept.")
    if within.factor.size < 2:
        raise DataError(
            f"GEE takes its standard errors from the differences between units, and {within.text} "
            'has only one. Name the units, as in "cs(1 | id)", or use lx.fit with residual=.'
        )
    if within.structure.names() and within.factor.size == design.nobs:
        raise DataError(
            f"Each level of {within.factor.name} has one row, so {within.text} has no correlation "
            f'to estimate. Use working="independence(1 | {within.factor.name})".'
        )


def _total_and_least(rows: Rows) -> tuple[float, float]:
    assert rows.probability_weights is not None
    return rows.probability_weights.sum(), rows.probability_weights.min()


def _relative(rows: Rows, mean: float) -> Rows:
    assert rows.probability_weights is not None
    return replace(rows, probability_weights=rows.probability_weights / mean)


def _pooled(rows: Rows) -> Rows:
    if rows.probability_weights is None:
        return rows
    own = 1 if rows.weights is None else rows.weights
    return replace(rows, weights=own * rows.probability_weights)


def _rising(rows: Rows) -> bool:
    """Whether no weight is less than that of the unit's row before it in the table."""
    assert rows.residual is not None and rows.probability_weights is not None
    order = find_runs(rows.residual.group).rows(np.arange(rows.n))
    falls = np.diff(rows.probability_weights[order]) < 0
    return not (falls & (np.diff(rows.residual.group[order]) == 0)).any()
