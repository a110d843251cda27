"""A model and its tests, ready to be applied to any response."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array, Mask
from longmix.design import Design, Spec, build, used_columns
from longmix.design.plan import Plan, names_in, needed, read_spec
from longmix.design.response import coded_response, learn_response
from longmix.design.source import Source
from longmix.design.table import Learnt, Table
from longmix.errors import LongmixError
from longmix.formula import Node, quote
from longmix.formula.functions import ELEMENTWISE
from longmix.inference.contrasts import read_contrast
from longmix.likelihood.chart import Chart
from longmix.likelihood.estimate import Estimate
from longmix.likelihood.fitting import (
    check_converged,
    checked_hold,
    checked_maximum,
    first_that_fits,
    is_linear_gaussian,
    likelihood_for,
    listed_structures,
)
from longmix.likelihood.identifiability import check_identified
from longmix.likelihood.model import Model
from longmix.parallel import LocalChunks
from longmix.studies.response import placeholder

_TILDE = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(~)""")


@dataclass(frozen=True, eq=False)
class Recipe:
    """``lx.fit``'s arguments, less the response's values, which take the place of ``stand_in``."""

    spec: Spec
    """Its ``residual`` may be a list of structures."""
    stand_in: str
    method: str | None = None
    quadrature: int | str = "auto"
    hold: Mapping[str, float] | None = None
    df: str | None = None
    vcov: str | None = None
    contrast: Any = None
    """One hypothesis to test in place of every coefficient."""
    bases: Learnt = field(default_factory=dict)
    """Scales, polynomials and splines that every fit takes as they are."""

    def __post_init__(self) -> None:
        checked_hold(self.hold)
        listed_structures(self.spec.residual)

    @cached_property
    def columns(self) -> list[str]:
        """Those that the model reads, other than the response."""
        specs = (replace(self.spec, residual=structure) for structure in self._structures)
        names = (name for spec in specs for name in used_columns(spec))
        return [name for name in dict.fromkeys(names) if name != self.stand_in]

    @cached_property
    def plan(self) -> Plan:
        return read_spec(self._first)

    @cached_property
    def shares_design(self) -> bool:
        """Whether the response is a row's own value, or a function of it, and no predictor."""
        response, stand_in = self.plan.formula.response, self.stand_in
        nodes = list(needed(list(response)))
        return (
            len(response) == 1
            and names_in(nodes) == [stand_in]
            and all(node.kind != "call" or node.calls(*ELEMENTWISE) for node in nodes)
            and stand_in not in names_in(needed(self.plan.predictors()))
        )

    def template(self, frame: pd.DataFrame, missing: Mask | None) -> Design:
        """The design for any response that lacks just these rows. It checks the model too."""
        y = placeholder(self.plan.support, len(frame))
        y = y if missing is None else np.where(missing, np.nan, y)
        spec = replace(self._first, formula=self._formula(self.stand_in), event=None)
        design = build(spec, _with(frame, {self.stand_in: y}), self.bases)
        model = likelihood_for(design, self.method, self.quadrature).model
        if not model.means:
            Chart(model, self.hold or {})
        if is_linear_gaussian(design) and len(self._structures) == 1:
            check_identified(model, design, self.hold)
        return design

    def estimate(
        self, frame: pd.DataFrame, name: str, values: Any, template: Design | None
    ) -> Estimate:
        """What ``lx.fit`` finds or raises. A template must be for the same missing rows."""
        bare = self.plan.formula.response_text == self.stand_in and "`" not in name
        spec = replace(self.spec, formula=self._formula(name)) if bare else self.spec

        def attempt(structure: str | None) -> Estimate:
            own, design = replace(spec, residual=structure), None
            if template and bare and structure == self._first.residual:
                design = _responding(template, own, name, values)
            columns = {name: values, self.stand_in: values}
            design = design or build(own, _with(frame, columns), self.bases)
            likelihood = likelihood_for(design, self.method, self.quadrature)
            return checked_maximum(likelihood, checked_hold(self.hold))

        found = first_that_fits(spec.residual, attempt)
        check_converged(found)
        return found

    def hypotheses(self, model: Model) -> tuple[Array, Array]:
        """L and c, for L beta = c in working coefficients."""
        if self.contrast is None:
            return model.basis, np.zeros(len(model.basis))
        return read_contrast(model, self.contrast)

    @property
    def _structures(self) -> Sequence[Any]:
        return listed_structures(self.spec.residual)

    @property
    def _first(self) -> Spec:
        return replace(self.spec, residual=self._structures[0])

    def _formula(self, response: str) -> str:
        return with_response(self.spec.formula, quote(response))


def with_response(formula: str, response: str) -> str:
    """A formula that is known to parse, with another left-hand side."""
    tilde = next(found.start() for found in _TILDE.finditer(formula) if found[1])
    return f"{response} {formula[tilde:]}"


def _with(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return frame


def _responding(template: Design, spec: Spec, name: str, values: Any) -> Design | None:
    """The template with a real response; None if it is suspect, for ``build`` to say why."""
    coding, rows, node = template.coding, template.rows, Node("name", name, name)
    formula = replace(coding.plan.formula, response=(node,), response_text=name)
    plan, own = replace(coding.plan, formula=formula), pd.Series(values[template.kept])
    try:
        table = Table.read(Source({name: own}, rows.index))
        response = learn_response(LocalChunks((table,)), plan, {}, spec.event)
        y, _ = coded_response(table, plan, {}, response, rows.trials)
    except LongmixError:
        return None
    if not np.ptp(y if rows.trials is None else y / rows.trials) > 1e-50:
        return None
    coding = replace(coding, spec=spec, plan=plan, response=response)
    return replace(template.with_response(y), coding=coding)
