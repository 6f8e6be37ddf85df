"""The only ranks, gaps and levels.

All of it depends on a table's rows as a set, and never on their order: users' files are
often sorted by the target.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._utils import limits
from .._utils.arrays import Array, Matrix, inverse, to_dense
from .columns import Columns
from .runs import sort_columns

# A gap lies here among the ranks, and off their axis along an indicator of its own.
GAP_RANK = 0.5


def row_codes(values: Matrix) -> Array:
    """Number the distinct rows in lexicographic order, gaps last."""
    n, width = values.shape
    codes, done = np.unique(to_dense(values[:, :1])[:, 0], return_inverse=True)[1], 1
    # Only the rows that still tie need their later columns read.
    while done < width and len(tied := np.flatnonzero(np.bincount(codes)[codes] > 1)):
        step = min(8 * done, 1 + 8 * limits.BATCH_ELEMENTS // len(tied))
        cells = to_dense(values[:, done : done + step][tied]) + 0.0  # no -0.0
        bits = np.where(np.isnan(cells), np.inf, cells).view(np.int64)
        # Flipped like this and read big end first, floats compare as their bytes do.
        keys = np.ascontiguousarray(bits ^ (bits >> 63 | -(2**63)), ">i8")
        finer = np.zeros(n, np.intp)
        finer[tied] = np.unique(keys.view(f"V{keys[0].nbytes}")[:, 0], False, True)[1]
        codes, done = np.unique(codes * n + finer, return_inverse=True)[1], done + step
    return codes


def n_distinct(values: Array) -> Array:
    """In each column of a table without gaps."""
    return 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)


def is_two_valued(values: Array) -> Array:
    """Whether each column has only its least and its largest value."""
    return ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)


def ranks(values: Matrix) -> Matrix:
    """Each column as (mean rank - 1/2) / the number of its values. Gaps stay NaN.

    A sparse table stays sparse: its ranks are less that of zero, gaps at ``GAP_RANK``.
    """
    if not sparse.issparse(values):
        by_column = np.empty(values.shape[::-1])
        for runs in sort_columns(values):
            by_column[runs.columns[:, None], runs.rows] = runs.at(runs.ranks)
        return by_column.T
    parts = []
    for runs in sort_columns(values):
        filled = np.nan_to_num(runs.ranks, nan=GAP_RANK)
        zero = 0 if runs.zero_run is None else filled[runs.starts + runs.zero_run, None]
        entries = np.broadcast_arrays(
            runs.at(filled) - zero, runs.rows, runs.columns[:, None]
        )
        parts.append([array[runs.rows < runs.n] for array in entries])
    data, *places = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csc_array((data, tuple(places)), values.shape)


def fill_gaps(numbers: Array, is_ranked: bool) -> Array:
    """Put each gap at the middle of its column."""
    gaps = np.isnan(numbers)
    if not gaps.any():
        return numbers
    if is_ranked:
        return np.where(gaps, GAP_RANK, numbers)
    middles = np.nanmedian(np.where(gaps.all(axis=0), 0, numbers), axis=0)
    return np.where(gaps, middles, numbers)


def _flag_cells(table: Columns) -> tuple[Array, Array, Array]:
    """The row and the flag of each 1, and the column of each flag."""
    rows, flags = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    owners: list[int] = []
    for column in np.flatnonzero(table.categorical):
        codes = row_codes(table.values[:, [column]])
        rows.append(np.arange(len(table)))
        flags.append(codes + len(owners))
        owners += [int(column)] * (codes.max() + 1)
    gap_rows, columns = (table.values != table.values).nonzero()  # true for NaN alone
    is_number = ~table.categorical[columns]
    gappy, places = np.unique(columns[is_number], return_inverse=True)
    rows.append(gap_rows[is_number])
    flags.append(places + len(owners))
    return np.hstack(rows), np.hstack(flags), np.append(owners, gappy).astype(np.intp)


def indicators(table: Columns) -> tuple[Matrix, Array]:
    """Sparse flags, and the column of each: a category's levels, a number's gaps.

    In a category, the gaps are one more level.
    """
    *cells, owners = _flag_cells(table)
    return sparse.csr_array(
        (np.ones(len(cells[0])), cells), (len(table), len(owners))
    ), owners


def dense_indicators(table: Columns) -> tuple[Array, Array]:
    """The same as booleans, in Fortran's order."""
    rows, places, owners = _flag_cells(table)
    flags = np.zeros((len(table), len(owners)), bool, order="F")
    flags[rows, places] = True
    return flags, owners


def n_indicators(table: Columns) -> Array:
    """At most how many flags each category has; 0 for a number."""
    counts = np.zeros(table.width, np.intp)
    for column in np.flatnonzero(table.categorical):
        counts[column] = len(np.unique(table.values[:, column]))
    return counts


def pooled(counts: Array, most: int) -> Array:
    """New codes for levels: the rarest, and those seen once, share the last."""
    rank = inverse(np.argsort(-counts, kind="stable"))
    return np.where(counts > 1, rank, most).clip(max=most - 1)


def pool_levels(table: Columns, always: bool = False, most: int = 0) -> Columns:
    """Pool identifiers and very wide categories, or else every category."""
    if not table.categorical.any():
        return table
    values, most = table.values.copy(order="F"), most or limits.MOST_LEVELS
    for position in np.flatnonzero(table.categorical):
        column = values[:, position]
        present = ~np.isnan(column)
        codes = column[present].astype(np.intp)
        counts = np.bincount(codes, minlength=1)
        if always or counts.max() <= 1 or np.count_nonzero(counts) > most:
            column[present] = pooled(counts, most)[codes]
    return replace(table, values=values)


def as_points(table: Columns) -> Columns:
    """With few enough levels to be coordinates. A category alone needs none."""
    return (
        table
        if table.width == 1
        else pool_levels(table, most=limits.MOST_LEVELS_AS_POINTS)
    )
