"""The commands that fit models: fit, bayes, gee and compare."""

from dataclasses import replace
from typing import Annotated, Any

import typer

import longmix as lx
from longmix.cli.declaring import Text, Texts
from longmix.cli.inputs import Data, Reading, numbered, opened, responses_in
from longmix.cli.models import (
    Coverage,
    Estimation,
    Means,
    Model,
    Tables,
    Tests,
    model_option,
    needs_of,
    tests_option,
)
from longmix.cli.outputs import Keeping, Printing
from longmix.cli.presenting import present, present_fit, table_text
from longmix.cli.values import given, priors_of, structure_of
from longmix.errors import DataError, ModelError, check_choice, check_share

Formula = Annotated[
    str,
    typer.Argument(
        metavar="FORMULA",
        help='In quotes: "y ~ time * arm + (time | id)". For a name with spaces, use back '
        "quotes inside single ones: 'y ~ `study day`'.",
    ),
]
Priors = Annotated[
    Texts,
    model_option(
        "TEXT",
        'inla for R-INLA\'s defaults, or one prior: "random=HalfNormal(50)", '
        '"fixed[Days]=Normal(0, sd=5)". Repeatable.',
    ),
]
Jobs = Annotated[int | None, model_option("N", "Processes to use; -1 is all.")]
Confint = Annotated[
    Text, tests_option("METHOD", "auto, profile, wald or bootstrap (table intervals).")
]
_WITHIN = 'Within-unit covariance: "ar1(week | id)", "us(visit | id)".'


def fit(
    data: Data,
    formula: Formula,
    *,
    model: Model,
    residual: Annotated[
        Texts, model_option("TEXT", f"{_WITHIN} Several are tried in order; none is independence.")
    ] = None,
    estimation: Estimation,
    responses: Annotated[
        Texts, model_option("PATTERN", 'Fit every matching column: "gene*". Repeatable.')
    ] = None,
    jobs: Jobs = None,
    tests: Tests,
    confint: Confint = None,
    means: Means,
    printing: Printing,
    keeping: Keeping,
    reading: Reading,
) -> None:
    """Fit a mixed model by REML or maximum likelihood.

    DATA has a row for each unit and occasion; `longmix reshape` makes that from a column a visit.
    --table offers coefficients, parameters, and any table that other options add.

    \b
    Examples:
      longmix fit sleepstudy "Reaction ~ Days + (Days | Subject)" --report sleep.html
      longmix fit toenail "y ~ treatment * time + (1 | patientID)" --family binomial
      longmix fit fev_data "FEV1 ~ FEV1_BL + ARMCD * AVISIT" \\
          --residual "us(AVISIT | USUBJID)" --df kenward-roger \\
          --emmeans "ARMCD | AVISIT" --contrast control --table contrasts=effects.xlsx
      longmix fit genes.csv "~ time + (1 | id)" --responses "gene*" --table genes.xlsx
    """
    structures = [structure_of(text) for text in residual or ["none"]]
    needs = needs_of([formula], model, structures)
    arguments = model.arguments() | estimation.arguments()
    arguments |= given(residual=structures if structures[1:] else structures[0])
    if responses:
        if not formula.lstrip().startswith("~"):
            raise ModelError("With --responses the formula starts at ~. Leave out what is before.")
        others = vars(means) | vars(replace(tests, conf_level=None))
        _refuse("--responses", confint=confint, **others, report=keeping.report)
        printing.check(data, ["coefficients"], keeping.save)
        needs = replace(needs, patterns=responses)
        with numbered(data, reading, needs) as (table, recounted):
            chosen = responses_in(table, needs)
            many = lx.fit_many(formula, table, responses=chosen, **arguments, **given(n_jobs=jobs))
            if not many.converged.any():
                raise DataError(f"No response could be fitted. {chosen[0]}: {many.errors.iloc[0]}")
        keeping.keep(many)
        many.failures = {place: recounted(text) for place, text in many.failures.items()}
        tables = {"coefficients": many.flat_table(**tests.coverage())}
        printing.deliver(tables, many.__str__, many.to_dict)
        return
    if formula.lstrip().startswith("~"):
        raise ModelError('The formula has no response. Put one before ~, or add --responses "y*".')
    if confint is not None:
        check_choice("--confint", confint, ("auto", "profile", "wald", "bootstrap"))
    if jobs is not None and confint in (None, "wald"):
        raise ModelError(
            "--jobs spreads out --responses, a profile or a bootstrap. Add one of them."
        )
    asked = tests.tables() | means.tables(**tests.method())
    if confint is not None:
        asked["intervals"] = lambda fit: fit.confint(
            method=confint, **tests.coverage(), **given(n_jobs=jobs)
        )

    def fitting() -> Any:
        with opened(data, reading, needs) as table:
            return lx.fit(formula, table, **arguments)

    present_fit(data, fitting, asked, tests, printing, keeping)


