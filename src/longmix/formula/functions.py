"""The functions that a formula may call, and the arguments that each takes."""

from dataclasses import replace
from typing import Any

from longmix.errors import counted, listing, suggestion
from longmix.formula.syntax import Misplaced, Node

MOST_DEGREES = 100

ELEMENTWISE = ("I", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
FACTORS = ("factor", "C", "as.factor", "ordered", "relevel")
BASES = ("poly", "ns", "bs")
HISTORIES = ("lag", "gap")
UNIT_MEANS = ("between", "within")

_KINDS = {
    "count": f"a whole number from 1 to {MOST_DEGREES}",
    "flag": "TRUE or FALSE",
    "number": "a number",
    "numbers": "numbers, such as c(2, 5)",
    "shift": "TRUE, FALSE or a number",
    "label": 'a label, such as "Placebo"',
    "labels": 'labels, such as c("before", "after")',
    "steps": '"grid" or "visits"',
}
_SPLINE = {"Boundary.knots": "numbers", "intercept": "flag"}

# How many expressions come first, then the options in the order that they may go unnamed.
_SIGNATURES: dict[str, tuple[int, dict[str, str]]] = {
    **dict.fromkeys((*ELEMENTWISE, *UNIT_MEANS, "gap"), (1, {})),
    **dict.fromkeys(FACTORS, (1, {"levels": "labels", "ref": "label"})),
    **dict.fromkeys(("pmin", "pmax"), (2, {})),
    "relevel": (1, {"ref": "label"}),
    "log": (1, {"base": "number"}),
    "scale": (1, {"center": "shift", "scale": "shift"}),
    "poly": (1, {"degree": "count", "raw": "flag"}),
    "ns": (1, {"df": "count", "knots": "numbers", **_SPLINE}),
    "bs": (1, {"df": "count", "knots": "numbers", "degree": "count", **_SPLINE}),
    "lag": (2, {"k": "count", "steps": "steps"}),
}
_MISPLACED = {
    "offset": "offset() must be a term of its own, added to the fixed effects.",
    "cbind": "cbind(successes, failures) can only be the response.",
    "f": "f() must be a term of its own, added to the main formula.",
}


def checked(node: Node) -> Node:
    """An expression over columns, with every option named and its ``value`` set."""
    if node.kind in ("name", "constant"):
        return node
    if node.kind in ("~", "||", ":", "%in%"):
        raise Misplaced(f"{node.kind} cannot be used inside a function or a response.", node.at)
    if node.kind != "call":
        return replace(node, args=tuple(map(_single, node.args)))
    if node.value not in _SIGNATURES:
        unknown = f"{node.value}() is not a function that a formula can use."
        hint = suggestion(node.value.rpartition(".")[2], [*_SIGNATURES, *_MISPLACED])
        if node.text[len(node.value)].isspace():
            hint = f"If it is a column's name, put it in back quotes: `{node.text}`."
        raise Misplaced(_MISPLACED.get(node.value, f"{unknown} {hint}"), node.at)
    count = _SIGNATURES[node.value][0]
    options, args = _options(node), node.args[:count]
    if node.calls(*HISTORIES, *UNIT_MEANS):
        args = _by_unit(node, args)
    return replace(node, args=tuple(map(_single, args)), options=options)


def option(node: Node, name: str, default: Any = None) -> Any:
    """The value of an option of a checked call."""
    return node.options[name].value if name in node.options else default


def reference(node: Node) -> Any:
    """The level that ref= names, here or in a call within whose order is kept; or None."""
    if node.calls(*FACTORS, "I", "lag") and not {"ref", "levels"} & node.options.keys():
        return reference(node.args[0])
    return option(node, "ref")


def constant(node: Node) -> Any:
    """The value of a number, a string, TRUE or FALSE; or the tuple of those in c(...)."""
    if node.calls("c") and not node.options:
        return tuple(map(_scalar, node.args))
    return _scalar(node)


def column(node: Node, role: str) -> Node:
    """A column, bare or inside factor()."""
    bare = node
    while bare.calls(*FACTORS) and bare.args:
        bare = bare.args[0]
    if bare.kind != "name":
        raise Misplaced(f"{role} must be a column, and {node.text} is not one.", node.at)
    return checked(node)


def crossed(node: Node) -> tuple[Node, ...]:
    """The columns of a grouping factor such as site:id."""
    if node.kind == ":":
        return tuple(dict.fromkeys(crossed(node.args[0]) + crossed(node.args[1])))
    return (column(node, "The grouping factor"),)


def _single(node: Node) -> Node:
    if node.calls(*BASES):
        raise Misplaced(f"{node.value}() makes several columns, so it must be a term.", node.at)
    return checked(node)


def _by_unit(node: Node, args: tuple[Node, ...]) -> tuple[Node, ...]:
    """The arguments with the bar undone: (x, index, *unit) for lag, else (x or index, *unit)."""
    *first, bar = args
    if bar.kind != "|":
        inside = {"lag": "y, time", "gap": "time"}.get(node.value, "x")
        raise Misplaced(f"{node.value}() needs the unit: {node.value}({inside} | id).", node.at)
    values = (*first, bar.args[0])
    if node.calls(*HISTORIES):
        for inner in (inner for value in values for inner in value.walk()):
            if inner.calls("scale", *UNIT_MEANS):
                raise Misplaced(f"Put {inner.value}() outside {node.value}().", inner.at)
    return (*values, *_innermost(bar.args[1]))


def _innermost(node: Node) -> tuple[Node, ...]:
    """The columns of a unit, for which site/id is site:id."""
    if node.kind == "/":
        return tuple(dict.fromkeys(_innermost(node.args[0]) + _innermost(node.args[1])))
    return crossed(node)


def _options(node: Node) -> dict[str, Node]:
    count, kinds = _SIGNATURES[node.value]
    if not count <= len(node.args) <= count + len(kinds):
        extra = f", then optionally {listing(kinds)}" if kinds else ""
        raise Misplaced(f"{node.value}() takes {counted(count, 'argument')}{extra}.", node.at)
    given = dict(zip(kinds, node.args[count:], strict=False))
    for name, value in node.options.items():
        if name in given:
            raise Misplaced(f"{name}= is given twice.", value.at)
        if name not in kinds:
            raise Misplaced(
                f"{node.value}() has no option {name!r}. {suggestion(name, kinds)}", value.at
            )
        given[name] = value
    return {name: _typed(name, kinds[name], value) for name, value in given.items()}


def _typed(name: str, kind: str, node: Node) -> Node:
    value = constant(node)
    values = value if isinstance(value, tuple) else (value,)
    numeric = all(type(item) in (int, float) and abs(item) < float("inf") for item in values)
    fits = {
        "count": numeric and value in range(1, MOST_DEGREES + 1),
        "flag": isinstance(value, bool),
        "number": numeric,
        "numbers": numeric,
        "shift": numeric or isinstance(value, bool),
        "steps": value in ("grid", "visits"),
    }
    several = kind in ("numbers", "labels")
    if not fits.get(kind, True) or not values or (isinstance(value, tuple) and not several):
        raise Misplaced(f"{name} must be {_KINDS[kind]}.", node.at)
    value = values if several else int(value) if kind == "count" else value
    return Node("constant", node.text, value, at=node.at)


def _scalar(node: Node) -> Any:
    if node.kind == "constant":
        return node.value
    if node.kind == "-" and type(node.args[0].value) in (int, float):
        return -node.args[0].value
    if node.kind == "name" and node.value in ("T", "F"):
        return node.value == "T"
    raise Misplaced(f"Expected a number, TRUE, FALSE or text in quotes, not {node.text}.", node.at)


def index_and_unit(node: Node) -> tuple[Node, tuple[Node, ...]]:
    """The time and the unit's columns in lag(x, time, id) or gap(time, id)."""
    index, *unit = node.args[node.calls("lag") :]
    return index, tuple(unit)
