"""The starts for large tables are near the maximum, and do not change where the search ends."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, likelihood_at_a_point
from numpy.testing import assert_allclose

from longmix.likelihood.gaussian import pilot
from longmix.likelihood.gaussian.backfitting import backfitted
from longmix.likelihood.gaussian.starts import moment_start


def shortfall(likelihood, theta, estimate):
    """How far the log-likelihood at theta is below its maximum."""
    points = np.array([theta, estimate.theta])
    return -np.diff(likelihood.profile(points, likelihood.criterion()).deviance)[0] / 2


@pytest.mark.parametrize(
    ("terms", "residual"), [("(time | id)", "car1(time | id)"), ("(1 | site)", "us(visit | id)")]
)
def test_a_sample_of_units_gives_a_nearer_start(terms, residual, monkeypatch):
    data = cohort(units=900)
    formula, options = f"y ~ time + x + {terms}", {"residual": residual, "weights": "w"}
    likelihood, _ = likelihood_at_a_point(formula, data, **options)
    plain, first = likelihood.maximise(), moment_start(likelihood.parts.items[0])
    monkeypatch.setattr(pilot, "_SAMPLE_ROWS", 600)
    start = pilot.piloted(likelihood, first)
    assert shortfall(likelihood, start, plain) < shortfall(likelihood, first, plain) / 2
    assert likelihood.maximise().loglik == pytest.approx(plain.loglik, abs=1e-7)
    relabelled = data.assign(id=data.id.str[::-1])[::-1]
    other, _ = likelihood_at_a_point(formula, relabelled, **options)
    assert_allclose(pilot.piloted(other, first), start, atol=1e-7)


@pytest.mark.parametrize("weights", [None, "w"])
def test_backfitting_all_but_solves_random_crossing(weights):
    rng, n = np.random.default_rng(0), 8000
    a, b, w = rng.integers(600, size=n), rng.integers(250, size=n), rng.uniform(0.5, 2, n)
    y = rng.normal(size=600)[a] + 0.5 * rng.normal(size=250)[b] + rng.normal(size=n)
    data = pd.DataFrame({"a": a, "b": b, "w": w, "y": y})
    likelihood, _ = likelihood_at_a_point("y ~ (1 | a) + (1 | b)", data, weights=weights)
    (part,) = likelihood.parts.items
    start = backfitted(part, moment_start(part))
    assert 0 <= shortfall(likelihood, start, likelihood.maximise()) < 0.02
