"""Marginal means of a posterior, from weighted draws of (beta, theta)."""

import numpy as np

from longmix.arrays import Array
from longmix.errors import ModelError
from longmix.estimands.means import MarginalMeans
from longmix.posterior.moments import (
    LARGEST,
    NO_MEAN,
    centre_and_spread,
    has_bounded_means,
    weighted_quantiles,
)
from longmix.results.means.base import Comparison, Means, check_positive


class DrawnMeans(Means):
    """Marginal means: ``table`` lists them, and ``contrast`` compares them."""

    def __init__(
        self, means: MarginalMeans, beta: Array, theta: Array, weights: Array, conf_level: float
    ) -> None:
        super().__init__(means, conf_level)
        self._draws = np.clip(means.values(beta, theta), -LARGEST, LARGEST)
        self._weights = weights / weights.sum()

    def _mean_columns(self) -> tuple[dict[str, Array], list[str]]:
        tail = (1 - self._conf_level) / 2
        return self._columns(self._draws, self._conf_level, (tail, 1 - tail))

    def _contrast_columns(self, comparison: Comparison) -> tuple[dict[str, Array], list[str]]:
        if comparison.adjust not in (None, "none"):
            raise ModelError("A posterior has no p-values to adjust. Leave out adjust=.")
        weights, level = comparison.contrasts.weights, comparison.conf_level
        means = self._draws.reshape(len(self._draws), -1, weights.shape[1])
        check_positive(comparison, means.min(0))
        sums = np.nan_to_num(comparison.link(means), posinf=745, neginf=-745) @ weights.T
        less = comparison.alternative == "less"
        beyond = sums < comparison.null if less else sums > comparison.null
        sides = {"two-sided": ((1 - level) / 2, (1 + level) / 2), "greater": (1 - level, 1.0)}
        values = np.exp(sums) if comparison.ratio else sums
        shares = sides.get(comparison.alternative, (0.0, level))
        columns, (note, *others) = self._columns(values, level, shares, comparison.ratio)
        if comparison.alternative != "two-sided":
            open_end = (0.0 if comparison.ratio else -np.inf) if less else np.inf
            columns["lower" if less else "upper"][...] = open_end
        columns["probability"] = np.tensordot(self._weights, beyond, 1)
        null = np.exp(comparison.null) if comparison.ratio else comparison.null
        meaning = f"The probability is that of a value {'below' if less else 'above'} {null:.6g}."
        return columns, [f"{note} {meaning}", *others]

    def _columns(
        self, draws: Array, level: float, shares: tuple[float, float], ratio: bool = False
    ) -> tuple[dict[str, Array], list[str]]:
        bounded = has_bounded_means(self._means.model) and not ratio
        mean, sd, medians = centre_and_spread(draws, self._weights, bounded)
        lower, upper = weighted_quantiles(draws, self._weights, shares)
        note = f"Posterior means and SDs (se), with {100 * level:g}% credible intervals."
        columns = {"estimate": mean, "se": sd, "lower": lower, "upper": upper}
        return columns, [note, NO_MEAN] if medians else [note]
