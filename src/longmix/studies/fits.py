"""The numbers that are kept of each fit, from a batch of responses or from one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from longmix.arrays import Array, variances_of
from longmix.design import Design
from longmix.design.column import Column
from longmix.design.table import Table
from longmix.errors import ConvergenceError, LongmixError
from longmix.inference.methods import ASYMPTOTIC_NOTE, wald_for
from longmix.inference.satterthwaite import SATTERTHWAITE_NOTE, Satterthwaite
from longmix.inference.tails import t_test
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.fitting import likelihood_for
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.gaussian.many import Maxima, maximise_many, on_boundary
from longmix.likelihood.uncertainty import natural_values
from longmix.results.studies.many_fits import Fits
from longmix.studies.meanings import meaning_of
from longmix.studies.recipe import Recipe


class Outcome(NamedTuple):
    """One response, and its place among all of them."""

    place: int
    name: str
    values: Any
    """A NumPy or pandas array."""
    column: Column


class Failure(NamedTuple):
    place: int
    error: LongmixError


def fit_together(outcomes: Sequence[Outcome], recipe: Recipe, template: Design) -> Fits:
    """The fits that the batch engine completes. The other responses are left out."""
    likelihood = likelihood_for(template, recipe.method)
    assert isinstance(likelihood, GaussianLikelihood)
    model, Y = likelihood.model, np.empty((len(outcomes), template.nobs))
    for row, outcome in zip(Y, outcomes, strict=True):
        values = _numbers(outcome.column, recipe, template)
        row[:] = values if template.positions is None else values[template.positions]
    found = maximise_many(likelihood, Y)
    done = found.done
    found = Maxima._make(field[done] for field in found)
    L, null = recipe.hypotheses(model)
    coef = found.beta @ L.T - null
    se = found.scale[:, None] * np.sqrt(variances_of(L, found.C))
    df, inference = np.full(se.shape, np.inf), ASYMPTOTIC_NOTE
    if recipe.df != "asymptotic":
        inference = SATTERTHWAITE_NOTE
        rule = Satterthwaite(found.C, found.slopes, np.linalg.inv(found.information).astype(float))
        with np.errstate(all="ignore"):
            df = rule.single(L)
    return Fits(
        places=np.array([outcome.place for outcome in outcomes])[done],
        terms=model.coefficient_names if recipe.contrast is None else ("contrast",),
        coef=coef,
        se=se,
        df=df,
        p=t_test(coef, se, df)[1],
        parameter_names=tuple(model.parameter_names),
        parameters=found.natural,
        loglik=found.loglik,
        nobs=found.nobs,
        singular=on_boundary(model, found.theta),
        inference=inference,
        meaning=meaning_of(template),
    )


def fit_alone(
    outcome: Outcome, recipe: Recipe, frame: pd.DataFrame, template: Design | None
) -> Fits | Failure:
    """One fit as ``lx.fit`` makes it. A template must have this response's rows."""
    try:
        estimate = recipe.estimate(frame, outcome.name, outcome.values, template)
        hypotheses = recipe.hypotheses(estimate.model)
    except LongmixError as error:
        # A traceback would keep every failed fit's arrays alive.
        return Failure(outcome.place, type(error)(str(error)))
    except np.linalg.LinAlgError as error:
        return Failure(outcome.place, ConvergenceError(f"The fit broke down: {error}."))
    return _tested(estimate, recipe, outcome.place, *hypotheses)


def _tested(estimate: Estimate, recipe: Recipe, place: int, L: Array, null: Array) -> Fits:
    model, wald = estimate.model, wald_for(estimate, recipe.df, recipe.vcov)
    coef = L @ estimate.beta - null
    if recipe.contrast is None or len(L) == 1:
        se, df = wald.se(L), wald.df(L)
        p = t_test(coef, se, df)[1]
    else:
        test = wald.test(L, coef)
        coef, se, df, p = np.array([[np.nan], [np.nan], [test.den_df], [test.p]])
    return Fits(
        places=np.array([place]),
        terms=model.coefficient_names if recipe.contrast is None else ("contrast",),
        coef=coef[None],
        se=se[None],
        df=df[None],
        p=p[None],
        parameter_names=tuple(model.parameter_names),
        parameters=model.written(natural_values(estimate), estimate.beta)[None],
        loglik=np.array([estimate.loglik]),
        nobs=np.array([estimate.design.nobs]),
        singular=np.array([bool(estimate.boundary)]),
        note=" ".join(estimate.notes),
        inference=wald.description,
        meaning=meaning_of(estimate.design),
    )


def _numbers(column: Column, recipe: Recipe, template: Design) -> Array:
    """The response as the formula writes it: NaN where missing, and inf if it cannot be had."""
    (node,), values = recipe.plan.formula.response, column.values
    if node.kind != "name":
        table = Table(template.frame.index, {recipe.stand_in: column})
        try:
            values = table.numbers(node, {})
        except LongmixError:
            return np.full(len(values), np.inf)
    return column.blanked(values)
