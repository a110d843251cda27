"""The scales, polynomials and splines that stated coefficients refer to.

A fit learns them from its rows. Learnt again at each size of a study, they would change what the
coefficients mean: poly()'s columns shrink with the square root of the number of rows.
"""

from contextlib import suppress

import pandas as pd

from longmix.design import build
from longmix.design.plan import names_in, needed
from longmix.design.table import Learnt
from longmix.errors import LongmixError, ModelError
from longmix.formula import Node
from longmix.formula.functions import BASES, UNIT_MEANS, option
from longmix.studies.scenario import Truth, coded


def fixed_bases(truth: Truth, table: pd.DataFrame | None, one_size: bool) -> Learnt:
    """As a fit of the table learns them, or else its covariates. Generated rows fix none."""
    nodes = [node for node in needed(truth.plan.measured()) if _is_learnt(node)]
    of_response = [node for node in nodes if truth.response in names_in(needed([node]))]
    if means := [node for node in of_response if node.calls(*UNIT_MEANS)]:
        raise ModelError(
            f"{means[0].text} depends on responses that are yet to be drawn. Use the lag itself."
        )
    nodes, design = [node for node in nodes if not node.calls(*UNIT_MEANS)], None
    if nodes and table is not None:
        with suppress(LongmixError):
            design = build(truth.spec, table)
    if of_response and design is None:
        raise ModelError(
            f"{of_response[0].text} is learnt from responses that are yet to be drawn. State "
            "what it would learn (center= and scale=, raw=TRUE, or knots= and Boundary.knots=), or "
            "pass a pilot study's table, with its responses, as data=."
        )
    if table is None and not one_size and (polynomials := [x for x in nodes if x.calls("poly")]):
        raise ModelError(
            f"The columns of {polynomials[0].text} shrink as a study grows, so its coefficients "
            "have no fixed meaning. Add raw=TRUE, or pass the table that they refer to as data=."
        )
    if table is None or not nodes:
        return {}
    learnt = (design or coded(truth, table)[0]).coding.learnt
    return {node.text: learnt[node.text] for node in nodes}


def _is_learnt(node: Node) -> bool:
    if node.calls("scale"):
        return any(option(node, name, True) is True for name in ("center", "scale"))
    if node.calls("poly"):
        return not option(node, "raw", False)
    if node.calls(*BASES):
        placed = "knots" in node.options or "df" not in node.options
        return not (placed and "Boundary.knots" in node.options)
    return node.calls(*UNIT_MEANS)
