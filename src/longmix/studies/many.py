"""``lx.fit_many``."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.design import Spec
from longmix.design.column import plain_numbers, read_column
from longmix.design.plan import names_in, needed
from longmix.design.source import select
from longmix.errors import DataError, FormulaError, ModelError
from longmix.formula import parse_formula
from longmix.parallel import check_jobs
from longmix.results.studies.many_fits import ManyFits
from longmix.studies.dispatch import fit_all
from longmix.studies.fits import Failure, Outcome
from longmix.studies.meanings import with_notes
from longmix.studies.recipe import Recipe, with_response

EACH = "."
"""What stands for each response in turn in a formula."""


def fit_many(
    formula: str,
    data: Any,
    responses: Iterable[str] | None = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    residual: str | Sequence[str] | None = None,
    dispersion: str | None = None,
    zero_inflation: str | None = None,
    weights: str | None = None,
    event: Any = None,
    method: str | None = None,
    quadrature: int | str = "auto",
    hold: Mapping[str, float] | None = None,
    df: str | None = None,
    vcov: str | None = None,
    n_jobs: int | None = None,
) -> ManyFits:
    """Fit one model to each of many responses, with the results of a loop of ``fit``.

    A response that cannot be fitted gets its reason in ``errors``, and does not stop the rest.
    The other arguments are those of ``fit``, and ``df`` and ``vcov`` those of ``coef_table``.

    Parameters
    ----------
    formula
        It starts at the tilde: ``"~ time * arm + (time | id)"``. Where the response needs
        mention, a dot stands for it: ``"log(.) ~ lag(., time | id)"``.
    responses
        The names of columns. Each may have its own missing rows.
    n_jobs
        The number of joblib's workers, or -1 for one on every core.
    """
    check_jobs(n_jobs)
    spec = Spec(
        _with_each(formula),
        *(family, link, residual, dispersion, zero_inflation, weights, event),  # type: ignore[arg-type]
    )
    recipe, names = Recipe(spec, EACH, method, quadrature, hold, df, vcov), _names(responses)
    frame, (outcomes, unread) = select(data, recipe.columns).frame(), _outcomes(data, names)
    if not outcomes:
        raise unread[0].error
    fits, failures, template = fit_all(recipe, frame, outcomes, n_jobs, "Fitting")
    if not fits and len(names) > 1 and len({str(x.error) for x in failures + unread}) == 1:
        raise failures[0].error
    if template:
        template.warn()
    named = next(filter(None, (x.meaning.named_units for x in fits if x.meaning)), None)
    fits = with_notes(fits, template)
    errors = {place: str(error) for place, error in failures + unread}
    return ManyFits(
        formula, spec, names, fits, errors, template.warnings if template else (), named
    )


def _with_each(formula: str) -> str:
    parsed = parse_formula(formula)
    if not parsed.response:
        return with_response(formula, EACH)
    if EACH not in names_in(needed(list(parsed.response))):
        raise FormulaError(
            f"The formula has a response of its own, {parsed.response_text}. Start it at ~, or "
            'write a dot for each of the responses, as in "log(.) ~ time".'
        )
    return formula


def _outcomes(data: Any, names: list[str]) -> tuple[list[Outcome], list[Failure]]:
    """The columns that can be read, and the faults of the others."""
    if (block := _floats(data, names)) is not None:
        return list(map(Outcome, range(len(names)), names, block, plain_numbers(block))), []
    outcomes, unread = [], []
    for place, (name, series) in enumerate(select(data, names).columns.items()):
        try:
            outcomes.append(Outcome(place, name, series.array, read_column(name, series)))
        except DataError as error:
            unread.append(Failure(place, error))
    return outcomes, unread


def _floats(data: Any, names: list[str]) -> Array | None:
    """A row a response, if all are floats: pandas gives a block far sooner than its columns."""
    if not (isinstance(data, pd.DataFrame) and data.columns.is_unique):
        return None
    if not set(names) <= set(data.columns) or set((block := data[names]).dtypes) != {
        np.dtype(float)
    }:
        return None
    return np.ascontiguousarray(block.to_numpy().T)


def _names(responses: Any) -> list[str]:
    if isinstance(responses, str):
        return [responses]
    names = [str(name) for name in responses] if isinstance(responses, Iterable) else []
    if not names:
        raise ModelError('responses= must list the columns to fit, as in ["gene1", "gene2"].')
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ModelError(f"responses= lists {name!r} {count} times. List each column once.")
    return names
