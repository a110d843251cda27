"""Text to a tree, by R's order of operations."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from longmix.errors import FormulaError

MOST_CHARACTERS = 50_000
MOST_DEPTH = 40

# Any character beyond ASCII may be part of a name, except spaces, quotes and operators.
_FOREIGN = r"[^\x00-\xa0\xd7\u2000-\u200b\u2010-\u202f\u2200-\u22ff\u3000\ufeff]"
_NAME = rf"(?:[A-Za-z_.]|{_FOREIGN})(?:[\w.]|{_FOREIGN})*"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{_NAME})|(?P<quoted>`[^`]+`)|(?P<string>"[^"]*"|'[^']*')
    |(?P<symbol>\|\||\*\*|%in%|[<>=!]=|[-+*/:^~|&!<>=(),])|(?P<other>\S))""",
    re.VERBOSE,
)
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_BINDING = {
    "~": 1,
    "|": 2,
    "||": 2,
    "&": 3,
    "+": 6,
    "-": 6,
    "*": 7,
    "/": 7,
    "%in%": 8,
    ":": 9,
    **dict.fromkeys(_COMPARISONS, 5),
    "^": 11,
}
_PREFIX = {"~": 1, "!": 4, "-": 10, "+": 10}
_CONSTANTS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "pi": math.pi}


@dataclass(frozen=True)
class Node:
    """An expression. Two that differ only in spacing are equal, and share the first's text.

    ``kind`` is "name", "constant", "call" or an operator. A sum holds all its operands, those
    subtracted under a "-" with one operand.
    """

    kind: str
    text: str
    value: Any = field(default=None, compare=False)
    """The column's or function's name, or the constant."""
    args: tuple["Node", ...] = field(default=(), compare=False)
    options: dict[str, "Node"] = field(default_factory=dict, compare=False)
    at: int = field(default=0, compare=False)
    depth: int = field(default=0, compare=False)

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    @property
    def compares(self) -> bool:
        return self.kind in _COMPARISONS

    def walk(self) -> Iterator["Node"]:
        """This expression and all those in its positional arguments, innermost first."""
        for argument in self.args:
            yield from argument.walk()
        yield self


class Misplaced(Exception):
    """A fault at a place in a text that the raiser does not hold."""

    def __init__(self, message: str, at: int) -> None:
        self.message, self.at = message, at

    def within(self, text: str) -> FormulaError:
        """The error for users, with a caret under the place."""
        start = max(self.at - 50, 0)
        line = "".join(c if c.isprintable() else " " for c in text[start : self.at + 40])
        lead = "..." if start else ""
        caret = " " * (len(lead) + self.at - start) + "^"
        return FormulaError(f"{self.message}\n    {lead}{line}\n    {caret}")


def quote(name: str) -> str:
    """A column's name as a formula must write it."""
    return name if re.fullmatch(_NAME, name) and name not in _CONSTANTS else f"`{name}`"


def parse(text: str) -> Node:
    if len(text) > MOST_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}."
        )
    parser = _Parser(text)
    tree = parser.expression(0, 0)
    if parser.next.kind != "end":
        raise parser.unexpected()
    return tree


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


def _tokens(text: str) -> Iterator[_Token]:
    text = text.rstrip()
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        word, at = match[kind], match.start(kind)
        if kind == "other":
            raise Misplaced(_stray(word), at)
        yield _Token(word.replace("**", "^") if kind == "symbol" else kind, word, at)
    yield _Token("end", "", len(text))


