"""Finding the seasons that a fit has left, from the periodogram.

A season of period P puts a line at each harmonic h / P of the spectrum. Let I be the
periodogram over its local level, so that without a season each value is near to a unit
exponential. The sum T of I over a period's first H harmonics is then a gamma variable
of shape H. Where T is significant, its merit is T - 2H, as in AIC, less the logarithm
of the number of candidates. That chooses both the period and its number of harmonics.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import fdtri, ndtri

from ..._input.blocks import block_sums
from ..._input.calendar import Calendar, Cycle
from ..._utils.arrays import Array
from .terms import FEWEST_CYCLES, Season, most_knots, trend_knots

_PADDING = 4  # frequencies for each of Fourier's: a line then loses at most 5%
# These bound the time. A longer period with a sharper shape is fitted only in part.
_LONGEST_WHOLE_PERIOD, _MOST_HARMONICS, _MOST_SUMS = 1000, 64, 4e6
# Of the median local level. The errors are nearly white, so a deeper dip is a band
# that the fit has emptied, in which any line that is left would seem high.
_LEAST_LEVEL = 0.8
_FEWEST_FOR_LEVEL = 24  # Fourier frequencies whose median gives the local level
# A false season costs a little power, and a missed one may cost the level. The few
# cycles of the calendar are likely in advance, so they need less evidence.
_LEVEL_OF_SEARCH, _LEVEL_OF_CYCLES = 0.01, 0.05
_MERIT_TO_REFINE = 5  # twice the knots cost much power, so they must gain clearly
# What a fractional period must gain: as a log-likelihood, and as a share of lines so
# high that a slight drift moves them by more than that.
_WHOLE_BONUS, _WHOLE_SHARE = 3, 0.02
_LEVEL_OF_LINES, _CLEAR_LINES = 1e-4, 3  # for the ratio in ``has_lines``, and its cap


class Candidate(NamedTuple):
    merit: float
    period: float  # in steps
    harmonics: int
    cycle: int | None = None  # which of the calendar's, if any


def candidates(
    calendars: list[Calendar],
    values: list[Array],
    leverage: float,
    known: list[Season],
    slow: Candidate | None,
) -> Iterator[Candidate]:
    """The significant seasons in any column of some series' residuals.

    First come the calendar's own, from the shortest; then what is left of the ``known``
    ones; then any others; and last a ``slow`` wave, unless a known season has it.
    ``leverage`` is that of the fit.
    """
    spectra = Spectra.of(calendars, values, leverage)
    named = [Season(c.period, i, 0, 0) for i, c in enumerate(calendars[0].cycles)]
    by_cycle = {each.cycle: each for each in known}
    named = [by_cycle.get(each.cycle, each) for each in named]
    for season in (*named, *(each for each in known if each.cycle is None)):
        yield from _of_season(spectra, season, calendars, values)
    found = [*_of_whole_periods(spectra), *_of_any_period(spectra)]
    # A long period with many harmonics can gather the lines of several short seasons.
    found.sort(key=lambda each: -each.merit / each.harmonics**0.5)
    for rough in filter(spectra.has_lines, found):
        rough = spectra.shortest(rough)
        season = Season(_refined(spectra, rough, calendars, values), None, 0, 0)
        for close in _of_season(spectra, season, calendars, values):
            yield close._replace(merit=rough.merit)
    if slow and not any(_has_wave(each, slow.period, spectra.span) for each in known):
        if slow.cycle is None:
            period = _refined(spectra, slow._replace(harmonics=4), calendars, values)
            slow = slow._replace(period=period)
        yield slow


def _has_wave(season: Season, period: float, span: int) -> bool:
    """Whether one of its harmonics is within a cycle of that, over the span."""
    harmonic = max(round(season.period / period), 1)
    return abs(harmonic * span / season.period - span / period) < 1


@dataclass(frozen=True, eq=False)
class Spectra:
    """Periodograms at the frequencies j / length, in cycles a step."""

    powers: Array  # (columns, frequencies): I
    levels: Array  # the local levels, in the same shape
    span: int  # steps
    length: int
    lowest: float  # frequency; the trend has taken the slower ones
    precision: float  # a local level is as sure as the mean of so many exponentials
    coverage: float  # the share of the steps that have a row

    @classmethod
    def of(
        cls, calendars: list[Calendar], values: list[Array], leverage: float
    ) -> Spectra:
        steps = [np.rint(calendar.times).astype(np.intp) for calendar in calendars]
        span = int(max(own[-1] for own in steps)) + 1
        length = fft.next_fast_len(_PADDING * span, real=True)
        n = min(map(len, steps))
        lowest = max(trend_knots(n) / 2 - 1, 2) / span
        # The frequencies that the seasons have emptied lower the median, which would
        # make each false season bring on another. The trend's lie below ``lowest``.
        filled = min(1 - leverage + trend_knots(n) / n, 1)
        first, places = int(lowest * length), np.arange(length // 2 + 1)
        count = _PADDING * max(_FEWEST_FOR_LEVEL, int(span**0.5))
        n_blocks = max((len(places) - first) // count, 1)
        size = (len(places) - first) // n_blocks
        middles = first + size * (np.arange(n_blocks) + 0.5)
        # A median is half as efficient as a mean, and interpolation gains half again.
        precision = 0.75 * size / _PADDING
        columns = [(s, c) for s, own in zip(steps, values, strict=True) for c in own.T]
        powers, levels = np.empty((2, len(columns), len(places)), np.float32)
        for power, level, column in zip(powers, levels, columns, strict=True):
            grid = np.bincount(*column).astype(np.float32)
            power[:] = np.abs(fft.rfft(grid, length)) ** 2
            blocks = power[first : first + n_blocks * size].reshape(n_blocks, size)
            logs: Array = np.log(np.median(blocks, axis=1) / np.log(2) + 1e-20)
            logs = np.maximum(logs, np.median(logs) + np.log(_LEAST_LEVEL))
            level[:] = np.exp(np.interp(places, middles, logs)) / filled
            power[:] = _as_exponential(power / level, precision)
        powers[:, :first] = 1
        return cls(powers, levels, span, length, lowest, precision, min(n / span, 1))

    def places(self, frequencies: Array) -> Array:
        """Of the nearest frequencies, after folding those that the steps alias."""
        places = np.abs(frequencies - np.rint(frequencies)) * self.length
        return np.rint(places).astype(np.intp).clip(max=self.length // 2)

    def merits(self, sums: Array, harmonics: Array | int, level: float) -> Array:
        """Of the sums T over so many harmonics H; minus infinity unless significant.

        The cube root of T / H is near to normal (Wilson and Hilferty). Missing steps
        make the ordinates repeat each other, so that fewer of them count.
        """
        counts = 1 + (harmonics - 1) * self.coverage
        variances, means = 1 / (9 * counts), sums / harmonics
        least = (1 - variances - ndtri(level) * np.sqrt(variances)) ** 3
        return np.where(means > least, counts * (means - 2) + np.log(level), -np.inf)

    def has_lines(self, candidate: Candidate) -> bool:
        """Whether its harmonics stand above the frequencies half way between them.

        A broad hump in the spectrum raises both, and is no season.
        """
        count = candidate.harmonics
        places = self.places(np.arange(1, 2 * count + 1) / 2 / candidate.period)
        between, on = self.powers[:, places].reshape(-1, count, 2).sum(axis=1).T
        ratio = min(fdtri(2 * count, 2 * count, 1 - _LEVEL_OF_LINES), _CLEAR_LINES)
        return count == 1 or on.max() > ratio * between[on.argmax()]

    def shortest(self, candidate: Candidate) -> Candidate:
        """The shortest fraction of its period whose harmonics hold most of its power.

        Five years are nearly a whole number of weeks, but the season is one year.
        "Most" is half way from their even share to all. With few harmonics it is nearly
        all, or one high line would pass for the season.
        """
        merit, period, count, _ = candidate
        powers = self.powers[:, self.places(np.arange(1, count + 1) / period)]
        own = powers[powers.sum(axis=1).argmax()].astype(float)
        excess = self.precision * np.expm1(own / self.precision) - 1
        for divisor in range(count, 1, -1):
            share = (1 + 1 / divisor) / 2 if count >= 4 * divisor else 0.85
            if excess[divisor - 1 :: divisor].sum() > share * excess.sum():
                return Candidate(merit, period / divisor, count // divisor)
        return candidate


def _as_exponential(ratios: Array, precision: float) -> Array:
    """An exponential over an estimate of its mean has a heavier tail: undo that."""
    return precision * np.log1p(ratios / precision)


def _lines(
    spectra: Spectra, cycles: list[Cycle], values: list[Array], count: int
) -> Array:
    """The periodogram over its level at a cycle's first harmonics, as (columns, count).

    It goes by the rows' own phases, since months and years are not all of one length.
    """
    size = 4 * _PADDING * count
    sums = [
        np.bincount(np.rint(cycle.phases * size).astype(np.intp) % size, column, size)
        for cycle, columns in zip(cycles, values, strict=True)
        for column in columns.T
    ]
    places = spectra.places(np.arange(1, count + 1) / cycles[0].period)
    ratios = np.abs(fft.rfft(sums)[:, 1 : count + 1]) ** 2 / spectra.levels[:, places]
    ratios[:, places < spectra.lowest * spectra.length] = 1
    return ratios


def _of_season(
    spectra: Spectra, season: Season, calendars: list[Calendar], values: list[Array]
) -> Iterator[Candidate]:
    """One period, with its best number of harmonics, if it is significant."""
    cycles = [season.cycle_in(calendar) for calendar in calendars]
    count, fitted = max(map(most_knots, cycles)) // 2, season.knots // 2
    if FEWEST_CYCLES * season.period > spectra.span or count <= fitted:
        return
    ratios = _lines(spectra, cycles, values, count)[:, fitted:]
    sums = _as_exponential(ratios, spectra.precision).cumsum(axis=1)
    starts = np.cumsum([columns.shape[1] for columns in values[:-1]], dtype=int)
    sides = np.array([own.max(axis=0) for own in np.split(sums, starts) if len(own)])
    counts = np.arange(1, sums.shape[1] + 1)
    # Sums of more and more harmonics are about as many tests as their logarithm.
    level = _LEVEL_OF_CYCLES / len(ratios) / (1 + np.log(len(counts)))
    # A season that is faint in both series biases the test, and shows in their total.
    merits = np.maximum(
        spectra.merits(sides.max(axis=0), counts, level),
        spectra.merits(sides.sum(axis=0), len(sides) * counts, level),
    )
    if (best := merits.max()) > (_MERIT_TO_REFINE if fitted else -np.inf):
        harmonics = fitted + int(merits.argmax()) + 1
        yield Candidate(best, season.period, harmonics, season.cycle)


def _refined(
    spectra: Spectra, rough: Candidate, calendars: list[Calendar], values: list[Array]
) -> float:
    """The period nearby whose lines are highest; a whole one if it is nearly as good.

    A sharp season needs its period far more exactly than the search finds it.
    """
    count = max(min(int(rough.period / 2), _MOST_HARMONICS), rough.harmonics)

    def height(period: float) -> float:
        cycles = [Cycle.of_period(period, calendar.times) for calendar in calendars]
        # Only the harmonics that AIC would keep, as the others add noise.
        return float((_lines(spectra, cycles, values, count) - 2).clip(0).sum())

    def explained(period: float) -> float:
        """By the means of cells of the phase, which are finer than the steps."""
        total, size = 0.0, int(min(4 * rough.period, spectra.span / 3))
        for calendar, columns in zip(calendars, values, strict=True):
            cells = (Cycle.of_period(period, calendar.times).phases * size).astype(int)
            counts = np.bincount(cells)
            squares = block_sums(columns, cells) ** 2 / counts.clip(1)[:, None]
            n_free = len(cells) - np.count_nonzero(counts)
            left = np.square(columns).sum(axis=0) - squares.sum(axis=0)
            total -= np.log(left / n_free + 1e-12).sum()
        return total

    def best_near(period: float, count: int, size: int, merit: Callable) -> float:
        """At first, as far as turns so high a harmonic by half a cycle in the span."""
        reach = period**2 / (2 * spectra.span * count)
        for _ in range(3):
            near = (period + reach * np.linspace(-1, 1, size)).clip(2)
            period, reach = max(near.tolist(), key=merit), reach / 4
        return period

    best = best_near(rough.period, rough.harmonics, 7, height)
    enough = (1 - _WHOLE_SHARE) * height(best) - _WHOLE_BONUS
    if height(whole := round(best)) > enough:
        return whole
    # Harmonics past half the period fold onto the others, and pull the lines aside.
    is_sharp = 4 * rough.harmonics >= best and 4 * best < spectra.span
    return best_near(best, count, 13, explained) if is_sharp else best


def _of_whole_periods(spectra: Spectra) -> Iterator[Candidate]:
    """Each with 1, 2, 4, ... harmonics, and with them all."""
    periods = np.arange(2, min(spectra.span // 2, _LONGEST_WHOLE_PERIOD) + 1)
    if not len(periods):
        return
    counts = periods // 2
    starts, periods = (counts.cumsum() - counts).repeat(counts), periods.repeat(counts)
    harmonics = np.arange(len(starts)) - starts + 1
    is_power_of_two = harmonics & (harmonics - 1) == 0
    tried = np.flatnonzero(is_power_of_two | (harmonics == periods // 2))
    places, sums = spectra.places(harmonics / periods), np.zeros(len(tried))
    for power in spectra.powers:
        totals = np.cumulative_sum(power[places], dtype=float, include_initial=True)
        sums = np.maximum(sums, totals[tried + 1] - totals[starts[tried]])
    level = _LEVEL_OF_SEARCH / len(spectra.powers) / len(tried)
    merits = spectra.merits(sums, harmonics[tried], level) + _WHOLE_BONUS
    if np.isfinite(merits.max()):
        best = tried[merits.argmax()]
        yield Candidate(merits.max(), int(periods[best]), int(harmonics[best]))


def _of_any_period(spectra: Spectra) -> Iterator[Candidate]:
    """For H = 1, 2, 4, ..., each frequency in turn is taken for the H-th harmonic."""
    powers, count = spectra.powers, 1
    sums, tops = powers.copy(), np.arange(powers.shape[1])
    level = _LEVEL_OF_SEARCH / len(powers) / spectra.length
    most = min(_MOST_HARMONICS, spectra.span / 8, max(_MOST_SUMS / len(tops), 1))
    while count <= most:
        for harmonic in range(1, count, 2):  # the even ones are in the sums already
            sums += powers.take((tops * harmonic + count // 2) // count, axis=1)
        first = int(2 * count * spectra.length / spectra.span)  # two whole cycles
        best = first + int(sums[:, first:].max(axis=0).argmax())
        merit = float(spectra.merits(sums[:, best].max(), count, level))
        if np.isfinite(merit):
            yield Candidate(merit, count * spectra.length / best, count)
        count *= 2
