"""The Gaussian solver for any design: V = AKA' + E through the one linear system.

With W = E^-1, V^-1 = W - WAΣA'W and log|V| = log|E| + log|I + KH|. For the columns of F, the
effects are b = ΣA'WF, and their duals are a = A'V^-1 F = A'WF - Hb.
"""

from collections.abc import Callable, Container, Iterator
from functools import cached_property

import numpy as np

from longmix.arrays import Array, long_products, slices
from longmix.covariance import Kernel
from longmix.design import Rows
from longmix.likelihood.conditional import ConditionalEffects
from longmix.likelihood.effects import Factored, System
from longmix.likelihood.gaussian.dense_errors import DenseAt
from longmix.likelihood.gaussian.errors import make_errors
from longmix.likelihood.gaussian.markov_errors import DiagonalAt, MarkovAt, MarkovErrors
from longmix.likelihood.gaussian.solver import Derivatives
from longmix.likelihood.model import Model
from longmix.linalg.weighted import WeightedRows

ErrorsAt = DiagonalAt | MarkovAt | DenseAt

# A batch up to this size keeps its work from ``products`` for ``derivatives``.
_KEPT_FLOATS = 2**26
_SOLVED_CELLS = 2**18


class GeneralSolver:
    """F is (c, n). ``dense_errors`` forgoes every Markov shortcut, to complete ``curvature``.

    ``peers`` solvers, this among them, share the memory for work that is kept between calls.
    """

    exact = False

    def __init__(
        self, model: Model, rows: Rows, F: Array, dense_errors: bool = False, peers: int = 1
    ) -> None:
        assert model.residual is not None
        self.F, self.n, self._room = F, rows.n, _KEPT_FLOATS // peers
        self.errors = make_errors(model.residual, rows, dense_errors)
        pairs = (self.errors.first, self.errors.second)
        self.system = System(model, rows, pairs=pairs, dense=dense_errors)
        self._points: dict[bytes, _Point] = {}

    def products(self, theta: Array) -> tuple[Array, Array]:
        logdet, gram = self._in_pieces(_Point.products, theta)
        return logdet, gram

    def gradient(self, theta: Array, omega: Array) -> Array:
        gradient, _ = self._in_pieces(_Point.gradient, theta, omega)
        return gradient

    def curvature(self, theta: Array, omega: Array) -> Array:
        """``Derivatives.curvature`` with nothing left at zero, at a batch of one point."""
        system, errors, model = self.system, self.errors, self.system.model
        latent = any(isinstance(x, Kernel) and x.structure.markov for x in model.terms)
        if not (latent or isinstance(errors, MarkovErrors)):
            return self._at(theta).gradient(omega)[1]
        # Long series have fewer effects than rows each, and are then best left banded.
        length = self.n / (self.n - len(errors.first))
        if not latent and (system.size + len(self.F)) * (theta.size - system.q) ** 2 < 10 * length:
            return self._at(theta).markov_curvature(omega)
        dense = GeneralSolver(model, system.rows, self.F, dense_errors=True)
        return _Point(dense, theta).gradient(omega)[1]

    def derivatives(self, theta: Array, omega: Array, m: Array) -> Derivatives:
        return Derivatives(*self._in_pieces(_Point.derivatives, theta, omega, m))

    def spread(self, theta: Array, W: Array) -> Array:
        weights, axes = np.linalg.eigh(W)
        U, total = self.solve(theta, self.F), np.zeros((len(self.F), len(self.F)))
        for weight, axis in zip(weights, axes.T, strict=True):
            change = self.tangent(theta, axis, U)
            total += weight * change @ self.solve(theta, change).T
        return total

    def solve(self, theta: Array, M: Array) -> Array:
        """V^-1 M at one point, (q,), for M of shape (k, n)."""
        point, system, out = self._at(theta[None]), self.system, np.empty(M.shape)
        # A few columns at a time, so that the temporaries stay in the cache. Dense errors gather
        # their matrices anew each time, so they take more.
        step = max(_SOLVED_CELLS, 4 * len(self.errors.first)) // self.n + 1
        for some in slices(len(M), step):
            right = system.collect(point.errors.solve(M[None, some])[:, :, None])
            b = point.factored.factor.solve(right)
            out[some] = point.errors.solve(M[some] - system.apply(b)[:, :, 0])[0]
        return out

    def tangent(self, theta: Array, direction: Array, M: Array) -> Array:
        """(sum_j direction_j V_j) M at one point, (q,), for M of shape (k, n)."""
        point, system, directions = self._at(theta[None]), self.system, direction[None, None]
        change = point.factored.tangent(directions, system.collect(M[None, :, None]))
        from_errors = point.errors.tangent(directions[..., system.q :], M[None])
        return system.apply(change[:, 0])[0, :, 0] + from_errors[0, 0]

    def conditional(self, theta: Array, beta: Array, vcov: Array) -> ConditionalEffects:
        """The effects given the data, at one point or at a batch, (B, q), which is not split.

        beta, (B, p), and its covariance, (B, p, p), are for F's standardised response.
        """
        point, p = self._at(np.atleast_2d(theta)), len(self.F) - 1
        B, sensitivity = len(point.theta), point.b[:, :-1]
        mode = point.b[:, -1] - (beta.reshape(B, 1, p) @ sensitivity)[:, 0]
        return ConditionalEffects(point.factored, mode, sensitivity, vcov.reshape(B, p, p))

    def leave_one_out(self, theta: Array, beta: Array, vcov: Array) -> Array:
        """diag(W), diag(P) and V^-1 (y - X beta), (3, B, n), for P = V^-1 - V^-1 X vcov X'V^-1.

        The arguments are ``conditional``'s. Given the other rows, y_i has the precision P_ii.
        """
        point, p = self._at(np.atleast_2d(theta)), len(self.F) - 1
        errors, B = point.errors, len(point.theta)
        U = errors.solve(self.F - self.system.apply(point.b)[:, :, 0])
        explained = np.einsum("bpn,bpn->bn", vcov.reshape(B, p, p) @ U[:, :-1], U[:, :-1])
        if len(self.errors.first):
            factor = point.factored.factor
            explained += self._weighted_rows.variances(errors.diagonal, errors.off, factor)
        else:
            explained += errors.diagonal**2 * point.factored.row_covariances()[0][:, 0, 0]
        slope = U[:, -1] - (beta.reshape(B, 1, p) @ U[:, :-1])[:, 0]
        return np.array([errors.diagonal, errors.diagonal - explained, slope])

    @cached_property
    def _weighted_rows(self) -> WeightedRows:
        pairs = (self.errors.first, self.errors.second)
        return WeightedRows(self.system.loadings, self.n, pairs, self.system.size)

    def cross_products(self, errors: ErrorsAt) -> tuple[Array, Array, Array]:
        """H, A'WF and F'WF. Errors with sigma as their only parameter come with sigma = 1."""
        plain = self.errors.scalar and self.system.rows.weights is None
        WF = self.F[None] if plain else errors.solve(self.F[None])
        H = self.system.cross.values(errors.diagonal[:, None, None], errors.off)
        return H, self.system.collect(WF[:, :, None]), long_products(WF, self.F)

    @cached_property
    def unit_errors(self) -> tuple[Array, ...]:
        """log|E|, W's mean, H, A'WF and F'WF at sigma = 1, if sigma is the only parameter of E."""
        errors = self.errors.at(np.zeros((1, 1)))
        return errors.logdet, errors.diagonal.mean(1), *self.cross_products(errors)

    def _in_pieces(
        self, method: Callable[..., tuple[Array, ...]], theta: Array, *arguments: Array
    ) -> Iterator[Array]:
        """A method's results over a batch that may not fit in memory at once."""
        width = self.system.size if self.errors.scalar else self.n + len(self.errors.first)
        floats = (len(self.F) + theta.shape[1]) * width
        pieces = list(self.system.batches(len(theta), floats))
        small = len(theta) * self.system.footprint(floats) < self._room
        keep = {theta[piece].tobytes() for piece in pieces if small}
        found = [method(self._at(theta[i], keep), *(x[i] for x in arguments)) for i in pieces]
        if len(theta) > 1 and not small:
            self._points = {}
        return map(np.concatenate, zip(*found, strict=True))

    def _at(self, theta: Array, keep: Container[bytes] = ()) -> "_Point":
        key = theta.tobytes()
        if key not in self._points:
            # Old work goes first, since two dense roots may not fit.
            self._points = {old: point for old, point in self._points.items() if old in keep}
            self._points[key] = _Point(self, theta.copy())
        return self._points[key]


