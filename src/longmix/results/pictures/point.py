"""A result at one value of its parameters, from which residuals and covariances follow."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from longmix.arrays import Array, Codes
from longmix.design import Design
from longmix.likelihood.estimate import Point
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.likelihood.model import Model
from longmix.results.base import State
from longmix.results.fits.state import FitState

if TYPE_CHECKING:
    from longmix.results.posteriors.state import PosteriorState


@dataclass(frozen=True, eq=False)
class _Settled:
    """All that residuals ask of a likelihood."""

    model: Model
    design: Design
    effects: Any = None

    def conditional(self, beta: Array, theta: Array) -> Any:
        return self.effects


def point(state: State) -> Point:
    """A fit's estimate, or a posterior's chief mode."""
    if isinstance(state, FitState):
        return state.estimate
    posterior = cast("PosteriorState", state)
    found = posterior.integration
    given = posterior.target.given(found.peaks[[np.argmax(found.masses)]])
    beta, theta = given.beta[0], given.theta[0]
    if state.model.residual is None:
        # Quadrature keeps no effects, so their modes are found as for a fit.
        return Point(MarginalLikelihood(state.design), beta, theta)
    return Point(_Settled(state.model, state.design, given.effects), beta, theta)


def on_rows(point: Point, places: Codes) -> Point:
    """The point over some of its rows, for work that needs no unit's effects."""
    chosen = np.isin(np.arange(point.design.nobs), places)
    return Point(_Settled(point.model, point.design.subset(chosen)), point.beta, point.theta)
