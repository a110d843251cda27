"""What a summary should say about the coding, and what deserves a warning."""

from collections.abc import Iterator

import numpy as np

from longmix.arrays import Array
from longmix.design.coding import Coding
from longmix.design.records import Rows, Within
from longmix.design.table import bare, label_text
from longmix.design.written import levels_key
from longmix.errors import listing, plural
from longmix.formula import quote
from longmix.parallel import Chunks, add_up


def notes(coding: Coding) -> Iterator[str]:
    references = {
        f"{bare(node).text} = {label_text(levels.labels[0])}": None
        for node in coding.plan.predictors()
        if (levels := coding.learnt.get(levels_key(node)))
    }
    if references:
        yield f"Reference {plural('level', len(references))}: {', '.join(references)}."
    name, categories = coding.response.name, coding.response.categories
    if categories and coding.support == "binomial":
        yield f"The event is {name} = {categories[1]}."
    elif categories and coding.support == "ordinal":
        yield f"The order of {name} is {' < '.join(categories)}."
    elif categories:
        yield f"The reference category is {name} = {categories[0]}."
    matrices = {
        "fixed effects": coding.fixed,
        "dispersion model": coding.dispersion,
        "zero-inflation model": coding.zero_inflation,
    }
    for part, columns in matrices.items():
        if columns is not None and columns.dropped:
            yield f"Dropped from the {part} as redundant: {listing(columns.dropped, 30)}."
    for within in (*(term.within for term in coding.random), coding.residual):
        if within is not None and within.structure.index == "grid":
            yield from _steps(within)


def _steps(within: Within) -> Iterator[str]:
    occasions, index = within.structure.occasions, within.index[0]
    assert within.axis is not None
    numeric, steps = within.axis.levels is None, np.diff(occasions.positions[0])
    one = f"One step of {within.text} is {occasions.scale:g} in {index}"
    if (steps == 1).all():
        if numeric and occasions.scale != 1:
            yield f"{one}."
        return
    apart = (
        f"{listing(map(label_text, occasions.labels))} are "
        f"{listing(f'{step:.0f}' for step in steps)} steps apart"
    )
    if numeric:
        head, _, tail = within.text.partition("(")
        visits = f"{head}({tail.replace(quote(index), f'factor({quote(index)})', 1)}"
        yield f"{one}, so {apart}. {visits} counts visits instead, as SAS and mmrm do."
    else:
        yield f"In {within.text}, categories that no row has count as steps, so {apart}."


def warnings(coding: Coding, parts: Chunks[Rows], n: int) -> Iterator[str]:
    """Random effects have mean zero, so one with no fixed counterpart forces that on the data."""
    centred = coding.fixed.centre is not None
    written = {*coding.fixed.names, "Intercept"} if centred else set(coding.fixed.names)
    for place, term in enumerate(coding.random):
        if written.issuperset(term.columns.names) or (term.within and term.within.structure.walk):
            continue
        # The fixed columns may span an effect under other names, as poly(t, 2) does t.
        left = add_up(parts.map(_products, place, centred))
        to_written = np.linalg.inv(term.columns.basis)
        outside = to_written.T @ (left[0] / n - left[1].T @ left[1] / n**2) @ to_written
        lacking = outside.diagonal() > 1e-6 * to_written.diagonal() ** 2
        for name in np.array(term.columns.names)[lacking].tolist():
            if name not in written:
                effect = "intercept" if name == "Intercept" else f"slope for {name}"
                yield (
                    f"{term.text} has a random {effect}, but the model has no fixed one, so its "
                    "mean is forced to zero and its variance absorbs the mean. Add the fixed "
                    "term unless that is meant."
                )


def _products(rows: Rows, place: int, centred: bool) -> tuple[Array, Array]:
    """Z'Z and X'Z, where X has the ones that cut points stand for."""
    Z = rows.random[place].Z
    assert Z is not None
    return Z.T @ Z, np.vstack([rows.X.T @ Z, Z.sum(axis=0)]) if centred else rows.X.T @ Z
