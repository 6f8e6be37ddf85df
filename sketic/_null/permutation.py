"""Permutation nulls of one criterion, or of the largest z-score among several.

A p-value needs only the side of the observed value on which each permutation falls.
So permutations are solved to 1% of the null's spread, and only those that land near
the observed value are solved again, closely.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from .._core.arrays import Array
from .._core.criteria import ROUNDING, Accuracy, Values
from .._parallel import run_tasks
from .orders import RUN, Orders

N_SCORE_ORDERS = 64
_N_PILOT = 8
# In standard deviations of the null:
_COARSE, _NEAR, _FINE, _TIE = 0.01, 0.03, 1e-4, 2e-4
_NO_SPREAD = 1e-6  # relative to the null's mean, what rounding alone can give
_CALL_COST = 1e6  # a second call to the solver would cost more than it saves
_TASK_COST = 2e7  # about 30 ms


class Statistic(Protocol):
    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one order takes."""

    @property
    def has_shortcut(self) -> bool:
        """Whether ``Accuracy.shortfall`` changes anything."""

    def values(self, orders: Array, accuracy: Accuracy = ...) -> Values: ...


def _spread(values: Array) -> float:
    """A cautious standard deviation; 0 if the values are equal but for rounding."""
    if len(values) < 2:
        return 0.0
    ordered = np.sort(values)
    # One outlier in a few draws must not loosen the accuracy of all the others.
    spread = min(ordered.std(), 2 * ordered[:-1].std())
    return spread if spread > _NO_SPREAD * abs(ordered.mean()) + ROUNDING else 0.0


def _pilot(statistic: Statistic, orders: Array, more: bool) -> tuple[Values, Accuracy]:
    """Solve the identity and a few orders fully, and see what the rest need."""
    solved = statistic.values(orders)
    error = _COARSE * _spread(solved.values[1:])
    if error and more and statistic.has_shortcut:
        for one_step in (True, False):
            shortcut = Accuracy(error, 0.0, single=True, one_step=one_step)
            gaps = solved.values[1:] - statistic.values(orders[1:], shortcut).values
            if gaps.std() < error / 4:
                return solved, replace(shortcut, shortfall=gaps.mean())
    return solved, Accuracy(error, single=error > 0)


def _solve(
    task: tuple[Array, list[Accuracy | None]], orders: Orders, *statistics: Statistic
) -> list[Values | None]:
    positions, accuracies = task
    batch = orders.take(positions)
    return [
        statistic.values(batch, accuracy) if accuracy else None
        for statistic, accuracy in zip(statistics, accuracies, strict=True)
    ]


@dataclass
class PermutationNull:
    """The values of some statistics on the observed order and on shared others."""

    statistics: Sequence[Statistic]
    orders: Orders
    n_jobs: int | None = None
    verbose: int = 0
    prefer: str = "threads"
    converged: bool = field(init=False, default=True)

    def __post_init__(self) -> None:
        count = self.orders.count
        # Column 0 is the observed order.
        self.values = np.empty((len(self.statistics), count + 1))
        first = np.arange(self.orders.n)[None]
        trivial = count * self._cost < _CALL_COST
        if n_pilot := count if trivial else min(count, _N_PILOT):
            first = np.vstack([first, self.orders.take(np.arange(n_pilot))])
        accuracies: list[Accuracy | None] = []
        for row, statistic in zip(self.values, self.statistics, strict=True):
            solved, accuracy = _pilot(statistic, first, count > 4 * n_pilot)
            row[: n_pilot + 1] = solved.values
            self.converged &= solved.converged
            accuracies.append(accuracy)
        self.errors = np.array([accuracy.error for accuracy in accuracies if accuracy])
        self._fill(np.arange(n_pilot, count), accuracies, self.verbose)

    @property
    def _cost(self) -> float:
        return sum(statistic.cost for statistic in self.statistics)

    def _fill(
        self, positions: Array, accuracies: list[Accuracy | None], verbose: int = 0
    ) -> None:
        if not len(positions):
            return
        size = int(np.clip(_TASK_COST / self._cost, 4, 2**21 // self.orders.n + 4))
        size -= size % RUN if size > RUN else 0
        starts = range(0, len(positions), size)
        tasks = [(positions[start : start + size], accuracies) for start in starts]
        results = run_tasks(
            _solve,
            tasks,
            self.orders,
            *self.statistics,
            n_jobs=self.n_jobs,
            verbose=verbose,
            label="permutations",
            prefer=self.prefer,
        )
        for (done, _), solved in zip(tasks, results, strict=True):
            for row, result in zip(self.values, solved, strict=True):
                if result is not None:
                    row[done + 1] = result.values
                    self.converged &= result.converged

    def _moments(self, values: Array) -> tuple[Array, Array]:
        mean, spread = values.mean(axis=1), values.std(axis=1)
        spread[spread <= _NO_SPREAD * np.abs(mean) + ROUNDING] = np.inf
        return mean[:, None], spread[:, None]

    def z_score(self) -> float:
        """The first statistic against its null's moments; 0 if that has no spread."""
        if not self.orders.count:
            return 0.0
        mean, spread = self._moments(self.values[:1, 1:])
        if np.isinf(spread[0, 0]):  # a rare arrangement may be the only one to differ
            mean, spread = self._moments(self.values[:1])
        return float((self.values[0, 0] - mean[0, 0]) / spread[0, 0]) + 0.0

    def standardised(self) -> Array:
        """Z-scores over all orders. Leaving out the observed one would be invalid."""
        mean, spread = self._moments(self.values)
        return (self.values - mean) / spread

    def settle(self) -> Array:
        """Resolve the close calls, and return the largest z-score of each order."""
        scores = self.standardised()
        unit = self.errors[:, None] / _COARSE / self._moments(self.values)[1]
        near = np.abs(scores[:, 1:] - scores[:, 0].max()) < _NEAR * unit
        if near.any():
            accuracies = [
                Accuracy(error * _FINE / _COARSE) if wanted else None
                for error, wanted in zip(self.errors, near.any(axis=1), strict=True)
            ]
            self._fill(np.flatnonzero(near.any(axis=0)), accuracies)
            identity = np.arange(self.orders.n)[None]
            for row, statistic, accuracy in zip(
                self.values, self.statistics, accuracies, strict=True
            ):
                if accuracy:
                    row[0] = statistic.values(identity, accuracy).values[0]
        # Orders that tie but for the solver's error count as ties.
        observed = self.values[:, :1]
        slop = _TIE / _COARSE * self.errors[:, None] + ROUNDING
        slop = np.where(self.errors[:, None] > 0, slop, 3e-5 * np.abs(observed) + slop)
        self.values[:] = np.where(
            np.abs(self.values - observed) <= slop, observed, self.values
        )
        return self.standardised().max(axis=0)


def pvalue(null: Array, observed: Array) -> Array:
    """The share of orders, the observed one included, that reach ``observed``."""
    n_below = np.searchsorted(np.sort(null), observed, "left")
    return (1 + len(null) - n_below) / (1 + len(null))


def critical_value(null: Array, alpha: float) -> float:
    """The value that a statistic must exceed for a p-value of at most ``alpha``."""
    rank = int(alpha * (len(null) + 1) + 1e-9)
    return float(np.sort(null)[-rank]) if rank else np.inf
