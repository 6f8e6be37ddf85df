"""Statistics and p-values of every column of a table against a target."""

import zlib
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from .._effect.links import Described, Links
from .._etic.criteria import Etic, SecondOrder
from .._etic.marginal.groups import Group
from .._etic.marginal.kernel import Modes
from .._etic.sample import Sample
from .._input.blocks import aligned
from .._input.columns import Columns
from .._input.encoding import pool_levels, pooled, row_codes
from .._input.options import Options
from .._null.asymptotic import Asymptotic, Profile, may_be_asymptotic
from .._null.exchange import Orders, scheme_of
from .._null.permutation import orders_for
from .._null.sample_asymptotic import profiles
from .._utils import limits
from .._utils.arrays import Array
from .._utils.parallel import Workers
from .._utils.threads import one_blas_thread
from .column_null import Waiting, null_log_pvalues
from .evidence import Evidence
from .expansion import Expansion
from .levels import LevelSums
from .patterns import Pattern, RawPattern, Sampler
from .ranker import Ranker
from .tables import Target, suits_tables

_FEWEST_LEVELS_WITHOUT_TABLE = 32


@dataclass(eq=False)
class _Screened:
    """A chunk of columns against one target."""

    target: Expansion
    profile: Profile  # the target's
    is_wanted: Array  # the other columns' results may be left out, or be wrong
    evidence: Evidence
    tested: Array  # the statistics that the p-values are of
    links: Links | None
    waiting: dict[bytes, Waiting] = field(default_factory=dict)  # for their nulls

    def add_group(
        self,
        group: Group,
        side: tuple[Modes, Profile],
        table: Columns,
        will_solve: bool,
    ) -> None:
        (modes, profile), columns, n = side, group.columns, group.n
        if not self.is_wanted[columns].any():
            return
        evidence, target, blocks = self.evidence, self.target.target, self.target.blocks
        means = self.target.means(group, modes)
        evidence.explained[columns] = self.target.explained.by(means, modes.rates, n)
        evidence.varies[columns] = True
        if self.links and blocks is None and not group.categorical:
            self.links.add_group(group)
        if not suits_tables(target.options):
            return
        values = self.target.values(means, modes.rates)
        self.tested[columns] = evidence.statistics[columns] = values
        if will_solve:
            evidence.statistics[columns] = target.statistics(group, table)
        holds, key = self._has_asymptotic_null(columns, profile, self.profile), b""
        for position in np.flatnonzero(~holds & self.is_wanted[columns]).tolist():
            if not key or blocks is not None or len(group.codes) > 1:
                key = Pattern.key_of(group, position, blocks)
            if key not in self.waiting:
                pattern = Pattern.of(group, position, modes, profile, blocks)
                self.waiting[key] = Waiting(pattern)
            self.waiting[key].columns.append(columns[position])

    def _has_asymptotic_null(self, columns: Array, x: Profile, y: Profile) -> Array:
        """Store its p-values, and tell for which columns it holds."""
        n, options = self.target.n, self.target.target.options
        if self.target.blocks is not None or not may_be_asymptotic(n, options):
            return np.zeros(len(columns), bool)
        null = Asymptotic(n, x, y, SecondOrder.null_weights)
        logs = null.log_pvalue((n - 1) * self.tested[columns])
        self.evidence.log_pvalues[columns] = logs
        return np.broadcast_to(null.holds(), len(columns))

    def add_levels(self, column: int, codes: Array, seed: int) -> None:
        evidence, criterion = self.evidence, LevelSums(codes, self.target)
        n, blocks = len(codes), self.target.blocks
        value = criterion.values(np.arange(n)[None]).values[0]
        self.tested[column] = evidence.statistics[column] = value
        evidence.explained[column], evidence.varies[column] = (
            criterion.explained(),
            True,
        )
        x, y = criterion.profiles(self.profile)
        if self._has_asymptotic_null(np.array([column]), x, y)[0]:
            return
        # Without blocks, only the levels' sizes matter to the null.
        sizes = np.bincount(codes) if blocks is None else codes + blocks * n
        if (key := b"levels" + np.sort(sizes).tobytes()) not in self.waiting:
            keys = [codes, self.target.target.group.codes_by_row(0)]
            orders = Orders.plan(scheme_of(n, blocks), keys, 1, seed + zlib.crc32(key))
            self.waiting[key] = Waiting(RawPattern([x, y], criterion, orders))
        self.waiting[key].columns.append(column)

    def add_raw(self, column: int, table: Columns, seed: int, will_solve: bool) -> None:
        target, blocks = self.target.target, self.target.blocks
        tables = table.take([column]), target.column
        sample = Sample.of(tables, target.options, seed, blocks)
        criterion, method, _ = sample.criterion_to_permute(Etic, 1)
        value, converged = criterion.observed()
        self.tested[column] = self.evidence.statistics[column] = value
        target.converged &= converged
        if will_solve and method != "exact":
            # It refuses so many outliers that the solve would take hours.
            with nullcontext() if target.must_solve else suppress(ValueError):
                self.evidence.statistics[column] = target.solve_alone(tables[0])
        support = sample.variables[0].support()
        places = support.index + (0 if blocks is None else blocks * sample.n)
        key = (support.points + 0.0).tobytes() + np.sort(places).tobytes()
        if key not in self.waiting:
            # A seed of its own, so that columns do not share their sampling error.
            orders = replace(orders_for(sample, 1), seed=seed + zlib.crc32(key))
            sides = profiles(sample, Etic, method)
            self.waiting[key] = Waiting(RawPattern(sides, criterion, orders))
        self.waiting[key].columns.append(column)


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
            merged = np.unique(pooled(counts, len(table)), return_inverse=True)[1]
            wide[column] = merged[codes]
    return wide


