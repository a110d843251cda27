"""A better start for large crossed intercepts, where every evaluation inverts a dense root.

When levels meet at random, the effects are nearly independent given the data. A level with
information n then has the variance v = 1 / (1/d + n / (σ² + the other factors' mean v)). With
f = sum(1 - v/d) a factor, the likelihood equations are d = b'b / f and σ² = r'r / (N - sum f).
"""

import numpy as np

from longmix.arrays import Array
from longmix.likelihood.gaussian.part import Part
from longmix.linalg.panels import nests_in

_FEWEST_LEVELS = 200
_SWEEPS = 4


def backfitted(part: Part, theta: Array) -> Array:
    """theta, (q,), moved toward the solution of those equations if they suit the design."""
    if not _suits(part):
        return theta
    groups = [term.group for term in part.rows.random]
    counts = [np.bincount(group, part.weights) for group in groups]
    effects = [np.zeros(len(count)) for count in counts]
    d, variance, r = theta[:-1] ** 2, np.exp(2 * theta[-1]), part.y.copy()
    doubt, freedom = np.zeros((2, len(groups)))
    weights = 1.0 if part.weights is None else part.weights
    for sweep in range(_SWEEPS):
        for j in np.argsort([len(count) for count in counts]):
            n, b, ridge = counts[j], effects[j], variance / d[j]
            step = (np.bincount(groups[j], weights * r) - ridge * b) / (n + ridge)
            b += step
            r -= step.take(groups[j])
            v = 1 / (1 / d[j] + n / (variance + np.mean(weights) * (doubt.sum() - doubt[j])))
            doubt[j], freedom[j] = n @ v / n.sum(), (1 - v / d[j]).sum()
        # After one sweep, the first factor still holds some of the others' effects.
        if sweep:
            d = np.array([b @ b for b in effects]) / freedom
            variance = (weights * r * r).sum() / (len(r) - freedom.sum())
    found = np.append(np.sqrt(d), np.log(variance) / 2)
    return found if np.isfinite(found).all() else theta


def _suits(part: Part) -> bool:
    terms = part.model.coding.random
    plain = all(t.within is None and t.columns.names == ("Intercept",) for t in terms)
    if not (plain and part.residual.scalar and len(terms) > 1):
        return False
    second, first = np.argsort([term.factor.size for term in terms])[-2:]
    groups = [term.group for term in part.rows.random]
    return terms[second].factor.size >= _FEWEST_LEVELS and not any(
        nests_in(groups[first], group) for j, group in enumerate(groups) if j != first
    )
