"""What the system asks of each random term, whose effects b have the covariance K(theta)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.design import TermRows
from longmix.linalg.indexing import Groups, find, renumber
from longmix.linalg.loadings import Loading
from longmix.linalg.ordering import Nodes

NONE: Codes = np.zeros(0, int)


class Located(NamedTuple):
    """Rows in terms of the unknowns, and the variance that those leave, (B or 1, n or 1)."""

    loadings: list[Loading]
    remainder: Array = np.zeros((1, 1))


class Prior(ABC):
    """One term's unknowns, numbered on from a given start, and the rows' loadings on them."""

    sets: list[Nodes]
    span: slice
    """The effects proper, without multipliers or unknowns whose prior is flat."""
    loadings: list[Loading]
    levels: Codes
    """The codes of the factor's levels that the rows hold."""
    first: Codes = NONE
    second: Codes = NONE
    """The entries that the term adds to the system."""
    reach = 1
    """The most unknowns that a new row can depend on."""

    @abstractmethod
    def at(self, theta: Array, floor: Array | None) -> "PriorAt":
        """Fix the parameters, (B, q). If there is a ``floor``, (B,), Λ must be invertible."""

    def sums(self) -> tuple[Array, Groups]:
        """For a proper term, the sums that may be set to zero: weights, (w, span), and groups."""
        raise NotImplementedError

    @property
    @abstractmethod
    def owners(self) -> Codes:
        """The place in ``levels`` of each unknown in ``sets``."""

    def listing(self) -> TermRows:
        """A row for each level and occasion of a latent process, with Z = 1."""
        raise NotImplementedError

    def known(self, term: TermRows) -> tuple[Codes, Mask]:
        """Each row's place in ``levels``, and whether the fit saw its level."""
        return find(self.levels, term.group)


class PriorAt(ABC):
    """A term at B points. Vectors are (B, c, span)."""

    roots: Sequence[Array | None]
    """Λ for each set of nodes."""
    entries: Array
    """(B, entries)."""
    logdet: Array
    """What to add to the system's log-determinant to give log|I + KH|, (B, levels or 1)."""

    @abstractmethod
    def times(self, a: Array) -> Array:
        """Ka."""

    @abstractmethod
    def tangent(self, directions: Array, a: Array) -> Array:
        """dK a, (B, r, c, span), for directions of shape (B or 1, r, q)."""

    @abstractmethod
    def derivatives(
        self, slopes: Sequence[Array], inverse: Array, left: Array, right: Array, curved: bool
    ) -> tuple[Array, Array]:
        """<G, K_j> and <G, K_jk>, for G = d log|I + KH| / dK less the sum of left right'.

        ``slopes`` are the system's for each set of nodes, and ``inverse`` holds Σ at ``entries``.
        The second result may be left at zero unless it is ``curved``.
        """

    @abstractmethod
    def locate(self, term: TermRows) -> Located:
        """Place new rows. One whose level the fit never saw gets zeros."""


def loading(unknowns: Codes, codes: Codes, Z: Array, predictor: int = 0) -> Loading:
    """The loading of rows on ``unknowns[:, codes]``, over the levels that they use."""
    used, codes = renumber(codes)
    return Loading(unknowns[:, used], Groups(codes, len(used)), Z, predictor)


def columns(term: TermRows) -> Array:
    """Z, as (1, k, n)."""
    assert term.Z is not None
    return term.Z.T[None]
