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
_ROUNDS_OF_JUMPS = 3  # a large jump hides its neighbours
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
    if offsets is None:
        raws = [side.raw() for side in sides]
        smoother = basis.smoother.tuned([*raws, *(side.targets for side in sides)], 2)
        for side, raw in zip(sides, raws, strict=True):
            side.choose_scale(raw, smoother.residuals)
    else:
        for side, offset in zip(sides, offsets, strict=True):
            side.subtract(offset)
        smoother = basis.smoother.tuned([side.targets for side in sides], 2)
    means = _searched(basis, smoother, sides)
    errors, leverage = (
        [side.errors(means.residuals) for side in sides],
        means.leverage(),
    )
    evened = [each / np.sqrt(1 - leverage)[:, None] for each in errors]
    sizes = [side.log_sizes(each) for side, each in zip(sides, evened, strict=True)]
    spreads = means.with_variances(_SPREAD_PRIOR * means.priors).tuned(sizes, 2)
    both = means.with_variances(np.maximum(means.variances, spreads.variances))
    results = []
    for side, left, even, logs in zip(sides, errors, evened, sizes, strict=True):
        even = side.evened(even, logs, spreads.residuals)
        determined = determined_columns(basis, side, left)
        results.append(Side.of(side.batches(even, both.residuals), determined, left))
    modifiers = basis.linear.clip(-1.5, 1.5).T.astype(np.float32)
    leverage = both.leverage(basis.survey.clusters)
    return Adjusted(results, basis.survey, leverage, modifiers)


def _searched(basis: Basis, smoother: Smoother, sides: list[Coordinates]) -> Smoother:
    """With the terms that the targets which follow Z most closely call for."""
    targets, chosen = [side.targets for side in sides], []
    for side in sides:
        left = basis.survey.mean(side.errors(smoother.residuals) ** 2) / side.variances
        chosen.append(side.targets[:, np.argsort(left, kind="stable")[:_MOST_GUIDES]])
    if not (guides := np.hstack(chosen)).size or not basis.linear.size:
        return smoother.tuned(targets, 2)
    guides = basis.survey.standardised(guides)
    terms = search.products(basis, smoother.residuals(guides))
    smoother = smoother.with_terms(terms + search.ridges(basis, guides)).tuned(
        targets, 2
    )
    for _ in range(_ROUNDS_OF_JUMPS):
        if not (terms := search.jumps(basis, smoother.residuals(guides))):
            break
        smoother = smoother.with_terms(terms).tuned(targets, 2)
    return smoother
