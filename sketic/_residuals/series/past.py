"""Taking out of a series its calendar, and what its own past predicts."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..._input.calendar import Calendar
from ..._input.columns import Columns
from ..._input.survey import Survey
from ..._utils.arrays import Array
from ..coordinates import Coordinates
from .autoregression import Autoregression
from .terms import CalendarFit, Season

_LONGEST_PAST, _ROWS_PER_ORDER = 24, 8  # a day of hours, or two years of months
# Enough to follow a level and a slope. A longer past would predict some of a season,
# and hide it from the search.
SHORT_PAST = 3
# A heavier fit empties whole bands of frequencies, which a long past would take for
# memory. So the past shortens from this leverage on, and is short at twice as much.
_LEVERAGE_OF_LONG_PAST = 0.15
# Counts with shorter runs of ties are ranked by their residuals, since their own ranks
# mostly show the season.
_SHORTEST_RUN = 0.1
_LEAST_SPARED = 0.03  # knots for each row; sparing fewer gains too little power


@dataclass(frozen=True, eq=False)
class Past:
    """A regression on the calendar with autoregressive errors."""

    fit: CalendarFit
    autoregression: Autoregression

    @classmethod
    def of(cls, calendar: Calendar, seasons: list[Season]) -> Past:
        return cls(CalendarFit(calendar, seasons), Autoregression.of(calendar.times))

    def residuals(self, values: Array, most: int = _LONGEST_PAST) -> Array:
        """Each column's errors, with at most so many steps of its own past.

        The autoregression moves a little of the calendar back in, so that goes again.
        """
        left = self.fit.generalised_residuals(values)
        return self.fit.residuals(self._errors(left, most))

    @cached_property
    def _lighter(self) -> Past | None:
        """With only the seasons and knots that showed clearly, if those are fewer."""
        seasons, calendar = self.fit.seasons, self.fit.calendar
        clear = [
            each._replace(knots=min(each.knots, each.clear_knots))
            for each in seasons
            if each.clear_knots
        ]
        spared = sum(each.knots for each in seasons) - sum(each.knots for each in clear)
        if spared < _LEAST_SPARED * len(calendar.times):
            return None
        return Past(CalendarFit(calendar, clear), self.autoregression)

    def shocks(self, values: Array, errors: Array) -> Array:
        """The best estimate of what is new in each row: each column's ``errors``, or
        those of a lighter fit if generalised cross-validation prefers it. The penalty
        is doubled, since the seasons were chosen for fitting these very rows.

        A fit with many knots mixes each row with its partners in the other cycles. With
        two cycles the error is (u - u') / 2, whose square is not correlated with
        (u² - u'²) / 2 at all. The level does not rest on this choice, since every view
        of the shocks goes through the full fit.
        """
        if (lighter := self._lighter) is None:
            return errors
        others = lighter.residuals(values)
        full, light = (
            np.square(each).sum(axis=0) / (1 - past.fit.leverage) ** 4
            for each, past in ((errors, self), (others, lighter))
        )
        return np.where(light < full, others, errors)

    def shrunk_fit(self, values: Array) -> Array:
        """The calendar's fit about the mean, shrunk by the rule of James and Stein.

        For a fit that is divided by, whose own noise would otherwise cost power.
        """
        left, leverage = self.fit.residuals(values), self.fit.leverage
        fitted = values - values.mean(axis=0) - left
        noise = np.square(left).sum(axis=0) * leverage / (1 - leverage)
        total = np.maximum(np.square(fitted).sum(axis=0), noise + 1e-300)
        return fitted * (1 - noise / total)

    def shrunk_residuals(self, values: Array) -> Array:
        """The errors that ``shrunk_fit`` and the past leave."""
        left = values - values.mean(axis=0) - self.shrunk_fit(values)
        return self._errors(left, _LONGEST_PAST)

    def coordinates(self, table: Columns) -> Coordinates:
        """With each number as it is, as its logarithm or as its normal scores:
        whichever this regression fits best. In logarithms, factors add."""
        side = Coordinates(table, Survey(len(table)), _SHORTEST_RUN)
        side.rescale(partial(self.residuals, most=SHORT_PAST))
        return side

    def _errors(self, values: Array, most: int) -> Array:
        most = min(most, len(values) // _ROWS_PER_ORDER)
        affordable = _LONGEST_PAST * (2 - self.fit.leverage / _LEVERAGE_OF_LONG_PAST)
        most = min(most, max(int(affordable), SHORT_PAST))
        return self.autoregression.errors(values, most)
