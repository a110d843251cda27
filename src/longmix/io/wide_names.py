"""Finding the measure and the occasion in the column names of a wide table."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from longmix.errors import listing

_NUMBER = r"-?\d{1,15}(?:\.\d+)?"
_TIME_WORDS = (
    "visit|vis|week|wk|day|month|year|yr|hour|minute|time|wave|session|period|round|occasion|age"
)
_TIME_WORD = re.compile(rf"(?:(?:{_TIME_WORDS})s?|[tvwdm])?", re.IGNORECASE)
# "bp_week12" is (bp, week, 12), and "visit3" is (visit, None, 3).
_NUMBERED = re.compile(
    rf"(.*?)(?:[._ -]((?:{_TIME_WORDS})s?|[tvwdm]))?[._ -]??({_NUMBER})", re.IGNORECASE
)
# "FEV1.2" is (FEV1, "", 2) where it is not (FEV, None, 1.2).
_AFTER_A_DIGIT = re.compile(r"(.*[^\d.][1-9]\d*)()\.(\d{1,15})")
_WORD_AND_NUMBER = re.compile(rf"([^\W\d_]*)[._ -]??({_NUMBER})([^\W\d_]*)")
_ANY_OCCASION = re.compile(
    rf"(?:[._ -]*(?:{_TIME_WORDS})s?|[._ -]+[tvwdm]?)[._ -]*\d[\d._, -]*", re.IGNORECASE
)
_NAMED_OCCASION = re.compile(
    rf"base(line)?|screening|pre|post|before|after|final|end(point)?|follow[._ -]?up"
    rf"|({_TIME_WORDS})s?[._ -]*\d+|\d+[._ -]*({_TIME_WORDS})s?",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_]|p|pat)?id|(u?subj(ect)?|patient|participant|person)[\W_]?(id|no|nr|number)?)"
    r"|.*[a-z](ID|Id)"
)


@dataclass(frozen=True, slots=True)
class Series:
    """Columns whose names differ only in a closing number."""

    stem: str
    word: str
    columns: tuple[str, ...]

    @property
    def nameless(self) -> bool:
        """Whether the names, like "visit3" or "2019", give the occasion but no measure."""
        return _TIME_WORD.fullmatch(self.stem) is not None


def names_identifier(name: str) -> bool:
    """Whether a column's name suggests that it identifies units."""
    return _IDENTIFIER.fullmatch(name) is not None


def find_series(columns: Iterable[object]) -> list[Series]:
    """Every set of two or more columns that differ only in a closing number."""
    matches = filter(None, (_NUMBERED.fullmatch(str(column)) for column in columns))
    read = (match for alike in _by_stem(matches) for match in _without_decimals(alike))
    return [
        Series(alike[0][1], alike[0][2] or "", tuple(match[0] for match in alike))
        for alike in _by_stem(read)
        if len(alike) > 1
    ]


def _by_stem(matches: Iterable[re.Match[str]]) -> Iterable[list[re.Match[str]]]:
    found: dict[tuple[str, str], list[re.Match[str]]] = {}
    for match in matches:
        stem = match[1].casefold() if names_time(match[1]) else match[1]
        found.setdefault((stem, (match[2] or "").casefold()), []).append(match)
    return found.values()


def _without_decimals(alike: list[re.Match[str]]) -> list[re.Match[str]]:
    """FEV1.0 and FEV1.1 as ``to_wide`` writes them, for a measure that ends in a digit.

    The numbers stay decimals after a word of time, or if a whole part is 0 or comes only once.
    """
    dotted = [_AFTER_A_DIGIT.fullmatch(match[0]) for match in alike if "." in match[3]]
    measures = Counter(match and match[1] for match in dotted)
    whole = {match[0] for match in alike if "." not in match[3]}
    timed = alike[0][2] or _TIME_WORD.fullmatch(alike[0][1])
    if timed or None in measures or min(measures.values(), default=0) < 2 or whole - set(measures):
        return alike
    return list(filter(None, dotted))


