"""Statistics and p-values of every column of a table against a target."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._criteria.criteria import Etic
from .._criteria.explained import Explained
from .._criteria.levels import LevelSums
from .._criteria.sample import Sample
from .._criteria.tables import Target, suits_tables
from .._input.blocks import aligned
from .._input.columns import Columns
from .._input.encoding import pool_levels, pooled, row_codes
from .._input.options import Options
from .._marginal.groups import Group
from .._marginal.ranker import Ranker
from .._null.asymptotic import Asymptotic, Profile, may_be_asymptotic
from .._null.exchange import Orders, scheme_of
from .._null.permutation import orders_for
from .._null.sample_asymptotic import profiles
from .._null.sampling import draw_until_settled
from .._utils import limits
from .._utils.arrays import Array
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .column_null import ColumnNull
from .evidence import Evidence
from .patterns import Pattern, RawPattern, Sampler, simulate

_FEWEST_LEVELS_WITHOUT_TABLE = 32


@dataclass(eq=False)
class _Screened:
    """A chunk of columns against one target."""

    target: Target
    explained: Explained
    evidence: Evidence
    # For each pattern that still needs its null, the columns that have it.
    waiting: dict[bytes, tuple[Any, list[int]]] = field(default_factory=dict)

    def add_group(self, group: Group, table: Columns, seed: int) -> None:
        target, evidence, tables = self.target, self.evidence, self.target.tables(group)
        sides = [Profile.of_group(group), Profile.of_group(target.group)]
        evidence.effects[group.columns] = self.explained.by(
            group, tables, sides[0].spectrum
        )
        evidence.varies[group.columns] = True
        if not suits_tables(target.options):
            for column in group.columns.tolist():
                self._add_raw(column, table, seed)
            return
        evidence.statistics[group.columns] = values = target.statistics(
            group, table, tables
        )
        holds, key = np.zeros(len(values), bool), b""
        if target.blocks is None and may_be_asymptotic(group.n, target.options):
            null = Asymptotic(group.n, sides[0], sides[1], Etic.null_weights)
            evidence.log_pvalues[group.columns] = null.log_pvalue(
                (group.n - 1) * values
            )
            holds |= null.holds()
        for position in np.flatnonzero(~holds).tolist():
            if not key or target.blocks is not None or len(group.codes) > 1:
                key = Pattern.key_of(group, position, target.blocks)
            if key not in self.waiting:
                pattern = Pattern.of(key, group, position, sides, target.blocks)
                self.waiting[key] = pattern, []
            self.waiting[key][1].append(group.columns[position])

    def add_levels(self, column: int, codes: Array, seed: int) -> None:
        target, evidence, criterion = (
            self.target,
            self.evidence,
            LevelSums(codes, self.target),
        )
        n, blocks = len(codes), target.blocks
        evidence.statistics[column] = criterion.values(np.arange(n)[None]).values[0]
        evidence.effects[column], evidence.varies[column] = (
            criterion.explained(self.explained),
            True,
        )
        # Without blocks, only the levels' sizes matter to the null.
        key = np.sort(
            np.bincount(codes) if blocks is None else codes + blocks * n
        ).tobytes()
        if (key := b"levels" + key) not in self.waiting:
            keys = [codes, target.group.codes_by_row(0)]
            orders = Orders.plan(scheme_of(n, blocks), keys, 1, seed + zlib.crc32(key))
            own = Profile(
                np.array([[criterion.rates.max()]]), np.array([criterion.skew]), 0.0
            )
            sides = [own, Profile.of_group(target.group)]
            self.waiting[key] = RawPattern(sides, criterion, orders), []
        self.waiting[key][1].append(column)

    def _add_raw(self, column: int, table: Columns, seed: int) -> None:
        target = self.target
        tables = table.take([column]), target.column
        sample = Sample.of(tables, target.options, seed, target.blocks)
        criterion, method, _ = sample.criterion_to_permute(Etic, 1)
        self.evidence.statistics[column], converged = criterion.observed()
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


def _wide_categories(table: Columns) -> dict[int, Array]:
    """The codes of those whose levels are too many for a table, rare ones pooled."""
    wide = {}
    for column in np.flatnonzero(table.categorical).tolist():
        codes = row_codes(table.values[:, [column]])
        counts = np.bincount(codes)
        is_thin = len(counts) * limits.FEWEST_ROWS_PER_LEVEL > len(table)
        if len(counts) > (
            _FEWEST_LEVELS_WITHOUT_TABLE if is_thin else limits.MOST_LEVELS
        ):
            wide[column] = np.unique(pooled(counts, len(table)), return_inverse=True)[
                1
            ][codes]
    return wide


def _screen_chunk(
    table: Columns,
    ranker: Ranker,
    targets: list[tuple[Target, Explained]],
    seed: int,
    within: Array | None,
) -> list[tuple[Evidence, dict]]:
    results = [_Screened(*target, Evidence.blank(table.width)) for target in targets]
    wide, table = _wide_categories(table), pool_levels(table)
    table = table if within is None else aligned(table, within)
    narrow = np.delete(np.arange(table.width), list(wide))
    for group in ranker.groups(table.take(narrow) if wide else table, narrow):
        for result in results:
            result.add_group(group, table, seed)
    for result in results:
        for column, codes in wide.items():
            if codes.any():
                result.add_levels(column, codes, seed)
        evidence, target = result.evidence, result.target
        evidence.chi_squares = evidence.effects * result.explained.n_modes * len(table)
        evidence.converged, evidence.n_iter = target.converged, target.n_iter
    return [(result.evidence, result.waiting) for result in results]


@one_blas_thread()
def screen(
    X: Columns,
    y: list[tuple[Columns, Options]],
    blocks: Array | None,
    seed: int,
    workers: Workers,
    is_aligned: bool = True,
) -> Evidence:
    """One row for each target: a column, with its options.

    ``is_aligned`` is whether columns are ranked within any blocks, or overall.
    """
    within = blocks if is_aligned and y[0][1].is_ranked else None
    evidence = Evidence.blank(len(y), X.width)
    every = (
        Target.of(own if within is None else aligned(own, within), options, blocks)
        for own, options in y
    )
    if not (targets := {row: target for row, target in enumerate(every) if target}):
        return evidence
    chunks = X.chunks(as_dense=blocks is not None)
    ranker = Ranker(len(X), y[0][1].variables[0].bandwidth)
    shared = (
        ranker,
        [(target, Explained.of(target)) for target in targets.values()],
        seed,
    )
    results = workers.map(
        "columns", _screen_chunk, list(map(X.take, chunks)), *shared, within
    )
    for (row, target), parts in zip(
        targets.items(), zip(*results, strict=True), strict=True
    ):
        waiting: dict[bytes, tuple[Any, list[int]]] = {}
        for chunk, (part, patterns) in zip(chunks, parts, strict=True):
            evidence.put((row, chunk), part)
            for key, (pattern, columns) in patterns.items():
                waiting.setdefault(key, (pattern, []))[1].extend(chunk[columns])
        if waiting:
            statistics = evidence.statistics[row]
            nulls = {
                ColumnNull(pattern, statistics[columns], target, len(waiting)): columns
                for pattern, columns in waiting.values()
            }
            draw_until_settled(list(nulls), simulate, (Sampler(target, seed),), workers)
            for null, columns in nulls.items():
                evidence.log_pvalues[row, columns] = null.log_pvalues
    return evidence
