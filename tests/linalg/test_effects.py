"""Random effects as arrays, new levels and occasions, chunks, and extreme parameters."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from linalg.dense_oracle import dense_covariance, dense_inverse, setting, table
from numpy.testing import assert_allclose

import longmix as lx
from longmix.design import Spec, build
from longmix.errors import IdentifiabilityError
from longmix.likelihood.conditional import gathered
from longmix.likelihood.effects import dense
from longmix.likelihood.effects.flat import check_flat_parts
from longmix.likelihood.gaussian.general import GeneralSolver
from longmix.likelihood.marginal.laplace import LaplaceIntegrator
from longmix.likelihood.marginal.likelihood import MarginalLikelihood
from longmix.linalg import ordering
from longmix.parallel import LocalChunks, add_up

BETA, VCOV = np.array([0.2, -0.1]), np.array([[0.3, 0.1], [0.1, 0.2]])
PROCESSES = [
    "+ ar1(0 + day | id)",
    "+ car1(0 + time | region)",
    "+ exp(0 + time + x | site)",
    '+ f(day, model="rw1", replicate=region)',
    '+ f(day, model="rw2", replicate=region)',
]


def conditional(terms, data=None):
    design, model, theta, F = setting(terms, {}, data)
    given = GeneralSolver(model, design.rows, F).conditional(theta[0], BETA, VCOV)
    return design, model, theta[0], F, given


def test_terms_on_one_factor_are_joint():
    design, model, theta, F, given = conditional("+ (1 | id) + (1 | item) + (0 + x | id)")
    rows, effects = design.rows, given.levels([0, 2])
    inverse = np.linalg.inv(dense_covariance(model, rows, theta)[0])
    Z = np.hstack([rows.random[0].Z, rows.random[2].Z]) * (rows.random[0].group == 5)[:, None]
    D = np.diag(theta[[0, 2]] ** 2)
    gain = D @ Z.T @ inverse
    J, known = gain @ rows.X, D - gain @ Z @ D
    assert_allclose(effects.mean[0, 5], gain @ (F[-1] - rows.X @ BETA))
    assert_allclose(effects.covariance()[0, 5], known)
    assert_allclose(effects.derivatives[0, 5], -J / model.scale)


@pytest.mark.parametrize("terms", PROCESSES)
def test_a_process_is_listed_as_its_rows_see_it(terms):
    design, model, _, _, given = conditional(terms)
    process, term = given.process(0), design.rows.random[0]
    same = (process.sites.position[:, :, None] == term.sites.position[:, None]).all(0)
    slot = (same & (process.codes[:, None] == term.group)).argmax(0)
    mean, variance = given.mean()[0], given.variance(beta_known=True)[0]
    assert_allclose(model.scale * process.mean[0][:, slot], mean, atol=1e-10)
    assert_allclose(model.scale**2 * process.variance(True)[0][:, slot], variance)
    assert (process.variance() >= process.variance(True)).all()


@pytest.mark.parametrize("terms", ["+ (x | id) + (1 | site)", *PROCESSES])
def test_unseen_levels_add_nothing(terms):
    design, model, _, _, given = conditional(terms)
    rows = design.coding.apply(table().head(5).assign(id=99, site=99, region=99, time=3.21))
    mean, variance = given.predictor(rows)
    assert not mean.any()
    assert_allclose(variance[0], model.scale**2 * np.diag(rows.X @ VCOV @ rows.X.T))
    assert given.predictor(rows.take(slice(0)))[1].shape == (1, 0)


@pytest.mark.parametrize("order", [1, 2])
def test_walks_go_on_beyond_their_grid(order):
    design, model, theta, _, given = conditional(f'+ f(day, model="rw{order}")')
    rows = design.coding.apply(pd.DataFrame({"x": 0.0, "day": [23, 24, 27, 1, 0, -3]}))
    mean, variance = given.mean(rows).reshape(2, 3), given.variance(rows, True).reshape(2, 3)
    weights = np.array([0, 1] if order == 1 else [-3, 4])
    assert_allclose(mean[:, 2], mean[:, :2] @ weights)
    draws = given.apply(given.draw(20_000, np.random.default_rng(0)), rows).reshape(-1, 2, 3)
    fresh = (3 if order == 1 else 1 + 4 + 9) * (model.scale * np.exp(theta[0])) ** 2
    assert_allclose(variance[:, 2] - fresh, (draws[..., :2] @ weights).var(0), rtol=0.04)


def test_nested_models_add_up_over_chunks():
    design, model, theta, F = setting("+ (x | id) + (1 | site)", {"residual": "ar1(day | id)"})
    rows, m = design.rows, np.tile(np.append(-BETA, 1), (2, 1))
    chunks = [np.flatnonzero(rows.random[1].group % 2 == half) for half in (0, 1)]
    solvers = [GeneralSolver(model, rows.take(chunk), F[:, chunk]) for chunk in chunks]

    def sums(solver):
        omega = m[:, :, None] * m[:, None]
        return *solver.products(theta), *solver.derivatives(theta, omega, m)

    whole = GeneralSolver(model, rows, F)
    for total, expected in zip(add_up(map(sums, solvers)), sums(whole), strict=True):
        assert_allclose(total, expected, atol=1e-9)
    parts = LocalChunks(tuple(solver.conditional(theta[0], BETA, VCOV) for solver in solvers))
    found = pickle.loads(pickle.dumps(gathered(parts))).predictor(rows)
    assert_allclose(found, whole.conditional(theta[0], BETA, VCOV).predictor(rows), atol=1e-10)


@pytest.mark.parametrize(
    ("terms", "extreme", "digits"),
    [
        ("+ car1(0 + time | region)", [-69, 0], 9),
        ("+ car1(0 + time | region)", [0, 40], 4),
        ("+ car1(0 + time | region)", [0, -40], 9),
        ("+ ar1(0 + day | id)", [0, 30], 9),
        ("+ ar1(0 + day | id)", [-69, 0], 9),
        ("+ gau(0 + time | region)", [0, 5], 8),
        ("+ gau(0 + time | rater) + (1 | id)", [0, 5], 8),
        ("+ gau(0 + time | rater) + (1 | id)", [-69, 0], 9),
        ('+ f(day, model="rw1")', [-69], 9),
        ('+ f(day, model="rw2")', [-69], 9),
        ('+ f(id, model="iid", constr=TRUE)', [1e-12], 9),
    ],
)
def test_vanishing_sds_and_singular_correlations(terms, extreme, digits):
    design, model, theta, F = setting(terms, {})
    theta, m = theta[:1], np.array([[0.0, 0.0, 1.0]])
    theta[0, : len(extreme)] = extreme
    solver = GeneralSolver(model, design.rows, F)
    expected, inverse = dense_inverse(*dense_covariance(model, design.rows, theta[0]))
    logdet, gram = solver.products(theta)
    assert_allclose(logdet[0], expected, atol=10.0 ** (1 - digits))
    assert_allclose(gram[0], F @ inverse @ F.T, atol=10.0 ** (2 - digits))
    found = solver.derivatives(theta, m[:, :, None] * m[:, None], m)
    assert all(np.isfinite(part).all() for part in found)
    flat = np.flatnonzero(np.abs(extreme) > 10)
    assert_allclose(found.gradient[0, flat], 0, atol=10.0 ** (1 - digits))


@pytest.mark.parametrize("name", ["ar1", "rw1", "rw2"])
def test_cyclic_reduction_equals_the_dense_root(name, monkeypatch):
    terms = f'+ f(day, model="{name}", replicate=region, constr=TRUE) + (1 | rater)'
    design, model, theta, F = setting(terms, {}, table(days=150))
    m, found = np.ones((2, 3)), []
    for gain in (1e9, 2):
        monkeypatch.setattr(ordering, "_DENSE_GAIN", gain)
        monkeypatch.setattr(ordering, "_ROUND_COST", 0)
        monkeypatch.setattr(ordering, "_EDGE_COST", 0)
        solver = GeneralSolver(model, design.rows, F)
        derivatives = solver.derivatives(theta, np.ones((2, 3, 3)), m)
        given = solver.conditional(theta[0], BETA, VCOV)
        draws = given.process(0).apply(given.draw(2000, np.random.default_rng(0)))[0, :, 0]
        assert_allclose(draws.sum(1), 0, atol=1e-7)
        assert_allclose(draws.var(0), given.process(0).variance(True)[0, 0], rtol=0.15)
        found.append((len(solver.system.plan.root), *solver.products(theta), *derivatives))
    assert found[1][0] < found[0][0] / 8
    for banded, rooted in zip(found[1][1:], found[0][1:], strict=True):
        assert_allclose(banded, rooted, rtol=1e-6, atol=1e-6)


def test_oversized_processes_are_refused(monkeypatch):
    data = table()
    with pytest.raises(lx.LongmixError, match="Round its index"):
        lx.fit('y ~ f(day, model="rw2")', data.assign(day=data.day**4))
    monkeypatch.setattr(dense, "MOST_DENSE_ENTRIES", 1000)
    with pytest.raises(lx.LongmixError, match="Round the positions"):
        conditional("+ gau(0 + time | region)")


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ('+ f(day, model="rw2") + f(item, model="rw2") + (1 | id)', None),
        ('+ day + f(day, model="rw1")', None),
        ('+ I(day^2) + f(day, model="rw2", replicate=region)', None),
        ('+ day + f(day, model="rw2", replicate=region)', "A fixed effect repeats"),
        ('+ (1 | id) + f(day, model="rw1", constr=FALSE)', "A fixed effect repeats"),
        ('+ f(day, model="rw2") + f(later, model="rw2")', "two walks share a trend"),
    ],
)
def test_flat_parts_must_be_determined(terms, words):
    design, model, _, _ = setting(terms, {}, table().eval("later = day + 7"))
    with pytest.raises(IdentifiabilityError, match=words) if words else nullcontext():
        assert check_flat_parts(model, design) is None


def test_covariances_among_the_means_of_a_row():
    data = table().assign(y=lambda frame: frame.rater)
    design = build(Spec("y ~ x + (1 | id) + (1 | item)", family="multinomial"), data)
    likelihood, rng = MarginalLikelihood(design, 1), np.random.default_rng(0)
    x = likelihood.first_guess() + 0.4
    given = LaplaceIntegrator(design.rows, likelihood.model).conditional(x)
    shift = rng.multivariate_normal(np.zeros(4), given.vcov[0], 20_000)[None]
    rows = design.rows.take(slice(3))
    eta = given.apply(given.draw(20_000, rng, shift), rows)[0] + shift.reshape(-1, 2, 2) @ rows.X.T
    expected = np.stack([np.cov(eta[..., row].T) for row in range(3)], -1)
    assert_allclose(given.covariance(rows)[0], expected, rtol=0.06, atol=0.01)
    assert_allclose(given.covariance()[..., :3], given.covariance(rows))
