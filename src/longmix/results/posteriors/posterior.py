"""The result of ``lx.bayes``."""

from typing import Any

import numpy as np
import pandas as pd

from longmix.errors import ModelError
from longmix.results.describing import design_values
from longmix.results.output import Output
from longmix.results.posteriors.predicting import Predicting
from longmix.results.posteriors.state import PosteriorState
from longmix.results.posteriors.summary import notes, summarise
from longmix.tables import Summary, Table, noted, plain


class Posterior(Predicting, Output[PosteriorState]):
    """The posterior distribution of a model's parameters and random effects."""

    @property
    def waic(self) -> float:
        """−2 Σ (log E p − Var log p), for each row's density p given the latent effects."""
        return self._state.total(self._state.fitted.waic)

    @property
    def dic(self) -> float:
        """Twice the mean deviance given the latent effects, less that at the posterior means."""
        return self._state.total(self._state.fitted.dic)

    @property
    def p_waic(self) -> float:
        """WAIC's effective number of parameters."""
        return self._state.total(self._state.fitted.variance_log)

    @property
    def p_dic(self) -> float:
        """DIC's effective number of parameters."""
        return 2 * self._state.total(self._state.fitted.log_at_mean - self._state.fitted.mean_log)

    @property
    def loo(self) -> float:
        """−2 Σ log ``cpo``: leave-one-row-out cross-validation, on WAIC's scale."""
        return -2 * self._state.total(self._state.validated.log_cpo)

    @property
    @np.errstate(all="ignore")
    def cpo(self) -> pd.Series:
        """The density of each response given all the others.

        ``attrs["unstable"]`` lists any rows so influential that their values are imprecise.
        """
        found = self._state.validated
        series = pd.Series(np.exp(found.log_cpo), self._design.rows.index, name="cpo")
        series.attrs["unstable"] = series.index[found.unstable].tolist()
        return series

    @property
    def pit(self) -> pd.Series:
        """The probability, given all the others, of a response no larger than each one."""
        if self._model.family.support == "nominal":
            raise ModelError("A multinomial response has no order, and so no PIT. Use `cpo`.")
        return pd.Series(self._state.pit, self._design.rows.index, name="pit", copy=True)

    @property
    def log_marginal_likelihood(self) -> float:
        """log p(y). A flat prior counts as a density of 1, which makes the level arbitrary."""
        return self._state.integration.log_evidence

    @property
    def integration_error(self) -> float:
        """The integration's estimated error in the parameters' summaries, in posterior SDs."""
        return max(self._state.integration.error, self._state.integration.approximation)

    @property
    def priors(self) -> pd.Series:
        """Each parameter's prior, in words. ``prior(name)`` gives its density."""
        return pd.Series(self._state.target.prior.by_name(), name="prior", dtype=object)

    @property
    def prior_sensitivity(self) -> Table:
        """How much each parameter owes to the priors, beside uniform ones.

        ``shift`` is about how far they move its mean, in posterior SDs, and ``share`` how much of
        its precision they supply. It is ``sensitive`` past a shift of 0.75 or a share of 0.5.
        """
        found = self._state.influence
        columns = {"shift": found.shift, "share": found.share, "sensitive": found.marked}
        return noted(columns, index=self._state.names)

    @property
    @np.errstate(all="ignore")
    def modes(self) -> Table:
        """A row for each mode: its share of the posterior, and the parameters there."""
        target, found = self._state.target, self._state.integration
        values = target.prior.natural(target.theta(found.peaks), target.beta(found.peaks))
        names = (parameter.name for parameter in self._model.parameters)
        table = noted({"mass": found.masses, **dict(zip(names, values.T, strict=True))})
        return table.sort_values("mass", ascending=False, ignore_index=True)

    @property
    def notes(self) -> list[str]:
        """The summary's cautions."""
        return notes(self)

    def summary(self) -> Summary:
        """The model, its data and priors, the posterior, and cautions."""
        return summarise(self)

    def to_dict(self) -> dict[str, Any]:
        names = ("formula", "family", "nobs", "waic", "dic", "log_marginal_likelihood")
        values = {name: getattr(self, name) for name in (*names, "integration_error")}
        values |= design_values(self._design)
        values |= {"coef": self.fixed["mean"], "se": self.fixed["sd"], "fixed": self.fixed}
        return plain(values | {"hyper": self.hyper, "priors": self.priors, "notes": self.notes})
