"""Every solver against dense algebra and finite differences."""

import numpy as np
import pytest
from cohorts import cohort, dense_covariance, dense_loglik, likelihood_at_a_point
from numpy.testing import assert_allclose

from longmix.arrays import differences
from longmix.likelihood.gaussian import part, slabs, whole_units
from longmix.likelihood.gaussian.clusters import ClusterStack
from longmix.likelihood.gaussian.slab_effects import SlabEffects

DATA = cohort(units=14)
MODELS = [
    ("y ~ time + x", {"weights": "w"}),
    ("y ~ time + x + (time | id)", {"weights": "w"}),
    ("y ~ time + x + (time + x | id)", {}),
    ("y ~ time + x + (1 | id) + (0 + time | id)", {}),
    ("y ~ time + x + (time | id)", {"dispersion": "~ arm + time"}),
    ("y ~ time + x + (time | id) + (1 | site)", {}),
    ("y ~ time + x + (1 | id) + (1 | rater)", {"residual": "ar1(visit | id)"}),
    ("y ~ time + x + (time || id)", {"residual": "car1(time | id, by=arm)", "weights": "w"}),
    ("y ~ time + x + (1 | site)", {"residual": "adh(visit | id)", "dispersion": "~ x"}),
    ("y ~ time + x + (1 | rater)", {"residual": "toep(visit | id)", "dispersion": "~ x"}),
    ("y ~ time + x", {"residual": "us(visit | id)", "weights": "w"}),
    ("y ~ time + x", {"residual": "ar1h(visit | id, by=arm)"}),
    ("y ~ time + x", {"residual": "cs(1 | id, by=arm)", "weights": "w"}),
    ("y ~ time + x + (1 | site)", {"residual": "us(visit | id)"}),
    ("y ~ time + x + (x | site) + (1 | id)", {"residual": "ar1(visit | id)", "weights": "w"}),
    ("y ~ time + x + (1 | id) + (arm | site)", {"residual": "ar1h(visit | id)"}),
    ("y ~ time + x + (1 | id)", {"residual": "diag(visit | id, by=arm)"}),
    ("y ~ time + x + (1 | id) + car1(0 + time | id)", {}),
]


@pytest.fixture(params=MODELS, ids=lambda model: f"{model[0][15:]} {model[1]}")
def model(request):
    return request.param


