"""Trends against trends in each block alone: an effect may reverse between blocks."""

import numpy as np
from scipy import sparse

from .._marginal.views import Views
from .._utils import limits
from .._utils.arrays import Array

TURNING = "turning", "turning"
_MOST_FEATURES = 8


class BlockProducts:
    """Its scores are only roughly standardised: other orders give their moments."""

    pairs = (TURNING,)

    def __init__(self, x: Views, y: Views, blocks: Array) -> None:
        fixed, self.moving = (
            np.hstack(
                [p.reshape(side.n, -1) for p in side.features("trend", _MOST_FEATURES)]
            )
            for side in (x, y)
        )
        (n, width), sizes = fixed.shape, np.bincount(blocks)
        cells = (blocks[:, None] * width + np.arange(width)).ravel()
        weights = (fixed / np.sqrt(sizes[blocks, None], dtype=np.float32)).ravel()
        self.sums = sparse.csr_array((weights, (cells, np.arange(n).repeat(width))))
        self.scale = len(sizes) ** -0.5
        self.cost = n * self.moving.shape[1] * (4 + width)
        self.batch_size = limits.BATCH_ELEMENTS / self.moving.size

    def z_scores(self, orders: Array) -> tuple[Array, Array]:
        moved = self.moving.take(orders.T, axis=0).reshape(len(self.moving), -1)
        squares = np.square(self.sums @ moved).sum(axis=0, dtype=float)
        scores = self.scale * squares.reshape(1, len(orders), -1).sum(2, keepdims=True)
        return scores, scores
