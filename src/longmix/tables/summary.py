"""A summary: titled sections of facts, tables and notes, as text or HTML."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd
from rich.cells import cell_len

from longmix.tables.formatting import formatted, printable

_WIDTH = 88


@dataclass(frozen=True, eq=False)
class Section:
    title: str = ""
    facts: Sequence[tuple[str, str]] = ()
    table: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def text(self) -> str:
        lines = [printable(self.title)] if self.title else []
        width = max((cell_len(name) for name, _ in self.facts), default=0) + 2
        for name, value in self.facts:
            lines += wrapped(value, "  " + _padded(printable(name), width, False))
        if self.table is not None:
            lines += ["  " + line for line in table_lines(self.table)]
        for note in self.notes:
            lines += wrapped(note, "  - " if self.table is None and not self.facts else "  ")
        return "\n".join(lines)

    def html(self) -> str:
        parts = [f"<h4>{escape(self.title)}</h4>"] if self.title else []
        if self.facts:
            cell = '<{0} style="text-align:left">{1}</{0}>'.format
            rows = (
                f"<tr>{cell('th', escape(k))}{cell('td', escape(v))}</tr>" for k, v in self.facts
            )
            parts.append(f'<table class="facts">{"".join(rows)}</table>')
        if self.table is not None:
            parts.append(table_html(self.table))
        parts += [f'<p class="note">{escape(note)}</p>' for note in self.notes]
        return "\n".join(parts)


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Prints as plain text, and shows as HTML in a notebook."""

    title: str
    sections: Sequence[Section]

    def __repr__(self) -> str:
        return "\n\n".join([printable(self.title), *(section.text() for section in self.sections)])

    def _repr_html_(self) -> str:
        body = "\n".join(section.html() for section in self.sections)
        return in_notebook(f"<h3>{escape(self.title)}</h3>\n{body}")


class Summarised(ABC):
    """A result that shows as its summary, in a terminal and in a notebook."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def in_notebook(html: str) -> str:
    """Wrap HTML in the classes that keep a notebook from reading dollar signs as mathematics."""
    return f'<div class="longmix tex2jax_ignore mathjax_ignore">{html}</div>'


def table_lines(table: pd.DataFrame) -> list[str]:
    """Aligned rows of text: labels to the left, numbers to the right."""
    columns = []
    for texts, numeric in _columns(table):
        cells = [printable(text) for text in texts]
        width = max(map(cell_len, cells))
        columns.append([_padded(cell, width, numeric) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def table_html(table: pd.DataFrame) -> str:
    columns = _columns(table)
    sides = ["right" if numeric else "left" for _, numeric in columns]

    def row(cells: Sequence[str], tag: str) -> str:
        pairs = zip(cells, sides, strict=True)
        inner = "".join(
            f'<{tag} style="text-align:{side}">{escape(c)}</{tag}>' for c, side in pairs
        )
        return f"<tr>{inner}</tr>"

    head, *body = list(zip(*(texts for texts, _ in columns), strict=True)) or [()]
    rows = "\n".join(row(cells, "td") for cells in body)
    return (
        f'<table class="numbers"><thead>{row(head, "th")}</thead><tbody>\n{rows}\n</tbody></table>'
    )


def _columns(table: pd.DataFrame) -> list[tuple[list[str], bool]]:
    """Each column's heading and cells, the index first, and whether it holds numbers."""
    index = table.index
    plain = isinstance(index, pd.RangeIndex) and index.name is None and "of_rows" not in table.attrs
    columns = [
        (["" if name is None else str(name), *map(str, index.get_level_values(level))], False)
        for level, name in enumerate([] if plain else index.names)
    ]
    for (name, dtype), texts in zip(table.dtypes.items(), formatted(table), strict=True):
        heading = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
        columns.append(([heading, *texts], pd.api.types.is_numeric_dtype(dtype)))
    return columns


def _padded(text: str, width: int, right: bool) -> str:
    space = " " * (width - cell_len(text))
    return space + text if right else text + space


def wrapped(text: str, lead: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * cell_len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
