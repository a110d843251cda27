"""What every result has.

A result is a thin front on one ``State``. The front labels tables and checks arguments; the state
holds the engine's records and whatever is worked out from them once. Code that draws, reports,
compares or saves reads tables from the front's public names, and all else from ``state_of``.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from longmix.design import Design
from longmix.errors import ModelError
from longmix.likelihood.model import Model
from longmix.tables import Summarised

if TYPE_CHECKING:
    from longmix.arrays import Array
    from longmix.estimands.means import MarginalMeans
    from longmix.results.means.base import Means


class State(ABC):
    """All that a result knows. Users never see it, so its names need no underscore."""

    @property
    @abstractmethod
    def model(self) -> Model: ...

    @property
    @abstractmethod
    def design(self) -> Design: ...

    @property
    @abstractmethod
    def method(self) -> str:
        """One of "reml", "ml", "gee" and "bayes"."""

    @abstractmethod
    def means(self, means: "MarginalMeans", conf_level: float) -> "Means":
        """These marginal means, with the result's own kind of uncertainty."""

    @abstractmethod
    def replicates(self, n: int, seed: Any) -> "Array":
        """(n, rows) simulated responses, coded as ``Rows.y``."""


S = TypeVar("S", bound=State)


class Result(Summarised, Generic[S]):
    """A model fitted to data, by any method. The classes beside this one each add one job."""

    def __init__(self, state: S) -> None:
        self._state = state

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The main results as plain values, ready for JSON."""

    @property
    def formula(self) -> str:
        return self._model.coding.spec.formula

    @property
    def family(self) -> str:
        return self._model.family.name

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._design.nobs

    @property
    def _model(self) -> Model:
        return self._state.model

    @property
    def _design(self) -> Design:
        return self._state.design


def state_of(result: Result[S]) -> S:
    """The one way from a result to its state."""
    return result._state  # noqa: SLF001


def check_rows(rows: Any) -> None:
    """Of ``report`` and ``save``, where a truthy mistake such as "no" would disclose the data."""
    if not isinstance(rows, bool | np.bool_):
        raise ModelError(f"rows={rows!r} must be True or False.")
