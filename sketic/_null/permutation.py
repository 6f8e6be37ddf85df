"""The permutation null of one statistic, or of the largest z-score among several.

A p-value needs only the side of the observed value on which each order falls. So each
order is solved until its own bound on the error is a small part of the null's spread,
and those that this leaves in doubt are solved again, as the observed order is.
Where ETIC is slow, a bracket comes first, and most orders are not solved at all.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from .._etic.bracket import Bracket
from .._etic.criteria import Etic, Values
from .._etic.sample import Sample
from .._etic.solver.ladder import ROUNDING, warn_unless
from .._etic.tail_shape import TailShape
from .._utils import limits
from .._utils.arrays import Array, DeviceArray, take
from .._utils.device import HOST, Device
from .._utils.parallel import Workers
from .asymptotic import pvalue_from_log
from .exchange import Orders, scheme_of
from .sampling import TASK_COST, Request, SampledNull, draw_until_settled, n_reaching
from .tail import Tail

N_SCORE_ORDERS = 64  # they give the null's spread to about 15%
_N_PILOT = 8  # enough for the spread's order of magnitude
_COARSE = 0.03  # in standard deviations. The solver's bound is cautious: errors are 1%
_FINE = 30  # the same for close calls, in multiples of ``tol``: 0.0003 by default
_SPEED_OF_A_GPU = 1000  # over one core, roughly: it sets the orders in a task
_SPEED_OF_A_BRACKET = 4  # the same for bounds over solves, at the least
# Draws before the first look at whether a test may stop. The tail needs about as many.
_FIRST_DRAWS = 64
# A test stops once the tail gives less than this chance that any draw would reach the
# statistic. The tail would have to be a thousand times too small for that to be wrong.
_CERTAIN = 1e-3
_NO_SPREAD = 1e-6  # relative to the null's mean, what rounding alone can give


class Statistic(Protocol):
    """What a ``Criterion`` offers, and so does a pipeline that is refitted."""

    is_adjustable: bool  # whether a larger ``error`` makes it quicker
    cost: float  # roughly the nanoseconds that one order takes
    device: Device  # where it wants its orders
    tol: float  # the relative error of a value, if no absolute one is asked for

    def values(
        self, orders: DeviceArray, error: float = 0, *, single: bool = False
    ) -> Values:
        """The statistic of each order."""

    def tail_shape(self) -> TailShape:
        """What a p-value beyond the draws needs to know."""


def orders_for(sample: Sample, count: int, permute: str = "within") -> Orders:
    keys = [variable.support().keys for variable in sample.variables]
    scheme = scheme_of(sample.n, sample.blocks, permute)
    return Orders.plan(scheme, keys, count, sample.variables[0].seed)


def _moments(values: Array) -> tuple[float, float]:
    """The mean and spread; the spread is 0 if the values differ only by rounding."""
    mean, spread = values.mean(), values.std()
    return mean, spread if spread > _NO_SPREAD * abs(mean) + ROUNDING else 0.0


def standardised(values: Array) -> Array:
    """The observed value and then the null's, against the null's moments, or else 0."""
    for part in (values[1:], values):  # a rare order may be the only one to differ
        if len(part) and (moments := _moments(part))[1]:
            return (values - moments[0]) / moments[1]
    return np.zeros_like(values)


class _Candidate:
    """A statistic, with what is fixed before its null is drawn."""

    coarse = fine = 0.0  # absolute errors; 0 asks for ``tol``
    mean, spread = 0.0, 1.0
    bracket: Bracket | None = None

    def __init__(self, statistic: Statistic, orders: Orders) -> None:
        self.statistic, first = statistic, np.arange(orders.n)[None]
        is_dear = orders.count * statistic.cost >= limits.LEAST_COST_FOR_COARSE_NULL
        if orders.count > 2 * _N_PILOT and is_dear and statistic.is_adjustable:
            first = np.vstack([first, orders.for_moments().take(0, _N_PILOT)])
        values, self.converged = statistic.values(first)
        self.observed, self._pilot = values[0], (first[1:], values[1:])
        if len(pilot := values[1:]):
            # One outlier in a few draws must not loosen the accuracy of all the others.
            mean, spread = _moments(pilot)
            spread = min(spread, 2 * _moments(np.sort(pilot)[:-1])[1])
            self.coarse = _COARSE * spread
            self.fine = statistic.tol * max(_FINE * spread, self.observed - mean)
            if 2 * self.fine < statistic.tol * self.observed:
                self.observed = statistic.values(first[:1], self.fine).values[0]
        self.tested = self.observed  # what the other orders are compared with

    def use_bracket(self, orders: Orders) -> None:
        """Cap every order at ETIC's upper bound, where that would save time."""
        criterion = self.statistic
        is_dear = orders.count * criterion.cost >= limits.LEAST_COST_FOR_BRACKET
        # An enumeration starts from the observed pairing, and so would its pilot.
        has_pilot = self.coarse > 0 and not orders.is_exhaustive
        if isinstance(criterion, Etic) and is_dear and has_pilot:
            spread = self.coarse / _COARSE
            self.bracket = Bracket.from_pilot(criterion, *self._pilot, spread)
            self.tested = self._capped(np.arange(orders.n)[None], self.observed)[0]

    def values(self, orders: DeviceArray, threshold: float) -> Values:
        """Coarse, but close wherever the z-score might be on either side of this."""
        target, slack = self.mean + threshold * self.spread, 1.5 * self.coarse
        solve = self.statistic.values
        if self.bracket is None:
            values, converged = solve(orders, self.coarse, single=self.coarse > 0)
        else:
            lower, upper, values = self.bracket(orders, self.coarse, single=True)
            is_clear = (lower > target + slack) | (upper < target - slack)
            left, converged = np.flatnonzero(~is_clear | np.isnan(values)), True
            if len(left):
                solved, converged = solve(take(orders, left), self.coarse, single=True)
                values[left] = np.fmin(solved, upper[left])
        if len(near := np.flatnonzero(np.abs(values - target) < slack)):
            solved, closely = solve(take(orders, near), self.fine)
            values[near] = self._capped(take(orders, near), solved)
            converged &= closely
        # Orders that tie but for the solver's error count as ties. Solved alike, they
        # take the same steps, so that is well within the tolerance.
        error = self.fine or self.statistic.tol / 10 * abs(self.observed)
        values[np.abs(values - self.tested) <= error + ROUNDING] = self.tested
        return Values(values, converged)

    def _capped(self, orders: DeviceArray, values: Array) -> Array:
        """Closely solved values, or their upper bounds if those are lower."""
        if self.bracket is None:
            return np.atleast_1d(values)
        return np.fmin(values, self.bracket(orders, self.fine / 5).upper)


