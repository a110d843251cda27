"""The general Gaussian solver and the conditional effects, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from linalg.dense_oracle import dense_covariance, dense_inverse, effects_covariance, setting, table
from numpy.testing import assert_allclose

from longmix.arrays import differences
from longmix.likelihood.effects import walk
from longmix.likelihood.gaussian.general import GeneralSolver

MODELS = [
    ("", {}),
    ("", {"residual": "ar1(day | id)"}),
    ("+ (x | id)", {"weights": "w"}),
    ("+ (1 | id) + (0 + x | id)", {"dispersion": "~ x"}),
    ("+ (x | id) + (x || site) + (1 | region)", {}),
    ("+ (1 | id) + (1 | item)", {}),
    ("+ (x | id) + (x | item) + (1 | site) + (1 | rater)", {"weights": "w"}),
    ("+ (1 | id) + (1 | site:rater) + (1 | site)", {}),
    ("+ (x | id) + (1 | site)", {"residual": "car1(time | id)"}),
    ("+ (x | item) + (1 | id:rater)", {"residual": "ar1(day | id, by=arm)"}),
    ("+ (1 | id) + (1 | item)", {"residual": "gau(time | site, nugget=True)"}),
    ("+ (1 | id) + ar1(0 + day | id, by=arm)", {}),
    ("+ (1 | item) + car1(0 + time | region)", {"residual": "cs(1 | id)"}),
    ("+ ar1(0 + day | region, by=region) + (1 | id)", {}),
    ("+ us(0 + rater | site) + (1 | id)", {}),
    ("+ gau(0 + time | site) + (1 | item)", {}),
    ("+ exp(0 + time + x | rater) + (1 | id)", {}),
    ('+ f(day, x, model="ar1") + (1 | id)', {}),
    ('+ f(id, model="iid", constr=TRUE) + f(item, model="iid", constr=TRUE) + (1 | site)', {}),
    ('+ f(day, model="ar1", replicate=region, constr=TRUE) + (1 | id)', {}),
    ('+ f(day, model="ar1", replicate=id, constr=TRUE)', {}),
    ('+ f(day, model="rw1") + f(item, model="rw1") + (1 | id)', {}),
    ('+ f(day, model="rw1", replicate=id)', {}),
    ('+ f(day, model="rw2") + (1 | id)', {}),
    ('+ f(day, x, model="rw2", replicate=region) + (1 | site)', {}),
]


def check_solver(model, rows, theta, F, dense_errors=False):
    solver = GeneralSolver(model, rows, F, dense_errors)
    m = np.array([[0.3, -0.2, 1.0], [0.1, 0.4, 1.0]])
    omega = m[:, :, None] * m[:, None] + np.diag([0.2, 0.1, 0.0])
    logdet, gram = solver.products(theta)
    found = solver.derivatives(theta, omega, m)
    V, flat = dense_covariance(model, rows, theta[1])
    expected, inverse = dense_inverse(V, flat)
    assert_allclose(logdet[1], expected, rtol=1e-9, atol=1e-8)
    assert_allclose(gram[1], F @ inverse @ F.T, rtol=1e-8, atol=1e-8)

    def matrices(points):
        return np.array([dense_covariance(model, rows, point)[0] for point in points])

    U, tangents = F @ inverse, differences(matrices, theta[1:])[0]
    G, v = inverse - U.T @ omega[1] @ U, tangents @ (m[1] @ U)
    close = {"rtol": 1e-5, "atol": 1e-5}
    assert_allclose(found.gradient[1], (G * tangents).sum((1, 2)), **close)
    assert_allclose(found.second[1], v @ inverse @ v.T, **close)
    assert_allclose(found.sensitivity[1], v @ U.T, **close)
    assert_allclose(solver.solve(theta[1], F), U, rtol=1e-7, atol=1e-8)
    direction = np.linspace(-1, 1, theta.shape[1]) + 0.3
    change = np.tensordot(direction, tangents, 1)
    assert_allclose(solver.tangent(theta[1], direction, F), F @ change, rtol=1e-5, atol=1e-3)
    vcov = omega[:, :2, :2]
    _, precision, slope = solver.leave_one_out(theta, -m[:, :2], vcov)
    assert_allclose(precision[1], np.diag(inverse - U[:2].T @ vcov[1] @ U[:2]), atol=1e-7)
    assert_allclose(slope[1], m[1] @ U, atol=1e-7)
    return found, G, matrices


@pytest.mark.parametrize(("terms", "options"), MODELS)
def test_solver_equals_dense_algebra(terms, options):
    design, model, theta, F = setting(terms, options)
    check_solver(model, design.rows, theta, F)


@pytest.mark.parametrize(("terms", "options"), [MODELS[i] for i in (4, 8, 13, 18, 21)])
def test_curvature_is_complete_without_shortcuts(terms, options):
    design, model, theta, F = setting(terms, options)
    found, G, matrices = check_solver(model, design.rows, theta, F, dense_errors=True)
    direction = np.linspace(1, -1, theta.shape[1])
    values = (G * matrices(theta[1] + 1e-3 * np.outer([-1, 0, 1], direction))).sum((1, 2))
    expected = np.diff(values, 2)[0] / 1e-6
    assert_allclose(direction @ found.curvature[1] @ direction, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("number", [2, 4, 5, 6, 18])
def test_singular_covariances(number):
    design, model, theta, F = setting(*MODELS[number])
    for block, piece in zip(model.terms, model.split(theta), strict=False):
        piece[:, block.k - 1] = 1e-9
    check_solver(model, design.rows, theta, F)


@pytest.mark.parametrize("replicate", ["", ", replicate=region"])
def test_a_walk_with_knots(replicate, monkeypatch):
    monkeypatch.setattr(walk, "_MOST_WITHOUT_KNOTS", 10)
    terms = f'+ f(day, model="rw2"{replicate}) + (1 | id)'
    test_solver_equals_dense_algebra(terms, {})
    test_conditional_equals_kriging(terms, {})


@pytest.mark.parametrize("roughness", [0.01, 20.0])
def test_a_long_smooth_walk_keeps_its_digits(roughness):
    """Rounding error is a few hundred eps m², where a single band's would be eps m⁴ / 30."""
    design, model, theta, F = setting('+ f(day, model="rw2")', {}, table(days=3000))
    theta[:, 0] = np.log(roughness / 3000**1.5)
    expected, inverse = dense_inverse(*dense_covariance(model, design.rows, theta[0]))
    logdet, gram = GeneralSolver(model, design.rows, F).products(theta)
    assert_allclose(logdet[0], expected, rtol=0, atol=1e-6)
    assert_allclose(gram[0], F @ inverse @ F.T, rtol=0, atol=1e-6)


