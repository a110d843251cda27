"""Random models, each written twice: for longmix, and as a call to one R package."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.differential import tables
from benchmarks.differential.tables import Table, Term, pick


@dataclass(frozen=True)
class Design:
    """`lx.fit(formula, data, **options)` fits the model that the R expression `call` fits.

    `structure` names the residual's or a latent term's covariance structure, if there is one.
    """

    data: Table
    formula: str
    options: dict[str, Any]
    peer: str
    call: str
    structure: str | None = None

    @property
    def family(self) -> str:
        return self.options.get("family", "gaussian")


FIXED = ["1", "time", "time + arm", "time * arm + x", "x + arm", "0 + arm + time + x"]
ONE, SLOPE = ("1",), ("1", "time")
RANDOM: dict[str, list[Term]] = {
    "(1 | id)": [(ONE, "id")],
    "(time | id)": [(SLOPE, "id")],
    "(1 | site/id)": [(ONE, "site"), (ONE, "id")],
    "(1 | id) + (1 | item)": [(ONE, "id"), (ONE, "item")],
    "(time || id)": [(SLOPE, "id")],
    "(0 + time | id)": [(("time",), "id")],
    "(time | id) + (1 | site)": [(SLOPE, "id"), (ONE, "site")],
    "(time + x | id)": [((*SLOPE, "x"), "id")],
    "(time | site/id)": [(SLOPE, "site"), (SLOPE, "id")],
    "(time | id) + (x | item)": [(SLOPE, "id"), (("1", "x"), "item")],
    "(1 | id) + (1 | item) + (1 | site)": [(ONE, "id"), (ONE, "item"), (ONE, "site")],
}
# Laplace fits in R are slow, so they get the simpler terms, and a lone intercept most often.
SIMPLE_RANDOM = ["(1 | id)", "(1 | id)", *list(RANDOM)[:7]]
GAUSSIAN_SDS = [0, 0.05, 0.3, 0.6, 1, 1, 3, 100]
LINK_SDS = [0, 0.1, 0.5, 0.5, 1, 1, 2]
PROBABILITY_LINKS = ["logit", "logit", "probit", "cloglog"]
LINKS = {
    "binomial": PROBABILITY_LINKS,
    "beta": PROBABILITY_LINKS,
    "ordinal": PROBABILITY_LINKS,
    "poisson": ["log", "log", "log", "sqrt"],
    "negbin": ["log", "log", "log", "sqrt"],
    "gaussian": ["log", "log", "inverse"],
    "gamma": ["log", "log", "inverse"],
    "inverse_gaussian": ["log", "log", "inverse"],
}
R_FAMILIES = {
    "beta": "beta_family",
    "gamma": "Gamma",
    "inverse_gaussian": "inverse.gaussian",
    "negbin": "nbinom2",
}
NLME_RANDOM = {
    "(1 | id)": "~ 1 | id",
    "(time | id)": "~ time | id",
    "(1 | site/id)": "~ 1 | site/id",
}
NLME_RESIDUAL = {
    "ar1(visit | id)": "corAR1(form = ~ visit | {unit})",
    "ar1h(visit | id)": "corAR1(form = ~ visit | {unit})",
    "car1(time | id)": "corCAR1(form = ~ time | {unit})",
    "car1(week | id)": "corCAR1(form = ~ week | {unit})",
    "arma(visit | id, p=2, q=0)": "corARMA(form = ~ visit | {unit}, p = 2)",
    "arma(visit | id, p=1, q=1)": "corARMA(form = ~ visit | {unit}, p = 1, q = 1)",
    "arma(visit | id, p=0, q=1)": "corARMA(form = ~ visit | {unit}, q = 1)",
    "exp(time | id, nugget=True)": "corExp(form = ~ time | {unit}, nugget = TRUE)",
    "exp(east, north | id)": "corExp(form = ~ east + north | {unit})",
    "gau(time | id)": "corGaus(form = ~ time | {unit})",
    "gau(east, north | id, nugget=True)": "corGaus(form = ~ east + north | {unit}, nugget = TRUE)",
    "diag(visit | id)": "NULL",
    "independence(1 | id)": "NULL",
    "cs(1 | id)": "corCompSymm(form = ~ 1 | {unit})",
}
MMRM_STRUCTURES = ["us", "us", "cs", "csh", "ar1", "ar1h", "toep", "toeph", "ad", "adh", "car1"]
TMB_BY_VISIT = {
    "ar1": "ar1",
    "ar1h": "hetar1",
    "cs": "homcs",
    "csh": "cs",
    "diag": "diag",
    "toep": "homtoep",
    "toeph": "toep",
    "us": "us",
}
TMB_BY_WEEK = {"car1": "ou", "exp": "exp", "gau": "gau", "matern": "mat"}
FIXED_SMOOTHNESS = (
    ", map = list(theta = factor(c(1, 2, NA))), start = list(theta = c(0, 0, log(1.5)))"
)


def draw(seed: int, number: int) -> Design:
    """Make one design, which depends on these two numbers alone."""
    rng = np.random.default_rng([seed, number])
    shares = {_lmer: 26, _nlme: 24, _mmrm: 15, _glmer: 8, _tmb: 16, _latent: 7, _clmm: 4}
    design = pick(rng, [recipe for recipe, share in shares.items() for _ in range(share)])(rng)
    rescalable = ["x", "time", "y"] if "link" not in design.options else ["x", "time"]
    return replace(design, data=tables.roughen(rng, design.data, rescalable))


def _lmer(rng: Generator) -> Design:
    random, method = pick(rng, list(RANDOM)), pick(rng, ["reml", "ml"])
    data = tables.layout(rng, pick(rng, [5, 6, 8, 12, 20, 40]), pick(rng, range(3, 9)))
    weighted = rng.random() < 0.25
    noise = tables.white_noise(rng, data) / (np.sqrt(data["w"]) if weighted else 1)
    data["y"] = tables.predictor(rng, data, RANDOM[random], GAUSSIAN_SDS) + noise
    formula = f"y ~ {pick(rng, FIXED)} + {random}"
    weights = ", weights = w" if weighted else ""
    call = f"lmer({formula}, data, REML = {_r(method == 'reml')}{weights})"
    return Design(data, formula, {"method": method} | _weights(weighted), "lme4", call)


def _nlme(rng: Generator) -> Design:
    residual, method = pick(rng, list(NLME_RESIDUAL)), pick(rng, ["reml", "ml"])
    structure = residual.partition("(")[0]
    # Compound symmetry is a random intercept over again.
    random = None if structure == "cs" else pick(rng, [None, None, "(1 | id)", *NLME_RANDOM])
    data = tables.layout(rng, pick(rng, [6, 10, 16, 30]), pick(rng, range(5, 9)))
    data["y"] = tables.predictor(rng, data, RANDOM.get(random or "", []), GAUSSIAN_SDS)
    data["y"] += tables.serial_noise(rng, data)
    options, variance = pick(
        rng,
        [
            *[({}, "NULL")] * 3,
            ({"dispersion": "~ z"}, "varExp(form = ~ z)"),
            ({"dispersion": "~ arm"}, 'varExp(form = ~ as.numeric(arm == "treated"))'),
            ({"weights": "w"}, "varFixed(~ I(1 / w))"),
        ],
    )
    if structure in ("ar1h", "diag"):
        options, variance = {}, "varIdent(form = ~ 1 | visit)"
    fixed = f"y ~ {pick(rng, FIXED)}"
    unit = "site/id" if random == "(1 | site/id)" else "id"
    arguments = (
        f"{fixed}, data, correlation = {NLME_RESIDUAL[residual].format(unit=unit)}, "
        f'weights = {variance}, method = "{method.upper()}"'
    )
    # Estimates at which nlme gave up are still a point that longmix must match.
    arguments += ", control = list(returnObject = TRUE, apVar = FALSE)"
    call = f"lme({arguments}, random = {NLME_RANDOM[random]})" if random else f"gls({arguments})"
    options = {"residual": residual, "method": method, **options}
    return Design(
        data, f"{fixed} + {random}" if random else fixed, options, "nlme", call, structure
    )


def _mmrm(rng: Generator) -> Design:
    structure, method = pick(rng, MMRM_STRUCTURES), pick(rng, ["reml", "reml", "ml"])
    by_arm, weighted = rng.random(2) < (0.2, 0.15)
    data = tables.layout(rng, pick(rng, [12, 20, 40]) * (1 + by_arm), pick(rng, range(3, 7)))
    data["y"] = tables.predictor(rng, data, RANDOM["(1 | id)"], [0, 0, 0.5, 1, 5])
    data["y"] += tables.serial_noise(rng, data)
    formula = f"y ~ {pick(rng, [*FIXED, 'x + arm * factor(visit)'])}"
    ours, theirs = f"{structure}(visit", f"{structure}(occasion"
    if structure == "car1":
        ours, theirs = "car1(week", "sp_exp(week"
    call = (
        f"mmrm({formula} + {theirs} | {'arm / ' if by_arm else ''}id), data, "
        f"reml = {_r(method == 'reml')}{', weights = data$w' if weighted else ''})"
    )
    options = {"residual": f"{ours} | id{', by=arm' if by_arm else ''})", "method": method}
    return Design(data, formula, options | _weights(weighted), "mmrm", call, structure)


def _glmer(rng: Generator) -> Design:
    family = pick(rng, ["binomial", "binomial", "poisson", "inverse_gaussian", "inverse_gaussian"])
    data, formula, options = _generalised(rng, family, pick(rng, SIMPLE_RANDOM))
    return Design(data, formula, options, "lme4", f"glmer({formula}, data, {_r_family(options)})")


def _tmb(rng: Generator) -> Design:
    family = pick(rng, ["binomial", "poisson", "negbin", "negbin", "gamma", "beta", "gaussian"])
    data, formula, options = _generalised(rng, family, pick(rng, SIMPLE_RANDOM))
    if family in ("negbin", "gamma", "beta") and rng.random() < 0.35:
        options["dispersion"] = pick(rng, ["~ arm", "~ z"])
    if family in ("poisson", "negbin") and rng.random() < 0.4:
        options["zero_inflation"] = pick(rng, ["~ 1", "~ 1", "~ z"])
        data["y"] *= rng.random(len(data)) > pick(rng, [0, 0.15, 0.4])
    call = (
        f"glmmTMB({formula}, data, {_r_family(options)}, se = FALSE, "
        f"dispformula = {options.get('dispersion', '~ 1')}, "
        f"ziformula = {options.get('zero_inflation', '~ 0')})"
    )
    return Design(data, formula, options, "glmmTMB", call)


def _latent(rng: Generator) -> Design:
    structure = pick(rng, ["ar1", "ar1", "car1", *TMB_BY_VISIT, *TMB_BY_WEEK])
    # Noise of its own at each occasion would be confounded with a Gaussian residual.
    serial = structure in ("ar1", *TMB_BY_WEEK)
    options: dict[str, Any]
    family = pick(rng, ["poisson", "binomial", *(["gaussian", "gaussian"] if serial else [])])
    data = tables.layout(rng, pick(rng, [12, 20, 30]), pick(rng, range(3, 5)) + 2 * serial)
    eta = tables.predictor(rng, data, [], [])
    eta += pick(rng, [0.3, 0.7, 1.2]) * tables.serial_noise(rng, data)
    if family == "gaussian":
        data["y"], options = eta + tables.white_noise(rng, data) / 2, {"method": "ml"}
    else:
        options = {"family": family, "link": LINKS[family][0], "quadrature": 1}
        data["y"] = tables.respond(rng, data, family, LINKS[family][0], eta)
        data["failures"] = data["trials"] - data["y"]
    fixed = f"{'cbind(y, failures)' if family == 'binomial' else 'y'} ~ {pick(rng, FIXED)}"
    ours, theirs = "visit", f"{TMB_BY_VISIT.get(structure)}(0 + occasion | id)"
    if structure in TMB_BY_WEEK:
        ours, theirs = "week", f"{TMB_BY_WEEK[structure]}(0 + position | id)"
    smoothness = FIXED_SMOOTHNESS if structure == "matern" else ""
    call = f"glmmTMB({fixed} + {theirs}, data, {family}, se = FALSE{smoothness})"
    formula = f"{fixed} + {structure}(0 + {ours} | id)"
    return Design(data, formula, options, "glmmTMB", call, structure)


def _clmm(rng: Generator) -> Design:
    data, formula, options = _generalised(rng, "ordinal", pick(rng, SIMPLE_RANDOM[:6]))
    formula = formula.replace("0 + arm", "arm")
    link = options["link"]
    if link == "cloglog" and formula.endswith("(1 | id)"):
        # With a lone random intercept, clmm of ordinal 2025.12.29 swaps these two links.
        link = "loglog"
    call = f'clmm(ordered(y){formula[1:]}, data, link = "{link}", Hess = FALSE)'
    return Design(data, formula, options, "ordinal", call)


def _generalised(rng: Generator, family: str, random: str) -> tuple[Table, str, dict[str, Any]]:
    """Draw a table, a formula and longmix's options for a model with a link function."""
    link, response, fixed = pick(rng, LINKS[family]), "y", pick(rng, FIXED)
    options = {"family": family, "link": link, "quadrature": 1}
    data = tables.layout(rng, pick(rng, [8, 14, 20, 30]), pick(rng, range(4, 8)))
    eta = tables.predictor(rng, data, RANDOM[random], LINK_SDS)
    form = pick(rng, ["binary", "binary", "counts", "shares"]) if family == "binomial" else None
    if form == "binary":
        data["trials"] = 1
    if link == "log" and rng.random() < 0.3:
        fixed, eta = f"{fixed} + offset(log(exposure))", eta + np.log(data["exposure"].to_numpy())
    data["y"] = tables.respond(rng, data, family, link, eta)
    if form == "counts":
        response, data["failures"] = "cbind(y, failures)", data["trials"] - data["y"]
    if form == "shares":
        options["weights"], data["y"] = "trials", data["y"] / data["trials"]
    return data, f"{response} ~ {fixed} + {random}", options


def _r(flag: bool) -> str:
    return str(flag).upper()


def _r_family(options: dict[str, Any]) -> str:
    name = R_FAMILIES.get(options["family"], options["family"])
    weights = ", weights = trials" if "weights" in options else ""
    return f'{name}("{options["link"]}"){weights}'


def _weights(weighted: bool) -> dict[str, str]:
    return {"weights": "w"} if weighted else {}
