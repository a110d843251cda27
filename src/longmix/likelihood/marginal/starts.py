"""A model's blocks, scaled to its response, and a first guess at its parameters."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Block, Cholesky, Kernel
from longmix.design import Design, Rows
from longmix.families import CATEGORICAL, Family, get_family
from longmix.likelihood.marginal.blocks import CutPoints, Dispersion, Inflation
from longmix.likelihood.marginal.refusals import check_pairings
from longmix.likelihood.model import Model, outermost_rows, term_blocks
from longmix.parallel import add_up


@dataclass(frozen=True, eq=False)
class Outline:
    """What the response looks like before any model: a binomial's as proportions."""

    mean: float
    variance: float
    lowest: float
    mean_trials: float
    largest_trials: float
    weight: float
    """The total of the weights that multiply log densities, or else the number of rows."""
    precision: float
    """The geometric mean of the weights that are precisions, or else 1."""
    shares: Array
    """Of each category."""


def outline(design: Design) -> Outline:
    categorical = design.coding.support in CATEGORICAL
    categories = len(design.coding.response.categories) if categorical else 0
    spec, counted = design.coding.spec, design.coding.plan.counted
    n, total, weight, logs, trials, counts = add_up(design.parts.map(_totals, counted, categories))
    mean, precision = total / n, 1.0
    if get_family(spec.family, spec.link).precision_weights:
        weight, precision = n, np.exp(logs / n)
    squares, lowest, largest = zip(*design.parts.map(_spread, counted, mean), strict=True)
    shares = (counts + 0.5) / (counts + 0.5).sum()
    variance, trials = sum(squares) / n, trials / n
    return Outline(mean, variance, min(lowest), trials, max(largest), weight, precision, shares)


def _totals(
    rows: Rows, counted: bool, categories: int
) -> tuple[float, float, float, float, float, Array]:
    y, copies = rows.y_per_trial, rows.copies(counted)
    counts = np.bincount(y.astype(int), copies, categories) if categories else np.zeros(0)
    weight = rows.n if rows.weights is None else rows.weights.sum()
    trials = (copies if rows.trials is None else copies * rows.trials).sum()
    logs = 0.0 if rows.weights is None else np.log(rows.weights).sum()
    return copies.sum(), (copies * y).sum(), weight, logs, trials, counts.astype(float)


def _spread(rows: Rows, counted: bool, mean: float) -> tuple[float, float, float]:
    y, trials = rows.y_per_trial, 1.0 if rows.trials is None else rows.trials.max()
    return float(rows.copies(counted) @ (y - mean) ** 2), y.min(), trials


def build_model(design: Design, seen: Outline, floor: float | None = None) -> Model:
    coding, family = design.coding, design.coding.spec.response_family
    check_pairings(design, family, seen)
    if seen.lowest >= 0:
        family = family.for_positive_responses()
    others: list[Block] = []
    if family.dispersion is not None:
        centre = family.match_dispersion(seen.mean, max(seen.variance, 1e-300) * seen.precision)
        typical = max(abs(seen.mean), seen.largest_trials)
        outermost = outermost_rows(design, "dispersion")
        others.append(Dispersion(family, coding.dispersion, centre, typical, outermost, floor))
    if family.support == "ordinal":
        others.append(CutPoints(coding.response.categories, family.link(seen.shares.cumsum()[:-1])))
    if family.inflated:
        others.append(Inflation(coding.zero_inflation, outermost_rows(design, "zero_inflation")))
    scale = _scale(family, seen)
    means = family.mean_labels(coding.response.categories)
    return Model(coding, family, term_blocks(coding, scale, means), tuple(others), scale)


def _scale(family: Family, seen: Outline) -> float:
    """The size of a large effect, from the response's SD on the scale of the link."""
    if family.support in CATEGORICAL or not seen.variance:
        return 1.0
    sd = np.sqrt(seen.variance)
    middle = np.array(max(abs(seen.mean), 1e-3 * sd))
    spread = float(sd / abs(family.link.slope(family.link(middle))))
    # On a log or logit scale that is 1, unless the response hardly varies in relative terms.
    return min(1.0, 100 * spread) if family.link.unit_free else spread


def moment_start(design: Design, model: Model, seen: Outline, trust: float) -> Array:
    """x by least squares on the link's scale, with y drawn toward its mean by 1 - trust."""
    family = model.family
    levels = np.log(seen.shares[1:] / seen.shares[0]) if model.means else np.zeros(1)
    use_y = family.support not in CATEGORICAL
    parts = design.parts.map(_normal_equations, family, seen.mean if use_y else None, levels, trust)
    XX, Xz = add_up(parts)
    beta = (np.linalg.lstsq(XX, Xz)[0] if np.isfinite(Xz).all() else np.nan * Xz).T.ravel()
    return np.append(beta, first_theta(design, model, seen, beta))


def _normal_equations(
    rows: Rows, family: Family, mean: float | None, levels: Array, trust: float
) -> tuple[Array, Array]:
    if mean is None:
        z = np.tile(levels, (rows.n, 1))
    else:
        z = family.link(mean + trust * (rows.y_per_trial - mean))[:, None]
    if rows.offset is not None:
        z = z - (rows.offset[:, None] if trust else rows.offset.mean())
    return rows.X.T @ rows.X, rows.X.T @ z


def first_theta(design: Design, model: Model, seen: Outline, beta: Array) -> Array:
    """Neutral values. A continuous response also shows the sizes of its effects and its noise."""
    size, others = 1.0, [block.start() for block in model.others]
    if not model.family.discrete:
        terms = range(len(model.terms))
        finest = max(terms, key=lambda term: model.coding.random[term].factor.size, default=None)
        total, within, freedom = add_up(design.parts.map(_residual_squares, model, beta, finest))
        total, noise = total / design.nobs, within / freedom if freedom else total / design.nobs / 2
        # Noise that is only rounding error would make a start without a likelihood.
        noise = max(noise, 1e-8 * total)
        if 0 < noise < np.inf:
            slope = model.family.link.slope(model.family.link(np.array(seen.mean)))
            match = model.family.match_dispersion
            # A link can make a few responses far outliers, but noise is part of their variance.
            variance = min(noise * slope**2, seen.variance)
            others[0][0] = match(seen.mean, variance) - match(seen.mean, seen.variance)
            size = np.sqrt(2 * max(total - noise, noise / 4)) / model.scale
    terms_theta = [_resized(block, size / np.sqrt(len(model.terms))) for block in model.terms]
    return np.concatenate([np.zeros(0), *terms_theta, *others])


def _resized(block: Cholesky | Kernel, size: float) -> Array:
    """The block's neutral point, with its SDs multiplied."""
    return block.start() * size if isinstance(block, Cholesky) else block.start(sd=0.7 * size)


def _residual_squares(
    rows: Rows, model: Model, beta: Array, term: int | None
) -> tuple[float, float, int]:
    """Of link-scale residuals: in all, and within the term's levels, with the latter's df."""
    assert rows.y is not None
    link, eta = model.family.link, rows.X @ beta + (0 if rows.offset is None else rows.offset)
    errors = link(rows.y) - eta
    if model.family.support == "real":
        errors = (rows.y - link.inverse(eta)) / np.abs(link.slope(eta)).mean()
    total = float(errors @ errors)
    if term is None:
        return total, total, rows.n
    group = rows.random[term].group
    counts = np.bincount(group)
    within = errors - (np.bincount(group, errors) / np.maximum(counts, 1))[group]
    return total, float(within @ within), rows.n - int(np.count_nonzero(counts))
