"""Sums of products of two sides' residuals, and their large-sample null.

If the sides are independent given Z, each row's products have a mean of 0. Their sum is
then near to normal, and its squared norm to a weighted sum of chi-squares.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._input.survey import Survey
from .._null.asymptotic import ChiSquares
from .._utils import limits
from .._utils.arrays import Array, slices

_MOST_KURTOSIS = 6.0  # past it, a few rows' own variance must keep them in check
# Over n: twice the variance, in normal data, of the ratio of the rows' own variance of
# their products to the product of the two sides' variances.
_EXCESS_NOISE = 16
_TINY, _LARGEST_PVALUE = 1e-100, 0.99
_ROUNDING = 1e-9  # for each row: the variance of products that are 0 but for rounding


class Products(NamedTuple):
    """For each of some columns, at each of some lags."""

    sums: Array  # (columns, lags, products)
    # (columns, lags, products, products) under independence; or only their diagonals.
    covariances: Array

    @classmethod
    def of_rows(
        cls, x: Array, y: Array, survey: Survey, leverage: Array, is_rough: bool = False
    ) -> Products:
        """``x`` is (columns, features, rows), and ``y`` is (features, rows).

        Weights multiply the rows' products, and clusters sum them. ``is_rough`` takes
        them for uncorrelated, which is far quicker, but makes p-values too small.
        """
        n, squares, weighted = survey.n, (x * x, y * y), survey.weighted(y.T, 1).T
        # The fit took this much of each product's variance, but less of their sum's.
        gains = (1 - leverage).astype(np.float32) ** -0.5
        if is_rough:
            scaled = weighted * gains
            sums, variances = _row_sums(x, weighted), _row_sums(squares[0], scaled**2)
            cubes = 0 if survey.is_plain else _row_sums(squares[0] * x, scaled**3)
        else:
            sums, covariances, cubes = _unit_sums(x, weighted, gains, survey)
            variances = covariances.diagonal(axis1=1, axis2=2)
        if survey.is_plain:
            variances = variances / swelling(sums, *squares)
        else:  # a sum that lacks its few heavy units also lacks their variance
            variances = variances + np.maximum(-sums * cubes / (variances + 1e-30), 0)
        of_x, of_y = (survey.weighted(square.T, 2).sum(axis=0).T for square in squares)
        total = n if survey.weights is None else survey.weights @ survey.weights
        even = _outer(of_x, of_y) / total
        # Two rare values seldom meet, so the rows alone may show too little variance.
        # What they show beyond the sides' own counts as far as it is not noise.
        even /= 1 - leverage.mean()
        excess = np.maximum(variances / (even + 1e-30) - 1, 0)
        if survey.is_plain:
            excess *= excess**2 / (excess**2 + _EXCESS_NOISE / n)
        variances = even * (1 + excess)
        if is_rough:
            return cls(sums[:, None], variances[:, None] + _ROUNDING * n)
        return cls(sums[:, None], with_diagonal(covariances, variances, n)[:, None])

    def allowing_for(self, allowances: Array) -> Products:
        """With each column's variances times 1 + its squared allowance for bias."""
        factors = (
            1 + np.reshape(allowances, (-1, *[1] * (self.covariances.ndim - 1))) ** 2
        )
        return Products(self.sums, self.covariances * factors)


Multiply = Callable[[Array, Array], Products]  # of a batch's view and one column's


def _row_sums(x: Array, y: Array) -> Array:
    return (x.reshape(-1, y.shape[1]) @ y.T).reshape(len(x), -1).astype(float)


def _unit_sums(x: Array, y: Array, gains: Array, survey: Survey) -> tuple[Array, ...]:
    """Over rows or clusters: the products; and after the gains, their outer products
    and their cubes."""
    size = x.shape[1] * len(y)
    sums, cubes = np.empty((2, len(x), size))
    covariances = np.empty((len(x), size, size))
    for part in slices(len(x), limits.BATCH_ELEMENTS / (survey.n * size)):
        units: Array = (x[part, :, None] * y).reshape(-1, survey.n)
        units = survey.by_unit(units.T).T.astype(np.float32, copy=False)
        units = units.reshape(-1, size, len(gains))
        sums[part] = units.sum(axis=2)
        units *= gains
        covariances[part] = units @ units.mT
        if not survey.is_plain:
            cubes[part] = np.vecdot(units * units, units)
    return sums, covariances, cubes


