"""Quadrature against brute-force integration, and its derivatives against differences."""

import numpy as np
import pytest
from cohorts import by_unit
from marginal.cohorts import cohort, likelihood_of, somewhere
from scipy import special, stats

from longmix.arrays import differences
from longmix.likelihood.marginal import nesting, nodes, quadrature

MODELS = [
    ("y ~ t + x", "negbin", {"dispersion": "~ x", "zero_inflation": "~ t"}),
    ("y ~ t + x", "multinomial", {}),
    ("y ~ t + x + (1 | id)", "binomial", {}),
    ("y ~ t + offset(x / 4) + (1 | id)", "poisson", {"weights": "w"}),
    ("y ~ t + x + (t | id)", "binomial", {"link": "cloglog"}),
    ("y ~ t + x + (t || id)", "negbin", {"dispersion": "~ x", "zero_inflation": "~ 1"}),
    ("y ~ t + x + (1 | id) + (0 + x | id)", "ordinal", {"link": "probit"}),
    ("y ~ t + x + (1 | id)", "multinomial", {}),
    ("y ~ t + x + (1 | site/id)", "multinomial", {}),
    ("y ~ t + x + (t | id) + (1 | site)", "gamma", {}),
    ("y ~ t + x + (1 | id) + (t | site)", "beta", {}),
    ("y ~ t + x + (1 | region/site/id)", "inverse_gaussian", {}),
    ("y ~ t + x + (t | region)", "poisson", {}),
    ("y ~ t + (1 | id)", "gaussian", {"link": "sqrt", "weights": "w"}),
    ("y ~ 0 + (1 | id)", "poisson", {}),
]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that little data still makes several panels, cut series and batches of nodes."""
    monkeypatch.setattr(nesting, "_CELLS", 70)
    monkeypatch.setattr(nesting, "_TALLEST", 12)
    monkeypatch.setattr(nodes, "_CELLS", 300)
    monkeypatch.setattr(quadrature, "_CELLS", 250)
    # Differences need exact modes even after steps that a search would think long.
    monkeypatch.setattr(quadrature._Panel, "_tolerance", lambda *_: 1e-9)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(("formula", "family", "options"), MODELS, ids=lambda x: str(x))
def test_derivatives_equal_differences(formula, family, options, count):
    likelihood = likelihood_of(formula, cohort(family), family, **options)
    surface, x = likelihood.surface, somewhere(likelihood)
    exact = surface.at(x, count, "exact")
    up, down = ([surface.at(x + h, count) for h in s * np.eye(len(x))] for s in (1e-4, -1e-4))
    pairs = list(zip(up, down, strict=True))
    gradient = [(a.value - b.value) / 2e-4 for a, b in pairs]
    hessian = np.array([(a.gradient - b.gradient) / 2e-4 for a, b in pairs])
    np.testing.assert_allclose(exact.gradient, gradient, rtol=1e-6, atol=2e-5)
    P = surface.lead
    analytic = np.s_[: P + likelihood.model.is_loading.sum()]
    inner = (analytic, analytic)
    np.testing.assert_allclose(exact.hessian[inner], hessian[inner], rtol=2e-6, atol=3e-5)
    np.testing.assert_allclose(exact.hessian, hessian, rtol=1e-4, atol=2e-3)

    units = by_unit(likelihood, x, count)
    np.testing.assert_allclose(units.loglik.sum(), -exact.value)
    np.testing.assert_allclose(units.scores.sum(0), -exact.gradient, atol=1e-6)
    np.testing.assert_allclose(units.information.sum(0), exact.hessian[:P, :P], atol=1e-6)
    np.testing.assert_allclose(likelihood.logliks(x[None], count), -exact.value, atol=1e-4)


def test_the_hessian_is_exact_at_a_singular_factor():
    likelihood = likelihood_of("y ~ t + (t | id)", cohort("binomial"), "binomial")
    surface, x = likelihood.surface, np.array([0.2, 0.3, 0.8, 0.0, 0.4])

    def gradients(points):
        return np.array([surface.at(point, 3).gradient for point in points])

    expected = differences(gradients, x[None], 1e-4)[0]
    np.testing.assert_allclose(surface.at(x, 3, "exact").hessian, expected, atol=1e-6)


@pytest.mark.parametrize("terms", ["(t | id)", "(1 | site/id)"])
def test_the_modes_tangents_leave_an_error_of_second_order(terms):
    likelihood = likelihood_of(f"y ~ t + {terms}", cohort("negbin"), "negbin", dispersion="~ x")
    x, (integrator,) = somewhere(likelihood), likelihood.surface.parts.items
    near, panel = x + 1e-4 * np.cos(np.arange(len(x))), integrator.panels[0]
    modes = []
    for point in (near, x):
        panel.evaluate(point, 1, None)
        modes.append(panel._anchors[0])
    factors = panel.layout.factors(near[None, likelihood.surface.lead :])
    assert np.abs(modes[0].u - modes[1].u).max() > 1e-5
    np.testing.assert_allclose(
        modes[1].guess(panel.rows.at(near), factors)[0], modes[0].u, atol=1e-7
    )


def pieces(likelihood, x):
    """The fixed predictor, and each term's rows times the root of its covariance."""
    rows, model, P = likelihood.design.rows, likelihood.model, likelihood.surface.lead
    terms = zip(rows.random, model.terms, model.split(x[None, P:]), strict=False)
    return rows, rows.X @ x[:P], [term.Z @ block.factor(part)[0] for term, block, part in terms]


