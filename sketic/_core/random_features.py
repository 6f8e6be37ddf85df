"""Positive random features of the Gaussian kernel (Scetbon and Cuturi, 2020).

``exp(-|x - y|**2)`` is proportional to the integral over ``u`` of
``exp(-2 |x - u|**2) exp(-2 |y - u|**2)``, which is estimated by importance sampling.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from .arrays import Array


@dataclass(frozen=True)
class FeatureMap:
    mean: Array  # (columns,)
    axes: Array  # (columns, dimensions): to principal axes, in kernel widths
    anchors: Array  # (features, dimensions)
    log_weights: Array  # (features,)

    @classmethod
    def fit(
        cls,
        points: Array,
        squared_width: float,
        n_features: int,
        max_dimensions: int,
        rng: np.random.Generator,
    ) -> "FeatureMap":
        """Sample for the kernel ``exp(-|x - y|**2 / squared_width)`` on these points."""
        mean = points.mean(axis=0)
        sample = points[rng.permutation(len(points))[:5000]] - mean
        _, singular, vectors = np.linalg.svd(sample, full_matrices=False)
        rank = np.clip(
            np.count_nonzero(singular > 1e-9 * singular[0]), 1, max_dimensions
        )
        # Anchors follow the data, widened by the variance of one pair's integrand.
        spread = np.sqrt(singular[:rank] ** 2 / len(sample) / squared_width + 1 / 8)
        # A scrambled Sobol sequence is unbiased, and far less noisy than plain draws.
        power = int(np.ceil(np.log2(n_features)))
        uniform = qmc.Sobol(rank, seed=rng).random_base2(power)[:n_features]
        normal = ndtri(np.clip(uniform, 1e-10, 1 - 1e-10))
        constant = np.log(spread * np.sqrt(8)).sum() - np.log(n_features)
        log_weights = (np.vecdot(normal, normal) / 2 + constant) / 2
        axes = vectors[:rank].T / np.sqrt(squared_width)
        return cls(mean, axes, normal * spread, log_weights)

    def __call__(self, points: Array) -> Array:
        """Positive features whose rows have norm 1, as the exact kernel's have."""
        logs = (points - self.mean) @ self.axes @ (4 * self.anchors.T)
        logs += self.log_weights - 2 * np.vecdot(self.anchors, self.anchors)
        logs -= logs.max(axis=1, keepdims=True)
        features = np.exp(np.maximum(logs, -60.0, out=logs), out=logs)
        features /= np.sqrt(np.vecdot(features, features))[:, None]
        return features
