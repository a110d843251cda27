"""Whether two likelihoods describe the same responses, and refits that put them on one footing."""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Codes
from longmix.design import Design, Rows
from longmix.errors import ConvergenceError, ModelError
from longmix.inference.spans import Inclusion, mean_inclusion, same_values
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.model import Model
from longmix.simulation.refitting import remaximised


def row_order(
    first: tuple[Model, Design], other: tuple[Model, Design], place: int
) -> Codes | slice:
    """Where the first model's rows lie among another's. Other responses are refused."""
    models, a, b = (first[0], other[0]), first[1].rows, other[1].rows
    order = _matched(first[1], other[1])
    if order is None:
        raise ModelError(
            f"Model {place} uses other rows than the first ({b.n:,} and {a.n:,}), so their "
            "likelihoods cannot be compared. Drop the rows that either lacks, and fit both again."
        )
    b = b.take(order)
    binomial = all(model.family.support == "binomial" for model in models)
    if not same_values(a.y, b.y) or (binomial and not same_values(a.trials, b.trials)):
        names = " and ".join(dict.fromkeys(model.coding.response.name for model in models))
        raise ModelError(
            f"Model {place} has other responses than the first ({names}). Densities on "
            "different scales cannot be compared: model the same column, with a family or link in "
            "the place of a transformation."
        )
    if models[0].family.discrete != models[1].family.discrete:
        raise ModelError(
            f"A {models[0].family.name} model and a {models[1].family.name} one give a density and "
            "a probability, which cannot be compared. Choose both among discrete families, or "
            "continuous ones."
        )
    # Precision weights only say how a model's variance changes.
    pairs = zip(models, (a, b), strict=True)
    if not same_values(
        *(None if m.family.precision_weights else rows.weights for m, rows in pairs)
    ):
        raise ModelError(
            f"Model {place} has other weights than the first, and they multiply its "
            "log-likelihood. Give both the same weights=."
        )
    return order


def _matched(first: Design, other: Design) -> Codes | slice | None:
    """By index, or by position where a table was renumbered between the fits."""
    a, b = first.rows, other.rows
    if a.n != b.n:
        return None
    if a.index.equals(b.index):
        return slice(None)
    found = b.index.get_indexer(a.index) if b.index.is_unique else np.array([-1])
    # Other rows of a binary response may well have the same values, so these alone prove nothing.
    renumbered = same_values(a.y, b.y) and any(
        not x.dropped_rows and np.array_equal(x.rows.index, np.arange(a.n)) for x in (first, other)
    )
    if (found >= 0).all() and (same_values(a.y, b.take(found).y) or not renumbered):
        return found
    return slice(None) if renumbered else None


def aligned(
    estimates: Sequence[Estimate], rows: Sequence[Rows]
) -> tuple[list[Estimate], list[str]]:
    """The estimates by one method and one rule of integration, with notes on any refits."""
    first, notes = estimates[0], []
    restricted = all(
        one.method == "reml" and _same_contrasts(first, one, mean_inclusion(rows[0], own))
        for one, own in zip(estimates, rows, strict=True)
    )
    if restricted:
        notes.append("The fixed effects are the same, so likelihoods are restricted (REML).")
    elif any(one.method == "reml" for one in estimates):
        notes.append("REML fits were refitted by ML, since their likelihoods are not comparable.")
    flat = [_flat_parts(one.model) for one in estimates]
    if any(own != flat[0] for own in flat):
        raise ModelError(
            "A walk's trend or level has a flat prior that the models do not share, so their "
            "log-likelihoods, AICs and BICs have no common constant and cannot be compared. Fit "
            "them with lx.bayes, and compare the posteriors by WAIC or leave-one-out."
        )
    nodes = _common_nodes(estimates)
    if any(one.nodes not in (None, nodes) for one in estimates):
        rule = "Laplace's approximation" if nodes == 1 else f"{nodes} quadrature nodes a dimension"
        notes.append(f"Models were refitted so that all integrate their effects by {rule}.")
    found = [remaximised(one, "reml" if restricted else "ml", nodes) for one in estimates]
    for place, one in enumerate(found, 1):
        if not one.converged:
            failure = f"Model {place} did not converge by {one.method.upper()}."
            raise ConvergenceError(" ".join([failure, *one.notes[:1]]))
    return found, notes


def _flat_parts(model: Model) -> set[tuple[object, ...]]:
    return {
        (x.factor.name, x.columns.names, x.within.index, x.within.structure.walk, x.constrained)
        for x in model.coding.random
        if x.within is not None and x.has_flat_part
    }


def _same_contrasts(a: Estimate, b: Estimate, inclusion: Inclusion | None) -> bool:
    """REML's likelihood depends on the span of X, and its constant on the determinant of X'X."""
    if inclusion is None or len(a.beta) != len(b.beta):
        return False
    logs = [np.log(np.abs(np.diag(one.model.basis))).sum() for one in (a, b)]
    return bool(abs(logs[0] - logs[1]) < 1e-7)


def _common_nodes(estimates: Sequence[Estimate]) -> int | None:
    """The most that any model used, or else the most that every model can afford."""
    if len(used := {one.nodes for one in estimates if one.nodes}) < 2:
        return max(used, default=None)
    limits = [
        max(one.nodes, *MarginalLikelihood(one.design).ladder) for one in estimates if one.nodes
    ]
    return min(max(used), *limits)
