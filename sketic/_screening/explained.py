"""What ranks clear columns: the share of a target that a column explains.

It is an adjusted R squared, in which the target stands for its kernel's features and
the column for any smooth function of its ranks, or of its levels. Unlike the effect
size it does not fall as a column gains levels.
"""

from dataclasses import dataclass

import numpy as np

from .._etic.effect_size import less_chance
from .._utils.arrays import Array

_ROWS_OF_SHRINKAGE = 100  # finer modes of a column count for more as the rows grow
_MODES_OF_A_NUMBER = 3


@dataclass(frozen=True, eq=False)
class Explained:
    """Scales that give a target's modes a total variance of 1."""

    scales: Array  # (modes,)
    n_modes: float  # how many of equal variance they are worth

    @classmethod
    def of(cls, by_row: Array, rates: Array, is_category: bool) -> Explained:
        scales = np.ones(len(rates))
        if not is_category:  # so that a trend scores near its own R squared
            scales = np.sqrt(rates) * (np.arange(len(rates)) < _MODES_OF_A_NUMBER)
        variances = np.square(by_row).mean(axis=0, dtype=float) * scales**2 + 1e-30
        total = variances.sum()
        return cls(scales / np.sqrt(total), total**2 / (variances @ variances))

    def by(self, means: Array, rates: Array, n: int) -> Array:
        """From the columns' mean products with the target's modes, and their rates."""
        shrinkage = _ROWS_OF_SHRINKAGE / n
        # With this gain the first mode counts in full.
        factors = (1 + shrinkage) / (rates + (rates[:, :1] + 1e-30) * shrinkage)
        shares = np.vecdot(np.square(means) @ self.scales**2, factors)
        return less_chance(shares, np.vecdot(rates, factors) / (n - 1))
