"""Likelihood fits, or GEE fits, side by side."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.errors import LongmixWarning, ModelError
from longmix.inference.comparable import aligned, row_order
from longmix.inference.embedding import nesting
from longmix.inference.ratios import TESTS, Pair, default_test
from longmix.results.base import Result, state_of
from longmix.results.fits.fit import Fit
from longmix.results.fits.gee import GeeFit
from longmix.results.fits.state import FitState
from longmix.tables import Table, noted

# The larger of two nested models may fall this far short by the searches' own error.
_SHORTFALL = 1e-3


def row_orders(results: Sequence[Result]) -> list[Any]:
    """Where the first model's rows lie among each one's. Other rows or responses are refused."""
    fitted = [(state.model, state.design) for state in map(state_of, results)]
    return [row_order(fitted[0], one, place) for place, one in enumerate(fitted, 1)]


class Lineup:
    """Fits of the same responses, by one method and with their rows in one order."""

    def __init__(self, fits: Sequence[Fit], labels: Sequence[str]) -> None:
        self.given, self.labels = [state_of(fit).estimate for fit in fits], list(labels)
        self.orders = [np.arange(fits[0].nobs)[order] for order in row_orders(fits)]
        pairs = zip(self.given, self.orders, strict=True)
        self.rows = [one.design.rows.take(order) for one, order in pairs]
        self.estimates, self.notes = aligned(self.given, self.rows)

    def criteria(self) -> Table:
        names = ("n_parameters", "loglik", "aic", "bic")
        fits = [Fit(FitState(estimate)) for estimate in self.estimates]
        columns = {name: [getattr(fit, name) for fit in fits] for name in names}
        return noted(columns, *self.notes, index=self.labels)

    def tested(self, test: str | None, count: int, rng: Generator, n_jobs: int | None) -> Table:
        """The criteria, and each model's test against the one above where that is nested in it."""
        rows: list[dict[str, Any]] = [{} for _ in self.given]
        notes = list(self.notes)
        for (i, j), own in zip(pairwise(range(len(rows))), rng.spawn(len(rows) - 1), strict=True):
            small, large = self.estimates[i], self.estimates[j]
            found = nesting(small, large, self.rows[i], self.rows[j])
            if found is None or not found.df or large.loglik < small.loglik - _SHORTFALL:
                notes.append(self._untested(i, j, found.df if found else None))
                continue
            order = self.orders[i][np.argsort(self.orders[j])]
            pair = Pair(small, large, self.given[j], found, order, count, own, n_jobs)
            name = test or default_test(pair)
            outcome = TESTS[name](pair)
            for text in outcome.cautions:
                warnings.warn(text, LongmixWarning, stacklevel=4)
            notes += [*outcome.notes, *outcome.cautions]
            rows[j] = outcome._asdict() | {"df": found.df, "test": name}
        tests = pd.DataFrame(rows, self.labels, ["statistic", "df", "den_df", "p"], dtype=float)
        tests["test"] = [row.get("test", "") for row in rows]
        table = self.criteria().assign(**{name: tests[name].to_numpy() for name in tests})
        if tests["den_df"].isna().all():
            del table["den_df"]
        return noted(table, *dict.fromkeys(notes))

    def _untested(self, i: int, j: int, df: int | None) -> str:
        lead = f"Model {j + 1} is not tested against model {i + 1}"
        if df:
            return f"{lead}, whose higher likelihood it should reach but does not."
        if df == 0:
            return f"{lead}, which has as many parameters."
        if nesting(self.estimates[j], self.estimates[i], self.rows[j], self.rows[i]):
            return f"{lead}, which is the larger: give the smaller model first."
        return f"{lead}, which is not nested in it: compare their AIC or BIC."


def compare_gee(fits: Sequence[GeeFit], labels: Sequence[str]) -> Table:
    """QIC and CIC, which need the same quasi-likelihood as well as the same responses."""
    row_orders(fits)
    models = [state_of(fit).model for fit in fits]
    if len({(x.family.name, x.coding.spec.probability_weights) for x in models}) > 1:
        raise ModelError(
            "QIC compares GEE fits of one family, with the same probability_weights=. Fit them so."
        )
    ordinal = models[0].family.support == "ordinal"
    columns = {
        "n_parameters": [len(fit.coef) + (len(fit.thresholds) if ordinal else 0) for fit in fits],
        "qic": [fit.qic for fit in fits],
        "cic": [fit.cic for fit in fits],
    }
    note = (
        "Lower is better: QIC for the mean model, and CIC for the working correlation. GEE has no "
        "likelihood ratio, so test terms with anova()."
    )
    return noted(columns, note, index=list(labels))


def ranked(table: Table, criterion: str) -> Table:
    """Best first, with each model's distance from the best."""
    name = f"{criterion}_diff"
    ordered = table.assign(**{name: table[criterion] - table[criterion].min()})
    note = f"Ranked by {criterion.upper()}, best first."
    return noted(ordered.sort_values(criterion, kind="stable"), note, *table.notes)
