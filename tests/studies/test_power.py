"""lx.power against closed forms, and across workers."""

import json

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import stats

import longmix as lx
from longmix.studies import dispatch

SLOPES, EFFECT = "y ~ time * arm + (time | id)", "time:arm[T.drug]"
TRIAL = {
    "test": EFFECT,
    "visits": [0, 1, 2, 3],
    "arms": ["placebo", "drug"],
    "coef": {"Intercept": 10, "time": 1, "arm[T.drug]": 0, EFFECT: 0.5},
    "parameters": {
        "sd(id)": 2,
        "sd(id:time)": 0.7,
        "cor(id:Intercept,time)": 0.2,
        "sd(residual)": 1,
    },
    "seed": 1,
}


def closed_form(units, effect=0.5, alpha=0.05, sides=2):
    """The two-sample t test of the units' least-squares slopes, whose variance is 0.7² + 1 / 5."""
    shift, df = effect / np.sqrt(4 * (0.7**2 + 1 / 5) / units), units - 2
    critical = stats.t.isf(alpha / sides, df)
    return stats.nct.sf(critical, df, shift) + (sides - 1) * stats.nct.sf(critical, df, -shift)


@pytest.fixture(scope="module")
def curve():
    return lx.power(SLOPES, units=[120, 30, 60, 90], n_sim=2000, **TRIAL)


def test_a_balanced_trial_of_slopes_has_the_closed_form_s_power(curve):
    table = curve.table
    assert table.index.tolist() == [30, 60, 90, 120] and not table.failed.any()
    assert (np.abs(table.power - closed_form(table.index.to_numpy())) < 3 * table.se).all()
    needed = next(units for units in range(4, 200, 2) if closed_form(units) >= 0.8)
    assert curve.size.lower <= needed <= curve.size.upper < curve.size.lower + 10
    assert curve.size_for(0.5).units < curve.size.units and curve.size_for(0.999) is None


def test_the_result_shows_and_plots(curve):
    assert f"{curve.size.units} units in all for 80% power" in str(curve)
    assert "<table" in curve._repr_html_()
    assert json.loads(json.dumps(curve.to_dict()))["table"][0]["units"] == 30
    drawn = [line.get_ydata() for line in curve.plot().axes[0].lines]
    assert any(np.array_equal(line, curve.power) for line in drawn)


def test_one_sided_tests_of_a_margin():
    options = TRIAL | {"test": f"{EFFECT} = 0.2", "units": 60, "alpha": 0.025}
    greater = lx.power(SLOPES, alternative="greater", **options).table.loc[60]
    assert abs(greater.power - closed_form(60, 0.3, 0.025, 1)) < 3 * greater.se
    assert lx.power(SLOPES, alternative="less", n_sim=200, **options).power[60] < 0.01


def test_dropout_stays_in_the_batch_and_keeps_the_level(monkeypatch):
    monkeypatch.delattr(dispatch, "fit_alone")
    options = TRIAL | {"test": f"{EFFECT} = 0.5", "dropout": lambda y: 0.3 * (y > 12)}
    found = lx.power(SLOPES, units=100, **options)
    assert abs(found.power[100] - 0.05) < 0.021 and found.table.rows[100] < 380
    assert found.size is None and "null hypothesis is true" in str(found)


def test_a_joint_test_has_the_power_of_the_analysis_of_variance():
    coef = {"Intercept": 0, "arm[T.b]": 0.8, "arm[T.c]": 0.8}
    options = {"arms": list("abc"), "coef": coef, "parameters": {"sd(residual)": 1}, "seed": 0}
    row = lx.power("y ~ arm", test=["arm[T.b]", "arm[T.c]"], units=45, n_sim=250, **options).table
    exact = stats.ncf.sf(stats.f.isf(0.05, 2, 42), 2, 42, 45 * np.var([0, 0.8, 0.8]))
    assert abs(row.power[45] - exact) < 3 * row.se[45]


def test_failed_fits_are_counted_and_are_not_significant():
    options = {"family": "binomial", "coef": {"Intercept": -2, "arm[T.b]": 2.5}, "seed": 0}
    found = lx.power("y ~ arm", test="arm[T.b]", units=16, arms=["a", "b"], n_sim=40, **options)
    failed = found.table.failed[16]
    assert 0 < failed == found.errors.sum() and found.power[16] <= 1 - failed / 40
    assert f"{failed} failed studies, counted as not significant" in str(found)


def test_a_pilot_s_table_and_fit():
    data = lx.datasets.load("cbpp").eval("well = size - incidence")
    formula, options = (
        "cbind(incidence, well) ~ factor(period) + (1 | herd)",
        {"family": "binomial"},
    )
    fit = lx.fit(formula, data, **options)
    options |= {"coef": fit.coef, "parameters": fit.parameters, "test": fit.coef.index[1]}
    assert lx.power(formula, data, n_sim=2, seed=0, **options).table.rows.to_dict() == {15: 56}
    assert lx.power(formula, data, units=60, n_sim=4, seed=0, **options).power[60] == 1


def small(n_jobs):
    dropout = {"placebo": 0.1, "drug": lambda y: 0.3 * (y > 12)}
    return lx.power(
        SLOPES, units=[20, 30, 40], n_sim=30, dropout=dropout, n_jobs=n_jobs, **TRIAL
    ).table


def test_a_seed_gives_one_answer_on_any_number_of_workers():
    pd.testing.assert_frame_equal(small(2), small(None), check_exact=True)


def test_a_seed_gives_one_answer_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    where = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        distributed.Client(cluster) as client,
        parallel_config("dask"),
    ):
        found = small(None)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    pd.testing.assert_frame_equal(found, small(1), check_exact=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"test": None}, "Say what to test"),
        ({"test": "time:arm[drug]"}, r"time:arm\[T.drug\]"),
        ({"test": ["time", EFFECT], "alternative": "less"}, "one equation"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"target": 80}, "between 0 and 1"),
        ({"n_sim": 0}, "whole number"),
        ({"units": []}, "from 1 to 100 sizes"),
        ({"units": range(10, 10**9)}, "from 1 to 100 sizes"),
        ({"method": "mle"}, "Did you mean 'ml'"),
        ({"method": "ml", "df": "kenward-roger"}, "REML fits"),
        ({"visits": [0, 1]}, "cannot identify"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(lx.LongmixError, match=words):
        lx.power(SLOPES, **TRIAL | {"units": 20, "n_sim": 5} | options)


def test_a_term_s_name_is_the_joint_test_of_its_coefficients():
    coef = TRIAL["coef"] | {"arm[T.high]": 0, "time:arm[T.high]": 0.6}
    trial = TRIAL | {"arms": ["placebo", "drug", "high"], "coef": coef, "units": 45, "n_sim": 100}
    tests = ("arm:time", [EFFECT, "time:arm[T.high]"])
    term, listed = (lx.power(SLOPES, **trial | {"test": test}) for test in tests)
    assert term.table.equals(listed.table) and term.effect == pytest.approx([0.5, 0.6])
