"""The spread of responses about their means: variances, and quantiles of a new response."""

import numpy as np

from longmix.arrays import Array, Codes
from longmix.design import Rows
from longmix.errors import ModelError, listing
from longmix.estimands.averaging import normal_rule
from longmix.families import Family, Observed
from longmix.likelihood.entries import ErrorEntries
from longmix.likelihood.marginal.density import other_predictors
from longmix.likelihood.model import Model
from longmix.simulation.effects import distinct_rows
from longmix.simulation.responses import within_range

_CELLS = 2**18
_FINEST_STEP = 1 / 64


def error_variance(model: Model, rows: Rows, theta: Array) -> Array:
    """The diagonal of E, (B, n), in the response's units; NaN at an occasion with no SD."""
    block, within = model.residual, model.coding.residual
    assert block is not None
    if rows.residual is None and within is not None and block.kernel.is_sd.sum() > 1:
        raise ModelError(
            f"The residual variance under {within.text} depends on "
            f"{listing([*within.index, *filter(None, [within.by])])}. Add to the new rows "
            "whichever they lack."
        )
    own = theta[:, model.slices[-1]]
    if block.kernel.is_sd.sum() == 1:
        sd = np.exp(own[:, :1]) * block.multipliers(own, rows.dispersion, rows.weights)
        return model.scale**2 * np.broadcast_to(sd**2, (len(theta), rows.n))
    numbers = np.arange(rows.n)
    return model.scale**2 * ErrorEntries(block, rows, numbers, numbers).values(own)


def response_variance(model: Model, rows: Rows, eta: Array, theta: Array) -> Array:
    """Var(y | eta), (K, B, n), of what ``response_mean`` is the mean of."""
    if model.residual is not None:
        return error_variance(model, rows, theta)[None]
    predictors = [*eta, *other_predictors(model, rows, theta)]
    variance = model.family.variance(predictors, rows.trials, rows.weights)
    return variance if variance.ndim == 3 else variance[None]


def response_quantiles(
    model: Model, rows: Rows, eta: Array, sd: Array, theta: Array, shares: Array
) -> Array:
    """Quantiles, (shares, n), of a response whose linear predictor is N(eta, sd²), each (n,).

    They are counts for a count, and proportions for a binomial response.
    """
    others = [x[0] + np.zeros(rows.n) for x in other_predictors(model, rows, theta[None])]
    sizes = [np.ones(rows.n) if x is None else x for x in (rows.trials, rows.weights)]
    columns = np.array([eta, sd, *sizes, *others])
    examples, places = distinct_rows(columns)
    distinct = columns[:, examples]
    out = np.full((len(shares), distinct.shape[1]), np.nan)
    with np.errstate(all="ignore"):
        steps = _steps(model.family, distinct)
        for step in np.unique(steps[np.isfinite(steps)]):
            alike, rule = np.flatnonzero(steps == step), normal_rule(step, 5.0)
            for chosen in np.array_split(alike, len(alike) * len(rule[1]) // _CELLS + 1):
                mixture = _Mixture(model.family, distinct[:, chosen], *rule)
                out[:, chosen] = [mixture.quantile(share) for share in shares]
    return out[:, places] / sizes[0]


def _steps(family: Family, columns: Array) -> Array:
    """Nodes must lie no farther apart than the response's own SD, or the cdf is a staircase."""
    eta, sd, trials, weights, *others = columns
    at = np.stack([eta - 2 * sd, eta + 2 * sd])
    inner = family.uninflated
    noise = np.sqrt(inner.variance([at, *others[: len(others) - family.inflated]], trials, weights))
    ratio = np.fmin.reduce(noise / np.abs(family.link.slope(at)), axis=0) / sd
    return np.clip(2 ** np.floor(np.log2(np.fmin(ratio, 1 / sd))), _FINEST_STEP, 1.0) + 0 * sd


class _Mixture:
    """The distribution of some rows' responses, as a weighted sum over nodes."""

    def __init__(self, family: Family, columns: Array, nodes: Array, weights: Array) -> None:
        eta, sd, self.trials, self.precisions, *self.others = columns
        self.family, self.weights = family, weights
        self.eta = within_range(family, eta + sd * nodes.T)
        self.centre = family.link.inverse(eta) * self.trials

    def cdf(self, y: Array, rows: Codes) -> Array:
        data = Observed(y, self.trials[rows], self.precisions[rows])
        predictors = [self.eta[:, rows], *(x[rows] for x in self.others)]
        return self.weights @ self.family.cdf(data, predictors)

    def quantile(self, share: float) -> Array:
        return self._least_count(share) if self.family.discrete else self._root(share)

    def _least_count(self, share: float) -> Array:
        low, high = np.full(len(self.centre), -1.0), np.floor(np.clip(self.centre, 0, 1e15))
        short = np.arange(len(low))
        while len(short := short[(self.cdf(high[short], short) < share) & (high[short] < 1e300)]):
            low[short], high[short] = high[short], 2 * high[short] + 1
        while len(wide := np.flatnonzero(high - low > np.maximum(1, 1e-9 * high))):
            middle = np.floor((low[wide] + high[wide]) / 2)
            enough = self.cdf(middle, wide) >= share
            high[wide[enough]], low[wide[~enough]] = middle[enough], middle[~enough]
        return high

    def _root(self, share: float) -> Array:
        from scipy.optimize.elementwise import bracket_root, find_root

        scale, rows = self.family.range_scale, np.arange(len(self.centre))

        def excess(x: Array, rows: Codes) -> Array:
            return self.cdf(scale.inverse(x), rows.astype(int)) - share

        start = scale(self.centre)
        width = 0.5 if scale.unit_free else 0.1 * np.abs(start) + 1e-300
        found = bracket_root(excess, start - width, start + width, args=(rows,))
        root = find_root(excess, found.bracket, args=(rows,), tolerances={"fatol": 1e-8})
        return scale.inverse(root.x)
