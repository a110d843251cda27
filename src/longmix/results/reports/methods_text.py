"""A methods paragraph that says what was done to get one result."""

from collections.abc import Sequence
from typing import Any

from longmix import __version__
from longmix.design import Coding
from longmix.errors import listing
from longmix.likelihood.estimate import Estimate
from longmix.report.words import parts
from longmix.results.base import State
from longmix.results.describing import coverage_note, data_facts
from longmix.results.fits.state import FitState
from longmix.tables import Summary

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


def methods(state: State, summary: Summary, conf_level: float = 0.95) -> str:
    """``summary`` is the one shown beside it, and so names the df and covariance that were used."""
    facts = dict(summary.sections[0].facts) | dict(data_facts(state.design))
    working = state.method == "gee"
    kind = summary.title.removeprefix("NOT CONVERGED: ")
    kind = kind if kind.startswith("Bayesian") else kind[0].lower() + kind[1:]
    kind = kind.replace("REML", "restricted maximum likelihood (REML)")
    rows, *levels = facts["Data"].split(", ", 1)
    sentences = [f"We analysed {' from '.join([rows, *levels])} with a {kind}."]
    sentences += [_SENTENCES[name].format(text) for name, text in parts(state.model, working)]
    if isinstance(state, FitState):
        notes = [note for x in summary.sections if x.title == "Fixed effects" for note in x.notes]
        sentences += _estimation(state.estimate, facts, notes, conf_level)
    else:
        sentences += _integration(state, facts)
    if "Dropped" in facts:
        sentences.append(f"We left out {facts['Dropped']}.")
    sentences.append(_missing(state.model.coding, working))
    return " ".join([*filter(None, sentences), f"The analysis used longmix {__version__}."])


def _estimation(
    estimate: Estimate, facts: dict[str, str], inference: Sequence[str], conf_level: float
) -> list[str]:
    sentences = []
    if "Integration" in facts:
        article = "the " if estimate.nodes == 1 else ""
        sentences.append(f"Random effects were integrated out by {article}{facts['Integration']}.")
    if "Held" in facts:
        sentences.append(f"We held {facts['Held']}.")
    if not estimate.converged:
        sentences.append("The fit did not converge, and its estimates should not be used.")
    elif estimate.method != "gee" and estimate.boundary:
        sentences.append(f"The estimate of {listing(estimate.boundary)} lay on a boundary.")
    if not len(estimate.beta):
        return sentences
    share = f"{100 * conf_level:g}%"
    tests = f"Fixed effects were given two-sided Wald tests and {share} confidence intervals."
    inference = [note for note in inference if note != coverage_note(conf_level)]
    # A table's notes have no verbs.
    notes = " ".join(inference).replace("of freedom by", "of freedom were found by")
    return [*sentences, tests, notes.replace("Sandwich standard", "We used sandwich standard")]


def _integration(posterior: Any, facts: dict[str, str]) -> list[str]:
    priors = "; ".join(f"{names}: {text}" for names, text in posterior.target.prior.listed())
    return [
        f"The priors were as follows. {priors}.",
        f"The posterior was found by numerical integration ({facts['Integration']}).",
        "We report posterior means, SDs and central 95% credible intervals.",
    ]


def _missing(coding: Coding, working: bool) -> str:
    if coding.unit is None:
        return ""
    if working and coding.spec.probability_weights:
        return "Missing responses were assumed missing at random, given the model for the weights."
    how = "completely at random, given the covariates" if working else "at random"
    return f"Any missing responses were assumed missing {how}, and were not imputed."
