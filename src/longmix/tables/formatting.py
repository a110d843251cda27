"""Numbers and labels as text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from longmix.arrays import Array

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_P_VALUES = ("p", "p_adjusted", "fdr")
_DEGREES = ("df", "num_df", "den_df")
_CRITERIA = ("loglik", "aic", "bic", "waic", "dic", "loo", "log_marginal_likelihood")
_LOCATIONS = ("estimate", "lower", "upper", "mean", "q2.5", "q50", "q97.5", "mode")


def number(value: float, digits: int = 4) -> str:
    """``value`` to ``digits`` figures."""
    return _rounded(value, digits - 1 - _order(value)) if value else "0"


def printable(label: object) -> str:
    """A user's label without the characters that a terminal would act on."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(label))


def formatted(table: pd.DataFrame) -> list[list[str]]:
    """Each column's cells as text, rounded as a reader wants them."""
    spread = next((table[name] for name in ("se", "sd") if name in table), None)
    return [_column(str(name), values, spread) for name, values in table.items()]


def _column(name: str, values: pd.Series, spread: pd.Series | None) -> list[str]:
    if not pd.api.types.is_float_dtype(values):
        return ["" if value is None or value is pd.NA else str(value) for value in values]
    numbers = values.to_numpy(float, na_value=np.nan)
    if name in _P_VALUES:
        return ["<0.0001" if p < 1e-4 else _rounded(p, 4) for p in numbers]
    if name in _DEGREES:
        texts = [_rounded(df, 1) for df in numbers]
        whole = all(text.endswith(".0") or "." not in text for text in texts)
        return [text.removesuffix(".0") for text in texts] if whole else texts
    if name in _CRITERIA or name == "statistic":
        return [_rounded(x, 2) if abs(x) < 1e12 else number(x) for x in numbers]
    if name in (*_LOCATIONS, "se", "sd") and spread is not None:
        errors = spread.to_numpy(float, na_value=np.nan)
        sizes = np.where(errors > 0, errors, numbers)
    elif (np.isnan(numbers) | (numbers == np.round(numbers))).all() and name != "variance":
        return [_rounded(x, 0) for x in numbers]
    else:
        sizes = numbers
    return [_rounded(x, places) for x, places in zip(numbers, _decimals(sizes), strict=True)]


def _decimals(sizes: Array) -> list[int]:
    """Decimal places that show four figures of each size, shared by all where they are alike."""
    own = [3 - _order(size) for size in sizes]
    telling = [places for places, size in zip(own, sizes, strict=True) if 0 < abs(size) < np.inf]
    if not telling or max(telling) - min(telling) > 3:
        return own
    return [max(min(telling), max(telling) - 1)] * len(own)


def _order(value: float) -> int:
    return int(np.floor(np.log10(abs(value)))) if 0 < abs(value) < np.inf else 0


def _rounded(value: float, places: int) -> str:
    if not np.isfinite(value):
        return "" if np.isnan(value) else str(float(value))
    if -4 < places < 9 and abs(value) < 1e15:
        return f"{value:z.{max(places, 0)}f}"
    return f"{value:.{min(max(_order(value) + places, 1), 14)}e}" if value else "0"


def plain(value: Any) -> Any:
    """Tables, series and NumPy numbers as dicts and Python's own, with None for NaN and inf."""
    if isinstance(value, pd.DataFrame):
        if isinstance(value.index, pd.RangeIndex):
            return plain(value.to_dict("records"))
        # Older versions of pandas give no records for rows without columns.
        records = value.to_dict("records") or [{}] * len(value)
        return plain(dict(zip(value.index, records, strict=True)))
    if isinstance(value, pd.Series | dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, float | np.floating):
        return float(value) if np.isfinite(value) else None
    value = value.item() if isinstance(value, np.integer | np.bool_) else value
    return value if value is None or isinstance(value, int | str) else str(value)