def _outer(x: Array, y: Array) -> Array:
    return (x[:, :, None] * y).reshape(len(x), -1).astype(float)


def swelling(sums: Array, x_squares: Array, y_squares: Array) -> Array:
    """How much a correlation of this size would itself raise its products' variance."""
    x, y = (
        square.sum(axis=-1, dtype=float) + 1e-30 for square in (x_squares, y_squares)
    )
    n = y_squares.shape[1]
    x_tails, y_tails = (
        n * np.vecdot(square, square) / total**2
        for square, total in ((x_squares, x), (y_squares, y))
    )
    kurtosis = np.maximum(x_tails[:, :, None], y_tails).reshape(len(x), -1)
    correlations = np.minimum(sums**2 / _outer(x, y), 1)
    return 1 + correlations * (kurtosis.clip(1, _MOST_KURTOSIS) - 1)


def with_diagonal(covariances: Array, variances: Array, n: int) -> Array:
    """In place: scaled down to lower variances, and raised to higher ones.

    Two rare values seldom meet, so the rows alone would miss most of the variance.
    """
    old = covariances.diagonal(axis1=-2, axis2=-1)
    scales = np.sqrt(np.minimum(variances / (old + 1e-30), 1))
    covariances *= scales[..., None]
    covariances *= scales[..., None, :]
    np.einsum("...ii->...i", covariances)[:] = variances + _ROUNDING * n
    return covariances


def log_pvalues(tests: Sequence[Products]) -> Array:
    """As (tests, columns, lags). One call finds all their tails."""
    shape = tests[0].sums.shape[:2]
    weights = np.zeros((len(tests), *shape, max(test.sums.shape[2] for test in tests)))
    values = np.array([np.vecdot(test.sums, test.sums) for test in tests])
    for own, value, (_, covariances) in zip(weights, values, tests, strict=True):
        own[..., : covariances.shape[2]] = _spectra(covariances, value)
    law = ChiSquares.of(weights.reshape(values.size, -1).clip(0))
    return np.minimum(law.log_tail(values.ravel()), 0).reshape(values.shape)


def _spectra(covariances: Array, values: Array) -> Array:
    """Their eigenvalues. Outside the tails, many may as well be equal: only their sum
    and that of their squares count there."""
    if covariances.ndim == 3:
        return covariances
    if (size := covariances.shape[2]) <= limits.MOST_PRODUCTS_FOR_EVERY_SPECTRUM:
        return np.linalg.eigvalsh(covariances) if size > 1 else covariances[..., 0]
    flat = covariances.reshape(*values.shape, -1)
    totals, squares = flat[..., :: size + 1].sum(axis=2), np.vecdot(flat, flat)
    counts = (totals**2 / squares)[..., None]
    spectra = totals[..., None] / counts * (counts - np.arange(size)).clip(0, 1)
    is_needed = (np.abs(values - totals) > np.sqrt(2 * squares)) | (counts[..., 0] < 10)
    spectra[is_needed] = np.linalg.eigvalsh(covariances[is_needed])
    return spectra


def combined(logs: Array, weights: Array) -> Array:
    """Liu and Xie's Cauchy rule, along the first axis, in logarithms.

    Its tail holds however the tests are correlated.
    """
    weights = weights.reshape(-1, *[1] * (logs.ndim - 1)) / weights.sum()
    # One p-value near 1 must not cancel a small one.
    pvalues = np.exp(logs).clip(_TINY, _LARGEST_PVALUE)
    near = np.log(
        np.arctan2(1, (weights / np.tan(np.pi * pvalues)).sum(axis=0)) / np.pi
    )
    far = -np.logaddexp.reduce(np.log(weights) - logs, axis=0)
    return np.where(far < np.log(_TINY) / 2, far, near)
