"""Running tasks with joblib, with progress and one BLAS thread for each."""

import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from threading import get_ident, local
from typing import Any

from joblib import effective_n_jobs, parallel_config
from sklearn.utils.parallel import Parallel, delayed

from .arrays import slices
from .checks import is_integer
from .progress import progress
from .threads import one_blas_thread

_WAVE = 8  # tasks for each worker between reports, where results cannot stream

_worker = local()  # its ``job`` is set while this thread runs a task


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


def _configured(name: str) -> Any:
    with parallel_config() as config:
        return config[name]


def _runs_here(n_jobs: int | None) -> bool:
    """Tasks of a task stay in its worker, since every core is already taken."""
    return n_jobs == 1 or hasattr(_worker, "job") or effective_n_jobs(n_jobs) == 1


def workers_sharing_memory(n_jobs: int | None) -> int:
    """How many tasks run at once here, or in one worker process of a Dask cluster."""
    if _runs_here(n_jobs):
        return 1
    if client := getattr(_configured("backend"), "client", None):
        return max(client.nthreads().values(), default=1)
    return effective_n_jobs(n_jobs)


@dataclass(frozen=True)
class Workers:
    """How a user asked for work to be run."""

    n_jobs: int | None = None
    prefer: str = "threads"

    def __post_init__(self) -> None:
        n_jobs = self.n_jobs
        if n_jobs is not None and not (is_integer(n_jobs) and n_jobs):
            raise ValueError(
                "n_jobs must be None or a non-zero integer (-1 uses every core); "
                f"got {n_jobs!r}."
            )

    def map(
        self, label: str, function: Callable[..., Any], tasks: Sequence, *shared: Any
    ) -> list[Any]:
        """``function(task, *shared)`` for each task, in order."""
        with progress(len(tasks), label) as advance:
            return self.run(function, tasks, shared, advance, [1] * len(tasks))

    @one_blas_thread()
    def run(
        self,
        function: Callable[..., Any],
        tasks: Sequence,
        shared: tuple[Any, ...],
        advance: Callable[[int], Any],
        sizes: list[int],
    ) -> list[Any]:
        """The same, under a bar that each task advances by its size."""
        job, results = _Job(function, shared), []
        if len(tasks) <= 1 or _runs_here(self.n_jobs):
            for task, size in zip(tasks, sizes, strict=True):
                results.append(job.run(task))
                advance(size)
            return results
        backend = _configured("backend")
        if client := getattr(backend, "client", None):
            # Scattered data would die with its worker. Dask can rebuild a result.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                job = client.submit(_Job, function, shared, pure=False)
        # Given None and a preference for threads, joblib would ignore parallel_config.
        n_jobs = effective_n_jobs(self.n_jobs)
        calls = [delayed(_call)(job, task) for task in tasks]
        stream: Any = (
            result
            for wave in slices(len(calls), _WAVE * n_jobs)
            for result in Parallel(n_jobs)(calls[wave])
        )
        try:
            if getattr(backend, "supports_return_generator", True):
                prefer = None if _configured("require") == "sharedmem" else self.prefer
                parallel = Parallel(n_jobs, prefer=prefer, return_as="generator")
                stream = parallel(calls)
            for result, size in zip(stream, sizes, strict=True):
                results.append(result)
                advance(size)
        except BaseException as error:
            stream.throw(error)  # joblib stops its workers only on errors that it sees
            raise
        finally:
            job.cancel()  # on a cluster, with it go the tasks that still wait
        return results
