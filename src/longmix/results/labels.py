"""Labels for models, contrasts and tables of random effects."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.covariance import Sites
from longmix.design import Within
from longmix.errors import listing
from longmix.likelihood.model import Model
from longmix.results.base import Result, state_of

_OPTIONS = ("family", "link", "residual", "dispersion", "zero_inflation", "weights")


def effect_index(levels: pd.Index, effects: Sequence[str]) -> pd.Index:
    """A row a level, or a row for each level and term where there are several."""
    if len(effects) == 1:
        return levels
    return pd.MultiIndex.from_product([levels, effects], names=[levels.name, "term"])


def occasion_labels(within: Within, sites: Sites) -> pd.Index:
    """The index's own values at some sites, which may lie between the observed occasions."""
    name, axis, listed = ",".join(within.index), within.axis, within.structure.occasions.labels
    if listed and sites.occasion is not None and (sites.occasion >= 0).all():
        return pd.Index(listed, name=name, tupleize_cols=False)[sites.occasion]
    if axis is None:
        return pd.Index(sites.position[0].astype(int), name="row")
    values = sites.position * axis.step + np.array(axis.origin)[:, None]
    if axis.levels is not None:
        return pd.Index(axis.levels, name=name)[np.rint(values[0]).astype(int)]
    values = values.astype(int) if (values == np.rint(values)).all() else values
    labels = values[0] if len(values) == 1 else list(zip(*values.tolist(), strict=True))
    return pd.Index(labels, name=name, tupleize_cols=False)


def labels_of(results: Sequence[Result]) -> list[str]:
    """Each formula, with the options in which the models differ."""
    specs = [state_of(result).model.coding.spec for result in results]
    differing = [name for name in _OPTIONS if len({getattr(spec, name) for spec in specs}) > 1]
    labels = []
    for spec in specs:
        stated = {name: getattr(spec, name) for name in differing if getattr(spec, name)}
        words = [
            x if name in ("family", "residual") else f"{name}={x}" for name, x in stated.items()
        ]
        labels.append(", ".join([spec.formula, *words]))
    counts = Counter(labels)
    return [f"{x} [{i}]" if counts[x] > 1 else x for i, x in enumerate(labels, 1)]


def contrast_label(contrast: Any, otherwise: str) -> str:
    """A contrast as it was typed, or ``otherwise`` if it was not given as text."""
    texts = contrast if isinstance(contrast, list | tuple) else [contrast]
    return ", ".join(texts) if all(isinstance(text, str) for text in texts) else otherwise


def left_out_note(model: Model, effects: Sequence[str], fixed: Array) -> str:
    """What one factor's own coefficients lack of a unit's line; ``fixed`` is ``fixed_parts``."""
    notes = []
    if bare := [effect for effect, row in zip(effects, fixed, strict=True) if not row.any()]:
        notes.append(
            f"No fixed coefficient matches {listing(bare)}: only the random part is shown."
        )
    if len(model.ordinary_terms[0]) < len(model.terms) or not fixed.any(0).all():
        notes.append("Other terms are left out: `predict` gives a unit's whole line.")
    return " ".join(notes)
