"""What is drawn is the right numbers."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from matplotlib.collections import LineCollection
from numpy.testing import assert_allclose
from scipy import stats

import longmix as lx
from longmix.plots.replicates import Statistic, predictive
from longmix.plots.style import Scale, literal

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")


def segments(ax):
    return next(x for x in ax.collections if isinstance(x, LineCollection)).get_segments()


def note(figure):
    return figure.get_supxlabel().replace("\n", " ")


def series(units, visits, rho, seed=0):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(units, visits))
    for k in range(1, visits):
        errors[:, k] = rho * errors[:, k - 1] + np.sqrt(1 - rho**2) * errors[:, k]
    unit, visit = np.divmod(np.arange(errors.size), visits)
    return pd.DataFrame(
        {"id": unit, "visit": visit, "y": rng.normal(size=units)[unit] + errors.ravel()}
    )


def test_lines_are_the_units_own_whatever_the_order_of_rows(sleep, slopes):
    ax = lx.fit(slopes.formula, sleep.sample(frac=1, random_state=1)).plot().axes[0]
    own = slopes.random_effects["Subject"] + slopes.coef
    expected = own.to_numpy() @ np.vander(np.arange(10), 2, increasing=True).T
    assert_allclose([line[:, 1] for line in segments(ax)], expected, rtol=1e-6)
    days, mean = ax.lines[0].get_data()
    assert_allclose(mean, slopes.coef["Intercept"] + slopes.coef["Days"] * days, rtol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Days", "Reaction")


def test_a_panel_has_the_units_own_line_beside_each_models(sleep, slopes):
    pooled = lx.fit("Reaction ~ Days", sleep.iloc[::-1])
    ax = lx.plot(slopes, pooled, kind="panels", units=[335]).axes[0]
    rows, (_, own, first, second) = sleep[sleep["Subject"] == 335], ax.lines
    assert ax.get_title() == "335"
    assert_allclose(own.get_ydata(), np.polyval(np.polyfit(rows.Days, rows.Reaction, 1), [0, 9]))
    assert_allclose(first.get_ydata(), slopes.fitted[rows.index])
    assert_allclose(second.get_ydata(), pooled.fitted[rows.index])


def test_means_are_the_marginal_means():
    data = lx.datasets.load("fev_data")
    fit = lx.fit("FEV1 ~ RACE + ARMCD * AVISIT", data, residual="ar1(AVISIT | USUBJID)")
    means = fit.emmeans("ARMCD | AVISIT")
    expected = means.table.loc["TRT"]
    for ax in (fit.plot("means").axes[0], means.plot().axes[0]):
        assert_allclose(ax.lines[1].get_ydata(), expected["estimate"])
        bars = np.array(ax.collections[1].get_segments())[..., 1]
        assert_allclose(bars, expected[["lower", "upper"]])
        assert [x.get_text() for x in ax.get_xticklabels()] == list(expected.index)


@pytest.mark.parametrize("time", ["visit", "time"])
def test_a_column_made_from_the_time_moves_with_it(time):
    data = cohort().assign(squared=lambda d: d[time] ** 2)
    fit = lx.fit(f"y ~ {time} + squared + x + (1 | id)", data)
    t, mean = fit.plot("means").axes[0].lines[0].get_data()
    new = pd.DataFrame({time: t, "squared": t**2, "x": data["x"].mean()})
    assert_allclose(mean, fit.predict(new, "population"))


@pytest.mark.parametrize("spread", [0, 10])
def test_a_number_that_keeps_step_with_the_visit_moves_with_it(spread):
    rng, data = np.random.default_rng(0), series(60, 4, 0.5)
    data["age"] = spread * rng.random(60)[data["id"]] + data["visit"] + rng.normal(0, 0.1, 240)
    data = data.assign(y=data["y"] + data["age"], x=rng.normal(size=240))
    fit = lx.fit("y ~ age + x", data, residual="ar1(visit | id)")
    figure = fit.plot("means")
    new = data.groupby("visit")[["age"]].mean().assign(x=data["x"].mean())
    assert_allclose(figure.axes[0].lines[0].get_ydata(), fit.predict(new, "population"))
    assert "at each visit is taken for age." in note(figure)


def test_a_posteriors_lines_are_its_fitted_values(sleep):
    post = lx.bayes("Reaction ~ Days + (Days | Subject)", sleep, residual="ar1(Days | Subject)")
    line = post.plot("panels", units=[335]).axes[0].lines[2]
    assert_allclose(line.get_ydata(), post.fitted[sleep["Subject"] == 335], rtol=1e-3)


def test_a_large_posteriors_lines_are_at_its_mode(monkeypatch):
    monkeypatch.setattr("longmix.results.pictures.course._MOST_DRAWN", 100)
    data = series(200, 5, 0).assign(y=lambda d: d["y"] > 0)
    model = {"formula": "y ~ visit + (1 | id)", "data": data, "family": "binomial"}
    figure = lx.bayes(**model).plot("panels", units=[7])
    expected = lx.fit(**model).fitted[data["id"] == 7]
    assert_allclose(figure.axes[0].lines[2].get_ydata(), expected, atol=0.005)
    assert "at the posterior mode" in note(figure)


def test_a_long_series_keeps_its_extremes_and_its_own_line():
    data = series(2, 12_000, 0.5)
    fit, own = lx.fit("y ~ visit + (1 | id)", data), data[data["id"] == 0]
    line = segments(fit.plot("spaghetti").axes[0])[0]
    assert len(line) < 2_100
    assert_allclose([line.min(0), line.max(0)], own[["visit", "y"]].agg(["min", "max"]))
    figure = fit.plot("panels")
    points, least_squares, fitted, _ = figure.axes[0].lines
    expected = np.polyval(np.polyfit(own["visit"], own["y"], 1), [0, 11_999])
    assert_allclose(least_squares.get_ydata(), expected)
    assert (len(points.get_xdata()), points.zorder < fitted.zorder) == (2_000, True)
    assert "at most 2,000 responses" in note(figure)


def test_staggered_units_each_fill_their_panel():
    data = series(6, 4, 0).assign(visit=lambda d: d["visit"] + 100 * d["id"])
    figure = lx.fit("y ~ visit + (1 | id)", data).plot("panels")
    assert_allclose([np.ptp(ax.get_xlim()) for ax in figure.axes], 3.3)
    assert "its own range of times" in note(figure)


def test_long_labels_stay_distinct_and_apart():
    data = series(30, 4, 0)
    data["the scheduled visit"] = "The follow-up in the clinic in week " + data["visit"].astype(str)
    ax = lx.fit("y ~ `the scheduled visit`", data).plot("coefficients").axes[0]
    assert [label.get_text()[-7:] for label in ax.get_yticklabels()] == [
        f"week {k}]" for k in "321"
    ]
    data["y"] = 1e-4 * data["y"] - 1e-3 * data["visit"] - 3e-4
    (ax,) = lx.fit("y ~ visit", data).plot("residuals").axes
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_band_of_few_replicates_has_its_coverage():
    simulated = np.arange(39.0)[:, None]
    panel = Statistic(Scale("x"), "y", np.zeros(1), np.zeros(1), simulated, separate=True)
    wide, narrow = predictive([panel], [], None).axes[0].patches
    # A fortieth value is equally likely to fall in each of the 40 gaps.
    assert_allclose([wide.get_height() / 40, narrow.get_height() / 40], [0.95, 0.5])


def test_a_sampled_average_is_close_to_the_whole_one():
    rng = np.random.default_rng(0)
    data = series(800, 4, 0).assign(x=rng.normal(size=3200))
    data["y"] = data["y"] + data["x"] > 0
    fit = lx.fit("y ~ visit + x + (1 | id)", data, family="binomial", quadrature=1)
    figure = fit.plot("means")
    whole = fit.emmeans("visit", at={"visit": [0, 3]}).table["estimate"]
    assert_allclose(figure.axes[0].lines[0].get_ydata()[[0, -1]], whole, atol=2e-4)
    assert "stratified sample of 2,000" in note(figure)
    figure = fit.plot()
    assert "sample of 300 of the 800 units" in note(figure)
    assert len(segments(figure.axes[0])) == 300


def test_the_caterpillar_is_sorted_with_conditional_intervals(slopes):
    ax = slopes.plot("caterpillar").axes[1]
    modes = slopes.random_effects["Subject"].sort_values("Intercept")["Days"]
    reach = 1.959964 * slopes.random_effects_sd["Subject"]["Days"][modes.index]
    assert_allclose(np.array(segments(ax))[..., 0].T, [modes - reach, modes + reach], rtol=1e-5)
    assert [x.get_text() for x in ax.figure.axes[0].get_yticklabels()] == list(
        map(str, modes.index)
    )


def test_residuals_and_their_quantiles(slopes):
    residuals = slopes.residuals("pearson")
    points = slopes.plot("residuals").axes[0].collections[0].get_offsets()
    assert_allclose(points, np.column_stack([slopes.fitted, residuals]))
    points = slopes.plot("qq").axes[0].collections[-1].get_offsets()
    normal = stats.norm.ppf((np.arange(1, 181) - 3 / 8) / 180.25)
    assert_allclose(points, np.column_stack([normal, np.sort(residuals)]))


def test_autocorrelation_vanishes_under_the_right_model_only():
    def first_lag(rho, **options):
        fit = lx.fit("y ~ visit + (1 | id)", series(300, 5, rho), **options)
        ax = fit.plot("autocorrelation").axes[0]
        return ax.lines[-1].get_ydata()[0] / ax.patches[0].get_height() * 2

    # Residuals from the fitted intercepts would lie far below the band.
    assert abs(first_lag(0)) < 1
    assert first_lag(0.6) > 2
    assert abs(first_lag(0.6, residual="ar1(visit | id)")) < 1


def test_fitted_and_empirical_covariance(sleep, slopes):
    spread, empirical, fitted = slopes.plot("covariance").axes[:3]
    wide, V = (
        sleep.pivot(index="Subject", columns="Days", values="Reaction"),
        slopes.marginal_cov(308),
    )
    sd = np.sqrt(np.diag(V))
    assert_allclose(empirical.images[0].get_array(), wide.corr())
    assert_allclose(fitted.images[0].get_array(), V / np.outer(sd, sd))
    assert_allclose([line.get_ydata() for line in spread.lines], [wide.std(), sd])


def test_gees_fitted_covariance_is_the_working_one(sleep):
    fit = lx.gee("Reaction ~ Days", sleep, working="ar1(Days | Subject)")
    spread, _, fitted = fit.plot("covariance").axes[:3]
    assert_allclose(fitted.images[0].get_array(), fit.working_correlation())
    assert_allclose(spread.lines[1].get_ydata(), np.sqrt(np.mean(fit.residuals() ** 2)), rtol=0.01)


def test_a_profile_crosses_the_line_at_the_intervals_ends(slopes):
    name = "sd(Subject:Days)"
    level, _, curve = slopes.plot("profile", parameters=name).axes[0].lines
    ends = slopes.confint(method="profile").loc[name, ["lower", "upper"]].to_numpy(float)
    assert_allclose(np.interp(ends, *curve.get_data()), level.get_ydata(), rtol=0.01)


def test_prior_and_posterior(sleep):
    priors = lx.Priors(random=lx.priors.HalfNormal(50))
    post = lx.bayes("Reaction ~ Days + (1 | Subject)", sleep, priors=priors)
    posterior, prior = post.plot("prior", parameters="sd(Subject)").axes[0].lines
    x = prior.get_xdata()
    assert_allclose(prior.get_ydata(), stats.halfnorm(scale=50).pdf(x), rtol=0.02)
    assert_allclose(np.trapezoid(posterior.get_ydata(), x), 1, atol=0.005)


def test_a_predictive_check_shows_excess_zeros():
    rng = np.random.default_rng(0)
    data = series(60, 4, 0).assign(y=rng.poisson(6, 240) * (rng.random(240) > 0.3))
    ax = lx.fit("y ~ visit", data, family="poisson").plot("predictive").axes[0]
    zeros, band = ax.lines[0].get_ydata()[0], ax.patches[0]
    assert zeros == (data["y"] == 0).mean()
    assert band.get_y() + band.get_height() < 0.05


def test_plates_hold_what_nests_and_no_more():
    ax = lx.fit("y ~ x + (1 | id) + (1 | rater) + (1 | site)", cohort()).plot("dag").axes[0]
    nodes = {text.get_text(): text.get_position() for text in ax.texts if text.get_zorder() == 4}
    inside = {
        label.get_text(): {
            x[1] for x in ("$b$", "$u$", "$v$", "$y$") if box.get_bbox().contains(*nodes[x])
        }
        for label, box in zip(ax.texts[:4], ax.patches[:4], strict=True)
    }
    assert inside == {
        "102 rows": {"y"},
        "id (24)": {"y", "b"},
        "rater (5)": {"y", "u"},
        "site (6)": {"y", "b", "v"},
    }


def test_a_first_look():
    data = lx.datasets.load("fev_data")
    look = lx.explore(data, response="FEV1", index="AVISIT", unit="USUBJID", by="ARMCD")
    assert_allclose(look.plot("means").axes[0].lines[1].get_ydata(), look.means.loc["TRT", "mean"])
    retained = look.attendance.loc["TRT", "retained"]
    assert_allclose(look.plot("dropout").axes[0].lines[1].get_ydata(), retained)
    cells = look.plot("missingness").axes[0].images[0].get_array()
    counts = look.attendance.loc["PBO", ["observed", "missed", "not_yet_seen", "dropped_out"]]
    assert_allclose([(cells == k).sum(0) for k in range(4)], counts.T)
    assert_allclose(look.plot("correlation").axes[0].images[0].get_array(), look.correlation)
    assert_allclose(
        look.plot("variogram").axes[0].lines[1].get_xydata(), look.variogram.iloc[:, :2]
    )
    assert sum(len(segments(ax)) for ax in lx.plot(look).axes) == 197


def test_a_covariate_named_like_the_intercept_is_drawn():
    data = cohort().rename(columns={"x": "Interceptions"})
    ax = lx.fit("y ~ Interceptions + time", data).plot("coefficients").axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["time", "Interceptions"]


def test_contrasts_are_drawn_with_their_intervals():
    means = lx.fit("y ~ arm * time + (1 | id)", cohort(units=30)).emmeans(
        "arm | time", at={"time": [0, 2]}
    )
    table = means.contrast()
    (ax,) = table.plot().axes
    assert_allclose(np.array(segments(ax))[::-1, :, 0], table[["lower", "upper"]])
    assert ax.get_yticklabels()[-1].get_text().startswith(f"{table.index[0][0]}, time = ")
    (ax,) = means.contrast(null=-1, alternative="greater").plot().axes
    assert ax.lines[0].get_xdata()[0] == -1
    assert_allclose(np.array(segments(ax))[:, 1, 0], ax.get_xlim()[1])


def test_the_mean_curve_passes_through_the_visits(sleep):
    fit = lx.fit("Reaction ~ I(Days > 2) + (1 | Subject)", sleep)
    drawn = max((x.get_xydata() for x in fit.plot("means").axes[0].lines), key=len)
    assert np.interp(2, *drawn.T) == pytest.approx(fit.coef["Intercept"])


def test_ranks_count_from_one_and_one_row_has_no_sd():
    data = series(30, 3, 0).assign(rank=lambda x: 1 + np.digitize(x.y, [-0.5, 0.5]))
    data.loc[89, "visit"] = 9
    fit = lx.fit("rank ~ visit + (1 | id)", data, family="ordinal")
    _, means, sds = fit.plot("predictive").axes
    assert_allclose(means.lines[0].get_ydata(), data.groupby("visit")["rank"].mean())
    assert sds.lines[0].get_xdata().tolist() == [0, 1, 2]
    centre = fit.plot("residuals").axes[0].dataLim.intervalx.mean()
    assert centre == pytest.approx(data["rank"].mean(), abs=0.4)


def test_a_narrow_axis_keeps_two_ticks(sleep):
    fit = lx.fit("Reaction ~ t + (t | Subject)", sleep.assign(t=sleep.Days / 15 - 0.3))
    ticks = fit.plot("panels").axes[-1].get_xticks()
    assert (np.abs(ticks) < 0.33).sum() > 1


def test_a_formula_breaks_at_operators():
    assert literal("weight~(food+time)*parent", 24) == "weight ~ (food + time) *\nparent"
