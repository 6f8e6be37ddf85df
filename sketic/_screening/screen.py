"""Statistics and p-values of every column of a table against a target."""

from dataclasses import dataclass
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
from .comparison import Comparison, suits_tables
from .groups import Group
from .ranker import Ranker, cap_levels
from .resampling import resampled_log_pvalues
from .sampler import Pattern, Sampler
from .strata import aligned
from .tables import Target, column_sample

_ENTRIES_PER_TASK = 2**19
_COLUMNS_PER_TASK = 2048
_LARGEST_CORRECTION = np.log(2)
_FAR_TAIL = np.log(1e-4)  # out here a cautious p-value costs no discovery
_NARROWEST_FOR_ASYMPTOTICS = 0.1


class Screened(NamedTuple):
    statistics: Array
    log_pvalues: Array
    converged: bool
    n_iter: int


def _asymptotic_log_pvalues(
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
    options = job.comparisons[0].options
    if job.blocks is not None and options.marginals != "raw":
        table = aligned(table, job.blocks)
    results: list[tuple[Array, Array, _Shared]]
    results = [(np.zeros(width), np.zeros(width), {}) for _ in job.comparisons]
    for group in job.ranker.groups(table, np.arange(width)):
        for comparison, result in zip(job.comparisons, results, strict=True):
            if suits_tables(options):
                _screen_group(group, table, comparison, job.blocks, *result)
            else:
                _screen_singly(group, table, comparison, *result[::2])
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
    narrowest = min(comparison.options.bandwidth_x, comparison.options.bandwidth_y)
    if blocks is None and narrowest >= _NARROWEST_FOR_ASYMPTOTICS:
        logs[group.columns], trusted = _asymptotic_log_pvalues(
            group, comparison.target, values
        )
    _add_patterns(shared, group, np.flatnonzero(~trusted), blocks)


def _add_patterns(
    shared: _Shared, group: Group, positions: Array, blocks: Array
) -> None:
    key = b""
    for position in positions:
        if not key or blocks is not None or len(group.codes) > 1:
            key = Pattern.key_of(group, position, blocks)
        if key not in shared:
            shared[key] = Pattern.of(key, group, position, blocks), []
        shared[key][1].append(group.columns[position])


def _screen_singly(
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


def column_blocks(
    table: Columns, dense: bool, size: int = _ENTRIES_PER_TASK
) -> list[Array]:
    """Column positions in sets of bounded size; sparse ones of like length together."""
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
    width = len(X.categorical)
    with one_blas_thread():
        targets = [y.take([position]) for position in range(len(y.categorical))]
        if blocks is not None and options.marginals != "raw":
            targets = [aligned(target, blocks) for target in targets]
        comparisons = [Comparison(target, options, blocks=blocks) for target in targets]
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
            _resample(shared, statistics[row], logs[row], sampler, n_jobs, verbose)
    best = logs.argmin(axis=0), np.arange(width)
    everything = [screened for result in results for screened, _ in result]
    return Screened(
        statistics[best],
        np.minimum(logs[best] + np.log(len(comparisons)), 0),
        all(screened.converged for screened in everything),
        max(screened.n_iter for screened in everything),
    )


def _resample(
    shared: _Shared,
    statistics: Array,
    logs: Array,
    sampler: Sampler,
    n_jobs: int | None,
    verbose: int,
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
