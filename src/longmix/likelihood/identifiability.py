"""Whether the design can tell the variance parameters apart.

They are identified when the derivatives of V, seen through the contrasts that remove the fixed
effects, are linearly independent. That is the rank of the REML information at a generic point,
and does not depend on the response.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from longmix.arrays import Array, differences
from longmix.covariance import RESIDUAL_SD, Parameter
from longmix.design import Design, Rows, Within
from longmix.errors import IdentifiabilityError, listing
from longmix.families import CATEGORICAL, Family
from longmix.likelihood.chart import SCALES, Chart
from longmix.likelihood.gaussian.criterion import Criterion
from longmix.likelihood.gaussian.part import Part
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.likelihood.model import Model, residual_block, term_blocks
from longmix.parallel import add_up

CHECKED_FIRST = 3_000
"""Up to this many rows, the check comes before a search rather than after a flat one."""


def check_identified(model: Model, design: Design, hold: Mapping[str, float] | None = None) -> None:
    """Raise ``IdentifiabilityError`` for parameters that only move together.

    This costs about one evaluation of a Gaussian likelihood, and a sharp maximum makes it
    needless. Another family's terms are tried beside errors of known variance, or of unknown
    variance if the response has no scale: a binary or a categorical one.
    """
    hold = dict(hold or {})
    if model.residual is None:
        coding = replace(model.coding, dispersion=None)
        model = Model(coding, model.family, term_blocks(coding), (residual_block(coding),))
        known = {parameter.name for parameter in model.parameters}
        hold = {name: value for name, value in hold.items() if name in known}
        if not (model.family.support in CATEGORICAL or is_binary(model.family, design)):
            hold[RESIDUAL_SD] = 1.0
    rng = np.random.default_rng(0)
    theta = np.concatenate([block.start() for block in model.blocks])
    theta += rng.uniform(0.01, 0.03, len(theta))
    # The held values are beside the point, and might be impossible at this theta.
    pieces = zip(model.parameters, model.natural(theta[None])[0], strict=True)
    generic = {parameter.name: float(value) for parameter, value in pieces}
    chart = Chart(model, {name: generic[name] for name in hold})
    if not chart.free.any():
        return
    J = chart.jacobian(chart.phi(theta[None]))[0]
    information, size = _information(model, design, theta)
    if not np.isfinite(information).all():
        return
    scale = 1 / np.sqrt(np.maximum(np.diag(J @ size @ J.T), 1e-12))
    values, axes = np.linalg.eigh(J @ information @ J.T * scale * scale[:, None])
    if values[0] < 1e-9:
        void = (axes[:, values < 1e-9].T * scale) @ J
        message = _message(model, theta, void, hold)
        if design.dropped_rows > design.nobs:
            message += f" Missing values left only {design.nobs:,} of the"
            message += f" {design.nobs + design.dropped_rows:,} rows."
        raise IdentifiabilityError(message)


def _information(model: Model, design: Design, theta: Array) -> tuple[Array, Array]:
    """The REML information, and the ML information by which to judge its size."""
    parts = design.parts.transform(_with_noise, model)
    profile = Criterion(True).profile(*add_up(parts.map(Part.products, theta[None])))
    exact = all(parts.map(_is_exact))

    def derivatives(omega: Array) -> Derivatives:
        return Derivatives(*add_up(parts.map(_derivatives, theta[None], omega, profile.m, exact)))

    found = derivatives(profile.C)
    if not exact:
        return (found.second - Criterion.shift(profile, found.sensitivity))[0], found.second[0]
    restricted = Criterion.tightening(profile, found.sensitivity) - found.second
    return restricted[0], -derivatives(0 * profile.C).second[0]


def _is_exact(part: Part) -> bool:
    return part.solver.exact


def _derivatives(part: Part, theta: Array, omega: Array, m: Array, exact: bool) -> Derivatives:
    """Every chunk must give the same kind of information, or their sum would gain rank."""
    with np.errstate(all="ignore"):
        solver = part.solver if part.solver.exact == exact else part.general
        return solver.derivatives(theta, omega, m)


def _with_noise(rows: Rows, model: Model) -> Part:
    """Average information has the rank of the expected one for a generic response."""
    y = np.random.default_rng(1).standard_normal(rows.n) * model.scale
    dispersion = None if model.coding.dispersion is None else rows.dispersion
    generic = replace(rows, y=y, offset=None, dispersion=dispersion)
    return Part(generic, model, np.zeros(rows.X.shape[1]))


def _message(model: Model, theta: Array, void: Array, hold: Mapping[str, float]) -> str:
    def linked(points: Array) -> Array:
        columns = zip(model.natural(points).T, model.parameters, strict=True)
        return np.column_stack([SCALES[p.kind][0](values) for values, p in columns])

    with np.errstate(all="ignore"):
        moves = np.abs(void @ np.nan_to_num(differences(linked, theta[None])[0]))
    involved = (moves > 1e-4 * moves.max(1, keepdims=True)).any(0)
    lost = [p for p in compress(model.parameters, involved) if p.name not in hold]
    names = listing((p.name for p in lost), 6)
    return f"These data cannot identify {names}: {_cause(lost, model.coding.residual)}."


def _cause(lost: list[Parameter], within: Within | None) -> str:
    """The likeliest reason that these parameters only move together, and its remedy."""
    roles = {p.role for p in lost}
    factors = listing(dict.fromkeys(p.factor for p in lost if p.factor))
    if "dispersion" in roles and within is not None and not factors:
        cause = (
            f"dispersion= and {within.text} describe the same differences in variance. Keep them "
            "in one of the two"
        )
    elif factors and within is not None and any(p.factor is None for p in lost):
        cause = (
            f"the random effects of {factors} and the residual structure {within.text} describe "
            "the same covariance. Remove one of them, or choose a structure with fewer parameters"
        )
    elif factors and "residual" in roles:
        cause = (
            f"each level of {factors} has too few rows, or too few distinct values, to tell its "
            "random effects from the residual. Use fewer random effects, or model the covariance "
            "with residual= instead"
        )
    elif factors:
        cause = (
            f"other terms already account for that variation in {factors}, or a slope's variable "
            "never changes within its levels, or it has too few of them. Remove that effect"
        )
    elif within is not None:
        cause = (
            f"too few levels of {within.factor.name} have those occasions together, or the fixed "
            f"effects absorb them. Choose a structure with fewer parameters than {within.text}"
        )
    else:
        cause = "the fixed effects use up the rows concerned. Simplify the dispersion model"
    return cause


def is_binary(family: Family, design: Design) -> bool:
    """Whether the response is binomial with one trial a row."""
    return family.support == "binomial" and max(design.parts.map(_most_trials)) == 1


def _most_trials(rows: Rows) -> float:
    return 1.0 if rows.trials is None else rows.trials.max()
