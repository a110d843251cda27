"""Every family and link against scipy.stats, finite differences and its own draws."""

import subprocess
import sys
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import special, stats

from longmix.errors import ModelError
from longmix.families import FAMILIES, LINKS, Observed, get_family, series

INVERSES = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": lambda eta: 1 / eta,
    "sqrt": np.square,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}
LAWS = {
    "gaussian": lambda mu, d, n: stats.norm(mu, d),
    "binomial": lambda mu, d, n: stats.binom(n, mu),
    "betabinomial": lambda mu, d, n: stats.betabinom(n.astype(int), mu * d, (1 - mu) * d),
    "poisson": lambda mu, d, n: stats.poisson(mu),
    "negbin": lambda mu, d, n: stats.nbinom(d, d / (d + mu)),
    "gamma": lambda mu, d, n: stats.gamma(d, scale=mu / d),
    "inverse_gaussian": lambda mu, d, n: stats.invgauss(mu / d, scale=d),
    "beta": lambda mu, d, n: stats.beta(mu * d, (1 - mu) * d),
}
PLAIN = [(name, link, False) for name, kind in FAMILIES.items() for link in kind.links]
INFLATED = [
    (n, None, True) for n, kind in FAMILIES.items() if kind.support in ("count", "binomial")
]


def example(name, link, inflated, n=40):
    rng = np.random.default_rng(3)
    family = get_family(name, link, inflated)
    bounded = family.support in ("binomial", "proportion", "ordinal", "nominal")
    predictors = [family.link(rng.uniform(0.1, 0.9, n) if bounded else rng.uniform(0.6, 3, n))]
    if family.support == "nominal":
        predictors += [rng.normal(size=n), rng.normal(size=n)]
    if family.support == "ordinal":
        predictors += [np.array([cut]) for cut in (-1.0, 0.2, 0.9)]
    if family.dispersion:
        predictors.append(rng.uniform(0.5, 3.5, n))
    if inflated:
        predictors.append(rng.normal(-1, 1, n))
    trials = rng.integers(1, 9, n).astype(float) if family.support == "binomial" else None
    return family, Observed(family.draw(rng, predictors, trials), trials), predictors


@pytest.mark.parametrize("case", [case for case in PLAIN if case[0] in LAWS], ids=str)
def test_density_moments_and_cdf_equal_scipys(case):
    family, data, predictors = example(*case)
    n = 1 if data.trials is None else data.trials
    law = LAWS[family.name](INVERSES[family.link.name](predictors[0]), np.exp(predictors[-1]), n)
    expected = law.logpmf(data.y) if family.discrete else law.logpdf(data.y)
    np.testing.assert_allclose(family.log_density(data, predictors).value, expected, atol=1e-11)
    np.testing.assert_allclose(family.mean(predictors), law.mean() / n)
    np.testing.assert_allclose(family.variance(predictors, data.trials), law.var() / n**2)
    for y in (data.y, data.y - family.discrete):
        np.testing.assert_allclose(family.cdf(Observed(y, data.trials), predictors), law.cdf(y))


