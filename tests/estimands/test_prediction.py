from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import load

import longmix as lx
from longmix.arrays import differences
from longmix.estimands.noise import response_quantiles
from longmix.estimands.response import response_mean
from longmix.likelihood.entries import covariance_parts
from longmix.simulation import draw_given, fixed_predictor

pytestmark = pytest.mark.filterwarnings("error")

SLEEP = load("sleepstudy").assign(w=lambda d: 1.0 + d.Days % 3, arm=lambda d: d.Subject % 2)
HELD_OUT = (SLEEP.Days + SLEEP.Subject) % 4 == 0


@cache
def epil(formula="y ~ lbase + trt + (1 | subject)", **options):
    return lx.fit(formula, load("epil"), **{"family": "poisson", **options})


def dense_forecast(fit, old, new):
    """The best linear unbiased prediction and its error variance, from the whole of V."""
    model, estimate = fit._model, fit._estimate
    rows, n = model.coding.apply(pd.concat([old, new]), response=True), len(old)
    V = sum(covariance_parts(model, rows, estimate.theta))
    gain = np.linalg.solve(V[:n, :n], V[:n, n:]).T
    mean = rows.X[n:] @ estimate.beta + gain @ (rows.y[:n] - rows.X[:n] @ estimate.beta)
    left = rows.X[n:] - gain @ rows.X[:n]
    return mean, np.diag(V[n:, n:] - gain @ V[:n, n:] + left @ fit._state.wald().vcov @ left.T)


@pytest.mark.parametrize(
    ("random", "options"),
    [
        ("+ (Days | Subject)", {}),
        ("+ (1 | Subject) + (1 | Days)", {}),
        ("+ (1 | Subject)", {"residual": "ar1(Days | Subject)", "weights": "w"}),
        ("+ (Days | Subject)", {"residual": "car1(Days | Subject)", "dispersion": "~ Days"}),
        ("", {"residual": "ar1h(Days | Subject)"}),
        ("", {"residual": "ar1(Days | Subject, by=arm)"}),
        ("", {"residual": "ad(Days | Subject)"}),
        ("", {"residual": "csh(Days | Subject)"}),
        ("+ (1 | Subject)", {"residual": "arma(Days | Subject, p=1, q=1)", "weights": "w"}),
        ("", {"residual": "exp(Days | Subject, nugget=True)"}),
        ("+ ar1(0 + Days | Subject)", {}),
    ],
)
def test_a_forecast_is_the_conditional_mean_and_variance(random, options):
    kept = ~HELD_OUT & (SLEEP.Subject != 308)
    old, new = SLEEP[kept], SLEEP[~kept].sample(frac=1, random_state=0)
    fit = lx.fit(f"Reaction ~ Days {random}", old, **options)
    mean, variance = dense_forecast(fit, old, new)
    found = fit.predict(new.drop(columns="Reaction"), interval="prediction")
    assert found.index.equals(new.index)
    np.testing.assert_allclose(found["estimate"], mean, rtol=1e-8)
    np.testing.assert_allclose(found["se"] ** 2, variance, rtol=1e-6)
    np.testing.assert_allclose(fit.predict(old), fit.fitted, rtol=1e-10)


def test_an_occasion_without_parameters_is_told_nothing():
    fit = lx.fit("distance ~ age", load("orthodont"), residual="us(age | Subject)")
    new = pd.DataFrame({"age": [16], "Subject": ["M01"]})
    found = fit.predict(new, interval="prediction")
    assert found["estimate"][0] == pytest.approx(fit.coef @ [1, 16])
    assert np.isnan(found["lower"][0])
    with pytest.raises(lx.LongmixError, match="depends on"):
        lx.fit("distance ~ 1", load("orthodont"), residual="us(age | Subject)").predict(
            new[["Subject"]], interval="prediction"
        )


def test_times_off_the_grid_matter_only_to_a_known_units_forecast():
    new = pd.DataFrame({"Days": [2.5], "Subject": [308]})
    fit = lx.fit("Reaction ~ Days", SLEEP, residual="ar1(Days | Subject)")
    line = pytest.approx(fit.coef @ [1, 2.5])
    assert fit.predict(new, "population", "prediction")["estimate"][0] == line
    assert fit.predict(new[["Days"]])[0] == line
    with pytest.raises(lx.LongmixError, match="grid"):
        fit.predict(new)
    gee = lx.gee("Reaction ~ Days", SLEEP, working="ar1(Days | Subject)")
    assert gee.predict(new)[0] == pytest.approx(gee.coef @ [1, 2.5])


