"""Plots of coefficients, variance parameters and random effects."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from longmix.arrays import central_shares
from longmix.errors import ModelError, check_choice
from longmix.inference.tails import check_conf_level, normal_limit
from longmix.plots import bands, checks, curves
from longmix.plots.style import Scale, Scene
from longmix.results.describing import is_slope
from longmix.results.fits.state import FitState
from longmix.results.pictures.course import Course

USUAL_PANELS, MOST_PANELS, MOST_LEVELS = 12, 60, 200
_QUANTILES = {"mean": "estimate", "q2.5": "lower", "q97.5": "upper"}
_COLUMNS = list(_QUANTILES.values())
_Z = normal_limit(0.95)


def coefficients(
    course: Course,
    *,
    parameters: Any = None,
    df: Any = None,
    vcov: Any = None,
    conf_level: float = 0.95,
    ax: Any = None,
) -> Figure:
    method = course.method(df, vcov)
    if course.is_posterior:
        table = course.result.fixed.rename(columns=_QUANTILES)
        if conf_level != 0.95:
            check_conf_level(conf_level)
            tails = central_shares(conf_level)
            ends = [course.result.marginal(name).quantile(tails) for name in table.index]
            table[["lower", "upper"]] = np.array(ends)
        notes = [f"Posterior means with {100 * conf_level:g}% credible intervals."]
    else:
        table = course.result.coef_table(**method, conf_level=conf_level)
        notes = [f"Estimates with {100 * conf_level:g}% confidence intervals.", table.notes[0]]
    slopes = list(table.index[is_slope(table.index)])
    names, note = _chosen(parameters, list(table.index), slopes, bands.MOST_LABELLED)
    link = course.model.family.link.name
    title = "Coefficient" if link == "identity" else f"Coefficient, on the {link} scale"
    return bands.intervals({title: table.loc[names[::-1]]}, "", [*notes, note], ax)


def caterpillar(course: Course, *, factor: str | None = None, ax: Any = None) -> Figure:
    """Levels in the order of their first effect. A process that all rows share keeps its order."""
    name, effects, note = _effects(course, factor)
    if any(term.name == name and not term.factor.columns for term in course.coding.random):
        return _process(name, effects, note, ax)
    # A level that lacks the first occasion of a latent process is placed by its next.
    leading = pd.concat([table["estimate"] for table in effects.values()], axis=1).bfill(axis=1)
    order = np.argsort(leading.iloc[:, 0].to_numpy(), kind="stable")
    if len(order) > MOST_LEVELS:
        note += f" {MOST_LEVELS} of {len(order):,} are shown, evenly spaced in rank."
        order = order[np.linspace(0, len(order) - 1, MOST_LEVELS).round().astype(int)]
    panels = {effect: table.iloc[order] for effect, table in effects.items()}
    return bands.intervals(panels, name, [note], ax)


def effects_qq(course: Course, *, factor: str | None = None, ax: Any = None) -> Figure:
    name, effects, _ = _effects(course, factor)
    panels = [
        checks.quantiles(table["estimate"].dropna().to_numpy(), f"{name}: {effect}", band=False)
        for effect, table in effects.items()
    ]
    note = "Predicted effects are shrunk towards a normal shape, most in units with few rows."
    return checks.checks(panels, [note], ax)


def priors(course: Course, *, parameters: Any = None, ax: Any = None) -> Figure:
    posterior = course.result
    if not course.is_posterior:
        raise ModelError("Only a posterior has priors. Fit the model with lx.bayes.")
    fixed, hyper = list(posterior.fixed.index), list(posterior.hyper.index)
    usual = [*fixed[: max(USUAL_PANELS - len(hyper), USUAL_PANELS // 3)], *hyper]
    names, note = _chosen(parameters, [*fixed, *hyper], usual, USUAL_PANELS)
    note += " Both densities are on one scale, so a vague prior lies along the floor."
    panels = {name: _densities(posterior.marginal(name), posterior.prior(name)) for name in names}
    return curves.densities(panels, [note], ax)


def profile(
    course: Course, *, parameters: Any = None, conf_level: float = 0.95, ax: Any = None
) -> Figure:
    """By default of the variance parameters, whose profiles are the least quadratic."""
    if not isinstance(course.state, FitState):
        raise ModelError('A posterior has no likelihood profiles. Use plot("prior").')
    if course.is_gee:
        raise ModelError('GEE has no likelihood to profile. Use plot("coefficients").')
    check_conf_level(conf_level)
    fit, held = course.result, list(course.state.estimate.constraint.hold)
    se = pd.concat([fit.se, fit.parameters["se"]]).drop(held, errors="ignore")
    names, note = _chosen(parameters, list(se.index), list(se.index[len(fit.se) :]), USUAL_PANELS)
    cutoff = normal_limit(conf_level) ** 2
    reach = min(2 * NormalDist().cdf(np.sqrt(1.7 * cutoff)) - 1, 1 - 1e-9)
    table = fit.profile(names, conf_level=reach)
    estimates = pd.concat([fit.coef, fit.parameters["estimate"]])
    panels = {
        name: _deviances(table[table["parameter"] == name], estimates[name], se[name])
        for name in names
    }
    return curves.profiles(panels, cutoff, f"{100 * conf_level:g}%", [note, *table.notes], ax)


def _deviances(points: pd.DataFrame, estimate: float, se: float) -> pd.DataFrame:
    """The signed root is nearly straight, so that is what is interpolated."""
    from scipy.interpolate import PchipInterpolator

    points = points.drop_duplicates("value")
    x, zeta = points["value"].to_numpy(), points["zeta"].to_numpy()
    if len(x) > 1:
        fine = np.union1d(x, np.linspace(x[0], x[-1], 200))
        x, zeta = fine, PchipInterpolator(x, zeta)(fine)
    return pd.DataFrame({"value": x, "profile": zeta**2, "wald": ((x - estimate) / se) ** 2})


def _densities(posterior: Any, prior: Any) -> pd.DataFrame:
    low, lower, upper, high = posterior.quantile([0.001, 0.025, 0.975, 0.997])
    margin = 0.25 * (high - low)
    ends = posterior.x[[0, -1]]
    if prior is not None:
        # A density that has not died away at the end of its grid has met the end of its range.
        bounded = posterior.density[[0, -1]] > 0.01 * posterior.density.max()
        ends = np.where(bounded, ends, [min(ends[0], prior.x[0]), max(ends[1], prior.x[-1])])
    start, stop = max(low - margin, ends[0]), min(high + margin, ends[1])
    x = np.union1d(np.linspace(start, stop, 400), [lower, upper])
    columns = {"value": x, "posterior": posterior.pdf(x), "inside": (lower <= x) & (x <= upper)}
    return pd.DataFrame(columns | {"prior": np.nan if prior is None else prior.pdf(x)})


def _chosen(
    stated: Any, known: list[str], usual: Sequence[str], count: int
) -> tuple[list[str], str]:
    """The parameters to draw, and a sentence if the user did not ask for some to be left out."""
    if not known:
        raise ModelError("This model has no such parameters to plot.")
    if stated is None:
        names = list(usual or known)[:count]
        note = f"{len(names)} of {len(known):,} parameters are shown; parameters= names others."
        return names, note if len(names) == count < len(known) else ""
    names = list(stated) if pd.api.types.is_list_like(stated) else [stated]
    for name in names:
        check_choice("parameters", name, known)
    if not 0 < len(names) <= MOST_PANELS:
        raise ModelError(f"parameters= must name from 1 to {MOST_PANELS} parameters.")
    return names, ""


def _effects(course: Course, factor: str | None) -> tuple[str, dict[str, pd.DataFrame], str]:
    """A factor's name, a table with intervals for each of its effects, and what those are."""
    if not course.model.terms:
        raise ModelError('This model has no random effects. Use plot("means") or plot("lines").')
    result, estimated = course.result, not course.is_posterior
    tables = result.random_effects if estimated else result.random
    name = max(tables, key=lambda key: len(tables[key])) if factor is None else factor
    check_choice("factor", name, tables)
    if estimated:
        modes, reach = tables[name], _Z * result.random_effects_sd[name]
        ends = dict(zip(_COLUMNS, (modes, modes - reach, modes + reach), strict=True))
        note = "Conditional modes, with 95% intervals given the parameters."
        if (reach == 0).all().any():
            note += " Effects that are all zero have a variance of zero."
    else:
        ends = {new: _by_term(course, name, tables[name][old]) for old, new in _QUANTILES.items()}
        note = "Posterior means, with 95% credible intervals."
    columns = ends["estimate"].columns
    effects = {}
    for k, column in enumerate(columns[:USUAL_PANELS]):
        table = pd.DataFrame({key: x.iloc[:, k] for key, x in ends.items()})
        effects[_effect_name(course, name, column)] = table
    if len(columns) > USUAL_PANELS:
        note += f" The first {len(effects)} of {len(columns):,} effects are shown."
    return name, effects, note


