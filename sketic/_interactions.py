"""Backward elimination on ETIC's gradient: finds columns that matter only together.

Each column adds its squared differences to the cost of X. The derivative of ETIC in
a column's weight is its use beside all the others, and the least useful are dropped.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from ._batches import row_batches, target_side
from ._core.arrays import Array
from ._core.gradient import Side, cost_gradient
from ._core.median import median_positive
from ._core.solver import Stop
from ._input import Columns
from ._parallel import blas_threads_for, progress

_SURVIVING_SHARE = 0.8
# The more columns, the fainter an interaction, and the more pairs of rows it takes.
_BATCH_ROWS_PER_COLUMN = 4
_BATCH_ROWS = (512, 2048)
_MOST_ROWS = 20_000  # in one round
_CHUNK = 1024  # columns multiplied at once
_SCALE_ROWS = 128
# That of a flag with 10% of the rows. Scaling rarer ones up would make outliers.
_LEAST_VARIANCE = 0.0225
_INDICATOR = np.sqrt(1 / 8)  # two levels are as far apart as a flag's ranks
_MARGINAL_ERROR = 1e-4  # far below the sampling error of any gradient
_TIE = 3e-6  # relative; what rounding alone gives


@dataclass(frozen=True)
class _Block:
    """Coordinates whose squared differences are the costs of some columns."""

    points: Array  # (n, coordinates) float32, dense or CSR
    owners: Array  # (coordinates,) the column that each belongs to

    def of_columns(self, alive: Array) -> "_Block":
        kept = np.flatnonzero(alive[self.owners])
        if sparse.issparse(self.points):
            return _Block(self.points[:, kept], self.owners[kept])
        return _Block(self.points.take(kept, axis=1), self.owners[kept])


def eliminate(
    values: Array,
    categorical: Array,
    target: Array,
    target_is_class: Array,
    k: int,
    *,
    bandwidth_x: float,
    bandwidth_y: float,
    keep: Array,
    stop: Stop,
    seed: int,
    verbose: int,
) -> tuple[Array, bool]:
    """All column positions, best first, and whether every solve converged.

    The columns in ``keep`` come first, and those without information last. Ties go
    to the lower position.
    """
    n, width = values.shape
    blocks = _encode(values, categorical)
    keep = np.asarray(keep, dtype=np.intp)
    alive = np.zeros(width, bool)
    for block in blocks:
        alive[block.owners] = True
    everything = np.arange(width)
    useless = np.setdiff1d(everything[~alive], keep)
    ranked = np.setdiff1d(everything[alive], keep)
    if not len(ranked) or (target == target[0]).all():
        return np.concatenate([keep, ranked, useless]), True

    y = Columns(target, np.asarray(target_is_class), "y")
    stop = replace(stop, relative=max(stop.relative, _MARGINAL_ERROR))
    rng, converged = np.random.default_rng(seed), True
    counts = list(_schedule(len(ranked), k - len(keep)))
    with blas_threads_for(n), progress(len(counts), "elimination", verbose) as advance:
        for count in counts:
            if count < len(ranked):
                alive[ranked[count:]] = False
                blocks = [block.of_columns(alive) for block in blocks]
            size = int(np.clip(_BATCH_ROWS_PER_COLUMN * count, *_BATCH_ROWS))
            scores = np.zeros(width)
            for rows in row_batches(n, size, _MOST_ROWS, rng):
                side = target_side(y, rows, bandwidth_y, np.empty(0, np.float32), seed)
                converged &= _add_scores(scores, blocks, rows, side, bandwidth_x, stop)
            ranked[:count] = _best_first(ranked[:count], scores)
            advance()
    return np.concatenate([keep, ranked, useless]), converged


def _schedule(count: int, k: int) -> Iterator[int]:
    """The number of columns that compete in each round."""
    yield count
    while count > max(k, 2):
        count = max(int(_SURVIVING_SHARE * count), k, 2)
        yield count


def _best_first(columns: Array, scores: Array) -> Array:
    columns = columns[np.argsort(-scores[columns])]
    ordered = scores[columns]
    steps = -np.diff(ordered, prepend=ordered[0]) > _TIE * np.abs(ordered)
    return columns[np.lexsort((columns, np.cumsum(steps)))]


def _add_scores(
    scores: Array,
    blocks: list[_Block],
    rows: Array,
    y: Side,
    bandwidth: float,
    stop: Stop,
) -> bool:
    """Add each column's derivative on one batch; return whether it converged."""
    batch = [_Block(b.points[rows], b.owners) for b in blocks if len(b.owners)]
    cost = _squared_distances(batch)
    scale = bandwidth * median_positive(cost[:_SCALE_ROWS])
    cost /= scale
    result = cost_gradient(Side.of_cost(lambda: cost), y, stop)
    # As a Laplacian, the gradient turns squared differences into a quadratic form.
    laplacian: Array = result.costs[0]
    laplacian *= -2 / scale
    np.fill_diagonal(laplacian, 0)
    np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
    for block in batch:
        turned = block.points.T
        turned = turned.tocsr() if sparse.issparse(turned) else turned
        for start in range(0, len(block.owners), _CHUNK):
            chunk = turned[start : start + _CHUNK]
            forms = (chunk * (chunk @ laplacian)).sum(axis=1, dtype=np.float64)
            np.add.at(scores, block.owners[start : start + _CHUNK], forms)
    return result.converged


