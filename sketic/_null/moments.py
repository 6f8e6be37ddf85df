"""The exact mean and variance of a product of two kernels, over all permutations.

For centred kernels K and L on n rows, the sum of all the entries of ``K * L`` has a
mean of ``tr K tr L / (n - 1)``. It splits into two uncorrelated parts: the product of
the diagonals, and that of the *U-centred* kernels, which compare no row with itself.
The second has a variance of ``2 |K|² |L|² / (n (n - 3))``, in their Frobenius norms.
"""

from typing import Any

import numpy as np

from .._etic.tail_shape import heaviness
from .._utils.arrays import Array

_LEAST_NORM = 1e-4  # of the kernel's; with less off its diagonal, the rest is rounding


class Moments:
    """What the permutation moments need to know of some centred kernels."""

    def __init__(self, diagonals: Array, squared_norms: Any) -> None:
        n, self.traces = len(diagonals), diagonals.sum(axis=0, dtype=float)
        self.diagonals = (diagonals - self.traces / n).astype(np.float32)
        self.spreads = np.square(self.diagonals).sum(axis=0, dtype=float)
        squares = (
            squared_norms - n / max(n - 2, 1) * self.spreads - self.traces**2 / (n - 1)
        )
        exists = (squares > _LEAST_NORM * squared_norms + 1e-8) & (n > 3)
        self.norms = np.where(exists, squares, 0)  # squared, once U-centred

    @classmethod
    def of(cls, parts: list[Array]) -> Moments:
        """Each part has the features of some kernels, as (rows, kernels, features)."""
        diagonals = np.hstack([np.einsum("ijk,ijk->ij", part, part) for part in parts])
        grams = (part.transpose(1, 2, 0) @ part.transpose(1, 0, 2) for part in parts)
        squares = [np.square(gram, dtype=float).sum(axis=(1, 2)) for gram in grams]
        return cls(diagonals, np.concatenate(squares))

    @property
    def heaviness(self) -> float:
        """Of the heaviest kernel that has any z-score."""
        n = len(self.diagonals)
        diagonals = self.diagonals + np.float32(self.traces / n)
        return heaviness(diagonals, self.norms / n**2)

    def against(self, other: Moments, keeps_diagonal: bool) -> tuple[Array, Array]:
        """Each product's mean, and one over its standard deviation, or else 0.

        Both have an axis for the orders between those of the two sides.
        """
        n = len(self.diagonals)
        variances = 2 * np.outer(self.norms, other.norms) / max(n * (n - 3), 1)
        if keeps_diagonal:
            extra = np.outer(self.spreads, other.spreads) * (n / max(n - 2, 1)) ** 2
            variances += (variances > 0) * extra / (n - 1)
        means = np.outer(self.traces, other.traces) / (n - 1)
        scales = np.where(variances > 0, variances, np.inf) ** -0.5
        return means[:, None], scales[:, None]
