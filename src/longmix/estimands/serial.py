"""What a unit's fitted residuals say of its residual at an occasion that was not observed."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from longmix.arrays import Array, Codes
from longmix.design import Rows, TermRows
from longmix.likelihood.entries import ErrorEntries
from longmix.likelihood.gaussian.errors import make_errors
from longmix.likelihood.model import Model
from longmix.linalg.panels import nests_in

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Kriging:
    """E[e_new | e] = weights @ e, for the fit's residuals e = y - X beta - Zb."""

    weights: "csr_array"
    """(new rows, fitted rows): E_new,fitted E^-1."""
    explained: Array
    """(new rows,) the part of each residual variance that this accounts for."""

    def adjusted(self, model: Model, fitted: Rows, new: Rows) -> Rows:
        """Rows whose X beta + Zb has the error of the forecast, but for its innovation.

        They are new - weights @ fitted. That is exact for terms whose levels hold whole units of
        the residual; any other term keeps its own Z.
        """
        assert fitted.residual is not None
        random = list(new.random)
        pieces = zip(model.coding.random, fitted.random, new.random, strict=True)
        for place, (term, old, own) in enumerate(pieces):
            if term.within is None and nests_in(fitted.residual.group, old.group):
                random[place] = replace(own, Z=own.Z - self.weights @ old.Z)
        return replace(new, X=new.X - self.weights @ fitted.X, random=tuple(random))


def is_serial(model: Model, new: Rows) -> bool:
    """Whether the residuals are correlated along an index that these rows have."""
    block, within = model.residual, model.coding.residual
    return bool(block and within and within.index and not block.diagonal and new.residual)


def kriging(model: Model, fitted: Rows, new: Rows, theta: Array) -> Kriging:
    """At one point, (q,). Unseen units and observed occasions get no weights."""
    from scipy.sparse import csr_array

    block, own = model.residual, theta[None, model.slices[-1]]
    assert block is not None and new.residual is not None
    targets, donors, owner, target_owner = _neighbours(fitted, new, block.kernel.structure.markov)
    explained, entries = np.zeros(new.n), [(np.zeros(0), targets[:0], targets[:0])]
    slot = pd.Series(target_owner).groupby(target_owner).cumcount().to_numpy()
    # Each owner's targets are solved for together, a slot at a time for all the owners.
    width = max(_CELLS // max(len(donors), 1), 64)
    for start in range(0, slot.max(initial=-1) + 1, width):
        now = (slot >= start) & (slot < start + width)
        table = np.full((owner.max() + 1, slot[now].max() + 1 - start), -1)
        table[target_owner[now], slot[now] - start] = targets[now]
        active = table[owner, 0] >= 0
        old = _regrouped(fitted, donors[active], owner[active])
        fresh = _regrouped(new, targets[now], target_owner[now])
        places = np.full(new.n, -1)
        places[targets[now]] = old.n + np.arange(fresh.n)
        j, k = np.nonzero(table[owner[active]] >= 0)
        i, c = table[owner[active][j], k], np.zeros((1, table.shape[1], old.n))
        # An occasion or a lag that the fit has no parameter for is told nothing.
        found = ErrorEntries(block, _joined(old, fresh), j, places[i]).values(own)
        c[0, k, j] = np.nan_to_num(found[0])
        weights = make_errors(block, old).at(own).solve(c)[0, k, j]
        explained += np.bincount(i, weights * c[0, k, j], new.n)
        entries.append((weights, i, donors[active][j]))
    values, i, j = map(np.concatenate, zip(*entries, strict=True))
    return Kriging(csr_array((values, (i, j)), (new.n, fitted.n)), model.scale**2 * explained)


def _neighbours(fitted: Rows, new: Rows, markov: bool) -> tuple[Codes, Codes, Codes, Codes]:
    """The new rows to forecast and the fitted rows that tell of them, then the owner of each.

    An owner is a unit, or under a Markov structure one new row with its two neighbours.
    """
    assert fitted.residual and fitted.residual.sites and new.residual and new.residual.sites
    touched = np.flatnonzero(np.isin(fitted.residual.group, new.residual.group))
    group = np.append(fitted.residual.group[touched], new.residual.group)
    position = np.hstack([fitted.residual.sites.position[:, touched], new.residual.sites.position])
    # The sort is stable, so a fitted row comes before new ones at its occasion.
    order = np.lexsort([*position[::-1], group])
    old, steps = order < len(touched), np.arange(len(order))
    before = order[np.maximum.accumulate(np.where(old, steps, 0))][~old]
    after = order[np.minimum.accumulate(np.where(old, steps, len(order) - 1)[::-1])[::-1]][~old]
    rows, sides = order[~old], np.stack([before, after])
    near = (sides < len(touched)) & (group[sides] == group[rows])
    observed = near & (np.abs(position[:, sides] - position[:, None, rows]) < 1e-9).all(0)
    near &= ~observed.any(0)
    wanted = near.any(0)
    targets = rows[wanted] - len(touched)
    if markov:
        owner, side = np.nonzero(near[:, wanted].T)
        return targets, touched[sides[:, wanted][side, owner]], owner, np.arange(len(targets))
    units = new.residual.group[targets]
    donors = touched[np.isin(group[: len(touched)], units)]
    return targets, donors, fitted.residual.group[donors], units


def _regrouped(rows: Rows, chosen: Codes, owner: Codes) -> Rows:
    """All that E depends on, for some rows, with each owner as a unit."""
    taken = replace(rows, X=rows.X[:, :0], random=()).take(chosen)
    assert taken.residual is not None
    return replace(taken, residual=replace(taken.residual, group=owner))


def _joined(first: Rows, second: Rows) -> Rows:
    def both(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
        if a is None:
            return None
        return np.concatenate([a, np.ones(second.n) if b is None else b])

    assert first.residual and second.residual
    n = first.n + second.n
    return Rows(
        pd.RangeIndex(n),
        np.zeros((n, 0)),
        weights=both(first.weights, second.weights),
        residual=TermRows.joined([first.residual, second.residual]),
        dispersion=both(first.dispersion, second.dispersion),
    )
