"""Starts from which a search may reach a higher maximum than the one that it found."""

from collections.abc import Iterator, Sequence
from itertools import compress, product

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Cholesky, Parameter
from longmix.design import Design, Rows
from longmix.likelihood.collinear import stretched_starts
from longmix.likelihood.marginal.blocks import Dispersion, Inflation, Regression
from longmix.likelihood.marginal.surface import Climber, Summit
from longmix.likelihood.model import Model
from longmix.likelihood.optimiser import AFFORDABLE_ROWS

_FEW_LEVELS = 12
_FEW_ROWS = 200
# Below this many rows a variance parameter, maxima may lie anywhere.
_SPARSE = 20
_SCATTERED = 8
# The slope of a step, and its places, in SDs of the covariate.
_STEEP, _FAR_ENDS = 8.0, (1.2, 1.7)
# A step may also lie among so many rows at the end, which are not all zeros.
_LAST_ROWS = 4
# With effects this large, an approximation to a discrete likelihood ripples as they grow.
_RIPPLING = 1.5


class Rivals:
    """Points x = (beta, theta) for one search. The first of ``guesses`` has had its turn."""

    def __init__(self, climber: Climber, design: Design, guesses: Sequence[Array]) -> None:
        self.climber, self.design, self.model = climber, design, climber.model
        (self.first, *self.others), self.P = guesses, climber.surface.lead
        self.serial = any(parameter.role == "serial" for parameter in _free(climber))
        self.tiny = design.nobs <= _FEW_ROWS

    def foreseen(self, found: Summit) -> Iterator[Array]:
        """Inside any boundary that was reached and, in a small sample in doubt, far from it."""
        model, P, first, x = self.model, self.P, self.first, self.climber.x(found.point)
        for theta in stretched_starts(model, self.design, first[P:]):
            yield np.append(first[:P], theta)
        thorough = self.design.nobs <= AFFORDABLE_ROWS
        yield from inward(self.climber, found, terms=thorough)
        if not thorough:
            return
        inside = _inside(self.climber, x, terms=True)
        yield from self.others
        if self.tiny:
            yield from self._stepped()
            if model.family.discrete and np.linalg.norm(x[P:][model.is_loading]) > _RIPPLING:
                yield np.append(1.3 * x[:P], _resized(model, x, 1.3)[P:])
        if not self._doubtful(found):
            return
        if model.terms:
            yield from (_resized(model, first, size) for size in (3.0, 0.2))
        if self.serial:
            yield from (_resized(model, first, 1.0, strength) for strength in (-0.5, 0.9))
            # From here only the occasions that agree grow, as in a maximum of rank one.
            yield _resized(model, first, 0.2, 0.99)
            if self.tiny:
                yield from (_resized(model, inside, 1.0, strength) for strength in (-0.85, 0.05))
        if model.terms and model.family.dispersion is not None:
            yield quieter(model, inside)
        if model.family.inflated:
            yield from self._inflated()

    def scattered(self, found: Summit, seed: int, rugged: bool) -> Iterator[Array]:
        """Points about the first guess and the best maximum, the same for every fit.

        They are for samples that are sparse, or small and known to be ``rugged`` with maxima.
        """
        model, P, q = self.model, self.P, len(self.model.parameters)
        sparse = q > 2 and self.design.nobs - P < _SPARSE * q
        if self.design.nobs > AFFORDABLE_ROWS or not (sparse or (self.tiny and rugged)):
            return
        best = _inside(self.climber, self.climber.x(found.point), terms=True)
        noise = np.random.default_rng(seed).standard_normal((_SCATTERED, q))
        for number, z in enumerate(noise):
            beta, theta = np.split(best if seed and number % 2 else self.first, [P])
            size = max(np.abs(theta[model.is_loading]).max(initial=0), 0.1)
            yield np.append(beta, np.where(model.is_loading, 1.5 * size * z, theta + 1.5 * z))

    def _doubtful(self, found: Summit) -> bool:
        few = any(term.factor.size < _FEW_LEVELS for term in self.model.coding.random)
        plain = found.sharp and not (few or self.serial or self.model.family.inflated)
        return not plain or bool(_stuck(self.climber, self.climber.x(found.point)))

    def _inflated(self) -> Iterator[Array]:
        """Many structural zeros in the place of the effects and the noise, and the reverse."""
        model, other = self.model, _with_zeros(self.model, self.first)
        yield other
        if model.terms:
            yield _resized(model, _with_zeros(model, self.first, -4.0), 2.0)
        if self.tiny:
            yield _resized(model, other, 0.05)
        if self.tiny and model.family.dispersion is not None:
            yield _resized(model, quieter(model, quieter(model, other)), 0.05)

    def _stepped(self) -> Iterator[Array]:
        """Structural zeros, or overdispersion, only at one end of a covariate.

        In a small sample the last few rows there may be unusual, and a step then fits them best.
        """
        for block, place in self.model.placed:
            if not isinstance(block, Regression) or self.model.family.support != "count":
                continue
            ones, *axes = np.eye(block.size) * (-1 if isinstance(block, Inflation) else 1)
            for (column, axis), side in product(enumerate(axes, 1), (1, -1)):
                steps = [(self.first, end, _STEEP) for end in _FAR_ENDS]
                for zeros in _last_zeros(self.design, block, column, -side):
                    steps.append((_resized(self.model, self.first, 0.05), *zeros))
                    if isinstance(block, Dispersion) and self.model.family.inflated:
                        steps.append((_with_zeros(self.model, self.first), *zeros))
                for x, end, slope in steps:
                    other = x.copy()
                    other[self.P :][place] = slope * (end * ones + side * axis)
                    yield other


