"""The order of elimination: rounds of nodes that do not touch, and a dense root for the rest.

A node is a small block of unknowns, such as one unit's intercept and slope. Sets of nodes go
largest first. A set whose nodes do not touch goes in one round, which is how nesting shows
itself. A chain loses every other node in each round, which is cyclic reduction. Nodes with too
many neighbours, as crossing gives them, are left for the root.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from longmix.arrays import Codes, Mask
from longmix.linalg.indexing import distinct, ranges

# Scattered entries cost about 14² times as much as those of a dense factorisation.
_DENSE_GAIN = 14
# More neighbours than this within its own set, and a node's fill is too much to list.
_MOST_PEERS = 200
# A round costs about as much as this many dense operations, and so much more for each edge.
_ROUND_COST = 4e6
_EDGE_COST = 200
# A smaller root than this costs less than the rounds that would shrink it.
_LARGE_ROOT = 1000
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Nodes:
    """``count`` blocks of ``width`` unknowns. Unknown a of node i is start + a * count + i.

    ``prior`` says what a node adds to the matrix. A "covariance" is ΛΛ', given as Λ, which may be
    singular. A "precision" is among the matrix's entries already. A "multiplier" enforces a
    constraint on its neighbours, and its pivot is negative.
    """

    start: int
    width: int
    count: int
    prior: Literal["covariance", "precision", "multiplier"] = "covariance"
    peers: int = 0
    """The nodes in the whole term, if it is split into several sets."""

    @property
    def stop(self) -> int:
        return self.start + self.width * self.count

    @property
    def unknowns(self) -> Codes:
        return np.arange(self.start, self.stop).reshape(self.width, self.count)


@dataclass(frozen=True)
class Round:
    """Nodes of one set that are eliminated together, and their edges, sorted by owner."""

    set: int
    nodes: Codes
    owner: Codes
    neighbour: Codes


class Graph:
    """The nodes, numbered set by set, and the edges that remain among them."""

    def __init__(self, sets: Sequence[Nodes], first: Codes, second: Codes) -> None:
        self.sets = sets
        counts = [nodes.count for nodes in sets]
        self.size = sum(counts)
        self.set_of = np.repeat(np.arange(len(sets)), counts)
        self.width = np.array([nodes.width for nodes in sets], int)[self.set_of]
        self.alive = np.ones(self.size, bool)
        self._rooted = np.zeros(self.size, bool)
        self._u = self._v = np.zeros(0, int)
        self._join(first, second)
        self._forced = self._kept_from_root()

    def rounds(self) -> Iterator[Round]:
        """Eliminate. The nodes that stay ``alive`` are the root."""
        sizes = [max(nodes.count, nodes.peers) for nodes in self.sets]
        for which in sorted(range(len(sizes)), key=lambda which: -sizes[which]):
            members = self.set_of == which
            while (chosen := self._choose(members & self.alive & ~self._rooted)).any():
                yield self._eliminate(which, chosen)
            self._rooted |= members & self.alive

    def _join(self, a: Codes, b: Codes) -> None:
        keys = (np.minimum(a, b) * self.size + np.maximum(a, b))[a != b]
        keys = distinct(np.concatenate([self._u * self.size + self._v, keys]))
        self._u, self._v = np.divmod(keys, max(self.size, 1))

    def _kept_from_root(self) -> Mask:
        """Multipliers, and a neighbour in each set, without which a pivot would vanish."""
        forced = np.array([nodes.prior == "multiplier" for nodes in self.sets], bool)[self.set_of]
        edges = np.flatnonzero(forced[self._v])
        keys = self._v[edges] * len(self.sets) + self.set_of[self._u[edges]]
        forced[self._u[edges[np.unique(keys, return_index=True)[1]]]] = True
        return forced

    def _choose(self, candidates: Mask) -> Mask:
        if not candidates.any():
            return candidates
        u, v = self._u, self._v
        degree = np.bincount(u, self.width[v], self.size) + np.bincount(v, self.width[u], self.size)
        left, inside = float(self.width[self.alive].sum()), candidates[u] & candidates[v]
        if not inside.any():
            # A few nodes that touch much of what remains cost less as a part of it. Many of
            # them get a round of their own, in which they share all their neighbours.
            left -= self.width[candidates].sum()
            hubs = candidates & ~self._forced & (degree > max(left / _DENSE_GAIN, _MOST_PEERS))
            if self.width[hubs].sum() < left / 10:
                self._rooted |= hubs
            return candidates & ~hubs if (candidates & ~hubs).any() else candidates & ~self._rooted
        peers = np.bincount(np.append(u[inside], v[inside]), minlength=self.size) * self.width
        chosen = self._apart(candidates & (degree < left / _DENSE_GAIN) & (peers < _MOST_PEERS))
        if self.width[chosen].sum() * left**2 > _ROUND_COST + _EDGE_COST * len(u):
            return chosen
        return self._apart(candidates & self._forced)

    def _apart(self, candidates: Mask) -> Mask:
        """Candidates of which no two touch: those that come before all their neighbours."""
        inside = candidates[self._u] & candidates[self._v]
        u, v = self._u[inside], self._v[inside]
        # Fewest trailing zeros first takes every other node of a chain; ties are scrambled.
        early_u, early_v = ((x + 1 & -(x + 1)) + x * _GOLDEN % 1 for x in (u, v))
        chosen = candidates.copy()
        chosen[np.where(early_u < early_v, v, u)] = False
        return chosen

    def _eliminate(self, which: int, chosen: Mask) -> Round:
        u, v, size = self._u, self._v, self.size
        from_u, from_v = chosen[u], chosen[v]
        keys = np.concatenate([u[from_u] * size + v[from_u], v[from_v] * size + u[from_v]])
        owner, neighbour = np.divmod(np.sort(keys), size)
        stay = ~(from_u | from_v)
        self._u, self._v = u[stay], v[stay]
        self.alive &= ~chosen
        degree = np.bincount(owner, minlength=size)
        if degree @ degree > 8 * len(owner):
            self._root_crowded(which, owner, neighbour)
        # The root is dense, so the fill within it need not be listed.
        edges = np.flatnonzero(~self._rooted[neighbour] & (degree[owner] > 1))
        lengths = degree[owner[edges]]
        partners = ranges((np.cumsum(degree) - degree)[owner[edges]], lengths)
        self._join(np.repeat(neighbour[edges], lengths), neighbour[partners])
        return Round(which, np.flatnonzero(chosen), owner, neighbour)

    def _root_crowded(self, current: int, owner: Codes, neighbour: Codes) -> None:
        """Give up the sets that this round's fill makes dense, judging by three nodes of each.

        Where level sizes are skewed, many nodes of such a set still have few neighbours, and stay.
        """
        filled = np.bincount(neighbour, np.bincount(owner)[owner], self.size) * self.width
        for which in range(len(self.sets)):
            members = (self.set_of == which) & self.alive & ~self._rooted
            nodes = np.flatnonzero(members)
            if which == current or not nodes.size:
                continue
            probes = nodes[np.array([1, 3, 5]) * len(nodes) // 6]
            reach = sorted(self._reach(probe, members, owner, neighbour) for probe in probes)
            if reach[1] > len(nodes) / _DENSE_GAIN:
                sparse = members & (filled < min(len(nodes) / _DENSE_GAIN, _MOST_PEERS))
                if len(nodes) >= _LARGE_ROOT and sparse.sum() > len(nodes) / 8:
                    members &= ~sparse
                self._rooted |= members & ~self._forced

    def _reach(self, probe: int, members: Mask, owner: Codes, neighbour: Codes) -> int:
        """How many other members lie within two steps of fill from the probe."""
        reached = np.arange(self.size) == probe
        for _ in range(2):
            touched = np.zeros(self.size, bool)
            touched[owner[reached[neighbour]]] = True
            reached[neighbour[touched[owner]]] = True
            reached &= members
        return int(reached.sum()) - 1
