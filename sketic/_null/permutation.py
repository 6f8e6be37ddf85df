"""The permutation null of one statistic, or of the largest z-score among several.

A p-value needs only the side of the observed value on which each order falls. So each
order is solved until its own bound on the error is a small part of the null's spread,
and those that this leaves in doubt are solved again, as the observed order is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .._criteria.criteria import Kind, Values
from .._criteria.sample import Sample
from .._solver.ladder import ROUNDING, warn_unless
from .._utils import limits
from .._utils.arrays import Array
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .exchange import RUN, Orders, scheme_of
from .sampling import TASK_COST, Request, SampledNull, draw_until_settled, n_reaching

N_SCORE_ORDERS = 64  # they give the null's spread to about 15%
_N_PILOT = 8  # enough for the spread's order of magnitude
_COARSE = 0.03  # in standard deviations. The solver's bound is cautious: errors are 1%
_FINE_PER_TOL = 30  # the same for close calls, in multiples of ``tol``
_NO_SPREAD = 1e-6  # relative to the null's mean, what rounding alone can give


class Statistic(Protocol):
    is_adjustable: bool  # whether a larger ``error`` makes it quicker

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one order takes."""

    @property
    def tol(self) -> float:
        """The relative error of a value, if no absolute one is asked for."""

    def values(
        self, orders: Array, *, error: float = 0, single: bool = False
    ) -> Values:
        """The statistic of each order."""


def orders_for(sample: Sample, count: int, permute: str = "within") -> Orders:
    keys = [variable.support().keys for variable in sample.variables]
    scheme = scheme_of(sample.n, sample.blocks, permute)
    return Orders.plan(scheme, keys, count, sample.variables[0].seed)


def _moments(values: Array) -> tuple[float, float]:
    """The mean and spread; the spread is 0 if the values differ only by rounding."""
    mean, spread = values.mean(), values.std()
    return mean, spread if spread > _NO_SPREAD * abs(mean) + ROUNDING else 0.0


@dataclass(eq=False)
class _Candidate:
    """A statistic, with what is fixed before the null is drawn."""

    statistic: Statistic
    observed: float
    converged: bool
    coarse: float = 0.0  # absolute errors; 0 asks for ``tol``
    fine: float = 0.0
    mean: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, statistic: Statistic, orders: Orders, is_tested: bool) -> "_Candidate":
        first = np.arange(orders.n)[None]
        is_cheap = orders.count * statistic.cost < limits.LEAST_COST_FOR_COARSE_NULL
        if orders.count > 2 * _N_PILOT and not is_cheap and statistic.is_adjustable:
            first = np.vstack([first, orders.take(0, _N_PILOT)])
        (observed, *pilot), converged = statistic.values(first)
        self = cls(statistic, observed, converged)
        if pilot:
            # One outlier in a few draws must not loosen the accuracy of all the others.
            mean, spread = _moments(np.array(pilot))
            spread = min(spread, 2 * _moments(np.sort(pilot)[:-1])[1])
            self.coarse = _COARSE * spread
            self.fine = (
                _FINE_PER_TOL * statistic.tol * max(spread, (observed - mean) / 30)
            )
            if is_tested and self.fine < statistic.tol * observed:
                self.observed = statistic.values(first[:1], error=self.fine).values[0]
        return self

    def values(self, orders: Array, threshold: float = np.inf) -> Values:
        """Coarse, but close wherever the z-score might be on either side of this."""
        values, converged = self.statistic.values(
            orders, error=self.coarse, single=self.coarse > 0
        )
        near = np.abs(values - self.mean - threshold * self.spread) < 1.5 * self.coarse
        if near.any():
            values[near], closely = self.statistic.values(orders[near], error=self.fine)
            converged &= closely
        # Orders that tie but for the solver's error count as ties.
        error = self.fine or 3 * self.statistic.tol * abs(self.observed)
        values[np.abs(values - self.observed) <= error + ROUNDING] = self.observed
        return Values(values, converged)


def _draw(
    requests: list[Request],
    orders: Orders,
    candidates: list[_Candidate],
    threshold: float,
) -> list[list[Values]]:
    batches = (orders.take(request.start, request.stop) for request in requests)
    return [[each.values(batch, threshold) for each in candidates] for batch in batches]


