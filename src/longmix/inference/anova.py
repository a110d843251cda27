"""An F test for each term."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array
from longmix.design import Block, Coding, Variable
from longmix.design.column import read_column
from longmix.design.table import inputs
from longmix.design.written import factor_width
from longmix.errors import ModelError, check_choice, listing, suggestion
from longmix.inference.hypotheses import expand
from longmix.inference.wald import FTest, Wald


def term_tests(wald: Wald, kind: Any, at: Any) -> tuple[dict[str, FTest], list[str]]:
    """Each term's test of type ``kind``, and sentences on what was tested."""
    check_choice("type", kind, (2, 3, "2", "3", "II", "III"))
    model, second = wald.estimate.model, kind in (2, "2", "II")
    coding, values = model.coding, _values(model.coding, at)
    terms = expand(coding, model.n_means, {} if second else _origins(coding, values))
    labels = [label for label, factors in terms.factors.items() if factors]
    hypotheses = {label: terms.hypothesis(label, 2 if second else 3) for label in labels}
    if second:
        notes = ["Type 2 tests: each term after all others that do not contain it."]
    else:
        notes = [_weighting(coding), *_held(coding, values)]
    if empty := [label for label, L in hypotheses.items() if not len(L)]:
        notes.append(f"Not estimable apart from the other terms: {listing(empty)}.")
    return wald.tests(hypotheses), notes


def _weighting(coding: Coding) -> str:
    """What type 3 tests. Equal weights need every column of the interactions averaged over."""
    fixed, widths = coding.fixed, Counter[str]()
    for block in fixed.blocks:
        sizes = (factor_width(x, coding.learnt) for x in block.factors)
        widths[block.term] += prod(n - less for n, less in zip(sizes, block.reduced, strict=True))
    factors = {term: set(own) for term, own in fixed.factors.items() if own}
    pairs = [
        (term, above)
        for above, more in factors.items()
        if len(fixed.terms.get(above, ())) < widths[above]
        for term, own in factors.items()
        if own < more and more - own <= set(fixed.categorical)
    ]
    note = "Type 3 tests: each term with the levels of other factors weighted equally"
    if not pairs:
        return f"{note}."
    terms, lacking = (listing(dict.fromkeys(each)) for each in zip(*pairs, strict=True))
    return (
        f"{note}, except {terms}. Empty cells or redundant columns in {lacking} leave equally "
        "weighted means not estimable, so the estimable contrasts orthogonal to the interaction "
        "are tested instead. To compare stated cells, use emmeans()."
    )


def _covariates(coding: Coding) -> dict[str, Variable]:
    """The numbers in the fixed effects, with those that are also used as factors."""
    nodes = [x for x in coding.plan.formula.fixed.factors if x.text not in coding.fixed.categorical]
    numeric, found = {node.text for node in inputs(nodes)}, {}
    for name, x in coding.variables.items():
        if x.fixed and x.levels is None:
            found[name] = x
        elif name in numeric:
            column = read_column(name, pd.Series(x.levels))
            if column.kind in ("number", "date"):
                values = column.numbers(name)
                mean = float(np.average(values, weights=x.counts))
                found[name] = replace(x, mean=mean, low=values.min(), high=values.max())
    return found


def _values(coding: Coding, at: Any) -> dict[str, float]:
    """Where covariates are held, if not at zero."""
    means = {name: x.mean for name, x in _covariates(coding).items() if x.mean is not None}
    if not isinstance(at, Mapping):
        check_choice("at", at, (None, "zero", "mean"))
        return means if at == "mean" else {}
    for name, value in at.items():
        if name not in means:
            raise ModelError(
                f"at= names {name!r}, which is no covariate. {suggestion(name, means)}"
            )
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ModelError(f"at= gives {name} the value {value!r}. It must be one number.")
    return means | {name: float(value) for name, value in at.items()}


def _origins(coding: Coding, values: dict[str, float]) -> dict[str, Array]:
    """The columns of each numeric factor, such as log(dose), at those values."""
    if not values:
        return {}
    fixed = coding.fixed
    row = {name: [x.levels[0]] for name, x in coding.variables.items() if x.levels}
    row |= {name: [value] for name, value in values.items()}
    interacting = _interacting(coding)
    nodes = [x for x in coding.plan.formula.fixed.factors if x.text in interacting]
    alone = (replace(fixed, blocks=(Block(x.text, (x,), (False,)),)) for x in nodes)
    columns = (replace(coding, fixed=one).written(row)[0] for one in alone)
    return {node.text: column for node, column in zip(nodes, columns, strict=True)}


def _interacting(coding: Coding) -> set[str]:
    """The numeric factors whose origin changes another term's test."""
    sets = {frozenset(factors) for factors in coding.fixed.factors.values() if factors}
    extra = {x for small in sets for large in sets if small < large for x in large - small}
    return extra.difference(coding.fixed.categorical)


def _held(coding: Coding, values: dict[str, float]) -> list[str]:
    factors = sorted(_interacting(coding))
    if values:
        terms = [term for term, own in coding.fixed.factors.items() if set(own) & set(factors)]
        used = {name for term in terms for name in coding.fixed.variables[term]}
        held = listing(f"{name} = {value:.6g}" for name, value in values.items() if name in used)
        return [f"Lower-order terms are tested at {held}."] if factors else []
    notes, covariates = [], _covariates(coding)
    for label in factors:
        note = f"Terms that interact with {label} are tested at {label} = 0"
        x = covariates.get(label)
        if x and x.low is not None and x.high is not None and not x.low <= 0 <= x.high:
            note += f", which lies outside the data ({x.low:.6g} to {x.high:.6g})"
        notes.append(f'{note}; at="mean" tests them at the mean.')
    return notes
