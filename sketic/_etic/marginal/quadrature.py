"""Few weighted points that integrate smooth functions as a large sample does.

Lengths are in kernel widths: the kernel is ``exp(-(x - x')**2)``.
"""

import numpy as np

from ..._utils.arrays import Array

# Measured to keep ETIC within 1e-4 of its exact value, at any strength of dependence.
N_NODES, PANEL_WIDTH = 14, 4.0


def panel_sizes(points: Array, width: float) -> Array:
    """How many sorted points fall in each occupied panel."""
    span = points[-1] - points[0]
    n_panels = max(np.ceil(span / width), 1)
    panel = np.floor((points - points[0]) * (n_panels / (span * (1 + 1e-12) + 1e-300)))
    return np.diff(np.flatnonzero(np.diff(panel, prepend=-1, append=np.inf)))


def gauss_nodes(points: Array, weights: Array, width: float) -> tuple[Array, Array]:
    """Replace the sorted, distinct points of each full panel by a Gauss rule."""
    sizes = panel_sizes(points, width)
    full = np.repeat(sizes > N_NODES, sizes)
    if not full.any():
        return points, weights
    sizes = sizes[sizes > N_NODES]
    starts = np.cumsum(sizes) - sizes
    origin = points[full][starts]
    local = points[full] - origin.repeat(sizes)
    mass = np.add.reduceat(weights[full], starts)
    # Lanczos, on all panels at once, gives each one's Jacobi matrix.
    jacobi = np.zeros((len(sizes), N_NODES + 1, N_NODES))
    vector, behind = np.sqrt(weights[full] / mass.repeat(sizes)), np.zeros(1)
    for degree in range(N_NODES):
        ahead = local * vector - behind
        mean = np.add.reduceat(ahead * vector, starts)
        ahead -= mean.repeat(sizes) * vector
        norm = np.sqrt(np.add.reduceat(ahead * ahead, starts)) + 1e-300
        jacobi[:, degree, degree], jacobi[:, degree + 1, degree] = mean, norm
        norms = norm.repeat(sizes)
        behind, vector = norms * vector, ahead / norms
    nodes, vectors = np.linalg.eigh(jacobi[:, :-1])
    nodes = np.concatenate([(nodes + origin[:, None]).ravel(), points[~full]])
    shares = (vectors[:, 0] ** 2 * mass[:, None]).ravel()
    shares = np.concatenate([shares, weights[~full]])
    order = np.argsort(nodes)
    order = order[shares[order] > 1e-18]
    return nodes[order], shares[order]
