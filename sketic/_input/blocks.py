"""The user's blocks (sites, batches, subjects), and taking their effect out.

Permuting within blocks is valid without that, but the blocks' trend would swamp the
statistic, and could cancel an effect within them that runs the other way.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array, inverse, to_dense
from .._utils.warning import warn
from .columns import Columns
from .encoding import fill_gaps, ranks, row_codes
from .readers import read_beside

# Of the rows. Ranks within blocks would split a longer run, such as a flag's zeros.
_LONGEST_RUN_TO_RANK_WITHIN = 0.1
_MOST_COLUMNS = 200  # that a check looks at
# Of a column's variance, that lies between blocks at the same visit. With less, the
# test of whole blocks is blind to nearly all that the column does.
_LEAST_SHARE_TO_EXCHANGE, _ROUNDING = 0.05, 1e-20
_ONLY_DISCRETE = (
    "Blocks are discrete. Pass a continuous variable as given= to ConditionalTest or "
    "independence_test; cutting it into bins gives false positives."
)


def read_labels(
    labels: Any, name: str, table: Columns, allow_gaps: bool
) -> Columns | None:
    """The caller's ``blocks`` or ``groups``."""
    if isinstance(labels, str):
        raise ValueError(
            f"{name} must hold each row's {name[:-1]}, not the name {labels!r}. Pass "
            f"{name}=frame[{labels!r}]." + f" {_ONLY_DISCRETE}" * (name == "blocks")
        )
    if labels is None:
        return None
    return read_beside(labels, name, table, allow_gaps=allow_gaps, as_labels=True)


def block_codes(blocks: Columns) -> Array:
    codes = row_codes(values := blocks.dense())
    n_alone = np.count_nonzero(np.bincount(codes) == 1)
    if n_alone == len(codes) or (2 * n_alone > len(codes) and (values % 1 > 0).any()):
        raise ValueError(
            f"blocks looks continuous: {n_alone} of its {len(codes)} rows are alone in "
            f"their block. Pass sites or batches. {_ONLY_DISCRETE}"
        )
    return codes


def is_constant_within(blocks: Array, columns: Columns) -> bool:
    """Whether the rows vary, but only between blocks."""
    codes, one_each = row_codes(columns.values), np.empty(blocks.max() + 1, np.intp)
    one_each[blocks] = codes
    return bool((one_each[blocks] == codes).all() and codes.any())


def check_permutable(tables: tuple[Columns, ...], blocks: Array, permute: str) -> None:
    """Refuse a variable that no permutation of this kind would change."""
    for table in tables:
        if permute == "within" and is_constant_within(blocks, table):
            raise ValueError(
                f"{table.name} is constant within every block, so permute='within' "
                "has nothing to shuffle. Use permute='whole' to exchange blocks."
            )
        if permute == "whole":
            _check_blocks_differ(table, blocks)


def visit_codes(blocks: Array) -> Array:
    """Which rows can trade places when whole blocks do: those at the same visit, in
    blocks of the same size."""
    sizes, order = np.bincount(blocks), np.argsort(blocks, kind="stable")
    visits = inverse(order) - (np.cumsum(sizes) - sizes)[blocks]
    return row_codes(np.column_stack([sizes[blocks], visits]))


def _check_blocks_differ(table: Columns, blocks: Array) -> None:
    """A schedule, such as the days of the visits, is the same in every block."""
    places = visit_codes(blocks)
    moves = np.bincount(places)[places] > 1
    if not moves.any():  # the scheme of exchange refuses that
        return
    places = np.unique(places[moves], return_inverse=True)[1]
    values = fill_gaps(to_dense(table.spaced(_MOST_COLUMNS)[moves]), is_ranked=False)
    values = values / np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    varies = np.ptp(values, axis=0) > 0
    if not varies.any():
        return
    values = values[:, varies]
    between = np.square(centred_within(values, places)).sum(axis=0)
    between /= len(places) - places.max() - 1
    share = (between / values.var(axis=0, ddof=1)).max()
    cure = (
        "To test its effect inside the blocks, use permute='within', or pass the "
        "blocks as groups= to ConditionalTest or independence_test."
    )
    if share < _ROUNDING:
        raise ValueError(
            f"{table.name} has the same values in every block, so permute='whole' "
            f"changes nothing. {cure}"
        )
    if share < _LEAST_SHARE_TO_EXCHANGE:
        warn(
            f"{table.name} has nearly the same values in every block, and "
            f"permute='whole' tests only the differences between them. {cure}"
        )


def summing_matrix(blocks: Array, heights: Array | None = None) -> sparse.csc_array:
    """As (blocks, n): a 1, or the row's height, where a row is in a block."""
    heights = np.ones(len(blocks)) if heights is None else heights
    shape = blocks.max() + 1, len(blocks)
    return sparse.csc_array((heights, blocks, np.arange(len(blocks) + 1)), shape)


def block_sums(values: Array, blocks: Array) -> Array:
    return summing_matrix(blocks) @ values


def centred_within(values: Array, blocks: Array, weights: Any = None) -> Array:
    if weights is None and not blocks.any():  # spares the cost of a sparse product
        return values - values.mean(axis=0, dtype=float).astype(values.dtype)
    sums = block_sums(values if weights is None else values * weights[:, None], blocks)
    means = sums / np.bincount(blocks, weights)[:, None]
    return (values - means[blocks]).astype(values.dtype, copy=False)


def _by_block(values: Array, blocks: Array) -> tuple[Array, Array, Array]:
    """Whole numbers that sort by block and then by value; and for each block and
    column, the number of values in it and before it."""
    counts = block_sums(~np.isnan(values), blocks)
    doubled = np.rint(2 * counts.sum(axis=0) * ranks(values))
    keys = doubled + 2 * len(values) * blocks[:, None]
    return keys, counts, np.cumsum(counts, axis=0) - counts


def ranks_within(values: Array, blocks: Array | None) -> Array:
    if blocks is None:
        return ranks(values)
    keys, counts, before = _by_block(values, blocks)
    doubled = np.rint(2 * counts.sum(axis=0) * ranks(keys)) - 2 * before[blocks]
    return doubled / np.maximum(2 * counts, 1)[blocks]


def aligned(table: Columns, blocks: Array) -> Columns:
    """Rank each column within blocks; with many ties, centre its ranks there."""
    values = table.dense()
    ordered = np.sort(values, axis=0)
    span = int(_LONGEST_RUN_TO_RANK_WITHIN * len(values)) + 1
    tied = (ordered[span:] == ordered[: len(values) - span]).any(axis=0)
    result = values.copy()
    untied, tied = ~tied & ~table.categorical, tied & ~table.categorical
    result[:, untied] = ranks_within(values[:, untied], blocks)
    keys, counts, before = _by_block(values[:, tied], blocks)
    ordered = np.sort(keys, axis=0)
    low, high = (
        np.take_along_axis(ordered, places.astype(int).clip(0, len(keys) - 1), 0)
        for places in (before + (counts - 1) // 2, before + counts // 2)
    )
    result[:, tied] = keys - (low + high)[blocks] / 2
    return replace(table, values=result)
