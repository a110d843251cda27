"""Marginal means and their contrasts, whatever their uncertainty comes from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Mask
from longmix.design.table import inputs
from longmix.errors import ModelError, check_choice, listing
from longmix.estimands.contrasts import Contrasts, cell_label, read_contrasts
from longmix.estimands.means import MarginalMeans
from longmix.estimands.request import Values
from longmix.estimands.response import is_linear
from longmix.families import CHANCES, LINKS, Link
from longmix.formula.functions import option
from longmix.inference.tails import check_conf_level
from longmix.results.means.notes import describe
from longmix.results.means.table import Contrasted, Labelled
from longmix.results.prediction_tables import outcomes
from longmix.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALTERNATIVES = ("two-sided", "greater", "less")

_SCALES = {"difference": "identity", "ratio": "log", "odds_ratio": "logit"}
_LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}
_NOT_ESTIMABLE = (
    "Blank rows are not estimable: the data lack a combination of levels that they need, or the "
    "model has redundant columns."
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """weights @ link(means) in each group. A ratio is reported as its exponential."""

    contrasts: Contrasts
    link: Link
    ratio: bool
    null: float
    """On the scale of the weighted sum."""
    alternative: str
    adjust: str | None
    conf_level: float
    estimable: Mask
    """(groups, contrasts)."""


class Means(ABC):
    """Marginal means: ``table`` lists them, and ``contrast`` compares them."""

    _how_tested = ""

    def __init__(self, means: MarginalMeans, conf_level: float) -> None:
        check_conf_level(conf_level)
        self._means, self._conf_level, request = means, conf_level, means.request
        self._factors, self._groups, self._copies = request.factors, request.groups, 1
        if (categories := outcomes(means.model)) is not None:
            self._groups = request.groups | {str(categories.name): tuple(categories)}
            self._copies = len(categories)

    @abstractmethod
    def _mean_columns(self) -> tuple[dict[str, Array], list[str]]:
        """The columns of ``table``, and notes on them."""

    @abstractmethod
    def _contrast_columns(self, comparison: Comparison) -> tuple[dict[str, Array], list[str]]:
        """The columns of ``contrast``, each (groups, contrasts), and notes on them."""

    @property
    def table(self) -> Table:
        """A row a cell, with the first factor varying fastest."""
        return self._table.copy()

    def contrast(
        self,
        method: str | Mapping[str, Any] = "pairwise",
        control: Any = None,
        adjust: str | None = None,
        scale: str = "difference",
        null: float | None = None,
        alternative: str = "two-sided",
        conf_level: float | None = None,
    ) -> Table:
        """Compare the means within each group after the bar. The table's ``plot()`` draws them.

        Parameters
        ----------
        method
            ``"pairwise"`` or ``"control"``: later levels less earlier ones, or less ``control``,
            which defaults to the first. Or weights by name, each a list with one for every level
            or a dict by level: ``{"active - placebo": [-1, 0.5, 0.5]}``.
        adjust
            ``"tukey"`` (the default for pairs), ``"dunnett"`` (for a control; it suits any set),
            ``"holm"``, ``"bonferroni"`` or ``"none"`` (for weights).
        scale
            ``"difference"``, ``"ratio"`` or ``"odds_ratio"``. Ratios are tested on the log scale.
        null, alternative
            The value tested, by default no difference, against ``"two-sided"``, ``"greater"`` or
            ``"less"``. A one-sided test gets a one-sided interval.
        """
        check_choice("scale", scale, _SCALES)
        check_choice("alternative", alternative, ALTERNATIVES)
        conf_level = self._conf_level if conf_level is None else conf_level
        check_conf_level(conf_level)
        ratio, (link, factor, meaning) = scale != "difference", self._scale(scale)
        cells = [cell_label(values) for values in _combinations(self._factors)]
        contrasts = read_contrasts(method, control, cells, "/" if ratio else "-")
        contrasts = Contrasts(contrasts.kind, contrasts.labels, factor * contrasts.weights)
        estimable = self._means.estimable(contrasts.weights, linear=link is LINKS["identity"])
        estimable = np.tile(estimable, (self._copies, 1))
        centre = _centre(null, ratio)
        comparison = Comparison(
            contrasts, link, ratio, centre, alternative, adjust, conf_level, estimable
        )
        with np.errstate(all="ignore"):
            columns, notes = self._contrast_columns(comparison)
        index = _index({"contrast": tuple(contrasts.labels)}, self._groups)
        noted = self._noted(columns, estimable, index, meaning, *notes)
        table, quantity = Contrasted(noted), scale.replace("_", " ").capitalize()
        table.attrs = noted.attrs | {
            "quantity": quantity,
            "null": float(np.exp(centre) if ratio else centre),
        }
        return table

    def plot(self, ax: Any = None) -> "Figure":
        """The means with their intervals, along a number or else the last variable named."""
        from longmix.plots.figure import offered
        from longmix.results.pictures.grids import mean_grid

        return offered(mean_grid(self._table, self._means, ax))

    def __repr__(self) -> str:
        return repr(self._table)

    def _repr_html_(self) -> str | None:
        return self._table._repr_html_()

    @cached_property
    def _table(self) -> Table:
        estimable = np.tile(self._means.estimable(np.ones((1, 1))).ravel(), self._copies)
        with np.errstate(all="ignore"):
            columns, notes = self._mean_columns()
        return self._noted(columns, estimable, _index(self._factors, self._groups), *notes)

    def _noted(
        self, columns: dict[str, Array], estimable: Mask, index: pd.Index, *notes: str
    ) -> Table:
        shown = {name: np.where(estimable, x, np.nan).ravel() for name, x in columns.items()}
        blank = "" if estimable.all() else _NOT_ESTIMABLE
        meaning = " ".join(filter(None, describe(self._means)))
        table = Labelled(shown, index=index)
        table.attrs["notes"] = tuple(filter(None, (meaning, *notes, blank)))
        return table

    def _scale(self, scale: str) -> tuple[Link, float, str]:
        """What the means go through, a factor for the weights, and a sentence."""
        model, (response, *_) = self._means.model, self._means.coding.plan.formula.response
        if scale == "difference":
            return LINKS["identity"], 1.0, ""
        if self._means.request.trend is not None:
            raise ModelError(f'Slopes are compared by scale="difference", not {scale!r}.')
        if scale == "odds_ratio":
            if not model.family.mean_is_share:
                raise ModelError(
                    f'scale="odds_ratio" compares probabilities. For a {model.family.name} '
                    'response, use "ratio" or "difference".'
                )
            return LINKS["logit"], 1.0, f"Odds ratios{self._how_tested}."
        while response.calls("I"):
            response = response.args[0]
        if is_linear(model) and response.calls(*_LOG_BASES):
            base = option(response, "base", _LOG_BASES[response.value])
            meaning = f"Ratios of the geometric means of {response.args[0].text}."
            return LINKS["identity"], float(np.log(base)), meaning
        meaning = f"Ratios{self._how_tested}."
        if response.kind != "name" and model.family.support not in CHANCES:
            sources = listing(x.text for x in inputs([response]))
            meaning += f" They compare means of {response.text}, not of {sources}."
        return LINKS[_SCALES[scale]], 1.0, meaning


def check_positive(comparison: Comparison, means: Array) -> None:
    """Refuse a ratio that involves a mean, (groups, cells), of zero or less."""
    involved = comparison.estimable @ (comparison.contrasts.weights != 0)
    if comparison.link is LINKS["log"] and (involved & (means <= 0)).any():
        raise ModelError(
            'A ratio needs means above zero, and some are not. Use scale="difference".'
        )


def _centre(null: Any, ratio: bool) -> float:
    if null is None:
        return 0.0
    if not isinstance(null, Real) or not (0 if ratio else -np.inf) < float(null) < np.inf:
        raise ModelError(f"null={null!r} must be a {'ratio above zero' if ratio else 'number'}.")
    return float(np.log(float(null)) if ratio else null)


def _combinations(variables: Mapping[str, Values]) -> list[Values]:
    return [values[::-1] for values in product(*reversed(list(variables.values())))]


def _index(first: Mapping[str, Values], second: Mapping[str, Values]) -> pd.Index:
    """Every combination, with the first variable varying fastest."""
    names = [*first, *second]
    if not names:
        return pd.Index(["overall"])
    rows = [(*a, *b) for b in _combinations(second) for a in _combinations(first)]
    index = pd.MultiIndex.from_tuples(rows, names=names)
    return index if len(names) > 1 else index.get_level_values(0)
