"""Statistics and p-values of every column of a table against a target."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.arrays import Array
from .._core.criteria import Etic
from .._input import Columns
from .._null.asymptotic import Asymptotic
from .._null.profiles import profiles
from .._options import Options
from .._parallel import one_blas_thread, run_tasks
from .._variable import ranks
from .groups import Group
from .ranker import Ranker, cap_levels
from .resampling import Pattern, Sampler, resampled_log_pvalues
from .tables import Target, against, column_sample, solve_column

_ENTRIES_PER_TASK = 2**19
_COLUMNS_PER_TASK = 2048
_REFINEMENT = 1.7
_LARGEST_CORRECTION = np.log(2)
_FAR_TAIL = np.log(1e-4)  # out here a cautious p-value costs no discovery
_LONGEST_RUN_TO_RERANK = 0.1


class Screened(NamedTuple):
    statistics: Array
    log_pvalues: Array
    converged: bool
    n_iter: int


class Comparison:
    """Ranked ETIC between any columns and one target column."""

    def __init__(
        self, y: Columns, options: Options, target: Target | None = None
    ) -> None:
        self.y, self.options = y, options
        self.target = target or self._target(1)
        self.converged, self.n_iter = True, 1

    def _target(self, refinement: float) -> Target | None:
        ranker = Ranker(len(self.y), self.options.bandwidth_y, refinement)
        group = next(ranker.groups(self.y, np.arange(1)), None)
        return None if group is None else Target(group)

    def statistics(self, group: Group, table: Columns) -> Array:
        """``table`` holds the group's columns, for those that need a finer solve."""
        assert self.target is not None
        values, n_iter = against(group, self.target, self.options.stop)
        self.n_iter = max(self.n_iter, n_iter)
        # Strong dependence can drive an interpolated table negative.
        unsolved = np.flatnonzero(np.isnan(values))
        if len(unsolved) > 2 and group.n <= 200_000:
            finer = Ranker(group.n, self.options.bandwidth_x, _REFINEMENT)
            target = self._target(_REFINEMENT)
            assert target is not None
            for again in finer.groups(table.take(group.columns[unsolved]), unsolved):
                values[again.columns] = against(again, target, self.options.stop)[0]
        for position in np.flatnonzero(np.isnan(values)):
            column = table.take(group.columns[position : position + 1])
            values[position], converged = solve_column(column, self.y, self.options)
            self.converged &= converged
        return values


def asymptotic_log_pvalues(
    group: Group, target: Target, statistics: Array
) -> tuple[Array, Array]:
    """The corrected asymptotic p-values, and where they can be trusted."""
    null = Asymptotic(group.n, group.profile, target.own.profile, Etic.null_weights)
    value = (group.n - 1) * statistics
    logs = null.log_pvalue(value)
    close = (logs < _FAR_TAIL) | (null.correction(value, logs) < _LARGEST_CORRECTION)
    return logs, null.regular & close


@dataclass(eq=False)
class _Job:
    """What every task of one screening shares."""

    ranker: Ranker
    comparisons: list[Comparison]
    blocks: Array


_Shared = dict[bytes, tuple[Pattern, list[int]]]


def _screen_block(table: Columns, job: _Job) -> list[tuple[Screened, _Shared]]:
    """For each target: the results so far, and the columns that need resampling."""
    width = len(table.categorical)
    table = cap_levels(table)
    raw = job.comparisons[0].options.marginals == "raw"
    if job.blocks is not None and not raw:
        table = _rank_within(table, job.blocks)
    results: list[tuple[Array, Array, _Shared]]
    results = [(np.zeros(width), np.zeros(width), {}) for _ in job.comparisons]
    for group in job.ranker.groups(table, np.arange(width)):
        for comparison, result in zip(job.comparisons, results, strict=True):
            if raw:
                _screen_raw(group, table, comparison, *result[::2])
            else:
                _screen_group(group, table, comparison, job.blocks, *result)
    return [
        (Screened(statistics, logs, comparison.converged, comparison.n_iter), shared)
        for comparison, (statistics, logs, shared) in zip(
            job.comparisons, results, strict=True
        )
    ]


def _screen_group(
    group: Group,
    table: Columns,
    comparison: Comparison,
    blocks: Array,
    statistics: Array,
    logs: Array,
    shared: _Shared,
) -> None:
    assert comparison.target is not None
    statistics[group.columns] = values = comparison.statistics(group, table)
    trusted = np.zeros(len(values), bool)
    if blocks is None:
        logs[group.columns], trusted = asymptotic_log_pvalues(
            group, comparison.target, values
        )
    add_patterns(shared, group, np.flatnonzero(~trusted), blocks)


