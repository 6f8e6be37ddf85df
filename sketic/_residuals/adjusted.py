"""Regressing two sides on Z together, down to the views of their residuals."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._effect.features import Features
from .._input.survey import Survey
from .._utils.arrays import Array
from .basis import Basis
from .censored import CensoredTimes
from .coordinates import Batch, Coordinates
from .determined import determined_columns
from .placebo import UNDERSMOOTHING, Placebo
from .regression import Fit, regress
from .risk_sets import RiskSets
from .smoother import Smoother, Term

_N_PASSES, _LEAST_KEPT = 4, 0.2  # a product's two factors are each regressed twice


@dataclass(frozen=True, eq=False)
class Side:
    batches: list[Batch]  # without the columns that are constant or determined
    determined: Array  # positions of columns
    errors: Array  # (n, targets)

    @classmethod
    def of(cls, batches: list[Batch], determined: Array, errors: Array) -> Side:
        if len(determined):
            batches = [b.take(~np.isin(b.columns, determined)) for b in batches]
        return cls([b for b in batches if len(b.columns)], determined, errors)

    def features(self, view: str) -> Features:
        return Features.joined([batch.features(view) for batch in self.batches])


@dataclass(frozen=True, eq=False)
class Adjusted:
    sides: list[Side]
    survey: Survey
    leverage: Array  # of each row, or cluster
    modifiers: Array  # (features, n) of Z, with which an effect may reverse
    placebo: Placebo | None
    risk_sets: RiskSets | None  # if the last side is censored


def adjust(
    basis: Basis,
    sides: list[Coordinates],
    offsets: Any = None,
    fit: Fit | None = None,
    has_placebo: bool = True,
) -> Adjusted:
    """``offsets`` has another regression's predictions for each side. ``fit`` has terms
    that were found for other columns, if they are to serve these too."""
    for side, offset in zip(sides, offsets or [], strict=False):
        side.subtract(offset)
    # With nothing to regress on, a residual has its value's rank, which is known.
    if basis.is_empty and basis.survey.weights is None:
        for side in sides:
            side.keep_own_ranks()
    unfitted = [side for side in sides if fit or not side.guides_itself]
    fit, survey = fit or regress(basis, sides, may_rescale=not offsets), basis.survey
    for side in [] if offsets else unfitted:
        side.rescale(fit.smoother.residuals)
    means = fit.smoother.tuned([side.targets for side in sides], int(bool(unfitted)))
    errors = [side.errors(means.residuals) for side in sides]
    # A row that is fitted closely has small residuals on both sides, which would look
    # like dependence between their spreads.
    studentised = list(map(np.copy, errors))
    if any(len(side.untied) for side in sides):
        scales = means.residual_spreads()
        for side, each in zip(sides, studentised, strict=True):
            each[:, side.untied] /= scales[:, None]
    sizes = list(map(Coordinates.log_sizes, sides, studentised, strict=True))
    spreads, both = _for_views(means, fit.links, sizes)
    results, risk_sets = [], None
    for side, left, even, logs in zip(sides, errors, studentised, sizes, strict=True):
        if isinstance(side, CensoredTimes):
            risk_sets, batches = side.fitted(both)
        else:
            evened = side.evened(even, logs, spreads.residuals)
            batches = side.batches(evened, both.residuals)
            if isinstance(sides[-1], CensoredTimes):
                batches = [side.with_values(each, both.residuals) for each in batches]
        results.append(Side.of(batches, determined_columns(basis, side, left), left))
    placebo = None
    if has_placebo and all(side.batches for side in results):
        owners = [side.owners for side in sides]
        placebo = Placebo.of(fit, means, errors, owners)
    modifiers = basis.linear.clip(-1.5, 1.5).T.astype(np.float32)
    if survey.weights is not None:
        # Heavy rows are fitted more closely, which would take some of their weight.
        weights = survey.weights / np.maximum(
            1 - both.shrinkage(_N_PASSES), _LEAST_KEPT
        )
        survey = replace(survey, weights=weights / weights.mean())
    return Adjusted(results, survey, both.leverage(), modifiers, placebo, risk_sets)


def _for_views(
    means: Smoother, links: list[Term], log_sizes: list[Array]
) -> tuple[Smoother, Smoother]:
    """The regression of the spreads, and the closer one that every view goes through.

    Both may also use each index, through which a spread or a shape often follows Z.
    """
    every = spreads = means.with_terms(links).restarted(log_sizes)
    variances = spreads.variances.copy()
    is_used = spreads.is_active
    spreads = spreads.with_groups(is_used).tuned(log_sizes, 2)
    variances[is_used] = spreads.variances
    own = variances[: len(means.variances)]
    np.maximum(own, UNDERSMOOTHING * means.variances, out=own)
    both = every.with_variances(variances)
    return spreads, both.with_groups(both.is_active)
