"""A batch of responses against a loop of fits."""

import numpy as np
import pytest
from cohorts import cohort, likelihood_at_a_point
from numpy.testing import assert_allclose

import longmix as lx
from longmix.likelihood.gaussian import compression
from longmix.likelihood.gaussian.many import maximise_many

DATA = cohort(units=30)


@pytest.mark.parametrize(
    ("formula", "options", "gaps"),
    [
        ("y ~ time + arm", {"weights": "w"}, True),
        ("y ~ time + arm + offset(x) + (time | id)", {"weights": "w"}, True),
        ("y ~ time + arm + (time || id)", {}, False),
        ("y ~ time + arm + (1 | id) + (1 | site)", {}, False),
        ("y ~ time + arm + (1 | id)", {"residual": "ar1(visit | id)"}, False),
        ("y ~ time + arm", {"residual": "us(visit | id)"}, False),
        ("y ~ time + arm", {"residual": "cs(1 | id)"}, False),
    ],
)
def test_a_batch_equals_a_loop(formula, options, gaps):
    rng = np.random.default_rng(0)
    Y = (DATA.y.to_numpy() + rng.normal(size=(5, len(DATA)))) * [[1], [1e-4], [30], [1], [1]]
    Y[(rng.random(Y.shape) < 0.15) & gaps] = np.nan
    Y[3], Y[4, DATA.arm == "drug"] = 2.0 + ("offset" in formula) * DATA.x, np.nan
    likelihood, _ = likelihood_at_a_point(formula, DATA, **options)
    found = maximise_many(likelihood, Y)
    assert found.done.tolist() == [True, True, True, False, False]
    for row in range(3):
        fit = lx.fit(formula, DATA.assign(y=Y[row]), **options)
        basis = likelihood.model.basis
        assert_allclose(found.loglik[row], fit.loglik, atol=1e-7, rtol=0)
        assert_allclose(basis @ found.beta[row], fit.coef, rtol=1e-4)
        assert_allclose(found.scale[row] ** 2 * basis @ found.C[row] @ basis.T, fit.vcov, rtol=1e-3)
        assert_allclose(found.natural[row], fit.parameters["estimate"], rtol=1e-3, atol=1e-9)


def test_responses_share_their_design_over_several_panels(monkeypatch):
    data = DATA.sample(frac=1, random_state=0)
    Y = data.y.to_numpy() + np.random.default_rng(0).normal(size=(4, len(data)))
    likelihood, _ = likelihood_at_a_point("y ~ time + arm + (time | id)", data, weights="w")
    whole = maximise_many(likelihood, Y)
    monkeypatch.setattr(compression, "_PANEL_CELLS", 100)
    found = maximise_many(likelihood, Y)
    assert found.done.all()
    assert_allclose(found.loglik, whole.loglik, atol=1e-7, rtol=0)
    assert_allclose(found.beta, whole.beta, rtol=1e-6)
