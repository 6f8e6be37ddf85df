"""Schemes of exchange: which orders of y are as likely as the observed one.

Orders are drawn between each side's rows *sorted by value*. So a seed gives the same
null whatever the order of the rows, and whichever x came with which y.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln

from .._input.encoding import row_codes
from .._utils.arrays import Array, DeviceArray, inverse, slices, take
from .._utils.device import HOST, Device


class Shuffle:
    """Rows move freely, or inside their blocks."""

    def __init__(self, blocks: Array) -> None:
        self.blocks = blocks
        self.strata = np.sort(blocks)  # of the units that move, as laid out

    def layout(self, keys: Array) -> Array:
        """The rows by stratum, and then by their keys."""
        return np.lexsort((keys, self.blocks))

    def expand(self, moves: DeviceArray) -> DeviceArray:
        """Moves of units as moves of places in the layout."""
        return moves

    @property
    def log_count(self) -> float:
        return sum(math.lgamma(size + 1) for size in np.bincount(self.strata).tolist())

    def draw(self, source: Any, count: int, device: Device = HOST) -> Any:
        """Random moves: the units sorted by stratum, and then by random bits."""
        xp, n = device.xp, len(self.strata)
        n_low, n_high = ((size - 1).bit_length() for size in (n, self._n_strata))
        keys = device.put(source.random_raw((count, n)).view(np.int64))
        keys &= 2 ** (63 - n_high) - 2**n_low
        keys |= device.put(self._stratum_numbers << 63 - n_high | np.arange(n))
        keys = xp.sort(keys, axis=1, stable=False)
        keys &= 2**n_low - 1
        return keys

    def log_chance_of_table(self, x: Array, y: Array) -> float:
        """The log probability that a move keeps the table of counts between these two
        sets of keys: the hypergeometric law of Fisher's test, in each block."""

        def log_factorials(*keys: Array) -> float:
            cells = self.blocks
            for each in keys:
                cells = cells * (each.max() + 1) + each
            return gammaln(np.unique_counts(cells).counts + 1).sum()

        margins = log_factorials(x) + log_factorials(y)
        return float(margins - log_factorials(x, y) - self.log_count)

    @cached_property
    def _stratum_numbers(self) -> Array:
        return np.unique(self.strata, return_inverse=True)[1]

    @property
    def _n_strata(self) -> int:
        return int(self._stratum_numbers[-1]) + 1

    def listed(self, numbers: Array) -> Array:
        """Some of all the moves, by number; 0 is the identity."""
        moves = np.tile(np.arange(len(self.strata)), (len(numbers), 1))
        for stratum in np.flatnonzero(np.bincount(self.strata) > 1):
            units = np.flatnonzero(self.strata == stratum)
            choices = np.array(list(itertools.permutations(units)))
            numbers, digit = np.divmod(numbers, len(choices))
            moves[:, units] = choices[digit]
        return moves


class WholeBlocks(Shuffle):
    """Blocks of equal size trade places, each keeping the order of its rows."""

    def __init__(self, blocks: Array) -> None:
        self.blocks, self.sizes = blocks, np.bincount(blocks)
        self.strata = np.sort(self.sizes)
        if np.bincount(self.sizes).max() < 2:
            raise ValueError(
                "permute='whole' exchanges blocks of one size, but no two of these "
                f"{len(self.sizes)} are. Keep as many rows in each block, or reduce "
                "each block to one row."
            )

    def layout(self, keys: Array) -> Array:
        by_size = np.lexsort((np.bincount(self.blocks, keys), self.sizes))
        return np.argsort(inverse(by_size)[self.blocks], kind="stable")

    def log_chance_of_table(self, x: Array, y: Array) -> float:
        """The same between whole blocks, of which equal ones count as one value."""
        by_block = (_codes_of_blocks(keys, self.blocks) for keys in (x, y))
        sizes = np.unique(self.sizes, return_inverse=True)[1]
        return Shuffle(sizes).log_chance_of_table(*by_block)

    def expand(self, moves: DeviceArray) -> DeviceArray:
        put, starts = Device(moves).put, np.cumsum(self.strata) - self.strata
        units = np.arange(len(starts)).repeat(self.strata)
        offsets = np.arange(len(units)) - starts[units]
        return take(take(put(starts), moves), units, 1) + put(offsets)


