"""Between-within and containment df, which count units and coefficients level by level."""

from dataclasses import dataclass

import numpy as np

from longmix.arrays import Array, Codes, Mask, variances_of
from longmix.covariance import semidefinite_root
from longmix.design import Coding, Design, Factor, Rows
from longmix.inference.columns import written_columns
from longmix.inference.nesting import codes, factors, holders
from longmix.inference.wald import Rule
from longmix.likelihood.model import Model
from longmix.linalg.indexing import residuals_within
from longmix.linalg.panels import slabs, worth_slabs
from longmix.parallel import add_up

_SLAB_ROWS = 2**14
_NOTHING = 1e-13


@dataclass(frozen=True, eq=False)
class Counted(Rule):
    """A function takes the fewest df among the written coefficients that it involves."""

    directions: Array
    """(P, P): each column is a written column of X in working coordinates, of unit length."""
    dfs: Array
    others: float
    """For a function of theta."""

    def single(self, L: Array) -> Array:
        on_beta, on_theta = np.hsplit(L, [len(self.dfs)])
        noise = 1e-9 * np.linalg.norm(on_beta, axis=1, keepdims=True)
        involved = np.abs(on_beta @ self.directions) > noise
        fewest = np.where(involved, self.dfs, np.inf).min(1, initial=np.inf)
        return np.where((np.abs(on_theta) > noise).any(1), np.minimum(fewest, self.others), fewest)

    def joint(self, L: Array) -> tuple[float, float]:
        return self.single(L).min(), 1.0

    def curved(self, L: Array, linear: Array, covariance: Array) -> Array:
        """The df of ``linear``, or fewer if a level that it leaves out adds much of the variance.

        Through the link, a contrast within sites depends a little on the intercept and on theta,
        and their df alone would leave it no power. From the level with most df on, each is given
        the further variance that its estimates explain, and the df are pooled by Satterthwaite.
        """
        P, root = len(self.dfs), semidefinite_root(np.nan_to_num(covariance))
        dfs = np.append(self.dfs, np.full(len(root) - P, self.others))
        written = np.vstack([np.linalg.solve(self.directions, root[:P]), root[P:]])
        written /= np.maximum(np.linalg.norm(written, axis=1, keepdims=True), 1e-300)
        levels, own = np.unique(dfs)[::-1], L @ root
        spans = (np.linalg.pinv(written[dfs >= df], 1e-10) @ written[dfs >= df] for df in levels)
        added = np.diff([variances_of(own, span) for span in spans], axis=0, prepend=0)
        pooled = np.fmin(added.sum(0) ** 2 / (1 / levels @ added**2), levels[0])
        return np.clip(pooled, self.single(L), np.maximum(self.single(linear), self.single(L)))


def counted(model: Model, design: Design, containment: bool) -> Counted:
    """The rule for factors that all lie within the first.

    A column belongs to the outermost level within whose units it is constant, and a level's df
    are its units, less its own columns and the dimensions of the levels that hold it.
    """
    coding, n = model.coding, design.responses
    levels = [factor for factor in factors(coding) if 1 < factor.size < n]
    written, p = written_columns(coding.fixed), len(coding.fixed.names)
    # The columns of A are the written ones that follow a column of ones, on [1 X].
    A = written if len(written) > p else np.pad(written, (1, 0))
    A[0, 0] = 1
    ones = np.append(True, [name == "Intercept" for name in coding.fixed.names]).astype(bool)
    within = [_within(design, factor, False) for factor in levels]
    for left in within if containment else ():
        A[:, 1:] = _uncovered(A[:, 1:], left)
    level = _outermost([_spanned(A, left) for left in within], p + 1)
    above = len(written) > p or ones[1:].any()
    outer = [*(holders(design, levels[: i + 1]) for i in range(len(levels))), range(len(levels))]
    own_columns = np.bincount(level[~ones], minlength=len(outer))
    dimensions, dfs = np.zeros((2, len(outer)))
    for place, size in enumerate([*(factor.size for factor in levels), n]):
        dimensions[place] = max(size - above - dimensions[outer[place]].sum(), 0)
        dfs[place] = dimensions[place] - own_columns[place]
        # A level with no df of its own borrows them from the comparisons one level up.
        if dfs[place] < 1:
            dfs[place] = dfs[outer[place][-1]] if place else 1
    between, level[ones] = level.copy(), len(levels)
    if containment:
        own = [
            _spanned(A, _within(design, factor, True)) | _indexed(coding, factor, between <= place)
            for place, factor in enumerate(levels)
        ]
        level = np.minimum(level, _outermost(own, p + 1))
    directions, M = A[1:, 1:] / np.linalg.norm(A[1:, 1:], axis=0), model.n_means
    return Counted(np.kron(np.eye(M), directions), np.tile(dfs[level[1:]], M), dfs[level[0]])


def _outermost(held: list[Mask], columns: int) -> Codes:
    return np.argmax([*held, np.ones(columns, bool)], axis=0)


def _within(design: Design, factor: Factor, effects: bool) -> Array:
    """The mean products of what each unit's mean, or else its ``effects``, leave of [1 X]."""
    return add_up(design.parts.map(_left_over, design.coding, factor, effects)) / design.nobs


def _spanned(A: Array, left: Array) -> Mask:
    """The columns of which nothing is ``left``."""
    return (left @ A * A).sum(0) <= _NOTHING * (A * A).sum(0)


def _uncovered(A: Array, left: Array) -> Array:
    """The columns, with any combination that is constant within units in the place of one of them.

    Under ``0 + arm:visit`` no column is constant within a site, although their sum is.
    """
    sizes, axes = np.linalg.eigh(left[1:, 1:])
    A, constant, held = A / np.linalg.norm(A, axis=0), axes[:, sizes <= _NOTHING], _spanned(A, left)
    for _ in range(constant.shape[1] - held.sum()):
        weights = np.linalg.solve(A[1:], constant) * ~held[:, None]
        column, axis = np.unravel_index(np.abs(weights).argmax(), weights.shape)
        A[:, column], held[column] = A @ weights[:, axis] / weights[column, axis], True
    return A


def _left_over(rows: Rows, coding: Coding, factor: Factor, effects: bool) -> Array:
    """The cross-products of what each unit's own regression leaves of [1 X]."""
    group, ones = codes(rows, coding, factor), np.ones(rows.n)
    pairs = zip(coding.random, rows.random, strict=True)
    own = [t.Z.T for term, t in pairs if term.factor.name == factor.name and t.Z is not None]
    Z, total = np.vstack(own if effects and own else [ones]), np.zeros(())
    count = round(rows.n / _SLAB_ROWS) if worth_slabs(group, len(Z) * rows.X.shape[1]) else 1
    for some in slabs(group, count):
        columns = (column[some] for column in (ones, *rows.X.T))
        left = np.array([*residuals_within(columns, Z[:, some], group[some] - group[some].min())])
        total = total + left @ left.T
    return total


def _indexed(coding: Coding, factor: Factor, constant: Mask) -> Mask:
    """Columns in the index of one of the factor's latent processes, and in unit-level variables."""
    fixed, found = coding.fixed, np.zeros(len(constant), bool)
    own = [term.within for term in coding.random if term.factor.name == factor.name]
    index = {name for within in own if within is not None for name in within.index}
    places = {label: np.array(columns, int) + 1 for label, columns in fixed.terms.items()}
    outer = [fixed.variables[label] for label in places if constant[places[label]].all()]
    for label, columns in places.items():
        variables = set(fixed.variables[label])
        found[columns] = bool(variables & index) and variables <= index.union(*outer)
    return found
