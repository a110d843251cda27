"""The options that describe a model, and those that ask questions of its fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any

from longmix.cli.declaring import option
from longmix.cli.inputs import Needs
from longmix.cli.values import given, held, lists, value_of
from longmix.errors import ModelError

Text = str | None
Texts = list[str] | None
Tables = dict[str, Callable[[], Any]]
model_option = partial(option, "Model")
tests_option = partial(option, "Tests and intervals")
_means = partial(option, "Marginal means")


@dataclass(frozen=True)
class Model:
    family: Annotated[
        str,
        model_option(
            "--family",
            "NAME",
            "gaussian (the default), binomial, poisson, negbin, gamma, inverse_gaussian, beta, "
            "betabinomial, ordinal or multinomial.",
        ),
    ] = "gaussian"
    link: Annotated[
        Text,
        model_option("--link", "NAME", "identity, log, logit, probit, cloglog, inverse or sqrt."),
    ] = None
    weights: Annotated[
        Text, model_option("--weights", "COLUMN", "Precision weights, or a proportion's trials.")
    ] = None
    event: Annotated[
        Text, model_option("--event", "LABEL", "The label that is a binary response's event.")
    ] = None
    dispersion: Annotated[
        Text, model_option("--dispersion", "FORMULA", 'A model for the SD or dispersion: "~ sex".')
    ] = None
    zero_inflation: Annotated[
        Text, model_option("--zero-inflation", "FORMULA", 'A model for extra zeros: "~ 1".')
    ] = None

    def arguments(self) -> dict[str, Any]:
        return given(**vars(self))


@dataclass(frozen=True)
class Estimation:
    method: Annotated[
        Text, model_option("--method", "NAME", "reml (the Gaussian default) or ml.")
    ] = None
    quadrature: Annotated[
        Text,
        model_option("--quadrature", "NODES", "auto (the default), or a number; 1 is Laplace."),
    ] = None
    hold: Annotated[
        Texts, model_option("--hold", "NAME=VALUE", 'Fix a parameter: "sd(id)=30". Repeatable.')
    ] = None

    def arguments(self) -> dict[str, Any]:
        nodes = None if self.quadrature is None else value_of(self.quadrature)
        return given(method=self.method, quadrature=nodes, hold=held(self.hold))


def needs_of(
    formulas: Sequence[str], model: Model, structures: Sequence[str | None] | None
) -> Needs:
    """The columns that some models use, the response first. A faulty formula is refused here."""
    from longmix.design import Spec
    from longmix.design.plan import needed, read_spec

    def names(nodes: list[Any]) -> list[str]:
        return [node.text for node in needed(nodes, {"pi"}) if node.kind == "name"]

    measured, grouping = [], []
    for formula in formulas:
        for structure in structures or [None]:
            plan = read_spec(Spec(formula, residual=structure, **model.arguments()))
            measured += names(plan.measured())
            grouping += names([node for group in plan.groups() for node in group])
    every = dict.fromkeys([*measured, *grouping, *filter(None, [model.weights])])
    return Needs(list(every), [name for name in grouping if name not in measured])


@dataclass(frozen=True)
class Tests:
    df: Annotated[
        Text,
        tests_option(
            "--df",
            "METHOD",
            "satterthwaite, kenward-roger, between-within, containment or asymptotic.",
        ),
    ] = None
    vcov: Annotated[
        Text, tests_option("--vcov", "KIND", "model, or a sandwich: cr0, cr2 or cr3.")
    ] = None
    anova: Annotated[bool, tests_option("--anova", None, "Test each term (table anova).")] = False
    anova_type: Annotated[int | None, tests_option("--anova-type", "2|3", "2 is the default.")] = (
        None
    )
    anova_at: Annotated[
        Text,
        tests_option("--anova-at", "zero|mean", "Where type 3 holds covariates; zero by default."),
    ] = None
    test: Annotated[
        Texts,
        tests_option(
            "--test", "TEXT", 'A hypothesis: "Days = 10". Several are tested jointly (table test).'
        ),
    ] = None

    def method(self) -> dict[str, Any]:
        return given(df=self.df, vcov=self.vcov)

    def tables(self, result: Callable[[], Any]) -> Tables:
        tables: Tables = {}
        if self.anova_at is not None and self.anova_type != 3:
            raise ModelError("--anova-at is for type 3 tests. Add --anova-type 3.")
        if self.anova or self.anova_type is not None:
            kind = given(type=self.anova_type, at=self.anova_at)
            tables["anova"] = lambda: result().anova(**kind, **self.method())
        if hypotheses := self.test:
            tables["test"] = lambda: result().test(hypotheses, **self.method())
        return tables


@dataclass(frozen=True)
class Means:
    emmeans: Annotated[
        Text, _means("--emmeans", "SPEC", 'Means by factor: "arm | visit" (table emmeans).')
    ] = None
    at: Annotated[
        Texts, _means("--at", "NAME=A,B", "Values of a covariate: week=0,12. Repeatable.")
    ] = None
    average: Annotated[Text, _means("--average", "HOW", "equal, proportional or observed.")] = None
    trend: Annotated[
        Text, _means("--trend", "COLUMN", "Give slopes in this covariate, in place of means.")
    ] = None
    contrast: Annotated[
        Text, _means("--contrast", "KIND", "pairwise or control (table contrasts).")
    ] = None
    control: Annotated[
        Text, _means("--control", "LEVEL", "The level to compare with; by default the first.")
    ] = None
    adjust: Annotated[
        Text, _means("--adjust", "METHOD", "tukey, dunnett, holm, bonferroni or none.")
    ] = None
    scale: Annotated[Text, _means("--scale", "SCALE", "difference, ratio or odds_ratio.")] = None
    null: Annotated[
        float | None, _means("--null", "VALUE", "The value tested, such as a margin.")
    ] = None
    alternative: Annotated[Text, _means("--alternative", "SIDE", "two-sided, greater or less.")] = (
        None
    )

    def __post_init__(self) -> None:
        stated = list(given(**vars(self)))
        if stated and self.emmeans is None:
            raise ModelError(f'--{stated[0]} needs marginal means. Add --emmeans "arm | visit".')
        if self._how() and not (self.contrast or self.control):
            raise ModelError(f"--{stated[-1]} describes contrasts. Add --contrast pairwise.")

    def tables(self, result: Callable[[], Any], **method: Any) -> Tables:
        if self.emmeans is None:
            return {}
        stated = lists("--at", self.at, "week=0,12")
        at = {name: list(map(value_of, values)) for name, values in stated.items()}
        grid = given(at=at or None, average=self.average, trend=self.trend)
        means = cache(lambda: result().emmeans(self.emmeans, **grid, **method))
        tables: Tables = {"emmeans": lambda: means().table}
        if self.contrast or self.control:
            control = None if self.control is None else value_of(self.control)
            how = given(control=control) | self._how()
            tables["contrasts"] = lambda: means().contrast(self.contrast or "control", **how)
        return tables

    def _how(self) -> dict[str, Any]:
        names = ("adjust", "scale", "null", "alternative")
        return given(**{name: getattr(self, name) for name in names})
