"""A loaded result answers as the original does."""

import datetime
import decimal
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from saved_results import FAMILIES, STRUCTURES, answers, many_fits, new_rows, power, study

import longmix as lx
from longmix import priors
from longmix.results.fits.state import FitState
from longmix.storage import archive, posteriors

pytestmark = pytest.mark.filterwarnings("ignore::longmix.LongmixWarning")

DATA = study()
SIMPLE = "y ~ arm + time + (1 | id)"
MODELS = [
    *STRUCTURES.values(),
    *FAMILIES.values(),
    {"formula": "y ~ arm + year + I(year^2) + (year | id)"},
    {"formula": "y ~ arm + bs(time, df=4) + x + I(2 * x) + (x | site)", "method": "ml"},
    {"formula": "y ~ arm + lag(y, week | id) + (time | id)", "hold": {"sd(id:time)": 0.3}},
    {"formula": "count ~ arm + (time | id)", "family": "poisson", "hold": {"sd(id)": 1}},
    {"formula": "grade ~ arm + poly(year, 2) + (1 | id)", "family": "ordinal"},
]


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(result, rows=True):
        result.save(tmp_path / "result.longmix", rows=rows)
        return lx.load(tmp_path / "result.longmix")

    return through_a_file


def assert_same(original, reloaded, rtol):
    for rows in (True, False):
        loaded = reloaded(original, rows)
        assert isinstance(loaded, type(original))
        expected = answers(original, rows)
        for name, found in answers(loaded, rows).items():
            np.testing.assert_allclose(found, expected[name], rtol=rtol, atol=1e-12, err_msg=name)
    assert str(loaded) == str(original)


@pytest.mark.parametrize("model", MODELS, ids=lambda x: x.get("residual", x["formula"]))
def test_fits(model, reloaded):
    # A non-Gaussian fit's modes are found afresh, to the tolerance of their search.
    assert_same(lx.fit(data=DATA, **model), reloaded, 1e-6 if "family" in model else 1e-10)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"working": "us(week | id)"}),
        ("count", {"working": "cs(visit | id)", "family": "negbin", "probability_weights": "w"}),
        ("grade", {"working": "independence(1 | id)", "family": "ordinal"}),
    ],
)
def test_gee(response, options, reloaded):
    assert_same(lx.gee(f"{response} ~ arm * week", DATA, **options), reloaded, 1e-8)


def test_posterior(reloaded):
    original = lx.bayes("y ~ arm + year + (1 | id)", DATA, priors="inla")
    assert_same(original, reloaded, 1e-8)
    pd.testing.assert_frame_equal(reloaded(original).sample(5, 1), original.sample(5, 1))
    bare = reloaded(original, rows=False)
    assert bare.marginal("var(id)").mean == pytest.approx(original.marginal("var(id)").mean)
    assert bare.prior("year").sd == pytest.approx(original.prior("year").sd)


def test_power(reloaded):
    original = power()
    assert_same(original, reloaded, 0)
    assert reloaded(original).to_dict() == original.to_dict()


def test_many_fits(reloaded):
    original = many_fits()
    assert "patient" in original.errors["bad"]
    for rows, reason in [(True, "bad is infinite in .* one row.$"), (False, "was not saved")]:
        loaded = reloaded(original, rows)
        pd.testing.assert_frame_equal(loaded.table, original.table.assign(note=loaded.table.note))
        pd.testing.assert_frame_equal(loaded.parameters, original.parameters)
        assert re.search(reason, loaded.errors["bad"]) and "patient" not in str(loaded)


@pytest.mark.parametrize("event", [True, np.False_, 0, 1.0, "no"])
def test_the_event_keeps_its_meaning(event, reloaded):
    original = lx.fit("ill ~ arm", DATA.assign(ill=DATA.x > 0), family="binomial", event=event)
    assert reloaded(original).fitted.equals(original.fitted)