class PermutationNull(SampledNull):
    """Statistics on shared orders. ``draws`` has the largest z-score of each order."""

    def __init__(
        self,
        candidates: list[_Candidate],
        orders: Orders,
        workers: Workers,
        enough: float = np.inf,
        is_tested: bool = True,
    ) -> None:
        self.candidates, self.orders, self.enough = candidates, orders, enough
        self.cost, self.most = sum(c.statistic.cost for c in candidates), orders.count
        self.first = int(min(2 * enough, self.most))
        # Never more than 16 MB of orders at once.
        self.step = int(np.clip(TASK_COST / self.cost, 4, 2**21 // orders.n + 4))
        self.step -= self.step % RUN if self.step > RUN else 0
        self.converged = all(candidate.converged for candidate in candidates)
        self.observed = np.array([candidate.observed for candidate in candidates])
        self.values = np.empty((len(candidates), 0))
        self.largest = self.standardised(self.observed[:, None]).max()
        threshold = self.largest if is_tested else np.inf
        draw_until_settled([self], _draw, (orders, candidates, threshold), workers)

    @property
    def means(self) -> list[float]:
        """Each statistic's mean under the null."""
        values = self.values
        if self.orders.is_exhaustive:
            values = np.column_stack([self.observed, values])
        return values.mean(axis=1).tolist()

    def standardised(self, values: Array) -> Array:
        mean, spread = np.array([[c.mean, c.spread] for c in self.candidates]).T
        return (values - mean[:, None]) / spread[:, None]

    def record(self, results: list[list[Values]]) -> None:
        self.converged &= all(each.converged for result in results for each in result)
        parts = [[each.values for each in result] for result in results]
        self.values = np.hstack([self.values, *parts])
        self.draws = self.standardised(self.values).max(axis=0)
        reaching = np.flatnonzero(self.draws >= self.largest)
        self.fewest_reaching = len(reaching)
        if len(reaching) >= self.enough:
            last = reaching[int(self.enough) - 1]
            self.values, self.draws = self.values[:, : last + 1], self.draws[: last + 1]

    def pvalue(self, scores: Array) -> Array:
        """Once stopped, it is the plain share of the draws (Besag and Clifford)."""
        observed = int(self.fewest_reaching < self.enough)
        return (observed + n_reaching(self.draws, scores)) / (
            observed + len(self.draws)
        )


@one_blas_thread()
def permutation_test(
    statistics: Sequence[Statistic],
    orders: Orders,
    workers: Workers,
    alpha: float,
    early_stopping: bool | str,
) -> PermutationNull:
    candidates = [_Candidate.of(statistic, orders, True) for statistic in statistics]
    if len(candidates) > 1:
        # Moments come from all orders, or from separate ones, so that they treat the
        # observed order as any other, wherever the drawing stops.
        count = int(np.clip(orders.count // 8, N_SCORE_ORDERS, 4 * N_SCORE_ORDERS))
        apart = (
            orders
            if orders.is_exhaustive
            else replace(orders, count=count, seed=orders.seed + 1)
        )
        pilot = PermutationNull(
            candidates, apart, replace(workers, verbose=0), is_tested=False
        )
        for each, values in zip(candidates, pilot.values, strict=True):
            values = np.append(values, [each.observed] * orders.is_exhaustive)
            each.mean, spread = _moments(values)
            # A rare arrangement may be the only one to differ, and must still count.
            each.spread = spread or abs(each.mean) or 1.0
    if early_stopping == "auto":
        cost = orders.count * sum(statistic.cost for statistic in statistics)
        early_stopping = cost > limits.LEAST_COST_TO_STOP_EARLY
    stops = early_stopping and not orders.is_exhaustive
    # With this many, any p-value up to alpha is the same as without stopping.
    enough = math.ceil(alpha * (orders.count + 1) - 1e-9) if stops else np.inf
    null = PermutationNull(candidates, orders, workers, max(enough, 1))
    warn_unless(null.converged)
    return null


def standardised(values: Array) -> Array:
    """The observed value and then the null's, against the null's moments, or else 0."""
    # A rare arrangement may be the only one to differ.
    for part in (values[1:], values):
        if len(part) and (moments := _moments(part))[1]:
            return (values - moments[0]) / moments[1]
    return np.zeros_like(values)


@one_blas_thread()
def z_score(statistic: Statistic, orders: Orders, workers: Workers) -> float:
    candidate = _Candidate.of(statistic, orders, is_tested=False)
    null = PermutationNull([candidate], orders, workers, is_tested=False)
    warn_unless(null.converged)
    return float(standardised(np.append(candidate.observed, null.draws))[0])


@one_blas_thread()
def score_sample(
    sample: Sample, kind: Kind, n_jobs: int | None = None, permute: str = "within"
) -> float:
    """What every estimator's ``score`` returns."""
    sample = sample.with_options(sample.options.roughly())
    criterion, _, n_jobs = sample.criterion_to_permute(kind, n_jobs)
    return z_score(
        criterion, orders_for(sample, N_SCORE_ORDERS, permute), Workers(n_jobs)
    )
