"""The response, weights and trials, coded and checked by the family's support."""

from collections.abc import Callable
from typing import Any

import numpy as np

from longmix.arrays import Array, Mask
from longmix.design.factors import learn_levels, level_codes, no_reference
from longmix.design.plan import Plan
from longmix.design.records import Response
from longmix.design.summaries import is_categorical, tally
from longmix.design.table import Learnt, Table, label_text, places
from longmix.errors import DataError, FormulaError, listing, suggestion
from longmix.families import CATEGORICAL
from longmix.formula import Node, quote
from longmix.formula.functions import reference
from longmix.io.labels import NO, YES, check_not_numbers
from longmix.parallel import Chunks

MOST_CATEGORIES = 100

_ANSWERS = dict.fromkeys([*NO, "0"], 0) | dict.fromkeys([*YES, "1"], 1)
_RANGES: dict[str, tuple[str, Callable[[Array], Mask]]] = {
    "positive": ("numbers above 0", lambda y: y > 0),
    "amount": ("numbers from 0", lambda y: y >= 0),
    "count": ("whole numbers from 0", lambda y: (y >= 0) & _whole(y)),
    "proportion": ("numbers strictly between 0 and 1", lambda y: (y > 0) & (y < 1)),
    "binary": (
        "0 or 1. Name the event with event=, give the trials of a proportion as weights=, or "
        "write cbind(successes, failures)",
        lambda y: (y == 0) | (y == 1),
    ),
    "share": (
        "proportions from 0 to 1, since weights= gives trials",
        lambda y: (y >= 0) & (y <= 1),
    ),
}


def learn_response(tables: Chunks[Table], plan: Plan, learnt: Learnt, event: Any) -> Response:
    name, nodes = plan.formula.response_text, plan.formula.response
    if len(nodes) != 1:
        return Response(name)
    if plan.support in CATEGORICAL:
        return Response(name, _categories(tables, nodes[0], learnt, plan.support == "ordinal"))
    if plan.support != "binomial":
        return Response(name)
    if event is not None or is_categorical(tables, nodes[0], learnt):
        return Response(name, _outcomes(tables, nodes[0], learnt, event))
    return Response(name, ("0", "1") if plan.weights is None else ())


def coded_response(
    table: Table, plan: Plan, learnt: Learnt, response: Response, weights: Array | None
) -> tuple[Array, Array | None]:
    """y, and the trials if cbind() gives them."""
    node, *failures = plan.formula.response
    if failures:
        yes, no = (_in_range(table, part, learnt, "count") for part in plan.formula.response)
        return yes, yes + no
    if plan.support != "binomial":
        if response.categories:
            return level_codes(table, node, learnt, response.categories).astype(float), None
        support = "amount" if plan.support == "count" and plan.quasi else plan.support
        return _in_range(table, node, learnt, support), None
    if not response.categories:
        y = _in_range(table, node, learnt, "share")
    elif response.categories == ("0", "1") and not table.column(node, learnt).categorical:
        y = _in_range(table, node, learnt, "binary")
    else:
        y = _events(table, node, learnt, response.categories)
    if weights is None:
        return y, None
    successes = np.rint(y * weights)
    for row in np.flatnonzero(np.abs(y * weights - successes) > 5e-3)[:1]:
        raise DataError(
            f"{node.text} is {y[row]:g} of {weights[row]:g} trials in {table.row(row)}, which is "
            "no whole number of successes. Write cbind(successes, failures) with the counts."
        )
    return successes, None


def represented(table: Table, plan: Plan) -> Array | None:
    """How many of the population's rows each row used stands for; None if one each."""
    nodes = (plan.weights if plan.counted else None, plan.probability_weights)
    weights = [table.numbers(node, {}) for node in nodes if node is not None]
    return np.prod(weights, axis=0) if weights else None


def coded_weights(table: Table, node: Node | None, learnt: Learnt, *, trials: bool) -> Array | None:
    """In new rows a missing or zero weight counts as 1."""
    if node is None:
        return None
    weights, missing = table.numbers(node, learnt), table.columns[node.text].missing
    weights = np.where(weights == 0 if missing is None else missing | (weights == 0), 1.0, weights)
    if trials:
        _check(table, node, weights, (weights > 0.5) & _whole(weights), "whole numbers of trials")
        return np.rint(weights)
    _check(table, node, weights, weights > 0, "weights, which cannot be negative")
    return weights


def _whole(values: Array) -> Mask:
    return np.abs(values - np.rint(values)) < 1e-7


