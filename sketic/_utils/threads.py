"""Holding BLAS to one thread, and leaving it as it was found."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

from . import limits

_limiting = Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is global and only its own thread can lift it, so one call holds it."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting.release()


def blas_threads_for(n_rows: int) -> AbstractContextManager[None]:
    is_large = n_rows >= limits.FEWEST_ROWS_FOR_THREADS
    return nullcontext() if is_large else one_blas_thread()
