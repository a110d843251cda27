"""The sampler's parts: splines, late guards, Bartlett's coordinates and chains."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import load

import longmix as lx
from longmix import priors
from longmix.arrays import differences
from longmix.posterior import chains, sampling
from longmix.posterior.integrand import Bartlett
from longmix.posterior.interpolation import Interpolator
from longmix.posterior.proposal import Component


def test_splines_stand_in_only_where_they_are_right():
    formula = "cbind(incidence, size - incidence) ~ (1 | herd)"
    state = lx.bayes(formula, load("bayes-cbpp"), family="binomial")._state
    target, rng = state.target, np.random.default_rng(0)
    interpolator = Interpolator(target)
    for count, stretch in [(400, 1), (4000, 1), (4000, 4)]:
        points = state.integration.nodes.draw(count, rng)
        points += (stretch - 1) * (points - points.mean(0))
        found = interpolator.log_density(target.x(points), target.log_prior(points))
        errors = found - target.log_density(points)
        assert np.abs(errors).max() < 0.15
        assert errors.std() < 0.01
    assert np.count_nonzero(np.abs(errors) > 1e-9) > 500


def test_bartletts_jacobian():
    rng = np.random.default_rng(0)
    centre = np.tril(rng.normal(size=(4, 4)), -1) + np.diag([1, 2, 0.5, 3])
    warp, u = Bartlett(slice(0, 10), centre), 0.3 * rng.normal(size=(3, 10))
    phi, log_volume = warp.phi(u)
    J = differences(lambda near: warp.phi(near)[0], u)
    assert log_volume == pytest.approx(np.linalg.slogdet(J)[1], abs=1e-6)
    assert warp.u(phi) == pytest.approx(u)


@pytest.mark.parametrize("uneven", [0.0, 1.1], ids=["weights", "chains"])
def test_unstructured_errors_of_few_units(monkeypatch, uneven):
    """With flat means, the likelihood in the covariance matrix is an inverse Wishart density."""
    monkeypatch.setattr(sampling, "_UNEVEN", uneven)
    monkeypatch.setattr(sampling, "_MANY", 5)
    data = load("sleepstudy").query("Days % 3 == 0")
    stated = lx.Priors(fixed=priors.Flat(), residual=priors.HalfNormal(100))
    post = lx.bayes("Reaction ~ 0 + factor(Days)", data, residual="us(Days|Subject)", priors=stated)
    assert (chains.NOTE in post.notes) == (uneven > 1)
    S = 17 * data.pivot(index="Subject", columns="Days", values="Reaction").cov().to_numpy()
    V = np.linalg.inv(stats.wishart(17, np.linalg.inv(S)).rvs(40_000, random_state=0))
    sd = np.sqrt(np.diagonal(V, axis1=1, axis2=2))
    # The prior is |R| Π sd^-4 halfnormal(sd) for V, and the draws have a factor |V|^(-5 / 2).
    w = np.linalg.det(V) ** 3.5 * (sd**-6 * stats.halfnorm(0, 100).pdf(sd)).prod(1)
    mean = np.average(sd, axis=0, weights=w)
    spread = np.sqrt(np.average((sd - mean) ** 2, axis=0, weights=w))
    assert ((post.hyper["mean"][:4] - mean) / spread).abs().max() < 0.06
    assert post.hyper["sd"][:4].to_numpy() == pytest.approx(spread, rel=0.06)


def test_chains_find_a_skewed_density_and_its_integral():
    law = stats.loggamma(2)

    def log_density(u):
        return 3 + (2 * u - np.exp(u)).sum(1)

    start = Component(np.zeros(14), np.eye(14), 0)
    draws = np.array(list(islice(chains.wander(log_density, start), 16)))
    assert draws.mean((0, 1)) == pytest.approx(law.mean(), abs=0.05)
    assert draws.std((0, 1)) == pytest.approx(law.std(), rel=0.05)
    assert chains.bridged(log_density, draws) == pytest.approx(3, abs=0.05)


def test_a_latent_series_draws_the_skewness_of_its_zeros():
    """Rows that are all but independent leave one integral each."""
    data = pd.DataFrame({"t": np.arange(24), "y": np.tile([0, 0, 1, 4], 6)})
    firm = lx.Priors(
        intercept=priors.Normal(0, sd=0.01),
        random=priors.LogNormal(np.log(2), 0.01),
        serial=priors.Normal(0, sd=0.01),
    )
    post = lx.bayes('y ~ f(t, model="ar1")', data, family="poisson", priors=firm)
    eta = np.linspace(-12, 6, 2000)
    w = stats.norm(0, 2).pdf(eta) * np.exp(-np.exp(eta))
    expected = np.average(np.exp(eta), weights=w)
    assert post.fitted[data["y"] == 0].mean() == pytest.approx(expected, rel=0.05)


def test_infinite_moments_are_noted():
    two = load("sleepstudy").iloc[:20]
    for prior, noted in [(priors.HalfT(1, 25), True), (priors.HalfT(3, 25), False)]:
        stated = lx.Priors(intercept=priors.Flat(), random=prior)
        notes = lx.bayes("Reaction ~ Days + (1 | Subject)", two, priors=stated).notes
        assert any("SD is infinite" in note for note in notes) == noted


def test_pit_where_far_nodes_leave_the_links_domain():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(8), 4)
    data = pd.DataFrame({"id": unit, "y": rng.gamma(4, np.exp(rng.normal(0, 0.7, 8))[unit] / 4)})
    pit = lx.bayes("y ~ (1 | id)", data, family="gamma", link="inverse").pit
    assert pit.mean() == pytest.approx(0.5, abs=0.08)
    ranks = pd.DataFrame({"pit": pit, "y": data["y"]}).groupby(unit).rank()
    assert ranks["pit"].equals(ranks["y"])


def test_mass_that_the_proposal_missed_gets_a_component():
    def evaluate(u):
        near, far = (stats.multivariate_normal(mean).logpdf(u) for mean in ([0, 0], [-3, 3]))
        return np.logaddexp(near, far + np.log(0.05)), u

    integrand = SimpleNamespace(evaluate=evaluate)
    pilot = sampling._draw(integrand, [Component(np.zeros(2), np.eye(2), 0)], 1024)
    sample, _ = next(islice(sampling._doublings(integrand, pilot), 2, None))
    assert sample.weights @ sample.points[:, 1] == pytest.approx(0.15 / 1.05, abs=0.005)
