"""The result of ``lx.fit_many``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes, Mask
from longmix.design import Spec
from longmix.errors import counted
from longmix.inference.multiplicity import false_discovery_rates
from longmix.inference.tails import t_columns
from longmix.results.describing import coverage_note, is_slope, stated_facts
from longmix.tables import Section, Summarised, Summary, Table, noted, plain

_SHOWN = 10
_LEVEL = 0.05
_FDR = (
    "fdr is Benjamini and Hochberg's adjustment of p over the responses, a coefficient at a time."
)


class Meaning(NamedTuple):
    """What a fit's coefficients depend on beyond their names."""

    levels: Mapping[str, tuple[Any, ...]]
    """Each factor's, the reference first."""
    dropped: tuple[str, ...]
    named_units: str | None = None


@dataclass(frozen=True, eq=False)
class Fits:
    """Converged fits that have the same coefficients and parameters. Arrays have a row each."""

    places: Codes
    terms: tuple[str, ...]
    coef: Array
    se: Array
    df: Array
    p: Array
    parameter_names: tuple[str, ...]
    parameters: Array
    loglik: Array
    nobs: Array
    singular: Mask
    note: str = ""
    inference: str = ""
    """The sentence that names the df method."""
    meaning: Meaning | None = None
    """Kept only until the fits have been compared, and the differences put in ``note``."""