@pytest.mark.parametrize("case", PLAIN + INFLATED, ids=str)
def test_derivatives_to_fourth_order_equal_differences(case):
    family, data, predictors = example(*case)
    data = Observed(data.y, data.trials, np.linspace(0.5, 2, len(data.y)))
    density, step = family.log_density(data, predictors), 1e-5
    for j in range(len(predictors)):
        up, down = (
            family.log_density(data, [p + h * (i == j) for i, p in enumerate(predictors)])
            for h in (step, -step)
        )
        for order in range(4):
            for key in combinations_with_replacement(range(len(predictors)), order):
                slope = (up[key] - down[key]) / (2 * step)
                np.testing.assert_allclose(density[(*key, j)], slope, rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize("case", [c for c in PLAIN + INFLATED if get_family(*c).discrete], ids=str)
def test_probabilities_add_up_to_the_cdf_and_the_moments(case):
    family, data, predictors = example(*case)
    categorical = family.support in ("ordinal", "nominal")
    n = 1 if data.trials is None else data.trials
    values = np.arange(4.0 if categorical else 150.0)[:, None] + np.zeros(40)
    y = values if data.trials is None else np.minimum(values, n)
    p = np.exp(family.log_density(Observed(y, data.trials), predictors).value) * (y == values)
    np.testing.assert_allclose(p.sum(0), 1)
    np.testing.assert_allclose(family.cdf(Observed(y, data.trials), predictors), p.cumsum(0))
    mean = p if categorical else (p * y / n).sum(0)
    variance = p * (1 - p) if categorical else (p * (y / n - mean) ** 2).sum(0)
    np.testing.assert_allclose(family.mean(predictors), mean)
    np.testing.assert_allclose(family.variance(predictors, data.trials), variance)


@pytest.mark.parametrize("case", PLAIN + INFLATED, ids=str)
def test_draws_follow_the_cdf(case):
    family, data, predictors = example(*case, n=4000)
    high = family.cdf(data, predictors)
    low = family.cdf(Observed(data.y - family.discrete, data.trials), predictors)
    uniform = low + np.random.default_rng(1).random(4000) * (high - low)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("name", LINKS)
def test_links_invert_and_differentiate(name):
    link, mu = LINKS[name], np.array([1e-9, 0.2, 0.5, 0.97])
    np.testing.assert_allclose(link.inverse(link(mu)), mu, rtol=1e-12)
    slope = 2e-6 * mu / (link(mu * (1 + 1e-6)) - link(mu * (1 - 1e-6)))
    np.testing.assert_allclose(link.slope(link(mu)), slope, rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("name", ["binomial", "ordinal"])
def test_far_tails_stay_finite_and_concave(name, link):
    eta = np.array([-600, -100, -30, -9, 9, 30, 100, 600.0])[:, None] / (
        10 if link == "cloglog" else 1
    )
    cuts = [np.array(-1.0), np.array(1.0)] * (name == "ordinal")
    data = Observed(np.arange(len(cuts) + 1.0) if cuts else np.arange(2.0))
    density = get_family(name, link).log_density(data, [eta, *cuts])
    assert all(np.isfinite(density[(0,) * order]).all() for order in range(5))
    assert (density[0, 0] < 1e-9).all()
    np.testing.assert_allclose(np.exp(density.value).sum(1), 1)


def test_tail_values():
    eta, event = [np.array([-1000.0, -40.0, 10.0])], Observed(np.ones(3))
    for link, expected in [("logit", special.log_expit), ("probit", special.log_ndtr)]:
        density = get_family("binomial", link).log_density(event, eta)
        np.testing.assert_allclose(density.value, expected(eta[0]), rtol=1e-13)


def test_huge_counts_keep_their_digits():
    y = np.array([1e7, 1e10])
    density = get_family("poisson").log_density(Observed(y), [np.log(y + np.sqrt(y))])
    expected = -0.5 + 1 / (3 * np.sqrt(y)) - np.log(2 * np.pi * y) / 2
    np.testing.assert_allclose(density.value, expected, atol=5e-5)
    geometric = get_family("negbin").log_density(Observed(y), [np.log(y), np.zeros(1)])
    np.testing.assert_allclose(geometric.value, -y * np.log1p(1 / y) - np.log1p(y), atol=1e-12)


def test_negative_binomial_reaches_the_poisson_limit_smoothly():
    data, eta = Observed(np.array([0.0, 1, 4, 30])), np.log([2.0, 3, 1, 25])
    poisson = get_family("poisson").log_density(data, [eta])
    for log_size in (16.0, 30.0, 100.0):
        density = get_family("negbin").log_density(data, [eta, np.array(log_size)])
        excess = ((data.y - np.exp(eta)) ** 2 - data.y) / (2 * np.exp(log_size))
        np.testing.assert_allclose(density.value - poisson.value, excess, atol=1e-10)
        np.testing.assert_allclose(density[1], -excess, atol=1e-10)


def test_beta_binomial_reaches_the_binomial_limit():
    data, eta = Observed(np.array([0.0, 1, 4, 30]), np.array([3.0, 1, 9, 30])), np.arange(-1.0, 3)
    binomial = get_family("binomial").log_density(data, [eta])
    density = get_family("betabinomial").log_density(data, [eta, np.array(35.0)])
    for key in [(), (0,), (0, 0)]:
        np.testing.assert_allclose(density[key], binomial[key], atol=1e-11)


def test_beta_binomial_is_certain_in_the_far_tails():
    data, eta = Observed(np.array([0.0, 5.0]), np.full(2, 5.0)), np.array([-900.0, 9.0])
    density = get_family("betabinomial", "cloglog").log_density(data, [eta, np.ones(1)])
    for order in range(5):
        np.testing.assert_allclose(density[(0,) * order], 0, atol=1e-12)


def test_stirling_remainder_equals_scipys():
    x = np.geomspace(1e-3, 30, 50)
    value, first, second, *_ = (t for t, _ in zip(series.stirling(x), range(3), strict=False))
    expected = special.gammaln(x) - (x - 0.5) * np.log(x) + x - series.LOG_2PI / 2
    np.testing.assert_allclose(value, expected, atol=1e-13)
    np.testing.assert_allclose(first, special.psi(x) - np.log(x) + 0.5 / x, atol=1e-13)
    np.testing.assert_allclose(second, special.polygamma(1, x) - 1 / x - 0.5 / x**2, atol=1e-13)


@pytest.mark.parametrize("count", [0.0, 1.0, 7.0, 40.0])
def test_the_rising_factorial_equals_its_product(count):
    a = np.geomspace(1e-3, 1e3, 40)
    factors = a + np.arange(count)[:, None]
    value, *derivatives = series.log_rising(a, np.array(count))
    expected = np.log(factors).sum(0) - special.xlogy(count, count) + count
    np.testing.assert_allclose(value, expected, atol=1e-12)
    for order, (found, weight) in enumerate(zip(derivatives, [1, -1, 2, -6], strict=True), 1):
        np.testing.assert_allclose(found, weight * (factors**-order).sum(0), rtol=1e-10)


def test_weights_are_precisions_for_measurements_and_multipliers_otherwise():
    y, w, eta = np.array([1.0, 3.0]), np.array([0.5, 4.0]), np.array([0.3, 1.2])
    gaussian = get_family("gaussian").log_density(Observed(y, weights=w), [eta, np.zeros(1)])
    np.testing.assert_allclose(gaussian.value, stats.norm.logpdf(y, eta, w**-0.5))
    mu, data, log_shape = np.exp(eta), Observed(y, weights=w), np.full(1, np.log(2))
    peers = {
        "gamma": stats.gamma(2 * w, scale=mu / (2 * w)),
        "inverse_gaussian": stats.invgauss(mu / (2 * w), scale=2 * w),
    }
    for name, peer in peers.items():
        family = get_family(name)
        np.testing.assert_allclose(family.log_density(data, [eta, log_shape]).value, peer.logpdf(y))
        np.testing.assert_allclose(family.cdf(data, [eta, log_shape]), peer.cdf(y))
        np.testing.assert_allclose(family.variance([eta, log_shape], weights=w), peer.var())
    poisson = get_family("poisson").log_density(Observed(y, weights=w), [eta])
    np.testing.assert_allclose(poisson.value, w * stats.poisson.logpmf(y, np.exp(eta)))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("poison",), "Did you mean 'poisson'"),
        ((None,), "family=None"),
        (("poisson", "logit"), "takes 'log', 'sqrt' and 'identity'"),
        (("binomial", "logti"), "Did you mean 'logit'"),
        (("gamma", None, True), "zero_inflation= needs a family for counts"),
    ],
)
def test_bad_choices_are_refused(arguments, words):
    with pytest.raises(ModelError, match=words):
        get_family(*arguments)


def test_importing_families_leaves_scipy_alone():
    code = "import sys, longmix.families; sys.exit('scipy.special' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
