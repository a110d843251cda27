"""The order of text labels, and labels that are probably mistakes.

The checks take a column's distinct labels. A ``remedy`` is a clause that says how to mean
them as they are, such as "write factor(x)".
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.errors import DataError, listing

YES, NO = {"yes", "y", "true"}, {"no", "n", "false"}

_MANY = 500
# "01" to "12", or "10 mg" and "20 mg", are categories. More than this many are measurements.
_MOST_NUMERALS = 12
_DIGITS = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_NUMERALS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?\0)++")
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_PLAIN = re.compile(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
_NUMERAL = r"[-+−]?[.,]?\d[\d.,'’\s]*+(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"\s*[-(]?[$€£¥]?\s?{_NUMERAL}[%$€£*)-]?\s*")
_CENSORED = re.compile(rf"\s*[<>≤≥]=?\s*{_NUMERAL}\s*")
_QUANTITY = re.compile(rf"\s*{_NUMERAL}(\D{{1,10}})")


def printed(value: Any) -> str:
    """A value as a user would type it: the float 7.0 is 7."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def embedded_numbers(labels: Sequence[str]) -> Array | None:
    """The numbers in labels such as "Week 2" and "Week 12", if they differ in nothing else."""
    least, most = min(labels), max(labels)
    shared = next((i for i, letter in enumerate(least[:200]) if letter != most[i]), len(least))
    # A hyphen is a sign at the start or after a space, dot or underscore, and else a separator.
    prefix = re.sub(r"(?:(?<![^\s._])-)?(?:[0-9]+\.?[0-9]*)?$", "", least[: min(shared, 200)])
    first = re.match(r"-?[0-9]{1,200}(?:\.[0-9]+)?", labels[0][len(prefix) :])
    if first is None:
        return None
    suffix = labels[0][len(prefix) + first.end() :]
    numerals = "\0".join([*labels, prefix])[len(prefix) :].split(f"{suffix}\0{prefix}")
    if len(numerals) != len(labels) + 1 or not _NUMERALS.fullmatch("\0".join(numerals)):
        return None
    return np.fromiter(map(float, numerals), float, len(labels))


def text_order(labels: list[str]) -> Codes:
    """The order that sorts labels, with the numbers in them compared as numbers."""
    # Many labels of one length are padded identifiers, which sort rightly as text.
    padded = len(labels) < 2 or (len(labels) > _MANY and len(set(map(len, labels))) == 1)
    if not padded and (numbers := embedded_numbers(labels)) is not None:
        order = np.argsort(numbers)
        if np.diff(numbers[order]).all():
            return order
    order = np.array(sorted(range(len(labels)), key=labels.__getitem__), dtype=np.intp)
    return order if padded else order[_by_numbers([labels[at] for at in order.tolist()])]


def _by_numbers(labels: list[str]) -> Codes:
    """An order in which labels of one pattern trade places by their numbers, and the rest stay."""
    text = "\0".join(labels)
    if text.count("\0") >= len(labels):
        return _by_numbers([label.replace("\0", "\1") for label in labels])
    numbers = np.fromiter(map(float, _DIGITS.findall(text)), float)
    if len(numbers) < 2:
        return np.arange(len(labels))
    # Many labels have one shape, such as "site00-0000", and several shapes have one pattern.
    shape, shapes = pd.factorize(np.array(text.translate(_AS_ZEROS).split("\0"), object))
    patterns = np.array([_DIGITS.sub("0", each) for each in shapes], object)
    pattern = pd.factorize(patterns)[0][shape]
    count = np.array([each.count("0") for each in patterns])[shape]
    first, order = np.cumsum(count) - count, np.arange(len(labels))
    for k in np.unique(count[count > 0]):
        rows = np.flatnonzero(count == k)
        keys = [*numbers[first[rows] + np.arange(k)[::-1, None]], pattern[rows]]
        order[rows[np.argsort(pattern[rows], kind="stable")]] = rows[np.lexsort(keys)]
    return order


