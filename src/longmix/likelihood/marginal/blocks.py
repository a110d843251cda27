"""The parameters behind a family's predictors other than its means."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Block, Parameter
from longmix.covariance.blocks import undetermined
from longmix.design.records import Columns, Rows
from longmix.families import Family

# A term this many log units below the others changes no digit that anyone reads.
_NEGLIGIBLE = 13.0


class PredictorBlock(Block):
    """A block that supplies ``count`` predictors."""

    count = 1

    def columns(self, rows: Rows) -> Array | None:
        """Working columns, (size, n), unless the predictors are the same in all rows."""
        return None

    def for_density(self, rows: Rows) -> tuple["PredictorBlock", Rows]:
        """A block and responses that give the same densities, with less work if possible."""
        return self, rows

    @abstractmethod
    def predictors(self, theta: Array, columns: Array | None) -> list[Array]:
        """At theta, (B, size): each is (B, n), or (B, 1) without columns."""

    @abstractmethod
    def row_scores(self, theta: Array, columns: Array | None, slopes: Array) -> Array:
        """Derivatives in theta, (size, n), from those in the predictors, (count, n)."""


class Regression(PredictorBlock):
    """One predictor, centre + T theta, for working columns T whose first is all ones.

    ``outermost`` has rows of T, among them the most extreme.
    """

    def __init__(self, columns: Columns | None, centre: float, outermost: Array | None) -> None:
        self.names = ("Intercept",) if columns is None else columns.names
        self.basis = np.eye(1) if columns is None else columns.basis
        self.shift = centre * np.eye(len(self.names))[0]
        self.outermost = np.eye(1, len(self.names)) if outermost is None else outermost

    def start(self) -> Array:
        return np.zeros(self.size)

    def natural(self, theta: Array) -> Array:
        return (theta + self.shift) @ self.basis.T

    def working(self, values: Array) -> Array:
        return values @ np.linalg.inv(self.basis).T - self.shift

    def predictors(self, theta: Array, columns: Array | None) -> list[Array]:
        return [theta + self.shift if columns is None else (theta + self.shift) @ columns]

    def row_scores(self, theta: Array, columns: Array | None, slopes: Array) -> Array:
        return slopes if columns is None else slopes * columns

    def _escapes(self, theta: Array, low: float, high: float) -> bool:
        """Whether some coefficient rests wholly on rows whose predictor is beyond these limits."""
        values = self.outermost @ theta
        inside = (low < values) & (values < high)
        return not inside.all() and bool(undetermined(self.outermost, inside, self.basis).any())


class Dispersion(Regression):
    """The family's dispersion where the written columns are zero, then slopes of its log.

    ``typical`` is the mean response, beside which a dispersion counts as infinite.
    A ``floor`` is the log of a variance added to the noise, as a share of the response's.
    """

    def __init__(
        self,
        family: Family,
        columns: Columns | None,
        centre: float,
        typical: float,
        outermost: Array | None = None,
        floor: float | None = None,
    ) -> None:
        super().__init__(columns, centre, outermost)
        assert family.dispersion is not None
        self.limit, self.edge = family.limit, np.log1p(abs(typical)) + _NEGLIGIBLE - centre
        self.floor, self.power = floor, 2.0 if family.support == "real" else -1.0
        """The noise's variance goes as this power of the dispersion."""
        first = (
            Parameter(family.dispersion, "sd", "residual")
            if family.support == "real"
            else Parameter(family.dispersion, "positive", "dispersion")
        )
        slopes = (Parameter(f"dispersion({name})", "real", "dispersion") for name in self.names[1:])
        self.parameters = (first, *slopes)

    def columns(self, rows: Rows) -> Array | None:
        return None if self.size == 1 or rows.dispersion is None else rows.dispersion.T

    def predictors(self, theta: Array, columns: Array | None) -> list[Array]:
        if self.floor is None:
            return super().predictors(theta, columns)
        share = self.power * (theta if columns is None else theta @ columns)
        return [self.shift[0] + np.logaddexp(share, self.floor) / self.power]

    def row_scores(self, theta: Array, columns: Array | None, slopes: Array) -> Array:
        if self.floor is not None:
            share = self.power * (theta if columns is None else theta @ columns)
            slopes = slopes * np.exp(share - np.logaddexp(share, self.floor))
        return super().row_scores(theta, columns, slopes)

    def log_shares(self, theta: Array) -> Array:
        """Of the response's variance that is noise, roughly, in the ``outermost`` rows."""
        return self.power * self.outermost @ theta

    def natural(self, theta: Array) -> Array:
        written = super().natural(theta)
        with np.errstate(over="ignore"):
            return np.hstack([np.exp(written[:, :1]), written[:, 1:]])

    def working(self, values: Array) -> Array:
        first = np.log(np.where(values[:, :1] > 0, values[:, :1], np.nan))
        return super().working(np.hstack([first, values[:, 1:]]))

    def boundary(self, theta: Array, reference: float) -> dict[str, str]:
        if self.floor is not None and (gone := self.log_shares(theta) < self.floor).any():
            text = (
                f"The family's own noise is zero in {'all' if gone.all() else 'some'} rows, whose "
                f"{self.parameters[0].name} is {'zero' if self.power > 0 else 'infinite'}: the "
                "random terms account for all their variation."
            )
            return dict.fromkeys((parameter.name for parameter in self.parameters), text)
        far = theta[0] + np.linalg.norm(theta[1:]) >= self.edge
        if self.limit is None or not (far or self._escapes(theta, -np.inf, self.edge)):
            return {}
        name = self.parameters[0].name
        if (self.outermost @ theta).min() > self.edge:
            text = (
                f"There is no overdispersion: {name} is infinite, which is family={self.limit!r}."
            )
        else:
            text = f"Some rows have no overdispersion: their {name} is infinite."
        return dict.fromkeys((parameter.name for parameter in self.parameters), text)


