"""P-values where the asymptotic null fails: sparse columns, rare classes, blocks.

Columns with one pattern of ties share one null. A null with few possible tables is
enumerated. Any other is sampled in growing rounds, until each of its columns has been
exceeded often enough, or lies so far out that the corrected asymptotic tail takes over.
"""

from dataclasses import dataclass, field

import numpy as np

from .._core.arrays import Array
from .._core.criteria import ROUNDING, Etic
from .._null.asymptotic import Asymptotic
from .._parallel import run_tasks
from .sampler import TOLERANCE, Pattern, Sampler, simulate

_ENOUGH_EXCEEDANCES = 10
_FEWEST_DRAWS, _MOST_DRAWS = 32, 2048
_DRAWS_FOR_MOMENTS = 128
# Columns that share a null also share its sampling error, so it must be small.
_DRAWS_PER_SHARER, _MOST_SHARED_DRAWS = 4, 200_000
_SPARE_DRAWS = 8192  # spread over the patterns, so that a few get precise p-values
_ALWAYS_ENUMERATED = 256
_DRAWS_PER_TASK = 8192
_ELEMENTS_PER_DRAW_BATCH = 2**20


@dataclass(eq=False)
class _Null:
    pattern: Pattern
    columns: Array
    observed: Array
    draws: list[Array] = field(default_factory=list)
    log_pvalues: Array = None

    @property
    def n_draws(self) -> int:
        return sum(map(len, self.draws))

    @property
    def most_draws(self) -> int:
        return min(
            _MOST_DRAWS + _DRAWS_PER_SHARER * len(self.columns), _MOST_SHARED_DRAWS
        )

    def _reach(self, observed: Array) -> Array:
        return observed - 2 * TOLERANCE * self.observed - ROUNDING

    def take_enumerated(self, values: Array, logs: Array) -> None:
        order = np.argsort(values)
        tails = np.logaddexp.accumulate(logs[order][::-1])[::-1]
        first = np.searchsorted(values[order], self._reach(self.observed))
        self.log_pvalues = tails[np.minimum(first, len(values) - 1)]

    def conclude(self, sampler: Sampler) -> None:
        """Set ``log_pvalues`` if the draws so far are enough."""
        values, observed = np.concatenate(self.draws), self.observed
        finite = values[np.isfinite(values)]
        if sampler.blocks is not None and self.pattern.criterion is not None:
            # Raw columns keep the blocks' trend, which an effect against it lowers.
            centre = finite.mean()
            values, observed = np.abs(values - centre), np.abs(observed - centre)
        exceeded = len(values) - np.searchsorted(np.sort(values), self._reach(observed))
        logs = np.log((1 + exceeded) / (1 + len(values)))
        settled: Array = exceeded >= _ENOUGH_EXCEEDANCES
        beyond = exceeded == 0
        most = self.most_draws
        if beyond.any() and len(values) >= _DRAWS_FOR_MOMENTS:
            tail = self._tail(sampler, self.observed[beyond], finite)
            logs[beyond] = np.minimum(logs[beyond], tail)
            settled[beyond] = tail < -np.log(most)
        if settled.all() or len(values) >= most:
            self.log_pvalues = logs

    def _tail(self, sampler: Sampler, observed: Array, draws: Array) -> Array:
        """The corrected asymptotic tail, moved out if the draws lie further out."""
        n, pattern = sampler.target.group.n, self.pattern
        x, y = pattern.profile, pattern.target_profile or sampler.target.own.profile
        mean, noise = draws.mean(), 3 / np.sqrt(len(draws))
        if (spread := draws.std() * (1 + noise)) < TOLERANCE * mean + ROUNDING:
            return np.zeros(len(observed))
        z = np.abs(observed - mean) / spread
        if sampler.blocks is None and pattern.criterion is None:
            null = Asymptotic(n, x, y, Etic.null_weights)
            value = null.law.mean + z * null.law.spread
            return null.log_pvalue(np.minimum(value, (n - 1) * observed))
        # The spectrum is unknown, so z is taken for a parabola in one normal variable,
        # bent by more than the draws' skewness asks, and at most to a chi-square.
        skew = abs(np.mean((draws - mean) ** 3)) / draws.std() ** 3 + 2.5 * noise
        bend = min(0.1 + skew / 4, np.sqrt(0.5))
        slope = np.sqrt(max(1 - 2 * bend**2, 0))
        normal = (np.sqrt(slope**2 + 4 * bend * (z + bend)) - slope) / (2 * bend)
        x, y = (side._replace(spectrum=side.spectrum[..., :1]) for side in (x, y))
        null = Asymptotic(n, x, y, Etic.null_weights)
        return null.log_pvalue(normal**2 * null.law.mean)


def resampled_log_pvalues(
    shared: list[tuple[Pattern, Array]],
    statistics: Array,
    sampler: Sampler,
    n_jobs: int | None,
    verbose: int,
) -> list[Array]:
    """The log p-values of the columns that share each pattern."""
    nulls = [
        _Null(pattern, columns, statistics[columns]) for pattern, columns in shared
    ]
    first = int(np.clip(_SPARE_DRAWS // len(nulls), _FEWEST_DRAWS, _MOST_DRAWS // 2))
    n_tables = {null: sampler.n_tables(null.pattern) for null in nulls}
    n, width = sampler.target.by_row.shape
    while waiting := [null for null in nulls if null.log_pvalues is None]:
        tasks: list[list[tuple[Pattern, int, int]]] = [[]]
        owners, load = [], 0
        for null in waiting:
            done, pattern = null.n_draws, null.pattern
            least = max(first, _DRAWS_PER_SHARER * len(null.columns))
            total = min(max(4 * done, least), null.most_draws)
            if n_tables[null] <= max(_ALWAYS_ENUMERATED, 2 * total):
                counts = [0]
            else:
                entries, cells = n, 0
                if pattern.criterion is None:
                    cells = len(pattern.weights) * width
                    entries -= 0 if sampler.blocks is not None else pattern.counts.max()
                step = max(4, _ELEMENTS_PER_DRAW_BATCH // (entries + cells))
                counts = np.diff([*range(done, total, step), total]).tolist()
            for stage, count in enumerate(counts, len(null.draws)):
                if load >= _DRAWS_PER_TASK:
                    tasks.append([])
                    load = 0
                tasks[-1].append((pattern, count, stage))
                owners.append(null)
                weight = 1 if pattern.criterion is None else 16
                load += (
                    weight
                    * (count or n_tables[null])
                    * (1 + pattern.n_nodes * width // 256)
                )
        results = run_tasks(
            simulate, tasks, sampler, n_jobs=n_jobs, verbose=verbose, label="nulls"
        )
        flat = (result for task in results for result in task)
        for null, (values, logs) in zip(owners, flat, strict=True):
            if logs is None:
                null.draws.append(values)
            else:
                null.take_enumerated(values, logs)
        for null in waiting:
            if null.log_pvalues is None:
                null.conclude(sampler)
    return [null.log_pvalues for null in nulls]
