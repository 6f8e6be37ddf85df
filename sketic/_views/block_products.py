"""Trends against trends in each block alone: an effect may reverse between blocks."""

import numpy as np
from scipy import sparse

from .._utils.arrays import Array, DeviceArray, namespace, take, to_numpy
from .views import Views

TURNING = "turning", "turning"
_MOST_FEATURES = 8


class BlockProducts:
    """Its scores are only roughly standardised: other orders give their moments."""

    pairs = (TURNING,)

    def __init__(self, x: Views, y: Views, blocks: Array) -> None:
        views = (side.features("trend", _MOST_FEATURES) for side in (x, y))
        fixed, moving = (np.hstack([p.reshape(x.n, -1) for p in v]) for v in views)
        (n, width), sizes = fixed.shape, np.bincount(blocks)
        cells = (blocks[:, None] * width + np.arange(width)).ravel()
        weights = (fixed / np.sqrt(sizes[blocks, None], dtype=np.float32)).ravel()
        sums = sparse.csr_array((weights, (cells, np.arange(n).repeat(width))))
        device, self.scale = x.device, len(sizes) ** -0.5
        self.sums = device.put_sparse(sums)
        self.moving = device.put(moving, device.single)
        self.cost = moving.size * (4 + width)
        self.batch_size = device.batch_elements / moving.size

    def z_scores(self, orders: DeviceArray) -> tuple[Array, Array]:
        xp, (count, n) = namespace(orders), orders.shape
        sums = self.sums @ xp.reshape(take(self.moving, orders.mT), (n, -1))
        squares = to_numpy(xp.sum(sums * sums, axis=0, dtype=xp.float64))
        scores = self.scale * squares.reshape(1, count, -1).sum(2, keepdims=True)
        return scores, scores