class _Point:
    """The solver's work at a batch of points."""

    def __init__(self, solver: GeneralSolver, theta: Array) -> None:
        self.theta, self.F = theta, solver.F
        self.system, self.operator = solver.system, solver.errors
        if self.operator.scalar:
            precision = np.exp(-2 * theta[:, -1])
            logdet, *sums = solver.unit_errors
            logdet = logdet + 2 * solver.n * theta[:, -1]
            weight, H, self.right, gram = (np.multiply.outer(precision, x[0]) for x in sums)
        else:
            logdet, weight = self.errors.logdet, self.errors.diagonal.mean(1)
            H, self.right, gram = solver.cross_products(self.errors)
        self.factored = Factored(self.system, self.system.at(theta, weight), H)
        self._forward = self.factored.factor.forward(self.right)
        self.logdet, self.gram = logdet + self.factored.logdet, gram - self._forward.gram

    @cached_property
    def errors(self) -> ErrorsAt:
        return self.operator.at(self.theta[:, self.system.q :])

    @cached_property
    def b(self) -> Array:
        return self.factored.factor.backward(self._forward)

    @cached_property
    def a(self) -> Array:
        return self.right - self.factored.times_H(self.b)

    @cached_property
    def e(self) -> Array:
        """F - Ab."""
        return self.F - self.system.apply(self.b)[:, :, 0]

    def products(self) -> tuple[Array, Array]:
        return self.logdet, self.gram

    def gradient(self, omega: Array) -> tuple[Array, Array]:
        q, size = self.system.q, self.theta.shape[1]
        gradient, curvature = np.empty((len(omega), size)), np.zeros((len(omega), size, size))
        gradient[:, :q], curvature[:, :q, :q] = self.factored.derivatives(self.a, omega @ self.a)
        gradient[:, q:], curvature[:, q:, q:] = self._gradient_of_errors(omega)
        return gradient, curvature

    def derivatives(self, omega: Array, m: Array) -> tuple[Array, ...]:
        """The average information is v_j'V^-1 v_k, for v_j = V_j U m.

        A random term's v_j is A t_j, with t_j = K_j a m, so it never has to visit the rows.
        """
        factored, q, m = self.factored, self.system.q, m[:, None]
        t = factored.tangent(np.eye(q)[None], m @ self.a)[:, :, 0]
        collected, with_F, inner = self._tangents_of_errors(m)
        r = np.hstack([factored.times_H(t), collected])
        top = t @ r.mT
        second = np.hstack([top, np.concatenate([top[..., q:].mT, inner], 2)])
        second -= factored.factor.forward(r).gram
        sensitivity = np.hstack([t @ self.a.mT, with_F - collected @ self.b.mT])
        return *self.gradient(omega), second, sensitivity

    def markov_curvature(self, omega: Array) -> Array:
        """G is W less WAΣA'W and U omega U', which have a column an effect and one of F."""
        assert isinstance(self.errors, MarkovAt)
        axes, q = np.eye(self.system.size)[None], self.system.q
        WA, U = self.errors.solve(self.system.apply(axes)[:, :, 0]), self.errors.solve(self.e)
        weighted = np.hstack([self.factored.factor.solve(axes) @ WA, omega @ U])
        curvature = self.gradient(omega)[1]
        curvature[:, q:, q:] = self.errors.curvature(np.hstack([WA, U]), weighted)
        return curvature

    def _gradient_of_errors(self, omega: Array) -> tuple[Array, Array]:
        if self.operator.scalar:
            trace = self.F.shape[1] - self.factored.trace()
            slope = 2 * (trace - (omega * self._squares).sum((1, 2)))
            return slope[:, None], 2 * slope[:, None, None]
        on_rows, on_pairs = self.factored.row_covariances()
        on_rows, first, second = on_rows[:, 0, 0], self.operator.first, self.operator.second
        for left, right in zip(self.e.swapaxes(0, 1), (omega @ self.e).swapaxes(0, 1), strict=True):
            on_rows += left * right
            on_pairs += left.take(first, axis=1) * right.take(second, axis=1)
        return self.errors.derivatives(on_rows, on_pairs)

    def _tangents_of_errors(self, m: Array) -> tuple[Array, Array, Array]:
        """A'Wv, F'Wv and v'Wv for the residual's parameters."""
        if self.operator.scalar:
            return 2 * m @ self.a, 2 * m @ self.gram, 4 * m @ self._squares @ m.mT
        directions = np.eye(self.theta.shape[1] - self.system.q)[None]
        v = self.errors.tangent(directions, self.errors.solve(m @ self.e))[:, :, 0]
        Wv = self.errors.solve(v)
        return self.system.collect(Wv[:, :, None]), long_products(Wv, self.F), long_products(Wv, v)

    @cached_property
    def _squares(self) -> Array:
        """U'EU. Where sigma is E's only parameter, V_j = 2E, and this stands in for the rows."""
        return self.gram - self.b @ self.a.mT
