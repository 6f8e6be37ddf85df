"""Many columns' marginals, each on a few nodes, and their tables with a target."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._null.asymptotic import Profile, kernel_skew

_GATHER_ELEMENTS = 2**17
_ROWS_PER_SUM = 2**10  # short sums also keep float32 accurate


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
        spectrum = np.maximum(
            np.linalg.eigvalsh(symmetrised(self.weights, self.kernel)[1])[:, -2::-1], 0
        )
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


def symmetrised(weights: Array, kernel: Array) -> tuple[Array, Array]:
    """A root of the kernel, and a symmetric matrix with the marginal's eigenvalues."""
    # Interpolated weights can be negative, so the kernel is the one to factorise.
    root = np.linalg.cholesky(kernel * (1 + 1e-11 * np.eye(kernel.shape[-1])))
    return root, (root.mT * weights[..., None, :]) @ root


def entry_sums(basis: Array, codes: Array, by_row: Array, rows: Array) -> Array:
    """Each ``basis[codes[i]].T @ by_row[rows[i]]``, in pieces that fit a cache."""
    (p, width), size = rows.shape, by_row.shape[1]
    tables = np.zeros((p, basis.shape[1], size))
    shared = len(codes) == 1
    gathered = size + (0 if shared else basis.shape[1])
    height = min(width, _ROWS_PER_SUM)
    step = max(1, _GATHER_ELEMENTS // (height * gathered))
    for first in range(0, width, height):
        entries = slice(first, first + height)
        if shared:
            left = basis.take(codes[0, entries], axis=0).T
        for batch in (slice(start, start + step) for start in range(0, p, step)):
            if shared:  # one wide product is several times faster than many narrow ones
                right = by_row.take(rows[batch, entries].T, axis=0, mode="clip")
                product = left @ right.reshape(len(right), -1)
                tables[batch] += product.reshape(len(left), -1, size).swapaxes(0, 1)
            else:
                left = basis.take(codes[batch, entries], axis=0, mode="clip").mT
                tables[batch] += left @ by_row.take(
                    rows[batch, entries], 0, mode="clip"
                )
    return tables
