"""The hypotheses of type 2 and type 3 tests, which no choice of reference levels changes.

Each term is first given a column for every combination of its levels, as if nothing were
redundant. Those columns are written in terms of the fit's, and the rest is linear algebra.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from longmix.arrays import Array, Mask
from longmix.design import Block, Coding, Within
from longmix.design.table import bare
from longmix.design.table import places as label_places
from longmix.design.written import factor_width, levels_key
from longmix.inference.columns import written_columns

Monomial = frozenset[tuple[str, int]]
"""A product of factors' columns, none of them a reference level's."""


@dataclass(frozen=True, eq=False)
class Terms:
    """Every term's full set of columns."""

    columns: dict[str, Array]
    """On the kept written columns, each of which is scaled to a mean square of one."""
    sizes: dict[str, Array]
    """What the columns' lengths would be without cancellation."""
    later: dict[str, Mask]
    """The columns that are not at a serial structure's first occasion."""
    factors: dict[str, frozenset[str]]
    categorical: frozenset[str]
    scaled: Array
    """The scaled written columns in terms of the working ones."""
    lead: int
    """1 if a column of ones, for an ordinal model's cut points, precedes the working ones."""
    means: int

    def hypothesis(self, term: str, kind: int) -> Array:
        """Rows on the working coefficients. A multinomial model has a copy for each mean."""
        if (own := self._own_columns.get(term)) is not None:
            L = self._written[own]
        else:
            L = self._type_2(term) if kind == 2 else self._type_3(term)
        L = _orthonormal(L, L @ self.scaled @ self.columns[term], self.later[term])
        return np.kron(np.eye(self.means), L[:, self.lead :]).astype(float)

    @cached_property
    def _written(self) -> Array:
        """The scaled written coefficients in terms of the working ones."""
        return np.linalg.inv(self.scaled).astype(float)

    @cached_property
    def _own_columns(self) -> dict[str, Mask]:
        """The written columns of each term that shares none, and that no other term contains.

        Either type tests just their coefficients, which spares most covariates a P^3 solution.
        """
        used = {t: np.abs(self._joined([t])).max(1, initial=0) > 1e-9 for t in self.factors}
        shared = np.sum(list(used.values()), axis=0) > 1
        return {
            term: used[term]
            for term, own in self.factors.items()
            if not (used[term] & shared).any() and not any(own < x for x in self.factors.values())
        }

    def _type_2(self, term: str) -> Array:
        """What the term's columns add, by least squares, to all that do not contain it.

        Weighting rows by the fitted covariance would let the data choose the hypothesis, which
        makes the test liberal in small samples.
        """
        own = self.factors[term]
        others = _span(self._joined([t for t in self.factors if not own <= self.factors[t]]))
        added = self._joined([term])
        added = _span(added - others @ (others.T @ added))
        return np.linalg.qr(self.scaled @ np.hstack([others, added]))[0].T[others.shape[1] :]

    def _type_3(self, term: str) -> Array:
        """Estimable contrasts of the term, weighted equally over factors that it is crossed with.

        They involve only the term and those that contain it, and are orthogonal to the
        contrasts that involve only the latter.
        """
        own = self.factors[term]
        above = [
            t for t, more in self.factors.items() if own < more and more - own <= self.categorical
        ]
        others = [t for t in self.factors if t != term and t not in above]
        wide, narrow = (_complement(self._joined(terms)) for terms in (others, [*others, term]))
        added = _span(wide - narrow @ (narrow.T @ wide))
        G = np.hstack([self.columns[t] for t in (term, *above)])
        added = added - narrow @ np.linalg.lstsq(G.T @ narrow, G.T @ added)[0]
        return added.T @ self._written

    def _joined(self, terms: list[str]) -> Array:
        return np.hstack([self.scaled[:, :0], *(self.columns[t] / self.sizes[t] for t in terms)])


