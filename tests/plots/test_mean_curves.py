"""Mean curves follow predictors that move with the time or the group, and weights."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from numpy.testing import assert_allclose

import longmix as lx

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
DATA = cohort(40, keep=1).assign(
    drug=lambda d: d["arm"] == "drug",
    age=lambda d: 30.0 + d["id"].str[1:].astype(int),
    event=lambda d: 1 * (d["y"] > 11),
)


def curves(figure, joined=True):
    lines = (x for ax in figure.axes for x in ax.lines if (x.get_linestyle() != "None") == joined)
    return [np.array(line.get_data(), float) for line in lines]


@pytest.mark.parametrize("kind", ["lines", "means"])
@pytest.mark.parametrize("time", ["visit", "time"])
def test_an_interaction_made_by_hand_moves_with_time_and_group(kind, time):
    data = DATA.assign(both=DATA[time] * DATA["drug"])
    fit = lx.fit(f"y ~ {time} + arm + both + (1 | id)", data)
    a, b, c, d = fit.coef
    (s, control), (t, drug) = curves(fit.plot(kind, index=time))
    assert_allclose(control, a + b * s)
    assert_allclose(drug, a + c + (b + d) * t)


def test_it_moves_when_its_groups_are_not_drawn():
    data = DATA.assign(both=DATA["visit"] * DATA["drug"])
    fit = lx.fit("y ~ visit + arm + both + (1 | id)", data)
    ((_, mean),) = curves(fit.plot(by=False))
    assert_allclose(mean, fit.predict(level="population").groupby(data["visit"]).mean())


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ lag(y, visit | id) + visit", "gaussian"),
        ("y ~ within(visit | id) + (1 | id)", "gaussian"),
        ("y ~ lag(drug, visit | id) + factor(lag(event, visit | id))", "gaussian"),
        ("event ~ lag(event, visit | id) + visit", "binomial"),
    ],
)
def test_lags_and_deviations_move_with_time(formula, family):
    fit = lx.fit(formula, DATA, family=family)
    expected = fit.predict(level="population").groupby(DATA["visit"]).mean().dropna()
    for kind in ("lines", "means"):
        assert_allclose(curves(fit.plot(kind, index="visit", by=False))[-1][1], expected)


def test_a_column_passed_whole_is_not_taken_for_its_namesake():
    fit = lx.fit("y ~ visit + age + (1 | id)", DATA)
    fitted, old = fit.predict(level="population"), DATA["age"] >= 50
    ((days, mean),) = curves(fit.plot(index=DATA["visit"] * 7))
    assert_allclose([days, mean], [7 * np.arange(5), fitted.groupby(DATA["visit"]).mean()])
    expected = fitted.groupby([old, DATA["visit"]]).mean().unstack()
    for by in (old, old.astype(int), pd.cut(DATA["age"], 2)):
        assert_allclose([y for _, y in curves(fit.plot("means", by=by))], expected)
    assert fit.plot(index=DATA["visit"]).axes[0].get_xlabel() == "visit"


def test_rows_saved_without_their_labels_are_matched_by_position(tmp_path):
    data = DATA.rename_axis("record")
    fit = lx.fit("y ~ visit + (1 | id)", data)
    fit.save(tmp_path / "fit")
    loaded = lx.load(tmp_path / "fit")
    assert_allclose(*(curves(x.plot("means", by=data["arm"]), False) for x in (fit, loaded)))
    with pytest.raises(lx.LongmixError, match="each of the 200 rows"):
        loaded.plot(by=data["arm"].iloc[1:])


def test_weights_that_count_rows_enter_means_and_stop_checks(tmp_path):
    data = DATA.assign(count=DATA["y"].round())
    table = data.groupby(["visit", "count"]).size().rename("n").reset_index()
    fit = lx.fit("count ~ visit", table, family="poisson", weights="n")
    assert_allclose(curves(fit.plot("means"), False)[0][1], data.groupby("visit")["count"].mean())
    for kind in ("predictive", "qq", "residuals", "diagnostics", "covariance", "autocorrelation"):
        with pytest.raises(lx.LongmixError, match="Repeat each row"):
            fit.plot(kind)
    fit.report(tmp_path / "page.html")
    assert "Repeat each row" in (tmp_path / "page.html").read_text()
    assert lx.fit("count ~ 1", table, family="poisson", weights="n").plot().axes
