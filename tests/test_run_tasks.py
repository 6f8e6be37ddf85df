"""Progress, joblib's configuration and Ctrl-C."""

import os
import signal
import threading
import time

import pytest
from joblib import parallel_config
from support import run_tasks

from sketic._utils.parallel import Workers, workers_sharing_memory

BACKENDS = ["threading", "loky"]


@pytest.mark.parametrize("backend", [*BACKENDS, "multiprocessing", "sequential"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_verbose_shows_a_bar_with_any_backend(backend, capsys):
    with parallel_config(backend=backend):
        results = run_tasks(pow, range(40), 2, n_jobs=2, verbose=1, label="squares")
        assert results == [task**2 for task in range(40)]
        assert "squares: 100%" in capsys.readouterr().err
        run_tasks(pow, range(40), 2, n_jobs=2)
    assert not capsys.readouterr().err


def test_n_jobs_comes_from_parallel_config():
    together = threading.Barrier(3, timeout=30)
    with parallel_config(n_jobs=3):
        assert workers_sharing_memory(None) == 3
        assert sorted(run_tasks(lambda _: together.wait(), range(3), n_jobs=None)) == [
            0,
            1,
            2,
        ]
        here = run_tasks(lambda _: threading.get_ident(), range(3), n_jobs=1)
    assert set(here) == {threading.get_ident()}


def test_tasks_of_a_task_stay_in_its_worker():
    def outer(_):
        inner = run_tasks(lambda _: threading.get_ident(), range(4), n_jobs=2)
        return set(inner) == {threading.get_ident()}

    assert all(run_tasks(outer, range(4), n_jobs=2))


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
@pytest.mark.parametrize("backend", BACKENDS)
def test_ctrl_c_leaves_no_worker_computing(backend, tmp_path):
    log, caller, n_steps = tmp_path / "steps", os.getpid(), 2000

    def step(position, task):
        with log.open("a") as file:
            file.write("x")
        if (task, position) == (0, 10):
            os.kill(caller, signal.SIGINT)
        time.sleep(0.005)

    def long_task(task):
        run_tasks(step, range(n_steps), task, n_jobs=None)

    # A process started in the background inherits a SIGINT that is ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with parallel_config(backend=backend), pytest.raises(KeyboardInterrupt):
            run_tasks(long_task, range(8), n_jobs=2)
    finally:
        signal.signal(signal.SIGINT, previous)
    done = log.stat().st_size
    time.sleep(0.2)
    assert log.stat().st_size == done < n_steps
    with parallel_config(backend=backend):
        assert run_tasks(abs, [-1, -2], n_jobs=2) == [1, 2]


def test_required_shared_memory_overrides_a_preference_for_processes():
    with parallel_config(require="sharedmem"):
        owners = Workers(2, "processes").map("", lambda _: os.getpid(), range(4))
    assert set(owners) == {os.getpid()}
