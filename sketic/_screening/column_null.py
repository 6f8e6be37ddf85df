"""P-values where the asymptotic null fails: few rows, rare values, or blocks.

A null with few possible tables is enumerated. Any other is sampled until each of its
columns has been reached often enough, or lies so far out that the corrected asymptotic
tail takes over.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._etic.criteria import SecondOrder
from .._etic.solver.ladder import ROUNDING
from .._null.asymptotic import Asymptotic, Profile
from .._null.sampling import SampledNull, draw_until_settled, n_reaching
from .._utils import limits
from .._utils.arrays import Array
from .._utils.parallel import Workers
from .levels import LevelSums
from .patterns import Pattern, RawPattern, Sampler, simulate

_TIE = 1e-3  # relative; ten times the solver's error, so that no tie is missed
_FEWEST_DRAWS, _MOST_DRAWS = 32, 2048  # for one column; the tail serves beyond them
_DRAWS_FOR_MOMENTS = 128  # the fewest that the tail is placed by
# Columns that share draws also share their sampling error, so it must be small.
_DRAWS_PER_SHARER, _MOST_SHARED_DRAWS = 4, 200_000
_COLUMNS_PER_BATCH = 64  # of several patterns; more would each need more draws
# Spread over the batches, so that a few get precise p-values; and the nanoseconds that
# one batch may spend on them.
_SPARE_DRAWS, _SPARE_COST = 8192, 1e8


@dataclass(eq=False)
class Waiting:
    """The columns that have one pattern."""

    pattern: Any
    columns: list[int] = field(default_factory=list)


def null_log_pvalues(
    waiting: dict[bytes, Waiting], statistics: Array, sampler: Sampler, workers: Workers
) -> Array:
    """For every column; 0 for those that do not wait."""
    logs, n_tables, sampled = np.zeros(len(statistics)), {}, {}

    def enumerate_null(each: Waiting) -> None:
        values, own = sampler.enumerated(each.pattern)
        tails = np.logaddexp.accumulate(own[np.argsort(-values)])
        counts = n_reaching(
            values, _lowered(statistics[each.columns], np.exp(own) @ values)
        )
        logs[each.columns] = tails[np.maximum(counts, 1) - 1]

    for key, each in waiting.items():
        is_ranked = isinstance(each.pattern, Pattern)
        n_tables[key] = sampler.n_tables(each.pattern) if is_ranked else np.inf
        shared = 2 * _DRAWS_PER_SHARER * len(each.columns)
        if n_tables[key] <= max(limits.MOST_TABLES_ALWAYS_ENUMERATED, shared):
            enumerate_null(each)
        else:
            sampled[key] = each
    batches = list(_batches(sampled))
    nulls = [ColumnNull(batch, statistics, sampler, len(batches)) for batch in batches]
    draw_until_settled(nulls, simulate, (sampler,), workers)
    for null in nulls:
        logs[null.columns] = null.log_pvalues
    for key, each in sampled.items():
        is_few = n_tables[key] <= 2 * _MOST_DRAWS
        if is_few and logs[each.columns].min() < np.log(
            ColumnNull.enough / _MOST_DRAWS
        ):
            enumerate_null(each)
    return logs


def _lowered(observed: Array, mean: Any) -> Array:
    """So that a null value which ties but for rounding reaches it."""
    return observed * (1 - _TIE) - 1e-6 * mean - ROUNDING


def _batches(waiting: dict[bytes, Waiting]) -> Iterator[dict[bytes, Waiting]]:
    """Patterns of like size together, in an order that the columns' own leaves."""
    sizes = {key: getattr(each.pattern, "n_drawn", 0) for key, each in waiting.items()}
    batch: dict[bytes, Waiting] = {}
    n_columns = 0
    for key in sorted(waiting, key=lambda key: (sizes[key], key)):
        n_columns += len(waiting[key].columns)
        if batch and (
            n_columns > _COLUMNS_PER_BATCH
            or len(batch) * sizes[key] > limits.BATCH_ELEMENTS
            or not sizes[next(iter(batch))]  # a raw pattern is alone
        ):
            yield batch
            batch, n_columns = {}, len(waiting[key].columns)
        batch[key] = waiting[key]
    if batch:
        yield batch