def merged_categories(name: str, parts: Sequence[pd.CategoricalDtype]) -> Any:
    """The type of a column that comes in parts: categories in the one order that fits them all.

    Where there is no such order, unordered categories become plain objects.
    """
    first, ordered = parts[0].categories, any(part.ordered for part in parts)
    if all(part.categories.equals(first) for part in parts):
        return pd.CategoricalDtype(first, ordered)
    orders = [part.categories for part in parts]
    labels = first.append(orders[1:]).unique()
    # Left to itself pandas sorts categories, and would have sorted those of the whole.
    sortable = labels.dtype.kind in "iuf" or not (ordered or "mixed" in labels.inferred_type)
    if sortable and all(order.is_monotonic_increasing for order in orders):
        return pd.CategoricalDtype(labels.sort_values(), ordered)
    if (merged := _only_order(orders)) is not None:
        return pd.CategoricalDtype(merged, ordered)
    if ordered:
        raise DataError(
            f"The parts of {name} do not settle one order for {listing(map(repr, labels), 8)}. "
            "Give them all the same ordered categories."
        )
    return np.dtype(object)


def _only_order(orders: list[pd.Index]) -> list[Any] | None:
    """The order that keeps each of ``orders``, or None if there are none or several."""
    steps = {step for order in orders for step in pairwise(order)}
    sorter = TopologicalSorter[Any]({label: () for order in orders for label in order})
    for earlier, later in steps:
        sorter.add(later, earlier)
    try:
        merged = list(sorter.static_order())
    except CycleError:
        return None
    return merged if steps.issuperset(pairwise(merged)) else None


def check_spelling(name: str, labels: Iterable[Any], remedy: str) -> None:
    """Refuse labels that differ only in case, spacing, width or a closing full stop."""
    seen: dict[str, str] = {}
    for label in labels:
        if not isinstance(label, str):
            continue
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        if (other := seen.setdefault(key, label)) != label:
            how = "case" if other.casefold() == label.casefold() else "case, spacing or punctuation"
            raise DataError(
                f"{name} has the labels {other!r} and {label!r}, which differ only in {how}. "
                f"Spell them alike, or {remedy} if they are distinct."
            )


def looks_numeric(labels: Sequence[str], counts: Codes | None = None) -> bool:
    """Whether text looks like measurements, such as 1,5, <0.5 or 12%. ``counts`` are its rows."""
    numeric = np.array([_NUMBER.fullmatch(label) is not None for label in labels])
    if not numeric.any():
        units = Counter(found[1] for label in labels if (found := _QUANTITY.fullmatch(label)))
        return max(units.values(), default=0) > max(_MOST_NUMERALS, len(labels) / 2)
    if numeric.all():
        return len(labels) > _MOST_NUMERALS or not all(label.isdigit() for label in labels)
    most_rows = counts is not None and counts[numeric].sum() >= counts.sum() / 2
    return bool(numeric.mean() >= 0.5 or most_rows or any(map(_CENSORED.fullmatch, labels)))


def check_not_numbers(name: str, labels: Sequence[str], counts: Codes | None, remedy: str) -> None:
    """Refuse text that looks like measurements, which as a factor would give a wrong model."""
    if not looks_numeric(labels, counts):
        return
    otherwise = f"or {remedy} if its values are labels"
    if odd := strays(labels):
        raise DataError(
            f"{name} holds numbers and also {listing(map(repr, odd), 3)}. Replace such text by a "
            f"number, read it as missing with na= (--na), {otherwise}."
        )
    raise DataError(
        f"{name} holds numbers stored as text. Convert it, read it with numeric= (--numeric), "
        f"{otherwise}."
    )


def censored_among_numbers(labels: Sequence[Any]) -> list[Any]:
    """Labels such as <0.5, if the others are too many plain numbers to be a scale's steps."""
    odd = strays(labels)
    return [x for x in odd if _CENSORED.fullmatch(str(x))] if len(labels) - len(odd) > 7 else []


def strays(labels: Iterable[Any]) -> list[Any]:
    """The labels that are not plain numbers."""
    return [label for label in labels if not _PLAIN.fullmatch(str(label))]
