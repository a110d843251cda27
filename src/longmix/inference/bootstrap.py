"""The parametric bootstrap: responses drawn from one estimate, and models refitted to them."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.random import Generator

from longmix.arrays import Codes, Mask
from longmix.errors import ConvergenceError, ModelError
from longmix.likelihood.estimate import Estimate
from longmix.parallel import cut, map_jobs
from longmix.simulation import draw_design
from longmix.simulation.refitting import Refits, piece_size, refit

FEWEST_REPLICATES = 10
MOST_REPLICATES = 100_000


def check_replicates(n: object) -> None:
    if not (isinstance(n, Integral) and FEWEST_REPLICATES <= int(n) <= MOST_REPLICATES):
        raise ModelError(
            f"n={n!r} must be a number of replicates from {FEWEST_REPLICATES} to "
            f"{MOST_REPLICATES:,}."
        )


def replicate(
    estimates: Sequence[Estimate],
    count: int,
    rng: Generator,
    n_jobs: int | None,
    orders: Sequence[Codes | slice] = (slice(None),),
) -> list[Refits]:
    """Each model refitted to responses drawn from the first.

    ``orders`` gives the places of each model's rows among the first's.
    """
    otherwise = ', or use test="chisq" or a profile interval, which simulate nothing'
    estimates[0].design.check_single_rows("A bootstrap", otherwise)
    sizes = cut(count, min(map(piece_size, estimates)))
    pieces = list(zip(sizes, rng.spawn(len(sizes)), strict=True))
    found = map_jobs(
        _piece, pieces, estimates, orders, n_jobs=n_jobs, label="Bootstrap", sizes=sizes
    )
    by_model = zip(*found, strict=True)
    refits = [Refits(*map(np.concatenate, zip(*own, strict=True))) for own in by_model]
    if (good := np.all([own.ok for own in refits], axis=0).sum()) < count / 2:
        raise ConvergenceError(
            f"Only {good:,} of {count:,} bootstrap replicates could be fitted, so these data can "
            "barely support the model. Simplify it."
        )
    return refits


def failures(ok: Mask) -> list[str]:
    """A sentence on the replicates that were left out, if there were any."""
    if ok.all():
        return []
    return [f"{(~ok).sum():,} of {len(ok):,} replicates could not be fitted, and are left out."]


def _piece(
    piece: tuple[int, Generator], estimates: Sequence[Estimate], orders: Sequence[Codes | slice]
) -> list[Refits]:
    (count, rng), first = piece, estimates[0]
    Y = draw_design(first.model, first.design, first.beta, first.theta, rng, count)
    return [refit(estimate, Y[:, order]) for estimate, order in zip(estimates, orders, strict=True)]
