"""The parameters of Gaussian errors."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from longmix.arrays import Array, Mask
from longmix.covariance.blocks import VANISHED, Block, Parameter, undetermined
from longmix.covariance.kernel import Kernel

RESIDUAL_SD = "sd(residual)"
"""The name of the errors' SD, where they have only one."""


class Residual(Block):
    """E_ab = t_a t_b K_ab, for a kernel K and log t = T gamma - log(weight / typical) / 2.

    theta is the kernel's parameters, then gamma. T is the dispersion model's working columns
    after the first, ``names`` their written names, and ``basis`` that of all of them. The
    natural SDs are those at weight 1 and at written columns of zero. ``outermost`` has rows of
    all the working columns, among them the most extreme.
    """

    def __init__(
        self,
        kernel: Kernel,
        names: Sequence[str] = (),
        basis: Array | None = None,
        typical_weight: float = 1.0,
        outermost: Array | None = None,
    ) -> None:
        self.kernel, self.typical_weight = kernel, typical_weight
        self.basis = np.eye(1) if basis is None else basis
        self.outermost = np.eye(1, len(self.basis)) if outermost is None else outermost
        slopes = (Parameter(f"dispersion({name})", "real", "dispersion") for name in names)
        self.parameters = (*kernel.parameters, *slopes)

    @property
    def diagonal(self) -> bool:
        """Whether the errors are independent."""
        return self.kernel.structure.uncorrelated

    @property
    def scalar(self) -> bool:
        """Whether E is exp(2 theta) times a known diagonal matrix."""
        return self.diagonal and self.size == 1

    def start(self, strength: float = 0.5, sd: float = 0.7) -> Array:
        return np.concatenate([self.kernel.start(strength, sd), np.zeros(len(self.basis) - 1)])

    def split(self, theta: Array) -> tuple[Array, Array]:
        """The kernel's parameters, and gamma."""
        return theta[..., : self.kernel.size], theta[..., self.kernel.size :]

    def multipliers(self, theta: Array, dispersion: Array | None, weights: Array | None) -> Array:
        """t for rows with these working columns, (n, d), and weights; broadcasts to (B, n)."""
        t = np.ones((1, 1)) if weights is None else np.sqrt(self.typical_weight / weights)[None]
        return t if dispersion is None else t * np.exp(self.split(theta)[1] @ dispersion[:, 1:].T)

    def natural(self, theta: Array) -> Array:
        inner, gamma = self.split(theta)
        written = gamma @ self.basis[:, 1:].T
        return np.hstack([self.kernel.natural(inner + self._shift(written)), written[:, 1:]])

    def working(self, values: Array) -> Array:
        inner, slopes = self.split(values)
        gamma = slopes @ np.linalg.inv(self.basis[1:, 1:]).T
        shift = self._shift(gamma @ self.basis[:, 1:].T)
        return np.hstack([self.kernel.working(inner) - shift, gamma])

    def folded(self, theta: Array) -> Array:
        inner, gamma = self.split(theta)
        return np.hstack([self.kernel.folded(inner), gamma])

    def noisy(self, theta: Array) -> Array:
        """The kernel's parameters, (size,), in rows with much noise, though not in an outlier."""
        inner, gamma = self.split(theta)
        if not gamma.size:
            return inner
        rise = min((self.outermost[:, 1:] @ gamma).max(), np.linalg.norm(gamma))
        return inner + self.kernel.is_sd * rise

    def level_axes(self, theta: Array, free: Mask) -> Array:
        """(size, size): takes theta to the log SDs of some rows, in place of its SDs and gamma.

        The rows are the noisiest that determine the others, so as few as can be are quiet. A
        parameter that is not ``free`` keeps its place, as written.
        """
        from scipy.linalg import qr

        axes, own = np.eye(self.size), np.append(self.kernel.is_sd, [True] * (len(self.basis) - 1))
        slopes = self.outermost[:, 1:] @ axes[self.kernel.size :]
        rows = (axes[np.flatnonzero(self.kernel.is_sd), None] + slopes).reshape(-1, self.size)
        log_sds = rows @ theta
        weights = np.exp(np.maximum(log_sds - log_sds.max(), -20))
        axes[self.kernel.size :, self.kernel.size :] = self.basis[1:, 1:]
        axes[np.flatnonzero(self.kernel.is_sd), self.kernel.size :] = self.basis[0, 1:]
        held = axes[own & ~free]
        left = rows - rows @ np.linalg.pinv(held) @ held
        order = qr(left.T * weights, mode="r", pivoting=True)[1]
        axes[own & free] = rows[order[: (own & free).sum()]]
        return axes

    def least_log_sd(self, theta: Array) -> float:
        """That of the quietest rows, at one point."""
        inner, gamma = self.split(theta)
        return float(inner[self.kernel.is_sd].min() + (self.outermost[:, 1:] @ gamma).min())

    def boundary(self, theta: Array, reference: float) -> dict[str, str]:
        found = self.kernel.boundary(self.noisy(theta), reference)
        inner, gamma = self.split(theta)
        if not gamma.size:
            return found
        log_sd = inner[self.kernel.is_sd].max() + self.outermost[:, 1:] @ gamma
        gone = log_sd < np.log(VANISHED) + max(log_sd.max(), np.log(reference))
        if not gone.any():
            return found
        lost = undetermined(self.outermost, ~gone, self.basis)
        stuck = compress(self.parameters, np.append(self.kernel.is_sd & lost[0], lost[1:]))
        text = f"The residual variance is zero in {'all' if gone.all() else 'some'} rows."
        return dict.fromkeys((parameter.name for parameter in stuck), text) | found

    def _shift(self, written: Array) -> Array:
        return self.kernel.is_sd * (written[:, :1] + np.log(self.typical_weight) / 2)


def kernel_of(block: Block) -> Kernel | None:
    """The kernel of a latent term or of the errors; None for any other block."""
    inner = block.kernel if isinstance(block, Residual) else block
    return inner if isinstance(inner, Kernel) else None
