"""Which covariance and df a fit gets by default, and which it may be asked for."""

from dataclasses import replace

import numpy as np

from longmix.design import Factor
from longmix.errors import ModelError, checked_choice
from longmix.inference.counting import counted
from longmix.inference.kenward_roger import kenward_roger
from longmix.inference.nesting import crossed_pair, factors
from longmix.inference.satterthwaite import FEW_UNITS, Pooled, satterthwaite
from longmix.inference.wald import Constant, Rule, Wald
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.model import Model

KENWARD_ROGER = ("kenward-roger", "kenward-roger-observed", "kenward-roger-expected")
DF_METHODS = ("satterthwaite", *KENWARD_ROGER, "between-within", "containment", "asymptotic")
SANDWICHES = {"cr0": 0.0, "cr2": 0.5, "cr3": 1.0}
"""The power of (I - H)^-1 that multiplies each unit's whitened residuals."""
ASYMPTOTIC_NOTE = "Tests and intervals are asymptotic: normal and chi-square."
_WHY_ADJUSTED = (
    "Standard errors are adjusted by default because there are few units for each covariance "
    'parameter; df="satterthwaite" gives the unadjusted ones.'
)


def checked_methods(df: str | None, vcov: str | None, usual: str) -> tuple[str | None, str]:
    """A user's ``df=`` and ``vcov=`` in their standard spelling."""
    vcov = checked_choice("vcov", usual if vcov is None else vcov, ("model", *SANDWICHES))
    return None if df is None else checked_choice("df", df, DF_METHODS), vcov


def usual_vcov(estimate: Estimate) -> str:
    return "cr2" if estimate.method == "gee" else "model"


def wald_for(estimate: Estimate, df: str | None = None, vcov: str | None = None) -> Wald:
    df, vcov = checked_methods(df, vcov, usual_vcov(estimate))
    with np.errstate(all="ignore"):
        if vcov in SANDWICHES:
            return _robust(estimate, df, vcov)
        adjustable = df is None and estimate.method == "reml" and estimate.converged
        if adjustable and is_small_mmrm(estimate.model):
            wald = _model_based(estimate, "kenward-roger")
            return replace(wald, description=f"{wald.description} {_WHY_ADJUSTED}")
        return _model_based(estimate, df or _default_df(estimate))


def is_small_mmrm(model: Model) -> bool:
    """Whether the residual has parameters by occasion, and few units for each parameter.

    The model-based covariance is then too small, so by default Kenward and Roger's replaces it.
    For one contrast their df are Satterthwaite's.
    """
    within = model.coding.residual
    if within is None:
        return False
    by_occasion = within.structure.heterogeneous or within.structure.needs_listed_occasions
    return by_occasion and 1 < within.factor.size < FEW_UNITS * len(model.parameters)


def _default_df(estimate: Estimate) -> str:
    model, design = estimate.model, estimate.design
    if model.residual is not None:
        return "satterthwaite"
    if not factors(model.coding):
        return "asymptotic" if model.family.discrete else "containment"
    shared = factors(model.coding)[0].size == 1
    return "asymptotic" if shared or crossed_pair(design) else "containment"


def _model_based(estimate: Estimate, df: str) -> Wald:
    coding = estimate.model.coding
    if coding.spec.probability_weights is not None:
        raise ModelError(
            'With probability_weights= only a sandwich is valid. Use vcov="cr2", the default.'
        )
    if df != "satterthwaite" and df not in KENWARD_ROGER:
        rule, note, done = _counting(estimate, df)
        if estimate.method == "gee":
            naive = "standard errors, valid only if the working covariance is right."
            note, done = f"Model-based {naive} {note}", f"We used model-based {naive} {done}"
        return Wald(estimate, estimate.vcov, rule, note, done)
    if estimate.model.residual is None:
        raise ModelError(
            f"df={df!r} is for linear Gaussian models fitted by lx.fit. For this one use "
            f'df={_default_df(estimate)!r}, or vcov="cr2", with Bell and McCaffrey\'s df.'
        )
    if df == "satterthwaite":
        return satterthwaite(estimate)
    if estimate.method != "reml":
        raise ModelError(
            f'df={df!r} is defined for REML fits. Fit with method="reml", or use '
            'df="satterthwaite".'
        )
    usual = "expected" if coding.residual is None else "observed"
    return kenward_roger(estimate, usual if df == "kenward-roger" else df.rpartition("-")[2])


def _counting(estimate: Estimate, df: str) -> tuple[Rule, str, str]:
    """The rule, a table's note on it, and a report's sentence."""
    if df == "asymptotic":
        done = "Tests and intervals were asymptotic: normal and chi-square."
        return Constant(), ASYMPTOTIC_NOTE, done
    if pair := crossed_pair(estimate.design):
        raise ModelError(
            f"df={df!r} counts nested units, but {pair[0].name} and {pair[1].name} are crossed. "
            f"Use df={_default_df(estimate)!r}."
        )
    rule = counted(estimate.model, estimate.design, df == "containment")
    if not factors(estimate.model.coding):
        return (
            rule,
            "Degrees of freedom are the residual's.",
            "We used the residual degrees of freedom.",
        )
    return rule, *_found_by(f"the {df} method")


def _found_by(method: str) -> tuple[str, str]:
    return f"Degrees of freedom by {method}.", f"Degrees of freedom were found by {method}."


def _robust(estimate: Estimate, df: str | None, vcov: str) -> Wald:
    from longmix.inference.copies import whole_copies
    from longmix.inference.sandwich import sandwich

    if df in KENWARD_ROGER:
        raise ModelError(
            f"df={df!r} adjusts the model-based covariance of a REML fit, so it does not go with "
            f"vcov={vcov!r}. Leave out df= to get Bell and McCaffrey's."
        )
    factor = _clusters(estimate, vcov)
    found = sandwich(estimate, factor, SANDWICHES[vcov])
    rule, (note, done) = found.rule, _found_by("Bell and McCaffrey's method")
    if df == "satterthwaite":
        rule = Pooled(rule, found.covariance)
    elif df is not None:
        rule, note, done = _counting(estimate, df)
    units = "the rows" if factor is None else f"{factor.size:,} levels of {factor.name}"
    if (copies := whole_copies(estimate.design, factor)) is not None:
        units = f"the {copies.sum():,.0f} responses that the rows stand for"
    errors, caveat = f"standard errors ({vcov}) over {units}.", ""
    if found.completed:
        caveat = (
            " One unit alone determines some combination of the coefficients, so its residuals "
            "cannot measure that variance, and the model's stands in."
        )
    note, done = f"Sandwich {errors} {note}{caveat}", f"We used sandwich {errors} {done}{caveat}"
    return Wald(estimate, found.covariance, rule, note, done)


def _clusters(estimate: Estimate, vcov: str) -> Factor | None:
    """The factor whose levels are independent; None if the rows are."""
    coding = estimate.model.coding
    if not (ordered := factors(coding)):
        return None
    shared = [term.text for term in coding.random if term.ties_levels]
    if ordered[0].size == 1 or shared:
        cause = f"{shared[0] if shared else 'one series or latent effect'} ties all rows together"
    elif pair := crossed_pair(estimate.design):
        cause = f"{pair[0].name} and {pair[1].name} are crossed"
    else:
        return ordered[0]
    raise ModelError(
        f'vcov={vcov!r} needs independent units, but {cause}. Use vcov="model", with '
        f"df={_default_df(estimate)!r}."
    )