def _stray(character: str) -> str:
    if character in "`'\"":
        return f"This {character} is never closed, or encloses nothing."
    return (
        f"{character!r} has no meaning in a formula. If it is part of a column's name, put the "
        "name in back quotes: `my column`."
    )


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.place, self.end = text, list(_tokens(text)), 0, 0
        self.next = self.tokens[0]
        self.spellings: dict[tuple[Any, ...], str] = {}

    def take(self) -> _Token:
        token = self.next
        self.place, self.end = self.place + 1, token.at + len(token.text)
        self.next = self.tokens[self.place]
        return token

    def expression(self, above: int, depth: int) -> Node:
        """Operands joined by operators that bind more tightly than ``above``."""
        start = self.next.at
        _check_depth(depth, start)
        left = self.operand(depth)
        while (binding := _BINDING.get(self.next.kind, 0)) > above:
            if self.next.kind in ("+", "-"):
                left = self.sum(left, start, depth)
            else:
                operator = self.take().kind
                right = self.expression(binding - (operator == "^"), depth + 1)
                left = self.node(operator, start, (left, right))
        return left

    def sum(self, first: Node, start: int, depth: int) -> Node:
        operands = [first]
        while self.next.kind in ("+", "-"):
            sign = self.take()
            operand = self.expression(_BINDING["+"], depth + 1)
            # The second sign of a + -b stays apart, for it takes nothing from a.
            signed = "-" in (sign.kind, operand.kind)
            operands.append(self.node(sign.kind, sign.at, (operand,)) if signed else operand)
        return self.node("+", start, tuple(operands))

    def operand(self, depth: int) -> Node:
        kind, word, at = self.next
        if kind not in ("number", "string", "quoted", "name", "(", *_PREFIX):
            found = "the end" if kind == "end" else repr(word)
            raise Misplaced(f"Expected a column or a term here, but found {found}.", at)
        self.take()
        if kind == "number":
            whole = word.isdigit() and len(word) < 19
            return Node("constant", word, int(word) if whole else float(word), at=at)
        if kind == "string":
            return Node("constant", word, word[1:-1], at=at)
        if kind in _PREFIX:
            return self.node(kind, at, (self.expression(_PREFIX[kind], depth + 1),))
        if kind == "(":
            inner = self.expression(0, depth + 1)
            self.close(at)
            return inner
        if self.next.kind == "(" and kind == "name":
            return self.call(word, at, depth)
        if word in _CONSTANTS:
            return Node("constant", word, _CONSTANTS[word], at=at)
        return Node("name", word.strip("`"), word.strip("`"), at=at)

    def call(self, function: str, start: int, depth: int) -> Node:
        opened = self.take().at
        args: list[Node] = []
        options: dict[str, Node] = {}
        while self.next.kind not in (")", "end"):
            if self.next.kind == "name" and self.tokens[self.place + 1].kind == "=":
                option, _ = self.take(), self.take()
                if option.text in options:
                    raise Misplaced(f"{option.text}= is given twice.", option.at)
                options[option.text] = self.expression(0, depth + 1)
            else:
                args.append(self.expression(0, depth + 1))
            if self.next.kind != ",":
                break
            self.take()
        self.close(opened)
        return self.node("call", start, tuple(args), function, options)

    def close(self, opened: int) -> None:
        if self.next.kind == "end":
            raise Misplaced("This bracket is never closed.", opened)
        if self.next.kind != ")":
            raise self.unexpected()
        self.take()

    def unexpected(self) -> Misplaced:
        remedies = {
            ")": "No bracket is open.",
            "=": "Write ~ after the response, or == to compare.",
            ",": "Join terms with +.",
        }
        otherwise = "Join terms with +, and put a name with spaces in back quotes: `my column`."
        remedy = remedies.get(self.next.kind, otherwise)
        return Misplaced(f"Did not expect {self.next.text!r} here. {remedy}", self.next.at)

    def node(
        self,
        kind: str,
        start: int,
        args: tuple[Node, ...],
        value: str | None = None,
        options: dict[str, Node] | None = None,
    ) -> Node:
        options = options or {}
        depth = 1 + max((inner.depth for inner in (*args, *options.values())), default=0)
        _check_depth(depth, start)
        typed = " ".join(map(str.strip, self.text[start : self.end].split("\n")))
        text = self.spellings.setdefault((kind, value, args, *options.items()), typed)
        return Node(kind, text, value, args, options, start, depth)


def _check_depth(depth: int, at: int) -> None:
    if depth > MOST_DEPTH:
        raise Misplaced(f"The formula is nested more than {MOST_DEPTH} deep, the limit.", at)
