"""The format's coordinates for a model's parameters, and the check that they are understood.

beta multiplies the standardised columns. Each other parameter is origin + unit * value. Unlike
SDs and correlations these lose nothing at a boundary or far from zero, and a reader with the same
origins and units gets every bit of each value back.
"""

from typing import NamedTuple

import numpy as np

from longmix.arrays import Array
from longmix.covariance import Block, Kernel, Residual
from longmix.errors import DataError
from longmix.likelihood.marginal.blocks import Regression
from longmix.likelihood.model import Model
from longmix.storage.archive import Record


class Conversion(NamedTuple):
    """theta = shift + factor * (a file's values)."""

    shift: Array
    factor: Array

    def theta(self, values: Array) -> Array:
        return self.shift + self.factor * values


def parameters_record(model: Model, beta: Array, theta: Array) -> Record:
    """The layout, with one point of it as people read it."""
    origins, units = _layout(model)
    with np.errstate(all="ignore"):
        natural = model.natural(theta[None])[0]
    return {
        "coefficient_names": model.coefficient_names,
        "coefficients": (model.basis @ beta).tolist(),
        "names": model.parameter_names,
        "natural": natural.tolist(),
        "origins": origins.tolist(),
        "units": units.tolist(),
        "beta": beta.tolist(),
        "values": theta.tolist(),
    }


def restored_parameters(model: Model, record: Record) -> tuple[Array, Array, Conversion]:
    """beta and theta, which must mean to this model what they meant to the one that was saved."""
    if tuple(record["coefficient_names"]) != model.coefficient_names:
        raise not_reproduced("the names of its coefficients")
    if record["names"] != model.parameter_names:
        raise not_reproduced("the names of its parameters")
    origins, units = _layout(model)
    conversion = Conversion((record["origins"] - origins) / units, record["units"] / units)
    beta = np.array(record["beta"], float)
    theta = conversion.theta(np.array(record["values"], float))
    # A written coefficient may be what is left when large terms cancel.
    sizes = np.abs(model.basis).sum(1) * np.abs(beta).max(initial=0)
    if not np.allclose(model.basis @ beta, record["coefficients"], 0, 1e-6 * sizes, equal_nan=True):
        raise not_reproduced("its coefficients")
    natural = model.natural(theta[None])[0]
    if not np.allclose(natural, record["natural"], 1e-6, 1e-9, equal_nan=True):
        raise not_reproduced("its variance parameters")
    return beta, theta, conversion


def loglik_tolerance(loglik: float) -> float:
    """Searches settle the random effects' modes only so far."""
    return 1e-3 + 1e-9 * abs(loglik)


def check_loglik(found: float, saved: float) -> None:
    if np.isfinite(saved) and not abs(found - saved) <= loglik_tolerance(saved):
        raise not_reproduced(f"its log-likelihood ({found:.4f}, for {saved:.4f})")


def not_reproduced(what: str) -> DataError:
    return DataError(f"The model, when rebuilt, does not reproduce {what}.")


def _layout(model: Model) -> tuple[Array, Array]:
    origins = [_origins(block, model.scale) for block in model.blocks]
    return np.concatenate([np.zeros(0), *origins]), np.where(model.is_loading, model.scale, 1.0)


def _origins(block: Block, scale: float) -> Array:
    origins = np.zeros(block.size)
    if isinstance(block, Residual):
        typical = scale * np.sqrt(block.typical_weight)
        origins[: block.kernel.size] = _origins(block.kernel, typical)
    elif isinstance(block, Kernel):
        origins[block.is_sd] = np.log(scale)
        if block.structure.index in ("line", "space"):
            origins[block.sds :: block.width] = np.log(block.structure.occasions.scale)
    elif isinstance(block, Regression):
        origins = block.shift
    return origins