class PermutationNull(SampledNull):
    """Statistics on shared orders. ``draws`` has the largest z-score of each order."""

    has_tail = False  # whether p-values go on below the floor of the draws
    _stops_when_certain = False

    def __init__(
        self,
        statistics: Sequence[Statistic],
        orders: Orders,
        whole: tuple[Statistic, Orders] | None = None,
    ) -> None:
        """If one statistic and its orders are of a subsample, ``whole`` has those of
        all the rows, which are what is tested."""
        self.candidates = [_Candidate(statistic, orders) for statistic in statistics]
        self._tested = (statistics, orders) if whole is None else ([whole[0]], whole[1])
        self.is_subsampled = whole is not None
        if whole is not None:
            value = whole[0].values(np.arange(whole[1].n)[None]).values[0]
            self.candidates[0].observed = self.candidates[0].tested = value
        self.observed = np.array([each.observed for each in self.candidates])
        self.converged = all(each.converged for each in self.candidates)
        self.orders, self.cost = orders, sum(each.cost for each in statistics)
        # Candidates on the host take their orders from any device.
        devices = [each.device for each in statistics]
        self.device = max(devices, key=lambda device: device is not HOST)
        speed = _SPEED_OF_A_GPU if all(each.is_remote for each in devices) else 1
        self.step = int(np.clip(speed * TASK_COST / self.cost, 4, orders.batch_size))

    def draw(self, orders: Orders, workers: Workers, largest: float = np.inf) -> None:
        """Start anew on these orders, and stop once enough reach ``largest``."""
        self.values, self.draws = np.empty((len(self.candidates), 0)), np.empty(0)
        self.largest, self.most = largest, orders.count
        self.first = min(_FIRST_DRAWS, self.most) if self.enough < np.inf else self.most
        shared = orders, self.device, self.candidates, largest
        draw_until_settled([self], _solve, shared, workers)

    def test(
        self, workers: Workers, alpha: float, early_stopping: bool | str, has_tail: bool
    ) -> None:
        orders = self.orders
        self.has_tail = has_tail and not orders.is_exhaustive
        if len(self.candidates) > 1:
            self.draw(orders.for_moments(), workers)
            for each, values in zip(self.candidates, self.distributions, strict=True):
                each.mean, spread = _moments(values)
                # A rare order may be the only one to differ, and must still count.
                each.spread = spread or abs(each.mean) or 1.0
        else:  # with several, each one's own p-value needs the values themselves
            self.candidates[0].use_bracket(orders)
            if self.candidates[0].bracket:
                self.step = min(_SPEED_OF_A_BRACKET * self.step, orders.batch_size)
        if early_stopping == "auto":
            cost = orders.count * sum(each.cost for each in self._tested[0])
            early_stopping = cost > limits.LEAST_COST_TO_STOP_EARLY
        if early_stopping and not orders.is_exhaustive:
            # With this many, any p-value up to alpha is the same as without stopping.
            self.enough = math.ceil(alpha * (orders.count + 1) * (1 - 1e-12))
            self._stops_when_certain = self.has_tail
        tested = np.array([[each.tested] for each in self.candidates])
        self.z_scores = self._standardised(tested)[:, 0]
        self.draw(orders, workers, self.z_scores.max())
        warn_unless(self.converged)

    def z_score(self, workers: Workers) -> float:
        self.draw(self.orders, workers)
        warn_unless(self.converged)
        return float(standardised(np.append(self.observed, self.draws))[0])

    @property
    def distributions(self) -> Array:
        """Each statistic's null. All the orders include the observed one."""
        observed = self.observed[:, None][:, : self.orders.is_exhaustive]
        return np.hstack([observed, self.values])

    def _standardised(self, values: Array) -> Array:
        mean, spread = np.array([[c.mean, c.spread] for c in self.candidates]).T
        return (values - mean[:, None]) / spread[:, None]

    def record(self, results: list[list[Values]]) -> None:
        self.converged &= all(each.converged for result in results for each in result)
        parts = [[each.values for each in result] for result in results]
        self.values = np.hstack([self.values, *parts])
        self.draws = self._standardised(self.values).max(axis=0)
        reaching = np.flatnonzero(self.draws >= self.largest)
        self.fewest_reaching = len(reaching)
        if len(reaching) >= self.enough:
            last = reaching[int(self.enough) - 1]
            self.values, self.draws = self.values[:, : last + 1], self.draws[: last + 1]
        elif self._stops_when_certain and not len(reaching):
            log_pvalue = self.tail().log_pvalues(np.array(self.largest))
            if log_pvalue < np.log(_CERTAIN / (self.orders.count + 1)):
                self.most = len(self.draws)

    def tail(self) -> Tail:
        return Tail.of(self.draws, *self._beyond_draws)

    @cached_property
    def _beyond_draws(self) -> tuple[TailShape, float]:
        """The heaviest candidate's shape, in z-scores, and the observed table's log
        probability."""
        statistics, orders = self._tested
        scales, jumps = np.array([each.tail_shape() for each in statistics]).T
        scales /= [each.spread for each in self.candidates]
        # Where whole blocks move, a jump is that of one pair of blocks.
        jumps *= np.sqrt(orders.n / len(orders.scheme.strata))
        shape = TailShape(scales.max(), jumps.max())
        return shape, orders.scheme.log_chance_of_table(*orders.keys)

    def pvalues_of(self, scores: Array) -> Array:
        """Once enough have reached the statistic, they are plain shares of the draws
        (Besag and Clifford). Beyond the draws they come from the tail."""
        one = int(self.fewest_reaching < self.enough)
        counts = n_reaching(self.draws, scores)
        pvalues = (one + counts) / (one + len(self.draws))
        if self.has_tail and (is_beyond := counts == 0).any():
            beyond = pvalue_from_log(self.tail().log_pvalues(scores[is_beyond]))
            is_lower = beyond < pvalues[is_beyond] * (1 - 1e-9)  # not by rounding alone
            pvalues[is_beyond] = np.where(is_lower, beyond, pvalues[is_beyond])
        return pvalues


def _solve(
    requests: list[Request],
    orders: Orders,
    device: Device,
    candidates: list,
    largest: float,
) -> list:
    batches = (orders.take(request.start, request.stop, device) for request in requests)
    return [[each.values(batch, largest) for each in candidates] for batch in batches]
