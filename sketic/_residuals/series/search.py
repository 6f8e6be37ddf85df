"""Adding seasons to the regression one by one, until it leaves none."""

from dataclasses import dataclass

import numpy as np

from ..._input.series import Series
from ..._utils.arrays import Array
from ..._utils.progress import tick
from .past import SHORT_PAST, Past
from .periodogram import Candidate, candidates
from .slow_wave import slow_wave
from .terms import Season, most_knots

_MOST_COLUMNS = 6  # of a side that are searched; more would only repeat their seasons
_MOST_ROUNDS = 8
_MOST_LEVERAGE = 0.65  # enough for a week, and a year that is seen only twice
# A cubic spline with four knots to a wave follows it to a few percent, and with eight
# to 0.1%. The first wave is much the highest.
_KNOTS_PER_HARMONIC, _FEWEST_KNOTS = 4, 8
# All the knots then cost at most a sixth of the rows; and a year of days is quick.
_CYCLES_FOR_ALL_KNOTS, _MOST_UNASKED_KNOTS = 6, 366
# Seasons that multiply leave many plain waves at the sums and differences of their
# frequencies. After so many seasons those are left to the regression on the own level.
_SEASONS_BEFORE_BEATS = 3
_SAME_PERIOD = 0.25  # cycles: two that drift apart by less over the series are one
# Of a side's variance. A last doubling that gained less, and after which the
# periodogram asked for no knots between the steps, has fitted the season.
_LARGE_GAIN = 0.1
# Of a side's variance, taken to be left where seasons still show after the last round.
_LEFT_AFTER_LAST_ROUND = 0.1


@dataclass(frozen=True, eq=False)
class Seasons:
    """The seasons of any of some series, and each series' regression on them all."""

    found: list[Season]
    pasts: list[Past]
    # The squared correlation that what is left of them may give the series' errors.
    misfit: float = 0.0

    @classmethod
    def of(cls, sides: list[Series]) -> Seasons:
        found: list[Season] = []
        pasts = _pasts(sides, found)
        columns = list(map(_columns, pasts, sides, strict=True))
        if len(sides[0]) < 2 * _FEWEST_KNOTS or not any(own.size for own in columns):
            return cls(found, pasts)
        levels = [p.fit.without_cubic(c) for p, c in zip(pasts, columns, strict=True)]
        slow, least = slow_wave([side.calendar for side in sides], levels), 0.0
        for _ in range(_MOST_ROUNDS):
            tick()
            if not (more := _with_one_more(found, sides, pasts, columns, slow)):
                break
            found, pasts = more, _pasts(sides, more)
        else:
            least = _LEFT_AFTER_LAST_ROUND**2
        return cls(found, pasts, max(_misfit(found, sides, pasts, columns), least))


def _with_one_more(
    found: list[Season],
    sides: list[Series],
    pasts: list[Past],
    columns: list[Array],
    slow: Candidate | None,
) -> list[Season] | None:
    """With the first candidate that has room: a new season, or a finer one."""
    calendars, room = [side.calendar for side in sides], _room(pasts)
    probes = list(map(_probes, pasts, columns, strict=True))
    leverage = max(past.fit.leverage for past in pasts)
    for candidate in candidates(calendars, probes, leverage, found, slow):
        season, old = _wanted(candidate, found, sides)
        is_plain_wave = candidate.cycle is None and candidate.harmonics <= 2
        if is_plain_wave and not old and len(found) >= _SEASONS_BEFORE_BEATS:
            continue
        had = old.knots if old else 0
        knots = min(season.knots, had + room)
        if knots > had and knots >= min(season.knots, had + _FEWEST_KNOTS):
            season = season._replace(knots=knots)
            return [season if s is old else s for s in found] + [season] * (not old)
    return None


def most_terms(n: int) -> int:
    """The solve is cubic in them, so only a long series can afford over 1,500."""
    return int(min(_MOST_LEVERAGE * n, 1500 + n / 100, 2500))


def _room(pasts: list[Past]) -> int:
    return min(most_terms(len(p.fit.calendar.times)) - p.fit.rank for p in pasts)