def test_regression_intervals_are_the_textbook_ones():
    fit, x = lx.fit("Reaction ~ Days", SLEEP), SLEEP.Days
    leverage = 1 / 180 + (12 - x.mean()) ** 2 / (179 * x.var())
    for interval, extra in (("confidence", 0), ("prediction", 1)):
        found = fit.predict({"Days": [12]}, interval=interval, conf_level=0.9).iloc[0]
        half = stats.t.ppf(0.95, 178) * fit.sigma * np.sqrt(leverage + extra)
        assert found["upper"] - found["estimate"] == pytest.approx(half, rel=1e-6)


@pytest.mark.parametrize("interval", [None, "confidence", "prediction"])
def test_rows_that_cannot_be_predicted_are_blank_in_place(interval):
    pups = load("ratpupweight").query("Treatment != 'High' or sex != 'Male'")
    fit = lx.fit("weight ~ Treatment * sex + Lsize + (1 | Litter)", pups)
    new = pd.DataFrame(
        {
            "Treatment": ["Low", "Low", "High", "Low", "High"],
            "sex": ["Male", "Male", "Male", "Male", "Female"],
            "Lsize": [np.nan, 9, 9, 9, 9],
            "Litter": [1, None, 1, 1, 1],
        },
        index=list("aabcd"),
    )
    found = pd.DataFrame(fit.predict(new, interval=interval))
    assert found.index.equals(new.index)
    assert found["estimate"].isna().tolist() == [True, True, True, False, False]
    assert found["estimate"].iloc[3] == pytest.approx(fit.predict(new.loc[["c"]]).iloc[0])
    assert fit.predict(new, "population").isna().tolist() == [True, False, True, False, False]
    assert pd.DataFrame(fit.predict(new.iloc[:1], interval=interval)).isna().all(axis=None)


def test_levels_under_a_log_link_with_a_partly_known_nesting():
    ticks = load("grouseticks")
    fit = lx.fit("TICKS ~ altitude + (1 | LOCATION/BROOD)", ticks, family="poisson", quadrature=1)
    row, variances = ticks.head(1), fit.parameters["variance"]
    typical = fit.predict(row, "typical").iloc[0]
    assert typical == pytest.approx(np.exp(fit.coef @ [1, row.altitude[0]]))
    population = typical * np.exp(variances.sum() / 2)
    assert fit.predict(row[["altitude"]], "population").iloc[0] == pytest.approx(population)
    both = fit.predict(pd.concat([row.assign(BROOD=-1), row.assign(LOCATION=-1), row]))
    site = fit.random_effects["LOCATION"].loc[row.LOCATION[0]].iloc[0]
    brood = typical * np.exp(site + variances["sd(LOCATION:BROOD)"] / 2)
    np.testing.assert_allclose(both, [brood, population, fit.fitted.iloc[0]])


def test_a_transition_model_takes_history_from_the_fit_and_the_new_rows():
    fit = lx.fit("Reaction ~ lag(Reaction, Days | Subject)", SLEEP)
    new = pd.DataFrame({"Subject": 308, "Days": [11, 10, 13], "Reaction": [np.nan, 500, np.nan]})
    expected = fit.coef.iloc[0] + fit.coef.iloc[1] * np.array([500, SLEEP.Reaction[9], np.nan])
    np.testing.assert_allclose(fit.predict(new), expected)
    assert fit.predict({"Subject": [308], "Days": [10]})[0] == pytest.approx(expected[1])


@pytest.mark.parametrize(
    ("data", "formula", "options"),
    [
        ("epil", "y ~ period + (period | subject)", {"family": "negbin", "quadrature": 1}),
        (
            "salamanders",
            "count ~ mined + (1 | site)",
            {"family": "poisson", "zero_inflation": "~ mined"},
        ),
        (
            "cbpp",
            "cbind(incidence, size - incidence) ~ period + (1 | herd)",
            {"family": "binomial"},
        ),
        ("wine", "rating ~ temp + (1 | judge)", {"family": "ordinal"}),
        ("wine", "pmin(pmax(rating, 2), 4) ~ temp + (1 | judge)", {"family": "multinomial"}),
    ],
)
def test_population_standard_errors_are_the_delta_method(data, formula, options):
    new = load(data).iloc[[0, -1]]
    fit = lx.fit(formula, load(data), **options)
    model, estimate, rows = fit._model, fit._estimate, fit._model.coding.apply(new)

    def means(points):
        beta, theta = np.hsplit(points, [len(estimate.beta)])
        eta = fixed_predictor(model, rows, beta)
        return response_mean(model, rows, eta, theta, "population").transpose(1, 2, 0)

    J = differences(means, np.append(estimate.beta, estimate.theta)[None])[0]
    se = np.sqrt(np.einsum("ink,ij,jnk->nk", J, estimate.covariance, J))
    found = fit.predict(new, "population", "confidence")
    np.testing.assert_allclose(np.reshape(found["se"].to_numpy(), se.shape), se, rtol=1e-6)
    for level in ("unit", "population"):
        found = fit.predict(new, level, "confidence")
        lower, estimate, upper = (found[x].to_numpy() for x in ("lower", "estimate", "upper"))
        assert ((lower > 0) & (lower < estimate) & (estimate < upper)).all()


