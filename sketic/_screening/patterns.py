"""Null values of a column's statistic, which columns with one pattern of ties share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._etic.criteria import Criterion
from .._etic.marginal.groups import Group
from .._etic.marginal.kernel import Modes
from .._null.asymptotic import Profile
from .._null.enumeration import all_tables, most_tables
from .._null.exchange import Orders, scheme_of
from .._null.sampling import Request
from .._utils.arrays import Array, padded
from .expansion import Expansion
from .levels import LevelSums


@dataclass(eq=False)
class RawPattern:
    """A column that has no table, and is scored on orders of the target."""

    profiles: list[Profile]
    criterion: Criterion | LevelSums
    orders: Orders


@dataclass(eq=False)
class Pattern:
    """A ranked column as a set of values: nothing here tells the order of its rows."""

    profile: Profile
    rates: Array  # (modes,)
    features: Array  # (runs, modes)
    counts: Array  # (runs,)
    runs: Array | None  # (n,) with blocks: the run of each row, by block and then run
    n_drawn: int  # without blocks, the longest run takes whichever rows are left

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
        group: Group,
        position: int,
        modes: Modes,
        profile: Profile,
        blocks: Array | None,
    ) -> Pattern:
        own, runs = position % len(group.codes), None
        counts = group.run_counts[own]
        counts, rates = counts[counts > 0], modes.rates[own % len(modes.rates)]
        rates = rates[: max(np.count_nonzero(rates), 1)]
        features = modes.features[own, :, : len(rates)].astype(np.float32)
        features = group.basis[group.run_codes[own, : len(counts)]] @ features
        if blocks is not None:
            runs = _runs_by_row(group, position)
            runs = runs[np.lexsort((runs, blocks))]
        n_drawn = group.n - int(counts.max()) * (blocks is None)
        return cls(profile.take(own), rates, features, counts, runs, n_drawn)

    def entries(self) -> Array:
        """The features of the rows that are drawn."""
        if self.runs is not None:
            return self.features[self.runs]
        longest, counts = self.counts.argmax(), self.counts.copy()
        counts[longest] = 0
        # The target's modes sum to 0, so a shift changes nothing.
        return (self.features - self.features[longest]).repeat(counts, axis=0)


def _runs_by_row(group: Group, position: int) -> Array:
    own = position % len(group.codes)
    codes = group.run_codes[own][group.run_counts[own] > 0]
    return np.searchsorted(codes, group.codes_by_row(position))


class Sampler:
    """Null values of any patterns against one target."""

    def __init__(self, target: Expansion, profile: Profile, seed: int) -> None:
        self.target, self.profile, self.seed = target, profile, seed
        group = target.target.group
        self.scheme = scheme_of(target.n, target.blocks)
        self.rows = self.scheme.layout(group.codes_by_row(0))
        self._features = np.ascontiguousarray(target.by_row[self.rows].T)
        # Of the target's values, if tables of counts can be listed.
        self._counts: Any = None
        if target.blocks is None and not group.interpolated:
            self._counts = group.run_counts[0]

    def n_tables(self, pattern: Pattern) -> float:
        """At most how many ``enumerated`` would list."""
        if self._counts is None:
            return np.inf
        return most_tables(pattern.counts, self._counts)

    def enumerated(self, pattern: Pattern) -> tuple[Array, Array]:
        """Every null value, and its log probability."""
        tables, logs = all_tables(pattern.counts, self._counts)
        means = pattern.features.T @ (tables @ self.target.by_node) / self.target.n
        return self.target.values(means, pattern.rates), logs

    def places(self, label: int, start: int, stop: int, size: int) -> Array:
        """For each draw, so many places in ``rows``. One order can give several."""
        rng, count = np.random.default_rng([self.seed, label, start]), stop - start
        n = self.target.n
        if count < (per_order := n // size):
            return rng.choice(n, (count, size), replace=False)
        orders = self.scheme.draw(rng.bit_generator, -(-count // per_order))
        return orders[:, : per_order * size].reshape(-1, size)[:count]

    def draw(self, request: Request) -> Array:
        """As (draws, patterns). One matrix product gives them all."""
        (label, patterns), start, stop = request
        if isinstance(first := patterns[0], RawPattern):
            orders = first.orders.take(start, stop)
            return first.criterion.values(orders).values[:, None]
        entries = padded([pattern.entries().T for pattern in patterns])
        weights = self.target.weights(padded([pattern.rates for pattern in patterns]))
        size = entries.shape[2]
        moved = self._features.take(self.places(label, start, stop, size), axis=1)
        sums = entries.reshape(-1, size) @ moved.mT
        squares = np.square(sums, out=sums).reshape(len(moved), *entries.shape[:2], -1)
        values = weights.transpose(2, 0, 1)[:, :, None].astype(np.float32) @ squares
        return values.sum(axis=(0, 2), dtype=float).T / self.target.n**2


def simulate(requests: list[Request], sampler: Sampler) -> list[Array]:
    return list(map(sampler.draw, requests))
