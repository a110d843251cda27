"""A design with its family and the layout of its parameters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longmix.arrays import Array, Mask
from longmix.covariance import (
    RESIDUAL_SD,
    Block,
    Cholesky,
    Kernel,
    Parameter,
    Residual,
    make_structure,
)
from longmix.design import Coding, Design, RandomTerm, Rows, Within
from longmix.families import Family
from longmix.linalg.indexing import consecutive

_SAMPLE = 500


@dataclass(frozen=True, eq=False)
class Model:
    """Everything about a model but its rows and its parameters' values.

    beta holds the coefficients of the working columns of X, on the scale of the link, one set
    after another if the family has several means. theta holds the random terms' blocks, then
    the ``others``: the Gaussian residual, or a family's dispersion, inflation and cut points.
    Working effects and Gaussian errors are in multiples of ``scale``.
    """

    coding: Coding
    family: Family
    terms: tuple[Cholesky | Kernel, ...]
    others: tuple[Block, ...]
    scale: float = 1.0

    @property
    def means(self) -> tuple[str, ...]:
        """The categories that each have a linear predictor, if there are several."""
        return self.family.mean_labels(self.coding.response.categories)

    @property
    def n_means(self) -> int:
        """The number of linear predictors that X enters."""
        return len(self.means) or 1

    @cached_property
    def coefficient_names(self) -> tuple[str, ...]:
        return for_each_mean(self.coding.fixed.names, self.means)

    @cached_property
    def basis(self) -> Array:
        """Written coefficients = basis @ beta."""
        return _for_each(self.coding.fixed.basis, self.means)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.terms + self.others

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """Each block's place in theta."""
        return tuple(consecutive([block.size for block in self.blocks]))

    @cached_property
    def placed(self) -> tuple[tuple[Block, slice], ...]:
        """Each block with its place."""
        return tuple(zip(self.blocks, self.slices, strict=True))

    @cached_property
    def placed_terms(self) -> tuple[tuple[Cholesky | Kernel, slice], ...]:
        return tuple(zip(self.terms, self.slices, strict=False))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(parameter for block in self.blocks for parameter in block.parameters)

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def names(self) -> list[str]:
        """Of the coefficients, and then of the parameters."""
        return [*self.coefficient_names, *self.parameter_names]

    @property
    def residual(self) -> Residual | None:
        """The block of Gaussian errors, which comes last; None for other families."""
        last = self.others[-1] if self.others else None
        return last if isinstance(last, Residual) else None

    @property
    def frequency_weights(self) -> bool:
        """Whether a weight of 2 counts a row twice, and is neither a precision nor trials."""
        return self.coding.plan.counted

    def copies(self, rows: Rows) -> Array:
        """How many times each row counts, (n,)."""
        return rows.copies(self.frequency_weights)

    @cached_property
    def ordinary_terms(self) -> list[list[int]]:
        """The places of the unstructured terms, by factor, coarsest first."""
        found: dict[tuple[int, str], list[int]] = {}
        for i, term in enumerate(self.coding.random):
            if term.within is None:
                found.setdefault((term.factor.size, term.factor.name), []).append(i)
        return [found[key] for key in sorted(found)]

    @cached_property
    def is_sd(self) -> Mask:
        """Which natural parameters are SDs."""
        return np.array([parameter.kind == "sd" for parameter in self.parameters], bool)

    @cached_property
    def is_serial(self) -> Mask:
        """Which parameters shape a structure's correlations."""
        return np.array([parameter.role == "serial" for parameter in self.parameters], bool)

    @cached_property
    def is_log_sd(self) -> Mask:
        """Which working parameters are the log SDs of kernels and of the residual."""
        return self.is_sd & ~self.is_loading

    @cached_property
    def is_residual_sd(self) -> Mask:
        """Which working parameters are the residual's log SDs."""
        return np.array([parameter.role == "residual" for parameter in self.parameters], bool)

    @cached_property
    def is_loading(self) -> Mask:
        """Which working parameters are entries of Cholesky factors."""
        return np.array([isinstance(b, Cholesky) for b in self.blocks for _ in b.parameters], bool)

    @cached_property
    def is_threshold(self) -> Mask:
        """Which parameters are an ordinal model's cut points."""
        return np.array([parameter.role == "threshold" for parameter in self.parameters], bool)

    @property
    def threshold_shift(self) -> Array:
        """(P,): a threshold for the columns as written is the working one plus this times beta."""
        centre = self.coding.fixed.centre
        return np.zeros(len(self.basis)) if centre is None else centre @ self.basis

    def written(self, natural: Array, beta: Array) -> Array:
        """``natural`` values, (..., q), with the thresholds moved to the columns as written."""
        if not self.is_threshold.any():
            return natural
        return natural + np.multiply.outer(beta @ self.threshold_shift, self.is_threshold)

    def split(self, theta: Array) -> list[Array]:
        return [theta[..., place] for place in self.slices]

    def pieces(self, theta: Array) -> list[tuple[Block, Array]]:
        """Each block with its part of theta."""
        return [(block, theta[..., place]) for block, place in self.placed]

    def term_pieces(self, theta: Array) -> list[tuple[RandomTerm, Cholesky | Kernel, Array]]:
        """Each random term with its block and its part of theta."""
        return list(zip(self.coding.random, self.terms, self.split(theta), strict=False))

    def natural(self, theta: Array) -> Array:
        """The values of ``parameters``, (B, q), at each row of theta."""
        return np.hstack([theta[:, :0], *(block.natural(x) for block, x in self.pieces(theta))])

    def working(self, values: Array) -> Array:
        return np.hstack([values[:, :0], *(block.working(x) for block, x in self.pieces(values))])

    def boundary(self, theta: Array, noise: float | None = None) -> dict[str, str]:
        """The parameters at an end of their range at one point, each with a sentence."""
        reference, found = noise or self.noise(theta), dict[str, str]()
        for block, piece in self.pieces(theta):
            found |= block.boundary(piece, reference)
        return found

    def interior(self, theta: Array, share: float = 1e-3) -> Array:
        """theta with no Cholesky pivot below a ``share`` of the noise; by default, near theta."""
        least, pieces = share * self.noise(theta), self.pieces(theta)
        return np.hstack([theta[:0], *(block.interior(x, least) for block, x in pieces)])

    def folded(self, theta: Array, free: Mask | None = None) -> Array:
        """theta, (B, q), with signs that the data leave open made positive, unless held."""
        out = theta.copy()
        for block, place in self.placed:
            out[:, place] = block.folded(theta[:, place])
        return out if free is None or (out == theta)[:, ~free].all() else theta

    def aligned(self, theta: Array, like: Array) -> Array:
        """The same covariances, with each Cholesky column signed as in ``like``; both (B, q)."""
        theta = theta.copy()
        for block, place in self.placed_terms:
            if isinstance(block, Cholesky):
                together = block.columns[:, None] == block.columns
                theta[:, place] *= np.copysign(1, (theta[:, place] * like[:, place]) @ together)
        return theta

    def noise(self, theta: Array) -> float:
        """The working SD beside which others vanish: that of the noise within units."""
        pieces = self.pieces(theta)
        kernels = [(b.kernel, b.noisy(x)) if isinstance(b, Residual) else (b, x) for b, x in pieces]
        sds = [piece[b.is_sd].max() for b, piece in kernels if isinstance(b, Kernel)]
        return 1.0 if self.residual is None else float(np.exp(max(sds)))


