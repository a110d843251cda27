"""A test for more variance than a Poisson or binomial response has, given its effects."""

from typing import NamedTuple

import numpy as np

from longmix.arrays import variances_of
from longmix.estimands.new_rows import new_rows
from longmix.estimands.prediction import Prediction
from longmix.estimands.residuals import observed
from longmix.likelihood.estimate import Estimate


class Overdispersion(NamedTuple):
    ratio: float
    """Of the squared residuals to what the family expects of them."""
    p: float


def overdispersion(estimate: Estimate) -> Overdispersion | None:
    """None where the family has a dispersion of its own, or no row can show any.

    The statistic is sum(w r²), for residuals r of variance V (1 - h), where the leverage h counts
    the random effects. Pearson's w = 1 / V lets one event at a tiny mean decide the test, so
    w = 1 / (V + 1). Its null distribution is the shifted chi-square with the same three cumulants.
    """
    from scipy.special import chdtrc

    model, family = estimate.model, estimate.model.family
    if family.support not in ("count", "binomial") or family.dispersion or family.inflated:
        return None
    rows = estimate.design.rows
    trials = np.ones(rows.n) if rows.trials is None else rows.trials
    # A single trial's variance is fixed by its mean.
    freedom = 1 - (family.support == "binomial") / trials
    if not freedom.any():
        return None
    prediction = Prediction(estimate, new_rows(estimate.design, None, units=True), "unit")
    mu, weights = prediction.mean()[0], 1.0 if rows.weights is None else rows.weights
    V = np.maximum(family.variance_function(mu) * trials, 1e-100)
    information = weights * (family.link.slope(prediction.eta[0]) * trials) ** 2 / V
    spread = estimate.conditional.predictor(rows)[1] if model.terms else None
    spread = variances_of(rows.X, estimate.vcov) if spread is None else spread[0]
    left = np.clip(1 - information * spread, 0, 1)
    w, r = (freedom > 0) / (V + 1), (observed(model, rows)[0] - mu) * trials
    found, expected = w @ r**2, w @ (V * left)
    variance = (freedom * left) @ (2 * (w * V) ** 2)
    third = (freedom * left) @ (w**3 * (8 * V**3 + 4 * V**2))
    if not expected > 1:
        return None
    df = 8 * variance**3 / third**2
    statistic = max(df + (found - expected) * np.sqrt(2 * df / variance), 0.0)
    return Overdispersion(float(found / expected), float(chdtrc(df, statistic)))
