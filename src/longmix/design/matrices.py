"""Model matrices: learning their working columns, and filling them in for a chunk."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from longmix.arrays import Array, Mask, row_products
from longmix.design import written
from longmix.design.orthogonal import Rotation, from_gram, from_triangle
from longmix.design.records import Block, Columns
from longmix.design.table import Learnt, Table, bare, inputs, row_count
from longmix.design.written import MOST_COLUMNS, Writer, levels_key
from longmix.errors import DataError, ModelError
from longmix.formula import Terms, term_label
from longmix.parallel import Chunks, add_up

MOST_EFFECTS = 100
_SAMPLE = 1_000


def learn_columns(
    tables: Chunks[Table],
    terms: Terms,
    learnt: Learnt,
    *,
    rotate: bool = True,
    most: int = MOST_COLUMNS,
) -> Columns:
    """The columns of some terms. Without ``rotate`` they are only scaled."""
    blocks = written.lay_out(terms, learnt)
    sizes = tables.map(row_count)
    _check_size(blocks, learnt, sizes, most)
    names, owners = _named(blocks, learnt)
    _check_names(names)
    shift, rotation = _rotation(tables, blocks, learnt, names, owners, rotate)
    return rotated_columns(terms, blocks, learnt, shift, rotation)


def _named(blocks: tuple[Block, ...], learnt: Learnt) -> tuple[list[str], list[Block]]:
    """Each written column's name, and its block."""
    each = [written.names(block, learnt) for block in blocks]
    owners = [block for block, own in zip(blocks, each, strict=True) for _ in own]
    return [name for own in each for name in own], owners


def rotated_columns(
    terms: Terms, blocks: tuple[Block, ...], learnt: Learnt, shift: Array | None, rotation: Rotation
) -> Columns:
    """The record of some terms' columns, once their rotation is known."""
    names, owners = _named(blocks, learnt)
    kept = rotation.kept
    places: dict[str, list[int]] = {term_label(term): [] for term in terms.terms}
    for place, j in enumerate(kept):
        places[owners[j].term].append(place)
    return Columns(
        names=tuple(names[j] for j in kept),
        basis=_unshifted(reduce(np.matmul, rotation.steps), shift)[list(kept)],
        terms={label: tuple(own) for label, own in places.items()},
        dropped=tuple(names[j] for j in sorted(set(range(len(names))).difference(kept))),
        factors={term_label(term): tuple(factor.text for factor in term) for term in terms.terms},
        variables={term_label(term): tuple(x.text for x in inputs(term)) for term in terms.terms},
        categorical=tuple(factor.text for factor in terms.factors if levels_key(factor) in learnt),
        all_names=tuple(names),
        kept=kept,
        null_space=_unshifted(rotation.null_space, shift),
        blocks=blocks,
        shift=shift,
        steps=rotation.steps,
    )


def without_intercept(columns: Columns) -> Columns:
    """The other columns, which being orthogonal to the intercept are centred."""
    basis = columns.basis[1:, 1:]
    terms = {label: tuple(j - 1 for j in own) for label, own in list(columns.terms.items())[1:]}
    return replace(
        columns,
        names=columns.names[1:],
        basis=basis,
        centre=-columns.basis[0, 1:] @ np.linalg.inv(basis),
        terms=terms,
        factors={label: columns.factors[label] for label in terms},
        variables={label: columns.variables[label] for label in terms},
        kept=columns.kept[1:],
        steps=(*columns.steps[:-1], columns.steps[-1][:, 1:]),
    )


def working_matrix(table: Table, columns: Columns, learnt: Learnt) -> Array:
    """(n, p), each column contiguous."""
    if columns.names == columns.all_names and _only_ones(columns.blocks):
        return np.ones((table.n, 1), order="F")
    out = np.empty((len(columns.names), table.n))
    *early, last = columns.steps
    with np.errstate(all="ignore"):
        for rows, block in Writer(table, columns.blocks, learnt).runs(columns.shift):
            for step in early:
                block = step.T @ block
            np.matmul(last.T, block, out=out[:, rows])
    return out.T


def written_matrix(table: Table, columns: Columns, learnt: Learnt) -> Array:
    """(n, P), with the redundant columns."""
    with np.errstate(all="ignore"):
        return Writer(table, columns.blocks, learnt).write(slice(None)).T


def estimable(columns: Columns, rows: Array) -> Mask:
    """Which combinations of all written columns, (..., P), lie in the span of the fit's rows."""
    assert columns.null_space is not None
    null, units = columns.null_space, np.zeros(len(columns.all_names))
    allowed = 1e-13 * np.abs(rows) @ np.abs(null)
    # Rounding in a null vector is relative to its largest part, with columns in their own units
    # and measured from among the data.
    units[:1] = columns.centre is not None
    units[list(columns.kept)] = np.abs(columns.basis.diagonal())
    if columns.shift is not None:
        rows, null = rows - rows[..., :1] * columns.shift, _unshifted(null, -columns.shift)
    largest = (np.abs(null[units > 0]) / units[units > 0, None]).max(axis=0, initial=0)
    allowed = allowed + 1e-6 * np.abs(rows) @ (np.abs(null) + np.outer(units, largest))
    return np.asarray((np.abs(rows @ null) <= allowed).all(axis=-1))


