"""The commands that come before a model: explore, reshape and datasets."""

import shlex
import sys
from functools import partial
from typing import Annotated, Any

import typer

import longmix as lx
from longmix.cli.declaring import Text, Texts, option
from longmix.cli.inputs import Data, Needs, Reading, opened, respelt
from longmix.cli.outputs import Keeping, Printing, check_outputs
from longmix.cli.terminal import emit, harmless, note
from longmix.errors import DataError, check_choice, listing

_columns = partial(option, "Columns")
_TABLES = (
    "means",
    "groups",
    "spacing",
    "attendance",
    "patterns",
    "correlation",
    "covariance",
    "pairs",
    "variogram",
)

Output = Annotated[
    Text, typer.Argument(metavar="OUTPUT", help="A .csv, .tsv, .xlsx or .parquet file to write.")
]


def explore(
    data: Data,
    *,
    response: Annotated[str, _columns("COLUMN", "What was measured.")],
    index: Annotated[str, _columns("COLUMN", "The time or visit.")],
    unit: Annotated[str, _columns("COLUMN", "Who or what was followed.")],
    by: Annotated[Text, _columns("COLUMN", "Groups to compare, such as arms.")] = None,
    printing: Printing,
    keeping: Keeping,
    reading: Reading,
) -> None:
    """Show visits, dropout, means over time and correlation.

    --table offers means, groups, spacing, attendance, patterns, correlation, covariance, pairs
    and variogram.

    \b
    Example:
      longmix explore fev_data --response FEV1 --index AVISIT --unit USUBJID \\
          --by ARMCD --report first-look.html
    """
    printing.check(data, _TABLES, keeping.report, keeping.save)
    needs = Needs([response, index, unit, *filter(None, [by])], [unit])
    with opened(data, reading, needs) as table:
        look = lx.explore(table, response=response, index=index, unit=unit, by=by)
    keeping.keep(look)
    tables = {name: getattr(look, name) for name in _TABLES}
    tables["spacing"] = look.spacing.rename_axis("statistic").rename(index)
    printing.deliver(tables, look.__str__, look.to_dict)


def reshape(
    data: Data,
    output: Output = None,
    *,
    unit: Annotated[list[str], _columns("COLUMN", "Who or what was followed. Repeatable.")],
    index: Annotated[str, _columns("COLUMN", "The long table's column of times or visits.")],
    values: Annotated[
        Texts,
        _columns(
            "NAME",
            "A measure (bp, for bp_week4) or each of its columns. Repeatable; by default, all.",
        ),
    ] = None,
    to: Annotated[
        Text, _columns("long|wide", "By default, wide if DATA has the index column.")
    ] = None,
    reading: Reading,
) -> None:
    """Turn a column a visit into a row a visit, or back.

    Occasions are found in names such as Reaction.0, bp_week12 and visit3. Without OUTPUT, CSV
    goes to standard output.

    \b
    Examples:
      longmix reshape sleepstudy wide.xlsx --unit Subject --index Days
      longmix reshape wide.xlsx long.csv --unit Subject --index Days --values Reaction
    """
    from longmix.io.wide_names import could_be_occasion

    output = _checked(data, output)
    if to is not None:
        check_choice("--to", to, ("long", "wide"))
    with opened(data, reading, Needs(unit, unit, patterns=["*"])) as table:
        # In a wide table, a column named like the index is a covariate.
        if table.duplicated(unit).any():
            table = respelt(table, [*unit, index, *(values or ())])
        widen = to == "wide" if to else index in table
        shaped = (lx.to_wide if widen else lx.to_long)(table, unit, index, values or None)
    _write(shaped, output)
    made = [name for name in shaped if name not in table and name != index]
    gone = [name for name in table if name not in shaped]
    note(f"{listing(gone, 6)} became {listing(made if widen else [index, *made], 6)}.")
    if widen and values and (lost := [name for name in gone if name not in (index, *values)]):
        note(f"Left out, since they vary within units: {listing(lost)}. --values keeps them.")
    kept = [] if widen else [name for name in table if name in shaped and name not in unit]
    if left := [name for name in kept if could_be_occasion(name, made)]:
        note(
            f"Left out of {listing(made, 6)}, and repeated on each row: {listing(left)}. To make "
            f"one an occasion, rename it like {gone[0]!r}."
        )
    if output is not None and not widen:
        note(f"Next: {_next_step(shaped, output, made[0], index, unit[-1])}")


def datasets(
    name: Annotated[Text, typer.Argument(metavar="NAME", help="The data set to describe.")] = None,
    output: Output = None,
) -> None:
    """List the bundled data sets, describe one, or write it out.

    \b
    Examples:
      longmix datasets
      longmix datasets sleepstudy
      longmix datasets sleepstudy sleep.csv
    """
    if name is None:
        for dataset in map(lx.datasets.describe, lx.datasets.names()):
            emit(f"{dataset.name:<12}{dataset.title}\n")
        emit("\n`longmix datasets NAME` gives its columns, an example, its credit and licence.\n")
    elif output is None:
        emit(f"{lx.datasets.describe(name)}\n")
    else:
        _write(lx.datasets.load(name), _checked("", output))


def _checked(data: str, output: str | None) -> str | None:
    from longmix.io.writing import table_writer

    if output is None or output == "-":
        return None
    check_outputs(data, [output])
    if output.lower().endswith((".md", ".tex")):
        raise DataError(f"{output} would hold rounded numbers. Write data as .csv or .xlsx.")
    table_writer(output)
    return output


def _write(table: Any, output: str | None) -> None:
    from longmix.io.writing import to_delimited, write_table

    if output is None:
        text = to_delimited(table)
        if sys.stdout.isatty():
            text = harmless(text)
        elif hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")
        emit(text)
    else:
        write_table(table, output)
        note(f"Wrote {output}: {len(table):,} rows of {table.shape[1]:,} columns.")


def _next_step(long: Any, output: str, response: str, index: str, unit: str) -> str:
    words = ["longmix", "explore", output, "--response", response, "--index", index, "--unit", unit]
    # A text file or a sheet does not keep the order of the occasions.
    if long[index].dtype == "category":
        labels = (f'"{label}"' if "," in label else label for label in long[index].cat.categories)
        words += ["--order", f"{index}={','.join(labels)}"]
    return shlex.join(words)
