"""What every response family provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from longmix.arrays import Array, Codes
from longmix.families import series
from longmix.families.jets import Jet
from longmix.families.links import LINKS, Link, Quantile

Support = Literal["real", "positive", "count", "binomial", "proportion", "ordinal", "nominal"]
CATEGORICAL = ("ordinal", "nominal")
"""The supports whose responses are category numbers."""
CHANCES = ("binomial", *CATEGORICAL)
"""The supports whose means are the probabilities of outcomes."""

Size = Any
"""An array or a number: see ``Family.size``."""

Predictors = Sequence[Array]
"""A row's linear predictors, as arrays that broadcast against the rows and each other.

First come the means: one, or one for each category of a nominal response but the first. Then
the log dispersion or the ordinal cut points, and last the logit of a structural zero.
"""


@dataclass(frozen=True, eq=False)
class Observed:
    """Responses, with the functions of them that every evaluation needs."""

    y: Array
    """Values, successes, or category numbers from 0."""
    trials: Array | None = None
    weights: Array | None = None

    @cached_property
    def log_y(self) -> Array:
        """log y, but 0 at y = 0."""
        return np.log(self.y + (self.y == 0))

    @cached_property
    def sign(self) -> Array:
        """1 for an event, and -1 otherwise."""
        return 2.0 * self.y - 1

    @cached_property
    def huge(self) -> bool:
        """Whether rounding in terms of the size of y would show in a log-likelihood."""
        return bool(np.max(self.y, initial=0) > 1e6)

    @cached_property
    def table(self) -> tuple[Array, Codes] | None:
        return tabulate(self.y)

    @cached_property
    def saturated(self) -> Array:
        return log_saturated(self.y)

    @cached_property
    def saturated_choices(self) -> Array:
        """The log of the binomial coefficient, less its terms of the form x log x."""
        assert self.trials is not None
        return self.saturated + log_saturated(self.trials - self.y) - log_saturated(self.trials)

    @cached_property
    def log_choices(self) -> Array:
        """The log of the binomial coefficient."""
        n = self.trials
        assert n is not None
        entropy = (
            part * np.log1p((n - part) / np.maximum(part, 1)) for part in (self.y, n - self.y)
        )
        return sum(entropy, self.saturated_choices)


def tabulate(y: Array) -> tuple[Array, Codes] | None:
    """0, 1, ... and each count's place among them, if that table is much shorter than y."""
    largest = np.max(y, initial=0)
    if largest + 1 < np.size(y) / 4 and np.array_equal(places := y.astype(np.intp), y):
        return np.arange(largest + 1), places
    return None


def log_saturated(y: Array) -> Array:
    """y log y - y - log y!, the log probability of a count under a Poisson with that mean."""
    if table := tabulate(y):
        return log_saturated(table[0])[table[1]]
    positive = y + (y == 0)
    return (y > 0) * (-next(series.stirling(positive)) - (np.log(positive) + series.LOG_2PI) / 2)


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a response given its predictors.

    The log density is ``kernel`` plus ``normaliser``. Only the kernel involves the means, so
    only it is worked out again at each quadrature node.
    """

    name: ClassVar[str]
    title: ClassVar[str | None] = None
    """What papers call it, if not ``name``."""
    support: ClassVar[Support]
    links: ClassVar[tuple[str, ...]]
    """The links that it takes, the default first."""
    dispersion: ClassVar[str | None] = None
    """The name of the parameter whose log is the second predictor."""
    limit: ClassVar[str | None] = None
    """The family that this one becomes as that parameter grows."""
    inflated: ClassVar[bool] = False
    precision_weights: ClassVar[bool] = False
    """Whether a weight divides a row's variance. Otherwise it multiplies its log density."""

    link: Link

    @abstractmethod
    def kernel(self, data: Observed, *predictors: Jet) -> Jet:
        """The terms of the log density that involve the means."""

    def normaliser(self, data: Observed, *others: Jet) -> Any:
        """The rest, from the predictors after the means. It vanishes at a count of zero."""
        return 0.0

    @abstractmethod
    def variance_function(self, mu: Array, *others: Array) -> Array:
        """V(mu), which is the variance but for trials, weights and a factor common to all rows."""

    @abstractmethod
    def cdf(self, data: Observed, predictors: Predictors) -> Array:
        """P(Y <= y). A discrete family takes y = -1, so that y - 1 gives P(Y < y)."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, predictors: Predictors, n: Size) -> np.ndarray:
        """What ``draw`` gives for rows of size n."""

    def variance_at(self, predictors: Predictors, n: Size) -> Array:
        """What ``variance`` gives for rows of size n."""
        return self.variance_function(self.mean(predictors), *predictors[1:]) / n

    def draw(
        self,
        rng: np.random.Generator,
        predictors: Predictors,
        trials: Array | None = None,
        weights: Array | None = None,
    ) -> Array:
        """Responses, coded as ``Observed.y``, in the shape of the first predictor."""
        return np.asarray(self.sample(rng, predictors, self.size(trials, weights)), dtype=float)

    def size(self, trials: Array | None, weights: Array | None) -> Size:
        """Each row's number of trials, or its weight if that is a precision, or else 1."""
        if self.precision_weights:
            return 1.0 if weights is None else weights
        return 1 if trials is None else np.rint(trials).astype(np.int64)

    def mean(self, predictors: Predictors) -> Array:
        """E[y], for one trial. Categories give their probabilities, along a new first axis."""
        return self.link.inverse(predictors[0])

    def variance(
        self, predictors: Predictors, trials: Array | None = None, weights: Array | None = None
    ) -> Array:
        """The variance of what ``mean`` is the mean of: y, y / trials, or each indicator."""
        return self.variance_at(predictors, self.size(trials, weights))

    def match_dispersion(self, mean: float, variance: float) -> float:
        """Roughly the log dispersion that gives these moments, from which a search starts."""
        return 0.0

    def for_positive_responses(self) -> "Family":
        """The family to fit if no response is negative."""
        return self

    def weigh(self, data: Observed, density: Jet) -> Jet:
        """The log density times its weights, unless they are precisions and so part of it."""
        return density if data.weights is None or self.precision_weights else density * data.weights

    def mean_labels(self, categories: Sequence[str]) -> tuple[str, ...]:
        """A label for each mean predictor, where the family takes one for each category."""
        return ()

    @property
    def discrete(self) -> bool:
        return self.support in ("count", *CHANCES)

    @property
    def uninflated(self) -> "Family":
        """The family without its structural zeros."""
        return self

    @property
    def has_usual_link(self) -> bool:
        return self.link.name == self.links[0]

    @property
    def needs_positive_eta(self) -> bool:
        """Whether a linear predictor below zero gives no possible mean."""
        return self.support != "real" and not self.link.unit_free

    @property
    def mean_is_share(self) -> bool:
        """Whether the mean is a probability or a proportion."""
        return self.support in ("proportion", *CHANCES)

    @property
    def range_scale(self) -> Link:
        """A scale on which the whole line maps into the range of the mean."""
        if not self.mean_is_share:
            return LINKS["identity" if self.support == "real" else "log"]
        own = self.support != "ordinal" and isinstance(self.link, Quantile)
        return self.link if own else LINKS["logit"]

    def log_density(self, data: Observed, predictors: Predictors) -> Jet:
        """The weighted log density with every constant, and its derivatives in the predictors."""
        jets = [Jet.variable(value, index) for index, value in enumerate(predictors)]
        others = [] if self.support == "nominal" else jets[1:]
        return self.weigh(data, self.kernel(data, *jets) + self.normaliser(data, *others))
