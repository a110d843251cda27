"""What a design is: the model as typed, the coding learnt from data, and rows as arrays.

Engines see *working* columns, which are centred and orthogonalised so that X'X = nI, over
every copy of a row where weights count rows. Each ``Columns.basis`` maps coefficients back to the
columns that the user wrote.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.covariance import Sites, Structure
from longmix.families import Family, get_family
from longmix.formula import Node


@dataclass(frozen=True)
class Spec:
    """The model as the user typed it."""

    formula: str
    family: str = "gaussian"
    link: str | None = None
    residual: str | None = None
    dispersion: str | None = None
    zero_inflation: str | None = None
    weights: str | None = None
    event: Any = None
    probability_weights: str | None = None

    @property
    def response_family(self) -> Family:
        """With its link, and any zero inflation."""
        return get_family(self.family, self.link, self.zero_inflation is not None)


@dataclass(frozen=True, eq=False)
class Block:
    """Written columns that are every product of one column from each factor."""

    term: str
    factors: tuple[Node, ...]
    reduced: tuple[bool, ...]
    """Whether each factor omits its reference level."""


@dataclass(frozen=True, eq=False)
class Columns:
    """The kept columns of a model matrix.

    working = written @ basis, so written coefficients = basis @ working coefficients. The basis
    is upper triangular, and a written intercept is the first column and stays all ones.
    """

    names: tuple[str, ...]
    basis: Array
    terms: dict[str, tuple[int, ...]]
    """Each term's label ("Intercept", "arm:visit") and the places of its kept columns."""
    dropped: tuple[str, ...] = ()
    """Redundant columns."""
    centre: Array | None = None
    """(p,) in an ordinal model, where working = (written - centre) @ basis."""
    factors: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of each term's factors, such as ("arm", "log(dose)")."""
    variables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of each term's variables, such as ("arm", "dose")."""
    categorical: tuple[str, ...] = ()
    """The labels of the factors that have levels."""
    all_names: tuple[str, ...] = ()
    """All P written columns, with the redundant ones and an ordinal model's intercept."""
    kept: tuple[int, ...] = ()
    """The places of ``names`` in ``all_names``."""
    null_space: Array | None = None
    """(P, r), a column for each redundant one, that every row of the fit is orthogonal to."""
    blocks: tuple[Block, ...] = ()
    shift: Array | None = None
    steps: tuple[Array, ...] = ()
    """``basis`` in a form that does not cancel: (all written - shift) @ steps[0] @ steps[1]."""

    def written(self, working: Array) -> Array:
        """The kept columns as written, (n, p), from working ones."""
        written = working @ np.linalg.inv(self.basis)
        return written if self.centre is None else written + self.centre


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, or a lag(), gap(), between() or within(), over the rows used."""

    name: str
    fixed: bool
    """Whether a fixed term uses it, and not only an offset, a slope or another formula."""
    sources: tuple[str, ...]
    """The table's columns that it is made from."""
    levels: tuple[Any, ...] | None = None
    counts: tuple[float, ...] = ()
    """These and the mean count a row as many times as it stands for."""
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    dates: bool = False
    """Whether the numbers are dates, in days from 1970."""


@dataclass(frozen=True, eq=False)
class Factor:
    """A grouping factor. With no columns it has one level, which holds every row."""

    name: str
    columns: tuple[str, ...]
    labels: pd.Index
    size: int

    def split_labels(self) -> pd.DataFrame:
        """Each level's text in each column; no rows if colons within labels leave that open."""
        parts = [str(label).split(":") for label in self.labels.tolist()]
        whole = {*map(len, parts)} == {len(self.columns)}
        return pd.DataFrame(parts if whole else [], columns=self.columns, dtype=object)


@dataclass(frozen=True, eq=False)
class Axis:
    """How the values of an index become positions: (value - origin) / step, or else by rank."""

    levels: tuple[Any, ...] | None = None
    """The labels of a categorical index, whose places are its values."""
    observed: Array | None = None
    """The distinct values in order, unless there are too many to list."""
    origin: tuple[float, ...] = (0.0,)
    step: float = 1.0


