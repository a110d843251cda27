"""Importance sampling on evenly spread nodes, refined until its measured error is small."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.special import softmax

from longmix.arrays import Array, Codes, log_sum_exp
from longmix.errors import ConvergenceError
from longmix.likelihood.chart import SCALES
from longmix.posterior import chains
from longmix.posterior.controls import Controls, controls, tail_steps
from longmix.posterior.integrand import Integrand
from longmix.posterior.nodes import Integration, Nodes
from longmix.posterior.peaks import Peak
from longmix.posterior.proposal import (
    Component,
    adapted,
    effective_size,
    log_mixture,
    root_of,
    shares,
    weighted_moments,
)
from longmix.posterior.target import Target

# Errors in posterior SDs, and the work (nodes times ``Target.cost``) that each is worth.
_FINE, _FINE_WORK = 0.003, 4e7
_GOOD, _GOOD_WORK = 0.01, 3e8
_FAIR, _FAIR_WORK = 0.03, 3e9
# Only models that cost less than this are taken to the finest error.
_SMALL_COST = 15_000
_MOST_NUMBERS = 2**22
_MOST_NODES = 2**16
_MOST_CONTROLLED = 2**19
_QUARTERS = 4
_MOST_PILOTS, _MOST_LATE_GUARDS = 12, 8
_GUARD_SHARE = 1 / 8
# Below this efficiency its estimate is too noisy to choose a proposal by.
_POOR = 0.05
# Chains take over past this many parameters, below this efficiency, and up to this cost.
_MANY, _UNEVEN, _WANDER_COST = 12, 0.3, 60_000


@dataclass(frozen=True, eq=False)
class _Sample:
    """``size`` times its share of nodes from each component, in the order of their ranks."""

    components: list[Component]
    size: int
    points: Array
    log_density: Array
    linked: Array
    modes: Codes
    ranks: Array
    """Each node's place in its component's sequence, over that component's share."""

    @cached_property
    def log_proposal(self) -> Array:
        return log_mixture(self.components, self.points) if self.components else self.log_density

    @cached_property
    def log_weights(self) -> Array:
        return self.log_density - self.log_proposal

    @cached_property
    def capped(self) -> Array:
        """The weights, with none above √N times their mean: Ionides's truncation.

        Their sum falls short of one by what it cuts off, which is nothing for a fair proposal.
        """
        return np.minimum(softmax(self.log_weights), len(self.points) ** -0.5)

    @property
    def efficiency(self) -> float:
        return effective_size(softmax(self.log_weights)) / len(self.points)

    @cached_property
    def controls(self) -> Controls:
        if self.modes.any() or not self.components or self.points.size > _MOST_CONTROLLED:
            return Controls.none(len(self.points))
        return controls(
            self.points, self.log_proposal, self.capped / self.capped.sum(), self.linked
        )

    @cached_property
    def weights(self) -> Array:
        weights = self.capped * self.controls.factors
        return weights / weights.sum()

    @property
    def log_evidence(self) -> float:
        factors = self.controls.factors / len(self.points)
        return float(log_sum_exp(self.log_weights + np.log(factors)))


def integrate(target: Target, peaks: list[Peak], tails: list[Peak]) -> Integration:
    """``tails`` belong to the first peak."""
    integrand = Integrand(target, peaks[0].point)
    centres = [integrand.mode(peak) for peak in peaks]
    masses = softmax(np.array([peak.log_mass for peak in centres]))
    components = [
        Component(peak.point, peak.root, mode, share)
        for mode, (peak, share) in enumerate(zip(centres, shares(masses), strict=True))
    ]
    guards = [Component(t.point, t.root, 0, _GUARD_SHARE) for t in map(integrand.peak, tails)]
    can_wander = len(peaks) == 1 and len(peaks[0].point) > _MANY and target.cost < _WANDER_COST
    pilot = _pilot(integrand, components, guards, 4 if can_wander else _MOST_PILOTS)
    if wandered := can_wander and pilot.efficiency < _UNEVEN:
        sample, error = _refined(target, _wanderings(integrand, components[0]))
        draws = sample.points.reshape(-1, chains.CHAINS, len(peaks[0].point))
        log_evidence = chains.bridged(integrand.log_density, draws[-16:])
    else:
        sample, error = _refined(target, _doublings(integrand, pilot))
        log_evidence = sample.log_evidence
    kept = sample.weights > 1e-40
    return Integration(
        Nodes(integrand.points(sample.points[kept])[0], sample.weights[kept], sample.modes[kept]),
        log_evidence,
        max(error, integrand.interpolator.error),
        np.array([peak.point for peak in peaks]),
        _masses(sample, centres),
        notes=(chains.NOTE,) if wandered else (),
    )


