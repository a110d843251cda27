"""Time every feature on every shape of table, and print a Markdown table."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from rich.console import Console
from rich.progress import track

from benchmarks.features.shapes import SHAPES
from benchmarks.features.timing import FAILED, SLOW
from benchmarks.features.uses import FEATURES
from benchmarks.markdown import header, line, publish
from benchmarks.race.process import ask, machine
from benchmarks.race.scaling import MOST_GROWTH

TIMING = [sys.executable, "-m", "benchmarks.features.timing"]
# Idle BLAS threads spin, which would count as CPU time.
ONE_THREAD = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]

Times = list[float | str]
"""Seconds at each size, or why there are none."""


def column(shape: str, names: list[str], arguments: argparse.Namespace) -> dict[str, Times]:
    settings = {x: getattr(arguments, x) for x in ("rows", "limit", "cpu", "memory", "runs")}
    command = [*ONE_THREAD, *TIMING] if arguments.cpu else TIMING
    found = ask(command, {"shape": shape, "features": names, **settings})
    return {name: found.get(name) or [f"{FAILED} {found['error']}"] for name in names}


def cell(times: Times, limit: float) -> str:
    def text(value: float | str) -> str:
        if value == SLOW:
            return f">{limit * 1000:g}"
        return value.split()[0] if isinstance(value, str) else f"{float(f'{value * 1000:.2g}'):g}"

    words = [text(value) for value in times]
    return words[0] if isinstance(times[0], str) and len(set(words)) == 1 else " / ".join(words)


def growth(times: Times, rows: Sequence[int], limit: float) -> float:
    """The steepest rise in time for ten times the rows. Past the limit, that is a lower bound."""
    known = [limit if value == SLOW else value for value in times]
    rises = [
        10 * (later / earlier) / (many / few)
        for (few, earlier), (many, later) in pairwise(zip(rows, known, strict=False))
        if not isinstance(earlier, str) and not isinstance(later, str)
    ]
    return max(rises, default=0)


def report(columns: dict[str, dict[str, Times]], arguments: argparse.Namespace) -> Iterator[str]:
    rows, limit = arguments.rows, arguments.limit
    sizes = " / ".join(f"{size:,}" for size in rows)
    unit = "Milliseconds of CPU time" if arguments.cpu else "Milliseconds"
    yield from [f"{'Megabytes' if arguments.memory else unit} at {sizes} rows.", ""]
    yield from header("Feature", *columns)
    for name in FEATURES:
        cells = [cell(found[name], limit) if name in found else "" for found in columns.values()]
        if any(cells):
            yield line([name, *cells])
    steep, failures = [], []
    for shape, found in columns.items():
        for name, times in found.items():
            if (rise := growth(times, rows, limit)) > MOST_GROWTH:
                steep.append(f"`{name}/{shape}` {'over ' if SLOW in times else ''}{rise:.1f}")
            reasons = [value for value in times if str(value).startswith(FAILED)]
            failures += [f"- `{name}/{shape}` {reason}" for reason in reasons[:1]]
    yield from [
        "",
        f"Growth above {MOST_GROWTH} for ten times the rows: {', '.join(steep) or 'none'}.",
    ]
    if failures:
        yield from ["", *failures]
    yield from ["", machine()]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.features", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for feature/shape")
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 20000], metavar="N")
    parser.add_argument("--limit", type=float, default=3.0, help="seconds allowed for one cell")
    parser.add_argument("--runs", type=int, default=0, help="time each cell at least so often")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on one BLAS thread")
    parser.add_argument("--memory", action="store_true", help="give peak megabytes, not time")
    parser.add_argument("--output", type=Path, help="also write the report to this file")
    arguments = parser.parse_args()
    arguments.rows.sort()
    chosen = {
        shape: names
        for shape in SHAPES
        if (names := [name for name in FEATURES if re.search(arguments.pattern, f"{name}/{shape}")])
    }
    if not chosen:
        parser.error(f"no feature/shape matches {arguments.pattern!r}")
    shown = track(chosen, "Timing shapes", console=Console(stderr=True), transient=True)
    columns = {shape: column(shape, chosen[shape], arguments) for shape in shown}
    publish(report(columns, arguments), arguments.output)


if __name__ == "__main__":
    main()
