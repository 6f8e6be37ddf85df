"""Screening's effect size: the share of a target that a column explains.

It is an adjusted R squared, in which the target stands for its kernel's features and
the column for any smooth function of its ranks, or of its levels. Unlike normalised
ETIC it does not fall as a column gains levels.
"""

from dataclasses import dataclass

import numpy as np

from .._marginal.groups import Group
from .._utils.arrays import Array
from .tables import Target

_ROWS_OF_SHRINKAGE = 100  # finer modes of a column count for more as the rows grow
_MODES_OF_A_NUMBER = 3


def less_chance(share: Array | float, chance: Array | float) -> Array:
    return np.clip((share - chance) / np.maximum(1 - chance, 1e-9), 0, 1)


@dataclass(frozen=True, eq=False)
class Explained:
    """One target's features, which have a total variance of 1."""

    to_features: Array  # (nodes, features)
    n_modes: float  # how many of equal variance they are worth

    @classmethod
    def of(cls, target: Target) -> "Explained":
        rates, modes = (each[0, ..., :-1] for each in target.group.kernels.modes)
        if not target.group.categorical:
            # So that a trend scores near its own R squared.
            modes = (modes * np.sqrt(rates.clip(0)))[:, -_MODES_OF_A_NUMBER:]
        variances = (
            np.square(target.by_row @ modes).sum(axis=0) / target.group.n + 1e-30
        )
        total = variances.sum()
        return cls(modes / np.sqrt(total), total**2 / (variances @ variances))

    def by(self, group: Group, tables: Array, spectrum: Array) -> Array:
        """``spectrum`` has each centred kernel's eigenvalues, the largest first."""
        roots, symmetric = group.kernels.symmetrised
        first = spectrum[:, :1] + 1e-30
        ridge = first * _ROWS_OF_SHRINKAGE / group.n
        parts = roots.mT @ (tables @ self.to_features) / group.n
        regular = symmetric + ridge[:, :, None] * np.eye(symmetric.shape[1])
        solved = (
            np.linalg.inv(regular) @ parts
            if len(regular) == 1
            else np.linalg.solve(regular, parts)
        )
        gain = (1 + ridge / first)[:, 0]  # so that the first mode counts in full
        chance = gain * (spectrum / (spectrum + ridge)).sum(axis=1) / (group.n - 1)
        return less_chance(gain * (parts * solved).sum(axis=(1, 2)), chance)
