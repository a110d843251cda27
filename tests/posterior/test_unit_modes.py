"""The mode of a unit's own coefficient, where the nodes fix the fixed part."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import longmix as lx


def test_a_node_with_no_variance_is_no_peak():
    rng, unit = np.random.default_rng(0), np.repeat(range(20), 4)
    y = rng.poisson(3 * np.exp(0.35 * rng.normal(size=20))[unit])
    data = pd.DataFrame({"id": unit, "t": np.tile(range(4), 20), "y": y})
    table = lx.bayes("y ~ t + (1 | id)", data, family="poisson").unit_coef["id"]
    # From a kernel density estimate of 40,000 draws.
    assert_allclose(table["mode"].iloc[6], 1.171, atol=0.03)
