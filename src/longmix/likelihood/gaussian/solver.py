"""What the Gaussian likelihood asks of each chunk of rows.

F = [X y] has c = p + 1 columns, with y standardised: less its least-squares fit, over
``Model.scale``. V_j is dV / dtheta_j and U = V^-1 F. Every result adds up over chunks.
"""

from typing import NamedTuple, Protocol

from longmix.arrays import Array


class Derivatives(NamedTuple):
    """Derivatives of log|V| + <omega, F'V^-1 F> at B points, with omega held fixed."""

    gradient: Array
    """<G, V_j>, (B, q), where G = V^-1 - U omega U'. Always exact."""
    curvature: Array
    """<G, V_jk>, (B, q, q). A Markov block's own entries are left at zero."""
    second: Array
    """The rest of the Hessian, (B, q, q): 2 <omega, U'V_j V^-1 V_k U> - tr(V^-1 V_j V^-1 V_k).

    A solver that is not ``exact`` gives the average information, m'U'V_j V^-1 V_k U m.
    """
    sensitivity: Array
    """U'V_j U, (B, q, c, c). A solver that is not ``exact`` gives U'V_j U m, (B, q, c)."""


class Solver(Protocol):
    """V(theta) for one chunk. theta is (B, q), and a V that is not positive definite gives NaN."""

    exact: bool

    def products(self, theta: Array) -> tuple[Array, Array]:
        """log|V|, (B,), and F'V^-1 F, (B, c, c)."""

    def gradient(self, theta: Array, omega: Array) -> Array:
        """The first of ``derivatives``, at a fraction of their cost."""

    def derivatives(self, theta: Array, omega: Array, m: Array) -> Derivatives:
        """Usually called just after ``products`` at the same points, whose work it may reuse.

        Fm is the residual, m = (-beta, 1), and omega, (B, c, c), is mm' plus, under REML, beta's
        covariance.
        """

    def spread(self, theta: Array, W: Array) -> Array:
        """sum_jk W_jk U'V_j V^-1 V_k U, (c, c), at one point, (q,): Kenward-Roger's term."""
