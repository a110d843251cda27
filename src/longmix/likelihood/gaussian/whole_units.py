"""When to work on each unit's whole covariance matrix, and how the units are then stacked."""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array, Codes, slices
from longmix.covariance import Cholesky, Kernel
from longmix.design import Rows
from longmix.likelihood.gaussian.blocks import BlockSolver
from longmix.likelihood.gaussian.clusters import ClusterStack
from longmix.likelihood.gaussian.pattern_stacks import PatternStack, ScheduledStack
from longmix.likelihood.gaussian.patterns import Patterns, check_block_size, occasion_runs
from longmix.likelihood.gaussian.pooling import gather, pooled
from longmix.likelihood.gaussian.rivals import CHEAP_WORK
from longmix.likelihood.model import Model, only_terms
from longmix.linalg.panels import find_runs, make_panels, nests_in, outermost

# Whole blocks cost m³ each. They win while the tangents have few entries in all, or where the
# general solver would need dense matrices as well.
_FEW_ENTRIES = 300_000
_LARGEST_SCHEDULE = 40
_LARGEST_DENSE = 300
# Long Markov series are faster left banded once their patterns have more entries than this.
_MOST_MARKOV_CELLS = 8000
_SHORT_SERIES, _LONG_LATENT = 10, 200
# With no more parameters than this, Markov errors within clusters are faster left banded.
_FEW_PARAMETERS = 4
# Numbers in a stack's largest array: the usual size, and the most that one cluster may force.
_STACK_CELLS = 2**19
_MOST_CLUSTER_CELLS = 2**25


def independent_units(model: Model, rows: Rows) -> Codes | None:
    """The grouping within which V is block diagonal, if the model has one."""
    for term in model.coding.random:
        if term.constrained or (term.within and term.within.structure.walk):
            return None
    groups = [term.group for term in (*rows.random, rows.residual) if term]
    return outermost(groups) if groups else np.arange(rows.n)


def unit_solver(model: Model, rows: Rows, group: Codes, F: Sequence[Array]) -> BlockSolver | None:
    """The solver with a block for each level of ``group``, if that is the fastest."""
    if (panels := _patterns_if_worthwhile(model, rows, group)) is None:
        return None
    kind, stacks = _kind(model, rows, group), []
    for patterns in panels:
        units = pooled(patterns, F)
        step = _STACK_CELLS // _cells(model, kind, len(patterns.rows), len(F))
        for piece in map(units.take, slices(len(units.shares), step)):
            stacks.append(kind(model, rows, Patterns(piece.panel, rows, effects=True), piece))
    return BlockSolver(stacks)


def cluster_solver(
    model: Model, rows: Rows, cluster: Codes, F: Sequence[Array]
) -> BlockSolver | None:
    """The same for units with correlated errors, whom one ordinary term joins into clusters."""
    assert model.residual is not None
    if rows.residual is None or nests_in(cluster, rows.residual.group):
        return None
    if model.residual.kernel.structure.markov and len(model.parameters) <= _FEW_PARAMETERS:
        return None
    shared = [i for i, term in enumerate(rows.random) if nests_in(cluster, term.group)]
    if len(shared) != 1:
        return None
    block, Z = model.terms[shared[0]], rows.random[shared[0]].Z
    inner = only_terms(model, rows, [i for i in range(len(model.terms)) if i not in shared])
    group = independent_units(*inner)
    if Z is None or group is None or not isinstance(block, Cholesky):
        return None
    runs = occasion_runs(group, inner[1])
    sizes, clusters = runs.sizes, find_runs(cluster[runs.rows(runs.bounds[:-1])])
    m, c = sizes.max(), len(F) + block.k
    largest = clusters.sizes.max() * len(model.parameters) * max(m**2, block.k * c)
    # Units of all sizes share a stack, so they must not differ much.
    uneven = m**2 * len(sizes) > 4 * sizes @ sizes
    if uneven or largest > _MOST_CLUSTER_CELLS or _patterns_if_worthwhile(*inner, group) is None:
        return None
    kind, stacks = _kind(*inner, group), []
    for members in clusters.pieces(len(sizes) * _cells(inner[0], kind, m, c) // _STACK_CELLS + 1):
        units = gather(runs.panel(members), [*Z.T, *F])
        stack = kind(*inner, Patterns(units.panel, rows, effects=True), units)
        stacks.append(ClusterStack(stack, cluster, block, model.slices[shared[0]]))
    return BlockSolver(stacks)


def _patterns_if_worthwhile(model: Model, rows: Rows, group: Codes) -> list[Patterns] | None:
    assert model.residual is not None
    structure, sizes = model.residual.kernel.structure, np.bincount(group)
    m, cells, q = sizes.max(), float(sizes @ sizes), len(model.parameters)
    dense = not structure.markov
    if dense and rows.residual is not None:
        dense = cells <= 4 * (np.bincount(rows.residual.group) ** 2.0).sum()
    latent = any(isinstance(block, Kernel) for block in model.terms)
    # A large block that holds smaller units has structure, which the other solvers use.
    divisible = m > _LARGEST_SCHEDULE and not all(
        nests_in(group, term.group) for term in (*rows.random, rows.residual) if term
    )
    certain = (
        (cells * q <= _FEW_ENTRIES and not divisible)
        or (dense and m <= _LARGEST_DENSE)
        or (latent and m <= _LARGEST_SCHEDULE)
    )
    visits = len(structure.occasions.labels)
    if not (certain or (visits and max(m, visits) <= _LARGEST_SCHEDULE)):
        return None
    runs = occasion_runs(group, rows)
    check_block_size(runs)
    # Padding is free where patterns are few, and tangents by pattern are never formed.
    slack = np.inf if _by_visit_alone(model, _kind(model, rows, group)) else 1.25
    found = [Patterns(panel, rows, effects=True) for panel in make_panels(runs, 2**20, slack)]
    if (
        _is_long_chain(model, m, rows.n)
        and sum(patterns.mask.size for patterns in found) > _MOST_MARKOV_CELLS
    ):
        return None
    few = 4 * sum(len(patterns.counts) for patterns in found) <= len(runs.sizes)
    return found if certain or few or q > 12 else None


def _is_long_chain(model: Model, m: int, n: int) -> bool:
    """Whether all structures are Markov, on units of m rows that may be faster left banded."""
    assert model.residual is not None
    latent = [block for block in model.terms if isinstance(block, Kernel)]
    if not all(kernel.structure.markov for kernel in (model.residual.kernel, *latent)):
        return False
    if latent:
        return m > _LONG_LATENT
    q = len(model.parameters)
    # A small table climbs from many starts, each of which would factor every pattern.
    rivals = q <= _FEW_PARAMETERS and n * q <= CHEAP_WORK
    return m > (_SHORT_SERIES if rivals else _LARGEST_SCHEDULE)


def _kind(model: Model, rows: Rows, group: Codes) -> type[PatternStack]:
    assert model.residual is not None
    same_units = rows.residual is not None and nests_in(group, rows.residual.group)
    return ScheduledStack if ScheduledStack.suits(model.residual) and same_units else PatternStack


def _by_visit_alone(model: Model, kind: type[PatternStack]) -> bool:
    return kind is ScheduledStack and not model.terms


def _cells(model: Model, kind: type[PatternStack], m: int, c: int) -> int:
    """A unit's share of the largest array: F, or else the tangents."""
    return m * max(c, m if _by_visit_alone(model, kind) else m * (len(model.parameters) // 2))
