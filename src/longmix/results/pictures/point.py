"""A result at one value of its parameters, from which residuals and covariances follow."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from longmix.arrays import Array, Codes
from longmix.design import Design
from longmix.likelihood.estimate import Estimate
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


def point(state: State) -> Estimate:
    """A fit's estimate, or a posterior's chief mode."""
    if isinstance(state, FitState):
        return state.estimate
    posterior = cast("PosteriorState", state)
    found = posterior.integration
    given = posterior.target.given(found.peaks[[np.argmax(found.masses)]])
    beta, settled = given.beta[0], cast(Any, _Settled(state.model, state.design, given.effects))
    if state.model.residual is None:
        # Quadrature keeps no effects, so their modes are found as for a fit.
        settled = MarginalLikelihood(state.design)
    return Estimate(settled, "ml", beta, given.theta[0], np.diag(0 * beta), np.nan, True)


def on_rows(estimate: Estimate, places: Codes) -> Estimate:
    """The estimate over some of its rows, for work that needs no unit's effects."""
    chosen = np.isin(np.arange(estimate.design.nobs), places)
    settled = _Settled(estimate.model, estimate.design.subset(chosen))
    return replace(estimate, likelihood=cast(Any, settled))