def inward(climber: Climber, found: Summit, terms: bool) -> Iterator[Array]:
    """A start inside any limit that was reached, or boundary of ordinary ``terms``.

    A limit at infinity is flat, so the Hessian cannot tell if the way back is uphill.
    """
    x = climber.x(found.point)
    if not np.array_equal(inside := _inside(climber, x, terms), x):
        yield inside


def _inside(climber: Climber, x: Array, terms: bool) -> Array:
    inside, stuck = x.copy(), _stuck(climber, x)
    for block, place in climber.model.placed:
        at_limit = any(parameter.name in stuck for parameter in block.parameters)
        if at_limit and (terms or not isinstance(block, Cholesky)):
            inside[climber.surface.lead :][place] = block.start()
    return inside


def _free(climber: Climber) -> Iterator[Parameter]:
    return compress(climber.model.parameters, climber.chart.free)


def _stuck(climber: Climber, x: Array) -> set[str]:
    boundary = climber.model.boundary(x[climber.surface.lead :])
    return {parameter.name for parameter in _free(climber) if parameter.name in boundary}


def _last_zeros(
    design: Design, block: Regression, column: int, side: int
) -> Iterator[tuple[float, float]]:
    """The places and slopes of steps beyond which all the responses are zero, or some of a few."""
    z, y = np.hstack(design.parts.map(_along, block, column))
    z, edge = side * z, (side * z)[y > 0].max()
    if (z > edge).any():
        half = (z[z > edge].min() - edge) / 2
        yield edge + half, max(3 / half, _STEEP)
    mixed = z[(y == 0) & (z < edge) & (z >= np.sort(z)[-_LAST_ROWS:][0])]
    if mixed.size and isinstance(block, Inflation):
        yield mixed.max(), max(1 / (edge - mixed.max()), _STEEP)


def _along(rows: Rows, block: Regression, column: int) -> Array:
    columns = block.columns(rows)
    assert columns is not None and rows.y is not None
    return np.array([columns[column], rows.y])


def _with_zeros(model: Model, x: Array, level: float = 2.0) -> Array:
    """x with one chance of a structural zero in all rows: by default a half."""
    other, own = x.copy(), model.slices[-1]
    other[len(model.basis) :][own] = level * np.eye(own.stop - own.start)[0]
    return other


def quieter(model: Model, x: Array) -> Array:
    """x with larger effects and less noise, since either may explain the same spread."""
    other = _resized(model, x, 2.0)
    if model.family.dispersion is not None:
        first = model.slices[len(model.terms)].start
        other[len(model.basis) + first] += -1.0 if model.parameters[first].kind == "sd" else 2.0
    return other


def _resized(model: Model, x: Array, size: float, strength: float = 0.5) -> Array:
    """x with its effects' SDs multiplied, and serial correlations of about ``strength``."""
    other = x.copy()
    for _, block, piece in model.term_pieces(other[len(model.basis) :]):
        if isinstance(block, Cholesky):
            piece *= size
        else:
            piece[:] = np.where(block.is_sd, piece + np.log(size), block.start(strength))
    return other
