"""From a design to its likelihood, and to a maximum that is known to be identified."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from longmix.design import Design
from longmix.errors import (
    ConvergenceError,
    FormulaError,
    IdentifiabilityError,
    ModelError,
    checked_choice,
)
from longmix.families import get_family
from longmix.likelihood.estimate import Constraint, Estimate, Likelihood
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.identifiability import check_identified


def likelihood_for(
    design: Design, method: str | None = None, quadrature: int | str = "auto"
) -> Likelihood:
    """The exact likelihood of a linear Gaussian model, or else the marginal one."""
    spec = design.coding.spec
    if not design.coding.response.name:
        raise FormulaError(
            f"The formula {spec.formula!r} has no response. Put one before the ~, or use "
            "lx.fit_many for several."
        )
    if method is not None:
        method = checked_choice("method", method, ("reml", "ml"))
    if quadrature != "auto" and not (isinstance(quadrature, Integral) and int(quadrature) >= 1):
        raise ModelError(
            f'quadrature={quadrature!r} must be "auto" or a number of nodes from 1 up.'
        )
    if is_linear_gaussian(design):
        if spec.zero_inflation is not None:
            raise ModelError('zero_inflation= is for counts. Use family="poisson" or "negbin".')
        return GaussianLikelihood(design, method or "reml")
    if method == "reml":
        raise ModelError('REML is defined for linear Gaussian models only. Use method="ml".')
    if spec.residual is not None:
        raise ModelError(
            f"residual={spec.residual!r} is for linear Gaussian models. For this one, put a latent "
            "term such as ar1(0 + visit | id) in the formula, or use lx.gee with working=."
        )
    from longmix.likelihood.marginal.likelihood import MarginalLikelihood

    return MarginalLikelihood(design, quadrature)


def is_linear_gaussian(design: Design) -> bool:
    """Whether the response is Gaussian about its linear predictor."""
    spec = design.coding.spec
    family = get_family(spec.family, spec.link)
    return family.support == "real" and family.link.is_identity


def is_long_and_thin(design: Design) -> bool:
    """Whether a fit is passes over very many rows of few columns, with no large matrix."""
    coding = design.coding
    plain = coding.residual is None and not any(term.within for term in coding.random)
    narrow = len(coding.factors) < 2 and len(coding.fixed.names) <= 20
    return plain and narrow and design.nobs >= 50_000


def checked_maximum(likelihood: Likelihood, constraint: Constraint) -> Estimate:
    for parameter in likelihood.model.parameters:
        if parameter.role == "threshold" and parameter.name in constraint.hold:
            raise ModelError(f"hold= fixes variance parameters, and {parameter.name} is none.")
    if any(term.within and term.within.structure.walk for term in likelihood.model.coding.random):
        from longmix.likelihood.effects.flat import check_flat_parts

        check_flat_parts(likelihood.model, likelihood.design)
    # A search among many parameters that the rows cannot support would take minutes to fail.
    count = len(likelihood.model.parameters)
    if likelihood.model.residual is not None and count > max(50, likelihood.design.nobs / 10):
        check_identified(likelihood.model, likelihood.design, constraint.hold)
    estimate = likelihood.maximise(constraint)
    if likelihood.model.residual is not None and not estimate.regular:
        check_identified(likelihood.model, likelihood.design, constraint.hold)
    return with_cause(estimate)


def with_cause(estimate: Estimate) -> Estimate:
    """A failed search's guesses at why give way to a cause that the rows show."""
    if not estimate.converged and (cause := estimate.design.constant_visit()):
        return replace(estimate, notes=(cause,))
    return estimate


def checked_hold(hold: object) -> Constraint:
    if not isinstance(hold, Mapping | None):
        raise ModelError(f'hold={hold!r} must be a dict of values, such as {{"sd(id)": 30}}.')
    return Constraint(dict(hold or {}))


def listed_structures(residual: Any) -> Sequence[Any]:
    """The structures that ``residual=`` gives, singly or as a list."""
    structures = residual if isinstance(residual, list | tuple) else [residual]
    if not structures:
        raise ModelError("residual= is an empty list. Give at least one structure, or None.")
    return structures


def first_that_fits(residual: Any, attempt: Callable[[str | None], Estimate]) -> Estimate:
    """Of a list, the first converged estimate or else the last, with notes on each structure."""
    if not isinstance(residual, list | tuple):
        return attempt(residual)
    structures = listed_structures(residual)
    outcomes: list[str] = []
    last: Estimate | None = None
    for structure in structures:
        name = structure or "Independence"
        try:
            last = attempt(structure)
        except IdentifiabilityError as error:
            outcomes.append(f"{name} was tried and refused. {error}")
            continue
        if last.converged:
            outcomes.append(
                f"{name} is the first of the {len(structures)} listed structures to fit."
            )
            return replace(last, notes=(*outcomes, *last.notes))
        outcomes.append(f"{name} was tried and did not converge. {last.notes[0]}")
    if last is None:
        raise IdentifiabilityError(" ".join(outcomes))
    return replace(last, notes=tuple(outcomes))


def check_converged(estimate: Estimate, result: Any = None) -> None:
    """``result`` is what the error carries as its ``fit``."""
    if not estimate.converged:
        raise ConvergenceError(" ".join(["The fit did not converge.", *estimate.notes]), result)
