import json
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import load

import longmix as lx
from longmix.estimands.means import MarginalMeans
from longmix.inference.multiplicity import adjusted
from longmix.results.means.drawn import DrawnMeans

pytestmark = pytest.mark.filterwarnings("error")

STORED = json.loads(Path(__file__).with_name("emmeans.json").read_text())
"""R's answers, from emmeans.R."""
PUPS, EPIL = load("ratpupweight"), load("epil")
GAPPED = PUPS.query("Treatment != 'High' or sex != 'Male'")


@cache
def pups():
    return lx.fit("weight ~ Treatment * sex + Treatment * log(Lsize) + (1 | Litter)", PUPS)


@cache
def rates():
    return lx.fit("y ~ trt * factor(period) + lage + offset(log(base))", EPIL, family="poisson")


@cache
def risks():
    return lx.fit("I(y > 4) ~ trt + factor(period) + lbase", EPIL, family="binomial")


@cache
def toenail():
    data = load("toenail")
    return lx.fit("y ~ treatment * time + (1 | patientID)", data, family="binomial", quadrature=9)


def by_sex():
    return pups().emmeans("Treatment | sex")


def glm(fit, specification, **options):
    return fit.emmeans(specification, df="asymptotic", **{"average": "equal", **options})


AS_IN_R = {
    "equal": lambda: by_sex().table,
    "tukey": lambda: by_sex().contrast(),
    "holm": lambda: by_sex().contrast(adjust="holm"),
    "bonferroni": lambda: by_sex().contrast("control", "Low", "bonferroni", conf_level=0.9),
    "less": lambda: by_sex().contrast("control", adjust="none", null=-0.2, alternative="less"),
    "weights": lambda: by_sex().contrast({"dosed": {"Low": 0.5, "Control": -1, "High": 0.5}}),
    "at": lambda: pups().emmeans("Lsize * sex", at={"Lsize": [8, 14]}).table,
    "proportional": lambda: pups().emmeans(average="proportional").table,
    "trend": lambda: pups().emmeans("Treatment", trend="Lsize").table,
    "geometric": lambda: (
        lx.fit("log(weight) ~ Treatment * sex", PUPS)
        .emmeans("Treatment")
        .contrast("control", adjust="none", scale="ratio")
    ),
    "empty cell": lambda: lx.fit("weight ~ Treatment * sex", GAPPED).emmeans("Treatment").table,
    "rate": lambda: glm(rates(), "trt", at={"base": 1}).table,
    "rate ratio": lambda: glm(rates(), "trt | period").contrast(scale="ratio"),
    "risk": lambda: glm(risks(), "trt").table,
    "odds ratio": lambda: glm(risks(), "trt").contrast(scale="odds_ratio"),
    "observed risk": lambda: glm(risks(), "trt", average=None).contrast(),
}


@pytest.mark.parametrize("case", AS_IN_R)
def test_means_and_contrasts_are_those_of_emmeans(case):
    table = AS_IN_R[case]().replace(-np.inf, np.nan)
    for name in table.columns.intersection(list(STORED[case])):
        stored = np.array(STORED[case][name], float)
        np.testing.assert_allclose(table[name], stored, rtol=1e-4, atol=1e-7, err_msg=name)


@pytest.mark.parametrize(("sides", "name"), [(2, "two"), (1, "one")])
def test_dunnetts_method_is_the_multivariate_t(sides, name):
    stored = STORED["dunnett"]
    t, R, df = np.array(stored["t"]) - (sides == 1), np.array(stored["correlation"]), np.full(4, 9)
    p, critical = adjusted("dunnett", t, df, 4 * R, sides, 0.95)
    np.testing.assert_allclose(p, stored[name], atol=2e-4)
    np.testing.assert_allclose(adjusted("dunnett", critical, df, R, sides, 0.95)[0], 0.05, 1e-7)


def test_dunnetts_method_is_sidaks_for_independent_statistics():
    t = np.linspace(1, 6, 12)
    p = adjusted("dunnett", t, np.full(12, np.inf), np.eye(12), 2, 0.95)[0]
    np.testing.assert_allclose(p, -np.expm1(12 * np.log1p(-2 * stats.norm.sf(t))), rtol=3e-3)


