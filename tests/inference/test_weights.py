"""Weights that count rows, and those that are precisions."""

import numpy as np
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose

import longmix as lx

DATA = cohort().assign(count=lambda d: np.round(np.exp(d["y"] / 5)), n=lambda d: np.ceil(d["w"]))


def test_bootstraps_refuse_weights_that_count_rows_and_are_no_default():
    formulas = ("count ~ time + (1 | site)", "count ~ time + east + (1 | site) + (1 | rater)")
    fits = [lx.fit(x, DATA, family="poisson", weights="n", quadrature=1) for x in formulas]
    assert lx.compare(*fits)["test"].iloc[1] == "chisq"
    for test in ("bootstrap", "bartlett"):
        with pytest.raises(lx.LongmixError, match="Repeat each row"):
            lx.compare(*fits, test=test)
    with pytest.raises(lx.LongmixError, match="Repeat each row"):
        fits[0].confint("bootstrap")


def test_shares_of_variance_do_not_depend_on_how_weights_are_written():
    formula, repeated = "count ~ time + (time | id)", DATA.loc[DATA.index.repeat(DATA["n"])]
    for family, ours, theirs in [
        ("poisson", (DATA, "n"), (repeated, None)),
        ("gamma", (DATA.assign(n=10), "n"), (DATA, None)),
    ]:
        a, b = (
            lx.fit(formula, d, family=family, weights=w, quadrature=1) for d, w in (ours, theirs)
        )
        assert_allclose([*a.icc, *a.r_squared], [*b.icc, *b.r_squared], rtol=1e-3)


def test_a_zero_inflated_icc_takes_the_counts_own_mean():
    data = DATA.assign(count=DATA["count"].where(DATA["east"] > 1, 0))
    fit = lx.fit("count ~ 1 + (1 | id)", data, family="poisson", zero_inflation="~ 1", quadrature=1)
    sd, logit = fit.parameters["estimate"]
    noise = np.log1p(1 / data["count"].mean() + np.exp(logit))
    assert_allclose(fit.icc, sd**2 / (sd**2 + noise))


def test_a_negbin_gee_refuses_weights():
    with pytest.raises(lx.LongmixError, match=r"offset\(log\(w\)\)"):
        lx.gee("count ~ time", DATA, family="negbin", weights="w", working="cs(1 | id)")
