"""What a model learnt from its rows (levels, knots, scales), for a file that has none."""

from dataclasses import replace

import numpy as np
import pandas as pd

from longmix.covariance import Occasions
from longmix.design import Axis, Coding, Columns, Factor, Response, Spec, Variable, Within
from longmix.design.bases import Polynomial, Scale, Spline
from longmix.design.factors import Levels
from longmix.design.learning import random_term
from longmix.design.matrices import rotated_columns, without_intercept
from longmix.design.orthogonal import Rotation
from longmix.design.plan import Plan, needed, read_spec
from longmix.design.structures import checked_structure
from longmix.design.table import Learnt, bare, name_of
from longmix.design.written import lay_out, levels_key
from longmix.formula import Node, Structured, Terms
from longmix.formula.functions import UNIT_MEANS
from longmix.storage.absent import NoUnitMeans
from longmix.storage.archive import Record


def coding_record(coding: Coding, nobs: int) -> Record:
    learnt, nodes = coding.learnt, _expressions(coding.plan)
    levels = {node.text: learnt[levels_key(node)] for node in nodes if levels_key(node) in learnt}
    functions = [node for node in nodes if node.text in learnt and not node.calls(*UNIT_MEANS)]
    return {
        "categories": coding.response.categories,
        "groups": [{"name": name, "size": factor.size} for name, factor in coding.factors.items()],
        "variables": [_variable_record(variable) for variable in coding.variables.values()],
        "factors": [{"text": k, "levels": x.labels, "counts": x.counts} for k, x in levels.items()],
        "functions": [{"text": x.text, **_function_record(learnt[x.text])} for x in functions],
        "fixed": _columns_record(coding.fixed),
        "random": [
            {"columns": _columns_record(x.columns), "structure": _within_record(x.within, nobs)}
            for x in coding.random
        ],
        "residual": _within_record(coding.residual, nobs),
        "dispersion": _columns_record(coding.dispersion),
        "zero_inflation": _columns_record(coding.zero_inflation),
    }


def restored_coding(spec: Spec, record: Record) -> Coding:
    plan = read_spec(spec)
    learnt, sizes = _learnt(plan, record), {x["name"]: x["size"] for x in record["groups"]}
    factors = {name_of(group): _factor(group, sizes) for group in plan.groups()}
    random = []
    for typed, term in zip(plan.formula.random, record["random"], strict=True):
        columns = _columns(typed.effects, learnt, term["columns"])
        factor = factors[name_of(typed.group)]
        within = _within(typed.structured, factor, term["structure"]) if typed.structured else None
        random.append(random_term(typed, factor, columns, within))
    residual = None
    if plan.residual is not None:
        residual = _within(plan.residual, factors[name_of(plan.residual.group)], record["residual"])
    others = {"dispersion": plan.dispersion, "zero_inflation": plan.zero_inflation}
    dispersion, inflation = (
        None if terms is None else _columns(terms, learnt, record[name])
        for name, terms in others.items()
    )
    return Coding(
        spec=spec,
        response=Response(plan.formula.response_text, tuple(record["categories"])),
        fixed=_fixed(plan, learnt, record["fixed"]),
        random=tuple(random),
        residual=residual,
        dispersion=dispersion,
        zero_inflation=inflation,
        factors={name: factor for name, factor in factors.items() if factor.columns},
        variables={x["name"]: _variable(x) for x in record["variables"]},
        plan=plan,
        learnt=learnt,
    )


def _expressions(plan: Plan) -> list[Node]:
    return list(dict.fromkeys(needed(plan.measured())))


def _learnt(plan: Plan, record: Record) -> Learnt:
    nodes = {node.text: node for node in _expressions(plan)}
    learnt: Learnt = {text: NoUnitMeans() for text, x in nodes.items() if x.calls(*UNIT_MEANS)}
    learnt |= {x["text"]: _function(x) for x in record["functions"]}
    for x in record["factors"]:
        learnt[levels_key(nodes[x["text"]])] = Levels(tuple(x["levels"]), tuple(x["counts"]))
    return learnt


def _factor(group: tuple[Node, ...], sizes: dict[str, int]) -> Factor:
    if not group:
        return Factor("", (), pd.Index(["all"], dtype=object), 1)
    name = name_of(group)
    return Factor(name, tuple(bare(x).text for x in group), pd.Index([], name=name), sizes[name])


def _variable_record(x: Variable) -> Record:
    known = {"name": x.name, "in_fixed": x.fixed, "columns": x.sources}
    if x.levels is None:
        return known | {"mean": x.mean, "least": x.low, "greatest": x.high, "dates": x.dates}
    return known | {"levels": x.levels, "counts": x.counts}


def _variable(x: Record) -> Variable:
    known = x["name"], x["in_fixed"], tuple(x["columns"])
    if "levels" in x:
        return Variable(*known, levels=tuple(x["levels"]), counts=tuple(x["counts"]))
    return Variable(*known, mean=x["mean"], low=x["least"], high=x["greatest"], dates=x["dates"])


