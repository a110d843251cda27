"""Starts for independent effects whose columns are nearly alike, as in (year || id).

Such effects cannot be rotated apart. Their variances can match how much units differ in level,
with small values, or how much they differ in slope, with huge ones. Each may be a maximum, and
the second lies where no ordinary start would look.
"""

import numpy as np

from longmix.arrays import Array, row_products
from longmix.design import Design, Rows
from longmix.likelihood.model import Model
from longmix.parallel import add_up

# A column that others explain less than this leaves one maximum.
_LEAST_INFLATION = 4.0
# The working SD of what a column adds to the others, at each start.
_SIZES = (0.5, 0.1)


def stretched_starts(model: Model, design: Design, theta: Array) -> list[Array]:
    """Versions of theta, (..., q), with such effects very large. Most models have none."""
    inflation = _inflation(model, design)
    alike = inflation > _LEAST_INFLATION
    sizes = _SIZES if alike.any() else ()
    return [np.where(alike, size * np.sqrt(inflation), theta) for size in sizes]


def _inflation(model: Model, design: Design) -> Array:
    """For each effect's own loading, 1 / (1 - R²) on its factor's other columns; (q,)."""
    out, random = np.ones(len(model.parameters)), model.coding.random
    for places in model.ordinary_terms:
        if len(places) == 1 and not random[places[0]].independent:
            continue
        gram = add_up(design.parts.map(_gram, places))
        values = gram.diagonal() * np.linalg.pinv(gram, 1e-15, hermitian=True).diagonal()
        ends = np.cumsum([len(random[i].columns.names) for i in places])
        for i, own in zip(places, np.split(values, ends[:-1]), strict=True):
            loadings = np.tile(own, max(len(model.means), 1))
            out[model.slices[i]][: len(loadings)] = loadings
    return out


def _gram(rows: Rows, places: list[int]) -> Array:
    return row_products(np.vstack([Z.T for i in places if (Z := rows.random[i].Z) is not None]))
