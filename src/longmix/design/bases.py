"""R's scale(), poly(), ns() and bs(): what each learns, and its columns at any x."""

from dataclasses import dataclass, replace

import numpy as np

from longmix.arrays import Array
from longmix.design.summaries import distinct, extent, over_values, quantiles
from longmix.design.table import Learnt, Table
from longmix.errors import DataError, FormulaError
from longmix.formula import Node
from longmix.formula.functions import option
from longmix.parallel import Chunks, add_up


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float

    def evaluate(self, table: Table, node: Node, learnt: Learnt) -> Array:
        return (table.numbers(node.args[0], learnt) - self.centre) / self.spread


def learn_scale(tables: Chunks[Table], node: Node, learnt: Learnt) -> Scale:
    x, centre, spread = node.args[0], option(node, "center", True), option(node, "scale", True)
    span = extent(tables, x, learnt)
    if centre is True:
        centre = span.mean if span.low < span.high else span.low
    if spread is True:
        squares = sum(tables.map(_squares, x, learnt, float(centre)))
        n = max(span.copies, span.n)
        spread = np.sqrt(squares / span.copies * n / max(n - 1, 1))
    if spread is not False and not 0 < spread < np.inf:
        raise DataError(f"{node.text} would divide by {spread:g}. Leave out a constant {x.text}.")
    return Scale(float(centre), float(spread or 1))


def _squares(table: Table, x: Node, learnt: Learnt, centre: float) -> float:
    squares = np.square(table.numbers(x, learnt) - centre)
    return float(squares.sum() if table.copies is None else squares @ table.copies)


@dataclass(frozen=True)
class Polynomial:
    """Powers of x, or polynomials that are orthonormal over the rows of the fit.

    With u = x - centre, norm[j + 1] p[j + 1] = (u - alpha[j]) p[j] - norm[j] p[j - 1].
    """

    width: int
    centre: float = 0.0
    alpha: tuple[float, ...] = ()
    norm: tuple[float, ...] = ()

    def columns(self, x: Array) -> Array:
        if not self.norm:
            return x ** np.arange(1, self.width + 1)[:, None]
        return np.array(self.sequence(x - self.centre)[2:])

    def sequence(self, u: Array) -> list[Array]:
        """Zeros, the constant, and the polynomials learnt so far."""
        p = [np.zeros_like(u), np.full_like(u, 1 / self.norm[0])]
        for j, alpha in enumerate(self.alpha):
            p.append(((u - alpha) * p[-1] - self.norm[j] * p[-2]) / self.norm[j + 1])
        return p


def learn_polynomial(tables: Chunks[Table], node: Node, learnt: Learnt) -> Polynomial:
    x, degree = node.args[0], option(node, "degree", 1)
    span = extent(tables, x, learnt)
    if option(node, "raw", False):
        return Polynomial(degree)
    if (values := distinct(tables, x, learnt, degree)) is not None:
        raise DataError(
            f"{node.text} needs more than {degree} distinct values, and {x.text} has "
            f"{len(values)}. Lower the degree."
        )
    # The recurrence makes the columns orthogonal about any centre.
    basis = Polynomial(degree, span.mean, (), (span.n**0.5,))
    for _ in range(degree):
        alpha, squares = add_up(over_values(tables, x, learnt, _next_moments, basis))
        norm = max(squares - alpha * alpha, 1e-300) ** 0.5
        basis = replace(basis, alpha=(*basis.alpha, alpha), norm=(*basis.norm, norm))
    return basis


def _next_moments(x: Array, basis: Polynomial) -> tuple[float, float]:
    u = x - basis.centre
    *_, before, last = basis.sequence(u)
    following = u * last - basis.norm[-1] * before
    return float(following @ last), float(following @ following)


@dataclass(frozen=True, eq=False)
class Spline:
    """Combinations of B-splines. Beyond the boundary, natural ones go on as straight lines."""

    knots: Array
    degree: int
    coefficients: Array
    natural: bool

    @property
    def width(self) -> int:
        return self.coefficients.shape[1]

    def columns(self, x: Array) -> Array:
        from scipy.interpolate import BSpline

        spline = BSpline(self.knots, self.coefficients, self.degree)
        if not self.natural:
            return spline(x).T
        inside = np.clip(x, self.knots[0], self.knots[-1])
        values, beyond = spline(inside), np.flatnonzero(x != inside)
        values[beyond] += spline(inside[beyond], nu=1) * (x - inside)[beyond, None]
        return values.T


def learn_spline(tables: Chunks[Table], node: Node, learnt: Learnt) -> Spline:
    from scipy.interpolate import BSpline

    natural, degree = node.calls("ns"), option(node, "degree", 3)
    first = 0 if option(node, "intercept", False) else 1
    knots = _knots(tables, node, learnt, (2 if natural else degree + 1) - first, degree)
    coefficients = np.eye(len(knots) - degree - 1)[:, first:]
    if natural:
        curvature = BSpline(knots, coefficients, degree)(knots[[0, -1]], nu=2)
        coefficients = coefficients @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    return Spline(knots, degree, coefficients, natural)


def _knots(tables: Chunks[Table], node: Node, learnt: Learnt, least: int, degree: int) -> Array:
    """All knots, for a spline that has ``least`` columns when it has no inner ones."""
    x, span = node.args[0], extent(tables, node.args[0], learnt)
    boundary = sorted(option(node, "Boundary.knots", (span.low, span.high)))
    if len(boundary) != 2 or boundary[0] == boundary[1]:
        raise DataError(f"{node.text} needs two distinct boundary knots, and {x.text} to vary.")
    low, high = boundary
    inner = np.sort(option(node, "knots", ()))
    if "knots" not in node.options:
        count = option(node, "df", least) - least
        if count < 0:
            raise FormulaError(f"{node.text} needs df of at least {least}.")
        shares = np.arange(1, count + 1) / (count + 1)
        inner = quantiles(tables, x, learnt, shares, low, high) if count else inner
        inner = _off_boundary(inner, low, high)
    if len(inner) and not low < inner[0] <= inner[-1] < high:
        raise DataError(
            f"The knots of {node.text} must lie strictly between {low:g} and {high:g}. Lower df, "
            "or place them with knots=c(...)."
        )
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)], dtype=float)


def _off_boundary(inner: Array, low: float, high: float) -> Array:
    """As in R, a quantile on the boundary moves an eighth of the way to the next knot."""
    for edge in (low, high):
        others = inner[inner != edge]
        if len(others):
            nearest = others[np.abs(others - edge).argmin()]
            inner = np.where(inner == edge, edge + (nearest - edge) / 8, inner)
    return inner
