"""Climbing to the highest maximum of a Gaussian likelihood, for each of several responses."""

from typing import TYPE_CHECKING

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.covariance import Cholesky
from longmix.design import Rows
from longmix.likelihood.chart import Chart
from longmix.likelihood.collinear import stretched_starts
from longmix.likelihood.gaussian.criterion import Criterion, Profile
from longmix.likelihood.gaussian.rivals import (
    CHEAP_WORK,
    nearby_starts,
    rival_starts,
    scattered_starts,
    silenced_starts,
)
from longmix.likelihood.model import Model
from longmix.likelihood.optimiser import Evaluation, Objective, Search, minimise

if TYPE_CHECKING:
    from longmix.likelihood.gaussian.likelihood import GaussianLikelihood

# Second maxima need an SD within a few standard errors of zero, and levels that are few or that
# differ much in information. Small serial models have them too. Work is rows times parameters.
_CLEAR_OF_ZERO = 3.5
FEW_LEVELS = 40
UNEVEN = 4.0
_AFFORDABLE_WORK = 2_000_000
# A serial parameter with a smaller standard error than this needs no other starts.
_PINNED = 0.03
# Starts are scattered too below this many rows a parameter, unless the parameters are many.
_FEW_ROWS, _MOST_SCATTERED = 20, 16
# A working SD below this adds next to nothing to a likelihood that is bounded.
_FAINT = 1e-5
# From this many rows on, a search stops within 0.002 SE of a well-determined maximum.
_MANY_ROWS = 20_000
# From this many on, the Hessian is not worked out again within this share of every parameter.
_HUGE, _NEAR = 200_000, 0.02


