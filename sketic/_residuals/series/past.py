"""Taking out of a series its trend, its seasons, and what its own past predicts."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import fft
from scipy.special import ndtri

from ..._input.blocks import block_sums, centred_within
from ..._input.survey import Survey
from ..._utils.arrays import Array, slices
from ..._utils.progress import tick
from ..adjusted import Side
from ..coordinates import Coordinates

_LONGEST_PAST = 24
_LONGEST_PERIOD, _MOST_PERIODS = 1000, 3
# A peak in the spectrum: how finely it is sought, over how many frequencies a side its
# floor is taken, and how many times higher it must be. Noise passes one time in 20.
_PADDING, _SIDE, _LEAST_PEAK = 4, 8, 3
_SHORTEST_WAVE = 12  # rows; the past hides no quicker season
_WHOLE_BONUS = 12  # as a chi-square: what a fractional period must gain
_MOST_LEVERAGE = 0.55
_SEASON_LEVEL = 0.01  # a false season costs a little power, and nothing else
_CACHED_CELLS = 2**15
_NOISE_FREE = 1e-4  # of the mean squared step


def innovations(values: Array, most: int) -> Array:
    """Each column's errors in Burg's autoregression, of the order that AIC picks.

    Early rows use as much past as they have, scaled to the others' spread.
    """
    errors = np.empty(values.shape[::-1], values.dtype)
    for some in slices(len(errors), _CACHED_CELLS / len(values)):
        errors[some] = _burg(np.array(values.T[some], float, order="C"), most)
    return errors.T


def _burg(forward: Array, most: int) -> Array:
    """Of series in rows, which it overwrites."""
    n, backward, best = forward.shape[1], forward.copy(), forward.copy()
    criteria, least = np.zeros((2, len(best)))
    for order in range(1, most + 1):
        tick()
        late, early = forward[:, order:], backward[:, : n - order]
        sizes = np.vecdot(late, late) + np.vecdot(early, early) + 1e-100
        slopes = (2 * np.vecdot(late, early) / sizes)[:, None]
        step = slopes * late
        late -= slopes * early
        early -= step
        left = np.maximum(1 - slopes**2, 1e-30)
        forward[:, :order] *= np.sqrt(left)
        criteria += n * np.log(left[:, 0]) + 2
        is_better = criteria < least
        best[is_better], least[is_better] = forward[is_better], criteria[is_better]
    return best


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
            left = past.without_calendar(values)
            # A longer past would take in some of a season, and hide the rest.
            errors = innovations(left, min(2, n // 8))
            sizes = past.without_calendar(np.sqrt(np.abs(errors)))
            units = Survey(n).standardised(np.hstack([errors, sizes]))
            longest = min(n * (_MOST_LEVERAGE - past.leverage), n / 2, _LONGEST_PERIOD)
            period = _clearest_period(units, longest)
            period = period or _clearest_wave(left, units, longest)
            if period in (0, *past.periods):
                break
            past = cls(_with_waves(past.trends, period), (*past.periods, period))
        return past

    @property
    def leverage(self) -> float:
        """The share of the rows' degrees of freedom that the calendar takes."""
        return min((self.trends.shape[1] + sum(self.periods)) / len(self.trends), 0.9)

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


def _with_waves(trends: Array, period: float) -> Array:
    """A long season's smooth part, which may drift. Phases would cut it into steps."""
    if period < _SHORTEST_WAVE:
        return trends
    n = len(trends)
    waves = np.exp(2j * np.pi / period * np.outer(np.arange(n), [1, 2, 3]))
    waves = np.hstack(
        [waves * np.linspace(-1, 1, n)[:, None] ** power for power in range(2)]
    )
    return np.linalg.qr(np.hstack([trends, waves.real, waves.imag])).Q