def _refined(target: Target, samples: Iterator[tuple[_Sample, int]]) -> tuple[_Sample, float]:
    """The first sample whose error is not worth the next one's evaluations, and that error."""
    fine_work = _FINE_WORK if target.cost < _SMALL_COST else 0.0
    for sample, count in samples:
        error, strict = _errors(target, sample)
        aims = (strict, _FINE, fine_work), (error, _GOOD, _GOOD_WORK), (error, _FAIR, _FAIR_WORK)
        wanted = any(found > aim and count * target.cost <= worth for found, aim, worth in aims)
        full = 2 * len(sample.points) > _MOST_NODES or 2 * sample.points.size > _MOST_NUMBERS
        if full or not wanted:
            break
    return sample, error


def _doublings(integrand: Integrand, sample: _Sample) -> Iterator[tuple[_Sample, int]]:
    # In many dimensions one more component covers next to nothing.
    most = len(sample.components) + (_MOST_LATE_GUARDS if sample.points.shape[1] <= _MANY else 0)
    while True:
        while len(sample.components) < most and (guard := _late_guard(sample)):
            sample = _draw(integrand, [*sample.components, guard], sample.size, sample)
        yield sample, 2 * len(sample.points)
        sample = _draw(integrand, sample.components, 2 * sample.size, sample)


def _wanderings(integrand: Integrand, start: Component) -> Iterator[tuple[_Sample, int]]:
    """Chains take the place of a proposal, and a quarter of the sample is a quarter of them."""
    rounds, points = chains.wander(integrand.log_density, start), list[Array]()
    while True:
        points += islice(rounds, max(len(points), 8))
        N = chains.CHAINS * len(points)
        ranks, even = np.arange(N, dtype=float) % chains.CHAINS, np.zeros(N)
        linked = integrand.evaluate(stacked := np.vstack(points))[1]
        sample = _Sample([], chains.CHAINS, stacked, even, linked, even.astype(int), ranks)
        yield sample, chains.STEPS * (2 * N + chains.CHAINS * chains.WARM_UP)


def _late_guard(sample: _Sample) -> Component | None:
    """A component about a node that has come upon mass which the proposal missed.

    Doubling would only halve that node's weight each time. Neighbours share it at once.
    """
    weights = softmax(sample.log_weights)
    top = weights.argmax()
    if weights[top] * len(weights) < 8 or weights[top] ** 2 < 0.02 * weights @ weights:
        return None
    own = sample.modes == sample.modes[top]
    weights[top] = 1 / len(weights)
    covariance = weighted_moments(sample.points[own], weights[own])[1]
    return Component(sample.points[top], root_of(covariance), sample.modes[top], _GUARD_SHARE)


def _pilot(
    integrand: Integrand, components: list[Component], guards: list[Component], attempts: int
) -> _Sample:
    """A first sample, from a proposal that is adapted for as long as that pays."""
    d, target = len(components[0].centre), integrand.target
    affordable = np.clip(_GOOD_WORK / 64 / target.cost, 256, 2048)
    count = min(max(affordable, 16 * d), _MOST_NUMBERS / d / 4)
    enough = 0.85 if 16 * count * target.cost < _FAIR_WORK else 0.6
    best = sample = _draw(integrand, components + guards, _size(components + guards, count))
    for attempt in range(attempts):
        if best.efficiency > enough or (attempt + 2) * count * target.cost > _FAIR_WORK / 2:
            break
        most = min(max(count, _FAIR_WORK / 16 / target.cost), _MOST_NODES / 4)
        if scant := best.efficiency * count < 4 * d * max(d, 20) and count < most:
            count = min(2 * count, most)
        own = [component for component in sample.components if component not in guards]
        components = adapted(own, sample.points, sample.log_weights, sample.modes) + guards
        sample = _draw(integrand, components, _size(components, count))
        # The first proposal has no wide component, and may look better than it is.
        gain = sample.efficiency / best.efficiency if attempt else np.inf
        best = sample if gain > 1 or best.efficiency < _POOR else best
        if gain < 1.1 and best.efficiency > (0.5 if scant else 4 * _POOR):
            break
    return best


