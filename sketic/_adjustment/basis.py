"""The functions of Z that a regression on it may use."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from .._input.columns import Columns
from .._input.encoding import fill_gaps, indicators, ranks, row_codes
from .._input.survey import Survey
from .._marginal.shapes import cosines, tamed, to_unit
from .._utils import limits
from .._utils.arrays import Array
from .._utils.memory import check_memory
from .smoother import Smoother, Term

_OCTAVES = 2, 6, 12, 20, 36, 64, 128, 256  # waves share a penalty between two of these
_MOST_WAVES, _FEWEST_WAVES = 256, 8  # over all the columns, and for each
_MOST_LANDMARKS = 128
_MOST_LEVELS_TO_MIX = 32  # of a category, to enter products and distances
_MOST_FEATURES = 4000  # a step of tuning is cubic in them: seconds
_SPARE_FEATURES = 100  # what ``search`` may add


class Basis:
    """It depends on Z alone, so any number of tests can share it."""

    def __init__(
        self,
        given: Columns,
        survey: Survey,
        blocks: Array | None = None,
        memory_limit: float = 4.0,
    ) -> None:
        self.survey, self.n = survey, survey.n
        # A mean has little to borrow from other levels once they are many, and their
        # indicators would be costly: the widest category is centred out instead.
        counts = given.categorical * (1 + np.nan_to_num(given.dense()).max(axis=0))
        if blocks is None and counts.max(initial=0) > limits.MOST_LEVELS_AS_FEATURES:
            blocks = row_codes(given.values[:, [counts.argmax()]])
            given = given.take(np.delete(np.arange(given.width), counts.argmax()))
        self._flags, self._owners = indicators(given)
        numbers = fill_gaps(given.dense()[:, ~given.categorical], is_ranked=False)
        self.numbers = numbers[:, (numbers != numbers[0]).any(axis=0)]
        width = self.numbers.shape[1]
        share = min(6 * self.n**0.5, _MOST_WAVES) / max(width, 1)
        self.n_waves = int(min(1.6 * self.n**0.5, max(share, _FEWEST_WAVES)))
        self._check_size(width * (self.n_waves + 4) + len(self._owners), memory_limit)
        self.ranks, self._scaled = ranks(self.numbers), tamed(self.numbers)
        is_few = np.bincount(self._owners)[self._owners] <= _MOST_LEVELS_TO_MIX
        flags = self._flags[:, is_few].toarray()
        self._few_flags = flags - survey.mean(flags)
        self._scores = survey.standardised(ndtri(self.ranks))
        self.linear = np.hstack([survey.standardised(self._scaled), self._few_flags])
        terms = [*self._number_terms(), *self._level_terms(), *self._joint_terms(given)]
        self.smoother = Smoother(survey, blocks).with_terms(terms)

    def _check_size(self, count: int, memory_limit: float) -> None:
        cure = (
            "Drop columns of given, merge its rare levels, or use principal components"
        )
        if count > _MOST_FEATURES:
            raise ValueError(
                f"given needs {count} features, and the most is {_MOST_FEATURES}. {cure}."
            )
        n_bytes = self.n * (6 * (count + _MOST_LANDMARKS) + 4 * _SPARE_FEATURES)
        check_memory(n_bytes, memory_limit, cure)

    @cached_property
    def orders(self) -> Array:
        """The rows in the order of each numeric column, with ties shuffled."""
        rows = np.random.default_rng(0).permutation(self.n)
        return rows[np.argsort(self.ranks[rows].T)]

    def _number_terms(self) -> list[Term]:
        terms, width = [], self.numbers.shape[1]
        # Half way between values and ranks, neither a tail nor the middle is crowded.
        places = ((self._scaled + to_unit(self.ranks)) / 2).astype(np.float32)
        waves = cosines(np.ascontiguousarray(places.T), self.n_waves)
        lines = np.stack([self.linear[:, :width], self._scores], axis=2)
        bends = np.stack([self.linear[:, :width] ** 2, self.ranks], axis=2)
        bends = self.survey.standardised(bends)
        n_steps = np.count_nonzero(np.diff(np.sort(self.ranks, axis=0), axis=0), axis=0)
        for column, count in enumerate(n_steps.tolist()):
            terms.append(Term(lines[:, column], 0.3))
            if count > 1:
                own = waves[: 2 * count, column].T
                terms.append(Term(np.hstack([bends[:, column], own[:, :2]]), 0.03))
                terms += [
                    Term(own[:, low:high], 0.3 / high**2)
                    for low, high in pairwise(_OCTAVES)
                    if low < own.shape[1]
                ]
        return terms

    def _level_terms(self) -> list[Term]:
        flags = self._flags.astype(np.float32).tocsc()
        return [
            Term(flags[:, self._owners == owner].toarray(), 1.0)
            for owner in np.unique(self._owners)
        ]

    def _joint_terms(self, given: Columns) -> list[Term]:
        """Wide and narrow bumps around some of the rows."""
        if given.width < 2 or not self.linear.size:
            return []
        points = np.hstack([self._scores, 2 * self._few_flags]).astype(np.float32)
        norms = np.vecdot(points, points)
        size = max(float(self.survey.mean(norms)), 1.0)
        count = int(min(2.5 * self.n**0.5, _MOST_LANDMARKS))
        rows = np.argsort(row_codes(given.values))
        rows = rows[((np.arange(count) + 0.5) * self.n / count).astype(np.intp)]
        terms = []
        for chosen, width in ((rows[::2], 2 * size), (rows[1::2], size**1.5 / 4)):
            logs = 2 * points[chosen] @ points.T
            logs -= norms
            logs -= norms[chosen, None]
            logs /= width
            terms.append(
                Term(np.exp(np.maximum(logs, -20, out=logs), out=logs).T, 0.02)
            )
        return terms
