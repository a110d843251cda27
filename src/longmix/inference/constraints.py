"""Linear hypotheses written as text, such as "a - 2*b = 0, c = 0". They are parsed, never run."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from longmix.arrays import Array
from longmix.errors import FormulaError, suggestion

_LONGEST = 200_000
_DEEPEST = 50
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NAME_ENDS = r"(?![\w.:\[(])"


def parse_constraints(text: str, names: Sequence[str]) -> tuple[Array, Array]:
    """L, (r, len(names)), and c, for L coef = c. A side with no "=" equals zero.

    "10 = a" is read as "a = 10", so that what is estimated is a.
    """
    if len(text) > _LONGEST:
        raise FormulaError(f"The contrast is over {_LONGEST:,} characters long. Give a matrix.")
    parser = _Parser(text, names)
    rows: list[Array] = []
    with np.errstate(all="ignore"):
        while not rows or parser.take(",", ";"):
            sides = [parser.sum(0)]
            while parser.take("=", "=="):
                sides.append(parser.sum(0))
            rows += [a - b if a[:-1].any() else b - a for a, b in pairwise(sides)] or sides
    if parser.tokens:
        raise parser.error("an operator, such as * or =, is missing")
    both = np.array(rows)
    return both[:, :-1], 0.0 - both[:, -1]


class _Parser:
    """Values are arrays: a weight for each coefficient, and then a constant."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text, self.places = text, {name: place for place, name in enumerate(names)}
        # A name may hold any operator or bracket, so the longest name that fits is taken first.
        known = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        pattern = (
            rf"\s*(?:(?P<name>(?:{known}){_NAME_ENDS})|`(?P<quoted>[^`]*)`|(?P<number>{_NUMBER})"
            r"|(?P<operator>==|[-+*/()=,;])|(?P<unknown>(?:\[[^\[\]]*\]|[^\s\-+*/=,;])+))"
        )
        found = re.finditer(pattern, text.replace("−", "-").strip())
        self.tokens = [(str(x.lastgroup), x[str(x.lastgroup)]) for x in found][::-1]
        for kind, word in reversed(self.tokens):
            if kind in ("quoted", "unknown") and word not in self.places:
                raise unknown_coefficient(word, names)

    def take(self, *operators: str) -> str | None:
        if self.tokens and self.tokens[-1][0] == "operator" and self.tokens[-1][1] in operators:
            return self.tokens.pop()[1]
        return None

    def sum(self, depth: int) -> Array:
        value = self.product(depth)
        while sign := self.take("+", "-"):
            value = value + (1 if sign == "+" else -1) * self.product(depth)
        return value

    def product(self, depth: int) -> Array:
        value = self.atom(depth)
        while operator := self.take("*", "/"):
            other = self.atom(depth)
            if not other[:-1].any():
                value = value * other[-1] if operator == "*" else value / other[-1]
            elif operator == "*" and not value[:-1].any():
                value = other * value[-1]
            else:
                raise self.error("it is not linear: coefficients may be scaled by numbers only")
        return value

    def atom(self, depth: int) -> Array:
        if depth > _DEEPEST:
            raise self.error(f"it is nested more than {_DEEPEST} deep")
        if sign := self.take("+", "-"):
            return (1 if sign == "+" else -1) * self.atom(depth + 1)
        if self.take("("):
            value = self.sum(depth + 1)
            if not self.take(")"):
                raise self.error("a bracket is not closed")
            return value
        if not self.tokens or self.tokens[-1][0] == "operator":
            raise self.error("a coefficient or a number is missing")
        (kind, word), value = self.tokens.pop(), np.zeros(len(self.places) + 1)
        if kind == "number":
            value[-1] = float(word)
        else:
            value[self.places[word]] = 1
        return value

    def error(self, problem: str) -> FormulaError:
        where = f"at {self.tokens[-1][1]!r}" if self.tokens else "at its end"
        return FormulaError(
            f"The contrast {self.text[:200]!r} cannot be read {where}: {problem}. Write equations "
            'such as "a - 2*b = 0, c = 1".'
        )


def unknown_coefficient(word: object, names: Sequence[str]) -> FormulaError:
    return FormulaError(
        f"The contrast names {str(word)[:200]!r}, which is not a coefficient. "
        f"{suggestion(str(word)[:200], names)} A term's name, on its own, tests the whole term."
    )