def _size(components: list[Component], count: float) -> int:
    total = sum(component.share for component in components)
    return max(2 ** round(np.log2(count / total)), 16 * _QUARTERS)


def _draw(
    integrand: Integrand, components: list[Component], size: int, earlier: _Sample | None = None
) -> _Sample:
    """A sample of this size. An ``earlier`` one, of these components or the first, is kept."""
    parts = []
    for stream, component in enumerate(components):
        drawn = earlier.size if earlier and component in earlier.components else 0
        start, stop = int(component.share * drawn), int(component.share * size)
        ranks = np.arange(start, stop) / component.share
        modes = np.full(len(ranks), component.mode)
        parts.append((component.points(start, stop, stream), modes, ranks))
    points, modes, ranks = map(np.concatenate, zip(*parts, strict=True))
    fields = [points, *integrand.evaluate(points), modes, ranks]
    if earlier is not None:
        old = earlier.points, earlier.log_density, earlier.linked, earlier.modes, earlier.ranks
        fields = [np.concatenate(pair) for pair in zip(old, fields, strict=True)]
    if not np.isfinite(fields[1]).any():
        raise ConvergenceError(
            "The likelihood could not be evaluated around the posterior's mode. Simplify the model."
        )
    order = np.argsort(fields[-1], kind="stable")
    return _Sample(components, size, *(values[order] for values in fields))


def _errors(target: Target, sample: _Sample) -> tuple[float, float]:
    """The largest standard error, from the scatter between the sample's quarters.

    The first covers the evidence, and each parameter's mean, SD and smoothed tail quantiles on
    its link's scale. The second adds means and SDs on the natural scale, which may not exist.
    """
    weights, quarter = sample.weights, (sample.ranks * _QUARTERS // sample.size).astype(int)
    plain, cut_off = sample.capped, 1 - sample.capped.sum()
    by_quarter = sample.controls.unfitted(1.0 * (quarter == np.arange(_QUARTERS)[:, None]))
    # The regression has used some of the nodes' freedom.
    factor = np.sqrt(_QUARTERS) / (1 - sample.controls.whitening.shape[1] / len(plain))

    def scatter(sums: Array) -> float:
        return float(factor * sums.std(0, ddof=1).max(initial=0))

    def error(influence: Array) -> float:
        return scatter(by_quarter * plain @ (influence - weights @ influence))

    z = np.clip(_standardised(sample.linked, weights), -4, 4)
    evidence = scatter(by_quarter @ plain[:, None])
    robust = max(error(z), error(z * z / 2), error(tail_steps(z)), evidence, 2 * cut_off)
    pieces = zip(target.model.parameters, sample.linked[:, target.lead :].T, strict=True)
    natural = [
        SCALES[p.kind][1](x if p.kind == "real" else np.clip(x, -150, 150)) for p, x in pieces
    ]
    z = _standardised(np.column_stack([z[:, :0], *natural]), weights)
    return robust, max(robust, error(z), error(z * z / 2))


def _standardised(values: Array, weights: Array) -> Array:
    deviations = values - weights @ values
    return deviations / np.sqrt(weights @ deviations**2 + 1e-300)


def _masses(sample: _Sample, peaks: list[Peak]) -> Array:
    """The weight of the nodes on each peak's side, by the peaks' own approximations."""
    heights = [
        peak.log_mass + Component(peak.point, peak.root, 0).log_density(sample.points)
        for peak in peaks
    ]
    return np.bincount(np.argmax(heights, axis=0), sample.weights, len(peaks)).astype(float)
