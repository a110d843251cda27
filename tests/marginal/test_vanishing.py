"""Continuous families whose own noise vanishes. On the link's scale they are then Gaussian."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import longmix as lx
from longmix.likelihood.marginal.likelihood import MarginalLikelihood

pytestmark = pytest.mark.filterwarnings("ignore::longmix.errors.LongmixWarning")

LATENT = "y ~ arm * t + ar1(0 + t | id)"


def process(seed):
    z = np.random.default_rng(seed).normal(size=(60, 5))
    for t in range(1, 5):
        z[:, t] = 0.7 * z[:, t - 1] + 0.51**0.5 * z[:, t]
    row = np.arange(300)
    return pd.DataFrame(
        {"row": row, "id": row // 5, "t": row % 5, "arm": row // 5 % 2, "y": 0.3 * z.ravel()}
    )


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma"},
        {"family": "inverse_gaussian"},
        {"family": "beta"},
        {"link": "log"},
        {"family": "gamma", "dispersion": "~ arm"},
    ],
)
def test_the_fit_is_the_gaussian_one_on_the_scale_of_the_link(options):
    data = process(0)
    share = options.get("family") == "beta"
    y = expit(data.y) if share else np.exp(data.y)
    fit = lx.fit(LATENT, data.assign(y=y), **options)
    linear = lx.fit("y ~ arm * t", data, residual="ar1(t | id)", method="ml")
    assert fit.singular and "own noise is zero" in str(fit.summary())
    assert np.isnan(fit.parameters.se.iloc[-1])
    if "dispersion" in options:
        linear = lx.fit(LATENT, data, dispersion="~ arm", method="ml")
    else:
        jacobian = np.log(y * (1 - y) if share else y).sum()
        assert fit.loglik == pytest.approx(linear.loglik - jacobian, abs=5e-5)
    np.testing.assert_allclose(fit.se, linear.se, rtol=1e-3)


@pytest.mark.parametrize("seed", [1, 2, 8])
def test_an_effect_for_each_row_makes_a_gamma_response_lognormal(seed):
    data = process(seed)
    fit = lx.fit("y ~ arm * t + (1 | row)", data.assign(y=np.exp(data.y)), family="gamma")
    assert fit.singular
    np.testing.assert_allclose(fit.se, lx.fit("y ~ arm * t", data, method="ml").se, rtol=1e-3)


def test_a_saved_fit_keeps_its_floor(tmp_path):
    data = process(0)
    fit = lx.fit(LATENT, data.assign(y=np.exp(data.y)), family="gamma")
    fit.save(tmp_path / "fit.lmx")
    before, after = (
        x.predict(data.head(), interval="prediction") for x in (fit, lx.load(tmp_path / "fit.lmx"))
    )
    np.testing.assert_allclose(after, before, rtol=1e-7)


def test_faint_noise_is_estimated_and_none_at_all_has_no_maximum():
    data = process(0)
    level, formula = data.groupby("id").y.transform("first"), "y ~ arm * t + (1 | id)"
    faint = data.assign(y=level + 1e-3 * data.y)
    fit = lx.fit(formula, faint.assign(y=np.exp(faint.y)), family="gamma")
    sd = lx.fit(formula, faint, method="ml").parameters.estimate.iloc[-1]
    assert not fit.singular
    assert fit.parameters.estimate["shape"] == pytest.approx(sd**-2, rel=1e-3)
    with pytest.raises(lx.ConvergenceError, match="without bound"):
        lx.fit(formula, data.assign(y=np.exp(level)), family="gamma")


def test_a_profile_toward_an_infinite_size_starts_near_the_coefficients(monkeypatch):
    data, rng = process(0), np.random.default_rng(2)
    data["y"] = rng.negative_binomial(30, 30 / (30 + 3 * np.exp(data.y / 3)))
    fit = lx.fit("y ~ t + (1 | id)", data, family="negbin")
    maximise, sizes = MarginalLikelihood.maximise, []

    def watched(self, constraint=None, start=None):
        sizes.append(0 if start is None else np.abs(start.beta).max())
        return maximise(self, constraint, start)

    monkeypatch.setattr(MarginalLikelihood, "maximise", watched)
    assert fit.confint().loc["size", "upper"] == np.inf
    assert fit.parameters.se["size"] > 0 and max(sizes) < 3
