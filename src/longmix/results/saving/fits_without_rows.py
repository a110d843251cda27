"""Fits that were saved without their rows, and what a file keeps for them in advance.

Each ``findings`` function works out what its state cannot, while the rows are still there.
"""

from dataclasses import dataclass

from longmix.arrays import Array
from longmix.inference.explained import Shares
from longmix.inference.methods import checked_methods
from longmix.inference.wald import Wald
from longmix.results.fits.state import FitState, GeeState
from longmix.storage.absent import needs_rows
from longmix.storage.archive import Record
from longmix.storage.methods import method_records, restored_wald
from longmix.storage.tables import restored_table, table_record
from longmix.tables import Table, noted


@dataclass(frozen=True, eq=False)
class FitWithoutRows(FitState):
    record: Record

    def wald(self, df: str | None = None, vcov: str | None = None) -> Wald:
        kept = self.record["findings"]["methods"]
        df, vcov = checked_methods(df, vcov, kept[0]["vcov"])
        for method in kept:
            if (method["df"], method["vcov"]) == (df, vcov):
                return restored_wald(self.estimate, method)
        asked = f"vcov={vcov!r}" if df is None else f"df={df!r} with vcov={vcov!r}"
        raise needs_rows(asked, "Leave out df= and vcov= for the default method.")

    @property
    def cut_points(self) -> tuple[tuple[str, ...], Array, Array]:
        x = self.record["findings"]["thresholds"]
        return super().cut_points if x is None else (x["labels"], x["values"], x["jacobian"])

    @property
    def shares(self) -> Shares:
        x = self.record["findings"]["variances"]
        return super().shares if x is None else Shares(x["fixed"], dict(x["random"]), x["residual"])

    @property
    def checks(self) -> list[str]:
        return self.record["findings"]["checks"]


class GeeWithoutRows(FitWithoutRows, GeeState):
    @property
    def parameters(self) -> Table:
        return noted(restored_table(self.record["findings"]["parameters"]))

    @property
    def criteria(self) -> tuple[float, float]:
        return self.record["findings"]["qic"], self.record["findings"]["cic"]

    @property
    def notes(self) -> list[str]:
        return self.record["findings"]["notes"]


def fit_findings(state: FitState) -> Record:
    found: Record = {"methods": method_records(state.estimate, state.wald()), "thresholds": None}
    if state.model.family.support == "ordinal":
        labels, values, J = state.cut_points
        found["thresholds"] = {"labels": labels, "values": values, "jacobian": J}
    if isinstance(state, GeeState):
        (qic, cic), parameters = state.criteria, table_record(state.parameters)
        return found | {"parameters": parameters, "qic": qic, "cic": cic, "notes": state.notes}
    variances = None
    if not state.model.means:
        x = state.shares
        variances = {"fixed": x.fixed, "random": list(x.random.items()), "residual": x.residual}
    return found | {"variances": variances, "checks": state.checks}
