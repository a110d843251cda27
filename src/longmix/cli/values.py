"""The text of options as Python values. None of it is executed."""

import ast
import csv
import re
from collections.abc import Sequence
from typing import Any

from longmix.errors import ModelError, suggestion

_PRIOR = re.compile(r"\s*(\w+)(?:\[(.+)\])?\s*=\s*(\w+)(\([^()]{0,200}\))?\s*")


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments that are not None, so that the library's defaults apply to the rest."""
    return {name: value for name, value in arguments.items() if value is not None}


def value_of(text: str) -> int | float | str:
    """A number if the text is plainly one, and otherwise the text: "007" is a label."""
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    is_float = re.fullmatch(
        r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)", text
    )
    return float(text) if is_float else text


def structure_of(text: str | None) -> str | None:
    """The text of --residual, where the word none stands for independent errors."""
    return None if text is None or text.strip().casefold() == "none" else text


def lists(
    flag: str, texts: Sequence[str] | None, example: str, *, extend: bool = False
) -> dict[str, list[str]]:
    """NAME=A,B,C as a dict of lists. An item that holds a comma goes in double quotes.

    A name may come again only with ``extend``, and then adds to its list.
    """
    found: dict[str, list[str]] = {}
    for text in texts or ():
        name, _, items = text.partition("=")
        if not name.strip() or not items.strip():
            raise ModelError(f"{flag} takes a name and its values, as in {example}, not {text!r}.")
        row = next(csv.reader([" ".join(items.splitlines())], skipinitialspace=True))
        if name.strip() in found and not extend:
            raise _twice(flag, name.strip())
        found.setdefault(name.strip(), []).extend(item.strip() for item in row)
    return found


def held(texts: Sequence[str] | None) -> dict[str, float] | None:
    found = {}
    for text in texts or ():
        name, _, number = text.rpartition("=")
        if not name or isinstance(value := value_of(number.strip()), str):
            raise ModelError(f'--hold takes a name and a number, as in "sd(id)=30", not {text!r}.')
        if name.strip() in found:
            raise _twice("--hold", name.strip())
        found[name.strip()] = float(value)
    return found or None


def _twice(flag: str, name: str) -> ModelError:
    return ModelError(f"{flag} gives {name} twice. Give it once.")


def priors_of(texts: Sequence[str] | None) -> Any:
    """None, "inla", or ``Priors`` from texts such as "random=HalfNormal(50)"."""
    from longmix.priors import Priors

    stated = [text for text in texts or () if text != "inla"]
    if not stated:
        return "inla" if texts else None
    slots: dict[str, Any] = {}
    for text in stated:
        slot, name, prior = _prior(text)
        earlier = slots.get(slot)
        if slot in slots and (name is None or not isinstance(earlier, dict) or name in earlier):
            raise ModelError(f"--priors gives {slot} twice. Give it once, or once for each name.")
        slots[slot] = prior if name is None else {**slots.get(slot, {}), name: prior}
    return Priors(**slots, base="inla" if "inla" in (texts or ()) else "default")


def _prior(text: str) -> tuple[str, str | None, Any]:
    from longmix import priors
    from longmix.priors.choices import SLOTS

    advice = 'Write "inla", "random=HalfNormal(50)" or "fixed[Days]=Normal(0, sd=5)".'
    if (found := _PRIOR.fullmatch(text)) is None:
        raise ModelError(f"--priors cannot read {text!r}. {advice}")
    slot, name, kind, arguments = found.groups()
    if slot not in SLOTS:
        raise ModelError(f"There is no prior for {slot!r}. {suggestion(slot, SLOTS)}")
    kinds = [k for k in priors.__all__ if k[0].isupper() and k not in ("Prior", "Priors")]
    if kind not in kinds:
        raise ModelError(f"The distribution {kind!r} is not known. {suggestion(kind, kinds)}")
    try:
        call: Any = ast.parse(f"f{arguments or '()'}", mode="eval").body
        keywords = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
        return slot, name, getattr(priors, kind)(*map(ast.literal_eval, call.args), **keywords)
    except (SyntaxError, ValueError, TypeError) as error:
        raise ModelError(f"--priors cannot read the arguments in {text!r}. {advice}") from error
