"""Finding a season so slow that the trend and the past hide it from the search.

They take its first harmonic, by which it shows best, and leave its finer detail.
"""

import numpy as np
from scipy import fft

from ..._input.calendar import Calendar
from ..._utils.arrays import Array
from .periodogram import Candidate
from .terms import trend_knots

_PADDING = 16  # frequencies for each of Fourier's
_FEWEST_CYCLES = 2.5  # fewer cannot be told from a trend
_SHORTEST = 12  # steps; the past hides no quicker season
# A peak's level comes from these Fourier frequencies, past those that it spills into.
_NEIGHBOURS = np.r_[-8:-1, 2:9]
_BINS_PER_CYCLE = 32  # of the quickest wave, into which long series are summed
# Of a peak to that level: in one series, or as a geometric mean over both, since it is
# a shared season that matters. Noise passes about one time in 20.
_LEAST_RATIO, _LEAST_SHARED_RATIO = 20, 7
_NEAR = 0.4  # cycles: a wave that drifts less from one of the calendar's is that one


def slow_wave(calendars: list[Calendar], values: list[Array]) -> Candidate | None:
    """The highest peak in the tapered periodogram of any column, if it is clear.

    The columns have lost only a cubic trend.
    """
    span = max(calendar.times[-1] for calendar in calendars) + 1
    knots = trend_knots(min(len(calendar.times) for calendar in calendars))
    most = min(2 * knots, span / _SHORTEST)  # cycles in the span
    places = np.arange(int(_FEWEST_CYCLES * _PADDING), int(most * _PADDING))
    if not len(places):
        return None
    width = max(span // (_BINS_PER_CYCLE * most), 1)
    size = int(np.ceil(span / width))
    taper = np.sqrt(np.sin(np.pi * (np.arange(size) + 0.5) / size))
    sums = [
        np.bincount((calendar.times / width).astype(np.intp), each, size)
        for calendar, columns in zip(calendars, values, strict=True)
        for each in columns.T
    ]
    logs = 2 * np.log(np.abs(fft.rfft(sums * taper, _PADDING * size)) + 1e-100)
    around = places[:, None] + _PADDING * _NEIGHBOURS
    is_usable = around >= 2 * _PADDING  # the cubic has taken the slower frequencies
    # A wandering series' spectrum falls as a power of the frequency: level that first.
    band = np.arange(2 * _PADDING, around.max() + 1)
    slopes = np.polyfit(np.log(band), logs[:, band].T, 1)[0]
    logs[:, band] -= np.outer(slopes, np.log(band))
    levels = np.vecdot(logs[:, around], is_usable) / is_usable.sum(axis=1)
    # The mean logarithm of an exponential is that of its mean, less Euler's constant.
    ratios = logs[:, places] - levels - np.euler_gamma
    starts = np.cumsum([columns.shape[1] for columns in values[:-1]], dtype=int)
    sides = [own.max(axis=0) for own in np.split(ratios, starts) if len(own)]
    peaks = np.max(sides, axis=0) - np.log(_LEAST_RATIO)
    if len(sides) > 1:
        peaks = np.maximum(peaks, np.mean(sides, axis=0) - np.log(_LEAST_SHARED_RATIO))
    if peaks.max() < 0:
        return None
    period = _PADDING * size * width / places[peaks.argmax()]
    for number, cycle in enumerate(calendars[0].cycles):
        if abs(span / cycle.period - span / period) < _NEAR:
            return Candidate(0, cycle.period, 1, number)
    return Candidate(0, period, 1)
