"""Far fewer weighted pairs that integrate smooth functions as all the pairs do.

Lengths are in kernel widths. The results depend on the pairs as a set.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.optimize import nnls

from ..._utils.arrays import Array

_NARROW_CELL = 0.1  # it errs by third moments, so by under a thousandth of a cell
_WIDE_CELL, _MOST_PAIRS_PER_CELL = 2.0, 70
_DEGREE = 8  # and one more for each tenfold of pairs, whose noise is the yardstick


def thin_pairs(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Replace the pairs of each crowded cell by four of equal mean and covariance."""
    bins = [
        np.unique(np.floor(side / _NARROW_CELL), return_inverse=True)[1]
        for side in (x, y)
    ]
    _, first, cell, counts = np.unique(
        bins[0] * (bins[1].max() + 1) + bins[1],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    crowded = counts > 4

    def mean(values: Array) -> Array:
        return (np.bincount(cell, values) / counts)[crowded]

    # Offsets from a member of the cell keep tied values exactly tied.
    dx, dy = x - x[first][cell], y - y[first][cell]
    mean_x, mean_y = mean(dx), mean(dy)
    spread_x = np.sqrt(np.maximum(mean(dx * dx) - mean_x**2, 0))
    along = (mean(dx * dy) - mean_x * mean_y) / np.where(spread_x > 0, spread_x, np.inf)
    across = np.sqrt(np.maximum(mean(dy * dy) - mean_y**2 - along**2, 0))
    sign, other = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])[:, :, None]
    new_x = x[first][crowded] + mean_x + sign * spread_x
    new_y = y[first][crowded] + mean_y + sign * along + other * across
    alone = ~crowded[cell]
    weights = np.concatenate([np.tile(counts[crowded] / 4, 4), np.ones(alone.sum())])
    return (
        np.concatenate([new_x.ravel(), x[alone]]),
        np.concatenate([new_y.ravel(), y[alone]]),
        weights / len(x),
    )


def pick_pairs(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Some of the pairs, weighted so that each wide cell keeps its higher moments.

    It leaves far fewer than ``thin_pairs``, but takes longer than an easy solve.
    """
    columns, rows = (np.floor((side - side.min()) / _WIDE_CELL) for side in (x, y))
    order = np.lexsort((y, x, rows, columns))
    # Equal pairs become one first, or a cell of ties would offer few distinct ones.
    firsts = _run_edges(x[order], y[order])
    order, weights = order[firsts[:-1]], np.diff(firsts).astype(float)
    edges = _run_edges(columns[order], rows[order])
    for cell in np.flatnonzero(np.diff(edges) > _MOST_PAIRS_PER_CELL):
        members = order[part := slice(edges[cell], edges[cell + 1])]
        weights[part] = _cubature(x[members], y[members], weights[part])
    kept = order[weights > 0]
    return x[kept], y[kept], weights[weights > 0] / len(x)


def _run_edges(first: Array, second: Array) -> Array:
    """Where each run of equal pairs starts, and where the last one ends."""
    is_new = (np.diff(first) != 0) | (np.diff(second) != 0)
    return np.r_[0, np.flatnonzero(is_new) + 1, len(first)]


def _cubature(x: Array, y: Array, counts: Array) -> Array:
    """Weights, nearly all 0, that integrate polynomials as the counts do."""
    n, total = len(x), counts.sum()
    degree = int(_DEGREE + np.log10(total))
    first, second = (
        chebvander(2 * (side - side.min()) / (np.ptp(side) or 1) - 1, degree)
        for side in (x, y)
    )
    powers = np.nonzero(np.tri(degree + 1)[::-1])
    moments, count = (first.T * counts @ second)[powers] / total, 4 * len(powers[0])
    special = [y.argmin(), y.argmax(), counts.argmax()]
    # An even part of the pairs nearly always has such weights, and is quicker.
    while count < 6 * n:
        some = np.linspace(0, n - 1, min(count, n)).astype(np.intp)
        some = np.union1d(some, special)
        terms = first[some].T[powers[0]] * second[some].T[powers[1]]
        weights = nnls(terms, moments, maxiter=100 * len(moments))[0]
        if np.linalg.norm(terms @ weights - moments) < 1e-8:  # its own figure can err
            return np.bincount(some, weights * total, n)
        count *= 3
    return counts