class Climber:
    """Minimises half the deviance in a chart's coordinates. One response is a batch of one.

    ``floors``, (q,), are log SDs whose variances are added to those searched, or -inf. They bound
    ``axes @ theta``, which by default is theta.
    """

    def __init__(
        self,
        likelihood: "GaussianLikelihood",
        criterion: Criterion,
        chart: Chart,
        floors: Array | None = None,
        axes: Array | None = None,
    ) -> None:
        self.floors, self.axes = floors, np.eye(len(chart.free)) if axes is None else axes
        self.likelihood, self.criterion, self.chart = likelihood, criterion, chart
        self.model, self.n = likelihood.model, likelihood.design.nobs
        self._serial = self.model.is_serial
        self._cheap = self.n * len(self._serial) <= CHEAP_WORK
        self.huge = False
        """Whether there is one response, with so many rows that a Hessian is worth reusing."""
        self.history: list[tuple[Array, Profile, Array]] = []
        """Each evaluation's theta, GLS solution and gradient."""

    def highest(self, first: Array, thorough: bool = True, thinned: Mask | None = None) -> Search:
        """The maxima from ``first``, (responses, q), and from rivals to it where in doubt.

        ``thinned`` marks responses whose missing rows leave their levels few or uneven.
        """
        thinned = np.zeros(len(first), bool) if thinned is None else thinned
        everyone = np.arange(len(first))
        loose, self.huge = self.n >= _MANY_ROWS, self.n >= _HUGE and len(first) == 1
        starts, at_once = first[:, None], thorough and len(first) == 1 and self._tiny
        if at_once:
            starts = np.concatenate([starts, rival_starts(self.model, first, first)], axis=1)
        found = self._climb(self._placed(starts), everyone, 2e-6 if loose else 1e-10)
        if loose and (vague := np.flatnonzero(~is_sharp(found))).size:
            _improve(found, vague, self._climb(found.x[vague, None], vague))
        for far in self._stretched(first) if thorough else ():
            _improve(found, everyone, self._climb(self._placed(far)[:, None], everyone))
        doubtful = np.flatnonzero(self._doubtful(found, thinned) if thorough else ~found.converged)
        if doubtful.size and self.chart.free.any() and self.n * first.shape[1] <= _AFFORDABLE_WORK:
            if not at_once:
                self._challenge(found, first, doubtful)
            if thorough and self._sparse:
                self._scatter(found, first, doubtful)
        return found

    def plainest(self, first: Array, thinned: Mask) -> Search:
        """The maxima that a few steps reach and that leave no doubt; others are not ``converged``.

        The last Newton step is not evaluated, so the caller must check it.
        """
        objective = self._objective(np.arange(len(first)), exact=False)
        found = minimise(objective, first, tolerance=1e-5, most_steps=4, radius=0.5)
        found.converged[self._doubtful(found, thinned) | bool(self._stretched(first))] = False
        plain = found.converged
        found.x[plain] -= newton_step(found.hessian[plain], found.gradient[plain])
        return found

    def end(self, found: Search) -> Array:
        """theta where the search for one response stopped."""
        theta = settled(self.model, found) if self.chart.free.all() else self.chart.theta(found.x)
        return self._raised(theta)[0]

    def _raised(self, theta: Array) -> Array:
        if self.floors is None:
            return theta
        raised = np.logaddexp(2 * theta @ self.axes.T, 2 * self.floors) / 2
        return np.asarray(raised @ np.linalg.inv(self.axes).T, float)

    def _stretched(self, first: Array) -> list[Array]:
        free = self.chart.free.any()
        return stretched_starts(self.model, self.likelihood.design, first) if free else []

    @property
    def _sparse(self) -> bool:
        """Whether the rows are so few for the parameters that maxima may lie anywhere."""
        q = len(self.model.parameters)
        return 2 < q <= _MOST_SCATTERED and self.n - len(self.likelihood.origin) < _FEW_ROWS * q

    @property
    def _tiny(self) -> bool:
        """Whether rivals will probably be wanted, and cost little beside the first start.

        Those of a serial model must wait, since they depend on the first maximum.
        """
        few = any(term.factor.size < FEW_LEVELS for term in self.model.coding.random)
        return few and self._cheap and bool(self.chart.free.all()) and not self._serial.any()

    def _challenge(self, found: Search, first: Array, responses: Codes) -> None:
        """Take any higher maximum that the rival starts reach."""
        best, serial = self.chart.theta(found.x[responses]), not self._pinned(found, responses)
        if (rivals := rival_starts(self.model, first[responses], best, serial)).size:
            starts = np.concatenate([found.x[responses, None], self._placed(rivals)], axis=1)
            _improve(found, responses, self._climb(starts, responses))

    def _scatter(self, found: Search, first: Array, responses: Codes) -> None:
        """Take any higher maximum that far-flung starts reach.

        With so few rows the likelihood often has a spike as well, where V is singular and the
        model gives some values exactly. That is no estimate, so only true maxima count.
        """
        for kind in (scattered_starts, silenced_starts, nearby_starts):
            about = self.chart.theta(found.x) if kind is nearby_starts else first
            if (starts := kind(self.model, about[responses])).size:
                starts = self._placed(starts)
                spiked = self._take_regular(found, responses, starts)
                # A spike outruns its rivals, so each of them then climbs alone.
                for start in starts[spiked].swapaxes(0, 1) if spiked.any() else ():
                    self._take_regular(found, responses[spiked], start[:, None], persist=False)

    def _take_regular(
        self, found: Search, responses: Codes, starts: Array, persist: bool = True
    ) -> Mask:
        """Take the best end of the starts if it is a true maximum, and say where it is none."""
        other = self._climb(starts, responses, persist=persist)
        spiked = ~other.converged | self._on_spike(other, responses)
        other.value[spiked] = np.inf
        _improve(found, responses, other)
        return spiked

    def _on_spike(self, found: Search, responses: Codes) -> Mask:
        """Where the likelihood owes its height to SDs that have all but vanished."""
        theta = self._raised(self.chart.theta(found.x))
        lifted = np.where(self.model.is_log_sd, np.maximum(theta, np.log(_FAINT)), theta)
        deviance = self.likelihood.profile(lifted, self.criterion, responses).deviance
        return ~(deviance / 2 < found.value + 0.1)

    def _climb(
        self, starts: Array, responses: Codes, tolerance: float = 1e-10, persist: bool = True
    ) -> Search:
        """For each response, the best end of the searches from its starts, (responses, S, free)."""
        count, rivals, size = starts.shape
        found = minimise(
            self._objective(np.repeat(responses, rivals), exact=False),
            starts.reshape(count * rivals, size),
            tolerance=tolerance,
            most_steps=40,
            radius=0.5,
            rivals=rivals,
            align=self.model.aligned if self.chart.free.all() else None,
        )
        # Average information can crawl in small samples, so go on with the exact Hessian.
        if (slow := np.flatnonzero(persist & ~found.converged & np.isfinite(found.value))).size:
            objective = self._objective(responses[slow], exact=True)
            _improve(
                found, slow, minimise(objective, found.x[slow], tolerance=tolerance, most_steps=160)
            )
        return found

    def _placed(self, theta: Array) -> Array:
        """Starts in the chart's coordinates, which are theta's unless something is held."""
        if self.chart.free.all():
            return theta
        phi = self.chart.phi(theta.reshape(-1, theta.shape[-1]))
        return phi.reshape(*theta.shape[:-1], phi.shape[1])

    def _objective(self, responses: Codes, exact: bool) -> Objective:
        curved: list[Array] = []

        def evaluate(theta: Array, members: Codes) -> Evaluation:
            large = self.huge and len(responses) == 1 and not exact
            if large and curved and np.abs(theta - curved[-1]).max() < _NEAR * np.abs(theta).min():
                profile, found = self.likelihood.slope(theta, self.criterion)
            else:
                profile, found = self.likelihood.evaluate(
                    theta, self.criterion, responses[members], exact
                )
                curved.append(theta.copy())
            self.history.append((theta.copy(), profile, found.gradient))
            return found

        def floored(theta: Array, members: Codes) -> Evaluation:
            raised, A, back = self._raised(theta), self.axes, np.linalg.inv(self.axes)
            found, share = evaluate(raised, members), np.exp(2 * (theta - raised) @ A.T)
            gradient, hessian = share * (found.gradient @ back), found.hessian
            if hessian is not None:
                bending = (2 * (1 - share) * gradient)[:, None] * np.eye(theta.shape[1])
                shared = share[:, None] * (back.T @ hessian @ back) * share[..., None]
                hessian = A.T @ (shared + bending) @ A
            return Evaluation(found.value, gradient @ A, hessian, found.rough)

        return self.chart.restrict(evaluate if self.floors is None else floored)

    def _doubtful(self, found: Search, thinned: Mask) -> Mask:
        """Where another maximum is plausible enough to look for."""
        model, holding, serial = self.model, not self.chart.free.all(), self._serial.any()
        replaceable = bool(model.terms) and model.is_log_sd.sum() > 1 and self._sparse
        if (serial or holding or replaceable) and self._cheap:
            return np.ones(len(found.x), bool)
        doubtful = ~is_sharp(found)
        if holding or doubtful.all():
            return doubtful
        sharp = np.flatnonzero(~doubtful)
        clearance = np.abs(found.x[sharp]) / _standard_errors(found.hessian[sharp])
        for number, block in enumerate(model.terms):
            if isinstance(block, Cholesky):
                least = clearance[:, model.slices[number]][:, : block.k].min(1)
                levels = model.coding.random[number].factor.size
                if (weak := least < _CLEAR_OF_ZERO).any():
                    unusual = serial or levels < FEW_LEVELS or self._uneven(number)
                    doubtful[sharp] |= weak & (unusual | thinned[sharp])
        return doubtful

    def _pinned(self, found: Search, responses: Codes) -> bool:
        """Whether many rows fix the serial correlations so closely that they are in no doubt."""
        if self._cheap or not (self.chart.free.all() and is_sharp(found)[responses].all()):
            return False
        return bool((_standard_errors(found.hessian[responses])[:, self._serial] < _PINNED).all())

    def _uneven(self, term: int) -> bool:
        """Whether one level of a term says far more of its effects than the average level."""
        most, totals = zip(*self.likelihood.design.parts.map(_information, term), strict=True)
        return max(most) * self.model.coding.random[term].factor.size > UNEVEN * sum(totals)