def test_a_unit_interval_has_the_variance_of_its_linear_predictor():
    fit, new = epil(), load("epil").head(1)
    W, X = fit.fitted.to_numpy()[:4], fit.design(1).X.to_numpy()
    given = 1 / (W.sum() + 1 / fit.parameters["variance"].iloc[0])
    left = X[0] - given * W @ X
    variance = given + left @ fit.vcov.to_numpy() @ left
    found = fit.predict(new, interval="confidence").iloc[0]
    assert found["se"] == pytest.approx(found["estimate"] * np.sqrt(variance), rel=1e-6)


@pytest.mark.parametrize(
    ("family", "response", "link"),
    [
        ("poisson", "n", None),
        ("negbin", "n", None),
        ("binomial", "cbind(n, 900 - n)", None),
        ("gamma", "Reaction", None),
        ("inverse_gaussian", "Reaction", None),
        ("beta", "I(Reaction / 500)", None),
        ("gaussian", "Reaction", "log"),
    ],
)
def test_prediction_intervals_are_quantiles_of_simulated_responses(family, response, link):
    data = SLEEP.assign(n=SLEEP.Reaction.round())
    fit = lx.fit(f"{response} ~ Days + (1 | Subject)", data, family=family, link=link, quadrature=1)
    model, theta, rows = fit._model, fit._estimate.theta, fit._design.rows.take(np.array([0]))
    eta, rng = rows.X @ fit._estimate.beta, np.random.default_rng(0)
    shares = np.array([0.05, 0.95])
    found = response_quantiles(model, rows, eta, np.array([0.4]), theta, shares)[:, 0]
    y = draw_given(model, rows, rng.normal(eta, 0.4, (1, 100_000, 1)), theta, rng)
    y = y[:, 0] / (900 if family == "binomial" else 1)
    np.testing.assert_allclose((y[:, None] <= found).mean(0), shares, atol=0.004)
    table = fit.predict(level="population", interval="prediction")
    y = fit.simulate(100, seed=0).to_numpy().T / (900 if family == "binomial" else 1)
    inside = (y >= table["lower"].to_numpy()) & (y <= table["upper"].to_numpy())
    assert 0.95 < inside.mean() < 0.98


def test_a_binomial_prediction_interval_is_for_the_new_rows_trials():
    fit = lx.fit("cbind(incidence, size - incidence) ~ 1", load("cbpp"), family="binomial")
    found = fit.predict({"size": [24, 1, None]}, interval="prediction")
    np.testing.assert_allclose(
        found["upper"], [stats.binom.ppf(0.975, 24, 99 / 842) / 24, 1, np.nan]
    )
    with pytest.raises(lx.LongmixError, match="trials"):
        fit.predict({"incidence": [1]}, interval="prediction")


def test_categories_get_a_column_each_and_a_range():
    wine = load("wine")
    fit = lx.fit("rating ~ temp + contact + (1 | judge)", wine, family="ordinal")
    assert fit.fitted.columns.tolist() == list("12345")
    np.testing.assert_allclose(fit.predict(level="population").sum(axis=1), 1)
    found = fit.predict(interval="prediction", conf_level=0.8)
    assert wine.rating.between(found["lower"].astype(int), found["upper"].astype(int)).mean() > 0.8
    assert (found["upper"].astype(int) - found["lower"].astype(int)).max() < 4


def test_new_rows_may_be_any_table():
    import polars as pl

    fit, new = epil(), load("epil").head(3)[["lbase", "trt", "subject"]]
    for table in (new.to_dict("list"), pl.DataFrame(new.to_dict("list"))):
        np.testing.assert_allclose(fit.predict(table), fit.fitted[:3])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"level": 0.95}, "level"),
        ({"interval": "credible"}, "interval"),
        ({"conf_level": 95}, "between 0 and 1"),
        ({"new": {"lbase": [0]}}, "trt"),
        ({"new": {"lbase": [0], "trt": ["plasebo"]}}, "placebo"),
        ({"new": [1, 2]}, "table"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    with pytest.raises(lx.LongmixError, match=words):
        epil().predict(**arguments)


@pytest.mark.parametrize("engine", [lx.fit, lx.bayes])
@pytest.mark.parametrize("options", [{}, {"residual": "ar1(Days | Subject)"}])
def test_a_new_row_without_a_weight_has_a_weight_of_one(engine, options):
    result = engine("Reaction ~ Days", SLEEP.assign(w=10 * SLEEP.w), weights="w", **options)
    new = pd.DataFrame({"Days": [10, 10], "Subject": [308, 1]})
    found, stated = (result.predict(x, interval="prediction") for x in (new, new.assign(w=1)))
    pd.testing.assert_frame_equal(found, stated)
