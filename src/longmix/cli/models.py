"""The options that describe a model, and those that ask questions of its fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any

from longmix.cli.declaring import Text, Texts, option
from longmix.cli.inputs import Needs
from longmix.cli.values import given, held, lists, value_of
from longmix.errors import ModelError, check_choice, check_share

Tables = dict[str, Callable[[Any], Any]]
"""Each table's name, and how to make it from a result."""
model_option = partial(option, "Model")
tests_option = partial(option, "Tests and intervals")
_means = partial(option, "Marginal means")
Coverage = Annotated[float | None, tests_option("SHARE", "Intervals' coverage; 0.95 by default.")]


@dataclass(frozen=True)
class Model:
    family: Annotated[
        str,
        model_option(
            "NAME",
            "gaussian (the default), binomial, poisson, negbin, gamma, inverse_gaussian, beta, "
            "betabinomial, ordinal or multinomial.",
        ),
    ] = "gaussian"
    link: Annotated[
        Text, model_option("NAME", "identity, log, logit, probit, cloglog, inverse or sqrt.")
    ] = None
    weights: Annotated[
        Text, model_option("COLUMN", "Precision weights, or a proportion's trials.")
    ] = None
    event: Annotated[
        Text, model_option("LABEL", "The label that is a binary response's event.")
    ] = None
    dispersion: Annotated[
        Text, model_option("FORMULA", 'A model for the SD or dispersion: "~ sex".')
    ] = None
    zero_inflation: Annotated[Text, model_option("FORMULA", 'Extra zeros, as in "~ 1".')] = None

    def arguments(self) -> dict[str, Any]:
        return given(**vars(self))


@dataclass(frozen=True)
class Estimation:
    method: Annotated[Text, model_option("NAME", "reml (the Gaussian default) or ml.")] = None
    quadrature: Annotated[
        Text, model_option("NODES", "auto (the default), or a number; 1 is Laplace.")
    ] = None
    hold: Annotated[
        Texts, model_option("NAME=VALUE", 'Fix a parameter: "sd(id)=30". Repeatable.')
    ] = None

    def arguments(self) -> dict[str, Any]:
        nodes = None if self.quadrature is None else value_of(self.quadrature)
        return given(method=self.method, quadrature=nodes, hold=held(self.hold))


def needs_of(
    formulas: Sequence[str], model: Model, structures: Sequence[str | None] | None
) -> Needs:
    """The columns that some models use, the response first. A faulty formula is refused here."""
    from longmix.design import Spec
    from longmix.design.plan import read_spec
    from longmix.formula.functions import HISTORIES, UNIT_MEANS

    measured, lagged_by, grouping = list[str](), list[str](), list[str]()

    def collect(nodes: Iterable[Any], names: list[str]) -> None:
        for node in nodes:
            if node.kind == "name":
                names.append(node.text)
            elif node.calls(*HISTORIES, *UNIT_MEANS):
                before_bar = 2 if node.calls("lag") else 1
                collect(node.args[:before_bar], names)
                collect(node.args[before_bar:], lagged_by)
            else:
                collect(node.args, names)

    for formula in formulas:
        for structure in structures or [None]:
            plan = read_spec(Spec(formula, residual=structure, **model.arguments()))
            collect(plan.measured(), measured)
            collect((node for group in plan.groups() for node in group), grouping)
    units = [*lagged_by, *grouping]
    every = dict.fromkeys([*measured, *units, *filter(None, [model.weights])])
    return Needs(list(every), [name for name in units if name not in measured])


@dataclass(frozen=True)
class Tests:
    df: Annotated[
        Text,
        tests_option(
            "METHOD", "satterthwaite, kenward-roger, between-within, containment or asymptotic."
        ),
    ] = None
    vcov: Annotated[Text, tests_option("KIND", "model, or a sandwich: cr0, cr2 or cr3.")] = None
    conf_level: Coverage = None
    anova: Annotated[bool, tests_option("--anova", "Test each term (table anova).")] = False
    anova_type: Annotated[int | None, tests_option("2|3", "2 is the default.")] = None
    anova_at: Annotated[
        Text, tests_option("zero|mean", "Where type 3 holds covariates; zero by default.")
    ] = None
    test: Annotated[
        Texts,
        tests_option("TEXT", 'A hypothesis: "Days = 10". Several are tested jointly (table test).'),
    ] = None

    def __post_init__(self) -> None:
        if self.conf_level is not None:
            check_share("--conf-level", self.conf_level, 0.9)
        if self.anova_type is not None:
            check_choice("--anova-type", self.anova_type, (2, 3))

    def coverage(self) -> dict[str, Any]:
        return given(conf_level=self.conf_level)

    def method(self) -> dict[str, Any]:
        return given(df=self.df, vcov=self.vcov) | self.coverage()

    def tables(self) -> Tables:
        tables: Tables = {}
        if self.anova_at is not None and self.anova_type != 3:
            raise ModelError("--anova-at is for type 3 tests. Add --anova-type 3.")
        if self.anova or self.anova_type is not None:
            kind = given(type=self.anova_type, at=self.anova_at, df=self.df, vcov=self.vcov)
            tables["anova"] = lambda result: result.anova(**kind)
        if self.test:
            tables["test"] = lambda result: result.test(self.test, **self.method())
        return tables


@dataclass(frozen=True)
class Means:
    emmeans: Annotated[Text, _means("SPEC", 'By factor: "arm | visit" (table emmeans).')] = None
    at: Annotated[Texts, _means("NAME=A,B", "Values of a covariate: week=0,12. Repeatable.")] = None
    average: Annotated[Text, _means("HOW", "equal, proportional or observed.")] = None
    trend: Annotated[
        Text, _means("COLUMN", "Give slopes in this covariate, in place of means.")
    ] = None
    contrast: Annotated[Text, _means("KIND", "pairwise or control (table contrasts).")] = None
    control: Annotated[
        Text, _means("LEVEL", "The level to compare with; by default the first.")
    ] = None
    adjust: Annotated[Text, _means("METHOD", "tukey, dunnett, holm, bonferroni or none.")] = None
    scale: Annotated[Text, _means("KIND", "difference, ratio or odds_ratio.")] = None
    null: Annotated[float | None, _means("VALUE", "The value tested, such as a margin.")] = None
    alternative: Annotated[Text, _means("SIDE", "two-sided, greater or less.")] = None

    def __post_init__(self) -> None:
        stated = list(given(**vars(self)))
        if stated and self.emmeans is None:
            raise ModelError(f'--{stated[0]} needs marginal means. Add --emmeans "arm | visit".')
        if self._how() and not (self.contrast or self.control):
            raise ModelError(f"--{stated[-1]} describes contrasts. Add --contrast pairwise.")

    def tables(self, **method: Any) -> Tables:
        if self.emmeans is None:
            return {}
        stated = lists("--at", self.at, "week=0,12", extend=True)
        at = {name: list(map(value_of, values)) for name, values in stated.items()}
        grid = given(at=at or None, average=self.average, trend=self.trend)
        means = cache(lambda result: result.emmeans(self.emmeans, **grid, **method))
        tables: Tables = {"emmeans": lambda result: means(result).table}
        if self.contrast or self.control:
            control = None if self.control is None else value_of(self.control)
            how = given(control=control) | self._how()
            tables["contrasts"] = lambda result: means(result).contrast(
                self.contrast or "control", **how
            )
        return tables

    def _how(self) -> dict[str, Any]:
        names = ("adjust", "scale", "null", "alternative")
        return given(**{name: getattr(self, name) for name in names})
