"""Shares of variance on the scale of the linear predictor: the ICC and R².

Where a variance differs between rows, as with random slopes, its mean over the rows is used.
"""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, slices
from longmix.design import Rows
from longmix.errors import ModelError
from longmix.families.links import Quantile
from longmix.likelihood.entries import marginal_entries
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.marginal.density import other_predictors
from longmix.likelihood.model import Model
from longmix.parallel import add_up

_SLAB = 2**16


@dataclass(frozen=True)
class Shares:
    fixed: float
    random: dict[str, float]
    residual: float

    @property
    def icc(self) -> dict[str, float]:
        """Each factor's share of what the fixed effects leave."""
        total = sum(self.random.values()) + self.residual
        return {name: variance / total for name, variance in self.random.items()}

    @property
    def r_squared(self) -> dict[str, float]:
        """The share of the fixed effects, and of the fixed and random effects together."""
        explained = self.fixed + sum(self.random.values())
        total = explained + self.residual
        return {"marginal": self.fixed / total, "conditional": explained / total}


def variance_shares(estimate: Estimate) -> Shares:
    model = estimate.model
    if model.means:
        raise ModelError("A multinomial model has several linear predictors, so no one ICC or R².")
    sums = estimate.design.parts.map(_sums, model, estimate.beta, estimate.theta)
    sizes, means, squares, variances = zip(*sums, strict=True)
    n = sum(sizes)
    between = np.average((means - np.average(means, weights=sizes)) ** 2, weights=sizes)
    blocks, random = add_up(variances) * model.scale**2 / n, dict[str, float]()
    for term, variance in zip(model.coding.random, blocks, strict=False):
        random[term.name] = random.get(term.name, 0.0) + float(variance)
    residual = blocks[-1] if model.residual is not None else _noise(estimate)
    df = n - n / max(n, estimate.design.nobs)
    return Shares(float(sum(squares) + n * between) / df, random, float(residual))


def _sums(rows: Rows, model: Model, beta: Array, theta: Array) -> tuple[float, float, float, Array]:
    """The count; X beta's mean and sum of squares; each block's summed variance."""
    copies, places, variances = model.copies(rows), np.arange(rows.n), []
    for slab in (places[some] for some in slices(rows.n, _SLAB)):
        pieces = zip(
            marginal_entries(model, rows, slab, slab), model.split(theta[None]), strict=False
        )
        variances.append(np.array([(part.values(x) * copies[slab]).sum() for part, x in pieces]))
    eta = rows.X @ beta
    mean = np.average(eta, weights=copies)
    return copies.sum(), mean, float(copies @ (eta - mean) ** 2), add_up(variances)


def _totals(rows: Rows, model: Model, theta: Array) -> Array:
    """Over all copies: of ones, trials, y, inverse precisions, and each other predictor."""
    assert rows.y is not None
    precisions = rows.weights if model.family.precision_weights else None
    own = [1.0 if rows.trials is None else rows.trials, rows.y]
    own.append(1.0 if precisions is None else 1 / precisions)
    copies = model.copies(rows)
    return np.array(
        [(x * copies).sum() for x in (1.0, *own, *other_predictors(model, rows, theta[None]))]
    )


def _noise(estimate: Estimate) -> float:
    """The response's own variance on the link scale, at its mean; lognormal under a log link."""
    family, link = estimate.model.family, estimate.model.family.link
    if family.support in ("binomial", "ordinal") and isinstance(link, Quantile):
        return link.latent_variance
    totals = add_up(estimate.design.parts.map(_totals, estimate.model, estimate.theta))
    trials, y, spread, *others = totals[1:, None] / totals[0]
    mean = y / trials
    # The link is of the mean without structural zeros, which is larger by 1 / (1 - pi).
    inflation = mean / family.mean([link(mean), *others])
    predictors = [link(mean * inflation), *others]
    variance = family.variance(predictors) * inflation**2 * spread
    relative = float((variance / link.slope(predictors[0]) ** 2).item())
    return float(np.log1p(relative)) if link.multiplies else relative
