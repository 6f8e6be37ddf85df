"""Positive random features of the Gaussian kernel (Scetbon and Cuturi, 2020).

``exp(-|x - y|**2)`` is proportional to the integral over ``u`` of
``exp(-2 |x - u|**2) exp(-2 |y - u|**2)``, which is estimated by importance sampling.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import qmc

from ..._utils.arrays import Array
from .support import PointSet

_AXES_ROWS, _AXES_ELEMENTS = 2000, 2_000_000  # the larger sample gives the axes
_CELL = 0.1  # in kernel widths; the anchors' density is smooth on that scale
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
        support: PointSet,
        bandwidth: float,
        n_features: int,
        max_dimensions: int | None,
        rng: np.random.Generator,
    ) -> FeatureMap:
        """Sample for ``exp(-|x - y|**2 / (bandwidth * scale))`` on these points.

        Distances are taken along the first principal axes, and a scale of None is
        their median there.
        """
        points = support.points.repeat(support.counts, axis=0)
        mean = points.mean(axis=0)
        axes = _principal_axes(points, mean, max_dimensions, rng)
        support = replace(support, points=(support.points - mean) @ axes)
        projected = support.points.repeat(support.counts, axis=0)
        scale = support.estimated_scale(rng)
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
