"""How far each unit moves the fixed effects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.design import Design, Factor
from longmix.errors import ModelError
from longmix.inference.copies import single_copies, whole_copies
from longmix.inference.nesting import codes, crossed_pair, factors
from longmix.inference.targets import bread, locations
from longmix.inference.units import Units, information_axes, units_of
from longmix.likelihood.estimate import Estimate
from longmix.parallel import LocalChunks, cut, map_jobs
from longmix.simulation.refitting import refit_design

MOST_REFITS = 10_000


class Influence(NamedTuple):
    """A row a unit, in label order."""

    leverage: Array
    change: Array
    """In the working coefficients when the unit is left out; NaN if they cannot be estimated."""


def are_independent(estimate: Estimate, factor: Factor | None) -> bool:
    """Whether the likelihood is a product over the levels of this factor."""
    coding = estimate.model.coding
    if factor is None or not (ordered := factors(coding)):
        return not factors(coding)
    tied = any(term.ties_levels for term in coding.random)
    outermost = ordered[0].size == factor.size
    return outermost and not tied and not crossed_pair(estimate.design)


def one_step(estimate: Estimate, factor: Factor | None) -> Influence:
    """-(J - J_i)^-1 s_i for each independent unit's score and information.

    In a linear Gaussian model this is exact while the variance parameters stay as they are.
    """
    units, lead = units_of(estimate, factor), locations(estimate.model)
    sizes, axes = information_axes(units)
    copies = whole_copies(estimate.design, factor)
    found = zip(*units.map(_adjusted, axes / np.sqrt(sizes), copies), strict=True)
    places, leverage, scores = map(np.concatenate, found)
    scores[:, : len(lead)] = scores[:, : len(lead)] @ (axes * np.sqrt(sizes)).T
    change = -scores @ bread(estimate, scores.shape[1])[: len(estimate.beta)].T
    order = np.argsort(places)
    return Influence(leverage[order], change[order])


def by_refitting(estimate: Estimate, factor: Factor | None, n_jobs: int | None) -> Influence:
    """The change when every parameter is estimated again without each unit."""
    group = codes(estimate.design.rows, estimate.model.coding, factor)
    if (count := int(group.max()) + 1) > MOST_REFITS:
        raise ModelError(
            f"Influence by refitting would take {count:,} fits, past the limit of "
            f"{MOST_REFITS:,}. Choose a factor= with fewer levels, or leave out refit=True."
        )
    sizes = cut(count, 10)
    pieces = np.array_split(np.arange(count), len(sizes))
    copies = whole_copies(estimate.design, factor)
    found = map_jobs(
        _without, pieces, estimate, group, copies, n_jobs=n_jobs, label="Refitting", sizes=sizes
    )
    known = estimate.model.residual is not None or are_independent(estimate, factor)
    leverage = one_step(estimate, factor).leverage if known else np.full(count, np.nan)
    return Influence(leverage, np.vstack(found) - estimate.beta)


def _adjusted(units: Units, root: Array, copies: Array | None) -> tuple[Codes, Array, Array]:
    """Each unit's code, leverage and scores, with (I - J_i)^-1 applied to those of beta."""
    leverages, adjusted = [], []
    for batch, _ in single_copies(units, root, copies):
        found = batch.adjustment(1.0)
        # The other units leave some coefficient undetermined.
        found.scores[found.alone] = np.nan
        adjusted.append(found.scores)
        leverages.append(np.einsum("uii->u", batch.core))
    return units.codes(), np.concatenate(leverages), np.vstack(adjusted)


def _reduced(design: Design, own: Mask, copies: Array | None) -> Design:
    """Without a unit's rows, or else with one copy fewer of a row."""
    if copies is None or copies[own].max() < 1.5:
        return design.subset(~own)
    return replace(design, parts=LocalChunks((replace(design.rows, weights=copies - own),)))


def _without(units: Codes, estimate: Estimate, group: Codes, copies: Array | None) -> Array:
    beta = np.full((len(units), len(estimate.beta)), np.nan)
    for row, unit in zip(beta, units, strict=True):
        design = _reduced(estimate.design, group == unit, copies)
        X = design.rows.X
        if estimate.model.coding.fixed.centre is not None:
            X = X - X.mean(0)
        if (np.linalg.eigvalsh(X.T @ X) > 1e-9 * len(X)).all():
            found = refit_design(estimate, design)
            row[:] = np.nan if found is None else found.beta
    return beta
