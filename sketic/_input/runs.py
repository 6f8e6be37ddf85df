"""Sorting columns into runs of equal values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._utils import limits
from .._utils.arrays import Array, Matrix, slices

_CACHED_ENTRIES = 2**15  # sorted at once


@dataclass(eq=False)
class Runs:
    """Sorted columns. Gaps sort last, and a sparse column's zeros are one entry.

    Arrays over runs are flat: each column's runs follow those of the column before.
    """

    n: int
    columns: Array  # (p,) their positions in the table
    rows: Array  # (p, entries) each entry's row; n stands for the unstored zeros
    run_of_entry: Array  # (p, entries) counted within the column; or one shared row
    counts: Array  # (runs,)
    sizes: Array  # (p,) the number of runs; or one shared number
    has_gaps: Array  # (p,)
    zero_run: Array | None = None  # (p,) the run that holds the unstored zeros
    is_untied: bool = False

    @classmethod
    def untied(cls, columns: Array, rows: Array) -> Runs:
        n = rows.shape[1]
        runs = np.arange(n)[None], np.ones(n, np.intp), np.array([n])
        return cls(n, columns, rows, *runs, np.zeros(1, bool), is_untied=True)

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owner(self) -> Array:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def present(self) -> Array:
        """The counts, with 0 for the runs of gaps."""
        counts = self.counts.copy()
        counts[(self.starts + self.sizes - 1)[self.has_gaps]] = 0
        return counts

    @cached_property
    def n_present(self) -> Array:
        return np.add.reduceat(self.present, self.starts)

    @cached_property
    def longest(self) -> Array:
        return np.maximum.reduceat(self.present, self.starts)

    @cached_property
    def doubled_ranks(self) -> Array:
        """Twice the mean rank less 1: a whole number below twice the rows."""
        return 2 * (np.cumsum(self.counts) - self.n * self.owner) - self.counts

    @cached_property
    def ranks(self) -> Array:
        """Each run's (mean rank - 1/2) / the number of values; NaN for the gaps."""
        ranks = self.doubled_ranks / np.maximum(2 * self.n_present, 1)[self.owner]
        return np.where(self.present > 0, ranks, np.nan)

    def of_columns(self, picked: Array) -> Runs:
        """The runs of the columns in a mask, without their entries."""
        if picked.all():
            return self
        counts, sizes = self.counts[picked[self.owner]], self.sizes[picked]
        return replace(self, counts=counts, sizes=sizes, has_gaps=self.has_gaps[picked])

    def at(self, by_run: Array) -> Array:
        """For each entry, its run's value."""
        return by_run.take(self.run_of_entry + self.starts[:, None])


def sort_columns(values: Matrix) -> Iterator[Runs]:
    """Split a dense or CSC table into sets of columns that are sorted alike."""
    n, p = values.shape
    if not sparse.issparse(values):
        yield from _sort_dense(values, np.arange(p))
        return
    stored = np.diff(values.indptr)
    is_full = stored > limits.MOST_STORED_SHARE * n
    # Columns within a factor 2 of each other in size are padded to one width.
    size_class = np.where(is_full, -1, np.frexp(np.maximum(stored, 4))[1])
    for size in np.unique(size_class):
        columns = np.flatnonzero(size_class == size)
        part = values[:, columns]
        if size < 0:
            yield from _sort_dense(part.toarray(), columns)
            continue
        filled = np.arange(stored[columns].max() + 1) < stored[columns, None]
        entries, rows = np.zeros(filled.shape), np.full(filled.shape, n)
        entries[filled], rows[filled] = part.data, part.indices
        yield _sort_tied(n, columns, entries, rows)


def _sort_dense(values: Array, columns: Array) -> Iterator[Runs]:
    def entries(picked: Array) -> Array:
        return (values if picked.all() else values[:, picked]).T

    n = len(values)
    sample = np.sort(values[:: max(1, n // 32)], axis=0)
    # NaN fails the comparison, so gaps count as ties.
    untied = np.all(sample[1:] > sample[:-1], axis=0)
    untied &= n >= limits.FEWEST_ROWS_TO_SHARE_RANKS
    if untied.any():
        given = entries(untied)
        order, strict = np.empty(given.shape, np.intp), np.empty(len(given), bool)
        for part in slices(len(given), _CACHED_ENTRIES / n):
            strict[part] = _sort_untied(
                np.array(given[part], float, order="C"), order[part]
            )
        untied[np.flatnonzero(untied)] = strict
        if strict.any():
            yield Runs.untied(columns[untied], order if strict.all() else order[strict])
    if not untied.all():
        tied = np.array(entries(~untied), float, order="C")
        yield _sort_tied(n, columns[~untied], tied)


def _sort_untied(entries: Array, order: Array) -> Array:
    """Fill in each row's order, and tell if it surely has no ties or gaps; in place."""
    n = entries.shape[1]
    if n > limits.MOST_ROWS_TO_TAG:
        order[:] = np.argsort(entries, axis=1)
        ordered = np.take_along_axis(entries, order, axis=1)
    else:
        # Sorting values tagged with their row in the last bits beats argsort. Values
        # that differ only in those bits look tied, and are sorted again, exactly.
        mask = (1 << (n - 1).bit_length()) - 1
        ordered, tagged = entries, entries.view(np.int64)
        tagged &= ~mask
        tagged |= np.arange(n)
        ordered.sort(axis=1)
        tagged ^= np.bitwise_and(tagged, mask, out=order)
    return np.all(ordered[:, 1:] > ordered[:, :-1], axis=1)


def _sort_tied(
    n: int, columns: Array, entries: Array, rows: Array | None = None
) -> Runs:
    p, width = entries.shape
    entries[np.isnan(entries)] = np.inf
    order = np.argsort(entries, axis=1)
    flat = order + width * np.arange(p)[:, None]
    ordered = entries.take(flat)
    opens = np.ones((p, width), bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens[:, 1:])
    run_of_entry = np.cumsum(opens, axis=1)
    run_of_entry -= 1
    firsts = np.flatnonzero(opens)
    counts, sizes = np.diff(firsts, append=p * width), run_of_entry[:, -1] + 1
    runs = Runs(
        n, columns, order, run_of_entry, counts, sizes, ordered[:, -1] == np.inf
    )
    if rows is not None:
        zeros = np.flatnonzero(ordered.take(firsts) == 0)
        counts[zeros] += n - width
        runs.rows, runs.zero_run = rows.take(flat), zeros - runs.starts
    return runs
