"""Many columns' marginals, each on a few nodes, and their tables with a target."""

from dataclasses import dataclass, replace

import numpy as np

from ..._utils.arrays import Array, slices
from .kernel import Kernels

_GATHER_ELEMENTS = 2**17
_ROWS_PER_SUM = 2**10  # short sums also keep float32 accurate


@dataclass(eq=False)
class Group:
    """Columns with as many nodes each. A leading axis of 1 is shared by them all."""

    n: int
    columns: Array  # (p,) their positions in the table
    rows: Array  # (p, entries)
    zero_code: Array | None  # (p,) the code of a sparse column's unstored zeros
    basis: Array  # (codes, nodes) interpolation weights, or the identity
    interpolated: bool
    shares_nodes: bool  # with the columns that have no ties
    categorical: bool
    kernels: Kernels
    places: Array  # (p, nodes) a number's nodes among its ranks; NaN for the gaps
    codes: Array  # (p, entries) each entry's row of the basis
    run_codes: Array  # (p, runs) padded
    run_counts: Array  # (p, runs) padded with 0
    run_ranks: Array  # (p, runs) NaN for the gaps; padding repeats the last

    def take(self, picked: Array | slice) -> Group:
        names = ["columns", "rows"] + ["zero_code"] * (self.zero_code is not None)
        names += ["places"] * (len(self.places) == len(self.columns))
        if len(self.codes) == len(self.columns):
            names += ["codes", "run_codes", "run_counts", "run_ranks"]
        taken = {name: getattr(self, name)[picked] for name in names}
        return replace(self, kernels=self.kernels.take(picked), **taken)

    def codes_by_row(self, position: int) -> Array:
        codes = np.zeros(self.n + 1, np.intp)
        if self.zero_code is not None:
            codes += self.zero_code[position]
        codes[self.rows[position]] = self.codes[position % len(self.codes)]
        return codes[:-1]

    def by_row(self, by_code: Array) -> Array:
        """The first column's values for each row, and a last row of zeros."""
        by_row = by_code.take(np.append(self.codes_by_row(0), 0), axis=0)
        by_row[-1] = 0
        return by_row

    def sums(self, by_row: Array, total: Array | int = 0) -> Array:
        """Each column's table with a basis given by row, plus a row of zeros."""
        tables = entry_sums(self.basis, self.codes, by_row, self.rows)
        if self.zero_code is not None:
            unstored = total - tables.sum(axis=1)
            tables += self.basis[self.zero_code][:, :, None] * unstored[:, None]
        return tables

    def own_sums(self) -> Array:
        """Each column's table with itself."""
        size = self.basis.shape[1]
        tables = np.zeros((len(self.run_codes), size, size))
        for table, codes, counts in zip(
            tables, self.run_codes, self.run_counts, strict=True
        ):
            values = self.basis[codes].astype(np.float64)
            table += (values.T * counts) @ values
        return tables


def entry_sums(basis: Array, codes: Array, by_row: Array, rows: Array) -> Array:
    """Each ``basis[codes[i]].T @ by_row[rows[i]]``, in pieces that fit a cache."""
    (p, width), size = rows.shape, by_row.shape[1]
    by_row = np.ascontiguousarray(by_row)  # or each ``take`` would copy it all
    tables = np.zeros((p, basis.shape[1], size))
    shared = len(codes) == 1
    gathered = size + (0 if shared else basis.shape[1])
    height = min(width, _ROWS_PER_SUM)
    for entries in slices(width, height):
        if shared:
            left = basis.take(codes[0, entries], axis=0).T
        for batch in slices(p, _GATHER_ELEMENTS // (height * gathered)):
            if shared:  # one wide product is several times faster than many narrow ones
                right = by_row.take(rows[batch, entries].T, axis=0, mode="clip")
                product = left @ right.reshape(len(right), -1)
                tables[batch] += product.reshape(len(left), -1, size).swapaxes(0, 1)
            else:
                left = basis.take(codes[batch, entries], axis=0, mode="clip").mT
                right = by_row.take(rows[batch, entries], axis=0, mode="clip")
                tables[batch] += left @ right
    return tables
