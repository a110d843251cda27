"""What intervals are given for: fixed effects, variance parameters and thresholds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance.blocks import Kind
from longmix.errors import ModelError, suggestion
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.model import Model
from longmix.likelihood.uncertainty import natural_jacobian


@dataclass(frozen=True)
class Target:
    name: str
    place: int
    """Among the written coefficients and then the natural parameters."""
    kind: Kind
    group: str
    """Which of "fixed", "variance" and "thresholds" it is among."""


def targets(estimate: Estimate, names: Any = None) -> list[Target]:
    """Those that ``names`` asks for, one by one or by ``group``; by default all that are free."""
    model, hold = estimate.model, estimate.constraint.hold
    known = [Target(name, i, "real", "fixed") for i, name in enumerate(model.coefficient_names)]
    known += [
        Target(x.name, i, x.kind, "thresholds" if x.role == "threshold" else "variance")
        for i, x in enumerate(model.parameters, len(known))
        if x.name not in hold
    ]
    if names is None:
        return known
    chosen = []
    for name in names if np.iterable(names) and not isinstance(names, str) else [names]:
        matches = [x for x in known if x.name == name] or [x for x in known if x.group == name]
        if not matches:
            choices = dict.fromkeys([*(x.name for x in known), *(x.group for x in known)])
            cause = "is held at one value" if str(name) in hold else "this model lacks"
            raise ModelError(
                f"parameters= names {name!r}, which {cause}. {suggestion(name, choices)}"
            )
        chosen += matches
    return list(dict.fromkeys(chosen))


def values_of(model: Model, beta: Array, natural: Array) -> Array:
    """Every target's value, (R, P + q), from working coefficients and natural parameters."""
    return np.hstack([beta @ model.basis.T, model.written(natural, beta)])


def linearised(estimate: Estimate) -> tuple[Array, Array]:
    """Every target's estimate, and its gradient over (beta, theta), a row a target."""
    model, P = estimate.model, len(estimate.beta)
    values = values_of(model, estimate.beta[None], model.natural(estimate.reported[None]))[0]
    J = np.zeros((len(values), len(values)))
    J[:P, :P], J[P:, :P] = model.basis, np.outer(model.is_threshold, model.threshold_shift)
    J[P:, P:] = natural_jacobian(model, estimate.theta).T
    return values, J


def locations(model: Model) -> Codes:
    """The places in (beta, theta) of the parameters on which units have leverage.

    They are beta and, in place of an ordinal model's intercept, the shift of all its cut points.
    """
    P = len(model.coefficient_names)
    return np.append(range(P), P + np.flatnonzero(model.is_threshold)[:1]).astype(int)


def bread(estimate: Estimate, width: int) -> Array:
    """The model's covariance for scores of this width, with the ``locations``' columns first."""
    covariance = estimate.covariance if width > len(estimate.beta) else estimate.vcov
    lead = locations(estimate.model)
    return np.hstack([covariance[:, lead], np.delete(covariance, lead, 1)])
