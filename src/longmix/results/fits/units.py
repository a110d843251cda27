"""One unit's rows, design matrices and covariance matrices."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes, block_diagonal
from longmix.covariance import Cholesky, Kernel, Sites
from longmix.design import Columns, Design, Factor, RandomTerm, Rows, TermRows
from longmix.design.table import label_text
from longmix.errors import ModelError, check_choice, listing, suggestion
from longmix.inference import nesting
from longmix.likelihood.centring import Loss
from longmix.likelihood.entries import covariance_parts
from longmix.likelihood.gaussian.patterns import LARGEST_BLOCK
from longmix.likelihood.model import Model
from longmix.tables import Table


class UnitDesign(NamedTuple):
    """A unit's model matrices, with the columns as written.

    With several grouping factors, Z has each factor's effects for each level that the rows meet.
    """

    X: pd.DataFrame
    Z: pd.DataFrame


def unit_rows(design: Design, unit: Any, factor: str | None = None) -> tuple[Rows, pd.Index]:
    """A unit's rows in occasion order, and their labels: occasions, or else the data's index."""
    places, labels = unit_places(design, unit, factor)
    return design.rows.take(places), labels


def unit_places(design: Design, unit: Any, factor: str | None) -> tuple[Codes, pd.Index]:
    """As ``unit_rows``, with the rows' places among those used."""
    coding, rows = design.coding, design.rows
    if coding.unit is None:
        raise ModelError("This model has no units: it has neither random effects nor residual=.")
    if factor is not None:
        check_choice("factor", factor, coding.factors)
    others = [other for other in coding.factors.values() if other.name != coding.unit.name]
    chosen, level = _find(
        [coding.unit, *others] if factor is None else [coding.factors[factor]], unit
    )
    places = np.flatnonzero(nesting.codes(rows, coding, chosen) == level)
    if len(places) > LARGEST_BLOCK:
        raise ModelError(
            f"{chosen.name} {unit} has {len(places):,} rows, and a unit's matrices are limited to "
            f"{LARGEST_BLOCK:,}. The fit's `parameters` describe its covariance."
        )
    withins = [coding.residual, *(term.within for term in coding.random)]
    for within, coded in zip(withins, [rows.residual, *rows.random], strict=True):
        if within is not None and within.index and coded is not None and coded.sites is not None:
            places = places[np.lexsort([*coded.sites.position[::-1, places], coded.group[places]])]
            labels, occasion = within.structure.occasions.labels, coded.sites.occasion
            if occasion is not None and len(set(occasion[places])) == len(places):
                own = [labels[i] for i in occasion[places]]
                return places, _occasion_index(own, within.index)
            break
    labels = rows.index[places]
    return places, labels.rename("row") if labels.names == [None] else labels


def unit_design(model: Model, rows: Rows, labels: pd.Index) -> UnitDesign:
    effects = [Table(index=labels)]
    for term, coded in zip(model.coding.random, rows.random, strict=True):
        assert coded.Z is not None
        Z, names = _written(term.columns, coded.Z), list(term.columns.names)
        if term.within is not None and coded.sites is not None:
            sites, first, slot = np.unique(
                coded.sites.position, axis=1, return_index=True, return_inverse=True
            )
            Z, names = Z * np.eye(sites.shape[1])[slot.ravel()], list(labels[first])
        if len(model.coding.factors) > 1 and term.factor.columns:
            levels, slot = np.unique(coded.group, return_inverse=True)
            Z = (np.eye(len(levels))[slot][:, :, None] * Z[:, None]).reshape(len(Z), -1)
            names = [
                f"{name}[{term.factor.name}={level}]"
                for level in term.factor.labels[levels]
                for name in names
            ]
        effects.append(Table(Z, labels, names))
    X = Table(_written(model.coding.fixed, rows.X), labels, model.coding.fixed.names)
    return UnitDesign(X, pd.concat(effects, axis=1))


def _written(columns: Columns, working: Array) -> Array:
    """The written columns, less the rounding error of the round trip, so that zeros are zeros."""
    sizes = np.abs(columns.written(np.vstack([working, np.eye(working.shape[1])]))).max(0)
    values = columns.written(working)
    for column, size in zip(values.T, sizes, strict=True):
        column[:] = np.round(column, 13 - int(np.ceil(np.log10(size)))) + 0.0
    return values


def unit_covariance(model: Model, rows: Rows, labels: pd.Index, theta: Array, whole: bool) -> Table:
    """V for these rows if ``whole``, or else E."""
    parts = covariance_parts(model, rows, theta)
    return Table(np.sum(parts, axis=0) if whole else parts[-1], labels, labels)


def scheduled_residual_cov(model: Model, design: Design, theta: Array) -> Table:
    """E at weight 1, over all occasions or, without an index, the rows of the largest unit."""
    residual, within = model.residual, model.coding.residual
    assert residual is not None
    own, modelled = theta[model.slices[-1]], residual.size > residual.kernel.size
    if within is not None and within.by:
        raise _differs(f"with {within.by}")
    if within is None or not within.index:
        if modelled:
            raise _differs("with the dispersion model")
        rows, _ = unit_rows(design, largest_unit(design))
        rows = replace(rows, weights=np.ones(rows.n))
        return unit_covariance(model, rows, pd.RangeIndex(rows.n), theta, whole=False)
    if not within.structure.occasions.labels:
        raise _differs(f"with each unit's own {listing(within.index)}")
    matrix = _over_occasions(residual.kernel, residual.split(own)[0], within.index, ())
    t = residual.multipliers(own[None], _by_occasion(design.rows) if modelled else None, None)
    return Table(matrix.mul(residual.typical_weight * t.T * t * np.ones(matrix.shape)))