@pytest.mark.parametrize(("means", "df"), [(3, 1.0), (5, 12.5), (20, 3000.0)])
def test_tukeys_method_is_the_studentised_range(means, df):
    t = np.resize([0.4, 2.5, 5.0], means * (means - 1) // 2)
    p = adjusted("tukey", t, np.full(len(t), df), None, 2, 0.95)[0][:3]
    exact = stats.studentized_range.sf(np.sqrt(2) * t[:3], means, df)
    np.testing.assert_allclose(p, exact, rtol=1e-5)


def test_labels_order_and_notes():
    means = by_sex()
    assert means.table.index[:2].tolist() == [("Control", "Female"), ("High", "Female")]
    contrasts = means.contrast("control", control="Low")
    assert contrasts.index[:2].tolist() == [("Control - Low", "Female"), ("High - Low", "Female")]
    assert "Dunnett" in repr(contrasts) and "Lsize = 13.33" in " ".join(means.table.notes)
    low = means.contrast({"low": pd.Series({"Low": 1, "Control": -1, "High": 0})})["estimate"]
    np.testing.assert_allclose(low, -contrasts.loc["Control - Low", "estimate"])
    assert "<table" in means._repr_html_()
    assert "exposure, base = 31.22" in " ".join(rates().emmeans("trt").table.notes)
    logged = lx.fit("log(weight) ~ sex", PUPS).emmeans("sex")
    assert "mean of log(weight), on that scale" in logged.table.notes[0]


@pytest.mark.parametrize("average", ["equal", "proportional"])
def test_averaging_term_by_term_equals_the_whole_grid(average):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({x: rng.choice(list("uvw"), 900, p=[0.5, 0.3, 0.2]) for x in "abcde"})
    data = data.assign(x=rng.random(900), y=rng.random(900), k=rng.integers(3, size=900))
    fit = lx.fit("y ~ a * b * c + c * d + e * I(x^2) + factor(k)", data)
    grid = pd.DataFrame(product(*["uvw"] * 4, range(3)), columns=list("bcdek"))
    grid = (grid if average == "equal" else data).assign(x=data.x.mean())
    expected = [fit.predict(grid.assign(a=a)).mean() for a in "uvw"]
    np.testing.assert_allclose(fit.emmeans("a", average=average).table["estimate"], expected)


@pytest.mark.parametrize("level", ["population", "typical"])
def test_observed_means_and_slopes_average_the_predictions(level):
    fit, data = toenail(), load("toenail")

    def averages(shift):
        arms = ("itraconazole", "terbinafine")
        moved = data.assign(time=data.time + shift)
        return np.array([fit.predict(moved.assign(treatment=arm), level).mean() for arm in arms])

    means = fit.emmeans("treatment", level=level).table
    np.testing.assert_allclose(means["estimate"], averages(0), rtol=1e-7)
    slopes = fit.emmeans("treatment", level=level, trend="time").table["estimate"]
    np.testing.assert_allclose(slopes, (averages(1e-3) - averages(-1e-3)) / 2e-3, rtol=1e-5)
    cell = fit.emmeans("treatment", at={"time": 30}, level=level).table.iloc[0]
    row = fit.predict({"treatment": ["itraconazole"], "time": [30]}, level, "confidence").iloc[0]
    np.testing.assert_allclose(cell, row, rtol=1e-6)
    assert cell["lower"] > 0 > cell["estimate"] - 2 * cell["se"]


def test_lags_and_unit_means_are_variables_of_their_own():
    ohio, lag = load("ohio"), "lag(resp, age | id)"
    fit = lx.fit(f"resp ~ {lag} + smoke + between(age | id)", ohio[1:], family="binomial")
    used = ohio[1:].loc[fit.fitted.index]
    found = fit.emmeans("lag(resp,age|id)", at={lag: [0, 1]}).table["estimate"]
    np.testing.assert_allclose(found, [fit.predict(used.assign(**{lag: k})).mean() for k in (0, 1)])
    assert fit.emmeans().table["estimate"].iloc[0] == pytest.approx(fit.fitted.mean())


@pytest.mark.parametrize(
    "term", ["ar1(0 + period | subject)", "csh(0 + V4 | subject)", "(0 + factor(V4) | subject)"]
)
def test_equal_weights_average_the_variance_of_every_kind_of_term(term):
    fit = lx.fit(
        f"y ~ trt + period + {'V4' if 'csh' in term else 'factor(V4)'} + {term}",
        EPIL,
        family="poisson",
        quadrature=1,
    )
    typical = fit.emmeans("trt", average="equal", level="typical").table["estimate"]
    stretch = np.exp(fit.parameters["variance"].dropna() / 2).mean()
    found = fit.emmeans("trt", average="equal").table["estimate"]
    np.testing.assert_allclose(found, typical * stretch)


def test_categories_are_a_further_group():
    fit = lx.fit("rating ~ temp + contact + (1 | judge)", load("wine"), family="ordinal")
    means = fit.emmeans("temp")
    warm = fit.predict(load("wine").assign(temp="warm"), "population").mean()
    np.testing.assert_allclose(means.table.loc["warm", "estimate"], warm)
    assert means.contrast()["estimate"].sum() == pytest.approx(0, abs=1e-12)


def test_a_contrast_may_be_estimable_where_its_means_are_not():
    data = GAPPED.assign(half=np.resize(["a", "b"], len(GAPPED)))
    fit = lx.fit("weight ~ Treatment * sex + half", data)
    means = fit.emmeans("half")
    assert means.table.isna().all(axis=None) and "not estimable" in repr(means)
    assert means.contrast()["estimate"].iloc[0] == pytest.approx(fit.coef["half[T.b]"])
    male = fit.emmeans("Treatment | sex").contrast().xs("Male", level="sex")
    assert male["p"].notna().tolist() == [False, True, False]
    binary = lx.fit("I(weight > 6) ~ Treatment * sex", data, family="binomial").emmeans("Treatment")
    assert binary.contrast(scale="ratio")["estimate"].notna().tolist() == [False, True, False]


def test_slopes_that_the_model_makes_equal_are_not_tested():
    row = lx.fit("weight ~ sex + Lsize", PUPS).emmeans("sex", trend="Lsize").contrast().iloc[0]
    assert row["estimate"] == row["se"] == 0 and np.isnan(row["p"])


def test_draws_about_the_estimate_give_the_delta_method():
    fit, shrink = toenail(), 0.01
    estimate, rng = fit._estimate, np.random.default_rng(0)
    z = stats.qmc.MultivariateNormalQMC(np.zeros(5), estimate.covariance, rng=rng).random(1024)
    points = np.append(estimate.beta, estimate.theta) + shrink * z
    arguments = ("treatment | time", {"time": [0, 6]})
    means = MarginalMeans(fit._model, fit._design, *arguments)
    drawn = DrawnMeans(means, points[:, :4], points[:, 4:], np.ones(1024), 0.95)
    delta = fit.emmeans(arguments[0], at=arguments[1])
    pairs = [
        (drawn.table, delta.table),
        (drawn.contrast(scale="ratio"), delta.contrast(scale="ratio")),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found["estimate"], expected["estimate"], rtol=1e-4)
        np.testing.assert_allclose(found["se"], shrink * expected["se"], rtol=0.01)
        np.testing.assert_allclose(found["upper"] - found["lower"], 3.92 * found["se"], rtol=0.03)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pups().emmeans("Treatmnt"), "Did you mean 'Treatment'"),
        (lambda: pups().emmeans("Lsize"), "at="),
        (lambda: pups().emmeans("Litter"), "grouping factor"),
        (lambda: pups().emmeans("sex | sex"), "twice"),
        (lambda: pups().emmeans("sex |"), "Expected"),
        (lambda: pups().emmeans(3), "text"),
        (lambda: pups().emmeans("sex", at={"sex": "male"}), "'Male'"),
        (lambda: pups().emmeans("sex", at={"Lsize": "big"}), "number"),
        (lambda: pups().emmeans("sex", at={"Lsize": []}), "at least one"),
        (lambda: pups().emmeans("sex", at={"Lsize": -1}), "undefined"),
        (lambda: pups().emmeans("Lsize", at={"Lsize": range(1, 20_000)}), "limit"),
        (lambda: pups().emmeans("sex", level="unit"), "predict"),
        (lambda: pups().emmeans("sex", trend="Treatment"), "categories"),
        (lambda: pups().emmeans().contrast(), "nothing to compare"),
        (lambda: by_sex().contrast("control", control="None"), "not among"),
        (lambda: by_sex().contrast("control", adjust="tukey"), "dunnett"),
        (lambda: by_sex().contrast({"a": [1, -1]}), "3 numbers"),
        (lambda: by_sex().contrast([1, -1, 0]), "name"),
        (lambda: by_sex().contrast(scale="odds_ratio"), "probabilities"),
        (lambda: by_sex().contrast(scale="ratio", null=0), "above zero"),
        (
            lambda: lx.fit("I(weight - 6) ~ sex", PUPS).emmeans("sex").contrast(scale="ratio"),
            "zero",
        ),
    ],
)
def test_bad_requests_are_refused(call, words):
    with pytest.raises(lx.LongmixError, match=words):
        call()


