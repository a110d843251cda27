"""Sending each response to a batch, where that gives ``lx.fit``'s answer, or to its own fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from longmix.arrays import Mask
from longmix.design import Design
from longmix.design.plan import needed
from longmix.errors import LongmixError
from longmix.formula.functions import BASES, UNIT_MEANS
from longmix.inference.methods import is_small_mmrm
from longmix.likelihood.fitting import is_linear_gaussian
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood
from longmix.likelihood.gaussian.many import batch_size, takes_gaps
from longmix.linalg.indexing import consecutive
from longmix.parallel import cut, map_jobs
from longmix.results.studies.many_fits import Fits
from longmix.studies.fits import Failure, Outcome, fit_alone, fit_together
from longmix.studies.recipe import Recipe

T = TypeVar("T")

# The most responses in a job: fitted one by one, and together (as a number, and in values).
ALONE = 16
_TOGETHER = 2_000
_TOGETHER_CELLS = 2**21
# This many responses with the same missing rows repay a design of their own.
_FEWEST_ALIKE = 3
# A model is refused as a whole only if this many responses fail on their own rows too.
_PROBES = 3


@dataclass(frozen=True, eq=False)
class Shared:
    """What the responses have in common."""

    recipe: Recipe
    frame: pd.DataFrame
    missing: Mask | None = None
    """The rows that no response has."""
    template: Design | None = None

    def suits(self, outcome: Outcome) -> bool:
        """Whether the template is the design that this response would get by itself."""
        own = outcome.name not in self.recipe.columns
        return own and _key(outcome.column.missing) == _key(self.missing)


def fit_all(
    recipe: Recipe,
    frame: pd.DataFrame,
    outcomes: Sequence[Outcome],
    n_jobs: int | None = 1,
    label: str = "",
) -> tuple[list[Fits], list[Failure], Design | None]:
    """Every response's fit or failure, and the design that they share, if they do."""
    shared = _shared(recipe, frame, outcomes)

    def run(function: Any, pieces: list[list[Outcome]]) -> list[Any]:
        sizes = [len(piece) for piece in pieces]
        found = map_jobs(function, pieces, shared, n_jobs=n_jobs, label=label, sizes=sizes)
        return [item for items in found for item in items]

    found = run(_together, _batches(shared, outcomes))
    done = {place for fits in found for place in fits.places.tolist()}
    found += run(_alone, _pieces([x for x in outcomes if x.place not in done], ALONE))
    failures = [item for item in found if isinstance(item, Failure)]
    return [item for item in found if isinstance(item, Fits)], failures, shared.template


def batching(recipe: Recipe, template: Design) -> tuple[bool, bool]:
    """Whether responses can be fitted together, and whether each may then lack its own rows."""
    plain = recipe.df in (None, "satterthwaite", "asymptotic") and recipe.vcov in (None, "model")
    if recipe.hold or not (plain and recipe.shares_design and is_linear_gaussian(template)):
        return False, False
    likelihood = GaussianLikelihood(template)
    if recipe.df is None and is_small_mmrm(likelihood.model):
        return False, False
    if recipe.contrast is not None and len(recipe.hypotheses(likelihood.model)[0]) > 1:
        return False, False
    # Knots, scales and units' means are learnt from the rows used, so they move with the gaps.
    nodes = (node for node in needed(recipe.plan.predictors()) if node.text not in recipe.bases)
    learnt = any(node.calls("scale", *BASES, *UNIT_MEANS) for node in nodes)
    return batch_size(likelihood) > 0, takes_gaps(likelihood) and not learnt


def _shared(recipe: Recipe, frame: pd.DataFrame, outcomes: Sequence[Outcome]) -> Shared:
    if not recipe.shares_design:
        return Shared(recipe, frame)
    masks = [outcome.column.missing for outcome in outcomes]
    gaps = [mask for mask in masks if mask is not None]
    missing = reduce(np.logical_and, gaps) if len(gaps) == len(masks) else None
    try:
        return Shared(recipe, frame, missing, recipe.template(frame, missing))
    except LongmixError:
        # The fault may lie in rows that some responses lack.
        shared = Shared(recipe, frame)
        if len(outcomes) > _PROBES and len(set(map(_key, masks))) == 1:
            _refuse_if_alike(_alone(list(outcomes[:_PROBES]), shared))
        return shared


def _refuse_if_alike(found: Sequence[Fits | Failure]) -> None:
    errors = [item.error for item in found if isinstance(item, Failure)]
    if len(errors) == len(found) and len(set(map(str, errors))) == 1:
        raise errors[0] from None


def _batches(shared: Shared, outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """Sets of responses that can share a design."""
    recipe = shared.recipe
    together, gaps = batching(recipe, shared.template) if shared.template else (False, False)
    if not together:
        return []
    groups: dict[bytes, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.column.kind == "number" and outcome.name not in recipe.columns:
            groups.setdefault(b"" if gaps else _key(outcome.column.missing), []).append(outcome)
    most = min(_TOGETHER, max(_TOGETHER_CELLS // len(shared.frame), ALONE))
    worthwhile = (group for group in groups.values() if len(group) >= _FEWEST_ALIKE)
    return [piece for group in worthwhile for piece in _pieces(group, most)]


def _together(outcomes: list[Outcome], shared: Shared) -> list[Fits]:
    recipe, template, first = shared.recipe, shared.template, outcomes[0].column.missing
    assert template is not None
    if not shared.suits(outcomes[0]) and all(
        _key(outcome.column.missing) == _key(first) for outcome in outcomes
    ):
        try:
            own = recipe.template(shared.frame, first)
        except LongmixError:
            return []
        if not batching(recipe, own)[0]:
            return []
        template = own
    return [fit_together(outcomes, recipe, template)]


def _alone(outcomes: list[Outcome], shared: Shared) -> list[Fits | Failure]:
    recipe, frame, template = shared.recipe, shared.frame, shared.template
    return [fit_alone(x, recipe, frame, template if shared.suits(x) else None) for x in outcomes]


def _key(missing: Mask | None) -> bytes:
    return b"" if missing is None or not missing.any() else np.packbits(missing).tobytes()


def _pieces(items: list[T], most: int) -> list[list[T]]:
    return [items[some] for some in consecutive(cut(len(items), most))]
