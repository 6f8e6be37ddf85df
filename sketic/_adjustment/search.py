"""Functions of Z that are too many to list, and are found from the residuals."""

import numpy as np

from .._input.encoding import ranks
from .._marginal.shapes import cosines, to_unit
from .._utils.arrays import Array
from .basis import Basis
from .smoother import Term

_LEAST_JUMP = 3.2  # as a z-score; a false one costs one degree of freedom
_MOST_JUMPS = 12  # in one round
_MOST_PRODUCTS = 15  # all those of six columns


def jumps(basis: Basis, residuals: Array) -> list[Term]:
    """Steps along single columns, at the rows where the residuals break."""
    n, (width, _) = basis.n, basis.orders.shape
    reach = max(3, int(n / (1.6 * basis.n_waves)))
    spread = np.sqrt(reach * (reach + 1) * (2 * reach + 1) / 3)
    residuals = residuals / np.maximum(residuals.std(axis=0), 1e-12) / spread
    heights = np.zeros((width, n + 1))
    for own, places, order in zip(heights, basis.ranks.T, basis.orders, strict=True):
        # Tied rows count as their mean, so that their order does not matter.
        starts = np.flatnonzero(np.diff(places[order], prepend=-1))
        sizes = np.diff(starts, append=n)
        means = np.add.reduceat(residuals[order], starts) / sizes[:, None]
        padded = np.zeros((n + 2 * reach + 2, residuals.shape[1]))
        padded[reach + 2 : n + reach + 2] = means.repeat(sizes, axis=0)
        sums = padded.cumsum(axis=0)
        boxes = sums.cumsum(axis=0)
        # The rows after a place less those before it, the nearest counting most.
        contrasts = boxes[2 * reach + 1 :] - boxes[: n + 1]
        contrasts -= (2 * reach + 1) * sums[reach + 1 : n + reach + 2]
        own[starts[1:]] = np.abs(contrasts[starts[1:]]).max(axis=1)
    terms: list[Term] = []
    while len(terms) < _MOST_JUMPS and heights.max(initial=0) > _LEAST_JUMP:
        column, place = np.unravel_index(heights.argmax(), heights.shape)
        heights[column, max(place - reach, 0) : place + reach] = 0
        places = basis.ranks[:, [column]]
        terms.append(Term(places >= places[basis.orders[column, place]], 1.0))
    return terms


def products(basis: Basis, residuals: Array) -> list[Term]:
    """The products of two columns, or levels, that explain most."""
    linear = basis.linear
    if linear.shape[1] < 2:
        return []
    squares = np.square(linear)
    norms = np.sqrt(squares.T @ squares) + 1e-9
    units = basis.survey.weighted(basis.survey.standardised(residuals), 1)
    scores = np.max([np.abs(linear.T * unit @ linear) for unit in units.T], axis=0)
    first, second = np.triu_indices(len(scores), 1)
    best = np.argsort(-(scores / norms)[first, second].round(6), kind="stable")
    best = best[:_MOST_PRODUCTS]
    features = basis.survey.standardised(
        linear[:, first[best]] * linear[:, second[best]]
    )
    return [Term(column[:, None], 0.02 / len(scores)) for column in features.T]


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
    waves = cosines(places, int(np.clip(0.6 * basis.n**0.5, 6, 24)))
    return [
        Term(own[:, part], prior)
        for own in waves.transpose(1, 2, 0)
        for part, prior in ((slice(4), 0.02), (slice(4, None), 0.002))
    ]