def expand(coding: Coding, means: int, origins: Mapping[str, Array]) -> Terms:
    """The terms of a model. A numeric factor is measured from its ``origins``, or else zero."""
    fixed, A = coding.fixed, written_columns(coding.fixed)
    lead, lengths = len(A) - len(fixed.names), np.linalg.norm(A, axis=0)
    written = [column for block in fixed.blocks for column in _columns(coding, block, {})]
    places = {monomial: j for j, monomial in enumerate({m: 0 for c in written for m in c})}
    kept = [0] * lead + list(fixed.kept)
    assert fixed.null_space is not None
    aliases = np.eye(len(written))[kept]
    aliases[:, sorted(set(range(len(written))).difference(kept))] = -fixed.null_space[kept]
    K = lengths[:, None] * aliases @ np.linalg.inv(_matrix(written, places))
    blocks = {label: _full_block(coding, label) for label in ["Intercept"] * lead + [*fixed.terms]}
    full = {t: _matrix(list(_columns(coding, b, origins)), places) for t, b in blocks.items()}
    return Terms(
        columns={t: K @ M for t, M in full.items()},
        sizes={t: np.linalg.norm(np.abs(K) @ np.abs(M), axis=0) + 1e-300 for t, M in full.items()},
        later={t: _later(coding, block) for t, block in blocks.items()},
        factors={t: frozenset(x.text for x in block.factors) for t, block in blocks.items()},
        categorical=frozenset(fixed.categorical),
        scaled=A / lengths,
        lead=lead,
        means=means,
    )


def _full_block(coding: Coding, term: str) -> Block:
    nodes = {node.text: node for node in coding.plan.formula.fixed.factors}
    factors = tuple(nodes[label] for label in coding.fixed.factors.get(term, ()))
    return Block(term, factors, (False,) * len(factors))


def _later(coding: Coding, block: Block) -> Mask:
    """Which of a block's columns come after the first occasion, where the model has an order."""
    within, later = coding.residual, np.ones(1, bool)
    for factor in block.factors:
        own = np.ones(factor_width(factor, coding.learnt), bool)
        levels = coding.learnt.get(levels_key(factor))
        if levels and within and within.axis and _is_time(within, bare(factor).text):
            order = within.axis.levels
            times = (
                label_places(pd.Index(levels.labels), order) if order else np.array(levels.labels)
            )
            own[np.argmin(times)] = False
        later = np.kron(own, later)
    return later


def _is_time(within: Within, name: str) -> bool:
    """Whether ``name`` is the index, and its order matters to the structure."""
    return within.structure.order_matters and within.index == (name,)


def _columns(
    coding: Coding, block: Block, origins: Mapping[str, Array]
) -> Iterator[dict[Monomial, float]]:
    """Each column of a block as a sum of monomials, the first factor varying fastest."""
    each: list[list[dict[tuple[str, int] | None, float]]] = []
    for factor, reduced in zip(block.factors, block.reduced, strict=True):
        label, width = factor.text, factor_width(factor, coding.learnt)
        own: list[dict] = [{(label, j): 1.0} for j in range(width)]
        if label in coding.fixed.categorical:
            own[0] = {None: 1.0} | {(label, j): -1.0 for j in range(1, width)}
        elif label in origins:
            own = [{(label, j): 1.0, None: -x} for j, x in enumerate(origins[label])]
        each.append(own[reduced:])
    for sums in product(*reversed(each)):
        yield {
            frozenset(key for key, _ in parts if key): prod(weight for _, weight in parts)
            for parts in product(*(one.items() for one in sums))
        }


def _matrix(columns: list[dict[Monomial, float]], places: dict[Monomial, int]) -> Array:
    """A shift of origin can bring in monomials that the model lacks; it cannot alter those."""
    M = np.zeros((len(places), len(columns)))
    for j, column in enumerate(columns):
        for monomial in column.keys() & places.keys():
            M[places[monomial], j] = column[monomial]
    return M


def _span(columns: Array) -> Array:
    """An orthonormal basis for columns whose natural length is one."""
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, sizes > 1e-9]


def _complement(columns: Array) -> Array:
    span = _span(columns)
    return np.linalg.qr(span, mode="complete")[0][:, span.shape[1] :]


def _orthonormal(L: Array, on_term: Array, later: Mask) -> Array:
    """The same hypothesis in rows that are orthonormal on the term's levels.

    Satterthwaite's df for several rows depend on which rows state the hypothesis. Leaving out the
    first occasion makes them changes from it, which are mmrm's rows under its usual coding.
    """
    if not len(L):
        return L
    if np.linalg.matrix_rank(on_term[:, later], 1e-8 * np.linalg.norm(on_term)) == len(L):
        on_term = on_term[:, later]
    return np.linalg.inv(np.linalg.qr(on_term.T).R.T) @ L
