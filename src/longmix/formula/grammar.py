"""A tree to the parts of a model: response, fixed terms, offsets, random terms and structures."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from longmix.errors import FormulaError
from longmix.formula.functions import (
    BASES,
    FACTORS,
    HISTORIES,
    UNIT_MEANS,
    checked,
    column,
    constant,
    crossed,
)
from longmix.formula.syntax import Misplaced, Node, parse
from longmix.formula.terms import Terms, expand, summands

MOST_RANDOM_TERMS = 50

T = TypeVar("T")
_ONES = Terms(((),))


@dataclass(frozen=True, eq=False)
class Structured:
    """A covariance structure as typed: name(index, ... | group, by=..., options)."""

    text: str
    name: str
    index: tuple[Node, ...]
    group: tuple[Node, ...]
    by: Node | None = None
    options: dict[str, Any] = field(default_factory=dict)
    nested: bool = False
    """Whether the group was written a/b."""


@dataclass(frozen=True, eq=False)
class Random:
    """A random term as typed. A structured one has one effect, which multiplies its process."""

    text: str
    effects: Terms
    group: tuple[Node, ...]
    independent: bool = False
    structured: Structured | None = None
    constrained: bool | None = False
    """None leaves it to the structure, as f() does without constr=."""
    named_by_index: bool = False
    nested: bool = False
    """Whether the group is the a:b that a/b stands for."""


@dataclass(frozen=True, eq=False)
class Formula:
    response: tuple[Node, ...]
    """Nothing, one expression, or the successes and failures of cbind()."""
    response_text: str
    fixed: Terms
    offsets: tuple[Node, ...]
    random: tuple[Random, ...]


def parse_formula(text: str) -> Formula:
    return _read(text, "formula", "y ~ time + (1 | id)", _formula)


def parse_residual(text: str) -> Structured:
    """A structure such as "ar1(week | id)"."""
    return _read(text, "residual", "ar1(time | id)", _residual)


def parse_predictors(text: str, argument: str) -> Terms:
    """A one-sided formula of fixed terms, such as "~ sex"."""
    return _read(text, argument, "~ sex", _predictors)


def _read(text: str, argument: str, example: str, interpret: Callable[[Node], T]) -> T:
    if not isinstance(text, str) or not text.strip():
        found = "empty" if isinstance(text, str) else f"a {type(text).__name__}"
        raise FormulaError(f'The {argument} must be text such as "{example}", but it is {found}.')
    try:
        return interpret(parse(text))
    except Misplaced as fault:
        raise fault.within(text) from None


def _formula(tree: Node) -> Formula:
    if tree.kind != "~":
        raise Misplaced("A formula needs ~ after the response: y ~ time + (1 | id).", tree.at)
    *left, right = tree.args
    fixed, offsets, random = [], [], []
    for node in summands(right):
        if node.calls("offset"):
            offsets.append(_offset(node))
        elif node.kind in ("|", "||"):
            _check_bracketed(node, tree)
            random += _bar(node)
        elif node.calls("f"):
            random.append(_inla(node))
        elif _is_structure(node):
            random.append(_latent(node))
        else:
            fixed.append(node)
        if len(random) > MOST_RANDOM_TERMS:
            raise Misplaced(f"A model can have {MOST_RANDOM_TERMS} random terms at most.", node.at)
    if left and left[0] in fixed:
        at = fixed[fixed.index(left[0])].at
        raise Misplaced("The response cannot predict itself. For its past, use lag().", at)
    return Formula(
        response=_response(left[0]) if left else (),
        response_text=left[0].text if left else "",
        fixed=expand(fixed),
        offsets=tuple(dict.fromkeys(offsets)),
        random=tuple({term.text: term for term in random}.values()),
    )


def _predictors(tree: Node) -> Terms:
    if tree.kind == "~" and len(tree.args) == 2:
        raise Misplaced('This formula has no response: start at the ~, as in "~ sex".', tree.at)
    operands = list(summands(tree.args[0] if tree.kind == "~" else tree))
    for node in operands:
        if node.kind in ("|", "||") or node.calls("f", "offset") or _is_structure(node):
            raise Misplaced("Only the main formula takes random effects and offsets.", node.at)
    return expand(operands)


def _response(node: Node) -> tuple[Node, ...]:
    if node.kind == "~":
        raise Misplaced("A formula has one ~.", node.at)
    if not node.calls("cbind"):
        return (_vector(node),)
    if len(node.args) != 2 or node.options:
        raise Misplaced("cbind() takes two columns: successes and failures.", node.at)
    for inner in node.walk():
        if inner.calls("scale", *UNIT_MEANS):
            raise Misplaced(f"cbind() takes counts, which {inner.value}() does not give.", inner.at)
    return tuple(map(_vector, node.args))


def _offset(node: Node) -> Node:
    if len(node.args) != 1 or node.options:
        raise Misplaced("offset() takes one argument, as in offset(log(time)).", node.at)
    return _vector(node.args[0])


def _vector(node: Node) -> Node:
    if node.calls(*BASES):
        raise Misplaced(f"{node.value}() makes several columns, and one is needed.", node.at)
    return checked(node)


def _check_bracketed(bar: Node, tree: Node) -> None:
    """Refuse y ~ x + 1 | id, which would make x a random slope without a fixed one."""
    if bar is tree.args[-1] and not tree.text[: bar.at - tree.at].rstrip().endswith("("):
        raise Misplaced("A random effect goes in brackets: y ~ time + (1 | id).", bar.at)


def _bar(node: Node) -> list[Random]:
    left, right = node.args
    effects = expand(summands(left))
    if not effects.terms:
        raise Misplaced("This random term has no effects. (1 | id) is an intercept.", node.at)
    return [
        Random(
            f"({left.text} {node.kind} {':'.join(part.text for part in group)})",
            effects,
            group,
            independent=node.kind == "||",
            nested=place > 0,
        )
        for place, group in enumerate(_nested(right))
    ]


def _nested(node: Node) -> list[tuple[Node, ...]]:
    """The factors of a/b/c: a, a:b and a:b:c."""
    if node.kind != "/":
        return [crossed(node)]
    outer, inner = map(_nested, node.args)
    return outer + [tuple(dict.fromkeys(outer[-1] + group)) for group in inner]


def _is_structure(node: Node) -> bool:
    own_bar = node.calls("I", *HISTORIES, *UNIT_MEANS, *FACTORS)
    return node.kind == "call" and not own_bar and any(arg.kind == "|" for arg in node.args)


def _residual(tree: Node) -> Structured:
    if not _is_structure(tree):
        examples = {
            **dict.fromkeys(["exchangeable", "cs"], "cs(1 | id)"),
            **dict.fromkeys(["unstructured", "un", "us"], "us(visit | id)"),
            **dict.fromkeys(["independence", "independent"], "independence(1 | id)"),
        }
        example = examples.get(tree.text.casefold(), "ar1(time | id)")
        message = f"Expected a structure with its index and unit: {example}."
        if tree.kind == "call":
            message += " For a single series, the unit is a constant column: data.assign(id=1)."
        raise Misplaced(message, tree.at)
    return _structure(tree)[0]


def _latent(node: Node) -> Random:
    structured, intercept = _structure(node)
    if (unit := node.args[-1].args[1]).kind == "/":
        outer, inner = (part.text for part in unit.args)
        raise Misplaced(
            f"A latent structure has one unit. Write | {outer}:{inner} for units labelled within "
            f"{outer}, or | {inner}, by={outer} to give each {outer} its own parameters.",
            unit.at,
        )
    if intercept or not structured.index:
        index = ", ".join(part.text for part in structured.index)
        group = ":".join(part.text for part in structured.group)
        latent = f"{node.value}(0 + {index} | {group})" if index else f"(1 | {group})"
        raise Misplaced(
            f"{node.text} could mean two things. For the covariance of the errors, as in mmrm, "
            f'take it out of the formula and pass residual="{node.text}". For a latent effect '
            f"on top of independent errors, as in glmmTMB, write {latent}.",
            node.at,
        )
    return Random(node.text, _ONES, structured.group, structured=structured)


def _structure(node: Node) -> tuple[Structured, bool]:
    """The structure, and whether it lacks "0 +". As in nlme, the unit of a/b is a:b."""
    *first, bar = node.args
    if bar.kind != "|":
        raise Misplaced("Options after the unit need their names, as in by=arm.", bar.at)
    operands = [operand for part in (*first, bar.args[0]) for operand in summands(part)]
    markers = [part for part in operands if part.text.replace(" ", "") in ("0", "1", "-1")]
    index = tuple(_index(part) for part in operands if part not in markers)
    structured = _with_options(node, node.value, index, _nested(bar.args[1])[-1], node.options)
    return replace(structured, nested=bar.args[1].kind == "/"), expand(markers).intercept


def _index(node: Node) -> Node:
    if node.kind not in ("name", "call"):
        raise Misplaced(f"An index is a column. For arithmetic, write I({node.text}).", node.at)
    return _vector(node)


def _with_options(
    node: Node, name: str, index: tuple[Node, ...], group: tuple[Node, ...], given: dict[str, Node]
) -> Structured:
    by = given.get("by")
    if by is not None and isinstance(by.value, str) and by.kind == "constant":
        by = replace(by, kind="name", text=by.value)
    options = {key: constant(value) for key, value in given.items() if key != "by"}
    return Structured(node.text, name, index, group, by and column(by, "by="), options)


def _inla(node: Node) -> Random:
    """R-INLA's f(index, weight, model=, replicate=, constr=)."""
    if len(node.args) not in (1, 2):
        raise Misplaced('f() takes a column and perhaps a slope: f(id, x, model="iid").', node.at)
    options = dict(node.options)
    for name in ("hyper", "prior", "param"):
        if name in options:
            raise Misplaced(f"f() takes no {name}=. State priors with priors=.", options[name].at)
    model = constant(options.pop("model")) if "model" in options else "iid"
    constrained = constant(options.pop("constr")) if "constr" in options else None
    if not isinstance(model, str) or not isinstance(constrained, bool | None):
        raise Misplaced(
            'f() takes model= in quotes, such as "ar1", and constr=TRUE or FALSE.', node.at
        )
    group = crossed(options.pop("replicate")) if "replicate" in options else ()
    effects = Terms(((_vector(node.args[1]),),)) if len(node.args) == 2 else _ONES
    if model != "iid":
        structured = _with_options(node, model, (_index(node.args[0]),), group, options)
        return Random(node.text, effects, group, False, structured, constrained, True)
    for name, value in options.items():
        raise Misplaced(f"f() has no option {name!r}. It takes model, replicate, constr.", value.at)
    if group and constrained:
        raise Misplaced('model="iid" takes replicate= or constr=TRUE, but not both.', node.at)
    group = tuple(dict.fromkeys(group + crossed(node.args[0])))
    return Random(node.text, effects, group, constrained=bool(constrained))
