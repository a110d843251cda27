"""Covariance structures meet the data: learning their occasions."""

from dataclasses import replace
from typing import Any

import numpy as np

from longmix.arrays import Array
from longmix.covariance import (
    MOST_OCCASIONS,
    Occasions,
    Structure,
    great_circle,
    make_structure,
)
from longmix.design import axes
from longmix.design.column import as_labels
from longmix.design.factors import checked_tally
from longmix.design.records import Axis, Factor, Within
from longmix.design.sites import Spread, positions, spread
from longmix.design.summaries import extent, holds_dates, is_categorical
from longmix.design.table import Learnt, Table, bare, label_text
from longmix.errors import DataError, FormulaError, IdentifiabilityError
from longmix.formula import Structured
from longmix.parallel import Chunks

MOST_WALK_STEPS = 1_000_000
MOST_CORRELATIONS = 2_000


def checked_structure(typed: Structured, *, residual: bool) -> Structure:
    """The structure, as yet without occasions, if it suits its place and its index."""
    structure = make_structure(typed.name, typed.options)
    count, name = len(typed.index), typed.name
    if residual and structure.walk:
        raise FormulaError(
            f"A random walk cannot be the residual's structure. Add it to the formula, as in "
            f'f(time, model="{name}", replicate=id).'
        )
    if structure.on_sphere and (count != 2 or structure.index != "space"):
        raise FormulaError(f"{typed.text} needs two coordinates: longitude, then latitude.")
    if not count and structure.index != "optional":
        raise FormulaError(f"{typed.text} needs an index, as in {name}(time | id).")
    if count > 1 and structure.index != "space":
        raise FormulaError(f"{typed.text} has {count} indexes, and {name}() takes one.")
    return structure


def learn_within(
    tables: Chunks[Table], typed: Structured, learnt: Learnt, factor: Factor, *, residual: bool
) -> Within:
    structure = checked_structure(typed, residual=residual)
    axis = _learn_axis(tables, typed, learnt, structure)
    by = () if typed.by is None else checked_tally(tables, typed.by, learnt).used.tolist()
    within = Within(
        text=typed.text,
        structure=structure,
        factor=factor,
        index=tuple(bare(node).text for node in typed.index),
        by=None if typed.by is None else bare(typed.by).text,
        by_labels=tuple(map(label_text, by)),
        axis=axis,
    )
    unique = residual and not structure.allows_ties
    spreads = [part for part in tables.map(spread, typed, learnt, within, unique) if part]
    tied = residual and any(part.tied for part in spreads)
    return _with_occasions(tables, typed, learnt, within, spreads, tied)


def _with_occasions(
    tables: Chunks[Table],
    typed: Structured,
    learnt: Learnt,
    within: Within,
    spreads: list[Spread],
    tied: bool,
) -> Within:
    structure, axis = within.structure, within.axis
    gap = float(np.median([part.gap for part in spreads if part.gap] or [1.0]))
    least = min(gap, *(part.least for part in spreads))
    low = np.min([part.low for part in spreads], axis=0)
    reach = _reach(structure, low, np.max([part.high for part in spreads], axis=0))
    if structure.index == "grid" and gap > axes.MOST_STEPS:
        raise _no_grid(typed)
    if structure.walk and not structure.walk <= reach <= MOST_WALK_STEPS:
        raise DataError(
            f"{typed.text} spans {reach:,.0f} steps, and must span from {structure.walk} to "
            f"{MOST_WALK_STEPS:,}. Use an index of another fineness."
        )
    scale = 1.0 if axis is None else axis.step
    if axis is not None and structure.index in ("line", "space"):
        scale, gap, least, reach = gap, 1.0, least / gap, reach / gap
        axis = axis if structure.on_sphere else replace(axis, step=scale)
    labels = () if axis is None or axis.observed is None else _labels(tables, typed, learnt, axis)
    largest = np.max([part.largest for part in spreads], axis=0)
    even = ~np.any([part.odd for part in spreads], axis=0)
    if not typed.group:
        # One series runs through all the chunks.
        largest[:] = len(labels) or np.sum([part.largest for part in spreads])
        even &= len(spreads) == 1
    listed = _listed_positions(typed, structure, axis)
    occasions = Occasions(
        labels=labels,
        positions=listed,
        scale=scale,
        largest=int(largest.max()),
        gap=gap,
        extent=reach or 1.0,
        least=least,
        tied=tied,
        even=bool(even.all()),
        levels=tuple(zip(largest.tolist(), even.tolist(), strict=True)) if within.by else (),
    )
    structure = replace(structure, occasions=occasions)
    if (count := len(structure.names()) * max(len(within.by_labels), 1)) > MOST_CORRELATIONS:
        if len(within.by_labels) > len(structure.names()):
            raise DataError(
                f"{typed.text} would have {count:,} correlations for the {len(within.by_labels):,} "
                f"levels of {within.by}, and the limit is {MOST_CORRELATIONS:,}. Give by= a column "
                "with a few groups, such as arms, or leave it out."
            )
        raise DataError(
            f"{typed.text} would have {count:,} correlations for its {len(labels)} occasions, and "
            f"the limit is {MOST_CORRELATIONS:,}. Index it by the scheduled visit, or use a "
            "structure with fewer, such as car1 for real times."
        )
    return replace(within, structure=structure, axis=axis)


