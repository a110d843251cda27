"""Measure longmix's time and memory on very large tables, and its command line. Linux only."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.markdown import header, line, publish
from benchmarks.race.process import ask, complaint, launch, machine, write_table
from benchmarks.race.rows import ROWS, SLOPE

FOOTPRINT = [sys.executable, "-m", "benchmarks.race.footprint"]
MOST_GROWTH = 12
GROWING = {
    "lmm-slope": 1,
    "lmm-nested": 1,
    "mmrm-us": 10,
    "slope-car1": 10,
    "poisson": 1,
    "binary-slope": 1,
}
"""Rows whose cost should be linear, each with a scale at which fixed costs no longer matter."""

Cells = list[str]


def large(name: str, most_seconds: float | None, most_gigabytes: float | None) -> Iterator[Cells]:
    found = ask(FOOTPRINT, {"name": name, "scale": 1, "budget": 0})
    for unit, key, most in (("s", "seconds", most_seconds), ("GB", "gigabytes", most_gigabytes)):
        yield _judged(f"`{name}`, {unit}", found.get("error") or found[key], most)


def growth() -> Iterator[Cells]:
    for name, scale in GROWING.items():
        few, many = (
            ask(FOOTPRINT, {"name": name, "scale": size, "budget": 6})
            for size in (scale, 10 * scale)
        )
        error = few.get("error") or many.get("error")
        for cost, key in (("time", "seconds"), ("memory", "gigabytes")):
            label = f"`{name}`, {cost} for ten times the rows"
            yield _judged(label, error or many[key] / few[key], MOST_GROWTH)


def command_line() -> Iterator[Cells]:
    yield _command("`longmix --help`, s", ["--help"], 0.3)
    sleep = ["fit", "sleepstudy", "Reaction ~ Days + (Days | Subject)"]
    yield _command("`longmix fit sleepstudy`, s", sleep, 1)
    with TemporaryDirectory() as folder:
        path = f"{folder}/cohort.csv"
        write_table(ROWS["lmm-slope"].table(1), path)
        yield _command("`longmix fit` on a million-row CSV, s", ["fit", path, SLOPE], 3)


def _command(label: str, words: Sequence[str], most_seconds: float) -> Cells:
    times = []
    for _ in range(3):
        start = perf_counter()
        done = launch([Path(sys.executable).with_name("longmix"), *words])
        times.append(perf_counter() - start)
    return _judged(label, complaint(done) if done.returncode else min(times), most_seconds)


def _judged(label: str, value: float | str, most: float | None) -> Cells:
    """Set a measure, or the error that took its place, beside its limit."""
    if isinstance(value, str):
        return [label, value, "", "failed"]
    if most is None:
        return [label, f"{value:.3g}", "", ""]
    return [label, f"{value:.3g}", f"{most:g}", "met" if value <= most else "missed"]


CHECKS: dict[str, Callable[[], Iterator[Cells]]] = {
    "ten-million": partial(large, "ten-million", None, 3),
    "long-series": partial(large, "long-series", 10, None),
    "kr-million": partial(large, "kr-million", None, None),
    "growth": growth,
    "command-line": command_line,
    "crossed-20000": partial(large, "crossed-20000", None, None),
}
SLOW = "crossed-20000"


def report(names: Sequence[str]) -> Iterator[str]:
    yield from header("Measure", "Value", "At most", "Verdict")
    for name in names:
        yield from map(line, CHECKS[name]())
    yield from ["", machine()]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.race.scaling", description=__doc__)
    listed = ", ".join(CHECKS)
    parser.add_argument("checks", nargs="*", help=f"any of {listed}; by default all but {SLOW}")
    parser.add_argument("--output", type=Path, help="also write the report to this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()!r}; the checks are {listed}")
    names = arguments.checks or [name for name in CHECKS if name != SLOW]
    publish(report(names), arguments.output)


if __name__ == "__main__":
    main()