def names_time(word: str) -> bool:
    """Whether a word is one such as "Week" or "visit". A single letter may be a measure."""
    return len(word) > 1 and _TIME_WORD.fullmatch(word) is not None


def looks_like_occasion(column: str, measure: str) -> bool:
    """Whether a name is ``measure``, which may be empty, and an occasion in any spelling."""
    name, measure = column.casefold(), measure.casefold()
    if not measure and name.startswith("age"):
        return False
    rests = {name.removeprefix(measure), name.removesuffix(measure)} - {name} if measure else {name}
    return any(map(_ANY_OCCASION.fullmatch, rests))


def could_be_occasion(column: str, measures: Iterable[str]) -> bool:
    """Whether a name is one such as "Baseline", or has a measure's among its words."""

    def words(name: str) -> str:
        return re.sub(r"[\W_]+", " ", f" {name.casefold()} ")

    named = _NAMED_OCCASION.fullmatch(column) is not None
    return named or any(words(measure) in words(column) for measure in measures)


def occasions_of(measure: str, columns: Sequence[str], index: str) -> dict[str, str]:
    """The columns that hold ``measure``, each with the text of its occasion.

    After a dot, which is what ``to_wide`` writes, an occasion keeps its label (``FEV1.VIS1``),
    unless that only repeats ``index``. Elsewhere a word that every occasion shares is dropped
    (``bp_week12``), and columns without a number (``bp_baseline``) are covariates.
    """
    parts = {column: part for column in columns if (part := _split(column, measure))}
    marks = Counter(mark for mark, _ in parts.values())
    if not marks:
        return {}
    commonest = max(marks, key=lambda mark: (marks[mark], mark == "."))
    if "" in marks:
        # Beside y0 and y1, y-1 is the occasion before them.
        parts = {c: ("", f"-{r}") if m == "-" else (m, r) for c, (m, r) in parts.items()}
    labels = {
        column: rest
        for column, (mark, rest) in parts.items()
        if mark == commonest or re.fullmatch(_NUMBER, rest)
    }
    numbered = {c: m for c, rest in labels.items() if (m := _WORD_AND_NUMBER.fullmatch(rest))}
    words = {(match[1] + match[3]).casefold() for match in numbered.values()}
    if len(words) == 1 and (word := min(words)):
        # Beside bp_week4, "bp week8" and bpweek12 are visits too. But bpm1 is not bp_m1.
        for column in (column for column in columns if column not in labels):
            joined = column[len(measure) :] if column.startswith(measure) and word[1:] else ""
            match = _WORD_AND_NUMBER.fullmatch(parts[column][1] if column in parts else joined)
            if match and (match[1] + match[3]).casefold() == word:
                labels[column], numbered[column] = match[0], match
    if commonest == ".":
        shared = len(numbered) == len(labels) and words == {index.casefold()}
    else:
        shared = len(numbered) > 1 and len(words) == 1
    return _numbers(numbered, 2) if shared else labels


def _numbers(matches: dict[str, re.Match[str]], group: int) -> dict[str, str]:
    """Each column's number, with a hyphen that only parts it from a word left out.

    That is so in week-1, week-2 and in week-0, week4, but not in week-1, week0 or in Day -1.
    """
    numbers = {column: match[group] for column, match in matches.items()}
    attached = [
        column
        for column, match in matches.items()
        if match[group][0] == "-" and re.search(r"[^._ -]$", match.string[: match.start(group)])
    ]
    if len(attached) == len(numbers) or "-0" in numbers.values():
        numbers |= {column: numbers[column][1:] for column in attached}
    return numbers