def only_terms(model: Model, rows: Rows, numbers: Sequence[int]) -> tuple[Model, Rows]:
    """A model and its rows with only some of the random terms."""
    coding = replace(model.coding, random=tuple(model.coding.random[i] for i in numbers))
    fewer = replace(model, coding=coding, terms=tuple(model.terms[i] for i in numbers))
    return fewer, replace(rows, random=tuple(rows.random[i] for i in numbers))


def term_blocks(
    coding: Coding, scale: float = 1.0, means: Sequence[str] = ()
) -> tuple[Cholesky | Kernel, ...]:
    """A block for each random term.

    ``means`` labels the linear predictors of a family that has several. Each then has its own
    copy of an ordinary term's effects, one copy after another, and the copies are correlated.
    """
    blocks = tuple(_term_block(term, scale, means) for term in coding.random)
    _tell_apart(blocks, coding.random)
    return blocks


def _tell_apart(blocks: Sequence[Cholesky | Kernel], terms: Sequence[RandomTerm]) -> None:
    """Add its term to a name that several would share, as (t | id) and (1 | id:t) do sd(id:t).

    An ordinary term on a single factor keeps the plain name.
    """
    counts = Counter(parameter.name for block in blocks for parameter in block.parameters)
    for block, term in zip(blocks, terms, strict=True):
        plain = term.within is None and len(term.factor.columns) == 1
        block.parameters = tuple(
            replace(p, name=f"{p.name}[{term.text}]")
            if p.name == RESIDUAL_SD or (counts[p.name] > 1 and not plain)
            else p
            for p in block.parameters
        )


