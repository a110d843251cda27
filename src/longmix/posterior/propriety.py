"""Refusing flat priors that leave a posterior with infinite mass, and noting infinite moments."""

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Cholesky, Parameter
from longmix.design import Rows, TermRows
from longmix.errors import ModelError, listing
from longmix.families import CHANCES
from longmix.likelihood.marginal.blocks import Dispersion, Inflation, Regression
from longmix.likelihood.model import Model
from longmix.linalg.indexing import residuals_within
from longmix.posterior.peaks import Peak
from longmix.posterior.target import Target

# A coefficient this uncertain, in unit-free working terms, has run off along a plateau.
_UNBOUNDED = 40.0
# The log of a working SD that is no more than rounding error.
_ROUNDING = -25.0


def check_sd_tails(target: Target) -> list[str]:
    """Refuse a flat prior on an SD with too few levels, and note where moments are infinite.

    As the SD s grows, the likelihood falls as s^-r, for r informative levels beyond those that
    coefficients with flat priors can fit. If the prior of log s falls as s^-a, which for Flat()
    means a = -1, only moments of an order below r + a exist.
    """
    model, rows, notes = target.model, target.design.rows, []
    flat = target.prior.coefficients.flat
    F = rows.X @ flat[: rows.X.shape[1]]
    for number, (block, prior) in enumerate(zip(model.blocks, target.prior.blocks, strict=True)):
        for j, (parameter, one) in enumerate(zip(block.parameters, prior.coordinates, strict=True)):
            if one.kind != "sd" or prior.joint or not (decay := one.decay) < 1.5:
                continue
            if number < len(model.terms):
                spare = _spare_levels(model, rows, number, j, F)
            else:
                spare = rows.n - flat.shape[1]
            if spare < 2 and not one.proper:
                raise ModelError(_too_few(model, parameter, spare))
            # A moment that barely exists is as far beyond any nodes.
            if (order := spare + decay) < 2.25:
                moments = "mean and SD are" if order < 1.25 else "SD is"
                notes.append(
                    f"Under {one.prior}, {parameter.name} has so few levels that its posterior "
                    f"{moments} infinite, or nearly. Read its quantiles and the coefficients', or "
                    "give it a prior with a shorter tail, such as HalfNormal."
                )
    return notes


def check_flat_trends(target: Target) -> None:
    """Refuse a flat coefficient that a walk's flat level or trend could replace."""
    model, rows, flat = target.model, target.design.rows, target.prior.coefficients.flat
    F = rows.X @ flat[: rows.X.shape[1]]
    for term, coded in zip(model.coding.random, rows.random, strict=True):
        order = term.within.structure.walk if term.within else 0
        if not F.size or not term.has_flat_part:
            continue
        assert coded.sites is not None and coded.Z is not None and term.within is not None
        steps = coded.sites.position[0] / term.within.structure.occasions.extent - 0.5
        powers = np.vander(steps, order, increasing=True)[:, int(term.constrained) :] * coded.Z
        if (shared := _within_span(F, powers, coded.group)).size:
            names = _moving(model, flat @ shared)
            raise ModelError(
                f"The posterior is improper: {term.text} has a flat prior on its "
                f"{'trend' if order > 1 else 'level'}, and so has {listing(names)}, which fits the "
                "same. Remove that fixed term, or give it a Normal prior."
            )


def check_plateaus(target: Target) -> None:
    """Refuse flat priors along which structural zeros or overdispersion can vanish.

    The likelihood then levels off at the simpler family's. It falls to zero only if some row
    that is not at an end of its range moves the other way, toward a certain zero or a size of 0.
    """
    model, rows = target.model, target.design.rows
    for block, prior in zip(model.blocks, target.prior.blocks, strict=True):
        flat = [j for j, one in enumerate(prior.coordinates) if not one.proper]
        zeros = isinstance(block, Inflation)
        if not flat or not (zeros or (isinstance(block, Dispersion) and block.limit)):
            continue
        from scipy.optimize import nnls

        assert rows.y is not None and isinstance(block, Regression)
        steps = prior.theta(np.eye(block.size)[flat]) - prior.theta(np.zeros((1, block.size)))
        inner = (rows.y > 0) & (zeros or rows.trials is None or rows.y < rows.trials)
        columns = block.columns(rows)
        moves = steps @ (np.ones((1, rows.n)) if columns is None else columns)[:, inner]
        moves /= np.linalg.norm(steps, axis=1, keepdims=True)
        # Every direction moves rows both ways just if positive weights can balance the rows.
        spans = inner.any() and np.linalg.matrix_rank(moves, 1e-6) == len(flat)
        if not spans or nnls(moves.round(9), -moves.mean(1))[1] > 1e-6:
            raise ModelError(
                f"The posterior is improper: the prior on "
                f"{listing([block.parameters[j].name for j in flat])} is flat, and the likelihood "
                f"levels off as {'structural zeros vanish' if zeros else 'overdispersion vanishes'}"
                ". Give a proper prior, such as priors.Normal(0, sd=2.5), or use the defaults."
            )


