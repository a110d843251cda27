"""All the formulas of a model, parsed, and the expressions that they need from a table."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from longmix.design.records import Spec
from longmix.errors import ModelError
from longmix.families import CATEGORICAL, get_family
from longmix.formula import (
    Formula,
    Node,
    Structured,
    Terms,
    parse_formula,
    parse_predictors,
    parse_residual,
)
from longmix.formula.functions import HISTORIES, UNIT_MEANS


@dataclass(frozen=True, eq=False)
class Plan:
    """A model, or the part of one that some new rows are to be coded for."""

    formula: Formula
    support: str
    residual: Structured | None = None
    dispersion: Terms | None = None
    zero_inflation: Terms | None = None
    weights: Node | None = None
    probability_weights: Node | None = None
    counted: bool = False
    """Whether a weight of 2 makes a row stand for two."""
    quasi: bool = False
    """Whether only the family's variance function is used, so that counts need not be whole."""

    def weightings(self) -> list[Node]:
        return [node for node in (self.weights, self.probability_weights) if node is not None]

    def matrices(self) -> list[Terms]:
        effects = [term.effects for term in self.formula.random]
        others = [self.dispersion, self.zero_inflation]
        return [self.formula.fixed, *effects, *(terms for terms in others if terms is not None)]

    def structures(self) -> list[Structured]:
        every = [*(term.structured for term in self.formula.random), self.residual]
        return [structured for structured in every if structured is not None]

    def groups(self) -> list[tuple[Node, ...]]:
        groups = [term.group for term in self.formula.random]
        return groups if self.residual is None else [*groups, self.residual.group]

    def predictors(self) -> list[Node]:
        """The factors of every term, and the offsets."""
        factors = [factor for terms in self.matrices() for factor in terms.factors]
        return list(dict.fromkeys([*factors, *self.formula.offsets]))

    def measured(self) -> list[Node]:
        """Every expression but the weights and the grouping factors."""
        located = [node for structured in self.structures() for node in locators(structured)]
        return [*self.formula.response, *self.predictors(), *located]


def locators(structured: Structured) -> tuple[Node, ...]:
    return structured.index if structured.by is None else (*structured.index, structured.by)


def needed(nodes: list[Node], present: Collection[str] = ()) -> Iterator[Node]:
    """The expressions to evaluate, innermost first, down to what a table has as columns."""
    for node in nodes:
        if node.text in present and (node.calls(*HISTORIES, *UNIT_MEANS) or node.compares):
            yield Node("name", node.text, node.text)
        else:
            yield from needed(list(node.args), present)
            yield node


def names_in(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(node.text for node in nodes if node.kind == "name"))


def read_spec(spec: Spec) -> Plan:
    formula, family = parse_formula(spec.formula), get_family(spec.family, spec.link)
    support = family.support
    if support != "binomial" and (len(formula.response) == 2 or spec.event is not None):
        used = "event=" if spec.event is not None else formula.response_text
        raise ModelError(f'{used} describes a binomial response. Pass family="binomial".')
    if len(formula.response) == 2 and (spec.weights is not None or spec.event is not None):
        raise ModelError(
            f"{formula.response_text} already gives the successes and the trials. Leave out "
            "weights= and event=."
        )
    dispersion, inflation = spec.dispersion, spec.zero_inflation
    # GEE's equations, whose working covariance is the residual, take weights as precisions.
    precisions = family.precision_weights or (spec.residual and support not in CATEGORICAL)
    plan = Plan(
        formula,
        support,
        None if spec.residual is None else parse_residual(spec.residual),
        None if dispersion is None else parse_predictors(dispersion, "dispersion").with_intercept(),
        None if inflation is None else parse_predictors(inflation, "zero_inflation"),
        _column("weights", spec.weights),
        _column("probability_weights", spec.probability_weights),
        counted=spec.weights is not None and support != "binomial" and not precisions,
        quasi=spec.residual is not None and not family.dispersion,
    )
    if plan.zero_inflation is not None and not plan.zero_inflation.terms:
        raise ModelError('zero_inflation= has no terms. Leave it out, or pass "~ 1".')
    return plan


def _column(argument: str, name: str | None) -> Node | None:
    if name is not None and not isinstance(name, str):
        raise ModelError(f"{argument}= must be the name of a column. Add the weights to the data.")
    return None if name is None else Node("name", name, name)