class ManyFits(Summarised):
    """One model fitted to many responses. Tables have a row a response, and NaN where it failed."""

    def __init__(
        self,
        formula: str,
        spec: Spec,
        names: Sequence[str],
        fits: Sequence[Fits],
        errors: Mapping[int, str],
        warnings: Sequence[str],
        named_units: str | None = None,
    ) -> None:
        self.formula, self.responses = formula, pd.Index(names, name="response")
        self.spec, self.batches = spec, [group for group in fits if len(group.places)]
        self.failures, self.warnings = dict(errors), tuple(warnings)
        self.named_units = named_units

    @property
    def coef(self) -> Table:
        """The fixed effects, a column each."""
        return self._wide("coef")

    @property
    def se(self) -> Table:
        return self._wide("se")

    @property
    def df(self) -> Table:
        """The degrees of freedom of each t test."""
        return self._wide("df")

    @property
    def p(self) -> Table:
        """Two-sided p-values."""
        return self._wide("p")

    @property
    def fdr(self) -> Table:
        """``p``, adjusted down each column by Benjamini and Hochberg's method."""
        p = self.p
        return Table(
            {name: false_discovery_rates(p[name].to_numpy()) for name in p}, p.index, p.columns
        )

    @property
    def parameters(self) -> Table:
        """The estimates of ``Fit.parameters``, and an ordinal model's thresholds."""
        return self._wide("parameters", "parameter_names")

    @property
    def loglik(self) -> pd.Series:
        return self._each("loglik", np.nan)

    @property
    def nobs(self) -> pd.Series:
        """The rows that each fit used; 0 where there is no fit."""
        return self._each("nobs", 0)

    @property
    def converged(self) -> pd.Series:
        """Whether each response has a fit."""
        return (self.nobs > 0).rename("converged")

    @property
    def singular(self) -> pd.Series:
        """Whether each maximum lies on a boundary, such as a variance of zero."""
        return self._each("singular", False)

    @property
    def errors(self) -> pd.Series:
        """For the responses that have no fit, what ``lx.fit`` says of them."""
        places = sorted(self.failures)
        texts = [self.failures[place] for place in places]
        return pd.Series(texts, self.responses[places], object, "error")

    @property
    def status(self) -> Table:
        """``nobs, loglik, converged, singular``, and a ``note``: why it failed, or any caution."""
        note = self._each("note", "")
        note.iloc[list(self.failures)] = list(self.failures.values())
        columns = (self.nobs, self.loglik, self.converged, self.singular, note)
        return noted({column.name: column for column in columns})

    def coef_table(self, conf_level: float = 0.95) -> Table:
        """``Fit.coef_table`` with ``fdr``, a row for each response and coefficient."""
        coef, se, df, fdr = (x.to_numpy().ravel() for x in (self.coef, self.se, self.df, self.fdr))
        index = pd.MultiIndex.from_product(
            [self.responses, self._labels("terms")], names=["response", "term"]
        )
        columns = t_columns(coef, se, df, conf_level) | {"fdr": fdr}
        return noted(columns, self._inference, _FDR, coverage_note(conf_level), index=index)

    @property
    def table(self) -> Table:
        """``coef_table`` and ``status`` as one flat table, to export."""
        return self.flat_table()

    def flat_table(self, conf_level: float = 0.95) -> Table:
        """``table`` with intervals of any coverage."""
        table, status = self.coef_table(conf_level), self.status
        if table.empty:
            return noted(status.reset_index())
        rows = status.loc[table.index.get_level_values("response")].reset_index(drop=True)
        return noted(pd.concat([table.reset_index(), rows], axis=1), *table.notes)

    def summary(self) -> Summary:
        """The counts of fits and of discoveries, the smallest p-values, and what failed."""
        sections = [Section(facts=self._facts())]
        if self._labels("terms"):
            sections += [self._overview(), self._strongest()]
        if len(errors := self.errors):
            notes = [f"{name}: {text}" for name, text in errors.head(_SHOWN // 2).items()]
            if more := len(errors) - len(notes):
                notes.append(f"{more:,} more are in `errors`.")
            sections.append(Section("Not fitted", notes=notes))
        notes = list(self.warnings)
        if count := sum(len(group.places) for group in self.batches if group.note):
            notes.append(f"{count:,} of the fits have a note in `status`.")
        if notes:
            sections.append(Section("Notes", notes=notes))
        return Summary(f"One model fitted to {counted(len(self), 'response')}", sections)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values by response, ready for JSON."""
        names = ("nobs", "loglik", "converged", "singular", "coef", "se", "df", "p", "fdr")
        values = {name: getattr(self, name) for name in (*names, "parameters", "errors")}
        cautions = self._each("note", "")
        values["response_notes"] = cautions[cautions != ""]
        values["notes"] = [*filter(None, [self._inference]), _FDR, *self.warnings]
        return plain({"formula": self.formula, "family": self.spec.family, **values})

    def save(self, path: str | PathLike[str], *, rows: bool = True) -> None:
        """Write the result for ``lx.load``. With ``rows=False``, failures lose their reasons."""
        from longmix.results.saving.kinds import save

        save(self, path, rows=rows)

    def __len__(self) -> int:
        return len(self.responses)

    @property
    def _inference(self) -> str:
        return min((group.inference for group in self.batches), key=len, default="")

    def _labels(self, field: str) -> list[str]:
        """Every fit's names, in the order of those that have the most."""
        lists = sorted(
            {getattr(group, field): None for group in self.batches}, key=len, reverse=True
        )
        return list(dict.fromkeys(name for names in lists for name in names))

    def _wide(self, field: str, labelled_by: str = "terms") -> Table:
        places = {name: j for j, name in enumerate(self._labels(labelled_by))}
        values = np.full((len(self), len(places)), np.nan)
        for group in self.batches:
            columns = [places[name] for name in getattr(group, labelled_by)]
            values[group.places[:, None], columns] = getattr(group, field)
        return Table(values, self.responses, list(places))

    def _each(self, field: str, absent: Any) -> pd.Series:
        values = np.full(len(self), absent, object if absent == "" else None)
        for group in self.batches:
            values[group.places] = getattr(group, field)
        return pd.Series(values, self.responses, name=field)

    def _facts(self) -> list[tuple[str, str]]:
        facts, nobs = (
            stated_facts(replace(self.spec, formula=self.formula)),
            self.nobs[self.converged],
        )
        if len(nobs):
            ends = dict.fromkeys([nobs.min(), nobs.max()])
            facts.append(("Rows", " to ".join(f"{n:,}" for n in ends)))
        fits = f"{len(nobs):,} converged, {self.singular.sum():,} of them singular"
        failed = f"; {len(self.failures):,} failed" if self.failures else ""
        return [*facts, ("Fits", fits + failed)]

    def _overview(self) -> Section:
        columns = {
            "median estimate": self.coef.median(),
            "median se": self.se.median(),
            f"p < {_LEVEL}": self.p.lt(_LEVEL).sum(),
            f"fdr < {_LEVEL}": self.fdr.lt(_LEVEL).sum(),
        }
        notes = [self._inference, _FDR]
        return Section("Fixed effects, over the responses", table=noted(columns), notes=notes)

    def _strongest(self) -> Section:
        table = self.coef_table()[["estimate", "se", "df", "p", "fdr"]]
        slopes = is_slope(table.index.get_level_values("term"))
        table = (table[slopes] if slopes.any() else table).dropna(subset="p")
        return Section("Smallest p-values", table=table.nsmallest(_SHOWN, "p"))
