"""Each kind of result as a record for a file, and back."""

from collections.abc import Callable
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from longmix.io.whole import check_writable
from longmix.results.base import Result, check_rows, state_of
from longmix.results.exploration import Exploration
from longmix.results.fits.fit import Fit
from longmix.results.fits.gee import GeeFit
from longmix.results.fits.state import FitState, GeeState
from longmix.results.posteriors.posterior import Posterior
from longmix.results.posteriors.state import PosteriorState
from longmix.results.saving.exploration_without_rows import ExplorationWithoutRows
from longmix.results.saving.fits_without_rows import FitWithoutRows, GeeWithoutRows, fit_findings
from longmix.results.saving.posterior_without_rows import (
    PosteriorWithoutRows,
    StateWithoutRows,
    posterior_findings,
)
from longmix.results.saving.studies import many_record, power_record, restored_many, restored_power
from longmix.results.studies.many_fits import ManyFits
from longmix.results.studies.power_curve import Power
from longmix.storage import archive
from longmix.storage.archive import Record
from longmix.storage.estimates import estimate_record, restored_estimate
from longmix.storage.looks import look_fields, look_record
from longmix.storage.posteriors import posterior_record, restored_posterior


class Kind(NamedTuple):
    type: type
    record: Callable[[Any, bool], Record]
    restored: Callable[[Record], Any]


def save(result: Any, path: str | PathLike[str], *, rows: bool = True) -> None:
    """Write a result for ``lx.load``. One whose rows are not in memory is saved without them."""
    check_rows(rows)
    check_writable(path)
    # A result that was loaded without rows can work nothing out afresh, and keeps its record.
    known = state_of(result) if isinstance(result, Result) else result
    if (record := getattr(known, "record", None)) is None:
        name, kind = next(item for item in KINDS.items() if isinstance(result, item[1].type))
        with np.errstate(all="ignore"):
            record = {"kind": name} | kind.record(result, bool(rows))
    archive.write(path, record)


def _fit_record(fit: Result[FitState], rows: bool) -> Record:
    state = state_of(fit)
    if rows and state.design.source is not None:
        return estimate_record(state.estimate, True)
    return estimate_record(state.estimate, False) | {"findings": fit_findings(state)}


def _fit(record: Record) -> Fit:
    estimate = restored_estimate(record)
    return Fit(FitState(estimate) if "rows" in record else FitWithoutRows(estimate, record))


def _gee(record: Record) -> GeeFit:
    estimate = restored_estimate(record)
    return GeeFit(GeeState(estimate) if "rows" in record else GeeWithoutRows(estimate, record))


def _posterior_record(posterior: Posterior, rows: bool) -> Record:
    state = state_of(posterior)
    record = posterior_record(state.target, state.integration, rows)
    return record if rows else record | {"findings": posterior_findings(posterior)}


def _posterior(record: Record) -> Posterior:
    target, integration = restored_posterior(record)
    if "rows" in record:
        return Posterior(PosteriorState(target, integration))
    return PosteriorWithoutRows(StateWithoutRows(target, integration, record))


def _exploration(record: Record) -> Exploration:
    if "rows" in record:
        return Exploration(**look_fields(record))
    return ExplorationWithoutRows(**look_fields(record), record=record)


KINDS = {
    "fit": Kind(Fit, _fit_record, _fit),
    "gee": Kind(GeeFit, _fit_record, _gee),
    "posterior": Kind(Posterior, _posterior_record, _posterior),
    "exploration": Kind(Exploration, look_record, _exploration),
    "many_fits": Kind(ManyFits, many_record, restored_many),
    "power": Kind(Power, power_record, restored_power),
}
"""By the names that files give them."""