def test_every_prior_has_a_record():
    wishart = priors.Wishart(4, [[2, 1], [1, 3]])
    sds = [priors.HalfNormal(1), priors.HalfT(3, 2), priors.PC(1, 0.1), priors.LogNormal(0, 1)]
    stated = lx.Priors(
        intercept=priors.Flat(),
        fixed={"$array": priors.Normal(1, precision=3)},
        random=dict(zip("abcde", [*sds, wishart], strict=True)),
        residual=priors.GammaPrecision(1, 2),
        correlation=priors.LKJ(2),
        dispersion=priors.Gamma(2, 1),
        base="inla",
    )
    assert posteriors._priors(posteriors._priors_record(stated)) == stated
    named = {kind.__name__ for kind, _ in posteriors._DISTRIBUTIONS.values()}
    assert named == set(priors.__all__) - {"Prior", "Priors"}


@pytest.mark.parametrize("index", ["week", "time", "day"])
def test_exploration(index, reloaded):
    original = lx.explore(DATA, "y", index, "id", by="arm")
    assert_same(original, reloaded, 0)
    assert reloaded(original).to_dict() == original.to_dict()
    pd.testing.assert_frame_equal(reloaded(original).rows, original.rows)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ year + (year | id)"},
        {"formula": "y ~ time + (x | rater)"},
        {"formula": "y ~ time", "residual": "car1(seconds | id)"},
    ],
)
def test_parameters_that_their_names_cannot_hold_come_back_to_the_bit(options, reloaded):
    original = lx.fit(data=DATA, **options)
    loaded = reloaded(original)
    assert np.array_equal(loaded._estimate.theta, original._estimate.theta)
    assert loaded.fitted.equals(original.fitted) and loaded.singular == original.singular


def test_loading_does_not_fit_again(reloaded, monkeypatch):
    original = lx.fit(SIMPLE, DATA)
    monkeypatch.delattr(type(original._estimate.likelihood), "maximise")
    assert reloaded(original).loglik == original.loglik


def test_what_needs_the_rows_is_worked_out_again(reloaded):
    data = DATA.assign(x=DATA.x.mask(DATA.id == "P1"))
    original = lx.fit("y ~ between(x | id) + gap(time | id) + (1 | id)", data)
    loaded = reloaded(original)
    assert str(loaded) == str(original)
    for ask in (
        lambda fit: fit.predict(new_rows().assign(time=[5, 6, 7]), interval="prediction"),
        lambda fit: fit.coef_table(df="kenward-roger"),
        lambda fit: fit.coef_table(vcov="cr3"),
        lambda fit: fit.confint(parameters="sd(id)"),
        lambda fit: fit.random_effects["id"],
        lambda fit: fit.simulate(2, seed=1),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(original), rtol=1e-9)


def test_new_dates_in_a_zone_find_their_lags(reloaded):
    data = DATA.assign(day=(DATA.day + pd.Timedelta(days=80)).dt.tz_localize("Europe/Paris"))
    original, new = lx.fit("y ~ lag(y, day | id)", data), data[["id", "day"]]
    assert reloaded(original).predict(new).equals(original.predict(new))


def test_a_fit_that_failed_still_says_so(reloaded):
    exact = DATA.assign(y=DATA.site + DATA.time)
    with pytest.raises(lx.ConvergenceError) as caught:
        lx.fit("y ~ time + (1 | site)", exact)
    for rows in (True, False):
        loaded = reloaded(caught.value.fit, rows)
        assert not loaded.converged and str(loaded).startswith("NOT CONVERGED")


NUMBER = DATA.id.str[1:].astype(int)
UNITS = {
    "long integers": NUMBER + 2**62,
    "huge integers": NUMBER.map(lambda i: 10**30 + i),
    "leading zeros": NUMBER.map("{:03}".format),
    "odd text": DATA.id.astype(object) + '<"é\n\\$array',
    "nullable": NUMBER.astype("Int64").mask(NUMBER == 3),
    "arrow": DATA.id.astype("string[pyarrow]").mask(NUMBER == 3),
    "floats": NUMBER.astype("float32") / 3,
    "decimals": NUMBER.map(decimal.Decimal),
    "mixed": NUMBER.map(lambda i: i if i % 2 else f"p{i}"),
    "tuples": NUMBER.map(lambda i: (i, "a")),
    "reordered": pd.Categorical(NUMBER, range(40, -1, -1)),
    "intervals": pd.cut(NUMBER, 12),
    "dates": NUMBER.map(lambda i: datetime.date(2020, 1, 1 + i)),
    "zoned": pd.Timestamp("2020-03-20", tz="Europe/Paris") + pd.to_timedelta(NUMBER, "D"),
    "periods": (pd.Timestamp("2020-01-01") + pd.to_timedelta(40 * NUMBER, "D")).dt.to_period("M"),
}