def _split(column: str, measure: str) -> tuple[str, str] | None:
    """The separator and the rest of a name that starts or ends with ``measure``."""
    if column.startswith(measure) and (rest := column[len(measure) :]):
        if rest[0] in "._ -" and rest[1:]:
            return rest[0], re.sub(r"^\((.+)\)$", r"\1", rest[1:])
        if re.fullmatch(_NUMBER, rest) and not measure[-1:].isdigit():
            return "", rest
    if column.endswith(measure) and len(rest := column[: -len(measure)]) > 1:
        numbered = _WORD_AND_NUMBER.fullmatch(rest[:-1])
        if rest[-1] in "._ -" and numbered and _TIME_WORD.fullmatch(numbered[1]):
            return "before", rest[:-1]
    return None


def occasions_in(series: Series) -> dict[str, str]:
    """The columns of a series, each with its number."""
    matches = map(_NUMBERED.fullmatch, series.columns)
    return _numbers({match[0]: match for match in matches if match}, 3)


def wide_hint(
    columns: Iterable[object], *missing: str, unit: str | None = None, source: Sequence[str] = ()
) -> str | None:
    """How to reshape a table that lacks the ``missing`` columns because it is wide, if it is.

    Give every missing name, the response first: the one that is no measure names the index.
    ``source`` is the file and its reading options as a command line gave them, if one did.
    """
    names, wanted = [str(column) for column in columns], [str(name) for name in missing]
    measures = {
        name: found
        for name in wanted
        if _is_spread(name, found := occasions_of(name, names, ""), wanted)
    }
    others = [name for name in wanted if name not in measures]
    series = find_series(names)
    nameless, outcome = [one for one in series if one.nameless], ""
    listed = [name for name in names if _NAMED_OCCASION.fullmatch(name)]
    if not measures and not nameless and len(listed) > 1 and len(others) > 1:
        measures = {name: {name: name} for name in listed}
        others, outcome = others[1:], ", where the response is called value"
    elif not measures:
        if len(nameless) != 1 or not others or _is_slip(others, nameless[0], names):
            return None
        measure = next((name for name in others if not _TIME_WORD.fullmatch(name)), "value")
        measures = {measure: occasions_in(nameless[0])}
        others = [name for name in others if name != measure]
    spread = dict.fromkeys(column for found in measures.values() for column in found)
    rest = [name for name in names if name not in spread]
    unit = unit or next(filter(names_identifier, rest), rest[0] if rest else "ID")
    words = [
        one.word or one.stem
        for one in series
        if one.columns[0] in spread and (one.word or (one.nameless and one.stem))
    ]
    index = [*others, *words, "time"][0]
    values = [word for measure in measures for word in ("--values", measure)]
    path, *reading = source or ["DATA"]
    output = "longer.csv" if path.endswith("long.csv") else "long.csv"
    command = ["longmix", "reshape", path, output, "--unit", unit, "--index", index, *values]
    shown = next(iter(measures)) if len(measures) == 1 else list(measures)
    call = f"Use lx.to_long(data, unit={unit!r}, index={index!r}, values={shown!r}), or run"
    return (
        f"The table looks wide, with a column an occasion ({listing(spread, 3)}), and needs a row "
        f"an occasion. {'Run' if source else call} this and then use {output}{outcome}:\n"
        f"  {shlex.join([*command, *reading])}"
    )


def _is_spread(name: str, occasions: dict[str, str], missing: Sequence[str]) -> bool:
    """Whether columns hold ``name`` by occasion: dose_mg and dose_group do not, nor visit1."""
    response = len(missing) > 1 and name == missing[0]
    numbered = sum(any(map(str.isdigit, label)) for label in occasions.values()) > 1
    return len(occasions) > 1 and (response or (numbered and not _TIME_WORD.fullmatch(name)))


def _is_slip(missing: Sequence[str], series: Series, columns: Sequence[str]) -> bool:
    """Whether one misspelt name explains more than covariates such as v1 and v2 do."""
    rest = [column.casefold() for column in set(columns).difference(series.columns)]
    near = get_close_matches(missing[0].casefold(), rest)
    return len(missing) == 1 and (len(series.stem) == 1 or bool(near))
