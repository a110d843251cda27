"""Marginal means of an estimate, with standard errors by the delta method."""

import numpy as np

from longmix.arrays import Array
from longmix.errors import ModelError, checked_choice
from longmix.estimands.means import MarginalMeans
from longmix.estimands.response import is_linear
from longmix.families import LINKS
from longmix.inference.multiplicity import ADJUSTMENTS, adjusted
from longmix.inference.prediction import bounds, mean_scale
from longmix.inference.tails import t_quantile
from longmix.inference.wald import Wald
from longmix.results.means.base import Comparison, Means, check_positive

_DEFAULTS = {"pairwise": "tukey", "control": "dunnett", "weights": "none"}


class EstimatedMeans(Means):
    """Marginal means: ``table`` lists them, and ``contrast`` compares them."""

    _how_tested = ", tested on the log scale"

    def __init__(self, means: MarginalMeans, wald: Wald, conf_level: float) -> None:
        super().__init__(means, conf_level)
        self._wald = wald
        self._values, self._jacobian, self._X = means.linearised(
            wald.estimate.beta, wald.estimate.theta
        )

    def _mean_columns(self) -> tuple[dict[str, Array], list[str]]:
        values, level = self._values, self._conf_level
        se, df = self._wald.se(self._jacobian), self._df(self._jacobian, self._X)
        scale = LINKS["identity"] if self._means.request.trend else mean_scale(self._means.model)
        lower, upper = bounds(scale, values, se * t_quantile((1 + level) / 2, df))
        columns = {"estimate": values, "se": se, "df": df, "lower": lower, "upper": upper}
        made = "" if scale is LINKS["identity"] else f", made on the {scale.name} scale"
        return columns, [f"{100 * level:g}% intervals{made}. {self._wald.description}"]

    def _contrast_columns(self, comparison: Comparison) -> tuple[dict[str, Array], list[str]]:
        method, (estimate, L) = _adjustment(comparison), self._linearised(comparison)
        flat = L.reshape(estimate.size, -1)
        weights, P = comparison.contrasts.weights, self._X.shape[1]
        linear = weights @ self._X.reshape(len(estimate), weights.shape[1], P)
        se = self._wald.se(flat).reshape(estimate.shape)
        df = self._df(flat, linear.reshape(estimate.size, P)).reshape(estimate.shape)
        tested = comparison.estimable & (se > 0) & (df > 0)
        statistic = np.where(tested, (estimate - comparison.null) / se, np.nan)
        p, critical = self._adjusted(comparison, method, statistic, df, L)
        half = np.where(se == 0, 0.0, critical * se)
        lower = estimate - (np.inf if comparison.alternative == "less" else half)
        upper = estimate + (np.inf if comparison.alternative == "greater" else half)
        if comparison.ratio:
            estimate, lower, upper = np.exp([estimate, lower, upper])
            se = se * estimate
        elif self._probabilities:
            lower = np.maximum(lower, np.minimum(weights, 0).sum(1))
            upper = np.minimum(upper, np.maximum(weights, 0).sum(1))
        columns = {"estimate": estimate, "se": se, "df": df, "statistic": statistic, "p": p}
        notes = [_hypothesis(comparison), self._family(comparison, method, tested.sum(1).max())]
        return columns | {"lower": lower, "upper": upper}, [*notes, self._wald.description]

    def _df(self, L: Array, linear: Array) -> Array:
        return self._wald.df(L, None if is_linear(self._means.model) else linear)

    def _linearised(self, comparison: Comparison) -> tuple[Array, Array]:
        """The weighted sums, (groups, k), and their gradients."""
        weights, link = comparison.contrasts.weights, comparison.link
        means = self._values.reshape(-1, weights.shape[1])
        check_positive(comparison, means)
        linked = link(means)
        usable = np.isfinite(linked)
        J = self._jacobian.reshape(*means.shape, -1) / link.slope(linked)[..., None]
        J, linked = np.where(usable[..., None], J, 0.0), np.where(usable, linked, 0.0)
        L, sums = weights @ J, linked @ weights.T
        # Means that the model makes equal differ by rounding alone, which is no evidence.
        equal = np.linalg.norm(L, axis=2) < 1e-9 * np.linalg.norm(J, axis=2) @ np.abs(weights).T
        sums[equal & (np.abs(sums) < 1e-9 * np.abs(linked) @ np.abs(weights).T)] = L[equal] = 0
        undefined = ~usable @ (weights != 0).T
        sums[undefined] = L[undefined] = np.nan
        return sums, L

    def _adjusted(
        self, comparison: Comparison, method: str, statistic: Array, df: Array, L: Array
    ) -> tuple[Array, Array]:
        """p-values and critical values. Each group's testable contrasts are one family."""
        sides, level = 2 if comparison.alternative == "two-sided" else 1, comparison.conf_level
        t = np.abs(statistic) if sides == 2 else statistic
        t = -t if comparison.alternative == "less" else t
        V = self._wald.vcov if L.shape[2] == len(self._wald.vcov) else self._wald.joint
        p, critical = np.full((2, *t.shape), np.nan)
        for group, tested in enumerate(np.isfinite(t)):
            if not tested.any():
                continue
            rows = L[group, tested]
            by_range = method == "tukey" and sides == 2 and tested.all()
            correlated = method in ("tukey", "dunnett") and not by_range
            covariance = rows @ V @ rows.T if correlated else None
            p[group, tested], critical[group, tested] = adjusted(
                method, t[group, tested], df[group, tested], covariance, sides, level
            )
        return p, critical

    @property
    def _probabilities(self) -> bool:
        return self._means.model.family.mean_is_share and self._means.request.trend is None

    def _family(self, comparison: Comparison, method: str, size: int) -> str:
        intervals = f"{100 * comparison.conf_level:g}% intervals"
        within = f" within each {' and '.join(self._groups)}" if self._groups else ""
        if method == "none":
            return f"p-values and {intervals} are not adjusted for multiplicity."
        name = f"{method.capitalize()}'s method"
        if size < 2:
            return f"With one contrast{within}, {name} leaves p-values and {intervals} unchanged."
        if method == "holm":
            name += ", and Bonferroni's for the intervals"
        return f"p-values and {intervals} are adjusted for {size} contrasts{within} by {name}."


def _adjustment(comparison: Comparison) -> str:
    kind, adjust = comparison.contrasts.kind, comparison.adjust
    if adjust is None:
        return _DEFAULTS[kind]
    adjust = checked_choice("adjust", adjust, ADJUSTMENTS)
    if adjust == "tukey" and kind != "pairwise":
        raise ModelError(
            'adjust="tukey" is for all pairs. For other contrasts, "dunnett" uses their own '
            "correlations."
        )
    return adjust


def _hypothesis(comparison: Comparison) -> str:
    if comparison.alternative == "two-sided" and not comparison.null:
        return ""
    null = np.exp(comparison.null) if comparison.ratio else comparison.null
    words = {"two-sided": "other than", "greater": "greater than", "less": "less than"}
    return f"The alternative is a value {words[comparison.alternative]} {null:.6g}."
