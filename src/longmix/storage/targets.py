"""What stands for a posterior's density, once the rows behind it are gone."""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array
from longmix.design import Design
from longmix.likelihood.model import Model
from longmix.posterior.linear import LinearTarget
from longmix.posterior.nodes import Nodes
from longmix.posterior.prior import JointPrior
from longmix.posterior.target import Given, Target
from longmix.priors import Priors
from longmix.storage.absent import refuse


class Rule(NamedTuple):
    """Nodes, with the mean and covariance of beta at each."""

    nodes: Nodes
    beta: Array
    vcov: Array


class TargetWithoutRows(Target):
    """It still maps points to parameters, and has the prior."""

    def __init__(self, model: Model, design: Design, priors: Priors, prior: JointPrior) -> None:
        self.model, self.design, self.priors, self.prior = model, design, priors, prior
        self.p, self.row_cost = len(model.basis), design.nobs
        self.lead = self.p if model.residual is None else 0

    log_likelihood = evaluate = starts = batches = given = conditional = refuse
    row_moments = log_density_at = left_out = refuse
    batch_size = property(refuse)

    def __getattr__(self, name: str) -> object:
        """All else that a target offers comes from its rows."""
        return object.__getattribute__(self, name) if name.startswith("__") else refuse()


class LinearWithoutRows(TargetWithoutRows, LinearTarget):
    rules: list[Rule]

    def coefficients(self, points: Array) -> Given:
        """Those at the nearest saved node, which but for random draws is the point itself."""
        from scipy.spatial import KDTree

        saved = np.concatenate([rule.nodes.points for rule in self.rules])
        spread = saved.std(0) + 1e-300
        nearest = KDTree(saved / spread).query(points / spread)[1]
        beta = np.concatenate([rule.beta for rule in self.rules])[nearest]
        vcov = np.concatenate([rule.vcov for rule in self.rules])[nearest]
        return Given(beta, vcov, self.theta(points), None)
