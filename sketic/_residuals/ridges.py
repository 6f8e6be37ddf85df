"""Curves along combinations of the columns of Z."""

from functools import partial

import numpy as np

from .._input.encoding import ranks
from .._utils.arrays import Array
from .._views.shapes import blended, cosines, to_unit
from .axes import WAVES_ALWAYS, Axes, octaves
from .basis import Basis
from .smoother import Term

# To sharpen a direction. Every direction takes the first steps, and the best the rest.
_WAVES_BY_STEP, _TRIAL_STEPS = (6, 8, 8, 12, 16, 24, 32, 48), 3
_MOST_ROWS = 20_000


class Ridges:
    """Each target's slope in Z, and the way in which they bend most."""

    def __init__(self, basis: Basis, targets: Array) -> None:
        self.basis, survey = basis, basis.survey
        variances, axes = np.linalg.eigh(
            survey.weighted(basis.linear, 1).T @ basis.linear
        )
        kept = variances > 1e-8 * variances[-1]
        self._white = white = basis.linear @ (axes[:, kept] / np.sqrt(variances[kept]))
        weighted = survey.weighted(white, 1)
        slopes = weighted.T @ targets
        bends = [weighted.T * left @ white for left in (targets - white @ slopes).T]
        way = np.linalg.eigh(sum(bend @ bend for bend in bends))[1][:, -1]
        self._ways = np.column_stack([slopes, way])
        self._places = self._places_along(self._ways)

    def _places_along(self, ways: Array) -> Array:
        lines = to_unit(self._white @ ways).round(9)  # so that equal rows stay equal
        return blended(lines, ranks(lines))

    def terms(self) -> list[Term]:
        waves = cosines(
            self._places, int(np.clip(0.4 * self.basis.n**0.5, 6, WAVES_ALWAYS))
        )
        return [
            Term(own[part], prior)
            for own in waves.swapaxes(0, 1)
            for part, prior in ((slice(4), 0.02), (slice(4, None), 0.002))
        ]

    def axes(self) -> Axes:
        n_waves = [self.basis.n_waves] * len(self._places)
        return Axes(self._places, np.argsort(self._places), n_waves)

    def sharpen(self, targets: Array) -> list[Term]:
        """Keep the one direction that a curve fits best, turned by Gauss and Newton."""
        rows = np.argsort(self.basis.keys)[:: -(-self.basis.n // _MOST_ROWS)]
        turned = partial(_turned, self._white[rows], targets[rows])
        # Wide waves first: they pull from further away.
        counts = np.minimum(_WAVES_BY_STEP, max(self.basis.n_waves, 4)).tolist()
        fits = [turned(way, counts[:_TRIAL_STEPS]) for way in self._ways.T]
        way = min(fits, key=lambda fit: fit[0])[1]
        self._ways = turned(way, counts[_TRIAL_STEPS:])[1][:, None]
        self._places = self._places_along(self._ways)
        waves = cosines(self._places[0], self.basis.n_waves)
        return [Term(waves[:2], 0.3), *octaves(waves[:WAVES_ALWAYS])]


def _turned(
    white: Array, targets: Array, way: Array, counts: list[int]
) -> tuple[float, Array]:
    """The squared error of the last curve, and the direction after one more step."""
    error, lines = np.inf, (white.T / white.std()).astype(np.float32)
    for count in counts:
        line = white @ way
        numbers = np.arange(count + 1, dtype=np.float32)[:, None] * np.pi
        angles = numbers * to_unit(line).astype(np.float32)
        waves = np.vstack([np.cos(angles), lines])
        gram = waves @ waves.T + 1e-4 * len(line) * np.eye(len(waves))
        heights = np.linalg.solve(gram, waves @ targets)
        left = targets - waves.T @ heights
        slopes = (
            heights[: count + 1].T
            @ (-numbers * np.sin(angles))
            / (np.ptp(line) + 1e-30)
        )
        across = white - np.outer(line, way) / (way @ way + 1e-30)
        bend = across.T * np.square(slopes).sum(axis=0) @ across
        way = way + np.linalg.lstsq(bend, across.T @ np.vecdot(slopes.T, left), 1e-8)[0]
        error = float(np.square(left).sum())
    return error, way
