"""``lx.power``."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.arrays import Array, Mask
from longmix.design import Spec
from longmix.design.column import plain_numbers, read_column
from longmix.errors import ModelError, check_choice, check_count, check_share, listing
from longmix.formula import quote
from longmix.parallel import check_jobs, cut, map_jobs
from longmix.results.means.base import ALTERNATIVES
from longmix.results.studies.power_curve import Power, Tally
from longmix.simulation import generator
from longmix.studies.dispatch import ALONE, batching, fit_all
from longmix.studies.fits import Outcome
from longmix.studies.layout import MOST_ROWS
from longmix.studies.recipe import Recipe, with_response
from longmix.studies.scenario import Scenario, Truth, stage
from longmix.studies.simulating import study_rows
from longmix.studies.units import codes_of

MOST_STUDIES = 1_000_000
MOST_SIZES = 100

# The most studies in a job that fits them together, as a number and in values.
_TOGETHER = 500
_TOGETHER_CELLS = 2**20
_TRIALS = ".trials"


class _Piece(NamedTuple):
    size: int
    """Its place among the sample sizes."""
    studies: int
    rng: Generator
    scenario: Scenario


def power(
    formula: str,
    data: Any = None,
    *,
    test: Any = None,
    units: int | Iterable[int] | None = None,
    visits: Any = None,
    arms: Any = None,
    coef: Any = None,
    parameters: Any = None,
    dropout: Any = None,
    n_sim: int = 1000,
    alpha: float = 0.05,
    alternative: str = "two-sided",
    target: float = 0.8,
    family: str = "gaussian",
    link: str | None = None,
    residual: str | None = None,
    dispersion: str | None = None,
    zero_inflation: str | None = None,
    weights: str | None = None,
    event: Any = None,
    thresholds: Any = None,
    categories: Sequence[Any] | None = None,
    unit: str | None = None,
    index: str | None = None,
    method: str | None = None,
    quadrature: int | str = "auto",
    hold: Mapping[str, float] | None = None,
    df: str | None = None,
    vcov: str | None = None,
    seed: int | Generator | None = None,
    n_jobs: int | None = None,
) -> Power:
    """Estimate a test's power at some sample sizes, by simulating studies and fitting each.

    The study is described as for ``simulate``, and analysed as by ``fit`` and ``Fit.test``. One
    whose fit fails counts as not significant.

    Parameters
    ----------
    test
        A coefficient's name; a term's, for the joint test of its coefficients; or anything else
        that ``Fit.test`` takes: ``"time:arm[T.drug] = 0.1"``.
    units
        The numbers of units to try, counting all arms together.
    n_sim
        The number of studies at each size.
    alpha, alternative
        The test's level, and ``"two-sided"``, ``"greater"`` or ``"less"``.
    target
        The power for which the result gives the ``size``.
    seed, n_jobs
        A seed gives the same answer on any number of joblib's workers.
    """
    check_jobs(n_jobs)
    check_choice("alternative", alternative, ALTERNATIVES)
    check_share("alpha", alpha, 0.05)
    check_share("target", target, 0.8)
    check_count("n_sim", n_sim, MOST_STUDIES)
    spec = Spec(formula, family, link, residual, dispersion, zero_inflation, weights, event)
    truth = Truth(spec, coef, parameters, thresholds, categories, dropout, unit, index)
    sizes = _sizes(units)
    truth, rows, rotation = study_rows(truth, data, visits, arms, one_size=len(sizes) == 1)
    scenarios = [stage(truth, rows(size)) for size in sizes]
    options = (method, quadrature, hold, df, vcov)
    recipe = Recipe(_analysis(truth), truth.response, *options, test, truth.bases)
    effect = _effect(recipe, scenarios[-1], alternative)
    pieces = _pieces(recipe, scenarios, n_sim, generator(seed))
    counts = [piece.studies for piece in pieces]
    arguments = (recipe, alpha, alternative)
    found = map_jobs(_studies, pieces, *arguments, n_jobs=n_jobs, label="Simulating", sizes=counts)
    tallies = [Tally()] * len(sizes)
    for piece, tally in zip(pieces, found, strict=True):
        tallies[piece.size] += tally
    if not any(tally.fitted for tally in tallies):
        raise ModelError(f"None of the simulated studies could be fitted. {tallies[-1].reasons[0]}")
    sizes = [size or _units(scenario) for size, scenario in zip(sizes, scenarios, strict=True)]
    return Power(spec, test, effect, alpha, alternative, target, rotation, sizes, tallies)


def _sizes(units: Any) -> list[Any]:
    if not isinstance(units, Iterable) or isinstance(units, str):
        return [units]
    sizes = {check_count("units", size, MOST_ROWS) for size in islice(units, 100 * MOST_SIZES)}
    if not 0 < len(sizes) <= MOST_SIZES:
        raise ModelError(f"units= must list from 1 to {MOST_SIZES} sizes, such as [50, 100, 200].")
    return sorted(sizes)


def _units(scenario: Scenario) -> int:
    truth, frame = scenario.truth, scenario.frame
    if not (truth.unit or truth.groups):
        return len(frame)
    return int(codes_of(frame, truth.grouping(frame).unit()).max()) + 1


def _analysis(truth: Truth) -> Spec:
    """The model for one drawn column: cbind(yes, no) gets its failures from the trials."""
    spec, name = truth.spec, quote(truth.response)
    if not truth.failures:
        return spec
    return replace(spec, formula=with_response(spec.formula, f"cbind({name}, {_TRIALS} - {name})"))


def _covariates(recipe: Recipe, scenario: Scenario) -> pd.DataFrame:
    truth, frame = scenario.truth, scenario.frame
    if truth.failures:
        frame = frame.assign(**{_TRIALS: frame[truth.response] + frame[truth.failures]})
    return frame[recipe.columns]


def _effect(recipe: Recipe, scenario: Scenario, alternative: str) -> Array:
    """The true departures from the null hypothesis."""
    if recipe.contrast is None:
        names = listing(map(repr, scenario.model.coefficient_names), 30)
        raise ModelError(f"Say what to test with test=: one of {names}, or a contrast of them.")
    L, null = recipe.hypotheses(scenario.model)
    if len(L) > 1 and alternative != "two-sided":
        raise ModelError(f"alternative={alternative!r} needs a test of one equation, not {len(L)}.")
    departures = L @ scenario.beta - null
    rounding = 1e-12 * (np.abs(L) @ np.abs(scenario.beta) + np.abs(null))
    return np.where(np.abs(departures) > rounding, departures, 0.0)


def _pieces(
    recipe: Recipe, scenarios: Sequence[Scenario], n_sim: int, rng: Generator
) -> list[_Piece]:
    pieces = []
    for place, (scenario, own) in enumerate(zip(scenarios, rng.spawn(len(scenarios)), strict=True)):
        together, gaps = batching(recipe, scenario.design)
        together &= gaps or scenario.dropout is None
        # Each piece codes the design anew, so it holds several studies however large they are.
        most = max(min(_TOGETHER, _TOGETHER_CELLS // len(scenario.frame)) if together else 0, ALONE)
        counts = cut(n_sim, most)
        pairs = zip(counts, own.spawn(len(counts)), strict=True)
        pieces += [_Piece(place, count, child, scenario) for count, child in pairs]
    return pieces


def _studies(piece: _Piece, recipe: Recipe, alpha: float, alternative: str) -> Tally:
    scenario, name = piece.scenario, recipe.stand_in
    drawn = scenario.draw(piece.rng, piece.studies)
    values = [scenario.column(y) for y in drawn]
    if scenario.labels.values:
        columns = [read_column(name, pd.Series(each, copy=False)) for each in values]
    else:
        columns = plain_numbers(drawn)
    outcomes = [Outcome(at, name, values[at], column) for at, column in enumerate(columns)]
    fits, failures, _ = fit_all(recipe, _covariates(recipe, scenario), outcomes)
    tally = Tally(piece.studies, reasons=tuple(str(failure.error) for failure in failures))
    for group in fits:
        p, coef = group.p[:, 0], group.coef[:, 0]
        tally += Tally(
            rejected=int(_rejected(p, coef, alpha, alternative).sum()),
            singular=int(group.singular.sum()),
            rows=int(group.nobs.sum()),
            fitted=len(p),
            reasons=("The test has no p-value.",) * int(np.isnan(p).sum()),
            inference=group.inference,
        )
    return tally


def _rejected(p: Array, coef: Array, alpha: float, alternative: str) -> Mask:
    if alternative == "two-sided":
        return p < alpha
    return np.where((coef > 0) == (alternative == "greater"), p / 2, 1 - p / 2) < alpha