@dataclass(frozen=True, eq=False)
class Within:
    """A covariance structure over the occasions of each level of a factor."""

    text: str
    structure: Structure
    """With its ``occasions`` filled in."""
    factor: Factor
    index: tuple[str, ...]
    by: str | None = None
    by_labels: tuple[str, ...] = ()
    axis: Axis | None = None


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """One term of random effects. Several may share a factor."""

    text: str
    name: str
    """The key in ``random_cov``: the factor's name, or ``t`` for ``f(t, model="ar1")``."""
    factor: Factor
    columns: Columns
    """The k effects. A structured term has one column, which multiplies its process."""
    independent: bool = False
    """True for ``(x || g)``, whose columns are scaled but not rotated."""
    within: Within | None = None
    constrained: bool = False
    """Whether the effects sum to zero: over levels, or over each level's occasions."""
    summed: "TermRows | None" = None
    """Each level's distinct sites, if a proper process sums to zero over them."""

    @property
    def ties_levels(self) -> bool:
        """Whether the effects sum to zero over levels, which ties all rows together."""
        return self.constrained and self.within is None

    @property
    def is_centred_process(self) -> bool:
        """Whether it is a proper process, given that each level's values sum to zero."""
        return self.constrained and self.within is not None and not self.within.structure.walk

    @property
    def flat_size(self) -> int:
        """How many of a level's unknowns have a flat prior: a walk's level and slope."""
        return 0 if self.within is None else max(self.within.structure.walk - self.constrained, 0)

    @property
    def has_flat_part(self) -> bool:
        """Whether it is a walk with a level or a slope that no constraint removes."""
        return self.flat_size > 0


@dataclass(frozen=True, eq=False)
class Response:
    name: str
    categories: tuple[str, ...] = ()
    """Ordinal or multinomial labels in order, or (failure, event) of a binary response."""


@dataclass(frozen=True, eq=False)
class TermRows:
    """Where each row lies in one random term, or in the residual structure."""

    group: Codes
    """(n,) places in the factor's labels. New rows number unseen levels from ``size`` up."""
    Z: Array | None = None
    """(n, k) working columns, each contiguous; None for the residual."""
    sites: Sites | None = None

    def take(self, rows: Codes | slice) -> Self:
        sites = None if self.sites is None else self.sites[rows]
        return replace(self, group=self.group[rows], Z=_take(self.Z, rows), sites=sites)

    def distinct(self) -> tuple[Codes, Codes]:
        """A row for each level's each site, in order, and each row's place among those."""
        assert self.sites is not None
        keys = np.vstack([self.sites.position, self.group])
        order, fresh = np.lexsort(keys), np.ones(len(self.group), bool)
        fresh[1:] = np.diff(keys[:, order]).any(0)
        places = np.empty_like(order)
        places[order] = fresh.cumsum() - 1
        return order[fresh], places

    @classmethod
    def joined(cls, parts: Sequence["TermRows"]) -> Self:
        """The levels and sites of one part after another."""
        sites = [part.sites for part in parts if part.sites is not None]
        codes: list[Any] = [[x.occasion for x in sites], [x.by for x in sites]]
        occasion, by = (None if any(x is None for x in own) else np.hstack(own) for own in codes)
        position = np.hstack([x.position for x in sites])
        return cls(np.hstack([part.group for part in parts]), None, Sites(position, occasion, by))


@dataclass(frozen=True, eq=False)
class Rows:
    """Coded rows, in the order of the table that they came from."""

    index: pd.Index
    X: Array
    """(n, p) working columns, each contiguous. An ordinal model's are centred, with no ones."""
    y: Array | None = None
    """(n,) values, successes of a binomial, or category numbers from 0."""
    trials: Array | None = None
    """(n,) of a binomial response; None means one each."""
    weights: Array | None = None
    offset: Array | None = None
    random: tuple[TermRows, ...] = ()
    residual: TermRows | None = None
    dispersion: Array | None = None
    """(n, d) working columns, the first of them all ones."""
    zero_inflation: Array | None = None
    probability_weights: Array | None = None

    @property
    def n(self) -> int:
        return self.X.shape[0]

    @property
    def y_per_trial(self) -> Array:
        """The response on the scale of its mean: y, or the share of trials that succeeded."""
        assert self.y is not None
        return self.y if self.trials is None else self.y / self.trials

    def copies(self, counted: bool) -> Array:
        """How many times each row counts, (n,): its weight, if weights are ``counted``."""
        return self.weights if counted and self.weights is not None else np.ones(self.n)

    def take(self, rows: Codes | slice) -> Self:
        """Some of the rows. Group codes keep their meaning."""
        plain = ("X", "y", "trials", "weights", "offset", "dispersion", "zero_inflation")
        return replace(
            self,
            index=self.index[rows],
            random=tuple(term.take(rows) for term in self.random),
            residual=None if self.residual is None else self.residual.take(rows),
            probability_weights=_take(self.probability_weights, rows),
            **{name: _take(getattr(self, name), rows) for name in plain},
        )


def _take(values: Array | None, rows: Codes | slice) -> Any:
    if values is None:
        return None
    return values[rows] if isinstance(rows, slice) else np.take(values.T, rows, axis=-1).T
