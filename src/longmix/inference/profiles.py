"""The likelihood maximised over all parameters but one.

zeta = sign(value - estimate) sqrt(2 (highest loglik - profile loglik)) is nearly linear, and
nearly standard normal at the true value. An interval ends where it reaches a normal quantile.

An ML profile of a variance takes the coefficients as known, and with few units lies too low. Cox
and Reid's adjustment, half the log determinant of their covariance, does for it what REML does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Cholesky
from longmix.design import Rows
from longmix.errors import LongmixError
from longmix.inference.ascent import Ascent
from longmix.inference.rulers import bounded, ruler
from longmix.inference.targets import Target, linearised, locations
from longmix.likelihood.chart import RANGES, stationary_ranges
from longmix.likelihood.estimate import Constraint, Estimate
from longmix.likelihood.optimiser import AFFORDABLE_ROWS
from longmix.likelihood.uncertainty import natural_parameters
from longmix.simulation.refitting import alike, highest

# Of zeta at a limit, before a last interpolation, and at a point that only draws the curve.
_TOLERANCE = 4e-3
_ROUGH = 0.15
# A gain in log-likelihood beyond the searches' own error.
_HIGHER = 2e-3
# Searches fail where R is nearly singular, so this share of a range from its end counts as there.
_AT_THE_END = 0.005
# In standard errors.
_CLEAR_OF_ZERO = 6.0


@dataclass(frozen=True, eq=False)
class Curve:
    """One parameter's profile. A limit that could not be found is NaN."""

    values: Array
    zeta: Array
    limits: tuple[float, float]
    higher: tuple[Array, Array] | None = None
    """beta and theta at a higher likelihood than the estimate's, if the profile met one."""


class _Higher(Exception):
    """Carries an estimate above the supposed maximum."""


def trace(target: Target, peak: Estimate, levels: Sequence[float], adjusted: bool) -> Curve:
    """The profile through each of the rising ``levels`` of |zeta|, with limits at the last."""
    with np.errstate(all="ignore"):
        profile = _Profile(peak, target, adjusted)
        try:
            below, above = (profile.side(sign, levels) for sign in (-1, 1))
        except _Higher as signal:
            return Curve(np.zeros(0), np.zeros(0), (np.nan, np.nan), profile.centred(*signal.args))
    points = np.array([*below[1][::-1], (profile.estimate, 0.0), *above[1]])
    return Curve(points[:, 0], points[:, 1], (below[0], above[0]))


