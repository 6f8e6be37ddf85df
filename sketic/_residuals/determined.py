"""Whether Z leaves nothing of a column but the regression's own error."""

import numpy as np
from scipy.spatial import KDTree

from .._input.encoding import n_distinct, ranks
from .._utils.arrays import Array
from .._views.shapes import to_unit
from .basis import Basis
from .coordinates import Coordinates

_MOST_LEFT = 0.05  # of the variance; a function of Z is always fitted better
_ROUNDING = 1e-11  # of the variance; data may have been float32
_SMOOTH = 0.8  # the correlation of neighbours' residuals; noise gives 0 or less
_MOST_QUERIES = 2000
_STRIDE = 3  # a curve lies 9 times as far from a line through rows this far apart


def determined_columns(basis: Basis, side: Coordinates, errors: Array) -> Array:
    """The positions of those whose every target is a function of Z."""
    left = basis.survey.mean(errors**2) / side.variances
    result = left < _ROUNDING
    close = np.flatnonzero(~result & (left < _MOST_LEFT))
    if len(close) and basis.numbers.size:
        values = side.as_given()[:, close]
        found = _is_formula(basis.numbers, values)
        scaled = to_unit(values)
        for column, order in zip(basis.numbers.T, basis.orders, strict=True):
            found |= _is_curve(to_unit(column)[order], scaled[order])
        # A few rows in a tail may hold most of a smooth error, so it is ranked. With
        # ties a few rows may hold all the noise, which ranks would hide.
        if basis.linear.shape[1] > 1 and (untied := np.isin(close, side.untied)).any():
            found[untied] |= _is_smooth(basis, ranks(errors[:, close[untied]]) - 0.5)
        result[close] = found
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


def _is_curve(places: Array, values: Array) -> Array:
    """Whether each column of values is a function of the rising places."""
    is_new, changes = np.diff(places) > 0, np.diff(values, axis=0) != 0
    is_single = ~changes[~is_new].any(axis=0)
    n_values = n_distinct(values)
    has_steps = (changes.sum(axis=0) <= 3 * n_values) & (4 * n_values <= len(places))
    places, values = (each[np.append(True, is_new)] for each in (places, values))
    if len(places) < 6 * _STRIDE:
        return is_single & has_steps

    def error(stride: int) -> Array:
        before = slice(-2 * stride)
        here = slice(stride, -stride)
        after = slice(2 * stride, None)
        shares = (places[here] - places[before]) / (places[after] - places[before])
        line = values[before] + shares[:, None] * (values[after] - values[before])
        return np.quantile(np.abs(values[here] - line), 0.8, axis=0)

    # Noise lies as far from a line through its neighbours as from one through far rows.
    return is_single & (has_steps | (error(1) < error(_STRIDE) / 4))


def _is_smooth(basis: Basis, places: Array) -> Array:
    """Whether rows that are neighbours in Z have the same residuals."""
    order = basis.orders[0]
    rows = order[:: -(-basis.n // _MOST_QUERIES)]
    tree = KDTree(basis.linear[order])
    nearest = order[tree.query(basis.linear[rows], 2, eps=1)[1]]
    others = np.where(nearest[:, 0] == rows, *nearest.T[::-1])
    gaps = np.square(places[rows] - places[others]).mean(axis=0)
    return gaps < 2 * (1 - _SMOOTH) * np.square(places).mean(axis=0)
