"""The pairs of a dependence matrix: each one's effect size, p-value and rows."""

import zlib
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from .._effect.size import pairwise_effects
from .._etic.effect_size import less_chance
from .._etic.solver.ladder import warn_unless
from .._input.columns import Columns
from .._input.encoding import n_indicators, pool_levels, row_codes
from .._input.missing import FEWEST_ROWS, missing_patterns
from .._input.options import Options
from .._input.study import Study
from .._screening.dependence import DependenceMatrix
from .._screening.scoring import screen_by_kernels
from .._utils import limits
from .._utils.arrays import Array, inverse, slices
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .table_tests import TableTests

_TARGETS_PER_TASK = 16  # they share the sorting of the other columns


class Pairs(NamedTuple):
    """Symmetric matrices. A pair that cannot be tested keeps what ``blank`` gives."""

    effects: Array
    pvalues: Array
    counts: Array  # of the rows used

    @classmethod
    def blank(cls, width: int) -> Pairs:
        shape = width, width
        return cls(np.zeros(shape), np.ones(shape), np.zeros(shape, int))

    def take(self, columns: Array) -> Pairs:
        return Pairs(*(each[np.ix_(columns, columns)] for each in self))

    def with_diagonal(self, varies: Array) -> Pairs:
        np.fill_diagonal(self.effects, varies)
        np.fill_diagonal(self.pvalues, np.where(varies, np.finfo(float).tiny, 1.0))
        return self


@dataclass(frozen=True, eq=False)
class _Part:
    """Some columns, on rows that all of them have. Those in ``first`` are to be paired
    with those in ``second``, which are the same columns or none of them."""

    first: Array
    second: Array
    masks: tuple[Array, Array]  # of the rows that each set has

    @property
    def is_kept(self) -> Array:
        return np.logical_and(*self.masks)

    def of(self, study: Study) -> tuple[Study, Array]:
        """The study of these columns and rows, and the columns' positions."""
        columns = np.union1d(self.first, self.second)
        part = study.with_table(study.table.take(columns))
        rows = np.flatnonzero(self.is_kept)
        return part if len(rows) == len(study.table) else part.take_rows(rows), columns


def plain_pairs(
    study: Study, options: Options, omits: bool, seed: int | None, workers: Workers
) -> Pairs:
    """By ETIC's kernels, within any blocks. Without a seed there are no p-values."""
    pairs = Pairs.blank(study.table.width)
    patterns = [(np.arange(study.table.width), np.ones(len(study.table), bool))]
    patterns = missing_patterns(study.table) if omits else patterns
    parts = [
        _Part(first, second, (has_first, has_second))
        for (first, has_first), (second, has_second) in combinations_with_replacement(
            patterns, 2
        )
    ]
    for part in parts:
        cells = np.ix_(part.first, part.second)
        pairs.counts[cells] = pairs.counts.T[cells] = np.count_nonzero(part.is_kept)
    least = FEWEST_ROWS * omits
    parts = [p for p in parts if pairs.counts[p.first[0], p.second[0]] >= least]
    # One part shares its columns among the workers, and many share themselves.
    outer, inner = (Workers(1), workers) if len(parts) == 1 else (workers, Workers(1))
    results = outer.map("pairs", _of_part, parts, study, options, seed, inner)
    for part, own in zip(parts, results, strict=True):
        cells = np.ix_(part.first, part.second)
        for matrix, values in zip((pairs.effects, pairs.pvalues), own, strict=True):
            matrix[cells] = matrix.T[cells] = values
    return pairs.with_diagonal(_varies(study.table, omits))


def canonical_order(table: Columns) -> Array:
    """Numbers, and then categories by their levels; ties go by the columns' values.

    It settles which of a pair is the target. So the p-value does not depend on the
    order of the columns, and a wide category is never the target of a number, which
    would cost power.
    """
    contents = [
        zlib.crc32(np.sort(table.take([column]).dense()[:, 0] + 0.0).tobytes())
        for column in range(table.width)
    ]
    return np.lexsort((contents, n_indicators(table)))


def _varies(table: Columns, omits: bool) -> Array:
    """Neither a constant nor an identifier does."""
    columns = (pool_levels(table.take([c])).dense() for c in range(table.width))
    return np.array([row_codes(c[c == c, None] if omits else c).any() for c in columns])


