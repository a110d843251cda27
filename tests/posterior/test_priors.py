"""Priors against SciPy's densities, and their refusals."""

import numpy as np
import pytest
from scipy import stats
from support import load

import longmix as lx
from longmix import priors
from longmix.arrays import differences
from longmix.covariance import Cholesky
from longmix.posterior.assignment import block_prior
from longmix.posterior.stated import Stated

SLEEP = load("sleepstudy")
SLOPES = "Reaction ~ Days + (Days | Subject)"
FLAT = {"intercept": priors.Flat(), "fixed": priors.Flat()}
X = np.linspace(-2, 1.5, 8)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (priors.HalfNormal(2), stats.halfnorm(scale=2).logpdf(np.exp(X)) + X),
        (priors.HalfT(3, 2), stats.t(3, scale=2).logpdf(np.exp(X)) + np.log(2) + X),
        (priors.PC(1.5, 0.1), stats.expon(scale=1.5 / np.log(10)).logpdf(np.exp(X)) + X),
        (priors.Gamma(2, 3), stats.gamma(2, scale=1 / 3).logpdf(np.exp(X)) + X),
        (priors.LogNormal(0.3, 2), stats.norm(0.3, 2).logpdf(X)),
        (
            priors.GammaPrecision(2, 3),
            stats.gamma(2, scale=1 / 3).logpdf(np.exp(-2 * X)) + np.log(2) - 2 * X,
        ),
    ],
)
def test_densities_of_log_sds(prior, expected):
    assert prior.log_density(X, "sd") == pytest.approx(expected)


def test_normal_takes_one_spread():
    assert priors.Normal(1, sd=2) == priors.Normal(1, var=4) == priors.Normal(1, precision=0.25)
    fisher = priors.Normal(1, sd=2).log_density(X, "correlation")
    assert fisher == pytest.approx(stats.norm(0.5, 1).logpdf(X))


def three_effects(**slots):
    block = Cholesky("g", ["Intercept", "a", "b"], np.triu(np.ones((3, 3))))
    model = type("Model", (), {"scale": 1.0})
    prior = block_prior(model, block, Stated(lx.Priors(**slots)), 1.0)
    phi = np.random.default_rng(0).normal(0, 0.5, (4, 6))
    assert prior.phi(prior.theta(phi)) == pytest.approx(phi)
    return block, prior, phi


def test_wishart_density_with_its_jacobian():
    scale = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]])
    block, prior, phi = three_effects(random=priors.Wishart(5, scale))

    def precision(phi):
        return np.linalg.inv(block.written(prior.theta(phi)))

    J = differences(lambda x: precision(x)[:, *np.triu_indices(3)], phi)
    expected = stats.wishart(5, scale).logpdf(precision(phi).T) + np.linalg.slogdet(J)[1]
    assert prior.log_density(phi, None) == pytest.approx(expected)
    draws = precision(prior.draw(np.random.default_rng(0), np.zeros((4000, 0))))
    assert draws.mean(0) == pytest.approx(5 * scale, abs=0.4)


def test_lkj_is_a_power_of_the_determinant():
    block, prior, phi = three_effects(random=priors.Flat(), correlation=priors.LKJ(3))
    a, b, c = block.natural(prior.theta(phi))[:, 3:].T
    J = differences(lambda x: block.natural(prior.theta(x)), phi)
    rest = prior.log_density(phi, None) - np.linalg.slogdet(J)[1]
    assert np.ptp(rest - 2 * np.log(1 + 2 * a * b * c - a * a - b * b - c * c)) < 1e-7


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: priors.Normal(0, 1), "exactly one"),
        (lambda: priors.Normal(0, sd=1, var=1), "exactly one"),
        (lambda: priors.HalfNormal(0), "positive"),
        (lambda: priors.HalfT(3, float("nan")), "scale=nan"),
        (lambda: priors.PC(1, 1), "probability"),
        (lambda: priors.Wishart(4, [[1, 2], [2, 1]]), "positive definite"),
        (lambda: lx.Priors(random=priors.Normal(0, sd=1)), "HalfNormal"),
        (lambda: lx.Priors(fixed={"x": 3}), "not a prior"),
        (lambda: lx.Priors(base="stan"), "inla"),
    ],
)
def test_impossible_priors(make, words):
    with pytest.raises(lx.LongmixError, match=words):
        make()


