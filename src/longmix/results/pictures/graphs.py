"""A model as the nodes and plates of a graph."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from longmix.design import Design, Factor
from longmix.errors import ModelError, listing
from longmix.inference import nesting
from longmix.likelihood.model import Model
from longmix.linalg.panels import nests_in
from longmix.plots.graph import Graph, Plate, Symbol, graphs
from longmix.report.symbols import effect_letter
from longmix.report.words import family_name
from longmix.results.pictures.course import Course

MOST_TERMS = 8
_ROLES = {
    "residual": r"\sigma",
    "serial": r"\rho",
    "dispersion": r"\phi",
    "inflation": r"\pi",
    "threshold": r"\tau",
}


def dag(models: Mapping[str, Course], *, ax: Any = None) -> Figure:
    return graphs([_graph(name, course) for name, course in models.items()], ax)


def _graph(title: str, course: Course) -> Graph:
    model, coding = course.model, course.coding
    family, within = model.family, coding.residual
    if len(model.terms) > MOST_TERMS:
        raise ModelError(
            f"A graph shows at most {MOST_TERMS} random terms, and this model has more."
        )
    law = f"variance as for {family_name(family)}" if course.is_gee else family_name(family)
    if within is not None:
        law += f", {'working covariance' if course.is_gee else 'covariance'} {within.text}"
    roles: dict[str, list[str]] = {}
    for parameter in (p for block in model.others for p in block.parameters):
        roles.setdefault(parameter.role, []).append(parameter.name)
    others = [Symbol(_ROLES[role], listing(names, 4)) for role, names in roles.items()]
    names, variables = model.coefficient_names, coding.variables
    apart = " without the structural zeros" if family.inflated else ""
    guessed = course.design.source is None and len(coding.factors) > 1
    return Graph(
        title=title,
        rows=f"{course.design.nobs:,} rows",
        response=Symbol("y", f"{coding.response.name}: {law}"),
        mean=Symbol(r"\mu", f"its expectation{apart}, by the {family.link.name} link"),
        coefficients=Symbol(r"\beta", listing(names, 5)) if names else None,
        covariates=Symbol("x", listing(variables, 6)) if variables else None,
        others=others,
        plates=_plates(model, course.design),
        bayesian=course.is_posterior,
        note="Without the rows, plates nest only where the formula says so." if guessed else "",
    )


def _plates(model: Model, design: Design) -> list[Plate]:
    """A plate a factor, the finest first, and each straight after those that nest in it."""
    coding = model.coding
    waiting = nesting.factors(coding)[::-1]
    inside = {
        outer.name: [x.name for x in waiting[:place] if _nests(design, x, outer)]
        for place, outer in enumerate(waiting)
    }
    ordered: list[Factor] = []
    while waiting:
        holding = (x for x in waiting if ordered and ordered[-1].name in inside[x.name])
        ready = (x for x in holding if not {y.name for y in waiting} & set(inside[x.name]))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    places = {factor.name: place for place, factor in enumerate(ordered)}
    plates = []
    for factor in ordered:
        own = [k for k, term in enumerate(coding.random) if term.factor.name == factor.name]
        effects, holds = [_effect(model, k) for k in own], [places[x] for x in inside[factor.name]]
        plates.append(
            Plate(f"{factor.name} ({factor.size:,})", effects, holds, bool(factor.columns))
        )
    return plates


def _nests(design: Design, inner: Factor, outer: Factor) -> bool:
    """By the rows where they are at hand, and otherwise as far as the formula says."""
    if design.source is None:
        return set(outer.columns) <= set(inner.columns)
    return nests_in(*(nesting.codes(design.rows, design.coding, x) for x in (inner, outer)))


def _effect(model: Model, place: int) -> tuple[Symbol, Symbol]:
    term, letter = model.coding.random[place], effect_letter(model, place)
    names = listing((parameter.name for parameter in model.terms[place].parameters), 4)
    effects = f"random {listing(term.columns.names, 5)} of each {term.name}"
    meaning = effects if term.within is None else f"latent process {term.text}"
    return Symbol(f"D_{letter}", names), Symbol(letter, meaning)
