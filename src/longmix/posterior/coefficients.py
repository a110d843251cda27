"""The normal prior on the fixed effects, and the scale that default priors take from the data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array
from longmix.design import Rows
from longmix.families import CATEGORICAL
from longmix.likelihood.model import Model
from longmix.posterior.stated import Stated
from longmix.priors import Flat, Normal, Prior

WIDTH = 2.5
"""The default prior SD of a working coefficient, in units of ``Reference.spread``."""


class Reference(NamedTuple):
    """The model with one mean for all rows, in the link's units."""

    centre: Array
    """(P,) working coefficients: zero, unless the columns can form a constant."""
    spread: float


def reference(model: Model, rows: Rows) -> Reference:
    assert rows.y is not None
    family, copies = model.family, model.copies(rows)
    shares = copies / copies.sum()
    ones = shares @ rows.X
    constant, ones = ones @ ones > 1 - 1e-8, np.where(np.abs(ones) > 1e-9, ones, 0)
    if family.support in CATEGORICAL:
        counts = np.bincount(rows.y.astype(int), copies) + 0.5
        levels = np.log(counts[1:] / counts[0]) if model.means else np.zeros(1)
        return Reference(np.kron(levels, ones * constant), 1.0)
    offset = np.zeros(rows.n) if rows.offset is None else rows.offset
    y = rows.y_per_trial
    if model.residual is not None:
        level, spread = (y - offset).mean(), (y - offset).std()
    else:
        trials = copies if rows.trials is None else copies * rows.trials
        level = family.link(np.array(np.average(y, weights=trials)))
        level = level if np.isfinite(level) else np.log(shares @ np.abs(y))
        sd = np.sqrt(shares @ (y - shares @ y) ** 2)
        spread = 1.0 if family.link.unit_free else sd / abs(family.link.slope(level))
        # Rates average over exposures, and not over their logs.
        multiplies = family.link.multiplies
        level = level - (np.log(shares @ np.exp(offset)) if multiplies else shares @ offset)
    if constant:
        return Reference(level * ones, float(spread))
    return Reference(0 * ones, float(np.hypot(level, spread)))


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    """The entries of A beta are independent and normal, or flat where ``sd`` is infinite.

    A row of A gives a written coefficient if its prior was stated, and else a working one.
    Either way A is triangular.
    """

    A: Array
    mean: Array
    sd: Array
    texts: tuple[str, ...]

    @property
    def flat(self) -> Array:
        """A basis, (P, r), of the directions along which the prior is flat."""
        return np.asarray(np.linalg.inv(self.A), float)[:, np.isinf(self.sd)]

    @property
    def log_constant(self) -> float:
        """A flat prior counts as a density of 1 on the written coefficient."""
        widths = np.sqrt(2 * np.pi) * self.sd[np.isfinite(self.sd)]
        return float(np.log(np.abs(np.diag(self.A))).sum() - np.log(widths).sum())

    def log_density(self, beta: Array) -> Array:
        return self.log_constant + self.log_kernels(beta).sum(-1)

    def log_kernels(self, beta: Array) -> Array:
        """Each entry's log density, (..., P), without its constant."""
        return -(((beta @ self.A.T - self.mean) / self.sd) ** 2) / 2

    def penalty(self, origin: Array, scale: float) -> Array:
        """The quadratic form in m = (-(beta - origin) / scale, 1), as ``Criterion`` takes it."""
        root = np.column_stack([scale * self.A, self.mean - self.A @ origin]) / self.sd[:, None]
        return root.T @ root

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Working coefficients, (count, P), with the flat directions left at zero."""
        noise = rng.standard_normal((count, len(self.sd))) * np.nan_to_num(self.sd, posinf=0)
        return (self.mean + noise) @ np.linalg.inv(self.A).T

    def of(self, row: Array) -> Normal | None:
        """The prior of row · beta, unless it is improper."""
        weights = np.linalg.solve(self.A.T, row)
        used = np.abs(weights) * np.linalg.norm(self.A, axis=1) > 1e-9 * np.linalg.norm(row)
        sd = np.linalg.norm(weights[used] * self.sd[used])
        return Normal(float(weights @ self.mean), sd=float(sd)) if np.isfinite(sd) else None


def coefficient_prior(model: Model, stated: Stated, base: Reference) -> CoefficientPrior:
    columns, P = model.coding.fixed, len(model.coefficient_names)
    term_of = {place: term for term, places in columns.terms.items() for place in places}
    A, mean, sd, texts = np.eye(P), base.centre.copy(), np.full(P, WIDTH * base.spread), []
    for j, name in enumerate(model.coefficient_names):
        place = j % len(columns.names)
        names = (name, columns.names[place], term_of.get(place))
        prior = _stated(stated, names)
        if prior is None:
            where = "at the covariates' means" if "Intercept" in names else "standardised"
            texts.append(f"{Normal(mean[j] + 0.0, sd=sd[j])}, {where} (default)")
            continue
        A[j], (mean[j], sd[j]) = model.basis[j], _moments(prior)
        texts.append(str(prior))
    return CoefficientPrior(A, mean, sd, tuple(texts))


def _stated(stated: Stated, names: tuple[str | None, ...]) -> Prior | None:
    if "Intercept" not in names:
        return stated.find("fixed", *names) or (Normal(0, precision=1e-3) if stated.inla else None)
    named = stated.find("fixed", *names) if stated.by_name("fixed") else None
    return stated.find("intercept", *names) or named or (Flat() if stated.inla else None)


def _moments(prior: Prior) -> tuple[float, float]:
    return (prior.mean, prior.sd) if isinstance(prior, Normal) else (0.0, np.inf)
