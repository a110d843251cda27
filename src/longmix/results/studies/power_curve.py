"""The result of ``lx.power``."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.design import Spec
from longmix.errors import check_share, listing
from longmix.inference.sample_size import root_of_size
from longmix.inference.tails import normal_limit
from longmix.results.describing import stated_facts
from longmix.results.labels import contrast_label
from longmix.tables import Section, Summarised, Summary, Table, noted, number, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Z = normal_limit(0.95)
"""Monte Carlo intervals cover 95%."""
_MOST_REASONS = 3


@dataclass(frozen=True)
class Tally:
    """Counts over simulated studies."""

    studies: int = 0
    fitted: int = 0
    rejected: int = 0
    singular: int = 0
    rows: int = 0
    reasons: tuple[str, ...] = ()
    """One for each study that gave no test."""
    inference: str = ""

    def __add__(self, other: "Tally") -> "Tally":
        counts = ("studies", "fitted", "rejected", "singular", "rows", "reasons")
        sums = {name: getattr(self, name) + getattr(other, name) for name in counts}
        return Tally(**sums, inference=self.inference or other.inference)


class Size(NamedTuple):
    """A number of units, and its 95% Monte Carlo interval. An end that has no bound is None."""

    units: int
    lower: int | None
    upper: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Power(Summarised):
    """A test's power at each sample size."""

    spec: Spec
    test: Any
    effect: Array
    """The true departure from each equation that is tested."""
    alpha: float
    alternative: str
    target: float
    size_step: int
    """Multiples of this fill the arms evenly."""
    sizes: Sequence[int]
    tallies: Sequence[Tally]

    @property
    def table(self) -> Table:
        """A row a size: ``power``, its Monte Carlo ``se``, ``lower`` and ``upper``, and counts."""
        p, n = self._shares()
        # Wilson's interval, which keeps its coverage at a power near 1.
        centre = (n * p + _Z**2 / 2) / (n + _Z**2)
        half = _Z * np.sqrt(n * p * (1 - p) + _Z**2 / 4) / (n + _Z**2)
        columns = {
            "power": p,
            "se": np.sqrt(p * (1 - p) / n),
            "lower": np.clip(centre - half, 0, p),
            "upper": np.clip(centre + half, p, 1),
            "studies": n,
            "failed": [len(tally.reasons) for tally in self.tallies],
            "singular": [tally.singular for tally in self.tallies],
            "rows": [x.rows / x.fitted if x.fitted else np.nan for x in self.tallies],
        }
        note = (
            "se and the 95% interval are the simulation's error; rows is the mean number analysed."
        )
        return noted(columns, note, index=pd.Index(self.sizes, name="units"))

    @property
    def power(self) -> pd.Series:
        """The share of studies that were significant, by number of units."""
        return self.table["power"]

    @property
    def errors(self) -> pd.Series:
        """How many studies failed for each reason, the commonest first."""
        counts = Counter(reason for tally in self.tallies for reason in tally.reasons)
        return pd.Series(dict(counts.most_common()), dtype=int, name="studies")

    @property
    def size(self) -> Size | None:
        """``size_for(target)``."""
        return self.size_for(self.target)

    def size_for(self, target: float) -> Size | None:
        """The units that reach a power, or None unless the sizes tried lie on both sides of it.

        The probit of power is close to a line in the root of the size. That line is fitted near
        the target, and the interval is where its confidence band holds the target (Fieller's).
        """
        check_share("target", target, 0.8)
        found = root_of_size(np.sqrt(self.sizes), *self._shares(), target, _Z)
        if found is None or not self.effect.any():
            return None
        root, ends = found
        return Size(self._whole(root), *(self._whole(x) if x > 0 else None for x in ends))

    def summary(self) -> Summary:
        facts = [
            *stated_facts(self.spec),
            ("Test", f"{self.hypothesis}, {self.alternative}, at level {self.alpha:g}"),
            ("Effect", listing(number(effect) for effect in self.effect)),
            ("Size", self._verdict()),
        ]
        table = self.table
        inference = next((tally.inference for tally in self.tallies if tally.inference), "")
        sections = [
            Section(facts=facts),
            Section("Power", table=_rounded(table), notes=[*table.notes, inference]),
        ]
        if len(errors := self.errors):
            notes = [f"{count:,}: {text}" for text, count in errors.head(_MOST_REASONS).items()]
            title = f"{errors.sum():,} failed studies, counted as not significant"
            sections.append(Section(title, notes=notes))
        return Summary("Power by simulation", sections)

    def plot(self, ax: Any = None) -> "Figure":
        """Power against the number of units, with its intervals and the size for the target."""
        from longmix.plots.figure import offered
        from longmix.plots.power import power_curve

        notes = [f"Test of {self.hypothesis}, {self.alternative}, at level {self.alpha:g}."]
        notes += ["Bars are 95% Monte Carlo intervals."]
        if failed := self.errors.sum():
            notes.append(f"{failed:,} failed fits count as not significant.")
        return offered(power_curve(self.table, self.target, self.size, notes, ax))

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, ready for JSON."""
        values = {"formula": self.spec.formula, "test": self.hypothesis}
        values |= {name: getattr(self, name) for name in ("alpha", "alternative", "target")}
        size = self.size and self.size._asdict()
        return plain({**values, "size": size, "table": self.table.reset_index()})

    def save(self, path: str | PathLike[str], *, rows: bool = True) -> None:
        """Write the result for ``lx.load``. With ``rows=False``, failures lose their reasons."""
        from longmix.results.saving.kinds import save

        save(self, path, rows=rows)

    @property
    def hypothesis(self) -> str:
        """What is tested, in words."""
        return contrast_label(self.test, "a contrast")

    def _shares(self) -> tuple[Array, Array]:
        rejected, n = np.array([(tally.rejected, tally.studies) for tally in self.tallies]).T
        return rejected / n, n

    def _whole(self, root: float) -> int:
        """Units, rounded up to fill the arms evenly."""
        return int(np.ceil(max(root, 1) ** 2 / self.size_step)) * self.size_step

    def _verdict(self) -> str:
        goal, p = f"{100 * self.target:g}% power", self._shares()[0]
        if not self.effect.any():
            return "none: the null hypothesis is true, so the power is the rate of false positives"
        if size := self.size:
            low, high = (f"{end:,}" if end else "unknown" for end in size[1:])
            return f"{size.units:,} units in all for {goal} (95% interval {low} to {high})"
        if (p < self.target).all():
            return f"more than {self.sizes[-1]:,} units for {goal}: try larger sizes"
        if (p >= self.target).all():
            return f"at most {self.sizes[0]:,} units for {goal}: try smaller sizes"
        return f"not pinned down for {goal}: try sizes closer to it, or more studies"


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Three decimals are all that a simulation supports."""
    shares = {name: table[name].map("{:.3f}".format) for name in ("power", "se", "lower", "upper")}
    return table.assign(**shares, rows=table["rows"].round())
