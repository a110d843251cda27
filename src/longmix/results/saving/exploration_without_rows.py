"""A first look that was saved without its rows."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn

from longmix.results.exploration import Exploration
from longmix.storage.absent import needs_rows
from longmix.storage.archive import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STILL = 'It still has its tables, and the plots "means", "dropout", "correlation" and "variogram".'


@dataclass(frozen=True, eq=False, repr=False)
class ExplorationWithoutRows(Exploration):
    """The tables of a first look. Means and covariances of fewer than three units are blank."""

    record: Record

    @property
    def n_units(self) -> int:
        return self.record["findings"]["units"]

    @property
    def nobs(self) -> int:
        return self.record["findings"]["responses"]

    @property
    def balanced(self) -> bool:
        return self.record["findings"]["balanced"]

    @property
    def equally_spaced(self) -> bool:
        return self.record["findings"]["equally_spaced"]

    @property
    def rows(self) -> NoReturn:
        raise needs_rows("This", _STILL)

    def plot(self, kind: str | None = None, **options: Any) -> "Figure":
        """``"means"`` (the default), ``"dropout"``, ``"correlation"`` or ``"variogram"``."""
        if kind in ("spaghetti", "panels", "missingness"):
            raise needs_rows(f"The plot {kind!r}", _STILL)
        return super().plot("means" if kind is None else kind, **options)

    def report(
        self, path: str | PathLike[str], *, rows: bool = False, title: str | None = None
    ) -> None:
        """Write one HTML page of the tables and plots, which shows no single unit."""
        super().report(path, rows=False, title=title)
