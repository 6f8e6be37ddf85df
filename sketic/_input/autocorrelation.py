"""How much the order of the rows would inflate a test of two variables.

If two unrelated variables have autocorrelations a(k) and b(k), the variance of their
correlation is 1 + 2 Σ a(k) b(k) times that of independent rows (Bartlett's formula).
That holds for series and for clusters whose rows lie together alike. The sum, without
the 1, is called the excess here.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from .._utils.arrays import Array
from .blocks import centred_within

# For a side to count as autocorrelated. Two sides must, so independent rows next to
# never do, even beside a real series.
_LEVEL = 1e-4
_FIRST_FEW = 4  # lags
# A z-score. The cuts take up some chance likeness, so sorted tables seldom come near.
_LEAST_SCORE_INSIDE_RUNS = 3.0


class Profile(NamedTuple):
    """The features of one side that are autocorrelated beyond chance."""

    places: Array  # (features,) their positions
    terms: Array  # (terms, features); two features' inner product is their excess


class _Centred:
    """Columns less the means of their pieces of rows, with a norm of 1."""

    def __init__(self, features: Array, pieces: Array) -> None:
        features, self.pieces = centred_within(features, pieces), pieces
        self.features = features / np.maximum(np.linalg.norm(features, axis=0), 1e-9)
        # Centring alone gives two rows of one piece minus this covariance.
        others = np.maximum(np.bincount(pieces) - 1, 1)
        self.shares = self.features**2 / others[pieces, None]

    def at(self, lag: int) -> tuple[Array, Array]:
        """The autocorrelations, and their z-scores."""
        n, is_together = len(self.pieces), self.pieces[lag:] == self.pieces[:-lag]
        products = self.features[lag:] * self.features[:-lag]
        products += is_together[:, None] * (self.shares[lag:] + self.shares[:-lag]) / 2
        # The first keeps a few rare values that lie together from counting as much.
        variances = np.maximum(np.vecdot(products.T, products.T), (n - lag) / n**2)
        return products.sum(axis=0), products.sum(axis=0) / np.sqrt(variances)


def profile(
    features: Array,
    pieces: Array,
    n_lags: int,
    is_seasonal: bool = False,
    has_trend: bool = False,
    level: float = _LEVEL,
) -> Profile:
    """The autocorrelations of each column about the means of its ``pieces`` of rows.

    Unless ``is_seasonal``, only a likeness of neighbours counts as evidence.
    ``has_trend`` adds a slope along the rows that all the pieces share.
    """
    n, centred = len(features), _Centred(features, pieces)
    lags, level = range(1, n_lags + 1), level / features.shape[1]
    if is_seasonal:  # Ljung and Box's test, over the first lag, the first few, and all
        totals = np.cumsum([centred.at(lag)[1] ** 2 for lag in lags], axis=0)
        counts = np.array([1, min(_FIRST_FEW, n_lags), n_lags])
        pvalues = chdtrc(counts[:, None], totals[counts - 1]).min(axis=0)
    else:
        pvalues = ndtr(-centred.at(1)[1])
    slopes = np.zeros(features.shape[1])
    if has_trend:
        steps = centred_within(np.arange(n)[:, None] * 1.0, pieces)[:, 0]
        slopes = (steps @ centred.features) ** 2 / max(steps @ steps, 1)
        pvalues = np.minimum(pvalues, chdtrc(1, (n - pieces.max() - 1) * slopes))
    places = np.flatnonzero(pvalues < level)
    if not len(places):
        return Profile(places, np.empty((n_lags + 1, 0)))
    centred = _Centred(features[:, places], pieces)
    terms = [2**0.5 * centred.at(lag)[0] for lag in lags]
    # Shared slopes with correlations r and s move the squared z-score by n r² s².
    return Profile(places, np.array([*terms, n**0.5 * slopes[places]]))


def is_stepwise(features: Array, count: int) -> bool:
    """Whether ``count`` runs of rows explain all the likeness of neighbours.

    They do in a table that is sorted by class, but not in series or in more clusters.
    """
    scores = _Centred(features, _change_points(features, count)).at(1)[1]
    return bool(scores.sum() / len(scores) ** 0.5 < _LEAST_SCORE_INSIDE_RUNS)


def _change_points(features: Array, count: int) -> Array:
    """Each row's piece, after the cuts that explain most of the columns' variance.

    It makes one cut at a time (binary segmentation), up to ``count`` pieces.
    """
    features = features - features.mean(axis=0)
    features /= np.maximum(features.std(axis=0), 1e-9)
    sums = np.vstack([np.zeros(features.shape[1]), features.cumsum(axis=0)])

    def best_cut(start: int, stop: int) -> tuple[float, int, int, int]:
        size, left = stop - start, np.arange(1, stop - start)
        if size < 2:
            return -1.0, start, start, stop
        gaps = sums[start + 1 : stop] - sums[start]
        gaps -= np.outer(left / size, sums[stop] - sums[start])
        gains = np.vecdot(gaps, gaps) * size / (left * (size - left))
        return gains.max(), start, start + 1 + int(gains.argmax()), stop

    pieces = [best_cut(0, len(features))]
    while len(pieces) < count:
        pieces.remove(best := max(pieces))
        pieces += [best_cut(*best[1:3]), best_cut(*best[2:])]
    starts = np.sort([piece[1] for piece in pieces])
    return np.searchsorted(starts, np.arange(len(features)), side="right") - 1
