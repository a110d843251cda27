"""What summing to zero takes from the covariance of a proper term's effects."""

import numpy as np

from longmix.arrays import Array, Codes
from longmix.covariance import Kernel, Sites
from longmix.design import RandomTerm, TermRows
from longmix.likelihood.gaussian.errors import as_residual, covariance_times, make_errors


def shared(term: RandomTerm, a: Codes, b: Codes) -> Array:
    """The multiple of one level's covariance that lies between levels a and b."""
    if not term.ties_levels:
        return 1.0 * (a == b)
    return np.asarray((a == b) - (np.maximum(a, b) < term.factor.size) / term.factor.size)


class Loss:
    """k_a k_b / s for pairs of rows of one level, where k = K1 and s = 1'K1.

    A fitted level sums over its own sites, and another over all the listed occasions. With none
    listed it loses nothing, as in the limit of many.
    """

    def __init__(
        self, term: RandomTerm, kernel: Kernel, coded: TermRows, a: Codes, b: Codes
    ) -> None:
        used, places = np.unique(np.append(a, b), return_inverse=True)
        asked, fitted = coded.take(used), term.summed
        assert asked.sites is not None
        # Unseen levels differ only in ``by``, so one stands for all those that share it.
        size, by = 0 if fitted is None else term.factor.size, asked.sites.by
        group = np.where(asked.group < size, asked.group, size + (0 if by is None else by))
        parts = [TermRows(group, None, asked.sites), _listed(kernel, size)]
        every = TermRows.joined(parts if fitted is None else [*parts, fitted])
        every = every.take(np.flatnonzero(np.isin(every.group, group)))
        first, site = every.distinct()
        self.summed = np.zeros(len(first))
        self.summed[site[len(used) :]] = 1
        _, self.starts, self.level = np.unique(every.group[first], True, True)
        self.a, self.b = (
            site[places[: a.size]].reshape(a.shape),
            site[places[a.size :]].reshape(b.shape),
        )
        self.kernel, self.errors = kernel, make_errors(*as_residual(kernel, every.take(first)))

    def __call__(self, theta: Array) -> Array:
        """(B, ...pairs), in working units."""
        with np.errstate(all="ignore"):
            k = covariance_times(self.errors, self.kernel, theta, self.summed)
        s = np.add.reduceat(k * self.summed, self.starts, axis=1)
        k = k / np.sqrt(np.where(s > 0, s, np.inf))[:, self.level]
        return k[:, self.a] * k[:, self.b]


def _listed(kernel: Kernel, first: int) -> TermRows:
    """The listed occasions, for each level of ``by``, as levels numbered from ``first``."""
    occasions = kernel.structure.occasions
    by, occasion = np.indices((kernel.levels, len(occasions.labels))).reshape(2, -1)
    return TermRows(first + by, None, Sites(occasions.positions[:, occasion], occasion, by))
