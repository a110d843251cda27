"""Notes on fits whose coefficients have the others' names, but not their meaning."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from longmix.design import Design
from longmix.errors import listing
from longmix.results.studies.many_fits import Fits, Meaning

_RESPONSE = "the response"


def meaning_of(design: Design) -> Meaning:
    coding = design.coding
    levels = {name: x.levels for name, x in coding.variables.items() if x.levels}
    if coding.support == "nominal":
        levels[_RESPONSE] = coding.response.categories
    matrices = (coding.fixed, coding.dispersion, coding.zero_inflation)
    dropped = tuple(name for x in matrices if x for name in x.dropped)
    return Meaning(levels, dropped, coding.named_units)


def with_notes(fits: Sequence[Fits], template: Design | None) -> list[Fits]:
    """Each set of fits, noting references and columns that it lacks and another has."""
    meanings = [group.meaning for group in fits if group.meaning]
    if template:
        # Its response is a stand-in.
        levels, dropped, _ = meaning_of(template)
        meanings.append(Meaning({x: levels[x] for x in levels if x != _RESPONSE}, dropped))
    codings: dict[str, Counter[tuple[Any, ...]]] = defaultdict(Counter)
    for meaning in meanings:
        for name, own in meaning.levels.items():
            codings[name][own] += 1
    never = Counter(name for meaning in meanings for name in set(meaning.dropped))

    def notes(group: Fits) -> Iterator[str]:
        assert group.meaning is not None
        yield group.note
        for name, own in group.meaning.levels.items():
            yield _other_reference(name, own, codings[name])
        if lost := [name for name in group.meaning.dropped if never[name] < len(meanings)]:
            yield (
                f"This response's rows cannot estimate {listing(lost)}, so related coefficients "
                "do not mean what the rest of their columns do."
            )

    return [replace(x, note=" ".join(filter(None, notes(x))), meaning=None) for x in fits]


def _other_reference(name: str, own: tuple[Any, ...], codings: Counter[tuple[Any, ...]]) -> str:
    for other in codings:
        if other[0] not in own:
            return f"The reference level of {name} is {own[0]}, since {other[0]} has no rows."
    usual = max(codings, key=codings.__getitem__)
    if own[0] in usual[1:]:
        return f"The reference level of {name} is {own[0]}, where other fits have {usual[0]}."
    return ""
