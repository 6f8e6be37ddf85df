"""Row batches of a fixed target, for methods that follow ETIC's gradient."""

import numpy as np

from .._input.columns import Columns
from .._input.encoding import row_codes
from .._input.options import Options
from .._utils.arrays import Array, Matrix
from .gradient import Side
from .marginal.variable import Variable

_TARGET_LANDMARKS = 128  # a step is then quadratic in the rows, not cubic


def sorted_rows(*tables: Matrix) -> Array:
    """The rows in an order that their values decide, to draw from with a seed."""
    return np.lexsort([row_codes(table) for table in reversed(tables)])


def row_batches(
    rows: Array, size: int, most: int, rng: np.random.Generator
) -> list[Array]:
    """At most ``most`` of the rows at random, in equal batches of at most ``size``."""
    rows = rng.choice(rows, min(len(rows), most), replace=False)
    return np.array_split(rows, -(-len(rows) // size))


def target_side(target: Columns, bandwidth: float, like: Array, seed: int) -> Side:
    """A target, ranked. Several columns are moved to landmarks."""
    options = Options.of(
        bandwidth_y=bandwidth, marginals="rank", n_components=_TARGET_LANDMARKS
    )
    variable = Variable(target, options.variables[1], seed)
    marginal = variable.marginal("exact" if target.width == 1 else "landmarks")
    return Side.of_marginal(marginal, like)