def _function_record(x: Scale | Polynomial | Spline | Axis) -> Record:
    match x:
        case Scale():
            return {"type": "scale", "centre": x.centre, "spread": x.spread}
        case Polynomial():
            recurrence = {"centre": x.centre, "alpha": x.alpha, "norm": x.norm}
            return {"type": "polynomial", "degree": x.width, **recurrence}
        case Spline():
            shape = {"knots": x.knots, "degree": x.degree, "natural": x.natural}
            return {"type": "spline", **shape, "coefficients": x.coefficients}
    return {"type": "history", **_axis_record(replace(x, observed=None))}


def _function(x: Record) -> Scale | Polynomial | Spline | Axis:
    match x["type"]:
        case "scale":
            return Scale(x["centre"], x["spread"])
        case "polynomial":
            return Polynomial(x["degree"], x["centre"], tuple(x["alpha"]), tuple(x["norm"]))
        case "spline":
            return Spline(x["knots"], x["degree"], x["coefficients"], x["natural"])
    return _axis(x)


def _axis_record(x: Axis) -> Record:
    return {"levels": x.levels, "observed": x.observed, "origin": x.origin, "step": x.step}


def _axis(x: Record) -> Axis:
    levels = None if x["levels"] is None else tuple(x["levels"])
    return Axis(levels, x["observed"], tuple(x["origin"]), x["step"])


def _columns_record(x: Columns | None) -> Record | None:
    if x is None:
        return None
    standardising = {"shift": x.shift, "transforms": x.steps, "null_space": x.null_space}
    return {"names": x.all_names, "kept": x.kept, **standardising}


def _columns(terms: Terms, learnt: Learnt, x: Record) -> Columns:
    rotation = Rotation(tuple(x["kept"]), tuple(x["transforms"]), x["null_space"])
    found = rotated_columns(terms, lay_out(terms, learnt), learnt, x["shift"], rotation)
    return replace(found, null_space=x["null_space"])


def _fixed(plan: Plan, learnt: Learnt, x: Record) -> Columns:
    if plan.support != "ordinal":
        return _columns(plan.formula.fixed, learnt, x)
    *early, last = x["transforms"]
    transforms = [*early, np.hstack([np.eye(len(last), 1), last])]
    whole = x | {"kept": [0, *x["kept"]], "transforms": transforms}
    return without_intercept(_columns(plan.formula.fixed.with_intercept(), learnt, whole))


def _within_record(within: Within | None, nobs: int) -> Record | None:
    if within is None:
        return None
    axis, occasions = _discreet(within, nobs)
    return {
        "by_levels": within.by_labels,
        "axis": axis and _axis_record(axis),
        "occasions": occasions.labels,
        "positions": occasions.positions,
        "distance_unit": occasions.scale,
        "typical_gap": occasions.gap,
        "extent": occasions.extent,
        "most_occasions": occasions.largest,
        "even_lags": occasions.even,
        "of_levels": occasions.levels,
    }


def _discreet(within: Within, nobs: int) -> tuple[Axis | None, Occasions]:
    """The index, less what the parameters do not need and single rows would show in."""
    axis, structure, occasions = within.axis, within.structure, within.structure.occasions
    if axis is None or axis.observed is None:
        return axis, occasions
    count, units = len(occasions.labels), within.factor.size
    listed = structure.heterogeneous or structure.needs_listed_occasions
    # Occasions that hardly any two units share are the rows' own.
    shared = 2 * count <= (min(nobs, units * occasions.largest) if units > 1 else nobs)
    unlisted = replace(occasions, labels=(), positions=occasions.positions[:, :0])
    if axis.levels is not None and structure.index != "grid":
        kept = occasions if listed or shared else unlisted
        return replace(axis, levels=kept.labels, observed=np.arange(float(len(kept.labels)))), kept
    steps = np.diff(axis.observed)
    scheduled = count <= 2 * occasions.largest and (shared or np.allclose(steps, steps[:1], atol=0))
    if listed or axis.levels or scheduled:
        return axis, occasions
    return replace(axis, observed=None), unlisted


def _within(typed: Structured, factor: Factor, x: Record) -> Within:
    occasions = Occasions(
        labels=tuple(x["occasions"]),
        positions=x["positions"],
        scale=x["distance_unit"],
        largest=x["most_occasions"],
        gap=x["typical_gap"],
        extent=x["extent"],
        even=x.get("even_lags", False),
        levels=tuple(map(tuple, x.get("of_levels", ()))),
    )
    structure = checked_structure(typed, residual=False)
    return Within(
        text=typed.text,
        structure=replace(structure, occasions=occasions),
        factor=factor,
        index=tuple(bare(node).text for node in typed.index),
        by=None if typed.by is None else bare(typed.by).text,
        by_labels=tuple(x["by_levels"]),
        axis=x["axis"] and _axis(x["axis"]),
    )
