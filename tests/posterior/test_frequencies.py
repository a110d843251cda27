"""A table of counts has the criteria of its expanded rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import longmix as lx


def tables():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(240) // 30, "rater": np.arange(240) % 5})
    eta = 0.5 * rng.normal(size=8)[rows.id] + 0.4 * rng.normal(size=5)[rows.rater]
    counted = rows.assign(y=rng.poisson(np.exp(eta - 0.5))).value_counts().reset_index(name="w")
    return counted, counted.loc[counted.index.repeat(counted.w)]


@pytest.mark.parametrize("formula", ["y ~ rater", "y ~ (1 | id)", "y ~ (1 | id) + (1 | rater)"])
def test_a_weight_counts_a_row_so_many_times(formula):
    counted, expanded = tables()
    short, long = (
        [lx.bayes(f, data, family="poisson", weights=weights) for f in (formula, "y ~ 1")]
        for data, weights in ((counted, "w"), (expanded, None))
    )
    for name in ("waic", "p_waic", "dic", "p_dic", "loo"):
        assert_allclose(getattr(short[0], name), getattr(long[0], name), atol=0.3)
    for name in ("cpo", "pit"):
        assert_allclose(getattr(short[0], name)[expanded.index], getattr(long[0], name), atol=0.01)
    assert_allclose(lx.compare(*short), lx.compare(*long), atol=0.3)


def test_less_than_one_copy_cannot_be_left_out():
    data = tables()[0].assign(w=0.5)
    both = [lx.bayes(f, data, family="poisson", weights="w") for f in ("y ~ 1", "y ~ rater")]
    with pytest.raises(lx.LongmixError, match="less than once"):
        _ = both[0].cpo
    table = lx.compare(*both)
    assert table.loo.isna().all() and table.waic_diff_se.notna().all()


@pytest.mark.parametrize(
    "options",
    [{"family": name} for name in ("poisson", "negbin", "multinomial", "ordinal")]
    + [{"family": "poisson", "zero_inflation": "~ x"}],
)
def test_default_priors_count_the_copies(options):
    table = pd.DataFrame({"x": [0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 2], "w": [200, 2, 40, 3, 4]})
    short = lx.bayes("y ~ x", table, weights="w", **options)
    long = lx.bayes("y ~ x", table.loc[table.index.repeat(table.w)], **options)
    assert short.priors.equals(long.priors)
    assert_allclose(short.fixed["mean"], long.fixed["mean"], atol=0.02)
    assert_allclose(short.log_marginal_likelihood, long.log_marginal_likelihood, atol=0.02)
