"""How a design's grouping factors lie within one another."""

import numpy as np

from longmix.arrays import Codes
from longmix.design import Coding, Design, Factor, Rows
from longmix.linalg.panels import nests_in


def factors(coding: Coding) -> list[Factor]:
    """Those of the random terms and the residual, the one with fewest levels first."""
    owners = (*coding.random, coding.residual)
    found = {owner.factor.name: owner.factor for owner in owners if owner is not None}
    return sorted(found.values(), key=lambda factor: factor.size)


def codes(rows: Rows, coding: Coding, factor: Factor | None) -> Codes:
    """Each row's level. Without a factor, every row is its own."""
    if factor is None:
        return np.arange(rows.n)
    pairs = zip((*coding.random, coding.residual), (*rows.random, rows.residual), strict=True)
    return next(
        term.group for owner, term in pairs if owner and term and owner.factor.name == factor.name
    )


def crossed_pair(design: Design) -> tuple[Factor, Factor] | None:
    """The first factor and another that it does not hold, if there is one."""
    ordered = factors(design.coding)
    loose = (inner for inner in ordered[1:] if not _holds(design, ordered[0], inner))
    return next(((ordered[0], inner) for inner in loose), None)


def holders(design: Design, ordered: list[Factor]) -> list[int]:
    """The places of the factors that hold the last, given that the first holds all."""
    places = range(len(ordered) - 1)
    return [i for i in places if i == 0 or _holds(design, ordered[i], ordered[-1])]


def _holds(design: Design, outer: Factor, inner: Factor) -> bool:
    return all(design.parts.map(_nested, design.coding, outer, inner))


def _nested(rows: Rows, coding: Coding, outer: Factor, inner: Factor) -> bool:
    return nests_in(codes(rows, coding, inner), codes(rows, coding, outer))
