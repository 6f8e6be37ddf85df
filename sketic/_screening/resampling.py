"""P-values where the asymptotic null fails: sparse columns, rare classes, blocks.

Columns with one pattern of ties share one null. A null with few possible tables is
enumerated. Any other is sampled in growing rounds, until each of its columns has been
exceeded often enough, or lies so far out that the corrected asymptotic tail takes over.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import gammaln

from .._core.arrays import Array
from .._core.criteria import ROUNDING, Accuracy, Criterion, Etic
from .._core.solver import Stop
from .._null.asymptotic import Asymptotic, Profile
from .._null.orders import Orders
from .._parallel import run_tasks
from .groups import Group, entry_sums
from .tables import Target, solve_tables

_ENOUGH_EXCEEDANCES = 10
_FEWEST_DRAWS, _MOST_DRAWS = 32, 2048
_DRAWS_FOR_MOMENTS = 128
# Columns that share a null also share its sampling error, so it must be small.
_DRAWS_PER_SHARER, _MOST_SHARED_DRAWS = 4, 200_000
_SPARE_DRAWS = 8192  # spread over the patterns, so that a few get precise p-values
_ALWAYS_ENUMERATED = 256
_DRAWS_PER_TASK = 8192
_ELEMENTS_PER_DRAW_BATCH = 2**20
_TOLERANCE = 5e-4


@dataclass(eq=False)
class Pattern:
    """What a column's null depends on."""

    key: bytes
    profile: Profile
    counts: Array = None  # (runs,)
    basis: Array = None  # (runs, nodes); None if the runs are the nodes
    weights: Array = None
    kernel: Array = None
    run_by_row: Array = None  # (n,) with blocks
    criterion: Criterion | None = None  # in place of all these, for a raw column
    target_profile: Profile | None = None  # for a raw column too

    @property
    def n_nodes(self) -> int:
        return 0 if self.weights is None else len(self.weights)

    @staticmethod
    def key_of(group: Group, position: int, blocks: Array) -> bytes:
        own = position % len(group.codes)
        counts = group.run_counts[own]
        key = counts[counts > 0].tobytes() + group.kinds[own].tobytes()
        if blocks is not None:
            key += np.sort(_runs_by_row(group, position) + blocks * group.n).tobytes()
        return key

    @classmethod
    def of(cls, key: bytes, group: Group, position: int, blocks: Array) -> "Pattern":
        own = position % len(group.codes)
        counts, basis = group.run_counts[own], None
        if group.interpolated:
            counts = counts[counts > 0]
            basis = group.basis[group.run_codes[own, : len(counts)]]
        return cls(
            key,
            Profile(*(item[own : own + 1] for item in group.profile)),
            counts.copy(),
            basis,
            group.weights[own].copy(),
            group.kernel[own].copy(),
            None if blocks is None else _runs_by_row(group, position),
        )


def _runs_by_row(group: Group, position: int) -> Array:
    own = position % len(group.codes)
    codes = group.run_codes[own][group.run_counts[own] > 0]
    return np.searchsorted(codes, group.codes_by_row(position))


