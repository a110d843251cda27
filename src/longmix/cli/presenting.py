"""A model's result with the tables that were asked of it, to the terminal and to files."""

from collections.abc import Callable
from typing import Any

from longmix.cli.models import Tables, Tests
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


def present(
    data: str,
    fitting: Callable[[], Any],
    own: Tables,
    asked: Tables,
    method: dict[str, Any],
    printing: Printing,
    keeping: Keeping,
) -> None:
    """Check the outputs, and only then fit. ``own`` tables are in the summary; ``asked`` follow."""
    printing.check(data, [*own, *asked], keeping.report, keeping.save)
    result = fitting()
    tables = {name: make(result) for name, make in (own | asked).items()}
    titled = {_TITLES[name]: tables[name] for name in asked}
    keeping.keep(result, **method, **given(tables=titled or None))

    def text() -> str:
        return "\n\n".join(
            [str(result.summary(**method)), *map(table_text, titled, titled.values())]
        )

    def values() -> dict[str, Any]:
        found = {"loglik": None} | result.to_dict()
        if "coefficients" in own:
            found["coefficients"] = tables["coefficients"]
            if any(method.get(name) for name in ("df", "vcov")):
                found["se"] = tables["coefficients"]["se"]
        found |= {name: _records(tables[name]) for name in asked}
        notes = {name: table.attrs.get("notes", ()) for name, table in tables.items()}
        return found | {"table_notes": notes}

    printing.deliver(tables, text, values)


def present_fit(
    data: str,
    fitting: Callable[[], Any],
    asked: Tables,
    tests: Tests,
    printing: Printing,
    keeping: Keeping,
) -> None:
    own: Tables = {
        "coefficients": lambda fit: fit.coef_table(**tests.method()),
        "parameters": lambda fit: fit.parameters,
    }
    present(data, fitting, own, asked, tests.method(), printing, keeping)


def _records(table: Any) -> Any:
    """A table whose rows have several labels, as a list of rows: JSON's keys are single strings."""
    from longmix.io.writing import flatten

    return flatten(table) if table.index.nlevels > 1 else table


def table_text(title: str, table: Any) -> str:
    from longmix.tables import Section

    notes = [with_flags(note) for note in table.attrs.get("notes", ())]
    return Section(title, table=table, notes=notes).text()
