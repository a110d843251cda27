"""Errors whose precision is diagonal or tridiagonal. ``errors.py`` describes the operations."""

from functools import cached_property

import numpy as np

from longmix.arrays import Array, Codes, differences, slices
from longmix.covariance import Residual
from longmix.design import Rows
from longmix.likelihood.entries import ErrorEntries
from longmix.likelihood.gaussian.patterns import occasion_runs

# Floats that stay in the cache from one pass over them to the next.
_CACHED = 2**15


class DiagonalErrors:
    first = second = np.zeros(0, int)

    def __init__(self, block: Residual, rows: Rows) -> None:
        self.block, self.rows, self.scalar = block, rows, block.scalar

    @cached_property
    def _kernel_sds(self) -> Codes | None:
        """Which of the kernel's log SDs each row takes; None if there is only one."""
        kernel, term = self.block.kernel, self.rows.residual
        if term is None or term.sites is None or kernel.is_sd.sum() == 1:
            return None
        return kernel.sd_places(term.sites)

    def log_sd(self, theta: Array) -> Array:
        """The part of log sqrt(E_ii) that is linear in theta: (..., q) gives (..., n or 1)."""
        inner, gamma = self.block.split(theta)
        value = inner[..., :1] if self._kernel_sds is None else inner[..., self._kernel_sds]
        if gamma.size:
            assert self.rows.dispersion is not None
            value = value + gamma @ self.rows.dispersion[:, 1:].T
        return value

    def sum_rows(self, values: Array) -> Array:
        """The transpose of ``log_sd``: (B, n) gives (B, q)."""
        out = np.zeros((len(values), self.block.size))
        inner, gamma = self.block.split(out)
        if self._kernel_sds is None:
            inner[:, 0] = values.sum(1)
        else:
            inner[:] = [np.bincount(self._kernel_sds, row, inner.shape[1]) for row in values]
        if gamma.size:
            assert self.rows.dispersion is not None
            gamma[:] = values @ self.rows.dispersion[:, 1:]
        return out

    def at(self, theta: Array) -> "DiagonalAt":
        return DiagonalAt(self, theta)


class DiagonalAt:
    def __init__(self, errors: DiagonalErrors, theta: Array) -> None:
        self.errors, rows = errors, errors.rows
        log_precision = -2 * errors.log_sd(theta)
        if rows.weights is not None:
            log_precision = log_precision + np.log(rows.weights / errors.block.typical_weight)
        self.precision = np.exp(log_precision)
        """(B, n), or (B, 1) if all rows share it."""
        self.diagonal = np.broadcast_to(self.precision, (len(theta), rows.n))
        self.off = np.zeros((len(theta), 0))
        self.logdet = -rows.n * log_precision.mean(1)

    def solve(self, M: Array) -> Array:
        return self.diagonal[:, None] * M

    def tangent(self, directions: Array, M: Array) -> Array:
        change = 2 * self.errors.log_sd(directions) / self.diagonal[:, None]
        return change[:, :, None] * M[:, None]

    def derivatives(self, M_diagonal: Array, M_off: Array) -> tuple[Array, Array]:
        slope = 2 * (1 - self.diagonal * M_diagonal)
        basis = np.eye(self.errors.block.size)
        rows = [self.errors.sum_rows(2 * slope * self.errors.log_sd(axis)) for axis in basis]
        return self.errors.sum_rows(slope), np.stack(rows, 1)


