"""The estimate of a likelihood fit or of GEE."""

from dataclasses import replace
from typing import Any

import numpy as np

from longmix.design import Design
from longmix.gees.equations import Equations, Working
from longmix.gees.fitting import equations_for
from longmix.likelihood.estimate import Constraint, Estimate
from longmix.likelihood.fitting import likelihood_for
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.storage.absent import NoLikelihood
from longmix.storage.archive import Record
from longmix.storage.coordinates import (
    check_loglik,
    loglik_tolerance,
    not_reproduced,
    parameters_record,
    restored_parameters,
)
from longmix.storage.designs import design_record, model_without_rows, restored_design


def estimate_record(estimate: Estimate, rows: bool) -> Record:
    likelihood = estimate.likelihood
    found: Record = {
        "method": estimate.method,
        "quadrature": getattr(likelihood, "quadrature", "auto"),
        "nodes": estimate.nodes,
        "hold": [[name, float(value)] for name, value in estimate.constraint.hold.items()],
        "loglik": estimate.loglik,
        "converged": bool(estimate.converged),
        "sharp": bool(estimate.regular),
        "evaluations": int(estimate.evaluations),
        "notes": estimate.notes,
        "boundary": list(estimate.boundary.items()),
        "vanished": estimate.vanished,
        "axes": estimate.axes,
        "noise_floor": getattr(likelihood, "floor", None),
        "vcov": estimate.vcov,
        "gradient": estimate.gradient,
    }
    if not rows or isinstance(likelihood, MarginalLikelihood):
        found["joint_covariance"] = estimate.covariance
    if rows and isinstance(likelihood, Equations):
        found["working"] = _working_record(likelihood)
    if rows and estimate.method != "gee":
        found["reproducible"] = _is_reproducible(estimate, found["quadrature"])
    return design_record(estimate.model, estimate.design, rows) | {
        "parameters": parameters_record(estimate.model, estimate.beta, estimate.theta),
        "estimate": found,
    }


def restored_estimate(record: Record) -> Estimate:
    design, x = restored_design(record), record["estimate"]
    likelihood = _likelihood(design, record)
    beta, theta, conversion = restored_parameters(likelihood.model, record["parameters"])
    estimate = Estimate(
        likelihood=likelihood,
        method=x["method"],
        beta=beta,
        theta=theta,
        vcov=x["vcov"],
        loglik=x["loglik"],
        converged=x["converged"],
        evaluations=x["evaluations"],
        constraint=Constraint(dict(x["hold"])),
        nodes=x["nodes"],
        notes=tuple(x["notes"]),
        regular=x["sharp"],
        gradient=None if x["gradient"] is None else x["gradient"] / conversion.factor,
        vanished=tuple(x.get("vanished", ())),
        axes=None if x.get("axes") is None else x["axes"] / conversion.factor,
    )
    # These fill cached properties, which an altered copy of the estimate does not inherit.
    vars(estimate)["boundary"] = dict(x["boundary"])
    if "joint_covariance" in x:
        factors = np.append(np.ones(len(beta)), conversion.factor)
        vars(estimate)["covariance"] = x["joint_covariance"] * np.outer(factors, factors)
    if x.get("reproducible"):
        check_loglik(_loglik(estimate), estimate.loglik)
    return estimate


def _likelihood(design: Design, record: Record) -> Any:
    x = record["estimate"]
    if "rows" not in record:
        return NoLikelihood(model_without_rows(design, record), design)
    if x.get("noise_floor") is not None:
        return MarginalLikelihood(design, x["quadrature"], x["noise_floor"])
    if x["method"] != "gee":
        return likelihood_for(design, x["method"], x["quadrature"])
    equations = equations_for(design)
    if isinstance(equations, Equations):
        working = x["working"]
        equations.working = Working(working["values"], working["scale"], working["shrinkage"])
        _check_working(equations, working)
    return equations


def _working_record(equations: Equations) -> Record:
    working = equations.working
    natural = equations.block.kernel.by_level("natural", working.alpha)
    return {
        "values": working.alpha,
        "natural": natural.tolist(),
        "scale": working.scale,
        "shrinkage": working.shrinkage,
    }


def _check_working(equations: Equations, saved: Record) -> None:
    if not np.allclose(_working_record(equations)["natural"], saved["natural"], equal_nan=True):
        raise not_reproduced("its working correlation")


def _is_reproducible(estimate: Estimate, quadrature: int | str) -> bool:
    """A failed search, or modes that only the search's own path finds, must not lock a file."""
    afresh = likelihood_for(estimate.design, estimate.method, quadrature)
    error = abs(_loglik(replace(estimate, likelihood=afresh)) - estimate.loglik)
    return error <= loglik_tolerance(estimate.loglik) / 10


def _loglik(estimate: Estimate) -> float:
    likelihood = estimate.likelihood
    if isinstance(likelihood, GaussianLikelihood):
        deviance = likelihood.profile(estimate.theta[None], likelihood.criterion()).deviance[0]
        return float(-deviance / 2 - likelihood.constant(estimate.method == "reml"))
    assert isinstance(likelihood, MarginalLikelihood)
    point = estimate.x
    return -float(likelihood.surface.at(point, estimate.nodes or 1).value)
