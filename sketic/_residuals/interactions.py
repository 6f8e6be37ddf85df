"""Products of functions of Z, found where the residuals show them."""

import numpy as np
from scipy.special import chdtri

from .._utils import limits
from .._utils.arrays import Array, slices
from .._views.shapes import cosines
from .basis import Basis
from .smoother import Term

_MOST_PRODUCTS = 15  # all those of six columns
_MOST_PAIRS = 3  # in one round
_MOST_FEATURES = 128  # of one pair
_LEVEL = 0.01  # for all the pairs together


def linear_products(basis: Basis, targets: Array) -> Array:
    """The products of two columns, or levels, that explain most, one to a row."""
    linear, survey = basis.linear, basis.survey
    first, second = np.nonzero(~np.tri(linear.shape[1], dtype=bool))
    if len(first) > _MOST_PRODUCTS:
        squares = np.square(linear)
        units = survey.weighted(
            survey.standardised(basis.smoother.residuals(targets)), 1
        )
        scores = np.max([np.abs(linear.T * unit @ linear) for unit in units.T], axis=0)
        scores /= np.sqrt(squares.T @ squares) + 1e-9
        best = np.argsort(-scores[first, second].round(3), kind="stable")[
            :_MOST_PRODUCTS
        ]
        first, second = first[best], second[best]
    return survey.standardised(linear[:, first] * linear[:, second]).T.astype(
        np.float32
    )


class Interactions:
    """A factor is a column's waves, a category's levels, a product or a step."""

    def __init__(self, basis: Basis, products: Array) -> None:
        count = int(np.clip(basis.n**0.28, 3, 8))
        waves = cosines(basis.places, count).swapaxes(0, 1)
        sizes = [max(size // 2, 1) for size in basis.n_own_waves]
        self.factors = [own[:size] for own, size in zip(waves, sizes, strict=True)]
        self.factors += [*basis.levels, *products[:, None]]
        self.moderators: list[Array] = []  # a jump may differ with these
        self._taken: list[tuple[int, int]] = []

    def wanted(self, residuals: Array) -> list[Term]:
        if len(self.factors) < 2:
            return []
        sizes = np.array(list(map(len, self.factors)))
        features = np.vstack(self.factors, dtype=np.float32)
        starts = sizes.cumsum() - sizes
        sums, variances = np.zeros(
            (2, residuals.shape[1], len(features), len(features))
        )
        for rows in slices(len(residuals), 4 * limits.BATCH_ELEMENTS / len(features)):
            part = features[:, rows]
            weighted = part * residuals[rows].T.astype(np.float32)[:, None]
            sums += weighted @ part.T
            variances += np.square(weighted) @ np.square(part).T
        squares = np.add.reduceat(sums**2 / (variances + 1e-9), starts, 1)
        squares = np.add.reduceat(squares, starts, 2).max(axis=0)
        degrees, places = np.unique(np.outer(sizes, sizes), return_inverse=True)
        least = chdtri(degrees, 2 * _LEVEL / len(sizes) ** 2)[places].reshape(
            squares.shape
        )
        excess = np.triu(squares - least, 1) * (
            np.outer(sizes, sizes) <= _MOST_FEATURES
        )
        for pair in self._taken:
            excess[pair] = 0
        best = excess.max()
        terms: list[Term] = []
        # A pattern shows faintly in its neighbours too, so those wait for the next
        # round.
        while len(terms) < _MOST_PAIRS and excess.max() > max(best / 2, 0):
            first, second = pair = divmod(int(excess.argmax()), len(excess))
            excess[pair] = 0
            self._taken.append(pair)
            cells = self.factors[first][:, None] * self.factors[second]
            terms.append(Term(cells.reshape(-1, len(residuals)), 0.1 / len(cells)))
            self.moderators += [self.factors[first][0], self.factors[second][0]]
        return terms
