"""Sets of options that several commands share, and help that shows them under headings."""

import inspect
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

import typer
from typer.core import TyperCommand

from longmix.errors import ModelError, listing

Text = str | None
Texts = list[str] | None


def option(heading: str, metavar: str, help: str) -> Any:
    """An option that is named for its parameter. A ``metavar`` such as --json makes a switch."""
    flags, shown = ([metavar], None) if metavar.startswith("--") else ([], metavar)
    return typer.Option(
        *flags, metavar=shown, help=help, rich_help_panel=heading, show_default=False
    )


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """``command``, with each parameter that is a dataclass replaced by that class's fields."""
    declared = inspect.signature(command).parameters
    sets: dict[str, Any] = {
        name: p.annotation for name, p in declared.items() if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(kind).parameters for name, kind in sets.items()}
    flat = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in declared
        for parameter in (fields[name].values() if name in sets else [declared[name]])
    ]

    @wraps(command)
    def run(**values: Any) -> None:
        for name, kind in sets.items():
            values[name] = kind(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


class Command(TyperCommand):
    """A command whose plain help groups its options, and which explains words left over."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True
        if extra := super().parse_args(ctx, args):
            raise ModelError(
                f"Nothing takes {listing(map(repr, extra), 3)}. Put quotes around a formula, a "
                "pattern or a name with spaces, and repeat an option for each of its values. "
                "A switch such as --json takes no value."
            )
        return []

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        # Some versions of Typer put braces around a required argument, which invites typing them.
        return [re.sub("[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Help"
            heading = getattr(parameter, "rich_help_panel", None)
            if record := parameter.get_help_record(ctx):
                key = heading if isinstance(heading, str) else usual
                sections.setdefault(key, []).append((record[0].replace(" <str>", ""), record[1]))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
