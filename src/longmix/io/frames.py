"""Tables that users pass in, and the columns that they name."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from longmix.errors import DataError, suggestion
from longmix.io.wide_names import wide_hint

Names = str | Iterable[str] | None
ROW_NUMBERS = "__index_level_"
"""How the name starts under which pandas stores a filtered table's row numbers."""


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow table, or a dict of arrays, as a pandas table."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=False)
        for place, dtype in enumerate(data.dtypes):
            if isinstance(dtype, pd.ArrowDtype):
                frame.isetitem(place, as_column(data.iloc[:, place]))
        return frame
    if is_arrow_table(data):
        frame = from_arrow(data)
        return frame.loc[:, [not name.startswith(ROW_NUMBERS) for name in frame]]
    if not isinstance(data, Mapping):
        raise DataError(
            "The data must be a pandas, polars or Arrow table, or a dict of arrays, "
            f"not a {type(data).__name__}. lx.read(path) reads a file."
        )
    try:
        return pd.DataFrame({name: as_column(values) for name, values in data.items()})
    except (ValueError, TypeError) as error:
        raise DataError(f"The data's columns do not make a table: {error}.") from error


def is_arrow_table(data: Any) -> bool:
    """Whether the data are a table of Arrow columns, as those of polars are."""
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "select")


def from_arrow(data: Any) -> pd.DataFrame:
    """A polars or Arrow table, where a gap does not turn integers into floats."""
    import pyarrow as pa

    if hasattr(data, "to_arrow"):
        # Older versions of polars leave no mark on the Arrow columns.
        loose = [name for name, kind in data.schema.items() if str(kind).startswith("Categorical")]
        data = data.cast(dict.fromkeys(loose, str)).to_arrow()
    table = without_accidental_order(pa.table(data)).replace_schema_metadata()
    for place, kind in enumerate(table.schema.types):
        # Older versions of Arrow cannot give pandas the unsigned codes of a polars Enum.
        if pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type):
            signed = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
            table = table.set_column(place, table.column_names[place], table[place].cast(signed))
    frame = table.to_pandas(date_as_object=False)
    for place, values in enumerate(table.columns):
        if values.null_count and pa.types.is_integer(values.type):
            frame.isetitem(place, pd.arrays.ArrowExtensionArray(values))
    return frame


def without_accidental_order(table: Any) -> Any:
    """An Arrow table with each polars Categorical as text.

    Its order is that in which the labels were met, whereas an Enum's is meant.
    """
    for place, field in enumerate(table.schema):
        if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
            table = table.set_column(place, field.name, _as_text(table.column(place)))
    return table


def _as_text(values: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_dictionary(values.type):
        # Arrow cannot look labels up among string views.
        values = values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
    return values.cast(pa.large_string())


def as_column(values: Any) -> Any:
    """A polars or Arrow column as a series that keeps its categories. Others stay as they are."""
    library = type(values).__module__.partition(".")[0]
    if library == "polars" and hasattr(values, "to_frame"):
        return from_arrow(values.to_frame()).iloc[:, 0]
    wrapped = isinstance(values, pd.Series) and isinstance(values.dtype, pd.ArrowDtype)
    if not wrapped and not (library == "pyarrow" and hasattr(values, "null_count")):
        return values
    import pyarrow as pa

    table = pa.table({"": values})
    kind = table.schema.types[0]
    if wrapped and not pa.types.is_dictionary(kind):
        return values
    # A column on its own has lost the mark of a polars Categorical, but not its type of index.
    if pa.types.is_dictionary(kind) and kind.index_type == pa.uint32() and not kind.ordered:
        table = pa.table({"": _as_text(table.column(0))})
    column = from_arrow(table).iloc[:, 0]
    return column.set_axis(values.index) if wrapped else column


def as_names(names: Names) -> list[str]:
    """No name, one or several, as a list without repeats."""
    if names is None:
        return []
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return list(dict.fromkeys(names if several else [names]))  # type: ignore[list-item]


def check_columns(columns: Iterable[Any], names: Iterable[str]) -> None:
    """Refuse any of ``names`` that is not the name of exactly one column."""
    known, wanted = Counter(columns), list(names)
    if missing := [name for name in wanted if name not in known]:
        advice = wide_hint(known, *missing) or suggestion(missing[0], known)
        raise DataError(f"The data have no column {missing[0]!r}. {advice}")
    for name in wanted:
        if known[name] > 1:
            raise DataError(f"Several columns are named {name!r}. Give each its own name.")
