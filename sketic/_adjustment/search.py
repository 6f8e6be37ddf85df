"""Functions of Z that are too many to list, and are found from the residuals."""

import numpy as np

from .._input.encoding import ranks
from .._marginal.shapes import cosines, to_unit
from .._utils import limits
from .._utils.arrays import Array, slices
from .basis import WAVES_ALWAYS, Basis, octaves
from .smoother import Term

_LEAST_JUMP = 4.0  # as a z-score; a false one costs one degree of freedom
_LEAST_WAVES = 3.0  # the same, for the squared norm of an octave
_MOST_JUMPS = 12  # in one round
_MOST_PRODUCTS = 15  # all those of six columns


class FineWaves:
    """Each column's finer octaves, until the residuals call for them."""

    def __init__(self, basis: Basis) -> None:
        self.basis, self.taken = basis, [0] * len(basis.places)

    def wanted(self, residuals: Array) -> list[Term]:
        """Up to the finest that shows, and one more: a pattern seldom ends sharply."""
        basis, terms = self.basis, []
        units = residuals.astype(np.float32) / np.float32(basis.n**0.5)
        for some in slices(
            len(self.taken), 8 * limits.BATCH_ELEMENTS / basis.n / basis.n_waves
        ):
            waves = cosines(basis.places[some], basis.n_waves)
            squares = np.square(waves.reshape(-1, basis.n) @ units)
            squares = squares.reshape(basis.n_waves, -1, units.shape[1])
            for place, column in enumerate(range(some.start, some.stop)):
                count, start = basis.n_own_waves[column], self.taken[column]
                parts = octaves(squares[:count, place], WAVES_ALWAYS)
                shown = [
                    n for n in range(start, len(parts)) if _shows(parts[n].features)
                ]
                if shown:
                    stop = self.taken[column] = shown[-1] + 2
                    terms += octaves(waves[:count, place], WAVES_ALWAYS)[start:stop]
        return terms


def _shows(squares: Array) -> bool:
    """By Wilson and Hilferty's cube root, which makes a chi-square normal."""
    variance = 2 / (9 * len(squares))
    largest = float(squares.sum(axis=0).max()) / len(squares)
    return largest ** (1 / 3) > 1 - variance + _LEAST_WAVES * variance**0.5


def jumps(basis: Basis, residuals: Array) -> list[Term]:
    """Steps along single columns, at the rows where standardised residuals break."""
    n, heights = basis.n, np.zeros(basis.orders.shape, np.float32)
    reach = max(3, int(n / (1.6 * basis.n_waves)))
    padded = np.zeros((residuals.shape[1], n + 2 * reach + 1))
    for own, places, order in zip(heights, basis.ranks.T, basis.orders, strict=True):
        ordered, places = residuals.T.take(order, axis=1), places[order]
        is_first = np.append(True, places[1:] > places[:-1])
        if not is_first.all():  # ties count as their mean, so their order cannot matter
            starts = np.flatnonzero(is_first)
            sizes = np.diff(starts, append=n)
            ordered = (np.add.reduceat(ordered, starts, 1) / sizes).repeat(sizes, 1)
        padded[:, reach + 2 : n + reach + 2] = ordered
        sums = padded.cumsum(axis=1)
        boxes = sums.cumsum(axis=1)
        # The rows from a place on less those before it, the nearest counting most.
        contrasts = boxes[:, 2 * reach + 1 :] - boxes[:, :n]
        contrasts -= (2 * reach + 1) * sums[:, reach + 1 : n + reach + 1]
        own[1:] = (np.abs(contrasts).max(axis=0) * is_first)[1:]
    least = _LEAST_JUMP * np.sqrt(reach * (reach + 1) * (2 * reach + 1) / 3)
    terms: list[Term] = []
    while len(terms) < _MOST_JUMPS and heights.max(initial=0) > least:
        column, place = np.unravel_index(heights.argmax(), heights.shape)
        heights[column, max(place - reach, 0) : place + reach] = 0
        places = basis.ranks[:, column]
        terms.append(Term(places[None] >= places[basis.orders[column, place]], 1.0))
    return terms


def products(basis: Basis, targets: Array) -> list[Term]:
    """The products of two columns, or levels, that explain most."""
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
    features = survey.standardised(linear[:, first] * linear[:, second])
    return [Term(column[None], 0.02 / linear.shape[1]) for column in features.T]


def ridges(basis: Basis, targets: Array) -> list[Term]:
    """Curves along each target's slope in Z, and along the way in which they bend most."""
    if basis.linear.shape[1] < 2:
        return []
    survey = basis.survey
    variances, axes = np.linalg.eigh(survey.weighted(basis.linear, 1).T @ basis.linear)
    kept = variances > 1e-8 * variances[-1]
    if kept.sum() < 2:
        return []
    white = basis.linear @ (axes[:, kept] / np.sqrt(variances[kept]))
    weighted = survey.weighted(white, 1)
    lines = white @ (weighted.T @ targets)
    bends = [weighted.T * left @ white for left in (targets - lines).T]
    way = np.linalg.eigh(sum(bend @ bend for bend in bends))[1][:, -1]
    # Rounded, so that equal rows of Z stay equal.
    lines = to_unit(np.column_stack([lines, white @ way])).round(9)
    places = ((lines + to_unit(ranks(lines))) / 2).T.astype(np.float32)
    waves = cosines(places, int(np.clip(0.4 * basis.n**0.5, 6, 24)))
    return [
        Term(own[part], prior)
        for own in waves.swapaxes(0, 1)
        for part, prior in ((slice(4), 0.02), (slice(4, None), 0.002))
    ]