class EachAlone(Shuffle):
    """Several variables, laid end to end. Each one's rows move on their own."""

    def __init__(self, blocks: Array, n_variables: int) -> None:
        self._of_one, self._n_variables = Shuffle(blocks), n_variables
        offsets = np.arange(n_variables)[:, None] * (blocks.max() + 1)
        super().__init__((offsets + blocks).ravel())

    def log_chance_of_table(self, x: Array, y: Array) -> float:
        """The same for the table between all the variables, whose keys ``y`` has. Each
        in turn must keep its table with those before it."""
        keys = y.reshape(self._n_variables, -1).T
        return sum(
            self._of_one.log_chance_of_table(
                row_codes(1.0 * keys[:, :last]), keys[:, last]
            )
            for last in range(1, self._n_variables)
        )


def _codes_of_blocks(keys: Array, blocks: Array) -> Array:
    """Equal for blocks that hold the same keys in the same order."""
    order, ends = np.argsort(blocks, kind="stable"), np.bincount(blocks).cumsum()
    contents = [part.tobytes() for part in np.split(keys[order], ends[:-1])]
    return np.unique(np.array(contents, object), return_inverse=True)[1]


def scheme_of(n: int, blocks: Array | None, permute: str = "within") -> Shuffle:
    if blocks is None:
        return Shuffle(np.zeros(n, np.intp))
    return WholeBlocks(blocks) if permute == "whole" else Shuffle(blocks)


@dataclass(frozen=True, eq=False)
class Orders:
    """A stream of orders. Order ``p`` pairs row ``i`` of x with row ``p[i]`` of y."""

    scheme: Shuffle
    x_places: Array  # each row's place in x's layout
    y_rows: Array  # y's layout
    keys: list[Array]  # for each side, whole numbers that sort its rows by value
    count: int
    seed: Any
    is_exhaustive: bool = False  # every order but the identity

    @classmethod
    def plan(cls, scheme: Shuffle, keys: list[Array], count: int, seed: int) -> Orders:
        """``count`` random orders, or all of them if there are no more than that."""
        x, y = map(scheme.layout, keys)
        if scheme.log_count > math.log(count + 1.5):
            return cls(scheme, inverse(x), y, keys, count, seed)
        count = round(math.exp(scheme.log_count)) - 1
        return cls(scheme, inverse(x), x, keys, count, seed, is_exhaustive=True)

    @property
    def n(self) -> int:
        return len(self.y_rows)

    @property
    def batch_size(self) -> int:
        """As many orders as take 16 MB."""
        return 2**21 // self.n + 4

    def batches(self, device: Device) -> Iterator[DeviceArray]:
        parts = slices(self.count, self.batch_size)
        return (self.take(part.start, part.stop, device) for part in parts)

    def for_moments(self) -> Orders:
        """All orders, or separate ones: moments that come from them treat the observed
        order as any other, wherever the drawing stops."""
        if self.is_exhaustive:
            return self
        return replace(
            self, count=int(np.clip(self.count // 8, 64, 256)), seed=self.seed + 1
        )

    def take(self, start: int, stop: int, device: Device = HOST) -> DeviceArray:
        """A part of the stream, one order to a row. Every device has the same."""
        if self.is_exhaustive:
            moves = device.put(self.scheme.listed(np.arange(start, stop) + 1))
        else:
            source = np.random.PCG64(self.seed).advance(start * len(self.scheme.strata))
            moves = self.scheme.draw(source, stop - start, device)
        places = take(self.scheme.expand(moves), self.x_places, 1)
        return take(device.put(self.y_rows), places)
