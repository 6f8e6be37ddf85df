"""The only sampled null: draws come in rounds, until enough have reached the statistic.

Workers make the draws from seeds and return only their values, so memory does not grow
with the draws, and results do not depend on the workers.
"""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array
from .._utils.parallel import Workers
from .._utils.progress import progress

TASK_COST = 3e7  # nanoseconds: long enough to hide joblib's overhead


def n_reaching(null: Array, observed: Any) -> Any:
    return len(null) - np.searchsorted(np.sort(null), observed, "left")


def pvalue(null: Array, observed: Any) -> Any:
    """The share of orders, the observed one included, that reach ``observed``."""
    return (1 + n_reaching(null, observed)) / (1 + len(null))


def critical_value(null: Array, alpha: float) -> float:
    """The value that a statistic must exceed for a p-value of at most ``alpha``."""
    rank = int(alpha * (len(null) + 1) + 1e-9)
    return float(np.sort(null)[-rank]) if rank else np.inf


class Request(NamedTuple):
    source: Any
    start: int
    stop: int


class SampledNull:
    """The draws so far of one null, and the rule for how many more it needs."""

    source: Any = None  # what a worker needs to draw it, besides what all nulls share
    cost: float  # roughly the nanoseconds of one draw
    step: int  # the draws in one request
    first: int  # in the first round
    most: int
    enough: float = np.inf  # draws that reach a statistic, to settle its p-value
    draws: Array = np.empty(0)
    fewest_reaching: float = 0  # so far, over the statistics that are in question

    def record(self, results: list[Any]) -> None:
        self.draws = np.concatenate([self.draws, *results])

    def requests(self) -> list[Request]:
        """The next round: what should be enough at the rate seen so far."""
        done, total = len(self.draws), self.first
        if done:
            if done >= self.most or self.fewest_reaching >= self.enough:
                return []
            growth = 1.2 * self.enough / max(self.fewest_reaching, 1)
            total = int(done * min(max(growth, 2), 4))
        ends = [*range(done, min(total, self.most), self.step), min(total, self.most)]
        return [Request(self.source, *span) for span in pairwise(ends)]


def draw_until_settled(
    nulls: Sequence[SampledNull],
    draw: Callable[..., list[Any]],
    shared: tuple[Any, ...],
    workers: Workers,
) -> None:
    """``draw(requests, *shared)`` gives a result for each request."""
    with progress(sum(null.most for null in nulls), "permutations") as advance:
        while waiting := {null: asked for null in nulls if (asked := null.requests())}:
            tasks: list[list[Request]] = []
            load = np.inf
            for null, requests in waiting.items():
                for request in requests:
                    cost = null.cost * (request.stop - request.start)
                    if (load := load + cost) > TASK_COST:
                        tasks.append([])
                        load = cost
                    tasks[-1].append(request)
            sizes = [sum(each.stop - each.start for each in task) for task in tasks]
            stream = chain(*workers.run(draw, tasks, shared, advance, sizes))
            for null, requests in waiting.items():
                null.record([next(stream) for _ in requests])
            nulls = list(waiting)