def test_labels_can_be_selected_like_columns_and_are_exported(tmp_path):
    means = pups().emmeans("sex | Treatment")
    table, pairs = means.table, means.contrast()
    assert list(table) == ["estimate", "se", "df", "lower", "upper"]
    assert table["sex"].tolist() == table.sex.tolist() == ["Female", "Male"] * 3
    males = table[table["sex"] == "Male"]
    assert males["estimate"].tolist() == table["estimate"].iloc[1::2].tolist()
    assert males.set_index("Treatment").loc["Low", "se"] == table.loc[("Male", "Low"), "se"]
    assert table.groupby("sex")["estimate"].size().tolist() == [3, 3]
    assert table.pivot(index="Treatment", columns="sex", values="estimate").shape == (3, 2)
    assert pairs[["contrast", "p"]].iloc[0].tolist() == ["Male - Female", pairs["p"].iloc[0]]
    pairs.save(tmp_path / "pairs.csv")
    assert lx.read(tmp_path / "pairs.csv").iloc[0, :2].tolist() == ["Male - Female", "Control"]


def test_a_series_of_weights_is_read_by_level():
    means = lx.fit("y ~ factor(p)", EPIL.assign(p=EPIL.period - 1)).emmeans("p")
    for weights in ({1: 1, 0: -1}, {3: 1, 0: -1}, {0: 1, 1: -1}):
        expected = sum(w * means.table["estimate"][level] for level, w in weights.items())
        found = means.contrast({"c": pd.Series(weights)})["estimate"]
        assert found.iloc[0] == pytest.approx(expected)
    means = lx.fit("y ~ factor(period)", EPIL).emmeans("period")
    found = means.contrast({"series": pd.Series([-1, 0, 0, 1]), "list": [-1, 0, 0, 1]})["estimate"]
    assert found["series"] == found["list"]


