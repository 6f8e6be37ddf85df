"""Weighted log-rank scores: sums over the rows that are still at risk at each event.

Row i has a time T_i, a flag δ_i for whether it ended in the event, and a relative risk
r_i. At an event time t there are d(t) events, among rows at risk whose r sum to R(t).
For a weight φ of time, the row's *martingale residual* is::

    M_i = δ_i φ(T_i) - r_i Σ_{t ≤ T_i} φ(t) d(t) / R(t)

Then ``Σ f(x_i) M_i`` is the log-rank score of a function f. Its mean is 0 if x does not
change the hazard, however it changes the censoring. Its variance is the sum over events
of φ² times the variance of f among the rows at risk.
"""

from copy import copy
from itertools import product

import numpy as np

from .._input.encoding import ranks
from .._input.survey import Survey
from .._utils.arrays import Array
from .._views.shapes import cosines
from .products import Products, with_diagonal

# Of the waves over time: early against late, and the middle against both. The second is
# the rarer, and at full height would cost crossing hazards 0.06 of power.
_WAVE_HEIGHTS = np.array([[1.0], [0.6]])
_MOST_NEWTON_STEPS, _LONGEST_STEP = 12, 3.0  # the latter in any row's log risk
_SETTLED = 1e-3  # twice the gain in log-likelihood that a step promises
_SKEWNESS_SHARE = 1 / 3  # the first term of Cramér's series for the tail of a sum


