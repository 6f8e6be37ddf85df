"""One variable with its options: from checked columns to a support and a marginal."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._input.blocks import centred_within, ranks_within
from ..._input.columns import Columns
from ..._input.encoding import fill_gaps, indicators, n_indicators, row_codes
from ..._input.options import VariableOptions
from ..._utils import limits
from ..._utils.arrays import Array
from ..._utils.device import HOST, Device
from ..._utils.memory import GIB, check_memory
from .kernel_features import KernelFeatures, principal, rank_for
from .landmarks import landmarks
from .marginal import Marginal
from .random_features import FeatureMap
from .scale import median_squared_gap
from .support import EUCLIDEAN, Levels, Line, PointSet, Support

_FEATURE_DIMENSIONS = 20  # principal components kept; the features' error grows in them
_KERNEL_LOST = 1e-3  # of a kernel's squared norm, so that much of a z-score's square
_BYTES_PER_FEATURE = 80  # in a row: both sides, with their copies in a test
_WILD = 10  # times a column's typical distance from its median: 7 normal deviations
# SciPy would estimate these metrics anew on each subset of the rows.
_STANDARDISING = ("seuclidean", "se", "s")
_WHITENING = ("mahalanobis", "mahal", "mah")


@dataclass(frozen=True, eq=False)
class Variable:
    """Copies with other options share what is built, so each piece is built once."""

    columns: Columns
    options: VariableOptions
    seed: int = 0
    blocks: Array | None = None
    device: Device = HOST
    _built: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def _once(self, key: tuple[Any, ...], build: Callable[[], Any]) -> Any:
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    def take_rows(self, rows: Array) -> Variable:
        columns = self.columns.take_rows(rows)
        if self.options.metric == "precomputed":
            columns = columns.take(rows)
        blocks = None if self.blocks is None else self.blocks[rows]
        return Variable(columns, self.options, self.seed, blocks, self.device)

    def support(self, method: str = "exact") -> Support:
        options, count = self.options, self.options.n_components
        key = options.marginals, options.metric, options.scale
        exact = self._once(key, self._placed_sites)
        if method != "landmarks":
            return exact
        return self._once(
            (*key, count),
            lambda: landmarks(
                exact.as_coordinates(options.memory_limit), count, self.rng()
            ),
        )

    def takes_features(self, method: str) -> bool:
        """One column, categories and a few distinct rows are cheaper left exact."""
        return (
            method == "random_features"
            and isinstance(support := self.support(), PointSet)
            and support.metric != "categorical"
            and len(support.counts) > limits.MOST_VALUES_AS_ATOMS
        )

    def marginal(self, method: str = "exact") -> Marginal:
        key = self.support(method), self.options.bandwidth
        if self.takes_features(method):
            return self._once((*key, self.options.n_components), self._of_features)
        return self._once(key, lambda: Marginal.of(*key))

    def centred(self, method: str, is_balanced: bool) -> Marginal:
        marginal = self.marginal(method)
        return self._once(
            (marginal, is_balanced), lambda: marginal.centred(is_balanced)
        )

    def modes(self, method: str, is_balanced: bool, is_within: bool) -> Marginal:
        """The centred kernel's principal features, if need be centred within blocks."""
        key = self.options, method, is_balanced, is_within
        return self._once(key, lambda: self._modes(*key[1:]))

    def _modes(self, method: str, is_balanced: bool, is_within: bool) -> Marginal:
        options, n, support = self.options, len(self.columns), self.support(method)
        plan = KernelFeatures(np.inf, np.inf, 1e-10)  # as close as the solver is
        if method == "kernel_features":
            fitting = max(options.memory_limit * GIB / (_BYTES_PER_FEATURE * n), 1)
            rank = min(
                rank_for(n, max(self.columns.width, options.n_components)), fitting
            )
            plan = KernelFeatures(options.n_components, rank, _KERNEL_LOST)
            if options.metric == "neighbors":  # it has no distance to a single landmark
                support = self.support("landmarks")
        if self.takes_features(method):
            factor = self.centred(method, is_balanced).site_kernel.copy()
            features, variances = principal(factor, support.weights, plan.lost)
        else:
            features, variances = plan.of(
                support, options.bandwidth, is_balanced, self.rng(), self.device
            )
        if not is_within or self.blocks is None:
            return Marginal.of_modes(support.index, features, variances)
        features = centred_within(features[support.index], self.blocks)
        return Marginal.of_modes(
            np.arange(n), *principal(features, np.full(n, 1 / n), plan.lost)
        )

    def dense_columns(self) -> Columns:
        columns = self.columns
        if not isinstance(columns.values, np.ndarray):
            cure = f"Reduce the sparse {columns.name} first, as with TruncatedSVD"
            check_memory(
                24 * len(columns) * columns.width, self.options.memory_limit, cure
            )
        return replace(columns, values=columns.dense())

    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, *self.options.suffix.encode()])

    def _of_features(self) -> Marginal:
        options, support = self.options, self.support()
        support = support.as_coordinates(options.memory_limit)
        if options.metric != "sqeuclidean" or isinstance(support, Line):
            raise ValueError(
                f"method='random_features' needs metric_{options.suffix}='sqeuclidean';"
                f" got {options.metric!r}. Use method='landmarks' with other metrics."
            )
        sizes = options.bandwidth, options.n_components, _FEATURE_DIMENSIONS
        feature_map = FeatureMap.fit(support, *sizes, self.rng())
        return Marginal.of_features(support, feature_map(support.points))

    def _placed_sites(self) -> Support:
        """Only a kernel that is held whole is worth building on another device."""
        sites = self._sites()
        if isinstance(sites, Line) or len(sites.counts) <= limits.MOST_ATOMS_TO_FACTOR:
            return sites
        return replace(sites, device=self.device)

    def _sites(self) -> Support:
        columns, options = self.columns, self.options
        metric = options.metric
        scale = options.scale
        option = f"metric_{options.suffix}"
        values, is_text = self.dense_columns().values, columns.categorical
        is_one_category = metric in EUCLIDEAN and is_text.tolist() == [True]
        if metric == "categorical" or is_one_category:
            return PointSet.of(values, "categorical", scale or 1.0)
        if is_text.any() and metric not in (*EUCLIDEAN, "hamming"):
            raise ValueError(
                f"{option}={metric!r} needs numbers, but "
                f"{columns.describe(int(is_text.argmax()))} is categorical. Encode it, "
                f"or leave {option} at its default."
            )
        if metric not in EUCLIDEAN and np.isnan(values.sum()):
            raise ValueError(
                f"{option}={metric!r} cannot measure a missing value of "
                f"{columns.name}. Pass nan_policy='omit', or leave {option} as it was."
            )
        if metric == "precomputed":
            values = _checked_distances(values, columns.name, option)
        elif options.marginals != "raw":
            blocks = self.blocks if options.marginals == "block_rank" else None
            values = np.where(is_text, values, ranks_within(values, blocks))
        if metric in EUCLIDEAN:
            return _euclidean_sites(replace(columns, values=values), options)
        if str(metric).lower() in _STANDARDISING + _WHITENING:
            support = PointSet.of(_centred(values)[0], "euclidean", scale, option)
            return _whitened(support, str(metric), columns)
        return PointSet.of(values, metric, scale, option)


