"""A posterior's tables, and the marginal distribution behind each row."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from longmix.errors import ModelError, suggestion
from longmix.likelihood.by_factor import fixed_parts
from longmix.posterior import effects, parameters
from longmix.posterior.marginal import COLUMNS, Marginal
from longmix.posterior.mixtures import Mixture
from longmix.results.base import Result
from longmix.results.labels import effect_index, left_out_note, occasion_labels
from longmix.results.posteriors.state import PosteriorState
from longmix.tables import Table, noted

_POWERS = {"var": 2.0, "precision": -2.0}


class Marginals(Result[PosteriorState]):
    """Each table has the columns ``mean, sd, q2.5, q50, q97.5, mode``."""

    @property
    def fixed(self) -> Table:
        """The fixed effects."""
        return self._fixed.copy()

    @property
    def hyper(self) -> Table:
        """SDs, correlations, and the family's other parameters."""
        return self._hyper.copy()

    @cached_property
    def random(self) -> dict[str, Table]:
        """For each grouping factor, a row a level; a level and a term, where it has several."""
        return {
            name: _table(mixture.table(), self._labels[name])
            for name, mixture in self._random.items()
        }

    @cached_property
    @np.errstate(all="ignore")
    def unit_coef(self) -> dict[str, Table]:
        """Each level's own intercept and slopes: the fixed plus the random."""
        model, target, tables = self._model, self._state.target, {}
        parts = [part for part in self._parts if isinstance(part, effects.ByLevel)]
        maps = [fixed_parts(model, target.design.rows, p.terms, p.effects) for p in parts]
        parts = [replace(p, fixed=M @ model.basis) for p, M in zip(parts, maps, strict=True)]
        found = effects.mixtures(target, self._state.nodes, parts)
        for part, M, mixture in zip(parts, maps, found, strict=True):
            note = left_out_note(model, part.effects, M)
            table = mixture.table(spiky=target.lead > 0)
            tables[part.name] = _table(table, self._labels[part.name], note)
        return tables

    @np.errstate(all="ignore")
    def marginal(self, name: Any, *row: Any) -> Marginal:
        """The posterior distribution of one parameter or effect.

        ``name`` is a row of ``fixed`` or ``hyper``, or ``"var(Subject)"`` or
        ``"precision(Subject)"``. A random effect is ``marginal("Subject", 308)``, with its term
        after that if the factor has several, or by its column in ``sample``: ``"Subject[308]"``.
        """
        name, *row = (*name, *row) if isinstance(name, tuple) and name else (name, *row)  # type: ignore[assignment]
        if not row and (found := self._find(name)) is not None:
            return _powered(self._parameters[found[0]], name, found[1])
        factor, place = self._find_effect(name, row)
        marginal = self._random[factor].take(slice(place, place + 1)).marginal()
        return replace(marginal, name=next(iter(self._effect_names(factor, [place]))))

    @np.errstate(all="ignore")
    def prior(self, name: str) -> Marginal | None:
        """The prior distribution of a row of ``fixed`` or ``hyper``.

        It is None if it is improper, or if stated priors on ``toep``'s lags almost never agree.
        """
        if (found := self._find(name)) is None:
            raise ModelError(
                f"The model has no parameter {name!r}. {suggestion(name, self._state.names)}"
            )
        marginal = parameters.prior_marginal(self._state.target, found[0])
        return marginal and _powered(marginal, name, found[1])

    @cached_property
    def _parameters(self) -> parameters.Marginals:
        return parameters.Marginals(
            self._state.target, self._state.integration.nodes, self._state.nodes
        )

    @cached_property
    def _fixed(self) -> Table:
        return _table(self._parameters.coefficient_table(), self._model.coefficient_names)

    @cached_property
    def _hyper(self) -> Table:
        places = range(len(self._model.basis), len(self._state.names))
        return _table(
            [self._parameters[j].row() for j in places], self._state.names[places.start :]
        )

    @cached_property
    def _parts(self) -> list[effects.Part]:
        return effects.random_parts(self._model)

    @cached_property
    @np.errstate(all="ignore")
    def _random(self) -> dict[str, Mixture]:
        found = effects.mixtures(self._state.target, self._state.nodes, self._parts)
        return {part.name: mixture for part, mixture in zip(self._parts, found, strict=True)}

    @cached_property
    @np.errstate(all="ignore")
    def _labels(self) -> dict[str, pd.Index]:
        return {part.name: self._index(part) for part in self._parts}

    def _index(self, part: effects.Part) -> pd.Index:
        if isinstance(part, effects.ByLevel):
            factor = self._model.coding.random[part.terms[0]].factor
            return effect_index(factor.labels.rename(part.name), part.effects)
        term = self._model.coding.random[part.term]
        codes, sites = part.listing(self._state.target.given(self._state.integration.peaks[:1]))
        assert term.within is not None
        occasions = occasion_labels(term.within, sites)
        if (
            occasions.dtype.kind == "f"
            and pd.Index(term.within.structure.occasions.labels).dtype.kind in "iu"
        ):
            occasions = pd.Index(np.rint(occasions).astype(int), name=occasions.name)
        if not term.factor.columns:
            return occasions
        return pd.MultiIndex.from_arrays(
            [term.factor.labels[codes].rename(term.factor.name), occasions]
        )

    def _effect_names(self, factor: str, places: Any = slice(None)) -> Iterable[str]:
        return (f"{factor}[{_text(label)}]" for label in self._labels[factor][places])

    def _find(self, name: Any) -> tuple[int, float] | None:
        """A parameter's place, and the power of it that the name means."""
        if not isinstance(name, str):
            return None
        if name in self._state.names:
            return self._state.names.index(name), 1.0
        head, bracket, rest = name.partition("(")
        if head in _POWERS and (sd := f"sd{bracket}{rest}") in self._state.names:
            return self._state.names.index(sd), _POWERS[head]
        return None

    def _find_effect(self, name: Any, row: Sequence[Any]) -> tuple[str, int]:
        """By the factor and the row's labels, by both in one, or by labels that no other has."""
        shown = f"{name}[{_text(tuple(row))}]" if row else str(name)
        found: list[tuple[str, int]] = []
        exact: list[tuple[str, int]] = []
        for factor in self._labels:
            wanted = {shown, f"{factor}[{_text((name, *row))}]"}
            tight = {text.replace(", ", ",") for text in wanted}
            for i, own in enumerate(self._effect_names(factor)):
                if own.replace(", ", ",") in tight:
                    (exact if own in wanted else found).append((factor, i))
        found = exact or found
        if len(found) == 1:
            return found[0]
        examples = [
            own for factor in self._labels for own in self._effect_names(factor, slice(500))
        ]
        if found:
            raise ModelError(
                f"Several factors have a level {name!r}. "
                f"Name one: marginal({found[0][0]!r}, {name!r})."
            )
        raise ModelError(
            f"The model has no parameter or effect {shown!r}. "
            f"{suggestion(shown, self._state.names + examples)}"
        )


def _table(values: Any, index: Any, *notes: str) -> Table:
    columns = np.reshape(values, (-1, len(COLUMNS))).T
    return noted(dict(zip(COLUMNS, columns, strict=True)), *notes, index=index)


def _text(label: Any) -> str:
    return ",".join(map(_text, label)) if isinstance(label, tuple) else str(label)


def _powered(marginal: Marginal, name: str, power: float) -> Marginal:
    return replace(marginal if power == 1 else marginal.transform(lambda sd: sd**power), name=name)
