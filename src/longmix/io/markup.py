"""Tables as Markdown and LaTeX, in which every label stays text."""

import re

import pandas as pd

_MARKDOWN = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {mark: f"\\{mark}" for mark in "\\`*_[]|$~"}
)
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, either would be read as part of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)


def to_markdown(table: pd.DataFrame) -> str:
    """A pipe table of the columns, with numbers to four significant digits, and its notes."""
    header, *body = _cells(table, _MARKDOWN)
    rule = ["--:" if right else ":--" for right in _numeric(table)]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])
    return lines + "".join(f"\n{markdown_text(note)}\n" for note in table.attrs.get("notes", ()))


def to_latex(table: pd.DataFrame) -> str:
    """A ``tabular`` of the columns that needs no package, with its notes as comments."""
    header, *body = (" & ".join(row) + r" \\" for row in _cells(table, _LATEX))
    sides = "".join("r" if right else "l" for right in _numeric(table))
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    notes = (f"% {_text(note)}" for note in table.attrs.get("notes", ()))
    return "\n".join([*lines, r"\end{tabular}", *notes, ""])


def markdown_text(text: str) -> str:
    return _text(text).translate(_MARKDOWN)


def latex_text(text: str) -> str:
    return _text(text).translate(_LATEX)


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _cells(table: pd.DataFrame, escapes: dict[int, str]) -> list[list[str]]:
    rows = [table.columns, *table.itertuples(index=False, name=None)]
    return [[_text(value).translate(escapes) for value in row] for row in rows]


def _text(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(value))