def _rotation(
    tables: Chunks[Table],
    blocks: tuple[Block, ...],
    learnt: Learnt,
    names: list[str],
    owners: list[Block],
    rotate: bool,
) -> tuple[Array | None, Rotation]:
    P = len(names)
    if not P or _only_ones(blocks):
        return None, Rotation(tuple(range(P)), (np.eye(P),), np.zeros((P, 0)))
    shift, n = None, sum(tables.map(_copies))
    if rotate and not blocks[0].factors:
        # Any point among the data will do: the intercept takes up what is left of the mean.
        sums = add_up(tables.map(_sample_sums, blocks, learnt))
        shift = np.append(0.0, sums[1:] / sums[0])
    gram = add_up(tables.map(_gram, blocks, learnt, shift, None)) / n
    squares = gram.diagonal()
    for j in np.flatnonzero(~(squares < 1e280) | ((squares > 0) & (squares < 1e-280))):
        raise DataError(f"{names[j]} is too large or too small to compute with. Change its units.")
    if not rotate:
        used = squares > 0
        step = np.eye(P)[:, used] / np.sqrt(squares[used])
        return None, Rotation(tuple(np.flatnonzero(used).tolist()), (step,), np.eye(P)[:, ~used])
    sizes = np.sqrt(squares) + (0 if shift is None else np.abs(shift))
    if (np.sqrt(squares) > 1e-12 * sizes).all() and (rotation := from_gram(gram)):
        return shift, rotation
    R = np.linalg.qr(np.vstack(tables.map(_triangle, blocks, learnt, shift)), mode="r") / n**0.5
    # Recorded columns that agree to seven digits are one column, as in R. Products and powers
    # of a variable far from zero can be closer than that, and still distinct.
    recorded = [shift is not None and [x.kind for x in own.factors] == ["name"] for own in owners]

    def gram_after(step: Array) -> Array:
        return add_up(tables.map(_gram, blocks, learnt, shift, step)) / n

    return shift, from_triangle(R, sizes, np.where(recorded, 1e-7, 1e-11), gram_after)


def _only_ones(blocks: tuple[Block, ...]) -> bool:
    return len(blocks) == 1 and not blocks[0].factors


def _unshifted(matrix: Array, shift: Array | None) -> Array:
    """The same combinations of the columns as written, the first of which is the intercept."""
    if shift is None:
        return matrix
    return np.concatenate([matrix[:1] - shift @ matrix, matrix[1:]])


def _copies(table: Table) -> float:
    return table.n if table.copies is None else float(table.copies.sum())


def _counted_runs(table: Table, writer: Writer, shift: Array | None) -> Iterator[Array]:
    """Runs of written columns, whose products count every copy of a row."""
    for rows, block in writer.runs(shift):
        yield block if table.copies is None else block * np.sqrt(table.copies[rows])


def _sample_sums(table: Table, blocks: tuple[Block, ...], learnt: Learnt) -> Array:
    with np.errstate(all="ignore"):
        return Writer(table, blocks, learnt).write(slice(0, None, table.n // _SAMPLE + 1)).sum(1)


def _gram(
    table: Table, blocks: tuple[Block, ...], learnt: Learnt, shift: Array | None, step: Array | None
) -> Array:
    writer = Writer(table, blocks, learnt)
    gram = np.zeros((writer.width if step is None else step.shape[1],) * 2)
    with np.errstate(all="ignore"):
        for block in _counted_runs(table, writer, shift):
            block = block if step is None else step.T @ block
            gram += row_products(block)
    return gram


def _triangle(
    table: Table, blocks: tuple[Block, ...], learnt: Learnt, shift: Array | None
) -> Array:
    writer = Writer(table, blocks, learnt)
    R: Any = np.zeros((0, writer.width))
    for block in _counted_runs(table, writer, shift):
        R = np.linalg.qr(np.hstack([R.T, block]).T, mode="r")
    return R


def _check_names(names: list[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"Two coefficients would both be called {twice!r}. Rename a column.")


def _check_size(blocks: tuple[Block, ...], learnt: Learnt, sizes: list[int], most: int) -> None:
    factors = [factor for block in blocks for factor in block.factors]
    widths = [written.factor_width(factor, learnt) for factor in factors]
    count = sum(written.width(block, learnt) for block in blocks)
    if count > most:
        problem = f"{count:,} columns, and the limit is {most:,}"
    elif max(widths, default=0) >= sum(sizes) > MOST_EFFECTS:
        problem = "a column for every row"
    elif (size := 8 * max(sizes) * count) > 2**27 and size > _memory() / 2:
        problem = f"{count:,} columns, which need {size / 1e9:.1f} GB: over half of the memory"
    else:
        return
    widest = factors[int(np.argmax(widths))]
    remedy = "Use fewer terms."
    if (levels := learnt.get(levels_key(widest))) and len(levels.labels) ** 2 > count:
        remedy = (
            f"{widest.text} has {len(levels.labels):,} levels. If it identifies units, take it "
            f"out and write (1 | {bare(widest).text}) in the main formula; if it is a measurement, "
            "convert it to numbers."
        )
    raise ModelError(f"The terms expand to {problem}. {remedy}")


def _memory() -> float:
    if not hasattr(os, "sysconf"):
        return 16e9
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
