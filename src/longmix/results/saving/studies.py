"""The results of ``lx.fit_many`` and ``lx.power`` as records for a file, and back."""

from collections import Counter

import numpy as np

from longmix.errors import ROW_PHRASE
from longmix.results.studies.many_fits import Fits, ManyFits
from longmix.results.studies.power_curve import Power, Tally
from longmix.storage.archive import Record
from longmix.storage.designs import check_anonymous, restored_spec, spec_record

_ARRAYS = ("places", "coef", "se", "df", "p", "parameters", "loglik", "nobs", "singular")
_COUNTS = ("studies", "fitted", "rejected", "singular", "rows")


def many_record(many: ManyFits, rows: bool) -> Record:
    if not rows:
        check_anonymous(many.named_units, "a file")
    return {
        "model": spec_record(many.spec),
        "formula": many.formula,
        "responses": many.responses.tolist(),
        "fits": [_fits_record(fits) for fits in many.batches],
        "errors": [[place, _reason(text, rows)] for place, text in sorted(many.failures.items())],
        "warnings": many.warnings,
        "named_units": many.named_units,
    }


def restored_many(x: Record) -> ManyFits:
    spec, fits = restored_spec(x["model"]), [_fits(fits) for fits in x["fits"]]
    errors, named = dict(x["errors"]), x.get("named_units")
    return ManyFits(x["formula"], spec, x["responses"], fits, errors, x["warnings"], named)


def power_record(power: Power, rows: bool) -> Record:
    sizes = zip(power.sizes, power.tallies, strict=True)
    return {
        "model": spec_record(power.spec),
        "hypothesis": power.hypothesis,
        "effect": power.effect,
        "alpha": float(power.alpha),
        "alternative": power.alternative,
        "target": float(power.target),
        "size_step": power.size_step,
        "sizes": [{"units": units, **_tally_record(tally, rows)} for units, tally in sizes],
    }


def restored_power(x: Record) -> Power:
    return Power(
        spec=restored_spec(x["model"]),
        test=x["hypothesis"],
        effect=x["effect"],
        alpha=x["alpha"],
        alternative=x["alternative"],
        target=x["target"],
        size_step=x["size_step"],
        sizes=[size["units"] for size in x["sizes"]],
        tallies=[_tally(size) for size in x["sizes"]],
    )


def _reason(text: str, rows: bool) -> str:
    """A message may quote a row's values, and its index, which may be another column."""
    if not rows:
        return "The reason was not saved, since it may quote the data."
    start, quoting, _ = text.partition(ROW_PHRASE)
    return f"{start}one row." if quoting else text


def _fits_record(fits: Fits) -> Record:
    return {
        "terms": fits.terms,
        "parameter_names": fits.parameter_names,
        **{name: np.asarray(getattr(fits, name)) for name in _ARRAYS},
        "note": fits.note,
        "description": fits.inference,
    }


def _fits(x: Record) -> Fits:
    return Fits(
        terms=tuple(x["terms"]),
        parameter_names=tuple(x["parameter_names"]),
        **{name: x[name] for name in _ARRAYS},
        note=x["note"],
        inference=x["description"],
    )


def _tally_record(tally: Tally, rows: bool) -> Record:
    failures = Counter(_reason(text, rows) for text in tally.reasons)
    counts = {name: getattr(tally, name) for name in _COUNTS}
    return counts | {"failures": list(failures.items()), "description": tally.inference}


def _tally(x: Record) -> Tally:
    reasons = tuple(Counter(dict(x["failures"])).elements())
    return Tally(**{name: x[name] for name in _COUNTS}, reasons=reasons, inference=x["description"])
