"""The model as it was typed, with its rows or else with what it learnt from them."""

from dataclasses import replace

import numpy as np

from longmix.covariance import Block, Residual
from longmix.design import Design, Spec, build
from longmix.design.clocks import Clocks
from longmix.design.table import label_text
from longmix.errors import ModelError
from longmix.likelihood.marginal.blocks import CutPoints, Dispersion, Inflation
from longmix.likelihood.model import Model, residual_block, term_blocks
from longmix.storage.absent import DesignWithoutRows, NoChunks
from longmix.storage.archive import Record
from longmix.storage.codings import coding_record, restored_coding
from longmix.storage.rows import restored_rows, rows_record
from longmix.storage.tables import restored_zone, zone_record

_TYPED = (
    "formula",
    "family",
    "link",
    "residual",
    "dispersion",
    "zero_inflation",
    "weights",
    "probability_weights",
)


def spec_record(spec: Spec) -> Record:
    event = None if spec.event is None else label_text(spec.event)
    return {name: getattr(spec, name) for name in _TYPED} | {"event": event}


def restored_spec(record: Record) -> Spec:
    return Spec(**{name: record[name] for name in (*_TYPED, "event")})


def design_record(model: Model, design: Design, rows: bool) -> Record:
    """The entries ``model`` and ``data``, and then ``rows``, or ``coding`` and ``scales``."""
    coding = design.coding
    record: Record = {
        "model": spec_record(coding.spec),
        "data": {
            "rows_used": design.nobs,
            "rows_dropped": design.dropped_rows,
            "units_dropped": list(design.dropped_units.items()),
            "notes": design.notes,
            "warnings": design.warnings,
        },
    }
    if coding.clocks:
        record["data"]["clocks"] = [
            (name, x and zone_record(x)) for name, x in coding.clocks.items()
        ]
    if rows:
        assert design.source is not None
        return record | {"rows": rows_record(design.source, coding)}
    check_anonymous(coding.named_units, "a file")
    return record | {"coding": coding_record(coding, design.nobs), "scales": _scales_record(model)}


def check_anonymous(units: str | None, what: str) -> None:
    """Refuse to make ``what`` without rows, if the labels of ``units`` would be in it even so."""
    if units:
        raise ModelError(
            f"This model has a parameter for each level of {units}, so its tables name "
            f"the units, which {what} without rows must not. Relabel them, and keep the rows."
        )


def restored_design(record: Record) -> Design:
    spec, data = restored_spec(record["model"]), record["data"]
    remarks: Record = {"notes": tuple(data["notes"]), "warnings": tuple(data["warnings"])}
    zones = data.get("clocks", ())
    clocks: Clocks = {name: None if zone is None else restored_zone(zone) for name, zone in zones}
    if "rows" in record:
        design = build(spec, restored_rows(record["rows"]))
        coding = replace(design.coding, clocks=clocks)
        return replace(design, coding=coding, **remarks)
    counts = data["rows_used"], data["rows_dropped"], dict(data["units_dropped"])
    coding = replace(restored_coding(spec, record["coding"]), clocks=clocks)
    return DesignWithoutRows(coding, NoChunks(), *counts, **remarks)


def model_without_rows(design: Design, record: Record) -> Model:
    """A model in the file's own scales."""
    coding, x = design.coding, record["scales"]
    family = coding.spec.response_family
    categories, scale, others = coding.response.categories, x["scale"], list[Block]()
    if "weight" in x:
        others.append(residual_block(coding, scale, x["weight"]))
    if "log_dispersion" in x:
        # The typical response only decides what is on a boundary, which the file records.
        others.append(Dispersion(family, coding.dispersion, x["log_dispersion"], 1.0))
    if "cut_points" in x:
        others.append(CutPoints(categories, np.array(x["cut_points"])))
    if family.inflated:
        others.append(Inflation(coding.zero_inflation))
    terms = term_blocks(coding, scale, family.mean_labels(categories))
    return Model(coding, family, terms, tuple(others), scale)


def _scales_record(model: Model) -> Record:
    """Typical values, about which parameters are measured and default priors are centred."""
    scales: Record = {"scale": model.scale}
    for block in model.others:
        match block:
            case Residual():
                scales["weight"] = block.typical_weight
            case Dispersion():
                scales["log_dispersion"] = block.shift[0]
            case CutPoints():
                scales["cut_points"] = block.typical.tolist()
    return scales
