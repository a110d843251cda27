"""The result of ``lx.explore``."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from longmix.exploration import FirstLook
from longmix.tables import Section, Summarised, Summary, Table, number, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PATTERNS, _MOST_COLUMNS = 8, 12
_TABLES = (
    "groups",
    "attendance",
    "patterns",
    "means",
    "correlation",
    "covariance",
    "pairs",
    "variogram",
)


@dataclass(frozen=True, eq=False, repr=False)
class Exploration(FirstLook, Summarised):
    """A first look at longitudinal data. ``FirstLook`` lists its tables."""

    def __post_init__(self) -> None:
        for name in _TABLES:
            object.__setattr__(self, name, Table(getattr(self, name)))

    @property
    def rows(self) -> Table:
        """``unit, group, time, response`` of each row with a response, in unit and time order."""
        return Table(super().rows)

    def summary(self) -> Summary:
        by = f", by {self.by}" if self.by else ""
        sections = [
            Section(facts=self._facts()),
            Section("Units and visits", table=self.groups),
            *([] if self.balanced else self._missing_sections()),
            Section(f"Mean {self.response}", table=self.means.drop(columns=["time", "se"])),
            *self._covariance_sections(),
        ]
        if self.visits.notes:
            sections.append(Section("Notes", notes=self.visits.notes))
        return Summary(f"{self.response} over {self.index} within {self.unit}{by}", sections)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, ready for JSON."""
        names = ["response", "index", "unit", "by", "n_units", "nobs", "scheduled", "balanced"]
        names += ["equally_spaced", "repeats", "spacing", "variance"]
        values = {name: getattr(self, name) for name in (*names, *_TABLES)}
        for name in ("attendance", "means"):
            labels = ["group", "occasion"][self.by is None :]
            values[name] = values[name].rename_axis(labels).reset_index()
        return plain(values | {"notes": self.visits.notes})

    def plot(self, kind: str | None = None, **options: Any) -> "Figure":
        """A Matplotlib figure, drawn on ``ax=`` if that is given.

        The kinds are ``"spaghetti"`` (the default) and ``"panels"``, which take ``units=``, a count
        or a list of labels; and ``"means"``, ``"missingness"``, ``"dropout"``, ``"correlation"``
        and ``"variogram"``.
        """
        from longmix.plots.figure import offered
        from longmix.results.pictures.kinds import draw_first_look

        return offered(draw_first_look(self, "spaghetti" if kind is None else kind, options))

    def report(
        self, path: str | PathLike[str], *, rows: bool = True, title: str | None = None
    ) -> None:
        """Write one HTML page of the tables and plots; without ``rows``, none of single units."""
        from longmix.results.reports.contents import report_first_look

        report_first_look(self, path, rows, title)

    def save(self, path: str | PathLike[str], *, rows: bool = True) -> None:
        """Write the result for ``lx.load``; with ``rows=False``, only its tables."""
        from longmix.results.saving.kinds import save

        save(self, path, rows=rows)

    def _facts(self) -> list[tuple[str, str]]:
        occasions = self.visits.occasions
        times = f"{len(occasions)} occasions, {occasions[0]} to {occasions[-1]}"
        # Labels do not say how much time lies between them.
        labelled = bool(self.visits.time_labels)
        if not self.scheduled:
            steps = "many, equally spaced" if self.equally_spaced else "irregular"
            windows = f"shown in {len(occasions)} windows with about equally many rows"
            times = f"{'many' if labelled else steps}; {windows}"
        elif not labelled:
            times += ", equally spaced" if self.equally_spaced else ", unequally spaced"
        balance = "every unit is seen at the same times" if self.balanced else "unbalanced"
        facts = [
            ("Data", f"{self.nobs:,} responses from {self.n_units:,} units"),
            ("Times", times),
            ("Balance", balance),
        ]
        if self.spacing.notna().all():
            least, median, most = (f"{gap:.4g}" for gap in self.spacing)
            spread = "" if least == most else f" at the median, from {least} to {most}"
            facts.append(("Spacing", f"{median} between a unit's visits{spread}"))
        if self.repeats:
            facts.append(("Repeats", f"{self.repeats:,} of the rows repeat a unit's earlier time"))
        return facts

    def _missing_sections(self) -> list[Section]:
        note = (
            "A unit has missed an occasion between two responses, and dropped out after its last."
        )
        sections = [Section("Attendance", table=self.attendance, notes=[note])]
        if len(self.patterns):
            note = "X is an occasion with a response, and a dot one without."
            if (rarer := len(self.patterns) - _MOST_PATTERNS) > 0:
                note += f" Rarer patterns not shown: {rarer:,}."
            shown = self.patterns[:_MOST_PATTERNS]
            shown = shown if self.by else shown.rename(columns={"all": "units"})
            sections.append(Section("Patterns of attendance", table=shown, notes=[note]))
        return sections

    def _covariance_sections(self) -> list[Section]:
        if self.variogram.empty:
            return []
        step = -(-len(self.correlation) // _MOST_COLUMNS)
        shown = self.correlation.iloc[::step, ::step].map(_two_places)
        if not self.scheduled:
            places = range(1, len(shown) + 1)
            rows = [f"{place}: {label}" for place, label in zip(places, shown.index, strict=True)]
            shown = shown.set_axis(rows).set_axis(places, axis=1)
        within = " within groups" if self.by else ""
        thinned = f" One occasion in {step} is shown." if step > 1 else ""
        pairwise = f"Each entry is{within} over the units seen at both occasions.{thinned}"
        reading = (
            f"The total variance about the means is {number(self.variance)}. A rise with lag "
            "suggests serial correlation or random slopes; a gap left below the total, lasting "
            "differences between units."
        )
        return [
            Section("Correlation", table=shown, notes=[pairwise]),
            Section("Variogram", table=self.variogram, notes=[reading]),
        ]


def _two_places(value: float) -> str:
    return "" if pd.isna(value) else f"{value:5.2f}"