def _listed_positions(typed: Structured, structure: Structure, axis: Axis | None) -> Array:
    if axis is None or axis.observed is None:
        return np.zeros((max(len(typed.index), 1), 0))
    return positions(axis.observed[None], np.arange(len(axis.observed)), typed, structure, axis)


def _learn_axis(
    tables: Chunks[Table], typed: Structured, learnt: Learnt, structure: Structure
) -> Axis | None:
    if not typed.index:
        return None
    index, kind = typed.index[0], structure.index
    origin = (0.0,) * len(typed.index)
    if kind in ("line", "space") and not structure.on_sphere:
        for node in typed.index:
            if is_categorical(tables, node, learnt):
                raise DataError(
                    f"{typed.text} measures distances, and {bare(node).text} holds categories. "
                    "Give it numbers or dates, or count steps with ar1."
                )
        spans = [extent(tables, node, learnt) for node in typed.index]
        origin = tuple((span.low + span.high) / 2 for span in spans)
    if len(typed.index) > 1:
        return Axis(origin=origin)
    ordered, most = structure.order_matters, None if kind == "grid" else MOST_OCCASIONS
    axis: Axis | None = axes.learn_axis(tables, index, learnt, ordered=ordered, most=most)
    assert axis is not None
    axis = axes.on_grid(axis) if kind == "grid" else replace(axis, origin=origin)
    if axis is None:
        raise _no_grid(typed)
    if axis.observed is not None and len(axis.observed) < 2 and not structure.exchangeable:
        raise IdentifiabilityError(
            f"{typed.text} needs two occasions or more, and {bare(index).text} has one value."
        )
    if axis.observed is not None and len(axis.observed) <= MOST_OCCASIONS:
        return axis
    if structure.heterogeneous or structure.needs_listed_occasions:
        raise DataError(
            f"{typed.text} has parameters for each occasion, and {bare(index).text} has more than "
            f"{MOST_OCCASIONS} values. Index it by the scheduled visit, or use car1 for real times."
        )
    return replace(axis, observed=None)


def _labels(
    tables: Chunks[Table], typed: Structured, learnt: Learnt, axis: Axis
) -> tuple[Any, ...]:
    assert axis.observed is not None
    if axis.levels is not None:
        return tuple(axis.levels[int(place)] for place in axis.observed)
    if holds_dates(tables, typed.index[0], learnt):
        seconds = np.rint(axis.observed * 86_400e3).astype(np.int64)
        return tuple(as_labels(seconds.astype("datetime64[ms]")).tolist())
    return tuple(as_labels(axis.observed).tolist())


def _no_grid(typed: Structured) -> DataError:
    index, unit = bare(typed.index[0]).text, ":".join(node.text for node in typed.group)
    return DataError(
        f"{typed.text} counts whole steps, but the values of {index} lie on no grid. For real "
        f"times use car1({index} | {unit or 'id'}); to count visits, index it by their numbers."
    )


def _reach(structure: Structure, low: Array, high: Array) -> float:
    if structure.on_sphere:
        # No path is longer than one along a meridian and then along the equator.
        return float(great_circle(np.zeros(2), np.array([min((high - low).sum(), 180), 0])))
    return float(np.linalg.norm(high - low))