def _screen_chunk(
    task: tuple[Columns, Array],
    ranker: Ranker,
    targets: list[tuple[Expansion, Profile]],
    seed: int,
    within: Array | None,
    described: list[Described | None],
) -> list[tuple[Evidence, Array, dict]]:
    table, is_wanted = task
    results = [
        _Screened(
            *target,
            wanted,
            Evidence.blank(table.width),
            np.zeros(table.width),
            own and Links(table, *own),
        )
        for target, wanted, own in zip(targets, is_wanted, described, strict=True)
    ]
    blocks = targets[0][0].blocks
    unpooled, wide, table = table, _wide_categories(table), pool_levels(table)
    table = table if within is None else aligned(table, within)
    narrow = np.delete(np.arange(table.width), list(wide))
    for group in ranker.groups(table.take(narrow) if wide else table, narrow):
        modes = ranker.modes(group)
        side = modes, Profile.of_group(group, modes)
        for result in results:
            result.add_group(group, side, table, ranker.will_solve)
    for result in results:
        evidence, target = result.evidence, result.target.target
        if not suits_tables(target.options):
            for column in np.flatnonzero(evidence.varies & result.is_wanted).tolist():
                result.add_raw(column, table, seed, ranker.will_solve)
        for column, codes in wide.items():
            if codes.any() and result.is_wanted[column]:
                result.add_levels(column, codes, seed)
                if target.must_solve:
                    levels = Columns.of_codes(row_codes(unpooled.values[:, [column]]))
                    evidence.statistics[column] = target.solve_alone(levels)
        if result.links:
            for column in np.flatnonzero(table.categorical).tolist():
                result.links.add_category(column, blocks)
            if blocks is not None:  # the groups hold ranks within them
                result.links.add_numbers(np.flatnonzero(~table.categorical), blocks)
            evidence.describe(result.links)
        n_modes = result.target.explained.n_modes
        evidence.chi_squares = evidence.explained * n_modes * len(table)
        evidence.converged, evidence.n_iter = target.converged, target.n_iter
    return [(result.evidence, result.tested, result.waiting) for result in results]


@one_blas_thread()
def screen(
    X: Columns,
    y: list[tuple[Columns, Options]],
    blocks: Array | None,
    seed: int,
    workers: Workers,
    will_solve: bool = False,
    is_aligned: bool = True,
    must_solve: bool = False,
    will_describe: bool = False,
    is_wanted: Array | None = None,
) -> Evidence:
    """One row for each target: a column, with its options.

    The statistics are ETIC if ``will_solve`` and there are no blocks, or else its
    second-order term. So are those of columns that are slow to solve, unless
    ``must_solve``. ``is_aligned`` is whether columns are ranked within any blocks, or
    overall. ``will_describe`` adds their effect sizes and directions. ``is_wanted`` may
    mark the only (targets, columns) that the caller will read.
    """
    within = blocks if is_aligned and y[0][1].is_ranked else None
    evidence = Evidence.blank(len(y), X.width)
    every = (
        Target.of(own if within is None else aligned(own, within), options)
        for own, options in y
    )
    targets = {
        row: Expansion(replace(each, must_solve=must_solve), blocks)
        for row, each in enumerate(every)
        if each
    }
    if not targets:
        return evidence
    sides = [(t, Profile.of_group(t.target.group, t.modes)) for t in targets.values()]
    chunks, bandwidth = X.chunks(blocks is not None), y[0][1].variables[0].bandwidth
    ranker = Ranker(len(X), bandwidth, will_solve=will_solve and blocks is None)
    is_wanted = np.ones((len(y), X.width), bool) if is_wanted is None else is_wanted
    tasks = [
        (X.take(chunk), is_wanted[np.ix_(list(targets), chunk)]) for chunk in chunks
    ]
    described = [
        Described.of(y[row][0], blocks) if will_describe else None for row in targets
    ]
    shared = ranker, sides, seed, within, described
    results = workers.map("columns", _screen_chunk, tasks, *shared)
    for row, side, parts in zip(
        targets, sides, zip(*results, strict=True), strict=True
    ):
        tested = np.zeros(X.width)
        waiting: dict[bytes, Waiting] = {}
        for chunk, (part, values, patterns) in zip(chunks, parts, strict=True):
            evidence.put((row, chunk), part)
            tested[chunk] = values
            for key, each in patterns.items():
                own = waiting.setdefault(key, Waiting(each.pattern))
                own.columns += chunk[each.columns].tolist()
        if waiting:
            logs = null_log_pvalues(waiting, tested, Sampler(*side, seed), workers)
            columns = [column for each in waiting.values() for column in each.columns]
            evidence.log_pvalues[row, columns] = logs[columns]
    return evidence
