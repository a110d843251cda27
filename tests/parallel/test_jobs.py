import io
import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

from longmix.errors import ModelError
from longmix.parallel import cut, map_jobs, progress


def draws(n_jobs):
    generators = np.random.default_rng(3).spawn(5)
    return np.concatenate(map_jobs(lambda rng, n: rng.normal(size=n), generators, 4, n_jobs=n_jobs))


def test_a_seed_gives_the_same_answer_on_any_workers():
    alone = draws(None)
    assert np.array_equal(draws(2), alone)
    with joblib.parallel_config("threading", n_jobs=3):
        assert np.array_equal(draws(None), alone)


def test_workers_are_other_processes_with_one_thread_each():
    def look(piece):
        threads = {pool["num_threads"] for pool in threadpool_info()}
        return os.getpid(), os.environ["OMP_NUM_THREADS"], threads

    for process, cap, threads in map_jobs(look, [np.ones(1), np.ones(1)], n_jobs=2):
        assert process != os.getpid() and cap == "1" and threads <= {1}


def test_a_dask_backend_takes_the_work_without_n_jobs():
    distributed = pytest.importorskip("distributed")
    client = distributed.Client(
        processes=False,
        threads_per_worker=2,
        dashboard_address=None,
        n_workers=1,
        host="127.0.0.1",
        protocol="tcp",
    )
    with client, joblib.parallel_config("dask"):
        assert np.array_equal(draws(None), draws(1))
        assert map_jobs(lambda _: distributed.get_worker().name, range(2)) == [0, 0]


def test_plain_work_never_imports_joblib():
    code = (
        "import sys; from longmix.parallel import map_jobs; "
        "assert map_jobs(abs, [-1, 2]) == [1, 2]; assert 'joblib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", True, 10**6])
def test_bad_numbers_of_workers_are_refused(n_jobs):
    with pytest.raises(ModelError, match="n_jobs"):
        map_jobs(abs, [1], n_jobs=n_jobs)


def test_pieces_are_nearly_equal():
    assert (cut(10, 4), cut(3, 9), cut(0, 5)) == ([4, 3, 3], [3], [])


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "patience", "shown"),
    [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)],
)
def test_the_bar_needs_a_terminal_and_work_that_lasts(monkeypatch, stream, patience, shown):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", out := stream())
    monkeypatch.setattr(progress, "PATIENCE", patience)
    map_jobs(abs, range(3), label="[b]Refits")
    assert "[b]Refits" in out.getvalue() if shown else not out.getvalue()


def test_an_interrupt_stops_the_work_and_restores_the_cursor(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", out := Terminal())
    monkeypatch.setattr(progress, "PATIENCE", 0)
    seen = []

    def work(piece):
        seen.append(piece)
        if piece == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        map_jobs(work, range(9), label="Refits")
    assert seen == [0, 1, 2]
    assert "\x1b[?25h" in out.getvalue()


@pytest.mark.skipif(os.name != "posix", reason="Only POSIX hands on an ignored signal.")
def test_only_the_caller_hears_ctrl_c():
    code = (
        "from signal import *; from longmix.parallel import map_jobs; "
        "signal(SIGINT, default_int_handler); "
        "assert map_jobs(getsignal, [SIGINT] * 2, n_jobs=2) == [SIG_IGN] * 2; "
        "assert getsignal(SIGINT) is default_int_handler"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