class MarkovErrors:
    """E = S R S, where R is fixed by the correlation phi between each row and the next.

    Values by link or by row have a last axis of length 1 where all are alike.
    """

    scalar = False

    def __init__(self, block: Residual, rows: Rows) -> None:
        assert rows.residual is not None
        runs = occasion_runs(rows.residual.group, rows)
        self.order = runs.order
        self.linked = np.ones(rows.n - 1, bool)
        """Whether each row, in series order, is followed by one of the same unit."""
        self.linked[runs.bounds[1:-1] - 1] = False
        places = np.flatnonzero(self.linked)
        self.first, self.second = runs.rows(places), runs.rows(places + 1)
        self.ahead, self.behind = np.full((2, rows.n), len(places))
        """Each row's link to the next and to the last; one past the links where it has none."""
        self.ahead[self.first] = self.behind[self.second] = np.arange(len(places))
        self.variances = DiagonalErrors(block, rows)
        sites, kernel = rows.residual.sites, block.kernel
        assert sites is not None
        gaps = kernel.structure.gaps(sites[self.first], sites[self.second])
        self.gaps = gaps[:1] if sites.by is None and (gaps == gaps[:1]).all() else gaps
        self._degree = 1.0 * (self.ahead < len(places)) + (self.behind < len(places))
        self.levels: list[slice | Codes] = (
            [slice(None)]
            if sites.by is None
            else [np.flatnonzero(sites.by[self.first] == level) for level in range(kernel.levels)]
        )
        self.kernel = kernel

    def at(self, theta: Array) -> "MarkovAt":
        return MarkovAt(self, theta)

    def shapes(self) -> list[tuple[slice, slice | Codes]]:
        """For each level of ``by``: its structure's place in theta, and its links."""
        sds, width = self.kernel.sds, self.kernel.width
        return [(slice(i * width + sds, (i + 1) * width), on) for i, on in enumerate(self.levels)]

    def onto_rows(self, values: Array) -> Array:
        """Each row's sum over the two links that it belongs to."""
        if values.shape[-1] == 1:
            return values * self._degree
        padded = _with_zero(values)
        return np.take(padded, self.ahead, axis=-1) + np.take(padded, self.behind, axis=-1)

    def at_ends(self, values: Array) -> tuple[Array, Array]:
        """Values by row, at each link's first and second row."""
        if values.shape[-1] == 1:
            return values, values
        return values.take(self.first, -1), values.take(self.second, -1)

    def band(self, values: Array) -> Array:
        """Values by link as a subdiagonal in series order, with zeros between units."""
        if values.shape[-1] == 1:
            return values * self.linked
        ahead = self.ahead if self.order is None else self.ahead[self.order]
        return _with_zero(values).take(ahead[:-1], axis=-1)


