"""ETIC's second-order term between many columns and one target.

Screening takes its p-values and effect sizes from it. It needs no solver: only the sum
over the rows of each mode of a column times each mode of the target.
"""

import numpy as np

from .._etic.criteria import mode_weights
from .._etic.marginal.groups import Group
from .._etic.marginal.kernel import Modes
from .._etic.solver.ladder import ROUNDING
from .._input.blocks import centred_within
from .._utils.arrays import Array
from .explained import Explained
from .tables import Target


class Expansion:
    """A target's modes, centred within any blocks."""

    def __init__(self, target: Target, blocks: Array | None) -> None:
        self.target, self.blocks, self.n = target, blocks, target.group.n
        self.modes = target.group.kernels.modes(self.n)
        self.rates, self.by_node = self.modes.rates[0], self.modes.features[0]
        group = target.group
        self.by_row = group.by_row(group.basis @ self.by_node.astype(np.float32))
        if blocks is not None:
            self.by_row[:-1] = centred_within(self.by_row[:-1], blocks)
        self.explained = Explained.of(self.by_row[:-1], self.rates, group.categorical)

    def means(self, group: Group, modes: Modes) -> Array:
        """Of the products, as (columns, their modes, the target's modes)."""
        return modes.features.mT @ group.sums(self.by_row) / self.n

    def weights(self, rates: Array) -> Array:
        return mode_weights(rates, self.rates)

    def values(self, means: Array, rates: Array) -> Array:
        values = np.einsum("...ij,...ij->...", means * means, self.weights(rates))
        return np.where(values < ROUNDING, 0, values)
