"""What is new in each row of a series: its error in an autoregression."""

from dataclasses import dataclass

import numpy as np

from ..._utils.arrays import Array, slices
from ..._utils.progress import tick

_CACHED_CELLS = 2**15
# An order is fitted only if this share of the rows has that many unbroken steps before.
_LEAST_SHARE = 0.1
# A row soon after a gap is predicted from this many rows, across the gap. Few are
# needed to follow a level and a slope, and the cost grows as their cube.
_ROWS_ACROSS = 4
_LONGEST_BRIDGE = 16  # steps; after a longer gap the series starts afresh
_FAR = _ROWS_ACROSS * _LONGEST_BRIDGE + 1


@dataclass(frozen=True, eq=False)
class Autoregression:
    """Burg's method for series at these times, which may have gaps."""

    runs: Array  # for each row, the number of unbroken steps before it
    bridged: Array  # the rows whose last ``_ROWS_ACROSS`` rows span a gap
    distances: Array  # (patterns, rows, rows): the steps between those rows and itself
    patterns: Array  # that of each bridged row

    @classmethod
    def of(cls, times: Array) -> Autoregression:
        n, gaps = len(times), np.diff(times)
        # In the series' own steps, which may be longer than the other series'.
        gaps = np.rint(gaps / np.median(gaps)).clip(1).astype(np.intp)
        rows, is_start = np.arange(n), np.append(True, gaps > 1)
        runs = rows - np.maximum.accumulate(rows * is_start)
        bridged = np.flatnonzero((runs < _ROWS_ACROSS) & (runs < rows))
        gaps = np.r_[
            [_FAR] * _ROWS_ACROSS, np.where(gaps > _LONGEST_BRIDGE, _FAR, gaps)
        ]
        windows = gaps[bridged[:, None] + np.arange(_ROWS_ACROSS)]
        codes = windows @ (_FAR + 1) ** np.arange(_ROWS_ACROSS)
        _, first, patterns = np.unique(codes, return_index=True, return_inverse=True)
        places = np.pad(windows[first].cumsum(axis=1), ((0, 0), (1, 0)))
        distances = np.abs(places[:, :, None] - places[:, None]).clip(max=_FAR)
        return cls(runs, bridged, distances, patterns)

    def errors(self, values: Array, most: int) -> Array:
        """Each column's errors, at the order up to ``most`` that BIC picks.

        AIC would go on to fit the dips that the calendar's regression leaves in the
        spectrum, and blur the lags. Rows with less past use what they have, and are
        scaled to the others' variance.
        """
        counts = len(values) - np.bincount(self.runs, minlength=most).cumsum()[:most]
        counts = counts[counts >= _LEAST_SHARE * len(values)]
        ends = [np.flatnonzero(self.runs == run) for run in range(len(counts))]
        errors = np.empty(values.shape[::-1], values.dtype)
        for some in slices(len(errors), _CACHED_CELLS / len(values)):
            series = np.array(values.T[some], float, order="C")
            own, partials = _burg(series, counts, ends)
            if len(self.bridged):
                own[:, self.bridged] = self._across_gaps(series, partials)
            errors[some] = own * np.sqrt(np.prod(1 - partials**2, axis=1))[:, None]
        return errors.T

    def _across_gaps(self, series: Array, partials: Array) -> Array:
        """The errors of the best linear predictions from the last rows that exist."""
        matrices = _autocorrelations(partials[:, :_ROWS_ACROSS])[:, self.distances]
        size = _ROWS_ACROSS + 1
        # The last row of the inverse is the error's filter over the error's variance.
        filters = np.linalg.inv(matrices + 1e-10 * np.eye(size))[..., -1]
        filters /= np.sqrt(np.abs(filters[..., -1:]))
        windows = (self.bridged[:, None] + np.arange(1 - size, 1)).clip(0)
        return np.vecdot(series[:, windows], filters[:, self.patterns])


def _burg(series: Array, counts: Array, ends: list[Array]) -> tuple[Array, Array]:
    """The errors of series in rows, scaled to the series' own variance, and the partial
    autocorrelations up to the chosen order.

    ``counts[k]`` rows have more than k unbroken steps before them, and ``ends[k]`` are
    the rows with exactly k.
    """
    n, forward, backward = series.shape[1], series.copy(), series.copy()
    best, finished = series.copy(), np.zeros_like(series)
    partials, orders = np.zeros((len(best), len(counts))), np.zeros(len(best), int)
    (criteria, least), scales = np.zeros((2, len(best))), np.ones((len(best), 1))
    for order, (count, rows) in enumerate(zip(counts, ends, strict=True), 1):
        tick()
        finished[:, rows], forward[:, rows] = forward[:, rows] / scales, 0
        backward[:, rows[rows >= order] - order] = 0
        late, early = forward[:, order:], backward[:, : n - order]
        sizes = np.vecdot(late, late) + np.vecdot(early, early) + 1e-100
        slopes = (2 * np.vecdot(late, early) / sizes)[:, None] * (1 - 1e-14)
        step = slopes * late
        late -= slopes * early
        early -= step
        left = 1 - slopes**2
        partials[:, order - 1], scales = slopes[:, 0], scales * np.sqrt(left)
        criteria += count * np.log(left[:, 0]) + np.log(n)
        if (is_better := criteria < least).any():
            best[is_better] = (
                forward[is_better] / scales[is_better] + finished[is_better]
            )
            least[is_better], orders[is_better] = criteria[is_better], order
    return best, partials * (np.arange(len(counts)) < orders[:, None])


def _autocorrelations(partials: Array) -> Array:
    """At 0 to ``_FAR`` steps, where it is taken for 0: Levinson's recursion."""
    correlations = np.zeros((len(partials), _FAR + 1))
    correlations[:, 0], slopes = 1, partials[:, :0]
    for lag in range(1, _FAR):
        if lag <= partials.shape[1]:
            last = partials[:, lag - 1 : lag]
            slopes = np.hstack([last, slopes - last * slopes[:, ::-1]])  # oldest first
        earlier = correlations[:, lag - slopes.shape[1] : lag]
        correlations[:, lag] = np.vecdot(slopes, earlier)
    return correlations