def largest_unit(design: Design) -> Any:
    unit = design.coding.unit
    return (
        None
        if unit is None
        else unit.labels[np.bincount(nesting.codes(design.rows, design.coding, unit)).argmax()]
    )


def _by_occasion(rows: Rows) -> Array:
    """The dispersion model's columns at each occasion, if they depend on nothing else."""
    assert rows.residual is not None and rows.residual.sites is not None
    occasion, columns = rows.residual.sites.occasion, rows.dispersion
    assert occasion is not None and columns is not None
    scheduled = columns[np.unique(occasion, return_index=True)[1]]
    if not np.allclose(scheduled[occasion], columns):
        raise _differs("with the dispersion model")
    return scheduled


def _differs(how: str) -> ModelError:
    return ModelError(f"The residual covariance varies {how}. Name a unit: residual_cov(unit).")


def random_covariances(model: Model, theta: Array) -> dict[str, Table]:
    """For each factor, the block-diagonal covariance of all its terms' effects."""
    blocks: dict[str, list[Table]] = {}
    for term, block, piece in model.term_pieces(theta):
        if isinstance(block, Cholesky):
            matrix = Table(block.written(piece[None])[0], block.effects, block.effects)
        else:
            assert term.within is not None
            matrix = _over_occasions(block, piece, term.within.index, term.within.by_labels, term)
        blocks.setdefault(term.name, []).append(matrix)
    return {name: _block_diagonal(matrices) for name, matrices in blocks.items()}


def _over_occasions(
    kernel: Kernel,
    theta: Array,
    index: tuple[str, ...],
    by: tuple[str, ...],
    term: RandomTerm | None = None,
) -> Table:
    """A kernel's matrix at its listed occasions, or its variance if it has too many to list."""
    occasions = kernel.structure.occasions
    names, m = list(occasions.labels) or ["variance"], max(len(occasions.labels), 1)
    position = occasions.positions if occasions.labels else np.zeros((len(occasions.positions), 1))
    matrices = []
    for level, label in enumerate(by or [None]):
        sites = Sites(position, np.arange(m) if occasions.labels else None, np.full(m, level))
        labels = _occasion_index([f"{n}[{label}]" for n in names] if by else names, index)
        matrix = kernel.matrix(theta[None], sites)[0]
        if term is not None and term.is_centred_process and occasions.labels:
            unseen = TermRows(np.full(m, term.factor.size), None, sites)
            matrix = matrix - Loss(term, kernel, unseen, *np.ogrid[:m, :m])(theta[None])[0]
        matrices.append(Table(kernel.scale**2 * matrix, labels, labels))
    return _block_diagonal(matrices)


def _block_diagonal(matrices: list[Table]) -> Table:
    if len(matrices) == 1:
        return matrices[0]
    labels = pd.Index([label for matrix in matrices for label in matrix.index], tupleize_cols=False)
    return Table(block_diagonal([matrix.to_numpy() for matrix in matrices]), labels, labels)


def _occasion_index(labels: list[Any], index: tuple[str, ...]) -> pd.Index:
    return pd.Index(labels, name=",".join(index), tupleize_cols=False)


def _find(factors: list[Factor], unit: Any) -> tuple[Factor, int]:
    """The level with this label, as it is or as it prints.

    The first factor's own label is decisive. Otherwise only one level may answer to it, where a
    nested level such as site 1's id 3, "1:3", also answers to 3.
    """
    text = ":".join(map(str, unit)) if isinstance(unit, tuple) else str(unit)
    found: list[tuple[Factor, int]] = []
    for factor in factors:
        labels = factor.labels.tolist()
        texts = [str(label) for label in labels]
        if text in texts or (np.ndim(unit) == 0 and unit in labels):
            found.append((factor, texts.index(text) if text in texts else labels.index(unit)))
            if factor is factors[0]:
                return found[0]
        elif len(factor.columns) > 1:
            ending = f":{label_text(unit) if np.ndim(unit) == 0 else text}"
            found += [(factor, i) for i, label in enumerate(texts) if label.endswith(ending)]
    if len(found) == 1:
        return found[0]
    if found:
        # Whole labels first, so that a long list of nested ones does not hide them.
        found.sort(key=lambda pair: len(pair[0].columns))
        options = [f'({x.labels.tolist()[i]!r}, factor="{x.name}")' for x, i in found[:4]]
        raise ModelError(
            f"{unit!r} could name {len(found):,} different units. Say which, as in "
            f"{' or '.join(options)}."
        )
    names = listing(dict.fromkeys(factor.name for factor in factors))
    raise ModelError(
        f"{unit!r} is not among the fitted levels of {names}. "
        f"{suggestion(text, factors[0].labels[:2000])}"
    )
