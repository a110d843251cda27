"""Laplace's approximation on the general system, against dense algebra and differences."""

import numpy as np
import pytest
from linalg.dense_oracle import effects_covariance, table
from numpy.testing import assert_allclose

from longmix.arrays import differences
from longmix.design import Spec, build
from longmix.errors import ModelError
from longmix.likelihood.marginal.laplace import LaplaceIntegrator
from longmix.likelihood.marginal.likelihood import MarginalLikelihood

MODELS = [
    ("event", "(1 | id) + (1 | item)", {"family": "binomial"}),
    ("event", "(x | id) + (x | item)", {"family": "binomial", "link": "probit"}),
    ("count", "(1 | site) + ar1(0 + day | id)", {"family": "poisson"}),
    ("count", "car1(0 + time | region)", {"family": "negbin", "dispersion": "~ x"}),
    ("count", "(1 | id) + (1 | item)", {"family": "poisson", "zero_inflation": "~ 1"}),
    ("count", 'f(day, model="rw1") + f(id, model="iid", constr=TRUE)', {"family": "poisson"}),
    ("w", "(1 | id) + gau(0 + time | site)", {"family": "gamma", "link": "inverse"}),
    ("grade", "(1 | id) + (1 | item)", {"family": "ordinal"}),
    ("count", 'f(day, model="rw2", replicate=region)', {"family": "poisson"}),
    ("grade", "(1 | id) + (1 | item)", {"family": "multinomial"}),
    ("grade", "(x | id) + (1 | site)", {"family": "multinomial"}),
]


def setting(response, terms, options):
    data, rng = table(), np.random.default_rng(5)
    data["event"] = rng.random(len(data)) < 0.4
    data["count"] = rng.poisson(3, len(data)) * (rng.random(len(data)) < 0.8)
    data["grade"] = rng.integers(3, size=len(data))
    design = build(Spec(f"{response} ~ x + {terms}", **options), data)
    likelihood = MarginalLikelihood(design, 1)
    x = likelihood.first_guess()
    return design.rows, likelihood.model, x + rng.normal(0, 0.05, len(x))


@pytest.mark.parametrize("case", MODELS[:8])
def test_value_and_modes_equal_dense_algebra(case):
    rows, model, x = setting(*case)
    engine = LaplaceIntegrator(rows, model)
    K = effects_covariance(model, rows, x[engine.rows.lead :], rows.n)[0] * model.scale**2
    given = engine.conditional(x)
    effects, variance = given.mean(rows)[0], given.variance(rows, beta_known=True)[0]
    density = engine.rows.at(x)
    kernel = density.kernel(density.fixed + effects)
    assert_allclose(effects[0], K @ kernel[0], atol=1e-8)
    spread = np.eye(rows.n) - K * kernel[0, 0]
    assert_allclose(variance[0], np.diag(np.linalg.solve(spread, K)), atol=1e-8)
    penalty = kernel[0] @ effects[0] + np.linalg.slogdet(spread)[1]
    expected = penalty / 2 - (kernel.value + density.normaliser.value).sum()
    assert_allclose(engine.evaluate(x).value, expected, rtol=1e-9)


@pytest.mark.parametrize("case", MODELS)
def test_derivatives_equal_differences(case):
    rows, model, x = setting(*case)
    engine = LaplaceIntegrator(rows, model)
    assert np.linalg.eigvalsh(engine.evaluate(x + 0.05, 1, "seed").hessian)[0] > -1e-8
    found = engine.evaluate(x, 1, "exact")
    slopes = differences(engine.values, x[None], 1e-3)[0]
    assert_allclose(found.gradient, slopes, rtol=1e-3, atol=2e-4)
    bends = differences(lambda at: np.array([engine.evaluate(p).gradient for p in at]), x[None])[0]
    assert_allclose(found.hessian, bends, rtol=1e-4, atol=1e-5 * np.abs(bends).max())


@pytest.mark.parametrize("case", [MODELS[i] for i in (2, 3, 6, 8, 10)])
def test_units_add_up_and_equal_their_own_fits(case):
    rows, model, x = setting(*case)
    engine = LaplaceIntegrator(rows, model)
    units, total = engine.by_unit(x), engine.evaluate(x)
    assert_allclose(units.loglik.sum(), -total.value, rtol=1e-10)
    assert_allclose(units.scores.sum(0), -total.gradient, atol=1e-5)
    top = min((term.group for term in rows.random), key=np.max)
    alone = LaplaceIntegrator(rows.take(np.flatnonzero(top == units.units[1])), model)
    one = alone.evaluate(x)
    assert_allclose(units.loglik[1], -one.value, rtol=1e-9)
    assert_allclose(units.scores[1], -one.gradient, atol=1e-5)
    vcov = alone.conditional(x).vcov[0] * model.scale**2
    assert_allclose(units.information[1], np.linalg.inv(vcov), rtol=1e-6, atol=1e-8)


def test_crossed_factors_have_no_units():
    rows, model, x = setting(*MODELS[0])
    with pytest.raises(ModelError, match="no independent units"):
        LaplaceIntegrator(rows, model).by_unit(x)


def test_a_point_without_likelihood_spoils_nothing():
    rows, model, x = setting(*MODELS[6])
    engine = LaplaceIntegrator(rows, model)
    value, far = engine.evaluate(x).value, x - 50 * np.eye(len(x))[1]
    far[engine.rows.lead :] = -20
    assert np.isnan(engine.evaluate(far).value)
    assert_allclose(engine.values(np.array([x, far])), [value, np.nan], rtol=1e-9)
    assert_allclose(engine.evaluate(x).value, value, rtol=1e-10)