def _effect_name(course: Course, factor: str, column: Any) -> str:
    """A latent process has a column for each occasion, or one named as its multiplier."""
    terms = [term for term in course.coding.random if factor in (term.name, term.text)]
    latent = [term.within for term in terms if term.within is not None]
    for within in latent:
        if column in within.structure.occasions.labels:
            return f"{','.join(within.index)} = {column}"
    return "Latent effect" if len(latent) == len(terms) and column == "Intercept" else str(column)


def _by_term(course: Course, name: str, values: pd.Series) -> pd.DataFrame:
    """A posterior's long column as a fit's table: a row a level and a column an effect."""
    index = values.index
    if index.nlevels == 1 or index.names[-1] != "term":
        terms = [term for term in course.coding.random if name in (term.name, term.text)]
        return values.to_frame(terms[0].columns.names[0] if terms else "Effect")
    terms = index.get_level_values(-1).unique()
    levels = index[:: len(terms)].get_level_values(0)
    return pd.DataFrame(values.to_numpy().reshape(-1, len(terms)), levels, terms)


def _process(name: str, effects: dict[str, pd.DataFrame], note: str, ax: Any) -> Figure:
    index = next(iter(effects.values())).index
    numeric = index.dtype.kind in "iuf"
    times = index.to_numpy(float) if numeric else np.arange(len(index))
    scale = Scale(name, () if numeric else [str(label) for label in index])
    panels = {
        effect if len(effects) > 1 else "": table.reset_index(drop=True).assign(time=times, group=0)
        for effect, table in effects.items()
    }
    return bands.means(panels, Scene(scale, Scale(f"Effect of {name}")), [note], ax)
