"""Colours, labels and the meaning of an axis."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from longmix.arrays import Array, Codes
from longmix.tables.formatting import printable

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's, without the yellow that vanishes on white."""
BLUE, ORANGE = COLOURS[:2]
INK, GREY, PALE = "#222222", "#767676", "#D0D0D0"

_MARKERS = ("o", "s", "^", "D", "v", "P")
_DASHES = ("-", (0, (5, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1.2, 1.2)))
_MOST_TICKS = 12


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def marker(place: int) -> str:
    return _MARKERS[place % len(_MARKERS)]


def stroke(place: int) -> dict[str, Any]:
    """A line that differs from its neighbours in dashes too, for print in grey."""
    return {"color": colour(place), "linestyle": _DASHES[place % len(_DASHES)]}


def opacity(count: float, solid: float) -> float:
    """Fainter as there are more than ``solid`` marks, so that their density shows."""
    return float(np.clip((solid / max(count, 1)) ** 0.6, 0.08, 0.8))


def literal(label: object, width: int = 48, lines: int = 2) -> str:
    """A user's text, wrapped and cut short, with no dollar sign left to start mathematics."""
    text = printable(label)
    if lines == 1 and len(text) > width:
        # Labels that stand in a row mostly differ at their ends.
        text = f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"
    # A formula without spaces breaks at its operators, not inside a name.
    text = re.sub(
        rf"\S{{{width + 1},}}", lambda x: re.sub(r"(?<=[\w)])([~+*])(?=[\w(])", r" \1 ", x[0]), text
    )
    pieces = textwrap.wrap(text, width, break_on_hyphens=False)
    text = "\n".join(pieces[:lines]).replace("$", r"\$")
    return f"{text}…" if len(pieces) > lines else text


class _RoundTicks(MaxNLocator):
    """Matplotlib's ticks, but fewer where their labels would run together over so many inches."""

    def __init__(self, inches: float, whole: bool) -> None:
        super().__init__("auto", steps=[1, 2, 5, 10], integer=whole)
        self.letters = 11 * inches

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        width = 1 + max(len(f"{x:.7g}") for x in ticks)
        if width * (len(ticks) - 2) <= self.letters:
            return ticks
        even = np.rint(ticks / (ticks[1] - ticks[0])) % 2 == 0
        # One tick alone gives no scale.
        return ticks[even if (even & (vmin <= ticks) & (ticks <= vmax)).sum() > 1 else ~even]


@dataclass(frozen=True)
class Scale:
    """What the numbers along an axis mean."""

    name: str
    labels: Sequence[str] = ()
    """If given, the numbers are places in it."""
    dates: bool = False
    """Whether they are days since 1970."""
    ticks: Sequence[float] = ()
    """The values in use, where they are few."""

    def place(self, values: Any) -> Any:
        values = np.asarray(values, float)
        return values + date2num(np.datetime64("1970-01-01")) if self.dates else values

    def mark(self, axis: Axis, inches: float, named: bool = True) -> None:
        """Set the ticks of an axis of about this length, and its label if ``named``."""
        room, across = max(int(2.4 * inches), 3), axis.axis_name == "x"  # type: ignore[attr-defined]
        if named:
            axis.set_label_text(literal(self.name, int(12 * inches)))
        if len(self.labels):
            mark_labels(axis, self.labels, inches, across)
        elif self.dates:
            locator = AutoDateLocator(minticks=2, maxticks=max(room // 2, 5))
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator))
        elif self._ticks_fit(room):
            axis.set_ticks(list(self.ticks), [f"{x:g}".replace("-", "−") for x in self.ticks])
        else:
            whole = bool(len(self.ticks)) and not np.mod(self.ticks, 1).any()
            axis.set_major_locator(_RoundTicks(inches if across else np.inf, whole))

    def _ticks_fit(self, room: int) -> bool:
        if not 1 < len(self.ticks) <= min(room, _MOST_TICKS):
            return False
        longest = max(len(f"{x:g}") for x in self.ticks)
        return longest < 6 and np.diff(self.ticks).min() > np.ptp(self.ticks) * longest / (4 * room)


def window_labels(time: Array, window: Codes, scale: Scale) -> pd.Index:
    """Short names for windows of time: the median time in each."""
    middles = pd.Series(time).groupby(window).quantile(0.5, interpolation="lower").to_numpy()
    if len(scale.labels):
        names = [scale.labels[int(x)] for x in middles]
    elif scale.dates:
        names = np.floor(middles).astype(np.int64).astype("datetime64[D]").astype(str).tolist()
    else:
        places = max(1 - int(np.floor(np.log10(np.ptp(middles) / len(middles) * 2 or 1))), 0)
        names = [f"{x:z.{places}f}".replace("-", "−") for x in middles]
    return pd.Index(names, name=f"{scale.name} (windows)")


def mark_labels(axis: Axis, labels: Sequence[Any], inches: float, across: bool) -> None:
    """Label places 0, 1, ..., thinned and slanted as far as the room requires."""
    step = ceil(len(labels) / max(int(inches * (4 if across else 6)), 2))
    shown = labels[::step]
    letters = int(12.5 * inches / len(shown)) - 1
    texts = [literal(label, 24, 1) for label in shown]
    crowded = across and max(map(len, texts)) > letters
    if across and letters >= 14:
        texts, crowded = [literal(label, letters, 3) for label in shown], False
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    axis.set_ticks(range(0, len(labels), step), texts, **slant)


@dataclass(frozen=True)
class Scene:
    """The axes and groups of a plot over time. Its tables give groups as places in ``groups``."""

    time: Scale
    response: Scale
    by: str = ""
    groups: Sequence[str] = ("",)