@one_blas_thread()
def _of_part(
    part: _Part, study: Study, options: Options, seed: int | None, workers: Workers
) -> tuple[Array, Array]:
    """Effect sizes and p-values, as (first, second)."""
    study, columns = part.of(study)
    first, second = (
        np.searchsorted(columns, each) for each in (part.first, part.second)
    )
    is_wanted = np.zeros((len(columns),) * 2, bool)
    is_wanted[np.ix_(first, second)] = True
    # Of each pair, the one that comes first here is the target. Each target takes time,
    # so the smaller set comes first, but for its wide categories.
    is_wide = n_indicators(study.table) > limits.MOST_LEVELS_AS_POINTS
    is_late = np.isin(np.arange(len(columns)), max(first, second, key=len)) | is_wide
    places = inverse(np.lexsort((is_late, is_wide)))
    is_wanted = (is_wanted | is_wanted.T) & (places[:, None] < places)
    targets = np.flatnonzero(is_wanted.any(axis=1))
    if options.is_ranked:
        bandwidth = options.variables[0].bandwidth
        effects = pairwise_effects(study.table, first, second, bandwidth, study.blocks)
    else:
        effects = _raw_effects(study.table, options, is_wanted, workers)
        effects = effects[np.ix_(first, second)]
    pvalues = np.ones(is_wanted.shape)
    if seed is not None:
        plan = is_wanted, study, options, seed
        batches = [targets[part] for part in slices(len(targets), _TARGETS_PER_TASK)]
        rows = workers.map("columns", _pvalues, batches, *plan)
        for batch, own in zip(batches, rows, strict=True):
            pvalues[batch] = own
    return effects, np.minimum(pvalues, pvalues.T)[np.ix_(first, second)]


def _pvalues(
    batch: Array, is_wanted: Array, study: Study, options: Options, seed: int
) -> Array:
    """Some targets' rows of the matrix, with 1 for the pairs that are not wanted."""
    is_wanted, table = is_wanted[batch], study.table
    columns, pvalues = np.flatnonzero(is_wanted.any(axis=0)), np.ones(is_wanted.shape)
    targets = [(table.take([target]), options) for target in batch]
    plan = study.blocks, seed, Workers(1), is_wanted[:, columns]
    pvalues[:, columns] = screen_by_kernels(table.take(columns), targets, *plan).pvalues
    return np.where(is_wanted, pvalues, 1)


def _raw_effects(
    table: Columns, options: Options, is_wanted: Array, workers: Workers
) -> Array:
    """Normalised ETIC of the values as they are, less its mean by chance."""
    matrix = DependenceMatrix(table, options)
    rows = workers.map("columns", _raw_row, range(table.width), is_wanted, matrix)
    values, converged = map(np.array, zip(*rows, strict=True))
    warn_unless(matrix.converged and all(converged))
    return values + values.T


def _raw_row(
    column: int, is_wanted: Array, matrix: DependenceMatrix
) -> tuple[Array, bool]:
    values, converged = matrix.row(column, is_wanted[column])
    return less_chance(values, matrix.chance(column, is_wanted[column])), converged


def adjusted_pairs(
    study: Study, has_rest: bool, options: dict[str, Any], workers: Workers
) -> Pairs:
    """By the conditional test. ``has_rest`` adds the other columns to ``given``."""
    table, given = study.table, study.blocks_as_given().given
    table, width = pool_levels(replace(table, values=table.dense())), table.width
    labels = [*table.names(range(width)), *[None] * given.width]
    tests = TableTests(
        replace(table.beside(given), labels=labels), study.survey, options
    )
    omits, pairs = options["nan_policy"] == "omit", Pairs.blank(width)
    varies, fixed = _varies(table, omits), list(range(width, width + given.width))
    rest = np.flatnonzero(varies & has_rest).tolist()
    is_present = 1.0 * (~np.isnan(table.values) | (not omits))
    pairs.counts[:] = is_present.T @ is_present
    is_tested = np.outer(varies, varies) & (pairs.counts >= FEWEST_ROWS * omits)
    tested = np.argwhere(np.triu(is_tested, 1))
    results = workers.map("pairs", _pair, tested.tolist(), tests, rest, fixed)
    pvalues, effects, counts = np.reshape(results, (-1, 3)).T
    for matrix, values in zip(pairs, (effects, pvalues, counts), strict=True):
        matrix[*tested.T] = matrix[*tested.T[::-1]] = values
    return pairs.with_diagonal(varies)


def _pair(pair: list[int], tests: TableTests, rest: list[int], fixed: list[int]) -> Any:
    return tests.result(pair[:1], pair[1:], [c for c in rest if c not in pair] + fixed)
