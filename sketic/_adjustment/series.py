"""Taking out of a series its trend, its seasons, and what its own past predicts."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import fft
from scipy.special import ndtri

from .._input.blocks import block_sums, centred_within
from .._utils.arrays import Array
from .adjusted import Side
from .coordinates import Coordinates

_LONGEST_PAST = 24
_LONGEST_PERIOD, _MOST_PERIODS = 1000, 3
_WHOLE_BONUS = 12  # as a chi-square: what a fractional period must gain
_SEASON_LEVEL = 0.01  # a false season costs a little power, and nothing else
_NOISE_FREE = 1e-4  # of the mean squared step


def innovations(values: Array, most: int) -> Array:
    """Each column's errors in Burg's autoregression, of the order that AIC picks.

    Early rows use as much past as they have, scaled to the others' spread.
    """
    n = len(values)
    forward, backward, best = (np.array(values.T, float, order="C") for _ in range(3))
    criteria, least = np.zeros((2, len(best)))
    for order in range(1, most + 1):
        late, early = forward[:, order:], backward[:, : n - order]
        sizes = np.vecdot(late, late) + np.vecdot(early, early) + 1e-100
        slopes = (2 * np.vecdot(late, early) / sizes)[:, None]
        late[:], early[:] = late - slopes * early, early - slopes * late
        left = np.maximum(1 - slopes**2, 1e-30)
        forward[:, :order] *= np.sqrt(left)
        criteria += n * np.log(left[:, 0]) + 2
        is_better = criteria < least
        best[is_better], least[is_better] = forward[is_better], criteria[is_better]
    return best.T.astype(values.dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Past:
    trends: Array  # (n, degrees) orthonormal
    periods: tuple[float, ...] = ()

    @classmethod
    def of(cls, values: Array) -> "Past":
        """With the seasons of any of these columns, in level or in spread."""
        n = len(values)
        trends = np.linalg.qr(legvander(np.linspace(-1, 1, n), min(3, n // 10))).Q
        past = cls(trends)
        while len(past.periods) < _MOST_PERIODS:
            # A longer past would take in some of a season, and hide the rest.
            errors = innovations(past.without_calendar(values), min(2, n // 8))
            sizes = past.without_calendar(np.sqrt(np.abs(errors)))
            period = _clearest_period(
                np.hstack([errors, sizes]), n // 2 - sum(past.periods)
            )
            if period in (0, *past.periods):
                break
            past = cls(trends, (*past.periods, period))
        return past

    def without_calendar(self, values: Array) -> Array:
        trends = self.trends.astype(values.dtype)
        values = values - trends @ (trends.T @ values)
        for _ in range(2 * bool(self.periods)):  # trends and seasons overlap a little
            for period in self.periods:
                values = centred_within(values, _phases(len(values), period))
            values = values - trends @ (trends.T @ values)
        return values

    def residuals(self, values: Array) -> Array:
        most = min(_LONGEST_PAST, len(values) // 8)
        errors = innovations(self.without_calendar(values), most)
        return errors - errors.mean(axis=0)


def _clearest_period(errors: Array, longest: float) -> float:
    """The one whose phases differ most clearly in their means, or else 0."""
    n, periods = len(errors), np.arange(2, int(min(longest, _LONGEST_PERIOD)) + 1)
    if not len(periods) or not errors.size:
        return 0
    units = errors / np.maximum(errors.std(axis=0), 1e-9)
    length = fft.next_fast_len(2 * n, real=True)
    lagged = fft.irfft(np.abs(fft.rfft(units.T, length)) ** 2, length)[:, :n].T
    # The squares of the phases' sums are the products of rows whole periods apart.
    squares = np.array([lagged[0] + 2 * lagged[p::p].sum(axis=0) for p in periods])
    # They are near to chi-squares, whose cube roots are near to normal.
    variances = 2 / (9 * (periods - 1))
    roots = np.cbrt(squares.max(axis=1) * periods / n / (periods - 1))
    scores = (roots - 1 + variances) / np.sqrt(variances)
    is_clear = scores.max() > -ndtri(_SEASON_LEVEL / squares.size)
    return _refined(units, int(periods[scores.argmax()])) if is_clear else 0


def _phases(n: int, period: float) -> Array:
    return (np.arange(n) % period * (round(period) / period) + 1e-6).astype(
        np.intp
    ) % round(period)


def _refined(units: Array, whole: int) -> float:
    """A year is not a whole number of weeks or days."""

    def explained(period: float) -> float:
        phases = _phases(len(units), period)
        sums, counts = block_sums(units, phases), np.maximum(np.bincount(phases), 1)
        return (sums**2 / counts[:, None]).sum(axis=0).max() + _WHOLE_BONUS * (
            period == whole
        )

    reach = min(
        0.5, 4 * whole / len(units)
    )  # further off, the whole period would not show
    return max(
        [whole, *(whole + reach * np.linspace(-1, 1, 33)).round(4).tolist()],
        key=explained,
    )


def whiten(sides: list[Coordinates]) -> tuple[list[Side], tuple[float, ...]]:
    """Each side's views of what is new in each row, and the seasons taken out."""
    raws = [side.raw() for side in sides]
    past, results = Past.of(np.hstack([*raws, *(side.targets for side in sides)])), []
    for side, raw in zip(sides, raws, strict=True):
        side.choose_scale(raw, past.residuals)
        errors = side.errors(past.residuals)
        steps = np.square(np.diff(side.targets, axis=0)).mean(axis=0)
        # Rounding a wave to phases would leave errors of its own.
        fits = errors, Past(past.trends).residuals(side.targets)
        is_noisy = np.square(fits).mean(axis=1).min(axis=0) > _NOISE_FREE * steps
        determined = np.setdiff1d(side.owners, side.owners[is_noisy])
        even = side.evened(errors, side.log_sizes(errors), past.residuals)
        results.append(Side.of(side.batches(even, past.residuals), determined, errors))
    return results, past.periods
