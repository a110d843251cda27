"""Long series and bounded links: the work that is counted and done, and the values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import longmix as lx
from longmix import priors
from longmix.likelihood.gaussian.general import GeneralSolver
from longmix.likelihood.marginal import quadrature
from longmix.results.base import state_of


def series(n):
    noise = np.random.default_rng(0).normal(size=n + 1)
    return pd.DataFrame({"y": noise[1:] + 0.6 * noise[:-1], "t": np.arange(n), "id": 1})


@pytest.mark.parametrize("n", [40, 150])
def test_a_markov_series_stays_banded(n):
    data, stated = series(n), lx.Priors(intercept=priors.Normal(0, sd=2))
    target = state_of(lx.bayes("y ~ 1", data, residual="ar1(t | id)", priors=stated)).target
    assert isinstance(target._solver, GeneralSolver)
    assert isinstance(target._part.solver, GeneralSolver) == (n == 150)
    theta = np.array([[0.1, 0.4]])
    ((sd, rho),) = target.model.natural(theta)
    V = 4 + sd**2 * rho ** np.abs(np.subtract.outer(range(n), range(n)))
    assert_allclose(target.log_likelihood(theta), stats.multivariate_normal(cov=V).logpdf(data.y))


def test_a_dense_series_counts_its_matrix():
    post = lx.bayes("y ~ 1", series(100), residual="arma(t | id, p=0, q=1)")
    assert state_of(post).target.cost == pytest.approx(100**3 / 100, rel=0.05)
    assert post.integration_error < 0.01


@pytest.fixture(scope="module")
def bounded():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(6), 5)
    data = {"y": rng.gamma(20, (8 + rng.normal(size=6))[unit] / 20), "id": unit}
    return state_of(lx.bayes("y ~ 1 + (1 | id)", data, family="gamma", link="identity")).target


def test_a_point_without_a_likelihood_does_not_undo_its_batch(bounded, monkeypatch):
    x = np.tile(bounded.centre, (256, 1))
    expected, calls, settled = bounded.log_likelihood(x), [], quadrature._settled
    x[100, 0], expected[100] = -1e3, -np.inf
    monkeypatch.setattr(quadrature, "_settled", lambda *a: calls.append(1) or settled(*a))
    with np.errstate(all="ignore"):
        assert_allclose(bounded.log_likelihood(x), expected)
    assert len(calls) < 20


def test_points_that_fail_together_are_taken_alone(bounded, monkeypatch):
    points = bounded.points(bounded.centre * np.array([[1], [1.01], [0.99]]))
    expected, own = bounded.row_moments(points), bounded.likelihood.unit_nodes
    monkeypatch.setattr(
        bounded.likelihood, "unit_nodes", lambda x, nodes: None if len(x) > 1 else own(x, nodes)
    )
    for found, wanted in zip(bounded.row_moments(points), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-4)
