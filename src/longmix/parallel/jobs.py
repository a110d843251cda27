"""Independent pieces of work, in this process or on joblib's workers."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, contextmanager
from numbers import Integral
from typing import Any, TypeVar

from longmix.errors import ModelError
from longmix.parallel.progress import progress

T = TypeVar("T")
R = TypeVar("R")

MOST_JOBS = 1_024


def check_jobs(n_jobs: object) -> None:
    if n_jobs is None:
        return
    whole = isinstance(n_jobs, Integral) and not isinstance(n_jobs, bool)
    if not (whole and 0 < abs(n_jobs) <= MOST_JOBS):  # type: ignore[arg-type]
        raise ModelError(
            f"n_jobs={n_jobs!r} must be a number of workers from 1 to {MOST_JOBS:,}, or -1 for "
            "one on every core."
        )


def cut(total: int, most: int) -> list[int]:
    """The sizes of the fewest nearly equal pieces of ``total``, none above ``most``."""
    count = -(-total // max(most, 1))
    return [total // count + (place < total % count) for place in range(count)]


def map_jobs(
    function: Callable[..., R],
    pieces: Sequence[T],
    *arguments: Any,
    n_jobs: int | None = None,
    label: str = "",
    sizes: Sequence[int] | None = None,
) -> list[R]:
    """``function(piece, *arguments)`` for each piece, in order.

    With ``n_jobs=None`` the work stays in this process, unless ``joblib.parallel_config`` says
    otherwise. Everything must pickle, and since workers may be threads, the function must not
    change its arguments. Results are the same on any number of workers if the pieces are cut
    without regard to it, and each carries its own generator from ``Generator.spawn``.

    ``label`` names the progress bar, which counts each piece's ``sizes``.
    """
    check_jobs(n_jobs)
    sizes = [1] * len(pieces) if sizes is None else sizes
    if len(pieces) > 1 and _has_workers(n_jobs):
        results = _on_workers(function, pieces, arguments, n_jobs)
    else:
        results = (function(piece, *arguments) for piece in pieces)
    found = []
    with closing(results), progress(label, sum(sizes)) as advance:
        for result, size in zip(results, sizes, strict=True):
            found.append(result)
            advance(size)
    return found


def _has_workers(n_jobs: int | None) -> bool:
    # Nobody can have configured joblib without importing it.
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return False
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    return (n_jobs or configured or backend.default_n_jobs) != 1


def _on_workers(
    function: Callable[..., R], pieces: Sequence[T], arguments: tuple[Any, ...], n_jobs: int | None
) -> Generator[R, None, None]:
    from joblib import Parallel, delayed
    from joblib.parallel import LokyBackend, get_active_backend
    from threadpoolctl import threadpool_limits

    backend = get_active_backend()[0]
    streams = backend.supports_return_generator
    workers = n_jobs if n_jobs is None else min(n_jobs, len(pieces))
    # A mapped array would reach the function read-only and as a slower subclass.
    parallel = Parallel(workers, return_as="generator" if streams else "list", max_nbytes=None)
    task = delayed(_on_one_thread)
    # Workers that are threads share this limit, and it is restored after the last of them.
    with threadpool_limits(1):
        with _ignoring_interrupts(isinstance(backend, LokyBackend)):
            results = parallel(task(os.getpid(), function, piece, *arguments) for piece in pieces)
        yield from results


@contextmanager
def _ignoring_interrupts(wanted: bool) -> Generator[None, None, None]:
    """Workers launched meanwhile ignore Ctrl-C even as they import, and this process stops them."""
    before = signal.getsignal(signal.SIGINT)
    if not (wanted and callable(before) and threading.current_thread() is threading.main_thread()):
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _on_one_thread(caller: int, function: Callable[..., R], *arguments: Any) -> R:
    from threadpoolctl import threadpool_limits

    if os.getpid() == caller:
        return function(*arguments)
    # This reaches ``map_threads``, and any BLAS that the function has yet to load.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with threadpool_limits(1):
        return function(*arguments)
