"""Weights that compare the cells within each group of marginal means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design.table import label_text
from longmix.errors import ModelError, check_choice, listing, suggestion

MOST_CONTRASTS = 10_000


@dataclass(frozen=True, eq=False)
class Contrasts:
    kind: str
    """"pairwise", "control" or "weights"."""
    labels: list[str]
    weights: Array
    """(contrasts, cells in a group)."""


def cell_label(values: Any) -> str:
    """Levels, or a level, as text. A date has its time only if that is not midnight."""
    parts = values if isinstance(values, tuple | list) else [values]
    return " ".join(label_text(part).removesuffix(" 00:00:00") for part in parts)


def read_contrasts(method: Any, control: Any, cells: Sequence[str], sign: str) -> Contrasts:
    """Later cells less earlier ones, or less the control; ``sign`` joins their labels."""
    if isinstance(method, Mapping):
        if control is not None or not method:
            raise ModelError("Named weights need at least one contrast, and take no control=.")
        weights = [_weights(name, value, cells) for name, value in method.items()]
        return Contrasts("weights", [str(name) for name in method], np.array(weights))
    if not isinstance(method, str):
        raise ModelError('Give each set of weights a name, as in {"TRT - PBO": [-1, 1]}.')
    check_choice("method", method, ("pairwise", "control"))
    if len(cells) < 2:
        raise ModelError(
            "There is one mean in each group, and nothing to compare it with. Name a factor "
            'before the bar, as in "arm | visit".'
        )
    earlier, later = _pairs(method, control, cells)
    pairs, places = zip(earlier.tolist(), later.tolist(), strict=True), np.arange(len(cells))
    weights = 1.0 * (later[:, None] == places) - (earlier[:, None] == places)
    return Contrasts(method, [f"{cells[j]} {sign} {cells[i]}" for i, j in pairs], weights)


def _pairs(method: str, control: Any, cells: Sequence[str]) -> tuple[Codes, Codes]:
    if method == "control":
        base = 0 if control is None else _place(control, cells)
        return np.full(len(cells) - 1, base), np.delete(np.arange(len(cells)), base)
    if control is not None:
        raise ModelError('control= goes with contrast("control").')
    if (count := len(cells) * (len(cells) - 1) // 2) > MOST_CONTRASTS:
        raise ModelError(
            f"{len(cells):,} means have {count:,} pairs, and the limit is {MOST_CONTRASTS:,}. Move "
            'a factor after the bar, or use contrast("control").'
        )
    return np.triu_indices(len(cells), 1)


def _place(level: Any, cells: Sequence[str]) -> int:
    label = cell_label(level)
    label = label.capitalize() if set(cells) == {"False", "True"} else label
    if label not in cells:
        raise ModelError(f"{level!r} is not among the levels compared. {suggestion(label, cells)}")
    return cells.index(label)


def _by_level(weights: pd.Series, cells: Sequence[str]) -> bool:
    """Whether the index names levels. Only a default one that names others counts places."""
    index = weights.index
    default = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    return not default or set(map(cell_label, index)) <= set(cells)


def _weights(name: Any, value: Any, cells: Sequence[str]) -> Array:
    """A weight for each cell in order, or for some of them by level."""
    if isinstance(value, Mapping) or (isinstance(value, pd.Series) and _by_level(value, cells)):
        by_place = {_place(level, cells): weight for level, weight in value.items()}
        value = [by_place.get(place, 0.0) for place in range(len(cells))]
    try:
        weights = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        weights = np.zeros(0)
    if weights.shape != (len(cells),) or not np.isfinite(weights).all() or not weights.any():
        raise ModelError(
            f"The contrast {name!r} needs {len(cells)} numbers, not all zero, for "
            f"{listing(cells)}; or a dict of numbers by level."
        )
    return weights
