"""Fitting the means: functions of Z that are too many to list are found as needed."""

from typing import Any

import numpy as np

from .._input.encoding import is_two_valued
from .._utils.arrays import Array
from .axes import Axes
from .basis import Basis
from .coordinates import Coordinates
from .interactions import Interactions, linear_products
from .ridges import Ridges
from .smoother import Smoother, Term

_MOST_GUIDES = 2  # targets of each side that the search follows
_MOST_FEATURES = 200  # the search stops once it has added so many
_MOST_ROUNDS = 6  # a strong pattern hides the weaker ones
_SIZE_WEIGHT = 0.9  # a pattern in the spreads biases fewer views, so it must be clearer
# In twice the log-likelihood. A round that gains less, or less than the root of n, hid
# too little to bias a test.
_LEAST_GAIN = 20
_CLIPPED = 5.0  # one outlier is no jump
_MOST_MODERATORS = 4


def fit_means(
    basis: Basis, sides: list[Coordinates], guided: list[Coordinates], may_rescale: bool
) -> Smoother:
    """It also puts each number on the scale on which it is fitted best."""
    smoother = first = basis.smoother.for_clusters(
        np.hstack([side.targets for side in sides])
    )
    ridges, products = None, np.empty((0, basis.n))
    if basis.linear.shape[1] > 1 and (guides := _guides(smoother, guided)).size:
        products = linear_products(basis, guides)
        terms = [Term(own[None], 0.02 / basis.linear.shape[1]) for own in products]
        if basis.numbers.shape[1] > 1:
            ridges = Ridges(basis, guides)
            terms += ridges.terms()
        smoother = smoother.with_terms(terms)
    raws = [side.raw() for side in sides if may_rescale]
    smoother = smoother.tuned([*raws, *(side.targets for side in sides)], 2)
    for side, raw in zip(sides, raws, strict=False):
        side.choose_scale(raw, smoother.residuals)
    targets = [side.targets for side in sides]
    smoother = smoother.tuned(targets, 1)
    if not basis.linear.size or not (guides := _guides(smoother, guided)).size:
        return smoother
    most = len(smoother.groups) + _MOST_FEATURES
    search, before = _Search(basis, first, ridges, products, guides), np.full(1, np.inf)
    for _ in range(_MOST_ROUNDS):
        if len(smoother.groups) >= most:
            break
        left = smoother.residuals(guides)
        errors = np.log(basis.survey.mean(left**2) + 1e-30)
        if (before - errors).max() * basis.n < max(_LEAST_GAIN, basis.n**0.5):
            break
        if not (terms := search.wanted(guides, left)):
            break
        smoother, before = smoother.with_terms(terms).tuned(targets, 2), errors
    return smoother


def _guides(smoother: Smoother, sides: list[Coordinates]) -> Array:
    """The targets that follow Z most closely."""
    chosen = []
    for side in sides:
        picked: Any = slice(None)
        if side.targets.shape[1] > _MOST_GUIDES:
            left = smoother.survey.mean(side.errors(smoother.residuals) ** 2)
            order = np.argsort((left / side.variances).round(4), kind="stable")
            picked = order[:_MOST_GUIDES]
        chosen.append(side.targets[:, picked])
    return np.hstack(chosen)


class _Search:
    def __init__(
        self,
        basis: Basis,
        smoother: Smoother,
        ridges: Ridges | None,
        products: Array,
        guides: Array,
    ) -> None:
        self.survey, self.interactions = basis.survey, Interactions(basis, products)
        self.smoother = smoother
        self.is_flag = is_two_valued(guides)
        self.columns = Axes(basis.places, basis.orders, basis.n_own_waves)
        self.ridges, self.lines = ridges, ridges and ridges.axes()

    def wanted(self, guides: Array, left: Array) -> list[Term]:
        """What the guides' residuals show, in their means or in their spreads."""
        survey, interactions, count = self.survey, self.interactions, guides.shape[1]
        # Evened out, or a noisy region would look like a pattern.
        logs = np.log(np.abs(survey.standardised(left)) + 0.2)
        # A flag's errors have sizes that follow its mean, and say nothing more.
        sizes = self.smoother.residuals(logs) * ~self.is_flag
        logs *= ~self.is_flag
        left = survey.standardised(left * np.exp(sizes - logs)).clip(
            -_CLIPPED, _CLIPPED
        )
        left, sizes = (
            survey.standardised(self.smoother.decorrelated(v)) for v in (left, sizes)
        )
        both = np.hstack([left, _SIZE_WEIGHT * sizes])
        moderators = interactions.moderators[-_MOST_MODERATORS:]
        moderated = [survey.standardised(left * each[:, None]) for each in moderators]
        terms = self.columns.fine_waves(both) + interactions.wanted(both)
        steps = self.columns.jumps(np.hstack([both, *moderated]), count)
        if self.lines and not steps:
            terms += self.lines.fine_waves(left)
            steps = self.lines.jumps(left, count)
            if self.ridges and (terms or steps):
                terms += self.ridges.sharpen(guides)
                self.lines, steps = self.ridges.axes(), []
                self.ridges = None  # once is enough
        for step in steps:
            centred = (step[None] - survey.mean(step)).astype(np.float32)
            interactions.factors.append(centred)
            terms.append(Term(centred, 1.0))
            terms += [Term(centred * each, 0.3) for each in moderators]
        return terms
