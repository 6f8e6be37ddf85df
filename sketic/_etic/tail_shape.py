"""How heavy the tail of a null can be, as each side's own kernel shows it."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array

# Over the standard deviation: the factor on a lone chi-square of one degree of freedom,
# and the most that the cases of benchmarks/tail.py needed for a sum of several.
SCALE_OF_ONE, SCALE_OF_SEVERAL = 0.5**0.5, 0.62


class TailShape(NamedTuple):
    """What a statistic knows of its null without drawing it, from each side alone."""

    scale: float  # the least factor on the chi-square that rules its far tail
    jump: float  # what one pair of remote rows adds to a sum of variance 1

    @classmethod
    def of(cls, scale: float, x: float, y: float, n: int) -> TailShape:
        """``x`` and ``y`` are each side's ``heaviness``. For flags on shares p and q of
        the n rows, the jump is about ``1 / sqrt(n p q)``."""
        return cls(float(scale), float(np.sqrt(x * y / n)))


NO_TAIL = TailShape(1e100, 0.0)  # so flat that no p-value falls below the draws' floor


def heaviness(diagonals: Array, mean_squares: Array) -> float:
    """How much a few rows dominate a kernel; of several kernels, the most.

    It takes centred kernels' (rows, kernels) diagonals d, and the mean squares of all
    their entries. It is ``var(d) / mean(d)²``, times the root of the number of modes,
    ``mean(d)² / mean square``, since one mode may hold all of that variance. For one
    feature it is the kurtosis less 1: 2 if that is normal, 1 / p for a rare flag.
    """
    scales = diagonals.mean(axis=0, dtype=float) * np.sqrt(np.maximum(mean_squares, 0))
    variances = diagonals.var(axis=0, dtype=float)
    return float((variances / np.where(scales > 1e-12, scales, np.inf)).max())
