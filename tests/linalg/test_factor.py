"""The elimination plan and its factor on patterns of every kind, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from longmix.errors import ModelError
from longmix.linalg import ordering, plan
from longmix.linalg.factor import Factor
from longmix.linalg.indexing import Groups, recur
from longmix.linalg.loadings import CrossProducts, Loading, apply, collect
from longmix.linalg.ordering import Nodes
from longmix.linalg.plan import Plan


def system(rng, codes, widths, chain=False):
    """Loadings for factors with these codes. A chain links each row with the next."""
    n, sets, loadings = len(codes[0]), [], []
    for group, k in zip(codes, widths, strict=True):
        levels, group = np.unique(group, return_inverse=True)
        sets.append(Nodes(sets[-1].stop if sets else 0, k, len(levels)))
        Z = rng.normal(size=(1, k, n))
        loadings.append(Loading(sets[-1].unknowns, Groups(group, len(levels)), Z))
    pairs = (np.arange(n - 1), np.arange(1, n)) if chain else (np.zeros(0, int),) * 2
    cross = CrossProducts(loadings, n, pairs)
    return Plan(sets, cross.first, cross.second), cross, loadings, pairs


def patterns(rng, n=240):
    row = np.arange(n)
    return {
        "nested": ([row // 3, row // 12, row // 60], False),
        "crossed": ([rng.integers(60, size=n), rng.integers(25, size=n)], False),
        "sparse": ([rng.integers(130, size=n), rng.integers(120, size=n), row % 2], False),
        "skewed": ([np.minimum(rng.zipf(1.3, n), 90), np.minimum(rng.zipf(1.5, n), 40)], False),
        "crossed within": ([row // 4, row // 16 * 4 + row % 4, row // 16], False),
        "chain": ([row // 2, row // 80, rng.integers(4, size=n)], True),
    }


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("widths", [(1, 1, 1), (2, 3, 1)])
@pytest.mark.parametrize("name", patterns(np.random.default_rng(0)))
def test_factor_equals_dense_algebra(name, widths, eager, monkeypatch):
    if eager:  # Small patterns then take the paths of large ones.
        monkeypatch.setattr(ordering, "_DENSE_GAIN", 4)
        monkeypatch.setattr(ordering, "_ROUND_COST", 0)
        monkeypatch.setattr(ordering, "_EDGE_COST", 0)
        monkeypatch.setattr(ordering, "_MOST_PEERS", 12)
        monkeypatch.setattr(ordering, "_LARGE_ROOT", 0)
        monkeypatch.setattr("longmix.linalg.factor._GATHERED", 5000)
        monkeypatch.setattr(plan, "_TIER_ENTRIES", 500)
        monkeypatch.setattr(plan, "_MOST_KEPT_PLACES", 0)
    rng = np.random.default_rng(1)
    codes, chain = patterns(rng)[name]
    found, cross, loadings, pairs = system(rng, codes, widths[: len(codes)], chain)
    n, size = len(codes[0]), found.size
    w, off = rng.uniform(1, 2, (2, n)), rng.uniform(-0.4, 0.4, (2, len(pairs[0])))
    w[:, 0] = -0.01
    off[:, :1] = 0
    roots = [
        np.tri(s.width)[..., None] * rng.uniform(0.3, 1, (2, s.width, s.width, s.count))
        for s in found.sets
    ]
    values = cross.values(w[:, None, None], off)
    factor = Factor(found, values, roots)

    A, W, L = apply(loadings, np.eye(size)[None], 1, n)[0, :, 0].T, np.diag(w[1]), np.eye(size)
    W[pairs] = W[pairs[::-1]] = off[1]
    for nodes, root in zip(found.sets, roots, strict=True):
        L[nodes.unknowns[:, None], nodes.unknowns] = root[1]
    H = A.T @ W @ A
    M = np.eye(size) + L.T @ H @ L
    inverse, v = L @ np.linalg.solve(M, L.T), rng.normal(size=(2, 3, 1, n))
    right = collect(loadings, v, size)
    assert_allclose(right[1], v[1, :, 0] @ A, atol=1e-10)
    assert_allclose(cross.times(values, right)[1], right[1] @ H, atol=1e-8)
    assert_allclose(factor.logdet[1], np.linalg.slogdet(M)[1])
    assert_allclose(factor.forward(right).gram[1], right[1] @ inverse @ right[1].T)
    assert_allclose(factor.solve(right)[1], right[1] @ inverse, atol=1e-10)
    G = H - H @ inverse @ H
    for nodes, slope in zip(found.sets, factor.slopes, strict=True):
        assert_allclose(slope[1], G[nodes.unknowns[:, None], nodes.unknowns], atol=1e-8)
    assert_allclose(factor.solve(right)[1], right[1] @ inverse, atol=1e-10)
    on_rows, on_pairs = cross.covariances(factor.entries, 1)
    assert_allclose(on_rows[1, 0, 0], np.diag(A @ inverse @ A.T), atol=1e-10)
    assert_allclose(on_pairs[1], (A @ inverse @ A.T)[pairs], atol=1e-10)
    i, j = rng.integers(size, size=(2, 300))
    assert_allclose(factor.covariance(i, j)[1], inverse[i, j], atol=1e-10)


@pytest.mark.parametrize("name", ["nested", "crossed"])
def test_an_indefinite_member_alone_gets_nan(name):
    rng = np.random.default_rng(2)
    codes = patterns(rng)[name][0][:2]
    found, cross, _, _ = system(rng, codes, (1, 1))
    values = cross.values(np.array([1.0, -0.1, 1.0]).reshape(3, 1, 1, 1) * np.ones(len(codes[0])))
    with np.errstate(all="ignore"):
        factor = Factor(found, values, [np.full((3, 1, 1, 1), sd) for sd in (0.1, 9.0)])
        assert_array_equal(np.isnan(factor.logdet), [False, True, False])
        assert_allclose(factor.entries[0], factor.entries[2])


def test_only_crossing_reaches_the_root():
    rng, row = np.random.default_rng(3), np.arange(20_000)
    unit, site, item = row // 5, row // 25, rng.integers(30, size=len(row))

    def root(codes, chain=False):
        return len(system(rng, codes, [1] * len(codes), chain)[0].root)

    assert root([site, row // 500, unit]) == 0
    assert root([item, unit, site]) == 30
    assert root([unit, site, site * 5 + row % 5]) == 0
    assert root([row], chain=True) < 400


def test_rare_levels_of_a_skewed_crossing_stay_out_of_the_root(monkeypatch):
    rng = np.random.default_rng(4)
    odds = [np.arange(1, size) ** -1.1 for size in (3000, 1500)]
    codes = [rng.choice(len(p), 12_000, p=p / p.sum()) for p in odds]
    logdets, roots = [], []
    for large in (0, 10**6):
        monkeypatch.setattr(ordering, "_LARGE_ROOT", large)
        found, cross, *_ = system(np.random.default_rng(0), codes, [1, 1])
        values = cross.values(np.ones((1, 1, 1, 12_000)))
        factor = Factor(found, values, [np.ones((1, 1, 1, 1))] * 2)
        logdets.append((*factor.logdet, *cross.trace(values, factor.entries)))
        roots.append(len(found.root))
    assert roots[0] < 0.8 * roots[1]
    assert_allclose(*logdets, rtol=1e-10)


def test_too_large_a_root_is_refused(monkeypatch):
    monkeypatch.setattr(plan, "LARGEST_ROOT", 20)
    rng = np.random.default_rng(4)
    with pytest.raises(ModelError, match="25 crossed random effects remain, and the limit is 20"):
        system(rng, patterns(rng)["crossed"][0], (1, 1))


@pytest.mark.parametrize("n", [1, 2, 7, 16, 37])
def test_recurrence(n):
    phi, x = np.random.default_rng(n).normal(size=(2, n))
    expected = np.linalg.solve(np.eye(n) - np.diag(phi[1:], -1), x)
    assert_allclose(recur(phi, x), expected)
