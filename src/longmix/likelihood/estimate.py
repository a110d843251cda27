"""The frozen record of a maximum, and what the likelihood behind it can be asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from longmix.arrays import Array
from longmix.covariance.blocks import VANISHED
from longmix.design import Design, Rows
from longmix.likelihood.model import Model


@dataclass(frozen=True)
class Constraint:
    """Parameters held fixed during a search."""

    hold: Mapping[str, float] = field(default_factory=dict)
    """Natural values by name."""
    contrast: tuple[Array, Array] | None = None
    """(L, c) for L beta = c, with L of shape (r, P) on the working coefficients."""


class Conditional(Protocol):
    """The Gaussian (or Laplace) distribution of the random effects, given the data."""

    def predictor(self, rows: Rows, variance: bool = True) -> tuple[Array, Array | None]:
        """The mean of Zb, (means, n), and the variance of X beta + Zb, in the link's units.

        Rows may be new, or made up to pick out single effects. A level that the fit never saw
        adds nothing to either; a latent process is interpolated to new occasions.
        """

    def covariance(self, rows: Rows, beta_known: Literal[True]) -> Array:
        """Of Zb given the parameters, (1, means, means, n)."""

    def slopes(self, rows: Rows) -> Array:
        """Of the mean of Zb in beta, or in (beta, theta), (1, P or P + q, means, n)."""

    def innovation(self, rows: Rows) -> Array:
        """The part of ``covariance`` that a process gains at new occasions, (1, n)."""


class Conditioning(Protocol):
    """A model on its rows, which can say what they tell of the random effects."""

    @property
    def model(self) -> Model: ...

    @property
    def design(self) -> Design: ...

    def conditional(self, beta: Array, theta: Array) -> Conditional: ...


class Likelihood(Conditioning, Protocol):
    """A likelihood over chunks of rows. Everything is in working coordinates."""

    def maximise(
        self, constraint: Constraint | None = None, start: "Estimate | None" = None
    ) -> "Estimate":
        """Search for the maximum. Failure is reported in the record, not raised."""

    def information(self, estimate: "Estimate") -> Array:
        """The observed information over (beta, theta), (P + q, P + q), ignoring any constraint."""


@dataclass(frozen=True, eq=False)
class Point:
    """A model on its rows at one value of its parameters: enough for predictions and residuals."""

    likelihood: Conditioning
    beta: Array
    theta: Array

    @property
    def model(self) -> Model:
        return self.likelihood.model

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @property
    def x(self) -> Array:
        """The point (beta, theta)."""
        return np.concatenate([self.beta, self.theta])

    @cached_property
    def conditional(self) -> Conditional:
        return self.likelihood.conditional(self.beta, self.theta)


@dataclass(frozen=True, eq=False)
class Estimate(Point):
    likelihood: Likelihood
    method: str
    """"reml" or "ml"."""
    vcov: Array
    """Of beta, model-based."""
    loglik: float
    converged: bool
    evaluations: int = 0
    constraint: Constraint = field(default_factory=Constraint)
    nodes: int | None = None
    """Quadrature nodes a dimension; 1 is Laplace, and None means that nothing is approximated."""
    notes: tuple[str, ...] = ()
    """Sentences for the summary. If the search failed, the first says why."""
    regular: bool = False
    """Whether the search found the maximum sharp in every direction, which proves it identified."""
    gradient: Array | None = None
    """Of minus the log-likelihood in theta, where held parameters keep it from vanishing."""
    vanished: tuple[str, ...] = ()
    """Residual SDs that are zero. In theta they are just large enough to whiten by."""
    axes: Array | None = None
    """If only some levels of dispersion= have no SD, ``vanished`` names entries of axes @ theta."""

    @property
    def reported(self) -> Array:
        """theta with the ``vanished`` SDs at zero, or as good as zero if others are multiples."""
        gone = np.isin(self.model.parameter_names, self.vanished)
        if self.axes is None:
            return np.where(gone, -np.inf, self.theta)
        return self.theta + np.log(VANISHED) * np.linalg.solve(self.axes, 1.0 * gone)

    @cached_property
    def boundary(self) -> dict[str, str]:
        """Free parameters at an end of their range, each with a sentence."""
        found = self.model.boundary(self.reported, self.model.noise(self.theta))
        return {name: text for name, text in found.items() if name not in self.constraint.hold}

    @cached_property
    def covariance(self) -> Array:
        """Of (beta, theta), from the observed information; zero in held or flat directions.

        A Gaussian fit's is block diagonal, with ``vcov`` first.
        """
        from longmix.likelihood.uncertainty import joint_covariance

        return joint_covariance(self)
