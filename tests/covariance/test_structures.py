"""What every registered structure must satisfy, and each one's own formula."""

import numpy as np
import pytest
from cohorts import cohort, dense_loglik, likelihood_at_a_point
from numpy.testing import assert_allclose
from scipy.special import gamma, kv

import longmix as lx
from longmix.arrays import differences
from longmix.covariance import STRUCTURES, Sites, great_circle

INDEXES = {"line": "time", "space": "time, east"}
TEXTS = [
    *(
        f"{name}({INDEXES.get(kind.index, 'visit')} | id)"
        for name, kind in STRUCTURES.items()
        if not kind.walk
    ),
    "cs(1 | id)",
    "arma(visit | id, p=2, q=2)",
    "car1(time | id, nugget=True)",
    "car1(time | id, by=arm)",
    "ar1h(visit | id, by=arm)",
    "us(visit | id, by=arm)",
    "matern(time, east | id, nu=0.8, nugget=True)",
    "matern(time, east | id, nu=2.5)",
    "gau(time, east | id, nugget=True)",
    'exp(time, east | id, metric="haversine")',
]
DATA = cohort()


@pytest.fixture(params=TEXTS)
def point(request):
    likelihood, theta = likelihood_at_a_point("y ~ time", DATA, residual=request.param)
    rows = likelihood.design.rows
    sites = rows.residual.sites[rows.residual.group == np.bincount(rows.residual.group).argmax()]
    return likelihood, theta[None], sites


def test_matrix_is_positive_definite(point):
    likelihood, theta, sites = point
    matrix = likelihood.model.residual.kernel.matrix(theta, sites, residual=True)[0]
    assert_allclose(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix).min() > 1e-3


def test_natural_parameters_map_back(point):
    likelihood, theta, _ = point
    assert_allclose(likelihood.model.working(likelihood.model.natural(theta)), theta, atol=1e-8)


def test_derivatives_equal_finite_differences(point):
    likelihood, theta, sites = point
    kernel = likelihood.model.residual.kernel
    pairs = kernel.pairs(sites[:, None], sites[None, :])
    tangents = kernel.tangents(theta, pairs)
    assert_allclose(
        tangents, differences(lambda x: kernel.entries(x, pairs), theta, 1e-4), atol=1e-6
    )
    G = np.random.default_rng(0).normal(size=(1, *tangents.shape[2:]))
    assert_allclose(kernel.pullback(theta, pairs, G), (tangents * G).sum((2, 3)), atol=1e-8)
    second = differences(lambda x: (kernel.tangents(x, pairs) * G).sum((2, 3)), theta, 1e-4)
    assert_allclose(kernel.curvature(theta, pairs, G), second, atol=1e-4)


def test_likelihood_equals_dense_algebra(point):
    likelihood, theta, _ = point
    model, rows = likelihood.model, likelihood.design.rows
    V = np.zeros((rows.n, rows.n))
    for unit in np.unique(rows.residual.group):
        own = np.flatnonzero(rows.residual.group == unit)
        matrix = model.residual.kernel.matrix(theta, rows.residual.sites[own], residual=True)
        V[np.ix_(own, own)] = model.scale**2 * matrix[0]
    X = np.column_stack([np.ones(rows.n), DATA.time])
    value = likelihood.profile(theta, likelihood.criterion()).deviance[0] / 2
    assert_allclose(-value - likelihood.constant(True), dense_loglik(V, X, DATA.y.to_numpy(), True))


def held_correlations(residual, hold):
    data = cohort(keep=1.0).assign(week=lambda frame: frame.visit.map([0, 1, 2, 4, 7].__getitem__))
    fit = lx.fit("y ~ time", data, residual=residual, hold=hold)
    return fit.residual_cov("P0").to_numpy()[0] / fit.sigma**2


WEEKS = np.array([0, 1, 2, 4, 7])


@pytest.mark.parametrize(
    ("residual", "hold", "expected"),
    [
        ("ar1(week | id)", {"rho(week)": -0.6}, (-0.6) ** WEEKS),
        ("ar1(factor(week) | id)", {"rho(week)": 0.6}, 0.6 ** np.arange(5)),
        ("car1(week | id)", {"rho(week)": 0.6}, 0.6**WEEKS),
        ("cs(week | id)", {"rho(week)": -0.2}, [1, -0.2, -0.2, -0.2, -0.2]),
        ("gau(week | id)", {"range(week)": 1.5}, np.exp(-((WEEKS / 1.5) ** 2))),
        (
            "exp(week | id, nugget=True)",
            {"range(week)": 3, "nugget(week)": 0.25},
            np.where(WEEKS, 0.75 * np.exp(-WEEKS / 3), 1),
        ),
        (
            "matern(week | id, nu=2.5)",
            {"range(week)": 1},
            [1, *(WEEKS[1:] ** 2.5 * kv(2.5, WEEKS[1:]) / (2**1.5 * gamma(2.5)))],
        ),
        (
            "arma(week | id, p=1, q=1)",
            {"ar1(week)": 0.5, "ma1(week)": 0.4},
            np.where(WEEKS, 1.2 * 0.9 / 1.56 * 0.5 ** (WEEKS - 1.0), 1),
        ),
    ],
)
def test_textbook_correlations(residual, hold, expected):
    assert_allclose(held_correlations(residual, hold), expected, atol=1e-9)


@pytest.mark.parametrize("order", [1, 2])
def test_walk_covariance_is_the_pseudo_inverse_of_its_precision(order):
    likelihood, _ = likelihood_at_a_point(f'y ~ f(visit, model="rw{order}")', DATA)
    kernel, steps = likelihood.model.terms[0], np.arange(5)
    difference = np.diff(np.eye(5), order, axis=0)
    matrix = kernel.matrix(np.zeros((1, 1)), Sites(1.0 * steps[None], steps))[0]
    assert_allclose(matrix, np.linalg.pinv(difference.T @ difference), atol=1e-10)


def test_great_circle_from_equator_to_pole():
    assert_allclose(great_circle(np.array([30.0, 0]), np.array([-100.0, 90])), 10007.56, rtol=1e-6)


def test_rows_at_one_place_differ_by_the_nugget_alone_however_rough_the_process():
    structure = STRUCTURES["matern"](nu=0.05, nugget=True)
    theta = structure.working(np.array([[2.0, 0.25]]))
    tied = np.array([1e-300])
    assert_allclose(structure.correlation(theta, tied), 0.75)
    assert_allclose(structure.jacobian(theta, tied)[0, :, 0], [0, -0.25 * 0.75])
