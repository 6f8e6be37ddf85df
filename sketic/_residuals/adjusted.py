"""Regressing several variables on Z together, down to the views of their residuals."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._input.survey import Survey
from .._utils.arrays import Array
from .basis import Basis
from .coordinates import Batch, Coordinates
from .determined import determined_columns
from .search import fit_means

_N_PASSES, _LEAST_KEPT = 4, 0.2  # a product's two factors are each regressed twice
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


def adjust(
    basis: Basis, sides: list[Coordinates], offsets: Any = None, guided: Any = None
) -> Adjusted:
    """``offsets`` has another regression's predictions for each side.

    The search for more terms follows the ``guided`` sides, or else all.
    """
    for side, offset in zip(sides, offsets or [], strict=False):
        side.subtract(offset)
    means = fit_means(basis, sides, guided or sides, may_rescale=not offsets)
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
    survey = basis.survey
    if survey.weights is not None:
        # Heavy rows are fitted more closely, which would take some of their weight.
        weights = survey.weights / np.maximum(
            1 - both.shrinkage(_N_PASSES), _LEAST_KEPT
        )
        survey = replace(survey, weights=weights / weights.mean())
    return Adjusted(results, survey, both.leverage(), modifiers)
