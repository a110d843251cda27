"""Time some features on one shape, given a job in JSON."""

import json
import pkgutil
import resource
import signal
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from copy import deepcopy
from functools import cache
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any

import longmix as lx
from benchmarks.features.shapes import SHAPES, Shape
from benchmarks.features.uses import FEATURES, Feature
from benchmarks.stopwatch import best_run

REFUSED, SLOW, FAILED = "refused", "slow", "failed"
_BUDGET = 0.1
_LIBRARIES = ("scipy.stats", "scipy.signal", "joblib", "matplotlib.backends.backend_agg")

Clock = Callable[[], float]


class _OutOfTime(BaseException):
    """Not an Exception, so that nothing in longmix can catch it."""


def _cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@contextmanager
def _within(seconds: float, clock: Clock) -> Iterator[None]:
    end = clock() + seconds

    def check(*_: object) -> None:
        if clock() > end:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise _OutOfTime

    # A timer that counted CPU time itself would coarsen the CPU clock to the kernel's ticks.
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _attempt(action: Callable[[], Any], limit: float, clock: Clock) -> Any:
    """What `action` gives, or else text: its first word says what went wrong."""
    try:
        with _within(limit, clock):
            return action()
    except _OutOfTime:
        return SLOW
    except lx.LongmixError as error:
        return f"{REFUSED} {error}"
    except Exception as error:
        return f"{FAILED} {type(error).__name__}: {error}"


def _peak(feature: Feature, shape: Shape) -> float:
    """The most gigabytes that Python and NumPy hold at once, beyond the table, over the whole job.

    That includes the fit, since a large one leaves work until it is needed that a small one does.
    """
    tracemalloc.start()
    try:
        feature.use(feature.make(shape), shape)
        return tracemalloc.get_traced_memory()[1] / 1e9
    finally:
        tracemalloc.stop()


def measure(
    names: list[str], shape: Shape, limit: float, clock: Clock, memory: bool, runs: int
) -> dict[str, float | str]:
    """Each feature's seconds or gigabytes, or why there are none. Files go to this folder."""
    made = cache(lambda make: _attempt(lambda: make(shape), 2 * limit, clock))

    def seconds(name: str) -> float | str:
        if memory:
            return _attempt(lambda: _peak(FEATURES[name], shape), 3 * limit, clock)
        make, use = FEATURES[name]
        if isinstance(subject := made(make), str):
            return subject
        # Each run has a copy, so that it finds nothing that an earlier one worked out.
        steps = (lambda copy: use(copy, shape), lambda: deepcopy(subject))
        first = _attempt(lambda: best_run(*steps, 0, clock)["seconds"], limit, clock)
        if isinstance(first, str):
            return first
        # A first run pays for fresh memory. Large tables must not be the only ones to count that.
        further = runs - 1 if runs else 2 if first < 1 else 1
        return min(first, best_run(*steps, _BUDGET, clock, further)["seconds"])

    return {name: seconds(name) for name in names}


def _import_everything() -> None:
    """Keep the imports that longmix puts off out of the first feature's time."""
    own = [module.name for module in pkgutil.walk_packages(lx.__path__, "longmix.")]
    for name in [*own, *_LIBRARIES]:
        if not name.endswith("__main__"):
            import_module(name)


def main(job: dict[str, Any]) -> None:
    warnings.simplefilter("ignore", lx.LongmixWarning)
    _import_everything()
    clock = _cpu_time if job["cpu"] else time.perf_counter
    names, cells = job["features"], {name: [] for name in job["features"]}
    with TemporaryDirectory() as folder, chdir(folder):
        for rows in job["rows"]:
            shape = SHAPES[job["shape"]](rows)
            found = measure(names, shape, job["limit"], clock, job["memory"], job["runs"])
            for name, times in cells.items():
                times.append(found.get(name, SLOW))
            names = [name for name in names if found[name] != SLOW]
    print(json.dumps(cells))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
