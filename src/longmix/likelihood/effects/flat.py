"""Whether the data determine the parts of random walks whose prior is flat."""

import numpy as np

from longmix.arrays import Array
from longmix.design import Design, Rows
from longmix.errors import IdentifiabilityError, listing
from longmix.likelihood.effects.system import Factored, System
from longmix.likelihood.model import Model, only_terms
from longmix.parallel import add_up

# At this log SD nothing is left of a walk but its flat part.
_VANISHED = -40.0
# A column with less than this share of its own is explained by others.
_OWN_SHARE = 1e-9


def check_flat_parts(model: Model, design: Design, fixed: bool = True) -> None:
    """Refuse flat parts that repeat one another or, if ``fixed``, the fixed effects."""
    numbers = [number for number, term in enumerate(model.coding.random) if term.has_flat_part]
    if not numbers:
        return
    names = listing(model.coding.random[number].text for number in numbers)
    lost, gram = add_up(design.parts.map(_unexplained, model, numbers))
    if lost:
        raise IdentifiabilityError(
            f"The data cannot determine the trend or level of {names}, whose prior is flat: a "
            'level has too few occasions, or two walks share a trend. Use model="rw1" for it.'
        )
    if fixed and np.linalg.eigvalsh(gram).min(initial=np.inf) < _OWN_SHARE * design.nobs:
        raise IdentifiabilityError(
            f"A fixed effect repeats the trend or level of {names}, which has a flat prior. Remove "
            "the linear term in an rw2's own index, and leave out constr=FALSE."
        )


def _unexplained(rows: Rows, model: Model, numbers: list[int]) -> tuple[int, Array]:
    """How many flat parts are undetermined, and X'X after regression on them."""
    system = System(*only_terms(model, rows, numbers))
    # An ordinal model's cut points take the place of an intercept.
    X = np.vstack([rows.X.T, np.ones((int(model.family.support == "ordinal"), rows.n))])
    with np.errstate(all="ignore"):
        priors = system.at(np.full((1, system.q), _VANISHED), np.ones(1))
        factor = Factored(system, priors, system.cross.values(np.ones((1, 1, 1, rows.n)))).factor
        explained = factor.forward(system.collect(X[None, :, None])).gram[0]
    flat = np.concatenate([prior.sets[-1].unknowns.ravel() for prior in system.priors])
    lost = ~(factor.log_pivots()[0, flat] > np.log(_OWN_SHARE))
    return int(lost.sum()), X @ X.T - explained