class ColumnNull(SampledNull):
    """The nulls of some patterns, on shared draws. ``draws`` has the open ones'."""

    enough = 10  # gives a p-value to about 30%

    def __init__(
        self,
        batch: dict[bytes, Waiting],
        statistics: Array,
        sampler: Sampler,
        n_nulls: int,
    ) -> None:
        patterns = [each.pattern for each in batch.values()]
        self.source = zlib.crc32(b"".join(batch)), patterns
        self.columns = np.concatenate([each.columns for each in batch.values()])
        self.observed, self.sampler = statistics[self.columns], sampler
        self.log_pvalues = np.zeros(len(self.columns))
        # The columns of the open patterns, and how many each of those has.
        self._places = np.arange(len(self.columns))
        self._sizes = np.array([len(each.columns) for each in batch.values()])
        self.draws = np.empty((0, len(patterns)))

        shared = _DRAWS_PER_SHARER * len(self.columns)
        self.most = min(_MOST_DRAWS + shared, _MOST_SHARED_DRAWS)
        last, elements = patterns[-1], sampler.target.n
        self.is_raw = isinstance(last, RawPattern)
        if self.is_raw:
            self.cost = last.criterion.cost
        else:
            n_modes, width = len(sampler.target.rates), len(patterns) * len(last.rates)
            elements = (last.n_drawn + width) * n_modes
            self.cost = last.n_drawn * (15 + width * n_modes / 30) + 2 * elements
        spare = min(_SPARE_DRAWS // n_nulls, _MOST_DRAWS // 2, _SPARE_COST // self.cost)
        self.first = max(int(spare), _FEWEST_DRAWS, shared)
        self.step = max(4, 2 * limits.BATCH_ELEMENTS // elements)

    def record(self, results: list[Array]) -> None:
        super().record(results)
        draws, observed = self.draws, self.observed[self._places]
        owners, means = np.arange(len(self._sizes)).repeat(self._sizes), draws.mean(0)
        least = _lowered(observed, means[owners])
        if self.is_raw and self.sampler.target.blocks is not None:
            # Raw columns keep the blocks' trend, which an effect against it lowers.
            draws = np.abs(draws - means)
            least = np.abs(observed - means) + least - observed
        parts = np.split(least, self._sizes.cumsum()[:-1])
        counts = np.concatenate(list(map(n_reaching, draws.T, parts, strict=True)))
        logs, is_open = np.log((1 + counts) / (1 + len(draws))), counts < self.enough
        if (beyond := counts == 0).any() and len(draws) >= _DRAWS_FOR_MOMENTS:
            tail = self._log_tail(observed[beyond], owners[beyond])
            logs[beyond] = np.minimum(logs[beyond], tail)
            is_open[beyond] = tail >= -np.log(self.most)
        self.log_pvalues[self._places] = logs
        self.fewest_reaching = counts[is_open].min(initial=self.enough)

        kept, (label, patterns) = np.unique(owners[is_open]), self.source
        self.source = label, [patterns[place] for place in kept]
        self._places = self._places[np.isin(owners, kept)]
        self._sizes, self.draws = self._sizes[kept], self.draws[:, kept]

    def _log_tail(self, observed: Array, owners: Array) -> Array:
        """The corrected asymptotic tail, moved out if the draws lie further out."""
        n, patterns, draws = self.sampler.target.n, self.source[1], self.draws
        noise, means = 3 / np.sqrt(len(draws)), draws.mean(axis=0)
        spreads = draws.std(axis=0) + 1e-100
        mean, spread = means[owners], spreads[owners] * (1 + noise)
        varies = spread >= _TIE / 2 * mean + ROUNDING
        z = np.abs(observed - mean) / np.where(varies, spread, np.inf)
        if self.is_raw:
            x, y = patterns[0].profiles
        else:
            own = owners[:1] if len(patterns) == 1 else owners
            x = Profile.stack([patterns[place].profile for place in own])
            y = self.sampler.profile
        has_spectrum = not self.is_raw or isinstance(patterns[0].criterion, LevelSums)
        if self.sampler.target.blocks is None and has_spectrum:
            null = Asymptotic(n, x, y, SecondOrder.null_weights)
            value = np.minimum(null.law.mean + z * null.law.spread, (n - 1) * observed)
            return null.log_pvalue(value) * varies
        # The spectrum is unknown, so z is taken for a parabola in one normal variable,
        # bent by more than the draws' skewness asks, and at most to a chi-square.
        skews = np.abs(np.mean(((draws - means) / spreads) ** 3, axis=0)) + 2.5 * noise
        bend = np.minimum(0.1 + skews[owners] / 4, np.sqrt(0.5))
        slope = np.sqrt(np.maximum(1 - 2 * bend**2, 0))
        normal = (np.sqrt(slope**2 + 4 * bend * (z + bend)) - slope) / (2 * bend)
        x, y = (side._replace(spectrum=side.spectrum[..., :1]) for side in (x, y))
        null = Asymptotic(n, x, y, SecondOrder.null_weights)
        return null.log_pvalue(normal**2 * null.law.mean) * varies
