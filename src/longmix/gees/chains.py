"""A Markov correlation's least-squares fit to all of a unit's pairs, in time linear in its rows."""

import numpy as np

from longmix.arrays import Array
from longmix.linalg.indexing import recur, recur_back


def chain_misfit(phi: Array, slopes: Array, r: Array, weights: Array) -> tuple[float, Array, Array]:
    """sum_(a < c) w_c (R_ac^2 / 2 - R_ac r_a r_c), with its gradient and Gauss-Newton Hessian.

    ``phi``, (n,), is each row's correlation with the one before, or 0 for a unit's first row, and
    ``slopes``, (q, n), its derivatives. R_ac is the product of phi_b for a < b <= c, so a sum
    over the pairs that span link b is a sum over the rows before it times one over the rest.
    """

    def before(links: Array, values: Array) -> Array:
        return np.roll(recur(links, values), 1, axis=-1)

    squared = phi**2
    past, future = before(phi, r), recur_back(phi, weights * r)
    past_squares = before(squared, np.ones(len(r)))
    future_squares = recur_back(squared, weights)
    value = weights @ (squared * past_squares / 2 - phi * past * r)
    gradient = slopes @ (phi * past_squares * future_squares - past * future)
    two_links = (before(squared, slopes * phi * past_squares) * phi * future_squares) @ slopes.T
    one_link = (slopes * past_squares * future_squares) @ slopes.T
    return float(value), gradient, one_link + two_links + two_links.T
