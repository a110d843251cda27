"""Population results under constraints, lags of the response and probability weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import longmix as lx

pytestmark = pytest.mark.filterwarnings("ignore::longmix.errors.LongmixWarning")


def trial(units=24, visits=5):
    rng, n = np.random.default_rng(0), units * visits
    data = pd.DataFrame({"id": np.arange(n) // visits, "t": np.arange(n) % visits})
    y = rng.normal(size=(units, visits)).cumsum(1).ravel() / 2 + rng.normal(size=units)[data.id]
    return data.assign(
        site=data.id // 6,
        arm=np.where(data.id % 2, "B", "A"),
        x=rng.normal(size=n) + data.id / 12,
        y=y,
        c=rng.poisson(np.exp(1 + y / 2)),
        grade=pd.qcut(y + rng.normal(size=n), 3, ["low", "mid", "high"]),
        u=np.where(data.id < 9, 3, 1),
    )


DATA = trial()


def test_new_rows_and_means_average_over_what_constraints_leave():
    terms = 'f(t, model="ar1", replicate=id, constr=TRUE) + f(site, model="iid", constr=TRUE)'
    hold = {"sd(t)": 1, "rho(t)": 0.5, "sd(site)": 1}
    fit = lx.fit(f"c ~ {terms}", DATA, family="poisson", hold=hold)
    K = 0.5 ** np.abs(np.arange(5)[:, None] - range(5))
    process = 1 - K.sum(0) ** 2 / K.sum()
    mean = np.exp(fit.coef.iloc[0] + (process + 3 / 4) / 2)
    assert_allclose(fit.predict(level="population"), mean[DATA.t])
    assert_allclose(fit.predict(DATA[["t"]], level="population"), mean[DATA.t])
    assert_allclose(fit.emmeans().table["estimate"], mean.mean())
    unseen = pd.DataFrame({"id": 99, "site": 9, "t": range(5)})
    assert_allclose(fit.predict(unseen), mean * np.exp(1 / 8))
    assert_allclose(fit.marginal_moments(new=unseen).mean, mean * np.exp(1 / 8))


def test_a_linear_transition_models_moments_follow_its_recursion():
    fit = lx.fit("y ~ lag(y, t | id) + (1 | id)", DATA, hold={"sd(id)": 0.5})
    (a, slope), steps = fit.coef, np.arange(4)
    carried = np.tril(slope ** (steps[:, None] - steps))
    found = fit.marginal_moments(0)
    assert_allclose(found.mean, a * carried.sum(1) + DATA.y[0] * slope ** (steps + 1))
    assert_allclose(found.cov, carried @ (0.25 + fit.sigma**2 * np.eye(4)) @ carried.T)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ lag(y, t | id) * x + lag(y, t | id, k=2)", {"residual": "ar1(t | id)"}),
        ("log(c + 1) ~ lag(log(c + 1), t | id):arm + (1 | id)", {}),
        ("y ~ offset(lag(y, t | id)) + (1 | id)", {"weights": "u"}),
    ],
)
def test_a_linear_transition_models_moments_are_those_of_its_simulations(formula, options):
    data = trial(6, 7).drop(index=3).sample(frac=1, random_state=0)
    fit = lx.fit(formula, data, **options)
    draws = fit.simulate(8000, seed=0).loc[lambda x: data.id[x.index] == 1]
    draws = draws.sort_index() if "residual" in options else draws
    found, sd = fit.marginal_moments(1), draws.std(axis=1).to_numpy()
    assert_allclose((found.mean.to_numpy() - draws.mean(axis=1)) / sd, 0, atol=0.05)
    assert_allclose((found.cov - np.cov(draws)) / np.outer(sd, sd), 0, atol=0.06)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("c ~ lag(c, t | id)", {"family": "poisson"}),
        ("y ~ I(lag(y, t | id) > 0)", {}),
        ("y ~ lag(y, t | id) * lag(y, t | id, k=2)", {}),
        ("log(c + 1) ~ lag(c, t | id)", {}),
        ("y ~ (0 + lag(y, t | id) | site)", {}),
        ("y ~ x", {"dispersion": "~ lag(y, t | id)"}),
    ],
)
def test_other_transition_models_point_to_simulation(formula, options):
    fit = lx.fit(f"{formula} + (1 | id)", DATA, **options)
    for arguments in ({"unit": 5, "factor": "id"}, {"new": DATA[2:5]}):
        with pytest.raises(lx.ModelError, match="simulate"):
            fit.marginal_moments(**arguments)


def test_moments_of_part_of_a_series_are_refused():
    fit = lx.fit("y ~ lag(y, t | id) + (1 | id) + (1 | t)", DATA)
    with pytest.raises(lx.ModelError, match="not among them"):
        fit.marginal_moments(3, factor="t")


def test_an_absorbing_state_is_named_by_simulation():
    data = DATA[(DATA.grade == "high").groupby(DATA.id).transform(lambda x: x.cumsum() == x)]
    fit = lx.fit("grade ~ lag(grade, t | id)", data, family="ordinal")
    with pytest.raises(lx.ModelError, match=r"'high'.*no transition out"):
        fit.simulate(20, seed=0)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("grade", "ordinal")])
def test_probability_weights_give_the_means_of_repeated_units(response, family, tmp_path):
    repeated = pd.concat([DATA.assign(id=DATA.id + 100 * j)[DATA.u > j] for j in range(3)])
    formula = f"{response} ~ arm + x + factor(site)"
    options = {"family": family, "working": "independence(1 | id)"}
    fit = lx.gee(formula, DATA, probability_weights="u", **options)
    whole = lx.gee(formula, repeated, **options)
    fit.save(tmp_path / "fit.lmx")
    for own in (fit, lx.load(tmp_path / "fit.lmx")):
        for average, at in [("observed", None), ("proportional", {"x": DATA.x.mean()})]:
            pairs = (own, None), (whole, at)
            tables = [x.emmeans("arm", average=average, at=at).table for x, at in pairs]
            assert_allclose(tables[0]["estimate"], tables[1]["estimate"], rtol=1e-5)
        assert_allclose(own.residuals("pearson"), whole.residuals("pearson")[:120], atol=1e-4)
    assert "weighted by u" in " ".join(fit.emmeans("arm", average="observed").table.notes)


def test_ordinal_gees_count_their_thresholds():
    options = {"family": "ordinal", "working": "independence(1 | id)"}
    fits = [lx.gee(formula, DATA, **options) for formula in ("grade ~ x", "grade ~ x + arm")]
    assert sorted(lx.compare(*fits)["n_parameters"]) == [3, 4]


def test_gee_refuses_the_beta_binomial():
    with pytest.raises(lx.ModelError, match='family="binomial"'):
        lx.gee("cbind(c, 5) ~ x", DATA, family="betabinomial", working="cs(1 | id)")
