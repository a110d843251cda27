"""Cross every model with every use. Exit with status 1 unless each pair goes as stated."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.progress import track

from benchmarks.markdown import header, line, publish
from benchmarks.pairs.judge import Outcome, Pair, judge_all, pairs


def report(outcomes: dict[Pair, Outcome]) -> Iterator[str]:
    faults = {pair: found.detail for pair, found in outcomes.items() if found.kind == "fault"}
    yield from [f"Faults: {len(faults)}", ""]
    yield from (f"- `{'/'.join(pair)}`: {detail}" for pair, detail in faults.items())
    if faults:
        yield ""
    table = pd.crosstab(
        pd.Series([outcome.kind for outcome in outcomes.values()]),
        pd.Series([pair.engine for pair in outcomes]),
        margins=True,
    ).reindex(["works", "refused", "fault", "All"], fill_value=0)
    yield from header("Outcome", *table.columns)
    yield from map(line, table.itertuples())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.pairs", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for engine/model/use")
    parser.add_argument("--output", type=Path, help="also write the report to this file")
    parser.add_argument("--jobs", type=int, default=1, help="processes; -1 takes every core")
    arguments = parser.parse_args()
    chosen = [pair for pair in pairs() if re.search(arguments.pattern, "/".join(pair))]
    if not chosen:
        parser.error(f"no pair matches {arguments.pattern!r}")
    judged, console = judge_all(chosen, arguments.jobs), Console(stderr=True)
    found = dict(track(judged, "Trying pairs", len(chosen), console=console, transient=True))
    outcomes = {pair: found[pair] for pair in chosen}
    publish(report(outcomes), arguments.output)
    sys.exit(any(outcome.kind == "fault" for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
