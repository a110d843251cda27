"""A user's contrast, in any of its forms, as estimable functions of the working coefficients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, as_floats
from longmix.errors import ModelError, listing
from longmix.inference.constraints import parse_constraints, unknown_coefficient
from longmix.inference.wald import independent_rows
from longmix.likelihood.model import Model, for_each_mean

_FORMS = 'text such as "a - b = 0", a dict of weights by coefficient, or a matrix'


def read_contrast(model: Model, contrast: Any, null: Any = None) -> tuple[Array, Array]:
    """L, (r, P), and c, for L beta = c."""
    fixed, means = model.coding.fixed, model.means
    lead = int(fixed.centre is not None)
    names = [f"{n}[{mean}]" for mean in means for n in fixed.all_names] or fixed.all_names[lead:]
    rows, values = _rows(_with_terms(model, contrast, names), names, model.coefficient_names)
    if null is not None:
        shift = _numbers(null, f"null= must be a number, or {len(rows)} of them")
        if shift.shape not in ((), (len(rows),)):
            raise ModelError(f"null= has {shift.size} values for {len(rows)} rows of the contrast.")
        values = values + shift
    if not (np.isfinite(rows).all() and np.isfinite(values).all()):
        raise ModelError("The contrast has a weight or value that is missing or infinite.")
    if not (len(rows) and rows.any(1).all()):
        raise ModelError(f"Every row of a contrast needs a coefficient in it. Give {_FORMS}.")
    written = np.pad(rows.reshape(len(rows), len(means) or 1, -1), ((0, 0), (0, 0), (lead, 0)))
    if not model.coding.estimable(written).all():
        raise ModelError(
            f"The contrast is not estimable: the data cannot separate {listing(fixed.dropped)} "
            "from other columns, and the contrast depends on how they would be separated. Test "
            "another combination, or take what is redundant out of the formula."
        )
    L = written[..., list(fixed.kept)].reshape(len(rows), -1) @ model.basis
    kept = independent_rows(L)
    implied = np.linalg.lstsq(L[kept].T, L.T)[0].T @ values[kept] if len(kept) < len(L) else values
    if not np.allclose(implied, values, rtol=1e-6, atol=1e-9 * np.abs(values).max()):
        raise ModelError("The rows of the contrast contradict one another. Remove one of them.")
    return L[kept], values[kept]


def _with_terms(model: Model, contrast: Any, names: Sequence[str]) -> Any:
    """The contrast, with a term's name, in any order of its factors, as its coefficients."""
    if isinstance(contrast, list | tuple):
        return [_with_terms(model, x, names) if isinstance(x, str) else x for x in contrast]
    if not isinstance(contrast, str) or contrast.strip() in names:
        return contrast
    fixed = model.coding.fixed
    term = next((x for x in fixed.terms if _factors(x) == _factors(contrast)), None)
    if term is None or not fixed.terms[term]:
        return contrast
    own = for_each_mean(tuple(fixed.names[j] for j in fixed.terms[term]), model.means)
    factors = set(fixed.factors.get(term, ()))
    if above := [x for x, more in fixed.factors.items() if factors and factors < set(more)]:
        raise ModelError(
            f"{term} is part of {above[0]}, so its coefficients are its effect only where the "
            f"rest of {above[0]} is at zero or the reference level. To test that, list them: "
            f"{listing(map(repr, own))}. Or name the interaction, or use a fit's anova()."
        )
    return ", ".join(own)


def _factors(term: str) -> list[str]:
    return sorted(term.replace(" ", "").split(":"))


def _rows(contrast: Any, names: Sequence[str], shown: Sequence[str]) -> tuple[Array, Array]:
    """Weights on ``names``, which include redundant columns. A matrix has those ``shown``."""
    if isinstance(contrast, str):
        return parse_constraints(contrast, names)
    if isinstance(contrast, list | tuple) and contrast and all(map(_is_named, contrast)):
        pieces = [_rows(piece, names, shown) for piece in contrast]
        return np.vstack([L for L, _ in pieces]), np.concatenate([c for _, c in pieces])
    if isinstance(contrast, pd.DataFrame) and not isinstance(contrast.columns, pd.RangeIndex):
        shown = list(contrast.columns)
    elif _is_named(contrast):
        shown, contrast = list(contrast.keys()), [weight for _, weight in contrast.items()]
    weights = np.atleast_2d(_numbers(contrast, f"A contrast must be {_FORMS}"))
    if weights.ndim != 2 or weights.shape[1] != len(shown):
        raise ModelError(
            f"The contrast has shape {weights.shape}, but needs a column for each of the "
            f"{len(shown)} coefficients: {listing(shown)}."
        )
    rows, places = np.zeros((len(weights), len(names))), {n: j for j, n in enumerate(names)}
    for name, column in zip(shown, weights.T, strict=True):
        if name not in places:
            raise unknown_coefficient(name, names)
        rows[:, places[name]] += column
    return rows, np.zeros(len(rows))


def _is_named(contrast: Any) -> bool:
    if isinstance(contrast, pd.Series):
        return not isinstance(contrast.index, pd.RangeIndex)
    return isinstance(contrast, str | Mapping)


def _numbers(values: Any, rule: str) -> Array:
    if (numbers := as_floats(values)) is None:
        raise ModelError(f"{rule}, not {str(values)[:80]}.")
    return numbers
