"""The record of a first look."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from longmix.exploration import attendance, moments
from longmix.exploration.visits import Visits, read_visits
from longmix.io.labels import embedded_numbers


@dataclass(frozen=True, eq=False, repr=False)
class FirstLook:
    """What the data look like, before any model.

    Tables by occasion have a row for each group and occasion, or only for each occasion without
    ``by``. Where visits follow no schedule, occasions are windows of time.

    Attributes
    ----------
    groups
        A row a group: ``units``, ``responses``, and the least, median and most visits. On a
        schedule, also the units that are ``complete``, ``with_gaps`` or ``dropped_out``.
    spacing
        The least, median and greatest time between a unit's successive responses.
    attendance
        Units ``observed``, ``missed`` (seen before and after), ``not_yet_seen`` and
        ``dropped_out``, and the share ``retained``.
    patterns
        Units by their pattern of attendance, a column a group; empty without a schedule.
    means
        ``time, units, mean, sd, se, lower, upper``, with a 95% t interval, or Wilson's for a
        binary response.
    covariance, correlation, pairs
        Between occasions, within groups, over the ``pairs`` of units seen at both.
    variogram
        ``lag, semivariance, pairs``, of the responses less their group's mean over time.
    variance
        The mean square of those residuals: the level that the variogram would reach if units
        did not differ.
    repeats
        How many rows repeat a unit's earlier time.
    """

    response: str
    index: str
    unit: str
    by: str | None
    visits: Visits
    groups: pd.DataFrame
    spacing: pd.Series
    attendance: pd.DataFrame
    patterns: pd.DataFrame
    means: pd.DataFrame
    covariance: pd.DataFrame
    correlation: pd.DataFrame
    pairs: pd.DataFrame
    variogram: pd.DataFrame
    variance: float
    repeats: int

    @property
    def n_units(self) -> int:
        return len(self.visits.units)

    @property
    def nobs(self) -> int:
        """The number of rows with a response."""
        return len(self.visits.y)

    @property
    def scheduled(self) -> bool:
        """Whether units share a few set occasions."""
        return self.visits.scheduled

    @property
    def balanced(self) -> bool:
        """Whether every unit has one response at each of the same times."""
        if self.repeats or self.nobs % self.n_units:
            return False
        shape = (self.n_units, -1)
        unit, time = self.visits.unit.reshape(shape), self.visits.time.reshape(shape)
        same = np.abs(time - time[0]).max() <= 1e-11 * np.ptp(time)
        return bool(same and (unit == np.arange(self.n_units)[:, None]).all())

    @property
    def equally_spaced(self) -> bool:
        """Whether the times in use, over all units, are equally far apart.

        Labels count by the numbers in them, as in "Week 12", or else by their places.
        """
        visits = self.visits
        times = pd.Series(visits.time).groupby(visits.occasion).median() if self.scheduled else None
        distinct = np.unique(visits.time if times is None else times)
        if visits.time_labels[1:] and (numbers := embedded_numbers(visits.time_labels)) is not None:
            distinct = numbers[distinct.astype(int)]
        steps = np.diff(distinct)
        return bool(np.allclose(steps, steps[:1], rtol=1e-4, atol=0))

    @property
    def rows(self) -> pd.DataFrame:
        """``unit, group, time, response`` of each row with a response, in unit and time order."""
        visits = self.visits
        return pd.DataFrame(
            {
                "unit": pd.Categorical.from_codes(visits.unit, visits.units),
                "group": pd.Categorical.from_codes(visits.group, visits.groups),
                "time": visits.time,
                "response": visits.y,
            }
        )

    @classmethod
    def of(cls, data: Any, response: str, index: str, unit: str, by: str | None = None) -> Self:
        """Look at ``response`` over ``index`` within each ``unit``, in the groups of ``by``."""
        visits = read_visits(data, response, index, unit, by)
        seen, gaps = attendance.seen_matrix(visits), attendance.gaps(visits)
        means = moments.mean_table(visits)
        residual = moments.residuals(visits, means)
        covariance, correlation, pairs = (
            pd.DataFrame(matrix, visits.occasions, visits.occasions)
            for matrix in moments.pairwise_moments(visits, residual)
        )
        present = attendance.attendance_table(visits, seen)
        return cls(
            response=response,
            index=index,
            unit=unit,
            by=by,
            visits=visits,
            groups=attendance.group_table(visits, seen),
            spacing=pd.Series(gaps[gaps > 0]).agg(["min", "median", "max"]),
            attendance=present if by else present.droplevel(0),
            patterns=attendance.pattern_table(visits, seen) if visits.scheduled else pd.DataFrame(),
            means=means if by else means.droplevel(0),
            covariance=covariance,
            correlation=correlation,
            pairs=pairs,
            variogram=moments.variogram_table(visits, residual),
            variance=float(np.mean(residual**2)),
            repeats=int((gaps == 0).sum()),
        )