def _centred(values: Array) -> tuple[Array, float]:
    """A copy near the origin whose squares cannot overflow, and its unit."""
    middle = len(values) // 2
    halves = values / 2
    halves -= np.sort(halves, axis=0)[middle]  # a partition is slow on many ties
    # A power of two divides without rounding.
    exponent = int(np.frexp(np.abs(halves).max(initial=0))[1])
    return np.ldexp(halves, 1 - exponent, out=halves), 2.0 ** min(exponent, 1023)


def _euclidean_sites(columns: Columns, options: VariableOptions) -> Support:
    is_text, scale = columns.categorical, options.scale
    numbers = columns.values[:, ~is_text] if is_text.any() else columns.values
    points, unit = _centred(filled := fill_gaps(numbers, options.marginals != "raw"))
    radii = np.abs(points).max(axis=1, initial=0)
    if 2 * np.count_nonzero(radii > 1e-60) < np.count_nonzero(radii):
        raise ValueError(
            f"Some rows of {columns.name} lie over 1e60 times further out than most, "
            "which float64 cannot measure. Drop them if they are codes for missing "
            "values, or use marginals='rank'."
        )
    if scale is not None and options.metric == "sqeuclidean":
        points, scale = points * (unit / np.sqrt(scale)), 1.0
    if is_text.any() or filled is not numbers:
        is_wide = n_indicators(columns) > limits.MOST_LEVELS_AS_POINTS
        narrow = np.flatnonzero(~is_wide)
        flags, owners = indicators(columns.take(narrow))
        cure = "Drop some of the categorical columns"
        check_memory(24 * len(columns) * len(owners), options.memory_limit, cure)
        # A mismatch of levels weighs as much as an average numeric column, and a gap
        # lies one median distance off its own.
        squares = np.full(
            columns.width, _mean_variance(points) if points.any() else 0.5
        )
        for place, column in enumerate(np.flatnonzero(~is_text)):
            if (gaps := np.isnan(numbers[:, place])).any():
                squares[column] = median_squared_gap(np.sort(points[~gaps, place]))
        points = np.hstack([points, flags.toarray() * np.sqrt(squares[narrow[owners]])])
        if is_wide.any():
            codes = np.column_stack(
                [row_codes(own[:, None]) for own in columns.values.T[is_wide]]
            )
            levels = Levels(codes, 2 * squares[is_wide.argmax()])
            points = points if points.size else np.zeros((len(points), 1))
            return PointSet.of(points, options.metric, scale, levels=levels)
        if columns.width == 1:
            points, scale = points / np.sqrt(squares[0]), 1.0
    varying = np.flatnonzero((points != points[0]).any(axis=0))
    if len(varying) == 1 and options.metric == "sqeuclidean":
        line, points = Line.of(points[:, varying[0]]), points[:, varying]
        if len(line.points) > limits.MOST_VALUES_AS_ATOMS:
            ordered = line.points.repeat(np.bincount(line.index))
            line.points /= np.sqrt(scale or median_squared_gap(ordered))
            return line
    return PointSet.of(points, options.metric, scale)


