"""Running tasks with joblib, with progress and one BLAS thread for each."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from threading import Lock, get_ident, local
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

_FEWEST_ROWS_FOR_THREADS = 500
_WAVE = 8  # tasks for each worker between reports, where results cannot stream

_worker = local()  # its ``job`` is set while this thread runs a task


class _SingleThreadedBlas:
    """The limit is global, so the last thread to leave is the one to lift it."""

    lock, users = Lock(), 0
    limiter: Any = None


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Small products run many times slower on several threads of busy cores."""
    state = _SingleThreadedBlas
    with state.lock:
        if not state.users:
            state.limiter = _controller().limit(limits=1, user_api="blas")
        state.users += 1
    try:
        yield
    finally:
        with state.lock:
            state.users -= 1
            if not state.users:
                state.limiter.restore_original_limits()


def blas_threads_for(n_rows: int) -> AbstractContextManager[None]:
    return nullcontext() if n_rows >= _FEWEST_ROWS_FOR_THREADS else one_blas_thread()


@dataclass(eq=False)
class _Job:
    """What the tasks of one call share. Threads see one job, processes copies."""

    function: Callable[..., Any]
    shared: tuple[Any, ...]
    cancelled: bool = False
    running: set[int] = field(default_factory=set)

    def run(self, task: Any) -> Any:
        if getattr(_worker, "job", self).cancelled:
            raise CancelledError
        return self.function(task, *self.shared)

    def cancel(self) -> None:
        """Threads cannot be killed: they leave at their next task, nested or not."""
        self.cancelled = True
        while self.running:
            time.sleep(0.002)


def _call(job: _Job, task: Any) -> Any:
    _worker.job = job
    job.running.add(get_ident())
    try:
        with one_blas_thread():
            return job.run(task)
    finally:
        job.running.discard(get_ident())
        del _worker.job


def _cluster() -> Any:
    """The client of joblib's Dask backend, if that backend is active."""
    client = getattr(get_active_backend()[0], "client", None)
    return client if type(client).__module__.startswith("distributed") else None


def _runs_here(n_jobs: int | None) -> bool:
    """Tasks of a task stay in its worker, since every core is already taken."""
    return n_jobs == 1 or hasattr(_worker, "job") or effective_n_jobs(n_jobs) == 1


def workers_sharing_memory(n_jobs: int | None) -> int:
    """How many tasks run at once here, or in one worker process of a cluster."""
    if _runs_here(n_jobs):
        return 1
    if (client := _cluster()) is not None:
        return max(client.nthreads().values(), default=1)
    return effective_n_jobs(n_jobs)


def _shared_data(job: _Job) -> _Job:
    return job


@contextmanager
def _handed_out(job: _Job) -> Iterator[Any]:
    """What to pass with each task: on a cluster, a reference to the job."""
    if (client := _cluster()) is None:
        try:
            yield job
        finally:
            job.cancel()
        return
    # Scattered data would die with its worker. The scheduler can rebuild a result.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        reference = client.submit(_shared_data, job, pure=False)
    try:
        yield reference
    finally:
        reference.cancel()  # and with it every task that still waits


def run_tasks(
    function: Callable[..., Any],
    tasks: Sequence[Any],
    *shared: Any,
    n_jobs: int | None,
    verbose: int = 0,
    label: str = "",
    prefer: str = "threads",
) -> list[Any]:
    """``function(task, *shared)`` for each task, in order."""
    job, results = _Job(function, shared), []
    with one_blas_thread(), progress(len(tasks), label, verbose) as advance:

        def collect(result: Any) -> None:
            results.append(result)
            advance()

        if len(tasks) <= 1 or _runs_here(n_jobs):
            for task in tasks:
                collect(job.run(task))
        else:
            with _handed_out(job) as reference:
                _distribute(reference, tasks, n_jobs, prefer, collect)
    return results


def _distribute(
    job: Any,
    tasks: Sequence[Any],
    n_jobs: int | None,
    prefer: str,
    collect: Callable[[Any], None],
) -> None:
    # Given None and a preference for threads, joblib would ignore parallel_config.
    n_jobs = effective_n_jobs(n_jobs)
    calls = (delayed(_call)(job, task) for task in tasks)
    if not get_active_backend()[0].supports_return_generator:
        with Parallel(n_jobs, prefer=prefer) as parallel:
            while wave := list(islice(calls, _WAVE * n_jobs)):
                for result in parallel(wave):
                    collect(result)
        return
    stream = Parallel(n_jobs, prefer=prefer, return_as="generator")(calls)
    try:
        for result in stream:
            collect(result)
    except BaseException as error:
        stream.throw(error)  # joblib stops its workers only on errors that it sees
        raise


@contextmanager
def progress(total: int, label: str, verbose: int) -> Iterator[Callable[[], Any]]:
    if not verbose:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total) as bar:
        yield bar.update
