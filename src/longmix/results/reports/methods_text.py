"""A methods paragraph that says what was done to get one result."""

from longmix import __version__
from longmix.design import Coding
from longmix.errors import counted, listing
from longmix.likelihood.estimate import Estimate
from longmix.report.words import parts
from longmix.results.base import Result, State, state_of
from longmix.results.describing import (
    held_text,
    levels_used,
    model_kind,
    quadrature_text,
    rows_lost,
)
from longmix.results.fits.state import FitState
from longmix.results.posteriors.posterior import Posterior
from longmix.results.posteriors.summary import integration_text

_SENTENCES = {
    "Response": "The response was {}.",
    "Fixed effects": "The fixed effects were {}.",
    "Offset": "The offset was {}.",
    "Random effects": "The random effects were normal: {}.",
    "Errors": "Errors were {}.",
    "Residual covariance": "The residual covariance was {}.",
    "Working covariance": "The working covariance was {}.",
    "Dispersion": "Dispersion followed {}.",
    "Zero inflation": "Excess zeros followed {}.",
    "Weights": "Rows were weighted by {}.",
    "Probability weights": "Inverse-probability weights were {}.",
}


def methods(
    result: Result, df: str | None = None, vcov: str | None = None, conf_level: float = 0.95
) -> str:
    """The arguments are those of the summary shown beside it."""
    state = state_of(result)
    design, working = state.design, state.method == "gee"
    levels = f" from {listing(used)}" if (used := levels_used(design)) else ""
    total = f" (total weight {design.total_weight:,.10g})" if design.has_copies else ""
    sentences = [f"We analysed {counted(design.nobs, 'row')}{total}{levels} with a {_kind(state)}."]
    sentences += [_SENTENCES[name].format(text) for name, text in parts(state.model, working)]
    if isinstance(result, Posterior):
        sentences += _integration(result)
    elif isinstance(state, FitState):
        sentences += _estimation(state.estimate)
        if len(state.estimate.beta):
            share = f"{100 * conf_level:g}%"
            sentences += [
                f"Fixed effects were given two-sided Wald tests and {share} confidence intervals.",
                state.wald(df, vcov).methods_sentence,
            ]
    if design.dropped_rows:
        sentences.append(f"We left out {rows_lost(design)}.")
    sentences.append(_missing(state.model.coding, working))
    return " ".join([*filter(None, sentences), f"The analysis used longmix {__version__}."])


def _kind(state: State) -> str:
    if not isinstance(state, FitState):
        return f"Bayesian {model_kind(state.model)}"
    if state.method == "gee":
        return "population-averaged model, fitted by generalised estimating equations"
    how = "restricted maximum likelihood (REML)" if state.method == "reml" else "maximum likelihood"
    return f"{model_kind(state.model)}, fitted by {how}"


def _estimation(estimate: Estimate) -> list[str]:
    sentences = []
    if estimate.nodes is not None and estimate.model.terms:
        how = f"{'the ' if estimate.nodes == 1 else ''}{quadrature_text(estimate.nodes)}"
        sentences.append(f"Random effects were integrated out by {how}.")
    if hold := estimate.constraint.hold:
        sentences.append(f"We held {held_text(hold)}.")
    if not estimate.converged:
        sentences.append("The fit did not converge, and its estimates should not be used.")
    elif estimate.method != "gee" and estimate.boundary:
        sentences.append(f"The estimate of {listing(estimate.boundary)} lay on a boundary.")
    return sentences


def _integration(posterior: Posterior) -> list[str]:
    listed = state_of(posterior).target.prior.listed()
    priors = "; ".join(f"{names}: {text}" for names, text in listed)
    return [
        f"The priors were as follows. {priors}.",
        f"The posterior was found by numerical integration ({integration_text(posterior)}).",
        "We report posterior means, SDs and central 95% credible intervals.",
    ]


def _missing(coding: Coding, working: bool) -> str:
    if coding.unit is None:
        return ""
    if working and coding.spec.probability_weights:
        return "Missing responses were assumed missing at random, given the model for the weights."
    how = "completely at random, given the covariates" if working else "at random"
    return f"Any missing responses were assumed missing {how}, and were not imputed."