def test_spread():
    design, model, theta, F = setting(*MODELS[8])
    root = np.random.default_rng(2).normal(size=(theta.shape[1], 3))
    inverse = np.linalg.inv(dense_covariance(model, design.rows, theta[0])[0])
    tangents = differences(
        lambda points: np.array([dense_covariance(model, design.rows, x)[0] for x in points]),
        theta[:1],
    )[0]
    changes = F @ inverse @ np.tensordot(root.T, tangents, 1)
    found = GeneralSolver(model, design.rows, F).spread(theta[0], root @ root.T)
    assert_allclose(found, (changes @ inverse @ changes.mT).sum(0), rtol=1e-5)


@pytest.mark.parametrize(("terms", "options"), MODELS[2:])
def test_conditional_equals_kriging(terms, options):
    """For the fitted rows, and for new pairings of seen levels at new occasions."""
    data = table()
    design, model, theta, F = setting(terms, options)
    new = data.head(30).assign(item=data.item[::-1].to_numpy()[:30], x=0.7)
    new = new.assign(time=new.time + np.arange(30) % 3 - 0.4, day=(new.day * 7 + 3) % 25)
    rows = design.coding.apply(pd.concat([data, new], ignore_index=True), residual=False)
    n, X = len(data), rows.X
    beta, vcov = np.array([0.2, -0.1]), np.array([[0.3, 0.1], [0.1, 0.2]])
    solver = GeneralSolver(model, design.rows, F)
    given = solver.conditional(theta, np.tile(beta, (2, 1)), np.tile(vcov, (2, 1, 1)))

    K, flat = effects_covariance(model, rows, theta[1], n)
    V = dense_covariance(model, design.rows, theta[1])[0]
    system = np.block([[V, flat[:n]], [flat[:n].T, np.zeros((flat.shape[1],) * 2)]])
    right = np.hstack([K[:, :n], flat])
    weights = np.linalg.solve(system, right.T).T
    mean = weights[:, :n] @ (F[-1] - beta @ F[:-1]) * model.scale
    known = (np.diag(K) - (weights * right).sum(1)) * model.scale**2
    gap = (X - weights[:, :n] @ X[:n]) * model.scale
    whole = known + ((gap @ vcov) * gap).sum(1)
    for subset, part in ((None, slice(n)), (rows, slice(None))):
        assert_allclose(given.mean(subset)[1, 0], mean[part], atol=1e-6)
        assert_allclose(given.variance(subset, beta_known=True)[1, 0], known[part], atol=1e-6)
        assert_allclose(given.variance(subset)[1, 0], whole[part], atol=1e-6)

    draws = given.apply(given.draw(3000, np.random.default_rng(3)))[1, :, 0]
    assert_allclose(draws.var(0), known[:n], rtol=0.13, atol=1e-12)
    total = K[:n, :n].sum() - weights[:n].sum(0) @ right[:n].sum(0)
    assert_allclose(draws.sum(1).var(), total * model.scale**2, rtol=0.13, atol=1e-12)


@pytest.mark.parametrize("terms", ["", "+ (1 | id)", "+ (x | id) + (1 | rater)"])
@pytest.mark.parametrize("residual", ["ar1(day | id)", "car1(time | id)"])
def test_long_series_have_their_curvature_without_dense_matrices(terms, residual, monkeypatch):
    data = table(units=48).assign(id=lambda x: x.id % 2, day=np.arange(288))
    data = data.assign(time=data.day + data.w / 4).sample(frac=0.8, random_state=0)
    options = {"residual": residual, "weights": "w", "dispersion": "~ x"}
    design, model, theta, F = setting(terms, options, data)
    theta, omega = theta[:1], np.array([[[0.3, 0.1, 0.2], [0.1, 0.4, 0.0], [0.2, 0.0, 1.0]]])
    dense = GeneralSolver(model, design.rows, F, dense_errors=True)
    expected = dense.derivatives(theta, omega, omega[:, 2]).curvature
    monkeypatch.setattr("longmix.likelihood.gaussian.patterns.LARGEST_BLOCK", 50)
    found = GeneralSolver(model, design.rows, F).curvature(theta, omega)
    assert_allclose(found, expected, rtol=1e-5, atol=1e-3)
