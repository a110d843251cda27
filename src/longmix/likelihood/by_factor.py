"""The random intercepts and slopes of each grouping factor, over all of its terms."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Mask, block_diagonal
from longmix.covariance import Cholesky
from longmix.design import Rows
from longmix.likelihood.model import Model, for_each_mean

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class FactorEffects:
    """A level's ``effects`` are ``basis`` @ its working effects in the numbered ``terms``."""

    name: str
    terms: tuple[int, ...]
    effects: tuple[str, ...]
    basis: Array

    def summed(self) -> "FactorEffects":
        """With an effect that two terms share, as in (1 | g) + (x | g), as their sum."""
        distinct = tuple(dict.fromkeys(self.effects))
        sums = np.array([[effect == own for own in self.effects] for effect in distinct])
        return FactorEffects(self.name, self.terms, distinct, sums @ self.basis)


def by_factor(model: Model) -> list[FactorEffects]:
    """In the formula's order. Structured terms are left out."""
    blocks = {i: block for i, block in enumerate(model.terms) if isinstance(block, Cholesky)}
    found = []
    for name in dict.fromkeys(block.name for block in blocks.values()):
        own = {i: block for i, block in blocks.items() if block.name == name}
        effects = tuple(effect for block in own.values() for effect in block.effects)
        basis = block_diagonal([block.basis for block in own.values()])
        found.append(FactorEffects(name, tuple(own), effects, basis))
    return found


def fixed_parts(
    model: Model, rows: Rows, terms: tuple[int, ...], effects: tuple[str, ...]
) -> Array:
    """M, (effects, P), where M @ the written coefficients is each effect's fixed part.

    A fixed column that is named as an effect belongs to it. A fixed term that the effects' columns
    span in another coding, as g and the intercept are by 0 + g, is solved for: X = ZM.
    """
    fixed, random = model.coding.fixed, [model.coding.random[number].columns for number in terms]
    own = tuple(dict.fromkeys(name for columns in random for name in columns.names))
    M = np.array([[effect == name for name in fixed.names] for effect in own], float)
    named = np.asarray(M.any(0))
    if not (named.all() or M.any(1).all()):
        Z = dict[str, Array]()
        for columns, number in zip(random, terms, strict=True):
            working = rows.random[number].Z
            assert working is not None
            Z.update(zip(columns.names, columns.written(working).T, strict=True))
        solved, spanned = _regression(np.array(list(Z.values())).T, fixed.written(rows.X))
        for places in fixed.terms.values():
            if spanned[list(places)].all():
                others = [place for place in places if not named[place]]
                M[:, others] = solved[:, others]
    names = for_each_mean(own, model.means)
    return np.kron(np.eye(model.n_means), M)[[names.index(effect) for effect in effects]]


def _regression(Z: Array, X: Array) -> tuple[Array, Mask]:
    """The coefficients of X on Z, with exact zeros, and which columns they reproduce."""
    z, x = np.linalg.norm(Z, axis=0), np.linalg.norm(X, axis=0)
    M = np.linalg.lstsq(Z / z, X / x)[0]
    spanned = np.linalg.norm(X / x - Z / z @ M, axis=0) < _ROUNDING
    return np.where(np.abs(M) > _ROUNDING, M, 0) * x / z[:, None], spanned
