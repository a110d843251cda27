"""A model's result with the tables that were asked of it, to the terminal and to files."""

from collections.abc import Callable
from functools import cache
from typing import Any

from longmix.cli.models import Tables
from longmix.cli.outputs import Keeping, Printing
from longmix.cli.terminal import with_flags
from longmix.cli.values import given

_TITLES = {
    "anova": "Tests of terms",
    "test": "Test",
    "intervals": "Confidence intervals",
    "emmeans": "Marginal means",
    "contrasts": "Contrasts",
}


def present_fit(
    data: str,
    result: Callable[[], Any],
    asked: Tables,
    method: dict[str, Any],
    printing: Printing,
    keeping: Keeping,
) -> None:
    def values() -> dict[str, Any]:
        table = result().coef_table(**method)
        return result().to_dict() | {"se": table["se"], "coefficients": table}

    own: Tables = {
        "coefficients": lambda: result().coef_table(**method),
        "parameters": lambda: result().parameters,
    }
    present(data, result, own, asked, method, values, printing, keeping)


def present(
    data: str,
    result: Callable[[], Any],
    own: Tables,
    asked: Tables,
    method: dict[str, Any],
    values: Callable[[], dict[str, Any]],
    printing: Printing,
    keeping: Keeping,
) -> None:
    """Check the outputs, and only then fit. ``own`` tables are in the summary; ``asked`` follow."""
    printing.check(data, [*own, *asked], keeping.report, keeping.save)
    asked = {name: cache(table) for name, table in asked.items()}
    titled = {_TITLES[name]: table() for name, table in asked.items()}
    keeping.keep(result(), **method, **given(tables=titled or None))
    printing.deliver(
        own | asked,
        lambda: "\n\n".join(
            [str(result().summary(**method)), *map(table_text, titled, titled.values())]
        ),
        lambda: values() | {name: _records(table()) for name, table in asked.items()},
    )


def _records(table: Any) -> Any:
    """A table whose rows have several labels, as a list of rows: JSON's keys are single strings."""
    from longmix.io.writing import flatten

    return flatten(table) if table.index.nlevels > 1 else table


def table_text(title: str, table: Any) -> str:
    from longmix.tables import Section

    notes = [with_flags(note) for note in table.attrs.get("notes", ())]
    return Section(title, table=table, notes=notes).text()
