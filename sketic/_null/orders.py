"""The orders of y that a permutation null is drawn from."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array

# Each run of this many orders has a generator of its own, so that any worker can
# draw any run, and the orders depend on neither n_jobs nor the statistic.
RUN = 16


@dataclass(frozen=True, eq=False)
class Orders:
    n: int
    count: int
    seed: int
    blocks: Array = None  # (n,) codes; rows move within a block
    clusters: Array = None  # (clusters, size) rows; clusters move whole
    listed: Array = None  # every order but the identity, when there are few

    @classmethod
    def plan(
        cls,
        n: int,
        count: int,
        seed: int,
        blocks: Array = None,
        permute: str = "within",
    ) -> "Orders":
        """``count`` random orders, or all of them if there are no more than that."""
        clusters = None
        sizes = [n] if blocks is None else np.bincount(blocks).tolist()
        if blocks is not None and permute == "whole":
            if len(sizes) < 2 or min(sizes) != max(sizes):
                raise ValueError(
                    "permute='whole' needs two or more blocks of one size; got "
                    f"{len(sizes)} of {min(sizes)} to {max(sizes)} rows. Keep as many "
                    "rows in each block, or reduce each block to one row."
                )
            clusters = np.argsort(blocks, kind="stable").reshape(len(sizes), -1)
            blocks, sizes = None, [len(sizes)]
        orders = cls(n, count, seed, blocks, clusters)
        if sum(math.lgamma(size + 1) for size in sizes) > math.log(count + 1.5):
            return orders
        listed = orders._all()[1:]
        return cls(n, len(listed), seed, blocks, clusters, listed)

    def take(self, positions: Array) -> Array:
        """The orders at these increasing positions, one to a row."""
        if self.listed is not None:
            return self.listed[positions]
        runs, offsets = np.divmod(positions, RUN)
        parts = []
        for run in np.unique(runs):
            wanted = offsets[runs == run]
            parts.append(self._draw(int(run), wanted[-1] + 1)[wanted])
        return np.concatenate(parts)

    def _draw(self, run: int, count: int) -> Array:
        rng = np.random.default_rng([self.seed, run])
        if self.blocks is not None:
            orders = np.empty((count, self.n), np.intp)
            shuffled = np.argsort(self.blocks + rng.random((count, self.n)) / 2, axis=1)
            orders[:, np.argsort(self.blocks, kind="stable")] = shuffled
            return orders
        size = self.n if self.clusters is None else len(self.clusters)
        moves = np.tile(np.arange(size), (count, 1))
        return self._expand(rng.permuted(moves, axis=1, out=moves))

    def _expand(self, moves: Array) -> Array:
        if self.clusters is None:
            return moves
        orders = np.empty((len(moves), self.n), np.intp)
        orders[:, self.clusters] = self.clusters[moves]
        return orders

    def _all(self) -> Array:
        if self.blocks is None:
            size = self.n if self.clusters is None else len(self.clusters)
            return self._expand(np.array(list(itertools.permutations(range(size)))))
        shared = np.flatnonzero(np.bincount(self.blocks) > 1)
        groups = [np.flatnonzero(self.blocks == block) for block in shared]
        choices = list(itertools.product(*map(itertools.permutations, groups)))
        orders = np.tile(np.arange(self.n), (len(choices), 1))
        for order, choice in zip(orders, choices, strict=True):
            for rows, moved in zip(groups, choice, strict=True):
                order[rows] = moved
        return orders


def is_constant_within(blocks: Array, codes: Array) -> bool:
    """Whether ``codes`` varies, but only between blocks."""
    sample = np.empty(blocks.max() + 1, codes.dtype)
    sample[blocks] = codes
    return bool((sample[blocks] == codes).all() and (codes != codes[0]).any())
