"""Whether Z leaves nothing of a column but the regression's own error."""

import numpy as np
from scipy.spatial import KDTree

from .._input.encoding import ranks
from .._marginal.shapes import to_unit
from .._utils.arrays import Array
from .basis import Basis
from .coordinates import Coordinates

_MOST_LEFT = 0.05  # of the variance; a function of Z is always fitted better
_ROUNDING = 1e-11  # of the variance; data may have been float32
_SMOOTH = 0.8  # the correlation of neighbours' residuals; noise gives 0 or less
_MOST_QUERIES = 2000


def determined_columns(basis: Basis, side: Coordinates, errors: Array) -> Array:
    """The positions of those whose every target is a function of Z."""
    left = basis.survey.mean(errors**2) / side.variances
    result = left < _ROUNDING
    close = np.flatnonzero(~result & (left < _MOST_LEFT))
    if len(close) and basis.numbers.size:
        # A few rows in a tail may hold most of a smooth error, but with ties a few rows
        # may hold all the noise.
        places, untied = errors[:, close], np.isin(close, side.untied)
        places[:, untied] = ranks(places[:, untied]) - 0.5
        result[close] = _is_smooth(basis, places)
        close = close[close < len(side.numeric)]
        result[close] |= _is_formula(basis.numbers, side.values[:, close])
    return np.setdiff1d(side.owners, side.owners[~result])


def _is_formula(numbers: Array, values: Array) -> Array:
    """Sums, and through their logarithms products and ratios."""
    result = np.zeros(values.shape[1], bool)
    for scale in (np.asarray, lambda v: np.log(np.maximum(np.abs(v), 1e-300))):
        X, y = (
            each - each.mean(0) for each in map(to_unit, map(scale, (numbers, values)))
        )
        if len(X) > 2 * X.shape[1]:
            errors = y - X @ np.linalg.lstsq(X, y)[0]
            result |= errors.var(axis=0) < _ROUNDING * y.var(axis=0)
    return result


def _is_smooth(basis: Basis, places: Array) -> Array:
    """Whether neighbours along one column of Z, or in all, have the same residuals."""
    pairs = [(order[1:], order[:-1]) for order in basis.orders]
    if basis.linear.shape[1] > 1:
        order = basis.orders[0]
        rows = order[:: -(-basis.n // _MOST_QUERIES)]
        tree = KDTree(basis.linear[order])
        nearest = order[tree.query(basis.linear[rows], 2, eps=1)[1]]
        pairs.append((rows, np.where(nearest[:, 0] == rows, *nearest.T[::-1])))
    gaps = [np.square(places[one] - places[other]).mean(0) for one, other in pairs]
    return np.min(gaps, axis=0) < 2 * (1 - _SMOOTH) * np.square(places).mean(axis=0)
