"""What a posterior knows: a target, the record of its integration, and what follows from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from longmix.arrays import Array
from longmix.design import Design
from longmix.errors import ModelError, check_count
from longmix.estimands.means import MarginalMeans
from longmix.likelihood.model import Model
from longmix.posterior import criteria, prediction, sensitivity
from longmix.posterior.draws import coefficient_draws
from longmix.posterior.nodes import Integration, Nodes
from longmix.posterior.proposal import weighted_moments
from longmix.posterior.solving import rebuilt
from longmix.posterior.target import Target
from longmix.priors import Priors
from longmix.results.base import State
from longmix.results.fits.predicting import MOST_SIMULATED
from longmix.results.means.base import Means
from longmix.results.means.drawn import DrawnMeans
from longmix.simulation import generator

# Nodes times rows that the work on rows may take, if the posterior needs no more.
_ROW_WORK = 3e5
_FEWEST_NODES, _MOST_NODES = 16, 2048
# The like for leaving rows out, which is cheaper where beta integrates exactly.
_LINEAR_LOO_WORK, _LOO_WORK = 1.5e6, 1e5
_MEANS_WORK = 2e7


@dataclass(frozen=True, eq=False)
class PosteriorState(State):
    target: Target
    integration: Integration

    @property
    def model(self) -> Model:
        return self.target.model

    @property
    def design(self) -> Design:
        return self.target.design

    @property
    def method(self) -> str:
        return "bayes"

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients, then the other parameters."""
        return self.model.names

    @cached_property
    def nodes(self) -> Nodes:
        """The nodes at which rows and effects are worked out."""
        return self.condensed(_ROW_WORK)

    def condensed(self, work: float, most: int = _MOST_NODES) -> Nodes:
        """Matching two moments of the nodes leaves an error that grows with their variance."""
        nodes, lead = self.integration.nodes, self.target.lead
        variances = np.diag(weighted_moments(nodes.points, nodes.weights)[1])
        needed = min(_FEWEST_NODES + 1000 * variances[lead:].max(initial=0), 256)
        return nodes.condensed(int(np.clip(work / self.target.row_cost, min(needed, most), most)))

    def total(self, values: Array) -> float:
        """The sum over all copies of the rows."""
        return float((self.target.copies * values).sum())

    @cached_property
    @np.errstate(all="ignore")
    def fitted(self) -> criteria.Fitted:
        return criteria.fitted(self.target, self.nodes)

    @cached_property
    @np.errstate(all="ignore")
    def validated(self) -> criteria.Validated:
        nodes = self.condensed(_LOO_WORK if self.target.lead else _LINEAR_LOO_WORK, 8192)
        return criteria.validated(self.target, nodes, self.integration)

    @cached_property
    @np.errstate(all="ignore")
    def pit(self) -> Array:
        nodes = self.condensed(5e4, 64) if self.target.lead else self.nodes
        return criteria.pit(self.target, nodes)

    @cached_property
    @np.errstate(all="ignore")
    def influence(self) -> sensitivity.Influence:
        nodes = self.integration.nodes.condensed(2048) if self.target.lead else self.nodes
        return sensitivity.influence(self.target, nodes)

    @np.errstate(all="ignore")
    def means(self, means: MarginalMeans, conf_level: float) -> Means:
        rows = self.design.nobs if means.by_row else 1
        count = int(np.clip(_MEANS_WORK / rows, 1024, 2**15))
        nodes = self.integration.nodes.condensed(count // 2) if self.target.lead else self.nodes
        points, beta, weights = coefficient_draws(self.target, nodes, count)
        return DrawnMeans(means, beta, self.target.theta(points), weights, conf_level)

    @np.errstate(all="ignore")
    def replicates(self, n: int, seed: Any) -> Array:
        """They are given the fitted levels' own effects."""
        rng, points = self.drawn_points(n, seed, self.design.nobs, "Draw")
        return prediction.replicates(self.target, points, rng)

    def drawn_points(self, n: int, seed: Any, width: int, remedy: str) -> tuple[Generator, Array]:
        """Points for ``n`` draws of ``width`` values each, and the generator to go on with."""
        if check_count("n", n) * width > MOST_SIMULATED:
            raise ModelError(
                f"{n:,} draws of {width:,} values are past the limit of {MOST_SIMULATED:,}. "
                f"{remedy} fewer at a time, with one NumPy Generator as the seed."
            )
        rng, family = generator(seed), self.model.family
        # Without effects, a link that can leave the mean's range walls the coefficients in.
        walled = not self.model.terms and family.support != "ordinal"
        walled = walled and self.target.lead > 0 and family.range_scale != family.link
        return rng, self.integration.nodes.draw(n, rng, self.target.log_density if walled else None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A target is mostly caches, so it is made afresh."""
        return _restored, (self.design, self.target.priors, self.integration)


def _restored(design: Design, priors: Priors, integration: Integration) -> PosteriorState:
    return PosteriorState(rebuilt(design, priors, integration), integration)
