"""Score tests: do a regression's residuals still follow some candidate features?"""

import numpy as np
from scipy.special import chdtri

from .._input.blocks import block_sums
from .._utils.arrays import Array
from .coordinates import log_magnitudes
from .smoother import Smoother

_CLIPPED = 5.0  # standard deviations: one outlier is no pattern
_ROUNDING = 1e-6  # of a feature's squared norm: what float32 leaves of a fitted one


class ScoreTests:
    """Tests against the residuals of some (n, count) guides.

    ``patterns`` has, with a variance of 1, each guide's residual over its fitted
    spread, and the residual of its log magnitude: a shared pattern in the spreads
    biases a test too. A tied guide's spread follows from its mean, so it has only the
    first.
    """

    def __init__(self, smoother: Smoother, guides: Array, is_tied: Array) -> None:
        self.smoother, self.survey = smoother, smoother.survey
        survey, self.residuals = self.survey, smoother.residuals(guides)
        means = survey.standardised(self.residuals)
        self.log_sizes = log_magnitudes(means[:, ~is_tied], survey)
        spreads = smoother.residuals(self.log_sizes)
        means[:, ~is_tied] *= np.exp(spreads - self.log_sizes)
        both = survey.standardised(np.hstack([means, spreads]))
        self.patterns = survey.standardised(both.clip(-_CLIPPED, _CLIPPED))
        # A pattern that is faint in two guides is clearer in their sum or difference.
        first, last = self.patterns[:, [0]], self.patterns[:, [len(is_tied) - 1]]
        tested = np.hstack([self.patterns, survey.standardised(first + last * [1, -1])])
        self._is_tied = np.r_[
            is_tied, np.zeros(spreads.shape[1], bool), [is_tied[[0, -1]].any()] * 2
        ]
        self._weighted = survey.weighted(tested, 1).astype(np.float32)
        n_free = survey.n - smoother.effects.n_levels - smoother.degrees.sum()
        self._free_share = max(n_free, 1) / survey.n
        self._correlations = survey.intraclass_correlations(tested)

    @property
    def shared(self) -> Array:
        """The weighted sum and difference of the first and last guides' patterns, as
        (n, 2). A pattern that both sides have is clearest in one of them."""
        return self._weighted[:, -2:]

    def _variances(self, features: Array) -> Array:
        """Of each feature's sum of products with each residual, if it is noise."""
        weighted = self.survey.weighted(features.T, 1)
        squares = np.vecdot(weighted.T, weighted.T)[:, None].astype(float)
        variances = squares.repeat(len(self._is_tied), axis=1)
        # A few rows may hold most of the variance: a rare value's, or the heavy ones.
        is_uneven = self._is_tied | (self.survey.weights is not None)
        if is_uneven.any():
            own = np.square(features) @ np.square(self._weighted[:, is_uneven])
            variances[:, is_uneven] = np.maximum(squares, own)
        clusterings = (self.survey.clustering(weighted) - 1).clip(0)
        return variances * (1 + np.outer(clusterings, self._correlations)) + _ROUNDING

    def chi_squares(self, features: Array) -> Array:
        """Of one degree of freedom, as (features, residuals), for (count, n) features.

        Features that the regression already has in part score too low.
        """
        return np.square(features @ self._weighted) / self._variances(features)

    def principal_chi_squares(self, features: Array) -> Array:
        """The same for the principal components of what the regression leaves of the
        features, largest first."""
        left = self.smoother.residuals(features.T).T
        sizes, axes = np.linalg.eigh((left @ left.T).astype(float))
        least = _ROUNDING * np.vecdot(features, features).max() + 1e-9
        kept = np.flatnonzero(sizes > least)[::-1]
        white = axes[:, kept] * np.sqrt(self.survey.n / sizes[kept])
        return self.chi_squares(white.T.astype(np.float32) @ left) * self._free_share

    def forward_selection(self, features: Array, least: float) -> list[int]:
        """The features that in turn have the largest squared t, while it is ``least``.

        Each is tested given the regression and those chosen before it.
        """
        smoother, survey = self.smoother, self.survey
        left = smoother.residuals(features.T).T
        gram = (left @ survey.weighted(left.T, 1)).astype(float)
        sums = (left @ self._weighted).astype(float)
        noises = self._variances(left) / (gram.diagonal()[:, None] + 1e-9)
        noises /= self._free_share
        chosen: list[int] = []
        while len(chosen) < len(features):
            # A twentieth of a row keeps what rounding leaves of a feature from scoring.
            sizes = gram.diagonal()[:, None].clip(0) + 0.05
            squares = (sums**2 / (noises * sizes)).max(axis=1)
            if squares[best := int(squares.round(2).argmax())] < least:
                break
            chosen.append(best)
            slopes = gram[best] / gram[best, best]
            sums -= np.outer(slopes, sums[best])
            gram -= np.outer(slopes, gram[best])
        return chosen

    def level_z_score(self, codes: Array) -> float:
        """Whether rows with one code have like residuals, as a normal score.

        It sums the products of such rows, or of such clusters, as a one-way analysis of
        variance does.
        """
        n, sums, owners = self.survey.n, self._weighted, codes
        if self.survey.clusters is not None:
            keys, cells = np.unique(codes * n + self.survey.clusters, False, True)
            sums, owners = block_sums(sums, cells), keys // n
        squares, sizes = sums * sums, np.bincount(owners)[:, None]
        powers = block_sums(np.hstack([sums, squares, squares * squares]), owners)
        first, second, fourth = np.hsplit(powers, 3)
        variances = 2 * ((second**2 - fourth).clip(0) / sizes**2).sum(axis=0)
        totals = ((first**2 - second) / sizes).sum(axis=0)
        return float((totals / np.sqrt(variances + _ROUNDING)).max())


def excess(chi_squares: Array, level: float) -> float:
    """By how much a group of features' mean chi-square exceeds 1, for the residual on
    which it is largest; 0 unless their sum is significant at this level."""
    count, total = len(chi_squares), chi_squares.sum(axis=0).max()
    return float(total / count - 1) if count and total > chdtri(count, level) else 0.0
