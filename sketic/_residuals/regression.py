"""The regression on Z. It starts linear, and grows by what its residuals show.

Each round offers the same five kinds of term, keeps those that a score test finds in
the residuals of either side, and tunes all the penalties again:

=======  ===========================================================================
curves   Cosines along each column, an octave at a time
levels   A mean for each value of a whole-number column, which may hold codes
rules    The boxes of a regression tree: jumps, in one column or several
links    Cosines of a side's own fitted mean, its *index*. In a Poisson, logit or
         ordinal model the whole law depends on Z through that one number.
surface  A kernel on all the columns, stretched to where the sides change
=======  ===========================================================================
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._input.encoding import ranks
from .._input.survey import Survey
from .._utils import limits
from .._utils.arrays import Array
from .._views.shapes import blended, cosines, to_unit
from .basis import Basis
from .coordinates import Coordinates
from .determined import determined_columns
from .kernel import (
    kernel_features,
    kernel_terms,
    principal_hessians,
    radius,
    stretched,
    weighted_by_effect,
)
from .neighbours import Neighbours
from .rules import tree_rules
from .score_tests import ScoreTests, excess
from .smoother import Smoother, Term

# The levels and sizes here were set on the tuning set of benchmarks/random_studies.py.
_MOST_ROUNDS, _QUICK_ROUNDS = 7, 2  # a strong pattern hides the weaker ones
_ROUNDS_OF_RESCALING = 3  # later ones change the fit too little to change the scale
# A false octave costs a degree of freedom or so for each cosine. This level, times the
# rows for each cosine, keeps that cost near 1% of the rows.
_CURVE_LEVEL, _MOST_CURVE_LEVEL = 0.001, 0.01
_BEND_LEVEL = 0.03  # shared by the columns' first octaves: plain bends are common
# For links and the surface. A false one is mostly tuned away; a missed one is a bias.
_LEVEL = 0.02
# Codes with a z-score of 3 would bias a test by about 2, so they are taken readily. As
# fixed effects they cost a degree of freedom each, and must be clearer.
_LEAST_Z_OF_LEVELS, _LEAST_Z_OF_FIXED_LEVELS = 2.0, 3.0
# Of a rule on one column; each doubling of the columns adds 2. In noise, the best of
# all the boxes that a tree tries seldom has more.
_LEAST_SQUARED_T = 16
_LEAST_DEGREES, _LEAST_DEGREES_PER_FEATURE = 1.0, 0.06  # about what noise takes
# A rule was picked for its t, so it must keep a squared t of 1 / (1 - 0.85), about 7.
_LEAST_DEGREES_OF_RULE = 0.85
_SHARE_TO_DEEPEN = 0.2  # of its features, that a surface's finest group must be using
# In twice the log-likelihood, times the root of the rows. A pattern of this size that
# both sides share moves a z-score by as much, and the next is smaller still.
_LEAST_GAIN = 0.5
_NEARLY_FITTED = 1e-3  # of a guide's variance of 1; it may then be a function of Z
_N_LINK_COSINES = 8
_HESSIAN_MARGIN = 1.0  # over the largest eigenvalue of noise, which seldom passes it
_MOST_COLUMNS_FOR_HESSIAN = 200  # its time grows as their square


@dataclass(frozen=True, eq=False)
class Fit:
    """The terms that were found. Other columns can be regressed on them too."""

    smoother: Smoother
    points: Array  # (n, columns) Z, stretched as the surface is
    indexes: Array  # (n, guides) their fitted means
    added_degrees: float  # of freedom, in the terms beyond the linear start

    @cached_property
    def links(self) -> list[Term]:
        survey = self.smoother.survey
        return [term for index in self.indexes.T for term in link_terms(index, survey)]

    @cached_property
    def neighbours(self) -> Neighbours:
        """Rows are near if they are so in the stretched Z, and in the indexes."""
        survey = self.smoother.survey
        indexes = survey.standardised(self.indexes)
        places = self.points / radius(self.points), indexes / radius(indexes) / 2
        return Neighbours(np.hstack(places), survey)


def regress(
    basis: Basis,
    sides: list[Coordinates],
    may_rescale: bool = True,
    *,
    is_quick: bool = False,
    coded: tuple = (),
) -> Fit:
    """Fit the sides' means. ``coded`` has the columns already taken for categories.

    ``is_quick`` stops after the broad patterns, and takes no numbers for codes.
    """
    growth = _Growth(basis, tuple(basis.codes) if is_quick else coded)
    smoother = basis.smoother.tuned([side.targets for side in sides], 1)
    least_degrees = np.zeros(len(smoother.variances))
    narrow = [side for side in sides if side.guides_itself and may_rescale]
    # A narrow side's guides are its own targets, so they follow its scale.
    by_side, ties = zip(
        *(side.guides(smoother.residuals) for side in sides), strict=True
    )
    errors, least_gain = np.zeros(1), _LEAST_GAIN / basis.n**0.5
    ends = np.cumsum([each.shape[1] for each in by_side])[:-1]
    for number in range(_QUICK_ROUNDS if is_quick else _MOST_ROUNDS):
        for side in narrow * (number < _ROUNDS_OF_RESCALING):
            side.rescale(smoother.residuals)
        if not (guides := np.hstack(by_side)).size:
            break
        tests = ScoreTests(smoother, guides, np.hstack(ties))
        before, errors = errors, np.log(basis.survey.mean(tests.residuals**2) + 1e-30)
        if number and _is_determined(basis, sides, smoother, np.split(errors, ends)):
            break
        # A test is biased by the product of what the two sides' fits miss.
        gains = [own.max(initial=0) for own in np.split(before - errors, ends)]
        is_settled = np.prod(gains) ** (1 / len(gains)) < least_gain
        terms = growth.deeper_surface(smoother)
        if not (is_settled and number >= _ROUNDS_OF_RESCALING):
            terms = growth.terms(tests, guides, is_first=not number) + terms
        if (number or not terms) and (column := growth.wide_codes(tests)) is not None:
            wider = basis.with_category(growth.codes[column])
            return regress(wider, sides, may_rescale, coded=(*coded, column))
        if not terms:
            break
        smoother = smoother.with_terms(terms)
        smoother = smoother.tuned([*by_side] + [tests.log_sizes] * bool(number), 3)
        least_degrees = np.append(least_degrees, list(map(_least_degrees, terms)))
        # In the first round the spreads have had no say, so only rules are dropped.
        is_kept = smoother.degrees >= least_degrees
        is_kept |= (least_degrees != _LEAST_DEGREES_OF_RULE) & (not number)
        growth.note_depth(smoother)
        smoother, least_degrees = smoother.with_groups(is_kept), least_degrees[is_kept]
    indexes = _indexes(guides, smoother.residuals(guides))
    added = smoother.degrees[len(basis.smoother.variances) :].sum()
    return Fit(smoother, growth.points, indexes, float(added))


def _is_determined(
    basis: Basis, sides: list[Coordinates], smoother: Smoother, log_errors: list[Array]
) -> bool:
    """Whether nothing is left of a side, so that no further term could matter.
    ``log_errors`` has the log mean squared residuals of each side's guides."""
    for side, logs in zip(sides, log_errors, strict=True):
        if len(logs) and logs.max() < np.log(_NEARLY_FITTED):
            found = determined_columns(basis, side, side.errors(smoother.residuals))
            if np.isin(side.owners, found).all():
                return True
    return False


