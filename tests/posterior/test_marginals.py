"""Marginals, their smoothing, and the nodes' sequence, against known distributions."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.stats import qmc

import longmix as lx
from longmix.posterior.marginal import LEVELS, Marginal
from longmix.posterior.mixtures import Mixture
from longmix.posterior.nodes import Nodes
from longmix.posterior.proposal import weighted_moments
from longmix.posterior.smoothing import smoothed
from longmix.simulation import sobol

X = np.linspace(-8, 8, 2001)
NORMAL = Marginal.from_density(X, np.exp(-(X**2) / 2))


def test_functions_of_a_marginal():
    assert NORMAL.hpd() == pytest.approx((-1.96, 1.96), abs=1e-3)
    assert NORMAL.expect(math.cos) == pytest.approx(np.exp(-0.5), abs=1e-4)
    for fn in (np.exp, lambda x: np.exp(-x)):
        found = NORMAL.transform(fn)
        assert found.quantile(LEVELS) == pytest.approx(stats.lognorm(1).ppf(LEVELS), rel=1e-3)
        assert (found.pdf(2), found.mode) == pytest.approx(
            (stats.lognorm(1).pdf(2), 1 / np.e), 1e-3
        )
    squared = NORMAL.transform(np.square)
    assert squared.quantile(0.95) == pytest.approx(stats.chi2(1).ppf(0.95), rel=1e-3)
    assert stats.kstest(NORMAL.sample(2000, seed=0), "norm").pvalue > 0.05


@pytest.mark.parametrize(
    "call",
    [
        lambda: NORMAL.quantile(95),
        lambda: NORMAL.hpd(95),
        lambda: NORMAL.transform(np.log),
        lambda: NORMAL.expect("mean"),
        lambda: NORMAL.sample(0),
        lambda: NORMAL.pdf("x"),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(lx.LongmixError):
        call()


@pytest.mark.parametrize("law", [stats.loggamma(0.5), stats.t(4), stats.skewnorm(6)])
def test_smoothing_keeps_quantiles(law):
    values = law.ppf(stats.norm.cdf(sobol.normal_points(0, 8192, 1)[:, 0]))
    found = smoothed(values, np.ones(8192), [np.arange(8192)])
    assert found.quantile(LEVELS) == pytest.approx(law.ppf(LEVELS), abs=0.025 * law.std())


def test_mixtures():
    weights, sds = np.array([0.96, 0.04]), np.array([[0.01], [20.0]])
    spike = Mixture(weights, np.array([[0.0], [5.0]]), sds**2).table()[0]
    below = weights @ stats.norm.cdf(spike[2:5], [[0], [5]], sds)
    assert below == pytest.approx(LEVELS, abs=1e-4)
    assert spike[5] == pytest.approx(0, abs=1e-4)
    law = stats.lognorm(0.3)
    mean, variance, skew = law.stats("mvs")
    skewed = Mixture(np.ones(1), *np.reshape([mean, variance, skew * variance**1.5], (3, 1, 1)))
    assert skewed.table()[0, 2:] == pytest.approx([*law.ppf(LEVELS), np.exp(-0.09)], abs=1e-4)


def test_the_sequence_is_sobols():
    points = qmc.Sobol(37, scramble=False).random(1024)
    # In Gray-code order, point 2^(k + 1) - 1 is the direction number k over 2^(k + 1).
    expected = [points[2 * 2**k - 1] * 2 * 2**k for k in range(10)]
    assert np.array_equal([sobol.directions(j)[:10] for j in range(37)], np.transpose(expected))
    cells = (64 * stats.norm.cdf(sobol.normal_points(64, 128, 50, stream=3))).astype(int)
    assert (np.sort(cells, axis=0) == np.arange(64)[:, None]).all()


def test_dimensions_past_the_table_are_unrelated():
    z = sobol.normal_points(0, 4096, 210)
    assert np.abs(np.corrcoef(z.T) - np.eye(210)).max() < 0.1
    assert np.array_equal(z[700:900], sobol.normal_points(700, 900, 210))


def test_condensed_nodes_keep_two_moments():
    points, weights = sobol.normal_points(0, 1024, 3), np.random.default_rng(0).random(1024)
    nodes = Nodes(points**3, weights / weights.sum(), np.zeros(1024, int))
    few = nodes.condensed(16)
    assert len(few.weights) <= 32
    pairs = zip(*(weighted_moments(n.points, n.weights) for n in (few, nodes)), strict=True)
    assert all(np.allclose(a, b) for a, b in pairs)


def test_a_level_part_of_a_function_keeps_its_probability():
    above, bend = stats.norm.sf(0.5), stats.norm.pdf(0)
    for fn, mean, to_zero in [
        (lambda x: x > 0.5, above, 1 - above),
        (lambda x: abs(x) > 0.5, 2 * above, 1 - 2 * above),
        (lambda x: np.minimum(x, 0), -bend, 1),
        (lambda x: np.maximum(-x, 0), bend, 0.5),
        (np.round, 0, 1 - above),
    ]:
        found = NORMAL.transform(fn)
        assert (found.mean, found.cdf(0)) == pytest.approx((mean, to_zero), abs=4e-3)
    rounded = NORMAL.transform(np.round)
    assert rounded.mode == 0 and not (rounded.sample(5000, seed=0) % 1).any()


def test_labels_may_hold_a_comma_and_a_space():
    labels = np.repeat(["a, 1", "a,1", "b, 2", "c"], 5)
    y = np.repeat([0, 3, 6, 9], 5) + np.random.default_rng(0).normal(size=20)
    post = lx.bayes("y ~ (1 | id)", {"id": labels, "y": y})
    for label, mean in post.random["id"]["mean"].items():
        for name in (("id", label), (f"id[{label}]",), (label,)):
            assert post.marginal(*name).mean == pytest.approx(mean, abs=0.02)
