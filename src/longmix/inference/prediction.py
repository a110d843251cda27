"""Intervals for an estimate's means, and for new responses."""

from typing import Any

import numpy as np

from longmix.arrays import Array, central_shares
from longmix.estimands.averaging import averaged_mean
from longmix.estimands.noise import response_quantiles
from longmix.estimands.prediction import Prediction
from longmix.estimands.response import mean_predictors, term_covariances
from longmix.families import Link
from longmix.inference.tails import t_quantile
from longmix.inference.wald import Wald
from longmix.likelihood.model import Model

# A part of the variance takes no more df than this in the place of the row's own. t's width then
# still allows for the estimated variances behind a unit's effects.
_ENOUGH = 10


def bounds(scale: Link, estimate: Array, half: Array) -> tuple[Array, Array]:
    """estimate -+ half, taken on a scale that keeps both within the mean's range."""
    with np.errstate(all="ignore"):
        centre = scale(estimate)
        reach = half / scale.slope(centre)
        # A mean at the end of its range, as under separation, has no place on that scale.
        usable = np.isfinite(centre) & np.isfinite(reach)
        lower, upper = (scale.inverse(np.where(usable, centre + s * reach, 0)) for s in (-1, 1))
        return np.where(usable, lower, estimate - half), np.where(usable, upper, estimate + half)


def mean_scale(model: Model) -> Link:
    """The scale of a mean's interval."""
    link = model.family.link
    return link if model.family.support == "real" and link.unit_free else model.family.range_scale


def confidence_columns(prediction: Prediction, wald: Wald, conf_level: float) -> dict[str, Array]:
    """``estimate, se, df, lower, upper`` of the mean, by the delta method."""
    mean = prediction.mean()
    centre, se, df = np.empty((3, *mean.shape))
    for run in prediction.linearised():
        # The interval covers a process's innovation, so it is not centred on the average over it.
        centre[:, run.rows] = run.value
        for k, variance in enumerate(run.variance):
            own, total = wald.df(run.partial[k]), wald.se(run.total[k]) ** 2 + variance
            if variance.any() and (own < _enough(prediction)).any():
                pooled = _pooled(prediction, own, total, [_of_estimates(wald, run.total[k])])
                own = np.where(variance > 0, pooled, own)
            df[k, run.rows], se[k, run.rows] = own, np.sqrt(total)
    lower, upper = bounds(mean_scale(prediction.model), centre, se * _critical(conf_level, df))
    return {"estimate": mean, "se": se, "df": df, "lower": lower, "upper": upper}


def response_columns(prediction: Prediction, wald: Wald, conf_level: float) -> dict[str, Array]:
    """The mean, and the limits within which a new response without categories falls."""
    model, rows, mean = prediction.model, prediction.rows, prediction.mean()
    if model.residual is not None:
        variance = prediction.eta_covariance(wald.vcov)[0] + prediction.innovation()
        se, df = np.sqrt(variance), _response_df(prediction, wald, variance[0])[None]
        half = _critical(conf_level, df) * se
        return {"estimate": mean, "se": se, "df": df, "lower": mean - half, "upper": mean + half}
    sd, shares = np.sqrt(_stretched(prediction, wald, conf_level)[0, 0]), central_shares(conf_level)
    found = response_quantiles(model, rows, prediction.eta[0], sd, prediction.theta[0], shares)
    return {"estimate": mean, "lower": found[:1], "upper": found[1:]}


def category_chances(prediction: Prediction, wald: Wald, conf_level: float) -> Array:
    """The probability that a new response falls in each category, (K, n)."""
    model, covariance = prediction.model, _stretched(prediction, wald, conf_level)[:, :, None]
    others = mean_predictors(model, prediction.rows, prediction.theta)
    return averaged_mean(model.family, prediction.eta[:, None], covariance, others)[:, 0]


def _stretched(prediction: Prediction, wald: Wald, conf_level: float) -> Array:
    """The predictor's covariance, stretched for its estimation as t does for a Gaussian one."""
    covariance = prediction.eta_covariance(wald.joint)
    critical = _critical(conf_level, _response_df(prediction, wald, covariance[0, 0])[None])
    covariance *= (critical / _critical(conf_level, np.array(np.inf))) ** 2
    return covariance


def _response_df(prediction: Prediction, wald: Wald, variance: Array) -> Array:
    """For the ``variance`` of a new response, or of its first linear predictor."""
    model, rows = prediction.model, prediction.rows
    df = wald.df(np.tile(rows.X, model.n_means))
    if not (model.terms and (df < _enough(prediction)).any()):
        return df
    estimates = np.empty((2, rows.n))
    for run, J in prediction.eta_jacobians():
        estimates[:, run] = _of_estimates(wald, J[0].T)
    unseen = term_covariances(model, rows, prediction.theta, prediction.level)
    parts = [(part[0, 0, 0], term.factor.size - 1 or np.inf) for term, part in unseen]
    return _pooled(prediction, df, variance, [tuple(estimates), *parts])


def _of_estimates(wald: Wald, L: Array) -> tuple[Array, Array]:
    """The variance that the estimates bring, and its df. At a known site the intercept cancels."""
    return wald.se(L) ** 2, wald.df(L, np.zeros((len(L), len(wald.vcov))))


def _pooled(prediction: Prediction, df: Array, total: Array, parts: list[Any]) -> Array:
    """A row's ``df``, raised as far as its variance comes from better known levels.

    ``parts`` holds variances with their own df, and the rest of the ``total`` has ``_enough``.
    The reciprocals are averaged, which is safer than Satterthwaite's rule for one or two df.
    """
    most = np.maximum(df, _enough(prediction))
    excess = sum(part * (1 / np.fmax(np.minimum(own, most), df) - 1 / most) for part, own in parts)
    return 1 / (1 / most + excess / np.where(total > 0, total, np.inf))


def _enough(prediction: Prediction) -> float:
    """The df within units, up to ``_ENOUGH``."""
    coding, n = prediction.model.coding, prediction.point.design.responses
    if coding.residual is not None and coding.residual.factor.size > 1:
        return min(coding.residual.factor.size - 1, _ENOUGH)
    levels = max((term.factor.size for term in coding.random if term.factor.size < n), default=0)
    return min(n - levels - len(prediction.point.beta), _ENOUGH)


def _critical(conf_level: float, df: Array) -> Array:
    """t's quantile, which is slow, so that many df are interpolated in 1 / df."""
    share, finite = (1 + conf_level) / 2, df[df > 0]
    if finite.size < 5000:
        return t_quantile(share, df)
    knots = np.linspace(1 / finite.max(), 1 / finite.min(), 2000)
    with np.errstate(divide="ignore"):
        return np.exp(np.interp(1 / df, knots, np.log(t_quantile(share, 1 / knots))))
