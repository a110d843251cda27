"""Maxima at a residual SD of zero, where V stays regular."""

import numpy as np
import pandas as pd
import pytest

import longmix as lx
from longmix.results.base import state_of

LATENT = "y ~ t + ar1(0 + t | id)"


@pytest.fixture(scope="module")
def data():
    """AR1 series with no measurement error."""
    rng = np.random.default_rng(8)
    e = rng.normal(size=(60, 5))
    for j in range(1, 5):
        e[:, j] = 0.7 * e[:, j - 1] + 0.51**0.5 * e[:, j]
    unit, t = np.divmod(np.arange(300), 5)
    y = e.ravel() + rng.normal(size=6)[unit % 6] / 2
    columns = {"id": unit, "t": t, "site": unit % 6, "y": y, "rater": rng.integers(0, 8, 300)}
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def fit(data):
    return lx.fit(f"{LATENT} + (1 | site)", data)


@pytest.mark.parametrize(("factor", "method"), [("site", "ml"), ("rater", "reml")])
def test_a_latent_process_without_noise_is_the_residual_process(data, factor, method):
    fit = lx.fit(f"{LATENT} + (1 | {factor})", data, method=method)
    same = lx.fit(f"y ~ t + (1 | {factor})", data, residual="ar1(t | id)", method=method)
    assert fit.converged and fit.singular and fit.sigma == 0
    assert fit.loglik == pytest.approx(same.loglik, abs=1e-5)
    columns = ["estimate", "se", "df"]
    np.testing.assert_allclose(fit.coef_table()[columns], same.coef_table()[columns], rtol=1e-3)


def test_intervals_and_forecasts_are_those_of_the_residual_process(data, fit):
    same = lx.fit("y ~ t + (1 | site)", data, residual="ar1(t | id)")
    ours, theirs = fit.confint("wald"), same.confint("wald").rename({"sd(residual)": "sd(id:t)"})
    np.testing.assert_allclose(ours.loc[theirs.index], theirs, rtol=1e-3)
    assert ours.loc["sd(residual)"].isna().all()
    new = data.head(2).assign(t=[5, 7])
    forecasts = [x.predict(new, interval="prediction") for x in (fit, same)]
    np.testing.assert_allclose(*forecasts, atol=1e-3, rtol=1e-3)
    tables = [x.coef_table(df="kenward-roger")[["se", "df"]] for x in (fit, same)]
    np.testing.assert_allclose(*tables, rtol=1e-3)


def test_effects_without_noise_agree_with_dense_algebra(data, fit):
    sd, rho, site, _ = fit.parameters.estimate
    K = sd**2 * np.kron(np.eye(60), rho ** np.abs(np.subtract.outer(range(5), range(5))))
    Z, X = np.eye(6)[data.site], np.column_stack([np.ones(300), data.t])
    W = np.linalg.inv(K + site**2 * Z @ Z.T)
    beta = np.linalg.solve(X.T @ W @ X, X.T @ W @ data.y)
    effects = site**2 * Z.T @ W @ (data.y - X @ beta)
    np.testing.assert_allclose(fit.coef, beta, atol=1e-5)
    np.testing.assert_allclose(fit.random_effects["site"]["Intercept"], effects, atol=1e-5)
    np.testing.assert_allclose(fit.predict(data), data.y, atol=1e-4)


def test_a_vanished_sd_stays_zero_in_a_file(fit, tmp_path):
    fit.save(tmp_path / "fit.lmx")
    pd.testing.assert_frame_equal(lx.load(tmp_path / "fit.lmx").parameters, fit.parameters)