def _information(rows: Rows, term: int) -> tuple[float, float]:
    """The largest of the levels' weighted sums of squares of Z, and their total."""
    Z = rows.random[term].Z
    assert Z is not None
    squares = np.einsum("nk,nk->n", Z, Z) * (1.0 if rows.weights is None else rows.weights)
    sums = np.bincount(rows.random[term].group, squares)
    return sums.max(), sums.sum()


def _standard_errors(hessian: Array) -> Array:
    return np.sqrt(np.diagonal(np.linalg.inv(hessian), axis1=1, axis2=2))


def newton_step(hessian: Array, gradient: Array) -> Array:
    return np.asarray(np.linalg.solve(hessian, gradient[..., None])[..., 0], float)


def is_sharp(found: Search) -> Mask:
    """Where the search ended at a maximum with no flat direction."""
    curvatures = np.linalg.eigvalsh(np.where(found.converged[:, None, None], found.hessian, 0))
    floor = np.maximum(0.05, 1e-9 * curvatures.max(1, keepdims=True, initial=0))
    return found.converged & (curvatures > floor).all(1)


def settled(model: Model, found: Search) -> Array:
    """theta with its vanishing SDs put at zero, which leaves the likelihood as it is."""
    theta, bend = found.x, np.abs(np.diagonal(found.hessian, axis1=1, axis2=2))
    done = found.converged[:, None]
    zero = done & model.is_loading & (np.abs(theta) < 1e-5) & (bend * theta**2 < 1e-9)
    fading = done & model.is_log_sd & bool(model.terms) & (bend < 1e-8) & (theta < -5)
    return np.where(zero, 0.0, theta - 5 * fading)


def _improve(found: Search, members: Codes, other: Search) -> None:
    """Take the ends of a second search over some members, where they are no worse."""
    gain = found.value[members] - other.value
    better = (gain > 1e-9) | (other.converged & (gain > -1e-6))
    for name in ("x", "value", "gradient", "hessian", "converged"):
        getattr(found, name)[members[better]] = getattr(other, name)[better]
