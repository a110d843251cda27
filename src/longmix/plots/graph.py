"""A model as a directed graph with plates, laid out here so that it needs no other program.

Effects climb a staircase, up and to the right, towards the mean. A plate is the box about its
effects and whatever nests in it, so crossed plates overlap without taking in each other's effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch, Patch, Rectangle

from longmix.plots.sheet import Sheet
from longmix.plots.style import GREY, INK, colour, literal

_RADIUS, _STEP, _PAD, _CAPTION = 0.27, 1.15, 0.14, 0.24
_INCHES, _KEY_LINE = 0.78, 0.24

Point = tuple[float, float]
Box = tuple[float, float, float, float]


class Symbol(NamedTuple):
    """A node's symbol, as Matplotlib's mathematics, and what it stands for, as plain text."""

    math: str
    meaning: str


class Plate(NamedTuple):
    label: str
    effects: Sequence[tuple[Symbol, Symbol]]
    """Each effect, after the parameters of its distribution."""
    holds: Sequence[int] = ()
    """The earlier plates that nest in this one. Every plate holds the rows."""
    drawn: bool = True


@dataclass(frozen=True)
class Graph:
    title: str
    rows: str
    response: Symbol
    mean: Symbol
    coefficients: Symbol | None
    covariates: Symbol | None
    others: Sequence[Symbol]
    """The further parameters of the response."""
    plates: Sequence[Plate]
    bayesian: bool
    note: str = ""


def graphs(models: Sequence[Graph], ax: Any) -> Figure:
    layouts = [_Layout(graph) for graph in models]
    left, right = min(x.box[0] for x in layouts), max(x.box[2] for x in layouts)
    right = max(right, left + (6.4 if len(models) == 1 else 5.0))
    floor, top = min(x.box[1] for x in layouts), max(x.box[3] for x in layouts)
    keys = [x.key(int(11.5 * (right - left - 0.6))) for x in layouts]
    bottom = floor - _KEY_LINE * max(sum(t.count("\n") + 1 for _, t in key) for key in keys) - 0.2
    size = (_INCHES * (right - left), _INCHES * (top - bottom) + 0.3)
    sheet = Sheet(ax, len(models), size=size)
    for axes, layout, key in zip(sheet.axes, layouts, keys, strict=True):
        start = (layout.box[0] + layout.box[2] - (right - left)) / 2
        axes.set(xlim=(start, start + right - left), ylim=(bottom, top), aspect="equal")
        axes.set_axis_off()
        layout.draw(axes)
        y = floor - 0.15
        for math, text in key:
            options: dict[str, Any] = {"fontsize": "small", "in_layout": False}
            axes.text(start + 0.25, y - 0.125, f"${math}$", ha="center", **options)
            axes.text(start + 0.55, y, text, linespacing=1.4, va="top", **options)
            y -= _KEY_LINE * (text.count("\n") + 1)
        sheet.title(axes, layout.graph.title, 3)
    return sheet.finish(*(graph.note for graph in models))


class _Layout:
    """Places in units of about an inch, with the mean at the origin."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: dict[Symbol, tuple[Point, str]] = {graph.mean: ((0, 0), "derived")}
        self.nodes[graph.response] = ((_STEP, 0), "observed")
        self.edges = [(graph.mean, graph.response)]
        if graph.covariates is not None:
            self._add(graph.covariates, (0, -0.85), "given", graph.mean)
        core = _around([_square(place) for place, _ in self.nodes.values()], graph.rows)
        self.boxes = [(core, graph.rows, GREY)]
        effects = self._plates(core)
        tops = [self.nodes[effect][0][1] + _RADIUS for _, effect in effects]
        height = max([*tops, *(box[3] for box, _, _ in self.boxes)]) + 0.55
        kind = "latent" if graph.bayesian else "estimated"
        for parent, effect in effects:
            self._add(parent, (self.nodes[effect][0][0], height), kind, effect)
        if graph.coefficients is not None:
            self._add(graph.coefficients, (0, height), kind, graph.mean)
        first = _STEP - 0.35 if len(graph.others) > 1 else _STEP
        for place, other in enumerate(graph.others):
            self._add(other, (first + 0.7 * place, height), kind, graph.response)
        every = [*(box for box, _, _ in self.boxes), *(_square(p) for p, _ in self.nodes.values())]
        self.box = _around(every, "")

    def key(self, width: int) -> list[tuple[str, str]]:
        return [(node.math, literal(node.meaning, width, 3)) for node in self.nodes]

    def draw(self, ax: Axes) -> None:
        for (x0, y0, x1, y1), label, shade in self.boxes:
            shape = "round,pad=0,rounding_size=0.1"
            ax.add_patch(FancyBboxPatch((x0, y0), x1 - x0, y1 - y0, shape, fill=False, ec=shade))
            text = literal(label, int(10 * (x1 - x0)), 1)
            ax.text(x1 - 0.08, y0 + 0.07, text, ha="right", fontsize="small", color=shade)
        patches = {node: _node(ax, node, *self.nodes[node]) for node in self.nodes}
        for a, b in self.edges:
            ends: dict[str, Any] = {"patchA": patches[a], "patchB": patches[b], "shrinkB": 1}
            style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 11, "color": INK}
            ax.add_patch(FancyArrowPatch(self.nodes[a][0], self.nodes[b][0], **ends, **style))

    def _add(self, node: Symbol, place: Point, kind: str, child: Symbol) -> None:
        self.nodes[node] = (place, kind)
        self.edges.append((node, child))

    def _plates(self, core: Box) -> list[tuple[Symbol, Symbol]]:
        """Place the effects, the first plate's lowest, and box them."""
        effects = [pair for plate in self.graph.plates for pair in plate.effects]
        for step, (_, effect) in enumerate(effects):
            x = -0.3 - _STEP * (len(effects) - step)
            self._add(effect, (x, 1.0 * step), "latent", self.graph.mean)
        boxes: list[Box] = []
        for place, plate in enumerate(self.graph.plates):
            own = [_square(self.nodes[effect][0]) for _, effect in plate.effects]
            x0, y0, x1, y1 = _around([core, *own, *(boxes[k] for k in plate.holds)], plate.label)
            # Crossed plates would share their lower right corner, and write on each other's labels.
            y0 = min([y0, *(box[1] - _CAPTION - 0.06 for box, _, _ in self.boxes)])
            x1 = max([x1, *(box[2] + _PAD for box, _, _ in self.boxes)])
            boxes.append((x0, y0, x1, y1))
            if plate.drawn:
                self.boxes.append((boxes[-1], plate.label, colour(place)))
        return effects


def _node(ax: Axes, node: Symbol, place: Point, kind: str) -> Patch:
    style: dict[str, Any] = {"ec": INK, "zorder": 3}
    style["fc"] = "#CFCFCF" if kind in ("observed", "given") else "white"
    side = 1.7 * _RADIUS
    patch: Patch = Circle(place, _RADIUS, **style)
    if kind in ("given", "estimated"):
        patch = Rectangle((place[0] - side / 2, place[1] - side / 2), side, side, **style)
    ax.add_patch(patch)
    if kind == "derived":
        ax.add_patch(Circle(place, 0.85 * _RADIUS, lw=0.6, **style))
    ax.text(*place, f"${node.math}$", ha="center", va="center_baseline", fontsize="large", zorder=4)
    return patch


def _square(place: Point) -> Box:
    return place[0] - _RADIUS, place[1] - _RADIUS, place[0] + _RADIUS, place[1] + _RADIUS


def _around(boxes: Sequence[Box], caption: str) -> Box:
    low, high = np.min(boxes, axis=0), np.max(boxes, axis=0)
    below = _CAPTION + 0.06 if caption else _PAD
    return low[0] - _PAD, low[1] - below, high[2] + _PAD, high[3] + _PAD
