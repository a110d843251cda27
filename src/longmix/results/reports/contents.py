"""What goes on the page of a model or of a first look."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from longmix.design import used_columns
from longmix.errors import LongmixError, ModelError, listing
from longmix.report import page
from longmix.report.page import Chapter, Image, Page
from longmix.report.symbols import equations
from longmix.report.words import parts
from longmix.results.base import Result, check_rows
from longmix.results.exploration import Exploration
from longmix.results.means.base import Means
from longmix.results.pictures import kinds
from longmix.results.pictures.course import Course
from longmix.results.reports.methods_text import methods
from longmix.storage.designs import check_anonymous
from longmix.storage.looks import FEWEST_UNITS, blanked_means, check_groups
from longmix.tables import Section


class _Plot(NamedTuple):
    kind: str
    caption: str
    wanted: Any = True


def report_model(
    result: Result,
    path: str | PathLike[str],
    rows: bool,
    title: str | None,
    tables: Any,
    options: dict[str, Any],
) -> None:
    page.check_path(path)
    check_rows(rows)
    course = Course(result, options["index"], by=options["by"])
    method = course.method(options["df"], options["vcov"])
    if options["conf_level"] is not None:
        if course.is_posterior:
            raise ModelError(
                "A posterior's tables have fixed quantiles, so leave out conf_level=. For other "
                "intervals use marginal(name).quantile(), or give it to emmeans()."
            )
        method["conf_level"] = options["conf_level"]
    summary = course.result.summary(**method)
    added, model = _added(tables), course.model
    if not rows:
        check_anonymous(course.coding.named_units, "a report")
    stated, *sections = summary.sections
    pictures, checks, left_out = _model_images(course, rows, method)
    facts = [Section(facts=stated.facts), Section("In words", facts=parts(model, course.is_gee))]
    graph = [pictures.pop("dag")] if "dag" in pictures else []
    paragraph = methods(result, **method)
    chapters = [
        Chapter("Model", facts, equations(model, course.is_gee), graph),
        Chapter("Results", [*sections, *added]),
        Chapter("Plots", images=list(pictures.values())),
        Chapter("Diagnostics", left_out, images=checks),
        Chapter("Methods, to adapt", paragraphs=[paragraph]),
    ]
    holds = _model_holds(course, rows and course.design.source is not None, options, bool(added))
    converged = getattr(result, "converged", True)
    alert = "" if converged else "The fit did not converge. Do not use these numbers."
    heading = summary.title if title is None else str(title)
    page.write(Page(heading, result.formula, holds, _filled(chapters), alert), path)


def report_first_look(
    look: Exploration, path: str | PathLike[str], rows: bool, title: str | None
) -> None:
    page.check_path(path)
    check_rows(rows)
    columns = listing(filter(None, [look.response, look.index, look.unit, look.by]))
    if rows:
        holds = "Plots show single responses with their times, and the labels of some units."
    else:
        check_groups(look, "a report")
        look = replace(look, means=blanked_means(look))
        holds = (
            "No single response or unit's label: only counts, occasions and summaries. Means of "
            f"fewer than {FEWEST_UNITS} units are blank. Small counts may still identify someone."
        )
    plots = [
        _Plot("spaghetti", "Each unit over time", rows),
        _Plot("means", "Means over time"),
        _Plot("panels", "A panel a unit", rows and look.n_units > 1),
        _Plot("missingness", "Who was seen when", rows and not look.balanced),
        _Plot("dropout", "Dropout", look.attendance["dropped_out"].any()),
        _Plot("correlation", "Correlation between occasions"),
        _Plot("variogram", "Variogram"),
    ]
    images, left_out = _images(plots, lambda kind: kinds.draw_first_look(look, kind, {}))
    summary = look.summary()
    chapters = [
        Chapter("Data", summary.sections[:2]),
        Chapter("Plots", images=list(images.values())),
        Chapter("Tables", [*summary.sections[2:], *left_out]),
    ]
    holds += f" Nothing comes from columns other than {columns}."
    heading = "A first look" if title is None else str(title)
    page.write(Page(heading, summary.title, holds, _filled(chapters)), path)


def _model_images(
    course: Course, rows: bool, method: dict[str, Any]
) -> tuple[dict[str, Image], list[Image], list[Section]]:
    """The plots of results by kind, those of checks, and why any that were due are absent."""
    model, present = course.model, course.design.source is not None
    timed = present and course.index is not None
    if timed:
        # This also raises any mistake in index= or by=, which must not pass for a plot left out.
        by, unit = course.scene.by, course.coding.unit
        if not rows and unit is not None and unit.name in (by, course.index):
            raise ModelError(f"A report without rows cannot name the levels of {unit.name}.")
        # Labels that rows do not share, as in cs(id | site), name single rows.
        timed = rows or 2 * len(course.times[1].labels) <= course.rows.n
    followed, drawn = timed and course.has_units, rows and present
    shown = [
        _Plot("dag", "The model as a graph"),
        _Plot("means", "Means over time", timed),
        _Plot("lines", "Fitted lines over the data", drawn and timed and model.terms),
        _Plot("spaghetti", "Each unit over time", drawn and followed and not model.terms),
        _Plot("panels", "A panel a unit", drawn and followed and model.terms),
        _Plot("coefficients", "Fixed effects", not timed or not drawn),
        _Plot("caterpillar", "Random effects", drawn and model.terms),
        _Plot("prior", "Priors and posteriors", course.is_posterior),
    ]
    checks = [
        _Plot("diagnostics", "Residuals", drawn),
        _Plot("autocorrelation", "Autocorrelation of residuals", followed and not drawn),
        _Plot("covariance", "Empirical and fitted covariance", followed),
        _Plot("predictive", "The data beside replicates", drawn and not course.is_gee),
    ]
    options = method | {"data": rows}
    images, left_out = _images([*shown, *checks], lambda x: kinds.draw_course(course, x, options))
    return images, [images.pop(x.kind) for x in checks if x.kind in images], left_out


def _images(
    plots: list[_Plot], draw: Callable[[str], Figure]
) -> tuple[dict[str, Image], list[Section]]:
    images, reasons = {}, []
    for kind, caption, _ in filter(lambda plot: plot.wanted, plots):
        try:
            images[kind] = Image.of(draw(kind), caption)
        except LongmixError as error:
            reasons.append(f"{caption}: {error}")
    return images, [Section("Plots left out", notes=reasons)] if reasons else []


def _model_holds(course: Course, rows: bool, options: dict[str, Any], added: bool) -> str:
    passed = filter(pd.api.types.is_list_like, (options.get("index"), options.get("by")))
    names = [
        *used_columns(course.coding.spec),
        *(getattr(x, "name", None) or "one passed by hand" for x in passed),
    ]
    if rows:
        labels = ", and the labels of some units" if course.model.terms else ""
        holds = f"Plots show single responses with their times and groups{labels}."
    else:
        holds = (
            "No single response or unit's label: only estimates, counts and summaries, with the "
            "predictors' levels and the range of times."
        )
    holds += f" Nothing comes from columns other than {listing(dict.fromkeys(names), 60)}."
    return f"{holds} Added tables are shown as they were given." if added else holds


def _added(tables: Any) -> list[Section]:
    if tables is None:
        return []
    types = (pd.DataFrame, pd.Series, Means)
    if not isinstance(tables, Mapping) or not all(isinstance(x, types) for x in tables.values()):
        raise ModelError('tables= must be a dict of tables by title: {"Tests": fit.anova()}.')
    found = {title: x.table if isinstance(x, Means) else x for title, x in tables.items()}
    return [
        Section(str(title), table=pd.DataFrame(table), notes=table.attrs.get("notes", ()))
        for title, table in found.items()
    ]


def _filled(chapters: list[Chapter]) -> list[Chapter]:
    return [x for x in chapters if x.sections or x.images or x.paragraphs]