class MarkovAt:
    """With gain = 1 / (1 - phi²), a link adds -phi gain to R^-1, and gain - 1 to its diagonal."""

    def __init__(self, errors: MarkovErrors, theta: Array) -> None:
        self.errors, self.theta = errors, theta
        variances = errors.variances.at(theta)
        self.phi = np.empty((len(theta), len(errors.gaps)))
        for place, on in errors.shapes():
            self.phi[:, on] = errors.kernel.structure.correlation(theta[:, place], errors.gaps[on])
        self.gain = 1 / ((1 - self.phi) * (1 + self.phi))
        self.precision, self.root = variances.precision, np.sqrt(variances.precision)
        self.pair_precision = np.multiply(*errors.at_ends(self.root))
        self.diagonal = self.precision * (1 + errors.onto_rows(self.gain - 1))
        self._off = -self.phi * self.gain * self.pair_precision
        by_link = (len(theta), len(errors.first))
        self.off = np.broadcast_to(self._off, by_link)
        self.logdet = variances.logdet - np.broadcast_to(np.log(self.gain), by_link).sum(1)

    def solve(self, M: Array) -> Array:
        return self._banded_product(self.diagonal[:, None], self._off[:, None], M)

    def tangent(self, directions: Array, M: Array) -> Array:
        # dE = dS R S + S R dS + S dR S, and S dR S = -E dW E with S held fixed.
        errors = self.errors
        EM, stretch = self._times_E(M)[:, None], errors.variances.log_sd(directions)[:, :, None]
        dphi = np.zeros((len(self.phi), directions.shape[1], self.phi.shape[1]))
        for (place, links), jacobian in zip(errors.shapes(), self._jacobians, strict=True):
            dphi[..., links] = directions[..., place] @ jacobian
        dphi *= self.gain[:, None] ** 2
        diagonal = self.precision[:, None] * errors.onto_rows(2 * self.phi[:, None] * dphi)
        off = -((1 + self.phi**2) * self.pair_precision)[:, None] * dphi
        inner = stretch * M[:, None] - self._banded_product(
            diagonal[:, :, None], off[:, :, None], EM
        )
        return stretch * EM + self._times_E(inner)

    def derivatives(self, M_diagonal: Array, M_off: Array) -> tuple[Array, Array]:
        errors, phi = self.errors, self.phi
        by_log_sd = 2 * (1 - self.diagonal * M_diagonal - errors.onto_rows(self.off * M_off))
        gradient = errors.variances.sum_rows(by_log_sd)
        squares = np.add(*errors.at_ends(self.precision * M_diagonal))
        moments = phi * squares - (1 + phi**2) * self.pair_precision * M_off
        by_phi = 2 * self.gain * (self.gain * moments - phi)
        for (place, links), jacobian in zip(errors.shapes(), self._jacobians, strict=True):
            gradient[:, place] = np.einsum("bjn,bn->bj", jacobian, by_phi[:, links])
        return gradient, np.zeros((*gradient.shape, gradient.shape[1]))

    def curvature(self, left: Array, right: Array) -> Array:
        """<W - left'right, E_jk> at one point, for arrays of shape (1, k, n)."""
        errors, rows, axes = self.errors, self.errors.variances.rows, np.eye(self.theta.size)[None]
        a, b = (np.append(np.arange(rows.n), side) for side in (errors.first, errors.second))
        band = ErrorEntries(errors.variances.block, rows, a, b)
        own = band.curvature(self.theta, np.hstack([self.diagonal, 2 * self.off]))

        def slopes(point: Array) -> Array:
            return np.tensordot(errors.at(point[None]).tangent(axes, left)[0], right[0], 2)

        return own - differences(lambda x: np.array([*map(slopes, x)]), self.theta, 1e-4)

    @cached_property
    def _jacobians(self) -> list[Array]:
        errors = self.errors
        jacobian = errors.kernel.structure.jacobian
        return [jacobian(self.theta[:, place], errors.gaps[on]) for place, on in errors.shapes()]

    def _in_series(self, M: Array) -> Array:
        return M if self.errors.order is None else np.take(M, self.errors.order, axis=-1)

    def _in_rows(self, M: Array) -> Array:
        if self.errors.order is None:
            return M
        out = np.empty_like(M)
        out[..., self.errors.order] = M
        return out

    def _banded_product(self, diagonal: Array, off: Array, M: Array) -> Array:
        M, band = self._in_series(M), self.errors.band(off)
        out = self._in_series(diagonal) * M
        for some in slices(band.shape[-1], max(_CACHED * M.shape[-1] // max(out.size, 1), 4096)):
            out[..., 1:][..., some] += band[..., some] * M[..., :-1][..., some]
            out[..., :-1][..., some] += band[..., some] * M[..., 1:][..., some]
        return self._in_rows(out)

    def _times_E(self, M: Array) -> Array:
        """EM. Read backward in time, R^-1 = LDL' with -phi below L's diagonal and gains in D."""
        from scipy.linalg.lapack import dpttrs

        root = self.root.reshape(len(self.root), *[1] * (M.ndim - 2), -1)
        out = np.ascontiguousarray(self._in_series(M / root))
        for member, phi in zip(out, self.errors.band(self.phi), strict=True):
            D = np.append(1 / ((1 - phi) * (1 + phi)), 1.0)
            columns = member.reshape(-1, len(D))
            columns[...] = dpttrs(D, -phi, columns.T)[0].T
        return self._in_rows(out) / root


def _with_zero(values: Array) -> Array:
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)