def _clearest_period(units: Array, longest: float) -> float:
    """The one whose phases differ most clearly in their means, or else 0."""
    n, periods = len(units), np.arange(2, int(longest) + 1)
    if not len(periods) or not units.size:
        return 0
    length = fft.next_fast_len(2 * n, real=True)
    spectra = np.abs(fft.rfft(units.T.astype(np.float32, order="C"), length))
    lagged = fft.irfft(spectra**2, length)[:, :n].T.astype(float, order="C")
    # The squares of the phases' sums are the products of rows whole periods apart.
    squares = np.array([lagged[0] + 2 * lagged[p::p].sum(axis=0) for p in periods])
    # They are near to chi-squares, whose cube roots are near to normal.
    variances = 2 / (9 * (periods - 1))
    roots = np.cbrt(squares.max(axis=1) * periods / n / (periods - 1))
    scores = (roots - 1 + variances) / np.sqrt(variances)
    if scores.max() < -ndtri(_SEASON_LEVEL / squares.size):
        return 0
    whole = int(periods[scores.argmax()])
    return _refined(units, whole, min(0.5, 4 * whole / n))


def _clearest_wave(values: Array, units: Array, longest: float) -> float:
    """The period of a peak in the spectrum, or else 0.

    The past predicts a smooth season and so hides it, but not its finer detail.
    """
    n, length = len(values), fft.next_fast_len(_PADDING * len(values), real=True)
    periods = length / np.arange(length // 2 + 1).clip(1)
    places = np.flatnonzero(
        (periods >= _SHORTEST_WAVE) & (periods <= min(longest, n / 3))
    )
    if not len(places) or not values.size:
        return 0
    taper = np.sqrt(np.sin(np.linspace(0, np.pi, n)).clip(0))
    logs = np.log(
        np.abs(fft.rfft(values.T * taper, length)[:, : 2 * places[-1]]) + 1e-15
    )
    # Against the frequencies on either side, but for those that a peak spills into.
    offsets = np.r_[-_SIDE:-1, 2 : _SIDE + 1] * _PADDING
    around = (
        np.abs(places + step).clip(_PADDING, logs.shape[1] - 1) for step in offsets
    )
    peaks = (
        logs[:, places] - sum(logs[:, each] for each in around) / len(offsets)
    ).max(0)
    if 2 * peaks.max() - np.euler_gamma < np.log(_LEAST_PEAK + 3 * np.log(n)):
        return 0
    period = periods[places[peaks.argmax()]]
    return _refined(units, round(period), max(period**2 / n / 4, 0.5))


def _phases(n: int, period: float) -> Array:
    count = round(period)
    return (np.arange(n) % period * (count / period) + 1e-6).astype(np.intp) % count


def _refined(units: Array, whole: int, reach: float) -> float:
    """The best within reach. A year is not a whole number of weeks or days."""

    def explained(period: float) -> float:
        phases = _phases(len(units), period)
        sums, counts = block_sums(units, phases), np.maximum(np.bincount(phases), 1)
        squares = (sums**2 / counts[:, None]).sum(axis=0) - len(counts)
        return squares.clip(0).sum() + _WHOLE_BONUS * (period % 1 == 0)

    near = np.unique(np.append(whole + reach * np.linspace(-1, 1, 49), whole).round(4))
    near = np.union1d(near, near.round()[np.abs(near.round() - whole) <= reach])
    best = max(near[near >= 2].tolist(), key=explained)
    return int(best) if best % 1 == 0 else best


def whiten(sides: list[Coordinates]) -> tuple[list[Side], Past]:
    """Each side's views of what is new in each row, and what was taken out."""
    raws = [side.raw() for side in sides]
    past, results = Past.of(np.hstack([*raws, *(side.targets for side in sides)])), []
    for side, raw in zip(sides, raws, strict=True):
        side.choose_scale(raw, past.residuals)
        errors = side.errors(past.residuals)
        steps = np.square(np.diff(side.targets, axis=0)).mean(axis=0)
        # Rounding a wave to phases would leave errors of its own.
        fits = errors, Past(past.trends[:, :4]).residuals(side.targets)
        is_noisy = np.square(fits).mean(axis=1).min(axis=0) > _NOISE_FREE * steps
        determined = np.setdiff1d(side.owners, side.owners[is_noisy])
        even = side.evened(errors, side.log_sizes(errors), past.residuals)
        results.append(Side.of(side.batches(even, past.residuals), determined, errors))
    return results, past
