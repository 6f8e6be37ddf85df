"""From two series to their views on one grid of steps."""

from dataclasses import dataclass, replace

import numpy as np

from ..._input.series import Series
from ..._utils import limits
from ..._utils.arrays import Array
from ..adjusted import Side
from ..coordinates import Coordinates
from .closed import when_open
from .lag_products import LagProducts
from .past import Past
from .search import Seasons, most_terms
from .views import views, with_own_level


@dataclass(frozen=True, eq=False)
class SeriesPair:
    """Two series without their closed times, and their seasons."""

    sides: list[Series]
    seasons: Seasons

    @classmethod
    def of(cls, sides: list[Series]) -> SeriesPair:
        sides = [when_open(side, list(side.calendar.cycles)) for side in sides]
        seasons = Seasons.of(sides)
        # A season that the calendar does not name may have closed phases too.
        unnamed = [each for each in seasons.found if each.cycle is None]
        opened = [
            when_open(side, [each.cycle_in(side.calendar) for each in unnamed])
            for side in sides
        ]
        if unnamed and list(map(len, opened)) != list(map(len, sides)):
            return cls(opened, Seasons.of(opened))
        return cls(sides, seasons)

    @staticmethod
    def n_bytes(sides: list[Series], max_lag: int) -> float:
        """Roughly the most that the test takes. The factors are measured."""
        n, tables = max(map(len, sides)), [side.table for side in sides]
        n_steps = max(side.calendar.times[-1] for side in sides) + 1
        views = sum(Coordinates.n_bytes([table]) / len(table) for table in tables)
        regression = 3500.0 * n + 40 * most_terms(n) ** 2
        # Each lag has a covariance for the sides as wholes, and one for each column.
        widths = [table.width + 32 * table.categorical.any() for table in tables]
        whole = min(64 * int(np.prod(widths)), limits.MOST_PRODUCTS_OF_RESIDUALS)
        lags = 48.0 * max_lag * (whole**2 + 64**2 * max(widths))
        return regression + views * (n + n_steps) + 1000 * n_steps + lags

    @property
    def n_steps(self) -> int:
        return 1 + max(int(side.calendar.steps[-1]) for side in self.sides)

    def whitened(self, number: int) -> tuple[Side, Past]:
        """The views of one side, and the regression that left them."""
        past = self.seasons.pasts[number]
        side = past.coordinates(self.sides[number].table)
        past = with_own_level(past, side)
        return self.on_grid(views(past, side), number), past

    def on_grid(self, side: Side, number: int) -> Side:
        """With a place for every step, which is 0 where the side has no row."""
        steps, n = self.sides[number].calendar.steps, self.n_steps
        if len(steps) == n:
            return side

        def spread_out(view: Array) -> Array:
            full = np.zeros((*view.shape[:2], n), view.dtype)
            full[..., steps] = view
            return full

        batches = [
            replace(each, views={name: spread_out(v) for name, v in each.views.items()})
            for each in side.batches
        ]
        return replace(side, batches=batches)

    def paired_steps(self, lag: int) -> tuple[Array, Array]:
        """The steps of each side that pair up when the first is earlier by ``lag``."""
        x, y = (side.calendar.steps for side in self.sides)
        steps = x[np.isin(x + lag, y, kind="table")]
        return steps, steps + lag

    @property
    def allowance(self) -> float:
        """The factor on all variances, for what the seasons left in both series.

        A correlation of r moves the square of a z-score by r² for each degree of
        freedom. The weights of ``views.py`` take off about half of that.
        """
        n = min(len(p.fit.calendar.times) - p.fit.rank for p in self.seasons.pasts)
        return 1 + n * self.seasons.misfit / 2

    def products(self, pasts: list[Past], max_lag: int) -> LagProducts:
        x, y = (side.calendar for side in self.sides)
        cycles = [each.cycle_in(x) for each in self.seasons.found]
        kept = (1 - max(past.fit.leverage for past in pasts)) / self.allowance
        return LagProducts.of(x.steps, y.steps, max_lag, cycles, 1 - kept)