@dataclass(eq=False)
class Sampler:
    """Null values of any pattern against one target."""

    target: Target
    blocks: Array
    seed: int

    def n_tables(self, pattern: Pattern) -> float:
        """A bound on the number of possible tables; infinite unless both are discrete."""
        discrete = pattern.criterion is None and pattern.basis is None
        if not discrete or self.target.group.interpolated or self.blocks is not None:
            return np.inf
        sides = [
            np.sort(c[c > 0]) for c in (pattern.counts, self.target.own.run_counts[0])
        ]
        logs = [
            (
                gammaln(one[:-1] + len(other))
                - gammaln(one[:-1] + 1)
                - gammaln(len(other))
            ).sum()
            for one, other in (sides, sides[::-1])
        ]
        return float(np.exp(min(*logs, 50)))

    def draw(self, pattern: Pattern, count: int, stage: int) -> Array:
        """Tables under the null, or values for a raw column."""
        n, target = self.target.group.n, self.target
        rng = np.random.default_rng([self.seed, zlib.crc32(pattern.key), stage])
        if self.blocks is not None or pattern.criterion is not None:
            orders = Orders(n, count, int(rng.integers(2**62)), self.blocks)
            rows = orders.take(np.arange(count))
            if pattern.criterion is not None:
                return pattern.criterion.values(rows, Accuracy()).values
        basis = pattern.basis
        if basis is None:
            basis = np.eye(len(pattern.counts), dtype=np.float32)
        if self.blocks is not None:
            return entry_sums(basis, pattern.run_by_row[None], target.by_row, rows)
        # The longest run takes whichever rows are left, so only the others are drawn.
        longest, counts = pattern.counts.argmax(), pattern.counts.copy()
        counts[longest] = 0
        runs = np.arange(len(counts)).repeat(counts)
        per_order = n // len(runs)
        if count < per_order:
            rows = rng.choice(n, (count, len(runs)), replace=False)
        else:
            rows = np.tile(np.arange(n), (-(-count // per_order), 1))
            rows = rng.permuted(rows, axis=1, out=rows)[:, : per_order * len(runs)]
            rows = rows.reshape(-1, len(runs))[:count]
        tables = entry_sums(basis, runs[None], target.by_row, rows)
        tables += basis[longest][:, None] * (target.total - tables.sum(axis=1))[:, None]
        return tables


def all_tables(rows: Array, columns: Array) -> tuple[Array, Array]:
    """Every table of counts with these margins, and its log probability."""
    if len(rows[rows > 0]) > len(columns[columns > 0]):
        tables, logs = all_tables(columns, rows)
        return tables.mT, logs
    tables = np.zeros((1, len(rows), len(columns)), np.intp)
    # The largest row holds what is left of each column.
    last = rows.argmax()
    tables[0, last] = columns
    for row in np.flatnonzero((rows > 0) & (np.arange(len(rows)) != last)):
        for column in np.flatnonzero(columns):
            wanted = rows[row] - tables[:, row].sum(axis=1)
            least = np.maximum(wanted - tables[:, last, column + 1 :].sum(axis=1), 0)
            choices = np.minimum(wanted, tables[:, last, column]) - least + 1
            tables = tables.repeat(choices, axis=0)
            cell = np.arange(len(tables)) + (least + choices - choices.cumsum()).repeat(
                choices
            )
            tables[:, row, column] = cell
            tables[:, last, column] -= cell
    logs = -gammaln(tables + 1).sum(axis=(1, 2))
    return tables, logs - np.logaddexp.reduce(logs)


def _null_values(
    tables: Array, x: tuple[Array, Array], y: tuple[Array, Array], owners: Array
) -> Array:
    values, _ = solve_tables(tables, x, y, Stop(_TOLERANCE), owners)
    unsolved = np.isnan(values)
    if unsolved.any():
        # A rare interpolated table goes negative. Halfway to independence it cannot,
        # and ETIC is close to quadratic on the way.
        rest = tables[unsolved]
        product = (
            rest.sum(2, keepdims=True) * rest.sum(1, keepdims=True) / rest[0].sum()
        )
        halfway, _ = solve_tables(
            rest + product, x, y, Stop(_TOLERANCE), owners[unsolved]
        )
        values[unsolved] = np.where(np.isnan(halfway), np.inf, 4 * halfway)
    return values


def _simulate(
    requests: list[tuple[Pattern, int, int]], sampler: Sampler
) -> list[tuple[Array, Array]]:
    """Each request's null values, with their log probabilities if enumerated."""
    y = sampler.target.own
    results: list[Any] = [None] * len(requests)
    by_size = defaultdict(list)
    for place, (pattern, count, stage) in enumerate(requests):
        logs = None
        if count:
            drawn = sampler.draw(pattern, count, stage)
        else:
            drawn, logs = all_tables(pattern.counts, y.run_counts[0])
        results[place] = drawn, logs
        if pattern.criterion is None:
            by_size[drawn.shape[1]].append(place)
    for places in by_size.values():
        sizes = [len(results[place][0]) for place in places]
        tables = np.concatenate([results[place][0] for place in places], dtype=float)
        patterns = [requests[place][0] for place in places]
        x = (
            np.array([p.weights for p in patterns]),
            np.array([p.kernel for p in patterns]),
        )
        owners = np.arange(len(places)).repeat(sizes)
        values = _null_values(tables, x, (y.weights, y.kernel), owners)
        for place, part in zip(
            places, np.split(values, np.cumsum(sizes)), strict=False
        ):
            results[place] = part, results[place][1]
    return results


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
        return observed - 2 * _TOLERANCE * self.observed - ROUNDING

    def take_enumerated(self, values: Array, logs: Array) -> None:
        order = np.argsort(values)
        tails = np.logaddexp.accumulate(logs[order][::-1])[::-1]
        first = np.searchsorted(values[order], self._reach(self.observed))
        self.log_pvalues = tails[np.minimum(first, len(values) - 1)]

    def conclude(self, sampler: Sampler) -> None:
        """Set ``log_pvalues`` if the draws so far are enough."""
        values, observed = np.concatenate(self.draws), self.observed
        finite = values[np.isfinite(values)]
        if sampler.blocks is not None:
            # An effect against the confounder's trend lowers the statistic.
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
        n, x, y = (
            sampler.target.group.n,
            self.pattern.profile,
            self.pattern.target_profile,
        )
        y = y or sampler.target.own.profile
        unknown = sampler.blocks is not None or self.pattern.criterion is not None
        if unknown:  # one chi-square has the heaviest tail that two moments allow
            x, y = (side._replace(spectrum=side.spectrum[..., :1]) for side in (x, y))
        null = Asymptotic(n, x, y, Etic.null_weights)
        spread = draws.std() * (1 + 3 / np.sqrt(len(draws))) + ROUNDING
        value = (
            null.law.mean + np.abs(observed - draws.mean()) / spread * null.law.spread
        )
        if (
            sampler.blocks is not None
            and spread < _TOLERANCE * draws.mean() + 2 * ROUNDING
        ):
            return np.zeros(len(observed))
        return null.log_pvalue(
            value if unknown else np.minimum(value, (n - 1) * observed)
        )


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
            _simulate, tasks, sampler, n_jobs=n_jobs, verbose=verbose, label="nulls"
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
