"""The speed baseline: ETIC by the paper's Tensor Sinkhorn and its stopping rule."""

import numpy as np
from scipy.spatial.distance import cdist


def _kernel(points):
    points = points.reshape(len(points), -1)
    distances = cdist(points, points, "sqeuclidean")
    return np.exp(-distances / np.median(distances[distances > 0]))


def _transport(source, target, smooth):
    """Alternate the two scalings; look at the residual on every tenth round."""
    left = np.ones(source.shape)
    for round_ in range(1000):
        right = target / smooth(left)
        left = source / smooth(right)
        if round_ % 10 == 0 and np.linalg.norm(right * smooth(left) - target) < 1e-8:
            break
    total = 0.0
    for measure, scaling in ((source, left), (target, right)):
        support = measure > 0
        total += measure[support] @ np.log(scaling[support] / measure[support])
    return total


def etic(x, y):
    first, second = _kernel(x), _kernel(y)
    uniform = np.full(len(x), 1 / len(x))
    value = _transport(
        np.diag(uniform), np.outer(uniform, uniform), lambda m: first @ m @ second
    )
    for kernel in (first * second, first, second):
        value -= _transport(uniform, uniform, kernel.dot) / 2
    return value
