"""The effect size from the features' moments. The package's page has the formula."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._etic.criteria import Hsic
from .._etic.effect_size import Effect, Estimate, KernelProduct, normalised
from .._input.blocks import visit_codes
from .._input.columns import Columns
from .._input.encoding import n_indicators, row_codes
from .._input.survey import Survey
from .._utils import limits
from .._utils.arrays import Array, slices
from .features import column_features, joint_features, kernel_modes

_ROUNDING = 1e-10  # for each row: the sum of squares that float32 leaves of a constant
_LEAST_NORM = 1e-4  # of the squared norm; with less beyond chance, the rest is rounding
# Under independence the estimate is like a chi-square of about 5 degrees of freedom,
# whose 97.5% point lies this much further out than a normal variable's.
_SKEWED_TAIL = 1.26
_COLUMNS_PER_PRODUCT = 64  # of a matrix: enough for BLAS, and few for memory


class Norms(NamedTuple):
    """Of the matrix of a variable's sums of squares and products; or of many such."""

    squared: Any  # the sum of its squared entries
    trace: Any

    @classmethod
    def of(cls, sums: Array) -> Norms:
        squares = np.square(sums, dtype=float).sum(axis=(-2, -1))
        return cls(squares, np.trace(sums, axis1=-2, axis2=-1, dtype=float))


def effect_sizes(cross: Any, chance: Any, x: Norms, y: Norms, n: int) -> Array:
    """With chance taken out. ``cross`` is the sum of the squared sums of products
    between two variables' features on n rows, and ``chance`` its mean if they are
    independent."""
    share = chance / np.maximum(x.trace * y.trace, 1e-300)  # 1 / m
    norm = 1.0
    for side in (x, y):
        beyond = side.squared - share * side.trace**2
        is_left = (side.trace > _ROUNDING * n) & (beyond > _LEAST_NORM * side.squared)
        norm = norm * beyond * is_left
    return normalised(cross - chance, np.sqrt(np.abs(norm)))


def by_chance(x: Array, y: Array, survey: Survey, leverage: Array) -> Array:
    """The mean of ``cross`` under independence, for each of some columns.

    ``x`` is (columns, features, rows) and ``y`` is (features, rows), both times the
    root of any weights. ``leverage`` is each row's or cluster's, in the regression that
    left them. With weights or clusters it is the sandwich estimate: the sum over the
    clusters of their own ``cross``.
    """
    squares = np.einsum("cfi,cfi->ci", x, x), np.einsum("fi,fi->i", y, y)
    if survey.is_plain:
        traces = squares[0].sum(axis=1, dtype=float) * squares[1].sum(dtype=float)
        return traces / max(survey.n - leverage.sum(), 1)
    gains = 1 / np.maximum(1 - leverage, 0.1)
    if survey.clusters is None:
        return squares[0] @ (squares[1] * gains)
    flat, totals = x.reshape(-1, survey.n), np.zeros(x.shape[0] * x.shape[1])
    for part in slices(len(flat), limits.BATCH_ELEMENTS / y.size):
        sums = survey.by_unit((flat[part, None] * y).reshape(-1, survey.n).T)
        totals[part] = (gains @ np.square(sums)).reshape(-1, len(y)).sum(axis=1)
    return totals.reshape(len(x), -1).sum(axis=1)