def _in_range(table: Table, node: Node, learnt: Learnt, support: str) -> Array:
    column = table.column(node, learnt)
    if column.kind in ("category", "text"):
        if column.kind == "text" and column.levels is not None:
            check_not_numbers(node.text, column.levels.tolist(), None, "use another column")
        raise DataError(
            f"{node.text} holds categories, and this family needs numbers. Convert it, or use "
            'family="binomial", "ordinal" or "multinomial".'
        )
    y = table.numbers(node, learnt)
    if support in _RANGES:
        words, holds = _RANGES[support]
        _check(table, node, y, holds(y), words, "this family needs")
    return np.rint(y) if support == "count" else y.copy()


def _check(
    table: Table, node: Node, values: Array, sound: Mask, expected: str, need: str = "it must hold"
) -> None:
    if not sound.all():
        row = int(sound.argmin())
        raise DataError(
            f"{node.text} is {values[row]:.10g} in {table.row(row)}, but {need} {expected}."
        )


def _categories(
    tables: Chunks[Table], node: Node, learnt: Learnt, ordered: bool
) -> tuple[str, ...]:
    labels = tuple(map(label_text, learn_levels(tables, node, learnt).labels))
    if len(labels) > MOST_CATEGORIES:
        raise DataError(
            f"{node.text} has {len(labels):,} categories, and the limit is {MOST_CATEGORIES}. "
            "Merge some, or use a family for measurements."
        )
    if ordered and reference(node) is not None:
        raise FormulaError(f"{node.text} would upset the order of the response. Leave out ref=.")
    if ordered and tally(tables, (node,), learnt).kind == "text":
        raise DataError(
            f"An ordinal response needs an order, and {node.text} is plain text, with the labels "
            f"{listing(labels, 8)}. List them from lowest to highest, as in "
            f'factor({quote(node.text)}, levels=c("LOWEST", ..., "HIGHEST")), or make the column a '
            "number or a pandas Categorical."
        )
    return labels


def _outcomes(tables: Chunks[Table], node: Node, learnt: Learnt, event: Any) -> tuple[str, ...]:
    """(failure, event)."""
    found = tally(tables, (node,), learnt)
    labels = [label_text(label) for label in found.used.tolist()]
    answers = [_answer(label) for label in labels]
    failure = reference(node)
    if None not in answers and (found.kind != "category" or len(labels) > 2):
        labels = [labels[answers.index(answer)] for answer in (0, 1) if answer in answers]
    elif len(labels) > 2:
        raise DataError(
            f"A binary response has two values, and {node.text} has {listing(map(repr, labels))}. "
            f'Merge them, write I({node.text} == "{labels[-1]}"), or use an ordinal or '
            "multinomial family."
        )
    elif len(labels) == 2 and found.kind == "text" and event is None and failure is None:
        raise DataError(
            f"{node.text} has the values {labels[0]!r} and {labels[1]!r}. Say which is the event, "
            f'as in event="{labels[1]}".'
        )
    if len(labels) < 2:
        raise constant_response(node.text, repr(labels[0]))
    if failure is not None:
        (place,) = _outcome_places([failure], tuple(labels))
        if place < 0:
            raise no_reference(node, labels)
        labels = [labels[place], labels[1 - place]]
    if event is None:
        return tuple(labels)
    (place,) = _outcome_places([event], tuple(labels))
    if place < 0:
        raise DataError(f"{node.text} is never event={event!r}. {suggestion(event, labels)}")
    if failure is not None and place == 0:
        raise FormulaError(
            f"{node.text} makes {labels[0]!r} the failure, and event= makes it the event. Leave "
            "out one of the two."
        )
    return labels[1 - place], labels[place]


def _answer(label: Any) -> int | None:
    return _ANSWERS.get(label_text(label).strip().casefold())


def _outcome_places(labels: list[Any], outcomes: tuple[str, ...]) -> list[int]:
    """Each label's place in ``outcomes`` or -1, where "Y", "yes" and true are all one."""
    answers = [_answer(outcome) for outcome in outcomes]
    if None in answers or answers[0] == answers[1]:
        return places(np.fromiter(labels, object), outcomes).tolist()
    return [-1 if (answer := _answer(label)) is None else answers.index(answer) for label in labels]


def _events(table: Table, node: Node, learnt: Learnt, outcomes: tuple[str, ...]) -> Array:
    column = table.labels((node,), learnt)
    assert column.levels is not None
    y = np.array(_outcome_places(column.levels.tolist(), outcomes), float)[column.values]
    return y if (y >= 0).all() else level_codes(table, node, learnt, outcomes).astype(float)


def constant_response(name: str, value: str) -> DataError:
    return DataError(
        f"The response {name} is constant: it is {value} in every row used, which leaves nothing "
        "to model. Check the column, and which rows are complete."
    )