def test_lines_through_two_points_leave_no_residual():
    rng = np.random.default_rng(3)
    unit, t, rater = np.arange(160) // 2, rng.normal(size=160), rng.integers(0, 8, 160)
    b = rng.normal(size=(80, 2))
    y = b[unit, 0] + b[unit, 1] * t + rng.normal(size=8)[rater]
    fit = lx.fit("y ~ t + (t | id) + (1 | rater)", {"id": unit, "t": t, "rater": rater, "y": y})
    assert fit.singular and fit.sigma == 0
    p, X = fit.parameters, np.column_stack([np.ones(160), t])
    s0, s1, sr = p.estimate[["sd(id)", "sd(id:t)", "sd(rater)"]]
    cross = s0 * s1 * p.estimate.filter(like="cor").item()
    V = (unit[:, None] == unit) * (X @ [[s0**2, cross], [cross, s1**2]] @ X.T)
    V += sr**2 * (rater[:, None] == rater)
    r, information = y - X @ fit.coef, X.T @ np.linalg.solve(V, X)
    logdets = np.linalg.slogdet(V)[1] + np.linalg.slogdet(information)[1]
    deviance = 158 * np.log(2 * np.pi) + logdets + r @ np.linalg.solve(V, r)
    assert fit.loglik == pytest.approx(-deviance / 2, abs=1e-4)


def test_one_repeated_row_leaves_no_maximum(data):
    with pytest.raises(lx.ConvergenceError, match="without bound"):
        lx.fit(f"{LATENT} + (1 | site)", data.iloc[[0, *range(300)]])


def test_a_row_that_is_almost_repeated_keeps_its_small_sd(data):
    twice = data.iloc[[0, *range(300)]]
    fit = lx.fit(f"{LATENT} + (1 | site)", twice.assign(y=twice.y + np.eye(301)[0] * 2e-3))
    assert not fit.singular
    assert fit.sigma == pytest.approx(2e-3 / np.sqrt(2), rel=0.02)


@pytest.mark.parametrize("nugget", [True, False])
def test_a_kernel_knows_its_nuggets(data, nugget):
    residual = f"car1(t | id, nugget={nugget}, by=half)"
    model = state_of(lx.fit("y ~ t", data.assign(half=data.id % 2), residual=residual)).model
    names = np.array(model.parameter_names)[model.residual.kernel.is_nugget]
    assert list(names) == (["nugget(t)[0]", "nugget(t)[1]"] if nugget else [])


@pytest.mark.parametrize("noise", [(0, 1), (0, 0, 0, 1), (1, 0, 2)])
def test_levels_of_dispersion_without_noise_are_those_of_a_variance_by_level(data, noise, tmp_path):
    arm = data.id // 6 % len(noise)
    smooth = data.groupby("id").y.transform(lambda y: y.rolling(2, min_periods=1).mean())
    e = np.random.default_rng(1).normal(size=300) * np.array(noise)[arm]
    data = data.assign(arm=np.array(list("ABCD"))[np.array(noise)[arm]], y=smooth + e)
    fit = lx.fit(f"{LATENT} + (1 | site)", data, dispersion="~ arm")
    same = lx.fit(f"{LATENT} + (1 | site)", data, residual="independence(1 | id, by=arm)")
    assert fit.converged and fit.singular and fit.sigma < 1e-6
    assert fit.loglik == pytest.approx(same.loglik, abs=1e-5)
    columns = ["estimate", "se", "df"]
    np.testing.assert_allclose(fit.coef_table()[columns], same.coef_table()[columns], rtol=1e-3)
    fit.save(tmp_path / "fit.lmx")
    pd.testing.assert_frame_equal(lx.load(tmp_path / "fit.lmx").parameters, fit.parameters)


def test_a_level_vanishes_beside_a_held_one(data):
    smooth = data.groupby("id").y.transform(lambda y: y.rolling(2, min_periods=1).mean())
    arm = data.id // 6 % 2
    e = np.random.default_rng(1).normal(size=300) * (1 - arm)
    data, formula = data.assign(arm=np.where(arm, "B", "A"), y=smooth + e), f"{LATENT} + (1 | site)"
    fit = lx.fit(formula, data, dispersion="~ arm", hold={"sd(residual)": 0.9})
    by = "independence(1 | id, by=arm)"
    same = lx.fit(formula, data, residual=by, hold={"sd(residual)[A]": 0.9})
    assert fit.singular and fit.loglik == pytest.approx(same.loglik, abs=1e-5)
    np.testing.assert_allclose(fit.coef_table().df, same.coef_table().df, rtol=1e-3)