def _term_block(term: RandomTerm, scale: float, means: Sequence[str]) -> Cholesky | Kernel:
    names, basis = term.columns.names, scale * term.columns.basis
    if term.within is None:
        effects, copies = for_each_mean(names, means), len(means) or 1
        return Cholesky(term.name, effects, _for_each(basis, means), term.independent, copies)
    index = index_name(term.within)
    owner = [*dict.fromkeys([term.name, index]), *(n for n in names if n != "Intercept")]
    return Kernel(
        term.within.structure,
        ":".join(owner),
        index,
        role="random",
        scale=abs(basis[0, 0]),
        factor=term.name,
        by=term.within.by_labels,
    )


def residual_block(
    coding: Coding, scale: float = 1.0, typical_weight: float = 1.0, outermost: Array | None = None
) -> Residual:
    """The block of Gaussian errors, or of GEE's working covariance."""
    within, dispersion = coding.residual, coding.dispersion
    if within is None:
        structure, index, by = make_structure("independence", {}), "residual", tuple[str, ...]()
    else:
        structure, index, by = within.structure, index_name(within), within.by_labels
        taken = any(term.within and index_name(term.within) == index for term in coding.random)
        if structure.index == "order" and structure.needs_listed_occasions:
            index = "residual"
        elif taken:
            index = f"residual:{index}"
    kernel = Kernel(structure, "residual", index, role="residual", scale=scale, by=by)
    if dispersion is None:
        return Residual(kernel, typical_weight=typical_weight)
    return Residual(kernel, dispersion.names[1:], dispersion.basis, typical_weight, outermost)


def outermost_rows(design: Design, part: str) -> Array | None:
    """Of "dispersion" or "zero_inflation": each column's extreme rows, and a sample of others."""
    columns = getattr(design.coding, part)
    if columns is None or len(columns.names) < 2:
        return None
    return np.vstack(design.parts.map(_outermost, part))


def _outermost(rows: Rows, part: str) -> Array:
    T: Array = getattr(rows, part)
    if rows.n <= _SAMPLE:
        return T
    sample = np.random.default_rng(0).integers(rows.n, size=_SAMPLE)
    return T[np.concatenate([T.argmin(0), T.argmax(0), sample])]


def index_name(within: Within) -> str:
    """What a structure's correlations are named after: ``rho(Days)``."""
    return ",".join(within.index) or within.factor.name


def for_each_mean(names: tuple[str, ...], means: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{name}[{mean}]" for mean in means for name in names) if means else names


def _for_each(basis: Array, means: Sequence[str]) -> Array:
    return np.asarray(np.kron(np.eye(len(means)), basis), float) if means else basis
