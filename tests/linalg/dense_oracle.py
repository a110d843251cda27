"""A small table with every kind of grouping, and its random effects' covariance in full."""

from dataclasses import replace

import numpy as np
import pandas as pd

from longmix.design import Spec, build
from longmix.likelihood.entries import covariance_parts
from longmix.likelihood.gaussian.likelihood import GaussianLikelihood


def table(seed=0, units=24, days=25):
    rng = np.random.default_rng(seed)
    cells = rng.permutation(units * days)[: 6 * units]
    unit, day = np.divmod(cells, days)
    n = len(cells)
    return pd.DataFrame(
        {
            "id": unit,
            "site": unit // 4,
            "region": unit // 12,
            "arm": np.array(["a", "b"])[unit % 2],
            "item": rng.integers(9, size=n),
            "rater": rng.integers(3, size=n),
            "day": day,
            "time": day + rng.uniform(0, 0.8, n),
            "x": rng.normal(size=n),
            "w": rng.uniform(0.5, 2, n),
            "y": rng.normal(size=n),
        }
    )


def effects_covariance(model, rows, theta, fitted):
    """Cov(Zb) given any constraints, which sum over the first rows, and the flat columns."""
    total, flat = np.zeros((rows.n, rows.n)), [np.zeros((rows.n, 0))]
    ones = tuple(replace(term, Z=np.ones_like(term.Z)) for term in rows.random)
    free = tuple(replace(term, constrained=False) for term in model.coding.random)
    unconstrained = replace(model, coding=replace(model.coding, random=free))
    parts = covariance_parts(unconstrained, rows, theta)
    bare = covariance_parts(unconstrained, replace(rows, random=ones), theta)
    for K, unit, term, coded in zip(parts, bare, model.coding.random, rows.random, strict=False):
        order = term.within.structure.walk if term.within else 0
        members = coded.group[:, None] == np.unique(coded.group[:fitted])
        if order == 2:
            steps = coded.sites.position[0] / term.within.structure.occasions.extent - 0.5
            # A density of 1 in the user's units, where dense_inverse takes a normal's constant.
            size = np.sqrt(2 * np.pi) * model.scale * abs(term.columns.basis[0, 0])
            flat.append(coded.Z * steps[:, None] * members / size)
        if term.constrained and not order:
            keys = coded.group * 1e3 + (coded.sites.position[0] if term.within else 0)
            once = np.isin(np.arange(rows.n), np.unique(keys[:fitted], return_index=True)[1])
            C = once[:, None] * (members if term.within else 1.0)
            KC = coded.Z * (unit @ C)
            K = K - KC @ np.linalg.solve(C.T @ unit @ C, KC.T)
        total += K
    return total / model.scale**2, np.hstack(flat)


def setting(terms, options, data=None):
    design = build(Spec("y ~ x " + terms, **options), table() if data is None else data)
    model = GaussianLikelihood(design).model
    start = np.concatenate([block.start() for block in model.blocks])
    theta = start + np.random.default_rng(1).normal(0, 0.2, (2, len(start)))
    F = np.vstack([design.rows.X.T, design.rows.y])
    return design, model, theta, F


def dense_covariance(model, rows, theta):
    K, flat = effects_covariance(model, rows, theta, rows.n)
    return K + covariance_parts(model, rows, theta)[-1] / model.scale**2, flat


def dense_inverse(V, flat):
    inverse = np.linalg.inv(V)
    information = flat.T @ inverse @ flat
    logdet = np.linalg.slogdet(V)[1] + np.linalg.slogdet(information)[1]
    return logdet, inverse - inverse @ flat @ np.linalg.solve(information, flat.T @ inverse)
