"""Correlation structures, and the blocks of variance parameters built on them."""

from longmix.covariance.blocks import VANISHED, Block, Parameter
from longmix.covariance.cholesky import Cholesky, semidefinite_root
from longmix.covariance.distance import great_circle
from longmix.covariance.kernel import Kernel, Pairs
from longmix.covariance.occasions import MOST_OCCASIONS, Occasions, Sites
from longmix.covariance.registry import STRUCTURES, make_structure
from longmix.covariance.residual import RESIDUAL_SD, Residual, kernel_of
from longmix.covariance.structure import Structure

__all__ = [
    "MOST_OCCASIONS",
    "RESIDUAL_SD",
    "STRUCTURES",
    "VANISHED",
    "Block",
    "Cholesky",
    "Kernel",
    "Occasions",
    "Pairs",
    "Parameter",
    "Residual",
    "Sites",
    "Structure",
    "great_circle",
    "kernel_of",
    "make_structure",
    "semidefinite_root",
]
