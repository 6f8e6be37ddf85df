"""Positive random features of the Gaussian kernel (Scetbon and Cuturi, 2020).

``exp(-|x - y|**2)`` is proportional to the integral over ``u`` of
``exp(-2 |x - u|**2) exp(-2 |y - u|**2)``, which is estimated by importance sampling.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from .arrays import Array
from .median import median_positive

_AXES_ROWS, _AXES_ELEMENTS = 2000, 2_000_000  # the larger sample gives the axes
_SCALE_PAIRS = 500_000
_CELL = 0.1  # in kernel widths
_BLUR = np.arange(-15, 16)  # the cells that one point's integrand reaches


@dataclass(frozen=True)
class FeatureMap:
    mean: Array  # (columns,)
    axes: Array  # (columns, dimensions): to principal axes, in kernel widths
    anchors: Array  # (features, dimensions)
    log_weights: Array  # (features,)
    scale: float

    @classmethod
    def fit(
        cls,
        points: Array,
        bandwidth: float,
        scale: float | None,
        n_features: int,
        max_dimensions: int | None,
        rng: np.random.Generator,
    ) -> "FeatureMap":
        """Sample for ``exp(-|x - y|**2 / (bandwidth * scale))`` on these points.

        Distances are taken along the first principal axes, and a scale of None is
        their median there.
        """
        mean = points.mean(axis=0)
        axes = _principal_axes(points, mean, max_dimensions, rng)
        projected = (points - mean) @ axes
        scale = scale or _median_squared_distance(projected, rng)
        width, rank = np.sqrt(bandwidth * scale), axes.shape[1]
        # A scrambled Sobol sequence is unbiased, and far less noisy than plain draws.
        power = int(np.ceil(np.log2(n_features)))
        uniform = qmc.Sobol(rank, seed=rng).random_base2(power)[:n_features]
        # ETIC is sensitive to the tails, so anchors follow a flattened density.
        draws = [
            _draw_along(values / width, levels, rank / (rank + 2))
            for values, levels in zip(projected.T, uniform.T, strict=True)
        ]
        anchors, log_densities = map(np.column_stack, zip(*draws, strict=True))
        return cls(mean, axes / width, anchors, -log_densities.sum(axis=1) / 2, scale)

    def __call__(self, points: Array) -> Array:
        """Positive features whose rows have norm 1, as the exact kernel's have."""
        logs = (points - self.mean) @ self.axes @ (4 * self.anchors.T)
        logs += self.log_weights - 2 * np.vecdot(self.anchors, self.anchors)
        logs -= logs.max(axis=1, keepdims=True)
        features = np.exp(np.maximum(logs, -60.0, out=logs), out=logs)
        features /= np.sqrt(np.vecdot(features, features))[:, None]
        return features


def _principal_axes(
    points: Array, mean: Array, most: int | None, rng: np.random.Generator
) -> Array:
    size = max(_AXES_ROWS, _AXES_ELEMENTS // points.shape[1])
    sample = points[rng.permutation(len(points))[:size]] - mean
    _, singular, vectors = np.linalg.svd(sample, full_matrices=False)
    rank = max(1, np.count_nonzero(singular > 1e-9 * singular[0]))
    return vectors[:rank][:most].T


def _median_squared_distance(points: Array, rng: np.random.Generator) -> float:
    """Over all pairs, or over random pairs in which every row takes part."""
    n = len(points)
    if n * (n - 1) <= 2 * _SCALE_PAIRS:
        distances = pdist(points, "sqeuclidean")
    else:
        n_rounds = -(-_SCALE_PAIRS // n)
        gaps = (points - points[rng.permutation(n)] for _ in range(n_rounds))
        distances = np.concatenate([np.vecdot(gap, gap) for gap in gaps])
    # Projecting leaves rounding between equal rows.
    return median_positive(distances[distances > 1e-28 * distances.max(initial=0)])


def _draw_along(values: Array, levels: Array, power: float) -> tuple[Array, Array]:
    """Quantiles of a power of the values' blurred density, and its logarithm there."""
    cells, counts = np.unique(np.rint(values / _CELL), return_counts=True)
    cells, index = np.unique(cells[:, None] + _BLUR, return_inverse=True)
    blurred = np.outer(counts, np.exp(-4 * (_CELL * _BLUR) ** 2))
    mass = np.bincount(index.ravel(), blurred.ravel()) ** power
    mass /= mass.sum()
    ends = np.cumsum(mass)
    hit = np.minimum(np.searchsorted(ends, levels), len(mass) - 1)
    inside = np.clip((ends[hit] - levels) / mass[hit], 0, 1)
    return _CELL * (cells[hit] + 0.5 - inside), np.log(mass[hit])