@pytest.fixture(params=["chosen", "general", "in pieces"])
def point(request, model, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(part, "unit_solver", lambda *_: None)
        monkeypatch.setattr(whole_units, "_STACK_CELLS", 500)
        monkeypatch.setattr(slabs, "_SLAB_ROWS", 20)
        monkeypatch.setattr(slabs, "_SCALAR_SLAB_ROWS", 20)

    def at(method):
        likelihood, theta = likelihood_at_a_point(model[0], DATA, method, **model[1])
        if request.param == "general":
            (chunk,) = likelihood.parts.items
            chunk.solver = chunk.general
        return likelihood, theta

    return at


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_value_gradient_and_hessian(point, method):
    likelihood, theta = point(method)
    criterion, restricted = likelihood.criterion(), method == "reml"
    X = np.column_stack([np.ones(len(DATA)), DATA.time, DATA.x])
    expected = dense_loglik(dense_covariance(likelihood, theta), X, DATA.y.to_numpy(), restricted)
    evaluation = likelihood.evaluate(theta[None], criterion)[1]
    assert_allclose(-evaluation.value - likelihood.constant(restricted), expected)
    slopes = differences(lambda x: likelihood.profile(x, criterion).deviance / 2, theta[None])
    assert_allclose(evaluation.gradient, slopes, atol=1e-5)
    assert_allclose(likelihood.slope(theta[None], criterion)[1].gradient, slopes, atol=1e-5)
    bends = differences(lambda x: likelihood.evaluate(x, criterion)[1].gradient, theta[None], 1e-4)
    assert_allclose(likelihood.curvature(theta).hessian, bends[0], atol=1e-3, rtol=1e-4)


def test_expected_information_and_kenward_roger_terms(point):
    likelihood, theta = point("reml")
    scale, X = likelihood.model.scale, likelihood.design.rows.X

    def covariances(points):
        return np.array([dense_covariance(likelihood, x) for x in points]) / scale**2

    W, dV = np.linalg.inv(covariances([theta])[0]), differences(covariances, theta[None])[0]
    U = W @ X
    PdV = (W - U @ np.linalg.solve(X.T @ U, U.T)) @ dV
    expected = np.einsum("jab,kba->jk", PdV, PdV) / 2
    assert_allclose(likelihood.expected_information(theta), expected, atol=1e-3, rtol=1e-4)
    sensitivity = likelihood.curvature(theta).sensitivity[:, :-1, :-1]
    assert_allclose(sensitivity, U.T @ dV @ U, atol=1e-4, rtol=1e-5)
    mixing = np.linalg.inv(expected + np.eye(len(theta)))
    spread = np.einsum("jk,jap,kaq->pq", mixing, dV @ U, W @ dV @ U)
    assert_allclose(likelihood.spread(theta, mixing)[:-1, :-1], spread, atol=1e-6, rtol=1e-6)


def same_as_general(likelihood, theta):
    (chunk,) = likelihood.parts.items
    points, criterion = np.array([theta, 1.1 * theta]), likelihood.criterion()
    found = likelihood.evaluate(points, criterion)[1]
    chunk.solver = chunk.general
    expected = likelihood.evaluate(points, criterion, exact=True)[1]
    assert_allclose(found.value, expected.value, rtol=1e-12)
    assert_allclose(found.gradient, expected.gradient, rtol=1e-7, atol=1e-7)
    assert_allclose(found.hessian, expected.hessian, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("terms", ["arm * factor(visit)", "x + (visit | id)"])
def test_pooled_patterns(terms, monkeypatch):
    monkeypatch.setattr(whole_units, "_STACK_CELLS", 2000)
    data = cohort(units=400, visits=4)
    likelihood, theta = likelihood_at_a_point(f"y ~ {terms}", data, residual="toep(visit | id)")
    stacks = likelihood.parts.items[0].solver.stacks
    assert sum(stack.F.shape[-1] for stack in stacks) < 250
    same_as_general(likelihood, theta)


def test_units_within_sites_have_an_exact_hessian():
    data = cohort(units=300)
    likelihood, theta = likelihood_at_a_point("y ~ x + (1 | site)", data, residual="us(visit | id)")
    assert isinstance(likelihood.parts.items[0].solver.stacks[0], ClusterStack)
    same_as_general(likelihood, theta)


@pytest.mark.parametrize(
    ("residual", "exact"), [("cs(1 | id)", True), ("ar1(visit | id)", False), (None, False)]
)
def test_large_sites_are_never_taken_whole(residual, exact):
    terms = "(1 | site)" if residual else "(1 | site/id)"
    likelihood, _ = likelihood_at_a_point(f"y ~ x + {terms}", cohort(units=90), residual=residual)
    solver = likelihood.parts.items[0].solver
    assert solver.exact == exact
    assert not exact or isinstance(solver.stacks[0], ClusterStack)


def test_rows_solved_in_slabs(model, monkeypatch):
    monkeypatch.setattr(slabs, "_SLAB_ROWS", 20)
    likelihood, theta = likelihood_at_a_point(model[0], DATA, "reml", **model[1])
    (chunk,), X = likelihood.parts.items, likelihood.design.rows.X
    inverse = np.linalg.inv(dense_covariance(likelihood, theta)) * likelihood.model.scale**2
    U = X.T @ inverse
    assert_allclose(chunk.by_row.solve(theta, X.T), U, atol=1e-8)
    vcov = np.linalg.inv(U @ X)
    P = inverse - U.T @ vcov @ U
    found = chunk.by_row.leave_one_out(theta[None], (vcov @ U @ chunk.y)[None], vcov[None])
    assert_allclose(found[1:, 0], [P.diagonal(), P @ chunk.y], atol=1e-8)


@pytest.mark.parametrize(
    ("terms", "residual"),
    [("(time | id)", "ar1(visit | id)"), ("(1 | site/id)", None), ("(1 | id)", "car1(time | id)")],
)
def test_effects_from_slabs_are_those_of_the_whole(terms, residual, monkeypatch):
    monkeypatch.setattr(slabs, "_SLAB_ROWS", 40)
    monkeypatch.setattr(slabs, "_SCALAR_SLAB_ROWS", 40)
    monkeypatch.setattr(part, "unit_solver", lambda *_: None)
    data = cohort(units=30).sample(frac=1, random_state=1)
    likelihood, theta = likelihood_at_a_point(f"y ~ time + x + {terms}", data, residual=residual)
    found, rows = likelihood.conditional(likelihood.origin, theta), likelihood.design.rows
    assert isinstance(found, SlabEffects)
    vcov = likelihood.profile(theta[None], likelihood.criterion()).C[:, :-1, :-1]
    whole = likelihood.parts.items[0].general.conditional(theta, 0 * likelihood.origin, vcov)
    for some in (rows, rows.take(slice(0, None, 3))):
        assert_allclose(found.predictor(some), whole.predictor(some), atol=1e-10)
    for term in range(len(likelihood.model.terms)):
        ours, theirs = found.levels([term]), whole.levels([term])
        assert_allclose(ours.codes, theirs.codes)
        assert_allclose(ours.mean, theirs.mean, atol=1e-10)
        assert_allclose(ours.derivatives, theirs.derivatives, atol=1e-10)
        assert_allclose(ours.covariance(), theirs.covariance(), atol=1e-10)
