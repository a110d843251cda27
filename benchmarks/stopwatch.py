"""The timing rule of every Python contender. The peers' interpreter imports this too."""

from collections.abc import Callable
from time import perf_counter
from typing import Any


def best_run(
    run: Callable[[Any], float | None],
    prepare: Callable[[], Any],
    budget: float,
    clock: Callable[[], float] = perf_counter,
    fewest: int = 1,
) -> dict[str, float | None]:
    """Repeat `run(prepare())` for `budget` seconds, and `fewest` times, timing only `run`."""
    times: list[float] = []
    end = perf_counter() + budget
    while len(times) < fewest or perf_counter() < end:
        data = prepare()
        start = clock()
        optimum = run(data)
        times.append(clock() - start)
    return {"seconds": min(times), "optimum": optimum}
