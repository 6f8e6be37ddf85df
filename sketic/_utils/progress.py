"""Progress bars. A public call opens ``watched``, and any work inside it reports."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any

from .checks import is_integer, is_word

Verbose = int | str
DELAY = 3.0  # seconds that a call may take without a bar
_thread = threading.local()


@dataclass
class _Call:
    is_shown: bool
    is_eager: bool  # whether counted work has a bar from its start
    start: float
    is_counting: bool = False
    steps: Any = None  # the bar of work whose length is unknown

    def bar(self, label: str, total: int | None) -> Any:
        if self.is_eager and total is not None:
            from tqdm.auto import tqdm

            return tqdm(desc=label, total=total)
        from tqdm import tqdm as plain  # a widget for every quick call would add up

        delay = max(DELAY - (monotonic() - self.start), 0.1)
        return plain(desc=label, total=total, delay=delay, leave=False)

    def close_steps(self) -> None:
        if self.steps is not None:
            self.steps.close()
        self.steps = None


def _has_a_viewer() -> bool:
    """A terminal or a notebook; workers would write over each other."""
    is_worker = threading.current_thread() is not threading.main_thread()
    if is_worker or multiprocessing.parent_process():
        return False
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return is_terminal or "ipykernel" in type(sys.stderr).__module__


@contextmanager
def watched(verbose: Verbose) -> Iterator[None]:
    """Calls inside another one follow its choice."""
    is_auto = is_word(verbose, "auto")
    is_count = isinstance(verbose, bool) or (is_integer(verbose) and int(verbose) >= 0)
    if not (is_auto or is_count):
        raise ValueError(f"verbose must be 'auto', 0 or 1; got {verbose!r}.")
    if hasattr(_thread, "call"):
        yield
        return
    is_shown = _has_a_viewer() if is_auto else bool(verbose)
    call = _thread.call = _Call(is_shown, not is_auto, monotonic())
    try:
        yield
    finally:
        del _thread.call
        call.close_steps()


def _free_call() -> _Call | None:
    call = getattr(_thread, "call", None)
    return call if call and call.is_shown and not call.is_counting else None


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[..., Any]]:
    """A function that advances a bar, by 1 or by its argument. Only the outermost
    such work has a bar."""
    if not (call := _free_call()):
        yield lambda steps=1: None
        return
    call.close_steps()
    call.is_counting = True
    try:
        with call.bar(label, total) as bar:
            yield bar.update
            bar.total = bar.n  # work that stops early is complete too
    finally:
        call.is_counting = False


def tick() -> None:
    """One step of work whose length is unknown."""
    if call := _free_call():
        if call.steps is None:
            call.steps = call.bar("working", None)
        call.steps.update()
