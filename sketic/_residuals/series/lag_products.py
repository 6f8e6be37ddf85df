"""Sums of products of two series at each lag, and their covariance under the null."""

import numpy as np
from scipy import fft

from ..._utils.arrays import Array
from ..products import Products, swelling, with_diagonal


def lag_products(x: Array, y: Array, max_lag: int, leverage: float) -> Products:
    """Between series, with x earlier by each lag from ``-max_lag`` to ``max_lag``.

    The products at all circular shifts give the covariance, whatever the series
    have kept of their own past.
    """
    n, lags = y.shape[1], np.arange(-max_lag, max_lag + 1)
    length, size = fft.next_fast_len(n + max_lag, real=True), x.shape[1] * len(y)

    def by_shift(first: Array, second: Array) -> Array:
        left, right = fft.rfft(first, length).conj(), fft.rfft(second, length)
        return fft.irfft(left[:, None] * right, length).reshape(size, length)

    sums = np.empty((len(x), len(lags), size))
    covariances = np.empty((len(x), len(lags), size, size))
    for own, lagged, covariance in zip(x, sums, covariances, strict=True):
        shifted, squares = by_shift(own, y), (own * own, y * y)
        lagged[:] = shifted[:, lags].T
        overlaps = (n - np.abs(lags))[:, None] / n
        covariance[:] = overlaps[:, :, None] * (shifted @ shifted.T / n)
        # Spreads that change together would show in the rows' own products.
        variances = by_shift(*squares)[:, lags].T
        variances = variances / swelling(lagged, squares[0][None], squares[1])
        even = overlaps * np.outer(*(each.sum(axis=1) for each in squares)).ravel() / n
        of_shifts = covariance.diagonal(axis1=1, axis2=2) - lagged**2 / n
        # Shifts see only half of what a shared calendar takes of the degrees of
        # freedom.
        variances = np.maximum(
            np.maximum(variances, even) / (1 - leverage),
            of_shifts / (1 - leverage / 2),
        )
        with_diagonal(covariance, variances, n)
    return Products(sums, covariances)
