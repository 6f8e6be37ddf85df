"""Backward elimination on ETIC's gradient: finds columns that matter only together.

Each column adds its squared differences to the cost of X. The derivative of ETIC in
a column's weight is its use beside all the others, and the least useful are dropped.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._etic.batches import row_batches, sorted_rows, target_side
from .._etic.gradient import Side, cost_gradient
from .._etic.marginal.scale import median_positive
from .._etic.solver.iteration import Stop
from .._input.columns import Columns
from .._input.encoding import GAP_RANK, fill_gaps, indicators, pool_levels, ranks
from .._input.options import Options
from .._utils import limits
from .._utils.arrays import Array, Matrix, slices, tied_levels
from .._utils.progress import progress
from .._utils.threads import blas_threads_for

_SURVIVING_SHARE = 0.8  # dropping more at once loses interactions
# The more columns, the fainter an interaction, and the more pairs of rows it takes.
_BATCH_ROWS_PER_COLUMN, _FEWEST_BATCH_ROWS = 4, 512
_CHUNK = 1024  # columns multiplied at once
_SCALE_ROWS = 128  # their distances to all others give the median to about 1%
# That of a flag with 10% of the rows. Scaling rarer ones up would make outliers.
_LEAST_VARIANCE = 0.0225
_FLAG_STEP = 0.5  # between a flag's ranks; two levels, or a gap, are as far apart
_MARGINAL_ERROR = 1e-4  # far below the sampling error of any gradient


class _Coordinates(NamedTuple):
    """Their squared differences are the costs of some columns."""

    points: Matrix  # (n, coordinates) float32, dense or CSR
    owners: Array  # (coordinates,) the column that each belongs to

    def of_columns(self, alive: Array) -> _Coordinates:
        kept = np.flatnonzero(alive[self.owners])
        if sparse.issparse(self.points):
            return _Coordinates(self.points[:, kept], self.owners[kept])
        return _Coordinates(self.points.take(kept, axis=1), self.owners[kept])


def eliminate(
    table: Columns,
    y: Columns,
    k: int,
    keep: Array,
    options: Options,
    seed: int,
    weights: Array | None = None,
) -> tuple[Array, bool]:
    """All column positions, best first, and whether every solve converged.

    The columns in ``keep`` come first, and those without information last. Ties go
    to the lower position. With ``weights``, each round draws rows in their proportions.
    """
    parts, alive = _encode(table)
    useless = np.setdiff1d(np.flatnonzero(~alive), keep)
    ranked = np.setdiff1d(np.flatnonzero(alive), keep)
    if not len(ranked) or (y.values == y.values[0]).all():
        return np.concatenate([keep, ranked, useless]), True
    stop = Stop(max(options.tol, _MARGINAL_ERROR), max_iter=options.max_iter)
    bandwidth_x, bandwidth_y = (variable.bandwidth for variable in options.variables)
    rng, converged = np.random.default_rng(seed), True
    everyone = sorted_rows(table.values, y.values)
    counts = list(_schedule(len(ranked), k - len(keep)))
    with (
        blas_threads_for(len(table)),
        progress(len(counts), "elimination") as advance,
    ):
        for count in counts:
            alive[ranked[count:]] = False
            parts = [
                part.of_columns(alive) for part in parts if alive[part.owners].any()
            ]
            size = max(_BATCH_ROWS_PER_COLUMN * count, _FEWEST_BATCH_ROWS)
            size, scores = min(size, limits.MOST_ROWS_PER_BATCH), np.zeros(table.width)
            drawn = everyone
            if weights is not None:
                drawn = rng.choice(
                    everyone, len(everyone), p=weights[everyone] / weights.sum()
                )
            for rows in row_batches(drawn, size, limits.MOST_ROWS_PER_ROUND, rng):
                side = target_side(
                    y.take_rows(rows), bandwidth_y, np.empty(0, np.float32), seed
                )
                batch = [_Coordinates(part.points[rows], part.owners) for part in parts]
                converged &= _add_scores(scores, batch, side, bandwidth_x, stop)
            # Rounding alone moves a score by up to 3e-6.
            levels = tied_levels(-scores[ranked[:count]], 3e-6)
            ranked[:count] = ranked[np.lexsort((ranked[:count], levels))]
            advance()
    return np.concatenate([keep, ranked, useless]), converged


def _schedule(count: int, k: int) -> Iterator[int]:
    """The number of columns that compete in each round."""
    yield count
    while count > max(k, 2):
        count = max(int(_SURVIVING_SHARE * count), k, 2)
        yield count


def _add_scores(
    scores: Array, batch: list[_Coordinates], y: Side, bandwidth: float, stop: Stop
) -> bool:
    """Add each column's derivative on one batch; return whether it converged."""
    products = (part.points @ part.points.T for part in batch)
    first, *others = (p.toarray() if sparse.issparse(p) else p for p in products)
    cost = sum(others, first)
    norms = cost.diagonal().copy()
    cost *= -2
    cost += norms
    cost += norms[:, None]
    cost[cost < 1e-5 * norms] = 0  # equal rows, but for rounding
    scale = bandwidth * median_positive(cost[:_SCALE_ROWS])
    cost /= scale
    result = cost_gradient(Side.of_cost(lambda: cost), y, stop)
    # As a Laplacian, the gradient turns squared differences into a quadratic form.
    laplacian: Array = result.costs[0]
    laplacian *= -2 / scale
    np.fill_diagonal(laplacian, 0)
    np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
    for points, owners in batch:
        turned = points.T.tocsr() if sparse.issparse(points) else points.T
        for chunk in slices(len(owners), _CHUNK):
            forms = turned[chunk] * (turned[chunk] @ laplacian)
            np.add.at(scores, owners[chunk], forms.sum(axis=1, dtype=np.float64))
    return result.converged


def _encode(table: Columns) -> tuple[list[_Coordinates], Array]:
    """Each column as coordinates with a variance of at most 1, and which ones vary."""
    # A level seen once says nothing about other rows, so such levels are pooled.
    flags, owners = indicators(pool_levels(table, always=True))
    heights = np.where(table.categorical[owners], _FLAG_STEP / np.sqrt(2), _FLAG_STEP)
    parts = [_Coordinates(flags * heights, owners)]
    numeric = np.flatnonzero(~table.categorical)
    if sparse.issparse(table.values):
        parts.append(_Coordinates(ranks(table.values).astype(np.float32), numeric))
    else:
        points = np.empty((len(table), len(numeric)), np.float32)
        for chunk in slices(len(numeric), 8 * limits.BATCH_ELEMENTS / len(table)):
            numbers = table.take(numeric[chunk]).values
            points[:, chunk] = fill_gaps(ranks(numbers), is_ranked=True) - GAP_RANK
        parts.append(_Coordinates(points, numeric))
    variances = np.zeros(table.width)
    for points, owners in parts:
        means, squares = (
            m.sum(0, float) / len(table) for m in (points, points * points)
        )
        np.add.at(variances, owners, squares - means**2)
    scales = np.maximum(variances, _LEAST_VARIANCE).astype(np.float32) ** -0.5
    scaled = [
        ((points * scales[owners]).astype(np.float32, copy=False), owners)
        for points, owners in parts
    ]
    parts = [_Coordinates(p.tocsr() if sparse.issparse(p) else p, o) for p, o in scaled]
    return parts, variances > 1e-6 * _LEAST_VARIANCE
