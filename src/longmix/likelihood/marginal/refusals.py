"""Models and data that have no marginal likelihood to maximise, each refused with its reason."""

from typing import TYPE_CHECKING

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Cholesky
from longmix.design import Design, Rows
from longmix.errors import DataError, IdentifiabilityError, ModelError, listing
from longmix.families import CHANCES, Family
from longmix.likelihood.estimate import Constraint
from longmix.likelihood.identifiability import is_binary
from longmix.likelihood.marginal.surface import Climber, Surface
from longmix.likelihood.model import Model
from longmix.parallel import add_up

if TYPE_CHECKING:
    from longmix.likelihood.marginal.starts import Outline

MOST_CATEGORIES = 40
MOST_MIXED_CATEGORIES = 10
"""Of a multinomial response, without and with random effects."""


def check_pairings(design: Design, family: Family, seen: "Outline") -> None:
    coding, name = design.coding, design.coding.response.name
    if coding.spec.dispersion is not None and family.dispersion is None:
        raise ModelError(
            f"dispersion= does not apply to family={family.name!r}, whose mean fixes its variance. "
            'For overdispersed counts use family="negbin".'
        )
    if (family.inflated or family.dispersion is not None) and is_binary(family, design):
        extra = "zero_inflation=" if family.inflated else f"family={family.name!r}"
        raise ModelError(
            f"{extra} needs several trials a row, but {name} is binary, so its mean fixes its "
            'whole distribution. Use a plain family="binomial".'
        )
    structured = [term.text for term in coding.random if term.within is not None]
    if family.support == "nominal" and structured:
        raise ModelError(
            f"{structured[0]} cannot be used with family={family.name!r}, which has a predictor "
            "for each category. Use a term such as (time | id), or fit each category as a binary "
            "outcome."
        )
    most = MOST_MIXED_CATEGORIES if coding.random else MOST_CATEGORIES
    if family.support == "nominal" and len(seen.shares) > most:
        raise ModelError(
            f"{name} has {len(seen.shares)} categories, and each but the first would get its own "
            f"{'random' if coding.random else 'fixed'} effects. The limit is {most}: merge some, "
            'or, if they are ordered, use family="ordinal".'
        )
    if family.support == "real" and family.link.only_positive and seen.mean <= 0:
        raise DataError(
            f"link={family.link.name!r} gives only positive means, but the mean of {name} is "
            f'{seen.mean:.4g}. Use link="identity".'
        )


def check_separation(plain: Surface, x: Array, value: float, weight: float) -> None:
    """Refuse fixed effects that predict every response, given a rough fit without random ones."""
    if plain.model.family.support not in CHANCES or not value < 0.2 * weight:
        return
    model = plain.model
    terms = {k: v for k, v in model.coding.fixed.terms.items() if k != "Intercept" and v}
    p = len(model.coding.fixed.names)

    def separates(kept: list[str]) -> bool:
        dropped = [place for term in terms if term not in kept for place in terms[term]]
        L = model.basis[[first + place for first in range(0, plain.lead, p) for place in dropped]]
        constraint = Constraint(contrast=(L, np.zeros(len(L))) if dropped else None)
        return _reaches_certainty(Climber(plain, constraint), x)

    kept = list(terms)
    if not (kept and separates(kept)):
        return
    kept = next(([term] for term in kept[:30] if separates([term])), kept)
    for term in reversed(kept.copy()) if len(kept) > 1 else ():
        if separates(rest := [other for other in kept if other != term]):
            kept = rest
    raise DataError(
        f"{listing(kept)} {'together predict' if kept[1:] else 'predicts'} every value of "
        f"{model.coding.response.name} exactly (complete separation), so the coefficients are "
        f"infinite. Leave {'one of them' if kept[1:] else 'it'} out, or use lx.bayes, whose priors "
        "keep them finite."
    )


def _reaches_certainty(climber: Climber, x: Array) -> bool:
    """Whether climbing finds a direction along which every response's probability tends to one."""
    model, P, point = climber.model, climber.surface.lead, climber.point(x)

    def stretched(factor: float) -> tuple[Array, float]:
        far = factor * climber.x(point)
        far[P:] = model.working(factor * model.natural(far[None, P:] / factor))[0]
        return climber.point(far), climber.surface.at(far, 1).value

    for _ in range(20):
        found = climber.climb(point, 1, 1e-10, "exact", "exact", most_steps=8)
        point = found.point
        if stretched(1e6)[1] < 1e-9:
            return True
        # Across a narrow gap, doubling is faster than steps of bounded length.
        further, value = stretched(2)
        if value < found.value - 1e-6:
            point = further
        elif found.converged:
            break
    return False


def check_varies_within(model: Model, design: Design, constraint: Constraint) -> None:
    """Refuse a random intercept for categories that never differ within a level."""
    if model.family.support not in CHANCES:
        return
    for number, (block, term) in enumerate(zip(model.terms, model.coding.random, strict=True)):
        plain = isinstance(block, Cholesky) and term.columns.names[0] == "Intercept"
        if not plain or block.parameters[0].name in constraint.hold:
            continue
        varies, repeated = add_up(design.parts.map(_variation, number))
        if varies:
            continue
        name, factor = model.coding.response.name, term.factor.name
        cause = (
            f"{name} never changes within a level of {factor}, so the likelihood rises for ever "
            f"with it. Keep one row for each {factor}, and remove {term.text}"
            if repeated
            else f"each level of {factor} has a single categorical value of {name}, which cannot "
            f"be overdispersed. Remove {term.text}"
        )
        raise IdentifiabilityError(
            f"These data cannot identify {block.parameters[0].name}: {cause}."
        )


def _variation(rows: Rows, term: int) -> tuple[int, int]:
    """Whether any level has different outcomes, and whether any has several."""
    assert rows.y is not None
    group, y = rows.random[term].group, rows.y
    if rows.trials is not None:
        if ((y > 0) & (y < rows.trials)).any():
            return 1, 1
        y = (y > 0).astype(float)
    one = np.zeros(group.max() + 1)
    one[group] = y
    if (one[group] != y).any():
        return 1, 1
    return 0, int(np.bincount(group, rows.trials).max() > 1)


def nowhere(model: Model, constraint: Constraint) -> Exception:
    """The error for a search that found no point with a likelihood."""
    if constraint.hold:
        return ModelError(
            f"The model has no likelihood at the held values of {listing(constraint.hold)}. "
            "Change them."
        )
    family, name = model.family, model.coding.response.name
    if family.has_usual_link:
        return DataError(
            f"No starting values give {name} a likelihood. Check "
            "that it varies within units, and that any offset is on the scale of the link."
        )
    return DataError(
        f"No starting values give every row of {name} a possible "
        f"mean under link={family.link.name!r}. Include an intercept, check that any offset is "
        f"on the scale of the link, or use link={family.links[0]!r}."
    )