class Inflation(Regression):
    """Coefficients of the logit of a structural zero."""

    def __init__(self, columns: Columns | None, outermost: Array | None = None) -> None:
        super().__init__(columns, -2.0, outermost)
        self.parameters = tuple(
            Parameter(f"zero_inflation({name})", "real", "inflation") for name in self.names
        )

    def columns(self, rows: Rows) -> Array | None:
        return None if self.size == 1 or rows.zero_inflation is None else rows.zero_inflation.T

    def boundary(self, theta: Array, reference: float) -> dict[str, str]:
        spread = np.linalg.norm(theta[1:])
        if theta[0] - spread > -_NEGLIGIBLE and not self._escapes(theta, -_NEGLIGIBLE, _NEGLIGIBLE):
            return {}
        # A step may lie far out along a covariate, with structural zeros beyond it.
        text = (
            "There are no excess zeros: the probability of a structural zero is zero."
            if (self.outermost @ theta).max() < -_NEGLIGIBLE
            else "The probability of a structural zero is 0 or 1 in some rows."
        )
        return dict.fromkeys((parameter.name for parameter in self.parameters), text)


class CutPoints(PredictorBlock):
    """Ordinal cut points for centred columns of X. theta is the first, then the log gaps."""

    def __init__(self, categories: Sequence[str], typical: Array) -> None:
        self.labels = tuple(f"{low}|{high}" for low, high in pairwise(categories))
        self.parameters = tuple(
            Parameter(f"threshold({label})", "real", "threshold") for label in self.labels
        )
        self.count, self.typical = len(self.labels), typical

    def start(self) -> Array:
        return self.working(self.typical[None])[0]

    def natural(self, theta: Array) -> Array:
        return np.cumsum(np.hstack([theta[:, :1], np.exp(theta[:, 1:])]), axis=1)

    def working(self, values: Array) -> Array:
        return np.hstack([values[:, :1], np.log(np.diff(values, axis=1))])

    def for_density(self, rows: Rows) -> tuple[PredictorBlock, Rows]:
        if self.count <= 3 or rows.y is None:
            return self, rows
        first = np.clip(rows.y - 1, 0, self.count - 2)
        return _NearestCuts(self, first), replace(rows, y=rows.y - first)

    def predictors(self, theta: Array, columns: Array | None) -> list[Array]:
        return list(self.natural(theta).T[..., None])

    def row_scores(self, theta: Array, columns: Array | None, slopes: Array) -> Array:
        return (np.tri(self.size) * np.exp(np.append(0.0, theta[1:]))).T @ slopes


class _NearestCuts(CutPoints):
    """Only the two cut points beside each row's category, which makes it one of three."""

    def __init__(self, cuts: CutPoints, first: Array) -> None:
        self.parameters, self.count, self.first = cuts.parameters, 2, first

    def columns(self, rows: Rows) -> Array:
        return np.stack([self.first, self.first + 1])

    def predictors(self, theta: Array, columns: Array | None) -> list[Array]:
        assert columns is not None
        return [self.natural(theta)[:, places] for places in columns.astype(np.intp)]

    def row_scores(self, theta: Array, columns: Array | None, slopes: Array) -> Array:
        assert columns is not None
        spread = np.zeros((self.size, slopes.shape[1]))
        np.put_along_axis(spread, columns.astype(np.intp), slopes, axis=0)
        return super().row_scores(theta, None, spread)
