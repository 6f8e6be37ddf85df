"""P-values adjusted for their number."""

import numpy as np
from scipy.stats import false_discovery_control

from .._utils.arrays import Array, inverse

CORRECTIONS = "fdr", "holm"


def corrected(pvalues: Array, correction: str) -> Array:
    if correction == "fdr" and len(pvalues):
        return np.atleast_1d(false_discovery_control(pvalues))
    order = np.argsort(pvalues)
    steps = pvalues[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(steps).clip(max=1)[inverse(order)]
