"""Which units a plot shows."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Codes
from longmix.errors import ModelError, suggestion

# The usual and the greatest number of units, as lines and as panels.
_LINES, _MOST_LINES, _PANELS, _MOST_PANELS = 300, 100_000, 24, 120


def choose_units(
    labels: pd.Index, unit: Codes, group: Codes, wanted: Any, panels: bool = False
) -> tuple[Codes, str]:
    """The units' places, and a sentence if they are a sample.

    ``wanted`` is a count, a list of labels, or None for the usual count. ``unit`` and ``group``
    are each row's. A sample is the same at every call, and shares its size equally between groups.
    """
    usual, most = (_PANELS, _MOST_PANELS) if panels else (_LINES, _MOST_LINES)
    usual = max(usual, len(labels)) if len(labels) <= 30 else usual
    if wanted is None or (isinstance(wanted, Integral) and int(wanted) > 0):
        count = usual if wanted is None else int(wanted)
        groups = np.full(len(labels), -1)
        groups[unit] = group
        present = np.random.default_rng(0).permutation(np.flatnonzero(groups >= 0))
        turns = pd.Series(present).groupby(groups[present]).cumcount()
        chosen = np.sort(present[np.argsort(turns.to_numpy(), kind="stable")[:count]])
        note = f"A random sample of {len(chosen):,} of the {len(present):,} units is shown."
        note = note if len(chosen) < len(present) else ""
    else:
        chosen, note = _listed(labels, wanted), ""
    if len(chosen) > most:
        raise ModelError(f"This plot shows at most {most:,} units. Ask for fewer with units=.")
    return chosen, note


def _listed(labels: pd.Index, wanted: Any) -> Codes:
    if not pd.api.types.is_list_like(wanted) or not len(wanted := list(wanted)):
        raise ModelError(f"units={wanted!r} must be a count from 1, or a list of units' labels.")
    known = {str(label): place for place, label in enumerate(labels.tolist())}
    for label in wanted:
        if str(label) not in known:
            raise ModelError(
                f"{label!r} is not among the units of {labels.name}. "
                f"{suggestion(label, labels[:2000])}"
            )
    return np.array(list(dict.fromkeys(known[str(label)] for label in wanted)))
