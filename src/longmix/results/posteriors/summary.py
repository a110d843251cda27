"""The summary of a posterior. It only arranges what the posterior has computed."""

from typing import TYPE_CHECKING

import numpy as np

from longmix.errors import listing
from longmix.posterior.sensitivity import held_from_one
from longmix.results.base import state_of
from longmix.results.describing import data_facts, model_facts, model_kind, ratio_sections
from longmix.results.posteriors.state import PosteriorState
from longmix.tables import Section, Summary, number

if TYPE_CHECKING:
    from longmix.results.posteriors.posterior import Posterior

# In posterior SDs.
_LARGE_ERROR = 0.05
_NOTABLE_MODE = 0.001


def summarise(post: "Posterior") -> Summary:
    state = state_of(post)
    model, fixed, hyper = state.model, post.fixed, post.hyper
    sections = [Section(facts=[*model_facts(model), *data_facts(state.design), *_facts(post)])]
    if len(fixed):
        medians = fixed.rename(columns={"q50": "estimate", "q2.5": "lower", "q97.5": "upper"})
        sections += [Section("Fixed effects", table=fixed), *ratio_sections(model, medians)]
    if len(hyper):
        sections.append(Section("Hyperparameters", table=hyper))
    priors = [f"{names}: {text}" for names, text in state.target.prior.listed()]
    sections.append(Section("Priors", notes=priors))
    if found := notes(post):
        sections.append(Section("Notes", notes=found))
    return Summary(f"Bayesian {model_kind(model)}", sections)


def notes(post: "Posterior") -> list[str]:
    state = state_of(post)
    found = [*_accuracy(post), *_modes(post), *_sensitivity(state), *_correlations(state)]
    found += state.integration.notes
    if unused := [f"{slot}=" for slot in state.target.prior.unused]:
        found.append(f"Nothing in this model takes the prior given as {listing(unused)}.")
    return list(dict.fromkeys([*found, *state.design.warnings, *state.design.notes]))


def _facts(post: "Posterior") -> list[tuple[str, str]]:
    evidence = f"log marginal likelihood {post.log_marginal_likelihood:.2f}"
    evidence += "" if state_of(post).target.prior.normalised else " (up to a constant)"
    return [
        ("Fit", f"WAIC {post.waic:.2f}, DIC {post.dic:.2f}, {evidence}"),
        ("Integration", integration_text(post)),
    ]


def integration_text(post: "Posterior") -> str:
    """How the posterior was integrated, and how well."""
    found, model = state_of(post).integration, state_of(post).model
    effects = "exactly"
    if found.quadrature is not None:
        effects = f"by adaptive Gauss-Hermite quadrature ({found.quadrature} nodes a dimension)"
    elif model.residual is None:
        effects = "by corrected expectation propagation"
    method = f"random effects {effects}; the rest over " if model.terms else "over "
    error = f"error about {max(post.integration_error, 0.001):.1g} posterior SD"
    return f"{method}{len(found.nodes.weights):,} nodes; {error}"


def _accuracy(post: "Posterior") -> list[str]:
    found = state_of(post).integration
    if post.integration_error <= _LARGE_ERROR:
        return []
    cause = (
        "Each random effect has so little data that integrating over it is approximate."
        if found.approximation > found.error
        else "The posterior is far from normal, or has many parameters for its data. Firmer "
        "priors or a simpler model would help."
    )
    size = f"about {post.integration_error:.2g} posterior SDs"
    return [f"The integration's error is not small: {size}. {cause}"]


def _modes(post: "Posterior") -> list[str]:
    modes = post.modes
    modes = modes[modes["mass"] >= _NOTABLE_MODE]
    if len(modes) < 2:
        return []
    values = modes.iloc[:, 1:]
    gaps = (values.max() - values.min()) / values.abs().max()
    name = gaps.idxmax()
    places = (
        f"{mass:.1%} near {number(x, 2)}"
        for mass, x in zip(modes["mass"], values[name], strict=True)
    )
    count = "two" if len(modes) == 2 else len(modes)
    return [
        f"The posterior has {count} modes: {name} has {listing(places)}. All are integrated over, "
        "but a mean and SD describe them poorly. A prior that conflicts with the data is the "
        "usual cause."
    ]


def _sensitivity(state: PosteriorState) -> list[str]:
    found = state.influence
    order = np.argsort(-np.maximum(np.abs(found.shift), found.share))
    names = [state.names[j] for j in order if found.marked[j]]
    if not names:
        return []
    return [
        f"The posterior of {listing(names, most=6)} depends on the prior for "
        f"{listing(found.sources, most=6)}: see `prior_sensitivity`. Check that the priors suit "
        "the data's units, and report how other priors change it."
    ]


@np.errstate(all="ignore")
def _correlations(state: PosteriorState) -> list[str]:
    return [
        f"The data favour a correlation near ±1 between {name}'s effects, and the default prior "
        "holds it back. That can inflate SDs where a covariate's zero lies far from its mean. "
        "Compare with a stated prior, which applies to the effects as written, such as "
        "lx.Priors(correlation=priors.LKJ(2))."
        for name in held_from_one(state.target, state.integration.nodes)
    ]