@pytest.mark.parametrize("step", ["I(period > 2)", "I(period == 2)", "factor(period >= 2)"])
@pytest.mark.parametrize("options", [{"average": "observed"}, {"at": {"period": 2}}])
def test_a_slope_does_not_span_a_step(step, options):
    fit = lx.fit(f"y ~ period + {step}", EPIL)
    found = fit.emmeans(trend="period", **options).table["estimate"].iloc[0]
    assert found == pytest.approx(fit.coef["period"])


def test_a_slope_at_a_step_is_that_of_its_own_side():
    fit = lx.fit("y ~ period * I(period > 2)", EPIL, family="poisson")
    found = fit.emmeans(trend="period", at={"period": 2}).table["estimate"].iloc[0]
    assert found == pytest.approx(fit.coef["period"] * fit.predict({"period": [2]})[0])


@pytest.mark.parametrize("part", ["zero_inflation", "dispersion"])
def test_an_empty_cell_of_another_formula_is_blank(part):
    data = load("salamanders").assign(g=lambda d: np.where(d["sample"] > 2, "late", "early"))
    data = data.query("mined == 'no' or g == 'early'")
    fit = lx.fit("count ~ mined + g", data, family="negbin", **{part: "~ mined * g"})
    new, in_mean = {"mined": ["no", "yes"], "g": "late"}, part == "zero_inflation"
    assert fit.predict(new).isna().tolist() == [False, in_mean]
    assert fit.predict(new, interval="prediction")["upper"].isna().tolist() == [False, True]
    for average in ("equal", "observed"):
        table = fit.emmeans("mined", at={"g": "late"}, average=average).table
        assert table["estimate"].isna().tolist() == [False, in_mean]


def test_ratios_of_a_transformed_response():
    plain, wrapped, root = (
        lx.fit(f"{y} ~ sex", PUPS).emmeans("sex").contrast(scale="ratio")
        for y in ("log(weight)", "I(log(weight))", "sqrt(weight)")
    )
    np.testing.assert_allclose(wrapped, plain)
    assert "means of sqrt(weight), not of weight" in " ".join(root.notes)
