"""The axes that a plot is drawn on: the user's own, or a grid in a new figure."""

from collections.abc import Sequence
from math import ceil
from typing import Any, cast

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from longmix.errors import ModelError
from longmix.plots.figure import Picture
from longmix.plots.style import Scale, literal

# Inches of a panel, by the number of them; more than these are the smallest.
_SIZES = {1: (6.4, 4.0), 2: (3.7, 3.3), 3: (3.2, 3.1), 4: (3.7, 2.9)}
_SMALLEST = (2.7, 2.2)
_NOTE: dict[str, Any] = {"fontsize": "small", "color": "#555555", "ha": "left", "linespacing": 1.3}


class Sheet:
    """``count`` panels, row by row. ``share`` names the axes that they have in common."""

    def __init__(
        self,
        ax: Any,
        count: int = 1,
        *,
        columns: int | None = None,
        size: tuple[float, float] | None = None,
        share: str = "",
    ) -> None:
        self.columns = min(columns or (2 if count == 4 else 3), count)
        self.size = size or _SIZES.get(count, _SMALLEST)
        self.own, self.share = ax is None, share
        self.axes = self._grid(count) if ax is None else _given(ax, count)
        self.figure = cast(Figure, self.axes[0].figure.figure)
        if not self.own:
            box = self.axes[0].bbox
            self.size = (box.width / self.figure.dpi + 0.6, box.height / self.figure.dpi + 0.6)

    def mark(self, x: Scale | None, y: Scale | None) -> None:
        """Give every panel these scales, and name them along the bottom and the left."""
        tall = self.own and len(self.axes) > 2 * self.columns
        for place, ax in enumerate(self.axes):
            lowest = not self.own or place + self.columns >= len(self.axes)
            leftmost = not self.own or place % self.columns == 0
            if x is not None:
                x.mark(ax.xaxis, self.size[0] - 0.3, lowest)
                ax.tick_params(labelbottom=lowest or "x" not in self.share)
            if y is not None:
                y.mark(ax.yaxis, self.size[1], leftmost and not tall)
        if y is not None and tall:
            self.figure.supylabel(literal(y.name, 60), fontsize="medium")

    def title(self, ax: Axes, text: object, lines: int = 2) -> None:
        size, letters = ("medium", 11) if self.size[0] > 2 else ("small", 12)
        # Without y, Matplotlib measures the whole panel at every draw to place the title.
        place: dict[str, Any] = {"y": 1, "pad": 4} if self.own else {"pad": 4}
        ax.set_title(literal(text, int(letters * self.size[0]), lines), fontsize=size, **place)

    def legend(self, entries: Sequence[tuple[Any, str]]) -> None:
        """A key above the panels, or inside the user's first axes."""
        handles, labels = zip(*entries, strict=True)
        labels = tuple(literal(label, 70) for label in labels)
        options: dict[str, Any] = {"frameon": False, "fontsize": "small", "handlelength": 2.4}
        # Matplotlib leaves out a label that starts with an underscore, so those are set after.
        blanks = ["x"] * len(labels)
        if self.own:
            longest = max(len(line) for label in labels for line in label.split("\n"))
            room = 14 * self.figure.get_figwidth()
            fitting = sum(len(label) + 9 for label in labels) <= room
            across = len(labels) if fitting else max(int(room / (longest + 9)), 1)
            rows = ceil(len(labels) / across)
            options |= {"loc": "outside upper center", "ncols": ceil(len(labels) / rows)}
            legend = self.figure.legend(handles, blanks, **options)
            self._grow(0.22 * rows)
        else:
            legend = self.axes[0].legend(handles, blanks, **options)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)

    def finish(self, *notes: str) -> Figure:
        """The figure, with the notes beneath it."""
        width = self.figure.get_figwidth() if self.own else self.size[0]
        if note := literal(" ".join(dict.fromkeys(filter(None, notes))), int(15.5 * width), 8):
            if self.own:
                self.figure.supxlabel(note, x=0.01, **_NOTE)
                self._grow(0.16 * (note.count("\n") + 1))
            else:
                ax = self.axes[-1]
                place: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "va": "top"}
                ax.annotate(note, (0, 0), (0, -4), textcoords="offset points", **place, **_NOTE)
        if self.own and rcParams["text.parse_math"] and not rcParams["text.usetex"]:
            return self.figure
        owners: Sequence[Artist] = [self.figure] if self.own else self.axes
        for text in (found for owner in owners for found in owner.findobj(Text)):
            # Whatever the user's settings, labels are escaped for Matplotlib and never reach TeX.
            text.set(usetex=False, parse_math=True)
        return self.figure

    def _grid(self, count: int) -> list[Axes]:
        rows = ceil(count / self.columns)
        inches = (self.size[0] * self.columns + 0.3, self.size[1] * rows + 0.2)
        figure = Picture(figsize=inches, layout=ConstrainedLayoutEngine(h_pad=0.06, w_pad=0.08))
        shared = {"sharex": "x" in self.share, "sharey": "y" in self.share}
        axes = list(figure.subplots(rows, self.columns, squeeze=False, **shared).flat)  # type: ignore[call-overload]
        for ax in axes[count:]:
            ax.remove()
        for ax in axes[:count]:
            ax.spines[["top", "right"]].set_visible(False)
        return axes[:count]

    def _grow(self, inches: float) -> None:
        self.figure.set_figheight(self.figure.get_figheight() + inches)


def _given(ax: Any, count: int) -> list[Axes]:
    axes = list(np.ravel(np.asarray(ax, object)))
    if not all(isinstance(one, Axes) for one in axes):
        raise ModelError("ax= must be Matplotlib axes, such as those from plt.subplots().")
    if len(axes) < count:
        raise ModelError(
            f"This plot has {count} panels, and ax= gives {len(axes)}. Pass a list of {count} "
            "axes, or leave out ax=."
        )
    return axes[:count]
