"""A posterior that was saved without its rows, and what a file keeps for it in advance."""

from dataclasses import dataclass
from typing import Any

from longmix.posterior.linear import LinearTarget
from longmix.posterior.nodes import Nodes
from longmix.results.base import state_of
from longmix.results.posteriors.posterior import Posterior
from longmix.results.posteriors.state import PosteriorState
from longmix.storage.archive import Record
from longmix.storage.posteriors import coefficients_record
from longmix.storage.tables import restored_table, table_record
from longmix.storage.targets import LinearWithoutRows
from longmix.tables import Section, Summary, Table, noted

_NUMBERS = ("waic", "dic", "p_waic", "p_dic")
_TABLES = ("fixed", "hyper", "modes", "prior_sensitivity")
# The nodes at which a Gaussian model predicts.
_COARSE_WORK, _COARSE = 2e5, 256


def _number(name: str) -> Any:
    return property(lambda self: self._findings[name], doc=getattr(Posterior, name).__doc__)


def _table(name: str) -> Any:
    def table(self: "PosteriorWithoutRows") -> Table:
        return noted(restored_table(self._findings[name]))

    return property(table, doc=getattr(Posterior, name).__doc__)


@dataclass(frozen=True, eq=False)
class StateWithoutRows(PosteriorState):
    record: Record

    def condensed(self, work: float, most: int = 2 * _COARSE) -> Nodes:
        if not isinstance(self.target, LinearWithoutRows):
            return super().condensed(work, most)
        fine, coarse = self.target.rules
        return (coarse if most <= _COARSE else fine).nodes

    def __reduce__(self) -> Any:
        return type(self), (self.target, self.integration, self.record)


class PosteriorWithoutRows(Posterior):
    """The posterior distribution of a model's parameters, saved without its rows and effects."""

    waic, dic, p_waic, p_dic = map(_number, _NUMBERS)
    fixed, hyper, modes, prior_sensitivity = map(_table, _TABLES)

    _state: StateWithoutRows

    @property
    def _findings(self) -> Record:
        return self._state.record["findings"]

    @property
    def notes(self) -> list[str]:
        return list(self._findings["notes"])

    def summary(self) -> Summary:
        saved = self._findings["summary"]
        return Summary(saved["title"], [_section(section) for section in saved["sections"]])


def posterior_findings(posterior: Posterior) -> Record:
    state = state_of(posterior)
    summary, target = posterior.summary(), state.target
    sections = [_section_record(section) for section in summary.sections]
    coefficients = []
    if isinstance(target, LinearTarget):
        rules = state.nodes, state.condensed(_COARSE_WORK, _COARSE)
        coefficients = [coefficients_record(target, nodes) for nodes in rules]
    return {
        **{name: getattr(posterior, name) for name in _NUMBERS},
        **{name: table_record(getattr(posterior, name)) for name in _TABLES},
        "coefficients": coefficients,
        "notes": posterior.notes,
        "summary": {"title": summary.title, "sections": sections},
    }


def _section_record(x: Section) -> Record:
    table = None if x.table is None else table_record(x.table)
    return {"title": x.title, "facts": x.facts, "table": table, "notes": x.notes}


def _section(x: Record) -> Section:
    table = x["table"] and restored_table(x["table"])
    return Section(x["title"], [tuple(fact) for fact in x["facts"]], table, x["notes"])
