"""What a report calls families, structures and random effects."""

from longmix.covariance import STRUCTURES
from longmix.families import Family
from longmix.formula import Structured
from longmix.likelihood.model import Model


def effect_letter(model: Model, place: int) -> str:
    """The symbol of a random term's effects."""
    letters = "buvwzacd"
    return letters[place] if len(model.terms) <= len(letters) else f"b{place + 1}"


def family_name(family: Family) -> str:
    name = family.title or family.name
    return f"zero-inflated {name}" if family.inflated else name


def structure_name(typed: Structured) -> str:
    return STRUCTURES[typed.name].title or typed.name


def correlation_html(typed: Structured) -> str:
    """The correlation of two distinct rows, where a short formula gives it."""
    formula = STRUCTURES[typed.name].correlation_html
    return f"(1 − nugget) {formula}" if formula and typed.options.get("nugget") else formula
