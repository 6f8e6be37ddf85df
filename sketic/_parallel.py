"""Running tasks with joblib, with progress and one BLAS thread for each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

_FEWEST_ROWS_FOR_THREADS = 500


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


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    with one_blas_thread():
        return function(*arguments)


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
    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(
        n_jobs, prefer=prefer, return_as="generator" if streams else "list"
    )
    with one_blas_thread():
        if len(tasks) == 1 or effective_n_jobs(n_jobs) == 1:
            results = (function(task, *shared) for task in tasks)
        else:
            results = parallel(
                delayed(_call)(function, task, *shared) for task in tasks
            )
        if verbose:
            from tqdm.auto import tqdm

            results = tqdm(results, desc=label, total=len(tasks))
        return list(results)
