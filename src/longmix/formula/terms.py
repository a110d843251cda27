"""R's algebra of model terms: + - * : / ^ and %in%."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from longmix.formula.functions import checked
from longmix.formula.syntax import Misplaced, Node

MOST_TERMS = 2_000
MOST_ORDER = 8
_MOST_PRODUCTS = 100_000

Term = tuple[Node, ...]
"""The factors that are multiplied together. The intercept has none."""

_Set = dict[frozenset[Node], Term]


@dataclass(frozen=True)
class Terms:
    """The terms of a model matrix: the intercept, main effects, then interactions by order."""

    terms: tuple[Term, ...]

    @property
    def intercept(self) -> bool:
        return () in self.terms

    @property
    def factors(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    def with_intercept(self) -> "Terms":
        return self if self.intercept else Terms(((), *self.terms))


def term_label(term: Term) -> str:
    return ":".join(factor.text for factor in term) or "Intercept"


def summands(node: Node) -> Iterator[Node]:
    """The operands of a sum. Brackets are undone, unless they confine the removal of a term."""
    for operand in node.args if node.kind == "+" else [node]:
        if operand.kind == "+" and not any(map(_removes_term, operand.args)):
            yield from summands(operand)
        else:
            yield operand


def _removes_term(node: Node) -> bool:
    return node.kind == "-" and node.args[0].kind != "constant"


def expand(operands: Iterable[Node]) -> Terms:
    """The terms of a sum, which has an intercept unless it says otherwise."""
    expansion = _Expansion()
    terms = sorted(expansion.sum(operands).values(), key=len)
    return Terms(((), *terms) if expansion.intercept else tuple(terms))


class _Expansion:
    """Counts the products that it forms, so that no short text can take long.

    As in R, 0 and 1 are no terms. The last of them, in any brackets, settles the intercept.
    """

    def __init__(self) -> None:
        self.products, self.intercept, self.removing = 0, True, False

    def sum(self, operands: Iterable[Node]) -> _Set:
        terms: _Set = {}
        for operand in operands:
            removed = operand.kind == "-"
            node = operand.args[0] if removed else operand
            self.removing ^= removed
            for key, term in self.terms(node).items():
                if removed:
                    terms.pop(key, None)
                else:
                    terms.setdefault(key, term)
            self.removing ^= removed
            _check_count(len(terms) + self.intercept, node)
        return terms

    def terms(self, node: Node) -> _Set:
        if node.kind in ("name", "call"):
            return {frozenset([node]): (_factor(node),)}
        if node.kind == "constant" and node.text in ("0", "1"):
            self.intercept = (node.text == "1") != self.removing
            return {}
        if node.kind == "+":
            return self.sum(summands(node))
        if node.kind == "^":
            return self.power(node)
        if node.kind not in ("*", ":", "/", "%in%"):
            raise Misplaced(_not_a_term(node), node.at)
        left, right = map(self.terms, node.args)
        if not left or not (right or node.kind == "*"):
            raise Misplaced(_not_a_term(node), node.at)
        if node.kind == ":":
            return self.product(left, right, node)
        if node.kind == "*":
            return _union(left, right, self.product(left, right, node))
        if node.kind == "/":
            return _union(left, self.product(_together(left), right, node))
        return self.product(left, _together(right), node)

    def power(self, node: Node) -> _Set:
        base, exponent = self.terms(node.args[0]), node.args[1].value
        if type(exponent) is not int or exponent < 1:
            raise Misplaced("After ^ comes the order of interactions, such as 2.", node.args[1].at)
        spelt_out = next(summands(node.args[0])).text in ("0", "1")
        if len(base) < 2 and exponent > 1 and not (base and spelt_out):
            # R would silently fit x alone, which is meant in (1 + x)^2 but hardly in (x - 1)^2.
            raise Misplaced(f"For a power, write I({node.text}).", node.at)
        terms = base
        for _ in range(min(exponent - 1, MOST_ORDER)):
            terms = _union(terms, self.product(terms, base, node))
        return terms

    def product(self, left: _Set, right: _Set, node: Node) -> _Set:
        self.products += len(left) * len(right)
        if self.products > _MOST_PRODUCTS:
            raise _too_many(node)
        terms: _Set = {}
        for a, first in left.items():
            for b, second in right.items():
                if len(key := a | b) > MOST_ORDER:
                    raise Misplaced(
                        f"An interaction can have {MOST_ORDER} factors at most.", node.at
                    )
                if key not in terms:
                    terms[key] = first + tuple(factor for factor in second if factor not in a)
            _check_count(len(terms), node)
        return terms


def _factor(node: Node) -> Node:
    if node.kind == "name" and node.value == ".":
        raise Misplaced("A dot for all other columns is not supported: name them.", node.at)
    return checked(node)


def _not_a_term(node: Node) -> str:
    if node.kind in ("|", "||"):
        return "A random effect goes in brackets of its own, added with +: y ~ time + (1 | id)."
    if node.kind == "~":
        return "A formula has one ~."
    if node.text.isalpha():
        return f"{node.text} is a constant. For the column of that name, write `{node.text}`."
    if isinstance(node.value, str):
        return f"A column's name goes bare or in back quotes: `{node.value}`."
    return f"{node.text} is not a term. Arithmetic goes inside I(), as in I(2 * x)."


def _union(*sets: _Set) -> _Set:
    terms: _Set = {}
    for each in sets:
        terms |= {key: term for key, term in each.items() if key not in terms}
    return terms


def _together(terms: _Set) -> _Set:
    factors = tuple(dict.fromkeys(factor for term in terms.values() for factor in term))
    return {frozenset(factors): factors}


def _check_count(count: int, node: Node) -> None:
    if count > MOST_TERMS:
        raise _too_many(node)


def _too_many(node: Node) -> Misplaced:
    return Misplaced(f"The formula expands past the limit of {MOST_TERMS:,} terms.", node.at)
