"""Null values of a column's statistic: sampled, or enumerated for small tables."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from .._core.arrays import Array
from .._core.criteria import Accuracy, Criterion
from .._core.solver import Stop
from .._null.asymptotic import Profile
from .._null.orders import Orders
from .groups import Group, entry_sums
from .strata import second_order
from .tables import Target, solve_tables

TOLERANCE = 5e-4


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
        """A bound on the number of tables; infinite unless both sides are discrete."""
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
    stop = Stop(TOLERANCE)
    values, _ = solve_tables(tables, x, y, stop, owners)
    unsolved = np.isnan(values)
    if unsolved.any():
        # A rare interpolated table goes negative. Halfway to independence it cannot,
        # and ETIC is close to quadratic on the way.
        rest = tables[unsolved]
        product = (
            rest.sum(2, keepdims=True) * rest.sum(1, keepdims=True) / rest[0].sum()
        )
        halfway, _ = solve_tables(rest + product, x, y, stop, owners[unsolved])
        values[unsolved] = np.where(np.isnan(halfway), np.inf, 4 * halfway)
    return values


def simulate(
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
        if sampler.blocks is None:
            values = _null_values(tables, x, (y.weights, y.kernel), owners)
        else:
            values = second_order(tables / y.n, x, (y.weights, y.kernel), owners)
        for place, part in zip(
            places, np.split(values, np.cumsum(sizes)), strict=False
        ):
            results[place] = part, results[place][1]
    return results