GRID = np.linspace(-7, 7, 71)
LOG_MASS = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


def test_vector_effects_equal_brute_force():
    likelihood = likelihood_of("y ~ t + (t | id)", cohort("binomial"), "binomial")
    x = somewhere(likelihood)
    rows, fixed, (A,) = pieces(likelihood, x)
    eta = fixed + GRID[:, None, None] * A[:, 0] + GRID[:, None] * A[:, 1]
    density, group = stats.bernoulli.logpmf(rows.y, special.expit(eta)), rows.random[0].group
    expected = [
        special.logsumexp(density[..., group == unit].sum(-1) + LOG_MASS + LOG_MASS[:, None])
        for unit in np.unique(group)
    ]
    np.testing.assert_allclose(by_unit(likelihood, x, 21).loglik, expected, atol=1e-8)


def test_nested_factors_equal_brute_force():
    likelihood = likelihood_of("y ~ t + (1 | site) + (1 | id)", cohort("binomial"), "binomial")
    x = somewhere(likelihood)
    rows, fixed, (outer, inner) = pieces(likelihood, x)
    eta = fixed + GRID[:, None, None] * outer[:, 0] + GRID[:, None] * inner[:, 0]
    density = stats.bernoulli.logpmf(rows.y, special.expit(eta))
    site, unit = (term.group for term in rows.random)
    expected, means = [], []
    for one in np.unique(site):
        units = [density[..., unit == u].sum(-1) + LOG_MASS for u in np.unique(unit[site == one])]
        given_site = special.logsumexp(units, axis=-1).sum(0) + LOG_MASS
        expected.append(special.logsumexp(given_site))
        means.append(special.softmax(given_site) @ GRID * outer[0, 0])
    np.testing.assert_allclose(by_unit(likelihood, x, 21).loglik, expected, atol=1e-8)
    panels = likelihood.unit_nodes(x, 21)
    for panel in panels:
        found = (panel.effects[0][0] * panel.weights).sum(0)
        np.testing.assert_allclose(found, np.array(means)[panel.groups[0]], atol=1e-7)


def test_one_node_is_laplace_on_the_joint_mode():
    likelihood = likelihood_of("y ~ t + (1 | site) + (t | id)", cohort("poisson"), "poisson")
    x = somewhere(likelihood)
    rows, fixed, loadings = pieces(likelihood, x)
    A = np.hstack(
        [
            loading * (term.group == level)[:, None]
            for term, loading in zip(rows.random, loadings, strict=True)
            for level in np.unique(term.group)
        ]
    )
    u = np.zeros(A.shape[1])
    for _ in range(30):
        mu = np.exp(fixed + A @ u)
        H = A.T * mu @ A + np.eye(len(u))
        u += np.linalg.solve(H, A.T @ (rows.y - mu) - u)
    expected = stats.poisson.logpmf(rows.y, mu).sum() - u @ u / 2 - np.linalg.slogdet(H)[1] / 2
    np.testing.assert_allclose(-likelihood.surface.at(x, 1).value, expected, atol=1e-7)


@pytest.mark.parametrize("terms", ["(1 | id)", "(1 | site/id)"])
def test_many_points_equal_one_at_a_time(terms):
    likelihood = likelihood_of(f"y ~ t + {terms}", cohort("negbin"), "negbin", dispersion="~ x")
    x = somewhere(likelihood)
    points = x + np.random.default_rng(0).normal(0, 0.2, (7, len(x)))
    expected = [-likelihood.surface.at(point, 11).value for point in points]
    np.testing.assert_allclose(likelihood.logliks(points, 11), expected, atol=1e-5)
    batches, singles = likelihood.unit_nodes(points, 11), likelihood.unit_nodes(points[3], 11)
    for batch, single in zip(batches, singles, strict=True):
        mean = np.einsum("nu,nru->ru", batch.weights[3], batch.log_density[3])
        alone = np.einsum("nu,nru->ru", single.weights, single.log_density)
        np.testing.assert_allclose(mean, alone, atol=1e-4)


def test_a_point_without_a_likelihood_spoils_no_other():
    likelihood = likelihood_of("y ~ t + (1 | id)", cohort("gamma"), "gamma", link="identity")
    x = likelihood.first_guess()
    found = likelihood.logliks(np.array([x, -x, x]), 1)
    assert found[1] == -np.inf
    np.testing.assert_allclose(found[[0, 2]], -likelihood.surface.at(x, 1).value, atol=1e-4)
