"""Threads for NumPy work that releases the interpreter lock."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_PREFIX = "longmix"
# Short ufunc calls hold the lock for much of their time, so further threads only queue for it.
_MOST_THREADS = 4


def map_threads(function: Callable[..., R], items: Sequence[T], *arguments: Any) -> list[R]:
    """``function(item, *arguments)`` for each item, in order, on a few threads.

    ``OMP_NUM_THREADS`` caps the threads; joblib and Dask set it in their workers.
    """
    count = _allowed() if len(items) > 1 else 1
    if count < 2 or threading.current_thread().name.startswith(_PREFIX):
        return [function(item, *arguments) for item in items]
    pool = _pool(count, os.getpid())
    # The copied context carries the caller's np.errstate.
    with one_blas_thread(True):
        tasks = [pool.submit(copy_context().run, function, item, *arguments) for item in items]
        try:
            return [task.result() for task in tasks]
        finally:
            for task in tasks:
                task.cancel()


def one_blas_thread(wanted: bool) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread, beside our own or for long thin products that are bound by memory.

    These gain nothing from more, and its idle threads then spin on the cores that ours need. The
    setting belongs to the whole process, so only the main thread changes it.
    """
    if not wanted or threading.current_thread() is not threading.main_thread():
        return nullcontext()
    return _blas().limit(limits=1, user_api="blas")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _allowed() -> int:
    cap = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(cap) if cap.isdigit() else cores or 1, _MOST_THREADS)


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(count, _PREFIX)
