"""Coordinates in which some natural parameters stay fixed, for ``hold=`` and profiles."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from longmix.arrays import Array, Codes, Mask, differences, second_differences
from longmix.covariance.blocks import Block
from longmix.errors import ModelError, suggestion
from longmix.likelihood.model import Model
from longmix.likelihood.optimiser import Evaluation, Objective
from longmix.likelihood.vine import vine_for

SCALES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "sd": (np.log, np.exp),
    "positive": (np.log, np.exp),
    "correlation": (np.arctanh, np.tanh),
    "proportion": (lambda p: np.log(p / (1 - p)), lambda x: 1 / (1 + np.exp(-x))),
    "real": (np.positive, np.positive),
}
"""For each kind of parameter, a map onto the real line and its inverse."""

RANGES = {
    "sd": (0.0, np.inf),
    "positive": (0.0, np.inf),
    "correlation": (-1.0, 1.0),
    "proportion": (0.0, 1.0),
    "real": (-np.inf, np.inf),
}


def stationary_ranges(model: Model) -> dict[int, tuple[float, float]]:
    """The range of each coefficient of a stationary process, by its place in theta."""
    places = [j for j, p in enumerate(model.parameters) if (p.role, p.kind) == ("serial", "real")]
    if not places:
        return {}
    # Each is linear in every partial autocorrelation, so its ends are at corners.
    corners = np.random.default_rng(0).choice([-20.0, 20.0], (2_000, len(model.parameters)))
    values = model.natural(corners)
    return {j: (float(values[:, j].min()), float(values[:, j].max())) for j in places}


def _between(low: float, high: float) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    middle, half = (low + high) / 2, (high - low) / 2
    return lambda x: np.arctanh((x - middle) / half), lambda x: middle + half * np.tanh(x)


def _entangled(block: Block, held: Mask) -> Mask:
    """The held parameters, and all that are tied to them between working and natural ones.

    The others need no new coordinate, and are better without: in the user's units, car1's
    correlation can round to 0 or 1.
    """
    generic = block.start() + np.linspace(0.1, 0.3, block.size)
    with np.errstate(all="ignore"):
        moves = differences(block.natural, generic[None])[0] != 0
    tied = moves | moves.T
    while ((wider := held | tied[held].any(0)) != held).any():
        held = wider
    return held


class Chart:
    """Maps free coordinates phi to theta.

    A working parameter stays as it is unless it is entangled with a held one. Those give way to
    the natural parameters that remain free, each on its scale, with partial correlations in the
    place of plain ones where a ``Vine`` allows.
    """

    def __init__(self, model: Model, hold: Mapping[str, float]) -> None:
        names = model.parameter_names
        self.model, self.values = model, np.zeros(len(names))
        for name, value in hold.items():
            if name not in names:
                nearest = suggestion(str(name).replace(":Intercept)", ")"), names)
                raise ModelError(f"hold= names {name!r}, which this model lacks. {nearest}")
            low, high = RANGES[model.parameters[names.index(name)].kind]
            if not (isinstance(value, Real) and np.isfinite(value) and low <= value <= high):
                raise ModelError(
                    f"hold= gives {name} the value {value!r}. It must be a number from {low:g} "
                    f"to {high:g}."
                )
            if value == 0 and model.parameters[names.index(name)].role == "residual":
                raise ModelError(f"hold= gives {name} the value 0, but it must be above 0.")
            self.values[names.index(name)] = value
        self.free = np.array([name not in hold for name in names], dtype=bool)
        ranges = stationary_ranges(model) if hold else {}
        self._links = [
            _between(*ranges[j]) if j in ranges else SCALES[parameter.kind]
            for j, parameter in enumerate(model.parameters)
        ]
        self._recharted = [
            (block, place, vine_for(block, self.free[place]))
            for block, place in model.placed
            if not self.free[place].all()
        ]
        self._kept = self.free.copy()
        for block, place, _ in self._recharted:
            self._kept[place] = ~_entangled(block, ~self.free[place])
        self._curved = np.flatnonzero(~self._kept[self.free])

    def theta(self, phi: Array) -> Array:
        theta = np.tile(self.values, (len(phi), 1))
        theta[:, self.free] = phi
        for block, place, vine in self._recharted:
            values = self._linked(np.where(self._kept, 0.0, theta), place, inverse=True)
            working = block.working(vine.plain(values) if vine else values)
            # A value at the very end of its range, such as rho = 0 in car1, is a far-off theta.
            working = np.where(np.isinf(working), np.sign(working) * 40, working)
            theta[:, place] = np.where(self._kept[place], theta[:, place], working)
        return theta

    def phi(self, theta: Array) -> Array:
        """Coordinates near theta, but clear of boundaries, where the links would be flat."""
        inside = np.array([self.model.interior(point) for point in theta])
        phi = inside.copy()
        for block, place, vine in self._recharted:
            values = block.natural(inside[:, place])
            phi[:, place] = vine.partial(values) if vine else values
            with np.errstate(all="ignore"):
                linked = np.nan_to_num(self._linked(phi, place, inverse=False), posinf=8, neginf=-8)
            phi[:, place] = np.where(self._kept[place], inside[:, place], linked)
        return phi[:, self.free]

    def jacobian(self, phi: Array) -> Array:
        """dtheta / dphi, (B, free, q)."""
        if not self._curved.size:
            return np.tile(np.eye(len(self.free))[self.free], (len(phi), 1, 1))
        return differences(self.theta, phi)

    def restrict(self, objective: Objective, lead: int = 0) -> Objective:
        """An objective over (``lead`` other parameters, theta), as one over (them, phi)."""
        if not self._recharted:
            return objective

        def restricted(x: Array, members: Codes) -> Evaluation:
            phi = x[:, lead:]
            full = objective(np.hstack([x[:, :lead], self.theta(phi)]), members)
            J = np.zeros((*x.shape, lead + len(self.free)))
            J[:, :lead, :lead], J[:, lead:, lead:] = np.eye(lead), self.jacobian(phi)
            gradient = (J @ full.gradient[..., None])[..., 0]
            if full.hessian is None:
                return Evaluation(full.value, gradient)
            hessian = J @ full.hessian @ J.mT
            hessian[:, lead:, lead:] += self.bending(phi, full.gradient[:, lead:])
            return Evaluation(full.value, gradient, hessian, full.rough)

        return restricted

    def bending(self, phi: Array, gradient: Array) -> Array:
        """The Hessian of gradient · theta(phi), (B, free, free)."""
        out, axes = np.zeros((*phi.shape, phi.shape[1])), np.eye(phi.shape[1])[self._curved]

        def height(shifts: Array) -> Array:
            theta = self.theta((phi[:, None] + shifts @ axes).reshape(-1, phi.shape[1]))
            return np.einsum("bnq,bq->nb", theta.reshape(len(phi), len(shifts), -1), gradient)

        if len(axes):
            out[:, self._curved[:, None], self._curved] = second_differences(height, len(axes)).T
        return out

    def _linked(self, points: Array, place: slice, inverse: bool) -> Array:
        columns = zip(points[:, place].T, self._links[place], self.free[place], strict=True)
        return np.column_stack([link[inverse](x) if free else x for x, link, free in columns])
