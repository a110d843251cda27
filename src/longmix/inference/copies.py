"""Rows that stand for several, in a model without units: each copy is then independent."""

from collections.abc import Iterator

import numpy as np

from longmix.arrays import Array
from longmix.design import Design, Factor
from longmix.inference.leverages import Batch
from longmix.inference.units import Units


def whole_copies(design: Design, factor: Factor | None) -> Array | None:
    """The number of each row. None for units, and for fractions, which do not split a row."""
    if factor is not None or not design.has_copies:
        return None
    weights = np.asarray(design.rows.weights)
    return weights if np.allclose(weights, np.rint(weights), 1e-9, 0) else None


def single_copies(
    units: Units, root: Array, copies: Array | None
) -> Iterator[tuple[Batch, Array | None]]:
    """The units' batches for one copy of each, and their numbers of copies, (units, 1)."""
    left = None if copies is None else copies[units.codes(), None]
    for batch in units.batches(root):
        if left is None:
            yield batch, None
        else:
            own, left = np.split(left, [len(batch.scores)])
            yield Batch(batch.scores / own, batch.core / own[..., None], batch.axes), own
