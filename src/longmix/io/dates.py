"""Dates in their usual spellings, without guessing between day-first and month-first."""

from typing import NoReturn

import pandas as pd
import pyarrow.compute as pc

from longmix.errors import DataError
from longmix.io.grid import SAMPLE, Grid

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_NUMERIC = rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
_NAMED = rf"{_DAY}[-/. ]*{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_ZONE = r" ?(?:z|utc|[-+]\d\d(?::?\d\d)?)"
_DATE = (
    rf"(?i)^(?P<date>{_YEAR_FIRST}|{_NUMERIC}|{_NAMED})"
    rf"(?:(?:,? |[t:])(?P<clock>{_CLOCK})(?P<zone>{_ZONE})?)?$"
)
_UNAMBIGUOUS = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y")
_ORDERS = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p")


def as_dates(column: Grid, labels: pd.Series, dayfirst: bool | None) -> pd.Series | None:
    """A column's distinct ``labels`` as dates, or None if most do not look like dates."""
    if 2 * labels[:SAMPLE].str.match(_DATE).sum() <= len(labels[:SAMPLE]):
        return None
    found = pc.extract_regex(pc.cast(labels.tolist(), "string"), _DATE)
    if found.null_count:
        _refuse(column, labels[found.is_null().to_pandas()])
    dates, clocks, zones = (found.field(part).to_pandas() for part in ("date", "clock", "zone"))
    codes, distinct = pd.factorize(dates)
    examples = labels[~dates.duplicated()].reset_index(drop=True)
    days = _days(column, pd.Series(distinct, dtype=object), examples, dayfirst)
    moments = days.take(codes).reset_index(drop=True) + _clocks(clocks)
    if moments.hasnans:
        _refuse(column, labels[moments.isna()])
    if (zones == "").all():
        return moments
    return (moments - _offsets(zones)).dt.tz_localize("UTC")


def _days(column: Grid, dates: pd.Series, labels: pd.Series, dayfirst: bool | None) -> pd.Series:
    # "3rd January 2020", "03JAN2020" and "3-Jan-2020" all become "3 jan 2020".
    bare = dates.str.lower().str.replace(r"(?<=\d)(st|nd|rd|th)", "", regex=True)
    words = bare.str.findall(r"\d+|(?<![a-z])[a-z]{3}").str.join(" ")
    numeric = dates.str.fullmatch(_NUMERIC).astype(bool)
    days = _parse(words.where(~numeric), _UNAMBIGUOUS)
    if not numeric.any():
        return days
    readings = {first: _parse(words[numeric], formats) for first, formats in _ORDERS.items()}
    if dayfirst is None:
        dayfirst = _order(column, readings, labels, mixed=not numeric.all())
        _check_year_last(column, dates, readings[dayfirst], labels)
    return days.fillna(readings[dayfirst])


def _order(column: Grid, readings: dict[bool, pd.Series], labels: pd.Series, mixed: bool) -> bool:
    """Whether the day comes first, where only one order makes every date a date."""
    by_day, by_month = readings[True], readings[False]
    remedy = "Say which with dayfirst= (--dayfirst or --monthfirst)."
    only_day, only_month = by_day.notna() & by_month.isna(), by_month.notna() & by_day.isna()
    if only_day.any() and only_month.any():
        first, second = (column.locate(labels[only.idxmax()]) for only in (only_day, only_month))
        raise DataError(
            f"{column.name!r} has the day first in {first} and the month first in {second}. "
            "Write every date the same way."
        )
    if mixed:
        # A spreadsheet that expected the other order swaps the dates it can, and leaves the rest.
        raise DataError(
            f"{column.name!r} mixes {column.locate(labels[by_day.index[0]])} with dates written "
            "another way, which a spreadsheet may have read with day and month swapped. Check "
            "those, then state this one's order with dayfirst= (--dayfirst or --monthfirst)."
        )
    doubtful = by_day.notna() & by_month.notna() & (by_day != by_month)
    if doubtful.any() and not (only_day.any() or only_month.any()):
        raise DataError(
            f"The dates in {column.name!r}, such as {column.locate(labels[doubtful.idxmax()])}, "
            f"could be day-first or month-first. {remedy}"
        )
    return not only_month.any()


def _check_year_last(column: Grid, dates: pd.Series, days: pd.Series, labels: pd.Series) -> None:
    """Refuse 24-01-15 where every date could start with its year.

    That is rare with slashes or dots, which are doubted only if it draws the dates together.
    """
    short = dates.where(dates.str.fullmatch(r"\d\d\D\d\d\D\d\d").astype(bool))
    if short.hasnans:
        return
    by_year = _parse(short.str.replace(r"\D", " ", regex=True), ("%y %m %d",))
    if by_year.hasnans or (by_year == days).all():
        return
    if "-" in dates[0] or by_year.max() - by_year.min() < days.max() - days.min():
        raise DataError(
            f"The dates in {column.name!r}, such as {column.locate(labels[0])}, could start or end "
            "with the year. Write years in four digits, or if they come last, state the order "
            "with dayfirst= (--dayfirst or --monthfirst)."
        )


def _clocks(clocks: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(clocks.str.replace(" ", "").replace("", "0:00"))
    moments = _parse(pd.Series(distinct, dtype=object), _CLOCKS)
    return (moments - moments.dt.normalize()).take(codes).reset_index(drop=True)


def _offsets(zones: pd.Series) -> pd.Series:
    def minutes(zone: str) -> int:
        digits = "".join(filter(str.isdigit, zone)).ljust(4, "0")
        return (60 * int(digits[:2]) + int(digits[2:])) * (-1 if "-" in zone else 1)

    return pd.to_timedelta(zones.map({zone: minutes(zone) for zone in zones.unique()}), unit="min")


def _parse(texts: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    """Each text by the first format that fits it, and missing if none does."""
    moments = pd.Series(pd.NaT, index=texts.index, dtype="datetime64[us]")
    for format in formats:
        left = texts[moments.isna()].dropna()
        found = pd.to_datetime(left, format=format, errors="coerce")
        moments = moments.fillna(found.dt.as_unit("us"))
    return moments


def _refuse(column: Grid, labels: pd.Series) -> NoReturn:
    raise DataError(
        f"{column.name!r} holds dates, but {column.locate(labels.iloc[0])} is not one. Correct it, "
        "read it as missing with na= (--na), or keep the column as typed with text= (--text)."
    )
