"""The pairs that are meant to be refused, and the reason that each must give."""

import re
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.pairs.models import WALKS, Case


class Refusal(NamedTuple):
    """``engines`` and ``uses`` are regular expressions, and ``reason`` is part of the message."""

    engines: str
    uses: str
    reason: str
    applies: Callable[[Case], object] = lambda case: True


def _not_gaussian(case: Case) -> bool:
    return case.family != "gaussian"


def _has_link(case: Case) -> bool:
    return _not_gaussian(case) or "link" in case.options


def _nonlinear_transition(case: Case) -> bool:
    return "lag(" in case.fixed and _has_link(case)


def _no_units(case: Case) -> bool:
    return not case.random and "residual" not in case.options


def _no_fixed(case: Case) -> bool:
    return case.fixed == "0"


def _residual_walk(case: Case) -> bool:
    return case.options.get("residual", "").startswith(WALKS)


def _option(name: str) -> Callable[[Case], bool]:
    return lambda case: name in case.options


def _family(*names: str) -> Callable[[Case], bool]:
    return lambda case: case.family in names


def _term(text: str) -> Callable[[Case], bool]:
    return lambda case: text in case.random


_LIKELIHOOD_DF, _EFFECTS = "df (satterthwaite|kenward.*)", "plot (caterpillar|effects-qq)"
_BY_UNIT = "panels|spaghetti|autocorrelation|covariance"
_DISTRIBUTION = "predict .* prediction|residuals quantile|simulate|plot predictive"

REFUSALS = [
    Refusal(".*", "fitting", "cannot be the residual's structure", _residual_walk),
    Refusal("gee", "fitting", "excess zeros included", _option("zero_inflation")),
    Refusal("gee", "fitting", "categories do not have", _family("ordinal", "multinomial")),
    Refusal("gee", "fitting", "GEE assumes no distribution", _family("betabinomial")),
    Refusal("gee", "fitting", "the formula has none", _no_fixed),
    Refusal("fit", "marginal_moments", "exact marginal moments only", _nonlinear_transition),
    Refusal("gee", _DISTRIBUTION, "GEE models only their mean"),
    Refusal("gee", "plot qq", "GEE models only their mean", _not_gaussian),
    Refusal("gee", "marginal_moments", "but not their covariance"),
    Refusal("gee", "plot profile", "no likelihood to profile"),
    Refusal("gee", "df kenward.*", "adjusts the model-based covariance of a REML fit"),
    Refusal("gee", _EFFECTS, "has no random effects"),
    Refusal("bayes", "plot profile", "prior"),
    Refusal("bayes", "pit", "has no order", _family("multinomial")),
    Refusal("fit|gee", "plot prior", "Only a posterior has priors"),
    Refusal(".*", "thresholds", 'family="ordinal"', lambda case: case.family != "ordinal"),
    Refusal(".*", _EFFECTS, "has no random effects", lambda case: not case.random),
    Refusal(".*", "emmeans|contrast", "not one of the model's predictors", _no_fixed),
    Refusal(".*", f"plot (lines|means|{_BY_UNIT})", "looks like the time", _no_fixed),
    Refusal(".*", "plot coefficients", "no such parameters", _no_fixed),
    Refusal(".*", "test", "needs a coefficient", _no_fixed),
    Refusal(".*", f"plot ({_BY_UNIT})", "no units", _no_units),
    Refusal("fit", "sigma", "has no residual SD", _not_gaussian),
    Refusal("fit", "(residual|marginal)_cov", "is for linear Gaussian models", _has_link),
    Refusal("fit", "marginal_.*|residual_cov|design", "has no units", _no_units),
    Refusal("fit", _LIKELIHOOD_DF, "is for linear Gaussian models", _has_link),
    Refusal("fit", "df kenward.*", "is defined for REML fits", _option("method")),
    Refusal("fit", "df (between-within|containment)", "are crossed", _term("item")),
    Refusal("fit", "vcov cr.", "are crossed", _term("item")),
    Refusal("fit", "vcov cr.", "ties all rows together", _term('"rw1")')),
    Refusal("fit", "icc|r_squared", "several linear predictors", _family("multinomial")),
]


def stated_reason(engine: str, case: Case, use: str) -> str | None:
    """Why this pair is refused, or None if it must work."""
    for engines, uses, reason, applies in REFUSALS:
        if re.fullmatch(engines, engine) and re.fullmatch(uses, use) and applies(case):
            return reason
    return None
