"""A posterior's predictions, marginal means and joint draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.errors import check_choice, check_count
from longmix.estimands.means import MarginalMeans
from longmix.estimands.new_rows import new_rows
from longmix.estimands.response import LEVELS, is_linear
from longmix.inference.tails import check_conf_level
from longmix.posterior import prediction
from longmix.posterior.draws import coefficients_at, joint_draws
from longmix.posterior.linear import LinearTarget
from longmix.results import prediction_tables as tables
from longmix.results.fits.predicting import LEVEL_WORDS
from longmix.results.means.base import Means
from longmix.results.posteriors.marginals import Marginals
from longmix.tables import Table


class Predicting(Marginals):
    """Predictions, marginal means and draws."""

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The posterior mean of each row used, with its unit's effects."""
        return self._predicted(None, "unit", None, 0.95)

    def predict(
        self,
        new: Any = None,
        level: str = "unit",
        interval: str | None = None,
        conf_level: float = 0.95,
    ) -> pd.Series | pd.DataFrame:
        """Posterior mean responses: a probability for a binomial trial, or for each category.

        Parameters
        ----------
        new
            A table of rows. By default they are all those of the data, so that rows whose
            response is missing are predicted too. A row that lacks a predictor gives NaN.
        level
            ``"unit"`` uses each known unit's effects and averages over an unseen unit's.
            ``"typical"`` sets the effects to zero, and ``"population"`` averages over them.
        interval
            ``"credible"`` (or ``"confidence"``) for the mean, or ``"prediction"`` for a new
            response. The result is then a table with ``estimate, se, lower, upper``, where ``se``
            is the posterior SD.
        """
        check_choice("level", level, LEVELS)
        check_choice("interval", interval, (None, "credible", "confidence", "prediction"))
        check_conf_level(conf_level)
        if new is None and self._design.dropped_rows and self._design.source is not None:
            new = self._design.frame
        return self._predicted(new, level, interval, conf_level)

    @np.errstate(all="ignore")
    def emmeans(
        self,
        specification: str | Sequence[str] = "1",
        at: Mapping[str, Any] | None = None,
        average: str | None = None,
        level: str = "population",
        *,
        trend: str | None = None,
        conf_level: float = 0.95,
    ) -> Means:
        """Marginal means with credible intervals: ``.table`` and ``.contrast()``, as a fit's."""
        means = MarginalMeans(self._model, self._design, specification, at, average, level, trend)
        return self._state.means(means, conf_level)

    @np.errstate(all="ignore")
    def sample(
        self, n: int = 1000, seed: int | Generator | None = None, *, random: bool = True
    ) -> Table:
        """``n`` independent joint draws, a row each.

        The columns are the rows of ``fixed`` and ``hyper``, and then, unless ``random`` is False,
        the random effects: ``Subject[308]``, or ``Subject[308,Days]``.
        """
        target, parts = self._state.target, self._parts if random else []
        names = [*self._state.names, *(name for p in parts for name in self._effect_names(p.name))]
        rng, points = self._state.drawn_points(n, seed, len(names), "Pass random=False, or draw")
        if not parts:
            beta, theta = coefficients_at(target, points, rng), target.theta(points)
            values = [beta @ self._model.basis.T, target.prior.natural(theta, beta)]
            return Table(np.hstack(values), columns=names)
        out, start = np.empty((n, len(names))), 0
        for given, draws, effects in joint_draws(target, points, 1, rng):
            assert given.effects is not None and effects is not None
            beta, own = draws[:, 0], [p.values(given.effects, effects)[:, 0] for p in parts]
            values = [beta @ self._model.basis.T, target.prior.natural(given.theta, beta), *own]
            out[start : (start := start + len(beta))] = np.hstack(values)
        return Table(out, columns=names, copy=False)

    def to_arviz(self, n: int = 1000, seed: int | Generator | None = 0, *, chains: int = 2) -> Any:
        """``n`` draws in each of some chains, as the ``xarray.DataTree`` that ArviZ reads.

        The draws are independent, so chains serve only tools that expect several. Each factor's
        effects are one variable.
        """
        from longmix.io.extras import require

        arviz = require("arviz_base", "arviz", "to_arviz()")
        shape = (check_count("chains", chains), check_count("n", n))
        draws = self.sample(shape[0] * shape[1], seed).to_numpy().reshape(*shape, -1)
        # A slash in a variable's name would make it a path in the tree.
        found = {name.replace("/", "∕"): draws[..., j] for j, name in enumerate(self._state.names)}
        start, dims, coords = len(found), {}, {}
        for factor, labels in self._labels.items():
            name = (f"{factor}_effect" if factor in self._state.names else factor).replace("/", "∕")
            found[name] = draws[..., start : (start := start + len(labels))]
            dims[name] = [f"{name}_level"]
            coords[dims[name][0]] = [
                own[len(factor) + 1 : -1] for own in self._effect_names(factor)
            ]
        observed = {self._model.coding.response.name.replace("/", "∕"): self._design.rows.y}
        return arviz.from_dict(
            {"posterior": found, "observed_data": observed}, dims=dims, coords=coords
        )

    @np.errstate(all="ignore")
    def _predicted(
        self, new: Any, level: str, interval: str | None, conf_level: float
    ) -> pd.Series | pd.DataFrame:
        model, target, noise = self._model, self._state.target, interval == "prediction"
        effects = level == "unit" or (level == "population" and not is_linear(model))
        coded = new_rows(self._design, new, units=level == "unit", effects=effects, noise=noise)
        if isinstance(target, LinearTarget):
            nodes = self._state.condensed(2e5 * min(self.nobs / max(coded.rows.n, 1), 1), 256)
            found = prediction.linear(target, nodes, coded, level, interval, conf_level)
        else:
            nodes = self._state.integration.nodes
            found = prediction.drawn(target, nodes, coded.rows, level, interval, conf_level)
        if interval is None:
            return tables.by_row(model, coded.aligned(found.mean), coded.index, "estimate")
        note = _interval_note(noise, conf_level, level if model.terms else None)
        if found.sd is None:
            return tables.category_table(model, coded, found.mean, found.mean, conf_level, note)
        columns = dict(
            zip(("estimate", "se", "lower", "upper"), map(np.asarray, found), strict=True)
        )
        return tables.interval_table(model, coded, columns, note)


def _interval_note(noise: bool, conf_level: float, level: str | None) -> str:
    of = "predictive intervals for a new response" if noise else "credible intervals for the mean"
    given = f", {LEVEL_WORDS[level]}" if level else ""
    return f"{100 * conf_level:g}% {of}{given}."
