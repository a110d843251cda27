"""The summaries of a likelihood fit and of GEE. They only arrange what has been computed."""

from math import inf
from typing import TYPE_CHECKING

import pandas as pd

from longmix.errors import listing
from longmix.results.base import state_of
from longmix.results.describing import (
    data_facts,
    held_text,
    model_facts,
    model_kind,
    quadrature_text,
    ratio_sections,
)
from longmix.results.fits.state import FitState
from longmix.tables import Section, Summary, Table

if TYPE_CHECKING:
    from longmix.results.fits.fit import Fit
    from longmix.results.fits.gee import GeeFit


def summarise_fit(fit: "Fit", coefficients: Table, vcov: str | None) -> Summary:
    state = state_of(fit)
    facts = [*model_facts(state.model), *data_facts(state.design), *_fit_facts(fit, state)]
    table = fit.parameters.dropna(axis=1, how="all")
    notes = [*_stand_ins(state, fit.parameters["estimate"]), *_shares(state)]
    parameters = Section("Variance parameters", table=table, notes=notes)
    method = "REML" if fit.method == "reml" else "maximum likelihood"
    title = f"{model_kind(state.model).capitalize()}, fitted by {method}"
    return _summary(state, title, facts, coefficients, parameters, vcov)


def summarise_gee(fit: "GeeFit", coefficients: Table, vcov: str | None) -> Summary:
    state = state_of(fit)
    facts = [
        ("Working" if k == "Residual" else k, v) for k, v in model_facts(state.model, gee=True)
    ]
    if weights := state.model.coding.spec.probability_weights:
        facts.append(("Probability weights", weights))
    facts += [*data_facts(state.design), ("Fit", f"QIC {fit.qic:.2f}, CIC {fit.cic:.2f}")]
    parameters = Section("Working covariance", table=fit.parameters)
    title = "Population-averaged model, fitted by generalised estimating equations"
    return _summary(state, title, facts, coefficients, parameters, vcov)


def _summary(
    state: FitState,
    title: str,
    facts: list[tuple[str, str]],
    coefficients: Table,
    parameters: Section,
    vcov: str | None,
) -> Summary:
    sections = [Section(facts=[*facts, ("Status", _status(state))])]
    if len(coefficients):
        sections.append(Section("Fixed effects", table=coefficients, notes=coefficients.notes))
        sections += ratio_sections(state.model, coefficients)
    if state.model.family.support == "ordinal":
        sections.append(Section("Thresholds", table=state.thresholds(vcov)))
    if parameters.table is not None and len(parameters.table):
        sections.append(parameters)
    if notes := state.notes:
        sections.append(Section("Notes", notes=notes))
    return Summary(title if state.estimate.converged else f"NOT CONVERGED: {title}", sections)


def _status(state: FitState) -> str:
    if not state.estimate.converged:
        return "did not converge: do not use these numbers"
    singular = state.method != "gee" and state.estimate.boundary
    return "converged on a boundary (singular)" if singular else "converged"


def _stand_ins(state: FitState, estimates: pd.Series) -> list[str]:
    """A note on the parameters whose boundary a search can only approach."""
    names = [
        x.name
        for x in state.model.parameters
        if x.name in state.estimate.boundary
        and x.role in ("residual", "dispersion", "inflation")
        and 0 < abs(estimates.get(x.name, 0)) < inf
    ]
    note = (
        f"On this boundary, a very small or large number for {listing(names)} is arbitrary: it "
        "stands for the zero or infinity in the notes."
    )
    return [note] if names else []


def _shares(state: FitState) -> list[str]:
    if not state.model.terms or state.model.means:
        return []
    icc = listing(f"{share:.3f} ({name})" for name, share in state.shares.icc.items())
    marginal, conditional = state.shares.r_squared.values()
    scale = "" if state.model.residual is not None else ", on the link scale"
    return [f"ICC {icc}; R² {marginal:.3f} marginal and {conditional:.3f} conditional{scale}."]


def _fit_facts(fit: "Fit", state: FitState) -> list[tuple[str, str]]:
    loglik = "restricted log-likelihood" if fit.method == "reml" else "log-likelihood"
    facts = [("Fit", f"{loglik} {fit.loglik:.2f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}")]
    if fit.quadrature is not None and state.model.terms:
        facts.append(("Integration", quadrature_text(fit.quadrature)))
    if hold := state.estimate.constraint.hold:
        facts.append(("Held", held_text(hold)))
    return facts
