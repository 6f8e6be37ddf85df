"""A peer: HSIC with a dense Gaussian kernel on X, at its best of eight bandwidths."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

N_BANDWIDTHS = 8


def _u_centred(kernel):
    n = len(kernel)
    np.fill_diagonal(kernel, 0)
    sums = kernel.sum(axis=0)
    kernel += sums.sum() / (n - 1) / (n - 2) - (sums + sums[:, None]) / (n - 2)
    np.fill_diagonal(kernel, 0)
    return kernel / np.linalg.norm(kernel)


def _features(y):
    """Those of a Gaussian kernel at the median distance, to 0.1% of its variance."""
    gaps = pdist(y)
    kernel = np.exp(-0.5 * ((y - y.T) / np.median(gaps[gaps > 0])) ** 2)
    basis = np.linalg.qr(kernel[:, :: max(len(y) // 40, 1)])[0]
    basis = np.linalg.qr(basis - basis.mean(axis=0))[0]
    centred = basis - basis.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ kernel @ centred)
    kept = variances > 1e-3 * variances.sum()
    return np.float32(centred @ axes[:, kept] * np.sqrt(variances[kept]))


def best_of_eight(X, y, orders):
    """For each order of one column y, the largest z-score over the bandwidths.

    X is standardised. The bandwidths run from a row's typical distance to its second
    neighbour up to the median distance. On a label this is the unbiased MMD. Taking the
    largest on every order corrects the p-value for the choice.
    """
    spreads = X.std(axis=0)
    squares = np.float32(squareform(pdist(X / (spreads + (spreads == 0)))) ** 2)
    narrowest = np.median(np.partition(squares, 2, axis=1)[:, 2])
    moved = _features(y)[orders.T].reshape(len(y), -1)
    scores = []
    for bandwidth in np.geomspace(narrowest, 2 * np.median(squares), N_BANDWIDTHS):
        kernel = _u_centred(np.exp(-np.minimum(squares / np.float32(bandwidth), 30)))
        forms = (moved * (kernel @ moved)).sum(axis=0)
        scores.append(forms.reshape(len(orders), -1).sum(axis=1))
    return np.max(scores, axis=0)