@pytest.mark.parametrize(
    ("slots", "words"),
    [
        ({"fixed": {"Day": priors.Flat()}}, "Did you mean 'Days'"),
        ({"fixed": {"Subject": priors.Flat()}}, "belongs in random="),
        ({"serial": {"rho(Days)": priors.Flat()}}, "nothing that serial= covers"),
        ({"random": priors.Wishart(0.5)}, "df above 1"),
        ({"random": priors.Wishart(4), "correlation": priors.LKJ(1)}, "Keep one"),
    ],
)
def test_priors_that_do_not_suit_the_model(slots, words):
    with pytest.raises(lx.LongmixError, match=words):
        lx.bayes(SLOPES, SLEEP, priors=lx.Priors(**slots))


def test_improper_posteriors():
    two = SLEEP[SLEEP["Subject"].astype(int) < 310]
    separated = {"x": np.arange(12.0), "y": np.arange(12) > 5, "g": np.arange(12) // 2}
    exact = SLEEP.assign(Reaction=SLEEP["Subject"].astype(int) + 2.0 * SLEEP["Days"])
    flat_sd, binary = lx.Priors(random=priors.Flat(), **FLAT), {"family": "binomial"}
    cases = [
        ("Reaction ~ (1 | Subject)", two, {"priors": flat_sd}, "at least 2 levels"),
        ("y ~ (1 | g)", separated, {"priors": flat_sd, **binary}, "one extreme"),
        ("y ~ x", separated, {"priors": lx.Priors(**FLAT), **binary}, "separation"),
        ('Reaction ~ f(Days, model="rw1", constr=FALSE)', SLEEP, {"priors": "inla"}, "level"),
        ("Reaction ~ Days + (1 | Subject)", exact, {}, "exactly"),
    ]
    for formula, data, options, words in cases:
        with pytest.raises(lx.LongmixError, match=f"improper.*{words}"):
            lx.bayes(formula, data, **options)
    assert lx.bayes("y ~ x", separated, **binary).prior_sensitivity.loc["x", "sensitive"]


def test_default_priors_follow_units_and_origins():
    base = lx.bayes(SLOPES, SLEEP)
    moved = SLEEP.assign(Reaction=SLEEP["Reaction"] / 1000 + 5, Days=24 * SLEEP["Days"])
    other = lx.bayes(SLOPES, moved.sample(frac=1, random_state=0))
    for name, factor in [("Days", 24e3), ("sd(Subject:Days)", 24e3), ("sd(residual)", 1e3)]:
        assert np.multiply(other.marginal(name).row(), factor) == pytest.approx(
            base.marginal(name).row(), rel=1e-7
        )
    assert other.waic + 360 * np.log(1000) == pytest.approx(base.waic, abs=1e-3)
    assert not base.notes
    # Another origin reports another intercept, so the nodes are refined a little differently.
    later = lx.bayes(SLOPES, SLEEP.assign(Days=SLEEP["Days"] + 2000)).marginal("sd(Subject:Days)")
    slopes = base.marginal("sd(Subject:Days)")
    assert later.quantile([0.1, 0.9]) == pytest.approx(slopes.quantile([0.1, 0.9]), abs=0.02)


def test_prior_densities_for_plots():
    stated = lx.Priors(fixed=priors.Normal(1, sd=3), random=priors.HalfNormal(50), base="inla")
    post = lx.bayes("Reaction ~ Days + (1 | Subject)", SLEEP, priors=stated)
    assert post.prior("Intercept") is None
    assert post.prior("Days").pdf(2) == pytest.approx(stats.norm(1, 3).pdf(2), rel=1e-3)
    assert post.prior("sd(Subject)").pdf(30) == pytest.approx(stats.halfnorm(0, 50).pdf(30), 1e-3)
    assert post.priors["sd(residual)"] == "GammaPrecision(1, 5e-05)"


def test_a_prior_on_an_exchangeable_correlation_is_renormalised():
    stated = lx.Priors(
        serial=priors.Flat(), intercept=priors.Normal(300, sd=50), residual=priors.HalfNormal(100)
    )
    post = lx.bayes("Reaction ~ 1", SLEEP, residual="cs(Days | Subject)", priors=stated)
    # From a grid over the mean, the SD and rho, whose density is 0.9 on (-1/9, 1).
    assert post.log_marginal_likelihood == pytest.approx(-961.484, abs=0.01)
    found = [post.prior("rho(Days)").quantile(p) for p in (0.05, 0.5, 0.95)]
    assert found == pytest.approx(stats.uniform(-1 / 9, 10 / 9).ppf([0.05, 0.5, 0.95]), abs=2e-3)


def test_the_prior_of_a_lag_leaves_out_impossible_matrices():
    data, stated = SLEEP[SLEEP.Days < 3], lx.Priors(serial=priors.Flat())
    post = lx.bayes("Reaction ~ Days", data, residual="toep(Days | Subject)", priors=stated)
    # It is uniform where rho2 > 2 rho1² - 1, so rho2 has a density like sqrt(1 + rho2).
    assert post.prior("rho(Days:lag 2)").mean == pytest.approx(0.2, abs=0.02)


def test_a_vague_prior_on_one_sd_leaves_the_others_as_stated():
    random = {"sd(Subject)": priors.HalfNormal(50), "sd(Subject:Days)": priors.Flat()}
    post = lx.bayes(SLOPES, SLEEP, priors=lx.Priors(random=random))
    assert post.prior("sd(Subject)").quantile(0.5) == pytest.approx(33.72, abs=0.05)
    assert post.prior("cor(Subject:Intercept,Days)").sd == pytest.approx(0.2**0.5, abs=0.005)


def test_only_a_prior_on_the_confounded_variances_excuses_them():
    def fitted(formula="Reaction ~ Days + (1 | Subject)", **stated):
        return lx.bayes(formula, SLEEP, residual="cs(Days | Subject)", priors=lx.Priors(**stated))

    with pytest.raises(lx.LongmixError, match="cannot identify"):
        fitted(correlation=priors.LKJ(2))
    with pytest.raises(lx.LongmixError, match="cannot identify"):
        fitted(SLOPES.replace("|", "||"), random={"sd(Subject:Days)": priors.HalfNormal(10)})
    assert fitted(random=priors.HalfNormal(5)).hyper.loc["sd(Subject)", "mean"] < 8


def test_the_note_names_the_prior_that_matters():
    """With three subjects, the prior on their SD bounds the intercept, whose own is flat."""
    few = SLEEP[SLEEP.Subject.isin(SLEEP.Subject.unique()[:3])]
    stated = lx.Priors(**FLAT)
    (note,) = lx.bayes("Reaction ~ Days + (1 | Subject)", few, priors=stated).notes
    affected, source = note.split(":")[0].split(" depends on the prior for ")
    assert "Intercept" in affected
    assert source == "sd(Subject)"
    stated = lx.Priors(fixed=priors.Normal(0, sd=0.5))
    (note,) = lx.bayes("Reaction ~ Days + (1 | Subject)", SLEEP, priors=stated).notes
    assert "depends on the prior for Days:" in note


def test_a_correlation_that_the_default_holds_back_is_noted():
    rng, unit, t = np.random.default_rng(0), np.repeat(np.arange(5), 7), np.tile(range(1, 8), 5)
    fan = {"y": np.linspace(1, 2, 5)[unit] * t + 0.5 * rng.normal(size=35), "t": t, "id": unit}

    def noted(*arguments, **options):
        return any("near ±1" in note for note in lx.bayes(*arguments, **options).notes)

    assert noted("y ~ t + (t | id)", fan)
    assert not noted("y ~ t + (t | id)", fan, priors=lx.Priors(correlation=priors.LKJ(2)))
    assert not noted(SLOPES, SLEEP)
