"""A model as equations in plain HTML, which wrap on a narrow screen. Row i is one response."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from longmix.covariance import STRUCTURES
from longmix.families import CATEGORICAL
from longmix.formula import Structured
from longmix.likelihood.model import Model
from longmix.report.words import structure_name
from longmix.tables.formatting import printable

_MOST_TERMS = 24


def equations(model: Model, working: bool) -> list[Markup]:
    """``working`` says that the model is GEE's, with only means and a working covariance."""
    coding = model.coding
    lines = [*_response(model, working), _predictor(model)]
    lines += [_effects(model, place) for place in range(len(coding.random))]
    lines += _errors(model, working)
    if coding.dispersion is not None:
        symbol = _row("σ" if model.family.support == "real" else "φ")
        lines.append(_sum(_html("log {} =", symbol), _products("δ", coding.dispersion.names)))
    if coding.zero_inflation is not None:
        terms = _products("γ", coding.zero_inflation.names)
        lines.append(_sum(_html("logit {} =", _row("π")), terms))
    return lines


def effect_letter(model: Model, place: int) -> str:
    """The symbol of a random term's effects."""
    letters = "buvwzacd"
    return letters[place] if len(model.terms) <= len(letters) else f"b{place + 1}"


def _response(model: Model, working: bool) -> Iterator[Markup]:
    family, response, spec = model.family, model.coding.response, model.coding.spec
    y, mu, eta, link = _named(response.name), _row("μ"), _row("η"), family.link.name
    given = _html(" | <var>b</var>" if model.terms else "")
    if family.support == "ordinal":
        yield _html("{} P({} ≤ <var>k</var>{}) = {} − {}", link, y, given, _symbol("τ", "k"), eta)
    elif family.support == "nominal":
        chances = "log [P({0} = <var>k</var>{1}) / P({0} = {2}{1})] = {3}"
        yield _html(chances, y, given, response.categories[0], _symbol("η", "ik"))
    elif working:
        yield _html("E({}) = {}", y, mu)
    elif family.support == "real":
        yield _html("{} = {} + {}", y, mu, _row("e"))
    else:
        meaning = "probability" if family.support == "binomial" else "mean"
        line = _html("{}{} ~ {} with {} {}", y, given, family.title or family.name, meaning, mu)
        if family.dispersion is not None:
            phi = _row("φ") if spec.dispersion else _symbol("φ")
            line += _html(" and {} {}", family.dispersion, phi)
        if family.inflated:
            line += _html(", or else 0 with probability {}", _row("π"))
        if spec.weights and family.support != "binomial":
            role = "counted {} times" if model.frequency_weights else "with variance divided by {}"
            line += _html(f", {role}", _named(spec.weights))
        yield line


def _predictor(model: Model) -> Markup:
    coding, link = model.coding, model.family.link.name
    category = ",k" if model.means else ""
    if model.family.support in CATEGORICAL:
        left = _symbol("η", "ik" if model.means else "i")
    else:
        left = _row("μ") if link == "identity" else _html("{}({})", link, _row("μ"))
    terms = _products("β", coding.fixed.names, category)
    terms += [_named(node.text) for node in coding.plan.formula.offsets]
    for place, term in enumerate(coding.random):
        level = [f"{term.factor.name}(i)"] if term.factor.columns else []
        level += [f"{name}(i)" for name in term.within.index] if term.within else []
        names, below = term.columns.names, f",{','.join(level)}{category}"
        terms += _products(effect_letter(model, place), names, below, numbered=len(names) > 1)
    return _sum(left + " =", terms or [Markup("0")])


def _effects(model: Model, place: int) -> Markup:
    typed, term = model.coding.plan.formula.random[place], model.coding.random[place]
    letter, level = effect_letter(model, place), term.factor.name
    b, ending = _symbol(letter, level), ", summing to zero" if term.constrained else ""
    if typed.structured is not None and term.within is not None:
        if term.within.structure.walk:
            return _html("{} ~ {} with normal steps{}", b, structure_name(typed.structured), ending)
        correlated = _correlated(typed.structured)
        return _html("{} ~ N(0, {});{}{}", b, _symbol("D", letter), correlated, ending)
    if len(term.columns.names) == 1 and not model.means:
        return _html("{} ~ N(0, {}<sup>2</sup>){}", b, _symbol("σ", letter), ending)
    apart = "block diagonal by effect" if model.means else "diagonal"
    shape = apart if term.independent else "unstructured"
    return _html("{} ~ N(0, {}), {}{}", b, _symbol("D", letter), shape, ending)


def _errors(model: Model, working: bool) -> list[Markup]:
    coding = model.coding
    typed, within, spec = coding.plan.residual, coding.residual, coding.spec
    if working and typed is not None and within is not None:
        return [_html("Within {}, working{}", within.factor.name, _correlated(typed))]
    if model.family.support != "real":
        return []
    varying = spec.dispersion or (within and (within.by or within.structure.heterogeneous))
    variance = _html("{}<sup>2</sup>", _row("σ") if varying else _symbol("σ"))
    variance += _html(" / {}", _named(spec.weights)) if spec.weights else ""
    line = _html("{} ~ N(0, {})", _row("e"), variance)
    if typed is None or within is None:
        return [line + ", independent"]
    inside = f" within {within.factor.name}," if within.factor.columns else ""
    return [_html("{};{}{}", line, inside, _correlated(typed))]


def _correlated(typed: Structured) -> Markup:
    name = _html(" covariance: {}", structure_name(typed))
    if not (formula := STRUCTURES[typed.name].correlation_html):
        return name
    nugget = "(1 − nugget) " if typed.options.get("nugget") else ""
    return name + Markup(f", with correlation {nugget}{formula}")


def _products(
    letter: str, names: Sequence[str], more: str = "", numbered: bool = True
) -> list[Markup]:
    """A coefficient times each column. The intercept's is number 0."""
    terms = []
    for number, name in enumerate(names, int(names[:1] != ("Intercept",))):
        symbol = _symbol(letter, f"{number if numbered else ''}{more}".strip(","))
        terms.append(symbol if name == "Intercept" else _html("{} {}", symbol, _named(name)))
    if len(terms) > _MOST_TERMS:
        terms[_MOST_TERMS - 2 : -1] = [Markup("⋯")]
    return terms


def _sum(left: Markup, terms: Sequence[Markup]) -> Markup:
    signed = (_html("<span>{}{}</span>", "+ " if k else "", term) for k, term in enumerate(terms))
    return Markup(" ").join([left, *signed])


def _named(name: str) -> Markup:
    return _html("{}<sub><var>i</var></sub>", name)


def _row(letter: str) -> Markup:
    return _html("<var>{}</var><sub><var>i</var></sub>", letter)


def _symbol(letter: str, below: str = "") -> Markup:
    return _html("<var>{}</var><sub>{}</sub>" if below else "<var>{}</var>", letter, below)


def _html(pattern: str, *values: str) -> Markup:
    """Our own ``pattern``, filled with values that are escaped unless they are markup already."""
    return Markup(pattern).format(*(x if isinstance(x, Markup) else printable(x) for x in values))