def gee(
    data: Data,
    formula: Formula,
    *,
    working: Annotated[
        str, model_option("TEXT", 'The working correlation: "cs(1 | id)", "ar1(week | id)".')
    ],
    model: Model,
    probability_weights: Annotated[
        Text, model_option("COLUMN", "Inverse-probability weights.")
    ] = None,
    tests: Tests,
    means: Means,
    printing: Printing,
    keeping: Keeping,
    reading: Reading,
) -> None:
    """Fit a population-averaged model by GEE.

    \b
    Example:
      longmix gee toenail "y ~ treatment * time" --family binomial \\
          --working "cs(1 | patientID)"
    """
    needs = needs_of([formula], model, [working])
    needs = replace(needs, names=[*needs.names, *filter(None, [probability_weights])])
    arguments = model.arguments() | given(working=working, probability_weights=probability_weights)
    asked = tests.tables() | means.tables(**tests.method())

    def fitting() -> Any:
        with opened(data, reading, needs) as table:
            return lx.gee(formula, table, **arguments)

    present_fit(data, fitting, asked, tests, printing, keeping)


def bayes(
    data: Data,
    formula: Formula,
    *,
    model: Model,
    residual: Annotated[Text, model_option("TEXT", _WITHIN)] = None,
    priors: Priors = None,
    conf_level: Coverage = None,
    means: Means,
    printing: Printing,
    keeping: Keeping,
    reading: Reading,
) -> None:
    """Find a model's posterior, by numerical integration.

    The default priors are weakly informative. --table offers fixed, hyper, and any table that
    other options add.

    \b
    Examples:
      longmix bayes sleepstudy "Reaction ~ Days + (Days | Subject)"
      longmix bayes sleepstudy "Reaction ~ Days + (1 | Subject)" \\
          --priors "random=HalfNormal(50)" --report sleep.html
    """
    if conf_level is not None:
        check_share("--conf-level", conf_level, 0.9)
        if means.emmeans is None:
            raise ModelError("A posterior's --conf-level is for marginal means. Add --emmeans.")
    residual = structure_of(residual)
    needs = needs_of([formula], model, [residual])
    arguments = model.arguments() | given(residual=residual, priors=priors_of(priors))
    own: Tables = {"fixed": lambda post: post.fixed, "hyper": lambda post: post.hyper}

    def fitting() -> Any:
        with opened(data, reading, needs) as table:
            return lx.bayes(formula, table, **arguments)

    present(data, fitting, own, means.tables(**given(conf_level=conf_level)), {}, printing, keeping)


def compare(
    data: Data,
    formulas: Annotated[
        list[str], typer.Argument(metavar="FORMULA...", help="Each in quotes, the simplest first.")
    ],
    *,
    model: Model,
    residual: Annotated[
        Texts, model_option("TEXT", f"{_WITHIN} Each gives a model; so does none.")
    ] = None,
    estimation: Estimation,
    test: Annotated[
        Text, model_option("NAME", "chisq, kenward-roger, f, bartlett or bootstrap.")
    ] = None,
    rank: Annotated[
        Text, model_option("CRITERION", "Sort by aic, bic, waic, dic or loo; no tests.")
    ] = None,
    jobs: Jobs = None,
    posteriors: Annotated[
        bool, model_option("--bayes", "Compare posteriors, by WAIC and its relatives.")
    ] = False,
    priors: Priors = None,
    printing: Printing,
    reading: Reading,
) -> None:
    """Compare formulas, or covariance structures.

    Each model is tested against the one before it, where that is nested in it.

    \b
    Examples:
      longmix compare sleepstudy "Reaction ~ Days + (1 | Subject)" \\
          "Reaction ~ Days + (Days | Subject)"
      longmix compare fev_data "FEV1 ~ ARMCD * AVISIT" \\
          --residual "cs(AVISIT | USUBJID)" --residual "us(AVISIT | USUBJID)"
    """
    from longmix.results.labels import labels_of

    structures = [structure_of(text) for text in residual or ["none"]]
    models = [given(formula=f, residual=s) for f in formulas for s in structures]
    if len(models) < 2:
        raise ModelError("There is only one model. Give a second formula, or --residual twice.")
    if posteriors:
        _refuse("--bayes", test=test, jobs=jobs, **vars(estimation))
    elif priors:
        raise ModelError("--priors is for posteriors. Add --bayes.")
    elif rank in ("waic", "dic", "loo"):
        raise ModelError(f"--rank {rank} is for posteriors. Add --bayes.")
    arguments = model.arguments() | estimation.arguments() | given(priors=priors_of(priors))
    printing.check(data, ["comparison"])
    fitter: Any = lx.bayes if posteriors else lx.fit
    with opened(data, reading, needs_of(formulas, model, structures)) as table:
        results = [fitter(data=table, **one, **arguments) for one in models]
    labelled = dict(zip(labels_of(results), results, strict=True))
    comparison = lx.compare(labelled, **given(test=test, rank=rank, n_jobs=jobs))
    stated = dict(zip(labelled, models, strict=True))
    rows = [stated[label] | row for label, row in comparison.to_dict("index").items()]
    values = {"models": rows, "notes": comparison.attrs.get("notes", ())}
    printing.deliver({"comparison": comparison}, lambda: table_text("", comparison), lambda: values)


def _refuse(flag: str, **others: Any) -> None:
    if stated := [name for name, value in others.items() if value not in (None, False, [])]:
        raise ModelError(f"--{stated[0].replace('_', '-')} does not apply with {flag}.")
