"""Each unit's random effects and own coefficients."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from longmix.arrays import variances_of
from longmix.covariance import Kernel
from longmix.errors import ModelError, listing
from longmix.inference.tails import check_conf_level, normal_limit
from longmix.likelihood.by_factor import FactorEffects, by_factor, fixed_parts
from longmix.likelihood.uncertainty import natural_parameters
from longmix.results.fits.estimated import Estimated
from longmix.results.fits.state import FitState
from longmix.results.labels import effect_index, left_out_note, occasion_labels
from longmix.tables import Table, noted

if TYPE_CHECKING:
    from longmix.likelihood.conditional import ConditionalEffects, LevelEffects
    from longmix.likelihood.gaussian.slab_effects import JoinedLevels, SlabEffects


class Effects(Estimated[FitState]):
    """Conditional modes of the random effects, at the estimated variances."""

    @cached_property
    def random_effects(self) -> dict[str, Table]:
        """For each grouping factor, a row a level and a column an effect.

        A latent process has a column an occasion, or a row an occasion if it is one series or its
        times are irregular.
        """
        return self._effect_tables(sd=False)

    @cached_property
    def random_effects_sd(self) -> dict[str, Table]:
        """The conditional SDs of ``random_effects``, given the fixed effects, as in lme4."""
        return self._effect_tables(sd=True)

    @cached_property
    def unit_coef(self) -> dict[str, Table]:
        """Each level's own intercept and slopes, fixed plus random, with 95% intervals."""
        return self.unit_coef_table()

    def unit_coef_table(self, conf_level: float = 0.95) -> dict[str, Table]:
        """``unit_coef`` with intervals of any coverage."""
        check_conf_level(conf_level)
        quantile, tables = normal_limit(conf_level), {}
        model, estimate = self._model, self._estimate
        for factor, labels, levels in self._ordinary():
            own = factor.summed()
            M = fixed_parts(model, self._design.rows, own.terms, own.effects)
            basis, L = own.basis, M @ model.basis
            value = levels.mean[0] @ basis.T + L @ estimate.beta
            J = basis @ levels.derivatives[0]
            J[..., : L.shape[1]] += L
            covariance = estimate.covariance if J.shape[-1] > L.shape[1] else estimate.vcov
            variance = variances_of(basis, levels.covariance()[0]) + variances_of(J, covariance)
            value, se = value.ravel(), np.sqrt(np.maximum(variance, 0)).ravel()
            columns = {"estimate": value, "se": se}
            columns |= {"lower": value - quantile * se, "upper": value + quantile * se}
            notes = left_out_note(model, own.effects, M), self._known_variances_note(own)
            tables[own.name] = noted(columns, *notes, index=effect_index(labels, list(own.effects)))
        return tables

    def _known_variances_note(self, own: FactorEffects) -> str:
        note = "The intervals take the variances as known."
        if self._estimate.boundary:
            cause = "The fit is singular"
        else:
            blocks = [self._model.terms[number] for number in own.terms]
            sds = {x.name for block in blocks for x in block.parameters if x.kind == "sd"}
            found = zip(
                self._model.parameter_names, *natural_parameters(self._estimate), strict=True
            )
            if not (vague := [name for name, sd, se in found if name in sds and sd < 2 * se]):
                return note
            cause = f"Zero is within two standard errors of {listing(vague)}"
        return f"{note} {cause}, so they are too narrow. lx.bayes allows for that uncertainty."

    @property
    def _given(self) -> "ConditionalEffects | SlabEffects":
        from longmix.likelihood.conditional import ChunkedEffects

        given = self._estimate.conditional
        if isinstance(given, ChunkedEffects):
            raise ModelError(
                "The units' effects stay on the workers with their rows. predict(new) gives "
                "the values of the units in `new`."
            )
        return cast("ConditionalEffects | SlabEffects", given)

    def _ordinary(self) -> Iterator[tuple[FactorEffects, pd.Index, "LevelEffects | JoinedLevels"]]:
        """Each factor's effects, its levels' labels, and their working values."""
        for own in by_factor(self._model):
            levels = self._given.levels(own.terms)
            labels = self._model.coding.random[own.terms[0]].factor.labels[levels.codes]
            yield own, labels.rename(own.name), levels

    def _effect_tables(self, sd: bool) -> dict[str, Table]:
        tables = {}
        for own, labels, levels in self._ordinary():
            if sd:
                values = np.sqrt(np.maximum(variances_of(own.basis, levels.covariance()[0]), 0))
            else:
                values = levels.mean[0] @ own.basis.T
            tables[own.name] = Table(values, labels, list(own.effects))
        for number, block in enumerate(self._model.terms):
            if isinstance(block, Kernel):
                term, table = self._model.coding.random[number], self._process(number, block, sd)
                if term.name not in tables:
                    tables[term.name] = table
                elif table.index.equals(tables[term.name].index):
                    tables[term.name] = pd.concat([tables[term.name], table], axis=1)
                else:
                    tables[term.text] = table
        return tables

    def _process(self, number: int, kernel: Kernel, sd: bool) -> Table:
        term, process = self._model.coding.random[number], self._given.process(number)
        assert term.within is not None
        values = kernel.scale * (np.sqrt(process.variance(True)) if sd else process.mean)[0]
        occasions = occasion_labels(term.within, process.sites)
        columns = list(term.columns.names)
        if not term.factor.columns:
            return Table(values.T, occasions, columns)
        levels = term.factor.labels[process.codes].rename(term.factor.name)
        table = Table(values.T, pd.MultiIndex.from_arrays([levels, occasions]), columns)
        listed, largest = kernel.structure.occasions.labels, kernel.structure.occasions.largest
        if len(columns) > 1 or kernel.structure.walk or not 0 < len(listed) <= 2 * largest:
            return table
        wide = np.full((term.factor.size, len(listed)), np.nan)
        wide[process.codes, process.sites.occasion] = values[0]
        return Table(wide, term.factor.labels.rename(term.factor.name), list(listed))