@pytest.mark.parametrize("name", UNITS)
def test_labels(name, reloaded):
    data = DATA.assign(id=UNITS[name], flag=(DATA.x > 0).astype("boolean").mask(DATA.x > 1.5))
    original = lx.fit("y ~ flag + (1 | id)", data)
    loaded = reloaded(original)
    pd.testing.assert_frame_equal(loaded.random_effects["id"], original.random_effects["id"])
    pd.testing.assert_series_equal(loaded.predict(data), original.predict(data))


N = len(DATA)
INDEXES = {
    "range": pd.RangeIndex(5, 5 + 2 * N, 2),
    "repeated": pd.Index(np.arange(N) // 2),
    "floats": pd.Index(np.r_[np.nan, np.arange(1, N) / 7]),
    "text": pd.Index([f"r{i}" for i in range(N)]),
    "objects": pd.Index([i if i % 2 else (i, "a") for i in range(N)], tupleize_cols=False),
    "nullable": pd.Index([None, *range(1, N)], dtype="Int64"),
    "categories": pd.CategoricalIndex(list("ba") * (N // 2), list("ba"), ordered=True),
    "dates": pd.DatetimeIndex(DATA.day.to_numpy()),
    "zoned": pd.DatetimeIndex(DATA.day.to_numpy(), tz="Asia/Kolkata"),
    "offset": pd.DatetimeIndex(DATA.day.to_numpy(), tz="-03:30"),
    "durations": pd.to_timedelta(np.arange(N), "h"),
    "periods": pd.period_range("2020", periods=N, freq="Q"),
    "intervals": pd.interval_range(0, N),
    "columns in use": pd.MultiIndex.from_frame(DATA[["id", "time"]]),
}


@pytest.mark.parametrize("name", INDEXES)
def test_indexes(name, reloaded):
    original = lx.fit(SIMPLE, DATA.set_axis(INDEXES[name]))
    pd.testing.assert_series_equal(reloaded(original).fitted, original.fitted)


def test_other_tables_and_odd_names(reloaded):
    polars = pytest.importorskip("polars")
    columns = {"$array": DATA.y.to_numpy(), "../a b": DATA.x.to_numpy(), "é": DATA.id.tolist()}
    original = lx.fit("`$array` ~ `../a b` + (1 | é)", polars.DataFrame(columns))
    for rows in (True, False):
        assert str(reloaded(original, rows)) == str(original)


@pytest.mark.parametrize("rows", [True, False])
@pytest.mark.parametrize("options", [{}, {"family": "gamma", "quadrature": 3}])
def test_the_same_result_gives_the_same_bytes(rows, options, tmp_path):
    first, second = (lx.fit("size ~ arm + (1 | id)", DATA, **options) for _ in range(2))
    second.summary(), second.residuals()
    first.save(tmp_path / "a", rows=rows)
    second.save(tmp_path / "b", rows=rows)
    pickle.loads(pickle.dumps(lx.load(tmp_path / "a"))).save(tmp_path / "c")
    assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1


def test_other_origins_and_units_are_converted(tmp_path):
    original = lx.fit(SIMPLE, DATA, residual="car1(time | id)")
    original.save(path := tmp_path / "result.longmix")
    record = archive.read(path)
    x = record["parameters"]
    x["values"] = (x["origins"] + np.multiply(x["units"], x["values"])).tolist()
    x["origins"], x["units"] = [0.0] * 3, [1.0] * 3
    archive.write(path, record)
    # The manual's definitions: a root of the variance, a log SD and a log range.
    sd, sigma, rho = original.parameters["estimate"]
    assert np.abs(x["values"]) == pytest.approx(np.abs([sd, *np.log([sigma, -1 / np.log(rho)])]))
    pd.testing.assert_frame_equal(lx.load(path).parameters, original.parameters)


def test_a_likelihood_that_only_the_search_could_reach_does_not_lock_the_file(reloaded):
    original = lx.fit("count ~ arm + (1 | id)", DATA, family="poisson")
    unreachable = lx.Fit(FitState(replace(original._estimate, loglik=original.loglik + 1)))
    assert str(reloaded(unreachable)) == str(unreachable)
