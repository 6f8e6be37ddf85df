"""One side of a test: from checked columns to supports and marginals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ._core.arrays import Array
from ._core.landmarks import landmarks
from ._core.marginal import Marginal
from ._core.median import median_squared_gap
from ._core.random_features import FeatureMap
from ._core.support import Cloud, Line, Support
from ._input import Columns, distinct_rows
from ._memory import check_memory
from ._options import Options

_EUCLIDEAN = ("sqeuclidean", "neighbors")
_FEW_VALUES = 28  # up to here a column's own values are the fewest atoms
_FEATURE_DIMENSIONS = 20  # wider data keeps this many principal components


class Variable:
    """Builds each support and marginal once, for all the options that ask for it."""

    def __init__(self, columns: Columns, side: str, seed: int, blocks: Array) -> None:
        self.columns, self.side, self.seed, self.blocks = columns, side, seed, blocks
        self._built: dict[tuple[Any, ...], Any] = {}

    def _once(self, key: tuple[Any, ...], build: Callable[[], Any]) -> Any:
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    def bandwidth(self, options: Options) -> float:
        return options.side(self.side)[0]

    def support(self, options: Options, method: str) -> Support:
        key = (options.marginals, *options.side(self.side)[1:])
        exact = self._once(key, lambda: self._exact_support(options))
        if method != "landmarks":
            return exact
        count = options.n_components
        return self._once(
            (exact, "landmarks", count), lambda: landmarks(exact, count, self._rng())
        )

    def marginal(self, options: Options, method: str) -> Marginal:
        support, bandwidth = self.support(options, method), self.bandwidth(options)
        if takes_features(support, method):
            return self._once(
                (support, bandwidth, options.n_components),
                lambda: self._feature_marginal(support, options),
            )
        return self._once((support, bandwidth), lambda: Marginal.of(support, bandwidth))

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, ord(self.side), 1])

    def _feature_marginal(self, support: Any, options: Options) -> Marginal:
        bandwidth, metric, _ = options.side(self.side)
        if metric != "sqeuclidean":
            raise ValueError(
                f"method='random_features' needs metric_{self.side}='sqeuclidean'; got "
                f"{metric!r}. Use method='landmarks' with other metrics."
            )
        points = support.points[support.index]
        feature_map = FeatureMap.fit(
            points,
            bandwidth,
            support.scale,
            options.n_components,
            _FEATURE_DIMENSIONS,
            self._rng(),
        )
        return Marginal.of_features(feature_map(points))

    def _exact_support(self, options: Options) -> Support:
        _, metric, scale = options.side(self.side)
        columns, option = self.columns, f"metric_{self.side}"
        scale = None if scale == "median" else float(scale)
        n, width = columns.values.shape
        if not isinstance(columns.values, np.ndarray):
            cure = f"Reduce the sparse {columns.name} first, as with TruncatedSVD"
            check_memory(24 * n * width, options.memory_limit, cure)
        values, is_text = columns.dense(), columns.categorical
        if metric == "categorical" or (
            metric in _EUCLIDEAN and width == 1 and is_text[0]
        ):
            first, index, counts = distinct_rows(values)
            return Cloud(values[first], counts, index, "categorical", scale or 1.0)
        if is_text.any() and metric not in (*_EUCLIDEAN, "hamming"):
            raise ValueError(
                f"{option}={metric!r} needs numbers, but "
                f"{columns.describe(int(is_text.argmax()))} is categorical. Encode it, "
                f"or leave {option} at its default."
            )
        if metric == "precomputed":
            values = _checked_distances(values, columns.name, option)
        elif options.marginals != "raw":
            blocks = self.blocks if options.marginals == "block_rank" else None
            values = np.where(is_text, values, ranks(values, blocks))
        if metric not in _EUCLIDEAN:
            return Cloud(values, np.ones(n, int), np.arange(n), metric, scale, option)
        points, unit = centred(values[:, ~is_text] if is_text.any() else values)
        _check_range(points, columns.name)
        if scale is not None and metric == "sqeuclidean":
            points *= unit / np.sqrt(scale)
        if is_text.any():
            points = _with_indicators(points, values[:, is_text], options.memory_limit)
        if metric == "neighbors":
            first, index, counts = distinct_rows(points)
            return Cloud(points[first], counts, index, metric, scale)
        return _euclidean_support(points, None if scale is None else 1.0)


def takes_features(support: Support, method: str) -> bool:
    """One column, categories and a few distinct rows are cheaper left exact."""
    return (
        method == "random_features"
        and isinstance(support, Cloud)
        and support.metric != "categorical"
        and len(support.counts) > _FEW_VALUES
    )


def ranks(values: Array, blocks: Array = None) -> Array:
    """Each column as (mean rank - 1/2) / n, within blocks if any. Gaps stay NaN."""
    if blocks is None:
        return (rankdata(values, axis=0) - 0.5) / len(values)
    result = np.empty(values.shape)
    for rows in block_rows(blocks):
        block = values[rows]
        order = rankdata(np.where(np.isnan(block), np.inf, block), axis=0)
        present = np.maximum(np.count_nonzero(~np.isnan(block), axis=0), 1)
        result[rows] = np.where(np.isnan(block), np.nan, (order - 0.5) / present)
    return result


def block_rows(blocks: Array) -> list[Array]:
    return np.split(np.argsort(blocks), np.cumsum(np.bincount(blocks))[:-1])


def centred(values: Array) -> tuple[Array, float]:
    """A copy near the origin whose squares cannot overflow, and its unit."""
    middle = len(values) // 2
    halves = values / 2
    halves -= np.partition(halves, middle, axis=0)[middle]
    # A power of two divides without rounding.
    exponent = int(np.frexp(np.abs(halves).max(initial=0))[1])
    return np.ldexp(halves, 1 - exponent, out=halves), 2.0 ** min(exponent, 1023)


def _check_range(points: Array, name: str) -> None:
    """``points`` are centred, and at most 1 in size."""
    radii = np.abs(points).max(axis=1, initial=0)
    if 2 * np.count_nonzero(radii > 1e-60) < np.count_nonzero(radii):
        raise ValueError(
            f"Some rows of {name} lie over 1e60 times further out than most, which "
            "float64 cannot measure. Drop them if they are codes for missing values, "
            "or use marginals='rank'."
        )


def _with_indicators(numbers: Array, codes: Array, memory_limit: float) -> Array:
    """Add categories, a mismatch weighing as much as an average numeric column."""
    height = np.sqrt(numbers.var(axis=0).mean()) if numbers.any() else np.sqrt(0.5)
    n_levels = int((codes.max(axis=0) + 1).sum())
    cure = "Drop the categorical columns that are identifiers"
    check_memory(24 * len(codes) * n_levels, memory_limit, cure)
    levels = [column[:, None] == np.arange(column.max() + 1) for column in codes.T]
    return np.hstack([numbers, height * np.hstack(levels)])


def _euclidean_support(points: Array, scale: float | None) -> Support:
    varying = (points != points[0]).any(axis=0)
    if varying.sum() == 1:
        line = Line.of(points[:, varying.argmax()])
        if len(line.points) > _FEW_VALUES:
            if scale is None:
                ordered = line.points.repeat(np.bincount(line.index))
                line.points /= np.sqrt(median_squared_gap(ordered))
            return line
        counts = np.bincount(line.index)
        return Cloud(line.points[:, None], counts, line.index, "sqeuclidean", scale)
    first, index, counts = distinct_rows(points)
    if len(first) == len(points):  # keeping the order spares a gather later
        return Cloud(points, counts, np.arange(len(points)), "sqeuclidean", scale)
    return Cloud(points[first], counts, index, "sqeuclidean", scale)


def _checked_distances(matrix: Array, name: str, option: str) -> Array:
    slop = 1e-6 * np.abs(matrix).max()
    if matrix.shape[0] != matrix.shape[1]:
        fault = f"has shape {matrix.shape} and is not square"
    elif matrix.min() < -slop:
        fault = "has negative entries"
    elif np.abs(matrix - matrix.T).max() > slop:
        fault = "is not symmetric"
    elif matrix.diagonal().max() > slop:
        fault = "has a non-zero diagonal, as similarities do"
    else:
        return np.maximum(matrix, 0) if matrix.min() < 0 else matrix
    raise ValueError(
        f"With {option}='precomputed', {name} must hold the distance between each two "
        f"samples, but it {fault}. Pass a matrix such as squareform(pdist(data))."
    )
