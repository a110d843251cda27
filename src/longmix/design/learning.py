"""Learning a coding from the complete rows of every chunk."""

from dataclasses import replace

from longmix.design.bases import learn_polynomial, learn_scale, learn_spline
from longmix.design.clocks import Clocks
from longmix.design.coding import Coding
from longmix.design.factors import (
    count_copies,
    learn_factor,
    learn_levels,
    learn_unit_means,
    unmatched,
)
from longmix.design.matrices import MOST_EFFECTS, learn_columns, without_intercept
from longmix.design.plan import Plan
from longmix.design.records import Columns, Factor, RandomTerm, Spec, TermRows, Variable, Within
from longmix.design.response import learn_response, represented
from longmix.design.sites import distinct_sites
from longmix.design.structures import learn_within
from longmix.design.summaries import extent, holds_dates, is_categorical
from longmix.design.table import Learnt, Table, bare, inputs, name_of
from longmix.design.written import levels_key
from longmix.errors import DataError, IdentifiabilityError, ModelError, listing
from longmix.formula import Node, Random
from longmix.formula.functions import BASES, FACTORS
from longmix.parallel import Chunks, add_up

_LEARNERS = {
    "scale": learn_scale,
    "poly": learn_polynomial,
    "ns": learn_spline,
    "bs": learn_spline,
    "between": learn_unit_means,
    "within": learn_unit_means,
}


def learn(
    tables: Chunks[Table], spec: Spec, plan: Plan, nodes: list[Node], learnt: Learnt, clocks: Clocks
) -> Coding:
    """``nodes`` are all the model's expressions, innermost first; ``learnt`` has its lags."""
    learnt = dict(learnt)
    for node in nodes:
        if node.calls(*_LEARNERS) and node.text not in learnt:
            learnt[node.text] = _LEARNERS[node.value](tables, node, learnt)
    response = learn_response(tables, plan, learnt, spec.event)
    learnt |= _all_levels(tables, plan, learnt)
    factors: dict[str, Factor] = {}
    for group in plan.groups():
        if name_of(group) not in factors:
            factors[name_of(group)] = learn_factor(tables, group, learnt)
    fixed = _fixed(tables, plan, learnt)
    random = tuple(
        _random(tables, typed, learnt, factors[name_of(typed.group)])
        for typed in plan.formula.random
    )
    _check_repeats(random)
    residual = None
    if plan.residual is not None:
        unit = factors[name_of(plan.residual.group)]
        residual = learn_within(tables, plan.residual, learnt, unit, residual=True)
    dispersion, inflation = (
        None if terms is None else learn_columns(tables, terms, learnt)
        for terms in (plan.dispersion, plan.zero_inflation)
    )
    return Coding(
        spec=spec,
        response=response,
        fixed=fixed,
        random=random,
        residual=residual,
        dispersion=dispersion,
        zero_inflation=inflation,
        factors={name: factor for name, factor in factors.items() if factor.columns},
        variables=_variables(tables, plan, learnt),
        plan=plan,
        learnt=learnt,
        clocks=clocks,
    )


def _all_levels(tables: Chunks[Table], plan: Plan, learnt: Learnt) -> Learnt:
    found = {}
    for node in dict.fromkeys(factor for terms in plan.matrices() for factor in terms.factors):
        if not node.calls(*BASES) and is_categorical(tables, node, learnt):
            levels = found[levels_key(node)] = learn_levels(tables, node, learnt)
            if len(levels.labels) < 2:
                remedy = next(unmatched(tables, node.walk(), learnt), "Take it out of the model.")
                raise DataError(
                    f"{node.text} is {levels.labels[0]!r} in every row used, so it has no effect "
                    f"to estimate. {remedy}"
                )
    return found


