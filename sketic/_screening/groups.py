"""Many columns' marginals, each on a few nodes, and their tables with a target."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._null.asymptotic import Profile, kernel_skew

_GATHER_ELEMENTS = 2**17
_ROWS_PER_SUM = 2**14  # float32 sums stay accurate over this many


@dataclass(eq=False)
class Group:
    """Columns with as many nodes each. A leading axis of 1 is shared by them all."""

    n: int
    columns: Array  # (p,) their positions in the table
    rows: Array  # (p, entries)
    codes: Array  # (p, entries) each entry's row of the basis
    zero_code: Array  # (p,) the code of unstored zeros; None if there are none
    basis: Array  # (codes, nodes) interpolation weights, or the identity
    interpolated: bool
    run_codes: Array  # (p, runs) padded
    run_counts: Array  # (p, runs) padded with 0
    kinds: Array  # (p,) 0 for numbers, 1 for numbers with gaps, 2 for categories
    grain: Array  # (p,)
    weights: Array  # (p, nodes)
    kernel: Array  # (p, nodes, nodes) balanced

    def take(self, picked: Array) -> "Group":
        names = ["columns", "rows"] + ["zero_code"] * (self.zero_code is not None)
        if len(self.codes) == len(self.columns):
            names += [
                "codes",
                "run_codes",
                "run_counts",
                "kinds",
                "grain",
                "weights",
                "kernel",
            ]
        return replace(self, **{name: getattr(self, name)[picked] for name in names})

    @cached_property
    def profile(self) -> Profile:
        # Interpolated weights can be negative, so the kernel is the one to factorise.
        size = self.kernel.shape[-1]
        root = np.linalg.cholesky(self.kernel * (1 + 1e-11 * np.eye(size)))
        values = np.linalg.eigvalsh((root.mT * self.weights[:, None]) @ root)
        spectrum = np.maximum(values[:, -2::-1], 0)
        n_modes = np.count_nonzero((spectrum > 1e-4 * spectrum[:, :1]).any(axis=0))
        skew = kernel_skew(self.kernel - 1, self.weights)
        return Profile(spectrum[:, : max(n_modes, 1)], skew, self.grain)

    def codes_by_row(self, position: int) -> Array:
        codes = np.zeros(self.n + 1, np.intp)
        if self.zero_code is not None:
            codes += self.zero_code[position]
        codes[self.rows[position]] = self.codes[position % len(self.codes)]
        return codes[:-1]

    def sums(self, by_row: Array, total: Array) -> Array:
        """Each column's joint table with a basis given by row, plus a row of zeros."""
        tables = entry_sums(self.basis, self.codes, by_row, self.rows)
        if self.zero_code is not None:
            unstored = total - tables.sum(axis=1)
            tables += self.basis[self.zero_code][:, :, None] * unstored[:, None]
        return tables

    def own_sums(self) -> Array:
        """Each column's joint table with itself."""
        size = self.basis.shape[1]
        tables = np.zeros((len(self.run_codes), size, size))
        for table, codes, counts in zip(
            tables, self.run_codes, self.run_counts, strict=True
        ):
            values = self.basis[codes].astype(np.float64)
            table += (values.T * counts) @ values
        return tables


def entry_sums(basis: Array, codes: Array, by_row: Array, rows: Array) -> Array:
    """``basis[codes[i]].T @ by_row[rows[i]]`` for each ``i``, in pieces that fit a cache."""
    p, width = rows.shape
    tables = np.zeros((p, basis.shape[1], by_row.shape[1]))
    shared = len(codes) == 1
    gathered = by_row.shape[1] + (0 if shared else basis.shape[1])
    step = max(1, _GATHER_ELEMENTS // (min(width, _ROWS_PER_SUM) * gathered))
    for first in range(0, width, _ROWS_PER_SUM):
        entries = slice(first, first + _ROWS_PER_SUM)
        for start in range(0, p, step):
            batch = slice(start, start + step)
            if start == 0 or not shared:
                left = basis.take(codes[batch, entries], axis=0, mode="clip").mT
            tables[batch] += left @ by_row.take(
                rows[batch, entries], axis=0, mode="clip"
            )
    return tables
