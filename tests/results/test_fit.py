"""What a Fit shows of its units and parameters."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import load

import longmix as lx
from longmix.tables import Section, formatted, noted


@pytest.fixture(scope="module")
def fit():
    return lx.fit("Reaction ~ Days + (Days | Subject)", load("sleepstudy"))


def test_a_units_design_gives_its_covariance(fit):
    X, Z = fit.design(308)
    assert X.to_numpy().tolist() == [[1, day] for day in range(10)]
    V = Z @ fit.random_cov["Subject"] @ Z.T + fit.residual_cov("308")
    assert_allclose(fit.marginal_cov(308), V)


def test_unit_coefficients_follow_hendersons_equations(fit):
    data = load("sleepstudy")
    X = np.column_stack([np.ones(180), data.Days])
    A = np.hstack([X, np.kron(np.eye(18), X[:10])])
    Q = A.T @ A / fit.sigma**2
    Q[2:, 2:] += np.kron(np.eye(18), np.linalg.inv(fit.random_cov["Subject"]))
    own = np.hstack([np.tile(np.eye(2), (18, 1)), np.eye(36)])
    table = fit.unit_coef["Subject"]
    assert_allclose(table["estimate"], own @ np.linalg.solve(Q, A.T @ data.Reaction) / fit.sigma**2)
    assert_allclose(table["se"], np.sqrt(np.diag(own @ np.linalg.solve(Q, own.T))))
    assert_allclose(table["upper"] - table["lower"], 2 * 1.959964 * table["se"], rtol=1e-6)
    given_beta = np.sqrt(np.diag(np.linalg.inv(Q[2:, 2:]))).reshape(18, 2)
    assert_allclose(fit.random_effects_sd["Subject"], given_beta)


def test_icc_and_r_squared_of_a_random_intercept():
    data = load("sleepstudy")
    fit = lx.fit("Reaction ~ Days + (1 | Subject)", data)
    between, within = fit.parameters["variance"]
    fixed = (data.Days * fit.coef["Days"]).var()
    assert_allclose(fit.icc["Subject"], between / (between + within))
    assert_allclose(fit.r_squared, np.array([fixed, fixed + between]) / (fixed + between + within))


def test_latent_effects_are_labelled_by_occasion():
    data = load("sleepstudy")
    fit = lx.fit("Reaction ~ Days + ar1(0 + Days | Subject)", data)
    expected = fit.fitted.to_numpy() - fit.predict(level="typical").to_numpy()
    assert_allclose(fit.random_effects["Subject"].loc[309, 4], expected[14])


def test_summary_of_the_sleep_study(fit):
    assert str(fit.summary()).splitlines()[8:] == [
        "Fixed effects",
        "             estimate     se  df  statistic        p    lower    upper",
        "  Intercept   251.405  6.825  17      36.84  <0.0001  237.007  265.804",
        "  Days         10.467  1.546  17       6.77  <0.0001    7.206   13.729",
        "  Degrees of freedom by Satterthwaite's method.",
        "",
        "Variance parameters",
        "                               estimate     se  variance",
        "  sd(Subject)                    24.740  5.836     612.1",
        "  sd(Subject:Days)                5.922  1.248      35.1",
        "  cor(Subject:Intercept,Days)     0.066  0.325",
        "  sd(residual)                   25.592  1.508     654.9",
        "  ICC 0.722 (Subject); R² 0.279 marginal and 0.799 conditional.",
    ]


def test_plain_values_are_strict_json(fit):
    values = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert values["coef"]["Days"] == fit.coef["Days"]


def test_an_unknown_unit_gets_the_nearest_label(fit):
    with pytest.raises(lx.LongmixError, match="Did you mean '308'"):
        fit.marginal_cov(3088)


def test_a_slope_without_its_fixed_term_is_warned_of():
    with pytest.warns(lx.LongmixWarning, match="Days"):
        lx.fit("Reaction ~ 1 + (Days | Subject)", load("sleepstudy"))


def test_estimates_show_as_many_figures_as_their_errors_need():
    table = pd.DataFrame({"estimate": [1000000010.094, 4.5e-8], "se": [0.2689, 3.2e-9]})
    assert formatted(table) == [["1000000010.0940", "4.5000e-08"], ["0.2689", "3.200e-09"]]


def test_labels_stay_text():
    table = noted({"estimate": [1.0]}, "<b>note</b>", index=["<script>\x1b[2J"])
    assert "\x1b" not in repr(table)
    assert "<script>" not in table._repr_html_()
    assert "<b>" not in Section("<b>", [("<b>", "<b>")], table, table.notes).html()


def test_pandas_exports_keep_labels_as_text(tmp_path):
    table = noted({"lower_bound": [-1.5]}, index=pd.MultiIndex.from_tuples([("=1+1", "$a_b<")]))
    assert table.to_csv().splitlines()[1] == "'=1+1,$a_b<,-1.5"
    table.to_excel(tmp_path / "table.xlsx")
    assert pd.read_excel(tmp_path / "table.xlsx", engine="openpyxl").iloc[0].tolist() == [
        "=1+1",
        "$a_b<",
        -1.5,
    ]
    assert r"\$a\_b" in table.to_latex()
    assert r"lower\_bound" in table.to_latex(caption="Estimates")
    assert r"\$a\_b" in table.to_markdown()


def test_only_a_fits_ratios_are_said_to_be_tested():
    model = "Reaction ~ I(Days > 4) + (1 | Subject)", load("sleepstudy")
    means = (engine(*model).emmeans("Days", at={"Days": [0, 9]}) for engine in (lx.fit, lx.bayes))
    fit, posterior = (x.contrast(scale="ratio").notes[1] for x in means)
    assert (fit, posterior) == ("Ratios, tested on the log scale.", "Ratios.")


def test_an_ordinal_hazard_ratio_is_that_of_the_grouped_times():
    rng, x = np.random.default_rng(0), np.arange(4000) % 2
    data = {"x": x, "y": np.digitize(rng.exponential(1 / 3.0**x), [0.2, 0.5, 1])}
    fit = lx.fit("y ~ x", data, family="ordinal", link="cloglog")
    (section,) = (part for part in fit.summary().sections if part.title == "Hazard ratios")
    ratio, lower, upper = section.table.loc["x"]
    assert lower < 3 < upper
    assert ratio == pytest.approx(3, rel=0.1)
