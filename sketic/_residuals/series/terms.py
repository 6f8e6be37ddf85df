"""Least squares on the calendar: a trend, seasons that may drift, and gaps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..._input.calendar import Calendar, Cycle
from ..._utils import limits
from ..._utils.arrays import Array, slices
from ..._views.shapes import to_unit

# Of the rows: the terms that a season's drift may take, without asking whether they are
# needed. It is about the share of the evidence that they cost.
_CHEAP_SHARE = 0.05
FEWEST_CYCLES = 1.5  # of the calendar's; with fewer, little of one is seen twice
_KNOTS_OF_ONE_BEND = 6  # enough for a season's first harmonic, or for a smooth curve
# These bound the time, since the solve is cubic in the terms.
_MOST_KNOTS, _MOST_DRIFTING_TERMS, _MOST_TREND_KNOTS = 1000, 300, 100
_MOST_KNOTS_PER_STEP = 16  # at irregular times, one step may hold much of a day's shape
_OVERLAP = 1e-11  # a term with less of the largest sum of squares left adds nothing


class Season(NamedTuple):
    """A periodic function of time: a spline with so many knots along a cycle."""

    period: float  # in steps
    cycle: int | None  # which of the calendar's cycles it follows, if any
    knots: int
    merit: float  # how clearly it showed
    clear_knots: int = 0  # enough for the harmonics that showed clearly

    def cycle_in(self, calendar: Calendar) -> Cycle:
        if self.cycle is None:
            return Cycle.of_period(self.period, calendar.times)
        return calendar.cycles[self.cycle]


def most_knots(cycle: Cycle) -> int:
    """One for each phase. Those of a fractional period fall between the steps."""
    if cycle.period % 1 == 0:
        return min(int(cycle.period), _MOST_KNOTS)
    return int(min(cycle.n_phases, _MOST_KNOTS_PER_STEP * cycle.period, _MOST_KNOTS))


class Terms(NamedTuple):
    """Columns of a regression, of which each row has only a few."""

    columns: Array  # (n, few)
    values: Array  # (n, few)
    width: int

    def times(self, other: Terms) -> Terms:
        """Every product of one of these and one of the others."""
        columns = self.columns[:, :, None] * other.width + other.columns[:, None]
        values = self.values[:, :, None] * other.values[:, None]
        n, width = len(values), self.width * other.width
        return Terms(columns.reshape(n, -1), values.reshape(n, -1), width)


def trend_knots(n: int) -> int:
    """10 for 300 rows and 25 for 3,000: ever finer, at an ever smaller cost."""
    return min(round(n**0.4), n // 10 + 1, _MOST_TREND_KNOTS)


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Of a design whose columns overlap: only a basis among them gets slopes."""

    basis: Array
    root: Array  # the upper Cholesky factor of their Gram matrix

    @classmethod
    def of(
        cls, design: sparse.csr_array, operator: sparse.csr_array | None = None
    ) -> NormalEquations:
        """Of the design, or of ``operator @ design``."""
        n, width = design.shape
        gram = np.zeros((width, width))
        parts = slices(n, 2 * limits.BATCH_ELEMENTS * n / design.nnz)
        for rows in parts:
            part = design if operator is None else operator
            part = part[rows] if len(parts) > 1 else part
            part = part if operator is None else part @ design
            gram += (part.T @ part).toarray()
        least = _OVERLAP * gram.diagonal().max()
        root, pivots, rank, _ = lapack.dpstrf(gram.T, least, overwrite_a=True)
        return cls(pivots[:rank] - 1, np.asfortranarray(root[:rank, :rank]))

    def solve(self, sums: Array) -> Array:
        slopes = np.zeros(sums.shape)
        if sums.size:
            slopes[self.basis] = lapack.dpotrs(self.root, sums[self.basis])[0]
        return slopes


