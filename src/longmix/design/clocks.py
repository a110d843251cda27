"""Times in a zone as plain times."""

from datetime import UTC, tzinfo

import pandas as pd

Clocks = dict[str, tzinfo | None]
"""For each column of times, the zone whose clocks give its values; None if it has no zone."""


def clock_of(times: pd.Series) -> tzinfo | None:
    """UTC, but local midnights are dates, a whole day apart even where the clocks change."""
    index = pd.DatetimeIndex(times)
    return index.tz if index.tz is None or index.tz_localize(None).dropna().is_normalized else UTC


def by_clock(times: pd.Series, zone: tzinfo | None) -> pd.Series:
    """What the clocks of ``zone``, or else their own, show at times that have a zone."""
    typed = times.infer_objects()
    if typed.dtype.kind != "M" or (index := pd.DatetimeIndex(typed)).tz is None:
        return times
    return pd.Series(index.tz_convert(zone or index.tz).tz_localize(None), times.index)