def _squared_distances(batch: list[_Block]) -> Array:
    products = (block.points @ block.points.T for block in batch)
    first, *others = (p.toarray() if sparse.issparse(p) else p for p in products)
    distances = sum(others, first)
    norms = distances.diagonal().copy()
    distances *= -2
    distances += norms
    distances += norms[:, None]
    distances[distances < 1e-5 * norms] = 0  # equal rows, but for rounding
    return distances


def _encode(values: Array, categorical: Array) -> list[_Block]:
    """Each informative column as coordinates with a total variance of at most 1."""
    n, width = values.shape
    is_sparse = sparse.issparse(values)
    n_dense = 0 if is_sparse else np.count_nonzero(~categorical)
    dense = np.empty((n, n_dense), np.float32, order="F")
    dense_owners: list[int] = []
    parts, owners = [], []
    for column in range(width):
        if is_sparse:
            span = slice(*values.indptr[column : column + 2])
            rows, stored = values.indices[span], values.data[span]
        else:
            rows, stored = np.arange(n), values[:, column]
        if categorical[column]:
            codes = np.zeros(n)
            codes[rows] = stored
            if (levels := _levels(codes)) is not None:
                parts.append(levels)
                owners += [column] * (levels[1].max() + 1)
            continue
        gaps = np.isnan(stored)
        ranks = _ranks(stored, gaps, n)
        share = gaps.sum() / n
        spread = ranks @ ranks / n - (ranks.sum() / n) ** 2
        variance = spread + share * (1 - share) / 4
        if variance < 1e-12:
            continue
        scale = max(variance, _LEAST_VARIANCE) ** -0.5
        if is_sparse:
            parts.append((rows, np.zeros(len(rows), np.int32), scale * ranks))
            owners.append(column)
        else:
            dense[:, len(dense_owners)] = scale * ranks
            dense_owners.append(column)
        if share:
            holes = rows[gaps]
            heights = np.full(len(holes), scale / 2)
            parts.append((holes, np.zeros(len(holes), np.int32), heights))
            owners.append(column)
    dense = np.ascontiguousarray(dense[:, : len(dense_owners)])
    blocks = [_Block(dense, np.array(dense_owners, np.intp))]
    return [*blocks, _Block(_beside(parts, n), np.array(owners))] if parts else blocks


def _ranks(stored: Array, gaps: Array, n: int) -> Array:
    """Ranks of the stored values: gaps at the middle, and any unstored zeros at 0."""
    present, n_zeros = stored[~gaps], n - len(stored)
    count = max(len(present) + n_zeros, 1)
    order, middle = rankdata(present), (count + 1) / 2
    origin = middle
    if n_zeros:
        order += n_zeros * (np.sign(present.astype(np.float64)) + 1) / 2
        origin = (present < 0).sum() + ((present == 0).sum() + n_zeros + 1) / 2
    ranks = np.full(len(stored), middle)
    ranks[~gaps] = order
    return (ranks - origin) / count


def _levels(codes: Array) -> tuple[Array, Array, Array] | None:
    """A category's indicators, gaps being a level; None if it tells nothing."""
    _, index, counts = np.unique(codes, return_inverse=True, return_counts=True)
    # A level seen once says nothing about other rows, so such levels are pooled.
    _, index, counts = np.unique(
        np.where(counts[index] > 1, index, -1), return_inverse=True, return_counts=True
    )
    if len(counts) == 1:
        return None
    variance = _INDICATOR**2 * (1 - np.square(counts / len(codes)).sum())
    height = _INDICATOR / np.sqrt(max(variance, _LEAST_VARIANCE))
    return np.arange(len(codes)), index, np.full(len(codes), height)


def _beside(parts: list[tuple[Array, Array, Array]], n: int) -> Array:
    """One sparse matrix of several, each given as rows, columns and values."""
    rows, columns, heights = zip(*parts, strict=True)
    starts = np.cumsum([0, *(part.max(initial=0) + 1 for part in columns)])
    shifted = [part + start for part, start in zip(columns, starts[:-1], strict=True)]
    places = np.concatenate(rows), np.concatenate(shifted)
    data = np.concatenate(heights, dtype=np.float32)
    return sparse.csr_array((data, places), shape=(n, starts[-1]))