def effect_between(x: Array, y: Array, survey: Survey, leverage: Array) -> Effect:
    """Of two variables, from their centred (features, rows)."""
    n = survey.n
    x, y = (_at_most_square(survey.weighted(each.T, 0.5).T) for each in (x, y))
    xx, yy, xy = x @ x.T, y @ y.T, x @ y.T
    norms, cross = (Norms.of(xx), Norms.of(yy)), np.square(xy, dtype=float).sum()
    if n < 2 or min(each.trace for each in norms) <= _ROUNDING * n:
        return Effect()
    chance = by_chance(x[None], y, survey, leverage)[0]
    value = float(effect_sizes(cross, chance, *norms, n))
    plain = np.sqrt(norms[0].squared * norms[1].squared)
    size, null_size = normalised(np.array([cross, chance]), plain).round(12).tolist()

    def row_means(first: Array, sums: Array, second: Array) -> Array:
        """Of the product of the two kernels."""
        return np.einsum("fi,fi->i", first, sums @ second).astype(float) / n

    diagonals = (np.einsum("fi,fi->i", each, each).astype(float) for each in (x, y))
    means = row_means(x, xx, x), row_means(y, yy, y), row_means(x, xy, y)
    influence = KernelProduct.of_rows(*means, *diagonals).influence
    if not len(influence):  # too few rows to know anything
        return Effect(size, null_size, Estimate(value, 1.0))
    n_free = norms[0].trace * norms[1].trace / max(chance, 1e-300)
    variance = np.square(survey.by_unit(influence[:, None])).sum() / n**2
    variance /= max(1 - leverage.mean(), 0.1)
    null_variance = 2 * (_SKEWED_TAIL / min(n_free, n)) ** 2
    estimate = Estimate.widened(value, null_variance, variance, Hsic)
    return Effect(size, null_size, estimate)


def _at_most_square(features: Array) -> Array:
    """The same kernel, from no more features than there are rows."""
    if len(features) <= features.shape[1]:
        return features
    variances, axes = np.linalg.eigh(features.T @ features)
    return (axes * np.sqrt(variances.clip(0))).T


def rank_effect(
    tables: Sequence[Columns], blocks: Array | None, is_within: bool
) -> Effect:
    """Of two variables, beyond what their permutations leave as it is: the blocks'
    means; or if whole blocks are exchanged, the means at each visit."""
    rows = _affordable_rows(tables)
    clusters = None
    if blocks is not None:
        if not is_within:
            clusters = np.unique(blocks[rows], return_inverse=True)[1]
            blocks = visit_codes(blocks)
        blocks = np.unique(blocks[rows], return_inverse=True)[1]
    x, y = (
        joint_features(column_features(each.take_rows(rows), kernel_modes(), blocks))
        for each in tables
    )
    survey = Survey(x.shape[1], None, clusters)
    if blocks is None or clusters is not None:
        return effect_between(x, y, survey, np.full(survey.n_units, 1 / survey.n_units))
    return effect_between(x, y, survey, 1 / np.bincount(blocks)[blocks])


def pairwise_effects(
    table: Columns, first: Array, second: Array, bandwidth: float, blocks: Array | None
) -> Array:
    """Between the columns at two sets of positions, within any blocks."""
    features, n = column_features(table, kernel_modes(bandwidth), blocks), len(table)
    edges = np.searchsorted(features.columns, np.arange(table.width + 1))
    by_column = np.split(features.values, edges[1:-1])
    norms = np.array([Norms.of(own @ own.T) for own in by_column])
    others = np.vstack([by_column[column] for column in second])
    starts = np.cumsum(np.diff(edges)[second]) - np.diff(edges)[second]
    cross = np.empty((len(first), len(second)))
    for part in slices(len(first), _COLUMNS_PER_PRODUCT):
        own, sizes = [by_column[c] for c in first[part]], np.diff(edges)[first[part]]
        squares = np.square(np.vstack(own) @ others.T, dtype=float)
        squares = np.add.reduceat(squares, np.cumsum(sizes) - sizes)
        cross[part] = np.add.reduceat(squares, starts, axis=1)
    x, y = Norms(*norms[first].T[:, :, None]), Norms(*norms[second].T)
    n_free = max(n - (1 if blocks is None else blocks.max() + 1), 1)
    return effect_sizes(cross, x.trace * y.trace / n_free, x, y, n)


def _affordable_rows(tables: Sequence[Columns]) -> Array | slice:
    """All; or where they and the features are both many, a sample that their order does
    not change. The interval is then that of the sample."""
    levels = (n_indicators(each).clip(max=limits.MOST_LEVELS) for each in tables)
    width = max(np.maximum(own, len(kernel_modes())).sum() for own in levels)
    n, most = len(tables[0]), limits.MOST_PRODUCTS_FOR_EFFECT
    count = int(max(most / width**2, (most / width) ** 0.5, limits.FEWEST_EFFECT_ROWS))
    if count >= n:
        return slice(None)
    order = np.lexsort([row_codes(each.values) for each in tables])
    return np.random.default_rng(0).choice(order, count, replace=False)