def _misfit(
    found: list[Season], sides: list[Series], pasts: list[Past], columns: list[Array]
) -> float:
    """The product over the sides of the share of variance that the sharp seasons leave.

    A season is sharp if it has a knot for each step, or no room for twice its knots,
    and yet fewer knots than phases. The power of a jump falls as 1 / h² along its
    harmonics, so as much is left beyond the knots as their last doubling took out.
    """

    def coarser(season: Season) -> Season:
        n_phases = season.cycle_in(sides[0].calendar).n_phases
        enough = max(min(round(season.period), _room(pasts)), 2 * _FEWEST_KNOTS + 1)
        is_sharp = enough <= season.knots < n_phases
        return season._replace(knots=season.knots // 2) if is_sharp else season

    def variances(past: Past, own: Array) -> Array:
        errors = past.residuals(np.hsplit(own, 2)[1], SHORT_PAST)
        return np.square(errors).sum(axis=0) / (1 - past.fit.leverage) + 1e-300

    if (coarse := list(map(coarser, found))) == found:
        return 0.0
    shares = [
        (1 - variances(fine, own) / variances(rough, own)).max(initial=0)
        for fine, rough, own in zip(pasts, _pasts(sides, coarse), columns, strict=True)
    ]
    is_refined = any(each.knots > round(each.period) for each in found)
    misfit = float(np.prod(shares))
    return misfit if is_refined or misfit > _LARGE_GAIN**2 else 0.0


def _pasts(sides: list[Series], seasons: list[Season]) -> list[Past]:
    first, *others = (side.calendar for side in sides)
    shared = Past.of(first, seasons)
    return [shared] + [
        shared if np.array_equal(own.times, first.times) else Past.of(own, seasons)
        for own in others
    ]


def _columns(past: Past, series: Series) -> Array:
    """Some columns as they are, and then as many on the scale that fits them best."""
    side = past.coordinates(series.table.thinned(_MOST_COLUMNS))
    raw = np.hstack([side.raw(), side.targets[:, len(side.numeric) :]])
    some = slice(None, None, raw.shape[1] // (2 * _MOST_COLUMNS) + 1)
    return np.hstack([raw[:, some], side.targets[:, some]])


def _probes(past: Past, columns: Array) -> Array:
    """Where a season would show: the raw errors, for a sharp peak; the errors with
    their outliers pulled in; and the sizes of those, for a season in the spread.

    Ranks would not do: a flag's many equal errors differ only by its fitted trend.
    """
    errors = past.residuals(columns, SHORT_PAST)
    raw, scaled = np.hsplit(errors / (np.abs(errors).mean(axis=0) + 1e-300), 2)
    tame = np.arcsinh(scaled)
    return np.hstack([raw, tame, past.fit.residuals(np.abs(tame))])


def _wanted(
    candidate: Candidate, found: list[Season], sides: list[Series]
) -> tuple[Season, Season | None]:
    """The season with the knots that it needs, and the one that it refines, if any.

    A season that shows again gets twice its knots.
    """
    calendar, n = sides[0].calendar, min(map(len, sides))
    span = calendar.times[-1] - calendar.times[0]
    drifts = [abs(span / each.period - span / candidate.period) for each in found]
    old = found[np.argmin(drifts)] if min(drifts, default=1) < _SAME_PERIOD else None
    season = old or Season(candidate.period, candidate.cycle, 0, candidate.merit)
    most = most_knots(season.cycle_in(calendar))
    # On a grid of times: one knot for each step, before any between the steps.
    if season.knots < round(season.period) and not (calendar.times % 1).any():
        most = min(most, round(season.period))
    knots = 2 * season.knots or _KNOTS_PER_HARMONIC * candidate.harmonics
    knots = max(knots, _FEWEST_KNOTS)
    # Harmonics that are too weak to show in either series can still add up to a false
    # link, so a season that is seen often enough gets a knot for each step.
    is_exact = most <= 2 * knots or (
        not season.knots and most <= min(n / _CYCLES_FOR_ALL_KNOTS, _MOST_UNASKED_KNOTS)
    )
    clear = knots if candidate.merit >= 0 else season.clear_knots
    return season._replace(knots=most if is_exact else knots, clear_knots=clear), old