class CalendarFit:
    """The regression of series on their calendar.

    ``curves`` has more columns in [0, 1], of which each gets a spline.
    """

    def __init__(
        self, calendar: Calendar, seasons: list[Season], curves: Array | None = None
    ) -> None:
        self.calendar, self.seasons = calendar, seasons
        self._design = _design(calendar, seasons, curves)
        self._transposed = self._design.T
        self._plain = NormalEquations.of(self._design)
        self._differenced: dict[int, NormalEquations] = {}
        self.rank = len(self._plain.basis)
        # The share of the rows' degrees of freedom that the terms take.
        self.leverage = min(self.rank / len(calendar.times), 0.9)

    def with_curves(self, curves: Array) -> CalendarFit:
        return CalendarFit(self.calendar, self.seasons, curves)

    def residuals(self, values: Array) -> Array:
        """By ordinary least squares."""
        fitted = self._design @ self._plain.solve(self._transposed @ values)
        return (values - fitted).astype(values.dtype, copy=False)

    def without_cubic(self, values: Array) -> Array:
        return values - self._cubic @ (self._cubic.T @ values)

    def generalised_residuals(self, values: Array) -> Array:
        """The same, but a column that wanders is fitted in its first or second
        differences: the last that lower its sum of squares.

        Ordinary least squares would take some of the wandering for a season, and so add
        a jagged error to a smooth series. Without seasons such a column loses only a
        cubic, since a closer trend would make it seem to return to its mean.
        """
        left = self.residuals(values)
        if not self.seasons:
            wanders = _squares(np.diff(left, axis=0)) < _squares(left)
            left[:, wanders] = self.without_cubic(values[:, wanders])
            return left
        columns, before = np.arange(left.shape[1]), left
        for order, operator in enumerate(self._differences):
            changes = operator @ left[:, columns]
            wanders = _squares(changes) < _squares(before)
            if not wanders.any():
                break
            if order not in self._differenced:
                self._differenced[order] = NormalEquations.of(self._design, operator)
            sums = self._transposed @ (operator.T @ changes[:, wanders])
            columns = columns[wanders]
            left[:, columns] -= self._design @ self._differenced[order].solve(sums)
            before = operator @ left[:, columns]
        return left

    @cached_property
    def _cubic(self) -> Array:
        places = 2 * to_unit(self.calendar.times) - 1
        return np.linalg.qr(np.polynomial.legendre.legvander(places, 3)).Q

    @cached_property
    def _differences(self) -> list[sparse.csr_array]:
        """First and second differences, scaled to one variance across gaps.

        They are y[t] - r y[t - 1], with r just so far below 1 that the slow waves which
        the trend takes are still fitted by their levels.
        """
        gaps = np.diff(self.calendar.times)
        gaps, n = (gaps / np.median(gaps)).clip(1), len(gaps) + 1
        rate = np.exp(-np.pi * trend_knots(n) / n)
        main = np.append(np.sqrt(1 - rate**2), np.ones(n - 1))

        def differences(scales: Array) -> sparse.csr_array:
            bands = [main * np.append(1, scales), -scales * rate**gaps]
            return sparse.diags_array(bands, offsets=[0, -1], format="csr")

        first = differences(gaps**-0.5)
        return [first, first @ differences(1 / gaps)]


def _squares(values: Array) -> Array:
    return np.square(values).sum(axis=0)


def _design(
    calendar: Calendar, seasons: list[Season], curves: Array | None
) -> sparse.csr_array:
    """Each season is also multiplied by a slow spline in time, so that it may grow or
    change its shape: at least linearly, and as freely as is cheap."""
    times = calendar.times
    n, places = len(times), to_unit(times)
    terms = [_spline(places, trend_knots(n)), *_after_gaps(times)]
    budget = min(int(_CHEAP_SHARE * n), _MOST_DRIFTING_TERMS)
    for season in seasons:
        phases = season.cycle_in(calendar).phases
        coarse = min(season.knots, max(budget, _KNOTS_OF_ONE_BEND))
        drift = _spline(places, 1 + max(budget // coarse, 1))
        terms.append(_periodic_spline(phases, coarse).times(drift))
        if coarse < season.knots:
            terms.append(_periodic_spline(phases, season.knots))
    if curves is not None:
        terms += [_spline(each, _KNOTS_OF_ONE_BEND) for each in curves.T]
    *starts, width = np.cumsum([0] + [each.width for each in terms]).tolist()
    columns = np.hstack([t.columns + s for t, s in zip(terms, starts, strict=True)])
    values = np.hstack([each.values for each in terms])
    pointers = np.arange(n + 1, dtype=np.min_scalar_type(-values.size - 1))
    pointers = pointers * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), pointers), (n, width))


def _b_splines(places: Array, degree: int) -> tuple[Array, Array]:
    """With knots at the whole numbers: which are not 0 at each place, and their values,
    by the recursion of Cox and de Boor."""
    cells = np.floor(places)
    within, values = (places - cells)[:, None], np.ones((len(places), 1))
    for order in range(1, degree + 1):
        rising = values * (within + np.arange(order - 1, -1, -1)) / order
        values = np.hstack([values - rising, 0 * within])
        values[:, 1:] += rising
    return (cells[:, None] + np.arange(degree + 1)).astype(np.int32), values


def _spline(places: Array, count: int) -> Terms:
    """So many B-splines on [0, 1]: cubic, if they are enough for that."""
    degree = min(count - 1, 3)
    return Terms(*_b_splines(places * (count - degree) * (1 - 1e-12), degree), count)


def _periodic_spline(phases: Array, count: int) -> Terms:
    """Where every row lies on a knot, these are the indicators of the phases."""
    places = phases * count
    is_on_knots = np.abs(places - np.rint(places)).max() < 1e-6
    columns, values = _b_splines(places + 0.5 * is_on_knots, 0 if is_on_knots else 3)
    return Terms(columns % count, values, count)


def _after_gaps(times: Array) -> list[Terms]:
    """The log of the time since the last row, for each row and for the one before it.

    Both series are less predictable after a gap, which would pass for a shared spread.
    """
    gaps = np.diff(times)
    if gaps.min() == gaps.max():
        return []
    logs = np.r_[0, 0, np.log(gaps / np.median(gaps))]
    values = np.column_stack([logs[1:], logs[:-1], logs[1:] > 0])
    return [
        Terms(np.broadcast_to(np.arange(3, dtype=np.int32), values.shape), values, 3)
    ]
