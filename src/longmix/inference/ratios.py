"""Tests of one model within another: the likelihood ratio and its small-sample corrections."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array, Codes
from longmix.errors import ConvergenceError, ModelError
from longmix.inference.bootstrap import failures, replicate
from longmix.inference.embedding import Nesting
from longmix.inference.methods import wald_for
from longmix.inference.nesting import factors
from longmix.inference.tails import f_tail
from longmix.likelihood.estimate import Estimate
from longmix.simulation.refitting import remaximised

# A likelihood ratio below this is the searches' own error.
_NOTHING = 1e-5
# The default simulates where the chi-square is doubtful, the cost low, and the chi-square's own
# p-value leaves the answer open.
_UNITS_A_PARAMETER = 10
_FEW_UNITS = 50
_AFFORDABLE_ROWS = 2_000
_OPEN = (1e-6, 0.25)


class Outcome(NamedTuple):
    statistic: float
    p: float
    den_df: float = np.nan
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Pair:
    """Nested estimates by one method, and all that their tests need."""

    small: Estimate
    large: Estimate
    given: Estimate
    """The larger one as it was fitted, perhaps by REML."""
    nesting: Nesting
    order: Codes
    """The places of the larger model's rows among the smaller one's."""
    count: int
    rng: Generator
    n_jobs: int | None

    @property
    def ratio(self) -> float:
        """Twice the gain in log-likelihood."""
        return float(_cleaned(2 * (self.large.loglik - self.small.loglik)))

    @cached_property
    def simulated(self) -> tuple[Array, tuple[str, ...]]:
        """Ratios for responses drawn from the smaller fit, and a caution if some failed."""
        both, orders = (self.small, self.large), (slice(None), self.order)
        small, large = replicate(both, self.count, self.rng, self.n_jobs, orders)
        ok = small.ok & large.ok
        return _cleaned(2 * (large.loglik - small.loglik)[ok]), tuple(failures(ok))


def default_test(pair: Pair) -> str:
    """The cheapest test that holds its level for this kind of difference."""
    nesting, large = pair.nesting, pair.large
    if not nesting.others:
        if large.model.residual is not None:
            return "kenward-roger"
        return "f" if np.isfinite(_den_df(pair)) else "chisq"
    if large.design.has_copies:
        return "chisq"
    units = min((f.size for f in factors(large.model.coding)), default=large.design.nobs)
    # The mixture errs on the safe side. Off the boundary, each parameter adds to the excess.
    enough = 0 if nesting.edges.count else _UNITS_A_PARAMETER * nesting.others
    if len(nesting.mean.L):
        enough = max(enough, _FEW_UNITS)
    doubtful = units < enough or not nesting.edges.regular
    worthwhile = large.design.nobs <= _AFFORDABLE_ROWS and _OPEN[0] < chisq(pair).p < _OPEN[1]
    return "bootstrap" if doubtful and worthwhile else "chisq"


def chisq(pair: Pair) -> Outcome:
    return Outcome(pair.ratio, _tail(pair.ratio, pair.nesting), notes=_reference(pair.nesting))


def kenward_roger(pair: Pair) -> Outcome:
    if pair.large.model.residual is None or pair.nesting.others:
        raise ModelError(
            'test="kenward-roger" is for linear Gaussian models that differ in their fixed effects '
            'alone. For these, use test="bootstrap", or leave out test=.'
        )
    estimate, (L, origin) = remaximised(pair.given, "reml"), pair.nesting.mean
    if not estimate.converged:
        raise ConvergenceError('The larger model did not converge by REML. Use test="bootstrap".')
    found = wald_for(estimate, "kenward-roger").test(L, L @ (estimate.beta - origin))
    note = "kenward-roger: an F statistic, from the larger model's REML fit."
    return Outcome(found.statistic, found.p, found.den_df, (note,))


def f_test(pair: Pair) -> Outcome:
    """In a balanced linear model, ratio = N log(1 + df F / den_df) for the N units concerned."""
    if pair.nesting.others:
        raise ModelError(
            'test="f" is for models that differ in their fixed effects alone. For these, use '
            'test="bootstrap", or leave out test=.'
        )
    df, den_df, design = pair.nesting.df, _den_df(pair), pair.large.design
    if not np.isfinite(den_df):
        return chisq(pair)
    sizes = [factor.size for factor in factors(design.coding) if factor.size > 1]
    strata = np.diff([0, *sizes, design.responses])
    # N is den_df plus its level's coefficients: no fewer than those tested, and no more than all.
    N = min(strata[strata >= den_df], default=den_df)
    N = np.clip(N, den_df + df, den_df + len(pair.large.beta))
    F = np.expm1(min(pair.ratio / N, 700)) * den_df / df
    note = "f: the likelihood ratio, referred to an F distribution that allows for few units."
    return Outcome(pair.ratio, f_tail(F, df, den_df), den_df, (note,))


def bartlett(pair: Pair) -> Outcome:
    (ratios, cautions), nesting = pair.simulated, pair.nesting
    statistic = pair.ratio * (nesting.df - nesting.edges.count / 2) / max(ratios.mean(), _NOTHING)
    note = f"bartlett: the likelihood ratio, rescaled by its mean in {pair.count:,} simulations."
    return Outcome(statistic, _tail(statistic, nesting), np.nan, (note,), cautions)


def bootstrap(pair: Pair) -> Outcome:
    ratios, cautions = pair.simulated
    note = (
        f"bootstrap: the likelihood ratio's rank among {pair.count:,} from responses simulated "
        f"under the smaller model, so p is at least 1 in {pair.count + 1:,}."
    )
    p = (1 + (ratios >= pair.ratio).sum()) / (1 + len(ratios))
    return Outcome(pair.ratio, float(p), np.nan, (note,), cautions)


TESTS: dict[str, Callable[[Pair], Outcome]] = {
    "chisq": chisq,
    "kenward-roger": kenward_roger,
    "f": f_test,
    "bartlett": bartlett,
    "bootstrap": bootstrap,
}


def _cleaned(ratios: Array | float) -> Array:
    return np.where(np.asarray(ratios) < _NOTHING, 0.0, ratios)


def _den_df(pair: Pair) -> float:
    return float(wald_for(pair.given).joint_df(pair.nesting.mean.L)[0])


def _tail(statistic: float, nesting: Nesting) -> float:
    """Each one-sided parameter stays on its boundary half the time, and takes its df with it."""
    if not statistic:
        return 1.0
    m, dfs = nesting.edges.count, range(nesting.df, 0, -1)
    tails = (comb(m, lost) * f_tail(statistic / df, df, np.inf) for lost, df in enumerate(dfs))
    return sum(tails) / 2**m


def _reference(nesting: Nesting) -> tuple[str, ...]:
    m, df = nesting.edges.count, nesting.df
    if not m:
        return ("chisq: the likelihood ratio, referred to a chi-square distribution.",)
    mixture = f"equal mixture of chi-squares on {df - 1} and {df} df"
    if m > 1:
        mixture = f"binomial mixture of chi-squares on {max(df - m, 0)} to {df} df"
    note = f"chisq: the smaller model is on a boundary, so p is from the {mixture}."
    if nesting.edges.regular:
        return (note,)
    return note, 'Some parameters vanish under it, so p is approximate: see test="bootstrap".'
