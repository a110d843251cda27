"""The index of a structure or a lag: its order, its grid, and each row's place on it."""

from typing import Any

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.design.factors import checked_tally, level_codes
from longmix.design.records import Axis
from longmix.design.summaries import distinct, is_categorical
from longmix.design.table import Learnt, Table, bare, label_text
from longmix.errors import DataError, listing
from longmix.formula import Node, quote
from longmix.io.labels import embedded_numbers
from longmix.parallel import Chunks

MOST_STEPS = 10_000
"""The most steps of a grid between neighbouring values."""
_OFF_GRID = 2e-5
_ROUNDING = 1e-15


def learn_axis(
    tables: Chunks[Table], index: Node, learnt: Learnt, *, ordered: bool, most: int | None
) -> Axis:
    """The levels and the observed values, if those are no more than ``most``."""
    if not is_categorical(tables, index, learnt):
        values = distinct(tables, index, learnt, most)
        if values is not None and len(values):
            # 0.1 + 0.2 and 0.3 are one occasion.
            values = values[np.append(True, np.diff(values) > _noise(values))]
        return Axis(observed=values)
    found = checked_tally(tables, index, learnt)
    if found.kind == "category":
        return Axis(tuple(found.levels.tolist()), np.flatnonzero(found.counts).astype(float))
    labels = found.used.tolist()
    if ordered and found.kind == "text":
        _check_ordered(bare(index).text, labels)
    return Axis(tuple(labels), np.arange(len(labels), dtype=float))


def _check_ordered(name: str, labels: list[str]) -> None:
    numbers = embedded_numbers(labels) if len(labels) > 1 else np.zeros(1)
    if numbers is None or len(set(numbers)) < len(numbers):
        example = ", ".join(f'"{label}"' for label in labels[:3])
        example += ", ..." if len(labels) > 3 else ""
        raise DataError(
            f"The order of {name} is not known: it has {listing(map(repr, labels), 5)}. Write "
            f"factor({quote(name)}, levels=c({example})) with the labels in their order, or make "
            "the column a number, a date or a pandas Categorical."
        )


def on_grid(axis: Axis) -> Axis | None:
    """The axis with the longest step that divides every gap; None if it lies on no grid."""
    values = axis.observed
    assert values is not None
    step = 1.0 if axis.levels is not None or len(values) < 2 else _common_step(values)
    if step is None:
        return None
    return Axis(axis.levels, values, (float(values[0]) if len(values) else 0.0,), step)


def _common_step(values: Array) -> float | None:
    """The least gap, cut into as few equal parts as make every gap whole."""
    gaps, offsets, parts = np.diff(values), values - values[0], 1
    while offsets[-1] < 1e10 * gaps.min() / parts:
        ratios = gaps / gaps.min() * parts
        # The step comes from the whole span, so that rounding in the least gap does not add up.
        step = offsets[-1] / np.rint(ratios).sum()
        if _is_whole(offsets / step, parts).all():
            return float(step)
        broken = ratios[~_is_whole(ratios, parts)]
        finer = np.arange(2, MOST_STEPS // parts + 1)
        mends = _is_whole(broken.min() * finer, parts * finer) if len(broken) else finer < 0
        if not mends.any():
            break
        parts *= int(finer[mends.argmax()])
    return None


def _is_whole(steps: Array, parts: int | Codes) -> Mask:
    # A fine grid passes near any number, so it must pass nearer to count.
    return np.abs(steps - np.rint(steps)) <= _OFF_GRID / parts


def axis_values(table: Table, index: Node, learnt: Learnt, axis: Axis) -> Array:
    if axis.levels is None:
        return table.numbers(index, learnt)
    return level_codes(table, index, learnt, axis.levels).astype(float)


def grid_steps(values: Array, index: Node, axis: Axis) -> Array:
    steps = (values - axis.origin[0]) / axis.step
    whole = np.rint(steps)
    off = np.abs(steps - whole) > 2 * _OFF_GRID
    if off.any():
        raise DataError(
            f"{index.text}={values[off][0]:g} is not on the fitted grid, which has steps of "
            f"{axis.step:g} from {axis.origin[0]:g}. Use a time on it, or a model for real "
            "times such as car1."
        )
    return whole


def observed_places(values: Array, observed: Array) -> Codes:
    """Each value's place in ``observed``, or -1."""
    noise = 2 * _noise(observed)
    found = np.minimum(observed.searchsorted(values - noise), len(observed) - 1)
    found[np.abs(observed[found] - values) > noise] = -1
    return found


def _noise(values: Array) -> float:
    return _ROUNDING * float(np.abs(values[[0, -1]]).max())


def order_within(group: Codes, values: Array) -> Codes | slice:
    """The order by group, then value. Sorting packed integers is far quicker than lexsort."""
    later = (group[1:] > group[:-1]) | ((group[1:] == group[:-1]) & (values[1:] >= values[:-1]))
    if later.all():
        return slice(None)
    by_value, n = np.argsort(values), len(values)
    return by_value[np.sort(group[by_value] * n + np.arange(n)) % n]


def described(table: Table, nodes: tuple[Node, ...], learnt: Learnt, row: int) -> str:
    """One row's values, as in "id=7, week=2"."""
    words = []
    for node in nodes:
        column = table.column(node, learnt).take(np.array([row])).labelled()
        assert column.levels is not None
        label: Any = column.levels[column.values].tolist()[0]
        words.append(f"{bare(node).text}={label_text(label)}")
    return ", ".join(words)
