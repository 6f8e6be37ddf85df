"""Fine waves and jumps along some axes of Z, found where the residuals show them."""

from itertools import pairwise

import numpy as np
from scipy.special import chdtri

from .._utils import limits
from .._utils.arrays import Array, slices
from .._views.shapes import cosines
from .smoother import Term

WAVES_ALWAYS = 12  # finer ones wait until the residuals show them
OCTAVES = 2, 6, 12, 20, 36, 64, 128, 256  # waves between two of these share a penalty
# A false find costs a few degrees of freedom. A true one makes more of them likely.
_WAVE_LEVEL, _JUMP_LEVEL, _NEXT_JUMP_LEVEL = 3e-3, 1.5e-4, 1e-2
_MOST_JUMPS = 12  # in one round


def octaves(waves: Array, first: int = 0) -> list[Term]:
    """One axis's waves in groups, from this one on."""
    spans = pairwise(OCTAVES)
    return [
        Term(waves[low:high], 0.3 / high**2)
        for low, high in spans
        if first <= low < len(waves)
    ]


class Axes:
    """``places`` is (axes, rows) on [0, 1]. Residuals have a variance of 1."""

    def __init__(self, places: Array, orders: Array, n_waves: list[int]) -> None:
        self.places, self.orders, self.n_waves = places, orders, n_waves
        self.n, self.most = places.shape[1], max([*n_waves, 1])
        self._taken, self._is_rough = [0] * len(places), np.zeros(len(places), bool)

    def fine_waves(self, residuals: Array) -> list[Term]:
        """Up to the finest that shows, and one more: a pattern seldom ends sharply."""
        starts = np.array(
            [low for low in OCTAVES if WAVES_ALWAYS <= low < self.most], int
        )
        if not len(starts):
            return []
        least = chdtri(np.diff(starts, append=self.most), _WAVE_LEVEL)[:, None] * self.n
        residuals, terms = residuals.astype(np.float32), []
        for some in slices(
            len(self.places), 8 * limits.BATCH_ELEMENTS / self.n / self.most
        ):
            waves = cosines(self.places[some], self.most)
            squares = np.square(waves.reshape(-1, self.n) @ residuals)
            squares = squares.reshape(self.most, -1, residuals.shape[1])
            shows = np.add.reduceat(squares, starts).max(axis=2) > least
            for place in np.flatnonzero(shows.any(axis=0)).tolist():
                axis, stop = some.start + place, shows[:, place].nonzero()[0][-1] + 2
                own = octaves(waves[: self.n_waves[axis], place], WAVES_ALWAYS)
                # Copied, or they would keep all the finer waves alive.
                terms += [
                    Term(t.features.copy(), t.prior)
                    for t in own[self._taken[axis] : stop]
                ]
                self._taken[axis] = max(self._taken[axis], stop)
                self._is_rough[axis] = True
        return terms

    def jumps(self, residuals: Array, count: int) -> list[Array]:
        """Steps where the residuals break. Each ``count`` columns go together."""
        n, heights = self.n, np.zeros(self.places.shape, np.float32)
        reach = max(3, int(n / (1.6 * max(self.most, WAVES_ALWAYS))))
        padded = np.zeros((residuals.shape[1], n + 2 * reach + 1))
        levels = np.full((len(heights), residuals.shape[1] // count), _JUMP_LEVEL)
        levels[self._is_rough, 0] = _NEXT_JUMP_LEVEL
        least = chdtri(count, levels) * (reach * (reach + 1) * (2 * reach + 1) / 3)
        for own, limit, places, order in zip(
            heights, least, self.places, self.orders, strict=True
        ):
            ordered, places = residuals.T.take(order, axis=1), places[order]
            is_first = np.append(True, places[1:] > places[:-1])
            if not is_first.all():
                # Ties count as their mean, so their order cannot matter.
                starts = np.flatnonzero(is_first)
                sizes = np.diff(starts, append=n)
                ordered = (np.add.reduceat(ordered, starts, 1) / sizes).repeat(sizes, 1)
            padded[:, reach + 2 : n + reach + 2] = ordered
            sums = padded.cumsum(axis=1)
            boxes = sums.cumsum(axis=1)
            # The rows from a place on less those before it, the nearest counting most.
            contrasts = boxes[:, 2 * reach + 1 :] - boxes[:, :n]
            contrasts -= (2 * reach + 1) * sums[:, reach + 1 : n + reach + 1]
            squares = np.square(contrasts).reshape(-1, count, n).sum(axis=1)
            own[1:] = ((squares / limit[:, None]).max(axis=0) * is_first)[1:]
        steps: list[Array] = []
        while len(steps) < _MOST_JUMPS and heights.max(initial=0) > 1:
            axis, place = np.unravel_index(heights.argmax(), heights.shape)
            heights[axis, max(place - reach, 0) : place + reach] = 0
            steps.append(
                self.places[axis] >= self.places[axis, self.orders[axis, place]]
            )
            self._is_rough[axis] = True
        return steps
