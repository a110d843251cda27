import random

import pytest

from longmix.errors import FormulaError
from longmix.formula import parse_formula, parse_predictors, parse_residual, quote, term_label


def labels(terms):
    return " ".join(map(term_label, terms.terms))


def texts(nodes):
    return [node.text for node in nodes]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a * b", "Intercept a b a:b"),
        ("a:b + c + a", "Intercept c a a:b"),
        ("a / b / c", "Intercept a a:b a:b:c"),
        ("(a + b) / c", "Intercept a b a:b:c"),
        ("a + b %in% a", "Intercept a b:a"),
        ("(a + b + c)^2 - a:c", "Intercept a b c a:b b:c"),
        ("(a + b)**2", "Intercept a b a:b"),
        ("a * b - b:a", "Intercept a b"),
        ("a:a + a", "Intercept a"),
        ("-1 + a", "a"),
        ("a - 1", "a"),
        ("0 + a", "a"),
        ("0 + a + 1", "Intercept a"),
        ("(0 + a) + b", "a b"),
        ("x + (a * x - x)", "Intercept x a a:x"),
        ("x + a + (-x + b)", "Intercept x a b"),
        ("x + -x", "Intercept x"),
        ("x * (a - 1)", "x a x:a"),
        ("(0 + a):x", "a:x"),
        ("(a + x - 1)^2", "a x a:x"),
        ("0 + x - (a - 1)", "Intercept x"),
        ("0 + x + (1 + a):b", "Intercept x a:b"),
        ("(1 | id) - 1", ""),
        ("I(x^2) + I(x ^ 2)", "Intercept I(x^2)"),
        ("a.b + größe + 年齢 + उम्र + `my x`", "Intercept a.b größe 年齢 उम्र my x"),
        ("exp(x) +\n offset(log(t))", "Intercept exp(x)"),
    ],
)
def test_terms_expand_as_in_r(right, expected):
    assert labels(parse_formula(f"y ~ {right}").fixed) == expected


def test_random_terms():
    text = "y ~ (t | site/id) + (0 + x || item) + (1 | a:b) + (1|a:b)"
    terms = parse_formula(text).random
    assert [(labels(t.effects), texts(t.group), t.independent) for t in terms] == [
        ("Intercept t", ["site"], False),
        ("Intercept t", ["site", "id"], False),
        ("x", ["item"], True),
        ("Intercept", ["a", "b"], False),
    ]


def test_structures():
    typed = parse_residual('matern(x, y | site:id, nu=2.5, nugget=True, metric="euclidean", by=g)')
    assert (texts(typed.index), texts(typed.group), typed.by.text) == (
        ["x", "y"],
        ["site", "id"],
        "g",
    )
    assert typed.options == {"nu": 2.5, "nugget": True, "metric": "euclidean"}
    assert parse_residual("cs(1 | herd)").index == ()
    assert texts(parse_formula("y ~ exp(0 + a, b | g)").random[0].structured.index) == ["a", "b"]


def test_inla_terms():
    slope, series = parse_formula(
        'y ~ -1 + f(id, t, model="iid", constr=TRUE) + f(t, model="ar1", replicate=id)'
    ).random
    assert (labels(slope.effects), slope.structured, slope.constrained) == ("t", None, True)
    assert (series.structured.name, texts(series.group), series.constrained) == (
        "ar1",
        ["id"],
        None,
    )


def test_response_is_optional():
    assert parse_formula("~ x").response == ()
    assert texts(parse_formula("cbind(yes, n - yes) ~ 1").response) == ["yes", "n - yes"]
    assert labels(parse_predictors("~ sex", "dispersion")) == "Intercept sex"


@pytest.mark.parametrize("name", ["a b", "pi", "TRUE", "2nd", "x", "a-b", "f(x)"])
def test_quoted_names_read_back(name):
    (factor,) = parse_formula(f"y ~ {quote(name)}").fixed.factors
    assert (factor.kind, factor.value) == ("name", name)


@pytest.mark.parametrize(
    ("text", "words", "place"),
    [
        ("y ~ x + (1 | id", "never closed", 8),
        ("y ~ x + ", "found the end", 7),
        ("y ~ body weight", "back quotes", 9),
        ("y = x", "~", 2),
        ("y ~ x $ z", "no meaning", 6),
        ("y ~ x^2", r"I\(x\^2\)", 4),
        ("y ~ 2 * x", r"I\(", 4),
        ("y ~ x + 1 | id", "brackets", 4),
        ("y ~ (a + b) | id", "brackets", 4),
        ("y ~ x * (1 | id)", "brackets of its own", 9),
        ("y ~ np.log(x)", "Did you mean 'log'", 4),
        ("y ~ __import__('os')", "not a function", 4),
        ("Reaction (ms) ~ x", "back quotes: `Reaction .ms.`", 0),
        ("y ~ poly(x, 2.5)", "whole number", 12),
        ("y ~ ns(x, dff=3)", "Did you mean 'df'", 14),
        ("y ~ log(poly(x, 2))", "several columns", 8),
        ("y ~ lag(y, t)", "needs the unit", 4),
        ("y ~ us(visit | id)", r'residual="us\(visit \| id\)".*us\(0 \+ visit \| id\)', 4),
        ("y ~ ar1(0 + t | arm/id)", "by=arm", 16),
        ("y ~ f(id, hyper=list(a=1))", "priors=", 16),
        ("y ~ x + y", "predict itself", 8),
        ("y ~ .", "name them", 4),
    ],
)
def test_errors_point_at_their_place(text, words, place):
    with pytest.raises(FormulaError, match=words) as caught:
        parse_formula(text)
    assert str(caught.value).splitlines()[-1] == " " * (4 + place) + "^"


@pytest.mark.parametrize(
    "right",
    [
        "(" * 5000 + "x" + ")" * 5000,
        "I(" + "-" * 5000 + "x)",
        "I(" + "*".join("x" * 5000) + ")",
        "*".join(f"x{i}" for i in range(30)),
        "(" + "+".join(f"x{i}" for i in range(100)) + ")^99999999",
        "+".join(f"(1 | g{i})" for i in range(60)),
        "x + " * 20_000 + "x",
    ],
    ids=range(7),
)
def test_limits(right):
    with pytest.raises(FormulaError, match=r"limit|at most"):
        parse_formula(f"y ~ {right}")


def test_a_long_sum_is_not_deep():
    text = "y ~ " + " + ".join(f"x{i}" for i in range(1500))
    assert len(parse_formula(text).fixed.terms) == 1501


def test_any_text_is_read_or_refused():
    symbols = "x y 0 1 2.5 1e999 + - * : / ^ | || ~ ( ) ( ) , = == & ! %in% ` \" 'a' . TRUE pi é ²"
    functions = "I( f( log( ns( factor( lag( within( ar1( offset( cbind( c("
    words = symbols.split() + functions.split()
    words += ["df=", "by=", "model=", "replicate=", "levels=", "| id)", "\n", "\0"]
    rng, read = random.Random(0), 0
    for _ in range(6000):
        text = " ".join(rng.choices(words, k=rng.randint(1, 7)))
        for parse, start in ((parse_formula, "y ~ "), (parse_residual, "ar1(")):
            try:
                read += parse(start + text) is not None
            except FormulaError as error:
                assert str(error)
    assert read > 50
