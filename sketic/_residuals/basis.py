"""The functions of Z that a regression on it may use."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .._input.columns import Columns
from .._input.encoding import (
    dense_indicators,
    fill_gaps,
    n_distinct,
    n_indicators,
    ranks,
    row_codes,
)
from .._input.survey import Survey
from .._utils import limits
from .._utils.arrays import Array
from .._utils.memory import check_memory
from .._views.shapes import blended, cosines, tamed
from .axes import OCTAVES, WAVES_ALWAYS, octaves
from .smoother import Smoother, Term

_MOST_WAVES, _FEWEST_WAVES = 400, 8  # over all the columns, and for each
_MOST_WAVE_CELLS = 2e8  # 800 MB
_MOST_LANDMARKS = 96
_MOST_LEVELS_TO_MIX = 32  # of a category, to enter products and distances
_MOST_FEATURES = 4000  # a step of tuning is cubic in them: about a second
_SPARE_FEATURES = 200  # the landmarks, and what ``search`` adds


class Basis:
    """It depends on Z alone, so any number of tests can share it."""

    def __init__(
        self,
        given: Columns,
        survey: Survey,
        blocks: Array | None = None,
        memory_limit: float = 4.0,
    ) -> None:
        self.survey, self.n, counts = survey, survey.n, n_indicators(given)
        # Indicators of many levels are costly, so the widest category is centred out.
        if blocks is None and counts.max(initial=0) > limits.MOST_LEVELS_AS_FEATURES:
            blocks = row_codes(given.values[:, [counts.argmax()]])
            others = np.delete(np.arange(given.width), counts.argmax())
            given, counts = given.take(others), counts[others]
        numbers = fill_gaps(given.dense()[:, ~given.categorical], is_ranked=False)
        self.numbers = numbers[:, (numbers != numbers[0]).any(axis=0)]
        width = self.numbers.shape[1]
        share = min(8 * self.n**0.5, _MOST_WAVES, _MOST_WAVE_CELLS / self.n) / max(
            width, 1
        )
        self.n_waves = int(
            min(1.6 * self.n**0.5, max(share, _FEWEST_WAVES), OCTAVES[-1])
        )
        _check_size(self.n, width * (self.n_waves + 4) + counts.sum(), memory_limit)
        flags, owners = dense_indicators(given)
        is_few = np.bincount(owners)[owners] <= _MOST_LEVELS_TO_MIX
        few = flags[:, is_few] * 1.0
        few -= survey.mean(few)
        self.ranks, scaled = ranks(self.numbers), tamed(self.numbers)
        values, scores = map(survey.standardised, (scaled, ndtri(self.ranks)))
        self.linear = np.hstack([values, few])
        self.places = blended(scaled, self.ranks)
        steps = n_distinct(self.places.T) - 1
        self.n_own_waves = np.minimum(2 * steps * (steps > 1), self.n_waves).tolist()
        few_owners, self._given = owners[is_few], given
        self.levels = [few.T[few_owners == owner] for owner in np.unique(few_owners)]
        terms = self._number_terms(values, scores)
        terms += [Term(flags[:, owners == owner].T, 1.0) for owner in np.unique(owners)]
        if given.width > 1 and self.linear.size:
            terms += self._bumps(np.hstack([scores, 2 * few]))
        self.smoother = Smoother(survey, blocks).with_terms(terms)

    @cached_property
    def keys(self) -> Array:
        """They sort the rows by Z, so that no choice of rows depends on their order."""
        return row_codes(self._given.values)

    @cached_property
    def orders(self) -> Array:
        """The rows in the order of each numeric column, with ties shuffled."""
        rows = np.random.default_rng(0).permutation(self.n)
        return rows[np.argsort(self.ranks[rows].T)]

    def _number_terms(self, values: Array, scores: Array) -> list[Term]:
        bends = map(self.survey.standardised, (values**2, self.ranks))
        smooth = np.array([values.T, scores.T, *(bend.T for bend in bends)], np.float32)
        waves, terms = cosines(self.places, WAVES_ALWAYS), []
        for column, count in enumerate(self.n_own_waves):
            terms.append(Term(smooth[:2, column], 0.3))
            if count:
                terms.append(
                    Term(np.vstack([smooth[2:, column], waves[:2, column]]), 0.03)
                )
                terms += octaves(waves[:count, column])
        return terms

    def _bumps(self, points: Array) -> list[Term]:
        """Wide and narrow ones, around some of the rows."""
        points = points.astype(np.float32)
        norms = np.vecdot(points, points)
        size = max(float(self.survey.mean(norms)), 1.0)
        count = int(min(2 * self.n**0.5, _MOST_LANDMARKS))
        rows = np.argsort(self.keys)[
            ((np.arange(count) + 0.5) * self.n / count).astype(np.intp)
        ]
        terms = []
        for chosen, width in ((rows[::2], 2 * size), (rows[1::2], size**1.5 / 4)):
            logs = 2 * points[chosen] @ points.T
            logs -= norms
            logs -= norms[chosen, None]
            logs /= width
            terms.append(Term(np.exp(np.maximum(logs, -20, out=logs), out=logs), 0.02))
        return terms


def _check_size(n: int, count: int, memory_limit: float) -> None:
    cure = "Drop columns of given, merge its rare levels, or use principal components"
    if count > _MOST_FEATURES:
        raise ValueError(
            f"given needs {count} features, and the most is {_MOST_FEATURES}. {cure}."
        )
    check_memory(6 * n * (count + _SPARE_FEATURES), memory_limit, cure)
