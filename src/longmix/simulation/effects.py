"""The two parts of the linear predictor: X beta, and Zb for drawn effects."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.arrays import Array, Codes
from longmix.covariance import Cholesky, Kernel
from longmix.design import RandomTerm, Rows, TermRows
from longmix.likelihood.gaussian.errors import as_residual, covariance_times, make_errors
from longmix.likelihood.model import Model
from longmix.simulation.whitening import colour


def distinct_rows(columns: Iterable[Any], sort: bool = False) -> tuple[Codes, Codes]:
    """One row with each combination of the columns' values, and each row's combination."""
    frame = pd.DataFrame(dict(enumerate(columns)))
    groups = frame.groupby(list(frame), observed=True, sort=sort, dropna=False)
    places, examples = groups.ngroup().to_numpy(), np.empty(groups.ngroups, int)
    examples[places] = np.arange(len(places))
    return examples, places


def fixed_predictor(model: Model, rows: Rows, beta: Array) -> Array:
    """X beta + offset, (means, B, n), for beta of shape (B, P)."""
    by_mean = beta.reshape(len(beta), model.n_means, rows.X.shape[1]).swapaxes(0, 1)
    eta = by_mean @ rows.X.T
    return eta if rows.offset is None else np.add(eta, rows.offset, out=eta)


@dataclass(frozen=True, eq=False)
class Drawn:
    """One term's effects, on the scale of the link."""

    values: Array
    """(means, k, count, levels), where a latent process has a level for each site."""
    level: Codes
    """(n,), each row's."""

    def times(self, Z: Array, chosen: Codes | slice = slice(None)) -> Array:
        """Zb, (means, count, rows), for the chosen rows' Z, (1 or count, rows, k)."""
        level = self.level[chosen]
        parts = (self.values[:, j].take(level, axis=-1) * Z[..., j] for j in range(Z.shape[-1]))
        return np.asarray(sum(parts))


def draw_effects(model: Model, rows: Rows, theta: Array, rng: Generator, count: int) -> list[Drawn]:
    """New effects for every random term, at theta of shape (1 or count, q)."""
    M, drawn = model.n_means, []
    for (term, block, piece), coded in zip(model.term_pieces(theta), rows.random, strict=False):
        if isinstance(block, Cholesky):
            values, level = _ordinary(term, coded, block, piece, rng, count), coded.group
        else:
            draw = _walk if block.structure.walk else _process
            process, level = draw(term, coded, block, piece, rng, count)
            values = process[None]
        drawn.append(Drawn(model.scale * values.reshape(M, -1, *values.shape[1:]), level))
    return drawn


def _ordinary(
    term: RandomTerm, coded: TermRows, block: Cholesky, theta: Array, rng: Generator, count: int
) -> Array:
    levels = coded.group.max() + 1
    if term.constrained:
        u = rng.standard_normal((count, block.k, max(levels, term.factor.size)))
        u -= u.mean(-1, keepdims=True)
    else:
        u = rng.standard_normal((count, block.k, levels))
    return (block.factor(theta) @ u).swapaxes(0, 1)


def _process(
    term: RandomTerm, coded: TermRows, kernel: Kernel, theta: Array, rng: Generator, count: int
) -> tuple[Array, Codes]:
    """A latent process at its distinct sites, drawn as if it were a residual."""
    assert coded.sites is not None
    first, site = distinct_rows([coded.group, *coded.sites.position], sort=True)
    (block, sites), n = as_residual(kernel, coded.take(first)), len(first)
    values = colour(block, sites, theta, rng.standard_normal((count, n)))
    if term.constrained:
        # Conditioning on a sum of zero takes off K1 (1'x) / (1'K1).
        K1 = covariance_times(make_errors(block, sites), kernel, theta, np.ones(n))
        _, starts, unit = np.unique(coded.group[first], return_index=True, return_inverse=True)
        sums, totals = (np.add.reduceat(x, starts, axis=1) for x in (values, K1))
        values -= K1 * (sums / totals)[:, unit]
    return values, site


def _walk(
    term: RandomTerm, coded: TermRows, kernel: Kernel, theta: Array, rng: Generator, count: int
) -> tuple[Array, Codes]:
    """A walk on each unit's whole grid, less the polynomial on which its prior is flat."""
    assert coded.sites is not None
    steps, extent = coded.sites.position[0].astype(int), int(kernel.structure.occasions.extent)
    grid = np.arange(min(steps.min(), 0), max(steps.max(), extent) + 1)
    _, first, unit = np.unique(coded.group, return_index=True, return_inverse=True)
    values = rng.standard_normal((count, len(first), len(grid)))
    for _ in range(kernel.structure.walk):
        values = values.cumsum(-1)
    fitted = (grid >= 0) & (grid <= extent)
    powers = np.vander(grid / extent - 0.5, kernel.structure.walk)
    values -= values[..., fitted] @ np.linalg.pinv(powers[fitted]).T @ powers.T
    by = np.zeros(len(first), int) if coded.sites.by is None else coded.sites.by[first]
    values *= np.exp(theta[:, by * kernel.width, None])
    return values.reshape(count, -1), unit * len(grid) + steps - grid[0]
