"""Taking the blocks' own effect out of columns and tables.

Permuting within blocks is valid without this, but the blocks' trend would swamp the
statistic, and could cancel an effect within them that runs the other way.
"""

from dataclasses import replace

import numpy as np

from .._core.arrays import Array
from .._core.criteria import ROUNDING
from .._input import Columns
from .._variable import block_rows, ranks
from .groups import symmetrised

_LONGEST_RUN_TO_RANK_WITHIN = 0.1


def aligned(table: Columns, blocks: Array) -> Columns:
    """Rank each column within blocks; with many ties, centre its ranks there instead.

    Ranks within blocks would give the zeros of a rare flag another value in each block.
    """
    values = table.dense()
    ordered = np.sort(values, axis=0)
    span = int(_LONGEST_RUN_TO_RANK_WITHIN * len(values)) + 1
    tied = (ordered[span:] == ordered[: len(values) - span]).any(axis=0)
    result = values.copy()
    untied, tied = ~tied & ~table.categorical, tied & ~table.categorical
    result[:, untied] = ranks(values[:, untied], blocks)
    if tied.any():
        # Whole numbers, so that equal differences stay equal.
        centred = np.rint(
            2 * len(values) * ranks(values[:, tied], np.zeros_like(blocks))
        )
        for rows in block_rows(blocks):
            block = np.sort(centred[rows], axis=0)
            middles = (
                np.add.outer([-1, 0], np.count_nonzero(~np.isnan(block), axis=0)) // 2
            )
            centred[rows] -= np.take_along_axis(block, middles, axis=0).mean(axis=0)
        result[:, tied] = centred
    return replace(table, values=result)


def centred_within(by_row: Array, blocks: Array) -> Array:
    """A target's basis less its block means: its tables then have a null mean of 0."""
    centred = by_row.copy()
    for rows in block_rows(blocks):
        centred[rows] -= by_row[rows].mean(axis=0, dtype=np.float64)
    return centred


def second_order(
    deviations: Array,
    x: tuple[Array, Array],
    y: tuple[Array, Array],
    owners: Array = None,
) -> Array:
    """ETIC of independence plus each table of deviations, to second order.

    That sum can be negative in places, so ETIC itself is not defined for it.
    """
    sides = []
    for weights, kernel in (x, y):
        root, symmetric = symmetrised(weights, kernel)
        values, vectors = np.linalg.eigh(symmetric)
        picked = slice(None) if owners is None or len(weights) == 1 else owners
        # The last mode is the constant, along which deviations have no part.
        sides.append((values[picked, :-1], (root @ vectors)[picked, :, :-1]))
    (alpha, left), (beta, right) = sides
    rates = np.minimum(alpha[:, :, None] * beta[:, None], 1 - 1e-6)
    values = ((left.mT @ deviations @ right) ** 2 / (2 - 2 * rates**2)).sum(axis=(1, 2))
    return np.where(values < ROUNDING, 0, values)
