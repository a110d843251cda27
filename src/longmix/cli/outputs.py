"""Where results go: the terminal, JSON, tables, a report and a saved file."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from longmix.cli.declaring import Text, Texts, option
from longmix.cli.terminal import emit, note, show
from longmix.errors import DataError, ModelError, listing

_output = partial(option, "Output")


@dataclass(frozen=True)
class Printing:
    json: Annotated[bool, _output("--json", "Print only one JSON object.")] = False
    table: Annotated[
        Texts,
        _output(
            "[NAME=]FILE",
            "Write the main table, or the named one, as .csv, .tsv, .xlsx, .parquet, .md or .tex. "
            "Repeatable.",
        ),
    ] = None

    def exports(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """Each table to write and its path. ``names`` are those on offer, the main one first."""
        exports = []
        for text in self.table or ():
            found = re.fullmatch(r"([A-Za-z_]+)=(.+)", text)
            name, path = (found[1].lower(), found[2]) if found else (names[0], text)
            if name not in names:
                raise ModelError(
                    f"--table has no {name!r} to write. With these options there "
                    f"{'are' if names[1:] else 'is'} {listing(names)}."
                )
            exports.append((name, path))
        return exports

    def check(self, data: str, names: Sequence[str], *files: str | None) -> None:
        """Refuse, before any long work, a path that is hopeless, taken twice or the input."""
        from longmix.io.writing import table_writer

        tables = [path for _, path in self.exports(names)]
        check_outputs(data, [*tables, *(file for file in files if file is not None)])
        for path in tables:
            table_writer(path)

    def deliver(self, tables: Mapping[str, Any], text: Any, values: Any) -> None:
        """Write files, then print ``text()`` or ``values()``: a closed pipe loses no file."""
        from longmix.io import write_table
        from longmix.tables import plain

        for name, path in self.exports(list(tables)):
            write_table(tables[name], path)
            note(f"Wrote {path}")
        if self.json:
            emit(json.dumps(plain(values()), indent=2, allow_nan=False) + "\n")
        else:
            show(text())


Report = Annotated[Text, _output("FILE", "Write one HTML page with tables and plots.")]


@dataclass(frozen=True)
class Keeping:
    report: Report = None
    save: Annotated[Text, _output("FILE", "Save the result, for longmix.load() in Python.")] = None
    without_rows: Annotated[
        bool, _output("--without-rows", "Leave the rows of data out of --save and --report.")
    ] = False

    def __post_init__(self) -> None:
        if self.without_rows and self.save is None and self.report is None:
            raise ModelError("--without-rows describes a file. Add --save FILE or --report FILE.")
        if self.report not in (None, "-"):
            from longmix.report.page import check_path

            check_path(str(self.report))

    def keep(self, result: Any, **contents: Any) -> None:
        if self.save is not None:
            result.save(self.save, rows=not self.without_rows)
            note(f"Wrote {self.save}")
        if self.report is not None:
            result.report(self.report, rows=not self.without_rows, **contents)
            note(f"Wrote {self.report}")


def check_outputs(data: str, paths: Sequence[str]) -> None:
    from longmix.io import check_writable

    targets = []
    for path in paths:
        if path == "-":
            raise DataError("This output needs a file's name. --json prints to standard output.")
        target = check_writable(path)
        if target.exists() and _is_input(data, target.stat()):
            raise DataError(f"{path} is the data being read. Choose another name for the output.")
        if target in targets:
            raise DataError(f"{path} is named for two outputs. Give each its own file.")
        targets.append(target)


def _is_input(data: str, output: os.stat_result) -> bool:
    try:
        source = os.fstat(0) if data == "-" else os.stat(os.path.expanduser(data))
    except OSError:
        return False
    return os.path.samestat(source, output)
