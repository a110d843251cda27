"""The errors that users see, and the wording and checks of arguments that they share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

ROW_PHRASE = "the row with index"
"""How a message names a row. The command line recounts what follows, and saving drops it."""


class LongmixError(Exception):
    """Base of every error about the user's formula, data or model."""


class FormulaError(LongmixError):
    """A formula or structure that cannot be read."""


class DataError(LongmixError):
    """A file or table that does not suit the model."""


class ModelError(LongmixError):
    """An option or a method that does not apply to the model."""


class IdentifiabilityError(ModelError):
    """Variance parameters that the design cannot tell apart."""


class ConvergenceError(LongmixError):
    """A search that did not reach a maximum. ``fit`` holds its last estimate."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class LongmixWarning(UserWarning):
    """A model that was fitted as asked, but is probably not what was meant."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """One sentence that offers the nearest of ``known``, or else lists them."""
    choices = {str(choice).casefold(): str(choice) for choice in known}
    nearest = get_close_matches(str(name).casefold(), choices, n=1)
    if nearest:
        return f"Did you mean {choices[nearest[0]]!r}?"
    return f"The choices are {listing(map(repr, choices.values()))}." if choices else ""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Items as a phrase, "a, b and c", cut short after ``most``."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def plural(noun: str, count: int) -> str:
    """A regular noun as it is written after ``count``."""
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {plural(noun, count)}"


def check_choice(argument: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a ``value`` of ``argument`` that is not among ``choices``."""
    known = list(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in known):
        raise ModelError(f"{argument}={value!r} is not known. {suggestion(value, known)}")


def checked_choice(argument: str, value: object, choices: Iterable[str]) -> str:
    """One of ``choices``, typed in any case and perhaps with _ for -, in its standard spelling."""
    spelt = value.lower().replace("_", "-") if isinstance(value, str) else value
    check_choice(argument, spelt, choices)
    return str(spelt)


def check_count(argument: str, value: object, most: int | None = None) -> int:
    """``value`` as an int, if it is a whole number from 1 to ``most``."""
    count = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else 0
    if count < 1 or (most is not None and count > most):
        end = "up" if most is None else f"to {most:,}"
        raise ModelError(f"{argument}={value!r} must be a whole number from 1 {end}.")
    return count


def check_share(argument: str, value: object, example: float) -> None:
    """Refuse a ``value`` that is not strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ModelError(f"{argument}={value!r} must lie between 0 and 1, such as {example}.")
