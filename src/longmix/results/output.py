"""Plots, reports and saving."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from longmix.results.base import Result, S

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Output(Result[S]):
    """Plots, reports and saving."""

    def plot(self, kind: str | None = None, **options: Any) -> "Figure":
        """A Matplotlib figure: by default ``"lines"``, or ``"diagnostics"`` if there is no time.

        Parameters
        ----------
        kind
            The data and the fit: ``"lines"``, ``"panels"``, ``"spaghetti"``, ``"means"``.
            Parameters: ``"coefficients"``, ``"caterpillar"``, ``"profile"``, ``"prior"``.
            Checks: ``"diagnostics"``, ``"residuals"``, ``"qq"``, ``"effects-qq"``,
            ``"autocorrelation"``, ``"covariance"``, ``"predictive"``. The model: ``"dag"``.
        options
            ``ax`` is the axes to draw on, or a list with one for each panel. ``index``, ``unit``
            and ``by`` state the time, the units and the groups, which are otherwise taken from
            the model; each is the name of one of its columns, or a whole column of its data.
            ``units`` is how many to show, or their labels. The manual lists each kind's others.
        """
        from longmix.plots.figure import offered
        from longmix.results.pictures.kinds import draw, named

        return offered(draw(named([self], None), kind, options))

    def report(
        self,
        path: str | PathLike[str],
        *,
        rows: bool = True,
        title: str | None = None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        df: str | None = None,
        vcov: str | None = None,
        conf_level: float | None = None,
        index: Any = None,
        by: Any = None,
    ) -> None:
        """Write one HTML page with the model, its tables, plots, checks and a methods paragraph.

        Parameters
        ----------
        rows
            Whether plots may show single responses and units' labels. No page holds a column
            that the model does not use, unless it is passed as ``index`` or ``by``.
        tables
            Further tables by their titles, such as ``{"Tests": fit.anova()}``.
        df, vcov, conf_level
            As for ``coef_table``.
        index, by
            As for ``plot``.
        """
        from longmix.results.reports.contents import report_model

        options = {"df": df, "vcov": vcov, "conf_level": conf_level, "index": index, "by": by}
        report_model(self, path, rows, title, tables, options)

    def save(self, path: str | PathLike[str], *, rows: bool = True) -> None:
        """Write the result for ``lx.load``; with ``rows=False``, without the data's rows."""
        from longmix.results.saving.kinds import save

        save(self, path, rows=rows)