class RiskSets:
    """A row is at risk at its stratum's event times, up to its own time."""

    def __init__(
        self, time: Array, event: Array, strata: Array, survey: Survey
    ) -> None:
        self.survey, self.is_event = survey, event > 0
        self.risks = np.ones(survey.n)
        # By stratum and then by falling time, each risk set is a run of rows.
        self._order = order = np.lexsort((-time, strata))
        is_last = (np.diff(time[order]) != 0) | (np.diff(strata[order]) != 0)
        stops = np.append(np.flatnonzero(is_last) + 1, survey.n)
        counts = np.diff(np.cumsum(self.is_event[order])[stops - 1], prepend=0)
        self._stops, counts = stops[counts > 0], counts[counts > 0]
        firsts = np.append(0, np.bincount(strata).cumsum())
        self._starts = firsts[strata[order][self._stops - 1]]
        # The risk sets that each row is in are a run too, from its own time's.
        self._first_set, self._last_set = np.empty((2, survey.n), np.intp)
        self._first_set[order] = np.searchsorted(
            self._stops, np.arange(survey.n), "right"
        )
        self._last_set[:] = np.searchsorted(self._stops, firsts[strata + 1], "right")
        own_sets = self._first_set[self.is_event]
        weights = survey.weighted(np.ones(survey.n), 1)[self.is_event]
        self._n_events = np.bincount(own_sets, weights, len(counts))
        # Tied events are drawn without replacement from their risk set.
        sizes = self._stops - self._starts
        self._tie_factors = (sizes - counts) / np.maximum(sizes - 1, 1)
        # The weights φ: 1, and cosines of the events' ranks. Residuals then have a
        # variance of about 1.
        waves = np.ones((1 + len(_WAVE_HEIGHTS), len(counts)))
        if len(counts):
            places = ranks(time[self.is_event, None])[:, 0]
            waves[1:, own_sets] = _WAVE_HEIGHTS * cosines(places, len(_WAVE_HEIGHTS))
        self._waves = waves / np.sqrt(max(self.is_event.mean(), 1 / survey.n))

    def _sums(self, values: Array) -> Array:
        """Over each risk set, of r times some (..., rows) values."""
        factors = self.survey.weighted(self.risks, 1)[self._order]
        totals = np.zeros((*values.shape[:-1], self.survey.n + 1))
        np.multiply(values.take(self._order, axis=-1), factors, out=totals[..., 1:])
        np.cumsum(totals, axis=-1, out=totals)
        sums = totals.take(self._stops, axis=-1)
        return sums - totals.take(self._starts, axis=-1) if self._starts.any() else sums

    def _exposures(self, by_set: Array) -> Array:
        """For each row, r_i Σ g(t) / R(t) over its risk sets, for (..., sets) g."""
        steps = by_set / self._sums(np.ones(self.survey.n)).clip(1e-12)
        totals = np.cumulative_sum(steps, axis=-1, include_initial=True)
        return self.risks * (totals[..., self._last_set] - totals[..., self._first_set])

    def residuals(self) -> Array:
        """The martingale residuals, as (weights of time, rows)."""
        residuals = -self._exposures(self._waves * self._n_events)
        residuals[:, self.is_event] += self._waves[:, self._first_set[self.is_event]]
        return residuals

    def _covariances(self, x: Array, waves: Array, counts: Array) -> Array:
        """Of the scores of (columns, features, rows) x with (weights, sets) φ, if each
        set has these counts of events. Scores are by feature, and then by weight."""
        means = self._sums(x) / self._sums(np.ones(self.survey.n)).clip(1e-12)
        means, size = means.astype(x.dtype), x.shape[1] * len(waves)
        result = np.empty((len(x), x.shape[1], len(waves), x.shape[1], len(waves)))
        for first, second in product(range(len(waves)), repeat=2):
            by_set = waves[first] * waves[second] * counts
            by_row = self.survey.weighted(self._exposures(by_set), 1).astype(x.dtype)
            squares = (x * by_row) @ x.mT - (means * by_set.astype(x.dtype)) @ means.mT
            result[:, :, first, :, second] = squares
        return result.reshape(len(x), size, size)

    def with_fitted_risks(self, features: Array, penalties: Array) -> RiskSets:
        """By Cox's regression on (features, rows), with a ridge penalty on each."""
        new, slopes = copy(self), np.zeros(len(features))
        height = self._waves[:1, :1]  # of the constant weight
        for _ in range(_MOST_NEWTON_STEPS if len(features) and height.size else 0):
            left = self.survey.weighted(new.residuals()[0] / height.item(), 1)
            gradient = features @ left.astype(np.float32) - penalties * slopes
            ones = np.ones((1, len(self._stops)))
            hessian = new._covariances(features[None], ones, self._n_events)[0]
            step = np.linalg.solve(hessian + np.diag(penalties), gradient)
            if gradient @ step < _SETTLED:
                break
            longest = np.abs(step.astype(np.float32) @ features).max()
            slopes += step * min(_LONGEST_STEP / longest, 1)
            new.risks = np.exp(
                (slopes.astype(np.float32) @ features).clip(-10, 10), dtype=float
            )
        return new

    def products(self, x: Array, y: Array) -> Products:
        """The scores of (columns, features, rows) x. ``y`` is the first of
        ``residuals``, or else all the others.

        With few events, a skewed feature's score has a long tail on one side. There its
        variance is raised by a share of score × third cumulant / variance.
        """
        waves = self._waves[:1] if len(y) == 1 else self._waves[1:]
        counts, n = self._n_events * self._tie_factors, self.survey.n
        sums = (x.reshape(-1, n) @ y.T).reshape(len(x), -1).astype(float)
        covariances = self._covariances(x, waves, counts)
        variances = np.einsum("cii->ci", covariances)
        variances.clip(0, out=variances)  # a difference of sums can round below 0
        exposures = self._exposures(counts)
        centres = x @ (exposures / (exposures.sum() + 1e-30)).astype(x.dtype)
        centred = x - centres[:, :, None]
        cubes = (centred * centred * centred).reshape(-1, n)
        cumulants = cubes @ self._exposures(waves**3 * counts).T.astype(x.dtype)
        skewed = sums * cumulants.reshape(len(x), -1) / (variances + 1e-30)
        variances = variances + _SKEWNESS_SHARE * skewed.clip(0)
        return Products(
            sums[:, None], with_diagonal(covariances, variances, n)[:, None]
        )
