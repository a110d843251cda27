"""A model in words. Each part is a noun phrase, which a list or a sentence can take."""

from longmix.covariance import STRUCTURES
from longmix.design import Columns, RandomTerm, Within
from longmix.errors import listing
from longmix.families import CATEGORICAL, Family
from longmix.formula import Random, Structured
from longmix.likelihood.model import Model

_MOST_NAMED = 30


def parts(model: Model, working: bool) -> list[tuple[str, str]]:
    """Each part's name and description. ``working`` says that the model is GEE's."""
    coding, family = model.coding, model.family
    plan, spec = coding.plan, coding.spec
    pairs = zip(plan.formula.random, coding.random, strict=True)
    spread = "SD" if family.support == "real" else family.dispersion
    found = {
        "Response": _response(model, working),
        "Fixed effects": _terms(coding.fixed) or "none",
        "Offset": " + ".join(node.text for node in plan.formula.offsets),
        "Random effects": "; ".join(_random(typed, term) for typed, term in pairs),
        "Working covariance" if working else "Residual covariance": _covariance(model),
        "Errors": _errors(model),
        "Dispersion": coding.dispersion
        and f"a log-linear model of the {spread}, with {_terms(coding.dispersion)}",
        "Zero inflation": coding.zero_inflation
        and f"a logistic model of structural zeros, with {_terms(coding.zero_inflation)}",
        "Weights": _weights(model, working),
        "Probability weights": spec.probability_weights
        and f"{spec.probability_weights}, taken as known",
    }
    return [(name, text) for name, text in found.items() if isinstance(text, str) and text]


def family_name(family: Family) -> str:
    name = family.title or family.name
    return f"zero-inflated {name}" if family.inflated else name


def structure_name(typed: Structured) -> str:
    return STRUCTURES[typed.name].title or typed.name


def _response(model: Model, working: bool) -> str:
    response, family = model.coding.response, model.family
    name, categories = response.name, response.categories
    link = f"the {family.link.name} link"
    if family.support == "ordinal":
        order = " < ".join(categories)
        return f"{name}, in the order {order}, with a cumulative {family.link.name} link"
    if family.support == "nominal":
        return f"{name}, with a logit for each category against {categories[0]}"
    name += f" (the event being {categories[1]})" if categories else ""
    if working:
        return f"{name}, with {link} and the {family_name(family)} variance function"
    given = " given the random effects" if model.terms else ""
    return f"{name}, {family_name(family)}{given}, with {link}"


def _terms(columns: Columns) -> str:
    def words(term: str) -> str:
        factors = columns.factors.get(term, ())
        if len(factors) > 1:
            return f"the {' × '.join(factors)} interaction"
        plain = term in columns.categorical and columns.variables.get(term) == (term,)
        if not factors:
            return "an intercept"
        return f"{term} (categorical)" if plain else term

    return listing((words(term) for term, kept in columns.terms.items() if kept), _MOST_NAMED)


def _random(typed: Random, term: RandomTerm) -> str:
    names, factor = term.columns.names, term.factor
    levels = f" for each of the {factor.size:,} levels of {factor.name}" if factor.columns else ""
    constraint = ", summing to zero" if term.constrained else ""
    if typed.structured is not None and term.within is not None:
        slope = f" in the effect of {names[0]}" if names[0] != "Intercept" else ""
        structure = _structure(typed.structured, term.within)
        return f"a latent process{slope}{levels} ({structure}){constraint}"
    slopes = [name for name in names if name != "Intercept"]
    effects = ["an intercept"] if "Intercept" in names else []
    if slopes:
        effects.append(
            f"{'effects' if slopes[1:] else 'an effect'} of {listing(slopes, _MOST_NAMED)}"
        )
    joint = ", independent" if term.independent else ", with unstructured covariance"
    return f"{' and '.join(effects)}{levels}{joint if len(names) > 1 else ''}{constraint}"


def _covariance(model: Model) -> str:
    typed, within = model.coding.plan.residual, model.coding.residual
    if typed is None or within is None:
        return ""
    inside = f" within {within.factor.name}" if within.factor.columns else ""
    return _structure(typed, within, inside)


def _errors(model: Model) -> str:
    spec = model.coding.spec
    if model.family.support != "real" or spec.residual:
        return ""
    return (
        "independent" if spec.dispersion or spec.weights else "independent, with constant variance"
    )


def _structure(typed: Structured, within: Within, inside: str = "") -> str:
    options = [
        f"a {name}" if value is True else f"{name} = {value}"
        for name, value in typed.options.items()
        if value is not False
    ]
    if within.structure.heterogeneous:
        options.append("a variance for each occasion")
    if within.by:
        options.append(f"separate parameters for each level of {within.by}")
    over = f" over {listing(within.index)}" if within.index else ""
    name = f"{structure_name(typed)}{over}{inside}"
    return f"{name}, with {listing(options)}" if options else name


def _weights(model: Model, working: bool) -> str:
    name, family = model.coding.spec.weights, model.family
    if not name:
        return ""
    if family.support == "binomial":
        return f"{name}, the number of trials"
    if family.precision_weights or (working and family.support not in CATEGORICAL):
        return f"{name}, which divides the error variance"
    return f"{name}, which multiplies each row's log-likelihood"
