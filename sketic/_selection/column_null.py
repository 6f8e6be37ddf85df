"""P-values where the asymptotic null fails: sparse columns, rare classes, blocks.

A null with few possible tables is enumerated. Any other is sampled until each of its
columns has been reached often enough, or lies so far out that the corrected asymptotic
tail takes over.
"""

from typing import Any

import numpy as np

from .._criteria.criteria import Etic
from .._criteria.tables import Target
from .._null.asymptotic import Asymptotic
from .._null.enumeration import most_tables
from .._null.sampling import Request, SampledNull, n_reaching, pvalue
from .._solver.ladder import ROUNDING
from .._utils import limits
from .._utils.arrays import Array
from .patterns import Pattern, RawPattern

_TIE = 1e-3  # relative; ten times the solver's error, so that no tie is missed
_FEWEST_DRAWS, _MOST_DRAWS = 32, 2048  # for one column; the tail serves beyond them
_DRAWS_FOR_MOMENTS = 128  # the fewest that the tail is placed by
# Columns that share a null also share its sampling error, so it must be small.
_DRAWS_PER_SHARER, _MOST_SHARED_DRAWS = 4, 200_000
_SPARE_DRAWS = 8192  # spread over the patterns, so that a few get precise p-values


class ColumnNull(SampledNull):
    """The null of the columns that share one pattern."""

    enough = 10  # gives a p-value to about 30%

    def __init__(
        self,
        pattern: Pattern | RawPattern,
        observed: Array,
        target: Target,
        n_nulls: int,
    ) -> None:
        self.source = (pattern, False)
        self.observed = observed
        self.log_pvalues = observed
        self.n, self.has_blocks = target.group.n, target.blocks is not None
        self.is_raw, self.n_tables = isinstance(pattern, RawPattern), np.inf
        shared = _DRAWS_PER_SHARER * len(observed)
        self.most = min(_MOST_DRAWS + shared, _MOST_SHARED_DRAWS)
        spare = min(_SPARE_DRAWS // n_nulls, _MOST_DRAWS // 2)
        self.first = max(spare, _FEWEST_DRAWS, shared)
        entries, cells = self.n, 0
        if isinstance(pattern, RawPattern):
            self.cost = pattern.criterion.cost
        else:
            cells = pattern.kernels.weights.size * target.by_row.shape[1]
            entries -= 0 if self.has_blocks else pattern.counts.max()
            self.cost = 2000 + 20 * (entries + cells)
            is_discrete = pattern.basis is None and not target.group.interpolated
            if is_discrete and not self.has_blocks:
                self.n_tables = most_tables(pattern.counts, target.group.run_counts[0])
        self.step = max(4, 2 * limits.BATCH_ELEMENTS // (entries + cells))

    def requests(self) -> list[Request]:
        asked = super().requests()
        always = limits.MOST_TABLES_ALWAYS_ENUMERATED
        if asked and self.n_tables <= max(always, 2 * asked[-1].stop):
            return [Request((self.source[0], True), 0, int(self.n_tables))]
        return asked

    def record(self, results: list[tuple[Array, Any]]) -> None:
        values, logs = results[0]
        super().record([np.nan_to_num(values, nan=np.inf) for values, _ in results])
        if logs is None:
            self._conclude()
            return
        order = np.argsort(values)
        tails = np.logaddexp.accumulate(logs[order][::-1])
        count = n_reaching(values, self.observed * (1 - _TIE) - ROUNDING)
        self.log_pvalues, self.fewest_reaching = tails[np.maximum(count, 1) - 1], np.inf

    def _conclude(self) -> None:
        draws, observed = self.draws, self.observed
        if self.has_blocks and self.is_raw:
            # Raw columns keep the blocks' trend, which an effect against it lowers.
            draws, observed = (np.abs(v - draws.mean()) for v in (draws, observed))
        observed = observed - _TIE * self.observed - ROUNDING
        counts, logs = n_reaching(draws, observed), np.log(pvalue(draws, observed))
        is_open, beyond = np.ones(len(logs), bool), counts == 0
        if beyond.any() and len(draws) >= _DRAWS_FOR_MOMENTS:
            tail = self._log_tail(self.observed[beyond])
            logs[beyond] = np.minimum(logs[beyond], tail)
            is_open[beyond] = tail >= -np.log(self.most)
        self.log_pvalues = logs
        self.fewest_reaching = counts[is_open].min(initial=self.enough)

    def _log_tail(self, observed: Array) -> Array:
        """The corrected asymptotic tail, moved out if the draws lie further out."""
        draws, (x, y) = self.draws, self.source[0].profiles
        mean, noise = draws.mean(), 3 / np.sqrt(len(draws))
        if (spread := draws.std() * (1 + noise)) < _TIE / 2 * mean + ROUNDING:
            return np.zeros(len(observed))
        z = np.abs(observed - mean) / spread
        if not (self.has_blocks or self.is_raw):
            null = Asymptotic(self.n, x, y, Etic.null_weights)
            value = null.law.mean + z * null.law.spread
            return null.log_pvalue(np.minimum(value, (self.n - 1) * observed))
        # The spectrum is unknown, so z is taken for a parabola in one normal variable,
        # bent by more than the draws' skewness asks, and at most to a chi-square.
        skew = abs(np.mean((draws - mean) ** 3)) / draws.std() ** 3 + 2.5 * noise
        bend = min(0.1 + skew / 4, np.sqrt(0.5))
        slope = np.sqrt(max(1 - 2 * bend**2, 0))
        normal = (np.sqrt(slope**2 + 4 * bend * (z + bend)) - slope) / (2 * bend)
        x, y = (side._replace(spectrum=side.spectrum[..., :1]) for side in (x, y))
        null = Asymptotic(self.n, x, y, Etic.null_weights)
        return null.log_pvalue(normal**2 * null.law.mean)