def add_patterns(
    shared: _Shared, group: Group, positions: Array, blocks: Array
) -> None:
    key = b""
    for position in positions:
        if not key or blocks is not None or len(group.codes) > 1:
            key = Pattern.key_of(group, position, blocks)
        if key not in shared:
            shared[key] = Pattern.of(key, group, position, blocks), []
        shared[key][1].append(group.columns[position])


def _screen_raw(
    group: Group,
    table: Columns,
    comparison: Comparison,
    statistics: Array,
    shared: _Shared,
) -> None:
    for column in group.columns:
        x = table.take([column])
        sample, options = column_sample(x, comparison.y, comparison.options)
        criterion, method, _ = sample.criterion_to_permute(Etic, options, 1)
        statistics[column], converged = criterion.observed()
        comparison.converged &= converged
        key = x.dense().tobytes()
        own, other = profiles(sample, Etic, options, method)
        pattern = Pattern(key, own, criterion=criterion, target_profile=other)
        shared.setdefault(key, (pattern, []))[1].append(column)


def _rank_within(table: Columns, blocks: Array) -> Columns:
    """Rank continuous columns within blocks, which removes the blocks' own effect."""
    values = table.dense()
    ordered, span = (
        np.sort(values, axis=0),
        int(_LONGEST_RUN_TO_RERANK * len(values)) + 1,
    )
    tied = (ordered[span:] == ordered[: len(values) - span]).any(axis=0)
    keep = tied | table.categorical
    return replace(table, values=np.where(keep, values, ranks(values, blocks)))


def column_blocks(
    table: Columns, dense: bool, size: int = _ENTRIES_PER_TASK
) -> list[Array]:
    """Column positions in blocks of bounded size; sparse ones of like length together."""
    n, width = table.values.shape
    entries = np.full(width, n)
    if sparse.issparse(table.values) and not dense:
        stored = np.diff(table.values.indptr)
        entries = np.where(stored > n // 2, n, 2 * stored)
    order = np.argsort(entries, kind="stable")
    load = np.cumsum(np.maximum(entries[order], size // _COLUMNS_PER_TASK))
    return np.split(order, np.flatnonzero(np.diff((load - 1) // size)) + 1)


def screen(
    X: Columns,
    y: Columns,
    options: Options,
    blocks: Array,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> Screened:
    """Against several targets, each column's best result, Bonferroni-corrected."""
    width, raw = len(X.categorical), options.marginals == "raw"
    with one_blas_thread():
        targets = [y.take([position]) for position in range(len(y.categorical))]
        if blocks is not None and not raw:
            targets = [_rank_within(target, blocks) for target in targets]
        comparisons = [Comparison(target, options) for target in targets]
        comparisons = [comparison for comparison in comparisons if comparison.target]
        if not comparisons:
            return Screened(np.zeros(width), np.zeros(width), True, 1)
        parts = column_blocks(X, dense=blocks is not None)
        results = run_tasks(
            _screen_block,
            [X.take(as_slice(part)) for part in parts],
            _Job(Ranker(len(X), options.bandwidth_x), comparisons, blocks),
            n_jobs=n_jobs,
            verbose=verbose,
            label="columns",
        )
        statistics, logs = np.zeros((2, len(comparisons), width))
        for row, comparison in enumerate(comparisons):
            shared: _Shared = {}
            for part, result in zip(parts, results, strict=True):
                screened, patterns = result[row]
                statistics[row, part], logs[row, part] = screened[:2]
                for key, (pattern, columns) in patterns.items():
                    shared.setdefault(key, (pattern, []))[1].extend(part[columns])
            assert comparison.target is not None
            sampler = Sampler(comparison.target, blocks, seed)
            resample(shared, statistics[row], logs[row], sampler, n_jobs, verbose)
    best = logs.argmin(axis=0), np.arange(width)
    everything = [screened for result in results for screened, _ in result]
    return Screened(
        statistics[best],
        np.minimum(logs[best] + np.log(len(comparisons)), 0),
        all(screened.converged for screened in everything),
        max(screened.n_iter for screened in everything),
    )


def resample(
    shared: _Shared,
    statistics: Array,
    logs: Array,
    sampler: Sampler,
    n_jobs: int | None = 1,
    verbose: int = 0,
) -> None:
    """Overwrite the log p-values of the columns in ``shared``."""
    if shared:
        groups = [(pattern, np.array(columns)) for pattern, columns in shared.values()]
        results = resampled_log_pvalues(groups, statistics, sampler, n_jobs, verbose)
        for (_, columns), result in zip(groups, results, strict=True):
            logs[columns] = result


def as_slice(positions: Array) -> slice | Array:
    """Neighbouring columns as a slice, which takes a view instead of a copy."""
    if (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions
