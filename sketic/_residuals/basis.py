"""What a regression on Z starts from: all that depends on Z alone."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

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
from .._utils.arrays import Array, slices
from .._utils.memory import GIB, check_memory
from .._views.shapes import blended, cosines, tamed, to_unit
from .fixed_effects import FixedEffects
from .smoother import Smoother, Term

_OCTAVES = 0, 3, 6, 12, 24, 48, 96, 192  # cosines between two of these share a penalty
_MOST_COSINES, _FEWEST_COSINES = 400, 6  # over all the columns, and for each
_MOST_COSINE_CELLS = 2e8  # each round computes them anew: about a second
_MOST_LEVELS_TO_MIX = 32  # of a category, to enter distances and trees
_MOST_FEATURES = 4000  # a step of tuning is cubic in them: about a second
_MOST_CROSSED_LEVELS = 10_000  # their Gram matrix is dense: 800 MB
# Bytes for each row: of the views and residuals, and of a feature with its copies.
_BYTES_PER_ROW, _BYTES_PER_FEATURE = 1000, 10
# Added to the linear start: the memory limit must leave room for the fewest, and the
# most bound the time, as do so many cells.
_ADDED_FEATURES, _MOST_ADDED_CELLS = (100, 1000), 3e8


class Basis:
    """Z's columns on the scales that the regression uses, and its linear start.

    Any number of tests can share it.
    """

    def __init__(
        self,
        given: Columns,
        survey: Survey,
        blocks: Array | None = None,
        memory_limit: float = 4.0,
    ) -> None:
        self.survey, self.n = survey, survey.n
        self._given, self._blocks, self._memory_limit = given, blocks, memory_limit
        categories, given = _split_off_wide(given, blocks)
        numbers = fill_gaps(given.dense()[:, ~given.categorical], is_ranked=False)
        self.numbers = numbers[:, (numbers != numbers[0]).any(axis=0)]
        width = self.numbers.shape[1]
        self._check_size(width + n_indicators(given).sum(), categories)
        flags, owners = dense_indicators(given)
        few = flags[:, np.bincount(owners)[owners] <= _MOST_LEVELS_TO_MIX] * 1.0
        few -= survey.mean(few)
        self._ranks, scaled = ranks(self.numbers), tamed(self.numbers)
        self._places = blended(scaled, self._ranks)
        self.linear = np.hstack([survey.standardised(scaled), few])
        self.points = np.hstack(
            [survey.standardised(self._places.T.astype(float)), 2 * few]
        )
        lines = survey.standardised(to_unit(self.numbers)).T
        terms = [Term(lines, 1.0)] * bool(width)
        terms += [Term(flags[:, owners == owner].T, 1.0) for owner in np.unique(owners)]
        n_columns = width + len(np.unique(owners))
        self.has_interactions = n_columns > 1 and self.points.shape[1] > 1
        self.smoother = Smoother(FixedEffects(categories, survey)).with_terms(terms)

    def _check_size(self, count: int, categories: list[Array]) -> None:
        cure = (
            "Drop columns of given, merge its rare levels, or use principal components"
        )
        n_crossed = sum(int(codes.max()) + 1 for codes in categories[1:])
        if count > _MOST_FEATURES or n_crossed > _MOST_CROSSED_LEVELS:
            raise ValueError(
                f"given needs {count + n_crossed} features, which is too many. {cure}."
            )
        fixed = _BYTES_PER_ROW * self.n + 24 * n_crossed**2
        per_feature, start = _BYTES_PER_FEATURE * self.n, 4 * count  # Z's other scales
        least = fixed + per_feature * (start + _ADDED_FEATURES[0] * bool(count))
        check_memory(least, self._memory_limit, cure)
        room = (self._memory_limit * GIB - fixed) / per_feature - start
        most = np.clip(_MOST_ADDED_CELLS / self.n, *_ADDED_FEATURES)
        self.most_features = int(count + min(room, most))

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to allow for."""
        return not (len(self.smoother.groups) or self.smoother.effects.categories)

    def with_category(self, codes: Array) -> Basis:
        given = self._given.beside(Columns.of_codes(codes))
        return Basis(given, self.survey, self._blocks, self._memory_limit)

    @cached_property
    def _keys(self) -> Array:
        """They sort the rows by Z, so that no choice of rows depends on their order."""
        codes = self.smoother.effects.codes
        return row_codes(np.column_stack([self._given.values, codes]))

    def spaced_rows(self, most: int) -> Array | slice:
        """At most so many rows, evenly spread over Z."""
        step = -(-self.n // most)
        return np.argsort(self._keys)[::step] if step > 1 else slice(None)

    @cached_property
    def distinct_rows(self) -> Array:
        """One row for each distinct point, in a fixed random order."""
        keys = row_codes(self.points.round(5))
        return np.random.default_rng(0).permutation(np.unique(keys, True)[1])

    @cached_property
    def orders(self) -> Array:
        """The rows in the order of each numeric column, with ties shuffled."""
        rows = np.random.default_rng(0).permutation(self.n)
        return rows[np.argsort(self._ranks[rows].T)]

    @cached_property
    def n_values(self) -> Array:
        return n_distinct(self.numbers)

    @cached_property
    def n_cosines(self) -> Array:
        """For each numeric column. Two values need none."""
        total = min(12 * self.n**0.5, _MOST_COSINES, _MOST_COSINE_CELLS / self.n)
        share = max(total / max(self.numbers.shape[1], 1), _FEWEST_COSINES)
        count = int(min(2.4 * self.n**0.5, share, _OCTAVES[-1]))
        steps = self.n_values - 1
        return np.minimum(2 * steps * (steps > 1), count)

    def octaves(self, column: int) -> list[slice]:
        """The groups of a column's cosines that share a penalty."""
        count = self.n_cosines[column]
        spans = pairwise(_OCTAVES)
        return [slice(low, min(high, count)) for low, high in spans if low < count]

    def curves(self) -> Iterator[tuple[int, Array]]:
        """In chunks: the first column, and (cosines, columns, n) features.

        They run along a scale halfway between the values and their ranks.
        """
        most = self.n_cosines.max(initial=1)
        for some in slices(
            len(self._places), 4 * limits.BATCH_ELEMENTS / self.n / most
        ):
            yield some.start, cosines(self._places[some], most)

    @cached_property
    def codes(self) -> dict[int, Array]:
        """The columns that may hold the codes of a category, numbered from 0: whole
        numbers, of which each is in two rows on average."""
        effects = self.smoother.effects
        most = (self.n - effects.n_levels) / 2
        # One more category must not take the fixed effects past their limit.
        counts = [int(codes.max()) + 1 for codes in effects.categories]
        if sum(counts) > _MOST_CROSSED_LEVELS:
            most = min(
                most, max(_MOST_CROSSED_LEVELS - sum(counts[1:]), limits.MOST_LEVELS)
            )
        return {
            column: np.unique(values, return_inverse=True)[1]
            for column, values in enumerate(self.numbers.T)
            if _OCTAVES[1] < self.n_values[column] <= most and not (values % 1).any()
        }

    @cached_property
    def tree_columns(self) -> Array:
        """Ranks, which keep close values apart in a tree's float32, and the flags."""
        flags = self.linear[:, self.numbers.shape[1] :]
        return np.hstack([self._ranks, flags], dtype=np.float32)

    def bends(self, column: int) -> Array:
        """What fits a column's tails better than cosines, which flatten there."""
        values, places = self.linear[:, column], self._ranks[:, column]
        bends = np.column_stack([values, values**2, places, ndtri(places)])
        return self.survey.standardised(bends).T


def _split_off_wide(
    given: Columns, blocks: Array | None
) -> tuple[list[Array], Columns]:
    """The categories that become fixed effects, widest first, and the other columns."""
    counts = n_indicators(given)
    is_wide = counts > limits.MOST_LEVELS
    if blocks is None and counts.max(initial=0) > limits.MOST_LEVELS_AS_FEATURES:
        is_wide[counts.argmax()] = True
    categories = [row_codes(given.values[:, [c]]) for c in np.flatnonzero(is_wide)]
    if blocks is not None and blocks.any():
        categories.append(blocks)
    categories.sort(key=np.max, reverse=True)
    return categories, given.take(np.flatnonzero(~is_wide))