class _Profile:
    """Constrained maxima for one target, each started from the nearest one so far."""

    def __init__(self, peak: Estimate, target: Target, adjusted: bool) -> None:
        P, place = len(peak.beta), target.place
        values, J = linearised(peak)
        self.target, self.estimate, self.row = target, values[place], J[place, :P]
        self.adjusted = adjusted
        along = peak.covariance @ J[place]
        variance = along @ J[place]
        regular = variance > 0 and target.name not in peak.boundary
        self.tangent = along / variance if regular else 0 * along
        """How (beta, theta) follow the target, to first order."""
        se = np.sqrt(variance) if regular else np.nan
        if ends := stationary_ranges(peak.model).get(place - P):
            self.range, self.ruler = ends, bounded(*ends, self.estimate, se)
        else:
            self.range = RANGES[target.kind]
            self.ruler = ruler(target.kind, self.estimate, se, _unit(peak, target, J[place], se))
        self.peak, self.shift = _holdable(peak, target)
        self.tangent[P:] += self.shift @ self.tangent[:P]
        self.visited, self.top = {self.estimate: self.peak}, self._criterion(peak)
        held = (Constraint({**peak.constraint.hold, **zero}) for zero in _vanishings(peak, target))
        found = [x for x in (self._maximum(zero, None) for zero in held) if x and x.converged]
        self.floor = max(map(self._criterion, found), default=-np.inf)
        """The criterion without an effect, whose correlations can then be anything."""

    def side(self, sign: int, levels: Sequence[float]) -> tuple[float, list[tuple[float, float]]]:
        """The limit on one side, and the (value, zeta) on the way out."""
        unbounded = self.floor > self.top - levels[-1] ** 2 / 2
        if unbounded and len(levels) == 1:
            return self.range[sign > 0], []
        ascent, distance = self._walk(sign, levels, careful=False)
        if not unbounded and self._doubtful(sign, ascent, distance):
            ascent, distance = self._walk(sign, levels, careful=True)
        points, last = [], 0.0
        for step, zeta in sorted(ascent.points.items()):
            if abs(zeta - last) > 0.01 and zeta < levels[-1] + 1:
                points.append((self._value(sign, step), sign * zeta))
                last = zeta
        if unbounded or distance == np.inf:
            return self.range[sign > 0], points
        return self._value(sign, distance), points

    def centred(self, estimate: Estimate) -> tuple[Array, Array]:
        return estimate.beta, estimate.theta - self.shift @ estimate.beta

    def _value(self, sign: int, distance: float) -> float:
        return float(self.ruler.value(self.ruler.origin + sign * distance))

    def _walk(self, sign: int, levels: Sequence[float], careful: bool) -> tuple[Ascent, float]:
        scale, distance = self.ruler, np.inf
        reach = abs(scale.ends[sign > 0] - scale.origin)
        # The adjustment jumps wherever the constrained maximum moves to another basin.
        height = partial(self._height, sign, careful)
        ascent = Ascent(height, 1 / scale.error, reach, continuous=not self.adjusted)
        for level in levels if reach > 1e-9 else ():
            distance = ascent.crossing(level, _TOLERANCE if level == levels[-1] else _ROUGH)
            if not np.isfinite(distance):
                break
        inside = max(step for step, zeta in ascent.points.items() if zeta < levels[-1])
        (low, high), left = self.range, abs(self.range[sign > 0] - self._value(sign, inside))
        if np.isnan(distance) and left < _AT_THE_END * (high - low) < np.inf:
            distance = np.inf
        return ascent, distance

    def _height(self, sign: int, careful: bool, distance: float) -> float:
        """|zeta|, from the maximum next inside; if ``careful``, also from outside and scratch."""
        value = self._above_floor(self._value(sign, distance))
        inside = [
            x for x in self.visited if 0 <= sign * (x - self.estimate) < abs(value - self.estimate)
        ]
        outside = [x for x in self.visited if careful and sign * (x - value) >= 0]
        for side in filter(None, (inside, outside)):
            self._visit(value, self._start(value, min(side, key=lambda x: abs(x - value))))
        if careful or value not in self.visited:
            self._visit(value, None)
        if value not in self.visited:
            return np.nan
        loss = self.top - max(self.floor, self._criterion(self.visited[value]))
        return float(np.sqrt(2 * max(loss, 0)))

    def _above_floor(self, value: float) -> float:
        """The nearest value that leaves a vanished level of dispersion= enough to whiten by."""
        peak, place = self.peak, self.target.place - len(self.row)
        if peak.axes is None or self.target.name not in peak.boundary:
            return value
        edge = abs(peak.model.natural(peak.theta[None])[0, place])
        if self.target.kind == "sd":
            return max(value, edge)
        return value if np.isclose(edge, abs(self.estimate)) else np.clip(value, -edge, edge)

    def _criterion(self, found: Estimate) -> float:
        """The log-likelihood, with Cox and Reid's term if the profile is ``adjusted``."""
        if not self.adjusted:
            return found.loglik
        lead = locations(found.model)
        vcov = found.vcov if len(lead) == len(found.beta) else found.covariance[np.ix_(lead, lead)]
        return found.loglik + np.linalg.slogdet(vcov).logabsdet / 2

    def _doubtful(self, sign: int, ascent: Ascent, distance: float) -> bool:
        """Whether the walk failed, or a search from scratch beats it beside the limit."""
        if not np.isfinite(distance):
            return bool(np.isnan(distance))
        value = self._value(sign, min(ascent.points, key=lambda x: abs(x - distance)))
        warm = self.visited.get(value, self.peak)
        if (warm.regular and self.peak.regular) or warm.design.nobs > AFFORDABLE_ROWS:
            return False
        self._visit(value, None)
        return self.visited.get(value, warm).loglik > warm.loglik + _HIGHER

    def _visit(self, value: float, start: Estimate | None) -> None:
        """Keep the highest maximum found at this value."""
        hold = self.peak.constraint.hold
        if self.target.group == "fixed":
            constraint = Constraint(hold, (self.row[None], np.array([value])))
        else:
            constraint = Constraint({**hold, self.target.name: value})
        found = self._maximum(constraint, start)
        if found and found.loglik > self.peak.loglik + _HIGHER:
            raise _Higher(found)
        if found and found.converged:
            self.visited[value] = highest(self.visited.get(value, found), found)

    def _start(self, value: float, nearest: float) -> Estimate:
        near, P, model = self.visited[nearest], len(self.row), self.peak.model
        move = self.tangent * (value - nearest)
        if self.target.group != "thresholds":
            # Far out, as at a size of 1e9, the tangent would take the coefficients as far astray.
            first = P if self.target.group == "fixed" else 0
            move[first:] /= max(2 * np.abs(move[P:]).max(initial=0), 1)
        theta = model.aligned(near.theta[None], self.peak.theta[None])[0]
        # Toward a limit at infinity the likelihood is too flat to show the way back.
        stuck = np.array([x.name in near.boundary for x in model.parameters], bool)
        theta = np.where(stuck & ~model.is_loading, np.clip(theta, -4, 4), theta)
        return replace(near, beta=near.beta + move[:P], theta=theta + move[P:])

    def _maximum(self, constraint: Constraint, start: Estimate | None) -> Estimate | None:
        try:
            return self.peak.likelihood.maximise(constraint, start)
        except (LongmixError, np.linalg.LinAlgError):
            return None