def _fixed(tables: Chunks[Table], plan: Plan, learnt: Learnt) -> Columns:
    if plan.support != "ordinal":
        return learn_columns(tables, plan.formula.fixed, learnt)
    return without_intercept(learn_columns(tables, plan.formula.fixed.with_intercept(), learnt))


def _random(tables: Chunks[Table], typed: Random, learnt: Learnt, factor: Factor) -> RandomTerm:
    structured = typed.structured
    rotate = structured is None and not typed.independent
    columns = learn_columns(tables, typed.effects, learnt, rotate=rotate, most=MOST_EFFECTS)
    if columns.dropped:
        raise IdentifiabilityError(
            f"In {typed.text}, {listing(columns.dropped)} adds nothing to the other effects, so "
            "its variance cannot be estimated. Take it out of the term."
        )
    if structured is None:
        if factor.size < 2:
            raise IdentifiabilityError(
                f"{factor.name} has one level in the rows used, so {typed.text} has no variance "
                "to estimate. Take the term out of the model."
            )
        return random_term(typed, factor, columns, None)
    if len(columns.names) > 1:
        raise ModelError(f"The second argument of {typed.text} must be a column of numbers.")
    within = learn_within(tables, structured, learnt, factor, residual=False)
    term = random_term(typed, factor, columns, within)
    if not term.is_centred_process:
        return term
    summed = TermRows.joined(tables.map(distinct_sites, structured, learnt, within))
    return replace(term, summed=summed)


def random_term(
    typed: Random, factor: Factor, columns: Columns, within: Within | None
) -> RandomTerm:
    """A term as typed, with what was learnt for it."""
    if within is None:
        constrained = bool(typed.constrained)
        return RandomTerm(
            typed.text, factor.name, factor, columns, typed.independent, None, constrained
        )
    name = within.index[0] if typed.named_by_index else factor.name
    constrained = within.structure.walk > 0 if typed.constrained is None else typed.constrained
    return RandomTerm(typed.text, name, factor, columns, False, within, constrained)


def _check_repeats(random: tuple[RandomTerm, ...]) -> None:
    """Refuse (1 | id) + (time | id), whose two intercepts only ever appear as a sum."""
    owners: dict[tuple[str, str], RandomTerm] = {}
    for term in random:
        for effect in term.columns.names if term.within is None else ():
            if (first := owners.setdefault((term.name, effect), term)) is not term:
                raise IdentifiabilityError(
                    f"{first.text} and {term.text} both give each {term.name} a random {effect}, "
                    "and the two variances cannot be told apart. Keep one: a term that starts "
                    "with 0 + has no intercept."
                )


def _as_population(table: Table, plan: Plan) -> Table:
    return replace(table, copies=represented(table, plan))


def _variables(tables: Chunks[Table], plan: Plan, learnt: Learnt) -> dict[str, Variable]:
    predictors = plan.predictors()
    fixed = {node.text for node in inputs(plan.formula.fixed.factors)}
    coded = {bare(node).text: node for node in reversed(predictors) if levels_key(node) in learnt}
    variables = {}
    for node in inputs(predictors):
        name = node.text
        known = name, name in fixed, tuple(source.text for source in inputs([node], ()))
        if name in coded:
            meant = coded[name]
            levels = learnt[levels_key(meant)]
        elif is_categorical(tables, node, learnt):
            meant = Node("call", f"factor({name})", FACTORS[0], (node,))
            levels = learn_levels(tables, meant, learnt)
        else:
            span = extent(tables, node, learnt)
            variables[name] = Variable(
                *known,
                mean=span.mean,
                low=span.low,
                high=span.high,
                dates=holds_dates(tables, node, learnt),
            )
            continue
        counts = levels.counts
        if plan.counted or plan.probability_weights is not None:
            population = tables.transform(_as_population, plan)
            counts = tuple(
                add_up(population.map(count_copies, meant, learnt, levels.labels)).tolist()
            )
        variables[name] = Variable(*known, levels=levels.labels, counts=counts)
    return variables
