"""Summaries of quantities that have no posterior mean."""

import numpy as np
import pytest

import longmix as lx
from benchmarks.pairs.models import CASES
from longmix.errors import LongmixWarning
from longmix.posterior.moments import centre_and_spread


@pytest.mark.filterwarnings("error")
def test_skewed_and_constant_draws_keep_their_moments():
    draws = np.exp(np.random.default_rng(0).normal(size=(4000, 1)) * [0, 0.1, 1])
    mean, sd, _ = centre_and_spread(draws, np.full(4000, 1 / 4000))
    np.testing.assert_allclose([mean, sd], [draws.mean(0), draws.std(0)], atol=1e-12)


def test_a_population_mean_over_five_levels_is_given_by_its_median():
    case = CASES["poisson crossed"]
    post = lx.bayes(case.formula, case.data, **case.options)
    draws = post.sample(4000, seed=1, random=False)
    logs = draws["Intercept"] + (draws["sd(id)"] ** 2 + draws["sd(item)"] ** 2) / 2
    with pytest.warns(LongmixWarning, match="median"):
        predicted = post.predict({"arm": ["control"], "time": [0]}, level="population")
    with pytest.warns(LongmixWarning, match="median"):
        means = post.emmeans("arm", at={"time": 0}).table
    assert any("medians" in note for note in means.attrs["notes"])
    for found in (predicted.iloc[0], means["estimate"].iloc[0]):
        assert found == pytest.approx(np.exp(logs.median()), rel=0.03)
