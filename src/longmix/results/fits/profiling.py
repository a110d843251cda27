"""Intervals from the likelihood, and the influence of units."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from longmix.design import Factor
from longmix.errors import ConvergenceError, LongmixWarning, ModelError, check_choice, suggestion
from longmix.inference.nesting import factors
from longmix.inference.tails import check_conf_level, normal_limit
from longmix.likelihood.estimate import Estimate
from longmix.parallel import check_jobs
from longmix.results.fits.estimated import Estimated
from longmix.results.fits.state import FitState
from longmix.tables import Table, noted

if TYPE_CHECKING:
    from longmix.inference.intervals import Limits

_POINTS_A_SIDE = 6


class Profiling(Estimated[FitState]):
    """Intervals from the likelihood, and the influence of units."""

    def confint(
        self,
        method: str = "auto",
        conf_level: float = 0.95,
        parameters: Any = None,
        *,
        n: int = 1000,
        seed: Any = 0,
        n_jobs: int | None = None,
    ) -> Table:
        """``lower`` and ``upper`` limits for fixed effects, variance parameters and thresholds.

        Parameters
        ----------
        method
            ``"auto"`` holds its level with few units: it gives ``coef_table``'s limits for fixed
            effects, and for variance parameters a profile that allows for their estimation.
            ``"profile"`` inverts the likelihood-ratio test, and may reach a boundary or infinity.
            ``"wald"`` uses standard errors alone. ``"bootstrap"`` refits responses drawn from the
            fit.
        parameters
            Names, or ``"fixed"``, ``"variance"`` or ``"thresholds"``; by default all.
        n, seed
            The bootstrap's number of replicates and its seed.
        n_jobs
            Workers for the profiles or the bootstrap. The answer does not depend on them.
        """
        from longmix.inference import intervals
        from longmix.inference.bootstrap import check_replicates
        from longmix.inference.targets import targets
        from longmix.simulation import generator

        check_choice("method", method, ("auto", "profile", "wald", "bootstrap"))
        check_conf_level(conf_level)
        check_replicates(n)
        check_jobs(n_jobs)
        estimate, rng = self._maximum(), generator(seed)
        chosen = targets(estimate, parameters)
        if method == "auto":
            limits = intervals.default_limits(self._state.wald(), chosen, conf_level, n_jobs)
        elif method == "profile":
            levels = [normal_limit(conf_level)]
            limits = intervals.profile_curves(estimate, chosen, levels, n_jobs)[1]
        elif method == "wald":
            limits = intervals.wald_limits(self._state.wald(), chosen, conf_level)
        else:
            limits = intervals.bootstrap_limits(estimate, chosen, conf_level, n, rng, n_jobs)
        columns = {"lower": limits.ends[:, 0], "upper": limits.ends[:, 1]}
        first, *others = _notes(limits)
        names = pd.Index([target.name for target in chosen], dtype=object)
        return noted(columns, f"{100 * conf_level:g}% intervals. {first}", *others, index=names)

    def profile(
        self, parameters: Any = None, conf_level: float = 0.99, *, n_jobs: int | None = None
    ) -> Table:
        """Each ``parameter``'s profile: ``zeta``, the signed root of the deviance, by ``value``.

        It runs to the limits of the interval at ``conf_level``, and is straight where Wald's
        interval is right. The other arguments are ``confint``'s.
        """
        from longmix.inference.intervals import profile_curves
        from longmix.inference.targets import targets

        check_conf_level(conf_level)
        chosen = targets(self._maximum(), parameters)
        levels = np.linspace(0, normal_limit(conf_level), _POINTS_A_SIDE + 1)[1:].tolist()
        curves, limits = profile_curves(self._estimate, chosen, levels, n_jobs)
        rows = [
            (target.name, value, zeta)
            for target, curve in zip(chosen, curves, strict=True)
            for value, zeta in zip(curve.values, curve.zeta, strict=True)
        ]
        return noted(pd.DataFrame(rows, columns=["parameter", "value", "zeta"]), *_notes(limits))

    def influence(
        self, factor: str | None = None, *, refit: bool = False, n_jobs: int | None = None
    ) -> Table:
        """A row a unit: its ``rows``, ``leverage`` and ``cooks_distance``, then the change in
        each coefficient when it is left out.

        Parameters
        ----------
        factor
            The grouping factor whose levels are left out; by default the outermost.
        refit
            Whether to fit the model again for each unit, rather than take one Newton step.
            Inner and crossed factors always need that.
        """
        from longmix.inference import influence

        check_jobs(n_jobs)
        estimate, units = self._maximum(), self._factor(factor)
        group = influence.codes(self._design.rows, self._model.coding, units)
        stepping = not refit and influence.are_independent(estimate, units)
        with np.errstate(all="ignore"):
            if stepping:
                leverage, change = influence.one_step(estimate, units)
            else:
                leverage, change = influence.by_refitting(estimate, units, n_jobs)
        squares = (change @ np.linalg.pinv(estimate.vcov, 1e-300, hermitian=True) * change).sum(1)
        distance = squares / max(len(estimate.beta), 1)
        own = {"rows": np.bincount(group), "leverage": leverage, "cooks_distance": distance}
        changes = pd.DataFrame(change @ self._model.basis.T, columns=self._names)
        table = pd.concat([pd.DataFrame(own), changes], axis=1)
        table.index = self._design.rows.index if units is None else units.labels
        how = "one Newton step" if stepping else "refitting"
        notes = [f"Each coefficient's change when the unit is left out, by {how}."]
        if influence.whole_copies(self._design, units) is not None:
            notes.append("Of a row that stands for several, one copy is left out.")
        if np.isnan(distance).any():
            notes.append("An empty row is a unit without which the model cannot be fitted.")
        return noted(table, *notes)

    def _maximum(self) -> Estimate:
        if not self.converged:
            raise ConvergenceError(
                "This fit did not converge, so it has no intervals or influence. Simplify it."
            )
        return self._estimate

    def _factor(self, name: str | None) -> Factor | None:
        known = {factor.name: factor for factor in factors(self._model.coding) if factor.size > 1}
        if name is not None and str(name) not in known:
            raise ModelError(
                f"factor={name!r} is not a grouping factor of this model. {suggestion(name, known)}"
            )
        return next(iter(known.values()), None) if name is None else known[str(name)]


def _notes(limits: "Limits") -> list[str]:
    for text in limits.cautions:
        warnings.warn(text, LongmixWarning, stacklevel=3)
    return [*limits.notes, *limits.cautions]
