"""The joint prior of a model's parameters."""

from itertools import islice

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Block, kernel_of
from longmix.errors import listing
from longmix.likelihood.model import Model
from longmix.posterior.assignment import block_prior, with_stated_priors
from longmix.posterior.coefficients import Reference, coefficient_prior
from longmix.posterior.stated import Stated
from longmix.priors import Priors


def is_cut(block: Block) -> bool:
    """Whether it has correlations by lag, which are not all possible together."""
    kernel = kernel_of(block)
    return kernel is not None and kernel.structure.jointly_bounded


class JointPrior:
    """A prior for beta, and one for phi: the coordinates of theta. Both have the batch axis."""

    def __init__(self, model: Model, reference: Reference, priors: Priors) -> None:
        self.model, stated = model, Stated(priors)
        self.reference = reference
        self.coefficients = coefficient_prior(model, stated, self.reference)
        spread = self.reference.spread / model.scale
        self.blocks = [block_prior(model, block, stated, spread) for block in model.blocks]
        self.coordinates = [one for block in self.blocks for one in block.coordinates]
        stated.check_names()
        self.unused = stated.unused()
        self.stated = [name for block in self.blocks for name in with_stated_priors(block, stated)]

    @property
    def normalised(self) -> bool:
        """Whether the prior has a mass of 1 where the model has a likelihood."""
        cut = any(map(is_cut, self.model.blocks))
        # Walks may have flat directions.
        flat = any(term.has_flat_part for term in self.model.coding.random)
        proper = all(coordinate.proper for coordinate in self.coordinates)
        return proper and not (cut or flat or np.isinf(self.coefficients.sd).any())

    def theta(self, phi: Array) -> Array:
        pieces = zip(self.blocks, self.model.split(phi), strict=True)
        return np.hstack([phi[:, :0], *(block.theta(piece) for block, piece in pieces)])

    def phi(self, theta: Array) -> Array:
        pieces = zip(self.blocks, self.model.split(theta), strict=True)
        return np.hstack([theta[:, :0], *(block.phi(piece) for block, piece in pieces)])

    def log_density(self, phi: Array, beta: Array) -> Array:
        """Of phi given beta, on which only an ordinal model's thresholds depend."""
        pieces = zip(self.blocks, self.model.split(phi), strict=True)
        return sum((block.log_density(piece, beta) for block, piece in pieces), np.zeros(len(phi)))

    def log_informative(self, phi: Array, beta: Array) -> dict[tuple[str, ...], Array]:
        """The log of each independent prior over a uniform one, by the parameters that have it."""
        names, kernels = iter(self.model.names), self.coefficients.log_kernels(beta)
        found: dict[tuple[str, ...], Array] = {(next(names),): values for values in kernels.T}
        for block, piece in zip(self.blocks, self.model.split(phi), strict=True):
            if block.joint:
                own = tuple(islice(names, block.view.size))
                found[own] = block.log_density(piece, beta) - block.log_neutral(piece)
            else:
                pairs = zip(block.coordinates, piece.T, strict=True)
                found |= {(next(names),): one.log_informative(x) for one, x in pairs}
        return found

    def natural(self, theta: Array, beta: Array) -> Array:
        """The values of the model's parameters, with thresholds for the columns as written."""
        return self.model.written(self.model.natural(theta), beta)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """beta and phi from the prior, wherever it is proper."""
        beta = self.coefficients.draw(rng, count)
        return beta, np.hstack([beta[:, :0], *(block.draw(rng, beta) for block in self.blocks)])

    def by_name(self) -> dict[str, str]:
        """Each parameter's prior, in words."""
        names = self.model.names
        texts = [*self.coefficients.texts, *(one.text for one in self.coordinates)]
        return dict(zip(names, texts, strict=True))

    def listed(self) -> list[tuple[str, str]]:
        """Each distinct prior, after the parameters that have it."""
        groups: dict[str, list[str]] = {}
        for name, text in self.by_name().items():
            groups.setdefault(text, []).append(name)
        return [(listing(names, most=6), text) for text, names in groups.items()]
