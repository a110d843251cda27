"""Fit random designs in longmix and in R. Exit with status 1 if longmix is at fault in any."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.progress import track

from benchmarks.differential.answers import CACHE, peer_answers
from benchmarks.differential.designs import Design, draw
from benchmarks.differential.judge import Outcome, judge
from benchmarks.markdown import header, line, publish

COMMAND = "python -m benchmarks.differential"
USUAL = ["agree", "longmix better", "peer failed", "fault"]


def counts(designs: Sequence[Design], outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Tabulate outcomes by peer."""
    table = pd.crosstab(
        pd.Series([outcome.kind for outcome in outcomes]),
        pd.Series([design.peer for design in designs]),
        margins=True,
    )
    table = table.reindex([*USUAL, *table.index.drop(USUAL, errors="ignore")], fill_value=0)
    yield from header("Outcome", *table.columns)
    yield from map(line, table.itertuples())


def account(design: Design, outcome: Outcome, reproduce: str) -> list[str]:
    options = "".join(f", {name}={value!r}" for name, value in design.options.items())
    return [
        f"- {outcome.kind}: {outcome.detail}",
        f"  `lx.fit({design.formula!r}, data{options})` on {len(design.data)} rows",
        f"  `{reproduce}`",
    ]


def report(seed: int, designs: dict[int, Design], outcomes: dict[int, Outcome]) -> Iterator[str]:
    for concern, title in (("doubt", "Doubts"), ("fault", "Faults")):
        numbers = [number for number, outcome in outcomes.items() if outcome.concern == concern]
        yield from [f"{title}: {len(numbers)}", ""]
        for number in numbers:
            reproduce = f"{COMMAND} --seed {seed} --only {number}"
            yield from account(designs[number], outcomes[number], reproduce)
        if numbers:
            yield ""
    yield from counts(list(designs.values()), list(outcomes.values()))


def show(design: Design, cache: Path) -> None:
    """Print one design whole: both calls and both results."""
    (answer,) = peer_answers([design], cache)
    outcome = judge(design, answer)
    print(*account(design, outcome, design.call), f"  {design.peer}: {answer}", sep="\n")
    sys.exit(outcome.concern == "fault")


def main() -> None:
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    parser.add_argument("--designs", type=int, default=2000, help="how many to draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", type=int, metavar="ID", help="show this one design in full")
    parser.add_argument("--cache", type=Path, default=CACHE, help="folder of the peers' answers")
    parser.add_argument("--output", type=Path, help="also write the report to this file")
    arguments = parser.parse_args()
    if arguments.only is not None:
        show(draw(arguments.seed, arguments.only), arguments.cache)
    designs = {number: draw(arguments.seed, number) for number in range(arguments.designs)}
    answers = peer_answers(list(designs.values()), arguments.cache)
    numbers = track(designs, "Fitting in longmix", console=Console(stderr=True), transient=True)
    outcomes = {number: judge(designs[number], answers[number]) for number in numbers}
    publish(report(arguments.seed, designs, outcomes), arguments.output)
    sys.exit(any(outcome.concern == "fault" for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
