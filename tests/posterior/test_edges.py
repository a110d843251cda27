"""Posteriors with a steep side, a wall or a plateau."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import longmix as lx
from longmix.priors import Flat, LogNormal, Normal

ARMS = pd.DataFrame({"x": np.repeat(["a", "b"], 20), "y": [1] * 6 + [0] * 34})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_arm_without_events_agrees_with_a_grid(family):
    a, b = np.meshgrid(np.linspace(-5, 2, 100), np.linspace(-170, 5, 3000))
    mean, cumulant = (
        (np.exp, np.exp) if family == "poisson" else (expit, lambda e: np.logaddexp(0, e))
    )
    mass = np.exp(6 * a - 20 * (cumulant(a) + cumulant(a + b)) - b**2 / 2000).ravel()
    mass, values = mass / mass.sum(), mean(a + b).ravel()
    upper = np.quantile(values, 0.975, weights=mass, method="inverted_cdf")
    post = lx.bayes("y ~ x", ARMS, family=family, priors="inla")
    means = post.emmeans("x")
    for table in (means.table, post.predict(ARMS.tail(1), interval="credible")):
        assert table["estimate"].iloc[-1] == pytest.approx(mass @ values, rel=0.1)
        assert table["upper"].iloc[-1] == pytest.approx(upper, rel=0.1)
    for found in (
        means.contrast()["probability"].iloc[0],
        (post.sample(50_000, 1).iloc[:, 1] > 0).mean(),
    ):
        assert found == pytest.approx(mass[b.ravel() > 0].sum(), abs=3e-4)


@pytest.mark.parametrize(("link", "wall"), [("log", 0), ("identity", 1)])
def test_no_draw_has_a_probability_over_one(link, wall):
    data = ARMS.assign(y=[1] * 10 + [0] * 11 + [1] * 19)
    draws = lx.bayes("y ~ x", data, family="binomial", link=link).sample(20_000, 1)
    assert draws.sum(axis=1).max() <= wall


def test_flat_priors_on_a_plateau_are_refused_and_others_fitted():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.arange(120) % 2, "y": rng.negative_binomial(2, 0.4, 120)})
    with pytest.raises(lx.LongmixError, match=r"improper.*structural zeros"):
        lx.bayes(
            "y ~ x",
            data,
            family="poisson",
            zero_inflation="~1",
            priors=lx.Priors(zero_inflation=Flat()),
        )
    slope = {"x": Flat()}
    priors = lx.Priors(dispersion=slope | {"size": LogNormal(0, 1)})
    with pytest.raises(lx.LongmixError, match=r"improper.*overdispersion"):
        lx.bayes("y ~ x", data, family="negbin", dispersion="~x", priors=priors)
    # The default prior holds the size at the mean of x, so a steep slope takes one arm's to zero.
    flat, wide = (
        lx.bayes("y ~ x", data, family="negbin", dispersion="~x", priors=lx.Priors(dispersion=p))
        for p in (slope, {"x": Normal(0, sd=1000)})
    )
    assert flat.marginal("dispersion(x)").row() == pytest.approx(
        wide.marginal("dispersion(x)").row(), abs=0.03
    )