def _least_degrees(term: Term) -> float:
    """The degrees of freedom under which a term is dropped again."""
    if (count := len(term.features)) == 1:  # a rule
        return _LEAST_DEGREES_OF_RULE
    return max(_LEAST_DEGREES, _LEAST_DEGREES_PER_FEATURE * count)


def _indexes(guides: Array, residuals: Array) -> Array:
    """The fitted means. A constant one is 0, or its rounding errors would be taken for
    a function of Z."""
    fits = guides - residuals
    return fits * (np.ptp(fits, axis=0) > 1e-6)


def link_terms(index: Array, survey: Survey) -> list[Term]:
    """Cosines of a fitted mean, less their part along it.

    That part is the fit itself, which would seem to cost one degree of freedom only.
    """
    index = to_unit(index[:, None]).round(5)  # so that equal rows stay equal
    waves = cosines(blended(index, ranks(index))[0], _N_LINK_COSINES)
    line = survey.standardised(index).astype(np.float32)
    waves -= (line * survey.mean(waves.T * line)).T
    return [Term(waves[:3], 0.02), Term(waves[3:], 0.005)]


class _Growth:
    """What can still be added to one regression."""

    def __init__(self, basis: Basis, coded: tuple) -> None:
        self.basis, self.points = basis, basis.points
        self.codes = {c: codes for c, codes in basis.codes.items() if c not in coded}
        self._octaves: set[tuple[int, int]] = set()
        self._lacks_surface = basis.has_interactions
        self._depth = 0  # how many of the surface's groups have been offered
        self._finest = 0  # the features in the last of them, while it may be deepened

    def terms(self, tests: ScoreTests, guides: Array, is_first: bool) -> list[Term]:
        effects = tests.smoother.effects
        indexes = _indexes(guides, tests.residuals)
        # A fitted line would bend a first tree away from a jump.
        for_tree = tests.patterns
        if is_first:
            for_tree = self.basis.survey.standardised(effects.residuals(guides))
        terms = self._levels(tests) + self._curves(tests)
        terms += self._rules(tests, for_tree) + self._links(tests, indexes)
        room = self.basis.most_features - len(tests.smoother.groups)
        fits = np.cumsum([len(term.features) for term in terms]) <= room
        terms = terms[: np.count_nonzero(fits)]
        # The surface is costly, so the other terms have the first try.
        if self._lacks_surface and not (is_first and terms):
            room -= sum(len(term.features) for term in terms)
            terms += self._surface(tests, effects.residuals(guides), room)
        return terms

    def _levels(self, tests: ScoreTests) -> list[Term]:
        found = [
            column
            for column, codes in self.codes.items()
            if codes.max() < limits.MOST_LEVELS
            and tests.level_z_score(codes) > _LEAST_Z_OF_LEVELS
        ]
        return [
            Term(np.arange(codes.max() + 1)[:, None] == codes, 0.2)
            for codes in map(self.codes.pop, found)
        ]

    def wide_codes(self, tests: ScoreTests) -> int | None:
        """A column whose levels show, but are too many to be features."""
        scores = {
            column: tests.level_z_score(codes)
            for column, codes in self.codes.items()
            if codes.max() >= limits.MOST_LEVELS
        }
        best = max(scores, key=scores.__getitem__, default=None)
        is_clear = best is not None and scores[best] > _LEAST_Z_OF_FIXED_LEVELS
        return best if is_clear else None

    def _curves(self, tests: ScoreTests) -> list[Term]:
        basis, terms = self.basis, []
        rows_per_cosine = basis.n / max(basis.n_cosines.sum(), 1)
        level = min(_CURVE_LEVEL * rows_per_cosine, _MOST_CURVE_LEVEL)
        levels = max(level, _BEND_LEVEL / max(len(basis.n_cosines), 1)), level
        for first, waves in basis.curves():
            squares = tests.chi_squares(waves.reshape(-1, basis.n))
            squares = squares.reshape(*waves.shape[:2], -1)
            for place, column in enumerate(range(first, first + waves.shape[1])):
                for octave in basis.octaves(column):
                    key = column, octave.start
                    gain = excess(squares[octave, place], levels[bool(octave.start)])
                    if gain and key not in self._octaves:
                        if all(other != column for other, _ in self._octaves):
                            terms.append(Term(basis.bends(column), 0.1))
                        terms.append(Term(waves[octave, place].copy(), gain / basis.n))
                        self._octaves.add(key)
        return terms

    def _rules(self, tests: ScoreTests, targets: Array) -> list[Term]:
        if not len(rules := tree_rules(self.basis, targets)):
            return []
        least = _LEAST_SQUARED_T + 3 * np.log(self.basis.tree_columns.shape[1])
        chosen = tests.forward_selection(rules, least)
        return [Term(rules[[rule]], 10.0) for rule in chosen]

    def _links(self, tests: ScoreTests, indexes: Array) -> list[Term]:
        """Of one index only: the sides' are often nearly the same."""
        options = [link_terms(index, self.basis.survey) for index in indexes.T]
        waves = (np.vstack([term.features for term in terms]) for terms in options)
        gains = [excess(tests.principal_chi_squares(each), _LEVEL) for each in waves]
        return options[np.argmax(gains)] if any(gains) else []

    def _surface(self, tests: ScoreTests, guides: Array, room: int) -> list[Term]:
        if room <= 0 or (start := self._first_stretch(tests, guides)) is None:
            return []
        # The guide with less noise says more of the directions.
        scales = np.sqrt(guides.std(axis=0) * tests.residuals.std(axis=0))
        self.points = stretched(self.basis, guides / (scales + 1e-30), start)
        self._lacks_surface = False
        return self._next_depths(2, room)

    def _first_stretch(self, tests: ScoreTests, guides: Array) -> Array | None:
        """Where the search for the surface's stretch starts; None if no surface shows.

        A surface shows as a bend along one direction, or to a small kernel. That kernel
        is not stretched: a stretch fitted to the same rows always finds something.
        """
        basis, width = self.basis, self.basis.points.shape[1]
        if 2 < width <= _MOST_COLUMNS_FOR_HESSIAN:
            squares, stretches = principal_hessians(basis, tests.shared)
            # In noise the largest eigenvalue is near 2 √width (Wigner's semicircle),
            # and the squared t of its direction is half of its square.
            least = (2 * width**0.5 + _HESSIAN_MARGIN) ** 2 / 2
            if chosen := tests.forward_selection(squares, least):
                return stretches[chosen[0]]
        probes = [basis.points]
        if width > 2:
            probes.append(weighted_by_effect(basis, _indexes(guides, tests.residuals)))
        for points in probes:
            features = kernel_features(basis, points, min(basis.n // 4, 64) + 1)
            squares = tests.principal_chi_squares(features)
            if any(excess(squares[:count], _LEVEL) for count in (5, 20, 64)):
                return np.eye(width)
        return None

    def _next_depths(self, count: int, room: int) -> list[Term]:
        depths = range(self._depth, self._depth + count)
        terms, self._depth = (
            kernel_terms(self.basis, self.points, depths, room),
            depths.stop,
        )
        self._finest = len(terms[-1].features) if terms else 0
        return terms

    def note_depth(self, smoother: Smoother) -> None:
        """After a round's tuning, in which any new part of the surface came last."""
        if smoother.degrees[-1] < _SHARE_TO_DEEPEN * self._finest:
            self._finest = 0

    def deeper_surface(self, smoother: Smoother) -> list[Term]:
        room = self.basis.most_features - len(smoother.groups)
        return self._next_depths(1, room) if self._finest else []
