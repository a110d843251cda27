"""A data frame that prints with the sentences that explain it."""

from os import PathLike
from typing import Any

import pandas as pd

from longmix.tables.formatting import printable
from longmix.tables.summary import Section, in_notebook, table_lines, wrapped

_MOST_ROWS = 60


class Table(pd.DataFrame):
    """An ordinary pandas table, shown rounded and with its ``notes`` beneath."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know of the table: its df method, adjustment or scale."""
        return self.attrs.get("notes", ())

    def of_rows(self) -> "Table":
        """Mark the index as the data's own, to be shown and saved even if it is only numbers."""
        self.attrs["of_rows"] = True
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table as CSV, TSV, Excel, Parquet, Markdown or LaTeX, by the path's suffix."""
        from longmix.io import write_table

        write_table(self, path)

    # pandas' own exports take their usual arguments, but here too a label stays text.

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        from longmix.io.writing import guarded

        return guarded(self).to_csv(*arguments, **options)

    def to_excel(self, excel_writer: Any, sheet_name: str = "Sheet1", **options: Any) -> None:
        from longmix.io import extras, write_whole, writing

        if isinstance(excel_writer, pd.ExcelWriter):
            writing.to_sheet(self, excel_writer, sheet_name, **options)
            return
        usual = "odf" if str(excel_writer).lower().endswith(".ods") else "openpyxl"
        if (engine := options.pop("engine", None) or usual) == "openpyxl":
            extras.require("openpyxl", "excel", "Writing an Excel workbook")
        if hasattr(excel_writer, "write"):
            excel_writer.write(writing.to_workbook(self, engine, sheet_name=sheet_name, **options))
            return
        with write_whole(excel_writer) as draft:
            draft.write_bytes(writing.to_workbook(self, engine, sheet_name=sheet_name, **options))

    def to_latex(self, buf: Any = None, **options: Any) -> str | None:
        from longmix.io import markup, writing

        if not options:
            return _delivered(markup.to_latex(writing.flatten(self)), buf)
        if options.pop("escape", True) is False:
            return super().to_latex(buf, escape=False, **options)
        columns = options.pop("columns", None)
        shown = writing.relabelled(
            self if columns is None else self[list(columns)], markup.latex_text
        )
        if isinstance(stated := options.get("formatters"), dict):
            names = {name: markup.latex_text(name) for name in stated if isinstance(name, str)}
            options["formatters"] = {names.get(name, name): how for name, how in stated.items()}
        return shown.to_latex(buf, escape=False, **options)

    def to_markdown(self, buf: Any = None, *, index: bool = True, **options: Any) -> str | None:
        from longmix.io import markup, writing

        if options:
            shown = writing.relabelled(self, markup.markdown_text)
            return shown.to_markdown(buf, index=index, **options)
        flat = writing.flatten(self if index else pd.DataFrame(self).reset_index(drop=True))
        return _delivered(markup.to_markdown(flat), buf)

    def __repr__(self) -> str:
        body = super().__repr__().split("\n") if self._left_to_pandas() else table_lines(self)
        return "\n".join(
            [*map(printable, body), *(line for note in self.notes for line in wrapped(note))]
        )

    def _repr_html_(self) -> str | None:
        if self._left_to_pandas():
            return f"{super()._repr_html_()}{Section(notes=self.notes).html()}"
        return in_notebook(Section(table=self, notes=self.notes).html())

    def _left_to_pandas(self) -> bool:
        """Whether it must be cut short, or is a matrix that rounding by column would distort."""
        matrix = len(self) > 1 and self.index.equals(self.columns)
        return matrix or self.empty or len(self) > _MOST_ROWS or self.shape[1] > 16


def _delivered(text: str, buf: Any) -> str | None:
    """Return the text, or write it to an open file or a path."""
    from longmix.io import write_whole

    if buf is None:
        return text
    if hasattr(buf, "write"):
        buf.write(text)
    else:
        with write_whole(buf) as draft:
            draft.write_text(text, encoding="utf-8")
    return None


def noted(data: Any, *notes: str, index: Any = None) -> Table:
    """A ``Table`` of ``data``, with the notes that are not empty."""
    table = Table(data, index=index)
    table.attrs["notes"] = tuple(note for note in notes if note)
    return table
