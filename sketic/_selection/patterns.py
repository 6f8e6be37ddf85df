"""Null values of a column's statistic, which columns with one pattern of ties share."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._criteria.criteria import Criterion
from .._criteria.levels import LevelSums
from .._criteria.tables import Target
from .._input.columns import Columns
from .._marginal.groups import Group, entry_sums
from .._marginal.kernel import Kernels
from .._null.asymptotic import Profile
from .._null.enumeration import all_tables
from .._null.exchange import Orders, scheme_of
from .._null.sampling import Request
from .._utils.arrays import Array


@dataclass(eq=False)
class RawPattern:
    """A column that has no table, and is scored on orders of the target."""

    profiles: list[Profile]
    criterion: Criterion | LevelSums
    orders: Orders


@dataclass(eq=False)
class Pattern:
    """A ranked column as a set of values: nothing here tells the order of its rows."""

    key: bytes
    profiles: list[Profile]
    counts: Array  # (runs,)
    values: Array  # (runs,) one for each, NaN for gaps
    categorical: bool
    basis: Array | None  # (runs, nodes); None if the runs are the nodes
    kernels: Kernels
    runs: Array | None  # (n,) with blocks: the run of each row, by block and then run

    @staticmethod
    def key_of(group: Group, position: int, blocks: Array | None) -> bytes:
        own = position % len(group.codes)
        counts, has_gaps = group.run_counts[own], np.isnan(group.run_ranks[own, -1])
        kind = 2 if group.categorical else int(has_gaps)
        key = counts[counts > 0].tobytes() + bytes([kind])
        if blocks is not None:
            key += np.sort(_runs_by_row(group, position) + blocks * group.n).tobytes()
        return key

    @classmethod
    def of(
        cls,
        key: bytes,
        group: Group,
        position: int,
        profiles: list[Profile],
        blocks: Any,
    ) -> "Pattern":
        own = position % len(group.codes)
        counts, basis, runs = group.run_counts[own].copy(), None, None
        if group.interpolated:
            counts = counts[counts > 0]
            basis = group.basis[group.run_codes[own, : len(counts)]]
        if blocks is not None:
            runs = _runs_by_row(group, position)
            runs = runs[np.lexsort((runs, blocks))]
        sides = [Profile(*(item[own : own + 1] for item in profiles[0])), profiles[1]]
        values = group.run_ranks[own].copy()
        kernels = group.kernels.take(np.array([own]))
        return cls(key, sides, counts, values, group.categorical, basis, kernels, runs)


def _runs_by_row(group: Group, position: int) -> Array:
    own = position % len(group.codes)
    codes = group.run_codes[own][group.run_counts[own] > 0]
    return np.searchsorted(codes, group.codes_by_row(position))


class Sampler:
    """Null values of any pattern against one target."""

    def __init__(self, target: Target, seed: int) -> None:
        self.target, self.seed = target, seed
        self.scheme = scheme_of(target.group.n, target.blocks)
        self.rows = self.scheme.layout(target.group.codes_by_row(0))

    def draw(
        self, pattern: Pattern, start: int, stop: int
    ) -> tuple[Array, Array, Array]:
        """Tables under the null, some runs, and the rows that each draw gave those."""
        target, n, count = self.target, len(self.rows), stop - start
        rng = np.random.default_rng([self.seed, zlib.crc32(pattern.key), start])
        if (basis := pattern.basis) is None:
            basis = np.eye(len(pattern.counts), dtype=np.float32)
        if pattern.runs is not None:
            runs, rows = pattern.runs, self.rows[self.scheme.draw(rng, count)]
            return entry_sums(basis, runs[None], target.by_row, rows), runs, rows
        # The longest run takes whichever rows are left, so only the others are drawn.
        longest, counts = pattern.counts.argmax(), pattern.counts.copy()
        counts[longest] = 0
        runs = np.arange(len(counts)).repeat(counts)
        if count < (per_order := n // len(runs)):
            places = rng.choice(n, (count, len(runs)), replace=False)
        else:
            places = self.scheme.draw(rng, -(-count // per_order))
            places = places[:, : per_order * len(runs)].reshape(-1, len(runs))[:count]
        tables = entry_sums(basis, runs[None], target.by_row, rows := self.rows[places])
        tables += basis[longest][:, None] * (target.total - tables.sum(axis=1))[:, None]
        return tables, runs, rows

    def solve_closely(self, pattern: Pattern, runs: Array, rows: Array) -> Array:
        """Draws whose tables failed become columns, and are solved as real ones are."""
        commonest = pattern.values[pattern.counts.argmax()]
        values = np.full((len(rows), len(self.rows)), commonest)
        values[np.arange(len(rows))[:, None], rows] = pattern.values[runs]
        categorical = np.full(len(rows), pattern.categorical)
        return self.target.solve_closely(Columns(values.T, categorical, "X"))


def simulate(requests: list[Request], sampler: Sampler) -> list[tuple[Array, Any]]:
    """Each request's null values, with their log probabilities if enumerated."""
    results: list[Any] = [None] * len(requests)
    target = sampler.target
    alike: Any = defaultdict(dict)  # tables of one shape are solved together
    for place, ((pattern, is_enumerated), start, stop) in enumerate(requests):
        if isinstance(pattern, RawPattern):
            orders = pattern.orders.take(start, stop)
            results[place] = pattern.criterion.values(orders).values, None
            continue
        if is_enumerated:
            drawn: Any = all_tables(pattern.counts, target.group.run_counts[0])
        else:
            drawn = sampler.draw(pattern, start, stop)
        alike[drawn[0].shape[1], pattern.basis is not None][place] = drawn
    for (_, is_interpolated), draws in alike.items():
        kernels = Kernels.stack([requests[place].source[0].kernels for place in draws])
        tables = [drawn[0] for drawn in draws.values()]
        owners = np.arange(len(tables)).repeat(list(map(len, tables)))
        stack = np.concatenate(tables, dtype=float)
        solved = target.solve(stack, kernels, is_interpolated, owners)
        for place, (own, *details) in draws.items():
            values, solved = solved[: len(own)], solved[len(own) :]
            pattern, is_enumerated = requests[place].source
            if not is_enumerated and (failed := np.isnan(values)).any():
                runs, rows = details
                values[failed] = sampler.solve_closely(pattern, runs, rows[failed])
            results[place] = values, details[0] if is_enumerated else None
    return results