def _holdable(peak: Estimate, target: Target) -> tuple[Estimate, Array]:
    """The peak on a likelihood of its own, and what its theta has gained from beta, (q, P)."""
    shift, design = np.zeros((len(peak.theta), len(peak.beta))), peak.design
    if target.group == "thresholds":
        # With X no longer centred, the first cut point carries the shift and each can be held.
        first = peak.model.is_threshold.argmax()
        shift[first] = peak.model.threshold_shift
        design = replace(design, parts=design.parts.transform(_shifted, shift[first]))
    theta = peak.theta + shift @ peak.beta
    return replace(peak, likelihood=alike(peak, design), theta=theta), shift


def _unit(peak: Estimate, target: Target, gradient: Array, se: float) -> float:
    """A large change in the target: about one in the working parameters behind it."""
    model, P = peak.model, len(peak.beta)
    if target.kind == "sd":
        theta = np.concatenate([block.start() for block in model.blocks])
        return model.natural(theta[None])[0, target.place - P]
    if target.group == "fixed" and not model.family.discrete and se > 0:
        return se
    return float(np.linalg.norm(gradient)) or 1.0


def _vanishings(peak: Estimate, target: Target) -> Iterator[dict[str, float]]:
    """Each SD near enough to zero, at zero, without which the target would have no effect."""
    model, P = peak.model, len(peak.beta)
    for block, place in model.placed_terms:
        own = target.place - P - place.start
        if target.kind == "sd" or not 0 <= own < block.size:
            continue
        if isinstance(block, Cholesky):
            sds = [block.rows[own], block.columns[own]]
        else:
            sds = [own - own % block.width] if block.sds == 1 else []
        values, se = (x[place] for x in natural_parameters(peak))
        for sd in sds:
            name = block.parameters[sd].name
            if name not in peak.constraint.hold and not values[sd] > _CLEAR_OF_ZERO * se[sd]:
                yield {name: 0.0}


def _shifted(rows: Rows, shift: Array) -> Rows:
    return replace(rows, X=rows.X + shift)
