"""A censored target as one side of the test on residuals.

Its views are martingale residuals, from a Cox regression on the terms that the
regression on Z has found. Their products with x's views are log-rank scores.

======  ==============================================================================
risk    With a weight of 1: whether the hazard is higher throughout
timing  With two waves over time: whether it is higher early and lower late, or so
======  ==============================================================================
"""

import numpy as np

from .._effect.features import EARLY, LATER_WAVE, RISK
from .._input.columns import Columns
from .._input.survey import Survey
from .._utils.arrays import Array
from .coordinates import Batch, Coordinates
from .risk_sets import RiskSets
from .smoother import Smoother

# In the effect size and the share explained, as a number's spread is to its trend.
_HEIGHTS = np.float32([[1], [0.5], [0.5]])
# A log hazard ratio is seldom over 1 for each standard deviation. With few events this
# keeps the regression from fitting them all.
_LEAST_PENALTY = 1.0


class CensoredTimes(Coordinates):
    """The regression seeks its terms in the martingale residuals of no covariates."""

    def __init__(self, table: Columns, survey: Survey) -> None:
        self._time, self._event = table.values.T
        guide = self._risk_sets(np.zeros(survey.n, np.intp), survey).residuals()[:1].T
        super().__init__(Columns.of_numbers(guide), survey)
        # Only on its own scale does it have a mean of 0 whatever the censoring.
        self.targets = survey.standardised(guide)[:, self.numeric]
        self.keep_own_ranks()

    def _risk_sets(self, strata: Array, survey: Survey) -> RiskSets:
        return RiskSets(self._time, self._event, strata, survey)

    def fitted(self, smoother: Smoother) -> tuple[RiskSets, list[Batch]]:
        """The risk sets within the smoother's widest category, and the views."""
        risk_sets = self._risk_sets(smoother.effects.codes, self.survey)
        # Residuals have the events' share for a variance, and so has their slope on the
        # log risk. A prior on their regression is one on Cox's, scaled by that share.
        penalties = np.maximum(smoother.penalties * self._event.mean(), _LEAST_PENALTY)
        risk_sets = risk_sets.with_fitted_risks(smoother.features(), penalties)
        residuals = risk_sets.residuals().astype(np.float32)[None]
        views = {
            "risk": residuals[:, :1],
            "timing": residuals[:, 1:],
            "effect": residuals * _HEIGHTS,
        }
        shapes = {"risk": [RISK], "timing": [EARLY, LATER_WAVE]}
        shapes["effect"] = shapes["risk"] + shapes["timing"]
        batch = Batch(np.zeros(1, np.intp), views, shapes=shapes)
        return risk_sets, [batch] * bool(len(self.numeric) and residuals.any())


def coordinates_of(table: Columns, survey: Survey) -> Coordinates:
    return (CensoredTimes if table.is_censored else Coordinates)(table, survey)
