"""Statistics and p-values of every column of a table against a target."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._criteria.criteria import Etic
from .._criteria.sample import Sample
from .._criteria.tables import Target, suits_tables
from .._input.blocks import aligned, is_constant_within, read_blocks
from .._input.columns import Columns
from .._input.encoding import pool_levels
from .._input.options import Options
from .._input.readers import read_pair
from .._marginal.groups import Group
from .._marginal.ranker import Ranker
from .._null.asymptotic import Asymptotic, Profile, may_be_asymptotic
from .._null.permutation import orders_for
from .._null.sample_asymptotic import profiles
from .._null.sampling import draw_until_settled
from .._utils.arrays import Array
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .column_null import ColumnNull
from .patterns import Pattern, RawPattern, Sampler, simulate

BANDWIDTH_X = 0.25  # the most accurate of 0.04 to 1 in benchmarks/selection.py
# A wide kernel still tells all classes apart, but would hide a number's spread.
CLASS_BANDWIDTH, NUMBER_BANDWIDTH = 4.0, 1.0
TOL = 1e-4  # as accurate as the tables are


def read_screening(
    X: Any, y: Any, blocks: Any
) -> tuple[Columns, Columns, Array | None]:
    table, target = read_pair(X, y, allow_gaps=True)
    codes = read_blocks(blocks, X, table)
    if codes is not None and is_constant_within(codes, target):
        raise ValueError(
            "y is constant within every block, so no column can explain it there. "
            "Drop blocks; if they are repeated measures, keep one row of each."
        )
    return table, target, codes


@dataclass
class Screened:
    statistics: Array
    log_pvalues: Array
    converged: bool = True
    n_iter: int = 1
    # For each pattern that still needs its null, the columns that have it.
    waiting: dict[bytes, tuple[Any, list[int]]] = field(default_factory=dict)

    @classmethod
    def blank(cls, width: int) -> "Screened":
        return cls(np.zeros(width), np.zeros(width))

    @property
    def scores(self) -> Array:
        return np.where(self.log_pvalues < -1e-12, self.log_pvalues / -np.log(10), 0)

    @property
    def pvalues(self) -> Array:
        return np.maximum(np.exp(-np.log(10) * self.scores), np.finfo(float).tiny)

    def add_group(self, group: Group, table: Columns, target: Target) -> None:
        self.statistics[group.columns] = values = target.statistics(group, table)
        sides = [Profile.of_group(group), Profile.of_group(target.group)]
        holds, key = np.zeros(len(values), bool), b""
        if target.blocks is None and may_be_asymptotic(group.n, target.options):
            null = Asymptotic(group.n, sides[0], sides[1], Etic.null_weights)
            self.log_pvalues[group.columns] = null.log_pvalue((group.n - 1) * values)
            holds |= null.holds()
        for position in np.flatnonzero(~holds).tolist():
            if not key or target.blocks is not None or len(group.codes) > 1:
                key = Pattern.key_of(group, position, target.blocks)
            if key not in self.waiting:
                pattern = Pattern.of(key, group, position, sides, target.blocks)
                self.waiting[key] = pattern, []
            self.waiting[key][1].append(group.columns[position])

    def add_column(
        self, column: int, table: Columns, target: Target, seed: int
    ) -> None:
        tables = table.take([column]), target.column
        sample = Sample.of(tables, target.options, seed, target.blocks)
        criterion, method, _ = sample.criterion_to_permute(Etic, 1)
        self.statistics[column], converged = criterion.observed()
        target.converged &= converged
        support, blocks = sample.variables[0].support(), target.blocks
        places = support.index + (0 if blocks is None else blocks * sample.n)
        key = (support.points + 0.0).tobytes() + np.sort(places).tobytes()
        if key not in self.waiting:
            # A seed of its own, so that columns do not share their sampling error.
            orders = replace(orders_for(sample, 1), seed=seed + zlib.crc32(key))
            self.waiting[key] = (
                RawPattern(profiles(sample, Etic, method), criterion, orders),
                [],
            )
        self.waiting[key][1].append(column)


def _as_screened(table: Columns, options: Options, blocks: Array | None) -> Columns:
    return aligned(table, blocks) if blocks is not None and options.is_ranked else table


def _screen_chunk(
    table: Columns, ranker: Ranker, targets: list[Target], seed: int
) -> list[Screened]:
    options = targets[0].options
    table = _as_screened(pool_levels(table), options, targets[0].blocks)
    results = [Screened.blank(table.width) for _ in targets]
    for group in ranker.groups(table, np.arange(table.width)):
        for target, result in zip(targets, results, strict=True):
            if suits_tables(options):
                result.add_group(group, table, target)
            else:
                for column in group.columns.tolist():
                    result.add_column(column, table, target, seed)
            result.converged, result.n_iter = target.converged, target.n_iter
    return results


@one_blas_thread()
def screen(
    X: Columns,
    y: Columns,
    options: Options,
    blocks: Array | None,
    seed: int,
    workers: Workers,
) -> Screened:
    """Against several targets, each column's best result, Bonferroni-corrected."""
    y = _as_screened(y, options, blocks)
    every = (Target.of(y.take([column]), options, blocks) for column in range(y.width))
    if not (targets := [target for target in every if target]):
        return Screened.blank(X.width)
    chunks = X.chunks(as_dense=blocks is not None)
    shared = Ranker(len(X), options.variables[0].bandwidth), targets, seed
    results = workers.map("columns", _screen_chunk, list(map(X.take, chunks)), *shared)
    statistics, logs = np.zeros((2, len(targets), X.width))
    for row, target in enumerate(targets):
        waiting: dict[bytes, tuple[Any, list[int]]] = {}
        for chunk, result in zip(chunks, (each[row] for each in results), strict=True):
            statistics[row, chunk] = result.statistics
            logs[row, chunk] = result.log_pvalues
            for key, (pattern, columns) in result.waiting.items():
                waiting.setdefault(key, (pattern, []))[1].extend(chunk[columns])
        if waiting:
            nulls = {
                ColumnNull(
                    pattern, statistics[row, columns], target, len(waiting)
                ): columns
                for pattern, columns in waiting.values()
            }
            draw_until_settled(list(nulls), simulate, (Sampler(target, seed),), workers)
            for null, columns in nulls.items():
                logs[row, columns] = null.log_pvalues
    best = logs.argmin(axis=0), np.arange(X.width)
    return Screened(
        statistics[best],
        np.minimum(logs[best] + np.log(len(targets)), 0),
        all(result.converged for each in results for result in each),
        max(result.n_iter for each in results for result in each),
    )
