"""Posteriors side by side."""

from collections.abc import Sequence

import numpy as np

from longmix.arrays import Array
from longmix.errors import counted
from longmix.posterior.criteria import can_leave_out
from longmix.results.base import state_of
from longmix.results.fits.comparison import row_orders
from longmix.results.labels import labels_of
from longmix.results.posteriors.posterior import Posterior
from longmix.results.posteriors.state import PosteriorState
from longmix.tables import Table, noted


def compare_posteriors(
    posteriors: Sequence[Posterior], labels: Sequence[str] | None = None
) -> Table:
    """A row a model, in the order given. Differences are from the best model by that criterion."""
    orders = row_orders(posteriors)
    states = [state_of(post) for post in posteriors]
    pointwise = {
        "waic": [state.fitted.waic for state in states],
        "dic": [state.fitted.dic for state in states],
        "loo": [_loo(state) for state in states],
    }
    copies = [state.target.copies for state in states]
    rows = {
        name: np.array([(w * x)[order] for w, x, order in zip(copies, values, orders, strict=True)])
        for name, values in pointwise.items()
    }
    columns: dict[str, Array] = {name: values.sum(1) for name, values in rows.items()}
    columns["log_marginal_likelihood"] = np.array([p.log_marginal_likelihood for p in posteriors])
    for name, values in rows.items():
        differences = values - values[columns[name].argmin()]
        columns[f"{name}_diff"] = differences.sum(1)
        columns[f"{name}_diff_se"] = _se_of_sum(differences, copies[0][orders[0]])
    index = labels or labels_of(posteriors)
    return noted(columns, *_notes(states), index=list(index))


def _loo(state: PosteriorState) -> Array:
    if not can_leave_out(state.target):
        return np.full(state.design.nobs, np.nan)
    return -2 * state.validated.log_cpo


def _se_of_sum(totals: Array, copies: Array) -> Array:
    """From the spread over all copies, given each row's total over its own, (models, n)."""
    deviations = totals / copies - totals.sum(1, keepdims=True) / copies.sum()
    count = max(copies.sum(), len(copies))
    return np.sqrt(deviations**2 @ copies * count / (count - 1))


def _notes(states: Sequence[PosteriorState]) -> list[str]:
    found = [
        "Lower WAIC, DIC and LOO are better. They judge predictions of a new row of a known unit. "
        "Differences are from the best model, with their SEs over rows."
    ]
    if not all(state.target.prior.normalised for state in states):
        found.append(
            "Some priors are flat or not normalised, so marginal likelihoods can be compared only "
            "between models that have the same such priors."
        )
    if not all(can_leave_out(state.target) for state in states):
        found.append("There is no LOO where a weight counts a row less than once.")
    elif unstable := max(int(state.validated.unstable.sum()) for state in states):
        found.append(f"LOO is imprecise for {counted(unstable, 'very influential row')}.")
    return found
