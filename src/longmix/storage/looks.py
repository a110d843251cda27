"""The tables of a first look, with or without the visits behind them."""

from typing import Any

import numpy as np
import pandas as pd

from longmix.errors import ModelError
from longmix.exploration import FirstLook
from longmix.exploration.visits import Visits
from longmix.storage.archive import Record
from longmix.storage.tables import index_record, restored_index, restored_table, table_record

FEWEST_UNITS = 3
"""Without rows, a mean or covariance of fewer is blank: it would give their responses away."""

_NAMES = ("response", "index", "unit", "by")
_TABLES = (
    "groups",
    "attendance",
    "patterns",
    "means",
    "covariance",
    "correlation",
    "pairs",
    "variogram",
)


def look_record(look: FirstLook, rows: bool) -> Record:
    if not rows:
        check_groups(look, "a file")
    tables = {name: getattr(look, name) for name in _TABLES} | ({} if rows else _blanked(look))
    visits = look.visits
    record = {
        "columns": {name: getattr(look, name) for name in _NAMES},
        "tables": {name: table_record(table) for name, table in tables.items()},
        "spacing": list(look.spacing.items()),
        "variance": look.variance,
        "repeats": look.repeats,
        "occasions": index_record(visits.occasions),
        "groups": index_record(visits.groups),
        "scheduled": bool(visits.scheduled),
        "time_labels": visits.time_labels,
        "time_unit": visits.time_unit,
        "notes": visits.notes,
    }
    return record | ({"rows": _rows_record(visits)} if rows else {"findings": _findings(look)})


def look_fields(record: Record) -> dict[str, Any]:
    """The arguments of a ``FirstLook``."""
    visits = Visits(
        **(_rows(record["rows"]) if "rows" in record else _no_rows(record["findings"])),
        occasions=restored_index(record["occasions"]),
        groups=restored_index(record["groups"]),
        scheduled=record["scheduled"],
        notes=tuple(record["notes"]),
        time_labels=tuple(record["time_labels"]),
        time_unit=record["time_unit"],
    )
    return {
        **{name: record["columns"][name] for name in _NAMES},
        **{name: restored_table(record["tables"][name]) for name in _TABLES},
        "visits": visits,
        "spacing": pd.Series(dict(record["spacing"]), dtype=float),
        "variance": record["variance"],
        "repeats": record["repeats"],
    }


def check_groups(look: FirstLook, what: str) -> None:
    """Refuse to make ``what`` without rows, if the groups' labels all but name the units."""
    if look.by is not None and 2 * len(look.visits.groups) > look.n_units:
        raise ModelError(
            f"The groups of {look.by} all but name the units, which {what} without rows must not. "
            "Choose larger groups with by=, or keep the rows."
        )


def blanked_means(look: FirstLook) -> pd.DataFrame:
    """The table of means, less those of too few units."""
    few = look.means["units"] < FEWEST_UNITS
    hidden = {name: look.means[name].mask(few) for name in ("mean", "sd", "se", "lower", "upper")}
    return look.means.assign(**hidden)


def _blanked(look: FirstLook) -> dict[str, pd.DataFrame]:
    rare = look.pairs < FEWEST_UNITS
    return {"means": blanked_means(look), "covariance": look.covariance.mask(rare)}


def _rows_record(visits: Visits) -> Record:
    return {
        "unit": visits.unit.astype(np.uint32),
        "occasion": visits.occasion.astype(np.uint16),
        "time": visits.time,
        "response": visits.y,
        "units": index_record(visits.units),
        "unit_groups": visits.group_of_unit.astype(np.uint16),
    }


def _rows(x: Record) -> dict[str, Any]:
    return {
        "unit": x["unit"].astype(np.intp),
        "occasion": x["occasion"].astype(np.intp),
        "time": x["time"],
        "y": x["response"],
        "units": restored_index(x["units"]),
        "group_of_unit": x["unit_groups"].astype(np.intp),
    }


def _findings(look: FirstLook) -> Record:
    ends = pd.Series(look.visits.time).groupby(look.visits.occasion).agg(["min", "max"])
    return {
        "units": look.n_units,
        "responses": look.nobs,
        "balanced": look.balanced,
        "equally_spaced": look.equally_spaced,
        "occasions_seen": ends.index.tolist(),
        "first_and_last_times": ends.to_numpy(),
    }


def _no_rows(x: Record) -> dict[str, Any]:
    """No units or responses, and of each occasion only the ends, from which axes are drawn."""
    nobody = np.zeros(0, np.intp)
    return {
        "unit": nobody,
        "occasion": np.repeat(np.array(x["occasions_seen"], np.intp), 2),
        "time": x["first_and_last_times"].ravel(),
        "y": np.zeros(0),
        "units": pd.Index([]),
        "group_of_unit": nobody,
    }
