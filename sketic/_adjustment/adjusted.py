"""Regressing several variables on Z together, down to the views of their residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.survey import Survey
from .._utils.arrays import Array
from . import search
from .basis import Basis
from .coordinates import Batch, Coordinates
from .determined import determined_columns
from .smoother import Smoother

_MOST_GUIDES = 2  # targets of each side that the search for more terms follows
_MOST_ROUNDS = 4  # of the search: a strong pattern hides the weaker ones
_SIZE_WEIGHT = 0.9  # a pattern in the spreads biases fewer views, so it must be clearer
_SPREAD_PRIOR = 0.05  # times the means': spreads seldom have fine patterns


@dataclass(frozen=True, eq=False)
class Side:
    batches: list[Batch]  # without the columns that are constant or determined
    determined: Array  # positions of columns
    errors: Array  # (n, targets)

    @classmethod
    def of(cls, batches: list[Batch], determined: Array, errors: Array) -> "Side":
        if len(determined):
            batches = [b.take(~np.isin(b.columns, determined)) for b in batches]
        return cls([b for b in batches if len(b.columns)], determined, errors)


@dataclass(frozen=True, eq=False)
class Adjusted:
    sides: list[Side]
    survey: Survey
    leverage: Array  # of each row, or cluster
    modifiers: Array  # (features, n) of Z, with which an effect may reverse


def adjust(basis: Basis, sides: list[Coordinates], offsets: Any = None) -> Adjusted:
    """``offsets`` has another regression's predictions for each side."""
    for side, offset in zip(sides, offsets or [], strict=False):
        side.subtract(offset)
    raws = [] if offsets else [side.raw() for side in sides]
    means = _widened(basis, sides).tuned([*raws, *(side.targets for side in sides)], 2)
    for side, raw in zip(sides, raws, strict=False):
        side.choose_scale(raw, means.residuals)
    means = _refined(basis, means.tuned([side.targets for side in sides], 1), sides)
    errors = [side.errors(means.residuals) for side in sides]
    sizes = [side.log_sizes(each) for side, each in zip(sides, errors, strict=True)]
    spreads = means.with_variances(_SPREAD_PRIOR * means.priors).tuned(sizes, 2)
    both = means.with_variances(np.maximum(means.variances, spreads.variances))
    results = []
    for side, left, logs in zip(sides, errors, sizes, strict=True):
        batches = side.batches(
            side.evened(left, logs, spreads.residuals), both.residuals
        )
        results.append(Side.of(batches, determined_columns(basis, side, left), left))
    modifiers = basis.linear.clip(-1.5, 1.5).T.astype(np.float32)
    return Adjusted(results, basis.survey, both.leverage(), modifiers)


def _guides(smoother: Smoother, sides: list[Coordinates]) -> Array:
    """The targets that follow Z most closely."""
    chosen = []
    for side in sides:
        picked: Any = slice(None)
        if side.targets.shape[1] > _MOST_GUIDES:
            left = smoother.survey.mean(side.errors(smoother.residuals) ** 2)
            picked = np.argsort((left / side.variances).round(4), kind="stable")[
                :_MOST_GUIDES
            ]
        chosen.append(side.targets[:, picked])
    return np.hstack(chosen)


def _widened(basis: Basis, sides: list[Coordinates]) -> Smoother:
    """With the terms in several columns that the targets point to."""
    if basis.linear.shape[1] < 2 or not (guides := _guides(basis.smoother, sides)).size:
        return basis.smoother
    terms = search.products(basis, guides) + search.ridges(basis, guides)
    return basis.smoother.with_terms(terms)


def _refined(basis: Basis, smoother: Smoother, sides: list[Coordinates]) -> Smoother:
    """With the fine waves and jumps that the residuals show, in mean or in spread."""
    if not basis.numbers.size or not (guides := _guides(smoother, sides)).size:
        return smoother
    fine, survey = search.FineWaves(basis), basis.survey
    for _ in range(_MOST_ROUNDS):
        left = survey.standardised(smoother.residuals(guides))
        sizes = smoother.residuals(np.log(np.abs(left) + 0.2))
        left = np.hstack([left, _SIZE_WEIGHT * survey.standardised(sizes)])
        if not (terms := fine.wanted(left) + search.jumps(basis, left)):
            break
        smoother = smoother.with_terms(terms).tuned([side.targets for side in sides], 2)
    return smoother
