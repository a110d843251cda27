"""Independent effects on a time far from zero have a second maximum, at huge variances."""

import numpy as np
import pandas as pd
import pytest

import longmix as lx

pytestmark = pytest.mark.filterwarnings("error")

TERMS = ["(t || id)", "(1 | id) + (0 + t | id)"]


def cohort(family, origin, slope):
    rng, (unit, t) = np.random.default_rng(1), np.indices((100, 8)).reshape(2, -1)
    eta = 1 + 0.3 * rng.normal(size=100)[unit] + slope * rng.normal(size=100)[unit] * (t - 3.5)
    y = rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta))
    return pd.DataFrame({"id": unit, "t": t + origin, "y": y})


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("origin", [100, 2000])
@pytest.mark.parametrize(("family", "slope"), [("gaussian", 10), ("poisson", 0.4)])
def test_a_fit_is_no_lower_than_at_the_variances_that_the_slopes_imply(
    family, slope, origin, terms
):
    model = (f"y ~ t + {terms}", cohort(family, origin, slope))
    fit = lx.fit(*model, family=family)
    held = lx.fit(*model, family=family, hold={"sd(id)": slope * origin, "sd(id:t)": slope})
    assert held.loglik <= fit.loglik < held.loglik + 5
    assert fit.parameters.loc["sd(id:t)", "estimate"] == pytest.approx(slope, rel=0.2)


@pytest.mark.parametrize(("family", "slope"), [("gaussian", 10), ("poisson", 0.4)])
def test_a_posterior_finds_that_maximum(family, slope):
    posterior = lx.bayes("y ~ t + (t || id)", cohort(family, 100, slope), family=family)
    assert posterior.hyper.loc["sd(id:t)", "mean"] == pytest.approx(slope, rel=0.2)


def test_many_outcomes_find_it():
    data = cohort("gaussian", 100, 10)
    data = data.assign(double=2 * data["y"], flat=cohort("gaussian", 100, 0)["y"])
    fits = lx.fit_many("~ t + (t || id)", data, responses=["y", "double", "flat"])
    alone = [lx.fit(f"{name} ~ t + (t || id)", data).loglik for name in fits.loglik.index]
    np.testing.assert_allclose(fits.loglik, alone, atol=1e-6)
