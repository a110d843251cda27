"""Flat and constrained terms, the ranges of correlations, and boundaries in some rows only."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import longmix as lx
from longmix.posterior.coordinates import Folded
from longmix.priors import Normal
from longmix.results.base import state_of

pytestmark = pytest.mark.filterwarnings("ignore::longmix.errors.LongmixWarning")


def series(times, units, correlation, seed=0):
    t = np.asarray(times, float)
    root = np.linalg.cholesky(correlation(np.abs(t[:, None] - t)))
    y = np.random.default_rng(seed).normal(size=(units, len(t))) @ root.T
    ids = np.repeat(np.arange(units), len(t))
    return pd.DataFrame({"id": ids, "t": np.tile(t, units), "y": y.ravel()})


def halving(lag):
    return 0.5**lag


def centred(K):
    return K - np.outer(K.sum(0), K.sum(0)) / K.sum()


WALK = 'y ~ 1 + f(t, model="rw2", replicate=id)'


def test_a_walks_flat_trend_has_a_density_of_one():
    data, t = series(range(6), 5, halving), np.linspace(-0.5, 0.5, 6)
    data["y"] += 40 * data["id"] * (data["t"] - 2.5)
    fit = lx.fit(WALK, data, method="ml", hold={"sd(t)": 0.5, "sd(residual)": 0.8})
    second, wide = np.diff(np.eye(6), 2, axis=0), 1e10
    V = 0.25 * np.linalg.pinv(second.T @ second) + 0.64 * np.eye(6) + wide * np.outer(t, t)
    r = data["y"].to_numpy().reshape(5, 6).T - fit.coef.iloc[0]
    each = np.linalg.slogdet(V)[1] + 5 * np.log(2 * np.pi) - np.log(wide)
    assert fit.loglik == pytest.approx(
        -(5 * each + (r * np.linalg.solve(V, r)).sum()) / 2, abs=1e-3
    )
    other = lx.fit(WALK.replace("rw2", "rw1"), data, method="ml")
    with pytest.raises(lx.ModelError, match="common constant"):
        lx.compare(fit, other)


def test_a_line_that_the_flat_trend_absorbs_leaves_the_marginal_likelihood():
    data = series(range(6), 5, halving)
    tilted = data.assign(y=data["y"] + 9 * data["id"] * (data["t"] - 2.5))
    a, b = (lx.bayes(WALK, x, priors="inla").log_marginal_likelihood for x in (data, tilted))
    assert a == pytest.approx(b, abs=0.05)


@pytest.mark.parametrize("model", ["ar1", "gau"])
def test_a_constrained_process_sums_to_zero_in_marginal_results(model):
    data, lag = series(range(4), 30, halving).iloc[1:], np.abs(np.arange(4)[:, None] - range(4))
    shape, R = (
        ({"rho(t)": 0.8}, 0.8**lag) if model == "ar1" else ({"range(t)": 1}, np.e ** -(lag**2))
    )
    formula = f'y ~ 1 + f(t, model="{model}", replicate=id, constr=TRUE)'
    fit = lx.fit(formula, data, hold={"sd(t)": 2, "sd(residual)": 0.5} | shape)
    short, whole = centred(4 * R[1:, 1:]), centred(4 * R)
    np.testing.assert_allclose(fit.marginal_cov(0), short + np.eye(3) / 4)
    np.testing.assert_allclose(fit.marginal_moments(1).cov, whole + np.eye(4) / 4)
    np.testing.assert_allclose(fit.random_cov["t"], whole)
    variance = (np.trace(short) + 29 * np.trace(whole)) / len(data)
    assert fit.icc["t"] == pytest.approx(variance / (variance + 0.25))
    new = fit.predict(pd.DataFrame({"id": [98, 99], "t": [0, 1]}), interval="prediction")
    np.testing.assert_allclose(new["se"] ** 2, whole.diagonal()[:2] + 0.25 + fit.se.iloc[0] ** 2)


def test_population_means_average_over_constrained_effects():
    data = series(range(4), 10, halving).assign(y=lambda d: np.rint(np.exp(d["y"])))
    formula = 'y ~ 1 + f(t, model="ar1", constr=TRUE) + f(id, model="iid", constr=TRUE)'
    fit = lx.fit(formula, data, family="poisson", hold={"sd(t)": 1, "rho(t)": 0.5, "sd(id)": 1})
    C = centred(halving(np.abs(np.arange(4)[:, None] - range(4)))) + 0.9
    mean, found = np.exp(fit.coef.iloc[0] + C.diagonal() / 2), fit.marginal_moments(0)
    np.testing.assert_allclose(found.mean, mean)
    np.testing.assert_allclose(found.cov, np.outer(mean, mean) * np.expm1(C) + np.diag(mean))


def fortnightly(seed):
    data = series(14 * np.arange(4), 20, lambda lag: 0.5 ** (lag / 14), seed)
    rng = np.random.default_rng(seed)
    data["t"] += rng.integers(0, 60, 20)[data["id"]]
    return data.assign(y=data["y"] + rng.normal(size=20)[data["id"]])


@pytest.mark.parametrize("seed", range(6))
def test_even_lags_give_a_positive_correlation(seed):
    data = fortnightly(seed)
    fit = lx.fit("y ~ 1 + (1 | id)", data, residual="ar1(t | id)")
    rho = fit.parameters.loc["rho(t)", "estimate"]
    held = lx.fit("y ~ 1 + (1 | id)", data, residual="ar1(t | id)", hold={"rho(t)": -rho})
    assert rho > 0 and held.loglik == pytest.approx(fit.loglik, abs=1e-4)
    assert held.parameters.loc["rho(t)", "estimate"] == pytest.approx(-rho)
    assert "car1" in str(fit.summary()) and "factor(t)" not in str(fit.summary())


def test_a_posterior_at_even_lags_is_that_of_the_correlations_size():
    data = series([0, 2, 4, 6], 20, lambda lag: 0.7**lag)
    data["t"] += data["id"] % 2
    post = lx.bayes("y ~ 1", data, residual="ar1(t | id)")
    assert post.hyper.loc["rho(t)", "mean"] == pytest.approx(0.7, abs=0.1)


def test_a_folded_prior_has_the_mass_of_both_signs():
    x, prior = np.linspace(-30, 2, 32_001), Folded(Normal(0.5, sd=1), "real")
    end, mass = np.arctanh(stats.logistic.cdf(2)), np.exp(prior.log_density(x, "proportion"))
    assert np.trapezoid(mass, x) == pytest.approx(np.diff(stats.norm.cdf([-end, end], 0.5))[0])


@pytest.mark.parametrize("name", ["car1", "exp", "gau"])
def test_a_correlation_that_only_close_pairs_show_is_no_boundary(name):
    data = series([0, 1, 30, 60, 90, 120], 200, halving)
    fit, steps = (lx.fit("y ~ 1", data, residual=f"{x}(t | id)") for x in (name, "ar1"))
    assert not fit.singular and fit.parameters["se"].notna().all()
    if name == "car1":
        np.testing.assert_allclose(fit.parameters["se"], steps.parameters["se"], rtol=1e-4)


def unequal_arms():
    pairs = series(range(2), 100, lambda lag: np.where(lag, -0.6, 1))
    eights = series(range(8), 30, lambda lag: np.where(lag, 0.3, 1))
    return pairs.assign(arm="A"), eights.assign(arm="B", id=eights["id"] + 100)


@pytest.mark.parametrize("name", ["cs", "csh"])
def test_each_levels_own_units_bound_its_correlation(name, tmp_path):
    arms = unequal_arms()
    data = pd.concat(arms, ignore_index=True)
    if name == "csh":
        # Every occasion needs rows in both arms.
        data.loc[data["arm"] == "A", "t"] += 2 * (data["id"] % 4)
    fit = lx.fit("y ~ arm", data, residual=f"{name}(t | id, by=arm)", method="ml")
    apart = [
        lx.fit("y ~ 1", x, residual=f"{name}(t | id)", method="ml") for _, x in data.groupby("arm")
    ]
    assert fit.loglik == pytest.approx(sum(x.loglik for x in apart))
    for rows in (True, False):
        fit.save(tmp_path / f"{rows}.longmix", rows=rows)
        pd.testing.assert_frame_equal(
            lx.load(tmp_path / f"{rows}.longmix").parameters, fit.parameters
        )


def test_so_do_they_in_gee_and_in_a_posterior():
    data = pd.concat(unequal_arms(), ignore_index=True)
    post = lx.bayes("y ~ arm", data, residual="cs(1 | id, by=arm)")
    assert post.hyper.loc["rho(id)[A]", "mean"] == pytest.approx(-0.6, abs=0.1)
    gee = lx.gee("y ~ arm", data, working="cs(1 | id, by=arm)")
    rho = gee.parameters.loc["rho(id)[A]", "estimate"]
    assert rho < -0.4 and gee.working_correlation(0).iloc[0, 1] == pytest.approx(rho)


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_residual_sd_can_vanish_through_the_dispersion_model(level):
    rng = np.random.default_rng(5)
    labels = list("abcd" if level == "a" else "cbad")
    data = pd.DataFrame({"id": np.repeat(range(40), 4), "v": np.tile(labels, 40)})
    data["y"] = np.repeat(rng.normal(size=40), 4) + rng.normal(size=160) * np.tile(
        [0.02, 1, 1, 1], 40
    )
    fit = lx.fit("y ~ v + (1 | id)", data, dispersion="~ v")
    lost = fit.parameters.index[fit.parameters["se"].isna()].tolist()
    assert fit.singular
    assert lost == (fit.parameters.index[1:].tolist() if level == "a" else ["dispersion(v[T.c])"])


@pytest.mark.parametrize(
    "options",
    [{"family": "negbin", "dispersion": "~ g"}, {"family": "poisson", "zero_inflation": "~ g"}],
)
def test_a_small_group_can_be_at_a_familys_limit(options):
    rng, small = np.random.default_rng(0), np.arange(1500) < 30
    y = rng.negative_binomial(2, 1 / 3, 1500) * (rng.random(1500) > 0.2)
    data = pd.DataFrame({"g": np.where(small, "b", "a"), "y": np.where(small, 3 + y % 2, y)})
    assert lx.fit("y ~ g", data, **options).singular


def test_one_outlying_row_is_no_boundary():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=599), -30)
    y = rng.poisson(4, 600) * (rng.random(600) > stats.logistic.cdf(x))
    fit = lx.fit("y ~ 1", pd.DataFrame({"x": x, "y": y}), family="poisson", zero_inflation="~ x")
    assert not fit.singular


def choices():
    rng, unit = np.random.default_rng(0), np.repeat(range(40), 10)
    x, (u, v) = rng.normal(size=400), rng.normal(size=(2, 40, 3))[:, unit]
    chosen = (u + v * x[:, None] + rng.gumbel(size=(400, 3))).argmax(1)
    return pd.DataFrame({"id": unit, "x": x, "c": np.array(list("abc"))[chosen]})


def test_double_bars_leave_a_multinomials_copies_correlated():
    terms = {"a": "(x || id)", "b": "(x || id)", "c": "(1 | id) + (0 + x | id)"}
    fits = [
        lx.fit(
            f'factor(c, ref="{ref}") ~ x + {term}', choices(), family="multinomial", quadrature=1
        )
        for ref, term in terms.items()
    ]
    np.testing.assert_allclose([fit.loglik for fit in fits], fits[2].loglik, atol=1e-4)


def test_a_small_cell_of_the_dispersion_model_is_no_boundary():
    rng, n = np.random.default_rng(2), 3000
    shares = rng.dirichlet(np.full(12, 2.0))
    data = {
        "g": rng.choice(list("abcdefghijkl"), n, p=shares),
        "arm": rng.choice(["A", "B"], n),
        "h": rng.choice(["n", "y"], n, p=[0.1, 0.9]),
        "x": rng.normal(size=n),
        "y": rng.normal(size=n),
    }
    assert not lx.fit("y ~ x", data, dispersion="~ g * arm * h").singular


@pytest.mark.parametrize(("by_lag", "edge"), [(0.03, True), (-0.08, False)])
def test_a_unit_root_that_a_moving_average_cancels_is_a_boundary(by_lag, edge):
    data = series(range(5), 400, lambda lag: np.where(lag == 0, 1, 0.5 + by_lag * lag))
    fit = lx.fit("y ~ 1", data, residual="arma(t | id, p=1, q=1)")
    assert fit.singular == edge
    assert list(fit.parameters.se.isna()) == [False, edge, edge]
    assert (fit.loglik < lx.fit("y ~ 1", data, residual="cs(1 | id)").loglik + 1e-5) == edge


@pytest.mark.parametrize(("rho", "edge"), [(-0.249998, True), (-0.249, False), (0.99999, False)])
def test_compound_symmetry_ends_where_an_eigenvalue_vanishes(rho, edge):
    model = state_of(lx.fit("y ~ 1", series(range(5), 20, halving), residual="cs(1 | id)")).model
    assert bool(model.boundary(model.working(np.array([[1.0, rho]]))[0])) == edge


@pytest.mark.parametrize("residual", ["ar1(t | id)", "arma(t | id, p=1, q=0)"])
def test_a_long_negative_series_with_gaps_agrees_with_dense_algebra(residual):
    data = series(np.flatnonzero(np.arange(70) % 7), 1, lambda lag: (-0.6) ** lag)
    fit = lx.fit("y ~ 1", data, residual=residual, method="ml")
    sd, rho = fit.parameters.estimate
    V = sd**2 * rho ** np.abs(np.subtract.outer(data.t.to_numpy(), data.t.to_numpy()))
    assert rho < -0.3
    assert fit.loglik == pytest.approx(
        stats.multivariate_normal(cov=V).logpdf(data.y - fit.coef.item())
    )
