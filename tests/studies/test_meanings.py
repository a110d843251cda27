"""Stated values, units and visits keep their meaning however a table is written or grown."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import load

import longmix as lx

SLEEP = load("sleepstudy")
NESTED = "y ~ 1 + (1 | site/id)"
SITES = {"sd(site)": 1, "sd(site:id)": 1, "sd(residual)": 1}
PLAIN = {"sd(id)": 1, "sd(residual)": 1}
LOST = 1 - 0.8 ** np.arange(4)


def grid(**levels):
    values = [range(x) if isinstance(x, int) else x for x in levels.values()]
    return pd.MultiIndex.from_product(values, names=list(levels)).to_frame(index=False)


def drawn(formula, data, parameters, **options):
    return lx.simulate(
        formula, data, coef={"Intercept": 0}, parameters=parameters, seed=1, **options
    )


def missing(data, by="week"):
    return data.y.isna().groupby(data[by], sort=False).mean()


@pytest.mark.parametrize("term", ["poly(Days, 2)", "scale(Days)", "ns(Days, 3)", "bs(Days, 4)"])
def test_a_pilot_s_curve_is_the_same_at_every_size(term):
    pilot = SLEEP.assign(Reaction=SLEEP.Reaction.mask((SLEEP.Days > 6) & (SLEEP.index < 90)))
    fit = lx.fit(f"Reaction ~ {term} + (1 | Subject)", pilot)
    values = {"coef": fit.coef, "parameters": {"sd(Subject)": 0, "sd(residual)": 1e-9}}
    for units in (None, 5, 72):
        data = lx.simulate(fit.formula, pilot, units=units, **values)
        assert_allclose(data.Reaction, fit.predict(data, level="population"))


def test_power_tests_a_polynomial_on_the_pilot_s_scale():
    fit = lx.fit("Reaction ~ poly(Days, 2) + (1 | Subject)", SLEEP)
    name, options = fit.coef.index[2], {"units": 288, "n_sim": 100, "seed": 1, "dropout": 0.01}
    options |= {"coef": fit.coef, "parameters": fit.parameters}
    assert lx.power(fit.formula, SLEEP, test=name, **options).power[288] > 0.9
    true = f"{name} = {fit.coef[name]}"
    assert lx.power(fit.formula, SLEEP, test=true, **options).power[288] < 0.13


def test_bases_with_nothing_to_learn_from_are_refused():
    with pytest.raises(lx.LongmixError, match="raw=TRUE"):
        lx.power("y ~ poly(week, 2)", test="Intercept", units=[10, 20], visits=4)
    coef = {"Intercept": 0, "poly(week, 2)[1]": 3, "poly(week, 2)[2]": 2}
    data = lx.simulate(
        "y ~ poly(week, 2)",
        units=10,
        visits=4,
        coef=coef,
        parameters={"sd(residual)": 1e-6},
        seed=1,
    )
    assert_allclose(lx.fit("y ~ poly(week, 2)", data).coef, [0, 3, 2], atol=1e-4)
    data = grid(id=300, week=4).assign(y=lambda d: (50.0 + d.id % 9).where(d.week == 0))
    for term in ("scale(lag(y, week | id))", "within(lag(y, week | id) | id)"):
        with pytest.raises(lx.LongmixError, match="yet to be drawn"):
            lx.simulate(f"y ~ {term}", data)
    term = "scale(lag(y, week | id), 50, 10)"
    values = {"coef": {"Intercept": 50, term: 5}, "parameters": {"sd(residual)": 8}, "seed": 1}
    fit = lx.fit(f"y ~ {term}", lx.simulate(f"y ~ {term}", data, **values))
    assert_allclose(fit.coef, [50, 5], atol=1)


def test_frequency_weights_are_refused():
    with pytest.raises(lx.LongmixError, match="Repeat the rows"):
        drawn("y ~ 1", grid(id=9).assign(w=3), None, family="poisson", weights="w")


@pytest.mark.parametrize("unit", [None, "id", "site"])
def test_ids_may_start_again_in_each_site(unit):
    data = grid(site=8, id=10, week=4)
    options = {"units": 2000 if unit == "site" else 20_000, "unit": unit, "dropout": 0.2}
    again, unique = (
        drawn(NESTED, table, SITES, **options)
        for table in (data, data.assign(id=10 * data.site + data.id))
    )
    assert len(again) == 80_000 and again.y.isna().equals(unique.y.isna())
    assert_allclose(missing(again), LOST, atol=0.012)
    assert (again[again.week == 3].y.isna().groupby(again.site).nunique() == 2).mean() > 0.9


def test_units_are_counted_within_sites_and_asked_for_in_doubt():
    values = {"coef": {"Intercept": 0}, "parameters": SITES, "test": "Intercept", "n_sim": 3}
    assert lx.power(NESTED, grid(site=8, id=10, week=2), **values).sizes == [80]
    with pytest.raises(lx.LongmixError, match='unit="id" or unit="site"'):
        drawn(NESTED, grid(site=20, id=4, week=2), SITES, units=100)


def test_both_eyes_leave_together():
    parameters = PLAIN | {"sd(id:eye)": 1}
    data = grid(id=10, week=4, eye=["left", "right"])
    for dropout in (0.2, lambda last: np.full(len(last), 0.2)):
        found = drawn("y ~ 1 + (1 | id/eye)", data, parameters, units=20_000, dropout=dropout)
        assert_allclose(missing(found), LOST, atol=0.012)
        assert (found.y.isna().groupby([found.id, found.week]).nunique() == 1).all()


def test_dropout_takes_no_doubtful_order():
    formula, rng = "y ~ 1 + (1 | id)", np.random.default_rng(0)
    data = grid(id=20_000, age=4).assign(
        sleep_hours=rng.normal(size=80_000), birth_year=lambda d: d.id
    )
    slopes = drawn("y ~ 1 + (age || id)", data, PLAIN | {"sd(id:age)": 1}, dropout=0.2)
    assert_allclose(missing(slopes, "age"), LOST, atol=0.012)
    with pytest.raises(lx.LongmixError, match="index="):
        drawn(formula, data, PLAIN, dropout=0.2)
    visits = ["Screening", "Day 1", "Month 3", "End"]
    data = grid(id=20_000, visit=visits)
    with pytest.raises(lx.LongmixError, match="order of visit is not known"):
        drawn(formula, data, PLAIN, dropout=0.2)
    ordered = data.assign(visit=pd.Categorical(data.visit, visits))
    found = drawn(formula, ordered, PLAIN, dropout=0.2).astype({"visit": str})
    assert_allclose(missing(found, "visit"), LOST, atol=0.012)


def test_fit_many_notes_each_change_of_meaning():
    rng = np.random.default_rng(0)
    data = grid(id=30, visit=["v0", "v1", "v2"]).assign(arm=lambda d: d.id % 2 == 1, n=20)

    def notes(formula, whole, lost, **options):
        table = data.assign(a=whole, b=pd.Series(whole).mask(lost))
        found = lx.fit_many(formula, table, ["a", "b"], **options).status.note
        assert found["a"] == ""
        return found["b"]

    counts, kinds = rng.binomial(20, 0.4, 90), rng.choice(list("xyz"), 90)
    cell = ~data.arm & (data.visit == "v2")
    assert "cannot estimate arm[T.True]:visit[T.v2]" in notes("~ arm * visit", counts, cell)
    first = data.visit == "v0"
    assert "visit is v1" in notes("cbind(., n - .) ~ visit", counts, first, family="binomial")
    assert "visit is v1" in notes("~ visit + lag(., id | visit)", counts, first)
    assert "response is y" in notes("~ 1", kinds, kinds == "x", family="multinomial")