def check_bounded(target: Target, peak: Peak) -> None:
    """Refuse a mode that has run off along coefficients with flat priors, as under separation."""
    model, lead, prior = target.model, target.lead, target.prior
    own = [lead + j for j, c in enumerate(prior.coordinates) if c.kind == "real" and not c.proper]
    axes = np.eye(len(peak.point))
    flat = np.linalg.qr(prior.coefficients.flat)[0] if lead else np.zeros((0, 0))
    directions = np.hstack([axes[:, :lead] @ flat, axes[:, own]])
    curvatures, vectors = np.linalg.eigh(directions.T @ peak.hessian @ directions)
    loose = directions @ vectors[:, curvatures < _UNBOUNDED**-2]
    if not loose.size:
        return
    names = _moving(model, loose[:lead]) if lead else []
    names += [model.parameters[j - lead].name for j in own if np.abs(loose[j]).max() > 0.05]
    cause = (
        "some rows' responses are predicted exactly (separation)"
        if model.family.discrete
        else "the data do not bound it"
    )
    raise ModelError(
        f"The posterior is improper: the prior on {listing(names)} is flat, and {cause}. Give a "
        "proper prior, such as priors.Normal(0, sd=2.5), or use the default priors."
    )


def check_noise(target: Target, peak: Peak) -> None:
    """Refuse a mode at which the errors have shrunk to the rounding of the response."""
    model, residual = target.model, target.model.residual
    if residual is None:
        return
    kernel = residual.kernel
    log_sds = target.theta(peak.point[None])[0, model.slices[-1]][: kernel.size]
    if (gone := kernel.is_sd & (log_sds < _ROUNDING)).any():
        raise ModelError(
            target.design.constant_visit()
            or f"The posterior is improper: the model gives {model.coding.response.name} exactly, "
            f"so the likelihood grows without bound as {kernel.parameters[gone.argmax()].name} "
            "falls to zero. Simplify the model, or check for repeated rows."
        )


def _moving(model: Model, directions: Array) -> list[str]:
    """The written coefficients that change along some directions of beta."""
    change = np.abs(model.basis @ directions).max(1) / np.linalg.norm(model.basis, axis=1)
    pieces = zip(model.coefficient_names, change, strict=True)
    return [name for name, size in pieces if size > max(0.02 * change.max(), 1e-6)]


def _spare_levels(model: Model, rows: Rows, number: int, j: int, F: Array) -> int:
    term, coded, block = model.coding.random[number], rows.random[number], model.terms[number]
    assert coded.Z is not None
    z = (
        term.columns.written(coded.Z)[:, j % coded.Z.shape[1]]
        if term.within is None
        else coded.Z[:, 0]
    )
    level, used = _cells(coded), z != 0
    if model.family.support in CHANCES or model.family.support == "count":
        used &= ~_saturated(model, rows, level)[level] | (np.ptp(np.sign(z[used])) > 0)
    walk = 0 if isinstance(block, Cholesky) else block.structure.walk
    lost = max(walk, term.constrained) * (1 if term.within is None else term.factor.size)
    return len(np.unique(level[used])) - max(_within_span(F, z[:, None], level).shape[1], lost)


def _cells(coded: TermRows) -> Codes:
    """Each row's effect: its level, or its level and position."""
    return coded.group if coded.sites is None else coded.distinct()[1]


def _saturated(model: Model, rows: Rows, level: Codes) -> np.ndarray:
    """Levels whose responses all lie at one end of their range, which an infinite effect fits."""
    assert rows.y is not None
    top = rows.trials if rows.trials is not None else rows.y.max()
    lowest, highest = (np.bincount(level, away) == 0 for away in (rows.y > 0, rows.y < top))
    return lowest if model.family.support == "count" else lowest | highest


def _within_span(F: Array, Z: Array, level: Codes) -> Array:
    """The combinations of F's columns that Z fits exactly, with coefficients by level."""
    left = np.array([*residuals_within(F.T, Z.T, level)]).reshape(F.shape[::-1]).T
    sizes = np.linalg.norm(F, axis=0) + 1e-300
    values, axes = np.linalg.eigh((left / sizes).T @ (left / sizes))
    return (axes / sizes[:, None])[:, values < 1e-12]


def _too_few(model: Model, parameter: Parameter, spare: int) -> str:
    what = f"levels of {parameter.factor}" if parameter.factor else "rows"
    what += " beyond those that flat coefficients fit"
    if model.family.discrete:
        what += " (not counting any whose responses are all at one extreme)"
    return (
        f"The posterior is improper: Flat() on {parameter.name} needs at least 2 {what}, and the "
        f"data have {max(spare, 0)}. Give a proper prior, such as priors.HalfNormal or HalfT."
    )
