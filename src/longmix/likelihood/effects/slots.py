"""The distinct occasions of each level of a latent process."""

from functools import cached_property

import numpy as np

from longmix.arrays import Array, Codes, Mask
from longmix.design import TermRows
from longmix.linalg.indexing import find, renumber, run_starts


class Slots:
    """The pairs of a level and a position that the rows hold, ordered by both in turn."""

    def __init__(self, term: TermRows) -> None:
        assert term.sites is not None
        self.levels, group = renumber(term.group)
        self._points, point = np.unique(_points(term.sites.position), return_inverse=True)
        self._keys, self.of_row = renumber(group * (len(self._points) + 1) + point)
        row = np.empty(len(self._keys), int)
        row[self.of_row] = np.arange(len(group))
        self.count, self.group, self.sites = len(row), group[row], term.sites[row]

    @cached_property
    def bounds(self) -> Codes:
        """Level j has the slots from bounds[j] up to bounds[j + 1]."""
        return np.append(run_starts(self.group), self.count)

    def search(self, group: Codes, position: Array) -> tuple[Codes, Mask]:
        """The first slot that does not come before each new row, and whether it is the row's."""
        points = _points(position)
        keys = group * (len(self._points) + 1) + self._points.searchsorted(points)
        seen = find(self._keys, keys)[1] & find(self._points, points)[1]
        return self._keys.searchsorted(keys), seen

    def listing(self) -> TermRows:
        return TermRows(self.levels[self.group], np.ones((self.count, 1)), self.sites)


def _points(position: Array) -> np.ndarray:
    """Positions, (d, n), as n values that can be sorted."""
    return position[0] if len(position) == 1 else np.rec.fromarrays(list(position.astype(float)))