def _mean_variance(points: Array) -> float:
    """Of columns whose medians are 0, with any wild cell pulled in first."""
    ordered = np.sort(points, axis=0)
    typical = np.ma.median(np.ma.masked_equal(np.abs(ordered), 0), axis=0).filled(0)
    return float(ordered.clip(-_WILD * typical, _WILD * typical).var(axis=0).mean())


def _whitened(support: PointSet, metric: str, columns: Columns) -> PointSet:
    covariance = np.atleast_2d(np.cov(support.points.T, fweights=support.counts))
    spreads = np.sqrt(covariance.diagonal())
    if not spreads.all():
        raise ValueError(
            f"{support.option}={metric!r} divides by each column's spread, but "
            f"{columns.describe(int(spreads.argmin()))} is constant. Drop it."
        )
    points = support.points / spreads
    if metric.lower() in _WHITENING:
        variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
        if variances[0] < 1e-12:
            raise ValueError(
                f"{support.option}={metric!r} needs columns of {columns.name} that are "
                "linearly independent, and more rows than columns. Drop some columns."
            )
        points = points @ (axes / np.sqrt(variances))
    return replace(support, points=points)


def _checked_distances(matrix: Array, name: str, option: str) -> Array:
    # Distances from float32 inner products, as in torch.cdist, have errors of the root
    # of its precision times the points' norms.
    slop = 1e-2 * np.abs(matrix).max()
    if matrix.shape[0] != matrix.shape[1]:
        fault = f"has shape {matrix.shape} and is not square"
    elif matrix.min() < -slop:
        fault = "has negative entries"
    elif np.abs(matrix - matrix.T).max() > slop:
        fault = "is not symmetric"
    elif matrix.diagonal().max() > slop:
        fault = "has a non-zero diagonal, as similarities do"
    elif matrix.min() == 0 == matrix.diagonal().max() and (matrix == matrix.T).all():
        return matrix
    else:
        matrix = np.maximum(matrix + matrix.T, 0) / 2
        np.fill_diagonal(matrix, 0)
        return matrix
    raise ValueError(
        f"With {option}='precomputed', {name} must hold the distance between each two "
        f"samples, but it {fault}. Pass a matrix such as squareform(pdist(data))."
    )
